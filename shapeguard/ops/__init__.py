"""What each operation does, and the shape rules that NumPy and PyTorch share.

A rule works on plain and symbolic sizes, and records what its operation needs with `need`. Where
that fails it raises `ShapeMismatch`, which a front end turns into the error of its library.
"""

from shapeguard.ops import primitives
from shapeguard.ops.operation import (
    EVERY,
    UNDESCRIBED,
    Operation,
    aliased,
    describe,
    has_effects,
    operation_for,
    operation_of,
    with_bases,
    written,
)

__all__ = [
    "EVERY",
    "UNDESCRIBED",
    "Operation",
    "aliased",
    "describe",
    "has_effects",
    "operation_for",
    "operation_of",
    "primitives",
    "with_bases",
    "written",
]
