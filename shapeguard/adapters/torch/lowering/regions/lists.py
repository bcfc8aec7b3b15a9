"""A list that a region appends to becomes a buffer tensor with room for all its items, and a
count."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.torch.lowering.refusals import refuse
from shapeguard.adapters.torch.lowering.regions.bounds import LoopBounds
from shapeguard.adapters.torch.lowering.regions.operators import (
    TorchSize,
    as_tensor,
    dtype_for,
    leading,
    unpacked,
    with_sizes,
)
from shapeguard.adapters.torch.lowering.regions.scopes import Scope, value_of
from shapeguard.adapters.torch.operators import aten
from shapeguard.graph import control
from shapeguard.graph.graph import Node, array_meta, nodes_in, target_name
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta, Size
from shapeguard.ops import describe

_CATS = (aten.cat.default, aten.concat.default, aten.concatenate.default)


def _zeros(shape: list[TorchSize], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype, device=device)


def _append(buffer: torch.Tensor, used: torch.Tensor, item: object, axis: int | None) -> None:
    piece = as_tensor(item) if axis is not None else as_tensor(item).unsqueeze(0)
    length = piece.shape[axis or 0]
    buffer.index_copy_(axis or 0, torch.arange(length, device=buffer.device) + used, piece)
    used.add_(length)


def _filled(
    buffer: torch.Tensor, used: torch.Tensor, axis: int, size: TorchSize | None = None
) -> torch.Tensor:
    return leading(buffer, axis, unpacked(used) if size is None else size)


def _joined(
    buffer: torch.Tensor, used: torch.Tensor, axis: int, sizes: list[TorchSize]
) -> torch.Tensor:
    return _filled(buffer, used, axis, sizes[axis]).clone(memory_format=torch.contiguous_format)


def _stacked(
    buffer: torch.Tensor, used: torch.Tensor, axis: int, is_new: bool, sizes: list[TorchSize]
) -> torch.Tensor:
    items = _filled(buffer, used, 0, sizes[axis] if is_new else None).movedim(0, axis)
    items = items.clone(memory_format=torch.contiguous_format)
    return items if is_new else with_sizes(items.flatten(axis, axis + 1), sizes)


def _total(buffer: torch.Tensor, used: torch.Tensor, is_tensor: bool, start: Any = 0) -> object:
    total = buffer.sum(0, dtype=torch.int64 if buffer.dtype is torch.bool else buffer.dtype)
    return start + (total if is_tensor else total.item())


def _item(buffer: torch.Tensor, used: torch.Tensor, is_tensor: bool, index: object) -> object:
    position = as_tensor(index)
    position = torch.where(position < 0, position + used, position).to(buffer.device)
    item = buffer.index_select(0, position.unsqueeze(0)).squeeze(0)
    return item if is_tensor else item.item()


def _reversed(buffer: torch.Tensor, used: torch.Tensor) -> torch.Tensor:
    positions = torch.arange(buffer.shape[0], device=buffer.device)
    return buffer.index_select(0, torch.where(positions < used, used - 1 - positions, positions))


describe(_zeros, _joined, _stacked, _total, _item, _reversed)
describe(_append, writes=(0, 1))


def _uses(
    block: control.Block, made: Node, loops: list[control.Loop]
) -> Iterator[tuple[Node, list[control.Loop]]]:
    """Each node that reads `made`, with the loops around that node."""
    for item in block:
        if isinstance(item, control.Loop):
            yield from _uses([item.start, *item.body, item.end], made, [*loops, item])
        elif isinstance(item, control.Branch):
            yield from _uses([*item.first, item.middle, *item.second, item.end], made, loops)
        elif made in item.all_input_nodes:
            yield item, loops


def _joining_axis(use: Node, rank: int) -> tuple[int, bool] | None:
    """The axis along which `use` joins the list's items, and whether that axis is new."""
    axis = use.args[1] if len(use.args) > 1 else use.kwargs.get("dim", 0)
    if use.target is aten.stack.default:
        return axis % (rank + 1), True
    if use.target in _CATS:
        return axis % rank, False
    if use.target is aten.vstack.default and rank:
        return 0, rank == 1
    return (int(rank > 1), rank == 0) if use.target is aten.hstack.default else None


_JOINS = (*_CATS, aten.stack.default, aten.vstack.default, aten.hstack.default)
_NUMBERS = (bool, int, float, *SYMBOLIC_TYPES)


def _is_slice(node: Node) -> bool:
    return node.target is operator.getitem and type(node.args[1]) is slice


def _is_returning(node: Node) -> bool:
    """Whether the node builds the graph's output, and so has no line of the user's."""
    return node.target is tuple or not (node.meta.get("location") or control.is_marker(node))


def _misuse(use: Node, made: Node) -> str | None:
    """Why a tensor cannot stand for the list `made` in `use`, or None if it can."""
    if control.is_marker(use):
        return "replaces a list in a loop or a branch"
    if use.target is control.append and use.args[0] is not made:
        return "builds a list of lists"
    if use.target is control.append and made.target is not list:
        return "adds to a reversed list of varying length"
    if _is_returning(use):
        return "returns or keeps a sequence of varying length"
    is_known = use.target in (control.append, sum, operator.getitem, *_JOINS)
    if not is_known or use.args[0] is not made or made in nodes_in([use.args[1:], use.kwargs]):
        return f"hands a list of varying length to {target_name(use.target)}"
    if _is_slice(use) and use.args[1] != slice(None, None, -1):
        return "slices a list of varying length"
    return None


