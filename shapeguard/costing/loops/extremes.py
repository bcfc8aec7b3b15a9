"""The turns of a loop in which a polynomial in the turn can be greatest."""

from __future__ import annotations

from typing import Any

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.costing.loops.fitting import NoFormula
from shapeguard.explorer.points import names_of
from shapeguard.inputs import Size
from shapeguard.symbols.expressions import substituted


def highest_turns(size: Size, turn: _C.SymInt, last: Size) -> list[Size]:
    """The facts must say that `turn` is from 0 to `last`."""

    def change(value: Size) -> Any:
        return substituted(value, {str(turn): turn + 1}) - value

    rise = change(size)
    is_last = turn >= last
    if known(rise <= 0) or known(is_last | (rise <= 0)):
        return [0]
    if known(rise >= 0) or known(is_last | (rise >= 0)):
        return [last]
    if known((bend := change(rise)) >= 0):
        return [0, last]
    if str(turn) in names_of(bend):
        raise NoFormula("the turn in which it holds the most was not found")
    # A parabola is highest in the first turn after which it does not rise.
    fall = _C.sym_max(-bend, 1)
    top = _C.sym_min(_C.sym_max((substituted(rise, {str(turn): 0}) + fall - 1) // fall, 0), last)
    return [top] if known(bend < 0) else [0, top, last]
