"""The weights, buffers and random state that a function can reach, and putting them back."""

from __future__ import annotations

import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from shapeguard.containers import Layout, leaves, take_apart, write_back
from shapeguard.explorer.arrays import is_tensor
from shapeguard.tracer.calls import is_module

# A function that can reach more objects than this holds a data set, and not only a model.
MAX_OBJECTS = 200_000
_MAX_CACHE_ITEMS = 16
_PLAIN = frozenset((type(None), bool, int, float, str, bytes))


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray or is_tensor(value)


def _is_traced(value: Any) -> bool:
    return type(value).__module__.startswith("shapeguard.adapters")


class ModelState:
    """Found through attributes, closures and globals. The user's other state is left alone."""

    def __init__(self, *roots: Any) -> None:
        self.roots = list({id(each): each for each in roots}.values())
        self.arrays: list[Any] = []
        self._generators: list[Any] = []
        self._holders: list[tuple[Any, Layout, list[Any]]] = []
        self._in_model: set[int] = set()
        self._rebind: list[Callable[[], None]] = []
        # Dicts that held no array, with their items: a trace may show one to be a cache of arrays.
        self._possible_caches: dict[int, tuple[dict[Any, Any], dict[Any, Any]]] = {}
        found, seen = list(self.roots), set(map(id, roots))
        for value in found:
            for child in self._visit(value):
                if type(child) not in _PLAIN and id(child) not in seen and len(seen) < MAX_OBJECTS:
                    seen.add(id(child))
                    found.append(child)

    def restore_bindings(self) -> None:
        """Undo assignments such as `self.mean = ...`. Cheap enough to follow every trace."""
        self._find_caches()
        for holder, layout, children in self._holders:
            now = take_apart(holder)
            assert now is not None
            if now[0] != layout or any(a is not b for a, b in zip(now[1], children, strict=True)):
                write_back(holder, layout, *children)
        for rebind in self._rebind:
            rebind()

    @contextmanager
    def preserved(self, arrays: Iterable[Any]) -> Iterator[None]:
        """On leaving, puts back the bindings, the random state and the contents of `arrays`."""
        with ExitStack() as stack:
            stack.callback(self.restore_bindings)
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state(legacy=False))
            if torch := sys.modules.get("torch"):
                devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
                stack.enter_context(torch.random.fork_rng(devices))
            for each in (*self._generators, *arrays):
                stack.callback(_undo_for(each))
            yield

    def _find_caches(self) -> None:
        for key, (cache, before) in list(self._possible_caches.items()):
            new = [value for name, value in cache.copy().items() if before.get(name) is not value]
            if new and any(map(_is_traced, leaves(new))):
                layout = Layout(dict, len(before), tuple(before))
                self._holders.append((cache, layout, list(before.values())))
                del self._possible_caches[key]

    def _visit(self, value: Any) -> Iterable[Any]:
        if _is_array(value):
            self.arrays.append(value)
        elif _is_generator(value):
            self._generators.append(value)
        elif isinstance(value, MethodType):
            return value.__self__, value.__func__
        elif isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        elif isinstance(value, FunctionType):
            return self._visit_function(value)
        elif parts := take_apart(value):
            return self._visit_container(value, *parts)
        elif callable(value):
            return (getattr(value, "__wrapped__", None),)
        return ()

    def _visit_container(self, value: Any, layout: Layout, children: list[Any]) -> list[Any]:
        # A model's lists and helper objects count even while empty: a call may fill them.
        in_model = is_module(value) or (id(value) in self._in_model and not callable(value))
        if in_model:
            self._in_model.update(map(id, children))
        if (in_model or any(map(_is_array, children))) and not isinstance(value, tuple):
            self._holders.append((value, layout, children))
        elif type(value) is dict and len(value) <= _MAX_CACHE_ITEMS:
            self._possible_caches[id(value)] = value, value.copy()
        return children

    def _visit_function(self, fn: FunctionType) -> list[Any]:
        children = [fn.__defaults__, fn.__kwdefaults__]
        for cell in fn.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                children.append(held := cell.cell_contents)
                if _is_array(held):
                    self._rebind.append(functools.partial(setattr, cell, "cell_contents", held))
        scope = fn.__globals__
        for name in _global_names(fn.__code__) & scope.keys():
            held = scope[name]
            if _is_array(held):
                self._rebind.append(functools.partial(scope.__setitem__, name, held))
            if not isinstance(held, FunctionType) or held.__globals__ is scope:
                children.append(held)
        return children


def _global_names(code: CodeType) -> set[str]:
    nested = [_global_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*nested)


def _is_generator(value: Any) -> bool:
    torch = sys.modules.get("torch")
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    return type(value) in kinds or (torch is not None and type(value) is torch.Generator)


def _undo_for(value: Any) -> Callable[[], object]:
    """What puts an array or a random generator back as it is now."""
    if type(value) is np.ndarray:
        if not value.flags.writeable:
            return lambda: None
        return functools.partial(np.copyto, value, value.copy())
    if is_tensor(value):
        return _undo_for_tensor(value)
    if isinstance(value, np.random.Generator):
        return functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, random.Random):
        return functools.partial(value.setstate, value.getstate())
    return functools.partial(value.set_state, value.get_state())


def _undo_for_tensor(tensor: Any) -> Callable[[], None]:
    torch = sys.modules["torch"]
    if tensor.is_meta or tensor.layout is not torch.strided or torch.nn.parameter.is_lazy(tensor):
        return lambda: None
    data, contents = tensor.data, tensor.detach().clone()
    grad = tensor.grad if tensor.is_leaf else None
    undo_grad = None if grad is None else _undo_for_tensor(grad)

    def undo() -> None:
        if not torch.equal(data, contents):
            data.copy_(contents)
        if tensor.is_leaf:
            tensor.data, tensor.grad = data, grad
        if undo_grad is not None:
            undo_grad()

    return undo
