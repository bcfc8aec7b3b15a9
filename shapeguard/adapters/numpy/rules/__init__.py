"""The shape rules, one family to a module. Importing a module enters its rules in the table."""

from shapeguard.adapters.numpy.rules import (
    creation,
    elementwise,
    fourier,
    indexing,
    joining,
    linalg,
    operators,
    products,
    random,
    rearranging,
    reductions,
    searching,
    selecting,
    signals,
    statistics,
)
from shapeguard.adapters.numpy.rules.callbacks import CALLING_BACK
from shapeguard.adapters.numpy.rules.grids import INDEXERS
from shapeguard.adapters.numpy.rules.queries import QUERIES
from shapeguard.adapters.numpy.rules.ufuncs import UFUNC_METHODS, ufunc_op

ANSWERED_WHILE_TRACING = QUERIES | CALLING_BACK

__all__ = [
    "ANSWERED_WHILE_TRACING",
    "INDEXERS",
    "UFUNC_METHODS",
    "creation",
    "elementwise",
    "fourier",
    "indexing",
    "joining",
    "linalg",
    "operators",
    "products",
    "random",
    "rearranging",
    "reductions",
    "searching",
    "selecting",
    "signals",
    "statistics",
    "ufunc_op",
]
