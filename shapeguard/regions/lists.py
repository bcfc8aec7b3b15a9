"""A list that a loop or a branch adds to. The replay builds it, and the trace knows its length and
what its items are like."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.capture.holders import Items
from shapeguard.containers import Layout, rebuild, take_apart
from shapeguard.graph import control, stores
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import user_place
from shapeguard.inputs import Scalar, Size, Source
from shapeguard.ops.slicing import slice_extent
from shapeguard.regions import items
from shapeguard.regions.choices import Choice, select
from shapeguard.regions.items import Arrays, Constants, Item, Mixed, Numbers, Records, Rows, Unlike
from shapeguard.regions.plan import Place
from shapeguard.symbols.expressions import symbols_of

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing

T = TypeVar("T")

_OUT_OF_RANGE = "list index out of range"
# Replaces the sizes of a list that may have another name after a region, so its length is unknown.
HANDED_ON = Constants("handed on")


class GrownList(Items):
    """It is registered as the holder of an empty real list, so the hooks send that list's
    operations here, as they do for a list from outside the trace."""

    __slots__ = (
        *("_node", "_since", "changes", "has_sums", "is_held", "item", "place", "sizes"),
        "tracing",
    )

    def __init__(
        self,
        tracing: Tracing,
        place: Place,
        item: Item,
        node: Node,
        sizes: Sequence[object],
        real: list[object] | None = None,
    ) -> None:
        real = [] if real is None else real
        super().__init__(tracing.capture.outside, Source.object(real, "a list"), real)
        self.tracing, self.place, self.item, self._node = tracing, place, item, node
        self._since = tracing.recorder.env._symbol_count
        # Its length and, if it `has_sums`, the sum of its arrays' sizes along each axis.
        self.sizes, self.has_sums = list(sizes), len(sizes) > 1
        # Counts the times that the description of its items was widened.
        self.changes = 0
        # It is an item of another list, whose description would miss a change to it.
        self.is_held = False
        tracing.capture.outside.add(self)

    @classmethod
    def holding(
        cls, tracing: Tracing, place: Place, real: list[object], more: Item = items.NO_ITEM
    ) -> GrownList:
        """Turns `real` into a list that the replay builds. It will gain items like `more`."""
        try:
            item = items.joined((more, described(tracing, real)))
        except Unlike as unlike:
            refuse(tracing, place, unlike)
        node = tracing.recorder.call(list, ([argument(tracing, place, x) for x in real],), {}, None)
        return cls(tracing, place, item, node, sizes_of(tracing, real, item), real)

    def like(self, item: Item, length: Size, node: Node) -> GrownList:
        """Another grown list, which `node` gives."""
        sizes = item.sizes if isinstance(item, Arrays) and not items.is_ragged(item) else ()
        sums = [length * n for n in sizes if n is not None]
        return GrownList(self.tracing, self.place, item, node, [length, *sums])

    @property
    def node(self) -> Node:
        self.total()
        return self._node

    def node_to_hand_on(self) -> Node:
        return self._node

    def _stop(self, reason: str) -> NoReturn:
        self.tracing.stop(self.place, f"{reason}\n  {user_place()}")

    def whole(self) -> NoReturn:
        self._stop("the items of a list that it builds are needed one by one")

    def total(self, position: int = 0) -> Size:
        if self.sizes[0] is HANDED_ON:
            self._stop("a list of varying length has two names, and one is given another list")
        total: Size = self.tracing.capture.symbol(self.sizes[position])
        return total

    def size(self) -> object:
        return self.tracing.capture.presented(self.total())

    # Changes.

    def _admit(self, item: Item) -> None:
        is_inner = partial(self.tracing.symbols.unbacked, since=self._since)
        try:
            wider = items.joined((self.item, item))
        except Unlike as unlike:
            refuse(self.tracing, self.place, unlike)
        wider = items.without(wider, is_inner)
        self.changes += items.summary(wider) != items.summary(self.item)
        self.item = wider
        if not isinstance(wider, Arrays):
            self._forget_sums()

    def _forget_sums(self) -> None:
        self.changes += self.has_sums
        self.has_sums = False

    def _change(self, target: Callable[..., object], *args: object) -> None:
        self._refuse_if_held()
        self.tracing.recorder.call(target, (self.node, *args), {}, None)

    def _refuse_if_held(self) -> None:
        if self.is_held:
            self._stop("a list is changed after another has come to hold it")

    def _count(self, sizes: Sequence[Size], sign: int = 1) -> None:
        if len(sizes) < len(self.sizes):
            self._forget_sums()
        for at in range(len(self.sizes) if self.has_sums else 1):
            self.sizes[at] = self.total(at) + sign * sizes[at]

    def _put(self, target: Callable[..., None], value: object, *position: Size) -> None:
        try:
            self._admit(described(self.tracing, [value]))
        except Unlike as unlike:
            refuse(self.tracing, self.place, unlike)
        self._change(target, *position, argument(self.tracing, self.place, value))
        self._count(sizes_of(self.tracing, [value], self.item))

    def call(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        method = None if kwargs else _METHODS.get((name, len(args)))
        return NotImplemented if method is None else method(self, *args)

    def _append(self, value: object) -> None:
        self._put(control.append, value)

    def _extend(self, values: object) -> None:
        if (other := grown_list(self.tracing, values)) is not None:
            self.add_all(other)
        else:
            for each in self.tracing.capture.iterate(values):
                self._append(each)

    def add_all(self, other: GrownList) -> None:
        self._admit(other.item)
        self._change(stores.extend, other.node)
        self._count([other.total(at) for at in range(len(other.sizes) if other.has_sums else 1)])

    def _insert(self, key: object, value: object) -> None:
        self._put(list.insert, value, self._index(key))

    def _set(self, key: object, value: object) -> None:
        self._put(operator.setitem, value, self._position(key))
        if isinstance(self.item, Arrays) and not items.is_ragged(self.item):
            self._count(sizes_of(self.tracing, [value], self.item), -1)
        else:
            self._count([1], -1)

    def _reverse(self) -> None:
        self._change(list.reverse)

    def _pop(self, key: object = -1) -> object:
        self._refuse_if_held()
        taken = self.taken(self.item, list.pop, self.node, self._position(key))
        self._count(sizes_of(self.tracing, [taken], self.item), -1)
        return taken

    def _delete(self, key: object) -> None:
        self._pop(key)

    def _clear(self) -> None:
        self._change(stores.refill, ())
        self.sizes = [0] * len(self.sizes)

    # Reads.

    def as_result(self) -> Node:
        if items.has_objects(self.item):
            self._stop("a list of varying length that outlives the call holds a new object")
        return self.node

    def _item(self, key: object) -> object:
        if type(key) is slice:
            return self.sliced(key).real
        return self.taken(self.item, operator.getitem, self.node, self._position(key))

    def _copy(self) -> object:
        return self.sliced().real

    def sliced(self, key: slice = slice(None)) -> GrownList:
        bounds = [x if x is None else self._index(x) for x in (key.start, key.stop, key.step)]
        _, length = slice_extent(self.total(), *bounds)
        node = self.tracing.recorder.call(operator.getitem, (self.node, slice(*bounds)), {}, None)
        if self.has_sums and known(length == self.total()):
            return GrownList(self.tracing, self.place, self.item, node, self.sizes)
        return self.like(self.item, length, node)

    def _index(self, key: object) -> Size:
        index: Size | None = self.tracing.as_index(key)
        return self.whole() if index is None else index

    def _position(self, key: object) -> Size:
        index = self._index(key)
        if not _C.require((index < self.total()) & (index >= -self.total()), _OUT_OF_RANGE):
            raise IndexError(_OUT_OF_RANGE)
        return index

    def taken(self, item: Item, target: Callable[..., object], *args: object) -> object:
        """Records a call that gives an item described by `item`, and gives its proxy."""
        tracing = self.tracing
        if isinstance(item, Arrays):
            shape = tuple(self.some_size() if n is None else n for n in item.sizes)
            return tracing.record_result(item.kind._replace(shape=shape), target, *args)
        if isinstance(item, Numbers):
            return self._number(item, target, *args)
        node = tracing.recorder.call(target, args, {}, None)
        if isinstance(item, Constants):
            return item.value
        if isinstance(item, Mixed):
            return self._one_of(item.options, node) if item.options else self.whole()
        if isinstance(item, Rows):
            length = self.counted(len, node) if item.length is None else item.length
            row = self.like(item.item, length, node)
            row.is_held = True
            return row.real
        keys = item.layout.keys if item.layout.cls is dict else None
        pairs = zip(item.children, keys or range(len(item.children)), strict=True)
        children = [self.taken(child, operator.getitem, node, key) for child, key in pairs]
        made = rebuild(item.layout, *children)
        return (
            made
            if isinstance(made, tuple)
            else tracing.note_joined(_frozen(tracing, self.place, made))
        )

    def _number(self, item: Numbers, target: Callable[..., object], *args: object) -> object:
        made = self.tracing.record_result(item.cls, target, *args)
        (symbol,) = symbols_of(self.tracing.capture.symbol(made))
        self._note_origin(symbol, item.steered, item.of_contents)
        facts = [symbol >= x for x in item.least.values()]
        for fact in facts + [symbol <= x for x in item.most.values()]:
            self.tracing.recorder.env._assume(fact)
        return made

    def _one_of(self, options: Sequence[Item], node: Node) -> object:
        first = partial(self.taken, options[0], operator.getitem, (node,), 0)
        if len(options) == 1:
            return first()
        matches = self.counted(control.count_like, (node,), items.example_of(options[0]))
        others = partial(self._one_of, options[1:], node)
        return self.tracing.internal_branch(self.place, matches > 0, first, others)

    def counted(self, target: Callable[..., int], *args: object) -> _C.SymInt:
        """Records a call that gives a count, as a new unbacked size."""
        count = self.some_size()
        self.tracing.recorder.bind(count, self.tracing.recorder.call(target, args, {}, count))
        return count

    def some_size(self) -> _C.SymInt:
        size = self.tracing.recorder.env.create_unbacked_symint(min=0)
        self._note_origin(size)
        return size

    def _note_origin(self, symbol: Scalar, *sources: Scalar | None) -> None:
        totals = map(self.total, range(len(self.sizes)))
        self.tracing.symbols.made_of(symbol, (*sources, *totals), self.place)


_METHODS: dict[tuple[str, int], Callable[..., Any]] = {
    ("append", 1): GrownList._append,
    ("extend", 1): GrownList._extend,
    ("insert", 2): GrownList._insert,
    ("reverse", 0): GrownList._reverse,
    ("pop", 0): GrownList._pop,
    ("pop", 1): GrownList._pop,
    ("clear", 0): GrownList._clear,
    ("copy", 0): GrownList._copy,
    ("__getitem__", 1): GrownList._item,
    ("__setitem__", 2): GrownList._set,
    ("__delitem__", 1): GrownList._delete,
}


def grown_list(tracing: Tracing, value: object) -> GrownList | None:
    holder = tracing.capture.outside.holders.get(id(value))
    return holder if isinstance(holder, GrownList) else None


def refuse(tracing: Tracing, place: Place, unlike: Unlike) -> NoReturn:
    tracing.stop(place, f"a list of varying length holds {unlike}\n  {user_place()}")


def described(tracing: Tracing, values: Iterable[object]) -> Item:
    """The description that covers all `values`. Raises `Unlike` if there is none."""
    return items.joined(_like(tracing, each) for value in values for each in Choice.values(value))


def _like(tracing: Tracing, value: object) -> Item:
    if (kind := tracing.array_type(value)) is not None:
        return Arrays(kind, kind.shape)
    if (cls := tracing.number_class(value)) is not None:
        return _like_number(tracing, cls, tracing.capture.symbol(value))
    if value is None or type(value) is str:
        return Constants(value)
    if (row := grown_list(tracing, value)) is not None:
        return Rows(row.total(), row.item)
    if (parts := _record(tracing, value)) is None:
        raise Unlike(f"a {type(value).__name__}")
    return Records(parts[0], tuple(described(tracing, [each]) for each in parts[1]))


def _like_number(tracing: Tracing, cls: type, value: Scalar) -> Numbers:
    """A proof may index with the number later, so this keeps its bounds in the arguments' sizes."""
    if tracing.symbols.of_contents(value):
        return Numbers(cls, of_contents=value)
    made = Numbers(cls, value if tracing.symbols.of_data(value) else None)
    if cls is int and (limits := tracing.limits):
        made.least.update({repr(x): x for x in (0, 1) if known(value >= x)})
        made.most.update({repr(x): x for x in limits if known(value <= x)})
    return made


