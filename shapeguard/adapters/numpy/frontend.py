"""What the tracer and the capture ask of the NumPy front end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from shapeguard.adapters.joins import Joins
from shapeguard.adapters.numpy import calls, inference, names, reuse
from shapeguard.adapters.numpy.joins import NumpyJoins
from shapeguard.adapters.numpy.operands import tiny_leaf
from shapeguard.adapters.numpy.outside_arrays import OutsideArrays
from shapeguard.adapters.numpy.proxy import (
    PROXIES,
    VALUE_PROXIES,
    ArrayProxy,
    CapturedProxy,
    RandomProxy,
    ScalarProxy,
    is_traced,
    running,
)
from shapeguard.adapters.numpy.real_arrays import refuse_array
from shapeguard.adapters.numpy.rules import INDEXERS
from shapeguard.adapters.numpy.rules.random import RANDOM_METAS
from shapeguard.adapters.numpy.trace import Trace
from shapeguard.adapters.protocol import Frontend, OutsidePolicy
from shapeguard.capture import Capture
from shapeguard.capture.holders import Holder
from shapeguard.capture.interrupts import Restore
from shapeguard.capture.library import Function
from shapeguard.containers import map_contents
from shapeguard.errors import UnsupportedError
from shapeguard.graph.graph import Node, array_meta, map_leaves
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.inputs import ArrayMeta, Condition, Size, Source

T = TypeVar("T")


class NumpyFrontend(Frontend):
    packages = ("numpy", __package__)
    arrays = PROXIES
    functions = frozenset((np.ufunc, type(np.sum)))
    converts_only_as_guest = True
    values = frozenset(map(type, map(np.dtype, "?bhilBHILefdFD")))

    def __init__(self, recorder: Recorder, capture: Capture, policy: OutsidePolicy) -> None:
        super().__init__(recorder, capture, policy)
        self.trace = Trace(recorder)
        self._outside = OutsideArrays(self)

    def joins(self) -> list[Joins]:
        return [NumpyJoins(self.trace)]

    def start(self, restores: list[Restore]) -> None:
        env, outer = self.recorder.env, running.trace
        restores.append(partial(setattr, running, "trace", outer))
        restores.append(partial(setattr, env, "_ufunc_handler", None))
        restores.append(partial(setattr, env, "_undecided_handler", None))
        restores.append(partial(setattr, self.trace, "moment", 0))
        restores.append(self._outside.undo_writes)
        env._undecided_handler = self.trace.values.pinned_symbol
        running.trace, env._ufunc_handler = self.trace, self.trace.call_ufunc

    def run(self, call: Callable[[], T]) -> T:
        before = np.geterr()
        result = call()
        if self.capture.final_context.run(np.geterr) != before:
            raise UnsupportedError("np.seterr outlasts the function, so it cannot be replayed")
        for read in self.trace.settings_read:
            source = Source.call(read, f"np.{read.__name__}()").apply(repr)
            self.recorder.expect("value", source, repr(read()))
        self._outside.refuse_writes()
        self.trace.untraced.refuse_unseen_writes()
        return result

    def describe(self, source: Source, value: Any) -> ArrayMeta | None:
        cls = type(value)
        if cls in PROXIES:
            raise unsupported(f"{source.text} is an array of another trace")
        if not issubclass(cls, (np.ndarray, np.number, np.bool_)):
            return None
        refuse_array(value, source.text)
        return ArrayMeta("numpy", value.shape, value.dtype, value.strides, 0, value.itemsize, cls)

    def wrap_array(self, node: Node, example: object) -> object:
        self.trace.examples[node] = example
        if issubclass(type(example), np.generic):
            self.trace.dataflow.outside[node] = example
        return self.trace.wrap(node, self.trace.interned(array_meta(node)))

    def wrap_other(self, source: Source, value: object) -> object:
        if type(value) not in RANDOM_METAS:
            return NotImplemented
        self.recorder.expect("type", source, type(value))
        node = self.recorder.add_input(source, None)
        return RandomProxy(self.trace, node, RANDOM_METAS[type(value)])

    def unwrap(self, value: Any) -> object:
        if type(value) in PROXIES:
            return self.trace.node_of(value)
        if issubclass(type(value), np.ndarray):
            self._outside.refuse_kept(value)
            return self.trace.node_of(self.trace.untraced.adopt(value).copy("K"))
        if type(value).__module__.startswith(__package__):
            raise UnsupportedError(
                "the result holds an array's .flat or .flags, or a generator's method"
            )
        return value if issubclass(type(value), np.generic) else NotImplemented

    # What the capture asks.

    def outside(self, source: Source, value: object) -> object:
        return value if type(value) in PROXIES else self._outside.lift(source, value)

    def has_traced_constants(self) -> bool:
        is_beside_torch = self.capture.libraries[0] is not self
        return self.trace.has_recorded and (is_beside_torch or self.capture.may_need_real_arrays)

    def is_written(self, array: Any) -> bool:
        is_array = issubclass(type(array), ArrayProxy)
        return is_array and self.trace.dataflow.is_written(self.trace.node_of(array))

    def expect_contents(self, holder: Holder) -> None:
        if type(holder.seen) is CapturedProxy:
            self._outside.guard_contents(holder.source.text, self.capture.outside.pin(holder.real))

    def replacement(self, callee: object, *, by_program: bool) -> Function | None:
        found = calls.replacement(self.trace, self.capture, callee)
        return found and partial(self.capture.call_library, self, found)

    def records(self, method: object) -> bool:
        return calls.is_recorded(method)

    def subscript(self, holder: object) -> Function | None:
        if id(holder) not in INDEXERS:
            return None
        record = partial(self.trace.call_function, INDEXERS[id(holder)])
        return lambda key: self.capture.call_library(self, lambda *args: record(args, {}), key)

    def call(self, function: Function, args: Sequence[object], kwargs: dict[str, object]) -> object:
        capture = self.capture
        if capture.direct_library is self:
            return function(*args, **kwargs)
        args, kwargs = _lowered(capture, (args, kwargs))
        return map_contents(function(*args, **kwargs), capture.presented)

    def call_compiled(
        self, function: Function, args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        if inference.applies_to(args, kwargs):
            return self.call(
                lambda *given, **named: inference.call(function, given, named), args, kwargs
            )
        return self.trace.untraced.call_compiled(function, *self.capture.plain((args, kwargs)))

    def operands(self, left: object, right: object) -> tuple[object, object] | None:
        if not any(
            type(each) in PROXIES or isinstance(each, (np.ndarray, np.generic))
            for each in (left, right)
        ):
            return None
        return _lowered(self.capture, (left, right))

    def eager_class(self, stand_in: object) -> type:
        return stand_in.__class__

    def exact_class(self, stand_in: object) -> type:
        if type(stand_in) is ArrayProxy and stand_in._node.op.startswith("call"):
            return self.trace.layouts.class_of(stand_in)
        return self.eager_class(stand_in)

    def has_attribute(self, stand_in: object, name: str) -> bool:
        if type(stand_in) not in VALUE_PROXIES:
            return hasattr(stand_in.__class__, name)
        is_mapped = type(stand_in) is not ScalarProxy and stand_in.__class__ is np.memmap
        return hasattr(
            tiny_leaf(stand_in).view(np.memmap) if is_mapped else tiny_leaf(stand_in), name
        )

    def length(self, array: Any) -> Size:
        return array._length() if isinstance(array, ArrayProxy) else len(array)

    def number(self, array: object, convert: Callable[[object], object]) -> object:
        return self.trace.values.converted(array, convert)

    def condition(self, array: object) -> Condition:
        return self.trace.values.condition(array) if is_traced(array) else bool(array)

    def contents(self, array: object) -> object:
        if not is_traced(array):
            raise unsupported("the text of this traced value cannot be worked out")
        self.trace.settings_read.add(np.get_printoptions)
        return self.trace.values.array(array)

    def as_of_now(self, array: object) -> object:
        known = self.trace.values.constant(array) if type(array) is ArrayProxy else None
        if known is None:
            return array
        self.trace.settings_read.add(np.get_printoptions)
        return known.copy()

    def index_range(self, bounds: Sequence[Size]) -> object:
        return self.trace.call_function(np.arange, tuple(bounds), {})

    def reduction(self, builtin: Function, values: object) -> object:
        return calls.reduction(self.trace, builtin, values)

    def are_one_array(self, a: Any, b: Any) -> bool:
        classes = {type(a), type(b)}
        if classes == {CapturedProxy} or not classes <= {ArrayProxy, CapturedProxy}:
            return False
        return self.trace.layouts.are_one_array(a, b)

    operation_name = staticmethod(names.operation_name)
    operation_named = staticmethod(names.operation_named)
    substitutes = staticmethod(reuse.substitutes)
    spell = staticmethod(names.spell)


def _lowered(capture: Capture, values: T) -> T:
    """With our own symbolic numbers in place of torch's, which NumPy's rules do not take."""

    def lower(leaf: Any) -> object:
        is_shape = isinstance(leaf, tuple) and not capture.numbers.isdisjoint(map(type, leaf))
        return tuple(map(capture.symbol, leaf)) if is_shape else capture.symbol(leaf)

    lowered: T = map_leaves(values, lower)
    return lowered
