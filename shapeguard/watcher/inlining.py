"""Watching from inside a graph that `torch.compile` builds, with no graph break.

Where torch traces through the hook, the graph gets an operation that hands its inputs to the watch.
"""

from __future__ import annotations

import ast
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

from shapeguard.watcher.pausing import live_watches

_lock = threading.Lock()
_registered: list[str] = []


def prepare_torch() -> None:
    """Registers the operation, if torch is in use. That cannot be done while torch traces."""
    with _lock:
        if "torch" in sys.modules and not _registered:
            _register_operation()


def observe_in_graph(token: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """What torch traces in place of one step of the watch with this token."""
    torch = sys.modules["torch"]
    if _registered and not torch.compiler.is_exporting():
        tensors: list[Any] = []
        ints: list[int] = []
        outline = _flatten((args, kwargs), tensors, ints, torch)
        if tensors:
            torch.ops.shapeguard.observe(tensors, ints, token, outline)


def _flatten(value: Any, tensors: list[Any], ints: list[int], torch: Any) -> str:
    """A Python literal in which "tensor" and "int" stand for the values taken out."""
    if isinstance(value, torch.Tensor):
        tensors.append(value.detach())
        return "'grad'" if value.requires_grad else "'tensor'"
    if isinstance(value, bool):
        return "True" if value else "False"
    if isinstance(value, (int, torch.SymInt)):
        ints.append(value)
        return "'int'"
    if isinstance(value, (tuple, list)):
        items = "".join([_flatten(item, tensors, ints, torch) + "," for item in value])
        return f"({items})" if isinstance(value, tuple) else f"[{items}]"
    if isinstance(value, dict):
        keys = [key for key in value if isinstance(key, (str, int))]
        pairs = [f"{key!r}:{_flatten(value[key], tensors, ints, torch)}" for key in keys]
        return "{" + ",".join(pairs) + "}"
    return "None"


def _rebuild(outline: Any, tensors: Iterator[Any], ints: Iterator[int]) -> Any:
    if isinstance(outline, str):
        return next(ints) if outline == "int" else next(tensors).requires_grad_(outline == "grad")
    if isinstance(outline, dict):
        return {key: _rebuild(item, tensors, ints) for key, item in outline.items()}
    if isinstance(outline, (tuple, list)):
        return type(outline)(_rebuild(item, tensors, ints) for item in outline)
    return outline


_parsed = functools.lru_cache(maxsize=256)(ast.literal_eval)


def _observe(tensors: list[Any], ints: list[int], token: str, outline: str) -> None:
    if (watch := live_watches.get(token)) is not None:
        aliases = (tensor.detach() for tensor in tensors)
        args, kwargs = _rebuild(_parsed(outline), aliases, iter(ints))
        watch._observe(*args, **kwargs)


def _register_operation() -> None:
    torch = sys.modules["torch"]
    name = "shapeguard::observe"
    torch.library.define(name, "(Tensor[] tensors, SymInt[] ints, str token, str outline) -> ()")
    torch.library.impl(name, "default", _observe)
    torch.library.impl(name, "Meta", lambda *arguments: None)
    torch.fx.node.has_side_effect(torch.ops.shapeguard.observe.default)
    torch.fx.node.has_side_effect(torch.ops.shapeguard.observe)
    _registered.append(name)
