"""Traces the samples of torch's own operator database, and compares each replay with eager."""

import contextlib
import itertools
import sys
import warnings
from functools import partial
from unittest import mock

import torch
from support.effects import check_effects, memory_of
from support.torch_checks import EXACTLY, long_strides
from torch.utils import _pytree as pytree

import shapeguard as sg

# Their results hold whatever was in memory.
UNINITIALISED = ("empty", "new_empty", "resize_", "resize_as_")
# Their last bits differ between two eager calls.
UNREPEATABLE = ("linalg.lstsq",)
# Resized, their samples make eager read memory that it never wrote, or crash.
UNSAFE_TO_RESIZE = (
    "_segment_reduce",
    "linalg.lstsq",
    "max_pool2d_with_indices_backward",
    "nn.functional.ctc_loss",
    "nn.functional.embedding_bag",
    "nn.functional.pdist",
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
)
# The operators of which eager has run a sample.
runnable = set()
# Those of which a sample has an axis to resize.
resizable = set()
# Those of which an oblivious trace has served another size than its own.
replayed_at_other_sizes = set()


def operators():
    # Told of a GPU, the database asks what model it is, which a stand-in cannot say.
    with warnings.catch_warnings(action="ignore"), mock.patch("torch.cuda.is_available", bool):
        from torch.testing._internal.common_methods_invocations import op_db

    left_out = getattr(sys.modules.get("fake_cuda"), "UNLIKE_CUDA", ())
    return [
        x for x in op_db if torch.float32 in x.supported_dtypes("cpu") and x.name not in left_out
    ]


class Sample:
    """One call, as a function of its tensors alone."""

    def __init__(self, info, sample):
        self._op, self._name = info.op, info.name
        arguments = (sample.input, sample.args, sample.kwargs)
        self._leaves, self._spec = pytree.tree_flatten(
            arguments, is_leaf=lambda x: isinstance(x, torch.Size)
        )
        self.tensors = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]

    def call(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self._leaves]
        first, args, kwargs = pytree.tree_unflatten(leaves, self._spec)
        return self._op(first, *args, **kwargs)

    def run(self, function, tensors):
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            generator.manual_seed(0)
        return function(*tensors)

    def compare(self, traced, tensors):
        expected = self.run(self.call, _copies(tensors))
        actual = self.run(traced, _copies(tensors))
        if self._name.startswith(UNINITIALISED):
            actual, expected = torch.zeros_like(actual), torch.zeros_like(expected)
        is_exact = all(x.is_cpu for x in tensors) and self._name not in UNREPEATABLE
        torch.testing.assert_close(actual, expected, equal_nan=True, **EXACTLY if is_exact else {})
        for ours, theirs in zip(*map(pytree.tree_leaves, (actual, expected)), strict=True):
            if is_exact and isinstance(theirs, torch.Tensor) and theirs.layout is torch.strided:
                assert long_strides(ours) == long_strides(theirs), "the strides differ"
        _compare_predictions(traced, tensors, expected)


def _copies(tensors):
    """With the same strides, offsets and surroundings in memory."""
    return [
        memory_of(x).clone().as_strided(x.shape, x.stride(), x.storage_offset()).detach()
        if x.layout is torch.strided
        else x
        for x in tensors
    ]


def _compare_predictions(traced, tensors, expected):
    sizes = {}
    inputs = [node for node in traced.graph.nodes if node.op == "placeholder"]
    for node, tensor in zip(inputs, {id(x): x for x in tensors}.values(), strict=False):
        sizes |= dict(zip(map(str, node.meta["val"].shape), tensor.shape, strict=True))
    results = [x for x in pytree.tree_leaves(expected) if isinstance(x, torch.Tensor)]
    for shape, result in zip(traced.output_shapes, results, strict=True):
        assert len(shape) == result.dim(), f"predicted {shape} for {result.shape}"
        for size, actual in zip(shape, result.shape, strict=True):
            if all(str(symbol) in sizes for symbol in sg._C.free_symbols(size)):
                assert sg._C.evaluate(size, sizes) == actual, (
                    f"predicted {shape} for {result.shape}"
                )
    outputs = pytree.tree_leaves(traced.graph.nodes[-1].args)
    metas = [x.meta["val"] for x in outputs if hasattr(getattr(x, "meta", {}).get("val"), "shape")]
    for meta, result in zip(metas, results, strict=False):
        assert meta.dtype == result.dtype, f"predicted {meta.dtype} for {result.dtype}"
        assert meta.device == result.device, f"predicted {meta.device} for {result.device}"


