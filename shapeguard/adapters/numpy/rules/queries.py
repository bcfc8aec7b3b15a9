"""Questions about shapes and types. They are answered while tracing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Axes
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES, current
from shapeguard.adapters.numpy.rules.axes import axes_of
from shapeguard.graph.graph import map_leaves
from shapeguard.inputs import PLAIN_CLASS, Shape, Size
from shapeguard.ops.axes import checked
from shapeguard.ops.broadcasting import broadcast_shapes
from shapeguard.ops.sizes import ShapeMismatch, numel


def _shape(a: Any) -> Shape:
    traced = operands.is_sequence(a) or type(a) in PLAIN_CLASS or type(a) in VALUE_PROXIES
    shape: Shape = operands.array(a).shape if traced else np.shape(a)
    return shape


def _size(a: object, axis: Axes | None = None) -> Size:
    shape = _shape(a)
    return numel(shape[each] for each in axes_of(axis, len(shape)))


def _broadcast_shapes(*shapes: object) -> Shape:
    return broadcast_shapes(*(checked(operands.sizes(shape)) for shape in shapes))


def _tiny_of_known_dtype(leaf: Any) -> object:
    tiny = operands.tiny_leaf(leaf)
    if type(leaf) in VALUE_PROXIES and current().complex_may_be_real:
        current().confirm_dtype(leaf)
    return tiny


def _on_tiny(function: Callable[..., object], *args: object, **kwargs: object) -> object:
    args, kwargs = map_leaves((args, kwargs), _tiny_of_known_dtype)
    return function(*args, **kwargs)


def _raising_value_error(
    function: Callable[..., object], *args: object, **kwargs: object
) -> object:
    try:
        return function(*args, **kwargs)
    except ShapeMismatch as mismatch:
        raise ValueError(str(mismatch)) from None


_ABOUT_SHAPES: dict[object, Callable[..., object]] = {
    np.shape: _shape,
    np.ndim: lambda a: len(_shape(a)),
    np.size: _size,
    np.broadcast_shapes: _broadcast_shapes,
}
_ABOUT_TYPES: tuple[Callable[..., object], ...] = (
    *(np.result_type, np.can_cast, np.common_type),
    *(np.iscomplexobj, np.isrealobj, np.isscalar, np.iterable),
)
QUERIES: dict[object, Callable[..., object]] = {
    **{name: partial(_raising_value_error, answer) for name, answer in _ABOUT_SHAPES.items()},
    **{function: partial(_on_tiny, function) for function in _ABOUT_TYPES},
}
