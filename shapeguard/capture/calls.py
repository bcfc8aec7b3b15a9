"""What is called in place of each callable.

A function that is followed gives way to a rewritten one with the same globals and cells. All other
code goes to `foreign_calls`.
"""

from __future__ import annotations

import operator
import threading
from collections import deque
from functools import partial
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import TYPE_CHECKING, Any

from shapeguard.capture import (
    attributes,
    caches,
    container_methods,
    sourceless,
    standard,
    texts,
)
from shapeguard.capture.foreign_calls import (
    Callback,
    PlainCallback,
    as_callback,
    call_standard,
    foreign,
)
from shapeguard.capture.holders import Entries, Items
from shapeguard.capture.library import BoundMethod, Function
from shapeguard.capture.rewriting import is_rewritten, rewritten
from shapeguard.capture.threads import WAITING
from shapeguard.containers import leaves
from shapeguard.missing import MISSING
from shapeguard.ownership import OUTPUT, PACKAGE, owner_of, package_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

_BOUND_IN_C = (BuiltinFunctionType, MethodWrapperType)
_NO_OWNER = (type(None), ModuleType)
_UNBOUND_IN_C = (MethodDescriptorType, WrapperDescriptorType)
_COLLECTIONS = (dict, list, set, frozenset, deque, tuple)
# These call the program's classes.
_CONSTRUCTING = (("dataclasses", "replace"), ("dataclasses", "_replace"))
_OURS = "shapeguard."


def callee(capture: Capture, function: object, by_program: bool = True) -> Function:
    return capture.callee(function) if by_program else capture.library_callee(function)


def _known(capture: Capture, by_program: bool) -> dict[int, tuple[object, Function, bool]]:
    return capture.callees if by_program else capture.library_callees


def resolve(capture: Capture, function: Any, by_program: bool) -> Function:
    """What to call in place of a function not yet in `callees`, which caches the answer."""
    kind = type(function)
    if kind is FunctionType:
        if id(function) not in capture.outside.holders and is_rewritten(function.__code__):
            return function  # type: ignore[no-any-return]
    elif kind in _BOUND_IN_C and type(function.__self__) not in _NO_OWNER:
        return _compiled_method(capture, function, by_program)
    elif not isinstance(function, (type, BuiltinFunctionType)):
        found = _replacement(capture, function, by_program)
        if found and any(kind in each.functions for each in capture.libraries):
            _known(capture, by_program)[id(function)] = function, found, False
        return found or _callable_object(capture, function, by_program)
    made = _replacement(capture, function, by_program) or _unreplaced(capture, function)
    _known(capture, by_program)[id(function)] = function, made, _is_a_packages(function)
    return callee(capture, function, by_program)


def _compiled_method(capture: Capture, method: BoundMethod, by_program: bool) -> Function:
    owner = type(value := method.__self__)
    if owner in _COLLECTIONS and method.__name__[0] != "_":
        holder = capture.outside.holders.get(id(value))
        return partial(container_methods.call, capture, method, holder)
    # No library replaces these.
    is_builtin = owner in _COLLECTIONS or owner is str or method.__name__ in standard.LOOKUPS
    if is_builtin or owner in capture.library_of:
        return _foreign_method(capture, method)
    return _replacement(capture, method, by_program) or _foreign_method(capture, method)


def _is_a_packages(function: Any) -> bool:
    is_function = type(function) is FunctionType
    return is_function and owner_of(dict.get(function.__globals__, "__name__")) is PACKAGE


def enter_package(
    capture: Capture, function: Function, /, *args: object, **kwargs: object
) -> object:
    """Call an installed package's function. With no traced argument, it computes for real."""
    given = (*args, *kwargs.values())
    before = capture.in_package, capture.is_concrete
    capture.in_package = capture.may_need_real_arrays = True
    capture.is_concrete = not any(
        type(each) in capture.numbers or capture.is_array(each)
        for found in (given, leaves(given))
        for each in found
    )
    try:
        return function(*args, **kwargs)
    finally:
        capture.in_package, capture.is_concrete = before


def _replacement(capture: Capture, function: object, by_program: bool) -> Function | None:
    for library in capture.libraries:
        if (found := library.replacement(function, by_program=by_program)) is not None:
            return found
    return standard.replacement(capture, function)


