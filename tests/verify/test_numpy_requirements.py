"""Operations that fail for sizes alone, though the shape of their result is never in doubt."""

import numpy as np
import pytest
from export_support.oracle import verify_against_every_size, verify_lists_an_assumption

import shapeguard as sg

EXACT = [
    lambda x: np.full(3, len(x) * 24, np.int8),
    lambda x: np.full_like(x, 5 - len(x), np.uint64),
    lambda x: np.full(3, [len(x) * 24], np.int8),
    lambda x: np.array([1, len(x) * 24], np.int8),
    lambda x: np.full(0, len(x) * 24, np.int8),
    lambda x: np.uint8([5 - len(x)]),
    lambda x: np.int8(len(x) * 24),
    lambda x: x.astype(np.uint32) + (5 - len(x)),
    lambda x: x.astype(np.int8).fill(len(x) * 24),
    lambda x: np.copyto(x.astype(np.int8), len(x) * 24),
    lambda x: x.astype(np.int8).__setitem__(0, len(x) * 24),
    lambda x: x.astype(np.int8).__setitem__(slice(7, None), len(x) * 24),
    lambda x: x.astype(np.int8).__setitem__([0], len(x) * 24),
    lambda x: x.astype(np.int8).__setitem__(x > 0, len(x) * 24),
    lambda x: np.choose(np.arange(len(x)), [1, 2, 3, 4]),
    lambda x: np.random.default_rng(0).choice(x, 3, replace=False),
]

ASSUMED = [
    (lambda x: np.quantile(x, len(x) / 5), "quantiles"),
    (lambda x: np.random.normal(0, 5 - len(x)), "parameters"),
    (lambda x: np.random.randint(0, len(x) * 24, dtype=np.int8), "fits int8"),
    (lambda x: np.compress([1, 0, 1], x), "past the end"),
    (lambda x: np.bincount(4 - np.arange(len(x))), "not negative"),
    (lambda x: np.linalg.inv(np.ones((len(x), len(x)))), "singular"),
]


@pytest.mark.parametrize("fn", EXACT)
def test_the_verdict_is_that_of_running_every_size(fn):
    assert not verify_against_every_size(fn, ("n",), {"n": (1, 8)}, {"n": 3}).assumptions


@pytest.mark.parametrize(("fn", "text"), ASSUMED)
def test_what_is_not_proved_is_listed(fn, text):
    verify_lists_an_assumption(fn, text)


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
def test_a_cross_product_is_not_said_to_need_length_3():
    result = sg.verify(lambda x: np.cross(x, np.ones(3)), (np.ones(3),), dynamic_shapes=("n",))
    assert result.counterexample == {"n": 1}
    assert result.precondition is None
    assert result.covered == "n == 3"
