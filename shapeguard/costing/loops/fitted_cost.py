"""The cost of one way through a function at every trip count, from its traces at a few."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.costing.account import Account
from shapeguard.costing.loops.extremes import highest_turns
from shapeguard.costing.loops.fitting import Fit, Irregular, fit
from shapeguard.costing.loops.outline import Edges
from shapeguard.costing.loops.stretches import Stretch, stretches_of
from shapeguard.costing.path_cost import Holdings, PathCost, Peak
from shapeguard.costing.polynomials import Monomials, divided, greatest_of, upper_envelope
from shapeguard.explorer import Cube, Point, SizeSpace
from shapeguard.inputs import Size
from shapeguard.symbols.expressions import assuming, substituted

# How many turns of a loop, and of one inside it, a timeline shows.
_TURNS_SHOWN = 300, 8


class Samples(NamedTuple):
    # Each trip count less the least that was sampled: over the names, and in each sample.
    variables: list[Size]
    points: list[tuple[int, ...]]
    edges: Edges
    degree: int


class _Candidate(NamedTuple):
    """One moment of a stretch, in these turns. `size` is times the common denominator."""

    size: Size
    stretch: Stretch
    column: int
    turns: tuple[Size, ...]


class FittedCost:
    def __init__(self, accounts: Sequence[Account], samples: Samples) -> None:
        self.accounts, self.samples = accounts, samples
        ledgers = [each.ledger for each in accounts]
        self.stretches = stretches_of(ledgers, samples.points, samples.edges, samples.degree)

    def cost(self, space: SizeSpace, cube: Cube) -> PathCost:
        return PathCost(
            self._total([each.flops for each in self.accounts]),
            self._total([each.resident for each in self.accounts]),
            self._peaks(space, cube),
            self.accounts[-1].notes(),
            max(each.ledger.now for each in self.accounts),
        )

    def _total(self, sizes: list[Size]) -> Size:
        monomials, (variables, points, _, degree) = Monomials(), self.samples
        return fit(points, monomials.rows(sizes), degree).expression(variables, monomials.all)

    def fitted(self, stretch: Stretch, values: Sequence[np.ndarray]) -> Fit:
        """Fits a value to each moment of the stretch. `values` has, for each sample, one for every
        moment."""
        moments = np.array(stretch.moments).T
        found = [values[at][each] for at, each in zip(stretch.samples, moments, strict=True)]
        return fit(stretch.points, found, self.samples.degree)

    def _peaks(self, space: SizeSpace, cube: Cube) -> list[Peak]:
        monomials = Monomials()
        held = [each.held(monomials) for each in self.accounts]
        held = [np.pad(x, ((0, 0), (0, len(monomials.all) - x.shape[1]))) for x in held]
        fits = {stretch: self.fitted(stretch, held) for stretch in self.stretches}
        scale = math.lcm(*(each.denominator for each in fits.values()))
        ranges = _Ranges(space, cube, self.samples.variables)
        factors = list(map(ranges.own, monomials.all))
        found = [
            candidate
            for stretch, each in fits.items()
            for candidate in ranges.candidates(stretch, each, factors, scale // each.denominator)
        ]
        peaks: list[Peak] = []
        for size, stretch, column, turns in (
            found[at] for at in greatest_of([x.size for x in found])
        ):
            place = [*self.samples.variables, *map(ranges.declared, turns)]
            peaks.append(
                _InTurn(self, stretch, column, place, divided(ranges.declared(size), scale))
            )
        return peaks


class _Ranges:
    """The names, the trip counts and the turns as symbols, with what is known of them."""

    def __init__(self, space: SizeSpace, cube: Cube, variables: list[Size]) -> None:
        self._env = env = _C.ShapeEnv()
        self._names = {
            name: env.create_unbacked_symint(name, min=low, max=high)
            for name, (low, high) in space.spans.items()
        }
        # With symbols that start at 0, most sums are ordered by their coefficients alone.
        self._counts = [env.create_unbacked_symint(min=0) for _ in variables]
        self._declared = space.symbols | dict(zip(map(str, self._counts), variables, strict=True))
        for cond in cube:
            env._assume(self.own(cond))
        for symbol, value in zip(self._counts, map(self.own, variables), strict=True):
            env._assume(symbol <= value)
            env._assume(symbol >= value)

    def own(self, value: Any) -> Any:
        return _C.evaluate(value, self._names)

    def declared(self, value: Size) -> Size:
        found: Size = _C.evaluate(value, self._declared)
        return found

    def candidates(
        self, stretch: Stretch, held: Fit, factors: list[Size], scale: int
    ) -> list[_Candidate]:
        """The moments of the stretch that can be the peak, each in the turns where it can."""
        turns = [self._env.create_unbacked_symint(min=0) for _ in stretch.middles]
        values, monomials = [*self._counts, *turns], Monomials()
        basis = monomials.rows([term * each for term in held.terms(values) for each in factors])
        table = held.coefficients.swapaxes(0, 1).reshape(len(stretch.moments), -1)
        rows = (table * scale).astype(np.int64) @ basis
        found = [
            _Candidate(monomials.sum_of(rows[column]), stretch, column, tuple(turns))
            for column in upper_envelope(rows, monomials)
        ]
        lasts = [x.expression(values[: len(x.powers[0])]) for x in stretch.middles]
        facts = [turn <= last for turn, last in zip(turns, lasts, strict=True)]
        for depth in reversed(range(len(turns))):
            with assuming(self._env, facts[:depth]):
                if not known(lasts[depth] >= 0):
                    raise Irregular
                self._env._assume(facts[depth])
                found = [x for each in found for x in _at_highest(each, turns[depth], lasts[depth])]
        return found


def _at_highest(candidate: _Candidate, turn: _C.SymInt, last: Size) -> Iterator[_Candidate]:
    for highest in highest_turns(candidate.size, turn, last):
        size, *turns = (
            substituted(x, {str(turn): highest}) for x in (candidate.size, *candidate.turns)
        )
        yield candidate._replace(size=size, turns=tuple(turns))


class _InTurn(Peak):
    def __init__(
        self, fitted: FittedCost, stretch: Stretch, column: int, place: list[Size], size: Size
    ) -> None:
        self._fitted, self._stretch, self._column = fitted, stretch, column
        self._place, self.size = place, size

    def holdings(self, point: Point) -> Holdings:
        fitted, stretch = self._fitted, self._stretch
        pairs = zip(stretch.samples, stretch.moments[self._column], strict=True)
        seen = [fitted.accounts[sample].holdings(moment, point) for sample, moment in pairs]
        holders = list(dict.fromkeys(holder for each in seen for holder in each))
        sizes = fit(
            stretch.points, [[x[key] for key in holders] for x in seen], fitted.samples.degree
        )
        place = [_C.evaluate(each, point) for each in self._place]
        return Counter(dict(zip(holders, sizes.at(place).tolist(), strict=True)))

    def timeline(self, point: Point) -> Iterable[tuple[int, int]]:
        fitted = self._fitted
        lines = [np.array(list(enumerate(x.timeline(point))), object) for x in fitted.accounts]
        counts = tuple(_C.evaluate(each, point) for each in fitted.samples.variables)
        for stretch in fitted.stretches:
            places, line = [counts], fitted.fitted(stretch, lines)
            for last, shown in zip(stretch.middles, _TURNS_SHOWN, strict=False):
                places = [(*x, turn) for x in places for turn in _spread(int(last.at(x)), shown)]
            for place in places:
                moments = line.at(place + (0,) * (len(stretch.points[0]) - len(place)))
                yield from map(tuple, moments.tolist())


def _spread(last: int, count: int) -> set[int]:
    return {last * step // count for step in range(count + 1)}