def _unreplaced(capture: Capture, function: Function) -> Function:
    if isinstance(function, type):
        return _class(capture, function)
    if type(function) is FunctionType:
        home = dict.get(function.__globals__, "__name__")
        if capture.follows(function) or (home, function.__name__) in _CONSTRUCTING:
            return followed(capture, function)
        if package_of(home) == "shapeguard" and "_shapeguard_contract" in vars(function):
            (cell,) = function.__closure__ or ()  # a method that only calls its checked function
            capture.outside.pin(function)
            return callee(capture, capture.outside.meet(cell.cell_contents))
        if package_of(home) in WAITING and function.__code__.co_varnames[:1] == ("self",):
            return partial(_as_method, capture, function)
        return foreign(capture, _with_followed_cells(capture, function), home)
    return foreign(capture, function, function.__module__)


def _as_method(
    capture: Capture, function: Function, value: object, /, *args: object, **kwargs: object
) -> object:
    """`Thread.start(thread)` means what `thread.start()` does."""
    return _foreign_method(capture, MethodType(function, value))(*args, **kwargs)


def followed(capture: Capture, function: FunctionType) -> Function:
    """A rewritten copy of it, whatever a library would call in its place."""
    namespace, code, outside = function.__globals__, function.__code__, capture.outside
    if type(namespace) is sourceless.Globals:
        return partial(sourceless.call_own, capture, function)
    owner = owner_of(namespace.get("__name__"))
    holder = outside.enter_function(function)
    if holder._slots is not None and holder.slots.has_changed("__code__"):
        code = holder.slots.get("__code__")
    defaults, keywords = function.__defaults__, function.__kwdefaults__
    if defaults and not capture.inert.issuperset(map(type, defaults)):
        defaults = outside.lift(holder.source.attribute("__defaults__"), defaults)
    if keywords:
        keywords = capture.contents_of(
            outside.lift(holder.source.attribute("__kwdefaults__"), keywords)
        )
    if not is_rewritten(code):
        reports = owner.is_program and capture.observer is not None
        if (
            made := rewritten(
                code,
                namespace,
                owner,
                reports_assignments=reports,
                rewriter=capture.control.rewriter,
            )
        ) is None:
            return partial(sourceless.call, capture, function, code, defaults, keywords)
        code = made
    clone = FunctionType(code, namespace, function.__name__, defaults, function.__closure__)
    clone.__kwdefaults__, clone.__qualname__ = keywords, function.__qualname__
    vars(clone).update(vars(function))
    outside.originals[id(clone)] = clone, function
    return clone


def _with_followed_cells(capture: Capture, wrapper: FunctionType) -> Function:
    """A library's decorator runs as it is, around a function that is followed."""
    inner = vars(wrapper).get("__wrapped__")
    if inner is None or not wrapper.__closure__:
        return wrapper
    cell_class = type(wrapper.__closure__[0])
    cells = [
        cell_class(as_callback(capture, inner)) if _holds(cell, inner) else cell
        for cell in wrapper.__closure__
    ]
    capture.outside.pin(wrapper)
    clone = FunctionType(
        wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, tuple(cells)
    )
    clone.__kwdefaults__ = wrapper.__kwdefaults__
    return clone


