"""Comparing a traced PyTorch program with the original."""

import copy

import pytest
import torch
import torch.utils.checkpoint
from torch.utils._pytree import tree_leaves

import shapeguard as sg
from shapeguard.containers import take_apart

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
# Some kernels of a GPU add in an order that changes from call to call.
EXACTLY = {"rtol": 0, "atol": 0}
FAILED_CHECKS = (sg.GuardFailure, sg.RuntimeAssertError)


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


def long_strides(x):
    """The strides that decide where an element lies."""
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1 and x.numel()]


def _outcomes(traced, fn, args, kwargs):
    for function in (traced, fn):
        given = copy.deepcopy((args, kwargs))
        torch.manual_seed(0)
        result = function(*given[0], **given[1])
        yield result, given, [torch.rand(1, device=each) for each in DEVICES]


def assert_replays(traced, fn, *args, **kwargs):
    """The same bits and strides, changes to the arguments, and random numbers drawn."""
    outcomes = list(_outcomes(traced, fn, args, kwargs))
    assert_same(*outcomes, **({} if torch.cuda.is_available() else EXACTLY))
    for ours, theirs in zip(*map(tree_leaves, outcomes), strict=True):
        if isinstance(theirs, torch.Tensor) and theirs.layout is torch.strided:
            assert long_strides(ours) == long_strides(theirs)


def assert_replays_but_for_rounding(traced, fn, *args, **kwargs):
    """For the cases that the promise lists as known differences."""
    assert_same(*_outcomes(traced, fn, args, kwargs))


def refusing(shape, fn):
    """Names the shape that the oblivious trace of `fn` refuses, though eager takes it."""
    fn.refused = [shape]
    return fn


def assert_right_at_sizes_0_and_1(fn, example, listed=None):
    """A trace that admits them, and one made at them, each give eager's result or raise.

    Only the first may refuse a size that eager takes, and only where `refusing` says so of
    `fn`, or of the function `listed` that it is made from.
    """

    def seeded(function, x):
        torch.manual_seed(0)
        return function(x.clone())

    axes = list(range(example.ndim))
    shapes = [
        (*example.shape[:axis], n, *example.shape[axis + 1 :]) for axis in axes for n in (0, 1)
    ]
    oblivious = sg.minimal_fx_tracer(fn)(sg.mark_oblivious(example.clone(), axes))
    refused = []
    for shape in shapes:
        x = torch.randn(shape, dtype=example.dtype)
        for program in (oblivious, lambda x: trace(fn, x)(x)):
            try:
                expected = seeded(fn, x)
            except Exception as error:
                with pytest.raises((type(error), RuntimeError, *FAILED_CHECKS)):
                    seeded(program, x)
                continue
            try:
                assert_same(seeded(program, x), expected)
            except FAILED_CHECKS:
                if program is not oblivious:
                    raise
                refused.append(shape)
    assert refused == getattr(listed or fn, "refused", []), refused


def trace(fn, *args, **kwargs):
    return sg.minimal_fx_tracer(fn, dynamic=True)(*args, **kwargs)


def trace_marked(fn, mark, inputs, axes):
    for x in inputs.values():
        mark(x, list(axes))
    return sg.minimal_fx_tracer(fn)(**inputs)


def targets(traced):
    return [str(node.target) for node in traced.graph.nodes if node.op == "call_function"]


# An older checkpoint makes a tensor that requires grad, which no loop's region can hold.
CHECKPOINT_UNROLLS = hasattr(torch.utils.checkpoint, "_NoopSaveInputs")
