"""How each replay makes its own of the new objects that outlive a call, and are no containers."""

from __future__ import annotations

import abc
import copy
import dataclasses
import enum
import functools
import gc
import logging
import random
import re
import struct
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    NoneType,
    NotImplementedType,
)
from typing import Any, NamedTuple, NoReturn

import numpy as np

from shapeguard.capture import Capture
from shapeguard.capture.caches import CACHED_FUNCTION
from shapeguard.capture.holders import CONSTANTS, are_constants, slot_of
from shapeguard.capture.mentions import is_generated
from shapeguard.capture.sourceless import Globals
from shapeguard.capture.texts import Text
from shapeguard.capture.workers import other_thread_error
from shapeguard.containers import Layout, Leaf, inherits, rebuild, slots_of, take_apart
from shapeguard.errors import UnsupportedError
from shapeguard.graph.stores import remade_error, store_attribute
from shapeguard.missing import MISSING
from shapeguard.ops.operation import EVERY, describe
from shapeguard.ownership import OUTPUT, owner_of, package_of

# None of these can change, or else all calls get the same one.
_SHARED = (
    logging.Logger,
    CodeType,
    NoneType,
    NotImplementedType,
    type(...),
    re.Match,
    struct.Struct,
)
_RUNS_LATER = (Iterator, AsyncIterator, Awaitable)
# For each class: its constructor, and a test that an instance is still as new.
_BLANK: dict[type, tuple[Callable[[], object], Callable[[Any], bool]]] = {
    object: (object, bool),
    threading.Event: (threading.Event, lambda event: not event.is_set()),
    **{
        type(make()): (make, lambda lock: repr(lock).startswith("<unlocked"))
        for make in (threading.Lock, threading.RLock)
    },
}
# Their attributes are all that they hold, whatever those are.
_RECORDS = (dataclasses.Field, functools.cached_property, functools.partialmethod)
_NEEDED_FIRST = ("__module__", "__slots__", "__orig_bases__")
_DESCRIBING = ("__name__", "__qualname__", "__module__", "__doc__", "__type_params__")
_DEEPEST_PART = 4


class Recipe(NamedTuple):
    """A replay calls `maker(*args)`. It sets the attributes last, since they may lead back."""

    maker: Callable[..., object]
    args: tuple[object, ...] = ()
    attributes: Mapping[str, object] = MappingProxyType({})


class Maker(Leaf):
    """A constant of the graph, however it was made itself."""

    __slots__ = ("function",)

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function


def made_by(maker: Maker, *args: object) -> object:
    return maker.function(*args)


def rebuild_with(layout: Layout, cls: type, keys: list[object], *children: object) -> object:
    """`rebuild`, for a class or for keys that the replay has made."""
    layout = layout._replace(cls=cls, keys=None if layout.keys is None else tuple(keys))
    return rebuild(layout, *children)


describe(made_by, rebuild_with, aliases=EVERY)


def _new_function(
    code: CodeType, namespace: dict[str, object], texts: dict[str, object], *cells: CellType
) -> FunctionType:
    made = FunctionType(code, namespace, None, None, cells)
    for name, value in texts.items():
        setattr(made, name, copy.copy(value))
    return made


def _new_class(
    name: str, meta: Any, bases: tuple[type, ...], first: dict[str, object], rest: dict[str, object]
) -> type:
    """The members show what its metaclass and its bases have done, so those do not run again."""
    new = abc.ABCMeta.__new__ if issubclass(meta, abc.ABCMeta) else type.__new__
    if any(map(_notices_subclasses, bases)):
        quiet: Any = bases[0]
        while _notices_subclasses(quiet):
            quiet = quiet.__base__
        made: type = new(meta, name, (new(meta, name, (quiet,), {}),), first)
        store_attribute(made, "__bases__", bases)
    else:
        made = new(meta, name, bases, first)
    for key, value in rest.items():
        store_attribute(made, key, value)
    return made


def _notices_subclasses(cls: type) -> bool:
    """The hooks of `typing` only note a class's parameters."""
    bases = (each for each in cls.__mro__[:-1] if each.__module__ != "typing")
    return any("__init_subclass__" in vars(each) for each in bases)


def _new_partial(function: Callable[..., object], args: list[object], named: Any) -> object:
    return partial(function, *args, **named)


