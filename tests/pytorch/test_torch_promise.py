from collections import Counter

import pytest

pytest.importorskip("torch")

import torch
from support.torch_programs import check_program

import shapeguard as sg


def test_random_programs_replay_as_eager_runs_or_are_refused():
    totals = sum(map(check_program, range(250)), Counter())
    # The programs are seeded, and these are a few percent above what they give.
    assert totals["trace refused"] <= 27, totals
    assert totals["call refused"] <= 0.34 * totals["equal"], totals


def test_an_assigned_value_needs_its_spare_axes_to_be_of_size_one():
    def fn(x, row):
        x = x.clone()
        x[0] = row
        return x

    x, row = torch.zeros(2, 3), torch.arange(3.0)[None]
    traced = sg.minimal_fx_tracer(fn)(x, sg.mark_unbacked(row, 0))
    assert torch.equal(traced(x, row), fn(x, row))
    with pytest.raises(sg.RuntimeAssertError, match="must have size 1"):
        traced(x, torch.ones(2, 3))


def test_take_along_an_empty_axis():
    def fn(x):
        return x.take_along_dim(x.argsort(0), 0)

    traced = sg.minimal_fx_tracer(fn)(sg.mark_unbacked(torch.ones(3, 2), 0))
    for x in (torch.ones(0, 2), torch.tensor([[3.0, 1.0], [2.0, 4.0]])):
        assert torch.equal(traced(x), fn(x))


def test_attention_that_broadcasts_is_not_replayed_on_empty_operands():
    def rank(query, key):
        return torch.nn.functional.scaled_dot_product_attention(query, key, key).ndim

    query, key = torch.ones(2, 3, 4), torch.ones(2, 2, 5, 4)
    traced = sg.minimal_fx_tracer(rank)(query, sg.mark_oblivious(key, 2))
    assert traced(query, key[:, :, :1].contiguous()) == 4
    with pytest.raises((sg.GuardFailure, sg.RuntimeAssertError)):
        traced(query, torch.ones(2, 2, 0, 4))
