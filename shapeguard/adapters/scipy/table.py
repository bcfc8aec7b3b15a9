"""Turns a shape rule into the recording of a SciPy call.

A rule lists the parameters that bear on shapes, under SciPy's names and with the types of
`adapters.numpy.operands`. It gives a shape, or a list with one for each array of the result. The
dtypes and the nesting come from running the function on small stand-ins. A call that no rule
covers has its shapes inferred.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, reduce
from importlib import import_module
from types import MethodType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from shapeguard import _C
from shapeguard.adapters.numpy import inference, opaque_calls, operands
from shapeguard.adapters.numpy.operands import CONVERSIONS, Array, refuse_unless
from shapeguard.adapters.numpy.prediction import run_at_hints
from shapeguard.adapters.numpy.proxy import PROXIES, VALUE_PROXIES, ArrayProxy, ScalarProxy, current
from shapeguard.adapters.numpy.table import NoRule, Op, label_of
from shapeguard.capture.hooks import hooks
from shapeguard.graph.graph import Node, leaves_in, map_leaves, nodes_in, target_name
from shapeguard.inputs import PLAIN_CLASS, Shape, Size
from shapeguard.ops.axes import same_shape
from shapeguard.ops.operation import EVERY, Operation, register
from shapeguard.ops.sizes import ShapeMismatch, assume, need

RuleT = TypeVar("RuleT", bound=Callable[..., object])
# Records a call, given the function, its arguments and its keywords.
Recording: TypeAlias = Callable[[Any, Sequence[object], Mapping[str, object]], object]

_OVERWRITE = "overwrite_"

# By the function's id. The entry keeps the function alive, so that the id is not reused.
_recordings: dict[int, tuple[object, Recording]] = {}


def rule_for(function: object) -> Recording | None:
    entry = _recordings.get(id(getattr(function, "__func__", function)))
    return None if entry is None else entry[1]


def enter(module: str, names: str, recording: Recording) -> list[Callable[..., object]]:
    """Gives the functions, without those that this release of the library lacks."""
    package: Any = import_module(module)
    found = (reduce(lambda x, n: getattr(x, n, None), n.split("."), package) for n in names.split())
    functions = [each for each in found if each is not None]
    _recordings.update((id(each), (each, recording)) for each in functions)
    return functions


def rules_of(module: str, **common: Any) -> Callable[..., Callable[[RuleT], RuleT]]:
    """A decorator that takes the functions' names, and then the fields of `Rule`."""

    def rule(names: str, **traits: Any) -> Callable[[RuleT], RuleT]:
        def add(shapes: RuleT) -> RuleT:
            for function in enter(module, names, Rule(shapes, **common | traits)):
                register(_Function(target_name(function), function, aliases=EVERY))
            return shapes

        return add

    return rule


class _Function(Operation):
    def written_by(self, node: Node) -> list[Node]:
        names = self._names
        given = dict(zip(names, node.args, strict=False)) | node.kwargs
        written = [given.get("output")]
        for flag, value in given.items():
            if flag.startswith(_OVERWRITE) and value is not False:
                name = flag.removeprefix(_OVERWRITE)  # or else "data", for the first argument
                written.append(given.get(name if name in names else names[0]))
        return nodes_in(written)

    @cached_property
    def _names(self) -> list[str]:
        return list(inspect.signature(self.target).parameters)


def are_constant(values: object) -> bool:
    trace, given = current(), leaves_in(values)
    plans = (trace.dataflow.plan(trace.node_of(each)) for each in given if type(each) in PROXIES)
    return not any(type(x) in PLAIN_CLASS for x in given) and all(
        p and not p.symbols for p in plans
    )


