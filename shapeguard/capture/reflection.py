"""What stands in for the functions that ask about an object's class, members or identity."""

from __future__ import annotations

import abc
import dataclasses
import enum
import inspect
import types
import typing
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from shapeguard.capture import attributes, operators, sourceless
from shapeguard.capture.holders import Scratch
from shapeguard.graph.recorder import unsupported
from shapeguard.missing import MISSING
from shapeguard.ownership import PROJECT, owner_of, package_of

if TYPE_CHECKING:
    from shapeguard.capture.library import Function, Replacement
    from shapeguard.capture.session import Capture


def _isinstance(
    capture: Capture, real: Callable[..., object], value: object, classes: Any, /
) -> object:
    eager = capture.eager_class(value)
    for each in classes if type(classes) is tuple else (classes,):
        if type(each) is not type:
            capture.unasked.may_call(type(each))
        elif each.__base__ is eager:
            eager = capture.exact_class(value)
    if eager is type(value):
        holder = capture.outside.holders.get(id(value)) if _is_virtual(classes) else None
        if holder is None or holder.source.root.kind == "argument":
            return isinstance(value, classes)
        text = f"isinstance({holder.source.text}, {classes.__name__})"
        source = holder.source.apply(lambda real: isinstance(real, classes), text)
        return capture.outside.lift(source, isinstance(holder.real, classes))
    try:
        return isinstance(value, classes) or issubclass(eager, classes)
    except TypeError:  # a protocol with data members takes only instances
        return False


def _is_virtual(cls: object) -> bool:
    """Whether it is the program's abstract class or protocol, which an object may come to fit."""
    return isinstance(cls, abc.ABCMeta) and owner_of(cls.__module__) is PROJECT


def _issubclass(capture: Capture, real: Callable[..., object], cls: Any, classes: Any, /) -> object:
    if not _is_virtual(classes) or cls in capture.outside.new_classes:
        return issubclass(cls, classes)
    text = f"issubclass({cls.__name__}, {classes.__name__})"
    return capture.outside.query(text, issubclass, cls, classes)


def _callable(capture: Capture, real: Callable[..., object], value: object, /) -> bool:
    if not capture.is_followed(type(value)) or capture.is_array(value):
        return callable(value)
    return capture.outside.member(type(value), "__call__") is not MISSING


def _signature(
    capture: Capture, real: Callable[..., object], function: object, /, **options: object
) -> object:
    plain = capture.outside.original(getattr(function, "__func__", function))
    if type(plain) is types.FunctionType and id(plain) in capture.outside.holders:
        capture.outside.enter_function(plain)
    return real(function, **options)


def _unwrap(
    capture: Capture, real: Callable[..., object], func: object, **options: object
) -> object:
    found = capture.outside.holders.get(id(func))
    if found is None or options:
        return real(func, **options)
    return capture.outside.lift(
        found.source.apply(real, f"unwrap({found.source.text})"), real(func)
    )


def _type_hints(
    capture: Capture, real: Function, obj: object, /, *args: object, **kwargs: object
) -> object:
    outside = capture.outside
    if outside.holder_of(obj) is None:
        return real(obj, *args, **kwargs)
    ask = partial(real, outside.pin(obj), *args, **kwargs)
    return dict(outside.query(f"{real.__name__}()", lambda: tuple(ask().items())))


def _type(
    capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
) -> type:
    if len(args) == 1 and not kwargs:
        return capture.exact_class(*args)
    return _new_class(capture, real, *args, **kwargs)


def _new_class(capture: Capture, real: Function, /, *args: object, **kwargs: object) -> type:
    """Its maker names the module of its own caller, which is one of ours."""
    args = tuple(map(capture.contents_of, args))
    note = capture.defining(str(args[0]) if args else "")
    made: type = (
        real(*args, **kwargs) if real is type else capture.call_standard(real, *args, **kwargs)
    )
    if package_of(made.__module__) == "shapeguard":
        made.__module__ = dict.get(sourceless.calling_frame().f_globals, "__name__") or "__main__"
    return note(made)


def _dataclass(
    capture: Capture, real: Function, cls: type | None = None, /, **options: object
) -> object:
    """With `slots`, it gives another class."""
    if cls is None:
        return partial(real, **options)
    made = capture.call_standard(real, cls, **options)
    return made if made is cls else capture.defining(made.__name__)(made)


def _new_module(capture: Capture, real: Function, /, *args: object, **kwargs: object) -> object:
    made = capture.call_standard(real, *args, **kwargs)
    capture.outside.new_modules[id(made)] = made
    Scratch(capture.outside, f"vars({made.__name__})", vars(made))
    return made


