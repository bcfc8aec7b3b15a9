"""Comparing a traced PyTorch program with the original."""

import contextlib
import copy

import pytest
import torch

import shapeguard as sg
from shapeguard.containers import take_apart

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def assert_same(actual, expected, **tolerances):
    """Two results, nested in any containers, hold equal values."""
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
        assert actual.requires_grad == expected.requires_grad
    elif (parts := take_apart(expected)) is None:
        assert actual == expected
    else:
        layout, children = take_apart(actual)
        assert layout == parts[0]
        for a, b in zip(children, parts[1], strict=True):
            assert_same(a, b, **tolerances)


def assert_replays(traced, fn, *args, **kwargs):
    """The same result, the same changes to the arguments, and the same random numbers drawn."""
    outcomes = []
    for function in (traced, fn):
        given = copy.deepcopy((args, kwargs))
        torch.manual_seed(0)
        result = function(*given[0], **given[1])
        outcomes.append((result, given, [torch.rand(1, device=each) for each in DEVICES]))
    assert_same(*outcomes)


def assert_right_at_sizes_0_and_1(fn, example):
    """A trace that admits them, and one made at them, each give eager's result or raise."""

    def seeded(function, x):
        torch.manual_seed(0)
        return function(x.clone())

    axes = list(range(example.ndim))
    shapes = [
        (*example.shape[:axis], n, *example.shape[axis + 1 :]) for axis in axes for n in (0, 1)
    ]
    programs = []
    with contextlib.suppress(sg.ShapeGuardError):
        programs.append(sg.minimal_fx_tracer(fn)(sg.mark_oblivious(example.clone(), axes)))
    for shape in shapes:
        x = torch.randn(shape, dtype=example.dtype)
        for program in (*programs, lambda x: trace(fn, x)(x)):
            try:
                expected = seeded(fn, x)
            except Exception as error:
                with pytest.raises((type(error), RuntimeError, sg.ShapeGuardError)):
                    seeded(program, x)
            else:
                # Only the oblivious trace may refuse, as it was made for larger sizes.
                with contextlib.suppress(*[sg.ShapeGuardError] * (program in programs)):
                    assert_same(seeded(program, x), expected)


def trace(fn, *args, **kwargs):
    return sg.minimal_fx_tracer(fn, dynamic=True)(*args, **kwargs)


def trace_marked(fn, mark, inputs, axes):
    for x in inputs.values():
        mark(x, list(axes))
    return sg.minimal_fx_tracer(fn)(**inputs)


def targets(traced):
    return [str(node.target) for node in traced.graph.nodes if node.op == "call_function"]
