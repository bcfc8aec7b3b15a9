"""Records a call that the trace does not enter, with a check of its result for each replay.

A description is the result with an `ArrayMeta` for each array, in which a size of None depends on
data, and with the class `int`, `float` or `bool` for each Python number.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from shapeguard.adapters.numpy import operands, runtime
from shapeguard.adapters.numpy.proxy import PROXIES, current
from shapeguard.adapters.numpy.real_arrays import is_traceable
from shapeguard.adapters.numpy.table import NoRule, label_of
from shapeguard.containers import rebuild, take_apart
from shapeguard.graph.graph import Node, map_leaves
from shapeguard.inputs import ArrayMeta, Size
from shapeguard.ops import written

_NUMBERS = (bool, int, float)
_CONSTANTS = (type(None), str, ModuleType, np.dtype)
_MAX_ITEMS = 64
# Describes a result that the trace gives as None, whatever it is.
IGNORED = object()


class ResultSequence(tuple[object, ...]):
    """Describes results in any sequence, which the trace gives as a tuple."""

    __slots__ = ()


def described(sample: object, shape_of: Callable[[Any], Iterable[Size | None]]) -> object:
    """The description of a result that is like `sample`. Its arrays are visited in order."""
    cls = type(sample)
    if (cls is np.ndarray or issubclass(cls, np.generic)) and is_traceable(dtype := sample.dtype):  # type: ignore[attr-defined]
        return ArrayMeta("numpy", tuple(shape_of(sample)), dtype, cls=cls)  # type: ignore[arg-type]
    if cls in _NUMBERS:
        return cls
    if isinstance(sample, _CONSTANTS):
        return sample
    parts = take_apart(sample) if issubclass(cls, (tuple, list, dict)) else None
    if parts is None or len(parts[1]) > _MAX_ITEMS:
        raise NoRule(f"a result of type {cls.__name__}")
    return rebuild(parts[0], *(described(child, shape_of) for child in parts[1]))


def record(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    description: object,
) -> tuple[Node, Any]:
    """The call's node, and what the user's code gets for its result."""
    trace = current()

    def argument(leaf: Any) -> object:
        if issubclass(type(leaf), np.ndarray):
            leaf = trace.untraced.adopt(leaf)
        return trace.node_of(leaf) if type(leaf) in PROXIES else leaf

    arguments, keywords = map_leaves((tuple(args), dict(kwargs)), argument)
    node = trace.recorder.call(trace.under_errstate(function), arguments, keywords, None)
    node.meta["opaque"] = True
    for each in written(node):
        if each not in trace.dataflow.frozen:
            trace.dataflow.note_write(each, node)
    return node, _checked(node, description, label_of(function))


def _checked(node: Node, description: object, name: str) -> object:
    trace = current()
    call = trace.recorder.call
    if type(description) is ArrayMeta:
        sizes: Sequence[Size | None] = description.shape
        expected = tuple(-1 if size is None else size for size in sizes)
        shape = tuple(operands.fresh_size() if size is None else size for size in sizes)
        meta = ArrayMeta("numpy", shape, description.dtype, cls=description.cls)
        node.meta["val"] = meta = trace.interned(meta)
        call(runtime.expect_result, (node, expected, meta.dtype, name), {}, None)
        return trace.wrap(node, meta, is_new=True)
    if description is IGNORED:
        return None
    if issubclass(type(description), _CONSTANTS):
        call(runtime.expect_outline, (node, runtime.outline(description), name), {}, None)
        return description
    if type(description) is type:
        call(runtime.expect_outline, (node, runtime.outline(description()), name), {}, None)
        node.meta["val"] = value = trace.values.fresh(description)
        trace.values.bind(value, node)
        return value
    parts = take_apart(description)
    assert parts is not None
    layout, children = parts
    if type(description) is not ResultSequence:
        call(runtime.expect_outline, (node, runtime.outline(description), name), {}, None)
    keys = range(layout.length) if layout.keys is None else layout.keys
    readers = [(operator.getitem, key) for key in keys] + [(getattr, n) for n in layout.attributes]
    items = [
        _checked(call(reader, (node, key), {}, None), child, name)
        for (reader, key), child in zip(readers, children, strict=True)
    ]
    return tuple(items) if type(description) is ResultSequence else rebuild(layout, *items)
