"""What the function stores in modules: taken back out after the trace, and stored by each replay.

A replay stores the right thing only if it starts from the state that the trace saw, so whatever
the function read and then replaced is guarded.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from shapeguard import _C
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.scalars import TORCH_SCALARS
from shapeguard.containers import Layout, rebuild, take_apart, write_back
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Source

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

_MISSING = object()
_MAX_DEPTH = 8
_PLAIN = frozenset((type(None), bool, int, float, str, bytes, torch.dtype, torch.device))
_ENCODER = torch.nn.TransformerEncoder
_KEPT_BY_REFERENCE = (torch.nn.Module, torch.optim.Optimizer)


def entry(table: dict[str, Any], label: str, key: str) -> Source:
    return Source("item", Source.object(table, label), key, f"{label}.{key}")


class _Change(NamedTuple):
    table: dict[str, Any]
    key: str
    old: Any
    new: Any


class _Container(NamedTuple):
    """A list, dict or plain object that a module holds, as it was when first read."""

    held: Any
    source: Source
    layout: Layout
    children: list[Any]


class _WithoutWatches(NamedTuple):
    """A watch is a pre-hook that changes no result, and may come and go around a trace."""

    hooks: dict[int, Any]

    @property
    def others(self) -> dict[int, Any]:
        if not (hooks := self.hooks):
            return hooks
        return {key: hook for key, hook in hooks.items() if not isinstance(hook, _C.Observer)}


class _Module:
    def __init__(self, module: torch.nn.Module, label: str) -> None:
        self.module, self.label = module, label
        self.tables = vars(module), *private.module_tables(module)
        self.before = [dict(table) for table in self.tables]
        # For each attribute that was read, whether that came before any assignment to it.
        self.read_first: dict[str, bool] = {}
        self.was_called = self.was_called_with_grad = False
        self.hooks = [(kind, hooks, dict(hooks)) for kind, hooks in private.module_hooks(module)]

    def is_untouched(self, key: str) -> bool:
        for now, old in zip(self.tables, self.before, strict=True):
            if now.get(key, _MISSING) is not old.get(key, _MISSING):
                return False
        return True

    def changes(self) -> list[_Change]:
        return [
            _Change(table, key, before.get(key, _MISSING), new)
            for table, before in zip(self.tables, self.before, strict=True)
            if not _are_same(table.values(), before.values())
            for key in {**before, **table}
            if (new := table.get(key, _MISSING)) is not before.get(key, _MISSING)
        ]


class Attributes:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._recorder = trace.recorder
        self._modules: dict[int, _Module] = {}
        self._containers: dict[int, _Container] = {}
        self._assigned: list[tuple[_Module, _Change]] = []
        self._refilled: list[tuple[_Container, Layout, list[Any]]] = []

    def watch(self, module: torch.nn.Module, label: str) -> None:
        self._modules[id(module)] = _Module(module, label)

    def note_call(self, module: torch.nn.Module) -> None:
        if (watched := self._modules.get(id(module))) is not None:
            watched.was_called = True
            watched.was_called_with_grad |= private.is_grad_enabled()

    def is_news(self, module: torch.nn.Module, key: str) -> bool:
        watched = self._modules.get(id(module))
        return watched is not None and key not in watched.read_first

    def note_read(self, module: torch.nn.Module, key: str) -> None:
        watched = self._modules[id(module)]
        untouched = watched.read_first[key] = watched.is_untouched(key)
        attributes = watched.tables[0]
        value = attributes.get(key)
        if untouched and type(value) not in _PLAIN:
            self._follow(value, entry(attributes, watched.label, key), 0)

    def _follow(self, value: Any, source: Source, depth: int) -> None:
        if depth > _MAX_DEPTH or id(value) in self._containers or not (parts := _parts(value)):
            return
        layout, children = parts
        self._containers[id(value)] = _Container(value, source, layout, children)
        if _PLAIN.issuperset(map(type, children)):
            return
        for child, place in zip(children, layout.sources(source), strict=True):
            if isinstance(child, torch.Tensor):
                self._trace.state.note_place(child, place, place.text)
            elif type(child) not in _PLAIN:
                self._follow(child, place, depth + 1)

    def undo(self) -> None:
        """Changes that involve no tensor, such as a count of calls, are Python side effects."""
        for container in self._containers.values():
            layout, children = _parts(container.held) or (container.layout, container.children)
            same = layout == container.layout and _are_same(children, container.children)
            if not same and _is_traced([*children, *container.children]):
                self._refilled.append((container, layout, children))
                write_back(container.held, container.layout, *container.children)
        for module in self._modules.values():
            changes = module.changes()
            if changes and not self._tensors_changed(module, changes):
                changes = [each for each in changes if each.key == "training"]
            for change in changes:
                self._assigned.append((module, change))
                if change.old is _MISSING:
                    del change.table[change.key]
                else:
                    change.table[change.key] = change.old

    def _tensors_changed(self, module: _Module, changes: list[_Change]) -> bool:
        """If so, its flags and counters may describe those tensors, and must keep in step."""
        held = [value for table in module.before for value in table.values()]
        return (
            any(_is_traced(each.new) or _is_traced(each.old) for each in changes)
            or any(isinstance(each.new, torch.nn.Module) for each in changes)
            or any(map(self._trace.state.was_written, held))
            or any(each.source.root.key is module.tables[0] for each, _, _ in self._refilled)
        )

    def expect_settings(self) -> None:
        """Guard the numbers, flags, functions and hooks that the function used and left alone."""
        expect = self._recorder.expect
        for module in self._modules.values():
            attributes, before = module.tables[0], module.before[0]
            for key in module.read_first:
                value = attributes.get(key, _MISSING)
                if value is not before.get(key, _MISSING):
                    continue
                if _is_setting(value):
                    expect("value", entry(attributes, module.label, key), value)
                elif type(value) in (FunctionType, BuiltinFunctionType):
                    expect("identity", entry(attributes, module.label, key), value)
            if module.was_called:
                self._expect_forward(module)
                self._expect_hooks(module)

    def _expect_forward(self, module: _Module) -> None:
        """Adapters and offloading libraries replace `forward` on the instance."""
        source = Source.object(module.module, module.label).attribute("forward")
        forward = module.module.forward
        if "forward" in module.tables[0]:
            if forward is module.before[0].get("forward"):
                self._recorder.expect("identity", source, forward)
        # The encoder's is replaced while any thread traces.
        elif type(forward) is MethodType and not isinstance(module.module, _ENCODER):
            self._recorder.expect("type", source, MethodType)
            self._recorder.expect("identity", source.attribute("__func__"), forward.__func__)

    def _expect_hooks(self, module: _Module) -> None:
        for kind, hooks, before in module.hooks:
            if hooks.keys() != before.keys() or (
                kind.startswith("backward") and not module.was_called_with_grad
            ):
                continue
            text = f"the {kind} of {module.label}"
            source, view = Source.object(hooks, text), _WithoutWatches(hooks)
            # Leaving watches out takes a Python call, so it is done only where one is likely.
            if kind == "pre-hooks" and ("." not in module.label or view.others != hooks):
                source = Source("attribute", Source.object(view, text), "others", text)
            self._recorder.expect("keys", source, tuple(source.read({})))

    def record(self) -> None:
        for container, layout, children in self._refilled:
            self._expect_as_before(container.source, container.held, 0)
            self._recorder.add_constant(container.source.root.key, None)  # so a file holds it too
            holder, *stored = (self._stored(each, 0) for each in (container.held, *children))
            if layout.cls is list:
                self._trace.record(operator.setitem, (holder, slice(None), stored))
            else:
                self._trace.record(store_in_module, (holder, layout, *stored))
        # A layer without weights is in the graph already, and needs no place in the module.
        weightless = {
            (module, change.key)
            for module, change in self._assigned
            if isinstance(change.new, torch.nn.Module) and not _is_traced(change.new)
        }
        for module, (table, key, old, new) in self._assigned:
            if (module, key) in weightless:
                continue
            if new is _MISSING or isinstance(new, torch.nn.Module):
                raise unsupported(
                    f"the function adds a layer or removes an attribute, {module.label}.{key}; "
                    "call it once before tracing it"
                )
            if module.read_first.get(key) and old is _MISSING:
                source = Source.object(table, f"vars({module.label})")
                self._recorder.expect("keys", source, tuple(table))
            elif module.read_first.get(key):
                self._expect_as_before(entry(table, module.label, key), old, 0)
            holder = self._recorder.add_constant(table, None)
            self._trace.record(operator.setitem, (holder, key, self._stored(new, 0)))

    def _expect_as_before(self, source: Source, old: Any, depth: int) -> None:
        """Tensors aside, which are read afresh."""
        expect, container = self._recorder.expect, self._containers.get(id(old))
        if isinstance(old, torch.Tensor):
            expect("type", source, type(old))
        elif container is None or depth > _MAX_DEPTH:
            expect("value" if type(old) in _PLAIN else "identity", source, old)
        else:
            layout = container.layout
            expect("type", source, layout.cls)
            if layout.keys is not None:
                expect("keys", source, layout.keys)
            elif hasattr(old, "__len__") and layout.length == len(old):
                expect("length", source, layout.length)
            if hasattr(old, "__dict__"):
                expect("keys", source.attribute("__dict__"), tuple(vars(old)))
            for child, place in zip(container.children, layout.sources(source), strict=True):
                self._expect_as_before(place, child, depth + 1)

    def _stored(self, value: Any, depth: int) -> Any:
        """What makes this value in the graph."""
        if type(value) in _PLAIN or type(value) in TORCH_SCALARS or isinstance(value, torch.Tensor):
            return self._trace.argument(value)
        if (known := self._containers.get(id(value))) is not None:
            return self._recorder.add_state(known.source, known.source.text, None)
        if (parts := _parts(value)) is None:
            return self._recorder.add_constant(value, None)
        if depth > _MAX_DEPTH:
            raise unsupported(f"a value stored in a module may nest at most {_MAX_DEPTH} deep")
        layout, children = parts
        stored = [self._stored(child, depth + 1) for child in children]
        if layout.cls in (tuple, list):
            return layout.cls(stored)
        if layout.cls is torch.Size:
            return self._trace.record(torch.Size, (stored,))
        if layout.cls is dict and _PLAIN.issuperset(map(type, value)):
            return dict(zip(value, stored, strict=True))
        return self._trace.record(store_in_module, (None, layout, *stored))


def store_in_module(held: Any, layout: Layout, *children: Any) -> Any:
    """Refill a container, or make one. A saved program may not, so this has no name in a file."""
    if held is None:
        return rebuild(layout, *children)
    write_back(held, layout, *children)
    return held


def _is_setting(value: Any) -> bool:
    return _PLAIN.issuperset(map(type, value if type(value) is tuple else (value,)))


def _parts(value: Any) -> tuple[Layout, list[Any]] | None:
    return None if isinstance(value, _KEPT_BY_REFERENCE) else take_apart(value)


def _are_same(these: Iterable[Any], those: Iterable[Any]) -> bool:
    return list(map(id, these)) == list(map(id, those))


def _is_traced(value: Any) -> bool:
    """Whether it holds a tensor or a symbolic number."""
    found, seen = [value], {id(value)}
    for each in found:
        if isinstance(each, torch.Tensor) or type(each) in TORCH_SCALARS:
            return True
        is_module = isinstance(each, torch.nn.Module)
        children = [*each.parameters(), *each.buffers()] if is_module else []
        for child in parts[1] if (parts := _parts(each)) else children:
            if type(child) not in _PLAIN and id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return False
