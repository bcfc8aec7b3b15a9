"""For the spec of one argument: its axes, and how to make a value that fits it."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shapeguard.containers import leaves
from shapeguard.contracts.annotations import ArrayType, Each, Either, read_annotations
from shapeguard.contracts.axes import Dimension, quotient
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.reading import is_array_spec
from shapeguard.explorer import SizeSpace
from shapeguard.explorer.deadline import Deadline
from shapeguard.inputs import Source
from shapeguard.project.importing import Unbuildable
from shapeguard.project.values import is_required, scope_of
from shapeguard.spec import Op, Term, evaluate, names_in, parse_shape, substitute
from shapeguard.spec.nesting import is_array
from shapeguard.spec.patterns import Spec, is_term, read_axis, read_pattern
from shapeguard.tracer.calls import signature_of

# The name given to `...`. All of them in one call are the same axes, as authors mostly intend.
UNNAMED_RUN = "leading"
_ITEMS = 2
_DTYPES = (
    *("float64", "float32", "int64", "bool", "complex128", "complex64", "int32", "uint8"),
    *("float16", "bfloat16", "int16", "int8", "uint16", "uint32", "uint64"),
)


class Variant(NamedTuple):
    """One structure of arguments among those that a contract allows."""

    rank: int
    # Which option of each union.
    option: int = 0
    with_optionals: bool = True


class ArrayKind(NamedTuple):
    """What a spec may leave open of its arrays."""

    library: str
    # For each array whose dtype is open, in order: "float", "int64" or "bool".
    kinds: Sequence[str] = ()
    is_meta: bool = False


class NoExample(Exception):
    """Says why no value can be made for a spec."""


class Slot(NamedTuple):
    """A spec with its unions decided, and how to make a value for it at given sizes."""

    spec: Spec
    make: Callable[[Mapping[str, int], ArrayKind, Iterator[str]], object]


class Planner:
    """Gathers the axes of the slots that it plans, and which choices a variant made."""

    def __init__(self, variant: Variant, runs: Mapping[str, int]) -> None:
        self._variant, self._runs = variant, runs
        self.axes: list[Term] = []
        self.conditions: list[Term] = []
        self.open_runs: dict[str, None] = {}
        self.options = 1
        self.open_dtypes = 0
        self.has_open_library = False

    def argument(self, contract: Contract, name: str, annotation: object) -> Slot:
        spec = contract.specs[name]
        if contract.from_annotations:
            return self.annotated(spec)
        axes = parse_shape(spec) if isinstance(spec, str) else (None,)
        is_lone = len(axes) == 1 and axes[0] is not ...
        if is_lone and not _library(annotation) and contract.takes_int(Source.argument(name), spec):
            return self.integer(spec)
        return self._declared(spec, annotation)

    def integer(self, spec: object) -> Slot:
        axis: Any = read_axis(spec, {})
        term = axis if is_term(axis) else 2
        self.conditions.append(Op("==", term, term))
        return Slot(spec, lambda sizes, *_: evaluate(term, sizes))

    def annotated(self, spec: object) -> Slot:
        if isinstance(spec, Either):
            options = [each for each in spec.options if _is_buildable(each)] or spec.options[:1]
            self.options = max(self.options, len(options))
            return self.annotated(options[min(self._variant.option, len(options) - 1)])
        if isinstance(spec, Each) and spec.container is not dict:
            return _sequence(spec.container, [self.annotated(spec.item) for _ in range(_ITEMS)])
        if isinstance(spec, tuple):
            return _sequence(tuple, [self.annotated(each) for each in spec])
        if not isinstance(spec, ArrayType):
            raise NoExample("has keys or items that its annotation does not describe")
        return self._array(spec)

    def record(self, cls: object) -> Slot | None:
        """For a dataclass or a named tuple whose fields are annotated arrays, or have defaults."""
        if not isinstance(cls, type) or not (
            dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")
        ):
            return None
        signature = signature_of(cls)
        specs = parameter_specs(cls)
        required = [name for name, each in signature.parameters.items() if is_required(each)]
        if not required or not specs.keys() >= set(required):
            return None
        return _keyed(cls, {name: self.annotated(specs[name]) for name in required})

    def _declared(self, spec: object, annotation: object) -> Slot:
        if spec is None:
            raise NoExample("has items that its spec does not describe")
        if isinstance(spec, Mapping) and any(isinstance(key, str) for key in spec):
            cls: Any = annotation if dataclasses.is_dataclass(annotation) else dict
            return _keyed(cls, {key: self._declared(each, None) for key, each in spec.items()})
        if isinstance(spec, (tuple, list)) and any(map(is_array_spec, spec)):
            return _sequence(type(spec), [self._declared(each, None) for each in spec])
        try:
            pattern = read_pattern(spec, {})
        except TypeError:
            raise NoExample("has a spec that is not for arrays") from None
        front, back = (
            [Dimension(axis if is_term(axis) else None) for axis in end]  # type: ignore[arg-type]
            for end in (pattern.front, pattern.back)
        )
        dimensions = (*front, *[Dimension(None, run=True)] * pattern.open, *back)
        cls = annotation if _library(annotation) else object
        return self._array(ArrayType(f"an array of shape '{pattern}'", cls, None, dimensions))

    def _array(self, spec: ArrayType) -> Slot:
        if not _is_buildable(spec):
            raise NoExample(f"is a {spec.cls.__name__}, and not a NumPy array or a tensor")
        dimensions = tuple(
            each._replace(term=UNNAMED_RUN) if each.run and each.term is None else each
            for each in spec.dimensions
        )
        axes = [axis for each in dimensions for axis in self._axes_of(each)]
        self.axes += axes
        self.open_dtypes += (is_open := spec.dtypes is None)
        self.has_open_library |= spec.cls is object

        def make(sizes: Mapping[str, int], array_kind: ArrayKind, kinds: Iterator[str]) -> object:
            shape = [evaluate(axis, sizes) for axis in axes]
            return _array(spec, shape, next(kinds, "float") if is_open else "float", array_kind)

        return Slot(dataclasses.replace(spec, dimensions=dimensions), make)

    def _axes_of(self, dimension: Dimension) -> list[Term]:
        term, _, is_run, divisor = dimension
        if term is None:
            return [2]
        if is_run:
            if (name := f"*{term}") not in self._runs:
                self.open_runs[name] = None
            length = self._runs.get(name, self._variant.rank)
            return [f"{term}[{index}]" for index in range(-length, 0)]
        if divisor != 1:
            self.conditions.append(Op("==", Op("%", term, divisor), 0))
        return [quotient(term, divisor)]

    def sizes(self, conditions: Sequence[Term], known: Mapping[str, int]) -> dict[str, int]:
        """The smallest that meet the conditions, avoiding 1 where they can."""
        terms = [*self.axes, *self.conditions, *conditions]
        names = [name for name in names_in(Op("and", True, *terms)) if name not in known]
        plain: dict[str, Term] = {name: f"n{index}" for index, name in enumerate(names)}
        axes = [substitute(each, {**plain, **known}) for each in self.axes]
        facts = [substitute(each, {**plain, **known}) for each in terms[len(axes) :]]
        spans = dict.fromkeys(map(str, plain.values()), (0, None))
        try:
            space = SizeSpace(spans, (), axes, dict.fromkeys(spans, 2), Deadline())
            cube = tuple(evaluate(each, space.symbols) for each in facts)
        except ZeroDivisionError:
            raise Unbuildable("its conditions divide by zero") from None
        for least in (2, 1, 0):
            bounds = [symbol >= least for symbol in space.symbols.values()]
            bounds += [
                evaluate(Op(">=", each, min(least, 1)), space.symbols) for each in axes if each != 0
            ]
            if isinstance(point := space.smallest((*bounds, *cube)), dict):
                return {name: point[str(plain[name])] for name in names} | dict(known)
        raise Unbuildable("no sizes were found that meet its conditions")


def parameter_specs(cls: type) -> dict[str, Spec]:
    """The specs of its constructor's annotated arrays."""
    scope = {**vars(sys.modules[cls.__module__]), **scope_of(cls)}
    return read_annotations(cls.__init__, signature_of(cls), scope)[0]  # type: ignore[misc]


