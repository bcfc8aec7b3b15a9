"""Traces both arms of a branch, and joins the states at their ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from traceback import walk_tb
from types import CellType
from typing import TYPE_CHECKING, Any

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.capture.operators import RAISES
from shapeguard.capture.rewriting import is_rewritten
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.failures import describe_place
from shapeguard.graph import control
from shapeguard.graph.graph import Node
from shapeguard.inputs import Condition, Description, Scalar, Shape, Size
from shapeguard.regions.patterns import Leaf, Mismatch, Values
from shapeguard.regions.plan import Place, raised_at
from shapeguard.regions.requirements import leave_arm
from shapeguard.regions.scopes import Checkpoint, Claim, Origin, Scope
from shapeguard.regions.state import State, Watched
from shapeguard.regions.symbols import Bound, bounds_to_try, is_total

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing

# Traces one arm. It gets the watched state, so that it can clear the variables that are dead.
Arm = Callable[[Watched | None], object]
REFUSALS = (UnsupportedError, DataDependentError, NotImplementedError, RecursionError)

# Past this many values from data, a formula for a number costs the solver more than it tells.
_MOST_CHAINED = 6
_LONGEST_FORMULA = 500


class _ArmFails(Exception):
    def __init__(self, position: int, error: BaseException, claims: list[Claim]) -> None:
        self.position, self.error, self.claims = position, error, claims


def as_number(value: Scalar) -> Scalar:
    """A bool leaves a region as 0 or 1."""
    return _C.sym_ite(value, 1, 0) if type(value) in (bool, _C.SymBool) else value


def _as_a_branch(guard: Claim) -> Claim:
    """Makes the guard a branch guard: the arm may work at the sizes that fail it, so the function
    does not require it."""
    origin = guard.origin
    return guard._replace(origin=Origin("branch", origin.filename, origin.lineno, origin.message))


def _moduli(cond: Condition) -> list[int]:
    """The 2 of `n % 2 == 1`."""
    sides = _C.structure(cond)[1:] if type(cond) is _C.SymBool else ()
    parts = [_C.structure(each) for each in sides if type(each) is _C.SymInt]
    return [each[2] for each in parts if each[0] == "mod" and type(each[2]) is int]


def _divides(divisor: int, value: Size) -> Condition:
    return value % divisor == 0


class Branch:
    def __init__(
        self, tracing: Tracing, place: Place, cond: Condition, arms: Sequence[Arm]
    ) -> None:
        self._tracing, self._place, self._arms = tracing, place, arms
        self._conds = cond, _C.sym_not(cond)
        self._recorder, self._symbols = tracing.recorder, tracing.symbols

    def trace(self, roots: Sequence[object], *, trusts_errors: bool = False) -> object:
        """Gives the joined result of both arms.

        Code often rejects a proxy with a TypeError or AttributeError, so one of those counts as the
        arm's own error only if `trusts_errors`.
        """
        tracing = self._tracing
        try:
            return tracing.watching(self._place, roots, self._both_arms)
        except _ArmFails as failure:
            position, error, claims = failure.position, failure.error, failure.claims
        except REFUSALS as refusal:
            tracing.stop(self._place, refusal)
        cond = self._conds[position]
        frames = [frame for frame, _ in walk_tb(error.__traceback__)]
        is_meant = is_rewritten(frames[-1].f_code)
        is_doubted = isinstance(error, (TypeError, AttributeError)) and not is_meant
        if _C.hint(cond) is not None or (is_doubted and not trusts_errors):
            tracing.stop(self._place, error, at_any_size=False)
        guards = [_as_a_branch(each) for each in claims if each.is_guard]
        tracing.demand(
            [*guards, self._ruled_out(cond, error, is_meant and not guards)], self._place
        )
        self._recorder.env._assume(self._conds[1 - position])
        return self._arms[1 - position](None)

    def _ruled_out(self, cond: Condition, error: BaseException, is_check: bool) -> Claim:
        """The claim that a failing arm is not taken. An explicit `raise` becomes a runtime assert,
        and any other error is a fault that a proof reports."""
        place, tracing = self._place, self._tracing
        summary = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        message = RAISES if is_check else f"this branch raises {summary}"
        origin = Origin("check", *(not is_check and raised_at(error)) or place[:2], message)
        if tracing.plan.purpose == "proof" and self._symbols.of_data(cond) and not is_check:
            return Claim(False, origin, behind=describe_place(place.filename, place.line))
        return Claim(_C.sym_not(cond), origin)

    def _both_arms(self, watched: Watched) -> object:
        tracing, recorder = self._tracing, self._recorder
        watched.add(outcome := CellType(None))
        watched.holdings[-1].label = "chosen"
        entry, checkpoint = watched.state(), Checkpoint(recorder)
        self._since = recorder.env._symbol_count
        self._symbols.note_test(self._conds[0], self._place)
        scopes, states = list[Scope](), list[State]()
        self._bounds: list[dict[str, list[Bound]]] = []
        for position, cond in enumerate(self._conds):
            scope = Scope(tracing, cond)
            marker = (control.branch, (cond,)) if position == 0 else (control.otherwise, ())
            scope.opener = tracing.marker(self._place, *marker)
            try:
                with scope:
                    if not scope.is_possible:
                        raise _Impossible
                    outcome.cell_contents = self._arms[position](watched)
                    states.append(watched.state())
                    self._bounds.append(self._bounds_of_changes(entry, states[-1]))
            except REFUSALS:
                raise
            except (Exception, SystemExit) as error:
                checkpoint.roll_back()
                watched.restore(entry)
                if type(error) is _Impossible:
                    return self._arms[1 - position](watched)
                raise _ArmFails(position, error, scope.claims) from None
            scopes.append(scope)
            watched.restore(entry)

        template = tracing.template(watched, states)
        try:
            count, nodes = len(recorder.nodes), recorder.nodes
            self._values: list[Values] = [template.values_in(states[0])]
            if late := nodes[count:]:  # they belong in the first arm
                del nodes[count:]
                end = nodes.index(scopes[1].opener)
                nodes[end:end] = late
            self._values.append(template.values_in(states[1]))
        except Mismatch:
            raise UnsupportedError("the values that its arms leave cannot be joined") from None
        self._ends = scopes[1].opener, tracing.marker(self._place, control.end_branch, ())
        claims = [
            claim
            for scope, cond in zip(scopes, self._conds, strict=True)
            for claim in leave_arm(tracing, scope, cond, self._since, self._place)
        ]
        self._numbers: Values = {}
        # This comes first, since the facts then assumed about the results could imply the claims.
        tracing.demand(claims, self._place)
        watched.restore(template.state_from(self))
        return outcome.cell_contents

    def _bounds_of_changes(self, entry: State, state: State) -> dict[str, list[Bound]]:
        """For a proof: the bounds of each int that the arm has made, found while the arm's facts
        hold."""
        tracing, found = self._tracing, dict[str, list[Bound]]()
        for holding, now in state.items() if tracing.limits and tracing.loop else ():
            for old, new in zip(entry.get(holding, now).children, now.children, strict=False):
                pairs = zip(self._ints_in(old), self._ints_in(new), strict=False)
                for before, after in pairs if old is not new else ():
                    if self._symbols.unbacked(after, self._since):
                        held = [x for x in bounds_to_try(before, tracing.limits) if known(x(after))]
                        found.setdefault(repr(after), []).extend(held)
        return found

    def _ints_in(self, value: object) -> Shape:
        tracing = self._tracing
        if tracing.number_class(value) is int:
            return (tracing.capture.symbol(value),)
        return kind.shape if (kind := tracing.array_type(value)) else ()

    def number(self, leaf: Leaf) -> Any:
        if leaf not in self._numbers:
            self._numbers[leaf] = self._joined(leaf)
        return self._numbers[leaf]

    def _joined(self, leaf: Leaf) -> object:
        assert leaf.cls is not None
        symbols, found = self._symbols, [each[leaf] for each in self._values if leaf in each]
        is_brief = len({x for each in found for x in symbols.of_data(each)}) <= _MOST_CHAINED
        if all(not symbols.unbacked(each, self._since) and is_total(each) for each in found):
            first, last = found[0], found[-1]
            if repr(first) == repr(last):
                return first
            if leaf.cls is int and len(found) == 2 and self._is_too_long(found):
                return self._summarised(leaf, first, last)
            if leaf.cls is not float and is_brief:
                # One arm's value may be right in both.
                for one, cond in ((first, self._conds[1]), (last, self._conds[0])):
                    if leaf.cls is int and symbols.proves(first == last, cond):
                        return one
                return _C.sym_ite(self._conds[0], first, last)
        symbol, value = symbols.fresh(leaf.cls)
        given = [as_number(each.get(leaf, leaf.cls())) for each in self._values]
        self._recorder.bind(symbol, self._result(leaf, symbol, given))
        if leaf.is_size:
            self._recorder.env._assume(symbol >= 0)
        if leaf.cls is not float:
            symbols.made_of(symbol, (*found, self._conds[0]), self._place)
        for cond, each, bounds in zip(self._conds, self._values, self._bounds, strict=True):
            for bound in bounds.get(repr(each.get(leaf)), ()):
                self._recorder.env._assume(_C.sym_not(cond) | bound(symbol))
            if leaf.is_size and leaf not in each and self._tracing.limits:
                self._recorder.env._assume(_C.sym_not(cond) | (symbol == 0))
            is_outer = leaf in each and not symbols.unbacked(each[leaf], self._since)
            if leaf.cls is not float and is_brief and is_outer and is_total(each[leaf]):
                self._recorder.env._assume(_C.sym_not(cond) | (symbol == as_number(each[leaf])))
        return value

    def _is_too_long(self, values: list[Scalar]) -> bool:
        """In a chain of branches that each test the previous result, the formula doubles each
        time."""
        tracing = self._tracing
        if not tracing.plan.merges or tracing.plan.keeps_formulas:
            return False
        is_long = max(len(repr(each)) for each in (*values, self._conds[0])) > _LONGEST_FORMULA
        tracing.has_cut_formulas |= is_long
        return is_long

    def _summarised(self, leaf: Leaf, first: Size, second: Size) -> Size:
        """A new symbol with the bounds that both values have, and any divisor that the test
        ensures."""
        symbols, env = self._symbols, self._recorder.env
        made = env.create_unbacked_symint()
        self._recorder.bind(made, self._result(leaf, made, [first, second]))
        symbols.made_of(made, (first, second, self._conds[0]), self._place)
        bounds = bounds_to_try(None, self._tracing.limits)
        bounds += [partial(_divides, each) for each in _moduli(self._conds[0])]
        for bound in bounds:
            if all(map(symbols.proves, (bound(first), bound(second)), self._conds)):
                env._assume(bound(made))
        return made

    def node(self, leaf: Leaf, val: Description) -> Node:
        return self._result(leaf, val, [each.get(leaf) for each in self._values])

    def _result(self, leaf: Leaf, val: Description, given: list[Any]) -> Node:
        for end, value in zip(self._ends, given, strict=True):
            end.args += (value,)
        return self._tracing.marker(self._place, control.result, self._ends[1:], val, leaf.label)


class _Impossible(Exception):
    """The facts rule the arm out."""
