"""Records the calls of one trace, and makes the proxies for their results."""

from __future__ import annotations

import operator
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy._core._ufunc_config import _extobj_contextvar as _errstate  # type: ignore[attr-defined]
from numpy._globals import _CopyMode

from shapeguard import _C
from shapeguard.adapters.numpy import rules, scalar_union
from shapeguard.adapters.numpy.dataflow import Dataflow
from shapeguard.adapters.numpy.layouts import Layouts
from shapeguard.adapters.numpy.operands import NO_VALUE
from shapeguard.adapters.numpy.prediction import (
    Prediction,
    describe_real,
    like_sequence,
    predict,
)
from shapeguard.adapters.numpy.proxy import (
    PROXIES,
    VALUE_PROXIES,
    ArrayProxy,
    Flat,
    Proxy,
    RandomProxy,
    ScalarProxy,
    ScalarUnionProxy,
    running,
)
from shapeguard.adapters.numpy.reruns import Rerun
from shapeguard.adapters.numpy.runtime import UnderErrstate, expect_result
from shapeguard.adapters.numpy.table import BY_TARGET, NoRule, Op, label_of
from shapeguard.adapters.numpy.untraced import Untraced
from shapeguard.adapters.numpy.values import Values
from shapeguard.adapters.scanning import Scanning
from shapeguard.capture.sourceless import View
from shapeguard.graph.graph import Node, Target, call_target, leaves_in, map_leaves
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Description, Source

_PLAIN = frozenset[type]((int, float, bool, complex, str, type(None), type(Ellipsis), type, range))
_USUAL_OPERANDS = _PLAIN.union(VALUE_PROXIES, PLAIN_CLASS)
_COPY_MODES = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}


class _Parts(NamedTuple):
    """What `_C.NumpyTrace` works with."""

    scanning: Scanning
    running: threading.local
    errstate: ContextVar[object]
    warnings: ModuleType
    by_target: dict[object, Op]
    no_rule: type[Exception]
    flat: type
    array_meta: type
    array_classes: frozenset[type]
    array_proxy: type
    scalar_proxy: type
    random_proxy: type


