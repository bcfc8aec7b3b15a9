"""Tensors at the edges of loops and branches.

The replay runs a region as Python, so autograd follows it there. A traced backward pass cannot.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import Any

import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.joins import ArrayType, Cut, Joins
from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.views import split_count
from shapeguard.adapters.torch.scalars import TorchSize, lower
from shapeguard.adapters.torch.tensor_meta import fresh
from shapeguard.adapters.torch.trace import Trace
from shapeguard.adapters.torch.tracking.state import with_history
from shapeguard.graph.graph import Node
from shapeguard.inputs import ArrayMeta, Condition, Shape, Size
from shapeguard.ops import written
from shapeguard.ops.axes import spliced
from shapeguard.ops.sizes import lesser

_GRAD, _STRIDED = "requires grad", "is not known to be contiguous"
_METHODS = (MethodType, BuiltinMethodType)
_AUTOGRAD_SETTERS = (runtime.write_grad, runtime.require_grad, runtime.write_data)
_LEGACY_CONSTRUCTORS: dict[Callable[..., object], torch.dtype] = {
    torch.LongTensor: torch.int64,
    torch.FloatTensor: torch.float32,
}


class TorchJoins(Joins):
    particulars = ("is_leaf", "grad", "grad_fn", "retains_grad", "_base", "_is_view", "output_nr")
    constructors = (torch.tensor, torch.as_tensor)
    gathering = (
        *(torch.stack, torch.cat, torch.concat, torch.concatenate, torch.vstack, torch.hstack),
        *(torch.column_stack, torch.dstack, torch.nn.utils.rnn.pad_sequence),
        *(*constructors, *_LEGACY_CONSTRUCTORS),
    )

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def type_of(self, value: Any) -> ArrayType | None:
        if not issubclass(type(value), torch.Tensor):
            return None
        tensor = self._trace.adopt(value)
        form = tensor.form
        if form.cls is not torch.Tensor:
            return None
        with private.no_function_modes():
            has = {_GRAD: tensor.requires_grad, _STRIDED: not (form.exact and form.is_row_major)}
        # The layout of an argument is not guarded until something depends on it.
        has[_STRIDED] |= self._trace.recorder.any_layout and tensor.node in self._trace.state.given
        # A region's result cannot be a parameter or have attributes, so such a tensor gets a
        # signature that no other has.
        is_plain = tensor.eager_class() is torch.Tensor
        own = None if is_plain and not self._trace.state.new_attributes(tensor) else tensor
        signature = id(own), form.dtype, form.device, form.ndim
        return ArrayType(self, signature, form.shape, frozenset(filter(has.get, has)))

    def handed_over(self, array: Any) -> Node:
        tensor = self._trace.adopt(array)
        tensor.memory.writes += 1
        tensor.memory.is_shared = tensor.memory.crosses_region = True
        return tensor.node

    def stand_in(self, kind: ArrayType, node_for: Callable[[ArrayMeta], Node]) -> Proxy:
        _, dtype, device, _ = kind.signature
        trace = self._trace
        form = fresh(kind.shape, dtype, exact=_STRIDED not in kind.traits, device=device)
        form = trace.forms.intern(form)
        with private.no_function_modes(), private.below_autograd():
            made = trace.proxy(node_for(form), form)
            made.memory.is_shared = made.memory.crosses_region = True
            if _GRAD in kind.traits:
                trace.gradients.passes_a_region = True
                made = with_history(private.TensorBase.requires_grad_(made))
        return made

    def node_of(self, array: Any) -> Node:
        return self._trace.adopt(array).node

    def condition(self, array: Any) -> Condition:
        return self._trace.adopt(array).condition()

    def index(self, array: Any) -> Size | None:
        is_whole = not (array.dtype.is_floating_point or array.dtype.is_complex)
        return lower(array.item()) if is_whole and array.dtype is not torch.bool else None

    def cutter(self, function: Any) -> Callable[..., Cut | None] | None:
        if function is torch.unbind or function is torch.chunk:
            return self._unbound if function is torch.unbind else self._chunks
        if function is torch.split:
            return lambda tensor, split_size_or_sections, dim=0: self._split(
                tensor, split_size_or_sections, dim
            )
        if type(function) in _METHODS and type(tensor := function.__self__) is Proxy:
            methods: dict[str, Callable[..., Cut | None]]
            methods = {"unbind": self._unbound, "split": self._split, "tolist": self._listed}
            methods["chunk"] = self._chunks
            if (found := methods.get(function.__name__)) is not None:
                return partial(found, tensor)
        return None

    def _listed(self, tensor: Proxy) -> Cut | None:
        dtype, shape = tensor.dtype, tensor.form.shape
        if len(shape) != 1 or dtype.is_complex:
            return None
        cls = float if dtype.is_floating_point else bool if dtype is torch.bool else int
        record = partial(self._trace.record, runtime.to_list, (tensor.node,))
        return Cut(shape[0], record, lambda _: cls)

    def _piece_type(self, tensor: torch.Tensor, dim: int) -> ArrayType | None:
        """The type of each piece of a cut along `dim`, but for its shape. None if the cut cannot be
        traced."""
        kind = self.type_of(tensor) if type(dim) is int else None
        if kind is None or not -len(kind.shape) <= dim < len(kind.shape):
            return None
        has_history = _GRAD in kind.traits or self._trace.adopt(tensor).carries_grad
        if has_history and not private.is_grad_enabled():  # the replay would have to detach it
            return None
        return kind._replace(traits=kind.traits | {_STRIDED})

    def _view_type(self, kind: ArrayType, shape: Shape) -> ArrayType:
        _, dtype, device, _ = kind.signature
        return kind._replace(signature=(id(None), dtype, device, len(shape)), shape=shape)

    def _unbound(self, input: torch.Tensor, dim: int = 0) -> Cut | None:
        if (kind := self._piece_type(input, dim)) is None:
            return None
        item = self._view_type(kind, spliced(kind.shape, dim % len(kind.shape)))
        return Cut(
            kind.shape[dim], self._recorder_of(aten.unbind.int, input, dim), lambda _: item, tuple
        )

    def _split(
        self, tensor: torch.Tensor, split_size: TorchSize | Size, dim: int = 0
    ) -> Cut | None:
        kind, size = self._piece_type(tensor, dim), lower(split_size)
        if kind is None or type(size) not in (int, _C.SymInt) or not known(size > 0):
            return None
        length = kind.shape[dim]

        def item(position: Size) -> ArrayType:
            own = lesser(size, length - position * size)
            return self._view_type(kind, spliced(kind.shape, dim % len(kind.shape), own))

        record = self._recorder_of(aten.split.Tensor, tensor, size, dim)
        return Cut(split_count(length, size), record, item, tuple)

    def _chunks(self, input: torch.Tensor, chunks: TorchSize, dim: int = 0) -> Cut | None:
        kind, count = self._piece_type(input, dim), lower(chunks)
        if kind is None or type(count) not in (int, _C.SymInt):
            return None
        if not known((count > 0) & ((length := kind.shape[dim]) > 0)):
            return None
        size = 1 if known(count >= length) else (length + count - 1) // count
        return self._split(input, size, dim=dim)

    def _recorder_of(
        self, operator: private.Overload, tensor: torch.Tensor, *args: Size
    ) -> Callable[[], Node]:
        return lambda: self._trace.record(operator, (self.handed_over(tensor), *args))

    def is_unwritable_as_a_piece(self, array: object) -> bool:
        kind = self.type_of(array)
        return kind is not None and _GRAD in kind.traits and private.is_grad_enabled()

    def for_a_list(self, function: Callable[..., object]) -> Callable[..., object]:
        dtype = _LEGACY_CONSTRUCTORS.get(function)
        return function if dtype is None else partial(torch.tensor, dtype=dtype, device="cpu")

    def as_indices(self, item: ArrayType | type) -> Callable[[list[object]], object] | None:
        return partial(torch.tensor, dtype=torch.int64) if item is int else None

    def is_sequence(self, value: object) -> bool:
        return type(value) in (torch.nn.ModuleList, torch.nn.Sequential, torch.nn.ParameterList)

    def takes_attributes(self, value: object) -> bool:
        return isinstance(value, torch.autograd.function.FunctionCtx)

    def identity(self, array: object) -> object:
        if type(array) is not Proxy:
            return None
        attributes = self._trace.state.new_attributes(array)
        return array.node, array.form, list(attributes), list(map(id, attributes.values()))

    def attached(self, array: object) -> list[object]:
        attributes = vars(array) if type(array) is Proxy else {}
        return [value for name, value in attributes.items() if name not in Proxy.OWN_ATTRIBUTES]

    def note_disagreement(self, traits: frozenset[str]) -> None:
        self._trace.gradients.may_be_overstated |= _GRAD in traits

    def open_scope(self) -> Callable[[list[Node]], str | None]:
        trace, gradients = self._trace, self._trace.gradients
        memos = [*trace.memos, gradients.known]
        before, modes = [each.copy() for each in memos], self._modes()
        gradients.open_regions += 1

        def close(nodes: list[Node]) -> str | None:
            gradients.open_regions -= 1
            for memo, entries in zip(memos, before, strict=True):
                memo.clear()
                memo.update(entries)
            trace.layouts.forget_guesses(set(nodes))
            # A write may give a tensor a history, in some turns or in one arm alone.
            if private.is_grad_enabled() and any(map(written, nodes)):
                gradients.passes_a_region = gradients.may_be_overstated = True
            if any(node.target is each for node in nodes for each in _AUTOGRAD_SETTERS):
                return "it sets a tensor's .grad, .data or .requires_grad"
            if trace.autocast and torch.is_autocast_cache_enabled() and self._casts_a_leaf(nodes):
                return "autocast keeps its copy of a weight that is first used here"
            return None if self._modes() == modes else "it leaves one of torch's modes changed"

        return close

    def _casts_a_leaf(self, nodes: list[Node]) -> bool:
        cast = (node.args[0] for node in nodes if node.target is aten.to.dtype)
        examples = self._trace.state.examples
        with private.eager():
            return any(each in examples and examples[each].requires_grad for each in cast)

    def _modes(self) -> tuple[object, ...]:
        return private.is_grad_enabled(), self._trace.autocast, dict(self._trace.settings)
