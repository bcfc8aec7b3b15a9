"""One open arm or turn: the facts that hold in it, and what it needs in order to succeed."""

from __future__ import annotations

import contextvars
from typing import TYPE_CHECKING, NamedTuple

from shapeguard import _C
from shapeguard.capture.operators import UNTRACED_PATH
from shapeguard.errors import UnsupportedError
from shapeguard.failures import describe_place
from shapeguard.graph import control, primitives
from shapeguard.graph.graph import Node, size_node
from shapeguard.graph.recorder import Recorder, unsupported, user_place
from shapeguard.inputs import Condition
from shapeguard.ops.broadcasting import EQUAL_TO_BROADCAST
from shapeguard.regions.plan import Turns
from shapeguard.symbols.expressions import symbols_of

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing


class Claim(NamedTuple):
    """A guard or a runtime assert on its way out of the regions that it was made in."""

    cond: Condition
    origin: _C.Guard | Origin
    # True for a guard, which chose a path by the hints. False for a runtime assert.
    is_guard: bool = False
    # The function fails wherever it does not hold.
    is_exact: bool = True
    # The location of the branch on data that the claim is under, if any.
    behind: str = ""
    turns: Turns = ()

    @staticmethod
    def of(record: _C.Guard) -> Claim:
        # Unbacked sizes are taken to be equal, and above 1, where eager has other ways to go on.
        is_exact = record.message not in (EQUAL_TO_BROADCAST, UNTRACED_PATH)
        return Claim(record.expr, record, not record._deferred, is_exact)


class Origin(NamedTuple):
    kind: str
    filename: str
    lineno: int
    message: str | None


class Obstacle(UnsupportedError):
    """A region left state changed. Peeling a turn may help, as when the first one fills a cache."""


class Checkpoint:
    """The recorder's state, to roll back to."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._nodes, self._bindings = len(recorder.nodes), len(recorder.bindings)
        self._notes = dict(recorder.assumptions), dict(recorder.warnings)
        self._asserts, self._needs = len(recorder.inner_asserts), len(recorder.steered_needs)

    def nodes_since(self) -> list[Node]:
        return self._recorder.nodes[self._nodes :]

    def roll_back(self) -> None:
        """Reads from outside the trace stay, since the capture records each only once."""
        recorder = self._recorder
        dropped = {node for node in self.nodes_since() if node.op != "get_attr"}
        recorder.nodes[self._nodes :] = [x for x in self.nodes_since() if x not in dropped]
        later = recorder.bindings[self._bindings :]
        recorder.bindings[self._bindings :] = [each for each in later if each.node not in dropped]
        recorder.assumptions, recorder.warnings = map(dict, self._notes)
        del recorder.inner_asserts[self._asserts :], recorder.steered_needs[self._needs :]


class Scope:
    """A context manager. Afterwards `claims` has what the code in it relied on, in order."""

    # The marker that its nodes follow.
    opener: Node

    def __init__(self, tracing: Tracing, *facts: Condition) -> None:
        self._tracing, self._facts = tracing, facts
        self._recorder, self._env = tracing.recorder, tracing.recorder.env
        self.claims: list[Claim] = []
        self.nodes: list[Node] = []

    def __enter__(self) -> Scope:
        tracing, env = self._tracing, self._env
        if len(tracing.scopes) >= control.MAX_DEPTH:
            raise unsupported(f"its regions nest deeper than the limit of {control.MAX_DEPTH}")
        self._checkpoint, self._records = Checkpoint(self._recorder), env._record_count
        self._bindings = len(self._recorder.bindings)
        self._closers = [each.open_scope() for each in tracing.joins]
        self._context = contextvars.copy_context()
        self._cached = len(tracing.capture.cached_results)
        tracing.scopes.append(self)
        env.push()
        self.is_possible = all(map(env._assume, self._facts))
        return self

    def add(self, claim: Claim) -> None:
        """Takes a claim that a region inside this one has handed out."""
        self._take_records()
        self.claims.append(claim)
        self._env._assume(claim.cond)

    def _take_records(self) -> None:
        if self._env._record_count > self._records:
            self.claims += map(Claim.of, self._env._records[self._records :])
            self._records = self._env._record_count

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self._take_records()
        self._env.pop()
        self._tracing.scopes.pop()
        self.nodes = self._checkpoint.nodes_since()
        obstacles = [close(self.nodes) for close in self._closers]
        before, now = self._context, contextvars.copy_context()
        if len(before) != len(now) or any(now.get(key) is not x for key, x in before.items()):
            obstacles.append("it leaves a context variable changed")
        if len(self._tracing.capture.cached_results) > self._cached:
            obstacles.append("it adds a traced value to a function's cache")
        if error is None and any(obstacles):
            raise Obstacle(f"{next(filter(None, obstacles))}\n  {user_place()}")

    def assert_in_place(self, claims: list[Claim]) -> None:
        """Inserts each assert where its symbols are first known, keeping their order."""
        if not claims:
            return
        recorder, nodes = self._recorder, self.nodes
        own = [at for at, (_, depth) in enumerate(control.with_depths(nodes)) if not depth]
        after = {nodes[at]: at + 1 for at in own}
        known_at: dict[str, int] = {}
        for value, node, *_ in recorder.bindings[self._bindings :]:
            known_at.setdefault(str(value), after.get(node, 0))
        position, placed = 0, []
        for claim in claims:
            position = max([position, *(known_at.get(str(x), 0) for x in symbols_of(claim.cond))])
            placed.append((position, _assert_node(claim)))
        start = recorder.nodes.index(self.opener) + 1
        for position, node in reversed(placed):
            recorder.nodes.insert(start + position, node)


def _assert_node(claim: Claim) -> Node:
    origin, symbols = claim.origin, symbols_of(claim.cond)
    place = describe_place(origin.filename, origin.lineno)
    names = tuple(map(str, symbols))
    assertion = primitives.Assertion(str(claim.cond), names, place, origin.message)
    arguments = (claim.cond, assertion, *symbols)
    return size_node(primitives.runtime_assert, arguments, None, (origin.filename, origin.lineno))
