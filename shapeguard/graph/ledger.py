"""What one eager call allocates, frees and computes, in the order in which it would.

A stand-in lives exactly as long as eager's array, so a front end has only to say when the last
one over some memory is gone. Time is counted in allocations: a block is live at the moments from
`born` up to, but not including, `freed`.
"""

from __future__ import annotations

import gc
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, TypeAlias

from shapeguard import _C
from shapeguard.errors import DataDependentError
from shapeguard.failures import describe_place
from shapeguard.inputs import Size

NEVER = sys.maxsize
# A line that branches on data more often than this is the head of a loop.
_MAX_TURNS = 4096

Place: TypeAlias = tuple[str, int]
Arms: TypeAlias = dict[Place, bool]

Kind: TypeAlias = Literal[
    "arguments", "weights", "gradients", "optimiser", "arrays", "backward pass", "temporaries"
]


@dataclass(slots=True, eq=False)
class Block:
    """One allocation. Those that were live before the call are born at 0."""

    size: Size
    kind: Kind
    # The module or argument that it belongs to, and the user's line that made it.
    owner: str = ""
    place: Place | None = None
    born: int = 0
    freed: int = NEVER
    last_read: int = 0


class Ledger:
    def __init__(self, avoids_shortcuts: bool = False, arms: Arms | None = None) -> None:
        # Whether the function is told that it is being compiled, so that it reads no values.
        self.avoids_shortcuts = avoids_shortcuts
        # The way that each line goes which branches on data. With None, no line may.
        self.arms = arms
        self._turns: Counter[Place] = Counter()
        self.blocks: list[Block] = []
        self.flops: list[Size] = []
        # What the figures leave out or assume, in words.
        self.notes: dict[str, None] = {}
        self.now = 0
        self._is_closed = False
        self._reusable: tuple[int, list[Block]] = 0, []

    def find(self, size: Size, kind: Kind, owner: str) -> Block:
        """Memory that was live before the call."""
        self.blocks.append(block := Block(size, kind, owner))
        return block

    def allocate(self, size: Size, kind: Kind, owner: str = "") -> Block:
        code, line = _C.user_location()
        self.now += 1
        self.blocks.append(block := Block(size, kind, owner, (code.co_filename, line), self.now))
        return block

    def borrow(self, size: Size, owner: str = "") -> None:
        """For a moment inside the last operation, this much more was held than at its end."""
        if type(size) is not int or size > 0:
            block = self.allocate(size, "temporaries", owner)
            block.freed = block.born + 1

    def offer(self, operands: list[Block]) -> None:
        """The last result is written over one of these, if that is released straight away."""
        self._reusable = self.now, operands

    def release(self, block: Block, *, reusable: bool = True) -> None:
        if not self._is_closed and block.freed == NEVER and block.born:
            moment, operands = self._reusable
            if reusable and moment == self.now and block in operands:
                block.freed, self._reusable = self.now, (0, [])
            else:
                block.freed = self.now + 1

    def drop(self, block: Block) -> None:
        """Free memory that was live before the call."""
        if not self._is_closed and block.freed == NEVER:
            block.freed = self.now + 1

    def read(self, blocks: Iterable[Block | None]) -> None:
        for block in blocks:
            if block is not None:
                block.last_read = self.now

    def choose_arm(self) -> bool | None:
        """For a branch on data. A line that is new goes the way of False."""
        if self.arms is None:
            return None
        code, line = _C.user_location()
        self._turns[place := (code.co_filename, line)] += 1
        if self._turns[place] > _MAX_TURNS:
            raise DataDependentError(
                f"a loop ends by the data, so its cost has no bound\n  {describe_place(*place)}"
            )
        return self.arms.setdefault(place, False)

    def close(self) -> None:
        """The call has ended, and what is released from now on was held until then."""
        self._is_closed = True


class _Metering(threading.local):
    ledger: Ledger | None = None


metering = _Metering()


@contextmanager
def metered(ledger: Ledger) -> Iterator[None]:
    """The one trace that this thread makes inside fills the ledger. It is not fit to replay."""
    outer, metering.ledger = metering.ledger, ledger
    # When a cycle is collected is a matter of chance, so it counts as held to the end.
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        metering.ledger = outer
        if collects:
            gc.enable()
