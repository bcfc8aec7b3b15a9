"""One step as plain data: everything about its arguments but their contents."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

# The labels of what is no argument.
GRAD_MODE = "grad mode"
FROZEN = "frozen parameters"
_LONGEST_TRAIT = 60


class Column(NamedTuple):
    """An axis of the array at `label`, at one rank; or, with no rank, an int argument."""

    label: str
    rank: int | None = None
    axis: int = 0

    def __str__(self) -> str:
        return self.label if self.rank is None else f"axis {self.axis} of {self.label}"


class Value(NamedTuple):
    kind: Literal["array", "int", "float", "other"]
    # What every compiled graph guards, by name: dtype, rank, a container's class, a flag.
    traits: dict[str, str]
    # The shape, the int, or the bits of the float.
    numbers: tuple[int, ...] = ()
    # In elements.
    strides: tuple[int, ...] | None = None
    offset: int = 0
    # The label of an earlier argument that is this very tensor.
    same_as: str | None = None

    @property
    def layout(self) -> str:
        shape, strides = self.numbers, self.strides
        if strides is None or 0 in shape:
            return "contiguous"
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        order = sorted(axes, key=lambda axis: -strides[axis])
        extents = [strides[axis] * shape[axis] for axis in order[1:]]
        if [strides[axis] for axis in order] != [*extents, 1][: len(order)]:
            return "strided"
        if order == axes:
            return "contiguous"
        return "channels-last" if len(shape) > 3 and order[-1] == 1 else "transposed"

    def __str__(self) -> str:
        return "an array" if self.kind == "array" else self.traits["value"]


class Step(NamedTuple):
    """Steps are numbered from 1."""

    number: int
    values: dict[str, Value]

    def numbers(self) -> Iterator[tuple[Column | None, int]]:
        """Each number with its column, in the order in which C reads them. A float has no
        column."""
        for label, value in self.values.items():
            rank = len(value.numbers) if value.kind == "array" else None
            for axis, number in enumerate(value.numbers):
                yield None if value.kind == "float" else Column(label, rank, axis), number

    def sizes(self) -> dict[Column, int]:
        return {column: number for column, number in self.numbers() if column is not None}


class Change(NamedTuple):
    step: int
    label: str
    trait: str
    old: str
    new: str

    def __str__(self) -> str:
        subject = self.label if self.trait == "value" else f"{self.trait} of {self.label}"
        old, new = (t[:_LONGEST_TRAIT] + "..." * (len(t) > _LONGEST_TRAIT) for t in self[-2:])
        return f"{subject} changed from {old} to {new}"


def float_bits(value: float) -> int:
    bits: int = struct.unpack("q", struct.pack("d", value))[0]
    return bits


def float_from_bits(bits: int) -> float:
    value: float = struct.unpack("d", struct.pack("q", bits))[0]
    return value


def changes_between(old: Step, new: Step, *, layouts: bool) -> Iterator[Change]:
    """All that differs but the sizes. A container that comes or goes stands for its contents."""
    inside: tuple[str, ...] = ()
    for label in {**old.values, **new.values}:
        if label.startswith(inside):
            continue
        before, after = old.values.get(label), new.values.get(label)
        if before is None or after is None:
            inside = f"{label}[", f"{label}."
        if before is None or after is None or before.kind != after.kind:
            yield Change(
                new.number, label, "value", str(before or "absent"), str(after or "absent")
            )
            continue
        pairs = [
            (name, text, after.traits.get(name, "none")) for name, text in before.traits.items()
        ]
        if before.same_as != after.same_as:
            was, now = (each.same_as or "a tensor of its own" for each in (before, after))
            pairs.append(("value", was, now))
        if layouts:
            pairs.append(("layout", before.layout, after.layout))
        yield from (Change(new.number, label, *pair) for pair in pairs if pair[1] != pair[2])
