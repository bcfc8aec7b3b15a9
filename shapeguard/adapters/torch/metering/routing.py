"""Finds the masks that partition one tensor of choices, as a router's do among its experts.

The masks are disjoint, so the counts that they select add up to at most that tensor's size.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

from shapeguard import _C
from shapeguard.adapters.torch.metering.trace import MeteredTrace
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.graph.graph import Node, array_meta, target_name
from shapeguard.graph.ledger import Share
from shapeguard.inputs import Size
from shapeguard.ops.data_sizes import is_from_data
from shapeguard.ops.sizes import numel

SELECTING = ("nonzero", "index", "masked_select")
# Each element of the operand is one of the result.
_REARRANGING = frozenset(
    (
        *("alias", "detach", "view", "_unsafe_view", "reshape", "flatten", "permute"),
        *("transpose", "t", "squeeze", "unsqueeze", "contiguous", "clone"),
    )
)
_PICKING = frozenset(("select", "getitem", "unbind", "item", "_local_scalar_dense"))


class _Part(NamedTuple):
    """Two parts of one family, with other labels, have no element in common."""

    family: Hashable
    label: Hashable
    choices: Node
    # Whether it is all of one expert's, and so has a token at most once.
    is_one_class: bool


def _name(node: Node) -> str:
    return target_name(node.target).partition(".")[0] if node.op == "call_function" else ""


def _size(node: Node) -> Size:
    return numel(array_meta(node).shape)


class Routing:
    def __init__(self, trace: MeteredTrace) -> None:
        self._trace = trace
        self._selected: dict[Hashable, Size] = {}

    def note(self, operands: list[Proxy], result: Proxy) -> None:
        """For an operator of `SELECTING`."""
        is_nonzero = len(operands) == 1
        masks = operands if is_nonzero else [x for x in operands[1:] if x.dtype is torch.bool]
        counts = [each for each in result.form.shape if is_from_data(each)]
        if len(masks) != 1 or len(counts) != 1 or (part := self._part(masks[0].node)) is None:
            return
        if any(map(is_from_data, (each for x in operands for each in x.form.shape))):
            return
        if _name(result.node) == "masked_select" and len({x.form.shape for x in operands}) > 1:
            return  # the mask is broadcast
        (count,), total = counts, _size(part.choices)
        _C.check(count == self._selected.setdefault(self._key(masks[0].node), count))
        source = self._beneath(part.choices, _REARRANGING)
        if part.is_one_class and _name(source) == "getitem" and _name(source.args[0]) == "topk":
            _C.check(count <= total // source.args[0].args[1])
        share = self._trace.ledger.shares.setdefault(part.family, Share(total, {}))
        share.parts.setdefault(part.label, count)

    def _is_intact(self, node: Node) -> bool:
        """Whether nothing has written to the node's result. `one_hot` writes once, to make its
        result."""
        block = self._trace.block_at.get(node)
        while _name(node) in (*_REARRANGING, "select"):
            node = node.args[0]
        is_filled = _name(node) == "one_hot" and self._trace.block_at.get(node) is block
        return block is None or self._trace.written[block] <= is_filled

    def _beneath(self, node: Node, names: frozenset[str]) -> Node:
        """The operand that `node` was made from by a chain of those operators."""
        while _name(node) in names and self._is_intact(node):
            node = node.args[0]
        return node

    def _key(self, value: object) -> Hashable:
        """Equal for views and comparisons that are made twice in the same way."""
        if isinstance(value, (list, tuple)):
            return tuple(map(self._key, value))
        if type(value) is Node and _name(value) in (*_REARRANGING, "select", "slice", "eq", "any"):
            return _name(value), self._key(value.args)
        return value if type(value) is Node else repr(value)

    def _part(self, mask: Node) -> _Part | None:
        node = self._beneath(mask, _REARRANGING | {"any"})
        if _name(node) not in ("eq", "select") or not self._is_intact(node):
            return None
        whole, *axis, which = node.args
        choices = whole
        if axis:
            if _name(hot := self._beneath(whole, _REARRANGING)) != "one_hot":
                return None
            choices = hot.args[0]
        if (label := self._label(which)) is None or not self._is_intact(choices):
            return None
        is_one_class = _C.statically_known_true(_size(node) == _size(choices))
        return _Part((self._key([whole, axis]), label[0]), label[1], choices, is_one_class)

    def _label(self, which: object) -> tuple[Hashable, Hashable] | None:
        """The family and the label of the value that a mask selects. Two values of one family
        differ if their labels do."""
        if type(which) is int:
            return (None, which) if which >= 0 else None
        if type(which) is _C.SymInt:
            made = (x for x in reversed(self._trace.recorder.bindings) if x.reader is None)
            which = next((x.node for x in made if _C.key(x.value) == _C.key(which)), None)
        if type(which) is not Node or numel(getattr(which.meta["val"], "shape", ())) != 1:
            return None
        steps, numbers = [], list[Any]()
        while _name(which) in _PICKING | _REARRANGING:
            which, *rest = which.args
            steps.append(len(rest))
            numbers += rest[-1:]
        # The positions that `nonzero` finds along one axis are all different.
        is_listed = _name(which) == "nonzero" and array_meta(which.args[0]).ndim == 1
        if not is_listed or not self._is_intact(which):
            return None
        return (which, *steps), repr(numbers)
