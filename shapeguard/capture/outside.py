"""Everything that existed before the call, by the path on which the function reached it.

A value that is read from such an object is *lifted*: guarded, and given a holder if it has parts
of its own. An object without a holder was made during the call, and needs no guard. Modules,
classes and functions are from outside however they were reached.

What lies below an argument is guarded by its structure, so that like objects share a trace.
"""

from __future__ import annotations

import array
import gc
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any

from shapeguard import _C
from shapeguard.capture.holders import (
    CONSTANTS,
    MOST_SEPARATE_ITEMS,
    Entries,
    Holder,
    Items,
    Store,
    are_constants,
)
from shapeguard.containers import (
    IMMUTABLE_TYPE,
    inherits,
    is_container_class,
    rebuild,
    take_apart,
    write_back,
)
from shapeguard.graph.stores import SEQUENCES
from shapeguard.inputs import Source, instance_dict, member_of
from shapeguard.missing import MISSING
from shapeguard.ownership import ARRAYS, owner_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

_BOUND_IN_C = (BuiltinFunctionType, MethodWrapperType)
# What makes each kind of view of a dict.
_VIEWS: dict[type, Callable[[Any], object]] = {
    type(view(cls())): view
    for cls in (dict, OrderedDict)
    for view in (cls.keys, cls.values, cls.items)
} | {MappingProxyType: MappingProxyType}