def _record(tracing: Tracing, value: object) -> tuple[Layout, list[object]] | None:
    capture, cls = tracing.capture, type(value)
    is_stand_in = cls in capture.inert or capture.is_array(value)
    is_record = cls in items.BUILT_IN or (capture.is_followed(cls) and not is_stand_in)
    return take_apart(value) if cls is tuple or (is_record and tracing.owns(value)) else None


def argument(tracing: Tracing, place: Place, value: object) -> object:
    """The graph's argument for an item that has been `described`."""
    if type(value) is Choice:
        return select(tracing.recorder, Choice.options(value), partial(argument, tracing, place))
    if (row := grown_list(tracing, value)) is not None:
        row.is_held = True
        return row.node
    if (parts := _record(tracing, value)) is None:
        return tracing.argument(value)
    layout, children = parts[0], [argument(tracing, place, each) for each in parts[1]]
    _frozen(tracing, place, value)
    return rebuild(layout, *children) if layout.cls in items.BUILT_IN else tuple(children)


def _frozen(tracing: Tracing, place: Place, record: T) -> T:
    """The replay's list holds a copy of `record`, so the function may not change it later."""
    if not isinstance(record, tuple):
        tracing.freeze(record, place)
    return record


def sizes_of(tracing: Tracing, values: Sequence[object], item: Item) -> list[Size]:
    """The number of `values` and, if `item` describes arrays, the sum of their sizes on each
    axis."""
    kinds = [kind for kind in map(tracing.array_type, values) if kind is not None]
    if not isinstance(item, Arrays) or len(kinds) < len(values):
        return [len(values)]
    return [len(values), *(sum(x.shape[at] for x in kinds) for at in range(len(item.sizes)))]
