"""The sizes to pad to that waste least."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

# A group of sizes: the greatest, their count, and their total shortfall from the greatest.
Bin: TypeAlias = tuple[int, int, float]


class Buckets(NamedTuple):
    """`wasted` is the share of the padded positions that are padding."""

    sizes: list[int]
    wasted: float


def best_buckets(bins: Iterable[Bin], count: int) -> Buckets:
    """A bucket ends at some bin's greatest size, and holds the bins down to the bucket before."""
    steps: dict[int, int] = {}
    needed = 0.0
    for greatest, taken, shortfall in sorted(bins):
        steps[greatest] = steps.get(greatest, 0) + taken
        needed += greatest * taken - shortfall
    sizes = list(steps)
    ends = _best_ends(sizes, list(steps.values()), count)
    padded = sum(
        sizes[end - 1] * sum(steps[size] for size in sizes[start:end])
        for start, end in zip([0, *ends], ends, strict=False)
    )
    return Buckets(
        [sizes[end - 1] for end in ends], max(1 - needed / padded, 0.0) if padded else 0.0
    )


def _best_ends(sizes: list[int], steps: list[int], count: int) -> list[int]:
    """How many bins lie in the first bucket, the first two, and so on."""
    if count >= len(sizes):
        return list(range(1, len(sizes) + 1))
    before = np.cumsum([0, *steps], dtype=float)
    # By end and start: the positions in one bucket for the bins from start to before end.
    positions = (before[:, None] - before) * np.array([0, *sizes], float)[:, None]
    positions[np.triu_indices_from(positions)] = np.inf
    least, starts = positions[:, 0], []
    for _ in range(count - 1):
        totals = positions + least
        starts.append(totals.argmin(axis=1))
        least = totals.min(axis=1)
    ends = [len(sizes)]
    for start in reversed(starts):
        ends.append(int(start[ends[-1]]))
    return ends[::-1]
