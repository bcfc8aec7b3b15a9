"""What a loop can run over, turn by turn: a range, an array, a list that a loop has built, and
`enumerate`, `zip` and `reversed` of these."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.capture import operators
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.inputs import Size
from shapeguard.regions.lists import GrownList, grown_list
from shapeguard.regions.pieces import Pieces, piece_at, symbolic_list
from shapeguard.regions.plan import Place
from shapeguard.regions.requirements import Span
from shapeguard.regions.symbols import settled

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing

T = TypeVar("T")
# A loop of a plain length is unrolled up to this many turns, which keeps its constants.
MOST_UNROLLED_TURNS = 64


@dataclass(eq=False)
class Sequence:
    span: Span
    # Takes an index of the span.
    item: Callable[[Size], object]
    # What it is derived from.
    parts: tuple[Sequence, ...] = ()
    # The list that it runs over, if that may grow meanwhile.
    grown: GrownList | None = None
    is_started: bool = False
    # The region that has used it up, if it is an iterator.
    used_by: Place | None = None

    def with_parts(self) -> list[Sequence]:
        return [self, *(each for part in self.parts for each in part.with_parts())]

    def refuse_growth(self) -> None:
        for each in self.with_parts():
            if each.grown is not None and not known(each.grown.total() == each.span.stop):
                each.grown.whole()

    def at(self, position: Size) -> object:
        return self.item(self.span.start + position * self.span.step)

    @property
    def has_any_length(self) -> bool:
        is_plain = self.has_end and type(self.span.turn_count) is int
        return not is_plain or any(each.grown for each in self.with_parts())

    @property
    def is_worth_a_region(self) -> bool:
        return self.has_any_length or bool(self.span.turn_count > MOST_UNROLLED_TURNS)

    @property
    def has_end(self) -> bool:
        return self.span.stop is not None


class Sequences:
    def __init__(self, tracing: Tracing) -> None:
        self._tracing, self._capture = tracing, tracing.capture
        # By id. The pair keeps the iterator alive.
        self._iterators: dict[int, tuple[object, Sequence]] = {}

    def of(self, value: Any) -> Sequence | None:
        capture, cls = self._capture, type(value)
        if cls is range:
            return Sequence(Span(value.start, value.stop, value.step), capture.presented)
        if cls is SymbolicRange:
            return Sequence(Span(*value.bounds), capture.presented)
        if cls is Pieces and (pieces := symbolic_list(self._tracing, value)) is not None:
            self._tracing.plan.looped_over.add(pieces.place)
            return Sequence(Span(0, pieces.total(), 1), partial(piece_at, value), grown=pieces)
        if id(value) in self._iterators:
            found = self._iterators[id(value)][1]
            return None if any(x.is_started or x.used_by for x in found.with_parts()) else found
        kind = self._tracing.array_type(value)
        if (grown := grown_list(self._tracing, value)) is not None or (kind and kind.shape):
            length = capture.symbol(operators.length(capture, value))
            return Sequence(Span(0, length, 1), partial(self._item, value), grown=grown)
        return None

    def _item(self, value: object, index: Size) -> object:
        tracing = self._tracing
        made = operators.item(self._capture, value, self._capture.presented(index))
        if tracing.loop is None or tracing.array_type(value) is None:
            return made
        return tracing.item_of(made, tracing.loop)

    def stepwise(self, value: object, reason: str) -> object:
        """For a symbolic length: an iterator that guards, item by item, that there is one more. Any
        other `value` is given back."""
        sequence, tracing = self.of(value), self._tracing
        if not sequence or sequence.grown or id(value) in self._iterators:
            return value
        count, place = sequence.span.turn_count, tracing.here("stepwise")

        def items() -> Iterator[object]:
            position = 0
            while tracing.unrolled_test(place, settled(position < count), reason):
                yield sequence.at(position)
                position += 1

        return value if type(count) is int else items()

    def derived(
        self, builtin: object, usual: Callable[..., Any], /, *args: object, **named: object
    ) -> object:
        """`enumerate`, `zip` or `reversed`, which fix no length until their first item is taken."""
        given = args if builtin is zip else args[:1]
        parts = [part for part in map(self.of, given) if part is not None and part.has_end]
        is_twice = len(set(map(id, parts))) < len(parts)
        if parts and len(parts) < len(given):
            return usual(*(self.stepwise(each, _BESIDE_A_LIST) for each in args), **named)
        if is_twice or not parts:
            return usual(*args, **named)
        if builtin is reversed and id(args[0]) in self._iterators:
            return usual(*args, **named)
        made = _DERIVING[builtin](self._tracing, parts, *args[len(given) :], **named)
        if made is None:
            return usual(*args, **named)
        made.parts = tuple(parts)
        return self._registered(self._one_by_one(made, lambda: usual(*args, **named)), made)

    def counting(
        self, real: object, usual: Callable[..., Any], /, *args: Any, **named: object
    ) -> object:
        """`itertools.count`."""
        start, step = (*args, *(0, 1)[len(args) :])[:2]
        is_whole = self._tracing.number_class(start) is int and type(step) is int and step
        if named or len(args) > 2 or not is_whole:
            return usual(*args, **named)
        made = Sequence(Span(self._capture.symbol(start), None, step), self._capture.presented)
        return self._registered(self._one_by_one(made, lambda: usual(*args)), made)

    def with_progress(
        self, bar: Any, usual: Callable[..., object], /, *args: object, **named: object
    ) -> object:
        """A tqdm bar. A region has no turns to show, so the bar is disabled."""
        part = self.of(args[0]) if args else None
        if part is None or not part.is_worth_a_region:
            return usual(*args, **named)
        made = Sequence(part.span, part.item, (part,))
        items = self._one_by_one(made, partial(self._capture.iterate, args[0]))
        return self._registered(bar(items, disable=True), made)

    def _registered(self, iterable: T, sequence: Sequence) -> T:
        self._iterators[id(iterable)] = iterable, sequence
        return iterable

    def _one_by_one(
        self, sequence: Sequence, usual: Callable[[], Iterable[object]]
    ) -> Iterator[object]:
        if sequence.used_by is not None:
            self._tracing.stop(sequence.used_by, "its iterator is used again after it")
        sequence.is_started = True
        yield from usual()


def _enumerated(tracing: Tracing, parts: list[Sequence], start: object = 0) -> Sequence | None:
    (part,), first = parts, tracing.as_index(start)
    if first is None:
        return None
    presented = tracing.capture.presented
    return Sequence(
        Span(0, part.span.turn_count, 1), lambda at: (presented(first + at), part.at(at))
    )


def _zipped(tracing: Tracing, parts: list[Sequence], strict: bool = False) -> Sequence | None:
    counts = [each.span.turn_count for each in parts]
    if strict and not all(_C.require(each == counts[0], _UNEQUAL) for each in counts):
        return None
    count = counts[0] if strict else tracing.symbols.simplified(_C.sym_min(*counts, counts[0]))
    return Sequence(Span(0, count, 1), lambda at: tuple(each.at(at) for each in parts))


def _reversed(tracing: Tracing, parts: list[Sequence]) -> Sequence:
    span = parts[0].span
    assert span.stop is not None
    is_unit = type(span.step) is int and abs(span.step) == 1
    last = span.stop - span.step if is_unit else span.start + (span.turn_count - 1) * span.step
    return Sequence(Span(last, span.start - span.step, -span.step), parts[0].item)


_BESIDE_A_LIST = "zip takes its items beside those of a plain list or an iterator"
_UNEQUAL = "the arguments of zip must have one length"
_DERIVING: dict[object, Callable[..., Sequence | None]] = {
    enumerate: _enumerated,
    zip: _zipped,
    reversed: _reversed,
}