def _getattr(
    capture: Capture, real: Callable[..., object], value: object, name: str, /, *default: object
) -> object:
    name = capture.key(name)
    if default and not _may_have_attribute(capture, value, name):
        return default[0]
    try:
        return attributes.load(capture, value, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _may_have_attribute(capture: Capture, value: object, name: str) -> bool:
    """False if only the stand-in has this attribute, and the real value would not."""
    if type(value) in capture.numbers:
        return hasattr(capture.eager_class(value), name)
    library = capture.library_of.get(type(value))
    return library is None or library.has_attribute(value, name)


def _hasattr(capture: Capture, real: Callable[..., object], value: object, name: str, /) -> bool:
    if type(value) in capture.numbers or type(value) in capture.library_of:
        return _may_have_attribute(capture, value, name)
    return _getattr(capture, real, value, name, MISSING) is not MISSING


def _dir(capture: Capture, real: Callable[..., object], /, *given: object) -> list[str]:
    if not given:
        return sorted(sourceless.calling_frame().f_locals)
    (value,), outside = given, capture.outside
    if (method := capture.special(value, "__dir__")) is not None:
        return sorted(capture.iterate(method()))
    cls = value if isinstance(value, type) else capture.eager_class(value)
    names = set(dir(cls) if cls is not value and cls is not type(value) else dir(value))
    owners = [each for each in cls.__mro__ if owner_of(each.__module__).is_program]
    holders = list(filter(None, map(outside.holder_of, (value, *owners))))
    for holder in holders:
        if type(holder.real).__dictoffset__ and holder.seen is holder.real:
            if any(map(holder.attributes.has_changed, holder.attributes.values)):
                raise unsupported(f"dir() would not see a change to {holder.source.text}")
            outside.expect("keys", holder.source.apply(vars), tuple(vars(holder.real)))
    return sorted(names)


def _members(
    capture: Capture, real: Callable[..., object], /, object: object, predicate: object = None
) -> list[object]:
    names = _dir(capture, dir, object)
    pairs = [(name, _getattr(capture, getattr, object, name, MISSING)) for name in names]
    passes = capture.callee(predicate or (lambda value: True))
    return [x for x in pairs if x[1] is not MISSING and operators.truth(capture, passes(x[1]))]


def _static_attribute(
    capture: Capture,
    real: Callable[..., object],
    /,
    obj: object,
    attr: str,
    *rest: object,
    **default: object,
) -> object:
    outside = capture.outside
    if (holder := outside.holder_of(obj)) is None:
        return real(obj, attr, *rest, **default)
    member = outside.member(obj if isinstance(obj, type) else type(obj), attr)
    has_own = type(obj).__dictoffset__ and not isinstance(obj, type)
    own = holder.attributes.get(attr) if has_own else MISSING
    found = member if own is MISSING or inspect.isdatadescriptor(member) else own
    return real(obj, attr, *rest, **default) if found is MISSING else found


def _setattr(
    capture: Capture, real: Callable[..., object], value: object, name: str, /, *new: object
) -> None:
    attributes.store(capture, value, capture.key(name), *new)


def _id(capture: Capture, real: Callable[..., object], value: object, /) -> int:
    capture.note_identity(value := capture.identical(value))
    return id(capture.outside.pin(value))


def _hash(capture: Capture, real: Callable[..., object], value: object, /) -> int:
    method = capture.special(value, "__hash__")
    return hash(capture.outside.key_of(value) if method is None else method())


REPLACEMENTS: dict[object, Replacement] = {
    **dict.fromkeys((setattr, delattr), _setattr),
    isinstance: _isinstance,
    issubclass: _issubclass,
    callable: _callable,
    inspect.signature: _signature,
    inspect.unwrap: _unwrap,
    **dict.fromkeys((typing.get_type_hints, inspect.get_annotations), _type_hints),
    type: _type,
    **dict.fromkeys((types.new_class, dataclasses.make_dataclass, typing.NamedTuple), _new_class),
    **dict.fromkeys((enum.Enum, enum.IntEnum, enum.StrEnum, enum.Flag, enum.IntFlag), _new_class),
    dataclasses.dataclass: _dataclass,
    types.ModuleType: _new_module,
    dir: _dir,
    inspect.getmembers: _members,
    inspect.getattr_static: _static_attribute,
    getattr: _getattr,
    hasattr: _hasattr,
    id: _id,
    hash: _hash,
    vars: lambda capture, real, *value: (
        attributes.load(capture, value[0], "__dict__")
        if value
        else sourceless.calling_frame().f_locals
    ),
}
