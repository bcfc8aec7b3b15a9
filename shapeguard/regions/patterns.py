"""What the states at the ends of several paths have in common.

A template has a pattern for each value. What differs is left as *leaves*: arrays, their sizes,
numbers, and which of several kinds a value is. A region gives one result for each leaf.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from shapeguard import _C
from shapeguard.adapters.joins import ArrayType
from shapeguard.capture.holders import CONSTANTS
from shapeguard.capture.rewriting import is_rewritten
from shapeguard.containers import MAX_NESTING, Layout
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Condition, Description
from shapeguard.missing import MISSING
from shapeguard.regions import items, lists
from shapeguard.regions.choices import Choice
from shapeguard.regions.composites import CLOSURES, Closure, Form, parts_of, put_together
from shapeguard.regions.lists import HANDED_ON, GrownList
from shapeguard.regions.pieces import as_class, class_of, symbolic_list
from shapeguard.regions.state import UNREAD, Contents, Holding, Sizes, State, Watched
from shapeguard.regions.symbols import any_of
from shapeguard.symbols import ite

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing


@dataclass(eq=False)
class Leaf:
    label: str
    # None for an array.
    cls: type | None
    is_size: bool = False


# The number, or the array's argument in the graph. A leaf that a path does not have is left out.
Values: TypeAlias = dict[Leaf, Any]


class LeafSource(Protocol):
    """Supplies the leaves when a state is built from a template. A number's class is `leaf.cls`."""

    def number(self, leaf: Leaf) -> Any: ...

    def node(self, leaf: Leaf, val: Description) -> Node: ...


class Fixed(NamedTuple):
    """A value that is the same on every path."""

    value: Any


@dataclass(eq=False)
class Array:
    kind: ArrayType
    leaf: Leaf
    sizes: list[Leaf]


@dataclass(eq=False)
class Built:
    """A container or a closure that has one layout on every path."""

    layout: Form
    children: list[Pattern]
    # The function's own containers that the rebuilt copy stands for. None of them may change.
    originals: list[Any]


@dataclass(eq=False)
class Listed:
    """Lists, or else tuples, of any length."""

    cls: type
    item: items.Item
    leaf: Leaf
    sizes: list[Leaf]
    is_held: bool


@dataclass(eq=False)
class Either:
    """A value whose kind depends on the path."""

    options: dict[Hashable, Pattern]
    # For each option but the last, the bool that says whether the value is of that kind.
    flags: list[Leaf]


Pattern: TypeAlias = Fixed | Leaf | Array | Built | Listed | Either


class Mismatch(Exception):
    """The state does not fit the template."""


class FormsDiffer(Exception):
    def __init__(self, holding: Holding, forms: list[Contents]) -> None:
        self.holding, self.forms = holding, forms


