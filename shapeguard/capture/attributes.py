"""Stores of attributes, and the steps of a lookup that `_C.Capture.attribute` leaves to Python."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable
from types import (
    CellType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any

from shapeguard import _C
from shapeguard.capture.holders import Holder, own_dict
from shapeguard.graph.recorder import unsupported
from shapeguard.missing import MISSING
from shapeguard.ownership import ARRAYS, OUTPUT, PROJECT, owner_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

load: Callable[[Capture, Any, str], Any] = _C.Capture.attribute


def of_weak_proxy(capture: Capture, proxy: Any, name: str) -> object:
    return capture.attribute(capture.outside.meet(proxy.__repr__.__self__), name)


def own_attribute(capture: Capture, value: object, name: str) -> object:
    """The instance attribute of an object that was made during the call, or MISSING."""
    return own_dict(value).get(name, MISSING)


def by_fallback(
    capture: Capture, fallback: object, value: object, name: str, holder: Holder | None
) -> object:
    """`fallback` is its class's `__getattr__`, or MISSING."""
    if name == "__dict__" and isinstance(value, threading.local):  # it has no descriptor for it
        return value.__dict__ if holder is None else holder.attributes.real
    if fallback is MISSING:
        raise absent(value, name)
    if holder is not None and not (capture.follows(fallback) or _is_borrowed(fallback)):
        return asked_each_time(capture, holder, name)
    return capture.library_callee(fallback)(value, name)


def _is_borrowed(method: object) -> bool:
    """Whether it is a method of dict, as in `__setattr__ = dict.__setitem__`."""
    return getattr(method, "__objclass__", None) is dict


def absent(value: object, name: str) -> AttributeError:
    what = f"{type(value).__name__!r} object"
    if isinstance(value, type):
        what = f"type object {value.__name__!r}"
    return AttributeError(f"{what} has no attribute {name!r}", name=name, obj=value)


def of_new_object(capture: Capture, value: object, name: str) -> object:
    if name == "__class__":
        return capture.eager_class(value)
    if type(value) is FrameType and name in ("f_globals", "f_locals"):
        return _variables(capture, value, name)
    if type(value) is not super or value.__self_class__ is None:  # type: ignore[attr-defined]
        return getattr(value, name)
    after, owner, instance = value.__thisclass__, value.__self_class__, value.__self__  # type: ignore[attr-defined]
    order = owner.__mro__
    found = capture.outside.member_among(order[order.index(after) + 1 :], name)
    if found is MISSING:
        return getattr(value, name)
    return bind(capture, found, MISSING if instance is owner else instance, owner)


def _variables(capture: Capture, frame: FrameType, name: str) -> object:
    found = getattr(frame, name)
    if found is frame.f_globals and type(found) is dict:
        return capture.outside.namespace(found).real
    if name == "f_locals" and frame in _callers_of_trace(capture):
        raise unsupported(
            "the variables of a function that called the traced one cannot be guarded"
        )
    return found


def _callers_of_trace(capture: Capture) -> list[FrameType]:
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    return frames[[each.f_code for each in frames].index(type(capture).run.__code__) :]


def of_module(capture: Capture, module: ModuleType, name: str) -> object:
    entries = capture.outside.namespace(vars(module))
    if name == "__dict__":
        return entries.real
    is_lazy = "__getattr__" in entries.real or hasattr(type(module), "__getattr__")
    if is_lazy and name not in entries.real and name not in entries.values:
        own = entries.real.get("__getattr__")
        if type(own) is FunctionType and owner_of(own.__module__) is PROJECT:
            return capture.callee(entries.get("__getattr__"))(name)
        with capture.suspended():  # it may import something, and keep that
            found = getattr(module, name)
        if name not in entries.real:
            return capture.outside.meet(found, f"{module.__name__}.{name}")
    if (found := entries.get(name)) is not MISSING:
        return found
    if entries.has_changed(name):
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    return getattr(module, name)


def asked_each_time(capture: Capture, holder: Holder, name: str) -> object:
    """Untraced code computes this attribute, so each check of the guards reads it again."""
    return capture.outside.lift(holder.source.attribute(name), getattr(holder.real, name))


