"""Walks a call's arguments: expects what they are, and swaps their arrays for proxies."""

from __future__ import annotations

import copy
import dataclasses
import random
import threading
from collections import deque
from collections.abc import Hashable, Iterator, MappingView
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from shapeguard import _C
from shapeguard.adapters.protocol import Frontend
from shapeguard.containers import Layout, check_depth, rebuild, take_apart, write_back
from shapeguard.errors import UnsupportedError
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta, Scalar, Source
from shapeguard.marks import marks_of
from shapeguard.ops.strides import symbolic_strides
from shapeguard.tracer.policy import WIDEST_SYMBOLIC_INT, ShapePolicy

_IMMUTABLE = frozenset((type(None), bool, int, float, complex, str, bytes))
_STATEFUL = (Iterator, MappingView, threading.local)


class PassedContainer(NamedTuple):
    """A container argument that holds a proxy, and the copy that the function received."""

    source: Source
    original: object
    passed: object
    layout: Layout
    children: list[object]

    def changed(self) -> tuple[Layout, list[object]] | None:
        """What it holds now, if that is not what it held before the call."""
        now = take_apart(self.passed)
        assert now is not None
        same = now[0] == self.layout and all(
            a is b for a, b in zip(now[1], self.children, strict=True)
        )
        return None if same else now


