"""Lifting: what the tracing thread sees in place of each object that the function reaches."""

from __future__ import annotations

import builtins
import random
import sys
from collections.abc import Callable
from functools import partial, singledispatch, wraps
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from shapeguard.adapters.numpy.operands import PLAIN_CLASS
from shapeguard.adapters.numpy.prediction import describe_real
from shapeguard.adapters.numpy.proxy import PROXIES, CapturedProxy, RandomProxy, running
from shapeguard.adapters.numpy.real_arrays import ARRAY_CLASSES, is_traceable
from shapeguard.adapters.numpy.rules.random import RANDOM_METAS
from shapeguard.adapters.numpy.surroundings import hidden, methods, rewriting, stubs, syntax
from shapeguard.adapters.numpy.surroundings.namespaces import LiftedGlobals, LiftedModule
from shapeguard.adapters.numpy.surroundings.ownership import is_users
from shapeguard.adapters.numpy.surroundings.state import OutsideState
from shapeguard.adapters.numpy.trace import Trace
from shapeguard.adapters.source_code import package_of
from shapeguard.containers import rebuild, take_apart, write_back

_ATOMS = frozenset((type(None), bool, int, float, complex, str, bytes, range, *PROXIES))
_INTERCEPTED_STDLIB = ("builtins", "math", "warnings")
_SINGLE_DISPATCH = singledispatch(len).__code__  # type: ignore[attr-defined]
_THREADING = ("threading", "concurrent", "_thread")