def _resized(tensors, change):
    """Every axis of one size changes alike, and the values repeat, so many stay valid calls."""
    made = []
    for x in tensors:
        for axis, size in enumerate(x.shape):
            if size > 1:
                x = x.index_select(axis, torch.arange(change(size), device=x.device) % size)
        made.append(x.contiguous())
    return made


def _changes(tensors):
    """Of every size together, and of one alone, which breaks a relation or makes it broadcast."""
    yield from (lambda n: n + 3, lambda n: n * 2, lambda n: 1, lambda n: 0)
    sizes = sorted({size for x in tensors for size in x.shape if size > 1})
    for one in sizes if len(sizes) > 1 else ():
        yield from (lambda n, one=one, new=new: new if n == one else n for new in (one + 1, 1))


def _replay_at_other_sizes(sample, dynamic, name):
    """The dynamic trace, and an oblivious one, must agree with eager wherever they accept."""
    example = _resized(sample.tensors, lambda size: size)
    for x in example:
        sg.mark_oblivious(x, [axis for axis, size in enumerate(x.shape) if size > 1])
    trace = sg.minimal_fx_tracer(sample.call)
    oblivious = _unless_refused(sample, example, lambda: trace(*example))
    seen = {tuple(x.shape for x in example)}
    for change in _changes(sample.tensors):
        tensors = _resized(sample.tensors, change)
        if (shapes := tuple(x.shape for x in tensors)) in seen:
            continue
        seen.add(shapes)
        resizable.add(name)
        for traced in filter(None, (dynamic, oblivious)):
            replay = partial(sample.run, traced, _copies(tensors))
            if _unless_refused(sample, tensors, replay) is not None:
                try:
                    sample.compare(traced, tensors)
                except Exception as error:
                    error.add_note(f"traced at {[x.shape for x in example]}, replayed at {shapes}")
                    raise
                if traced is oblivious:
                    replayed_at_other_sizes.add(name)


def _unless_refused(sample, tensors, attempt):
    """None for a refusal. Any other error has to be eager's too."""
    try:
        return attempt()
    except sg.ShapeGuardError:
        return None
    except Exception:
        try:
            sample.run(sample.call, _copies(tensors))
        except Exception:
            return None
        raise


class Gradients(Sample):
    """The gradients of one call's results."""

    def call(self, *tensors):
        given = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
        results = pytree.tree_leaves(super().call(*given))
        loss = sum(x.abs().square().sum() for x in results if getattr(x, "requires_grad", False))
        return torch.autograd.grad(loss, given[0])


class Autocast(Sample):
    """One call under its device's autocast."""

    def call(self, first, *others):
        with torch.autocast(first.device.type, torch.bfloat16):
            return super().call(first, *others)


class AutocastOfHalf(Autocast):
    """With its first operand already in half precision."""

    def call(self, first, *others):
        return super().call(first.bfloat16() if first.is_floating_point() else first, *others)


def _samples(info, device):
    """A stand-in device lacks the kernels to make a few of them."""
    with contextlib.suppress(*(RuntimeError, NotImplementedError) if device != "cpu" else ()):
        yield from info.sample_inputs(device, torch.float32)


def check_operator(info, samples=None, other_sizes=False, kind=Sample, device="cpu"):
    """None if every sample traces and replays, or the refusal. Raises where one is wrong."""
    refusal = None
    torch.default_generator.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        for each in itertools.islice(_samples(info, device), samples):
            sample = kind(info, each)
            try:
                sample.run(sample.call, _copies(sample.tensors))
            except Exception:
                continue
            runnable.add(info.full_name)
            try:
                traced = sg.minimal_fx_tracer(sample.call, dynamic=True)(*sample.tensors)
            except sg.UnsupportedError as error:
                refusal = refusal or error
                continue
            sample.compare(traced, sample.tensors)
            check_effects(traced, _copies(list({id(x): x for x in sample.tensors}.values())))
            if other_sizes and info.name not in UNSAFE_TO_RESIZE:
                _replay_at_other_sizes(sample, traced, info.full_name)
    return refusal
