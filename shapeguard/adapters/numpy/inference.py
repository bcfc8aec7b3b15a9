"""Infers the shapes that compiled code with no rule gives, from real runs at several sizes.

The result is a guess. Each replay checks it, and `verify` proves nothing that rests on it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import opaque_calls
from shapeguard.adapters.numpy.proxy import PROXIES, VALUE_PROXIES, current, is_traced
from shapeguard.adapters.numpy.real_arrays import checksum
from shapeguard.adapters.numpy.reruns import Rerun, at_other_sizes, hints_of
from shapeguard.adapters.numpy.table import NoRule, label_of
from shapeguard.errors import UnsupportedError
from shapeguard.graph.graph import leaves_in, map_leaves
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import PLAIN_CLASS, Size
from shapeguard.ops.sizes import greater

_OPTIONS = type(None), bool, int, float, complex, str, type, np.dtype, np.generic, np.ndarray, slice
_MAX_DIVISOR = 8


class _Run(NamedTuple):
    rerun: Rerun
    result: object
    # Of each array of the result.
    shapes: list[tuple[int, ...]]
    outline: str


def applies_to(args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """Whether an argument depends on data, so that the call cannot simply be made."""
    trace = current()
    proxies = (leaf for leaf in leaves_in((args, kwargs)) if type(leaf) in VALUE_PROXIES)
    return any(trace.dataflow.plan(trace.node_of(each)) is None for each in proxies)


def call(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Records it as one call. Raises UnsupportedError if the runs do not agree on its result."""
    trace, name = current(), label_of(function)
    given = leaves_in((args, kwargs))
    for leaf in given:
        if type(leaf) not in (*VALUE_PROXIES, *PLAIN_CLASS) and not isinstance(leaf, _OPTIONS):
            raise _refusal(name, f"it is given a {leaf.__class__.__name__}")
    first, *others = runs = _runs(function, args, kwargs)
    if any(each.outline != first.outline for each in others):
        raise _refusal(name, "the form of its result varies")
    sizes = [size for leaf in given for size in _sizes_of(leaf)]
    shapes = zip(*(each.shapes for each in runs), strict=True)

    def shape_of(array: object) -> list[Size | None]:
        return [_fitted(sizes, runs, seen) for seen in zip(*next(shapes), strict=True)]

    description = opaque_calls.described(first.result, shape_of)
    node, result = opaque_calls.record(function, args, kwargs, description)
    node.meta["inferred"] = name
    trace.reruns = [each.rerun for each in runs]
    for each in runs:
        each.rerun.keep(node, each.result)
    return result


def _refusal(name: str, why: str) -> UnsupportedError:
    return unsupported(
        f"{name} has no shape rule, and none can be inferred: {why}. "
        "One can be given with register_shape_rule."
    )


def _runs(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> list[_Run]:
    """The run at the hints, then those at other sizes or on other data that do not fail."""
    trace = current()
    first, *others = trace.reruns or [Rerun(trace, hints_of(trace))]
    others = [each for each in others if each.is_on_path()]
    if len(others) < 3:
        others = [Rerun(trace, hints_of(trace), jittered=True), *at_other_sizes(trace)]
    trace.reruns = []  # a call that fails may have written to their arrays
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            runs = [_run(first, function, args, kwargs)]
        except Exception as error:
            what = str(error) if type(error) is NoRule else f"it raises {error!r:.200}"
            raise _refusal(label_of(function), what) from None
        for rerun in others:
            with suppress(Exception):
                runs.append(_run(rerun, function, args, kwargs))
    return runs


def _run(
    rerun: Rerun,
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> _Run:
    trace = current()
    untraced: list[tuple[np.ndarray, int]] = []

    def real(leaf: Any) -> object:
        if type(leaf) in PROXIES:
            return rerun.real(trace.node_of(leaf))
        if isinstance(leaf, np.ndarray):
            untraced.append((copy := leaf.copy("K"), checksum(copy)))
            return copy
        return rerun.real(leaf)

    rerun.catch_up()
    arguments, keywords = map_leaves((tuple(args), dict(kwargs)), real)
    result = function(*arguments, **keywords)
    if any(checksum(array) != before for array, before in untraced):
        raise NoRule("it writes to an array made by code that is not traced")
    shapes: list[tuple[int, ...]] = []

    def rank_alone(array: np.ndarray) -> list[Size]:
        shapes.append(array.shape)
        return [0] * array.ndim

    return _Run(rerun, result, shapes, repr(opaque_calls.described(result, rank_alone)))


def _sizes_of(leaf: object) -> Sequence[Size]:
    sizes = leaf.shape if is_traced(leaf) else (leaf,)
    return [size for size in sizes if type(size) is _C.SymInt]


def _fitted(sizes: list[Size], runs: list[_Run], seen: Sequence[int]) -> Size | None:
    """The simplest expression in `sizes` that gives the size seen in each run. None if there is
    none, and the size is then taken to depend on data."""

    def fits(size: Size) -> bool:
        return all(each.rerun.real(size) == n for each, n in zip(runs, seen, strict=True))

    sizes = list({_C.key(size): size for size in sizes}.values())
    if (plain := next(filter(fits, [*sizes, seen[0]]), None)) is not None:
        return plain
    # A constant is fitted too, so it takes a third size to say anything.
    if len(set(seen)) < 3:
        return None
    for term in _terms(sizes):
        for scale in {1, *_slopes([each.rerun.real(term) for each in runs], seen)}:
            size: Size = scale * term + seen[0] - scale * runs[0].rerun.real(term)
            if fits(size):
                return greater(size, 0)
    return None


def _terms(sizes: list[Size]) -> Iterator[Size]:
    yield from sizes
    for a, b in combinations(sizes, 2):
        yield from (a + b, a * b, _C.sym_min(a, b), _C.sym_max(a, b))
    yield from (a - b for a, b in permutations(sizes, 2))
    for size in sizes:
        yield from ((size + r) // d for d in range(2, _MAX_DIVISOR + 1) for r in range(d))
        yield from (size * size, size * (size - 1) // 2, size * (size + 1) // 2)


def _slopes(xs: Sequence[int], ys: Sequence[int]) -> list[int]:
    return [(y - ys[0]) // (x - xs[0]) for x, y in zip(xs, ys, strict=True) if x != xs[0]][:1]
