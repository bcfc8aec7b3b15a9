"""Symbolic scalars as torch and the user's code see them.

torch's C++ computes with `SymNode`, which holds one of our values. Python code gets `Int`, `Float`
and `Bool`: subclasses of torch's classes with Python's own arithmetic.
"""

from __future__ import annotations

import builtins
import math
import operator
import sys
import threading
from collections.abc import Callable
from enum import Enum
from typing import Any, Self, TypeAlias, overload

import numpy as np
import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private, strides
from shapeguard.capture.hooks import hooks
from shapeguard.capture.operators import decided_by_library
from shapeguard.capture.sourceless import Globals
from shapeguard.inputs import PLAIN_CLASS, Scalar, Shape, Size
from shapeguard.ops.sizes import meets

# `Size` and `Scalar`, as torch passes them.
TorchSize: TypeAlias = int | torch.SymInt
TorchScalar: TypeAlias = float | TorchSize | torch.SymFloat | torch.SymBool


class Asker(Enum):
    """Which code is asking about sizes. That decides whether an answer may add a guard."""

    USER = "user"
    # A decomposition or a meta kernel, whose checks are an operator's requirements.
    KERNEL = "kernel"
    # The forward pass has already guarded all that its derivatives depend on.
    DERIVATIVE = "derivative"


class _Asking(threading.local):
    who = Asker.USER
    # The message of the `torch._check` that is running.
    message: str | Callable[[], str] | None = None
    # How many axes of the sum that autograd is about to make may have a size of 1.
    doubtful_axes = 0


asking = _Asking()


def _binary(apply: Callable[..., Scalar]) -> Callable[[SymNode, SymNode], SymNode]:
    return lambda self, other: SymNode(apply(self.value, other.value))


def _unary(apply: Callable[..., Scalar]) -> Callable[[SymNode], SymNode]:
    return lambda self: SymNode(apply(self.value))


def _layout_question(answer: Callable[[Shape, Shape], bool]) -> Callable[..., SymNode]:
    """torch asks these to pick a faster path, so "no" is always safe and needs no guard."""
    return lambda self, sizes, steps: SymNode(
        answer(tuple(each.value for each in sizes), tuple(each.value for each in steps))
    )


def _to_float(value: object) -> Any:
    return _C.apply("float", value)


