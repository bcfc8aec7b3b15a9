"""Arithmetic on sizes in ONNX, as Python does it.

torch's exporter rounds `//` towards zero, and computes floats in 32 bits, where `int(100 * 0.29)`
is 29 and Python's is 28.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import torch

from shapeguard.adapters.torch.private import sym_sqrt

if TYPE_CHECKING:
    from onnx_ir import Value

Number: TypeAlias = "Value | int | float"
Translation: TypeAlias = "Callable[..., Value]"

_Names: TypeAlias = dict[Callable[..., object], str]

_UNARY: _Names = {operator.neg: "Neg", operator.abs: "Abs"}
_BINARY: _Names = {
    operator.add: "Add",
    operator.sub: "Sub",
    operator.mul: "Mul",
    operator.pow: "Pow",
}
_ROUNDING: _Names = {math.floor: "Floor", math.ceil: "Ceil", math.trunc: "Identity", round: "Round"}
_COMPARING: _Names = {
    operator.eq: "Equal",
    operator.lt: "Less",
    operator.le: "LessOrEqual",
    operator.gt: "Greater",
    operator.ge: "GreaterOrEqual",
}


class _Operators(Protocol):
    def __getattr__(self, name: str) -> Translation: ...


class Arithmetic:
    """Operators on tensors expect a float of 32 bits, so each has a twin of 64 for further sums."""

    def __init__(self) -> None:
        onnxscript: Any = import_module("onnxscript")
        self._op: _Operators = onnxscript.opset18
        self._ir = onnxscript.ir
        self._twins: dict[Value, Value] = {}

    def translations(self) -> dict[Callable[..., object], Translation]:
        op = self._op

        def floordiv(a: Number, b: Number) -> Value:
            return op.Div(op.Sub(a, op.Mod(a, b)), b)

        def truediv(a: Number, b: Number) -> Value:
            return self._single(op.Div(self._double(a), self._double(b)))

        def unequal(a: Number, b: Number) -> Value:
            return op.Not(self._apply("Equal", a, b))

        def to_float(a: Number) -> Value:
            return self._single(self._double(a))

        def sqrt(a: Number) -> Value:
            return self._single(op.Sqrt(self._double(a)))

        def choose(condition: Number, a: Number, b: Number) -> Value:
            if not (self._is_float(a) or self._is_float(b)):
                return op.Where(condition, a, b)
            return self._single(op.Where(condition, self._double(a), self._double(b)))

        return {
            **{target: self._unary(name) for target, name in _UNARY.items()},
            **{target: self._binary(name) for target, name in (_BINARY | _COMPARING).items()},
            **{target: self._rounding(name) for target, name in _ROUNDING.items()},
            torch.sym_min: self._binary("Min"),
            torch.sym_max: self._binary("Max"),
            operator.floordiv: floordiv,
            operator.truediv: truediv,
            operator.ne: unequal,
            torch.sym_float: to_float,
            torch.sym_ite: choose,
            sym_sqrt: sqrt,
        }

    def _unary(self, name: str) -> Translation:
        def translate(a: Number) -> Value:
            return self._apply(name, a)

        return translate

    def _binary(self, name: str) -> Translation:
        def translate(a: Number, b: Number) -> Value:
            return self._apply(name, a, b)

        return translate

    def _rounding(self, name: str) -> Translation:
        def translate(a: Number) -> Value:
            rounded = getattr(self._op, name)(self._double(a))
            return self._op.Cast(rounded, to=self._ir.DataType.INT64)

        return translate

    def _apply(self, name: str, *operands: Number) -> Value:
        function: Translation = getattr(self._op, name)
        if not any(map(self._is_float, operands)):
            return function(*operands)
        result = function(*map(self._double, operands))
        return result if name in _COMPARING.values() else self._single(result)

    def _is_float(self, number: Number) -> bool:
        if isinstance(number, (int, float)):
            return isinstance(number, float)
        return number.dtype is not None and bool(number.dtype.is_floating_point())

    def _double(self, number: Number) -> Value:
        if isinstance(number, (int, float)):
            return self._op.Constant(value=self._ir.tensor(np.array(number, np.float64)))
        if number in self._twins:
            return self._twins[number]
        return self._op.Cast(number, to=self._ir.DataType.DOUBLE)

    def _single(self, double: Value) -> Value:
        single = self._op.Cast(double, to=self._ir.DataType.FLOAT)
        self._twins[single] = double
        return single
