"""The shape rules, one family to a module. Importing a module enters its rules in the table."""

from shapeguard.frontends.numpy.rules import (
    creation,
    fourier,
    indexing,
    joining,
    linalg,
    products,
    random,
    rearranging,
    reductions,
    searching,
    selecting,
    signals,
    statistics,
)
from shapeguard.frontends.numpy.rules.elementwise import UFUNC_METHODS, ufunc_op
from shapeguard.frontends.numpy.rules.grids import INDEXERS
from shapeguard.frontends.numpy.rules.queries import ANSWERED_WHILE_TRACING

__all__ = [
    "ANSWERED_WHILE_TRACING",
    "INDEXERS",
    "UFUNC_METHODS",
    "creation",
    "fourier",
    "indexing",
    "joining",
    "linalg",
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
