"""`aot_eager` takes the same route as Inductor, and needs no C++ compiler."""

import copy
import shutil
import types

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from support import torch_models as models
from support.torch_checks import assert_same

import shapeguard as sg
from shapeguard.adapters.torch.lowering import private, self_test
from shapeguard.adapters.torch.lowering.private import Compilation

OBLIVIOUS = {"dynamic": True, "automatic_dynamic_shapes_mark_as": "oblivious"}
needs_cpp = pytest.mark.skipif(not shutil.which("c++"), reason="Inductor needs a C++ compiler")


@pytest.fixture
def compilations(monkeypatch):
    assert self_test.serves_sizes_of_1()  # which compiles too
    made, run = [], Compilation.run
    monkeypatch.setattr(Compilation, "run", lambda *args: made.append(args[2]) or run(*args))
    return made


def compiled(fn, **options):
    return sg.compile(fn, backend="aot_eager", **options)


def network():
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LayerNorm(4), torch.nn.Dropout(0.5))


@needs_cpp
def test_inductor_compiles_an_oblivious_trace_once(compilations):
    def fn(x, bias):
        return torch.relu(x + bias).sum(1) / x.shape[0]

    fast = sg.compile(fn, backend="inductor", **OBLIVIOUS)
    for rows, columns in ((1, 4), (5, 7), (3, 1), (1, 1), (40, 33)):
        x, bias = torch.randn(rows, columns), torch.randn(columns)
        torch.testing.assert_close(fast(x, bias), fn(x, bias))
    assert len(fast.traces) == 1
    assert len(compilations) == 1 or torch.__version__ < "2.10"  # Inductor guards on sizes of 1


@needs_cpp
def test_inductor_compiles_attention_once(compilations):
    project = torch.nn.Linear(4, 24).requires_grad_(False)

    def fn(x):
        batch, length, _ = x.shape
        heads = [y.view(batch, length, 2, 4).transpose(1, 2) for y in project(x).split(8, 2)]
        return torch.nn.functional.scaled_dot_product_attention(*heads)

    fast = sg.compile(fn, backend="inductor", **OBLIVIOUS)
    for sizes in ((3, 5), (1, 7), (3, 1), (1, 1)):
        x = torch.randn(*sizes, 4)
        torch.testing.assert_close(fast(x), fn(x))
    assert len(fast.traces) == 1
    assert len(compilations) == 1 or torch.__version__ < "2.10"  # Inductor guards on sizes of 1


@needs_cpp
def test_what_inductor_assumed_is_checked_after_a_hit_in_its_cache(monkeypatch):
    guards, guard = [], Compilation.guard
    monkeypatch.setattr(
        Compilation, "guard", lambda *args: guards.append(guard(*args)) or guards[-1]
    )
    for _ in range(2):
        fast = sg.compile(lambda x: x.split(8)[2].sin(), backend="inductor", dynamic=True)
        fast(torch.ones(24))
    # Of the length, and the stride.
    assert [(each([24, 1]), each([40, 1])) for each in guards] == [(True, False)] * 2


def test_an_encoder_keeps_its_output_class(compilations):
    pytest.importorskip("transformers")
    model = models.bert(1)
    fast = compiled(model, **OBLIVIOUS)
    with torch.no_grad():
        for sizes in ((2, 5), (1, 7), (3, 1), (1, 1)):
            inputs = models.tokens(*sizes)
            result, expected = fast(**inputs), model(**inputs)
            assert type(result) is type(expected)
            torch.testing.assert_close(result.logits, expected.logits)
    assert len(fast.traces) == 1
    assert len(compilations) == 1 or torch.__version__ < "2.12"  # its views guard on sizes of 1


@pytest.mark.parametrize("autocast", [False, True])
def test_gradients_and_draws_are_eagers(autocast, compilations):
    eager, x = network(), torch.randn(5, 3)
    results = []
    for model in (compiled(copy.deepcopy(eager)), eager):
        torch.manual_seed(0)
        with torch.autocast("cpu", enabled=autocast):
            result = model(x)
        result.square().sum().backward()
        results.append((result, [each.grad for each in model.parameters()]))
    torch.testing.assert_close(*results)
    assert len(compilations) == 1


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
def test_a_whole_training_step(kind, compilations):
    def trained(wrap):
        torch.manual_seed(0)
        model = network()
        optimiser = kind(model.parameters(), lr=0.01)

        def step(x):
            optimiser.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            optimiser.step()
            return loss.detach()

        step(torch.randn(4, 3))
        run = wrap(step)
        return [run(torch.randn(rows, 3)) for rows in (4, 6, 9)], model.state_dict()

    torch.testing.assert_close(trained(lambda f: compiled(f, dynamic=True)), trained(lambda f: f))
    assert 1 <= len(compilations) <= 2


