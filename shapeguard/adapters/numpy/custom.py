"""Shape rules that users give for their own and compiled functions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from shapeguard.adapters.numpy import operands, runtime
from shapeguard.adapters.numpy.proxy import PROXIES, current
from shapeguard.adapters.numpy.table import label_of
from shapeguard.capture.hooks import hooks
from shapeguard.graph.graph import Node, map_leaves, nodes_in
from shapeguard.inputs import ArrayMeta

# By id, since a callable need not be hashable. Holding the function keeps its id its own.
_rules: dict[int, tuple[Any, Callable[..., Any]]] = {}


def register_shape_rule(function: Callable[..., Any], rule: Callable[..., Any]) -> None:
    """Make NumPy traces record `function` as one call, and ask `rule` what it returns.

    `rule` gets the call's arguments, in which arrays have a shape and a dtype but no contents. It
    returns `(shape, dtype)`; a shape alone, for the dtype of the first array argument; an array
    that the result is like; a list or tuple of those for several results; or None. A size of None
    depends on the data. Each replay checks the real result against the rule.
    """
    for name, value in (("function", function), ("rule", rule)):
        if not callable(value):
            raise TypeError(f"{name} must be callable, not {type(value).__name__}")
    _rules[id(function)] = function, rule


def rule_for(function: Any) -> Callable[..., Any] | None:
    entry = _rules.get(id(function))
    return None if entry is None else entry[1]


def call(rule: Callable[..., Any], function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    trace = current()
    arrays = []

    def argument(leaf: Any) -> Any:
        if isinstance(leaf, (np.ndarray, np.generic)):
            arrays.append(leaf)
        if issubclass(type(leaf), np.ndarray):
            leaf = trace.untraced.adopt(leaf)
        return trace.node_of(leaf) if type(leaf) in PROXIES else leaf

    arguments, keywords = map_leaves((args, kwargs), argument)
    answer = hooks.callee(rule)(*args, **kwargs)
    name = label_of(function)
    val = _described(answer, arrays[0].dtype if arrays else None, name)
    node = trace.recorder.call(function, arguments, keywords, val)
    # The function is free to write to any of its arguments.
    for each in nodes_in((arguments, keywords)):
        if each not in trace.dataflow.frozen:
            trace.dataflow.note_write(each, node)
    return _checked(node, val, name)


def _is_shape(value: Any) -> bool:
    return type(value) in (tuple, list) and all(
        size is None or (hasattr(type(size), "__index__") and not getattr(size, "ndim", 0))
        for size in value
    )


def _is_dtype(value: Any) -> bool:
    return isinstance(value, (np.dtype, type, str))


def _described(answer: Any, default_dtype: Any, name: str) -> Any:
    if answer is None:
        return None
    if hasattr(answer, "shape") and hasattr(answer, "dtype"):
        shape, dtype = tuple(answer.shape), answer.dtype
    elif _is_shape(answer) and default_dtype is not None:
        shape, dtype = answer, default_dtype
    elif type(answer) not in (tuple, list) or _is_shape(answer):
        raise TypeError(f"the shape rule of {name} must return (shape, dtype), not {answer!r}")
    elif len(answer) == 2 and _is_shape(answer[0]) and _is_dtype(answer[1]):
        shape, dtype = answer[0], np.dtype(answer[1])
    else:
        return tuple(_described(each, default_dtype, name) for each in answer)
    sizes = tuple(None if size is None else operands.size(size) for size in shape)
    return ArrayMeta("numpy", sizes, dtype, cls=np.ndarray if sizes else dtype.type)  # type: ignore[arg-type]


def _checked(node: Node, val: Any, name: str) -> Any:
    trace = current()
    call = trace.recorder.call
    if type(val) is tuple:
        return tuple(
            _checked(call(operator.getitem, (node, position), {}, each), each, name)
            for position, each in enumerate(val)
        )
    if val is None:
        return None
    expected = tuple(-1 if size is None else size for size in val.shape)
    val.shape = tuple(operands.fresh_size() if size is None else size for size in val.shape)
    call(runtime.expect_result, (node, expected, val.dtype, name), {}, None)
    return trace.wrap(node, trace.interned(val), is_new=True)
