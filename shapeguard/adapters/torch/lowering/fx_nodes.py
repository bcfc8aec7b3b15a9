"""Our nodes as FX's. Every conversion goes through this."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from types import EllipsisType, FunctionType
from typing import Any

import torch
import torch.fx

from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.lowering.copies import explicit_copies
from shapeguard.adapters.torch.lowering.pooling import pooling_at_any_length
from shapeguard.adapters.torch.operators import aten
from shapeguard.graph import primitives
from shapeguard.graph.graph import Node, Target, array_meta, map_leaves, target_name
from shapeguard.symbols import ite

# FX writes these into its code. Any other constant is held as an attribute.
_LITERALS = (
    *(type(None), bool, int, float, str, EllipsisType),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)


def sym_ite(cond: Any, then: Any, otherwise: Any) -> Any:
    """torch's own refuses a plain int on one side and a symbolic one on the other."""
    if isinstance(cond, torch.SymBool) and isinstance(then - otherwise, (int, torch.SymInt)):
        return otherwise + (then - otherwise) * torch.sym_ite(cond, 1, 0)  # type: ignore[no-untyped-call]
    return then if cond else otherwise


# The operators on sizes as torch spells them, so that they take torch's symbolic values too.
TORCH_SPELLING: dict[Any, Any] = {
    min: torch.sym_min,
    max: torch.sym_max,
    float: torch.sym_float,
    math.sqrt: private.sym_sqrt,
    operator.not_: torch.sym_not,
    ite: sym_ite,
}
_TENSOR_READS: dict[Target, Target] = {
    primitives.size: aten.sym_size.int,
    primitives.element_stride: aten.sym_stride.int,
    primitives.storage_offset: aten.sym_storage_offset.default,
}


def _as_function(target: Any) -> Callable[..., object]:
    """FX names a target by its module, which a bound method or a callable object may lack."""
    is_named = isinstance(target, FunctionType) or (
        getattr(target, "__module__", None) in ("_operator", "builtins", "math", "torch", "numpy")
    )
    if is_named or isinstance(target, private.Overload):
        return target  # type: ignore[no-any-return]

    def call(*args: object, **kwargs: object) -> object:
        return target(*args, **kwargs)

    call.__name__ = call.__qualname__ = re.sub(r"\W", "_", target_name(target))
    return call


def assert_message(assertion: primitives.Assertion) -> str:
    text = (f"runtime assert failed: {assertion.condition}", assertion.message)
    return ": ".join(filter(None, text))


class Builder:
    def __init__(self) -> None:
        self.root = torch.nn.Module()
        self.graph = torch.fx.Graph()
        self.nodes: dict[Node, torch.fx.Node] = {}
        self._held: dict[int, torch.fx.Node] = {}

    def add_input(self, node: Node) -> None:
        made = self.nodes[node] = self.graph.placeholder(node.name)
        made.target = made.name  # FX renames what would shadow a built-in

    def add(self, node: Node) -> None:
        """A call, or the output."""
        args, kwargs = map_leaves((node.args, node.kwargs), self._argument)
        if node.op == "call_function":
            self.nodes[node] = self._call(node, args, kwargs)
        else:
            self.nodes[node] = self.graph.create_node(node.op, node.target, args, kwargs)

    def _argument(self, leaf: object) -> object:
        if type(leaf) is Node:
            return self.nodes[leaf]
        if type(leaf) in _LITERALS or type(leaf) is primitives.Assertion:
            return leaf
        return self.hold(leaf, "constant")

    def hold(self, value: object, label: str) -> torch.fx.Node:
        if id(value) not in self._held:
            name = f"{label}_{len(self._held)}"
            if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
                self.root.register_buffer(name, value)
            else:
                setattr(self.root, name, value)
            self._held[id(value)] = self.graph.get_attr(name)
        return self._held[id(value)]

    def _call(self, node: Node, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.fx.Node:
        graph, target = self.graph, node.target
        if target is primitives.runtime_assert:
            return graph.call_function(private.assert_scalar, (args[0], assert_message(args[1])))
        if target is runtime.to_list:
            return graph.call_method("tolist", (graph.call_method("flatten", args),))
        if node.meta.get("sizes") or target is ite:
            is_read = target in _TENSOR_READS and array_meta(node.args[0]).library == "torch"
            target = (_TENSOR_READS if is_read else TORCH_SPELLING).get(target, target)
        while target in (torch.sym_min, torch.sym_max) and len(args) > 2:
            args = (graph.call_function(target, args[:2]), *args[2:])
        function = _as_function(target)
        if getattr(target, "__module__", None) == runtime.__name__ and node.meta["val"] is None:
            torch.fx.node.has_side_effect(function)
        return graph.call_function(function, args, kwargs)


def function_of(
    inputs: Sequence[Node], calls: Sequence[Node], outputs: Sequence[Node]
) -> torch.fx.GraphModule:
    """A part of a graph, with all its state among its inputs and a flat tuple for a result."""
    builder = Builder()
    for node in inputs:
        builder.add_input(node)
    substitutes = explicit_copies(inputs, calls, outputs) | pooling_at_any_length(calls)
    for node in calls:
        builder.add(made := substitutes.get(node, node))
        builder.nodes[node] = builder.nodes[made]
    builder.graph.output(tuple(builder.nodes[node] for node in outputs))
    return torch.fx.GraphModule(builder.root, builder.graph)
