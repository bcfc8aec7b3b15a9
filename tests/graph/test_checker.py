"""Graphs that are broken on purpose."""

import numpy as np
import pytest
from support.escaping import escape

import shapeguard as sg
from shapeguard.graph.checker import MalformedGraph, check_graph
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import Recorder
from shapeguard.inputs import ArrayMeta
from shapeguard.tracer import Recording, recording

seen = []


def function(x, y):
    escape(seen, x, x.shape[0])
    picked = x[x > 0]
    return np.zeros(picked.shape[0] + len(y)), y.sum()


def trace():
    return sg.minimal_fx_tracer(function, dynamic=True)(np.ones(3), np.ones(4))


def call_of(nodes, target):
    return next(node for node in nodes if node.target == target)


def changed(target, **fields):
    return lambda nodes: [setattr(call_of(nodes, target), *each) for each in fields.items()]


def described(val):
    return lambda nodes: call_of(nodes, "sum").meta.update(val=val)


BREAKAGES = [
    (lambda nodes: nodes.clear(), "one output"),
    (lambda nodes: nodes.pop(), "one output"),
    (lambda nodes: nodes.insert(3, Node("output", "output", (None,), {}, {})), "one output"),
    (lambda nodes: nodes.insert(3, nodes.pop(1)), "placeholder comes after"),
    (
        lambda nodes: nodes.insert(2, nodes.pop(nodes.index(call_of(nodes, np.zeros)))),
        "before it is defined",
    ),
    (lambda nodes: nodes.remove(call_of(nodes, "sum")), "before it is defined"),
    (lambda nodes: (nodes.insert(3, nodes[2]), setattr(nodes[2], "name", "")), "twice"),
    (lambda nodes: nodes[0].meta.pop("source"), "needs a source"),
    (lambda nodes: setattr(nodes[-1], "args", ()), "one value"),
    (lambda nodes: call_of(nodes, "sum").meta.pop("location"), "no location"),
    (lambda nodes: call_of(nodes, "sum").meta.pop("val"), "describes its result"),
    (described(np.ones(2)), "describes its result"),
    (described([ArrayMeta("numpy", (2.0,), float)]), "describes its result"),
    (described(ArrayMeta("numpy", (-1,), float)), "describes its result"),
    (changed("sum", name="x"), "one name"),
    (changed("sum", op="call_module"), "unknown op"),
    (changed("sum", op="call_function"), "cannot be called"),
    (changed("sum", args=()), "an object"),
    (changed(np.zeros, args=[3]), "tuple of arguments"),
    (lambda nodes: changed(np.zeros, args=([seen[0]],))(nodes), "ArrayProxy in place of a node"),
    (lambda nodes: changed(np.zeros, args=(slice(seen[1]),))(nodes), "after lowering"),
]


@pytest.mark.parametrize(("damage", "fault"), BREAKAGES)
def test_a_broken_graph_is_named_for_its_fault(damage, fault):
    graph = trace().graph
    check_graph(graph)
    damage(graph.nodes)
    with pytest.raises(MalformedGraph, match=fault):
        check_graph(graph)


def test_a_recorded_graph_needs_its_symbols_before_it_uses_them(monkeypatch):
    checked = []

    def examine(*fields, **more):
        made = Recording(*fields, **more)
        graph, (*others, count) = made.graph, made.bindings
        late, gone = graph.nodes[-2], Node("placeholder", "gone", (), {}, {})
        for bindings, fault in [
            (others, "which no earlier node gives"),
            ([*others, count._replace(node=late)], "which no earlier node gives"),
            ([*others, count._replace(node=gone)], "not in the graph"),
        ]:
            with pytest.raises(MalformedGraph, match=fault) as caught:
                check_graph(graph, bindings)
            checked.append(caught)
        return made

    monkeypatch.setattr(recording, "Recording", examine)
    trace()
    assert len(checked) == 3


def test_every_trace_of_a_test_is_checked(monkeypatch, malformed_graphs):
    call = Recorder.call

    def call_with_no_place(*args, **kwargs):
        del (node := call(*args, **kwargs)).meta["location"]
        return node

    monkeypatch.setattr(Recorder, "call", call_with_no_place)
    trace()
    assert len(malformed_graphs) == 2, "as recorded, and as lowered"
    malformed_graphs.clear()
