"""What a front end writes to while the user's function runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard.errors import UnsupportedError
from shapeguard.failures import describe_place
from shapeguard.graph import primitives
from shapeguard.graph.graph import Node, Op
from shapeguard.inputs import ArrayMeta, Expectation, Source

SYMBOLIC_TYPES = (_C.SymInt, _C.SymBool, _C.SymFloat)


class Binding(NamedTuple):
    """At run time `value` equals `reader(node, *args)`, or the node itself without a reader."""

    value: Any
    node: Node
    reader: Callable[..., Any] | None = None
    args: tuple[int, ...] = ()


class Note(NamedTuple):
    text: str
    filename: str
    lineno: int


class _ThreadState(threading.local):
    recorder: Recorder | None = None


# `active.recorder` is the trace that the calling thread is running, if any.
active = _ThreadState()


def user_place() -> str:
    code, lineno = _C.user_location()
    return describe_place(code.co_filename, lineno)


def unsupported(what: str) -> UnsupportedError:
    """The error for something that cannot be recorded, with the user's line."""
    return UnsupportedError(f"{what}\n  {user_place()}")


class Recorder:
    """The nodes, bindings and expectations of one trace. Nodes may hold symbolic arguments."""

    def __init__(self, env: _C.ShapeEnv, *, any_layout: bool = False) -> None:
        self.env = env
        # Set by export and verify: an input's strides are expected only after `expect_strides`.
        self.any_layout = any_layout
        self.placeholders: list[Node] = []
        self.nodes: list[Node] = []
        self.bindings: list[Binding] = []
        self.expectations: list[Expectation] = []
        # Requirements on array contents, which no assert over sizes can state.
        self.assumptions: dict[Note, None] = {}
        self.warnings: dict[Note, None] = {}
        # The program could tell one array passed twice from two arrays.
        self.needs_distinct_inputs = False
        # The program used `is` on objects that are not constants.
        self.compares_identity = False
        # The program reaches threading, so another thread may have run meanwhile.
        self.met_other_threads = False
        self._began_alone = threading.active_count() == 1
        self.user_code: dict[int, CodeType] = {}
        # What to call in place of a user's function that a wrapper of ours holds.
        self.adapt: Callable[[Any], Any] = lambda fn: fn
        self.finished = False
        self._bound: set[Any] = set()
        self._layout_expected: set[tuple[str, Node]] = set()

    @contextmanager
    def activated(self) -> Iterator[None]:
        outer, active.recorder = active.recorder, self
        self.env._tracing = True
        try:
            yield
        finally:
            self.env._tracing = False
            active.recorder = outer

    def ran_alone(self) -> bool:
        """Whether no other thread can have run since the trace began."""
        return self._began_alone and threading.active_count() == 1 and not self.met_other_threads

    def call(
        self,
        target: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        val: Any,
        op: Op = "call_function",
    ) -> Node:
        """Record a call. Every call is replayed, in order, whether or not its result is used."""
        if self.finished:
            raise unsupported("a traced array was used after its trace had ended")
        code, lineno = _C.user_location()
        self.user_code[id(code)] = code
        node = Node(op, target, args, kwargs, {"val": val, "location": (code.co_filename, lineno)})
        self.nodes.append(node)
        return node

    def add_input(self, source: Source, val: Any) -> Node:
        """A flat input of the graph, taken from the arguments of each call."""
        node = Node("placeholder", source.text, (), {}, {"val": val, "source": source})
        self.placeholders.append(node)
        return node

    def add_state(self, source: Source, name: str, val: Any) -> Node:
        """A value outside the arguments, read from `source` afresh on each call."""
        node = Node("get_attr", name, (), {}, {"val": val, "source": source})
        self.nodes.append(node)
        return node

    def add_constant(self, held: Any, val: Any) -> Node:
        """An object held by reference."""
        name = f"constant_{len(self.nodes)}"
        return self.add_state(Source.object(held, name), name, val)

    def expect(self, kind: Any, source: Source, value: Any) -> None:
        self.expectations.append(Expectation(kind, source, value))

    def expect_strides(self, node: Node) -> None:
        """The program depends on the strides of this placeholder or get_attr."""
        self._expect_layout("strides", node)

    def expect_offset(self, node: Node) -> None:
        """The program read the storage offset of this placeholder or get_attr."""
        self._expect_layout("offset", node)

    def _expect_layout(self, kind: str, node: Node) -> None:
        if (kind, node) not in self._layout_expected:
            self._layout_expected.add((kind, node))
            self.expect(kind, node.meta["source"], node.meta["val"])

    def bind(
        self, value: Any, node: Node, reader: Callable[..., Any] | None = None, *args: int
    ) -> None:
        """Say where the graph can read a symbolic value, unless its symbols are all known."""
        if type(value) in SYMBOLIC_TYPES:
            symbols = {_C.key(symbol) for symbol in _C.free_symbols(value)}
            if not symbols <= self._bound:
                self.bindings.append(Binding(value, node, reader, args))
                if len(symbols) == 1:
                    self._bound |= symbols

    def bind_sizes(self, node: Node) -> None:
        """Call this for an array whose shape holds a new symbol."""
        meta: ArrayMeta = node.meta["val"]
        for axis, size in enumerate(meta.shape):
            self.bind(size, node, primitives.size, axis)

    def assume(self, text: str) -> None:
        self.assumptions[_note(text)] = None

    def warn(self, text: str) -> None:
        self.warnings[_note(text)] = None


def _note(text: str) -> Note:
    code, lineno = _C.user_location()
    return Note(text, code.co_filename, lineno)