class Outside(_C.Outside):
    """`holders` finds a holder by the id of its object, of its stand-in or of its copy."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.expect, self._constants = capture.expect, CONSTANTS
        # What a copy or a rewritten function stands for, by its id. The pair keeps it alive.
        self.originals: dict[int, tuple[object, object]] = {}
        # The container arguments that the function got as copies, by the id of either.
        self.arguments: dict[int, tuple[Source, Any, Any]] = {}
        # The source and the real array of each stand-in for an input, by the stand-in's id.
        self.inputs: dict[int, tuple[Source, object]] = {}
        self.new_classes = set()
        self.new_modules: dict[int, object] = {}
        # The function is reading a number in order to add to it.
        self.is_counting = False
        # Grows whenever the function stores something, or reads what it has stored.
        self.journal_uses = 0
        self.main_namespace: dict[str, object] | None = None
        # The attributes whose entries read as attributes themselves, as a module's parameters do.
        self.attribute_tables: tuple[str, ...] = ()
        # Code that has no source uses `is`, on objects that no hook is told of.
        self.may_compare_any = False
        self._written: dict[Holder, None] = {}
        self._class_stores = set()
        # The arguments that the function has reached from outside too.
        self._shared_arguments: list[object] = []
        self._compared: dict[int, Source] = {}
        self._representatives: dict[int, object] = {}
        self._pinned: set[Holder] = set()
        self._answers: dict[Hashable, object] = {}

    def _lift_new(self, source: Source, value: Any) -> object:
        """`lift`, for what is no constant and has no holder."""
        kind = type(value)
        if id(value) in self.arguments:
            first, _, passed = self.arguments[id(value)]
            self._expect_same(source, first)
            self._shared_arguments.append(passed)
            self.capture.control.note_container(passed)
            return passed
        if kind is dict or kind is list:
            return self._container(source, value).seen
        if issubclass(kind, tuple):
            return self._tuple(source, value)
        if kind is FunctionType:
            return self._function(source, value)
        if issubclass(kind, (type, ModuleType)):
            self.expect("identity", source, value)
            return value
        return self._other(source, value)

    def _expect_same(self, source: Source, first: Source) -> None:
        if first.kind == "object":
            self.expect("identity", source, first.key)
        else:
            self.expect("same", source, first)

    def _other(self, source: Source, value: Any) -> object:
        kind = type(value)
        for library in self.capture.libraries:
            if (seen := library.outside(source, value)) is not NotImplemented:
                return seen
        if issubclass(kind, (dict, *SEQUENCES)):
            return self._container(source, value).seen
        if kind in _VIEWS and isinstance(shown := _viewed(value), dict):
            self.expect("type", source, kind)
            whole = self.capture.contents_of(self.lift(source.apply(_viewed), shown))
            return self.hold(source, value, _VIEWS[kind](whole))
        if kind is MethodType or kind in _BOUND_IN_C:
            return self._method(source, value)
        if kind is partial or (is_container_class(kind) and self.capture.is_followed(kind)):
            self.expect("type", source, kind)
            return self.add(Holder(self, source, value)).seen
        if kind is frozenset or kind is slice:
            for each in value if kind is frozenset else (value.start, value.stop, value.step):
                self.meet(each)
        if _is_value(value):
            self.expect("value", source, value)
        elif callable(value) and owner_of(kind.__module__) is ARRAYS:
            self.pinned(source, value)
        elif is_container_class(kind):
            self.expect("type", source, kind)
            self.add(Holder(self, source, value))
        else:
            is_mapping = isinstance(value, Mapping)
            root = self.pinned(source, value)
            if isinstance(value, (array.array, memoryview)):
                self.expect("value", root.apply(bytes, f"bytes({root.text})"), bytes(value))
            self.add(
                Entries(self, root, value, "mapping") if is_mapping else Holder(self, root, value)
            )
        return value

    def add(self, holder: Holder) -> Holder:
        self.holders[id(holder.real)] = self.holders[id(holder.seen)] = holder
        return holder

    def hold(self, source: Source, real: object, seen: object) -> object:
        """For a library: `seen` stands for `real`, however often that is reached."""
        holder = Holder(self, source, real)
        holder.seen = seen
        return self.add(holder).seen

    def pinned(self, source: Source, value: object) -> Source:
        """Guards that `source` stays this object, so that later paths can start from it."""
        if source.kind == "object":
            return source
        self.expect("identity", source, value)
        return Source("object", None, value, source.text)

    def _container(self, source: Source, value: object) -> Holder:
        owner = source.parent if source.kind == "entry" and type(source.key) is str else None
        if (
            owner
            and owner.parent
            and source.key in self.attribute_tables
            and isinstance(value, dict)
        ):
            if source.root.kind == "argument":
                self.expect("type", source, type(value))
            else:
                source = self.pinned(source, value)
            self.add(table := Entries(self, source, value, "dict"))
            table.name_as_attributes_of(owner.parent.text)
            return table
        self.expect("type", source, type(value))
        is_dict = isinstance(value, dict)
        return self.add(
            Entries(self, source, value, "dict") if is_dict else Items(self, source, value)
        )

    def entries(self, source: Source, namespace: dict[str, object]) -> Entries:
        """The holder of an instance dict, whose owner is guarded already."""
        holder = self.holders.get(id(namespace))
        if not isinstance(holder, Entries):
            self.add(holder := Entries(self, source, namespace, "dict"))
        elif source.parent is not None and source.parent.kind != "object":
            self._expect_same(source, holder.source)
        return holder

    def _tuple(self, source: Source, value: tuple[object, ...]) -> object:
        if getattr(value, "__dict__", None):
            self.add(Holder(self, self.pinned(source, value), value))
        if type(value) is not tuple and are_constants(value):
            self.expect("value", source, value)
            return value
        self.expect("type", source, type(value))
        items = self.lift_items(source, value)
        if all(a is b for a, b in zip(items, value, strict=True)):
            return value
        layout, children = take_apart(value)  # type: ignore[misc]
        return rebuild(layout, *items, *children[layout.length :])

    def lift_items(self, source: Source, items: Sequence[object]) -> list[object]:
        if len(items) > MOST_SEPARATE_ITEMS and are_constants(items):
            self.expect("value", source, items)
            return list(items)
        self.expect("length", source, len(items))
        return [self.lift(source.item(index), item) for index, item in enumerate(items)]

    def _function(self, source: Source, function: FunctionType) -> FunctionType:
        if source.root.kind == "argument":
            self.expect_definition(source, function)
        else:
            source = self.pinned(source, function)
        self.add(Holder(self, source, function))
        return function

    def expect_definition(self, source: Source, function: FunctionType) -> None:
        parts = function.__code__, function.__globals__
        self.expect("function", source, (*parts, function.__defaults__, function.__kwdefaults__))

    def _method(self, source: Source, method: Any) -> object:
        owner = method.__self__
        if owner is None or isinstance(owner, ModuleType) or self.capture.is_replaced(method):
            self.expect("identity", source, method)
            return method
        self.expect("type", source, type(method))
        seen = self.lift(source.attribute("__self__"), owner)
        if type(method) is MethodType and type(method.__func__) is FunctionType:
            return MethodType(self.lift(source.attribute("__func__"), method.__func__), seen)
        self.expect("value", source.attribute("__name__"), method.__name__)
        return method if seen is owner else getattr(seen, method.__name__)

    def meet(self, value: object, text: str = "") -> object:
        """Lift an object that is known to be from outside, and has no path."""
        if type(value) in CONSTANTS:
            return value
        if (holder := self.holders.get(id(value))) is not None:
            return holder.seen
        return self.lift(Source.object(value, text or f"<{type(value).__name__}>"), value)

    def _hold_by_name(self, value: object) -> Holder | None:
        """For a class, a module or a member of an enum."""
        if id(value) in self.new_modules or (isinstance(value, type) and value in self.new_classes):
            return None
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
        return self.add(Holder(self, Source.object(value, str(name or value)), value))

    def _new_namespace(self, real: dict[str, object]) -> Entries:
        text = "G" if real is self.main_namespace else f"vars({real.get('__name__')})"
        self.add(holder := Entries(self, Source.object(real, text), real, "dict"))
        if real is not self.main_namespace:
            holder.name_as_attributes_of(str(real.get("__name__")))
        return holder

    def enter_function(self, function: FunctionType) -> Holder:
        """Before a call: the cells of a function from outside are from outside too."""
        if (holder := self.holders.get(id(function))) is None:
            holder = self.add(
                Holder(self, Source.object(function, function.__qualname__), function)
            )
        source, names = holder.source, function.__code__.co_freevars
        if source.kind == "object":
            self.expect_definition(source, function)
        for index, cell in enumerate(function.__closure__ or ()):
            place = Source.object(cell, names[index])
            if source.kind != "object":
                place = source.attribute("__closure__").item(index)
            if (known := self.holders.get(id(cell))) is None:
                self.add(Entries(self, place, cell, "slots"))
            elif place.kind != "object":
                self._expect_same(place, known.source)
        return holder

    def cell(self, cell: CellType) -> Entries | None:
        holder = self.holders.get(id(cell))
        return holder if isinstance(holder, Entries) else None

    def _first_member(self, cls: type, name: str) -> object:
        value = member_of(cls, name)
        if not self.capture.is_followed(cls):
            return value
        owner = self.holder_of(cls).source  # type: ignore[union-attr]
        source = Source("member", owner, name, f"{owner.text}.{name}")
        if isinstance(value, (property, staticmethod, classmethod)) or (
            type(value).__flags__ & IMMUTABLE_TYPE and hasattr(value, "__objclass__")
        ):
            self.expect("identity", source, value)
            return value
        return self.lift(source, value)

    def member_among(self, classes: Sequence[type], name: str) -> object:
        for cls in classes:
            holder = None if cls.__flags__ & IMMUTABLE_TYPE else self.holder_of(cls)
            value = vars(cls).get(name, MISSING) if holder is None else holder.attributes.get(name)
            if value is not MISSING:
                return value
        return MISSING

    def store_member(self, holder: Holder, name: str, value: object) -> None:
        self._class_stores.add(name)
        holder.attributes.set(name, value)

    def query(self, text: str, function: Callable[..., object], *args: object) -> Any:
        """The answer of a function that reads state of its own. Each check asks it again."""
        key = function, *args
        if key not in self._answers:
            ask = partial(function, *args) if args else function
            with self.capture.suspended():
                answer = ask()
            self._answers[key] = self.lift(Source.call(ask, text), answer)
        return self._answers[key]

    def can_copy(self, holder: Holder) -> bool:
        cls = type(holder.real)
        return is_container_class(cls) and not (
            hasattr(cls, "__del__") or self.capture.is_array(holder.real)
        )

    def alias(self, copy: object, holder: Holder) -> None:
        self.holders[id(copy)] = holder
        self.originals[id(copy)] = copy, holder.seen
        self.note_write(holder)  # compiled code may change it

    def original(self, value: object) -> object:
        pair = self.originals.get(id(value))
        return value if pair is None else pair[1]

    def are_aliases(self, a: object, b: object) -> bool:
        return a is b or self.original(a) is self.original(b)

    def note_write(self, holder: Holder) -> None:
        self.journal_uses += 1
        self._written[holder] = None

    def note_compared(self, value: object) -> None:
        """The function may compare its identity with that of another object from outside."""
        if (found := self.origin(value)) is not None:
            source, real = found
            if (first := self._compared.setdefault(id(real), source)) is not source:
                self._expect_same(source, first)

    def origin(self, value: object) -> tuple[Source, object] | None:
        """Where it was found, and the real object. None if it was made during the call."""
        if (holder := self.holders.get(id(value))) is not None:
            return holder.source, holder.real
        passed = self.arguments.get(id(value))
        return self.inputs.get(id(value)) if passed is None else passed[:2]

    def representative(self, value: object) -> object:
        """One object for all that stand for the same real array, so that `is` needs no hook."""
        if (found := self.origin(original := self.original(value))) is None:
            return value
        self.note_compared(original)
        return self._representatives.setdefault(id(found[1]), value)

    def pin(self, value: object) -> object:
        """The real object, on whose identity the function relies."""
        if id(value) in self.arguments:
            source, real, _ = self.arguments[id(value)]
            self.pinned(source, real)
            return real
        if (holder := self.holders.get(id(value))) is None:
            return self.original(value)
        if holder not in self._pinned:
            self._pinned.add(holder)
            self.pinned(holder.source, holder.real)
        return holder.real

    def key_of(self, key: object) -> object:
        """A key of a dict from outside, as a guard or a replay can look it up."""
        if type(key) in CONSTANTS:
            return id(self._pin_input(key)) if type(key) is int and key in self.inputs else key
        if type(key) is tuple:
            return tuple(map(self.key_of, key))
        if id(key) in self.inputs and type(key).__hash__ is not None:
            return self._pin_input(id(key))
        key = self.capture.key(key)
        is_record = not (isinstance(key, tuple) or inherits(key, "__hash__"))
        if is_record and self.origin(key) is None and (parts := take_apart(key)) is not None:
            write_back(key, parts[0], *map(self.key_of, parts[1]))  # it outlives the trace
        return self.capture.plain(self.pin(key))

    def _pin_input(self, stand_in: int) -> object:
        source, real = self.inputs[stand_in]
        self.pinned(source, real)
        return real

    def spell_item(self, text: str, key: object) -> str:
        if (holder := self.holders.get(id(key))) is not None:
            return f"{text}[{holder.source.text}]"
        return f"{text}[{key!r:.200}]" if _is_value(key) else f"{text}[<{type(key).__name__}>]"

    def stores(self) -> list[Store]:
        for holder in list(self._written):
            holder.take_over_changes()
        holders = sorted(self._written, key=lambda each: each.comes_last)
        return [store for holder in holders for store in holder.stores()]

    def journalled(self) -> list[object]:
        held = [value for holder in self._written for value in holder.journalled()]
        return held + self._shared_arguments

    def filled_places(self) -> set[Source]:
        filled = (each for each in self._written if isinstance(each, Entries) and each.stores())
        return {place for each in filled for place in each.filled_places()}

    def expect_distinct(self, stores: Sequence[Store], changed_arguments: set[type]) -> None:
        """Guards that paths lead to different objects, wherever the function could notice."""
        if self.may_compare_any:
            for each in self.holders.values():
                self.note_compared(each.real)
            for _, each, _ in self.arguments.values():
                self.note_compared(each)
        self._expect_distinct(list(self._compared.values()))
        written: defaultdict[type, set[object]] = defaultdict(
            set, {x: set() for x in changed_arguments}
        )
        for _, holder, args in stores:
            written[type(holder.real)].update(args[:1] if isinstance(holder, Entries) else ())
        holders = dict.fromkeys((*self.holders.values(), *self._written)) if written else ()
        for cls, keys in written.items():
            sources = {
                id(each.real): each.source
                for each in holders
                if type(each.real) is cls and (cls in changed_arguments or _may_see(each, keys))
            }
            passed = {id(x): path for path, x, _ in self.arguments.values() if type(x) is cls}
            if cls is dict:  # an argument may be the object whose attribute was set
                passed |= {
                    id(instance_dict(x)): Source("vars", path, None, f"vars({path.text})")
                    for path, x, _ in self.arguments.values()
                    if type(x).__dictoffset__
                }
            self._expect_distinct([*sources.values(), *passed.values()])

    def _expect_distinct(self, sources: list[Source]) -> None:
        if len(sources) > 1 and any(each.kind != "object" for each in sources):
            self.expect("distinct", sources[0], sources[1:])


def _viewed(view: object) -> object:
    return gc.get_referents(view)[0]


def _may_see(holder: Holder, keys: set[object]) -> bool:
    if not isinstance(holder, Entries) or holder.copy is not None or holder.source.kind != "vars":
        return True
    return not keys.isdisjoint(holder.values)


def _is_value(value: object) -> bool:
    """Whether it is a library's immutable object, such as a dtype or a path."""
    kind = type(value)
    has_equality = not inherits(value, "__eq__") and kind.__hash__ is not None
    is_stateful = isinstance(value, (threading.local, Mapping, memoryview)) or callable(value)
    return has_equality and not is_stateful and not owner_of(kind.__module__).is_program