class Trace(_C.NumpyTrace):
    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self._parts = recorder, _PARTS
        # The getters of the settings that the function has depended on.
        self.settings_read: set[Callable[[], object]] = set()
        self.dataflow = Dataflow(recorder)
        self.values = Values(self)
        self.layouts = Layouts(self)
        self.untraced = Untraced(self)
        # Whether the prediction being made may go in the memo. Cleared by whatever makes it depend
        # on more than types, sizes and options.
        self.repeatable = True
        # How many operators have had a temporary, as `elision` describes. After the trace, 0.
        self.moment = 0
        # A result was predicted as complex, though NumPy makes it real for some values.
        self.complex_may_be_real = False
        # The argument that each placeholder stands for, and the runs that infer shapes from them.
        self.examples: dict[Node, Any] = {}
        self.reruns: list[Rerun] = []
        self._metas: dict[tuple[Hashable, ...], ArrayMeta] = {}
        self._outer_errstate = _errstate.get()
        self._outer_errors = np.geterr()
        # Among its constants are generators that the function has seeded.
        self.has_real_generators = False

    @property
    def memos(self) -> list[dict[Any, Any]]:
        """The memos whose entries are valid only under the facts known when they were made."""
        return [self._predictions, self.values.scalars, self.values.counts]

    def is_running(self) -> bool:
        return running.trace is self

    def node_of(self, proxy: Proxy) -> Node:
        if proxy._trace is not running.trace:
            proxy._trace._refuse_foreign()
        return proxy._node

    def interned(self, meta: ArrayMeta) -> ArrayMeta:
        """One description for each class, dtype and shape, so that identity can key the memo."""
        return self._metas.setdefault((meta.cls, meta.dtype, *map(_C.key, meta.shape)), meta)

    def _all_interned(self, val: Description) -> object:
        if isinstance(val, (tuple, list)):
            return like_sequence(val, list(map(self._all_interned, val)))
        return self.interned(val) if type(val) is ArrayMeta else val

    @property
    def has_recorded(self) -> bool:
        return bool(self._metas)

    def captured_node(self, source: Source, array: np.ndarray, meta: ArrayMeta) -> Node:
        """The node for a captured array."""
        node = self.recorder.reach(source, meta)
        self.dataflow.outside[node] = array
        return node

    def confirm_dtype(self, proxy: Proxy) -> None:
        """Have the replay check the dtype of a complex array, which the program is about to
        read."""
        meta = proxy._meta
        arguments = (proxy._node, (-1,) * meta.ndim, meta.dtype, "np.linalg.eig")
        self.recorder.call(expect_result, arguments, {}, None)

    def _refuse_foreign(self) -> NoReturn:
        if self.recorder.finished:
            raise unsupported("a traced array was used after its trace had ended")
        raise unsupported("a traced array was used in another thread or another trace")

    def _call_untraced(self, op: Op, args: object, kwargs: object, unruled: NoRule) -> object:
        return self.untraced.call(op.target, args, kwargs, f"{op.name} with {unruled}")

    def _finish_call(
        self,
        op: Op,
        args: Sequence[object],
        kwargs: dict[str, object],
        node: Node,
        prediction: Prediction,
    ) -> object:
        """For a call that writes, draws, or may give something other than a new proxy."""
        val, written, returned, is_new, plain = prediction
        for at in written:
            self._note_write(node.kwargs[at] if isinstance(at, str) else node.args[at], node)
        if op.draws:
            self.dataflow.note_draw(node)
        if plain:
            return ScalarUnionProxy(self.wrap(node, val), plain)
        if returned is None:
            return self.wrap(node, val, is_new)
        given = kwargs[returned] if isinstance(returned, str) else args[returned]
        if type(given) is not tuple:
            return given
        pairs = zip(given, self.wrap(node, val), strict=True)
        return tuple(made if out is None else out for out, made in pairs)

    def _scan_other(self, value: Any) -> tuple[Hashable, object]:
        """For an argument that the C does not handle: its memo key, which covers all that a rule
        can see of it, and what the node holds for it."""
        cls = type(value)
        if cls in PLAIN_CLASS:
            if _C.env_of(value) is not self.recorder.env:
                raise unsupported("a symbolic size of another trace was used in this one")
            return _C.key(value), value
        if cls in PROXIES:
            value._trace._refuse_foreign()
        if issubclass(cls, (np.generic, np.dtype, type, int, float, str)) or value is NO_VALUE:
            return value, value
        if cls is np.ndarray and value.dtype == object:
            raise NoRule("an operand of dtype object")
        if issubclass(cls, np.ndarray):
            value = self.untraced.adopt(value)
        elif cls is View:  # code that has no source holds `float` as one
            value = View.target(value)
        else:
            raise NoRule(f"an argument of type {label_of(cls)}")
        (argument,), _, key, _ = _C.scan_arguments(_SCANNING, self, None, (value,), {})
        return key, argument

    def _as_operand(self, leaf: Any) -> object:
        if issubclass(type(leaf), (tuple, list)):
            return map_leaves((list if isinstance(leaf, list) else tuple)(leaf), self._as_operand)
        return self.untraced.adopt(leaf) if issubclass(type(leaf), np.ndarray) else leaf

    def _predict(
        self, op: Op, args: object, kwargs: object, key: tuple[Hashable, ...]
    ) -> Prediction:
        is_usual = _USUAL_OPERANDS.issuperset(map(type, leaves_in((args, kwargs))))
        args, kwargs = map_leaves((args, kwargs), self._as_operand, () if is_usual else None)
        self.repeatable = True
        if not is_usual and scalar_union.unions_in((args, kwargs)):
            prediction = scalar_union.predict_for_each_class(op, args, kwargs)
        elif op.varies and (real := self._constants((args, kwargs))) is not None:
            prediction = Prediction(describe_real(call_target(op.target, *real)))
        else:
            prediction = predict(op, args, kwargs)
        val = self._all_interned(prediction.val)
        _, written, returned, _, plain = prediction
        prediction = Prediction(val, written, returned, not self.repeatable, plain)
        if self.repeatable:
            self._predictions[key] = prediction
        # If a rule made this call, the prediction of that rule must not go in the memo.
        self.repeatable = False
        return prediction

    def _constants(self, arguments: object) -> Any:
        """`arguments` with real values, if all are the same in every call."""
        missing = []

        def real(leaf: Any) -> object:
            value = self.values.constant(leaf) if type(leaf) in VALUE_PROXIES else leaf
            if type(leaf) in PLAIN_CLASS or (value is None and leaf is not None):
                missing.append(leaf)
            return value

        arguments = map_leaves(arguments, real)
        return None if missing else arguments

    def under_errstate(self, target: Target) -> Target:
        if _errstate.get() is self._outer_errstate:
            return target
        now = np.geterr().items()
        settings = [
            each for each in now if each[1] == "raise" or each not in self._outer_errors.items()
        ]
        if any(mode in ("call", "log") for _, mode in settings):
            raise unsupported("np.errstate with a callback cannot be traced")
        return UnderErrstate(target, tuple(settings)) if settings else target

    def _note_write(self, written: object, by: Node) -> None:
        for node in written if type(written) is tuple else (written,):
            if type(node) is Node:
                self.untraced.refuse_write(node)
                self.dataflow.note_write(node, by)

    def _wrap_other(self, node: Node, val: Any, is_new: bool) -> object:
        if type(val) in PLAIN_CLASS:
            self.values.bind(val, node)
            return self.values.plain_if_constant(val, node)
        if isinstance(val, (tuple, list)):
            call = self.recorder.call
            node.meta["val"] = val if type(val) is list else tuple(val)
            items = [
                self.wrap(call(operator.getitem, (node, position), {}, each), each, is_new)
                for position, each in enumerate(val)
            ]
            return like_sequence(val, items)
        return val

    def _in_usual_form(
        self, args: Sequence[object], kwargs: dict[str, Any]
    ) -> tuple[object, dict[str, object]]:
        if type(kwargs.get("copy")) is _CopyMode:
            kwargs = kwargs | {"copy": _COPY_MODES[kwargs["copy"].name]}
        return tuple(each[:] if type(each) is Flat else each for each in args), kwargs

    def _call_unlisted(
        self, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        if (answer := rules.ANSWERED_WHILE_TRACING.get(function)) is not None:
            return answer(*args, **kwargs)
        return self.untraced.call(function, args, kwargs, label_of(function))

    def call_ufunc(
        self, ufunc: np.ufunc, method: str, inputs: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        if method == "operator":  # a size has met a complex number
            return self.call_function(ufunc, inputs, kwargs)
        if method == "__call__" and len(inputs) > ufunc.nin and "out" not in kwargs:
            outputs = inputs[ufunc.nin :]
            kwargs = {**kwargs, "out": outputs + (None,) * (ufunc.nout - len(outputs))}
            inputs = inputs[: ufunc.nin]
        if kwargs and type(out := kwargs.get("out")) is tuple and len(out) == 1:
            kwargs = {**kwargs, "out": out[0]}
        if (
            kwargs
            and (made := self.untraced.call_with_real_out(getattr(ufunc, method), inputs, kwargs))
            is not None
        ):
            return made
        return self.call(rules.ufunc_op(ufunc, method), inputs, kwargs)


_SCANNING = Scanning(PROXIES, "_trace", "_node", "_meta", _PLAIN, Trace._scan_other, True)
_PARTS = _Parts(
    scanning=_SCANNING,
    running=running,
    errstate=_errstate,
    warnings=warnings,
    by_target=BY_TARGET,
    no_rule=NoRule,
    flat=Flat,
    array_meta=ArrayMeta,
    array_classes=frozenset((np.ndarray, np.memmap)),
    array_proxy=ArrayProxy,
    scalar_proxy=ScalarProxy,
    random_proxy=RandomProxy,
)