def refuse_other_lists(calls: Sequence[Node]) -> None:
    """Refuses a list that is used for more than append, join, sum, index and reverse."""
    lists: set[Node] = set()
    for node in calls:
        for made in filter(lists.__contains__, node.all_input_nodes):
            if what := _misuse(node, made):
                raise refuse(made if _is_returning(node) else node, what)
        if node.target is list and type(node.args[0]) is not list:
            raise refuse(node, "copies a sequence of varying length into a list")
        if node.target is list or (_is_slice(node) and node.args[0] in lists):
            lists.add(node)


def _kind_of(item: object, place: Node) -> tuple[bool, int, torch.dtype, torch.device]:
    """Whether it is a tensor, and its rank, dtype and device as one."""
    if isinstance(item, ArrayMeta) and item.library == "torch":
        assert item.device is not None
        return True, len(item.shape), item.dtype, item.device
    if type(item) not in _NUMBERS:
        raise refuse(place, "builds a list of other things than tensors or numbers")
    return False, 0, dtype_for(item), torch.device("cpu")


class ListAsTensor:
    """`made` builds the list, at the end of `scope`. `block` holds all its uses."""

    def __init__(self, made: Node, block: control.Block, scope: Scope) -> None:
        uses = list(_uses(block, made, []))
        added = [(each, LoopBounds(scope, [])) for each in made.args[0]]
        added += [
            (x.args[1], LoopBounds(scope, at)) for x, at in uses if x.target is control.append
        ]
        self._readers = [each for each, _ in uses if each.target is not control.append]
        self._place = uses[0][0] if uses else made
        items = [value_of(each) for each, _ in added]
        kinds = {_kind_of(each, self._place) for each in items or [None]}
        if len(kinds) > 1:
            raise refuse(self._place, "builds a list whose items differ in type, dtype or rank")
        self._holds_tensors, self._rank, dtype, device = kinds.pop()
        shapes = [each.shape if self._holds_tensors else () for each in items]
        # Items that are only ever joined along one of their axes may differ in its size.
        ways = {_joining_axis(each, self._rank) for each in self._readers}
        way = ways.pop() if len(ways) == 1 else None
        self._axis = way[0] if way and not way[1] else None
        shape = self._shape_of_buffer(shapes, [bounds for _, bounds in added], scope)
        self._buffer = self._new(scope, shape, dtype, device)
        self._used = self._new(scope, [], torch.int64, torch.device("cpu"))
        for each in made.args[0]:
            scope.call(_append, self._buffer, self._used, each, self._axis)

    @staticmethod
    def _new(scope: Scope, shape: list[Size], dtype: torch.dtype, device: torch.device) -> Node:
        return scope.call(_zeros, list(map(scope.argument, shape)), dtype, device)

    def _shape_of_buffer(
        self, shapes: Sequence[Sequence[Size]], bounds: list[LoopBounds], scope: Scope
    ) -> list[Size]:
        axis = self._axis or 0
        if self._axis is None:
            shapes = [(1, *each) for each in shapes]
        found = [
            next(filter(scope.knows, sizes), None) if at != axis else 0
            for at, sizes in enumerate(zip(*shapes, strict=True))
        ]
        shape: list[Size] = [each for each in found if each is not None]
        is_even = len({tuple(map(_C.key, each)) for each in shapes}) == 1
        if len(shape) < len(found) or (self._axis is None and not is_even):
            raise refuse(self._place, "builds a list of tensors whose sizes differ")
        length: Size = 0
        for each, loops in zip(shapes, bounds, strict=True):
            if loops.turns is None or (most := loops.most(each[axis])) is None:
                raise refuse(self._place, "builds a list whose length no size bounds")
            length += loops.turns * _C.sym_max(most, 0)
        shape[axis] = _C.sym_max(length, 1)
        return shape

    def convert(self, use: Node, scope: Scope) -> ListAsTensor | None:
        """Rewrites `use`, in place, to work on the tensor. Gives the list that it makes, if any."""
        rest = use.args[1:]
        call: tuple[Any, ...] | None = None
        if _is_slice(use):
            return self._reverse(use, scope)
        if use.target is control.append:
            call = _append, *rest, self._axis
        elif use.target in (sum, operator.getitem):
            call = _total if use.target is sum else _item, self._holds_tensors, *rest
        elif way := _joining_axis(use, self._rank):
            sizes = list(map(scope.argument, array_meta(use).shape))
            call = (_stacked, *way, sizes) if self._axis is None else (_joined, self._axis, sizes)
        if call is None:
            raise refuse(use, f"hands a list of varying length to {target_name(use.target)}")
        use.target, use.args, use.kwargs = call[0], (self._buffer, self._used, *call[1:]), {}
        return None

    def _reverse(self, use: Node, scope: Scope) -> ListAsTensor:
        made = copy.copy(self)
        made._buffer, made._used = use, scope.call(aten.clone.default, self._used)
        use.target, use.args = _reversed, (self._buffer, self._used)
        return made
