"""Watching from inside a graph that `torch.compile` builds, with no graph break.

Where torch traces through the hook, the graph gets an operation that hands its inputs to the watch.
"""

from __future__ import annotations

import ast
import functools
import itertools
import sys
import threading
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from shapeguard.watcher.pausing import live_watches

if TYPE_CHECKING:
    from torch import Tensor

_lock = threading.Lock()
_registered: list[str] = []


def prepare_torch() -> None:
    """Registers the operation, if torch is in use. That cannot be done while torch traces."""
    with _lock:
        if "torch" in sys.modules and not _registered:
            _register_operation()


def _is_exporting() -> bool:
    return bool(sys.modules["torch"].compiler.is_exporting())


# Makes Dynamo call it and not trace it: traced, some versions give True under `torch.compile`.
vars(_is_exporting)["_dynamo_marked_constant"] = True


def observe_in_graph(token: str, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    """What torch traces in place of one step of the watch with this token."""
    torch = sys.modules["torch"]
    if _registered and not _is_exporting():
        tensors: list[Tensor] = []
        ints: list[int] = []
        outline = _flatten((args, kwargs), tensors, ints, torch)
        if tensors:
            from torch._dynamo.comptime import comptime

            comptime(_mark_inputs)
            torch.ops.shapeguard.observe([x.detach() for x in tensors], ints, token, outline)


def _mark_inputs(context: Any) -> None:
    """Runs while torch traces. It has read the marks by then, so a new one restarts the trace."""
    from torch._dynamo.exc import RestartAnalysis

    watch: Any = live_watches.get(context.get_local("token").as_python_constant())
    if watch is not None and watch._marking:
        given = [each.node.meta.get("grapharg") for each in context.get_local("tensors").as_proxy()]
        tensors = [None if each is None else each.example for each in given]
        outline = _parsed(context.get_local("outline").as_python_constant())
        if watch._mark(*_rebuild(outline, tensors, itertools.repeat(0))):
            raise RestartAnalysis(restart_reason="a watch has marked the inputs")


def _flatten(value: object, tensors: list[Tensor], ints: list[int], torch: ModuleType) -> str:
    """A Python literal in which strings stand for the values taken out, as "int" or "grad 0"."""
    if isinstance(value, torch.Tensor):
        found = [index for index, tensor in enumerate(tensors) if tensor is value]
        if not found:
            found.append(len(tensors))
            tensors.append(value)
        return f"'{'grad' if value.requires_grad else 'tensor'} {found[0]}'"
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
        # The Dynamo of torch 2.11 overlooks a `!r`.
        pairs = [repr(key) + ":" + _flatten(value[key], tensors, ints, torch) for key in keys]
        return "{" + ",".join(pairs) + "}"
    return "None"


def _rebuild(outline: object, tensors: Sequence[Tensor | None], ints: Iterator[int]) -> Any:
    if isinstance(outline, str):
        return next(ints) if outline == "int" else tensors[int(outline.split()[1])]
    if isinstance(outline, dict):
        return {key: _rebuild(item, tensors, ints) for key, item in outline.items()}
    if isinstance(outline, (tuple, list)):
        return type(outline)(_rebuild(item, tensors, ints) for item in outline)
    return outline


_parsed = functools.lru_cache(maxsize=256)(ast.literal_eval)


def _observe(tensors: list[Tensor], ints: list[int], token: str, outline: str) -> None:
    if (watch := live_watches.get(token)) is not None:
        aliases = [
            tensor.detach().requires_grad_(f"'grad {index}'" in outline)
            for index, tensor in enumerate(tensors)
        ]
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
