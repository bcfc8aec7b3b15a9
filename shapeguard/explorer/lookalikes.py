"""Data at another size that has what a function may need of the example's.

Cutting and repeating an array makes a matrix singular, repeats a grid's points, loses a class and
leaves indices beyond their axis. A failure that this causes says nothing about the size.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from shapeguard.explorer.arrays import is_tensor, resized

ArrayT = TypeVar("ArrayT")
Data: TypeAlias = NDArray[Any]


def lookalike(array: ArrayT, shape: Sequence[int], axes: Iterable[tuple[int, int]] = ()) -> ArrayT:
    """`axes` has the size of each axis of the call, in the example and now."""
    result: Any = resized(array, shape)
    example, shape = _numbers(array), tuple(shape)
    if example is not None and example.size and math.prod(shape):
        with np.errstate(all="ignore"):
            data = example if shape == example.shape else _like(example, shape)
            data = _within_axes(data, example, axes) if example.dtype.kind in "iu" else data
            if is_tensor(result):
                result.detach().copy_(sys.modules["torch"].from_numpy(np.array(data)))
            else:
                result[...] = data
    made: ArrayT = result
    return made


def _numbers(array: Any) -> Data | None:
    if is_tensor(array):
        data = array.detach().cpu()
        array = (data.double() if data.is_floating_point() else data).numpy(force=True)
    return array if isinstance(array, np.ndarray) and array.dtype.kind in "biufc" else None


def _like(example: Data, shape: tuple[int, ...]) -> Data:
    if example.ndim == 1 and len(example) > 1 and np.all(example[1:] > example[:-1]):
        data = _increasing(example, shape[0])
    elif example.ndim > 1 and example.shape[-1] == example.shape[-2] and shape[-1] == shape[-2]:
        # Copies along the diagonal stay definite, triangular and invertible.
        block = np.arange(shape[-1]) // example.shape[-1]
        data = resized(example, shape) * (block[:, None] == block)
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
    """What could be an index or a length along an axis of the example can still be one."""
    most = int(example.max())
    limits = [now - (most < before) for before, now in axes if most <= before]
    limit = min([int(data.max()), *limits])
    return np.minimum(data, max(limit, 0))
