"""Tidies the regions of a finished graph, and checks that nothing has leaked out of one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from shapeguard.errors import UnsupportedError
from shapeguard.graph import control
from shapeguard.graph.checker import MalformedGraph, check_graph
from shapeguard.graph.graph import Graph, Node, leaves_in
from shapeguard.graph.recorder import Recorder
from shapeguard.ops import aliased, written
from shapeguard.regions.tracing import Tracing
from shapeguard.symbols.expressions import symbols_of


def finish(tracing: Tracing, output: Node) -> None:
    recorder = tracing.recorder
    if 0 < tracing.implied_loop_count == tracing.loop_count:
        tracing.plan.fixes_lists = True
        tracing.plan.retrace()
    tracing.check_frozen()
    records = recorder.env._records
    for each in records:
        tracing.note_assumed(each.expr, each)
    # What is read from outside is the same in every turn and arm, and later code may use it too.
    inside = control.inside_regions(recorder.nodes)
    recorder.nodes.sort(key=lambda node: not (node.op == "get_attr" and node in inside))
    try:
        while _drop_unused(recorder, [output.args, [each.expr for each in records]]):
            pass
        _refuse_writes_to_items(tracing)
        if control.has_regions(recorder.nodes):
            whole = Node(
                "output",
                "output",
                ((output.args, [x.expr for x in records if x._deferred]),),
                {},
                {},
            )
            check_graph(Graph([*recorder.placeholders, *recorder.nodes, whole]), recorder.bindings)
    except (MalformedGraph, ValueError) as fault:
        raise UnsupportedError("a value from inside a loop or a branch is used after it") from fault


def _refuse_writes_to_items(tracing: Tracing) -> None:
    """Unrolls a loop that writes to a read-only view, so that the library raises its own error."""
    views = dict(tracing.unwritable)
    for node in tracing.recorder.nodes if views else ():
        if node.meta.get("val") is None and not control.is_marker(node):
            continue  # a list that holds one
        if place := next((views[each] for each in written(node) if each in views), None):
            tracing.stop(place, "it writes to one of the views that it loops over")
        if place := next((views[each] for each in aliased(node) if each in views), None):
            views.setdefault(node, place)


class _Slot(NamedTuple):
    """The nodes that give one of a region's values, and the arguments that supply it."""

    nodes: list[Node]
    suppliers: list[tuple[Node, int]]


def _slots(region: control.Branch | control.Loop) -> Iterator[_Slot]:
    for at, result in enumerate(region.results):
        if isinstance(region, control.Loop):
            yield _Slot(
                [result, region.carried[at]], [(region.start, 3 + at), (region.end, 1 + at)]
            )
        else:
            yield _Slot([result], [(region.middle, at), (region.end, at)])


def _drop_unused(recorder: Recorder, needed: list[object]) -> bool:
    """Drops the results that nothing uses, and empty branches. True if it dropped any."""
    regions = list(control.regions_in(control.nested(recorder.nodes)))
    slots = [slot for region in regions for slot in _slots(region)]
    supplied = {each for slot in slots for each in slot.suppliers}
    slot_of: dict[object, _Slot] = {node: slot for slot in slots for node in slot.nodes}
    slot_of |= {
        str(x.value): slot_of[x.node]
        for x in recorder.bindings
        if x.node in slot_of and x.reader is None
    }
    pending = list(needed)
    for node in recorder.nodes:
        pending += [
            node.kwargs,
            *(x for at, x in enumerate(node.args) if (node, at) not in supplied),
        ]
    used: set[Node] = set()
    while pending:
        for leaf in leaves_in(pending.pop()):
            for key in [leaf] if type(leaf) is Node else map(str, symbols_of(leaf)):
                if (slot := slot_of.get(key)) is not None and slot.nodes[0] not in used:
                    used.add(slot.nodes[0])
                    pending += [node.args[at] for node, at in slot.suppliers]
    unused = [slot for slot in slots if slot.nodes[0] not in used]
    dropped = {node for slot in unused for node in slot.nodes}
    spare = {each for slot in unused for each in slot.suppliers}
    for node in {node for node, _ in spare}:
        node.args = tuple(each for at, each in enumerate(node.args) if (node, at) not in spare)
    for each in regions:
        if isinstance(each, control.Branch) and not (each.first or each.second or each.end.args):
            dropped |= {each.start, each.middle, each.end}
    recorder.nodes[:] = [node for node in recorder.nodes if node not in dropped]
    recorder.bindings[:] = [each for each in recorder.bindings if each.node not in dropped]
    return bool(dropped)
