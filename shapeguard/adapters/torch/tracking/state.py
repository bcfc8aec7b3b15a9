"""Real tensors and modules that the function reaches outside its arguments.

Each tensor becomes a node that is read afresh on every call. The modules themselves are never
changed: their tensors are swapped for proxies only as operators receive them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import TORCH_SCALARS
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.adapters.torch.tracking import subclasses, values
from shapeguard.adapters.torch.tracking.attributes import Attributes, entry
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import ArrayMeta, Source

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

_STAND_IN_SEED = 0x5EED_0F_57A7E


class _History(torch.autograd.Function):
    """Stands for whatever made a tensor that is not a leaf."""

    @staticmethod
    def forward(ctx: Any, made: list[Proxy], leaf: Proxy) -> Proxy:
        return made[0]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *grads


def describe(source: Source, real: torch.Tensor) -> ArrayMeta:
    with private.eager():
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
        self._places: dict[int, tuple[Source, str]] = {}
        self.modules: dict[int, torch.nn.Module] = {}
        self.attributes = Attributes(trace)
        self._optimizers: list[tuple[torch.optim.Optimizer, dict[Any, Any]]] = []
        self._generators: dict[int, tuple[Node, torch.Generator]] = {}

    def stand_in(self, node: Node, real: torch.Tensor) -> Proxy:
        meta: ArrayMeta = node.meta["val"]
        assert meta.strides is not None
        form = Form(meta.shape, meta.strides, meta.offset, meta.dtype, meta.device)
        if type(real) not in subclasses.PLAIN:
            form.exact, form.cls = False, type(real)
        with private.no_function_modes(), private.below_autograd():
            proxy = self._trace.proxy(node, self._trace.forms.intern(form))
            if meta.requires_grad:
                private.TensorBase.requires_grad_(proxy)
            if not real.is_leaf:
                with torch.enable_grad():
                    made = [self._trace.proxy(node, proxy.form, proxy.memory)]
                    proxy = private.bare_apply(_History)(made, proxy)
            if isinstance(real, torch.nn.Parameter):
                private.flag_as_parameter(proxy)
            subclasses.expect_particulars(self._recorder, node.meta["source"], real)
        self.given[node], self.examples[node] = proxy, real
        return proxy

    def attribute(self, tensor: Proxy, name: str) -> Any:
        """An attribute that plain tensors lack: a DTensor's, or one that the user set."""
        example = self.examples.get(tensor.node)
        if tensor.form.cls is not torch.Tensor and hasattr(tensor.form.cls, name):
            return subclasses.dtensor_member(tensor, example, name)
        if example is None or name not in vars(example):
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        source, value = tensor.node.meta["source"].attribute(name), vars(example)[name]
        self._recorder.expect("identity" if _holds_tensors(value) else "value", source, value)
        return value

    def proxy_for(self, real: torch.Tensor) -> Proxy:
        found = self._proxies.get(id(real))
        if found is None:
            recorder = self._recorder
            name = f"constant_{len(self._proxies)}"
            source, name = self._places.get(id(real)) or (Source.object(real, name), name)
            node = recorder.add_state(source, name, meta := describe(source, real))
            recorder.expect("array", source, meta)
            if not recorder.any_layout:
                recorder.expect_strides(node)
            found = self._proxies[id(real)] = self.stand_in(node, real)
            if recorder.any_layout and type(real) in subclasses.PLAIN:
                with private.eager():
                    found.known_values = values.of_buffer(found, real)
        return found

    def watch(self, module: torch.nn.Module, root: str = "", path: str = "") -> None:
        """Guard a module and those inside it, and note where their tensors are kept.

        `root` is the class of the outermost module, and `path` is as in a `state_dict`.
        """
        if id(module) in self.modules:
            return
        self.modules[id(module)] = module
        if not private.is_initialised(module):  # the function is making it
            return
        subclasses.refuse_untraceable_module(module)
        root = root or type(module).__name__
        expect, label = self._recorder.expect, f"{root}.{path}"[:-1]
        attributes = vars(module)
        parameters, buffers, children = private.module_tables(module)
        expect("value", Source.object(module, label).attribute("training"), module.training)
        self.attributes.watch(module, label)
        for table in (attributes, parameters, buffers):
            for key, value in table.items():
                if issubclass(type(value), torch.Tensor):
                    self.note_place(value, entry(table, label, key), path + key)
                elif table is not attributes:
                    expect("value", entry(table, label, key), None)
        if isinstance(module, (torch.nn.ParameterList, torch.nn.ParameterDict)):
            expect("keys", Source.object(parameters, label), tuple(parameters))
        if children:
            expect("keys", Source.object(children, f"the submodules of {label}"), tuple(children))
        for key, child in children.items():
            expect("identity", entry(children, label, key), child)
            if child is not None:
                self.watch(child, root, f"{path}{key}.")

    def watch_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        """Guard its settings, which a scheduler may change, and note where its state is kept."""
        if any(optimizer is each for each, _ in self._optimizers):
            return
        label = type(optimizer).__name__
        root = Source.object(optimizer, label)
        for index, group in enumerate(optimizer.param_groups):
            for key, value in group.items():
                source = root.attribute("param_groups").item(index).item(key)
                if isinstance(value, torch.Tensor):
                    self.note_place(value, source, f"{label}.{key}")
                elif key == "params":
                    self._recorder.expect("length", source, len(value))
                else:
                    self._recorder.expect("value", source, value)
        before = {parameter: dict(kept) for parameter, kept in optimizer.state.items()}
        for index, (parameter, kept) in enumerate(before.items()):
            for key, value in kept.items():
                if isinstance(value, torch.Tensor):
                    source = root.attribute("state").item(parameter, index).item(key)
                    self.note_place(value, source, f"{label}.{key}")
        self._optimizers.append((optimizer, before))

    def undo_optimizer_changes(self) -> bool:
        """Whether an optimiser made new state, which a replay would make again on every step."""
        changed = False
        for optimizer, before in self._optimizers:
            for parameter, kept in list(optimizer.state.items()):
                old = before.get(parameter, {})
                if any(value is not old.get(key) for key, value in kept.items()):
                    changed = True
                    optimizer.state[parameter] = old
                if parameter not in before:
                    del optimizer.state[parameter]
        return changed

    def admits_small_sizes(self) -> bool:
        """Whether a symbolic axis of an argument may be 0 or 1."""
        sizes = (size for proxy in self.given.values() for size in proxy.form.shape)
        return any(type(size) is not int and not known(size > 1) for size in sizes)

    def note_place(self, tensor: torch.Tensor, source: Source, name: str) -> None:
        if id(tensor) in self._places:
            self._recorder.expect("same", source, self._places[id(tensor)][0])
        elif id(tensor) in self._proxies:
            self._recorder.expect("identity", source, tensor)
        else:
            self._places[id(tensor)] = source, name

    def was_written(self, real: Any) -> bool:
        return id(real) in self._proxies and self._proxies[id(real)].memory.writes > 0

    def generator(self, source: Source) -> torch.Generator:
        """A stand-in for a generator argument. Its seed tells the two apart, and shows a reseed."""
        seed = _STAND_IN_SEED + len(self._generators)
        self._recorder.expect("type", source, torch.Generator)
        made = torch.Generator().manual_seed(seed)
        self._generators[seed] = self._recorder.add_input(source, None), made
        return made

    def generator_node(self, generator: torch.Generator) -> Node | None:
        if generator is torch.default_generator:
            return None
        if generator.initial_seed() not in self._generators:
            raise unsupported(
                "a torch.Generator must be an argument of the function, and be seeded outside it"
            )
        return self._generators[generator.initial_seed()][0]


def _holds_tensors(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return any(map(_holds_tensors, value.values() if type(value) is dict else value))
    return isinstance(value, torch.Tensor) or type(value) in TORCH_SCALARS
