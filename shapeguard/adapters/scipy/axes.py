"""Steps on axes that the rules of several subpackages share."""

from typing import Any

from shapeguard.adapters.numpy.rules.axes import axes_of
from shapeguard.inputs import Shape


def reduced(shape: Shape, axis: Any, keepdims: Any = False) -> Shape:
    axes = axes_of(axis, len(shape))
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes)
