"""Runs the graph so far on real data, at the hints and at other sizes that take the same path."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.dataflow import op_of
from shapeguard.adapters.numpy.operands import scratch_generator
from shapeguard.graph.graph import Node, array_meta, call_target, map_leaves
from shapeguard.inputs import PLAIN_CLASS
from shapeguard.ops import has_effects
from shapeguard.ops.sample_data import data_like

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.trace import Trace
    from shapeguard.graph.recorder import Binding

MAX_ELEMENTS = 1 << 24
_OTHER_SIZES = 7
_TRIES = 60
_GENERATORS = np.random.Generator, np.random.RandomState


class Rerun:
    """One run of the graph, on copies. With `jittered`, floats differ a little from the
    example's."""

    def __init__(self, trace: Trace, symbols: dict[str, object], *, jittered: bool = False) -> None:
        self._trace, self.symbols, self._jittered = trace, symbols, jittered
        self._results: dict[Node, object] = {}
        self._nodes_run = self._bindings_read = 0

    def real(self, leaf: object) -> Any:
        """The value of a node or of a symbolic number."""
        if type(leaf) is not Node:
            return _C.evaluate(leaf, self.symbols) if type(leaf) in PLAIN_CLASS else leaf
        if leaf not in self._results:
            self._results[leaf] = self._input(leaf)
        return self._results[leaf]

    def catch_up(self) -> None:
        """Run the nodes recorded since the last time. Raises whatever one of them raises."""
        recorder = self._trace.recorder
        read_from: dict[Node, list[Binding]] = {}
        for each in recorder.bindings[self._bindings_read :]:
            read_from.setdefault(each.node, []).append(each)
        self._bindings_read = len(recorder.bindings)
        for node in recorder.nodes[self._nodes_run :]:
            if node.op.startswith("call") and node not in self._results:
                self._results[node] = self._result(node)
            for value, _, reader, args in read_from.get(node, ()):
                found = reader(self.real(node), *args) if reader else self.real(node)
                self.symbols.setdefault(str(value), found)
        self._nodes_run = len(recorder.nodes)

    def keep(self, node: Node, result: object) -> None:
        self._results[node] = result

    def is_on_path(self) -> bool:
        """Whether its sizes meet the guards so far, skipping those on symbols it has no value
        for."""
        for guard in self._trace.recorder.env._records:
            try:
                if not _C.evaluate(guard.expr, self.symbols):
                    return False
            except KeyError:
                continue
            except ArithmeticError:
                return False
        return True

    def _result(self, node: Node) -> object:
        op = op_of(node)
        if op is None and "opaque" not in node.meta and has_effects(node):
            return None  # a change to the program's own state is the replay's to make
        target = op.dry_run if op is not None and op.dry_run else node.target
        return call_target(target, *map_leaves((node.args, node.kwargs), self.real))

    def _input(self, node: Node) -> object:
        outside = self._trace.dataflow.outside
        if node.op == "get_attr" or node in outside:
            held = outside[node] if node in outside else node.meta["source"].read({})
            if isinstance(held, _GENERATORS):
                return scratch_generator(type(held))
            return np.array(held) if isinstance(held, np.ndarray) else held
        meta = node.meta["val"]
        if meta is None:
            return scratch_generator(np.random.Generator)
        if type(meta) in PLAIN_CLASS:
            return self.real(meta)
        example = self._trace.examples[node]
        if not isinstance(example, np.ndarray):
            return example
        shape = tuple(map(self.real, array_meta(node).shape))
        if np.prod(shape, dtype=float) > MAX_ELEMENTS:
            raise MemoryError(f"an argument would have more than {MAX_ELEMENTS} elements")
        data = np.empty_like(example, shape=shape)
        data[...] = data_like(example, shape, zip(example.shape, shape, strict=True))
        if self._jittered and data.dtype.kind == "f":
            data += np.random.default_rng(0).random(shape) * (np.ptp(data) or 1)
        return data


def hints_of(trace: Trace) -> dict[str, Any]:
    return {each.name: each.hint for each in trace.recorder.env._symbols if each.hint is not None}


def at_other_sizes(trace: Trace) -> Iterator[Rerun]:
    """A few that meet the guards so far, each with sizes a little above or below the hints."""
    sizes = [
        each
        for each in trace.recorder.env._symbols
        if type(each.value) is _C.SymInt and type(each.hint) is int
    ]
    largest = max((int(each.hint or 0) for each in sizes), default=0)
    chance, seen = random.Random(0), [hints_of(trace)]
    for attempt in range(_TRIES if sizes else 0):
        # Sizes that are equal may have to stay so, and multiples may have to stay multiples.
        steps: dict[object, int] = {}
        symbols = hints_of(trace)
        for each in sizes:
            hint = symbols[each.name]
            step = steps.setdefault(
                hint if attempt % 3 == 2 else each.name,
                chance.choice((*range(-6, 18), 0, 0, 0, 8, 16, 32, hint, hint, -hint // 2)),
            )
            if attempt < len(sizes):  # each in turn is the largest, which tells `min` from a size
                step = largest - hint + 3 + attempt if each is sizes[attempt] else -(attempt % 2)
            size = max(hint + step, min(hint, 1) if each.min is None else each.min)
            symbols[each.name] = size if each.max is None else min(size, each.max)
        if symbols not in seen and (rerun := Rerun(trace, dict(symbols))).is_on_path():
            seen.append(symbols)
            yield rerun
        if len(seen) > _OTHER_SIZES:
            return
