"""The border with code that the trace does not see: its arrays, and calls that have no rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard.adapters.numpy.operands import plain
from shapeguard.adapters.numpy.prediction import describe_real
from shapeguard.adapters.numpy.proxy import PROXIES, VALUE_PROXIES, ArrayProxy, RandomProxy
from shapeguard.adapters.numpy.real_arrays import checksum, is_traceable, refuse_array
from shapeguard.adapters.numpy.table import BY_TARGET, label_of
from shapeguard.capture.foreign_calls import Callback
from shapeguard.capture.hooks import hooks
from shapeguard.containers import map_contents
from shapeguard.graph.graph import Node, Target, call_target, leaves_in, map_leaves
from shapeguard.graph.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.trace import Trace


class Untraced:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._dataflow = trace.dataflow
        self._adopted: dict[int, tuple[np.ndarray, ArrayProxy, int]] = {}
        # What is running on proxies without being followed, for messages.
        self.callee = "a text, a function or an index of a real array"

    def adopt(self, array: np.ndarray) -> ArrayProxy:
        """The proxy for a real array that untraced code made. It must stay as it is."""
        if id(array) not in self._adopted:
            refuse_array(array, "an operand")
            held = array.view()
            held.flags.writeable = False
            meta = self._trace.interned(describe_real(array))
            node = self._trace.recorder.add_constant(held, meta)
            self._dataflow.frozen[node] = held
            self._adopted[id(array)] = array, ArrayProxy(self._trace, node, meta), checksum(array)
        return self._adopted[id(array)][1]

    def refuse_write(self, written: Node) -> None:
        """Raise if the last call recorded, which writes to this node, writes to an adopted array.
        That call is then removed."""
        if self._adopted and any(
            map(self._dataflow.frozen.__contains__, self._dataflow.owners(written))
        ):
            self._trace.recorder.nodes.pop()
            raise unsupported(
                "a write to an array made by code that is not traced cannot be replayed. "
                "Copy it with np.array first."
            )

    def refuse_unseen_writes(self) -> None:
        for array, proxy, before in self._adopted.values():
            if checksum(array) != before:
                raise unsupported(
                    f"a {proxy._meta!r} made by code that is not traced was changed after the "
                    "trace had used it. Copy it with np.array first."
                )

    def call(self, function: Target, args: object, kwargs: object, what: str) -> object:
        """Run a call that has no rule, which is possible if no argument depends on data."""

        def real(leaf: Any) -> object:
            if type(leaf) not in PROXIES:
                return plain(leaf)
            if type(leaf) is RandomProxy or (value := self._trace.values.if_pinned(leaf)) is None:
                raise unsupported(f"{what} cannot be traced")
            return value

        op = BY_TARGET.get(function)
        if op is not None and (op.uses_state or op.writes):
            raise unsupported(f"{what} cannot be traced")
        try:
            result = call_target(function, *map_leaves((args, kwargs), real))
        except ValueError as error:
            if "read-only" in str(error):
                raise unsupported(f"{what} cannot be traced") from None
            raise
        return map_leaves(result, self._fresh_copy)

    def call_with_real_out(
        self, function: Callable[..., object], args: object, kwargs: dict[str, object]
    ) -> object:
        """Run for real a package's call whose `out` is real, and whose inputs need no data.

        None if this is no such call."""
        out, capture = kwargs.get("out"), hooks.capture
        if type(out) is not np.ndarray or not (capture and capture.is_concrete):
            return None
        proxies = [each for each in leaves_in((args, kwargs)) if type(each) in PROXIES]
        if not all(self._dataflow.plan(self._trace.node_of(each)) for each in proxies):
            return None
        args, kwargs = map_leaves((args, kwargs), capture.concrete)
        return function(*args, **kwargs)

    def call_compiled(
        self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Another package's compiled function. It may fill an array that depends on no data."""
        given: list[tuple[Any, Any, int]] = []
        takes_arrays = any(isinstance(each, np.ndarray) for each in (*args, *kwargs.values()))

        def real(leaf: Any) -> object:
            if takes_arrays and type(leaf) in (FunctionType, Callback):
                return partial(self._called_back, leaf)
            if (
                type(leaf) not in VALUE_PROXIES
                or (value := self._trace.values.if_pinned(leaf)) is None
            ):
                return leaf
            if isinstance(value, np.ndarray):
                given.append((leaf, value := value.copy("K"), checksum(value)))
            return value

        before, self.callee = self.callee, label_of(function)
        try:
            args, kwargs = map_contents((args, kwargs), real)
            result = function(*args, **kwargs)
        finally:
            self.callee = before
        for proxy, value, checked in given:
            if checksum(value) != checked:
                proxy[...] = value.copy()
        proxies = {id(value): proxy for proxy, value, _ in given}
        return (
            map_leaves(
                result,
                lambda leaf: proxies[id(leaf)] if id(leaf) in proxies else self._fresh_copy(leaf),
            )
            if given
            else result
        )

    def _called_back(
        self, callback: Callable[..., object], /, *args: object, **kwargs: object
    ) -> object:
        """Gives a callback's result as real arrays. A compiled solver that failed to convert a
        proxy might print our refusal and raise an error of its own."""
        values = self._trace.values
        result = callback(*args, **kwargs)
        return map_contents(
            result, lambda x: np.array(values.array(x)) if isinstance(x, ArrayProxy) else x
        )

    def _fresh_copy(self, leaf: object) -> object:
        if type(leaf) is np.ndarray and leaf.flags.writeable and is_traceable(leaf.dtype):
            kept = hooks.capture.unasked.kept_arrays if hooks.capture else ()
            if any(np.may_share_memory(leaf, each) for each in kept):
                return self.adopt(leaf)
            return self._trace.call(BY_TARGET["copy"], (leaf, "K"), {})
        return leaf
