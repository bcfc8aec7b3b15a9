"""Operators, subscripts and truth, for operands that need more than Python's own treatment."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable
from enum import EnumType
from numbers import Number
from pathlib import PurePath
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from shapeguard import _C
from shapeguard.capture import texts
from shapeguard.capture.holders import CONSTANTS, Entries, Items
from shapeguard.capture.hooks import OPERATIONS, SPECIAL_METHODS
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.capture.unrepeatable import Unrepeatable, call_pure
from shapeguard.containers import inherits
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.missing import MISSING

if TYPE_CHECKING:
    from shapeguard.capture.library import Library
    from shapeguard.capture.session import Capture
    from shapeguard.inputs import Condition

RAISES = "the code here raises for these values"
UNTRACED_PATH = "a library takes a path for this size that was not traced"
_PLAIN_EQUALITIES = (object.__eq__, str.__eq__, int.__eq__)
_SEQUENCES = (tuple, list)
_KEYS: type = type({}.keys())

binary: Callable[[Capture, str, object, object], object] = _C.Capture.binary
item: Callable[[Capture, Any, Any], object] = _C.Capture.item
truth: Callable[[Capture, object], bool] = _C.Capture.truth


def mixed_binary(capture: Capture, name: str, left: object, right: object) -> object:
    """`binary`, for `%` on text and for operands that the first library does not own."""
    left_class, right_class = type(left), type(right)
    if (
        isinstance(left, str)
        and name in ("Add", "InAdd", "Mod", "InMod")
        and (name.endswith("Mod") or isinstance(right, str))
    ):
        return texts.combined(capture, name.removeprefix("In"), left, right)
    if right_class is texts.Text and isinstance(left, PurePath):
        return call_pure(capture, OPERATIONS[name], left, right)
    if left_class is Unrepeatable or right_class is Unrepeatable:
        first: Any = left if left_class is Unrepeatable else right
        if left is right and name in ("Eq", "NotEq"):  # as a token is compared with itself
            return OPERATIONS[name](first._sample, first._sample)
        return first._derived(OPERATIONS[name.removeprefix("In")], left, right)
    if (
        name.startswith("In")
        and name != "Invert"
        and (result := _in_place(capture, name, left, right)) is not NotImplemented
    ):
        return result
    if name == "Eq" and left_class is right_class and _compares_in_c(capture, left_class):
        return left == right
    if capture.is_followed(left_class) or capture.is_followed(right_class):
        result = _by_special_methods(capture, name, left, right)
        if result is not NotImplemented:
            return result
    # Joining and repeating sequences looks into none of their items.
    is_shallow = name.endswith(("Add", "Mult")) and not (
        capture.is_array(left) or capture.is_array(right)
    )
    is_shallow = is_shallow and not (hasattr(left_class, "dtype") or hasattr(right_class, "dtype"))
    expose = capture.contents_of if is_shallow else capture.operand
    left, right = expose(left), expose(right)
    for library in capture.libraries:
        if (operands := library.operands(left, right)) is not None:
            left, right = operands
            break
    return capture.presented(OPERATIONS[name](left, right))


def _compares_in_c(capture: Capture, cls: type) -> bool:
    """An enum's members are guarded by identity, and these look into nothing that can change."""
    is_enum = type(cls) is EnumType
    return is_enum and capture.outside.member(cls, "__eq__") in _PLAIN_EQUALITIES


def _in_place(capture: Capture, name: str, left: object, right: object) -> object:
    (method,) = SPECIAL_METHODS[name]
    member = capture.outside.member(type(left), method)
    if capture.follows(member):
        return capture.callee(member)(left, right)
    holder = capture.outside.holders.get(id(left))
    if (member is MISSING or not isinstance(holder, (Entries, Items))) and (
        type(left) is not list or name != "InAdd" or capture.is_array(right)
    ):
        return NotImplemented
    if name == "InAdd":
        capture.call_method(left, "extend", right)
    else:
        OPERATIONS[name](capture.contents_of(left), capture.contents_of(right))
    return left


def _by_special_methods(capture: Capture, name: str, left: object, right: object) -> object:
    """NotImplemented if neither operand has a method that is followed."""
    member = capture.outside.member
    forward, mirrored = SPECIAL_METHODS[name.removeprefix("In")]
    attempts = [(member(type(left), forward), left, right)]
    is_comparison = not mirrored.startswith("__r")
    if is_comparison or type(right) is not type(left):
        other = member(type(right), mirrored)
        overrides = is_comparison or other is not member(type(left), mirrored)
        comes_first = type(right) is not type(left) and isinstance(right, type(left)) and overrides
        attempts.insert(0 if comes_first else 1, (other, right, left))
    if not any(capture.follows(method) for method, _, _ in attempts):
        is_derived = name == "NotEq" and any(
            capture.follows(member(type(each), "__eq__")) for each in (left, right)
        )
        return (
            not truth(capture, binary(capture, "Eq", left, right)) if is_derived else NotImplemented
        )
    for method, first, second in attempts:
        if method is not MISSING:
            run = capture.callee(method) if capture.follows(method) else method
            if (result := run(first, second)) is not NotImplemented:
                return result
    if name in ("Eq", "NotEq"):
        return same(capture, left, right) == (name == "Eq")
    return NotImplemented  # Python then raises its own error


