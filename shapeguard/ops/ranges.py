"""The least and greatest element of an integer array that is made from sizes alone.

That turns `table[arange(n)]` into a requirement on `n`, where any other index is an assumption.
A step gives None unless it can give both ends exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from shapeguard._C import statically_known_true as known
from shapeguard.inputs import Shape, Size
from shapeguard.ops.sizes import assume, choose, greater, lesser, need, numel

OUT_OF_RANGE = "index out of range"


class Range(NamedTuple):
    """Both ends occur, unless the array is empty. If `gapless`, so does each value between them."""

    least: Size
    greatest: Size
    gapless: bool = False

    @property
    def is_constant(self) -> bool:
        return self.least is self.greatest or known(self.least == self.greatest)


Step: TypeAlias = Callable[..., Range | None]
# An array, by what is known of its elements and by its shape.
Operand: TypeAlias = tuple[Range | None, Shape]


def need_indices_in_range(
    indices: Range | None, shape: Shape, size: Size, *, wraps: bool = True
) -> None:
    """Nothing is needed of indices that `shape` leaves empty."""
    if indices is None:
        assume(f"indices are within an axis of size {size}")
        return
    for holds in (indices.least >= (-size if wraps else 0), indices.greatest < size):
        for length in shape:
            if not known(length != 0) and not known(holds):
                holds = holds | (length == 0)
        need(holds, OUT_OF_RANGE)


def constant(value: Size) -> Range:
    return Range(value, value, True)


def positions(count: Size) -> Range:
    return Range(0, count - 1, True)


def elementwise(step: Step, operands: Sequence[Operand]) -> Range | None:
    """The range of an elementwise result. The operands' extremes meet only if no axis varies in two
    of them."""
    ranges = [each for each, _ in operands if each is not None]
    if len(ranges) < len(operands):
        return None
    shapes = [shape[::-1] for each, shape in operands if each and shape and not each.is_constant]
    axes = zip_longest(*shapes, fillvalue=1) if len(shapes) > 1 else ()
    are_apart = all(sum(not known(size == 1) for size in sizes) <= 1 for sizes in axes)
    return step(*ranges) if are_apart else None


def add(a: Range, b: Range) -> Range:
    return Range(a.least + b.least, a.greatest + b.greatest, a.gapless and b.gapless)


def negative(a: Range) -> Range:
    return Range(-a.greatest, -a.least, a.gapless)


def subtract(a: Range, b: Range) -> Range:
    return add(a, negative(b))


def minimum(a: Range, b: Range) -> Range:
    return Range(lesser(a.least, b.least), lesser(a.greatest, b.greatest), a.gapless and b.gapless)


def maximum(a: Range, b: Range) -> Range:
    ends = greater(a.least, b.least), greater(a.greatest, b.greatest)
    return Range(*ends, a.gapless and b.gapless)


def absolute(a: Range) -> Range | None:
    if not (a.gapless or known(a.least >= 0) or known(a.greatest <= 0)):
        return None
    least = greater(greater(a.least, -a.greatest), 0)
    return Range(least, greater(-a.least, a.greatest), a.gapless)


def multiply(a: Range, b: Range) -> Range | None:
    ends = a.least * b.least, a.greatest * b.greatest
    if known(a.least >= 0) and known(b.least >= 0):
        return Range(*ends)
    return Range(lesser(*ends), greater(*ends)) if a.is_constant or b.is_constant else None


def floor_divide(a: Range, b: Range) -> Range | None:
    if not (known(b.least > 0) and (b.is_constant or known(a.least >= 0))):
        return None
    return Range(a.least // b.greatest, a.greatest // b.least, a.gapless and b.is_constant)


def remainder(a: Range, b: Range) -> Range | None:
    if not (a.gapless and b.is_constant and known(b.least > 0)):
        return None
    by = b.least
    if known(a.least == 0):
        return Range(0, lesser(a.greatest, by - 1), True)
    wraps = a.least // by != a.greatest // by
    return Range(choose(wraps, 0, a.least % by), choose(wraps, by - 1, a.greatest % by))


def accumulated(a: Range | None, length: Size) -> Range | None:
    """The range of the running sums along an axis, if all the elements are equal."""
    if a is None or not a.is_constant:
        return None
    if known(a.least == 1):
        return Range(1, length, True)
    return Range(lesser(a.least, a.least * length), greater(a.least, a.least * length))


def joined(parts: Sequence[Operand]) -> Range | None:
    """An empty part adds neither of its ends."""
    least: Size = 0
    greatest: Size = 0
    count: Size = 0
    for each, shape in parts:
        if each is None:
            return None
        low = choose(count == 0, each.least, lesser(least, each.least))
        high = choose(count == 0, each.greatest, greater(greatest, each.greatest))
        size = numel(shape)
        least, greatest = choose(size == 0, least, low), choose(size == 0, greatest, high)
        count += size
    return Range(least, greatest)
