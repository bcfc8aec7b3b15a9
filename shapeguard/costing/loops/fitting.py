"""Polynomials through given values, in exact arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shapeguard import _C
from shapeguard.inputs import Size


class NoFormula(Exception):
    """Its message completes "There is no formula, because"."""


class Irregular(NoFormula):
    """The traces do not follow the pattern that the outline predicts. Longer ones may."""

    def __init__(self) -> None:
        super().__init__("its traces at several trip counts follow no one pattern")


def exponents(variables: int, degree: int) -> list[tuple[int, ...]]:
    return sorted(
        (x for x in product(range(degree + 1), repeat=variables) if sum(x) <= degree), key=sum
    )


class Fit(NamedTuple):
    """An array of polynomials. `coefficients` has one such array for each of `powers`."""

    powers: list[tuple[int, ...]]
    coefficients: np.ndarray
    denominator: int

    def terms(self, values: Sequence[Size]) -> list[Size]:
        return [_term(values, each) for each in self.powers]

    def at(self, values: Sequence[int]) -> Any:
        terms = np.array(self.terms(values), object)
        return np.tensordot(terms, self.coefficients, 1) // self.denominator

    def expression(self, values: Sequence[Size], factors: Sequence[Size] = (1,)) -> Size:
        """The sum of the polynomials, each times its factor."""
        rows = self.coefficients.reshape(len(self.powers), -1).tolist()
        total = _C.sym_sum(
            coefficient * term * factor
            for term, row in zip(self.terms(values), rows, strict=True)
            for coefficient, factor in zip(row, factors, strict=True)
        )
        found: Size = total // self.denominator
        return found


def _term(values: Sequence[Size], powers: tuple[int, ...]) -> Size:
    return math.prod(
        value for value, power in zip(values, powers, strict=True) for _ in range(power)
    )


def fit(points: Sequence[tuple[int, ...]], values: ArrayLike, degree: int) -> Fit:
    """The only polynomials of that degree which give `values[i]` at `points[i]`, for every i."""
    values, powers = np.asarray(values, object), exponents(len(points[0]), degree)
    design = np.array([[_term(point, each) for each in powers] for point in points], object)
    table, size, last = np.hstack([design, values.reshape(len(points), -1)]), len(powers), 1
    # Bareiss's elimination, whose divisions leave no remainder.
    for column in range(size):
        if not len(below := np.flatnonzero(table[column:, column])):
            raise Irregular
        table[[column, column + below[0]]] = table[[column + below[0], column]]
        pivot = table[column].copy()
        table = (table * pivot[column] - np.outer(table[:, column], pivot)) // last
        table[column], last = pivot, pivot[column]
    if len(points) == size or table[size:].any():
        raise Irregular
    solution = table[:size, size:]
    common = math.gcd(last, *solution.flat) * (1 if last > 0 else -1)
    used = [at for at in range(size) if not at or solution[at].any()]
    coefficients = (solution[used] // common).reshape(len(used), *values.shape[1:])
    return Fit([powers[at] for at in used], coefficients, last // common)
