"""The ledger of one trace, over the declared names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.costing.path_cost import Holdings, PathCost, Peak
from shapeguard.costing.polynomials import Monomials, Rows, upper_envelope
from shapeguard.explorer import Path, Point, SizeSpace
from shapeguard.graph.ledger import NEVER, Ledger
from shapeguard.inputs import Size
from shapeguard.ops.data_sizes import DataSizes
from shapeguard.symbols.expressions import substituted

_MAX_DATA_NOTES = 4
FIRST_STEP = (
    "This call makes the optimiser's state. Later ones hold that throughout, and so need more. "
    "Take one step first, or cost a function that takes two."
)


class Account:
    def __init__(self, path: Path, ledger: Ledger, space: SizeSpace) -> None:
        self._env, self._data = path.recorder.env, DataSizes(path.recorder)
        # A symbol with a hint that is not declared is a gap in the example's strides.
        hints = {info.name: info.hint for info in self._env._symbols if info.hint is not None}
        self._symbols = hints | space.symbols
        self.ledger, blocks = ledger, ledger.blocks
        kinds = {_C.key(block.size): block.size for block in blocks}
        index_of = {key: index for index, key in enumerate(kinds)}
        # The distinct sizes, and which of them each block has.
        self._traced = list(map(self._env.simplify, kinds.values()))
        self._size_indices = [index_of[_C.key(block.size)] for block in blocks]
        self._shares = list(self._data.shares(ledger.shares.values()))
        self._sizes = list(map(self._declared, self._evenly_shared(self._traced)))
        flops = Monomials()
        counted = flops.rows([self._env.simplify(_C.sym_sum(ledger.flops))])
        rows, monomials = self._bounded(counted, flops)
        self.flops = self._declared(monomials.sum_of(rows[0]))
        self.resident: Size = _C.sym_sum(
            self._sizes[index]
            for block, index in zip(blocks, self._size_indices, strict=True)
            if not block.born
        )

    def _declared(self, size: Size) -> Size:
        declared: Size = _C.evaluate(size, self._symbols)
        return declared

    def cost(self) -> PathCost:
        moments, ledger = self._high_points(), self.ledger
        rows, monomials = self._held_at(moments)
        peaks: list[Peak] = [
            _Moment(self, moments[at], self._declared(monomials.sum_of(rows[at])))
            for at in upper_envelope(rows, monomials)
        ]
        return PathCost(self.flops, self.resident, peaks, self.notes(), ledger.now)

    def held(self, monomials: Monomials) -> Rows:
        """What is held at every moment, beyond what is resident."""
        rows, own = self._held_at(range(self.ledger.now + 1))
        return rows @ monomials.rows(list(map(self._declared, own.all)))

    def _held_at(self, moments: Sequence[int]) -> tuple[Rows, Monomials]:
        traced = Monomials()
        return self._bounded(self._sums(traced.rows(self._traced), moments), traced)

    def _bounded(self, sums: Rows, traced: Monomials) -> tuple[Rows, Monomials]:
        """Replaces the sizes from data by their bounds. Those that add up, as a split's do, cancel
        first."""
        bounded = Monomials()
        ends = [*map(self._data.most, traced.all), *(self._least(m) for m in traced.all)]
        most, least = np.split(bounded.rows(ends), 2)
        for parts, times in self._shares:
            # The worst case is that the whole total goes to the parts that cost most.
            if columns := traced.columns_of(parts):
                costliest = np.sort(np.maximum(sums[:, columns], 0))[:, -times:].sum(axis=1)
                sums[:, columns] = 0
                sums[:, columns[0]] = costliest
        rows: Any = np.maximum(sums, 0) @ most + np.minimum(sums, 0) @ least
        return rows, bounded

    def _evenly_shared(self, sizes: list[Size]) -> Iterator[Size]:
        """The sizes with each shared total split evenly, so that a report's rows add up to the peak
        at most."""
        even = {
            str(each): self._data.most(each) * times // len(parts)
            for parts, times in self._shares
            for each in parts
        }
        return (self._data.most(substituted(size, even)) for size in sizes)

    def _least(self, monomial: Size) -> Size:
        least = self._data.least(monomial)
        return 0 if least is None else least

    def _high_points(self) -> list[int]:
        """The moments before something is freed."""
        blocks, length = self.ledger.blocks, self.ledger.now
        # An operation's temporaries may come to less than its results.
        ends = {each.born if each.kind == "temporaries" else 0 for each in blocks}
        ends |= {each.freed for each in blocks}
        return sorted({0, length, *(end - 1 for end in ends if 0 < end <= length)})

    def _sums(self, sizes: np.ndarray, moments: Sequence[int]) -> np.ndarray:
        """What is held at each of the moments, beyond what is resident, in the form of `sizes`."""
        changes = np.zeros((len(moments) + 1, *sizes.shape[1:]), sizes.dtype)
        amounts = sizes[self._size_indices]
        born = np.array([each.born for each in self.ledger.blocks], np.int64)
        freed = np.array([each.freed for each in self.ledger.blocks], np.int64)
        np.add.at(changes, np.searchsorted(moments, born[born > 0]), amounts[born > 0])
        np.subtract.at(changes, np.searchsorted(moments, freed), amounts)
        return changes.cumsum(axis=0)[:-1]

    def notes(self) -> list[str]:
        makes_state = any(
            each.kind == "optimiser" and each.born and each.freed == NEVER
            for each in self.ledger.blocks
        )
        return [*[FIRST_STEP] * makes_state, *self._data_notes(), *self.ledger.notes]

    def _data_notes(self) -> Iterator[str]:
        found = {
            f"A size from data counts at its upper bound, {self._declared(bound)}: {place}": None
            for bound, place in self._data.bounded.values()
        }
        yield from list(found)[:_MAX_DATA_NOTES]
        if len(found) > _MAX_DATA_NOTES:
            yield f"So do those of {len(found) - _MAX_DATA_NOTES} more lines."

    def _sizes_at(self, point: Point) -> list[int]:
        return [_C.evaluate(size, point) for size in self._sizes]

    def holdings(self, moment: int, point: Point) -> Holdings:
        found: Holdings = Counter()
        sizes = self._sizes_at(point)
        for block, index in zip(self.ledger.blocks, self._size_indices, strict=True):
            if block.born <= moment < block.freed:
                found[block.kind, block.owner, block.place] += sizes[index]
        return found

    def timeline(self, point: Point) -> np.ndarray:
        """All that is held at every moment."""
        sums = self._sums(np.array(self._sizes_at(point), object), range(self.ledger.now + 1))
        sums += _C.evaluate(self.resident, point)
        return sums


class _Moment(Peak):
    def __init__(self, account: Account, moment: int, size: Size) -> None:
        self._account, self._moment, self.size = account, moment, size

    def holdings(self, point: Point) -> Holdings:
        return self._account.holdings(self._moment, point)

    def timeline(self, point: Point) -> Iterable[tuple[int, int]]:
        return enumerate(self._account.timeline(point))
