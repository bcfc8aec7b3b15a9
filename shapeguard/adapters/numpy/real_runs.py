"""Runs a program on real arrays with no lasting effect: outside state is copied first."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np

from shapeguard.adapters.numpy.rules.random import RANDOM_METAS
from shapeguard.capture import Capture, Library
from shapeguard.capture.library import Function
from shapeguard.inputs import Source

_GLOBAL_GENERATOR = np.random.random.__self__  # type: ignore[attr-defined]


def _is_borrowed(array: object) -> bool:
    """Whether its memory is another object's, such as a mapped file's."""
    return _is_borrowed(array.base) if isinstance(array, np.ndarray) else array is not None


class RealNumpy(Library):
    packages = ("numpy",)

    def __init__(self, capture: Capture) -> None:
        self._outside = capture.outside

    @cached_property
    def _generator(self) -> np.random.RandomState:
        return copy.deepcopy(_GLOBAL_GENERATOR)  # type: ignore[no-any-return]

    def holds(self, cls: type) -> bool:
        return issubclass(cls, np.ndarray)

    def outside(self, source: Source, value: Any) -> object:
        if type(value) in RANDOM_METAS:
            own = self._generator if value is _GLOBAL_GENERATOR else copy.deepcopy(value)
        elif issubclass(type(value), np.ndarray):
            self.reaches_other_processes |= value.flags.writeable and _is_borrowed(value)
            own = value.copy("K") if value.flags.writeable else value
        else:
            return NotImplemented
        return self._outside.hold(source, value, own)

    def replacement(self, callee: Any, *, by_program: bool) -> Function | None:
        if callee is np.random.seed or getattr(callee, "__self__", None) is _GLOBAL_GENERATOR:
            return getattr(self._generator, callee.__name__)  # type: ignore[no-any-return]
        return None
