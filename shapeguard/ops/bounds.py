"""Bounds of a size that names symbols which a caller cannot use, by interval arithmetic."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import product

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.inputs import Size

_INCREASING: dict[str, Callable[[Size, Size], Size]] = {
    "add": operator.add,
    "min": _C.sym_min,
    "max": _C.sym_max,
}


def combined(function: Callable[[Size, Size], Size], values: Iterable[Size | None]) -> Size | None:
    """`reduce`, or None if any of `values` is None."""
    given = list(values)
    present = [each for each in given if each is not None]
    return reduce(function, present) if len(present) == len(given) else None


class Bounds(ABC):
    """A bound is inclusive, and None if none is known."""

    # The operators whose results go to `of_whole` at once, with no look at their operands.
    opaque: tuple[str, ...] = ()

    @abstractmethod
    def is_usable(self, size: Size) -> bool:
        """Whether `size` may stand in a bound as it is."""

    @abstractmethod
    def of_whole(self, size: _C.SymInt, upper: bool) -> Size | None:
        """The bound of a symbol, or of an expression whose operands give none."""

    def most(self, size: Size | None) -> Size | None:
        return self._bound(size, upper=True)

    def least(self, size: Size | None) -> Size | None:
        return self._bound(size, upper=False)

    def _bound(self, size: Size | None, upper: bool) -> Size | None:
        if size is None or isinstance(size, int) or self.is_usable(size):
            return size
        op, *operands = _C.structure(size)
        found = None if op in self.opaque else self._of_operands(op, operands, upper)
        return self.of_whole(size, upper) if found is None else found

    def _of_operands(self, op: str, operands: Sequence[Size], upper: bool) -> Size | None:
        same, opposite = (self.most, self.least) if upper else (self.least, self.most)
        extreme = _INCREASING["max" if upper else "min"]
        if op == "min" and upper:
            highs = [each for each in map(same, operands) if each is not None]
            return combined(_C.sym_min, highs) if highs else None
        if op in _INCREASING:
            return combined(_INCREASING[op], map(same, operands))
        if op == "ite":
            return combined(extreme, map(same, operands[1:]))
        if op in ("neg", "sub"):
            first, second = (0, *operands)[-2:]
            taken = opposite(second)
            return None if taken is None else combined(operator.sub, (same(first), taken))
        if op == "mul" and upper and all(known(each >= 0) for each in operands):
            return combined(operator.mul, map(same, operands))
        if op == "mul" and all(self.least(each) is not None for each in operands):
            corners = product(*((self.least(each), self.most(each)) for each in operands))
            return combined(extreme, (combined(operator.mul, each) for each in corners))
        if op not in ("floordiv", "mod", "pow"):
            return None
        left, right = operands
        if not (self.is_usable(right) and known(right > 0)):
            return None
        if op == "mod":
            return right - 1 if upper else 0
        if op == "pow" and not (upper and known(left >= 0)):
            return None
        return combined(operator.pow if op == "pow" else operator.floordiv, (same(left), right))