class Template:
    """The pattern that all `states` fit. With `copies`, a container matches another of its layout,
    and otherwise only itself."""

    def __init__(
        self, tracing: Tracing, watched: Watched, states: Sequence[State], *, copies: bool = False
    ) -> None:
        self._tracing, self._watched, self._copies = tracing, watched, copies
        self._shared: dict[tuple[int, ...], Pattern] = {}
        self.leaves: list[Leaf] = []
        # The variables and other holdings whose value is of several kinds.
        self.mixed: set[Holding] = set()
        self._patterns: dict[Holding, tuple[object, list[Pattern]]] = {}
        self._handed_on: set[GrownList] = set()
        # The lists' sizes come last, when it is known which lists are handed on.
        for holding in sorted(watched.holdings, key=lambda each: isinstance(each, Sizes)):
            found = [each.get(holding, holding.initial) for each in states]
            if any(each.form != found[0].form for each in found):
                raise FormsDiffer(holding, found)
            self._holding = holding
            if isinstance(holding, Sizes) and (
                holding.target in self._handed_on or any(x.children[0] is HANDED_ON for x in found)
            ):
                self._patterns[holding] = None, [Fixed(HANDED_ON) for _ in found[0].children]
                continue
            columns = zip(*(each.children for each in found), strict=True)
            self._patterns[holding] = found[0].form, [self._pattern(x, 0) for x in columns]

    def _signature(self, value: object) -> Hashable:
        tracing, cls = self._tracing, type(value)
        if (number := tracing.number_class(value)) is not None:
            return number
        if (kind := tracing.array_type(value)) is not None:
            return "array", kind.signature
        if cls in CONSTANTS or (
            cls in tracing.capture.inert and cls not in tracing.capture.library_of
        ):
            return "value", id(cls), repr(value)
        if cls in CLOSURES and (self._is_from_before(value) or _is_foreign_function(value)):
            return "object", id(value)
        is_own = issubclass(cls, tuple) or self._copies or id(value) not in self._watched.reached
        if is_own and id(value) not in tracing.capture.outside.holders:
            is_argument = id(value) in tracing.capture.outside.arguments
            if (issubclass(cls, tuple) or not is_argument) and (parts := parts_of(value)):
                return parts[0]
        return "object", id(value)

    def _leaf(self, cls: type | None, is_size: bool = False) -> Leaf:
        label = self._holding.label + "_size" * is_size
        self.leaves.append(leaf := Leaf(label, cls, is_size))
        return leaf

    def _pattern(self, values: Sequence[object], depth: int) -> Pattern:
        present = [each for each in values if each is not UNREAD]
        if not present:
            return Fixed(UNREAD)
        if all(each is present[0] for each in present) and (
            len(present) == len(values) or self._is_from_before(present[0])
        ):
            return Fixed(present[0])
        if depth > MAX_NESTING:
            raise unsupported(f"{self._holding.label} nests too deeply to be joined")
        if any(self._tracing.number_class(each) for each in present):
            return self._new_pattern(present, len(values), depth)
        if (key := tuple(map(id, values))) not in self._shared:
            self._shared[key] = self._new_pattern(present, len(values), depth)
        return self._shared[key]

    def _is_from_before(self, value: object) -> bool:
        holder = self._tracing.capture.outside.holders.get(id(value))
        is_outside = holder is not None and not isinstance(holder, GrownList)
        return is_outside or id(value) in self._watched.reached

    def _have_any_length(self, values: list[Any]) -> bool:
        """Whether these lists, or tuples, must be joined as one of symbolic length."""
        tracing = self._tracing
        if any(symbolic_list(tracing, each) and not self._is_from_before(each) for each in values):
            return True
        lengths = {len(each) for each in values if not symbolic_list(tracing, each)}
        if not self._copies or len(lengths) < 2 or tracing.innermost is None:
            return False
        variable = tracing.innermost, self._holding.label
        if len(lengths) > 2 and variable not in tracing.plan.lengthening:
            tracing.plan.lengthening.add(variable)
            tracing.plan.retrace()  # its first turns need no traces of their own after all
        return variable in tracing.plan.lengthening

    def _listed(self, cls: type, values: list[Any]) -> Listed:
        tracing = self._tracing
        item = items.joined(_items_in(tracing, each) for each in values)
        item = items.without(item, partial(tracing.symbols.unbacked, since=self._watched.since))
        for each in filter(self._is_from_before, values) if cls is list else ():
            if (grown := symbolic_list(tracing, each)) is not None:
                self._handed_on.add(grown)
            elif tracing.can_grow(each):
                tracing.grow(each, item)
            else:
                raise unsupported("it replaces a list that is being looped over")
        has_sums = all(getattr(symbolic_list(tracing, each), "has_sums", True) for each in values)
        count = 1 + len(item.sizes) if isinstance(item, items.Arrays) and has_sums else 1
        sizes = [self._leaf(int, True) for _ in range(count)]
        return Listed(cls, item, self._leaf(None), sizes, any(_is_held(tracing, x) for x in values))

    def _new_pattern(self, present: list[object], count: int, depth: int) -> Pattern:
        groups: dict[Hashable, list[Any]] = {}
        found = [option for each in present for option in Choice.values(each)]
        keys = [_sequence_key(self._tracing, each) for each in found]
        listed = {
            key
            for key in set(keys) - {None}
            if self._have_any_length([x for x, own in zip(found, keys, strict=True) if own == key])
        }
        for option, key in zip(found, keys, strict=True):
            groups.setdefault(key if key in listed else self._signature(option), []).append(option)
        if len(groups) > 1:
            self.mixed.add(self._holding)
            options = {key: self._pattern([*x, UNREAD], depth + 1) for key, x in groups.items()}
            return Either(options, [self._leaf(bool) for _ in range(len(groups) - 1)])
        ((signature, values),) = groups.items()
        if signature in listed:
            return self._listed(class_of(values[0]), values)
        if isinstance(signature, type):
            return self._leaf(signature)
        if isinstance(signature, (Layout, Closure)):
            absent = [UNREAD] * (len(present) < count)
            columns = zip(*(parts_of(each)[1] for each in values), strict=True)  # type: ignore[index]
            children = [self._pattern([*each, *absent], depth + 1) for each in columns]
            is_mutable = not issubclass(signature.cls, tuple)
            frozen = self._tracing.frozen_containers
            shared = (x for x in values if id(x) in frozen or self._is_from_before(x))
            originals = list(shared) if is_mutable else []
            return Built(signature, children, originals)
        kinds = [kind for kind in map(self._tracing.array_type, values) if kind is not None]
        if not kinds:
            return Fixed(values[0])
        traits = frozenset[str]().union(*(each.traits for each in kinds))
        kinds[0].joins.note_disagreement(traits - traits.intersection(*(x.traits for x in kinds)))
        sizes = [self._leaf(int, True) for _ in kinds[0].shape]
        return Array(kinds[0]._replace(traits=traits), self._leaf(None), sizes)

    def values_in(self, state: State) -> Values:
        lists_sizes = {x.target: now.children for x, now in state.items() if isinstance(x, Sizes)}
        matcher = _Matcher(self._tracing, self._signature, lists_sizes, self._handed_on)
        for holding in self._watched.holdings:
            form, children = state.get(holding, holding.initial)
            if holding not in self._patterns or form != self._patterns[holding][0]:
                raise Mismatch
            for pattern, child in zip(self._patterns[holding][1], children, strict=True):
                matcher.take(pattern, child)
        return matcher.values

    def state_from(self, source: LeafSource) -> State:
        builder = _Builder(self._tracing, source)
        return {
            holding: Contents(form, list(map(builder.make, patterns)))
            for holding, (form, patterns) in self._patterns.items()
        }