class SymNode(private.SymNodeBase):
    """The object behind a torch.SymInt, SymFloat or SymBool."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        # torch calls only those methods that suit the class of the value.
        self.value: Any = value

    def __shapeguard_value__(self) -> object:
        return self.value

    def __shapeguard_wrap__(self, result: object) -> object:
        return lift(result)

    def __str__(self) -> builtins.str:
        return builtins.str(self.value)

    def str(self) -> builtins.str:
        """For the error messages of torch's C++, which read as in eager."""
        hint = _C.hint(self.value)
        return builtins.str(self.value if hint is None else hint)

    def is_int(self) -> bool:
        return type(self.value) in (_C.SymInt, int)

    def is_float(self) -> bool:
        return type(self.value) in (_C.SymFloat, float)

    def is_bool(self) -> bool:
        return type(self.value) in (_C.SymBool, bool)

    def is_symbolic(self) -> bool:
        return type(self.value) in _LIFTED

    def is_constant(self) -> bool:
        return False

    is_nested_int = is_constant

    def has_hint(self) -> bool:
        """False for a symbolic value. With a hint, torch's C++ would decide contiguity by guarding
        each size against 1."""
        return not self.is_symbolic()

    def maybe_as_int(self) -> int | None:
        return self.value if type(self.value) is int else None

    @property
    def expr(self) -> SymNode:
        return self

    @property
    def is_number(self) -> bool:
        return not self.is_symbolic()

    is_Boolean = is_number
    is_Symbol = False
    args = ()

    def wrap_int(self, value: float) -> SymNode:
        return SymNode(value)

    wrap_float = wrap_bool = wrap_int

    def clone(self) -> SymNode:
        return self

    def int_(self, *place: object) -> int:
        return int(self.value)

    guard_int = int_

    def guard_float(self, *place: object) -> float:
        return float(self.value)

    def bool_(self, *place: object) -> bool:
        return bool(self.value)

    def guard_bool(self, *place: object) -> bool:
        return decided_by_library(self.value)

    def expect_true(self, file: builtins.str, line: int) -> bool:
        if type(self.value) is bool:
            return self.value
        if asking.who is Asker.USER and file.endswith(".py"):
            _C.check(self.value, asking.message)
            return True
        return meets(self.value, None)

    def decide_or(self, default: bool | None) -> bool:
        """The condition's truth. torch gives a default only where its path is right at every size,
        so answering with the default needs no guard."""
        value = self.value
        if default is None or type(value) is bool:
            return bool(value)
        if asking.who is Asker.DERIVATIVE or _C.hint(value) is default:
            return self._proved_or(default)
        return _C.guard_or_true(value) if default else _C.guard_or_false(value)

    def _proved_or(self, default: bool) -> bool:
        return known(self.value) or (default and not known(_C.sym_not(self.value)))

    def _decide_for_cpp(self, default: bool, file: builtins.str) -> bool:
        if asking.who is Asker.DERIVATIVE or file.endswith(private.CONTIGUITY_SOURCES):
            return self._proved_or(default)
        return self.decide_or(default)

    def guard_or_false(self, file: builtins.str, line: int) -> bool:
        return self.value if type(self.value) is bool else self._decide_for_cpp(False, file)

    def guard_or_true(self, file: builtins.str, line: int) -> bool:
        if type(self.value) is bool:
            return self.value
        if asking.who is Asker.DERIVATIVE and file.endswith(private.SUMMING_SOURCE):
            asking.doubtful_axes += self.proved() is None
        return self._decide_for_cpp(True, file)

    def guard_size_oblivious(self, *place: object) -> bool:
        return _C.guard_size_oblivious(self.value)

    def statically_known_true(self, *place: object) -> bool:
        return known(self.value)

    def proved(self) -> bool | None:
        return True if known(self.value) else False if known(_C.sym_not(self.value)) else None

    def constrain(self, low: object, high: object) -> None:
        if type(low) is int:
            _C.check(self.value >= low)
        if type(high) is int:
            _C.check(self.value <= high)

    def eq(self, other: SymNode) -> SymNode:
        """Autograd compares each gradient's sizes with those that it expects."""
        value = self.value
        if value is other.value and type(value) is _C.SymInt:
            return _TRUE
        return SymNode(value == other.value)

    def sym_ite(self, then: SymNode, otherwise: SymNode) -> SymNode:
        return SymNode(_C.sym_ite(self.value, then.value, otherwise.value))

    def sym_sum(self, terms: tuple[SymNode, ...]) -> SymNode:
        return SymNode(_C.sym_sum([term.value for term in terms]))

    add, sub, mul = _binary(operator.add), _binary(operator.sub), _binary(operator.mul)
    truediv = float_truediv = int_truediv = _binary(operator.truediv)
    floordiv = int_floordiv = _binary(operator.floordiv)
    pow = float_pow = pow_by_natural = _binary(operator.pow)
    mod = _binary(operator.mod)
    ne, lt = _binary(operator.ne), _binary(operator.lt)
    le, gt, ge = _binary(operator.le), _binary(operator.gt), _binary(operator.ge)
    sym_min, sym_max = _binary(_C.sym_min), _binary(_C.sym_max)
    sym_and, sym_or = _binary(operator.and_), _binary(operator.or_)
    sym_not, neg, abs = _unary(_C.sym_not), _unary(operator.neg), _unary(builtins.abs)
    floor, ceil, trunc = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    sym_float = _unary(_to_float)

    is_contiguous = _layout_question(strides.is_row_major)
    is_non_overlapping_and_dense = _layout_question(strides.is_dense)
    is_channels_last_contiguous_2d = _layout_question(strides.is_channels_last)
    is_channels_last_contiguous_3d = is_channels_last_contiguous_2d
    is_channels_last_strides_2d = _layout_question(strides.prefers_channels_last)
    is_channels_last_strides_3d = is_channels_last_strides_2d


_TRUE = SymNode(True)


def _is_narrow(value: object) -> bool:
    """Whether it is a NumPy scalar of a dtype other than int64 or float64. NumPy rounds or wraps
    around in that dtype, so the other operand cannot stay symbolic."""
    return isinstance(value, np.number) and value.dtype not in (np.int64, np.float64)


def specialised(value: object) -> object:
    """A symbolic number, ours or torch's, as a plain one. That adds a guard on its value."""
    value = lower(value)
    return PLAIN_CLASS[type(value)](value) if type(value) in PLAIN_CLASS else value


def _forward(apply: Callable[..., object]) -> Callable[..., Any]:
    def method(self: _Scalar, other: Any) -> object:
        if type(other) in TORCH_SCALARS:
            other = other.node.value
        elif not isinstance(other, _OPERANDS):
            return NotImplemented
        elif _is_narrow(other):
            return apply(specialised(self), other)
        elif isinstance(other, np.generic) and not (hooks.capture and hooks.capture.is_sourceless):
            other = other.item()  # for torch's own code; a program's line gives a NumPy scalar
        return lift(apply(self.node.value, other))

    return method


