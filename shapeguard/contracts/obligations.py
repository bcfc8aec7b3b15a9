"""Solves the names from the sizes read, and lists what must then hold.

The same list serves plain sizes, a trace's symbols, and the symbols of a check program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from shapeguard import _C
from shapeguard.contracts.axes import product
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.reading import Reading
from shapeguard.contracts.structure import shown
from shapeguard.spec.solving import Solution, equalities, plan_solutions
from shapeguard.spec.terms import PRECEDENCE, Op, Term, conjuncts, evaluate, names_in, text_of

if TYPE_CHECKING:
    from shapeguard.inputs import Size


class Obligation(NamedTuple):
    condition: object
    # The condition in the user's names, and what to say if it is false.
    text: str
    explain: Callable[[], str]


class Bindings:
    """Solves the names, and yields each obligation. Iterate once, and stop at the first that is
    false: a later one may divide by a size that it was to rule out."""

    def __init__(
        self, contract: Contract, readings: Sequence[Reading], library: ModuleType = _C
    ) -> None:
        self._contract, self._library = contract, library
        self._readings = readings
        self._values: dict[str, Size] = {}
        self._places: dict[str, str] = {}
        # The indices of the readings that a result must still be checked against.
        self.carried: list[int] = []

    def __iter__(self) -> Iterator[Obligation]:
        solving = [index for index, each in enumerate(self._readings) if each.solves]
        terms = [self._readings[index].term for index in solving]
        for step in plan_solutions([*terms, *equalities(self._contract.conditions)]):
            yield from self._solve(
                step, solving[step.equation] if step.equation < len(solving) else None
            )
        self._bind_broadcast_names()
        solvers = set(self.carried)
        for index, reading in enumerate(self._readings):
            if index not in solvers:
                if known := self._knows(reading.term) and self._knows(reading.divisor):
                    yield self._equation(reading)
                if reading.broadcasts or not known:
                    self.carried.append(index)
        self.carried.sort()
        for condition in self._contract.conditions:
            yield from map(self._condition, filter(self._knows, conjuncts(condition)))

    def _solve(self, step: Solution, index: int | None) -> Iterator[Obligation]:
        if not isinstance(step.slope, int):
            yield self._condition(Op("!=", step.slope, 0), f", so {step.name} cannot be found")
        reading = None if index is None else self._readings[index]
        size = 0 if reading is None else reading.size
        try:
            self._values[step.name] = step.value(size, self._values, self._library)
        except ZeroDivisionError:
            yield Obligation(False, "", lambda: f"finding {step.name} divides by zero")
        self._places[step.name] = "where" if reading is None else reading.place
        if index is not None:
            self.carried.append(index)
        if reading is not None and step.slope != 1:
            yield self._equation(reading, solves=step.name)
        for bound in self._contract.bounds.get(step.name, ()):
            default = bound == Op(">=", step.name, 1)
            advice = f'. To allow 0, add "{step.name} >= 0" to where' if default else ""
            yield self._condition(bound, advice)

    def _bind_broadcast_names(self) -> None:
        """A name that is met only where it may broadcast takes any size there that is not 1."""
        loose: dict[str, Size] = {}
        for term, size, place, *_, divisor in self._readings:
            if isinstance(term, str) and term not in self._values and divisor == 1:
                known = loose.get(term, 1)
                if type(known) is int and known == 1:
                    self._places[term] = place
                loose[term] = evaluate(_UNLESS_ONE, {"known": known, "size": size}, self._library)
        self._values.update(loose)

    def _knows(self, term: Term) -> bool:
        return all(name in self._values for name in names_in(term))

    def _evaluate(self, term: Term, **more: object) -> object:
        try:
            return evaluate(term, self._values | more, self._library)
        except ZeroDivisionError:
            return False

    def _equation(self, reading: Reading, solves: str | None = None) -> Obligation:
        test = Op("==", product(_SIZE, reading.divisor), reading.term)
        if reading.broadcasts:
            test = Op("or", Op("==", _SIZE, 1), test)
        text = f"{reading.place} is {_spelled(reading)}{' or 1' * reading.broadcasts}"
        explain = partial(self._explain_equation, reading, solves)
        return Obligation(self._evaluate(test, **{_SIZE: reading.size}), text, explain)

    def _explain_equation(self, reading: Reading, solves: str | None) -> str:
        term = reading.term
        expected = _spelled(reading)
        if reading.divisor != 1:
            term = Op("//", term, reading.divisor)
        elif solves is not None:
            expected += f" for a whole number {solves}"
        elif not isinstance(term, int):
            value = self._evaluate(term)
            expected += ", which divides by zero" if value is False else f" = {shown(value)}"
        if isinstance(term, str):
            expected += f" (from {self._places[term]})"
        elif others := [name for name in names_in(term) if name != solves]:
            expected += f" ({self._origins(others)})"
        expected += " or 1" * reading.broadcasts
        return f"{reading.place}: expected {expected}, actual {shown(reading.size)}"

    def _condition(self, term: Term, advice: str = "") -> Obligation:
        def explain() -> str:
            origins = self._origins(names_in(term))
            return f"{text_of(term)} does not hold{': ' * bool(origins)}{origins}{advice}"

        return Obligation(self._evaluate(term), text_of(term), explain)

    def _origins(self, names: list[str]) -> str:
        return ", ".join(
            f"{name}={shown(self._values[name])} from {self._places[name]}" for name in names
        )


def _spelled(reading: Reading) -> str:
    if reading.divisor == 1:
        return text_of(reading.term)
    binding = PRECEDENCE["*"]
    return f"{text_of(reading.term, binding)}/{text_of(reading.divisor, binding + 1)}"


_SIZE = "the size"  # no user's name has a space
_UNLESS_ONE = Op("if", Op("==", "known", 1), "size", "known")