class _Matcher:
    """Matches a state against the patterns, and collects the value of each leaf."""

    def __init__(
        self,
        tracing: Tracing,
        signature: Callable[[object], Hashable],
        lists_sizes: dict[GrownList, list[object]],
        handed_on: set[GrownList],
    ) -> None:
        self._tracing, self._signature = tracing, signature
        self._lists_sizes, self._handed_on = lists_sizes, handed_on
        self.values: Values = {}
        self._taken: dict[int, Any] = {}
        self._containers: set[int] = set()

    def take(self, pattern: Pattern, value: object) -> None:
        if value is UNREAD:
            return
        if isinstance(pattern, Fixed) and (pattern.value is value or pattern.value is HANDED_ON):
            return
        if id(pattern) in self._taken and not isinstance(pattern, Fixed):
            _expect(self._taken[id(pattern)] is value)
            return
        if type(value) is Choice and not isinstance(pattern, Either):
            self._take_each(pattern, Choice.options(value))
            self._taken[id(pattern)] = value
            return
        if not isinstance(pattern, Fixed):
            self._taken[id(pattern)] = value
        if isinstance(pattern, Either):
            self._take_options(pattern, value)
            return
        if isinstance(pattern, Listed):
            self._take_list(pattern, value)
            return
        signature = self._signature(value)
        if isinstance(pattern, Fixed):
            _expect(type(signature) is tuple and signature[0] == "value")
            _expect(signature == self._signature(pattern.value))
        elif isinstance(pattern, Leaf):
            _expect(signature is pattern.cls)
            self.values[pattern] = self._tracing.capture.symbol(value)
        elif isinstance(pattern, Array):
            kind = self._tracing.array_type(value)
            _expect(signature == ("array", pattern.kind.signature))
            assert kind is not None
            _expect(kind.traits <= pattern.kind.traits)
            self.values[pattern.leaf] = self._tracing.handed_over(kind, value)
            self.values.update(zip(pattern.sizes, kind.shape, strict=True))
        else:
            _expect(signature == pattern.layout)
            self._take_once(value)
            for each, child in zip(pattern.children, parts_of(value)[1], strict=True):  # type: ignore[index]
                self.take(each, child)

    def _take_once(self, container: object) -> None:
        if id(container) in self._containers and not issubclass(class_of(container), tuple):
            raise unsupported("two names share a container on one path and not on another")
        self._containers.add(id(container))

    def _take_each(self, pattern: Pattern, options: list[tuple[Condition, object]]) -> None:
        """Matches each option of a `Choice` against one pattern, and selects among their leaves."""
        matchers = [copy.copy(self) for _ in options]
        for matcher, (_, value) in zip(matchers, options, strict=True):
            matcher.values, matcher._taken = {}, dict(self._taken)
            matcher._containers = set(self._containers)
            matcher.take(pattern, value)
        merged: Values = {}
        for matcher, (cond, _) in reversed(list(zip(matchers, options, strict=True))):
            for leaf, own in matcher.values.items():
                merged[leaf] = (
                    self._either(leaf, cond, own, merged[leaf]) if leaf in merged else own
                )
            self._containers |= matcher._containers
            for key, value in matcher._taken.items():
                self._taken[key] = value if self._taken.get(key, value) is value else MISSING
        self.values |= merged

    def _either(self, leaf: Leaf, cond: Condition, first: object, second: object) -> object:
        recorder = self._tracing.recorder
        if leaf.cls is None:
            return recorder.call(ite, (cond, first, second), {}, None)
        if leaf.cls is float:
            return recorder.read(float, ite, (cond, first, second))
        return _C.sym_ite(cond, first, second)

    def _take_list(self, pattern: Listed, value: Any) -> None:
        tracing = self._tracing
        _expect(_sequence_key(tracing, value) == ("listed", pattern.cls))
        wider = items.joined((pattern.item, _items_in(tracing, value)))
        _expect(items.summary(wider) == items.summary(pattern.item))
        _expect(pattern.is_held or not _is_held(tracing, value))
        self._take_once(value)
        if (grown := symbolic_list(tracing, value)) is None:
            _expect(pattern.cls is tuple or id(value) not in tracing.watches[-1].reached)
            sizes: list[Any] = lists.sizes_of(tracing, value, pattern.item)
            assert tracing.innermost is not None
            given = [lists.argument(tracing, tracing.innermost, each) for each in value]
            self.values[pattern.leaf] = tracing.recorder.call(list, (given,), {}, None)
        else:
            _expect(grown in self._handed_on or grown not in self._lists_sizes)
            sizes = self._lists_sizes.get(grown, grown.sizes)[: None if grown.has_sums else 1]
            if sizes[0] is HANDED_ON:
                raise unsupported("two names share a container on one path and not on another")
            self.values[pattern.leaf] = grown.node_to_hand_on()
        _expect(len(sizes) >= len(pattern.sizes))
        self.values.update(zip(pattern.sizes, map(tracing.capture.symbol, sizes), strict=False))

    def _take_options(self, pattern: Either, value: object) -> None:
        conditions: dict[Hashable, Any] = dict.fromkeys(pattern.options, False)
        groups: dict[Hashable, list[tuple[Condition, Any]]] = {}
        for cond, option in Choice.options(value):
            key = _sequence_key(self._tracing, option)
            signature = key if key in conditions else self._signature(option)
            _expect(signature in conditions)
            conditions[signature] |= cond
            groups.setdefault(signature, []).append((cond, option))
        for signature, options in groups.items():
            self._take_each(pattern.options[signature], options)
        self.values.update(zip(pattern.flags, conditions.values(), strict=False))


