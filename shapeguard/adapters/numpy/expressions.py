"""The symbolic value of a NumPy scalar, read off the calls that made it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.dataflow import Dataflow, is_scalar
from shapeguard.adapters.numpy.runtime import ARITHMETIC, bare_target
from shapeguard.capture.numbers import converted
from shapeguard.graph.graph import Node, Target, array_meta
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Condition, Size
from shapeguard.ops.sizes import numel

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.values import Values

_MAX_DEPTH = 24
_MAX_VECTOR_DEPTH = 6
_MAX_VECTOR_LENGTH = 8

# A function, and the scalar nodes and numbers whose values it takes.
Formula: TypeAlias = tuple[Callable[..., Any], Sequence[Any]]


_COMPARED: dict[Target, Callable[..., object]] = {
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
_COMPARISONS = (*_COMPARED, *_COMPARED.values())
_PAIRED: dict[Target, Callable[..., object]] = {
    **_COMPARED,
    **ARITHMETIC,
    np.negative: operator.neg,
    np.absolute: operator.abs,
}
_NUMERIC: dict[Target, Callable[..., object]] = {
    **_PAIRED,
    **{function: function for function in _PAIRED.values()},
    np.minimum: _C.sym_min,
    np.maximum: _C.sym_max,
    np.ceil: math.ceil,
    np.floor: math.floor,
    np.trunc: math.trunc,
    np.rint: round,
    np.round: round,
    np.sqrt: partial(_C.apply, "sqrt"),
    np.log2: partial(_C.apply, "log2"),
}
_LOGICAL: dict[Target, Callable[..., object]] = {
    operator.and_: operator.and_,
    operator.or_: operator.or_,
    operator.invert: _C.sym_not,
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_not: _C.sym_not,
}
_OVER_SEQUENCES: dict[Target, Callable[..., object]] = {
    **dict.fromkeys((np.prod, "prod"), numel),
    **dict.fromkeys((np.sum, "sum"), sum),
    **dict.fromkeys((np.max, "max", max), lambda values: _C.sym_max(*values)),
    **dict.fromkeys((np.min, "min", min), lambda values: _C.sym_min(*values)),
    **dict.fromkeys((np.all, "all"), lambda values: reduce(operator.and_, _truths(values))),
    **dict.fromkeys((np.any, "any"), lambda values: reduce(operator.or_, _truths(values))),
}
_LOGICAL_FOLDS = (np.all, "all", np.any, "any")
_JOINING = (np.append, np.concatenate, np.hstack)
_FROM_ONE_VECTOR = (np.array, np.asarray, "astype", operator.getitem, np.flip, np.cumsum, "cumsum")
_CASTS = {np.int64: int, np.int32: int, np.float64: float}


def _kind(value: object) -> str:
    """The dtype's kind for a scalar node or a number, else `?`."""
    if type(value) is Node:
        return str(array_meta(value).dtype.kind) if is_scalar(value) else "?"
    if isinstance(value, np.generic):
        return value.dtype.kind
    return {bool: "b", int: "i", float: "f"}.get(PLAIN_CLASS.get(type(value), type(value)), "?")


def compares_integers(node: Node) -> bool:
    """Whether a `check` on integers could settle a branch on this scalar."""
    return _kind(node) in "iu" or (
        bare_target(node.target) in _NUMERIC and all(_kind(arg) in "iu" for arg in node.args)
    )


