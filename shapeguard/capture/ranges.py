"""`range` over symbolic bounds. It fixes them only when it is used as a real one."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shapeguard import _C
from shapeguard.containers import Leaf

if TYPE_CHECKING:
    from shapeguard.inputs import Size


class SymbolicRange(Leaf):
    __slots__ = ("bounds", "cls")

    def __init__(self, bounds: tuple[Size, ...], cls: type = range) -> None:
        self.bounds = bounds
        # It stands for a list where it was written as `list(range(n))` in an index.
        self.cls = cls

    def fixed(self) -> range | list[int]:
        made = range(*map(operator.index, self.bounds))
        return made if self.cls is range else list(made)

    def length(self) -> Size:
        start, stop, step = self.bounds
        span = stop - start if step > 0 else start - stop
        return _C.sym_max((span + abs(step) - 1) // abs(step), 0)

    def __len__(self) -> int:
        return operator.index(self.length())

    def __iter__(self) -> Iterator[Size]:
        """Fixes the number of items, but leaves the bounds symbolic."""
        start, _, step = self.bounds
        return (start + step * position for position in range(len(self)))

    def __getattr__(self, name: str) -> object:
        return getattr(self.fixed(), name)
