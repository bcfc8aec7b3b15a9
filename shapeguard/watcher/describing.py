"""Walks a call's arguments, to describe the step and to build the checks that recognise its
structure."""

from __future__ import annotations

import sys
from collections import UserDict
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from shapeguard.checks import ArrayPattern
from shapeguard.containers import Layout, take_apart
from shapeguard.contracts.structure import container_expectations, label
from shapeguard.inputs import Expectation, Source
from shapeguard.spec.nesting import is_array
from shapeguard.tracer.calls import is_module
from shapeguard.watcher.parameters import frozen_parameters, parameter_expectations
from shapeguard.watcher.recipes import Recipe
from shapeguard.watcher.steps import FROZEN, GRAD_MODE, Value, float_bits

if TYPE_CHECKING:
    import torch

# An argument that exceeds one of these limits is watched by its class alone.
MAX_VALUES = 1024
MAX_DEPTH = 16

_ATOMS = (str, bytes, int, float)
_TRACING_CLASSES = ("FakeTensor", "FunctionalTensor", "Proxy")
_INT64 = range(-(2**63), 2**63)


class Nest(NamedTuple):
    """A container, by position or by key. A leaf is its label."""

    cls: type
    children: dict[Any, Outline]


Outline: TypeAlias = "Nest | str"


class Unreadable(Exception):
    """An array has no plain sizes."""


class CalledByTracer(Exception):
    """A tracer is calling, with stand-ins for arrays."""


class _TooLarge(Exception):
    pass


