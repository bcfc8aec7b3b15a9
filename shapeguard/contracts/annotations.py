"""A function's jaxtyping annotations, as specs. jaxtyping itself is never imported."""

from __future__ import annotations

import inspect
import re
import sys
import typing
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Any

from shapeguard.contracts.axes import Dimension, quotient, read_dimension
from shapeguard.spec.nesting import naming_errors
from shapeguard.spec.terms import Term
from shapeguard.tracer.calls import is_module

if TYPE_CHECKING:
    from shapeguard.spec.patterns import Spec

_STARRED: dict[object, type] = {
    inspect.Parameter.VAR_POSITIONAL: tuple,
    inspect.Parameter.VAR_KEYWORD: dict,
}
_HOLDS_SHAPE = re.compile(r"""\w\[[\w.]+, *["']""")


@dataclass(frozen=True)
class ArrayType:
    text: str
    cls: type
    dtypes: tuple[str | re.Pattern[str], ...] | None
    dimensions: tuple[Dimension, ...]

    def takes_dtype(self, dtype: object) -> bool:
        if self.dtypes is None:
            return True
        names = {
            str(dtype).removeprefix("torch."),
            getattr(getattr(dtype, "type", 0), "__name__", ""),
        }
        return any(
            each in names if isinstance(each, str) else any(map(each.match, names))
            for each in self.dtypes
        )

    def takes_rank(self, rank: int) -> bool:
        fixed = sum(not each.run for each in self.dimensions)
        return rank == fixed or fixed < min(rank, len(self.dimensions))


@dataclass(frozen=True)
class Each:
    """A list, tuple or dict whose items all have one spec."""

    item: Spec
    # The annotated class. The check takes a list, a tuple or a dict all the same.
    container: type = list


@dataclass(frozen=True)
class Either:
    """A union. Values of its `plain` classes are not checked."""

    options: tuple[Spec, ...]
    plain: tuple[type, ...]


def read_annotations(
    fn: Callable[..., object], signature: inspect.Signature, scope: Mapping[str, object]
) -> tuple[dict[str, object], object]:
    """The specs of the annotated parameters, and of the result. `scope` is the definition's."""
    specs = {}
    for name, parameter in signature.parameters.items():
        with naming_errors(name):
            spec = spec_of(resolved(parameter.annotation, fn, scope))
        if spec is not None:
            many = _STARRED.get(parameter.kind)
            specs[name] = spec if many is None else Each(spec, many)
    with naming_errors("the result"):
        result = resolved(signature.return_annotation, fn, scope)
        if is_generator(fn) and typing.get_origin(result) in (Generator, Iterator, Iterable):
            result = next(iter(typing.get_args(result)), None)
        return specs, spec_of(result)


def is_generator(fn: Callable[..., object]) -> bool:
    fn = fn.forward if is_module(fn) else fn  # type: ignore[attr-defined]
    return inspect.isgeneratorfunction(fn) or (
        hasattr(fn, "__wrapped__") and _is_type_checker(fn) and is_generator(fn.__wrapped__)
    )


def _is_type_checker(wrapper: object) -> bool:
    """Other decorators, such as `contextmanager`, may give something else for a generator."""
    home = getattr(wrapper, "__globals__", {}).get("__name__", type(wrapper).__module__)
    return home.partition(".")[0] in ("jaxtyping", "shapeguard")


def resolved(annotation: object, fn: Callable[..., object], scope: Mapping[str, object]) -> object:
    if not isinstance(annotation, (str, typing.ForwardRef)):
        return annotation
    holder = SimpleNamespace(__annotations__={"value": annotation})
    names = getattr(inspect.unwrap(fn), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, dict(scope))["value"]
    except (NameError, AttributeError, TypeError, SyntaxError) as error:
        if _HOLDS_SHAPE.search(str(annotation)):
            raise ValueError(f"{annotation} cannot be read: {error}") from None
        return None  # such as the class that is being defined


def spec_of(annotation: Any) -> object:
    """The spec that an annotation states, or None if it says nothing of shapes."""
    jaxtyping = sys.modules.get("jaxtyping")
    if jaxtyping is None:
        return None
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        if type(annotation).__name__ == "TypeAliasType":
            return spec_of(annotation.__value__)
        is_array = isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray)
        return _array_type(annotation) if is_array else None
    specs = [spec_of(each) for each in arguments]
    if all(spec is None for spec in specs):
        return None
    if origin is typing.Annotated:
        return specs[0]
    if origin in (typing.Union, UnionType):
        plain = [each for each, spec in zip(arguments, specs, strict=True) if spec is None]
        return Either(tuple(spec for spec in specs if spec is not None), tuple(map(_class, plain)))
    if origin is tuple and ... not in arguments:
        return tuple(specs)
    if origin in (tuple, list, Sequence):
        return Each(specs[0], tuple if origin is tuple else list)
    return Each(specs[1], dict) if origin in (dict, Mapping) else None


def _class(annotation: object) -> type:
    cls = NoneType if annotation is None else typing.get_origin(annotation) or annotation
    is_protocol = getattr(cls, "_is_protocol", False)
    return cls if isinstance(cls, type) and cls is not Any and not is_protocol else object


def _array_type(annotation: Any) -> ArrayType:
    dtypes = tuple(annotation.dtypes) if isinstance(annotation.dtypes, (list, tuple)) else None
    dimensions = tuple(map(read_dimension, annotation.dim_str.split()))
    return ArrayType(annotation.__name__, _class(annotation.array_type), dtypes, dimensions)


def terms_of(spec: Any) -> list[Term]:
    """Every named or fixed axis in an annotation's spec."""
    if isinstance(spec, ArrayType):
        return [
            quotient(each.term, each.divisor) for each in spec.dimensions if each.term is not None
        ]
    if isinstance(spec, Each):
        return terms_of(spec.item)
    children = spec.options if isinstance(spec, Either) else spec or ()
    return [term for child in children for term in terms_of(child)]
