"""The description of an operation, and what the verifier and the exporter make of it."""

import operator
import time

import numpy as np
import pytest
from support.effects import check_effects

import shapeguard as sg
from shapeguard.adapters.numpy.table import BY_NAME
from shapeguard.exporter.storage import names
from shapeguard.exporter.storage.archive import BadFile
from shapeguard.graph.graph import Node
from shapeguard.ops import UNDESCRIBED, aliased, describe, has_effects, operation_of, written


def last_call(function, *arguments):
    graph = sg.minimal_fx_tracer(function)(*arguments).graph
    return [node for node in graph if node.op.startswith("call")][-1]


def quietly_halved(x, y):
    with np.errstate(divide="ignore"):
        x /= y


@pytest.mark.parametrize(
    ("function", "writes", "aliases"),
    [
        (lambda x, y: x + y, [], []),
        (lambda x, y: np.sort(x), [], []),
        (lambda x, y: x.sort(), ["x"], ["x"]),
        (lambda x, y: np.cumsum(x, 0, None, y), ["y"], ["y"]),
        (lambda x, y: np.copyto(src=x, dst=y), ["y"], ["y"]),
        (lambda x, y: np.add.at(x, [0], 1), ["x"], ["x"]),
        (quietly_halved, ["x"], ["x"]),
        (lambda x, y: x[1:], [], ["x"]),
        (lambda x, y: np.broadcast_to(y, (2, 3)), [], ["y"]),
        (lambda x, y: np.array(x), [], []),
        (lambda x, y: np.array(x, copy=None, ndmin=2), [], ["x"]),
    ],
)
def test_what_a_numpy_call_writes_and_aliases(function, writes, aliases):
    node = last_call(function, np.ones(3), np.ones(3))
    assert [each.name for each in written(node)] == writes
    assert [each.name for each in aliased(node)] == aliases
    assert has_effects(node) == bool(writes)


def test_a_draw_moves_its_own_generator_or_the_global_one():
    own = last_call(lambda x, rng: rng.normal(x), np.ones(3), np.random.default_rng(0))
    assert operation_of(own).draws
    assert not operation_of(own).reads_state
    assert [each.name for each in written(own)] == ["rng"]
    shared = last_call(lambda x: np.random.normal(x), np.ones(3))
    assert has_effects(shared)
    assert operation_of(shared).reads_state


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("grad", [False, True])
def test_torch_layers_do_no_more_than_they_say(training, grad):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    norms = nn.BatchNorm1d(2), nn.InstanceNorm1d(2, track_running_stats=True)
    model = nn.Sequential(*norms, nn.Dropout(), nn.RReLU(), nn.Linear(3, 3), nn.ReLU(True))
    model.train(training)

    def step(x):
        loss = model(x).sum()
        return loss.backward() if grad else loss

    with torch.set_grad_enabled(grad):
        x = torch.rand(4, 2, 3)
        calls = check_effects(sg.minimal_fx_tracer(step, model)(x), [x])
    assert UNDESCRIBED not in [operation_of(node) for node, _, _ in calls]
    targets = [str(each.target) for node, _, _ in calls for each in written(node)]
    assert any("running_mean" in each for each in targets) == training


def test_a_wrong_description_is_caught(monkeypatch):
    traced = sg.minimal_fx_tracer(lambda x: np.flip(x).sort())(np.arange(3))
    check_effects(traced, [np.arange(3)])
    monkeypatch.setattr(BY_NAME[".sort"], "writes", ())
    with pytest.raises(AssertionError, match="writes more"):
        check_effects(traced, [np.arange(3)])
    monkeypatch.setattr(BY_NAME["np.flip"], "aliases", ())
    with pytest.raises(AssertionError, match="aliases more"):
        check_effects(traced, [np.arange(3)])


def test_one_line_describes_a_target():
    def stamp(log):
        log.append(time.time())

    log = Node("placeholder", "log", (), {}, {})
    node = Node("call_function", stamp, (log,), {}, {})
    assert operation_of(node) is UNDESCRIBED
    assert written(node) == [log]
    assert names.operation_name(stamp, "numpy") is None
    describe(stamp, writes=(0,), reads_state=True, saved_in="test.")
    assert written(node) == [log]
    assert not operation_of(node).draws
    assert names.operation_named(names.operation_name(stamp, "numpy"), "numpy") is stamp


def test_a_file_keeps_the_names_of_the_first_release():
    assert names.operation_named("operator.add", "numpy") is operator.add
    assert names.operation_named("operator.add over=ignore", "numpy").target is operator.add
    for name in ("np.lib.stride_tricks.as_strided", "shapeguard.rebuild over=ignore", "torch.Size"):
        with pytest.raises(BadFile):
            names.operation_named(name, "numpy")


def verdict(function):
    return sg.verify(function, (np.ones(4),), dynamic_shapes=("n",), where="2 <= n <= 9")


def test_a_trial_sees_a_write_through_a_positional_out():
    def gather(x):
        picks = np.zeros(x.size, int)
        np.cumsum(np.arange(x.size) // 3, 0, None, picks)
        return x[picks]

    assert verdict(gather).counterexample == {"n": 9}


def test_a_trial_knows_that_a_copy_is_no_view():
    def gather(x):
        picks = np.arange(x.size) ** 2 // 3
        total = picks * 1.0
        total += x
        return x[picks], total

    assert verdict(gather).counterexample == {"n": 5}
