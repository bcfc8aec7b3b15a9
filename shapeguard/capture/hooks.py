"""What rewritten code calls.

A thread that captures has its own hooks, which `session` installs. The ones here mean what the
original syntax does, and serve a rewritten function that outlives its trace or is called by another
thread.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import operator
import sys
import threading
from collections.abc import Callable, Container, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

from shapeguard import _C

if TYPE_CHECKING:
    from shapeguard.capture.control import Control
    from shapeguard.capture.session import Capture

T = TypeVar("T")

_ARITHMETIC = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "MatMult": "matmul",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
}
_MIRRORED = {"Eq": "eq eq", "NotEq": "ne ne", "Lt": "lt gt", "LtE": "le ge", "Gt": "gt lt"}
_MIRRORED |= {"GtE": "ge le"}
# By the name of the syntax: the special method of the first operand, then that of the second.
SPECIAL_METHODS: dict[str, tuple[str, ...]] = {
    **{syntax: (f"__{name}__", f"__r{name}__") for syntax, name in _ARITHMETIC.items()},
    **{f"In{syntax}": (f"__i{name}__",) for syntax, name in _ARITHMETIC.items()},
    **{syntax: tuple(f"__{x}__" for x in names.split()) for syntax, names in _MIRRORED.items()},
    "USub": ("__neg__",),
    "UAdd": ("__pos__",),
    "Invert": ("__invert__",),
    "Not": ("__invert__",),
}
OPERATIONS: dict[str, Callable[..., object]] = {
    syntax: getattr(operator, names[0]) for syntax, names in SPECIAL_METHODS.items()
}
CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


_APPLYING = frozenset(id(OPERATIONS[syntax]) for syntax in _ARITHMETIC)


def seeing_temporaries(function: object, call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, which stands for `function`. An operator must learn what else holds its operands."""
    return _C.OperatorCall(call) if id(function) in _APPLYING else call


class Target:
    """Rewritten code subscripts this to load, store or delete an attribute, item or variable."""

    __slots__ = ("_delete", "_holder", "_load", "_store")

    def __init__(self, holder: object, *actions: Callable[..., object]) -> None:
        self._holder = holder
        self._load, self._store, self._delete = actions

    def __getitem__(self, key: object) -> object:
        return self._load(self._holder, key)

    def __setitem__(self, key: object, value: object) -> None:
        self._store(self._holder, key, value)

    def __delitem__(self, key: object) -> None:
        self._delete(self._holder, key)


def calling_globals() -> dict[str, Any]:
    """The globals of the rewritten function that called the running hook."""
    return sys._getframe(2).f_globals


def undefined(name: str) -> NameError:
    return NameError(f"name {name!r} is not defined", name=name)


def _first(value: object, *others: object) -> Any:
    return value


class Hooks(threading.local):
    capture: Capture | None = None
    control: Control

    # With no trace, these hooks return their first argument unchanged.
    callee = library_callee = iterate = unpack = mapping = context = staticmethod(_first)
    truth = library_truth = validated = library_validated = unless = staticmethod(_first)
    box = library_box = unbox = key = operand = subject = catches = raised = staticmethod(_first)
    distinct = repeating = counting = counted = items = assigned = staticmethod(_first)

    attribute = staticmethod(getattr)
    item = staticmethod(operator.getitem)
    same = staticmethod(operator.is_)
    suspended = staticmethod(contextlib.nullcontext)
    slice = staticmethod(slice)
    globals = staticmethod(globals)

    def load(self, name: str) -> object:
        for namespace in (calling_globals(), vars(builtins)):
            if name in namespace:
                return namespace[name]
        raise undefined(name)

    def cell(self, read: Callable[[], T]) -> T:
        return read()

    def variable(self, read: Any) -> Target:
        return self.attributes(read.__closure__[0])

    def attributes(self, holder: object) -> Target:
        return Target(holder, getattr, setattr, delattr)

    def put(self, value: T, target: MutableMapping[object, object], key: object) -> T:
        target[key] = value
        return value

    def current(
        self, target: MutableMapping[object, object], key: object
    ) -> tuple[object, object, object]:
        """With `update`, an augmented assignment. The old value is read before the operand."""
        return target, key, self.counted(target[self.counting(key)])

    def update(self, current: tuple[Any, Any, Any], name: str, operand: object) -> None:
        target, key, old = current
        target[key] = self.binary(name, old, operand)

    def binary(self, name: str, left: object, right: object) -> object:
        return OPERATIONS[name](left, right)

    def unary(self, name: str, operand: object) -> object:
        return OPERATIONS[name](operand)

    def inverted(self, operand: Any, callee: Callable[[], object]) -> object:
        return ~operand

    def contains(self, value: object, container: Container[object]) -> bool:
        return value in container

    def listed(self, function: Callable[[object], T], value: object) -> T:
        return function(value)

    def field(self, value: object, conversion: int, spec: str) -> str:
        return format(CONVERSIONS[conversion](value) if conversion in CONVERSIONS else value, spec)

    def joined(self, *parts: str) -> str:
        return "".join(parts)

    def imported(self, module_name: str, name: str) -> object:
        module = importlib.import_module(module_name, calling_globals().get("__package__"))
        return self.attribute(module, name)

    def defining(self, name: str) -> Callable[[type], type]:
        return _first


hooks = Hooks()
