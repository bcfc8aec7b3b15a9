"""What is known of a number that a loop carries from turn to turn.

A guess is a formula in the index. It holds if it gives the first value, and if a turn that starts
with it ends with the next. Where no guess holds, the number is a symbol with some bounds.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.inputs import Condition, Scalar, Size
from shapeguard.regions.patterns import Leaf
from shapeguard.regions.requirements import Span
from shapeguard.regions.symbols import Bound, Symbols, bounds_to_try, is_total


class Guess(NamedTuple):
    """A formula for a carried number. If it `grows`, each turn adds `value`. Otherwise it equals
    `value` in every turn but the first."""

    grows: bool
    value: Any


def are_equal(a: Scalar, b: Scalar) -> Condition:
    """Floats are compared by their text, since `0.0 == -0.0`."""
    is_float = type(a) in (float, _C.SymFloat)
    return repr(a) == repr(b) if is_float else a == b


class Carried:
    """A number that the loop carries. `first` is its value before the first turn, or None."""

    def __init__(
        self,
        symbols: Symbols,
        span: Span,
        leaf: Leaf,
        first: Any,
        since: int,
        limits: list[Size],
    ) -> None:
        self._symbols, self._span, self._since = symbols, span, since
        self.leaf, self.first = leaf, first
        self.guess: Guess | None = None
        self._candidates: list[Guess] = []
        self._tried: set[tuple[bool, str]] = set()
        self.is_of_data = bool(symbols.of_data(first))
        self.is_of_contents = bool(symbols.of_contents(first))
        self.bounds = bounds_to_try(first, limits) if leaf.cls is int else []
        # The bounds that may hold at the start of every turn.
        with symbols.assuming(span.has_turns):
            self.invariants = [each for each in self.bounds if first is None or known(each(first))]
        # The index of a `while` is unbounded, so a formula in it needs bounds of its own.
        self._bounds_its_guess = span.stop is None and bool(limits)

    @property
    def assumed(self) -> list[Bound]:
        return self.invariants if self.guess is None or self._bounds_its_guess else []

    def is_outer(self, value: Scalar) -> bool:
        return not self._symbols.unbacked(value, self._since) and is_total(value)

    def guess_again(self, before: Scalar | None, after: Scalar) -> None:
        """Picks the next untried guess, from the number's values before and after a turn that is
        not the last. One that goes from a symbol to a constant has been reset, and does not grow.
        """
        candidates = []
        if before is not None and self.first is not None:
            if known(are_equal(before, after)):
                candidates.append(Guess(True, 0))
            elif self.leaf.cls is int and (type(before) is int or type(after) is not int):
                candidates.append(Guess(True, self._symbols.simplified(after - before)))
        if self.leaf.cls is not float:
            candidates.append(Guess(False, after))
        # A wrong guess can spoil the values that its pass gives, so earlier ones stay in line.
        self._candidates[:0] = candidates
        fresh = (x for x in self._candidates if (x.grows, repr(x.value)) not in self._tried)
        self.guess = next((each for each in fresh if self.is_outer(each.value)), None)
        if len(self._tried) >= 3:
            self.guess = None
        if self.guess is not None:
            self._tried.add((self.guess.grows, repr(self.guess.value)))

    def at(self, index: Size) -> Any:
        """The value at the start of turn `index`, by the guess."""
        assert self.guess is not None
        (grows, value), (start, _, step) = self.guess, self._span
        if not grows:
            return value if self.first is None else _C.sym_ite(index == start, self.first, value)
        if type(value) is int and value == 0:
            return self.first
        if type(value) is type(step) is int and value % step == 0:
            return self.first + (index - start) * (value // step)
        is_step = _C.key(value) == _C.key(step)
        return self.first + (index - start if is_step else (index - start) // step * value)

    def holds(self, index: Size, before: Scalar | None, after: Scalar | None) -> bool:
        """Whether the guess and the bounds still hold after a turn that is not the last. If they do
        not, they are weakened."""
        if after is None:
            return True
        if self.guess is None or known(are_equal(after, self.at(index + self._span.step))):
            broken = [each for each in self.assumed if not known(each(after))]
            self.invariants = [each for each in self.invariants if each not in broken]
            return not broken
        self.guess_again(before, self._symbols.simplified(after))
        return False