def _holds(cell: CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:
        return False


def bound_method(capture: Capture, method: MethodType, by_program: bool) -> Function:
    function = method.__func__
    owner = type(method.__self__)
    if owner in capture.library_of and str(getattr(function, "__module__", "")).startswith(_OURS):
        return _foreign_method(capture, method)  # a stand-in's own
    known = _known(capture, by_program).get(id(function))
    is_followed = capture.follows(function)
    if not (known and is_followed) and (found := _replacement(capture, method, by_program)):
        return found
    is_wrapper = hasattr(function, "__wrapped__") or not hasattr(function, "__code__")
    if is_followed or is_wrapper or _replacement(capture, function, by_program):
        return MethodType(callee(capture, function, by_program), method.__self__)
    return _foreign_method(capture, method)


def _foreign_method(capture: Capture, method: BoundMethod) -> Function:
    value = method.__self__
    cls = type(value)
    if found := capture.array_method(method, value) or standard.method_replacement(capture, method):
        return found
    if issubclass(cls, str):
        return partial(texts.call_method, capture, method)
    holder = capture.outside.holders.get(id(value))
    if isinstance(holder, (Entries, Items)) or issubclass(cls, _COLLECTIONS):
        return partial(container_methods.call, capture, method, holder)
    function = getattr(method, "__func__", None)
    home = getattr(function or (value if issubclass(cls, type) else cls), "__module__", None)
    if (
        holder is not None
        and function is not None
        and not issubclass(cls, (type, ModuleType))
        and owner_of(home) is not OUTPUT
        and package_of(home) != "shapeguard"
    ):
        method = MethodType(function, capture.exposed(value))
    home = home if function or not capture.is_followed(cls) else "builtins"
    return capture.unasked.on(value, foreign(capture, method, home))


def _callable_object(capture: Capture, function: Any, by_program: bool) -> Function:
    """A callable that is neither a function, a method nor a class."""
    kind, outside = type(function), capture.outside
    if kind in _UNBOUND_IN_C:
        return lambda first, /, *args, **kwargs: callee(
            capture, function.__get__(first, type(first)), by_program
        )(*args, **kwargs)
    if kind is sourceless.View or kind is Callback or kind is PlainCallback:
        return callee(capture, kind.target(function), by_program)
    if kind is partial:
        inner, first, named = (
            attributes.load(capture, function, x) for x in ("func", "args", "keywords")
        )
        return partial(callee(capture, inner, by_program), *first, **capture.contents_of(named))
    if kind is caches.CACHED_FUNCTION:
        return partial(caches.call, capture, function)
    if kind is staticmethod:
        return callee(capture, function.__func__, by_program)
    call = outside.member(kind, "__call__")
    if call is MISSING:
        return function  # type: ignore[no-any-return]
    if capture.follows(call) or (
        capture.is_followed(kind)
        and not hasattr(call, "__objclass__")
        and type(call) is not FunctionType
    ):
        return capture.library_callee(attributes.bind(capture, call, function, kind))
    home = getattr(call, "__module__", None) or getattr(function, "__module__", kind.__module__)
    if kind.__name__ == "fortran":  # f2py's class has no module, and so seems built in
        home = "f2py"
    if package_of(kind.__module__) == "shapeguard":
        outside.pin(function)
        if (inner := getattr(function, "__dict__", {}).get("__wrapped__")) is None:
            return function  # type: ignore[no-any-return]
        # A cache or a watch adds nothing to a trace, and a contract says how it is called.
        run = callee(capture, outside.meet(inner) if id(function) in outside.holders else inner)
        return partial(function._call_checked, run) if hasattr(kind, "_call_checked") else run
    is_opened = owner_of(home) is not OUTPUT and not hasattr(function, "__name__")
    outside.pin(function)
    run = foreign(capture, capture.exposed(function) if is_opened else function, home)
    return capture.unasked.on(function, run)


def _class(capture: Capture, cls: type) -> Function:
    capture.threads.workers.has_own_local |= issubclass(cls, threading.local)
    call = capture.outside.member(type(cls), "__call__")
    if capture.follows(call):
        return MethodType(capture.library_callee(call), cls)
    if type(call) is not FunctionType and capture.is_followed(cls):
        return partial(construct, capture, cls)
    if issubclass(cls, BaseException):
        return cls
    if capture.is_followed(cls):  # an enum, whose metaclass makes the call
        return partial(call_standard, capture, operator.call, cls)
    return foreign(capture, cls, cls.__module__)


def construct(capture: Capture, cls: type, /, *args: object, **kwargs: object) -> object:
    """`type.__call__`."""
    member = capture.outside.member
    if hasattr(cls, "__del__"):
        capture.unasked.may_finalise(cls)
    new = member(cls, "__new__")
    new = getattr(new, "__func__", new)
    if capture.follows(new):
        made = capture.library_callee(new)(cls, *args, **kwargs)
    elif issubclass(cls, (tuple, frozenset)) and args:
        made = new(cls, capture.iterate(args[0]), *args[1:], **kwargs)
    else:
        made = new(
            cls, *(capture.plain(args) if issubclass(cls, (int, float, str)) else args), **kwargs
        )
    if isinstance(made, cls):
        initialise = attributes.bind(capture, member(type(made), "__init__"), made, type(made))
        capture.library_callee(initialise)(*args, **kwargs)
    return made