def _reflected(apply: Callable[..., object]) -> Callable[..., Any]:
    return _forward(lambda own, other: apply(other, own))


def _on_value(apply: Callable[..., object]) -> Callable[..., Any]:
    return lambda self, *args: lift(apply(self.node.value, *map(lower, args)))


def _promoting(pick: Callable[..., object]) -> Callable[..., object]:
    """torch's min and max give a float if either side is one."""

    def apply(a: Scalar, b: Scalar) -> object:
        floats = {type(a), type(b)} & {float, _C.SymFloat}
        return pick(_to_float(a), _to_float(b)) if floats else pick(a, b)

    return apply


class _Scalar:
    """Python's arithmetic, in place of torch's, which rounds, divides and hashes differently."""

    node: SymNode

    def __init__(self, value: Scalar) -> None:
        self.node = SymNode(value)

    def __format__(self, spec: str) -> str:
        """Code without source may compute with the text, so it gets the specialised number."""
        if (capture := hooks.capture) is None:
            return format(self.node.value, spec)
        return format(
            specialised(self) if capture.is_sourceless else capture.simplified(self), spec
        )

    def __repr__(self) -> str:
        return format(self)

    def __shapeguard_value__(self) -> object:
        return self.node.value

    def __shapeguard_wrap__(self, result: object) -> object:
        return lift(result)

    def __bool__(self) -> bool:
        """Rewritten code calls a hook instead, so the caller is a library or has no source."""
        value = self.node.value
        is_program = type(sys._getframe(1).f_globals) is Globals
        is_for_library = type(value) is _C.SymBool and not is_program
        return decided_by_library(value) if is_for_library else bool(value)

    def __hash__(self) -> int:
        # torch's kernels try a cache first, and go without it for an unhashable size.
        if asking.who is not Asker.USER:
            raise TypeError("unhashable type: non-nested SymInt")
        return hash(specialised(self))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> object:
        operands = map(specialised if any(map(_is_narrow, inputs)) else lower, inputs)
        return lift(getattr(ufunc, method)(*operands, **options))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(specialised(self), dtype)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __divmod__, __rdivmod__ = _forward(divmod), _reflected(divmod)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __lshift__, __rlshift__ = _forward(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _forward(operator.rshift), _reflected(operator.rshift)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _forward(operator.xor), _reflected(operator.xor)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __sym_min__, __sym_max__ = _forward(_promoting(_C.sym_min)), _forward(_promoting(_C.sym_max))
    __neg__, __pos__, __abs__ = _on_value(operator.neg), _on_value(operator.pos), _on_value(abs)
    __invert__, __round__ = _on_value(operator.invert), _on_value(round)
    __floor__, __ceil__ = _on_value(math.floor), _on_value(math.ceil)
    __trunc__, __int__, __float__ = _on_value(math.trunc), _on_value(int), _on_value(float)
    __sym_float__ = _on_value(_to_float)
    __sym_sqrt__ = _on_value(lambda value: _C.apply("sqrt", value))


class Int(_Scalar, torch.SymInt):
    bit_length = _on_value(lambda value: _C.apply("bit_length", value))


class Float(_Scalar, torch.SymFloat):
    def is_integer(self) -> Any:
        return self == math.floor(self)


class Bool(_Scalar, torch.SymBool):
    __sym_not__, __sym_ite__ = _on_value(_C.sym_not), _on_value(_C.sym_ite)
    __index__ = _on_value(int)


_LIFTED: dict[type, type] = {_C.SymInt: Int, _C.SymFloat: Float, _C.SymBool: Bool}
_OPERANDS = (int, float, np.integer, np.floating, *_LIFTED)
TORCH_SCALARS = frozenset((Int, Float, Bool, torch.SymInt, torch.SymFloat, torch.SymBool))


def lift(value: object) -> Any:
    """One of our values as torch takes it."""
    cls = _LIFTED.get(type(value))
    if cls is not None:
        return cls(value)
    return tuple(map(lift, value)) if type(value) is tuple else value


@overload
def lower(value: TorchSize | Size) -> Size: ...
@overload
def lower(value: TorchScalar | Scalar) -> Scalar: ...
@overload
def lower(value: object) -> object: ...
def lower(value: Any) -> object:
    """One of torch's symbolic values as ours. Other values pass through."""
    return value.node.value if type(value) in TORCH_SCALARS else value
