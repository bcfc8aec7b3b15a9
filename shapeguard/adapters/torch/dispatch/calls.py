"""One call of an operator, with its arguments read once for the memo and for the graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from shapeguard import _C
from shapeguard.adapters.scanning import Scanning
from shapeguard.adapters.torch import private, private_python, runtime
from shapeguard.adapters.torch.operators import Operator, aten
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import TORCH_SCALARS
from shapeguard.adapters.torch.tensor_meta import main_device
from shapeguard.graph.graph import Node, map_leaves
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Description

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

_PLAIN = frozenset[type](
    (int, bool, float, complex, type(None), str, *private_python.VALUE_CLASSES)
)
_STRICT_VIEWS = (aten.view.default, aten._unsafe_view.default)


class _RealOperand(Exception):
    """The arguments hold a tensor that is not yet a proxy."""


class _Unrecordable(Exception):
    """The arguments hold a value of this class."""


def _scan_other(trace: Trace, value: Any) -> tuple[Hashable, object]:
    if type(value) in TORCH_SCALARS:
        return _C.key(value.node.value), value.node.value
    if isinstance(value, torch.Tensor):
        raise _RealOperand
    if type(value) is torch.Generator:
        return None, trace.state.generator_node(value)
    raise _Unrecordable(type(value).__name__)


_SCANNING = Scanning(frozenset((Proxy,)), "tracing", "node", "form", _PLAIN, _scan_other, False)


class Call:
    __slots__ = (
        *("_node_args", "_node_kwargs", "_trace", "args", "grad_mode"),
        *(
            "_is_view_without_grad",
            "_is_internal",
            "key",
            "kwargs",
            "needs_grad",
            "operands",
            "operator",
        ),
    )

    def __init__(self, trace: Trace, operator: Operator, args: Sequence[Any], kwargs: Any) -> None:
        self._trace, self.operator, self.args, self.kwargs = trace, operator, args, kwargs
        self.grad_mode = private.is_grad_enabled()
        turned_grad_off = trace.began_with_grad and not self.grad_mode
        self._is_internal = trace.depth or trace.differentiating or trace.pending_call is not None
        # A view made with grad mode off has no history, but requires grad if its base does.
        self._is_view_without_grad = (
            turned_grad_off and operator.is_view and not trace.differentiating
        )
        self.operands: list[Proxy]
        try:
            scanned = _C.scan_arguments(_SCANNING, trace, operator, args, kwargs)
        except _Unrecordable as name:
            raise unsupported(f"{operator} takes a {name}, which cannot be recorded") from None
        self._node_args, self._node_kwargs, self.key, self.operands = scanned
        self.needs_grad = False
        if self.grad_mode:
            for operand in self.operands:
                if operand.requires_grad:
                    self.needs_grad = True
                    break
        elif turned_grad_off and not self._is_view_without_grad:
            self._detach_operands()

    def _detach_operands(self) -> None:
        cut = {}
        for operand in self.operands:
            if (detached := self._trace.without_history(operand)) is not operand.node:
                cut[operand.node] = detached
        if cut:
            self._node_args, self._node_kwargs = map_leaves(
                (self._node_args, self._node_kwargs), lambda node: cut.get(node, node), (Node,)
            )

    @staticmethod
    def of(
        trace: Trace, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Call:
        try:
            return Call(trace, operator, args, kwargs)
        except _RealOperand:
            args, kwargs = map_leaves(
                (args, kwargs), lambda x: trace.adopt(x) if isinstance(x, torch.Tensor) else x
            )
            return Call(trace, operator, args, kwargs)

    @property
    def is_autocast(self) -> bool:
        return self.operator.is_autocast(main_device([x.form for x in self.operands]).type)

    def written(self) -> list[Any]:
        """The arguments that it writes to."""
        return [
            self.args[position] if position < len(self.args) else self.kwargs.get(name)
            for position, name in self.operator.written
        ]

    def as_node(self) -> tuple[Callable[..., object], tuple[object, ...], dict[str, object]]:
        """The target, args and kwargs that replay it."""
        trace = self._trace
        target: Callable[..., object] = self.operator.op
        # torch's own code calls `view` where the predicted strides allow it, and these may be off.
        if self._is_internal and target in _STRICT_VIEWS:
            target = aten.reshape.default
        elif trace.variant is not None:
            target = trace.as_replayed(self.operator.op)
        if trace.began_with_autocast and (self.is_autocast or self.operator.is_composite):
            target = runtime.wrapped("without_autocast", target)
        if self.needs_grad and not trace.began_with_grad:
            target = runtime.wrapped("with_grad", target)
        if self._is_view_without_grad and any(
            x.requires_grad or x.carries_grad for x in self.operands
        ):
            target = runtime.wrapped("without_grad", target)
        return target, self._node_args, self._node_kwargs

    def record(self, val: Description) -> Node:
        target, args, kwargs = self.as_node()
        return self._trace.record(target, args, val, kwargs)
