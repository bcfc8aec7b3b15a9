"""A lookup that fails on a GPU ruins the process. On the stand-in it is counted."""

import contextlib
import sys

import pytest
import torch
import torch.nn.functional as F

import shapeguard as sg

TABLE = torch.randn(6, 4, device="cuda")


@pytest.fixture(autouse=True)
def no_kernel_fails():
    stand_in = sys.modules.get("fake_cuda")
    before = stand_in and stand_in.failed_kernels.value
    yield
    assert (stand_in and stand_in.failed_kernels.value) == before
    assert (TABLE * 0).sum().item() == 0


def positions(x):
    return torch.arange(len(x), device=x.device)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x + F.embedding(positions(x), TABLE),
        lambda x: TABLE[positions(x)],
        lambda x: TABLE[positions(x).sort().values],
        lambda x: TABLE[:, 0].gather(0, torch.ones_like(positions(x)).cumsum(0) - 1),
        lambda x: TABLE.clone().index_add_(0, positions(x), x),
        lambda x: F.cross_entropy(x.new_ones(len(x), 6), positions(x)),
        lambda x: F.one_hot(positions(x), 6),
        lambda x: TABLE[positions(x)] if x.sum() > 0 else TABLE[positions(x)] * 2,
    ],
)
def test_a_failing_lookup_is_found_and_never_launched(fn, mode):
    with mode():
        x = torch.ones(3, 4, device="cuda")
        result = sg.verify(fn, (x,), dynamic_shapes=("n 4",), where=["n <= 12"])
    assert (result.status, result.counterexample) == ("invalid", {"n": 7}), str(result)