def test_new_weights_and_rebound_buffers_need_no_new_compilation(compilations):
    class Average(torch.nn.Linear):
        def forward(self, x):
            self.mean = 0.5 * self.mean + super().forward(x).mean(0).detach()
            return self.mean + 0

    eager, x = Average(3, 2), torch.randn(4, 3)
    eager.register_buffer("mean", torch.zeros(2))
    fast = compiled(copy.deepcopy(eager))
    for _ in range(3):
        assert_same(fast(x), eager(x))
        weights = torch.nn.Linear(3, 2).state_dict()
        for model in (eager, fast):
            model.load_state_dict(weights, strict=False, assign=True)
    assert len(compilations) == 1


def test_inputs_that_overlap_see_each_others_writes():
    def fn(x, y):
        x.add_(1)
        return y * 2

    fast, both = compiled(fn), torch.zeros(4)
    assert fast(torch.zeros(3), torch.zeros(3)).tolist() == [0, 0, 0]
    assert fast(both[:3], both[1:]).tolist() == [2, 2, 0]


def test_sizes_from_data_and_asserts_on_them():
    def fn(x, scale, shift):
        picked = (x * 2)[x > 0]
        torch._check(picked.shape[0] != 2)
        return picked.sin().cos().exp().neg().abs() * scale + shift % 3

    fast = compiled(fn, dynamic=True)
    for positive, scale, shift in ((3, 0.5, 4), (1, 0.25, -7), (0, 2.0, 0), (5, 1.0, 1)):
        x = torch.arange(6.0) - 5 + positive
        torch.testing.assert_close(fast(x, scale, shift), fn(x, scale, shift))
    with pytest.raises(sg.RuntimeAssertError):
        fast(torch.arange(6.0) - 3, 1.0, 1)


def test_what_torch_assumes_is_checked(compilations):
    def fn(x):
        return x.t()[::2].reshape(-1) * x.shape[0].bit_length()

    fast = compiled(fn, dynamic=True)
    for sizes in ((3, 4), (9, 5), (3, 2), (17, 6)):
        x = torch.randn(sizes)
        assert_same(fast(x), fn(x))


def test_refusals():
    with pytest.raises(sg.UnsupportedError, match="takes PyTorch programs"):
        compiled(lambda x: x + 1)(np.ones(2))
    with pytest.raises(TypeError, match="'inductor'"):
        sg.compile(abs, backend="tvm")


def convolutional(axes):
    conv, norm, largest, mean = (
        getattr(torch.nn, f"{name}{axes}d") for name in ("Conv", "BatchNorm", "MaxPool", "AvgPool")
    )
    return torch.nn.Sequential(
        conv(3, 4, 3, padding=1), norm(4), largest(3, 2, 1), conv(4, 2, 1), mean(3, 1, 1)
    )


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("axes", [1, 2])
def test_a_convolutional_network_compiles_once(axes, trains, compilations):
    torch.manual_seed(0)
    eager = convolutional(axes).train(trains)
    fast = compiled(copy.deepcopy(eager), **OBLIVIOUS)
    for batch, *sizes in ((20, 8, 6), (1, 9, 5), (3, 1, 4), (1, 2, 1), (2, 1, 1)):
        x, results = torch.randn(batch, 3, *sizes[:axes]), []
        for model in (fast, eager):
            with torch.set_grad_enabled(trains):
                y = model(x)
            gradients = torch.autograd.grad(y.square().mean(), model.parameters()) if trains else ()
            results.append((y, gradients, model.state_dict()))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    assert len(fast.traces) == 1
    assert len(compilations) == 1 or torch.__version__ < "2.13"  # it asks more about sizes of 1