class Recipes:
    def __init__(self, capture: Capture) -> None:
        self._capture, self._outside = capture, capture.outside
        # By id. Each keeps its object alive.
        self._known: dict[int, tuple[object, Recipe | None]] = {}
        # The ids of the methods that `dataclass` has written for a new class, and of their cells.
        self.generated: set[int] = set()

    def of(self, value: object) -> Recipe | None:
        """None if every replay may give this very object."""
        if id(value) not in self._known:
            self._known[id(value)] = value, self._find(value)
        return self._known[id(value)][1]

    def is_new(self, value: object) -> bool:
        """Whether a replay gives another object, that is not equal to this one."""
        if type(value) in CONSTANTS or is_foreign_array(value):
            return False
        if isinstance(value, (tuple, frozenset)):
            return any(map(self.is_new, value))
        if not inherits(value, "__hash__") or self._outside.origin(value) is not None:
            return False
        return take_apart(value) is not None or self.of(value) is not None

    def _find(self, value: Any) -> Recipe | None:
        cls, outside = type(value), self._outside
        if cls in (FunctionType, CACHED_FUNCTION) and _is_importable(value):
            return None
        if cls is FunctionType:
            return _function(value)
        if isinstance(value, type):
            return self._class(value) if value in outside.new_classes else None
        if isinstance(value, ModuleType):
            return _module(value) if id(value) in outside.new_modules else None
        if isinstance(value, BaseException):
            return _error(value)
        if cls in outside.new_classes:
            _refuse(value)
        if self._is_method_in_c(value):
            return _made_by(getattr, value.__self__, value.__name__)
        if cls is weakref.ref:
            held = value()
            is_mutable = self.is_new(held) or not (
                isinstance(held, tuple) or take_apart(held) is None
            )
            is_tied = (is_mutable or not isinstance(held, Hashable)) and not outside.origin(held)
            return _refuse(value) if is_tied else None
        if cls is slice:
            return None
        if cls is frozenset:
            return _made_by(cls, list(value)) if self.is_new(value) else None
        recipe = _of_parts(value) or _of_opaque(value)
        if recipe is None and self._holds_something_new(value):
            _refuse(value)
        return recipe

    def _is_method_in_c(self, value: Any) -> bool:
        """A stand-in's methods stand for such ones too."""
        if type(value) not in (BuiltinMethodType, MethodWrapperType, MethodType):
            return False
        if type(owner := value.__self__) in self._capture.library_of:
            return True
        if type(value) is MethodType or isinstance(owner, (NoneType, ModuleType, type)):
            return False
        return hasattr(type(owner), value.__name__) and not self._capture.is_replaced(value)

    def _holds_something_new(self, value: object) -> bool:
        """Whether an object that cannot be taken apart, as `itemgetter(n)`, is tied to the call."""
        capture, level = self._capture, [value]
        for _ in range(_DEEPEST_PART):
            level = gc.get_referents(*(x for x in level if not self._is_lasting(x)))
            if any(
                capture.is_stand_in(each)
                or (isinstance(each, type) and each in self._outside.new_classes)
                for each in level
            ):
                return True
        return False

    def _is_lasting(self, value: object) -> bool:
        is_shared = isinstance(value, (*_SHARED, type, ModuleType, enum.Enum, Maker))
        return is_shared or id(value) in self._outside.holders or _is_importable(value)

    def _class(self, cls: type) -> Recipe:
        if isinstance(cls, enum.EnumType):
            _refuse(cls)
        rest = {
            name: each
            for name, each in vars(cls).items()
            if name != "_abc_impl" and not _is_own_slot(cls, each)
        }
        for each in rest.values():
            if type(each) is FunctionType and is_generated(each.__code__):
                self.generated |= {id(each), *map(id, each.__closure__ or ())}
        first = {name: rest.pop(name) for name in _NEEDED_FIRST if name in rest}
        parts = cls.__name__, type(cls), cls.__bases__, first | {"__qualname__": cls.__qualname__}
        try:
            _new_class(*parts, {})
        except TypeError:  # its bases cannot be set afterwards
            _refuse(cls)
        return _made_by(_new_class, *parts, rest)


def _made_by(maker: Callable[..., object], /, *args: object, **attributes: object) -> Recipe:
    return Recipe(made_by, (Maker(maker), *args), attributes)


def _refuse(value: object) -> NoReturn:
    cls = type(value)
    what = f"class {value.__name__}" if isinstance(value, type) else cls.__qualname__
    if isinstance(value, (threading.Thread, Executor, Future)):
        raise other_thread_error(f"a new {what} that outlasts the call")
    raise UnsupportedError(
        f"the result holds a new {what}, which no replay can make. Make it outside the function."
    )


def _is_importable(value: object) -> bool:
    found: object = sys.modules.get(getattr(value, "__module__", None) or "")
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return getattr(found, "__func__", found) is value


def _is_own_slot(cls: type, member: object) -> bool:
    is_slot = isinstance(member, (MemberDescriptorType, GetSetDescriptorType))
    # From Python 3.15 all classes share the descriptors of `__dict__` and `__weakref__`.
    return is_slot and getattr(member, "__objclass__", None) in (cls, object)


