import argparse
import copy
import math

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from support import torch_models as models
from support.conversions import REFUSED, as_onnx, as_torch
from torch.testing import assert_close

import shapeguard as sg


@pytest.fixture(params=[as_torch, as_onnx])
def convert(request, tmp_path):
    return lambda program: request.param(program, tmp_path)


def test_the_range_and_the_asserts_hold(convert):
    def fn(x, y):
        return x.reshape(-1) + y[1:]

    example = torch.ones(2, 3), torch.ones(7)
    where = ["2 <= a <= 6", "b != 5", "c >= 2"]
    run = convert(sg.export(fn, example, dynamic_shapes=("a b", "c"), where=where))
    for a, b in ((2, 1), (6, 4), (3, 3)):
        x, y = torch.randn(a, b), torch.randn(a * b + 1)
        assert_close(run(x, y), fn(x, y))
    for a, b, c in ((1, 3, 4), (7, 2, 15), (2, 5, 11), (2, 3, 2)):
        with pytest.raises(REFUSED):
            run(torch.ones(a, b), torch.ones(c))


@pytest.mark.skipif(torch.__version__ < "2.10", reason="cond asserts what one branch assumes")
def test_every_path(convert):
    layer = torch.nn.Linear(3, 3)

    def fn(x):
        if x.shape[0] == 1:
            return x.view(3).repeat(2, 1)
        return layer(x) if x.shape[0] < 6 else x[:4] - x.mean(0)

    run = convert(sg.export(fn, (torch.ones(1, 3),), dynamic_shapes=("n 3",), max_paths=3))
    for rows in (1, 2, 5, 6, 9):
        x = torch.randn(rows, 3)
        assert_close(run(x), fn(x))


@pytest.mark.skipif(torch.__version__ < "2.10", reason="cond asserts what one branch assumes")
def test_paths_with_many_conditions_each(tmp_path):
    where = ["1 <= a <= 32", "1 <= b <= 32"]
    program = sg.export(
        lambda x: x.squeeze().sum(),
        (torch.ones(4, 6),),
        dynamic_shapes=("a b",),
        where=where,
        max_paths=4,
    )
    run = as_torch(program, tmp_path)
    for sizes in ((1, 1), (1, 3), (2, 1), (5, 2)):
        assert run(torch.ones(sizes)) == math.prod(sizes)


def test_a_size_from_data(convert):
    def fn(x):
        picked = x[x > 0]
        torch._check(picked.shape[0] > 1)
        return picked[1:] * 2

    run = convert(sg.export(fn, (torch.ones(4),), dynamic_shapes=("n",)))
    assert_close(run(x := torch.arange(-3.0, 5)), fn(x))
    with pytest.raises(REFUSED):
        run(torch.arange(-3.0, 2))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="torch asserts that the sizes are not 1")
def test_a_decoder_at_sizes_of_1(tmp_path):
    pytest.importorskip("transformers")
    model, shapes = models.llama(1, use_cache=False), {"input_ids": "b s", "attention_mask": "b s"}
    run = as_onnx(sg.export(model, (), models.tokens(1, 5), dynamic_shapes=shapes), tmp_path)
    for sizes in ((1, 1), (1, 7), (3, 1), (4, 64)):
        inputs = models.tokens(*sizes)
        assert_close(run(**inputs), model(**inputs).logits, atol=1e-5, rtol=1e-4)


def test_onnx_axes_have_their_names(tmp_path):
    example = torch.ones(2, 3), torch.ones(2, 3)
    run = as_onnx(sg.export(torch.add, example, dynamic_shapes=("rows 3", "rows 3")), tmp_path)
    assert [each.shape for each in run.session.get_inputs()] == [["rows", 3]] * 2
    with pytest.raises(REFUSED):
        run(torch.ones(4, 3), torch.ones(1, 3))


