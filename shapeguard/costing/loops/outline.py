"""What the regions of a function prove of its cost, in every turn and at every trip count."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.costing.loops.fitting import NoFormula
from shapeguard.explorer import Path, Point, Subject, trace_path
from shapeguard.explorer.points import names_of, subexpressions
from shapeguard.failures import describe_place
from shapeguard.graph import control
from shapeguard.graph.graph import Node, leaves_in
from shapeguard.graph.ledger import Arms, outlining
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta, Condition, Scalar, Size
from shapeguard.ops.data_sizes import DataSizes
from shapeguard.ops.sizes import LONGEST_AXIS_BITS, ceil_div
from shapeguard.regions import Plan
from shapeguard.regions.symbols import Symbols, settled
from shapeguard.symbols.expressions import substituted, symbols_of

_DIVISIONS = ("floordiv", "mod")
_LOGIC = ("and_", "or_", "not_", "ite")


def outline_path(subject: Subject, point: Point, answers: Arms) -> Path:
    subject = copy.copy(subject)
    subject.follows_eager, subject.plan = True, Plan("proof", is_active=True)
    with outlining(answers):
        return trace_path(subject, point)


class Count(NamedTuple):
    """A trip count over the declared names, and the line of a loop that has it."""

    value: _C.SymInt
    place: str


@dataclass
class Edges:
    """How many turns at each end of a loop may differ from those between."""

    outer: int
    inner: int

    @property
    def least_count(self) -> int:
        return 2 * self.outer + 1


class Outline:
    def __init__(self, path: Path) -> None:
        self.path, self.env = path, path.recorder.env
        self.block = control.nested(path.recorder.nodes)
        self.symbols = Symbols(self.env)
        self._names, self._data = set(path.point), DataSizes(path.recorder)
        # For each symbol that a region gives: the values that it may take.
        self.sources: dict[str, list[Any]] = {}
        regions = list(control.regions_in(self.block))
        for region in regions:
            self._add_sources(region)
        loops = [each for each in regions if isinstance(each, control.Loop)]
        self.turns = {loop: self._turns_of(loop) for loop in loops}
        self.indices = {str(loop.start.meta["val"]): loop for loop in loops}
        # Whether the length of one loop depends on the turn of another.
        self.is_triangular = any(self._indices_in(count) for count in self.turns.values())
        self.counts = self._independent_counts()

    def _add_sources(self, region: control.Branch | control.Loop) -> None:
        if isinstance(region, control.Loop):
            given, nodes = (region.start.args[3:], region.end.args[1:]), region.carried
        else:
            given, nodes = (region.middle.args, region.end.args), []
        for made in filter(None, (nodes, region.results)):
            for node, *values in zip(made, *given, strict=True):
                if type(node.meta["val"]) is _C.SymInt:
                    self.sources[str(node.meta["val"])] = values

    def _turns_of(self, loop: control.Loop) -> Size | None:
        """The most that it takes, if it takes any. None if that is not known."""
        start, stop, step = loop.start.args[:3]
        if stop is None:
            return self._bound_of_while(loop)
        if type(step) is not int:
            return None
        short = [each <= 2**LONGEST_AXIS_BITS for each in symbols_of(stop) if _C.hint(each)]
        extent = (stop - start) * (1 if step > 0 else -1)
        count = self.symbols.simplified(ceil_div(extent, abs(step)), extent > 0, *short)
        is_of_data = {str(each) for each in symbols_of(count) if _C.hint(each) is None}
        made = {
            str(each.meta["val"]) for each in self.path.recorder.nodes if control.is_marker(each)
        }
        bound: Size = self._data.most(count) if is_of_data and not is_of_data & made else count
        return bound

    def _bound_of_while(self, loop: control.Loop) -> Size | None:
        """From a test such as `i < n`, once the loop is proved to end where that fails."""
        index, goes_on = loop.start.meta["val"], loop.end.args[0]
        for branch in reversed(list(control.regions_in(loop.body))):
            for result in branch.results if isinstance(branch, control.Branch) else ():
                if arms := self.sources.get(name := str(result.meta["val"])):
                    goes_on = substituted(goes_on, {name: _C.sym_ite(branch.start.args[0], *arms)})
        for test in subexpressions([goes_on]):
            op, *sides = _C.structure(test)
            if op in ("le", "lt", "ge", "gt") and _C.SymFloat not in map(type, sides):
                gap = sides[1] - sides[0]
                for end in (index + gap, index - gap, index + gap + 1, index - gap + 1):
                    is_outer = set(map(str, symbols_of(end))) <= self._names
                    if is_outer and self.symbols.proves(_C.sym_not(goes_on), index >= end):
                        count: Size = end - loop.start.args[0]
                        return count
        return None

    def _indices_in(self, value: Size | None) -> set[str]:
        return set(map(str, symbols_of(value))) & self.indices.keys()

    def _independent_counts(self) -> list[Count]:
        """The simplest ones. Each has a name that no other has, and the rest follow from them."""
        found = []
        for loop, count in self.turns.items():
            while outer := self._indices_in(count):
                count = substituted(count, {x: self.indices[x].start.args[0] for x in outer})
            if type(count) is _C.SymInt and names_of(count) <= self._names:
                found.append(Count(count, describe_place(*loop.start.meta["location"])))
        found.sort(
            key=lambda x: (bool(divisions(x.value)), len(names_of(x.value)), _C.hint(x.value))
        )
        chosen: list[Count] = []
        for each in found:
            if not names_of(each.value) <= {x for old in chosen for x in names_of(old.value)}:
                chosen.append(each)
        return chosen

    def edges(self, turns: int) -> Edges:
        """With triangular loops, the outer edges include the turns whose inner loop is too short to
        have a middle."""
        return Edges(2 * turns + 2 if self.is_triangular else turns, turns)

    def degree(self, moving: list[Count], point: Point, edges: Edges) -> int:
        """The degree of the memory held, as a polynomial in the turns and these counts. The other
        counts stay as at `point`."""
        facts = [each.value >= edges.least_count for each in moving]
        still = [each.value for each in self.counts if not any(each is x for x in moving)]
        facts += [count == _C.evaluate(count, point) for count in still]
        facts += [x <= 2**LONGEST_AXIS_BITS for each in moving for x in symbols_of(each.value)]
        with self.symbols.assuming(*facts):
            return _Degrees(self, moving, edges).of_whole()


def divisions(count: Size) -> list[tuple[Size, int]]:
    """The dividends and plain divisors in it."""
    parts = map(_C.structure, subexpressions([count]))
    return [tuple(rest) for op, *rest in parts if op in _DIVISIONS and type(rest[1]) is int]


class _Degrees:
    """Walks the graph once for each turn at an edge of a loop, and once for all those between."""

    def __init__(self, outline: Outline, moving: list[Count], edges: Edges) -> None:
        self._outline, self._edges = outline, edges
        self._divisions = [each for count in moving for each in divisions(count.value)]
        self._degrees: dict[str, float] = {x: 1 for count in moving for x in names_of(count.value)}
        self._values: dict[str, Size] = {}
        self._deepest, self._greatest = 1, 0

    def of_whole(self) -> int:
        """A sum over the turns of a loop has a degree one higher than its terms."""
        self._walk(self._outline.block, 0)
        return self._greatest + self._deepest

    def _walk(self, block: control.Block, depth: int) -> None:
        seen = set()
        for item in block:
            if isinstance(item, control.Loop):
                self._walk_loop(item, depth)
            elif isinstance(item, control.Branch):
                cond = settled(substituted(item.start.args[0], self._values))
                self._required(cond, item.start, "what it does changes from turn to turn")
                self._walk(
                    item.first * (cond is not False) + item.second * (cond is not True), depth
                )
            else:
                for meta in leaves_in(item.meta.get("val")):
                    if (
                        isinstance(meta, ArrayMeta)
                        and (key := (*map(_C.key, meta.shape),)) not in seen
                    ):
                        seen.add(key)
                        degree = sum(self._required(x, item, _NO_POLYNOMIAL) for x in meta.shape)
                        self._greatest = max(self._greatest, degree)

    def _walk_loop(self, loop: control.Loop, depth: int) -> None:
        index, (start, stop, step) = loop.start.meta["val"], loop.start.args[:3]
        assert isinstance(index, (int, _C.SymInt))
        name, count = str(index), self._outline.turns[loop]
        if count is None and stop is not None:
            _refuse(loop.start, "its step is a size")
        if count is None or not self._required(count, loop.start, _NO_POLYNOMIAL):
            # It takes as many turns at every trip count, so each turn is fitted by itself.
            self._required(start, loop.start, _NO_POLYNOMIAL)
            turns = [(index, [index >= 0, count is None or index < count])]
            self._degrees[name] = 0
        else:
            # The first turn over a list may have been traced by itself.
            is_of_list = self._counts_from_zero(count) or self._counts_from_zero(count + 1)
            if not (is_of_list or known(substituted(count, self._values) >= 0)):
                _refuse(loop.start, "its length may fall to nothing")
            if depth > 1 and self._outline.is_triangular:
                _refuse(loop.start, "its loops nest three deep, and their lengths change")
            turns = list(_turns(index, count, self._edges.inner if depth else self._edges.outer))
            self._degrees[name], depth = 1, depth + 1
            self._deepest = max(self._deepest, depth)
        outer = self._values
        for turn, facts in turns:
            self._values = outer | {name: substituted(start + step * turn, outer)}
            with self._outline.symbols.assuming(*(substituted(x, outer) for x in facts)) as can_be:
                if can_be:
                    self._walk(loop.body, depth)
                    self._required(loop.end.args[0], loop.start, "it ends at a turn of its own")
        self._values = outer

    def _required(self, value: object, node: Node, reason: str) -> int:
        degree = self._of(substituted(value, self._values))
        if degree == math.inf:
            _refuse(node, reason)
        return int(degree)

    def _of(self, value: Any) -> float:
        """Infinite if it is not proved to be one polynomial wherever the facts hold."""
        if type(value) is _C.SymBool:
            value = settled(value)
        if type(value) not in SYMBOLIC_TYPES:
            return 0
        op, *operands = _C.structure(value)
        if op == "symbol":
            return self._of_symbol(operands[0])
        if op == "ite" and type(cond := settled(operands[0])) is bool:
            return self._of(operands[2 - cond])
        degrees = list(map(self._of, operands))
        if not any(degrees) or op in ("add", "sub", "neg", *_LOGIC):
            return max(degrees, default=0)
        if op == "mul":
            return sum(degrees)
        if op == "pow" and type(operands[1]) is int:
            return degrees[0] * operands[1]
        if op in ("min", "max"):
            chosen = (at for at, each in enumerate(operands) if known(value == each))
            if (at := next(chosen, None)) is not None:
                return degrees[at]
        if op in _DIVISIONS and any(
            known(operands[1] == divisor) and not self._of(operands[0] - dividend)
            for dividend, divisor in self._divisions
        ):
            return degrees[0]
        is_against_plain = type(value) is _C.SymBool and int in map(type, operands)
        if (
            is_against_plain
            and max(degrees) < math.inf
            and all(map(self._counts_from_zero, operands))
        ):
            return 0
        simpler = self._outline.env.simplify(value)
        if _C.key(simpler) != _C.key(value):
            return self._of(simpler)
        # A size from data counts at its bound, and a test of data goes the same way in each turn.
        return max(degrees) * (type(value) is _C.SymInt) if self._has_data(value) else math.inf

    def _counts_from_zero(self, value: object, seen: frozenset[str] = frozenset()) -> bool:
        """Whether it is 0, 1, or a count of turns that the data picks, such as a list's length.

        Those are all or none of them, so a comparison is settled before the middle of a loop.
        """
        if type(value) is not _C.SymInt:
            return value in (0, 1) if type(value) is int else False
        op, *operands = _C.structure(value)
        if op != "symbol":
            return op in ("add", "ite") and all(
                self._counts_from_zero(x, seen) for x in operands[op == "ite" :]
            )
        (name,), outline = operands, self._outline
        if name in outline.indices:
            return bool(seen) and self._counts_from_zero(outline.indices[name].start.args[0])
        sources = outline.sources.get(name, [None])
        return name in seen or all(self._counts_from_zero(x, seen | {name}) for x in sources)

    def _has_data(self, value: Scalar) -> bool:
        made = self._outline.indices.keys() | self._outline.sources.keys()
        return any(_C.hint(x) is None and str(x) not in made for x in symbols_of(value))

    def _of_symbol(self, name: str) -> float:
        sources = self._outline.sources.get(name)
        if name in self._degrees or sources is None:
            return self._degrees.get(name, 0)
        # It may be one of its own sources. Unless it is a truth, it then counts up over the turns.
        is_truth = all(known((each >= 0) & (each <= 1)) for each in sources if each is not None)
        self._degrees[name] = not is_truth
        found = max(self._of(substituted(each, self._values)) for each in sources)
        del self._degrees[name]
        return found


_NO_POLYNOMIAL = "a size here is no polynomial in the turn and the trip count"


def _turns(index: Size, count: Size, edge: int) -> Iterator[tuple[Size, list[Condition]]]:
    """The number of a turn, and what holds there."""
    for turn in range(edge):
        yield turn, [count > turn]
        yield count - 1 - turn, [count > turn + edge]
    yield index, [index >= edge, index < count - edge]


def _refuse(node: Node, reason: str) -> None:
    raise NoFormula(f"{reason}: {describe_place(*node.meta['location'])}")
