"""The shared rules, over symbols, against NumPy at every small size."""

import itertools

import numpy as np
import pytest

import shapeguard as sg
from shapeguard import _C
from shapeguard.ops.broadcasting import broadcast_shapes, need_broadcast_to
from shapeguard.ops.matrices import matmul_shape
from shapeguard.ops.rearranging import concatenated, reshaped
from shapeguard.ops.sizes import ShapeMismatch
from shapeguard.ops.slicing import slice_extent


@pytest.mark.parametrize("step", [None, 1, 3, -1, -2])
@pytest.mark.parametrize("given", list(itertools.product([True, False], repeat=2)))
def test_slices_clamp_without_guards(step, given):
    env = sg.ShapeEnv()
    n = env.create_unbacked_symint("n", min=0)
    bounds = [
        env.create_unbacked_symint(name) if g else None for name, g in zip("ab", given, strict=True)
    ]
    first, length = slice_extent(n, *bounds, step)
    assert not env.guards and not env.runtime_asserts
    for size, a, b in itertools.product(range(5), range(-6, 7), range(-6, 7)):
        want = range(size)[a if given[0] else None : b if given[1] else None : step]
        values = {"n": size, "a": a, "b": b}
        assert _C.evaluate(length, values) == len(want)
        assert not want or _C.evaluate(first, values) == want[0]


RULES = [
    (lambda a, b, c: broadcast_shapes((a, b), (c,)), lambda a, b, c: np.ones((a, b)) + np.ones(c)),
    (
        lambda a, b, c: broadcast_shapes((a, 3), (b, c)),
        lambda a, b, c: np.ones((a, 3)) + np.ones((b, c)),
    ),
    (lambda a, b, c: reshaped((a, b), (c, -1)), lambda a, b, c: np.ones((a, b)).reshape(c, -1)),
    (lambda a, b, c: reshaped((a, b), (c, 2)), lambda a, b, c: np.ones((a, b)).reshape(c, 2)),
    (
        lambda a, b, c: matmul_shape((a, 2, b), (c,)),
        lambda a, b, c: np.ones((a, 2, b)) @ np.ones(c),
    ),
    (
        lambda a, b, c: concatenated([(a, b), (2, c)], 0),
        lambda a, b, c: np.concatenate([np.ones((a, b)), np.ones((2, c))]),
    ),
]


def outcome(fn, sizes):
    try:
        result = fn(*sizes)
    except (ShapeMismatch, ValueError):
        return None
    return getattr(result, "shape", result)


@pytest.mark.parametrize(("rule", "eager"), RULES)
def test_a_rule_is_right_wherever_its_guards_hold(rule, eager):
    points = list(itertools.product(range(4), repeat=3))
    expected = {point: outcome(eager, point) for point in points}
    for hints in points:
        env = sg.ShapeEnv()
        shape = outcome(
            rule, [env.create_symbol(h, name, min=0) for h, name in zip(hints, "abc", strict=True)]
        )
        covered = []
        for point in points:
            values = dict(zip("abc", point, strict=True))
            if all(_C.evaluate(guard.expr, values) for guard in env.guards):
                covered.append(point)
                got = None if shape is None else tuple(_C.evaluate(size, values) for size in shape)
                assert got == expected[point], (hints, point)
        assert hints in covered


def test_an_unbacked_size_that_cannot_be_equal_must_stretch():
    env = sg.ShapeEnv()
    count = env.create_unbacked_symint("count", min=0, max=2)
    assert broadcast_shapes((count,), (3,)) == (3,)
    assert list(map(str, env.runtime_asserts)) == ["count == 1"]


def test_only_the_source_can_stretch_to_a_target():
    env = sg.ShapeEnv()
    n, extra = (env.create_unbacked_symint(name, min=0) for name in ("n", "extra"))
    need_broadcast_to((n,), (n + extra + 1,))
    assert list(map(str, env.runtime_asserts)) == ["n == 1"]
