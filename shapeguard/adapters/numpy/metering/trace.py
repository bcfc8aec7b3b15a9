"""Gives each array of a trace its block in the ledger, and releases it with the last stand-in."""

from __future__ import annotations

import weakref
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.metered import users_frame
from shapeguard.adapters.numpy.dataflow import op_of
from shapeguard.adapters.numpy.metering import temporaries
from shapeguard.adapters.numpy.metering.views import Views, bytes_of
from shapeguard.adapters.numpy.proxy import ArrayProxy
from shapeguard.adapters.numpy.rules import flops  # noqa: F401  (it enters the counts)
from shapeguard.adapters.numpy.table import Op
from shapeguard.adapters.numpy.trace import Trace
from shapeguard.adapters.numpy.values import Values
from shapeguard.errors import DataDependentError
from shapeguard.graph.graph import Node, array_meta, leaves_in, target_name
from shapeguard.graph.ledger import Block, metering
from shapeguard.graph.recorder import Recorder, user_place
from shapeguard.inputs import ArrayMeta, Source

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.proxy import ValueProxy

_LEFT_OUT = (
    "Left out: Python's own objects, the buffers of BLAS, LAPACK and the FFT, and what NumPy's "
    "less common functions allocate for themselves."
)


class MeteredTrace(Trace):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        assert metering.ledger is not None
        self.ledger = metering.ledger
        self.ledger.notes[_LEFT_OUT] = None
        self.values = _Values(self)
        self._views = Views()
        self.block_at: dict[Node, Block] = {}
        self._captured: dict[int, Block] = {}
        self._stand_ins: Counter[Block] = Counter()
        self._references: list[object] = []
        # The instruction of the user's code whose operator may write over an operand.
        self._instruction: tuple[int, int] | None = None

    def captured_node(self, source: Source, array: np.ndarray, meta: ArrayMeta) -> Node:
        node, whole = super().captured_node(source, array, meta), array
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        if id(whole) not in self._captured:
            self._captured[id(whole)] = self.ledger.find(whole.nbytes, "weights", "")
        self.block_at[node] = self._captured[id(whole)]
        self._views.add_given(node, array)
        return node

    def wrap(self, node: Node, val: Any, is_new: bool = False) -> object:
        made = super().wrap(node, val, is_new)
        if type(made) is not ArrayProxy:
            return made
        if node.op == "placeholder":
            self._views.add_given(node, None)
            block = self.ledger.find(bytes_of(val), "arguments", node.meta["source"].root.key)
        elif (viewed := self._views.add(node)) in self.block_at:
            block = self.block_at[viewed]
        else:
            block = self.ledger.allocate(bytes_of(val), "arrays", maker=target_name(node.target))
        self.block_at[node] = block
        self._stand_ins[block] += 1
        self._references.append(weakref.ref(made, lambda _: self._let_go(block)))
        return made

    def _let_go(self, block: Block) -> None:
        self._stand_ins[block] -= 1
        if not self._stand_ins[block]:
            # An operand that is released by the operator's own instruction was a temporary.
            self.ledger.release(block, reusable=_instruction() == self._instruction)

    def call(self, op: Op, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        start = len(self.recorder.nodes)
        result = super().call(op, args, kwargs)
        node = next((each for each in self.recorder.nodes[start:] if op_of(each) is op), None)
        if node is not None:
            ledger = self.ledger
            if op.name == "np.bincount":
                self._assume_length(node, args[2] if len(args) > 2 else kwargs.get("minlength"))
            if op.flops is not None:
                ledger.flops.append(op.flops(node))
            if reusable := temporaries.reusable_operands(op, node, self._views):
                self._instruction = _instruction()
                ledger.offer([self.block_at[each] for each in reusable])
            ledger.borrow(temporaries.inside(op, node, self._views))
            operands = (each for each in leaves_in(node.args) if type(each) is Node)
            ledger.read(map(self.block_at.get, operands))
        return result

    def _assume_length(self, counts: Node, least: object) -> None:
        """Nothing else bounds it, and it is given so as to be the length."""
        if type(least) in (int, _C.SymInt) and not _C.statically_known_true(least == 0):
            _C.check(array_meta(counts).shape[0] == least)
            self.ledger.notes[f"No value is taken to reach minlength: {user_place()}"] = None


def _instruction() -> tuple[int, int] | None:
    frame = users_frame()
    return None if frame is None else (id(frame), frame.f_lasti)


class _Values(Values):
    _trace: MeteredTrace

    def truth(self, proxy: ValueProxy) -> bool:
        try:
            return super().truth(proxy)
        except DataDependentError:
            if (arm := self._trace.ledger.choose_arm()) is None:
                raise
            return arm
