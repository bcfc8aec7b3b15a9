"""What the tracer asks of the NumPy front end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from shapeguard.adapters.numpy import names, reuse
from shapeguard.adapters.numpy.proxy import PROXIES, RandomProxy, running
from shapeguard.adapters.numpy.real_arrays import refuse_array
from shapeguard.adapters.numpy.rules.random import RANDOM_METAS
from shapeguard.adapters.numpy.surroundings import Surroundings
from shapeguard.adapters.numpy.trace import Trace
from shapeguard.adapters.protocol import Frontend
from shapeguard.containers import walk
from shapeguard.errors import UnsupportedError
from shapeguard.graph.graph import Graph, Node
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.inputs import ArrayMeta, Source


class NumpyFrontend(Frontend):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._trace = Trace(recorder)

    @contextmanager
    def intercepting(self, fn: Callable[..., Any], module: Any) -> Iterator[Callable[..., Any]]:
        trace, env = self._trace, self.recorder.env
        surroundings = Surroundings(trace, fn)
        self.recorder.adapt = trace.lift = surroundings.lift
        outer, running.trace = running.trace, trace
        env._ufunc_handler = trace.call_ufunc
        try:
            yield partial(_run, surroundings, fn)
        finally:
            env._ufunc_handler = None
            running.trace = outer
            surroundings.close()

    def describe(self, source: Source, value: Any) -> ArrayMeta | None:
        cls = type(value)
        if cls in PROXIES:
            raise unsupported(f"{source.text} is an array of another trace")
        if not issubclass(cls, (np.ndarray, np.number, np.bool_)):
            return None
        refuse_array(value, source.text)
        return ArrayMeta(
            "numpy", value.shape, value.dtype, value.strides, itemsize=value.itemsize, cls=cls
        )

    def wrap_array(self, node: Node, example: Any) -> Any:
        if isinstance(example, np.generic):
            self._trace.dataflow.outside[node] = example
        return self._trace.wrap(node, self._trace.interned(node.meta["val"]))

    def wrap_other(self, source: Source, value: Any) -> Any:
        if type(value) not in RANDOM_METAS:
            return NotImplemented
        self.recorder.expect("type", source, type(value))
        node = self.recorder.add_input(source, None)
        return RandomProxy(self._trace, node, RANDOM_METAS[type(value)])

    def unwrap(self, value: Any) -> Any:
        if type(value) in PROXIES:
            return self._trace.node_of(value)
        if issubclass(type(value), np.ndarray):
            return self._trace.node_of(self._trace.untraced.adopt(value).copy("K"))
        if type(value).__module__.startswith(__package__):
            raise UnsupportedError("the result holds an array's .flat or .flags")
        return value if issubclass(type(value), np.generic) else NotImplemented

    operation_name = staticmethod(names.operation_name)
    operation_named = staticmethod(names.operation_named)
    substitutes = staticmethod(reuse.in_place_calls)
    spell = staticmethod(names.spell)

    @staticmethod
    def to_fx(graph: Graph) -> Any:
        from shapeguard.adapters.torch import TorchFrontend

        return TorchFrontend.to_fx(graph)


def _run(surroundings: Surroundings, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    state, lift = surroundings.state, surroundings.lift
    state.arguments = {
        id(each) for each, is_container in walk([*args, *kwargs.values()]) if is_container
    }
    try:
        with _errstate_kept():
            keywords = {name: lift(value) for name, value in kwargs.items()}
            result = state.result(lift(fn)(*map(lift, args), **keywords))
    finally:
        state.settle()
    surroundings.trace.draws.refuse_unseen()
    if state.faults:
        raise UnsupportedError(state.faults[0])
    surroundings.trace.untraced.refuse_unseen_writes()
    return result


@contextmanager
def _errstate_kept() -> Iterator[None]:
    before = np.geterr()
    try:
        yield
        if np.geterr() != before:
            raise UnsupportedError("np.seterr outlasts the function, so it cannot be replayed")
    finally:
        if np.geterr() != before:
            np.seterr(**before)
