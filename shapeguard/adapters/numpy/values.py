"""What Python code gets when it asks a proxy for its value.

A constant gives its value. A scalar made from sizes gives their expression, and the replay checks
that NumPy's fixed-width arithmetic agrees. One made from data gives an unbacked symbol.
"""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import expressions, runtime, validation
from shapeguard.adapters.numpy.dataflow import Plan, is_scalar
from shapeguard.adapters.numpy.operands import array
from shapeguard.adapters.numpy.proxy import ScalarProxy, ScalarUnionProxy, ValueProxy
from shapeguard.adapters.numpy.real_arrays import RealValue
from shapeguard.adapters.numpy.table import BY_TARGET
from shapeguard.capture.numbers import converted
from shapeguard.capture.operators import is_settled
from shapeguard.capture.texts import TRACED_TEXT
from shapeguard.graph.graph import Node, array_meta
from shapeguard.graph.recorder import unsupported, user_place
from shapeguard.inputs import PLAIN_CLASS, Condition, Scalar, Size, Symbolic
from shapeguard.ops.sizes import item_count, unbacked_between
from shapeguard.symbols.messages import branch_on_contents

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.trace import Trace


# A larger captured array is too costly to compare before each call, so only the replay checks it.
_MAX_GUARDED_BYTES = 1 << 12
MAX_LISTED = 100_000
ITEM_CLASS: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float}


def _depends_on_data(condition: Condition) -> bool:
    return _C.hint(condition) is None and not is_settled(condition)


