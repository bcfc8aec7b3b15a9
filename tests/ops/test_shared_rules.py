"""The shared rules on plain sizes, against eager NumPy."""

import itertools
import random

import numpy as np
import pytest

from shapeguard.ops import matrices, ranges
from shapeguard.ops.sizes import ShapeMismatch

STEPS = {
    np.add: ranges.add,
    np.subtract: ranges.subtract,
    np.multiply: ranges.multiply,
    np.floor_divide: ranges.floor_divide,
    np.remainder: ranges.remainder,
    np.minimum: ranges.minimum,
    np.maximum: ranges.maximum,
    np.negative: ranges.negative,
    np.absolute: ranges.absolute,
}


def range_of(array):
    low, high = int(array.min()), int(array.max())
    return ranges.Range(low, high, len(np.unique(array)) == high - low + 1)


@pytest.mark.parametrize("ufunc", STEPS)
def test_a_range_is_exact_where_there_is_one(ufunc):
    rng, given = random.Random(0), 0
    for _ in range(400):
        arrays = [
            (rng.randint(-4, 5) + rng.randint(-2, 2) * np.arange(3)).reshape(shape)
            for shape in rng.choices([(3,), (3, 1)], k=ufunc.nin)
        ]
        found = ranges.elementwise(STEPS[ufunc], [(range_of(x), x.shape) for x in arrays])
        if found is not None:
            given += 1
            actual = range_of(ufunc(*arrays))
            assert found[:2] == actual[:2], arrays
            assert actual.gapless or not found.gapless, arrays
    assert given > 10


def shape_or_none(function, *args):
    try:
        result = function(*args)
    except (ShapeMismatch, ValueError, np.linalg.LinAlgError):
        return None
    return getattr(result, "shape", result)


def einsum_shape(equation, shapes):
    labels = matrices.einsum_labels(equation, list(map(len, shapes)))
    return matrices.einsum_shape(*labels, shapes)


def test_einsum_agrees_with_numpy():
    rng, valid = random.Random(0), 0

    def term():
        return "".join(rng.choices(["i", "j", "K", "..."], k=rng.randint(0, 3)))

    for _ in range(4000):
        terms = [term() for _ in range(rng.randint(1, 2))]
        equation = ",".join(terms) + rng.choice(["", "->..." + term()])
        shapes = [tuple(rng.choices([1, 2, 2, 3], k=rng.randint(0, 3))) for _ in terms]
        expected = shape_or_none(np.einsum, equation, *map(np.ones, shapes))
        assert shape_or_none(einsum_shape, equation, shapes) == expected, (equation, shapes)
        valid += expected is not None
    assert valid > 200


def test_multi_dot_agrees_with_numpy():
    for shapes in itertools.product([(), (2,), (2, 2), (2, 3), (3, 2), (2, 2, 2)], repeat=3):
        expected = shape_or_none(np.linalg.multi_dot, list(map(np.ones, shapes)))
        assert shape_or_none(matrices.multi_dot_shape, shapes) == expected, shapes


def test_the_parts_of_a_matrix_have_numpys_sizes():
    for rows, columns, k in itertools.product(range(4), range(4), range(-5, 6)):
        ones = np.ones((rows, columns))
        assert matrices.diagonal_length(rows, columns, k) == ones.diagonal(k).size
        assert matrices.lower_triangle_size(rows, columns, k) == np.tril(ones, k).sum()
        assert matrices.upper_triangle_size(rows, columns, k) == np.triu(ones, k).sum()
