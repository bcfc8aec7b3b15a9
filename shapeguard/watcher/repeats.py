"""Folds the lines of a report that differ only in a layer's index."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import groupby

_INDEX = re.compile(r"(?<=\[)\d+(?=\])")


def _spanning(parts: list[str], first: int, last: int) -> str:
    return f"{first}..{last}".join(parts)


def looping(parts: list[str], first: int, last: int) -> str:
    """A `for` loop that runs a line of Python for each index from `first` to `last`."""
    return f"for i in range({f'{first}, ' * bool(first)}{last + 1}): {'i'.join(parts)}"


def folded(
    lines: Iterable[str], spell: Callable[[list[str], int, int], str] = _spanning
) -> list[str]:
    """Lines that differ only in their first index become one, such as `cache[0..11].keys`."""
    indices: dict[tuple[str, ...], list[int]] = {}
    for line in lines:
        found = _INDEX.search(line)
        parts = tuple(_INDEX.split(line, maxsplit=1))
        indices.setdefault(parts, []).append(int(found[0]) if found else 0)
    result = []
    for parts, each in indices.items():
        # Two arrays side by side are more often inputs and targets than layers.
        shortest = 2 if parts[-1].startswith(("].", "][")) else 3
        for _, pairs in groupby(enumerate(each), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            if len(run) >= shortest:
                result.append(spell(list(parts), run[0], run[-1]))
            else:
                result += [str(index).join(parts) for index in run]
    return result
