"""What is known of every item of a list whose length is symbolic."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.joins import ArrayType
from shapeguard.containers import Layout
from shapeguard.inputs import Scalar, Size
from shapeguard.missing import MISSING


@dataclass(eq=False, frozen=True)
class Arrays:
    """Items that are arrays of one type. A size is None where they differ in it."""

    kind: ArrayType
    sizes: tuple[Size | None, ...]


@dataclass(eq=False, frozen=True)
class Numbers:
    cls: type
    # An example that data chose among sizes, and one that was read from data. Each may be None.
    steered: Scalar | None = None
    of_contents: Scalar | None = None
    # Lower and upper bounds that hold for every item, keyed by their text.
    least: dict[str, Size] = field(default_factory=dict)
    most: dict[str, Size] = field(default_factory=dict)


@dataclass(eq=False, frozen=True)
class Records:
    """Items that are containers of one layout. The replay holds a tuple for one that is not
    `BUILT_IN`."""

    layout: Layout
    children: tuple[Item, ...]


@dataclass(eq=False, frozen=True)
class Rows:
    """Items that are grown lists themselves. The length is None if they differ in it."""

    length: Size | None
    item: Item


@dataclass(eq=False, frozen=True)
class Constants:
    value: str | None


@dataclass(eq=False, frozen=True)
class Mixed:
    """Items of several kinds. The replay tells them apart by `example_of`, so every option but the
    last must have an example."""

    options: tuple[Item, ...]


Item: TypeAlias = Arrays | Numbers | Records | Rows | Constants | Mixed
NO_ITEM = Mixed(())
BUILT_IN = (tuple, list, dict)


class Unlike(Exception):
    """The items have no common description. The message says what the list holds."""


def options_of(item: Item) -> tuple[Item, ...]:
    return item.options if isinstance(item, Mixed) else (item,)


def example_of(item: Item) -> object:
    """A value that `control.count_like` matches with these items alone, or MISSING."""
    if isinstance(item, Numbers):
        return item.cls()
    return item.value if isinstance(item, Constants) else MISSING


def joined(items: Iterable[Item]) -> Item:
    found: dict[str, Item] = {}
    for each in (option for item in items for option in options_of(item)):
        key = repr(example_of(each))
        found[key] = _joined_pair(found[key], each) if key in found else each
    options = sorted(found.values(), key=lambda each: example_of(each) is MISSING)
    return options[0] if len(options) == 1 else Mixed(tuple(options))


def _joined_pair(a: Item, b: Item) -> Item:
    match a, b:
        case Arrays(), Arrays() if a.kind.signature == b.kind.signature:
            a.kind.joins.note_disagreement(a.kind.traits ^ b.kind.traits)
            kind = a.kind._replace(traits=a.kind.traits | b.kind.traits)
            return Arrays(kind, tuple(map(_common, a.sizes, b.sizes)))
        case Numbers(), Numbers():
            return Numbers(
                a.cls,
                b.steered if a.steered is None else a.steered,
                b.of_contents if a.of_contents is None else a.of_contents,
                {text: size for text, size in a.least.items() if text in b.least},
                {text: size for text, size in a.most.items() if text in b.most},
            )
        case Records(), Records() if a.layout == b.layout:
            return Records(a.layout, tuple(map(joined, zip(a.children, b.children, strict=True))))
        case Constants(), Constants():
            return a
    if (first := _as_rows(a)) and (second := _as_rows(b)):
        return Rows(_common(first.length, second.length), joined((first.item, second.item)))
    raise Unlike("values of several kinds")


def _as_rows(item: Item) -> Rows | None:
    if isinstance(item, Records) and item.layout.cls is list:
        return Rows(item.layout.length, joined(item.children))
    return item if isinstance(item, Rows) else None


def _common(a: Size | None, b: Size | None) -> Size | None:
    return a if a is not None and b is not None and known(a == b) else None


def without(item: Item, is_out_of_reach: Callable[[Size], object]) -> Item:
    """The description with every size that `is_out_of_reach` made unknown."""

    def kept(size: Size | None) -> Size | None:
        return None if size is None or is_out_of_reach(size) else size

    match item:
        case Arrays():
            return replace(item, sizes=tuple(map(kept, item.sizes)))
        case Records():
            return Records(item.layout, tuple(without(x, is_out_of_reach) for x in item.children))
        case Rows():
            return Rows(kept(item.length), without(item.item, is_out_of_reach))
        case Mixed():
            return Mixed(tuple(without(each, is_out_of_reach) for each in item.options))
    return item


def is_ragged(item: Item) -> bool:
    match item:
        case Arrays():
            return any(each is None for each in item.sizes)
        case Rows():
            return item.length is None or is_ragged(item.item)
        case Records(_, parts) | Mixed(parts):
            return any(map(is_ragged, parts))
    return False


def has_objects(item: Item) -> bool:
    match item:
        case Records(layout) if layout.cls not in BUILT_IN:
            return True
        case Records(_, parts) | Mixed(parts):
            return any(map(has_objects, parts))
    return isinstance(item, Rows) and has_objects(item.item)


def summary(item: Item) -> Hashable:
    """A key that is equal for equivalent descriptions."""
    match item:
        case Arrays():
            return item.kind.signature, item.kind.traits, repr(item.sizes)
        case Numbers():
            origin = item.steered is None, item.of_contents is None
            return item.cls, origin, frozenset(item.least), frozenset(item.most)
        case Records():
            return item.layout, tuple(map(summary, item.children))
        case Rows():
            return repr(item.length), summary(item.item)
        case Mixed():
            return frozenset(map(summary, item.options))
    return item.value