def without_rule(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Computes the result now if the arguments are constants, and otherwise infers its shapes."""
    if are_constant((args, kwargs)):
        return current().untraced.call(function, args, kwargs, label_of(function))
    return inference.call(function, args, kwargs)


def traced_into(function: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """Follows its Python, as if it had no rule."""
    assert hooks.capture is not None
    if type(function) is MethodType:
        return hooks.capture.library_callee(function.__func__)(function.__self__, *args, **kwargs)
    return hooks.capture.followed(function)(*args, **kwargs)


def contents(array: Array) -> Any:
    """For a rule that needs the values of an argument, such as a filter's coefficients."""
    value = array.value
    value = current().values.if_pinned(value) if type(value) in PROXIES else value
    refuse_unless(isinstance(value, np.ndarray), "values that depend on data")
    return value


def stand_in(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """Its elements differ, and a square matrix of them is symmetric and positive definite."""
    data = 1 + sum(np.indices(shape), np.zeros(shape)) ** 2 % 5
    if len(shape) > 1 and shape[-1] == shape[-2]:
        data += 5 * shape[-1] * np.eye(shape[-1])
    return np.asarray(data).astype(dtype)


@dataclass
class Rule:
    shapes: Callable[..., Any]
    # The parameters that do not affect shapes. Any other that the rule lacks must be at its
    # default.
    ignores: str = ""
    # The length of each axis of a stand-in, and other arguments for the run on those.
    length: int = 3
    tiny: Mapping[str, Any] = field(default_factory=dict)
    # Changes those arguments, by name, where one depends on another or on what the rule got.
    adjust: Callable[[dict[str, Any], dict[str, Any]], None] | None = None
    # In place of the function's own, if that is `(*args, **kwargs)`.
    signature: inspect.Signature | None = None
    # An array among the ignored parameters has an entry for each axis, whatever their sizes.
    has_array_options: bool = False
    may_be_empty: bool = False
    # Takes a call that the rule does not cover.
    otherwise: Recording = without_rule

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.shapes).parameters

    def __call__(
        self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        if not any(type(x) in PROXIES or type(x) in PLAIN_CLASS for x in leaves_in((args, kwargs))):
            return self.otherwise(function, args, kwargs)
        if hooks.capture and hooks.capture.computes_constants and are_constant((args, kwargs)):
            return self.otherwise(function, args, kwargs)
        try:
            bound = (self.signature or inspect.signature(function)).bind(*args, **kwargs)
            description = self._description(function, bound)
        except ShapeMismatch as mismatch:
            with quietly():  # SciPy words the error, unless it works after all
                op = Op(label_of(function), function, self.shapes)
                run_at_hints(op, tuple(args), dict(kwargs), ValueError(str(mismatch)))
            return self.otherwise(function, args, kwargs)
        except (NoRule, TypeError):
            return self.otherwise(function, args, kwargs)
        result = opaque_calls.record(function, args, kwargs, description)[1]
        output = bound.arguments.get("output")
        return output if type(output) in VALUE_PROXIES and result is not None else result

    def _description(
        self, function: Callable[..., object], bound: inspect.BoundArguments
    ) -> object:
        converted, output = {}, bound.arguments.get("output")
        stand_ins: dict[int, Any] = {}
        tiny = inspect.BoundArguments(bound.signature, bound.arguments.copy())
        for name, value in bound.arguments.items():
            if name in self._parameters:
                converted[name], tiny.arguments[name] = self._converted(name, value)
                if type(value) is ArrayProxy:  # `csd(x, x)` is real
                    tiny.arguments[name] = stand_ins.setdefault(id(value), tiny.arguments[name])
            elif name.startswith(_OVERWRITE):
                arrays = leaves_in(tuple(bound.arguments.values()))
                is_traced = all(type(x) in PROXIES for x in arrays if isinstance(x, np.ndarray))
                refuse_unless(value is False or (value is True and is_traced), name)
            elif name not in self.ignores.split():
                default = bound.signature.parameters[name].default
                refuse_unless(type(value) is type(default) and value == default, name)
            elif name == "output" and isinstance(value, np.ndarray):
                refuse_unless(type(value) in PROXIES, "an output that is not traced")
                tiny.arguments[name] = value.dtype
            else:
                tiny.arguments[name] = map_leaves(value, self._option)
            if name in self.tiny and value is not None:
                override = self.tiny[name]
                given = tiny.arguments[name]
                tiny.arguments[name] = override(given) if callable(override) else override
        for name, parameter in bound.signature.parameters.items():
            has_default = parameter.default is not parameter.empty
            if name in self._parameters and name not in converted and has_default:
                converted[name] = self._converted(name, parameter.default)[0]
        shapes = self.shapes(**converted)
        if self.adjust is not None:
            self.adjust(tiny.arguments, converted)
        if type(output) in VALUE_PROXIES:
            refuse_unless(type(shapes) is tuple, "an output")
            same_shape(shapes, output.shape)  # type: ignore[union-attr]
        try:
            with quietly():
                sample = function(*tiny.args, **tiny.kwargs)
        except Exception as error:
            raise NoRule(str(error)) from None
        return _at_shapes(sample, shapes)

    def _converted(self, name: str, value: object) -> tuple[object, object]:
        """What the rule gets, and what the run on stand-ins gets."""
        annotation = self._parameters[name].annotation
        if value is None:
            refuse_unless(annotation is not Array, f"no {name}")
            return None, None
        conversion = CONVERSIONS[annotation]
        converted = conversion.for_rule(value)
        if type(converted) is Array:
            return converted, self._stand_in(converted)
        if conversion is CONVERSIONS[operands.Arrays]:
            return converted, tuple(map(self._stand_in, converted))
        return converted, conversion.for_tiny_run(value, converted)

    def _stand_in(self, array: Array) -> object:
        refuse_unless(array.dtype.kind in "biufc" and array.dtype.isnative, str(array.dtype))
        for size in () if self.may_be_empty else array.shape:
            # What SciPy does with an empty array differs by function and by release.
            refuse_unless(_C.hint(size) != 0 or bool(size != 0), "an empty array")
            need(size > 0, "the array must not be empty")
        return stand_in((self.length,) * array.ndim, array.dtype) if array.ndim else array.tiny()

    def _option(self, leaf: object) -> object:
        if type(leaf) is ScalarProxy or type(leaf) in PLAIN_CLASS:
            assume("the options that are computed are valid")
            return operands.tiny_leaf(leaf)
        if isinstance(leaf, np.ndarray):
            refuse_unless(self.has_array_options, "an array as an option")
            return contents(operands.array(leaf))
        refuse_unless(
            type(leaf) not in PROXIES and (type(leaf) is type or not callable(leaf)), "a callback"
        )
        return leaf


def _at_shapes(sample: object, shapes: Shape | list[Shape]) -> object:
    """Describes `sample` with the rule's shapes. A single shape serves each array of its rank, and
    the other arrays get sizes that only the replay knows."""
    remaining = list(shapes) if type(shapes) is list else None

    def shape_of(array: Any) -> Iterable[Size | None]:
        if remaining is not None and not array.ndim and remaining[:1] != [()]:
            return []  # a number, which some releases give as NumPy's
        shape: Any = shapes if remaining is None else remaining.pop(0) if remaining else None
        if remaining is None and len(shape) != array.ndim and array is not sample:
            return [None for _ in array.shape]
        refuse_unless(shape is not None and len(shape) == array.ndim, "a result of another rank")
        return list(shape)

    description = opaque_calls.described(sample, shape_of)
    refuse_unless(not remaining, "fewer results")
    return description


@contextmanager
def quietly() -> Iterator[None]:
    """A warning would be about stand-ins."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield
