"""Preconditions, assumptions and places, as a user reads them."""

import numpy as np
import pytest
from export_support.oracle import verify_against_every_size, where_of

import shapeguard as sg

TABLE = np.ones(32, np.float32)


def halves(x, first=slice(None, None, 2), levels=3):
    x = x[first]
    for _ in range(levels):
        x = np.stack([x[::2], x[:-1:2]]).sum(0)
    return x


def appended(x, past):
    return np.stack([np.concatenate([TABLE[: len(past)], x]), TABLE[: len(past) + len(x)]])


@pytest.mark.parametrize(
    "fn, shapes, ranges, precondition",
    [
        (halves, ("h",), {"h": (16, 70)}, "h % 16 in (0, 15)"),
        (
            lambda x: halves(x, slice(None, None, 4), 2),
            ("h",),
            {"h": (16, 70)},
            "h % 16 in (0, 13, 14, 15)",
        ),
        (lambda x: x[::4].reshape(6), ("h",), {"h": (1, 40)}, "21 <= h <= 24"),
        (appended, ("L", "pos"), {"L": (28, 33), "pos": (1, 5)}, "L + pos <= 32"),
        (
            lambda x: x.reshape(len(x), 6),
            ("b h w",),
            dict.fromkeys("bhw", (1, 6)),
            "h*w == 6",
        ),
        (
            lambda x: x.reshape(len(x), -1, 2 * x.shape[1]),
            ("b c d",),
            dict.fromkeys("bcd", (1, 4)),
            "d % 2 == 0",
        ),
    ],
)
def test_a_precondition_is_short_and_can_be_declared(fn, shapes, ranges, precondition):
    example = {name: high for name, (_, high) in ranges.items()}
    result = verify_against_every_size(fn, shapes, ranges, example)
    assert result.precondition == precondition
    works = next(each.example for each in result.regions if each.status == "valid")
    args = [np.ones([works[name] for name in shape.split()], np.float32) for shape in shapes]
    assert sg.verify(
        fn, args, dynamic_shapes=shapes, where=[result.precondition, *where_of(ranges)]
    )


def test_a_factor_that_may_be_zero_is_not_cancelled():
    ranges = {"b": (0, 3), "h": (1, 7)}
    verify_against_every_size(lambda x: x.reshape(len(x), 6), ("b h",), ranges, {"b": 2, "h": 6})


def test_a_two_way_branch_is_not_called_a_loop():
    def net(x):
        for _ in range(5):
            x = np.pad(x, 1 if len(x) % 2 == 0 else 2)[::2]
        return x

    result = sg.verify(net, (np.ones(9),), dynamic_shapes=("n",), where=["n <= 99"], max_paths=12)
    assert "these branches go one way" in str(result)


def test_a_condition_past_the_solvers_arithmetic_is_still_shown():
    def fn(x, y):
        padded = np.pad(x, (int(len(y) * 0.6), 0))
        return (y * x).reshape(-len(padded) % 4, -1)

    result = sg.verify(fn, (np.ones((4, 6)), np.ones(6)), dynamic_shapes=("a b", "b"))
    point = result.counterexample
    assert [each.status for each in result.regions if eval(each.condition, point)] == ["invalid"]