def unary(capture: Capture, name: str, operand: object) -> object:
    if name == "Invert" and type(symbol := capture.symbol(operand)) is _C.SymBool:
        return capture.presented(_C.sym_ite(symbol, -2, -1))  # Python inverts a bool as an int
    if (method := capture.special(operand, SPECIAL_METHODS[name][0])) is not None:
        return method()
    return OPERATIONS[name](capture.contents_of(operand))


def inverted(capture: Capture, operand: object, callee: Callable[[], object]) -> object:
    """`~` among a call's arguments. For a check, which can only raise, it means `not`."""
    is_logical = capture.eager_class(operand) is bool and _is_check(capture, callee())
    if is_logical and type(operand) is bool:
        return not operand
    return unary(capture, "Not" if is_logical else "Invert", operand)


def _is_check(capture: Capture, function: object) -> bool:
    checks = (_C.check, *(check for each in capture.libraries for check in each.checks))
    return any(function is each for each in checks)


def same(capture: Capture, a: Any, b: object) -> bool:
    """`a is b`."""
    classes = {type(capture.symbol(a)), type(capture.symbol(b))}
    if _C.SymBool in classes and classes <= {_C.SymBool, bool}:
        return bool(a) is bool(b)
    if a is not b and _C.SymInt in classes and classes <= {_C.SymInt, int}:
        return bool(a == b) and -5 <= a <= 256  # CPython has one object for each of these
    if not CONSTANTS.isdisjoint(classes):
        return a is b
    outside = capture.outside
    a, b = outside.original(a), outside.original(b)
    capture.note_identity(a, b)
    if a is not b and (first := outside.origin(a)) and (second := outside.origin(b)):
        return first[1] is second[1]  # an argument may be an array from outside too
    if a is not b and (library := capture.library_of.get(type(a))) is not None:
        return (
            type(b) in library.arrays and type(a) in library.arrays and library.are_one_array(a, b)
        )
    return a is b


def subscript(capture: Capture, name: str, holder: object, key: object, *value: object) -> object:
    """`name` is the special method that reads, stores or deletes."""
    operation: Callable[..., object] = getattr(operator, name)
    if (library := capture.array_library(holder)) is not None:
        if type(key) not in capture.own_operands:
            key = _array_index(capture, library, key)
        return capture.call_library(library, operation, holder, key, *value)
    if type(key) is SymbolicRange:
        key = key.fixed()
    if type(holder) is Unrepeatable:
        return holder._derived(operation, holder, key, *value)
    if (method := capture.special(holder, name)) is not None:
        return method(key, *value)
    if id(holder) in capture.outside.holders:
        for each in capture.libraries:
            if (index := each.subscript(holder)) is not None:
                return index(key)
        return capture.call_method(holder, name, key, *value)
    if isinstance(holder, dict):
        key = capture.key(key)
        if name == "__getitem__" and type(holder) is not dict and key not in holder:
            if (missing := capture.special(holder, "__missing__")) is not None:
                return missing(key)
            if isinstance(holder, defaultdict) and holder.default_factory is not None:
                return holder.setdefault(key, capture.callee(holder.default_factory)())
    elif isinstance(holder, _SEQUENCES):
        key = capture.exposed(key)
        if value and type(key) is slice:
            value = (capture.iterate(*value),)
    else:
        holder, key, *value = map(capture.exposed, (holder, key, *value))  # type: ignore[assignment]
    return operation(holder, key, *value)


def _array_index(capture: Capture, library: Library, key: object) -> object:
    """`x[range(n), labels]` needs no plain `n`."""
    if type(key) is tuple:
        return tuple([_array_index(capture, library, part) for part in key])
    return library.index_range(key.bounds) if type(key) is SymbolicRange else key


def listed(capture: Capture, function: object, value: object) -> object:
    """`list(value)` as an index."""
    if function is list and type(value) is SymbolicRange:
        return SymbolicRange(value.bounds, list)
    return capture.callee(function)(value)


def distinct(capture: Capture, items: object, outer: object, inner: object) -> object:
    """For `len(set(sizes))`: one item for each distinct size. Hashing a size would fix it."""
    if outer is not len or inner is not set or type(items) not in (list, tuple, GeneratorType):
        return items
    items = list(capture.iterate(items))
    sizes = list(map(capture.symbol, items))
    if not {int, _C.SymInt}.issuperset(map(type, sizes)) or _C.SymInt not in map(type, sizes):
        return items
    kept: list[object] = []
    for size in sizes:
        if not any(size == each for each in kept):
            kept.append(size)
    return range(len(kept))