def _function(function: FunctionType) -> Recipe:
    # From Python 3.14 a function of its own works the annotations out.
    annotate = getattr(function, "__annotate__", None)
    names = _DESCRIBING if annotate else (*_DESCRIBING, "__annotations__")
    texts = {name: getattr(function, name) for name in names if hasattr(function, name)}
    held = {name: getattr(function, name) for name in ("__defaults__", "__kwdefaults__")}
    held = {name: each for name, each in (held | {"__annotate__": annotate}).items() if each}
    held |= {name: texts.pop(name) for name in list(texts) if type(texts[name]) is Text}
    namespace = function.__globals__
    namespace = namespace.real if type(namespace) is Globals else namespace
    maker = partial(_new_function, function.__code__, namespace, texts)
    return _made_by(maker, *function.__closure__ or (), **held, **vars(function))


def _module(module: ModuleType) -> Recipe:
    members = vars(module)
    if any(getattr(each, "__globals__", None) is members for each in members.values()):
        _refuse(module)  # its functions would keep the globals of the trace
    return _made_by(ModuleType, module.__name__, **members)


def _of_parts(value: Any) -> Recipe | None:
    """For the classes whose instances may hold anything."""
    cls = type(value)
    if cls is set or cls is bytearray:
        return Recipe(cls, (list(value),))
    if cls is CellType:
        contents = slot_of("cell_contents", value)
        return _made_by(cls) if contents is MISSING else _made_by(cls, cell_contents=contents)
    if cls is MethodType:
        return _made_by(cls, value.__func__, value.__self__)
    if cls is partial:
        parts = value.func, list(value.args), value.keywords
        return _made_by(_new_partial, *parts, **vars(value))
    if cls is property:
        return _made_by(cls, value.fget, value.fset, value.fdel, value.__doc__)
    if cls is staticmethod or cls is classmethod:
        return _made_by(cls, value.__func__)
    if cls is MappingProxyType:
        return _made_by(cls, gc.get_referents(value)[0])
    if cls is CACHED_FUNCTION:
        if value.cache_info().currsize:
            _refuse(value)
        maker = functools.lru_cache(**value.cache_parameters())
        held = {name: each for name, each in vars(value).items() if name != "cache_parameters"}
        return _made_by(maker, value.__wrapped__, **held)
    return None


def _error(error: BaseException) -> Recipe:
    """With the fields that its class keeps in C, as `errno`. Those of a group are read-only."""
    classes = (each for each in type(error).__mro__ if each is not BaseExceptionGroup)
    members = (pair for each in classes for pair in vars(each).items())
    names = [name for name, each in members if type(each) is MemberDescriptorType]
    fields = {name: getattr(error, name, None) for name in ("__cause__", "__context__", *names)}
    fields = {name: each for name, each in fields.items() if each is not None}
    return Recipe(remade_error, (type(error), error.args, dict(vars(error))), fields)


def is_foreign_array(value: object) -> bool:
    """An array of the library that this trace does not record."""
    # From NumPy 2.5 its scalars have this method too.
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.generic)


def _of_opaque(value: object) -> Recipe | None:
    cls, owner = type(value), owner_of(type(value).__module__)
    is_array = is_foreign_array(value)
    is_generator = hasattr(cls, "manual_seed")  # one of torch's
    if (
        is_array
        or is_generator
        or isinstance(value, _RUNS_LATER)
        or not isinstance(value, Hashable)
    ):
        _refuse(value)
    if not inherits(value, "__eq__") or isinstance(value, (*_SHARED, enum.Enum, Maker)):
        return None
    if _is_sentinel(value):
        return None
    if owner is OUTPUT or package_of(cls.__module__) in sys.stdlib_module_names:
        return _of_standard(value)
    if callable(value) or not (owner.is_program or cls.__module__.startswith("numpy.random")):
        return None
    with suppress(Exception):  # compiled code that knows how to copy itself
        return _made_by(partial(copy.deepcopy, copy.deepcopy(value)))
    return _refuse(value)


def _is_sentinel(value: object) -> bool:
    """A global of its class's module. A bare object may be one of any standard module."""
    names = sys.stdlib_module_names if type(value) is object else [type(value).__module__]
    homes = (getattr(sys.modules.get(name), "__dict__", {}) for name in names)
    return any(each is value for home in homes for each in list(home.values()))


def _of_standard(value: object) -> Recipe | None:
    cls = type(value)
    held = {name: slot_of(name, value) for name in slots_of(cls)}
    held |= vars(value) if cls.__dictoffset__ else {}
    if cls in _RECORDS:
        return _made_by(object.__new__, cls, **{k: x for k, x in held.items() if x is not MISSING})
    if not held and (callable(value) or hasattr(cls, "__get__")):  # compiled, and immutable
        return None
    if cls in _BLANK and _BLANK[cls][1](value):
        return _made_by(_BLANK[cls][0])
    is_flat = bool(held or cls.__dictoffset__) and are_constants(held.values())
    return (
        _made_by(partial(copy.copy, value)) if cls is random.Random or is_flat else _refuse(value)
    )