class ArgumentWalker:
    def __init__(self, frontend: Frontend, policy: ShapePolicy) -> None:
        self._frontend = frontend
        self._recorder = frontend.recorder
        self._policy = policy
        self._outside = frontend.capture.outside
        self._seen: dict[int, tuple[Source, object]] = {}
        self._back_references: set[int] = set()
        self._open: set[int] = set()
        self._mutable_leaves: list[tuple[Source, object, object]] = []
        self.containers: list[PassedContainer] = []
        self.arrays: list[Source] = []
        # Where each input symbol is read, by its name.
        self.origins: dict[str, str] = {}

    def stand_in(self, source: Source, value: object, depth: int = 0) -> object:
        """What the function receives in place of `value`."""
        if type(value) in _IMMUTABLE:
            return self._immutable(source, value)
        check_depth(depth, source)
        if id(value) in self._seen:
            first, stand_in = self._seen[id(value)]
            self._recorder.expect("same", source, first)
            if id(value) in self._open:
                self._back_references.add(id(value))
            return stand_in
        if (example := self._frontend.describe(source, value)) is not None:
            stand_in = self._array(source, value, example)
            if isinstance(value, np.generic):
                return stand_in  # a NumPy scalar has no identity worth keeping
            self.arrays.append(source)
            self._outside.inputs[id(stand_in)] = source, value
        elif (stand_in := self._frontend.wrap_other(source, value)) is NotImplemented:
            parts = take_apart(value)
            if parts is None:
                return self._opaque(source, value)
            return self._container(source, value, *parts, depth)
        self._seen[id(value)] = source, stand_in
        return stand_in

    def refuse_unreplayable_changes(self) -> None:
        for source, original, passed in self._mutable_leaves:
            if passed != original:
                raise UnsupportedError(
                    f"{source.text} is a {type(original).__name__} that the function changes, "
                    "which cannot be replayed"
                )

    def outside_number(self, source: Source, value: int | float, is_counter: bool) -> object:
        """What the function sees for a number that it reads outside its arguments."""
        fits = isinstance(value, float) or value.bit_length() <= WIDEST_SYMBOLIC_INT
        if not (fits and self._policy.varies(source, value, is_counter)):
            return self._number(source, value, value)
        env = self._recorder.env
        make: Any = env._create_float if isinstance(value, float) else env._create_integer
        return self._number(source, value, make(value))

    def _immutable(self, source: Source, value: Any) -> object:
        is_number = type(value) is int or type(value) is float
        symbol = self._policy.scalar(self._recorder.env, source, value) if is_number else None
        return self._number(source, value, symbol)

    def _number(self, source: Source, value: object, symbol: Scalar | None) -> object:
        if type(symbol) not in SYMBOLIC_TYPES:
            self._recorder.expect("value", source, value)
            return value
        self._recorder.expect("scalar", source, symbol)
        self._recorder.bind(symbol, self._recorder.add_input(source, symbol))
        self._note_origin(symbol, source.text)
        return self._frontend.present(symbol)

    def _array(self, source: Source, value: object, example: ArrayMeta) -> object:
        recorder = self._recorder
        marks = {**self._frontend.library_marks(value), **marks_of(value)}
        shape = self._policy.sizes(recorder.env, source, example, marks)
        strides = symbolic_strides(recorder.env, example, shape)
        meta, is_static = example, {int}.issuperset(map(type, shape))
        if not (is_static and strides is example.strides and shape == example.shape):
            meta = dataclasses.replace(example, shape=shape, strides=strides)
        node = recorder.add_input(source, meta)
        recorder.expect("array", source, meta)
        if strides is not None and not recorder.any_layout:
            recorder.expect_strides(node)
        if meta is not example:
            recorder.bind_layout(node)
            for axis, size in enumerate(shape):
                self._note_origin(size, f"{source.text}.shape[{axis}]")
        return self._frontend.wrap_array(node, value)

    def _note_origin(self, value: Any, text: str) -> None:
        if type(value) in SYMBOLIC_TYPES and (parts := _C.structure(value))[0] == "symbol":
            self.origins.setdefault(parts[1], text)

    def _container(
        self, source: Source, value: object, layout: Layout, children: list[object], depth: int
    ) -> object:
        self._expect_layout(source, value, layout)
        mutable = not isinstance(value, tuple) or layout.cls.__dictoffset__
        if mutable:
            self._seen[id(value)] = source, value
            self._open.add(id(value))
        paths = layout.sources(source)
        # These have to be bound to the copy, which is not made yet.
        own_methods = [
            index
            for index, child in enumerate(children)
            if mutable and type(child) is MethodType and child.__self__ is value
        ]
        stand_ins = [
            child if index in own_methods else self.stand_in(paths[index], child, depth + 1)
            for index, child in enumerate(children)
        ]
        self._open.discard(id(value))
        passed = value
        if any(new is not old for new, old in zip(stand_ins, children, strict=True)):
            if id(value) in self._back_references:
                raise UnsupportedError(f"{source.text} holds arrays and also contains itself")
            passed = rebuild(layout, *stand_ins)
        if mutable:
            self._seen[id(value)] = source, passed
            if passed is value:  # it goes through the journal, like anything from outside
                self._outside.lift(source, value)
            else:
                self.containers.append(PassedContainer(source, value, passed, layout, stand_ins))
                for each in (value, passed):
                    self._outside.arguments[id(each)] = source, value, passed
            for index in own_methods:
                stand_ins[index] = self._opaque(paths[index], children[index])
            if own_methods and passed is not value:
                write_back(passed, layout, *stand_ins)
        return passed

    def _expect_layout(self, source: Source, value: object, layout: Layout) -> None:
        expect = self._recorder.expect
        expect("type", source, layout.cls)
        if layout.keys is not None:
            expect("keys", source, layout.keys)
        elif isinstance(value, (tuple, list, deque)):
            expect("length", source, layout.length)
        if isinstance(value, deque):
            expect("value", source.attribute("maxlen"), layout.maxlen)
        attributes = source.attribute("__dict__")
        if layout.is_own_dict:
            expect("same", attributes, source)
        elif layout.cls.__dictoffset__:
            expect("type", attributes, dict)
            expect("keys", attributes, tuple(vars(value)))

    def _opaque(self, source: Source, value: object) -> object:
        """An object whose inside is not traced is part of the program, like a constant."""
        if type(value) in (set, bytearray, slice):
            self._recorder.expect("value", source, copy.copy(value))
            self._mutable_leaves.append((source, value, passed := copy.copy(value)))
            return passed
        if isinstance(value, (FunctionType, MethodType, partial, random.Random)):
            return self._outside.lift(
                self._policy.root(self._frontend.capture, source, value), value
            )
        if isinstance(value, np.ndarray):  # the NumPy front end takes or refuses each earlier
            raise UnsupportedError(
                f"{source.text} is a NumPy array, in a call of a PyTorch module or with tensors. "
                "Pass arrays of one library: torch.from_numpy converts it."
            )
        stateful = isinstance(value, _STATEFUL) or hasattr(value, "bit_generator")
        if stateful or not isinstance(value, Hashable):
            cls = type(value)
            raise UnsupportedError(
                f"{source.text} is a {cls.__module__}.{cls.__qualname__}, whose state this trace "
                "can neither record nor guard. Pass arrays of one library, plain values, or "
                "containers of those."
            )
        self._recorder.expect("value", source, value)
        self._outside.meet(value, source.text)
        return value
