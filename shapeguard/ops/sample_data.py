"""Sample data at another size, which keeps the properties of the example that a function may need.

Cutting and repeating an array makes a matrix singular, repeats a grid's points, loses a class and
leaves indices beyond their axis. A failure that this causes says nothing about the size.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Data: TypeAlias = NDArray[Any]


def data_like(example: Data, shape: tuple[int, ...], axes: Iterable[tuple[int, int]]) -> Data:
    """`axes` has the size of each axis that it may index, in the example and now."""
    if not example.size or 0 in shape or example.dtype.kind not in "biufc":
        return np.resize(example, shape)
    with np.errstate(all="ignore"):
        data = example if shape == example.shape else _like(example, shape)
    return _within_axes(data, example, axes) if example.dtype.kind in "iu" else data


def _like(example: Data, shape: tuple[int, ...]) -> Data:
    if example.ndim == 1 and len(example) > 1 and np.all(example[1:] > example[:-1]):
        data = _increasing(example, shape[0])
    elif example.ndim > 1 and example.shape[-1] == example.shape[-2] and shape[-1] == shape[-2]:
        # Copies along the diagonal stay definite, triangular and invertible.
        block = np.arange(shape[-1]) // example.shape[-1]
        repeats = (
            np.arange(now) % before for before, now in zip(example.shape, shape, strict=True)
        )
        data = example[np.ix_(*repeats)] * (block[:, None] == block)
    elif example.dtype.kind in "biu" or np.all(example == example.round()):
        return np.resize(np.unique(example), shape)  # labels: as many classes as fit
    else:
        random = np.random.default_rng(0)
        first, second = random.choice(example.ravel(), (2, *shape))
        data = first + (second - first) * random.random(shape)
    are_shares = example.dtype.kind == "f" and np.allclose(example.sum(-1), 1)
    return data / data.sum(-1, keepdims=True) if are_shares else data


def _increasing(example: Data, length: int) -> Data:
    if example.dtype.kind == "f":
        return np.linspace(example[0], example[-1], length)
    return np.asarray(example[0] + np.arange(length))


def _within_axes(data: Data, example: Data, axes: Iterable[tuple[int, int]]) -> Data:
    """Clips values that could index or count along an axis of the example to the new axis."""
    most = int(example.max())
    limits = [now - (most < before) for before, now in axes if most <= before != now]
    limit = min([int(data.max()), *limits])
    return np.minimum(data, max(limit, 0))
