"""Rebuilds a step's arguments, with uninitialised tensors, without keeping its arrays alive."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard.containers import Layout, rebuild
from shapeguard.watcher.steps import Value, float_from_bits

if TYPE_CHECKING:
    import torch


class CannotRebuild(Exception):
    """The text says which part of the arguments cannot be made again."""


class Recipe:
    """For the steps of one structure. Every part goes by its label."""

    def __init__(self) -> None:
        self.given: list[str] = []
        # The `training` flag of each module in the watched one.
        self.training: list[bool] = []
        self._containers: dict[str, tuple[Layout, list[str]]] = {}
        self._arrays: dict[str, Callable[[Value], object]] = {}
        self._constants: dict[str, object] = {}
        self._objects: dict[str, weakref.ref[object]] = {}

    def add_container(self, label: str, layout: Layout, children: list[str]) -> None:
        self._containers[label] = layout, children

    def add_array(self, label: str, array: Any) -> None:
        torch = sys.modules.get("torch")
        if type(array) is np.ndarray:
            self._arrays[label] = partial(_empty_array, array.dtype)
        elif torch is not None and type(array) is torch.Tensor and array.layout is torch.strided:
            self._arrays[label] = partial(
                _empty_tensor, array.dtype, array.device, array.requires_grad
            )

    def add_constant(self, label: str, value: object) -> None:
        self._constants[label] = value

    def add_object(self, label: str, value: object) -> None:
        self._containers.pop(label, None)  # it may have proved too large half way through
        if isinstance(value, (str, bytes, Enum)) or type(value).__module__ == "torch":
            self.add_constant(label, value)
        elif type(value).__weakrefoffset__:
            self._objects[label] = weakref.ref(value)

    def arguments(self, values: Mapping[str, Value]) -> dict[str, Any]:
        """The step's arguments, by parameter. Raises `CannotRebuild`."""
        made: dict[str, object] = {}

        def make(label: str) -> Any:
            if label not in made:
                first_label = values[label].same_as
                made[label] = (
                    make(first_label) if first_label else self._part(label, values[label], make)
                )
            return made[label]

        return {name: make(name) for name in self.given}

    def _part(self, label: str, value: Value, make: Callable[[str], object]) -> object:
        if value.kind in ("int", "float"):
            return value.numbers[0] if value.kind == "int" else float_from_bits(value.numbers[0])
        if label in self._arrays:
            return self._arrays[label](value)
        if label in self._containers:
            layout, children = self._containers[label]
            return rebuild(layout, *map(make, children))
        if label in self._constants:
            return self._constants[label]
        if label in self._objects and (held := self._objects[label]()) is not None:
            return held
        raise CannotRebuild(f"{label} was not kept")


def _empty_array(dtype: np.dtype, value: Value) -> np.ndarray:
    return np.empty(value.numbers, dtype)


def _empty_tensor(
    dtype: torch.dtype, device: torch.device, requires_grad: bool, value: Value
) -> object:
    axes = zip(value.numbers, value.strides or (), strict=True)
    extent = value.offset + 1 + sum(max(size - 1, 0) * stride for size, stride in axes)
    memory = sys.modules["torch"].empty(extent, dtype=dtype, device=device)
    tensor = memory.as_strided(value.numbers, value.strides, value.offset).detach()
    return tensor.requires_grad_(requires_grad)
