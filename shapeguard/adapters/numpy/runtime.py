"""Call targets of our own that a NumPy graph may hold."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapeguard.errors import RuntimeAssertError
from shapeguard.graph.graph import Target, call_target
from shapeguard.ops import describe, operation_for

# Python's operator for each ufunc.
ARITHMETIC: dict[Target, Callable[..., object]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
}


def expect_value(actual: Any, expected: Any, place: str) -> None:
    """The trace went on with `expected` in place of a value that NumPy computes."""
    if type(expected) is np.ndarray or expected != expected:
        same = np.array_equal(actual, expected, equal_nan=True)
    else:
        same = actual == expected
    if not same:
        raise RuntimeAssertError(
            f"the trace relies on a value being {expected}, but NumPy gave {actual}\n  {place}"
        )


def expect_result(actual: object, shape: tuple[int, ...], dtype: np.dtype, name: str) -> None:
    """A shape rule said what `actual` would be. A size of -1 was left open."""
    if isinstance(actual, (np.ndarray, np.generic)):
        fits = actual.ndim == len(shape) and all(
            size in (-1, found) for size, found in zip(shape, actual.shape, strict=True)
        )
        if fits and actual.dtype == dtype:
            return
        got = f"{actual.dtype}{list(actual.shape)}"
    else:
        got = f"a {type(actual).__name__}"
    raise RuntimeAssertError(
        f"the shape rule of {name} gave {dtype}{list(shape)}, but the function returned {got}"
    )


def outline(value: object) -> str:
    """All of a result but its arrays and numbers."""
    if isinstance(value, (tuple, list, dict)):
        items = list(value) if isinstance(value, dict) else len(value)
        return f"a {type(value).__name__} of {items}"
    return repr(value) if isinstance(value, (str, np.dtype)) else f"a {type(value).__name__}"


def expect_outline(actual: object, expected: str, name: str) -> None:
    if outline(actual) != expected:
        raise RuntimeAssertError(
            f"the trace relies on {name} giving {expected}, but it gave {outline(actual)}"
        )


def is_contiguous(array: np.ndarray, row_major: bool) -> bool:
    return bool(array.flags["C" if row_major else "F"])


def is_memmap(array: object) -> bool:
    return type(array) is np.memmap


def is_writeable(array: np.ndarray) -> bool:
    return bool(array.flags.writeable)


describe(is_contiguous, is_memmap, is_writeable, reads_state=True, saved_in="", library="numpy")
describe(expect_value, expect_result, expect_outline, saved_in="", library="numpy")


def read_flat(array: np.ndarray, index: Any) -> object:
    return array.flat[index]


def write_flat(array: np.ndarray, index: Any, value: object) -> None:
    array.flat[index] = value


@dataclass(frozen=True)
class UnderErrstate:
    """A call that the user made inside `np.errstate`."""

    target: Any
    settings: tuple[tuple[str, Any], ...]

    def __call__(self, *args: object, **kwargs: object) -> Any:
        with np.errstate(**dict(self.settings)):
            return call_target(self.target, args, kwargs)


operation_for.register(UnderErrstate, lambda wrapper: operation_for(wrapper.target))


def bare_target(target: object) -> Any:
    return target.target if type(target) is UnderErrstate else target
