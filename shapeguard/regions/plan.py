"""What the attempts at one trace have learned about its loops and branches.

A trace has no side effects. So where a region cannot be formed, the plan notes that and the
function is traced again from its start.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from traceback import walk_tb
from typing import Literal, NamedTuple, NoReturn, TypeAlias, TypeVar

from shapeguard import _C
from shapeguard.errors import ShapeGuardError
from shapeguard.inputs import Condition, Size
from shapeguard.ownership import owner_of

T = TypeVar("T")
# For some turns of a loop: the name of its index, the index, and what that turn needs.
Turns: TypeAlias = tuple[tuple[str, Size, Condition], ...]

# How the message of a guard on a trip count starts.
UNROLLED = "the loop is unrolled"


class Retrace(BaseException):
    """Abandons this attempt. It is no `Exception`, so that the program does not catch it."""


class RegionFailure(ShapeGuardError):
    """At these sizes a turn of a loop fails, or the arm under `condition` does."""

    def __init__(
        self, message: str, place: tuple[str, int], turns: Turns = (), condition: str = ""
    ) -> None:
        super().__init__(message)
        self.place, self.condition, self._turns = place, condition, turns

    def turn_at(self, point: Mapping[str, int]) -> str:
        """The index of a turn that fails there, if that is known."""
        with suppress(KeyError):
            broken = [x for x in self._turns if not _C.evaluate(x[2], point)]
            found = sorted((_C.evaluate(index, point), name) for name, index, _ in broken)
            return next((f"{name} = {index}" for index, name in found), "")
        return ""


class Place(NamedTuple):
    """A statement or an expression, and the loop in whose region it was met."""

    filename: str
    line: int
    column: object
    loop: Place | None


@dataclass(eq=False)
class Plan:
    purpose: Literal["replay", "export", "proof"] = "replay"
    # What an operation needs becomes a runtime assert, and not a guard.
    defers: bool = False
    # A branch on sizes keeps both arms, wherever it stands.
    merges: bool = False
    # Merged sizes keep their formulas however long they get, since something needs one.
    keeps_formulas: bool = False
    # The function has no loop of its own with a region, so `list(x)` and `[x] * n` guard lengths.
    fixes_lists: bool = False
    # The function is rewritten for regions. Most need none, and are spared that slower rewriting.
    is_active: bool = False
    # Why each place has no region: at any size, and at the sizes of this trace.
    stopped: dict[Place, str] = field(default_factory=dict)
    stopped_here: dict[Place, str] = field(default_factory=dict)
    # Loops of a plain length that the data may end early.
    rolled: set[Place] = field(default_factory=set)
    # The calls that cut an array into pieces, which a loop then takes.
    looped_over: set[Place] = field(default_factory=set)
    # The variables that a loop gives ever longer lists or tuples.
    lengthening: set[tuple[Place, str]] = field(default_factory=set)
    # How many turns are traced by themselves, since an error may be theirs.
    peeled: Counter[Place] = field(default_factory=Counter)
    # Set while a Retrace is on its way, which a bare `except` may swallow.
    is_retracing: bool = False
    failure: RegionFailure | None = None
    # Why the function was refused while NumPy's constants were traced. They are now computed.
    refusal: Exception | None = None

    def traced(self, attempt: Callable[[Plan], T]) -> T:
        """Each call of `attempt` needs an environment and a policy of its own."""
        plan = replace(self, stopped_here={}, peeled=Counter())
        while True:
            plan.is_retracing, plan.failure = False, None
            try:
                return attempt(plan)
            except Retrace:
                self.is_active, self.keeps_formulas = plan.is_active, plan.keeps_formulas

    def retrace(self) -> NoReturn:
        self.is_retracing = True
        raise Retrace

    def fail(self, failure: RegionFailure) -> NoReturn:
        self.failure = failure
        raise Retrace

    def activate(self) -> NoReturn:
        self.is_active = True
        self.retrace()

    def stop(self, place: Place, reason: str, *, at_any_size: bool = True) -> NoReturn:
        (self.stopped if at_any_size else self.stopped_here).setdefault(place, reason)
        self.retrace()

    def reason(self, place: Place) -> str | None:
        return self.stopped.get(place) or self.stopped_here.get(place)


def raised_at(error: BaseException) -> tuple[str, int] | None:
    """The innermost line of the program that it came through."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
        if owner_of(dict.get(frame.f_globals, "__name__")).is_program
    ]
    return places[-1] if places else None
