"""What a call will return: its shape from the rule, its type from a run on tiny stand-ins."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import (
    NO_VALUE,
    Array,
    BadValueShape,
    parameters,
)
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES, RandomProxy, ScalarProxy, current
from shapeguard.adapters.numpy.ranges import value_range
from shapeguard.adapters.numpy.real_arrays import is_traceable
from shapeguard.adapters.numpy.table import NoRule, Op
from shapeguard.graph.graph import call_target, map_leaves
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta
from shapeguard.ops.axes import same_shape
from shapeguard.ops.sizes import ShapeMismatch

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.proxy import ValueProxy

# NumPy is asked for its own error only on arguments with at most this many elements each.
_MAX_DRY_RUN_SIZE = 1 << 24
_MAX_DENSE_SIZE = 1 << 12


class Prediction(NamedTuple):
    val: Any
    # The positions and keywords of the arguments that the call writes to.
    written: tuple[int | str, ...] = ()
    # The argument that comes back as the result, if one does.
    returned: int | str | None = None
    # Whether `val` may hold symbols that no node gives yet.
    is_new: bool = False
    # The classes of Python number that the result may be, in place of a NumPy scalar.
    plain: frozenset[type] = frozenset()


def predict(op: Op, args: tuple[object, ...], kwargs: dict[str, object]) -> Prediction:
    """Raises what eager would at the hints, or `NoRule`."""
    call = _Call(op, args, kwargs)
    error: Exception
    try:
        shapes = call.apply_rule()
    except ShapeMismatch as mismatch:
        error = (ValueError if type(mismatch) is BadValueShape else op.error)(str(mismatch))
    except (NoRule, TypeError, ValueError, AttributeError, LookupError) as problem:
        error = problem  # rules leave it to NumPy to say what is wrong with an argument
    else:
        return call.prediction(shapes)
    try:
        run_at_hints(op, args, kwargs, error)
    except (ValueError, IndexError) as raised:
        _note_assumptions(raised)
        raise
    raise error if type(error) is NoRule else NoRule(f"these arguments ({error})")


def _note_assumptions(error: Exception) -> None:
    """Name the runtime asserts so far. Eager may break one and get past this error, as when a count
    of 1 broadcasts."""
    if asserts := current().recorder.env.runtime_asserts:
        error.add_note(f"The trace has come here assuming {' and '.join(map(str, asserts[-4:]))}")


class _Call:
    def __init__(self, op: Op, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        self._op = op
        self._count = len(args)
        self._keywords = tuple(kwargs)
        self._given: dict[int | str, object] = dict(enumerate(args)) | kwargs
        self._converted: dict[int | str, object] = {}
        self._written: list[int | str] = []
        self._out: int | str | None = None

    def apply_rule(self) -> object:
        self._parameters = parameters(self._op, self._count, self._keywords)
        for where, value in self._given.items():
            if value is None or value is NO_VALUE:
                self._converted[where] = None
                continue
            name, conversion = self._parameters[where]
            self._converted[where] = conversion.for_rule(value)
            if name == "out":
                self._out = where
            if name == "out" or name in self._op.writes:
                self._written.append(where)
        shapes = call_target(self._op.rule, *self._spread(self._converted))
        if self._out is not None and type(out := self._converted[self._out]) is Array:
            same_shape(shapes, out.shape)
            return out
        return shapes

    def prediction(self, shapes: object) -> Prediction:
        written = tuple(self._written)
        if type(shapes) is ArrayMeta:
            return Prediction(shapes, written)
        result = self._tiny_result()
        if type(shapes) is not Array:
            return Prediction(_describe(shapes, result), written, self._out)
        if type(shapes.value) not in VALUE_PROXIES:
            raise NoRule("an output that is no array")
        returned = next(where for where, each in self._converted.items() if each is shapes)
        return Prediction(shapes.value._meta, written, returned)

    def _spread(self, values: dict[int | str, object]) -> tuple[list[object], dict[str, object]]:
        """As args and kwargs. `values` has the positional arguments first, in order."""
        keywords = {name: values[name] for name in self._keywords} if self._keywords else {}
        return [*values.values()][: self._count], keywords

    def _tiny(self, where: int | str) -> object:
        given, converted = self._given[where], self._converted[where]
        if converted is None:
            return given
        name, conversion = self._parameters[where]
        tiny = conversion.for_tiny_run(given, converted)
        override = self._op.tiny.get(name, tiny)
        return override(tiny) if override is not tiny and callable(override) else override

    def _tiny_result(self) -> object:
        try:
            tiny = {where: self._tiny(where) for where in self._given}
            with np.errstate(all="ignore"):
                return call_target(self._op.dry_run or self._op.target, *self._spread(tiny))
        except Exception as error:
            failure = error
        # Either the call is wrong, or it does not work on arrays of size 1.
        args, kwargs = self._spread(self._given)
        return run_at_hints(self._op, tuple(args), kwargs, failure)


def like_sequence(model: Any, items: list[object]) -> object:
    return type(model)(*items) if hasattr(model, "_fields") else type(model)(items)


def _describe(shapes: Any, result: Any) -> object:
    """`result` as the tiny run gave it, at the sizes that the rule gave."""
    if shapes is None or type(shapes) is ArrayMeta:
        return shapes
    if type(shapes) is list:
        samples = result if len(result) == len(shapes) else [result[0]] * len(shapes)
        return like_sequence(result, list(map(_describe, shapes, samples)))
    if type(result) in (bool, int, float):
        return current().values.fresh(type(result))
    if type(result) is complex:  # from `1j * np.float64(2)`, which Python computes by itself
        return ArrayMeta("numpy", (), np.dtype(complex), cls=complex)
    if not isinstance(result, (np.ndarray, np.generic)) or not is_traceable(result.dtype):
        raise NoRule(f"a result of type {getattr(result, 'dtype', type(result).__name__)}")
    cls = type(result) if not shapes and isinstance(result, np.generic) else np.ndarray
    return ArrayMeta("numpy", shapes, result.dtype, cls=cls)


def describe_real(value: Any) -> Any:
    """The description of a result that was computed."""
    if isinstance(value, (tuple, list)):
        return _describe(list(map(describe_real, value)), value)
    return _describe(np.shape(value), value)


class _CannotDryRun(Exception):
    pass


def _at_hints(leaf: Any) -> Any:
    """A real argument with the leaf's type and its size at the hints."""
    if type(leaf) is RandomProxy:
        return operands.tiny_leaf(leaf)
    if type(leaf) in PLAIN_CLASS:
        if (value := _C.hint(leaf)) is None or abs(value) > _MAX_DRY_RUN_SIZE:
            raise _CannotDryRun
        return value
    if type(leaf) not in VALUE_PROXIES:
        return leaf
    shape = [_at_hints(size) for size in leaf.shape]
    if math.prod(shape) > _MAX_DRY_RUN_SIZE:
        raise _CannotDryRun
    if (value := current().dataflow.at_hints(leaf._node)) is not None:
        return value.copy()
    element = np.full(1, _typical_element(leaf)).astype(leaf._meta.dtype)
    if type(leaf) is ScalarProxy:
        return element[0]
    spread = np.ndarray(shape, leaf._meta.dtype, element, strides=[0] * len(shape))
    return spread.copy() if spread.size <= _MAX_DENSE_SIZE else spread


def _typical_element(proxy: ValueProxy) -> int:
    """A stand-in element. For indices with a known range, the end that is first out of bounds."""
    if (ends := value_range(current().dataflow, proxy._node)) is None:
        return int(proxy._meta.dtype.kind not in "iu")
    least, greatest = _at_hints(ends.least), _at_hints(ends.greatest)
    return int(greatest if greatest >= ~least else least)


def run_at_hints(
    op: Op, args: tuple[object, ...], kwargs: dict[str, object], error: Exception
) -> object:
    """Ask NumPy about a call that the prediction failed on, or else raise `error`."""
    try:
        real = map_leaves((args, kwargs), _at_hints)
    except _CannotDryRun:
        raise error from None
    try:
        with np.errstate(all="ignore"):
            return call_target(op.dry_run or op.target, *real)
    except Exception as raised:
        # Without a rule, the error may be due to the stand-ins' made-up values.
        if type(error) is NoRule and not isinstance(raised, TypeError):
            raise error from None
        raise
