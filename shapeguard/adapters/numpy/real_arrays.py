"""Which real arrays can be traced, and whether one has changed."""

from __future__ import annotations

import zlib
from typing import TypeAlias

import numpy as np

from shapeguard.graph.recorder import unsupported

# What an array's or a scalar's proxy stands for.
RealValue: TypeAlias = np.ndarray | np.generic

ARRAY_CLASSES = (np.ndarray, np.memmap)
_TRACEABLE_KINDS = "biufcmMV"


def is_traceable(dtype: np.dtype) -> bool:
    return dtype.kind in _TRACEABLE_KINDS and not dtype.hasobject


def refuse_array(array: RealValue, what: str) -> None:
    cls = type(array)
    if isinstance(array, np.ndarray) and cls not in ARRAY_CLASSES:
        raise unsupported(
            f"{what} is a {cls.__module__}.{cls.__name__}, a subclass with rules of its own, "
            "which cannot be traced"
        )
    if not is_traceable(array.dtype) or cls is np.void:
        raise unsupported(f"{what} has dtype {array.dtype}, which cannot be traced")


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data if array.size else b"")