class Description:
    def __init__(
        self,
        arguments: Mapping[str, object],
        *,
        is_call: bool,
        model: Callable[[], torch.nn.Module | None] | None = None,
    ) -> None:
        """Only a call has a grad mode and parameters. `model` gives the module that is called."""
        self._is_call = is_call
        self.recipe = Recipe()
        self._tensors: dict[int, Source] = {}
        self.values: dict[str, Value] = {}
        self.expectations: list[Expectation] = []
        # Where the arrays, ints and floats are.
        self.sources: list[Source] = []
        self.too_large: list[str] = []
        self.uses_torch = False
        self._budget = MAX_VALUES
        self.outline = {name: self._argument(name, value) for name, value in arguments.items()}
        if is_call and self.uses_torch:
            is_enabled = sys.modules["torch"].is_grad_enabled
            self._constant(Source.call(is_enabled, GRAD_MODE), is_enabled())
        if len(self._tensors) > 1:
            first, *others = self._tensors.values()
            self.expectations.append(Expectation("distinct", first, tuple(others)))
        if model is not None and (module := model()) is not None:
            source = Source.call(model, "the model")
            self._parameters(source, module, FROZEN)
            self.expectations.append(
                Expectation("value", source.attribute("training"), module.training)
            )
            self.recipe.training = [each.training for each in module.modules()]

    @property
    def structure(self) -> tuple[Hashable, ...]:
        """Equal for calls that one check program passes."""
        return tuple(
            (kind, source.text, repr(value) if kind in ("same", "distinct") else value)
            for kind, source, value in self.expectations
        )

    def _argument(self, name: str, value: object) -> Outline:
        source = Source.argument(name)
        if name == "self":
            return self._opaque(source, value)
        before = dict(self.values), self.expectations[:], self.sources[:], self._budget
        tensors = dict(self._tensors)
        try:
            return self._visit(source, value, 0)
        except _TooLarge:
            self.values, self.expectations, self.sources, self._budget = before
            self._tensors = tensors
            self.too_large.append(name)
            return self._opaque(source, value)

    def _visit(self, source: Source, value: Any, depth: int) -> Outline:
        self._budget -= 1
        if self._budget < 0 or depth > MAX_DEPTH:
            raise _TooLarge
        cls = type(value)
        if cls.__name__ in _TRACING_CLASSES and cls.__module__.startswith("torch."):
            raise CalledByTracer
        if value is None or cls is bool:
            return self._constant(source, value)
        if cls is int or cls is float:
            return self._scalar(source, value)
        if _has_sizes(value):
            return self._array(source, value)
        parts = None if _is_state(value) else take_apart(value)
        if parts is None:
            return self._opaque(source, value)
        if _is_data(source, value):
            name = self._opaque(source, value)
            self.recipe.add_constant(name, value[:])
            self.expectations.append(Expectation("type", source.item(0), type(value[0])))
            return name
        return self._container(source, value, *parts, depth)

    def _container(
        self, source: Source, value: object, layout: Layout, children: list[object], depth: int
    ) -> Outline:
        self.expectations += container_expectations(source, value)
        self._note(source, Value("other", {"value": layout.cls.__name__}))
        paths = layout.sources(source)
        self.recipe.add_container(label(source), layout, list(map(label, paths)))
        outlines = {
            path.key: self._visit(path, child, depth + 1)
            for path, child in zip(paths, children, strict=True)
        }
        if isinstance(value, UserDict):
            return outlines["data"]
        return Nest(layout.cls, dict(list(outlines.items())[: layout.length or None]))

    def _note(self, source: Source, value: Value) -> str:
        self.values[name := label(source)] = value
        return name

    def _constant(self, source: Source, value: bool | None) -> str:
        self.expectations.append(Expectation("identity", source, value))
        self.recipe.add_constant(label(source), value)
        return self._note(source, Value("other", {"value": str(value)}))

    def _opaque(self, source: Source, value: object) -> str:
        self.expectations.append(Expectation("type", source, type(value)))
        self.recipe.add_object(name := label(source), value)
        if self._is_call and is_module(value):
            self._parameters(source, value, f"{FROZEN} of {name}")
        return self._note(source, Value("other", {"value": type(value).__name__}))

    def _parameters(self, source: Source, module: Any, name: str) -> None:
        self.expectations += parameter_expectations(source, module)
        self.values[name] = Value("other", {"value": frozen_parameters(module)})

    def _scalar(self, source: Source, value: int | float) -> str:
        self.expectations.append(Expectation("type", source, type(value)))
        self.sources.append(source)
        if isinstance(value, float):
            return self._note(source, Value("float", {"value": "float"}, (float_bits(value),)))
        clamped = max(_INT64[0], min(value, _INT64[-1]))
        return self._note(source, Value("int", {"value": "int"}, (clamped,)))

    def _array(self, source: Source, array: Any) -> str:
        shape = tuple(array.shape)
        self._budget -= max(len(shape) - 1, 0)
        if self._budget < 0:
            raise _TooLarge
        torch = sys.modules.get("torch")
        is_tensor = torch is not None and isinstance(array, torch.Tensor)
        self.uses_torch |= is_tensor
        extras = {"device": array.device, "requires_grad": array.requires_grad} if is_tensor else {}
        pattern = ArrayPattern(
            (None,) * len(shape), type(array), array.dtype, takes_subclasses=False, **extras
        )
        self.expectations.append(Expectation("array", source, pattern))
        self.sources.append(source)
        traits = {"class": type(array).__name__, "dtype": array.dtype, "rank": len(shape), **extras}
        texts = {name: str(trait).removeprefix("torch.") for name, trait in traits.items()}
        self.recipe.add_array(label(source), array)
        same_as = None
        if is_tensor and (first := self._tensors.setdefault(id(array), source)) is not source:
            self.expectations.append(Expectation("same", source, first))
            same_as = label(first)
        value = Value("array", texts, shape, *_layout_of(array, is_tensor), same_as)
        return self._note(source, value)


def _is_state(value: object) -> bool:
    """A model, an optimiser or a table by parameter, whose arrays are no part of a batch."""
    optimisers = sys.modules.get("torch.optim")
    return (
        callable(value)
        or (optimisers is not None and isinstance(value, optimisers.Optimizer))
        or (isinstance(value, dict) and is_array(next(iter(value), None)))
    )


def _has_sizes(value: Any) -> bool:
    if getattr(type(value), "is_nested", None) is not None and value.is_nested is True:
        raise Unreadable
    if is_array(value) and not all(type(size) is int for size in value.shape):
        raise Unreadable
    return is_array(value)


def _layout_of(array: Any, is_tensor: bool) -> tuple[tuple[int, ...] | None, int]:
    if is_tensor:
        strided = array.layout is sys.modules["torch"].strided
        return (array.stride(), array.storage_offset()) if strided else (None, 0)
    if getattr(array, "strides", None) is None:
        return None, 0
    return tuple(stride // max(array.itemsize, 1) for stride in array.strides), 0


def _is_data(source: Source, value: Any) -> bool:
    """A list of token ids or a tuple of file names, whose length says nothing of shapes."""
    atoms = _ATOMS if type(value) is list else (str, bytes)
    is_sequence = type(value) in (list, tuple) and len(value) > 0
    is_call = source.parent is None and type(value) is tuple  # it may be `*args`
    return is_sequence and not is_call and all(isinstance(item, atoms) for item in value)
