"""Small steps that every shape rule is made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import SupportsIndex

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.graph.recorder import active
from shapeguard.inputs import Condition, Shape, Size

# Axes are taken to be at most 2**40 long, since `ceil(n / 4)` in floats goes wrong past 2**53.
LONGEST_AXIS_BITS = 40

# A listener for each requirement of a trace, with its message and whether it holds at the hints.
on_requirement: ContextVar[Callable[[Condition, str | None, bool], None] | None] = ContextVar(
    "on_requirement", default=None
)


class ShapeMismatch(Exception):
    """The operation fails at the hints. The guards that say why have been recorded."""


def meets(cond: Condition, what: str | None) -> bool:
    """As `need`, for a caller that raises the error itself."""
    holds = _C.require(cond, what)
    if (listener := on_requirement.get()) is not None:
        listener(cond, what, holds)
    return holds


def need(cond: Condition, what: str) -> None:
    """Record a requirement of the operation. `what` is the message of its runtime assert."""
    if cond is not True and not meets(cond, what):
        raise ShapeMismatch(what)


def item_count(size: Size) -> int:
    """Specialises a size that becomes the length of a tuple or a list, and notes that a loop region
    might avoid the guard."""
    if (
        type(size) is not int
        and active.recorder is not None
        and not known(size == (_C.hint(size) or 0))
    ):
        active.recorder.has_fixed_a_count = True
    return int(size)


def assume(what: str, *, unless: Condition = False) -> None:
    """List a requirement that sizes do not settle, unless it is known to hold. Adds no guard."""
    if active.recorder is not None and not known(unless):
        active.recorder.assume(what)


def unbacked_between(env: _C.ShapeEnv, low: Size | None, high: Size | None) -> _C.SymInt:
    """An integer that only the data can tell, with bounds that hold by construction."""
    least = None if low is None else env.bounds(low)[0]
    most = None if high is None else env.bounds(high)[1]
    symbol = env.create_unbacked_symint(min=least, max=most)
    if type(low) is _C.SymInt:
        env._assume(symbol >= low)
    if type(high) is _C.SymInt:
        env._assume(symbol <= high)
    return symbol


def integer_root(value: Size) -> Size:
    """`math.isqrt` of a symbolic integer, which stays symbolic where floats are exact."""
    root: _C.SymFloat = _C.apply("sqrt", value)
    if _C.require(root < 2.0**26, "isqrt is traced below 2**52, where floats are exact"):
        return math.trunc(root)
    return math.isqrt(value)


def simplified(size: Size) -> Size:
    if type(size) is _C.SymInt:
        size = _C.env_of(size).simplify(size)
    return size


def lesser(a: Size, b: Size) -> Size:
    return a if known(a <= b) else b if known(b <= a) else _C.sym_min(a, b)


def greater(a: Size, b: Size) -> Size:
    return a if known(a >= b) else b if known(b >= a) else _C.sym_max(a, b)


def choose(cond: Condition, a: Size, b: Size) -> Size:
    """`a if cond else b`, with no guard."""
    result: Size = a if known(cond) else b if known(_C.sym_not(cond)) else _C.sym_ite(cond, a, b)
    return result


def equal_size(a: Size, b: Size, what: str) -> Size:
    """Need two sizes to be equal, and give the one about which more is known."""
    if a is b:
        return a
    need(a == b, what)
    if type(a) is int:
        return a
    return b if type(b) is int or _C.hint(a) is None else simplified(a)


def numel(shape: Iterable[Size]) -> Size:
    count: Size = 1
    for size in shape:
        count = count * size
    return count


def ceil_div(a: Size, b: Size) -> Size:
    """For positive `b`."""
    return (a + b - 1) // b


def axis_index(axis: SupportsIndex, rank: int) -> int:
    """A possibly negative axis as a position. A symbolic axis is specialised."""
    position: int = axis.__index__()
    if not -rank <= position < rank:
        raise ShapeMismatch(f"axis {position} is out of range for rank {rank}")
    return position % rank


def dense_strides(shape: Shape, order: Iterable[int] | None = None, unit: Size = 1) -> Shape:
    """Strides with no gaps. `order` lists the axes from the innermost; by default, row-major."""
    strides: list[Size] = [0] * len(shape)
    for axis in reversed(range(len(shape))) if order is None else order:
        strides[axis] = unit
        unit = unit * shape[axis]
    return tuple(strides)
