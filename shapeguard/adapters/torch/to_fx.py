"""A lowered graph, of either library, as a `torch.fx.GraphModule` over the model's live state."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Self

import torch
import torch.fx
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from shapeguard.adapters.torch import private_python
from shapeguard.adapters.torch.lowering import state
from shapeguard.adapters.torch.lowering.fx_nodes import Builder
from shapeguard.adapters.torch.outlining import FunctionFor, Segment, Step, graph_of, outlined
from shapeguard.containers import is_written_in_python, slots_of, write_back
from shapeguard.errors import GuardFailure, UnsupportedError
from shapeguard.graph import control
from shapeguard.graph.graph import Graph, Node
from shapeguard.graph.stores import extend, refill
from shapeguard.inputs import Expectation, Source

# Rebuilding a result calls these, and Dynamo cannot trace how they inspect a class.
private_python.have_dynamo_call(is_written_in_python, slots_of)


class _Shared(tuple[object]):
    """Holds one of the user's objects, which a deep copy of the module then shares."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _LiveState:
    """Makes the nodes that read outside state afresh on each call."""

    def __init__(self, builder: Builder, stored: set[state.Place]) -> None:
        self._builder = builder
        self._changing = {holder for holder, _ in stored}
        self._paths: dict[Source, torch.fx.Node] = {}
        self._names: dict[int, str] = {}
        self.owners: dict[str, torch.nn.Module] = {}

    def read(self, node: Node) -> torch.fx.Node:
        source = node.meta["source"]
        if source.kind == "object" and node.meta["val"] is not None:
            return self._builder.hold(source.key, node.name)
        if not self._is_weight(source):
            return self._follow(source)
        # A bare module around the real one's table keeps it a `get_attr`, as FX's passes expect.
        table = source.root.key
        if id(table) not in self._names:
            name = self._names[id(table)] = f"weights_{len(self._names)}"
            owner = self.owners[name] = torch.nn.Module()
            is_parameter = isinstance(table[source.key], torch.nn.Parameter)
            vars(owner)["_parameters" if is_parameter else "_buffers"] = table
            self._builder.root.add_module(name, owner)
        return self._builder.graph.get_attr(f"{self._names[id(table)]}.{source.key}")

    def _is_weight(self, source: Source) -> bool:
        """Whether it lies in a module's parameters or buffers, and the graph rebinds none there."""
        table = source.root.key
        return (
            source.kind == "entry"
            and source.parent is source.root
            and isinstance(table, dict)
            and id(table) not in self._changing
            and all(each is None or isinstance(each, torch.Tensor) for each in table.values())
            and all(type(key) is str and key.isidentifier() for key in table)
            and not hasattr(torch.nn.Module(), source.key)
        )

    def _follow(self, source: Source) -> torch.fx.Node:
        if source not in self._paths:
            self._paths[source] = self._step(source)
        return self._paths[source]

    def _step(self, source: Source) -> torch.fx.Node:
        builder = self._builder
        call = builder.graph.call_function
        parent = source.parent
        if source.kind == "object" or (source.kind == "vars" and parent is source.root):
            return call(operator.getitem, (builder.hold(_Shared([source.read({})]), "state"), 0))
        # Plain steps are spelled out, so that a tracer which meets this module can guard them.
        if parent is not None and type(source.key) in (str, int):
            if source.kind == "item" or (source.kind == "entry" and type(parent.read({})) is dict):
                return call(operator.getitem, (self._follow(parent), source.key))
            if source.kind == "attribute":
                return call(getattr, (self._follow(parent), source.key))
        if parent is not None and source.kind == "vars":
            return call(getattr, (self._follow(parent), "__dict__"))

        def read_state() -> object:
            return source.read({})

        return call(read_state)


def _guard_on(
    stored: set[state.Place], expectations: Sequence[Expectation]
) -> Callable[[], None] | None:
    """A check of the state that the graph both depends on and stores to, since one call can
    invalidate the next. None if there is no such state."""
    holders = {holder for holder, _ in stored}

    def is_reached(each: Expectation) -> bool:
        sources = state.sources_of(each)
        if any(source.root.kind != "object" for source in sources):
            return False
        for step in (step for source in sources for step in state.steps_of(source)):
            holder, key = state.place_read(step)
            if {(holder, key), (holder, None)} & stored or (key is None and holder in holders):
                return True
        return each.kind in ("keys", "length") and id(each.source.read({})) in holders

    if not stored or not (reached := list(filter(is_reached, expectations))):
        return None
    check = state.state_check(reached)

    def check_state() -> None:
        if get_proxy_mode() is not None:
            raise UnsupportedError("make_fx would lose this graph's stores to Python objects")
        if (reason := check()) is not True:
            raise GuardFailure(f"the state that this graph was traced with has changed: {reason}")

    return check_state


def _keep(node: torch.fx.Node) -> None:
    """Protect it from dead code elimination. FX's own list for that is global, and never
    shrinks."""
    vars(node)["is_impure"] = lambda *args, **kwargs: True


def _with_regions_as_calls(
    graph: Graph, function_for: FunctionFor
) -> tuple[Graph, list[Callable[..., object]]]:
    """FX has no regions, so each outermost one becomes a call. Also gives the functions called."""
    positions = {node: position for position, node in enumerate(graph)}
    steps: list[Step] = [
        each
        if isinstance(each, Node)
        else graph.nodes[positions[each.start] : positions[each.end] + 1] + each.results
        for each in control.nested(graph)
    ]
    functions: list[Callable[..., object]] = []

    def runner(segment: Segment) -> Callable[..., object]:
        run = function_for(graph_of(segment))

        def region(*operands: object) -> object:
            return run(*operands)

        functions.append(region)
        return region

    return outlined(steps, runner), functions


def graph_module(
    graph: Graph, expectations: Sequence[Expectation], function_for: FunctionFor
) -> torch.fx.GraphModule:
    effects = [write_back, control.append, list.insert, list.pop, list.reverse]
    effects += [operator.setitem, extend, refill]
    if control.has_regions(graph):
        graph, regions = _with_regions_as_calls(graph, function_for)
        effects += regions
    stores = [node for node in graph if node.meta.get("store") and not state.changes_nothing(node)]
    stored = set(filter(None, map(state.place_stored, stores)))
    builder = Builder()
    live = _LiveState(builder, stored)
    for node in graph:
        if node.op == "placeholder":
            builder.add_input(node)
    if (guard := _guard_on(stored, expectations)) is not None:
        _keep(builder.graph.call_function(guard))
    for node in graph:
        if node.op == "get_attr":
            builder.nodes[node] = live.read(node)
        elif node.op != "placeholder":
            builder.add(node)
            if node.meta.get("store") or any(node.target is each for each in effects):
                _keep(builder.nodes[node])
    module = torch.fx.GraphModule(builder.root, builder.graph)
    for name, owner in live.owners.items():  # the constructor has put copies in their places
        module.add_module(name, owner)
    return module
