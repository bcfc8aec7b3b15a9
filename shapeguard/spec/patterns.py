"""The spec of one array or int, in each of its spellings, as one form."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

from shapeguard.spec.dim import Dim, Hint, from_torch, is_integer
from shapeguard.spec.parser import MAX_NUMBER, parse_condition, parse_shape
from shapeguard.spec.ranges import Range, merge_ranges
from shapeguard.spec.terms import Op, Term, names_in, text_of

MAX_RANK = 64

# None is an unnamed axis: static when tracing, free in a contract.
Axis: TypeAlias = "Term | Hint | None"
# As the user wrote it. It nests as the arguments do, in any class, so its reader checks each part.
Spec: TypeAlias = object
Where: TypeAlias = str | Iterable[str]


class Pattern(NamedTuple):
    """Axes counted from the front, and from the back. Only with `open` may others lie between."""

    front: tuple[Axis, ...]
    back: tuple[Axis, ...] = ()
    open: bool = False
    # Given as `{axis: dim}`: the two ends may overlap.
    by_axis: bool = False

    @property
    def least_rank(self) -> int:
        lengths = len(self.front), len(self.back)
        return max(lengths) if self.by_axis else sum(lengths)

    def fits(self, rank: int) -> bool:
        return rank >= self.least_rank if self.open else rank == self.least_rank

    def expand(self, rank: int) -> tuple[Axis, ...]:
        """One axis each, for a rank that fits."""
        axes = [*self.front, *[None] * (rank - len(self.front))]
        for index, axis in enumerate(self.back, rank - len(self.back)):
            if axis is not None and axes[index] not in (None, axis):
                raise ValueError(f"axis {index} is given twice, once as {index - rank}")
            axes[index] = axes[index] if axis is None else axis
        return tuple(axes)

    def __str__(self) -> str:
        middle = [...] if self.open else []
        return shape_text([*self.front, *middle, *self.back])


def is_term(axis: Axis) -> bool:
    return isinstance(axis, (int, str, Op))


def shape_text(axes: Iterable[Axis | EllipsisType]) -> str:
    """A shape string that parses back to `axes`, unless they hold a hint, which has no spelling."""
    parts = [_axis_text(axis) for axis in axes]
    needs_commas = any(" " in part or part[0] in "-(" for part in parts)
    return (", " if needs_commas else " ").join(parts)


def _axis_text(axis: Axis | EllipsisType) -> str:
    if axis is None or isinstance(axis, EllipsisType):
        return "_" if axis is None else "..."
    return repr(axis) if isinstance(axis, Hint) else text_of(axis)


def read_pattern(spec: Spec, ranges: dict[str, Range]) -> Pattern:
    """An array's spec. The names that it mentions are added to `ranges`."""
    if isinstance(spec, Mapping):
        return _read_by_axis(spec, ranges)
    axes: list[Axis | EllipsisType]
    if isinstance(spec, str):
        axes = list(_read_text(spec, ranges))
    elif isinstance(spec, (tuple, list)):
        if len(spec) > MAX_RANK + 1:  # one may be `...`
            raise ValueError(f"it has {len(spec)} axes, and the limit is {MAX_RANK}")
        axes = [
            ... if each is ... or (isinstance(each, str) and each.strip() == "...")
            else read_axis(each, ranges)
            for each in spec
        ]  # fmt: skip
    elif isinstance(spec, (Dim, Hint)) or from_torch(spec) is not None:
        raise TypeError(f"{spec!r:.60} is one dim, and not a shape. Say which axis: {{0: dim}}")
    else:
        raise TypeError(
            "the spec of an array is None, a string, a tuple of dims or {axis: dim}, "
            f"not {type(spec).__name__}"
        )
    fixed = tuple(axis for axis in axes if not isinstance(axis, EllipsisType))
    if len(fixed) < len(axes) - 1:
        raise ValueError("only one ... is allowed")
    if len(fixed) == len(axes):
        return Pattern(fixed)
    return Pattern(fixed[: axes.index(...)], fixed[axes.index(...) :], open=True)


def _read_by_axis(spec: Mapping[Any, object], ranges: dict[str, Range]) -> Pattern:
    for index in spec:
        if not is_integer(index):
            raise TypeError(f"an axis must be an int, got {index!r:.60}")
        if not -MAX_RANK <= index < MAX_RANK:
            raise IndexError(f"axis {index} is out of range")
    axes = {int(index): read_axis(dim, ranges) for index, dim in spec.items()}
    front = tuple(map(axes.get, range(max(axes, default=-1) + 1)))
    back = tuple(map(axes.get, range(min(axes, default=0), 0)))
    return Pattern(front, back, open=True, by_axis=True)


def _read_text(text: str, ranges: dict[str, Range]) -> tuple[Term | EllipsisType | None, ...]:
    axes = parse_shape(text)
    for axis in axes:
        if isinstance(axis, (str, Op)):
            merge_ranges(ranges, dict.fromkeys(names_in(axis), Range()))
    return axes


def read_axis(dim: Any, ranges: dict[str, Range]) -> Axis:
    """One dim. The names that it mentions are added to `ranges`."""
    if (converted := from_torch(dim)) is not None:
        dim = converted
    if dim is None or isinstance(dim, Hint):
        return None if dim is None or dim.kind == "STATIC" else dim
    if isinstance(dim, Dim):
        merge_ranges(ranges, dim._ranges)
        return dim._term
    if isinstance(dim, str):
        axes = _read_text(dim, ranges)
        if len(axes) != 1 or isinstance(axes[0], EllipsisType):
            raise ValueError(f"expected one dim, got {dim!r:.60}")
        return axes[0]
    if not is_integer(dim):
        raise TypeError(f"a dim is an int, None, a string or a Dim, not {type(dim).__name__}")
    if not 0 <= dim <= MAX_NUMBER:
        raise ValueError(f"a size must be from 0 to 2**63 - 1, got {dim}; None is an unnamed axis")
    return operator.index(dim)


def read_where(where: Where, names: Iterable[str]) -> list[Term]:
    """The conditions, which may mention only `names`. One string is one condition."""
    if isinstance(where, str):
        where = [where]
    if not isinstance(where, Iterable) or isinstance(where, (bytes, Mapping)):
        raise TypeError(f"where must be a list of strings, not {type(where).__name__}")
    known = dict.fromkeys(names)
    conditions = []
    for text in where:
        if not isinstance(text, str):
            raise TypeError(f"a condition in where must be a string, not {type(text).__name__}")
        conditions.append(parse_condition(text))
        if unknown := [name for name in names_in(conditions[-1]) if name not in known]:
            raise ValueError(
                f"the condition {text!r:.200} mentions {unknown[0]}, which no shape names. "
                f"The names are: {', '.join(list(known)[:20]) or 'none'}"
            )
    return conditions
