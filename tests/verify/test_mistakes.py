"""What a first-time user passes to verify and export, and what they are told."""

import functools

import numpy as np
import pytest

import shapeguard as sg

X = np.ones(4)


def pairs(x, size=2):
    return x.reshape(-1, size)


class Model:
    forward = __call__ = staticmethod(pairs)


def doubled(levels):
    return functools.reduce(lambda inner, _: [inner, inner], range(levels), X)


@pytest.mark.parametrize("entry", [sg.verify, sg.export])
@pytest.mark.parametrize(
    ("call", "options", "error", "message"),
    [
        ((pairs, (X,), ("n",)), {}, TypeError, "by keyword: dynamic_shapes="),
        ((pairs, {"x": X}), {}, TypeError, "kwargs=batch"),
        ((Model, (X,)), {}, TypeError, "Pass an instance"),
        ((pairs, (X,)), {"dynamic_shapes": sg.watch(pairs)}, TypeError, r"dynamic_shapes\(\)"),
        ((pairs, (X,)), {"dynamic_shapes": ("(n, 2)",)}, ValueError, "without brackets"),
        ((pairs, (X,)), {"dynamic_shapes": ("*batch",)}, ValueError, r"write \.\.\. for any"),
        ((pairs, (X,)), {"dynamic_shapes": ("(n two)",)}, ValueError, "write a product as"),
        ((pairs, (X,)), {"dynamic_shapes": {0: "n"}}, ValueError, r"axes write \(spec,\)"),
        ((pairs, (X,)), {"dynamic_shapes": (("n",) * 10**6,)}, ValueError, "limit is 64"),
        ((pairs, (X,)), {"dynamic_shapes": ("n",), "where": "n > 1, n < 9"}, ValueError, "its own"),
    ],
)
def test_the_error_says_what_to_write(entry, call, options, error, message):
    with pytest.raises(error, match=message):
        entry(*call, **options)


def test_an_example_beside_the_function_is_sent_to_the_second_call():
    with pytest.raises(TypeError, match=r"minimal_fx_tracer\(fn\)\(x\)"):
        sg.minimal_fx_tracer(pairs, X)


def test_a_numpy_array_for_a_module_is_named_as_the_cause():
    torch = pytest.importorskip("torch")
    with pytest.raises(sg.UnsupportedError, match=r"L\['input'\] is a NumPy array.*from_numpy"):
        sg.verify(torch.nn.Linear(4, 2), (X,))


def test_containers_shared_at_every_level_are_refused_and_do_not_hang():
    assert sg.verify(len, (doubled(5),))
    with pytest.raises(sg.UnsupportedError, match="limit of 100000"):
        sg.verify(len, (doubled(60),))


def test_a_default_that_the_spec_names_varies_behind_a_decorator():
    @functools.wraps(pairs)
    def counting(*args, **kwargs):
        return pairs(*args, **kwargs), len(kwargs)

    program = sg.export(counting, (X,), dynamic_shapes={"x": "n", "size": "size"})
    result, keywords = program(np.ones(6), size=3)
    assert (result.shape, keywords) == ((2, 3), 1)


def test_a_module_under_torch_compile_is_taken_as_the_module():
    torch = pytest.importorskip("torch")
    compiled = torch.compile(torch.nn.Linear(3, 2), backend="eager")
    watch = sg.watch(compiled)
    example, spec = (torch.ones(4, 3),), {"input": "b d"}
    assert sg.verify(compiled, example, dynamic_shapes=spec).precondition == "d == 3"
    with pytest.raises(TypeError, match="Pass the module itself"):
        sg.verify(watch, example)