def _sequence_key(tracing: Tracing, value: object) -> Hashable:
    """None for all but a tuple, or a list of the function's own."""
    is_list = lists.grown_list(tracing, value) or (type(value) is list and tracing.owns(value))
    return ("listed", class_of(value)) if is_list or class_of(value) is tuple else None


def _items_in(tracing: Tracing, sequence: Any) -> items.Item:
    grown = symbolic_list(tracing, sequence)
    return lists.described(tracing, sequence) if grown is None else grown.item


def _is_held(tracing: Tracing, sequence: object) -> bool:
    grown = symbolic_list(tracing, sequence)
    return id(sequence) in tracing.frozen_containers if grown is None else grown.is_held


def _is_foreign_function(value: object) -> bool:
    return type(value) is FunctionType and not is_rewritten(value.__code__)


def _expect(fits: bool) -> None:
    if not fits:
        raise Mismatch


class _Builder:
    """Builds a state from the patterns, with a new value for each leaf."""

    def __init__(self, tracing: Tracing, source: LeafSource) -> None:
        self._tracing, self._source = tracing, source
        self._made: dict[int, Any] = {}

    def make(self, pattern: Pattern) -> object:
        if isinstance(pattern, Fixed):
            return pattern.value
        if id(pattern) not in self._made:
            self._made[id(pattern)] = self._new(pattern)
        return self._made[id(pattern)]

    def _new(self, pattern: Leaf | Array | Built | Listed | Either) -> object:
        tracing, source = self._tracing, self._source
        if isinstance(pattern, Leaf):
            return tracing.capture.presented(source.number(pattern))
        if isinstance(pattern, Array):
            kind = pattern.kind._replace(shape=tuple(map(source.number, pattern.sizes)))
            return tracing.stand_in(kind, lambda val: source.node(pattern.leaf, val))
        if isinstance(pattern, Listed):
            assert tracing.innermost is not None
            sizes = [tracing.capture.presented(source.number(each)) for each in pattern.sizes]
            node = source.node(pattern.leaf, None)
            grown = GrownList(tracing, tracing.innermost, pattern.item, node, sizes)
            grown.is_held = pattern.is_held
            return tracing.note_joined(as_class(grown, pattern.cls))
        if isinstance(pattern, Built):
            made = put_together(pattern.layout, list(map(self.make, pattern.children)))
            for each in (*pattern.originals, made) if pattern.originals else ():
                tracing.freeze(each)
            return tracing.note_joined(made)
        conditions: list[Any] = []
        for flag in (*map(source.number, pattern.flags), True):
            conditions.append(flag & _C.sym_not(any_of(conditions)))
        options = list(map(self.make, pattern.options.values()))
        return Choice.of(tracing, zip(conditions, options, strict=True))
