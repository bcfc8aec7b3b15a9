"""Walks values beside their specs: checks classes, dtypes and ranks, and reads off the sizes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shapeguard.contracts.annotations import ArrayType, Each, Either
from shapeguard.contracts.axes import Dimension
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.structure import container_expectations, label, shown
from shapeguard.inputs import DType, Expectation, Shape, Source
from shapeguard.spec.dim import Hint, is_integer
from shapeguard.spec.nesting import Mismatch, Shaped, is_array, leaves_with_specs, naming_errors
from shapeguard.spec.patterns import Axis, Spec, read_axis, read_pattern
from shapeguard.spec.terms import Term
from shapeguard.tracer.calls import is_module

if TYPE_CHECKING:
    import torch

RESULT = Source.argument("result")


class Reading(NamedTuple):
    """A size that has to equal `term / divisor`, or else 1 if it `broadcasts`."""

    term: Term
    size: Any
    place: str
    source: Source
    axis: int | None = None  # None for an int
    broadcasts: bool = False
    divisor: Term = 1

    @property
    def solves(self) -> bool:
        """Whether a name may be found from it."""
        return not self.broadcasts and self.divisor == 1


class Leaf(NamedTuple):
    """An array or an int that has a spec. `dtype` is set only where the spec asks for one."""

    source: Source
    value: Any
    is_array: bool
    dtype: DType | None = None
    any_rank: bool = False


class Reader:
    """Raises `Mismatch` for a value of the wrong class, dtype or rank."""

    def __init__(
        self,
        contract: Contract,
        choices: list[list[int]],
        runs: Mapping[str, tuple[int, bool, str]],
        fake: bool,
    ) -> None:
        self._contract = contract
        # For each union met: the option to take, and how many fit.
        self._choices = choices
        self._unions_met = 0
        self._fake = fake
        self._in_result = False
        # The length of each named run of axes, whether it broadcasts, and where it was met.
        self.runs: dict[str, tuple[int, bool, str]] = dict(runs)
        self.readings: list[Reading] = []
        self.structure: list[Expectation | Leaf] = []

    def read_arguments(self, arguments: Mapping[str, object]) -> None:
        for name, source in self._contract.fields.items():
            if source.root.kind == "object" or source.root.key in arguments:
                self._integer(source, source.read(arguments), name)
        for name, spec in self._contract.specs.items():
            if name in arguments and not self._is_exempt(name, arguments[name]):
                self._read(Source.argument(name), arguments[name], spec)

    def read_result(self, result: object) -> None:
        self._in_result = True
        self._read(RESULT, result, self._contract.returns)

    def _is_exempt(self, name: str, value: object) -> bool:
        """jaxtyping checks only the arguments that are passed."""
        source, default = Source.argument(name), self._contract.signature.parameters[name].default
        if not self._contract.from_annotations:
            return False
        if value is default:
            self.structure.append(Expectation("identity", source, default))
        elif is_array(default):
            held = Source.object(default, f"the default of {name}")
            self.structure.append(Expectation("distinct", source, [held]))
        return value is default

    def _attributes(
        self, source: Source, module: torch.nn.Module, spec: Mapping[str, Spec]
    ) -> None:
        """A module's weights, buffers and submodules are not in its `__dict__`."""
        self.structure.append(Expectation("type", source, type(module)))
        for name, each in spec.items():
            if not hasattr(module, name):
                raise Mismatch(f"{label(source)}: a {type(module).__name__} has no {name!r:.60}")
            if (value := getattr(module, name)) is None:  # as a bias may be
                self.structure.append(Expectation("identity", source.attribute(name), None))
            else:
                self._read(source.attribute(name), value, each)

    def _read(self, source: Source, value: Any, spec: Spec) -> None:
        if is_module(value) and isinstance(spec, Mapping):
            self._attributes(source, value, spec)
            return
        for leaf in leaves_with_specs(source, value, spec, self._container):
            self._leaf(*leaf)

    def _container(self, source: Source, value: object) -> None:
        self.structure += container_expectations(source, value)

    def _leaf(self, source: Source, value: object, spec: Spec) -> None:
        if value is None and not self._in_result and self._contract.is_optional(source):
            self.structure.append(Expectation("identity", source, None))
        elif isinstance(spec, Either):
            self._union(source, value, spec)
        elif isinstance(spec, Each):
            self._items(source, value, spec)
        elif isinstance(spec, ArrayType):
            self._annotated(source, value, spec)
        elif is_array(value) and not (is_integer(value) and self._takes_int(source, spec)):
            self._array(source, value, spec)
        elif self._takes_int(source, spec) and (is_integer(value) or not isinstance(spec, str)):
            self._integer(source, value, read_axis(spec, {}))
        else:
            wanted = f"an array of shape {spec!r}" if isinstance(spec, str) else repr(spec)
            raise _wrong_class(source, value, wanted)

    def _takes_int(self, source: Source, spec: Spec) -> bool:
        if isinstance(spec, str):
            pattern = read_pattern(spec, {})
            if pattern.open or pattern.least_rank != 1 or source is RESULT:
                return False
        return self._contract.takes_int(source, spec)

    def _integer(self, source: Source, value: Any, axis: Axis) -> None:
        if not is_integer(value):
            raise _wrong_class(source, value, "an int")
        self.structure.append(Leaf(source, value, False))
        if axis is not None and not isinstance(axis, Hint):
            is_numpy = is_array(value)
            size = int(value) if is_numpy else value
            self.readings.append(Reading(axis, size, label(source), source))

    def _array(self, source: Source, value: Shaped, spec: Spec) -> None:
        if self._contract.of_batches and isinstance(spec, tuple) and len(spec) == 1:
            spec = spec[0] if source.parent is None and is_array_spec(spec[0]) else spec
        if isinstance(spec, (tuple, list)) and any(map(is_array_spec, spec)):
            raise _wrong_class(source, value, f"a sequence of {len(spec)} items")
        if isinstance(spec, Mapping) and any(isinstance(key, str) for key in spec):
            raise _wrong_class(source, value, f"a dict with the keys {list(spec)}")
        with naming_errors(label(source)):
            pattern = read_pattern(spec, {})
        shape = tuple(value.shape)
        if not pattern.fits(len(shape)):
            wanted = f"{'at least ' * pattern.open}{pattern.least_rank} ('{pattern}')"
            raise _wrong_rank(source, shape, wanted)
        axes = [None if isinstance(axis, Hint) else axis for axis in pattern.expand(len(shape))]
        self._sizes(Leaf(source, value, True, None, pattern.open), list(map(Dimension, axes)))

    def _sizes(self, leaf: Leaf, dimensions: list[Dimension]) -> None:
        self.structure.append(leaf)
        source, value = leaf.source, leaf.value
        for axis, (size, each) in enumerate(zip(value.shape, dimensions, strict=True)):
            if each.term is not None:
                place = f"axis {axis} of {label(source)}"
                self.readings.append(
                    Reading(each.term, size, place, source, axis, each.broadcasts, each.divisor)
                )

    def _annotated(self, source: Source, value: Any, spec: ArrayType) -> None:
        if (mismatch := self._refusal(source, value, spec)) is not None:
            raise mismatch
        dimensions: list[Dimension] = []
        for each in spec.dimensions:
            length = len(value.shape) - len(spec.dimensions) + 1
            dimensions += self._run(source, each, length) if each.run else [each]
        dtype = None if spec.dtypes is None else value.dtype
        any_rank = any(each.run for each in spec.dimensions)
        self._sizes(Leaf(source, value, True, dtype, any_rank), dimensions)

    def _refusal(self, source: Source, value: Any, spec: Spec) -> Mismatch | None:
        """Why `value` cannot be of this annotated type, whatever its sizes."""
        if not isinstance(spec, ArrayType):
            classes = (tuple, list, dict) if isinstance(spec, Each) else (tuple, list)
            wanted = " or ".join(cls.__name__ for cls in classes)
            return None if isinstance(value, classes) else _wrong_class(source, value, wanted)
        takes_scalars = self._contract.is_implicit and spec.cls is np.ndarray
        accepted = (spec.cls, np.generic) if takes_scalars else spec.cls
        if not is_array(value) or not (self._fake or isinstance(value, accepted)):
            return _wrong_class(source, value, spec.text)
        if not spec.takes_dtype(value.dtype):
            return Mismatch(f"{label(source)}: expected {spec.text}, actual dtype {value.dtype}")
        if not spec.takes_rank(len(value.shape)):
            return _wrong_rank(source, tuple(value.shape), f"that of {spec.text}")
        return None

    def _run(self, source: Source, run: Dimension, length: int) -> list[Dimension]:
        """A run's axes are named from the end, where broadcasting lines them up."""
        if run.term is None:
            return [run] * length
        name = f"*{run.term}"
        known, flexible, place = self.runs.setdefault(name, (length, run.broadcasts, label(source)))
        if (length > known and not flexible) or (length < known and not run.broadcasts):
            raise Mismatch(
                f"{label(source)}: expected {known} axes for {name} (from {place}), actual {length}"
            )
        if length > known or (flexible and not run.broadcasts):
            self.runs[name] = length, run.broadcasts, label(source)
        return [Dimension(f"{run.term}[{index}]", run.broadcasts) for index in range(-length, 0)]

    def _items(self, source: Source, value: Any, spec: Each) -> None:
        if (mismatch := self._refusal(source, value, spec)) is not None:
            raise mismatch
        is_dict = isinstance(value, dict)
        each = dict.fromkeys(value, spec.item) if is_dict else [spec.item] * len(value)
        self._read(source, value, each)

    def _union(self, source: Source, value: object, spec: Either) -> None:
        if isinstance(value, spec.plain):
            self.structure.append(Expectation("type", source, type(value)))
            return
        fitting = [each for each in spec.options if self._refusal(source, value, each) is None]
        if self._unions_met == len(self._choices):
            self._choices.append([0, len(fitting)])
        self._unions_met += 1
        self._read(source, value, (fitting or spec.options)[self._choices[self._unions_met - 1][0]])


def is_array_spec(spec: Spec) -> bool:
    if isinstance(spec, str):
        return read_pattern(spec, {}).least_rank > 1
    return isinstance(spec, (tuple, list, Mapping, ArrayType, Each, Either))


def _wrong_class(source: Source, value: object, wanted: str) -> Mismatch:
    actual = "None" if value is None else type(value).__name__
    return Mismatch(f"{label(source)}: expected {wanted:.200}, actual {actual}")


def _wrong_rank(source: Source, shape: Shape, wanted: str) -> Mismatch:
    shape = tuple(map(shown, shape))
    return Mismatch(
        f"{label(source)}: rank mismatch. expected {wanted}, actual {len(shape)} (shape {shape})"
    )
