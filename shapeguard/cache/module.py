"""What `compile` gives for an `nn.Module`: another view of that module, whose calls are cached.

It is of a subclass of the module's class and has the very same `__dict__`. So its `state_dict` has
the same keys, and a method that calls `self(...)`, as `generate` does, goes through the cache.
"""

from __future__ import annotations

import copy
from functools import cache
from typing import TYPE_CHECKING, Any

from shapeguard.capture.hooks import hooks
from shapeguard.graph.recorder import active

if TYPE_CHECKING:
    from shapeguard.cache.function import CompiledFunction
    from shapeguard.tracer import TracedProgram


class CompiledModule:
    __slots__ = ()
    if TYPE_CHECKING:  # libraries evaluate a class's annotations
        _shapeguard_cache: CompiledFunction

    def __new__(cls, /, *args: object, **kwargs: object) -> Any:
        """A method that makes one of its own class, as `Sequential[:2]` does, gets a plain one."""
        return cls.__bases__[1](*args, **kwargs)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if active.recorder is not None:  # in another trace it is a module like any other
            return hooks.callee(super().__call__)(*args, **kwargs)  # type: ignore[misc]
        return self._shapeguard_cache(*args, **kwargs)

    @property
    def traces(self) -> list[TracedProgram]:
        """The traced programs, oldest first."""
        return list(self._shapeguard_cache.traces)

    def explain(self) -> str:
        """Why each trace after the first was needed, and what would have avoided it."""
        return str(self._shapeguard_cache.explain())

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return module_around, (self._shapeguard_cache,)

    def __deepcopy__(self, memo: dict[int, object]) -> Any:
        return module_around(copy.deepcopy(self._shapeguard_cache, memo))

    def _replicate_for_data_parallel(self) -> object:
        module: Any = self._shapeguard_cache._fn
        return module._replicate_for_data_parallel()


@cache
def _compiled_class(cls: type) -> type:
    # The name stays, since libraries write it into the files that they save.
    members = {"__slots__": ("_shapeguard_cache",), "__module__": __name__, "__doc__": cls.__doc__}
    made: type = type(cls)(cls.__name__, (CompiledModule, cls), members)
    return made


def module_around(function: CompiledFunction) -> Any:
    """`function` is the cache of a module."""
    module: object = function._fn
    cls: type = type(module)
    made: object = object.__new__(_compiled_class(cls))
    object.__setattr__(made, "__dict__", vars(module))
    object.__setattr__(made, "_shapeguard_cache", function)
    return made
