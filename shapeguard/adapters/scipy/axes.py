"""Steps on axes that the rules of several subpackages share."""

import math
from typing import Any

from shapeguard.adapters.numpy.operands import Axes, refuse_unless
from shapeguard.adapters.numpy.rules.axes import axes_of
from shapeguard.inputs import Shape, Size
from shapeguard.ops import rearranging


def reduced(shape: Shape, axis: Axes | None, keepdims: bool = False) -> Shape:
    return rearranging.reduced(shape, axes_of(axis, len(shape)), bool(keepdims))


def rotated_box(rows: Size, columns: Size, degrees: object) -> tuple[Any, Any]:
    """The sides of the box around a rotated rectangle. They are floats, but for a right angle."""
    refuse_unless(type(degrees) in (int, float), "an angle that is computed")
    assert isinstance(degrees, (int, float))
    if degrees % 90 == 0:
        return (columns, rows) if degrees % 180 else (rows, columns)
    cos, sin = (abs(each(math.radians(degrees))) for each in (math.cos, math.sin))
    return cos * rows + sin * columns, sin * rows + cos * columns
