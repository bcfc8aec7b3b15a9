"""`dynamic_shapes` and `where`, matched against an example call."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral

from shapeguard.containers import take_apart
from shapeguard.inputs import Source
from shapeguard.spec.dim import Dim, Hint, derived_dim
from shapeguard.spec.nesting import (
    Leaf,
    argument_specs,
    is_array,
    leaves_with_specs,
    naming_errors,
    terms_in,
)
from shapeguard.spec.patterns import (
    Axis,
    Spec,
    Where,
    read_axis,
    read_pattern,
    read_where,
    shape_text,
)
from shapeguard.spec.ranges import Range, narrowed
from shapeguard.spec.solving import equalities, plan_solutions, unsolvable
from shapeguard.spec.terms import Op, Term, describe_values, holds, names_in, text_of


@dataclass(eq=False)
class Declaration:
    """What a spec says of one example call. Arrays and ints that it leaves out are static."""

    # By `Source.text`.
    arrays: dict[str, tuple[Axis, ...]] = field(default_factory=dict)
    ints: dict[str, Axis] = field(default_factory=dict)
    leaves: dict[str, Leaf] = field(default_factory=dict)
    # Every name, in order of first mention, with the bounds in `where` taken in.
    ranges: dict[str, Range] = field(default_factory=dict)
    conditions: list[Term] = field(default_factory=list)
    # Each name's value in the example.
    example: dict[str, int] = field(default_factory=dict)


def declare(
    dynamic_shapes: Spec,
    where: Where,
    bound: inspect.BoundArguments,
    positional: int,
    keywords: Sequence[str] = (),
) -> Declaration:
    """Raises TypeError, ValueError or IndexError for a bad spec, or an example outside it."""
    declaration = Declaration()
    absent: dict[str, Range] = {}  # names in optional arguments that this example leaves out
    for argument in argument_specs(dynamic_shapes, bound, positional, keywords):
        for leaf in leaves_with_specs(*argument):
            with naming_errors(leaf.source.text):
                if leaf.value is None:
                    terms_in(leaf.spec, absent)
                else:
                    _declare_leaf(declaration, leaf)
    declaration.conditions = [
        condition
        for condition in read_where(where, declaration.ranges | absent)
        if declaration.ranges.keys() >= set(names_in(condition))
    ]
    declaration.ranges = narrowed(declaration.ranges, declaration.conditions)
    sizes = _example_sizes(declaration)
    declaration.example = _solve(declaration, sizes)
    _check_example(declaration, sizes)
    return declaration


def _declare_leaf(declaration: Declaration, leaf: Leaf) -> None:
    source, value, spec = leaf
    if is_array(value):
        pattern, rank = read_pattern(spec, declaration.ranges), len(value.shape)
        if pattern.by_axis and not pattern.fits(rank):
            axis = next(each for each in spec if not -rank <= each < rank)
            raise IndexError(f"axis {axis} is out of range for an array of rank {rank}")
        if not pattern.fits(rank):
            is_number = isinstance(value, Integral)
            advice = ". A number that varies must be a Python int" if is_number else ""
            raise ValueError(
                f"'{pattern}' is of rank {pattern.least_rank}{' or more' * pattern.open}, "
                f"but the example has rank {rank}, with shape {tuple(value.shape)}{advice}"
            )
        declaration.arrays[source.text] = pattern.expand(rank)
    elif type(value) is int:
        declaration.ints[source.text] = read_axis(spec, declaration.ranges)
    else:
        raise TypeError(f"it is a {type(value).__name__}, which is neither an array nor an int")
    declaration.leaves[source.text] = leaf


def _example_sizes(declaration: Declaration) -> list[tuple[Term | Hint, int, str]]:
    sizes: list[tuple[Axis, int, str]] = []
    for text, leaf in declaration.leaves.items():
        if text in declaration.ints:
            sizes.append((declaration.ints[text], leaf.value, text))
        else:
            for index, axis in enumerate(declaration.arrays[text]):
                sizes.append((axis, int(leaf.value.shape[index]), f"axis {index} of {text}"))
    return [(axis, size, place) for axis, size, place in sizes if axis is not None]


def _solve(declaration: Declaration, sizes: list[tuple[Term | Hint, int, str]]) -> dict[str, int]:
    equations = [(axis, size) for axis, size, _ in sizes if not isinstance(axis, Hint)]
    equations += [(zero, 0) for zero in equalities(declaration.conditions)]
    values: dict[str, int] = {}
    for step in plan_solutions([term for term, _ in equations]):
        try:
            values[step.name] = step.value(equations[step.equation][1], values)
        except ZeroDivisionError:
            raise unsolvable([step.name]) from None
    if missing := [name for name in declaration.ranges if name not in values]:
        raise unsolvable(missing)
    return {name: values[name] for name in declaration.ranges}


def _check_example(declaration: Declaration, sizes: list[tuple[Term | Hint, int, str]]) -> None:
    values = declaration.example
    for axis, size, place in sizes:
        if isinstance(axis, Hint):
            fits = (axis.min or 0) <= size and (axis.max is None or size <= axis.max)
            if not fits and (size >= 0 or axis.min is not None):
                raise ValueError(f"{place} is {size} in the example, which is outside {axis!r}")
        elif not holds(Op("==", axis, size), values):
            given = describe_values(names_in(axis), values)
            raise ValueError(
                f"{place} is {size} in the example, but the spec says {text_of(axis)}"
                + (f", with {given}" if given else "")
            )
    for name, span in declaration.ranges.items():
        if values[name] == 0 and span.min == 1:
            raise ValueError(
                f"the example is outside the spec: {name} >= 1 at {name}=0. "
                f"To allow that, add '{name} >= 0' to where"
            )
    bounds = [each for name, span in declaration.ranges.items() for each in span.conditions(name)]
    for condition in (*declaration.conditions, *bounds):
        if not holds(condition, values):
            given = describe_values(names_in(condition), values)
            raise ValueError(f"the example is outside the spec: {text_of(condition)} at {given}")


def spell_axes(axes: Sequence[Axis]) -> str | tuple[Dim | Hint | int | None, ...]:
    """An array's spec as a user would write it: a string, unless it holds a hint."""
    if not any(isinstance(axis, Hint) for axis in axes):
        return shape_text(axes)
    return tuple(
        derived_dim(axis, dict.fromkeys(names_in(axis), Range()))
        if isinstance(axis, (str, Op))
        else axis
        for axis in axes
    )


def nest_specs(arguments: Mapping[str, object], specs: Mapping[str, object]) -> dict[str, Spec]:
    """A `dynamic_shapes` dict for `arguments`, from the specs of leaves by `Source.text`."""
    nested = {name: _nest(Source.argument(name), each, specs) for name, each in arguments.items()}
    return {name: spec for name, spec in nested.items() if spec is not None}


def _nest(source: Source, value: object, specs: Mapping[str, object]) -> Spec:
    if source.text in specs:
        return specs[source.text]
    if not any(source.text in text for text in specs) or (parts := take_apart(value)) is None:
        return None
    sources = parts[0].sources(source)
    children = [_nest(path, child, specs) for path, child in zip(sources, parts[1], strict=True)]
    if isinstance(value, (tuple, list)):
        return (tuple if isinstance(value, tuple) else list)(children[: len(value)])
    pairs = zip(sources, children, strict=True)
    return {path.key: child for path, child in pairs if child is not None}
