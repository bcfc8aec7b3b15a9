"""Real tensors that the function reaches outside its arguments.

Each tensor becomes a node that is read afresh on every call. The function holds the real tensor,
which is swapped for its proxy only as operators receive it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.adapters.torch.tracking import quotients, subclasses, values
from shapeguard.graph.graph import Node, array_meta
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import ArrayMeta, Source
from shapeguard.missing import MISSING
from shapeguard.ops.strides import symbolic_strides

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

_STAND_IN_SEED = 0x5EED_0F_57A7E


class _History(torch.autograd.Function):
    """Stands for whatever made a tensor that is not a leaf."""

    @staticmethod
    def forward(ctx: object, made: list[Proxy], leaf: Proxy) -> Proxy:
        return made[0]

    @staticmethod
    def backward(ctx: object, *grads: object) -> tuple[object, ...]:
        return None, *grads


def with_history(leaf: Proxy) -> Proxy:
    """A proxy of the same node that autograd does not take for a leaf."""
    with torch.enable_grad():
        made = [leaf.tracing.proxy(leaf.node, leaf.form, leaf.memory)]
        return private.bare_apply(_History)(made, leaf)  # type: ignore[no-any-return]


def describe(source: Source, real: torch.Tensor) -> ArrayMeta:
    # Only a subclass dispatches when it is asked about itself.
    with private.no_function_modes() if type(real) in subclasses.PLAIN else private.eager():
        subclasses.refuse_untraceable(source, real)
        return ArrayMeta(
            "torch",
            tuple(real.shape),
            real.dtype,
            real.stride(),
            int(real.storage_offset()),
            real.dtype.itemsize,
            type(real),
            real.device,
            real.requires_grad,
        )


class State:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._recorder = trace.recorder
        # The proxies of the arguments and of outside tensors, and the tensors that they stand for.
        self.given: dict[Node, Proxy] = {}
        self.examples: dict[Node, torch.Tensor] = {}
        self._proxies: dict[int, Proxy] = {}
        self._sources: dict[int, tuple[Source, torch.Tensor]] = {}
        self._generators: dict[int, tuple[Node, torch.Generator]] = {}

    def input_proxy(self, node: Node, real: torch.Tensor) -> Proxy:
        meta = array_meta(node)
        assert meta.strides is not None
        form = Form(meta.shape, meta.strides, meta.offset, meta.dtype, meta.device)
        if type(real) not in subclasses.PLAIN:
            form.exact, form.cls = False, type(real)
        with private.no_function_modes(), private.below_autograd():
            proxy = self._trace.proxy(node, self._trace.forms.intern(form))
            if meta.requires_grad:
                private.TensorBase.requires_grad_(proxy)
            if not real.is_leaf:
                proxy = with_history(proxy)
            if isinstance(real, torch.nn.Parameter):
                private.flag_as_parameter(proxy)
            subclasses.expect_sharding(self._recorder, node.meta["source"], real)
        self.given[node], self.examples[node] = proxy, real
        return proxy

    def attribute(self, tensor: Proxy, name: str) -> object:
        """An attribute that plain tensors lack: a DTensor's, or one that the user set."""
        example = self.examples.get(tensor.node)
        if tensor.form.cls is not torch.Tensor and hasattr(tensor.form.cls, name):
            return subclasses.dtensor_member(tensor, example, name)
        if example is not None and not self._recorder.finished:
            owner, outside = tensor.node.meta["source"], self._trace.capture.outside
            entries = outside.entries(Source("vars", owner, None, f"vars({owner})"), vars(example))
            entries.name_as_attributes_of(owner.text)
            if (found := entries.get(name)) is not MISSING:
                return found
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")

    def new_attributes(self, tensor: Proxy) -> dict[str, object]:
        """The attributes that the function has set on `tensor`."""
        found = {
            name: value
            for name, value in vars(tensor).items()
            if name not in Proxy.OWN_ATTRIBUTES
            and not (hasattr(Proxy, name) or private.is_size_buffer(name))
        }
        if found.pop(private.PARAMETER_FLAG, False) and tensor.node not in self.examples:
            found["__class__"] = torch.nn.Parameter
        return found

    def meet(self, source: Source, real: torch.Tensor) -> torch.Tensor:
        """Note where a real tensor was read from. It gets a proxy only when an operator uses it."""
        self._sources[id(real)] = source, real
        self._trace.capture.outside.hold(source, real, real)
        return real

    def expect_unused_tensors(self) -> None:
        """Guard only the class of each tensor that the function reached and never used."""
        for key, (source, real) in self._sources.items():
            if key not in self._proxies:
                self._recorder.expect("type", source, type(real))

    def existing_proxy(self, real: object) -> Proxy | None:
        return self._proxies.get(id(real))

    def proxy_for(self, real: torch.Tensor) -> Proxy:
        found = self._proxies.get(id(real))
        if found is None:
            recorder = self._recorder
            if id(real) not in self._sources:
                self.meet(Source.object(real, f"constant_{len(self._proxies)}"), real)
            source = self._sources[id(real)][0]
            meta = describe(source, real)
            shape = self._trace.policy.outside_sizes(recorder.env, source, meta.shape)
            if shape is not meta.shape:
                meta.strides, meta.shape = symbolic_strides(recorder.env, meta, shape), shape
            node = recorder.reach(source, meta)
            recorder.expect("array", source, meta)
            recorder.bind_layout(node)
            if not recorder.any_layout:
                recorder.expect_strides(node)
            found = self._proxies[id(real)] = self.input_proxy(node, real)
            # An in-place operation gives the proxy back, where eager gives the tensor itself.
            self._trace.capture.outside.originals[id(found)] = found, real
            if recorder.any_layout and type(real) in subclasses.PLAIN:
                with private.eager():
                    found.known_values = values.of_buffer(found, real)
                    is_size = real.dtype is torch.int64 and not (real.ndim or real.is_meta)
                    if is_size and self._trace.capture.control.is_for_proof:
                        found.known_values = quotients.of_size(int(real))
        return found

    def admits_small_sizes(self) -> bool:
        """Whether a symbolic axis of an argument may be 0 or 1."""
        sizes = (size for proxy in self.given.values() for size in proxy.form.shape)
        return any(type(size) is not int and not known(size > 1) for size in sizes)

    def generator(self, source: Source, real: torch.Generator) -> torch.Generator:
        """A stand-in for a generator from outside. Its seed tells which one it stands for."""
        seed = _STAND_IN_SEED + len(self._generators)
        self._recorder.expect("type", source, torch.Generator)
        self._recorder.expect("value", source.attribute("device"), real.device)
        made = torch.Generator(real.device).manual_seed(seed)
        self._generators[seed] = self._recorder.reach(source, None), made
        return made

    def is_stand_in(self, generator: torch.Generator) -> bool:
        return generator.initial_seed() in self._generators

    def generator_node(self, generator: torch.Generator) -> Node:
        if (device := runtime.device_drawing_from(generator)) is not None:
            return self._trace.record(runtime.default_generator, (device,))
        if not self.is_stand_in(generator):
            raise unsupported("a torch.Generator must be made and seeded outside the function")
        return self._generators[generator.initial_seed()][0]
