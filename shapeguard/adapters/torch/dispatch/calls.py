"""One call of an operator, with its arguments read once for the memo and for the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from shapeguard import _C
from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.operators import Operator, aten
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import TORCH_SCALARS
from shapeguard.adapters.torch.tensor_meta import main_device
from shapeguard.graph.graph import Node, map_leaves
from shapeguard.graph.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

# Values that are equal only to their own kind.
_OWN_KEY = frozenset(
    (int, type(None), str, torch.dtype, torch.device, torch.layout, torch.memory_format)
)
_NUMBERS = frozenset((bool, float, complex))
_STRICT_VIEWS = (aten.view.default, aten._unsafe_view.default)


class RealOperand(Exception):
    """The arguments hold a tensor that is not yet a proxy."""


class Call:
    __slots__ = (
        *("_cuts_history", "_node_args", "_node_kwargs", "_trace", "args", "grad_mode"),
        *("_is_cut_view", "_is_internal", "key", "kwargs", "needs_grad", "operands", "operator"),
    )

    def __init__(self, trace: Trace, operator: Operator, args: Any, kwargs: Any) -> None:
        self._trace, self.operator, self.args, self.kwargs = trace, operator, args, kwargs
        self.grad_mode = private.is_grad_enabled()
        is_cut = trace.began_with_grad and not self.grad_mode
        self._is_internal = trace.depth or trace.differentiating or trace.awaited is not None
        # A view made with grad mode off has no history, but requires grad if its base does.
        self._is_cut_view = is_cut and operator.is_view and not trace.differentiating
        self._cuts_history = is_cut and not self._is_cut_view
        self.operands: list[Proxy] = []
        key: list[Any] = [operator]
        self._node_args = tuple(self._read(args, key))
        self._node_kwargs = {}
        if kwargs:
            key += kwargs
            self._node_kwargs = dict(zip(kwargs, self._read(kwargs.values(), key), strict=True))
        self.key = tuple(key)
        self.needs_grad = False
        if self.grad_mode:
            for operand in self.operands:
                if operand.requires_grad:
                    self.needs_grad = True
                    break

    def _read(self, values: Any, key: list[Any]) -> list[Any]:
        trace, read = self._trace, []
        for value in values:
            kind = type(value)
            if kind is Proxy and value.tracing is trace:
                self.operands.append(value)
                key.append(value.form)
                read.append(trace.without_history(value) if self._cuts_history else value.node)
            elif kind in _OWN_KEY:
                key.append(value)
                read.append(value)
            elif kind is list or kind is tuple:
                key.append(list)
                read.append(self._read(value, key))
                key.append(tuple)
            elif kind in TORCH_SCALARS:
                key.append((_C.key(value.node.value),))
                read.append(value.node.value)
            elif kind in _NUMBERS:
                key.append((kind, value))
                read.append(value)
            elif isinstance(value, torch.Tensor):
                raise RealOperand
            elif kind is torch.Generator:
                key.append(kind)
                read.append(trace.state.generator_node(value))
            else:
                name = kind.__name__
                raise unsupported(f"{self.operator} takes a {name}, which cannot be recorded")
        return read

    @staticmethod
    def of(trace: Trace, operator: Operator, args: Any, kwargs: Any) -> Call:
        try:
            return Call(trace, operator, args, kwargs)
        except RealOperand:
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

    def as_node(self) -> tuple[Any, Any, Any]:
        """The target, args and kwargs that replay it."""
        trace, target = self._trace, self.operator.op
        # torch's own code calls `view` where the predicted strides allow it, and these may be off.
        if self._is_internal and target in _STRICT_VIEWS:
            target = aten.reshape.default
        if trace.began_with_autocast and (self.is_autocast or self.operator.is_composite):
            target = runtime.wrapped("without_autocast", target)
        if self.needs_grad and not trace.began_with_grad:
            target = runtime.wrapped("with_grad", target)
        if self._is_cut_view and any(x.requires_grad or x.carries_grad for x in self.operands):
            target = runtime.wrapped("without_grad", target)
        return target, self._node_args, self._node_kwargs

    def record(self, val: Any) -> Node:
        target, args, kwargs = self.as_node()
        return self._trace.record(target, args, val, kwargs)
