"""Respells the arithmetic that `torch.export.save` or `torch.export.load` turns down."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.fx
from torch.fx.node import Argument, Node

from shapeguard.adapters.torch.lowering import private
from shapeguard.errors import UnsupportedError

Call = Callable[..., Node]
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _sum(call: Call, terms: list[Node]) -> Node:
    total, *others = terms
    for term in others:
        total = call(operator.add, total, term)
    return total


def _plus_one_if(call: Call, number: Node, condition: Node, step: object = operator.add) -> Node:
    return call(torch.sym_ite, condition, call(step, number, 1), number)


def _floor(call: Call, x: Node) -> Node:
    whole = call(math.trunc, x)
    is_above = call(operator.lt, x, call(torch.sym_float, whole))
    return _plus_one_if(call, whole, is_above, operator.sub)


def _ceil(call: Call, x: Node) -> Node:
    whole = call(math.trunc, x)
    return _plus_one_if(call, whole, call(operator.gt, x, call(torch.sym_float, whole)))


def _round(call: Call, x: Node) -> Node:
    below = _floor(call, x)
    rest = call(operator.sub, x, call(torch.sym_float, below))
    is_odd = call(operator.eq, call(operator.mod, below, 2), 1)
    is_odd_tie = call(operator.and_, call(operator.eq, rest, 0.5), is_odd)
    return _plus_one_if(call, below, call(operator.or_, call(operator.gt, rest, 0.5), is_odd_tie))


def _abs(call: Call, x: Node) -> Node:
    return call(torch.sym_max, x, call(operator.neg, x))


_SPELLINGS: dict[object, Call] = {
    torch.sym_sum: _sum,
    math.floor: _floor,
    math.ceil: _ceil,
    round: _round,
    operator.abs: _abs,
}


def _modules(program: torch.export.ExportedProgram) -> list[torch.fx.GraphModule]:
    return [x for x in program.graph_module.modules() if isinstance(x, torch.fx.GraphModule)]


def spell_out_arithmetic(program: torch.export.ExportedProgram) -> None:
    for module in _modules(program):
        _spell_out(module)


def make_loadable(program: torch.export.ExportedProgram) -> None:
    """The loader knows no `sqrt` in a node's description. What the node computes stays exact."""
    for node in (node for module in _modules(program) for node in module.graph.nodes):
        if node.target is round:
            raise UnsupportedError("torch cannot save a number that is rounded to some digits")
        for value in private.flatten(node.meta.get("val"))[0]:
            is_tensor = isinstance(value, torch.Tensor) and value.layout is torch.strided
            sizes = (
                (*value.shape, *value.stride(), value.storage_offset()) if is_tensor else [value]
            )
            for size in (each for each in sizes if isinstance(each, _SYMBOLIC)):
                if is_tensor and private.has_bitwise_part(size):
                    raise UnsupportedError("torch cannot load a shape that is made with `&` or `|`")
                private.write_roots_as_powers(size)


def _spell_out(module: torch.fx.GraphModule) -> None:
    graph = module.graph
    for node in list(graph.nodes):
        if node.op != "call_function" or node.target not in _SPELLINGS:
            continue
        if any(each is not None for each in node.args[1:]):  # it rounds to some digits
            continue

        def call(
            target: Callable[..., object], *args: Argument, meta: dict[str, Any] = node.meta
        ) -> Node:
            made = graph.call_function(target, args)
            made.meta = meta | {"val": target(*torch.fx.map_arg(args, lambda x: x.meta["val"]))}
            return made

        with graph.inserting_before(node):
            result = _SPELLINGS[node.target](call, node.args[0])
        result.meta["val"] = node.meta["val"]
        node.replace_all_uses_with(result)
        graph.erase_node(node)
    module.recompile()
