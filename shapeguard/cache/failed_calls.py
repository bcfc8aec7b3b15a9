"""Handles a replay that raises. It makes its stores last, whereas eager has made some by then."""

from __future__ import annotations

from collections.abc import Callable

from shapeguard.containers import write_back
from shapeguard.errors import ShapeGuardError
from shapeguard.graph.graph import Graph, Node
from shapeguard.graph.recorder import active
from shapeguard.ops.operation import aliased, operation_of, written

# What an entry of the cache returns to have the call made by the function itself.
DECLINED = active


def with_deferred_stores(graph: Graph, run: Callable[..., object]) -> Callable[..., object]:
    """Wraps `run`. If it raises and cannot have changed anything, the function itself is run
    instead. Otherwise the error gets a note that no store was made."""
    stores = {node for node in graph if node.meta.get("store") or node.target is write_back}
    if not stores:
        return run
    can_decline = not _changes_outside([node for node in graph if node not in stores])

    def replay(*inputs: object) -> object:
        try:
            return run(*inputs)
        except Exception as error:
            if can_decline and not isinstance(error, ShapeGuardError):
                return DECLINED
            error.add_note("This replay has made none of the function's stores to Python objects.")
            raise

    return replay


def _changes_outside(nodes: list[Node]) -> bool:
    shared: set[Node] = set()
    for node in nodes:
        if not node.op.startswith("call") or not shared.isdisjoint(aliased(node)):
            shared.add(node)
        operation = operation_of(node)
        if operation.draws or operation.writes_state or not shared.isdisjoint(written(node)):
            return True
    return False