class Derivation:
    def __init__(self, values: Values, dataflow: Dataflow) -> None:
        self._values = values
        self._dataflow = dataflow
        self._derived: dict[Node, object] = {}
        self._did_arithmetic = False

    def checked(self, node: Node) -> object:
        """The scalar's value. Where Python's arithmetic gave it, the replay compares NumPy's."""
        value = self._value(node, 0)
        if self._did_arithmetic:
            self._values.expect(node, value)
        return value

    def _value(self, node: object, depth: int) -> object:
        if type(node) is not Node:
            return node.item() if isinstance(node, np.generic) else node
        if node not in self._derived:
            self._derived[node] = self._derive(node, depth)
        return self._derived[node]

    def _derive(self, node: Node, depth: int) -> object:
        plan = self._dataflow.plan(node)
        if plan is not None and not plan.symbols and not plan.outside:
            return self._dataflow.compute(plan, node).item()
        # Arithmetic on floats from data proves nothing, and could fail where NumPy's gives inf.
        allowed = "biu" if plan is None or plan.outside else "biuf"
        if depth < _MAX_DEPTH and (formula := self._formula(node, allowed)) is not None:
            function, operands = formula
            self._did_arithmetic = True
            value = function(*(self._value(each, depth + 1) for each in operands))
            return converted(value, float) if _kind(node) == "f" else value
        if plan is not None and _kind(node) in "biu" and all(map(has_fixed_shape, plan.nodes)):
            return self._values.pinned(node, plan).item()
        return self._counted(node)

    def _formula(self, node: Node, allowed: str) -> Formula | None:
        target, args, dtype = bare_target(node.target), node.args, array_meta(node).dtype
        if node.op == "placeholder" or node.kwargs or dtype.kind not in allowed:
            return None
        if target is operator.getitem and type(args[1]) is int:
            items = self._items(args[0]) if dtype.kind != "b" else None
            return items[args[1]] if items else None
        if target in _OVER_SEQUENCES and len(args) == 1:
            is_plain = dtype == (bool if target in _LOGICAL_FOLDS else np.int64)
            items = self._items(args[0]) if is_plain else None
            over = _OVER_SEQUENCES[target]
            return _composed(lambda *values: over(values), None, items) if items else None
        if target == "astype" and len(args) == 2:
            target, args = dtype.type, args[:1]
        kinds = set(map(_kind, args))
        if target in _CASTS and kinds <= set(allowed):
            return partial(converted, convert=_CASTS[target]), args
        if kinds == {"b"}:
            return (_LOGICAL[target], args) if target in _LOGICAL else None
        if dtype.kind != "b" and dtype not in (np.int64, np.float64):
            return None
        if target not in _NUMERIC or not kinds <= set(allowed) - {"b"}:
            return None
        return _NUMERIC[target], args

    def _items(self, array: Any, depth: int = 0) -> list[Formula] | None:
        """The elements of `np.array(x.shape)`, or of a short array that is computed from such."""
        if type(array) in (tuple, list) or _kind(array) != "?":
            items = array if type(array) in (tuple, list) else [array]
            # Arithmetic on floats from data proves nothing.
            usable = all(_kind(each) in ("i" if type(each) is Node else "if") for each in items)
            return [(operator.pos, [each]) for each in items] if usable else None
        if depth > _MAX_VECTOR_DEPTH or not _is_short(array) or self._dataflow.write_count(array):
            return None
        target, args, meta = bare_target(array.target), array.args, array.meta["val"]
        if target in _NUMERIC and not array.kwargs:
            sources = args
        elif target in _JOINING and not array.kwargs:
            sources = args if target is np.append else args[0]
        elif target in _FROM_ONE_VECTOR and array.kwargs.keys() <= {"dtype"}:
            sources = args[:1]
        else:
            return None
        if type(sources) is Node:
            return None
        parts = [items for each in sources if (items := self._items(each, depth + 1))]
        if not parts or len(parts) < len(sources):
            return None
        length, cast = meta.shape[0], _CASTS.get(meta.dtype.type)
        if cast is None and target not in _COMPARISONS:
            return None  # NumPy's arithmetic on booleans is not Python's
        if target in _NUMERIC:
            rows = zip(*(part * (length // len(part)) for part in parts), strict=True)
            return [_composed(_NUMERIC[target], cast, row) for row in rows]
        items = [_composed(operator.pos, cast, [each]) for part in parts for each in part]
        if target is operator.getitem:
            return items[args[1]] if _is_plain_slice(args[1]) else None
        if target in (np.cumsum, "cumsum"):
            return list(accumulate(items, lambda *pair: _composed(operator.add, cast, pair)))
        return items[::-1] if target is np.flip else items

    def _counted(self, node: Node) -> object:
        """A new symbol, or the one that the same mask gave before."""
        low, high, mask = _bounds(node)
        if mask is None or self._dataflow.write_count(mask):
            return self._values.symbol_for(node, low, high)
        if (mask, 0) not in self._values.counts:
            self._values.counts[mask, 0] = self._values.symbol_for(node, low, high)
        return self._values.counts[mask, 0]


def _composed(
    function: Callable[..., object], cast: type | None, parts: Sequence[Formula]
) -> Formula:
    def evaluate(*values: object) -> Any:
        rest = iter(values)
        result = function(*(part(*islice(rest, len(own))) for part, own in parts))
        return result if cast is None else converted(result, cast)

    return evaluate, [each for _, own in parts for each in own]


def _truths(values: Sequence[object]) -> list[Condition]:
    return [each != 0 for each in values]


def _is_short(array: object) -> bool:
    meta = array.meta["val"] if type(array) is Node and array.args else None
    if type(meta) is not ArrayMeta or meta.ndim != 1 or type(length := meta.shape[0]) is not int:
        return False
    return length <= _MAX_VECTOR_LENGTH and meta.dtype in (np.int64, np.float64, bool)


def _is_plain_slice(index: object) -> bool:
    bounds = (index.start, index.stop, index.step) if type(index) is slice else ()
    return bool(bounds) and all(each is None or type(each) is int for each in bounds)


def has_fixed_shape(node: Node) -> bool:
    val = node.meta["val"]
    return type(val) is not ArrayMeta or all(type(size) is int for size in val.shape)


def _bounds(node: Node) -> tuple[Size | None, Size | None, Node | None]:
    """What a scalar lies between, and the mask whose true elements it counts."""
    target, dtype = bare_target(node.target), array_meta(node).dtype
    if node.args and type(source := node.args[0]) is Node and type(source.meta["val"]) is ArrayMeta:
        meta = source.meta["val"]
        if target in (np.argmax, np.argmin, "argmax", "argmin"):
            return 0, numel(meta.shape) - 1, None
        if target in (np.searchsorted, "searchsorted"):
            return 0, numel(meta.shape), None
        counts = target is np.count_nonzero or (target in (np.sum, "sum") and meta.dtype == bool)
        if counts and len(node.args) == 1 and node.kwargs.keys() <= {"axis"}:
            return 0, numel(meta.shape), source
    if dtype.kind in "iu" and dtype.itemsize < 4:
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), None
    return (0 if dtype.kind == "u" else None), None, None
