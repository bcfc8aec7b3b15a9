"""Naming axes, and adding, replacing and comparing them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import SupportsIndex

from shapeguard.inputs import Shape, Size
from shapeguard.ops.sizes import ShapeMismatch, axis_index, equal_size, need


def distinct_axes(axes: Iterable[SupportsIndex], rank: int) -> list[int]:
    positions = [axis_index(axis, rank) for axis in axes]
    if len(set(positions)) < len(positions):
        raise ShapeMismatch("an axis is repeated")
    return positions


def spliced(shape: Shape, axis: int, *sizes: Size) -> Shape:
    """`shape` with `sizes` in place of one axis, which is not negative."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Shape, axis: SupportsIndex, size: Size) -> Shape:
    """`axis` is one of the result."""
    position = axis_index(axis, len(shape) + 1)
    return (*shape[:position], size, *shape[position:])


def at_least(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def checked(sizes: Iterable[Size]) -> Shape:
    """Sizes that the user asks for, as a shape."""
    shape = tuple(sizes)
    for size in shape:
        need(size >= 0, "sizes must not be negative")
    return shape


def same_shape(
    first: Shape, *others: Shape, what: str = "the arrays must have the same shape"
) -> Shape:
    for other in others:
        if len(other) != len(first):
            raise ShapeMismatch(f"{what}, but one has {len(first)} axes and one {len(other)}")
        first = tuple(equal_size(a, b, what) for a, b in zip(first, other, strict=True))
    return first
