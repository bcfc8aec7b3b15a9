"""A tuple of symbolic length, or the list that `np.split` or `tolist` gives."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from shapeguard import _C
from shapeguard.adapters.joins import ArrayType, Cut
from shapeguard.containers import Leaf
from shapeguard.graph.recorder import user_place
from shapeguard.inputs import Size
from shapeguard.regions import items
from shapeguard.regions.lists import GrownList, grown_list
from shapeguard.regions.plan import Place
from shapeguard.regions.symbols import checked_position

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing


class _Parts(NamedTuple):
    # The items, which never change.
    grown: GrownList
    cls: type
    # For the pieces of an array: what is at a position.
    item: Callable[[Size], ArrayType | type] | None


def give_up(pieces: Pieces, *args: object) -> NoReturn:
    """Starts the trace again, this time with the number of pieces fixed."""
    grown = pieces._parts.grown
    grown.tracing.stop(grown.place, f"the items are needed all at once\n  {user_place()}")


class Pieces(Leaf):
    """The capture's hooks can count, index, concatenate and loop over it. Any other use retraces
    with a fixed length."""

    __slots__ = ("_parts",)

    def __init__(
        self,
        grown: GrownList,
        cls: type = tuple,
        item: Callable[[Size], ArrayType | type] | None = None,
    ) -> None:
        self._parts = _Parts(grown, cls, item)
        grown.tracing.has_choices = True

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        give_up(self)

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __format__ = __iter__ = __len__ = give_up
    __getitem__ = __setitem__ = __delitem__ = __array__ = __reduce_ex__ = give_up
    __add__ = __radd__ = __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = give_up


def pieces_of(tracing: Tracing, cut: Cut, place: Place) -> Pieces:
    if _C.hint(cut.length) is not None:
        tracing.avoidable[place] = None
    since = tracing.recorder.env._symbol_count
    kind = cut.item(position := tracing.recorder.env.create_unbacked_symint(min=0))
    item: items.Item
    if isinstance(kind, type):
        item = items.Numbers(kind, of_contents=position)
    else:
        item = items.without(
            items.Arrays(kind, kind.shape), lambda size: tracing.symbols.unbacked(size, since)
        )
    return Pieces(GrownList(tracing, place, item, cut.record(), [cut.length]), cut.cls, cut.item)


def symbolic_list(tracing: Tracing, value: object) -> GrownList | None:
    """The items of a list or a tuple of symbolic length, or None for any other value."""
    return value._parts.grown if type(value) is Pieces else grown_list(tracing, value)


def class_of(value: object) -> type:
    return value._parts.cls if type(value) is Pieces else type(value)


def as_class(grown: GrownList, cls: type) -> object:
    """The value that the traced function sees for `grown`, as a list or a tuple."""
    return grown.real if cls is list else Pieces(grown)


def as_result(pieces: Pieces) -> object:
    """Its node, for the graph's output. An array's pieces get a fixed count instead, so that each
    has a shape among the results."""
    grown, _, item = pieces._parts
    if item is not None:
        give_up(pieces)
    return grown.tracing.recorder.call(tuple, (grown.as_result(),), {}, None)


def piece_at(pieces: Pieces, key: object) -> object:
    grown, cls, item = pieces._parts
    if type(key) is slice:
        return as_class(grown.sliced(key), cls)
    if item is None:
        return grown.call("__getitem__", (key,), {})
    tracing, length = grown.tracing, grown.total()
    if (index := tracing.as_index(key)) is None:
        give_up(pieces)
    position = checked_position(index, length)
    made = tracing.record_result(item(position), operator.getitem, grown.node, index)
    return tracing.item_of(made, grown.place)
