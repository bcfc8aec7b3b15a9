"""Decides a test that comes out the same for any data, as `finished | at_limit` does at the limit.

That is how a decoding loop's bound reaches the test that ends it.
"""

from __future__ import annotations

from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.torch.metering.trace import MeteredTrace
from shapeguard.graph.graph import Node, target_name

_DEEPEST = 12
_KEEPING_TRUTH = ("max", "min", "any", "all", "to", "_to_copy", "clone", "alias", "view", "reshape")
_BY_ONE_OPERAND = {
    **dict.fromkeys(("__or__", "bitwise_or", "logical_or"), True),
    **dict.fromkeys(("__and__", "bitwise_and", "logical_and"), False),
}


def known_truth(trace: MeteredTrace, node: object, depth: int = 0) -> bool | None:
    """The truth that every element is known to have, or None."""
    if type(node) is not Node:
        return None
    if node.op != "call_function" or depth > _DEEPEST or trace.block_at.get(node) in trace.written:
        return None
    (name, _, overload), args = target_name(node.target).partition("."), node.args

    def of(operand: Any) -> bool | None:
        return known_truth(trace, operand, depth + 1)

    is_mask = getattr(node.meta["val"], "dtype", None) is torch.bool
    if name == "full" and is_mask and _C.hint(args[1]) is not None:
        return bool(args[1])
    if name in _BY_ONE_OPERAND:
        deciding = _BY_ONE_OPERAND[name]
        return deciding if any(of(each) is deciding for each in reversed(args)) else None
    if name in _KEEPING_TRUTH and overload != "other":
        found = of(args[0])
        return found if is_mask or not found else None
    is_test_of_zero = name in ("eq", "ne") and type(args[1]) is int and args[1] == 0
    is_negation = name in ("bitwise_not", "logical_not") and is_mask
    if (is_test_of_zero or is_negation) and (found := of(args[0])) is not None:
        return found == (name == "ne")
    return None
