"""Sums of sizes as rows of coefficients, and the few of them that can be the greatest."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapeguard import _C
from shapeguard.inputs import Size

Rows: TypeAlias = NDArray[np.int64]

_DIRECTIONS = 1024
# With more rows left than this, no more are dropped.
_MAX_ASKED = 32


class Monomials:
    """Gives each its column. The first is 1."""

    def __init__(self) -> None:
        self.all: list[Size] = [1]
        self._columns: dict[Hashable, int] = {_C.key(1): 0}

    def rows(self, sizes: Sequence[Size]) -> Rows:
        entries = []
        for row, size in enumerate(sizes):
            for coefficient, monomial in _terms(size):
                column = self._columns.setdefault(_C.key(monomial), len(self.all))
                self.all[column : column + 1] = [monomial]
                entries.append((row, column, coefficient))
        rows = np.zeros((len(sizes), len(self.all)), np.int64)
        for row, column, coefficient in entries:
            rows[row, column] += coefficient
        return rows

    def columns_of(self, monomials: Sequence[Size]) -> list[int]:
        """The column of each of these monomials that has one."""
        return [self._columns[key] for key in map(_C.key, monomials) if key in self._columns]

    def sum_of(self, row: Rows) -> Size:
        total: Size = _C.sym_sum(c * m for c, m in zip(row.tolist(), self.all, strict=True))
        return total


def _terms(size: Size) -> Iterator[tuple[int, Size]]:
    if type(size) is int:
        yield size, 1
        return
    assert isinstance(size, _C.SymInt)
    op, *operands = _C.structure(size)
    if op in ("add", "sub", "neg"):
        for index, operand in enumerate(operands):
            sign = -1 if op == "neg" or (op == "sub" and index) else 1
            yield from ((sign * coefficient, each) for coefficient, each in _terms(operand))
    elif op == "mul":
        for terms in product(*map(_terms, operands)):
            yield math.prod(c for c, _ in terms), math.prod(m for _, m in terms)
    else:
        yield 1, size


def divided(size: Size, divisor: int) -> Size:
    """For a sum that is a multiple of the divisor."""
    terms = list(_terms(size))
    common = math.gcd(divisor, *(coefficient for coefficient, _ in terms))
    found: Size = _C.sym_sum(c // common * each for c, each in terms) // (divisor // common)
    return found


def greatest_of(sizes: Sequence[Size]) -> list[int]:
    """The positions of some sizes, whose greatest is everywhere the greatest of all."""
    monomials = Monomials()
    return upper_envelope(monomials.rows(sizes), monomials)


def upper_envelope(rows: Rows, monomials: Monomials) -> list[int]:
    """Some rows, in order, whose greatest is everywhere the greatest of all."""
    weights = _over_non_negatives(rows, monomials.all)
    kept = _not_dominated(weights)
    if len(kept) > 2:
        kept = _not_below_a_mean({index: weights[index].tolist() for index in kept})
    sums = {index: monomials.sum_of(rows[index]) for index in sorted(kept)}
    for index in list(sums) if len(sums) <= _MAX_ASKED else ():
        others = [each for other, each in sums.items() if other != index]
        rivals = [*others, _C.sym_max(*others)] if len(others) > 1 else others
        if any(_C.statically_known_true(sums[index] <= rival) for rival in rivals):
            del sums[index]
    return list(sums)


def _over_non_negatives(rows: Rows, monomials: list[Size]) -> Rows:
    """The same sums, over values that start at 0. A greater coefficient then never means less."""
    weights, negatives = rows.copy(), []
    for column, monomial in enumerate(monomials):
        if isinstance(monomial, _C.SymInt):
            least = _C.env_of(monomial).bounds(monomial)[0]
            if least is None or least < 0:
                negatives.append(-rows[:, column])
            elif least * int(np.abs(rows[:, column]).max()) < 2**56:
                weights[:, 0] += least * rows[:, column]
    return np.column_stack([weights, *negatives])


def _not_dominated(weights: Rows) -> list[int]:
    left, kept = np.lexsort(-weights.T), []
    while len(left):
        kept.append(int(left[0]))
        left = left[(weights[left] > weights[left[0]]).any(axis=1)]
    return kept


def _not_below_a_mean(rows: dict[int, list[int]]) -> list[int]:
    """The rows that come nearest to the top go first, since they rule out most of the others."""
    table = np.array(list(rows.values()), float)
    table = (table - table.min(axis=0)) / np.maximum(np.ptp(table, axis=0), 1)
    values = table @ np.exp(np.random.default_rng(0).normal(0, 3, (table.shape[1], _DIRECTIONS)))
    nearness = dict(zip(rows, (values / values.max(axis=0)).max(axis=1), strict=True))

    def is_needed(index: int, others: list[int]) -> bool:
        pairs = combinations(others[:_MAX_ASKED], 2)
        return not any(_is_below(rows[index], rows[a], rows[b]) for a, b in pairs)

    kept: list[int] = []
    for index in sorted(rows, key=nearness.__getitem__, reverse=True):
        kept += [index] * is_needed(index, kept)
    for index in kept[:_MAX_ASKED]:
        others = [each for each in kept if each != index]
        kept = kept if is_needed(index, others) else others
    return kept


def _is_below(row: list[int], a: list[int], b: list[int]) -> bool:
    """Whether some weighted mean of `a` and `b` is at least `row` in every column."""
    least, most = Fraction(0), Fraction(1)
    for wanted, start, end in zip(row, a, b, strict=True):
        if wanted > max(start, end):
            return False
        if wanted > start:
            least = max(least, Fraction(wanted - start, end - start))
        elif wanted > end:
            most = min(most, Fraction(wanted - start, end - start))
    return least <= most
