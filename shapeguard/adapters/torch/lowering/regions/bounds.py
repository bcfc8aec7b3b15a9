"""How many turns a loop can take, and how large a size can get in them."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.lowering.regions.scopes import Scope, value_of
from shapeguard.graph import control
from shapeguard.graph.graph import Node
from shapeguard.inputs import Size
from shapeguard.ops.bounds import Bounds, combined
from shapeguard.ops.slicing import range_length
from shapeguard.symbols.expressions import substituted

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class LoopBounds(Bounds):
    """Bounds that hold in every turn of `loops`, outermost first, in sizes that `scope` knows."""

    def __init__(self, scope: Scope, loops: list[control.Loop]) -> None:
        self._scope = scope
        # The least and the greatest value of each loop's index.
        self._indices: dict[Hashable, tuple[Size | None, Size | None]] = {}
        # The most times that the innermost body can run.
        self.turns = combined(operator.mul, [1, *map(self._enter, loops)])

    def _enter(self, loop: control.Loop) -> Size | None:
        """Notes the bounds of the loop's index, and gives the most turns that it can take."""
        start, stop, step = map(value_of, loop.start.args[:3])
        low = high = count = None
        if stop is None:
            low, high = self.least(start), self.most(_last_turn(loop))
            count = combined(operator.add, [high, 1])
        elif known(step > 0) or known(step < 0):
            first, last = (start, stop - 1) if known(step > 0) else (stop + 1, start)
            low, high = self.least(first), self.most(last)
            count = self.most(range_length(start, stop, step))
        self._indices[_C.key(loop.start.meta["val"])] = low, high
        return count

    def is_usable(self, size: Size) -> bool:
        return self._scope.knows(size)

    def of_whole(self, size: _C.SymInt, upper: bool) -> Size | None:
        if _C.structure(size)[0] != "symbol":
            return None
        return (self._indices.get(_C.key(size)) or _C.env_of(size).bounds(size))[upper]


def _conditions(loop: control.Loop) -> Iterator[_C.SymBool]:
    blocks = [loop.body]
    for each in control.regions_in(loop.body):
        blocks += [each.first, each.second] if isinstance(each, control.Branch) else []
    values = (x.meta["val"] for block in blocks for x in block if type(x) is Node)
    return (each for each in values if type(each) is _C.SymBool)


def _last_turn(loop: control.Loop) -> Size | None:
    """An index at which a `while` surely ends, as one with `ids.shape[1] < 50` in its test does."""
    index, goes_on = loop.start.meta["val"], value_of(loop.end.args[0])
    for branch in control.regions_in(loop.body):
        if isinstance(branch, control.Branch):
            for values in zip(branch.results, branch.middle.args, branch.end.args, strict=True):
                joined, *arms = map(value_of, values)
                if all(type(each) in (int, _C.SymInt) for each in (joined, *arms)):
                    goes_on &= joined == _C.sym_ite(value_of(branch.start.args[0]), *arms)
    for op, *sides in map(_C.structure, _conditions(loop)):
        if op not in _COMPARISONS or type(gap := sides[0] - sides[1]) is not _C.SymInt:
            continue
        first, second = (substituted(gap, {str(index): at}) for at in (0, 1))
        if type(slope := second - first) is int and slope:
            for late in (0, 1):
                turn: Size = _C.sym_max(-first // slope + late, value_of(loop.start.args[0]))
                if known(_C.sym_not(goes_on & (index == turn))):
                    return turn
    return None
