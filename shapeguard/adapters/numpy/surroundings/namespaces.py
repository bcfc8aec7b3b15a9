"""Globals and modules that lift each name as it is looked up."""

from __future__ import annotations

import builtins
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard.adapters.numpy.draws import NUMPY_GENERATORS
from shapeguard.adapters.numpy.proxy import running
from shapeguard.adapters.numpy.surroundings.casts import cast_if_called

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.surroundings.lifting import Surroundings

_MISSING: Any = object()


class LiftedGlobals(dict[str, Any]):
    """A module's globals. Assignments land here, and reach the module when the trace ends."""

    def __init__(self, surroundings: Surroundings, real: dict[str, Any]) -> None:
        super().__init__(real, __builtins__=surroundings.builtins)
        self.surroundings = surroundings
        self.real = real
        self._initial = dict(self)
        surroundings.state.watch_globals(real, self, self._initial)
        for value in self._initial.values():
            if type(value) in NUMPY_GENERATORS:  # untraced code may reach it through `real`
                surroundings.trace.draws.watch(value)

    def __getitem__(self, name: str) -> Any:
        value = self.get(name, _MISSING)
        if value is not self._initial.get(name, _MISSING) or name.startswith("__"):
            return super().__getitem__(name)
        value = self.real[name] if name in self.real else vars(builtins)[name]
        if running.trace is not self.surroundings.trace:
            self.surroundings.trace.recorder.met_other_threads = True
            return value
        return cast_if_called(value) if type(value) is type else self.surroundings.lift(value)


class LiftedModule(ModuleType):
    """Of a library's module only the functions, submodules and arrays are lifted."""

    def __init__(self, surroundings: Surroundings, real: ModuleType, is_users: bool) -> None:
        ModuleType.__getattribute__(self, "__dict__")["state"] = surroundings, real, is_users

    def __getattribute__(self, name: str) -> Any:
        surroundings, real, is_users = ModuleType.__getattribute__(self, "state")
        value = getattr(real, name)
        if running.trace is not surroundings.trace or name.startswith("__"):
            return value
        if type(value) is type:
            return cast_if_called(value)
        if is_users or callable(value) or isinstance(value, ModuleType) or real is np:
            return surroundings.lift(value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        surroundings, real, _ = ModuleType.__getattribute__(self, "state")
        surroundings.state.assign(vars(real), name, value)
