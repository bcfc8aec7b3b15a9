from collections import Counter

import pytest

pytest.importorskip("torch")

import torch
from support.torch_programs import check_program

import shapeguard as sg


def test_random_programs_replay_as_eager_runs_or_are_refused():
    totals = sum(map(check_program, range(250)), Counter())
    assert totals["traced"] > 4 * totals["trace refused"]
    assert totals["equal"] > totals["call refused"] / 2


def test_take_along_an_empty_axis():
    def fn(x):
        return x.take_along_dim(x.argsort(0), 0)

    traced = sg.minimal_fx_tracer(fn)(sg.mark_unbacked(torch.ones(3, 2), 0))
    for x in (torch.ones(0, 2), torch.tensor([[3.0, 1.0], [2.0, 4.0]])):
        assert torch.equal(traced(x), fn(x))
