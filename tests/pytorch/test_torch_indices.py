"""Indices made from sizes alone give exact requirements, and no assumption."""

import itertools

import pytest

import shapeguard as sg

torch = pytest.importorskip("torch")
arange = torch.arange

INDICES = [
    lambda a, b: arange(a) // 2 + arange(b)[:, None],
    lambda a, b: torch.div(arange(a), b, rounding_mode="trunc") + 2,
    lambda a, b: (arange(a) - b) // 2,
    lambda a, b: arange(a) % (b + 1),
    lambda a, b: (arange(a)[:, None] - arange(b)).abs(),
    lambda a, b: (arange(a) - b).abs() - 1,
    lambda a, b: b - 1 + (-arange(a)),
    lambda a, b: torch.ones(a, b, dtype=torch.long).cumsum(-1) - 1,
    lambda a, b: arange(a).new_ones(a, b).cumsum(0) + torch.full_like(arange(b), b),
    lambda a, b: torch.cat([arange(a), arange(b) + 1]),
    lambda a, b: torch.stack([arange(a), arange(a) - b + 2]).roll(1),
    lambda a, b: torch.randperm(a),
    lambda a, b: arange(a)[:, None] * arange(b),
    lambda a, b: (arange(a) + b) % 7,
    lambda a, b: torch.full((a,), 2).cumsum(0),
    lambda a, b: torch.cat([arange(a)[3:], arange(b)]),
    lambda a, b: arange(a)[:, None].clamp(min=arange(b)),
    lambda a, b: torch.tensor([[0], [2]]) + arange(b),
]
PROGRAMS = [
    *(lambda x, make=make: torch.embedding(torch.ones(5, 2), make(*x.shape)) for make in INDICES),
    lambda x: x[[0, 3]][:, [-2]],
    lambda x: x.select_scatter(x[0], 0, 3),
    lambda x: x.diagonal_scatter(x[0]),
    lambda x: torch.nn.functional.cross_entropy(x, arange(len(x))),
]


def works(fn, a, b):
    try:
        fn(torch.ones(a, b))
    except (IndexError, RuntimeError):
        return False
    return True


@pytest.mark.parametrize("fn", PROGRAMS)
def test_the_precondition_is_what_running_every_size_gives(fn):
    where = ["a <= 7", "b <= 7"]
    result = sg.verify(fn, (torch.ones(4, 2),), dynamic_shapes=("a b",), where=where)
    assert result.status == "invalid"
    for a, b in itertools.product(range(1, 8), repeat=2):
        assert eval(result.precondition, {"a": a, "b": b}) == works(fn, a, b), (a, b)
