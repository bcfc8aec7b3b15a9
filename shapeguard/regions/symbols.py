"""Where each symbol of a trace came from, and logic on conditions that may be plain."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.graph.region_lowering import may_fail
from shapeguard.inputs import Condition, Scalar, Size
from shapeguard.ops.ranges import OUT_OF_RANGE
from shapeguard.regions.plan import Place
from shapeguard.symbols.expressions import assuming, symbols_of

# A fact that may hold of an int, such as `0 <= x`.
Bound = Callable[[Any], Condition]


def bounds_to_try(before: Size | None, limits: Iterable[Size]) -> list[Bound]:
    """Candidate bounds for an int that a region changes. `before` is its earlier value, if any."""
    lows = [-1, 0, 1, *(() if before is None else (before, before + 1))]
    highs = [*limits, *(() if before is None else (before,))]
    return [*(partial(operator.le, x) for x in lows), *(partial(operator.ge, x) for x in highs)]


def any_of(conditions: Iterable[Condition]) -> Condition:
    return reduce(operator.or_, conditions, False)


def implication(condition: Condition, consequence: Condition) -> Condition:
    return _C.sym_not(condition) | consequence


def settled(condition: Condition) -> Condition:
    """True or False if the facts decide `condition`, and otherwise `condition` itself."""
    if type(condition) is bool or known(condition):
        return condition is not False
    return False if known(_C.sym_not(condition)) else condition


def checked_position(index: Size, length: Size) -> Size:
    """Requires `index` to be in range, and counts a negative one from the end."""
    if not _C.require((index >= -length) & (index < length), OUT_OF_RANGE):
        raise IndexError(OUT_OF_RANGE)
    position: Size = _C.sym_ite(settled(index < 0), index + length, index)
    return position


def is_total(value: Scalar) -> bool:
    """Whether it can be evaluated wherever the facts hold, and not only in its own arm."""
    return all(op in ("floordiv", "mod") and known(rest[1] != 0) for op, *rest in may_fail(value))


class Symbols:
    """An unbacked symbol is an input's axis, a loop's index, a value that a loop has made of
    sizes, or else data."""

    def __init__(self, env: _C.ShapeEnv) -> None:
        self._env = env
        self._positions: dict[str, int] = {}
        self._unbacked: set[str] = set()
        # The symbols created as 0 or 1. Current bounds would not do: in an arm, an index may have
        # them.
        self._flags: set[str] = set()
        # How many symbols the arguments have.
        self.input_count = 0
        self.indices: set[str] = set()
        # Numbers that the region at that place made of sizes, with no formula. Unrolling would give
        # one.
        self.imprecise: dict[str, Place] = {}
        # These are made of sizes, in a way that data chose at that place.
        self.steered: dict[str, Place] = {}

    def unbacked(self, value: object, since: int = 0) -> list[str]:
        """The unbacked symbols in `value` that were made after the first `since` symbols."""
        names = list(map(str, symbols_of(value)))
        if not all(name in self._positions for name in names):
            infos = self._env._symbols
            self._positions = {each.name: position for position, each in enumerate(infos)}
            self._unbacked = {each.name for each in infos if each.hint is None}
            self._flags = {each.name for each in infos if (each.min, each.max) == (0, 1)}
        return [name for name in names if name in self._unbacked and self._positions[name] >= since]

    def of_data(self, value: object) -> list[str]:
        made = self.unbacked(value, self.input_count)
        return [name for name in made if name not in self.indices and name not in self.imprecise]

    def of_contents(self, value: object) -> list[str]:
        """The symbols in `value` that are counted or read from an array's elements."""
        return [name for name in self.of_data(value) if name not in self.steered]

    def steered_by(self, value: object) -> Place | None:
        """The place where data chose `value` among sizes, if it depends on data in no other way."""
        names = self.of_data(value)
        return self.steered[names[0]] if names and not self.of_contents(value) else None

    def note_test(self, cond: Condition, place: Place) -> None:
        """Notes that the bools from data in `cond` choose the path at `place`."""
        names = self.of_data(cond)
        for name in self._flags.intersection(names):
            self.steered.setdefault(name, place)

    def made_of(self, symbol: Scalar, values: Iterable[Scalar | None], place: Place) -> None:
        """Notes that the region at `place` makes `symbol` from `values`."""
        values = list(values)
        if not any(map(self.of_data, values)):
            self.imprecise[str(symbol)] = next(
                filter(None, map(self.imprecise_since, values)), place
            )
        elif not any(map(self.of_contents, values)):
            self.steered[str(symbol)] = next(filter(None, map(self.steered_by, values)))

    def imprecise_since(self, value: object) -> Place | None:
        return next((self.imprecise[x] for x in self.unbacked(value) if x in self.imprecise), None)

    def fresh(self, cls: type) -> tuple[Any, object]:
        """A symbol for a node to give, and the number of that class which it stands for."""
        if cls is float:
            return (real := self._env._create_float(None)), real
        if cls is bool:
            return (flag := self._env.create_unbacked_symint(min=0, max=1)), flag == 1
        return (whole := self._env.create_unbacked_symint()), whole

    def assuming(self, *facts: Condition) -> AbstractContextManager[bool]:
        return assuming(self._env, facts)

    def proves(self, conclusion: Condition, *facts: Condition) -> bool:
        with self.assuming(*facts) as are_possible:
            return not are_possible or known(conclusion)

    def simplified(self, value: object, *facts: Condition) -> Any:
        if type(value) not in SYMBOLIC_TYPES:
            return value
        with self.assuming(*facts):
            simpler = self._env.simplify(value)
            if type(simpler) is _C.SymBool:
                return settled(simpler)
            # A replacement may bring in a symbol that is out of reach where the value is used.
            return simpler if {*self.unbacked(simpler)} <= {*self.unbacked(value)} else value
