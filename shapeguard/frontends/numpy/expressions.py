"""The symbolic value of a NumPy scalar, read off the calls that made it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from shapeguard import _C
from shapeguard.frontends.numpy.dataflow import Dataflow, is_scalar
from shapeguard.frontends.numpy.operands import PLAIN_CLASS
from shapeguard.frontends.numpy.runtime import bare_target
from shapeguard.frontends.shapes.sizes import numel
from shapeguard.fx.graph import Node
from shapeguard.inputs import ArrayMeta, Size

if TYPE_CHECKING:
    from shapeguard.frontends.numpy.values import Values

_MAX_DEPTH = 24
_MAX_ELEMENT_DEPTH = 6

# A function, and the scalar nodes and numbers whose values it takes.
Formula: TypeAlias = tuple[Callable[..., Any], Sequence[Any]]


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """`convert(value)` for `int`, `float` and the functions that round, with no guard."""
    if type(value) is _C.SymBool:
        value = _C.sym_ite(value, 1, 0)
    if convert is float:
        return _C.apply("float", value)
    return math.trunc(value) if convert is int else convert(value)


_PAIRED: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: operator.abs,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
_NUMERIC: dict[Any, Any] = {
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
_LOGICAL: dict[Any, Any] = {
    operator.and_: operator.and_,
    operator.or_: operator.or_,
    operator.invert: _C.sym_not,
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_not: _C.sym_not,
}
_OVER_SEQUENCES: dict[Any, Any] = {
    np.prod: numel,
    np.sum: _C.sym_sum,
    np.max: lambda values: _C.sym_max(*values),
    np.min: lambda values: _C.sym_min(*values),
}
_CASTS = {np.int64: int, np.int32: int, np.float64: float}


def _kind(value: Any) -> str:
    """The dtype's kind for a scalar node or a number, else `?`."""
    if type(value) is Node:
        return str(value.meta["val"].dtype.kind) if is_scalar(value) else "?"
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
        self._derived: dict[Node, Any] = {}
        self._did_arithmetic = False

    def checked(self, node: Node) -> Any:
        """The scalar's value. Where Python's arithmetic gave it, the replay compares NumPy's."""
        value = self._value(node, 0)
        if self._did_arithmetic:
            self._values.expect(node, value)
        return value

    def _value(self, node: Any, depth: int) -> Any:
        if type(node) is not Node:
            return node.item() if isinstance(node, np.generic) else node
        if node not in self._derived:
            self._derived[node] = self._derive(node, depth)
        return self._derived[node]

    def _derive(self, node: Node, depth: int) -> Any:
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
        if plan is not None and _kind(node) in "biu" and all(map(_has_fixed_shape, plan.nodes)):
            return self._values.pinned(node, plan).item()
        return self._counted(node)

    def _formula(self, node: Node, allowed: str) -> Formula | None:
        target, args, dtype = bare_target(node.target), node.args, node.meta["val"].dtype
        if node.op == "placeholder" or node.kwargs or dtype.kind not in allowed:
            return None
        if target is operator.getitem and type(args[1]) is int:
            return self._sized_element(args[0], args[1])
        if target == "astype" and len(args) == 2:
            target, args = dtype.type, args[:1]
        kinds = set(map(_kind, args))
        if target in _CASTS and kinds <= set(allowed):
            return partial(converted, convert=_CASTS[target]), args
        if kinds == {"b"}:
            return (_LOGICAL[target], args) if target in _LOGICAL else None
        if dtype.kind != "b" and dtype not in (np.int64, np.float64):
            return None
        if target in _OVER_SEQUENCES and len(args) == 1 and type(args[0]) in (tuple, list):
            whole = all(_kind(each) == "i" for each in args[0])
            return (lambda *items: _OVER_SEQUENCES[target](items), args[0]) if whole else None
        if target not in _NUMERIC or not kinds <= set(allowed) - {"b"}:
            return None
        return _NUMERIC[target], args

    def _sized_element(self, array: Node, position: int) -> Formula | None:
        formula = self._element(array, position)
        # Arithmetic on floats from data proves nothing.
        from_data = formula and any(
            type(each) is Node and _kind(each) == "f" for each in formula[1]
        )
        return None if from_data else formula

    def _element(self, array: Any, position: int, depth: int = 0) -> Formula | None:
        """An element of `np.array(x.shape)`, or of arithmetic on such arrays."""
        if _kind(array) in "if":
            return operator.pos, [array]
        if type(array) in (tuple, list):
            item = array[position if len(array) > 1 else 0]
            return (operator.pos, [item]) if _kind(item) in "if" else None
        if type(array) is not Node or depth > _MAX_ELEMENT_DEPTH or not array.args:
            return None
        meta, target = array.meta["val"], bare_target(array.target)
        if type(meta) is not ArrayMeta or meta.dtype not in (np.int64, np.float64):
            return None
        if meta.ndim != 1 or self._dataflow.write_count(array) or array.kwargs.keys() - {"dtype"}:
            return None
        position = 0 if type(meta.shape[0]) is int and meta.shape[0] == 1 else position
        if target in (np.array, np.asarray, "astype"):
            function, operands = operator.pos, array.args[:1]
        elif target in _NUMERIC and not array.kwargs:
            function, operands = _NUMERIC[target], array.args
        else:
            return None
        parts = [self._element(each, position, depth + 1) for each in operands]
        formulas = [each for each in parts if each is not None]
        if len(formulas) < len(parts):
            return None
        return _composed(function, _CASTS[meta.dtype.type], formulas)

    def _counted(self, node: Node) -> Any:
        """A new symbol, or the one that the same mask gave before."""
        low, high, mask = _bounds(node)
        if mask is None or self._dataflow.write_count(mask):
            return self._values.leaf(node, low, high)
        if (mask, 0) not in self._values.counts:
            self._values.counts[mask, 0] = self._values.leaf(node, low, high)
        return self._values.counts[mask, 0]


def _composed(function: Callable[..., Any], cast: type, parts: list[Formula]) -> Formula:
    def evaluate(*values: Any) -> Any:
        rest = iter(values)
        return converted(function(*(part(*islice(rest, len(own))) for part, own in parts)), cast)

    return evaluate, [each for _, own in parts for each in own]


def _has_fixed_shape(node: Node) -> bool:
    val = node.meta["val"]
    return type(val) is not ArrayMeta or all(type(size) is int for size in val.shape)


def _bounds(node: Node) -> tuple[Size | None, Size | None, Node | None]:
    """What a scalar lies between, and the mask whose true elements it counts."""
    target, dtype = bare_target(node.target), node.meta["val"].dtype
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
