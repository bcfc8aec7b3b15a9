"""Indices made from sizes alone are requirements on the sizes, and exact ones."""

import itertools

import numpy as np
import pytest

import shapeguard as sg

TABLE = np.ones(5)
INDICES = [
    "np.abs(i[:, None] - j)",
    "abs(i - 6) - 7",
    "-i - m",
    "(i - 3) * -2",
    "(i - 2 * m) // 3 - 3",
    "i + np.full(n, m)",
    "np.clip(i[:, None] - j, -2, 2) + 3",
    "np.clip(i[:, None] - j, -2, 2) + 2",
    "(i + m) % 7",
    "(i + 3) % (m + 1)",
    "np.cumsum(np.ones(n, int))",
    "np.cumsum(np.full((n, m), -2), axis=1)",
    "np.full((n, 1), m)",
    "np.zeros_like(i) + m",
    "np.repeat(i, m)",
    "np.argsort(np.random.rand(n, m))",
    "np.ones((n, m)).argsort(0)",
    "np.random.permutation(n)",
    "np.concatenate([i + 1, j - 6])",
    "np.concatenate([i, [m]])",
    "np.append(i * 2, m)",
    "np.stack([i, i + m])",
]
CALLS = [
    *(f"TABLE[{each}]" for each in INDICES),
    "np.ravel_multi_index((i, 2), (4, m + 1))",
    "np.average(np.ones((n, m)), 0, np.ones(n))",
]


@pytest.mark.parametrize("call", CALLS)
def test_the_precondition_is_what_running_every_size_gives(call):
    body = eval(f"lambda n, m, i, j: {call}")

    def fn(x):
        return body(*x.shape, *map(np.arange, x.shape))

    def runs(shape):
        try:
            fn(np.ones(shape))
        except (IndexError, ValueError, ZeroDivisionError):
            return False
        return True

    where = ["0 <= n <= 9", "0 <= m <= 9"]
    result = sg.verify(fn, (np.ones((2, 2)),), dynamic_shapes=("n m",), where=where)
    assert not result.assumptions
    for n, m in itertools.product(range(10), repeat=2):
        assert eval(result.precondition, {"n": n, "m": m}) == runs((n, m)), (n, m)