def contains(capture: Capture, value: object, container: Any) -> bool:
    if type(container) is dict and type(value) is str:
        if (entries := capture.outside.holders.get(id(container))) is None:
            return value in container
        if type(entries) is Entries:
            return entries.get(value) is not MISSING
    if (method := capture.special(container, "__contains__")) is not None:
        return truth(capture, method(value))
    if isinstance(container, (dict, set, frozenset)) or isinstance(
        capture.outside.holders.get(id(container)), Entries
    ):
        if id(container) in capture.outside.holders:
            return bool(capture.call_method(container, "__contains__", value))
        return capture.key(value) in container
    if isinstance(container, _KEYS) and (inherits(value, "__hash__") or capture.is_array(value)):
        return any(same(capture, value, each) for each in capture.iterate(container))
    if not isinstance(container, _SEQUENCES) and capture.special(container, "__iter__") is None:
        return capture.exposed(value) in capture.exposed(container)
    for each in capture.iterate(container):
        if each is value or truth(capture, binary(capture, "Eq", each, value)):
            return True
    return False


def length(capture: Capture, value: object) -> Any:
    if (library := capture.array_library(value)) is not None:
        return capture.presented(library.length(value))
    if (method := capture.special(value, "__len__")) is not None:
        return method()
    if isinstance(holder := capture.outside.holders.get(id(value)), (Entries, Items)):
        return holder.size()
    if type(value) is SymbolicRange:
        return capture.presented(value.length())
    return len(capture.contents_of(value))


def truth_of_other(capture: Capture, value: object) -> bool:
    """`truth`, of anything but True, False and None."""
    if type(value) in capture.plain_classes:
        return bool(capture.symbol(value))
    if (method := capture.special(value, "__bool__")) is not None:
        return truth(capture, method())
    if hasattr(type(value), "__len__") and not hasattr(type(value), "__bool__"):
        return bool(capture.symbol(length(capture, value)) != 0)
    return bool(value)


def library_truth(capture: Capture, value: object) -> bool:
    """A library's paths for sizes 0 and 1 are no reason to refuse a trace."""
    if type(value) in capture.numbers and type(symbol := capture.symbol(value)) is _C.SymBool:
        return decided_by_library(symbol)
    return truth(capture, value)


def decided_by_library(condition: _C.SymBool) -> bool:
    """An unbacked size is required to take the path for larger sizes."""
    if _C.hint(condition) is not None or is_settled(condition):
        return bool(condition)
    answer = _C.guard_size_oblivious(condition)
    _C.require(condition if answer else _C.sym_not(condition), UNTRACED_PATH)
    return answer


def is_settled(condition: Condition) -> bool:
    return _C.statically_known_true(condition) or _C.statically_known_true(_C.sym_not(condition))


def validated(capture: Capture, value: object, passes: bool) -> bool:
    """The truth of a test whose other arm only raises. On an array, it is a runtime assert."""
    if (library := capture.array_library(value)) is None:
        return truth(capture, value)
    condition = library.condition(value)
    if type(condition) is bool or _C.hint(condition) is not None or is_settled(condition):
        return bool(condition)
    _C.check(condition if passes else _C.sym_not(condition), RAISES)
    return passes


def library_validated(capture: Capture, value: object, passes: bool) -> bool:
    """What a library checks of sizes is a requirement of its operation, and no branch."""
    condition = capture.symbol(value)
    if type(condition) is not _C.SymBool or is_settled(condition):
        return validated(capture, value, passes)
    wanted = condition if passes else _C.sym_not(condition)
    return passes == _C.require(wanted, "a library found an invalid argument")


class Box:
    """An operand of `and` or `or` whose truth takes a hook. The result is unboxed."""

    __slots__ = ("_truth", "value")

    def __init__(self, value: object, truth: bool) -> None:
        self.value, self._truth = value, truth

    def __bool__(self) -> bool:
        return self._truth


def box(capture: Capture, value: object) -> object:
    return value if type(value) in CONSTANTS else Box(value, truth(capture, value))


def library_box(capture: Capture, value: object) -> object:
    return value if type(value) in CONSTANTS else Box(value, library_truth(capture, value))


def unbox(capture: Capture, value: object) -> object:
    return value.value if type(value) is Box else value


def subject(capture: Capture, value: object, decides: bool, *named: object) -> object:
    """The subject of a `match`. `decides` says that one of its patterns is True or False."""
    if type(value) is tuple:
        return tuple(subject(capture, each, decides, *named) for each in value)
    if type(symbol := capture.symbol(value)) in SYMBOLIC_TYPES:
        return bool(symbol) if decides and type(symbol) is _C.SymBool else symbol
    opened = capture.operand(value, opens=True)
    # No hook sees a number that a pattern takes out of a container.
    asks_class = any(isinstance(each, type) and issubclass(each, Number) for each in named)
    return capture.plain(opened) if decides or asks_class else opened