class Values:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._recorder = trace.recorder
        self._dataflow = trace.dataflow
        self.scalars: dict[Node, object] = {}
        self._guarded: set[Node] = set()
        # Set in a PyTorch trace, where a NumPy array is typically a table of settings. A number
        # read from a captured array is then plain and guarded, so the program may branch on it.
        self.pins_captured = False
        # The number of true elements of a mask, by its node and its count of writes.
        self.counts: dict[tuple[Node, int], Size] = {}

    def fresh_integer(self, low: Size | None = None, high: Size | None = None) -> Size:
        """An unbacked symbol, with bounds that hold by construction."""
        self._trace.repeatable = False
        if low is not None and high is not None and _C.statically_known_true(low == high):
            return low
        return unbacked_between(self._recorder.env, low, high)

    def fresh(self, cls: type, low: Size | None = None, high: Size | None = None) -> Scalar:
        self._trace.repeatable = False
        if cls is float:
            return self._recorder.env._create_float(None)
        return self.fresh_integer(0, 1) == 1 if cls is bool else self.fresh_integer(low, high)

    def bind(self, value: Scalar, node: Node) -> None:
        """`node` gives a Python scalar, for which `fresh` made `value`."""
        if type(value) is _C.SymBool:
            (value,) = _C.free_symbols(value)
            node = self._recorder.call(int, (node,), {}, value)
        self._recorder.bind(value, node)

    def plain_if_constant(self, value: object, node: Node) -> object:
        """The Python scalar that `node` gives, as a plain one if it depends on no data."""
        plan = self._dataflow.plan(node)
        if plan is None or plan.outside or not all(map(expressions.has_fixed_shape, plan.nodes)):
            return value if (plan := self._from_captured(node)) is None else self.pinned(node, plan)
        return self.pinned(node, plan)

    def _from_captured(self, node: Node) -> Plan | None:
        """Its plan, if `pins_captured` applies. Sizes, counters and scalar arguments stay
        symbolic."""
        plan = self._dataflow.plan(node) if self.pins_captured else None
        if plan is None or plan.symbols or not plan.outside or any(map(is_scalar, plan.outside)):
            return None
        return plan if all(map(expressions.has_fixed_shape, plan.outside)) else None

    def read(self, function: Callable[..., object], args: tuple[object, ...], value: Scalar) -> Any:
        """Record a call that gives the Python scalar `value`."""
        if type(value) in PLAIN_CLASS:
            self.bind(value, self._recorder.call(function, args, {}, value))
        return value

    def constant(self, proxy: ValueProxy) -> Any:
        """The value if it is the same in every call, else None."""
        self._trace.repeatable = False
        return self._dataflow.constant(self._trace.node_of(proxy))

    def pinned(self, node: Node, plan: Plan) -> Any:
        """The value that `plan` gives now. Guards, or a check in the replay, pin it to that."""
        value = self._computed(node, plan)
        if not all(map(is_scalar, plan.outside)):
            value = copy.copy(value)
            self.expect(node, value)
        return value

    def pinned_symbol(self, symbolic: Symbolic) -> object:
        """The plain value that Python code needs, if its unbacked symbols come from constants and
        captured arrays alone. Else None."""
        unknown = {_C.key(x) for x in _C.free_symbols(symbolic) if _C.hint(x) is None}
        bindings = [x for x in self._recorder.bindings if _C.key(x.value) in unknown]
        plans = [self._dataflow.plan(each.node) for each in bindings]
        if not unknown or len(bindings) != len(unknown) or None in plans:
            return None
        values = {}
        for (symbol, node, reader, args), plan in zip(bindings, filter(None, plans), strict=True):
            value = self._computed(node, plan)
            if reader is not None:
                node, value = (
                    self._recorder.call(reader, (node, *args), {}, None),
                    reader(value, *args),
                )
            self.expect(node, value)
            values[_C.structure(symbol)[1]] = value
        return PLAIN_CLASS[type(symbolic)](_C.evaluate(symbolic, values))

    def _computed(self, node: Node, plan: Plan) -> object:
        for symbol in plan.symbols:
            PLAIN_CLASS[type(symbol)](symbol)
        for each in plan.outside:
            self._guard_contents(each)
        return self._dataflow.compute(plan, node)

    def _guard_contents(self, node: Node) -> None:
        if node in self._guarded:
            return
        self._guarded.add(node)
        real = self._dataflow.outside[node]
        if is_scalar(node):
            self._recorder.expect("value", node.meta["source"], real)
        elif real.nbytes <= _MAX_GUARDED_BYTES and not self._recorder.any_layout:
            source = node.meta["source"]
            text = f"the contents of the captured array {source.text}"
            self._recorder.expect("value", source.apply(np.ndarray.tobytes, text), real.tobytes())

    def expect(self, node: Node, value: object) -> None:
        self._recorder.call(runtime.expect_value, (node, value, user_place()), {}, None)

    def if_pinned(self, proxy: ValueProxy) -> RealValue | None:
        """The real value, with guards; None if it depends on data."""
        self._trace.repeatable = False
        node = self._trace.node_of(proxy)
        plan = self._dataflow.plan(node)
        value = None if plan is None else self.pinned(node, plan)
        if isinstance(value, np.ndarray):
            # A write through the real array would be lost to the graph.
            value = value.view()
            value.flags.writeable = False
        return value

    def array(self, proxy: ValueProxy) -> Any:
        if (value := self.if_pinned(proxy)) is not None:
            return value
        if not proxy.shape and proxy.dtype.kind in "biu":
            return proxy.dtype.type(ITEM_CLASS[proxy.dtype.kind](self.item(proxy)))
        raise unsupported(
            f"{self._trace.untraced.callee} needs the contents of a traced {proxy._meta!r}, and "
            "cannot be traced. A function can be given a rule with register_shape_rule."
        )

    def _scalar(self, node: Node) -> object:
        if node not in self.scalars:
            self.scalars[node] = expressions.Derivation(self, self._dataflow).checked(node)
        return self.scalars[node]

    def symbol_for(self, node: Node, low: Size | None = None, high: Size | None = None) -> Any:
        """The unbacked symbol for a scalar made from data."""
        if node not in self.scalars:
            cls = ITEM_CLASS[array_meta(node).dtype.kind]
            self.scalars[node] = self.read(cls, (node,), self.fresh(cls, low, high))
        return self.scalars[node]

    def _only_element(self, proxy: ValueProxy) -> ScalarProxy:
        if type(proxy) is ScalarProxy:
            return proxy
        if not _C.require(proxy.size == 1, "the array must have one element"):
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        element: ScalarProxy = proxy[(0,) * proxy.ndim]
        return element

    def item(self, proxy: ValueProxy, *index: object, may_pin: bool = True) -> Any:
        self._trace.repeatable = False
        if len(index) == 1 and type(index[0]) is tuple:
            index = index[0]
        if len(index) == 1:
            proxy = proxy.take(index[0])
        elif index:
            if len(index) != proxy.ndim:
                raise ValueError("incorrect number of indices for array")
            proxy = proxy[index]
        scalar = self._only_element(proxy)
        if scalar.dtype.kind not in ITEM_CLASS or scalar.dtype.itemsize > 8:
            return self.array(scalar).item()
        node = self._trace.node_of(scalar)
        if may_pin and (plan := self._from_captured(node)) is not None:
            return self.pinned(node, plan).item()
        return self._scalar(node)

    def tolist(self, proxy: Any) -> object:
        if not proxy.ndim:
            return self.item(proxy)
        if (value := self.constant(proxy)) is not None:
            return value.tolist()
        if math.prod(map(item_count, proxy.shape)) > MAX_LISTED:
            raise unsupported(f"tolist is limited to {MAX_LISTED} elements while tracing")
        return [self.tolist(row) for row in proxy]

    def index(self, proxy: ValueProxy) -> Size:
        if proxy.shape or proxy.dtype.kind not in "iu":
            operator.index(np.zeros((1,) * proxy.ndim, proxy.dtype)[()])
        size: Size = self.item(proxy)
        return size

    def condition(self, proxy: ValueProxy) -> Condition:
        """Its truth, which is symbolic if it depends on sizes or on data."""
        if (value := self.constant(proxy)) is not None:
            return bool(value)
        size = proxy.size
        if _C.hint(size) is not None and not _C.require(
            size == 1, "the array must have one element"
        ):
            return bool(np.zeros(min(_C.hint(size), 2)))
        scalar: Any = self._only_element(proxy)
        condition: Condition = self.item(scalar if scalar.dtype.kind == "b" else scalar != 0)
        if _depends_on_data(condition) and (value := self.if_pinned(scalar)) is not None:
            return bool(value)
        return condition

    def branch_condition(self, proxy: ValueProxy) -> Condition:
        """As `condition`, but a package's test for NaN or infinity is assumed to find none."""
        condition = self.condition(proxy)
        if not _depends_on_data(condition):
            return condition
        answer = validation.taken_as_finite(proxy._node, condition)
        return condition if answer is None else answer

    def truth(self, proxy: ValueProxy) -> bool:
        condition = self.branch_condition(proxy)
        if _depends_on_data(condition) and not expressions.compares_integers(
            self._only_element(proxy)._node
        ):
            raise branch_on_contents(user_place(), "np.where")
        return bool(condition)

    def converted(self, proxy: Any, convert: Callable[[Any], object], *, pin: bool = False) -> Any:
        """`convert(proxy)`, for `int`, `float` and the functions that round.

        With `pin`, the caller needs a plain number, so guards are better than an unbacked symbol.
        """
        if type(proxy) is ScalarUnionProxy:
            result = self.fresh(float if convert is float else int)
            return self.read(convert, (self._trace.node_of(proxy),), result)
        if proxy.ndim:
            convert(np.ones((min(int(proxy.size), 2), *(1,) * (proxy.ndim - 1)), proxy.dtype))
        scalar = self._only_element(proxy)
        convert(array(proxy).tiny())  # not every type has every conversion
        value = self.item(scalar)
        if type(value) not in PLAIN_CLASS:
            return convert(value)
        if pin and _C.hint(value) is None and (real := self.if_pinned(scalar)) is not None:
            return convert(real)
        if type(value) is _C.SymFloat and convert is not float and _C.hint(value) is None:
            return self.read(convert, (scalar._node,), self.fresh(int))
        return converted(value, convert)

    def wrapped(self, value: object, dtype: np.dtype) -> object:
        """A plain or symbolic result of `sym_min` and its kin, as a NumPy scalar."""
        if type(value) not in (int, _C.SymInt) or dtype.kind not in "iu":
            return value
        return self._trace.call(BY_TARGET[dtype.type], (value,), {})

    def text(self, proxy: ValueProxy, show: Callable[[object], str]) -> str:
        if self._trace.is_running() and (value := self.constant(proxy)) is not None:
            return show(value)
        return f"{TRACED_TEXT}{proxy._meta!r}>"