def by_descriptor(
    capture: Capture, member: Any, value: object, name: str, holder: Holder | None
) -> object:
    if name == "__class__" and type(member) is not property:
        return type(value)
    getter = member.fget if type(member) is property else type(member).__get__
    if holder is None or capture.follows(getter):
        return bind(capture, member, value, type(value))
    if name == "__dict__":
        return holder.attributes.real if not isinstance(value, type) else holder.attributes.whole()
    if capture.is_array(value) or isinstance(value, type) or _is_left_alone(value):
        return getattr(holder.seen, name)  # the array's library records it, or it cannot change
    if type(getter) is FunctionType:
        return asked_each_time(capture, holder, name)
    return holder.slots.get(name)


def _is_left_alone(value: object) -> bool:
    has_state = isinstance(value, (threading.local, threading.Thread))
    return owner_of(type(value).__module__) is OUTPUT and not has_state


def bind(capture: Capture, member: Any, instance: object, owner: type) -> object:
    """`instance` is MISSING for a lookup on the class."""
    kind = type(member)
    if kind is FunctionType:
        return member if instance is MISSING else MethodType(member, instance)
    if kind is property and instance is not MISSING and member.fget is not None:
        return capture.callee(member.fget)(instance)
    if (get := getattr(kind, "__get__", None)) is None:
        return member
    get = capture.callee(get) if capture.follows(get) else get
    return get(member, None if instance is MISSING else instance, owner)


def store(capture: Capture, value: object, name: str, new: object = MISSING) -> None:
    """Set the attribute or, without `new`, delete it."""
    cls, given = type(value), () if new is MISSING else (new,)
    custom = capture.outside.member(cls, "__setattr__" if given else "__delattr__")
    if capture.follows(custom) or _is_borrowed(custom):
        capture.library_callee(custom)(value, name, *given)
    elif capture.outside.holder_of(value) is None and not capture.is_followed(cls):
        custom(value, name, *given)
    else:
        assign(capture, value, name, new)


def assign(capture: Capture, value: object, name: str, new: object = MISSING) -> None:
    """`__setattr__` and `__delattr__` as they are written in C."""
    outside, cls, given = capture.outside, type(value), () if new is MISSING else (new,)
    member, holder = outside.member(cls, name), outside.holder_of(value)
    setter = getattr(type(member), "__set__" if given else "__delete__", None)
    if type(member) is property and (accessor := member.fset if given else member.fdel):
        if capture.follows(accessor):
            capture.callee(accessor)(value, *given)
            return
    elif capture.follows(setter):
        capture.callee(setter)(member, value, *given)
        return
    if holder is None or _is_left_alone(value) or (setter and capture.is_array(value)):
        _assign_for_real(value if holder is None else holder.seen, name, *given)
    elif setter is not None:
        _assign_by_descriptor(capture, holder, member, name, new)
    elif given and not cls.__dictoffset__ and cls.__name__ == "fortran":
        setattr(value, name, new)  # f2py keeps a dict inside its compiled code
    elif not (cls.__dictoffset__ or issubclass(cls, threading.local)) or (
        not given and holder.attributes.get(name) is MISSING
    ):
        raise absent(value, name)
    elif issubclass(cls, type):
        outside.store_member(holder, name, new)
    elif issubclass(cls, ModuleType):
        if value is sys:
            capture.streams.note_store(name)
        outside.namespace(vars(value)).set(name, new)
    else:
        holder.attributes.set(name, new)


def _assign_for_real(value: Any, name: str, *given: object) -> None:
    base = next(each for each in type(value).__mro__ if not _has_python_setter(each))
    (base.__setattr__ if given else base.__delattr__)(value, name, *given)  # type: ignore[call-arg]


def _has_python_setter(cls: type) -> bool:
    return FunctionType in (type(cls.__setattr__), type(cls.__delattr__))


def _assign_by_descriptor(
    capture: Capture, holder: Holder, member: object, name: str, new: object
) -> None:
    if type(member) is MemberDescriptorType or type(holder.real) is CellType:
        (capture.outside.cell(holder.real) or holder.slots).set(name, new)
    elif type(holder.real) is FunctionType and name == "__code__":
        holder.slots.set(name, new)
        for known in (capture.callees, capture.library_callees):
            known.pop(id(holder.real), None)
    elif type(member) is property and (member.fdel if new is MISSING else member.fset) is None:
        _assign_for_real(holder.real, name, *([] if new is MISSING else [new]))  # it raises
    elif owner_of(type(member).__module__) is ARRAYS and hasattr(member, "setter"):
        capture.callee(member.setter)(new)  # one of torch's settings
    else:
        raise unsupported(f"assigning to {holder.source.text}.{name} cannot be replayed")