class Surroundings:
    def __init__(self, trace: Trace, fn: Any) -> None:
        self.trace = trace
        self.state = OutsideState(trace)
        inner = fn.func if type(fn) is partial else fn
        self._own_package = package_of(getattr(inner, "__module__", None))
        self._lifted: dict[int, tuple[Any, Any]] = {}
        self._hidden: set[int] = set()
        self._searched: dict[int, Any] = {}
        self._globals: dict[int, LiftedGlobals] = {}
        self._diverted: dict[type, bool] = {}
        self._unfinished: list[Callable[[], Any]] = []
        self.builtins = {**vars(builtins), "__import__": self._import, rewriting.HOOKS: syntax}

    def close(self) -> None:
        for cls, diverted in self._diverted.items():
            if diverted:
                methods.release(cls)
        self._lifted.clear()
        self._searched.clear()
        self.state.originals.clear()

    def is_users(self, module_name: Any) -> bool:
        return is_users(str(module_name), self._own_package)

    def lift(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if (known := self._lifted.get(id(value))) is not None:
            return known[1]
        lifted = self._lift(value)
        # Filled in afterwards, so that cycles and long chains need no recursion.
        while self._unfinished:
            self._unfinished.pop()()
        return lifted

    def _lift(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) not in self._lifted:
            lifted = self._lift_leaf(value)
            if lifted is value and self._holds_something_to_lift(value):
                lifted = self._copy(value)
            self._remember(value, lifted)
        return self._lifted[id(value)][1]

    def _remember(self, value: Any, lifted: Any) -> None:
        self._lifted[id(value)] = value, lifted
        if lifted is not value:
            self._lifted[id(lifted)] = lifted, lifted
            self.state.originals[id(lifted)] = value

    def _lift_leaf(self, value: Any) -> Any:
        cls = type(value)
        if cls in ARRAY_CLASSES:
            if not is_traceable(value.dtype):
                return value
            meta = describe_real(value)
            meta.cls = cls
            return CapturedProxy(self.trace, value, self.trace.interned(meta))
        if cls in RANDOM_METAS:
            return RandomProxy.capturing(self.trace, value, RANDOM_METAS[cls])
        if cls is random.Random:
            self.trace.draws.watch(value)
        if issubclass(cls, type):
            self._divert(value)
            return value
        if issubclass(cls, ModuleType):
            return self._lift_module(value)
        if (stub := stubs.stub_for(value)) is not None:
            return stub
        if cls is FunctionType:
            return self._lift_function(value)
        if cls is partial:
            return partial(
                self._lift(value.func), *self.lift(value.args), **self.lift(value.keywords)
            )
        owner = (
            getattr(value, "__self__", None) if callable(value) and not cls.__dictoffset__ else None
        )
        if cls is MethodType and type(owner) not in RANDOM_METAS:
            return MethodType(self._lift(value.__func__), self._lift(owner))
        if type(owner) in RANDOM_METAS or type(owner) in ARRAY_CLASSES:
            return getattr(self._lift(owner), value.__name__)
        self._divert(cls)
        return value

    def _lift_module(self, module: ModuleType) -> Any:
        name = module.__name__
        self.trace.recorder.met_other_threads |= package_of(name) in _THREADING
        if self.is_users(name):
            return LiftedModule(self, module, True)
        package = package_of(name)
        skipped = package in sys.stdlib_module_names or package in ("shapeguard", "torch")
        return (
            module
            if skipped and name not in _INTERCEPTED_STDLIB
            else LiftedModule(self, module, False)
        )

    def _lift_function(self, function: FunctionType) -> Any:
        code, namespace = function.__code__, function.__globals__
        if type(namespace) is LiftedGlobals and namespace.surroundings is self:
            return function
        if type(namespace) is LiftedGlobals:
            namespace = namespace.real
        if self.is_users(namespace.get("__name__")):
            if id(namespace) not in self._globals:
                self._globals[id(namespace)] = LiftedGlobals(self, namespace)
            namespace = self._globals[id(namespace)]
            code = rewriting.rewritten(code)
        elif not hasattr(function, "__wrapped__"):
            return function  # a decorator's wrapper is kept only for the function in its closure
        elif code is _SINGLE_DISPATCH:
            return self._lift_generic(function)
        cells = tuple(map(self._lift_cell, function.__closure__ or ()))
        twin = FunctionType(code, namespace, function.__name__, None, cells)
        for name in ("__qualname__", "__module__", "__doc__"):
            setattr(twin, name, getattr(function, name))
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            self._unfinished.append(partial(self._lift_attribute, function, twin, name))
        return twin

    def _lift_generic(self, generic: Any) -> Any:
        @wraps(generic)
        def dispatch(first: Any, /, *args: Any, **kwargs: Any) -> Any:
            chosen = generic.dispatch(PLAIN_CLASS.get(type(first)) or first.__class__)
            return self.lift(chosen)(first, *args, **kwargs)

        return dispatch

    def _lift_attribute(self, source: Any, twin: Any, name: str) -> None:
        setattr(twin, name, self._lift(getattr(source, name)))

    def _lift_cell(self, cell: CellType) -> CellType:
        if id(cell) not in self._lifted:
            try:
                contents = cell.cell_contents
            except ValueError:
                return cell
            if type(contents) in _ATOMS or issubclass(type(contents), type):
                twin = cell
                self._unfinished.append(partial(self._lift, contents))
            else:
                twin = CellType(contents)
                self._unfinished.append(partial(self._lift_attribute, cell, twin, "cell_contents"))
            self._lifted[id(cell)] = cell, twin
            self.state.watch_cell(cell, twin)
        return self._lifted[id(cell)][1]  # type: ignore[no-any-return]

    def _parts(self, value: Any) -> Any:
        cls = type(value)
        ours = cls.__module__ in ("builtins", "collections", "types", "argparse")
        copyable = (ours or self.is_users(cls.__module__)) and not hasattr(cls, "__del__")
        return take_apart(value) if copyable else None

    def _holds_something_to_lift(self, root: Any) -> bool:
        """If not, all that it holds is remembered as lifting to itself."""
        inert: dict[int, tuple[Any, Any]] = {}
        pending = [root]
        while pending:
            value = pending.pop()
            if id(value) in inert:
                continue
            if type(value) is MethodType or type(value) is partial:
                return True  # lifting it now could lead back to the root
            if id(value) not in self._lifted and value is not root:
                leaf = self._lift_leaf(value)
                if leaf is not value:
                    self._remember(value, leaf)
            if id(value) in self._lifted:
                if self._lifted[id(value)][1] is not value:
                    return True
                continue
            parts = self._parts(value)
            inert[id(value)] = value, parts
            if parts is None:
                self._watch_hidden(value)
            else:
                pending += [child for child in parts[1] if type(child) not in _ATOMS]
        for value, parts in inert.values():
            self._lifted[id(value)] = value, value
            if parts is not None:
                self.state.watch(value, value, parts)
        return False

    def _watch_hidden(self, holder: Any) -> None:
        for generator in hidden.generators_in(holder, self._searched):
            self.trace.draws.watch(generator)
        for array in hidden.arrays_in(holder, self.is_users):
            if id(array) not in self._hidden:
                self._hidden.add(id(array))
                self.state.watch_hidden(array, type(holder))

    def _copy(self, value: Any) -> Any:
        layout, children = parts = self._parts(value)
        if isinstance(value, tuple):
            return rebuild(layout, *map(self._lift, children))
        copy = rebuild(layout, *children)

        def fill() -> None:
            keys = layout.keys and tuple(map(self._lift_key, layout.keys))
            write_back(copy, layout._replace(keys=keys), *map(self._lift, children))

        self._unfinished.append(fill)
        self.state.watch(value, copy, parts)
        return copy

    def _lift_key(self, key: Any) -> Any:
        hashing: Any = type(key).__hash__
        return self._lift(key) if hashing is object.__hash__ else key

    def _divert(self, cls: type) -> None:
        if cls not in self._diverted:
            for each in cls.__mro__:
                if each not in self._diverted:
                    self._diverted[each] = self.is_users(each.__module__) and methods.divert(each)
                    self.trace.recorder.met_other_threads |= (
                        package_of(each.__module__) in _THREADING
                    )
                    if self._diverted[each]:
                        self.state.watch_class(each)

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        module = builtins.__import__(*args, **kwargs)
        return self.lift(module) if running.trace is self.trace else module
