"""The checks that libraries make of their inputs, which need not stop a trace."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import opaque_calls, operands
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES
from shapeguard.adapters.numpy.runtime import bare_target
from shapeguard.graph.graph import Node, leaves_in
from shapeguard.inputs import Condition
from shapeguard.ops.axes import same_shape
from shapeguard.ops.operation import describe
from shapeguard.ops.sizes import ShapeMismatch, assume
from shapeguard.ownership import is_installed

_OF_FINITE_DATA = {np.isfinite: True, np.isnan: False, np.isinf: False}
_KEEPING = (np.any, np.all, "any", "all")
_NEGATING = (np.logical_not, np.invert, operator.invert)
_COMPARISONS = "allclose equal almost_equal array_equal array_almost_equal array_less"
_COMPARING = frozenset(f"assert_{name}" for name in _COMPARISONS.split())


def taken_as_finite(node: Node, condition: Condition) -> bool | None:
    """Assume that a package's test for NaN or infinity finds none. A replay raises if it does.

    Gives the test's answer, or None if `node` is no such test.
    """
    answer = _for_finite_data(node)
    if answer is not None and is_installed(_C.user_location()[0].co_filename):
        _C.check(condition if answer else _C.sym_not(condition), "the data has no NaN or infinity")
        return answer
    return None


def _for_finite_data(node: object) -> bool | None:
    if type(node) is not Node or not node.op.startswith("call") or not node.args:
        return None
    target = bare_target(node.target)
    if any(target is each for each in _OF_FINITE_DATA):
        return _OF_FINITE_DATA[target]
    inner = _for_finite_data(node.args[0]) if target in _KEEPING + _NEGATING else None
    return inner if inner is None or target in _KEEPING else not inner


def is_comparing_assert(function: object) -> bool:
    """As `np.testing.assert_allclose` is."""
    home = getattr(function, "__module__", None)
    is_numpys = type(home) is str and home.startswith("numpy.testing")
    return is_numpys and getattr(function, "__name__", None) in _COMPARING


def compare(function: Callable[..., None], /, *args: object, **kwargs: object) -> None:
    """Records it, so that each replay compares the values. The shapes are a requirement."""
    if len(args) < 2 or not any(type(leaf) in VALUE_PROXIES for leaf in leaves_in(args[:2])):
        function(*args, **kwargs)
        return
    first, second = (operands.array(each).shape for each in args[:2])
    try:
        if (first and second) or kwargs.get("strict"):
            same_shape(first, second)
    except ShapeMismatch:
        raise AssertionError(f"{function.__name__}: the shapes differ") from None
    assume(f"the values pass {function.__name__}")
    describe(function)
    opaque_calls.record(function, args, kwargs, None)
