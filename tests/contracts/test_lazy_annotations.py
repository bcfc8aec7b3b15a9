"""From Python 3.14 an annotation may name what is never imported."""

import sys
from typing import TYPE_CHECKING

import numpy as np
import pytest
from jaxtyping import Float

import shapeguard as sg

if TYPE_CHECKING:
    from numpy.typing import NDArray

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not lazy")
X = np.ones(3)

ENTRY_POINTS = {
    "compile": sg.compile,
    "watch": sg.watch,
    "shapes": sg.shapes(x="n"),
    "trace": lambda fn: sg.minimal_fx_tracer(fn)(X),
    "export": lambda fn: sg.export(fn, (X,), dynamic_shapes=("n",)),
    "verify": lambda fn: sg.verify(fn, (X,), dynamic_shapes=("n",)) and fn,
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_an_annotation_that_cannot_be_evaluated(name):
    def unimported(x: NDArray) -> NDArray:
        return helper(x)

    def helper(x: np.no_such_class) -> int[3]:
        def inner(y: NDArray):
            return y + 1

        return inner(x)

    for fn in (unimported, helper):
        assert ENTRY_POINTS[name](fn)(X).tolist() == [2, 2, 2]


def test_shapes_are_read_beside_such_annotations():
    class Layer:
        @sg.shapes
        def apply(self, x: Float[np.ndarray, "3"], other: NDArray, like: np.no_such_class = None):
            return x

    assert Layer().apply(X, None) is X
    with pytest.raises(sg.GuardFailure):
        Layer().apply(np.ones(4), None)


def test_a_shape_that_cannot_be_read_is_refused():
    def fn(x: Float[NDArray, "3"]):
        return x

    with pytest.raises(ValueError, match="name 'NDArray' is not defined"):
        sg.shapes(fn)
