"""How a watch attaches to a module, a function and an iterable."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

from shapeguard.contracts.dynamo import bound_to, is_compiling, wrap_like
from shapeguard.watcher.base import Watch
from shapeguard.watcher.inlining import observe_in_graph
from shapeguard.watcher.subject import Subject

T = TypeVar("T")


def unchanged(value: T) -> T:
    return value


def idle_hook(module: object, args: object, kwargs: object) -> None:
    """What a copied or unpickled model has in place of the hook: a watch belongs to one model."""


def _forwarded(watch: Watch, target: str, name: str) -> object:
    """A public attribute of the function or iterable that the watch stands in for."""
    if name.startswith("_"):
        raise AttributeError(f"a watch has no attribute {name!r}")
    return getattr(getattr(watch, target), name)


class ModuleWatch(Watch):
    """The watch of a module, which is itself the module's forward pre-hook."""

    def __init__(self, module: Any, *settings: Any) -> None:
        super().__init__(Subject.of_callable(module), None, *settings)
        # First, so that it sees what the caller passed.
        self._handle = module.register_forward_pre_hook(self, with_kwargs=True, prepend=True)

    def __call__(self, module: object, args: Any, kwargs: Any, /) -> None:
        if is_compiling():
            observe_in_graph(self._token, args, kwargs)
        else:
            super().__call__(module, args, kwargs)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"the watch of a module has no attribute {name!r}. It does not stand in for the "
            "module: write `watch = sg.watch(model)`, and go on using `model`"
        )

    def __reduce__(self) -> tuple[object, ...]:
        return unchanged, (idle_hook,)

    def remove(self) -> None:
        """Take the hook off the module. What was learned stays."""
        super().remove()
        self._handle.remove()


class FunctionWatch(Watch):
    """The watch of a function, to call in its place."""

    __wrapped__: Callable[..., Any]

    def __init__(self, fn: Callable[..., object], *settings: Any) -> None:
        super().__init__(Subject.of_callable(fn), fn, *settings)
        wrap_like(self, fn)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if is_compiling():
            observe_in_graph(self._token, args, kwargs)
            return self.__wrapped__(*args, **kwargs)
        return super().__call__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return _forwarded(self, "_function", name)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return bound_to(self, instance)

    def __reduce__(self) -> tuple[object, ...]:
        return unchanged, (self.__wrapped__,)


class IterableWatch(Watch):
    """The watch of an iterable, to loop over in its place. Other attributes pass through."""

    def __init__(self, iterable: Any, *settings: Any) -> None:
        self._iterable = iterable
        super().__init__(Subject.of_iterable(iterable), None, *settings)

    def __iter__(self) -> Iterator[Any]:
        return map(self._pass_on, self._iterable)

    def __next__(self) -> Any:
        return self._pass_on(next(self._iterable))

    def __len__(self) -> int:
        return len(self._iterable)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        item = self._iterable[index]
        return item if isinstance(index, slice) else self._pass_on(item)

    def __getattr__(self, name: str) -> Any:
        return _forwarded(self, "_iterable", name)

    def __reduce__(self) -> tuple[object, ...]:
        return unchanged, (self._iterable,)
