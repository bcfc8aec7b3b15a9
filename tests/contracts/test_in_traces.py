# ruff: noqa: F722
import numpy as np
import pytest

import shapeguard as sg


@pytest.fixture(params=["numpy", "torch"])
def ones(request):
    library = pytest.importorskip(request.param)
    return lambda *shape: library.ones(shape)


@sg.shapes(x="b 2*h", bias="b", returns="b h", where=["h <= 8"])
def halve(x, bias):
    return x[:, ::2] + bias[:, None]


def test_it_becomes_checks_and_specialises_nothing(ones):
    halve(ones(3, 4), ones(3))
    traced = sg.minimal_fx_tracer(halve, dynamic=True)(ones(3, 4), ones(3))
    assert traced(ones(5, 12), ones(5)).shape == (5, 6)
    for shape in ((5, 7), (5, 18)):
        with pytest.raises((sg.GuardFailure, sg.RuntimeAssertError)):
            traced(ones(*shape), ones(5))


def test_a_bad_example_fails_as_it_would_eagerly(ones):
    with pytest.raises(sg.GuardFailure, match=r"bias: expected b = 3 \(.*\), actual 5"):
        sg.minimal_fx_tracer(halve, dynamic=True)(ones(3, 4), ones(5))


def test_a_data_dependent_size_becomes_a_runtime_assert(ones):
    few = sg.shapes(x="n", where=["n <= 2"])(lambda x: x * 2)
    traced = sg.minimal_fx_tracer(lambda x: few(x[x > 1]))(ones(4).cumsum(0) - 1)
    assert traced(ones(4).cumsum(0) - 2).tolist() == [4]
    with pytest.raises(sg.RuntimeAssertError, match="the contract says n <= 2"):
        traced(ones(4) * 2)


def test_the_function_inside_is_traced_like_any_other():
    padded = sg.shapes(x="n", returns="n + 1")(lambda x: np.zeros(len(x) + 1))
    for fn in (padded, sg.watch(padded)):
        traced = sg.minimal_fx_tracer(fn, dynamic=True)(np.ones(3))
        assert traced(np.ones(7)).shape == (8,)


def test_verify_proves_a_contract(ones):
    for fn in (halve, sg.compile(halve), sg.watch(halve)):
        assert repr(sg.verify(fn, (ones(3, 4), ones(3)))).startswith("halve is valid for b >= 1, h")


def test_verify_finds_where_the_result_breaks_it(ones):
    @sg.shapes(x="n _", returns="n // 2, _")
    def downsample(x):
        return x[::2]

    result = sg.verify(downsample, (ones(4, 3),))
    assert (result.status, result.counterexample) == ("invalid", {"n": 1, "x_1": 1})
    assert isinstance(result.error, sg.GuardFailure)
    assert result.precondition == "n % 2 == 0"


def test_verify_reads_annotations_on_a_method():
    Float = pytest.importorskip("jaxtyping").Float

    class Layer:
        width = 3

        @sg.shapes
        def add(
            self, x: Float[np.ndarray, "*b {self.width}"], y: Float[np.ndarray, "*#b 1"]
        ) -> Float[np.ndarray, "*b 3"]:
            return x + y

    assert sg.verify(Layer().add, (np.ones((2, 3)), np.ones((2, 1)))).status == "valid"


def test_what_a_watch_learned_feeds_export_and_verify(ones):
    watch = sg.watch(lambda x, y: x[1:] + y[:, None])
    for n in (3, 9, 5):
        watch(ones(n + 1, 2), ones(n))
    watch.freeze()
    learned = {"dynamic_shapes": watch.dynamic_shapes(), "where": watch.where()}
    assert sg.verify(watch, (ones(5, 2), ones(4)), **learned).status == "valid"
    program = sg.export(watch, (ones(5, 2), ones(4)), **learned)
    assert program(ones(8, 2), ones(7)).shape == (7, 2)
    assert not program.check(ones(11, 2), ones(10))
    assert watch.steps == 3


def test_a_watched_module_exports_and_verifies_with_its_hook_on():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.Flatten(0), torch.nn.GLU())
    watch = sg.watch(model)
    for n in (2, 5):
        model(torch.ones(n, 4))
    x = torch.randn(3, 4)
    learned = {"dynamic_shapes": watch.dynamic_shapes(), "where": watch.where()}
    program = sg.export(model, (torch.ones(2, 4),), **learned)
    assert sg.verify(model, (x,), dynamic_shapes=("n d",)).counterexample == {"n": 1, "d": 1}
    assert watch.steps == 2
    assert torch.equal(program(x), model(x))