def test_the_strides_that_a_compiler_reports_leave_the_backward_pass_symbolic(monkeypatch):
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._inductor.utils import set_tracing_context_output_strides

    def forward(module, inputs):
        """It reports its results' strides as Inductor does."""
        results = [each.meta["val"] for each in module.graph.output_node().args[0]]
        texts = [tuple(map(str, x.stride())) if torch.is_tensor(x) else None for x in results]
        set_tracing_context_output_strides(inputs, types.SimpleNamespace(output_strides=texts))
        return make_boxed_func(module)

    def backward(module, inputs):
        strides.extend(each.stride(0) for each in inputs if isinstance(each, torch.Tensor))
        return make_boxed_func(module)

    strides, compiler = [], aot_autograd(fw_compiler=forward, bw_compiler=backward)
    monkeypatch.setattr(torch._dynamo, "lookup_backend", lambda name: compiler)
    fast = compiled(lambda x: x.sin().sum(0).cos()[None] * x, **OBLIVIOUS)
    fast(torch.ones(3, 5, requires_grad=True)).sum().backward()
    assert strides
    assert not any(type(each) is int and each == 5 for each in strides)


def test_pooling_a_transpose_keeps_eagers_layout(compilations):
    def fn(x):
        return torch.nn.functional.max_pool1d(x.mT, 2).view(-1)

    fast = compiled(fn, dynamic=True)
    for length in (8, 11):
        assert_same(fast(x := torch.randn(2, length, 3)), fn(x))
    assert len(compilations) == 1 or torch.__version__ < "2.13"  # it assumes more of a length


def test_a_recurrent_layer_is_not_unrolled(compilations):
    lstm = torch.nn.LSTM(3, 4, batch_first=True)

    def fn(x):
        return lstm(x.relu() + 1)[0].sum(1)

    fast, counts = compiled(fn, dynamic=True), set()
    for length in (5, 6, 9):
        torch.testing.assert_close(fast(x := torch.randn(2, length, 3)), fn(x))
        counts.add(len(compilations))
    assert counts == {1}


def test_a_compiler_that_needs_guards_is_allowed_them(monkeypatch):
    run = Compilation.run

    def run_with_guards(compilation, *args):
        if compilation.is_oblivious:
            raise TypeError("evaluate_min with unbacked symints")
        return run(compilation, *args)

    def fn(x):
        return x[3:].relu() * 2

    monkeypatch.setattr(Compilation, "run", run_with_guards)
    fast = compiled(fn, dynamic=True)
    for length in (9, 5, 2):
        torch.testing.assert_close(fast(x := torch.randn(length)), fn(x))


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("kind", [OSError, TypeError, AssertionError])
def test_a_failure_that_is_not_about_sizes_is_not_tried_again(kind, rows, monkeypatch):
    def fail(*args):
        attempts.append(args)
        raise kind("the compiler is broken")

    assert self_test.serves_sizes_of_1()
    attempts = []
    monkeypatch.setattr(Compilation, "run", fail)
    with pytest.raises(kind, match="is broken"):
        compiled(lambda x: x.sin() + 1, **OBLIVIOUS)(torch.ones(rows))
    assert len(attempts) == 1


def test_sizes_that_fit_only_with_a_guard_or_only_at_1_compile():
    x, y = (sg.mark_oblivious(torch.randn(shape), 0) for shape in ((1, 4), (2, 4)))
    for fn in (lambda x, y: (x + y[1:]) * 2, lambda x, y: (x.reshape(-1) + y[0]) * 2):
        assert_same(compiled(fn)(x, y), fn(x, y))


def test_where_a_guard_on_1_is_wrongly_dropped_that_size_gets_its_own_code(monkeypatch, request):
    def fn(x):
        return x.sin() + 1

    request.addfinalizer(self_test.serves_sizes_of_1.cache_clear)
    self_test.serves_sizes_of_1.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(private._Sizes, "_takes_1_alike", lambda self: True)
        assert not self_test.serves_sizes_of_1()
    made, run = [], Compilation.run
    monkeypatch.setattr(Compilation, "run", lambda *args: made.append(args) or run(*args))
    fast = compiled(fn, **OBLIVIOUS)
    for rows, count in ((5, 1), (7, 1), (1, 2), (1, 2)):
        assert_same(fast(x := torch.randn(rows)), fn(x))
        assert len(made) == count


@pytest.mark.skipif(torch.__version__ < "2.13", reason="torch asks more about sizes of 1")
def test_a_transposed_product_and_a_write_compile_once(compilations):
    layer = torch.nn.Linear(4, 4)

    def fn(x):
        padded = x.new_ones(x.shape[1] + 1, x.shape[0], 4)
        padded[1:] = layer(x.transpose(0, 1))
        return padded

    fast = compiled(fn, **OBLIVIOUS)
    for sizes in ((4, 6), (1, 5), (3, 1), (1, 1)):
        x = torch.randn(*sizes, 4, requires_grad=True)
        results = fast(x), fn(x)
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in results))
    assert len(compilations) == 1