def _sequence(cls: type, slots: Sequence[Slot]) -> Slot:
    return Slot(
        tuple(each.spec for each in slots), lambda *how: cls(each.make(*how) for each in slots)
    )


def _keyed(cls: type, slots: Mapping[str, Slot]) -> Slot:
    def make(*how: Any) -> object:
        fields = {key: each.make(*how) for key, each in slots.items()}
        try:
            value = cls(**fields)
        except Exception as error:
            raise NoExample(f"is a {cls.__name__}, which raises {error!r:.200}") from None
        if {id(each) for each in leaves(value) if is_array(each)} - set(map(id, leaves(fields))):
            raise NoExample(f"is a {cls.__name__}, which makes arrays of its own")
        return value

    return Slot({key: each.spec for key, each in slots.items()}, make)


def _library(cls: object) -> str | None:
    torch = sys.modules.get("torch")
    if torch is not None and (cls is torch.Tensor or cls is torch.nn.Parameter):
        return "torch"
    return "numpy" if getattr(cls, "__origin__", cls) is np.ndarray else None


def _is_buildable(spec: object) -> bool:
    return not isinstance(spec, ArrayType) or spec.cls is object or _library(spec.cls) is not None


def _array(spec: ArrayType, shape: Sequence[int], kind: str, array_kind: ArrayKind) -> object:
    is_torch = (_library(spec.cls) or array_kind.library) == "torch"
    library: Any = sys.modules["torch"] if is_torch else np
    usual = library.get_default_dtype() if is_torch else np.float64
    names = [kind, *_DTYPES[is_torch:], _DTYPES[0]]
    options = [usual if name == "float" else getattr(library, name, None) for name in names]
    dtypes = [each if is_torch else np.dtype(each) for each in options if each is not None]
    if (dtype := next(filter(spec.takes_dtype, dtypes), None)) is None:
        raise NoExample(f"has a dtype that cannot be made: {spec.text}")
    if not is_torch:
        return _data(shape, str(dtype)).astype(dtype)
    if array_kind.is_meta:
        tensor = library.empty(shape, dtype=dtype, device="meta")
    else:
        tensor = library.from_numpy(_data(shape, str(dtype))).to(dtype)
    return spec.cls(tensor, False) if spec.cls is library.nn.Parameter else tensor


def _data(shape: Sequence[int], dtype: str) -> np.ndarray:
    """Data that most functions accept: indices of 0, a mask with one False, a positive definite
    matrix, or values between 0 and 1."""
    if "float" not in dtype and "complex" not in dtype:
        data = np.full(shape, "bool" in dtype)
        data.reshape(-1)[1:][-1:] = False
        return data
    if len(shape) > 1 and shape[-1] == shape[-2]:
        return np.asarray(np.full(shape, 0.2 / max(shape[-1], 1)) + 0.8 * np.eye(shape[-1]))
    return np.asarray(np.random.default_rng(0).uniform(0.1, 0.9, shape))


def call_of(
    signature: inspect.Signature, arguments: Mapping[str, object]
) -> tuple[tuple[object, ...], dict[str, object]]:
    bound = inspect.BoundArguments(signature, dict(arguments))
    return bound.args, bound.kwargs