class Running(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
        self.register_buffer("average", torch.zeros(3))

    def forward(self, x):
        before, self.average = self.average, 0.5 * self.average + x.mean(0)
        return {"y": self.layers(x).relu_(), "before": before}


def running():
    model = Running()
    batch = ({0: sg.Dim("batch", min=2, max=9)},)
    return model, sg.export(model, (torch.ones(4, 3),), dynamic_shapes=batch)


@pytest.mark.parametrize("copied", [False, True])
def test_state_is_inputs_and_outputs_under_the_models_names(copied):
    model, program = running()
    eager = copy.deepcopy(model)
    converted = (copy.deepcopy(program) if copied else program).to_torch()
    assert converted.state_dict.keys() == model.state_dict().keys()
    assert [(each.lower, each.upper) for each in converted.range_constraints.values()] == [(2, 9)]
    calls = [node for node in converted.graph.nodes if hasattr(node.target, "_schema")]
    assert not any(node.target._schema.is_mutable for node in calls)
    run = converted.module()
    for rows in (2, 9, 5):
        x = torch.randn(rows, 3)
        assert_close(run(x), eager(x))
    assert_close(dict(run.state_dict()), dict(eager.state_dict()))


def test_nested_arguments_and_derived_sizes():
    def fn(pair, *, scale=1.0):
        return pair["x"][0].view(-1, 3).sum(1) * scale + pair["y"]

    def pair(d):
        return {"x": [torch.randn(3 * d)], "y": torch.randn(d)}

    shapes = {"pair": {"x": ["3*d"], "y": "d"}}
    run = sg.export(fn, (pair(2),), {"scale": 2.0}, dynamic_shapes=shapes).to_torch().module()
    for given in map(pair, (1, 5)):
        assert_close(run(given, scale=2.0), fn(given, scale=2.0))
    with pytest.raises(REFUSED):
        run(pair(2), scale=3.0)
    with pytest.raises(REFUSED):
        run(pair(2) | {"y": torch.ones(2).double()}, scale=2.0)


def test_refusals(tmp_path):
    x, layer, seen = torch.ones(3), torch.nn.Linear(3, 1), {"calls": 0, "all": torch.ones(1)}

    def counts(x):
        seen["calls"] += 1
        return x * seen["calls"]

    def grows(x):
        seen["all"] = torch.cat([seen["all"], x])
        return x + 1

    for fn, example, reason in (
        (lambda x: x + 1, np.ones(3), "NumPy"),
        (lambda x: layer(x).backward(), x, r"(?s)\.grad.*test_conversions.py"),
        (counts, x, "calls"),
        (
            lambda x: argparse.Namespace(y=x + 1),
            x,
            "argparse.Namespace in its result.*use_cache=False",
        ),
        (grows, x, "changes the shape"),
        (lambda x: (torch.manual_seed(0), x + 1)[1], x, "seed"),
    ):
        with pytest.raises(sg.UnsupportedError, match=reason):
            sg.export(fn, (example,)).to_torch()
    model, program = running()
    model.eval()
    with pytest.raises(sg.GuardFailure, match="has changed"):
        program.to_torch()


def test_onnx_refuses_state(tmp_path):
    pytest.importorskip("onnxscript")
    with pytest.raises(sg.UnsupportedError, match="holds no state"):
        running()[1].to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tied", [False, True])
def test_a_rebound_buffer_that_shares_its_tensor_is_refused(tied):
    held = {"first": torch.ones(2)}
    held["last"] = held["first"] if tied else torch.zeros(2)

    def fn(x):
        result = held["last"] + held["first"]
        held["last"] = result if tied else held["first"].add_(x)
        return result

    with pytest.raises(sg.UnsupportedError, match=r"shares its tensor|stores into"):
        sg.export(fn, (torch.ones(2),)).to_torch()


def test_arithmetic_on_sizes_is_pythons(convert):
    def fn(x):
        n = x.shape[0]
        rounded = math.floor((n - 6) * 0.7), math.ceil(n / 4), round(n / 2), int((n + 96) * 0.29)
        numbers = *rounded, (n - 5) // 2, abs(n - 5), int(math.sqrt(n))
        return torch.stack([x + each for each in numbers])

    run = convert(sg.export(fn, (torch.ones(8),), dynamic_shapes=("n",), where=["1 <= n <= 99"]))
    for length in range(1, 12):
        assert_close(run(x := torch.zeros(length)), fn(x))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="torch fixes a recurrent layer's length")
def test_layers_at_every_length(convert):
    attention = torch.nn.MultiheadAttention(4, 2, batch_first=True).eval()
    lstm = torch.nn.LSTM(4, 2, batch_first=True)

    def fn(x):
        padded = x.new_zeros(x.shape[0], x.shape[1] + 1, 2)
        padded[:, 1:] = lstm(attention(x, x, x)[0])[0]
        return torch.nn.functional.max_pool1d(padded.transpose(1, 2), 2)

    where = ["b >= 1", "n >= 1"]
    run = convert(sg.export(fn, (torch.ones(3, 5, 4),), dynamic_shapes=("b n 4",), where=where))
    for sizes in ((1, 1), (1, 4), (2, 1), (4, 7)):
        assert_close(run(x := torch.randn(*sizes, 4)), fn(x))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="torch fixes a recurrent layer's length")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.nn.GRU, {"batch_first": True}),
        (torch.nn.RNN, {"bias": False, "nonlinearity": "relu"}),
        (torch.nn.RNN, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
    ],
)
def test_a_recurrent_layer_at_every_length(kind, options, convert):
    layer = kind(4, 3, **options)

    def fn(x):
        states, last = layer(x)
        return torch.cat([states.flatten(), last.flatten()])

    where = ["a >= 1", "b >= 1"]
    run = convert(sg.export(fn, (torch.ones(2, 5, 4),), dynamic_shapes=("a b 4",), where=where))
    for sizes in ((1, 1), (1, 4), (2, 1), (4, 7)):
        assert_close(run(x := torch.randn(*sizes, 4)), fn(x))


def test_a_shape_that_comes_from_a_root(convert):
    def fn(x):
        side = int(math.sqrt(len(x)))
        return (
            x[: side * side].view(side, side).t() + x.new_ones(math.ceil(math.sqrt(len(x)))).sum()
        )

    run = convert(sg.export(fn, (torch.ones(18),), dynamic_shapes=("n",), where=["1 <= n <= 99"]))
    for length in (1, 3, 4, 24, 25, 99):
        assert_close(run(x := torch.randn(length)), fn(x))


@pytest.mark.parametrize(
    ("size", "reason"), [(lambda n: int(round(n / 3, 1) * 10), "digits"), (lambda n: n | 1, "`&`")]
)
def test_a_shape_that_torch_cannot_save_or_load_is_refused(size, reason):
    def fn(x):
        return x.new_ones(size(len(x)))

    program = sg.export(fn, (torch.ones(8),), dynamic_shapes=("n",), where=["1 <= n <= 99"])
    with pytest.raises(sg.UnsupportedError, match=reason):
        program.to_torch()


def test_a_write_that_shows_only_at_size_1_is_not_lost(tmp_path):
    def fn(x):
        y = x * 2
        y.t().reshape(-1).zero_()
        return y

    run = as_torch(sg.export(fn, (torch.ones(3, 4),), dynamic_shapes=("n 4",)), tmp_path)
    assert_close(run(x := torch.ones(5, 4)), fn(x))
    with pytest.raises(REFUSED):
        run(torch.ones(1, 4))
