"""A function's jaxtyping annotations, as specs. jaxtyping itself is never imported."""

from __future__ import annotations

import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, NamedTuple

from shapeguard.spec.nesting import blaming
from shapeguard.spec.parser import parse_shape
from shapeguard.spec.terms import Term, substitute

_MODIFIERS = re.compile(r"((?:[#*_?]|\w+=)*)(.*)")
_FIELD = re.compile(r"\{([^{}]*)\}")
_HOLDS_SHAPE = re.compile(r"""\w\[[\w.]+, *["']""")


class Dimension(NamedTuple):
    """`term` is None for an unnamed axis. In a run of axes it is the run's name."""

    term: Term | None
    broadcasts: bool = False
    run: bool = False


@dataclass(frozen=True)
class ArrayType:
    text: str
    cls: Any
    dtypes: tuple[str | re.Pattern[str], ...] | None
    dimensions: tuple[Dimension, ...]

    def takes_dtype(self, dtype: Any) -> bool:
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

    item: Any


@dataclass(frozen=True)
class Either:
    """A union. Values of its `plain` classes are not checked."""

    options: tuple[Any, ...]
    plain: tuple[type, ...]


def read_annotations(
    fn: Callable[..., Any], signature: inspect.Signature, scope: Mapping[str, Any]
) -> tuple[dict[str, Any], Any]:
    """The specs of the annotated parameters, and of the result. `scope` is the definition's."""
    specs = {}
    for name, parameter in signature.parameters.items():
        with blaming(name):
            spec = _spec_of(_resolved(parameter.annotation, fn, scope))
        if spec is not None:
            many = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            specs[name] = Each(spec) if many else spec
    with blaming("the result"):
        return specs, _spec_of(_resolved(signature.return_annotation, fn, scope))


def _resolved(annotation: Any, fn: Callable[..., Any], scope: Mapping[str, Any]) -> Any:
    if not isinstance(annotation, str):
        return annotation
    holder = SimpleNamespace(__annotations__={"value": annotation})
    names = getattr(inspect.unwrap(fn), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, dict(scope))["value"]
    except (NameError, AttributeError, TypeError) as error:
        if _HOLDS_SHAPE.search(annotation):
            raise ValueError(f"{annotation} cannot be read: {error}") from None
        return None  # such as the class that is being defined


def _spec_of(annotation: Any) -> Any:
    """None where the annotation says nothing of shapes."""
    jaxtyping = sys.modules.get("jaxtyping")
    if jaxtyping is None:
        return None
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        if type(annotation).__name__ == "TypeAliasType":
            return _spec_of(annotation.__value__)
        is_array = isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray)
        return _array_type(annotation) if is_array else None
    specs = [_spec_of(each) for each in arguments]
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
        return Each(specs[0])
    return Each(specs[1]) if origin in (dict, Mapping) else None


def _class(annotation: Any) -> type:
    cls = NoneType if annotation is None else typing.get_origin(annotation) or annotation
    is_protocol = getattr(cls, "_is_protocol", False)
    return cls if isinstance(cls, type) and cls is not Any and not is_protocol else object


def _array_type(annotation: Any) -> ArrayType:
    dtypes = tuple(annotation.dtypes) if isinstance(annotation.dtypes, (list, tuple)) else None
    dimensions = tuple(map(_dimension, annotation.dim_str.split()))
    return ArrayType(annotation.__name__, _class(annotation.array_type), dtypes, dimensions)


def _dimension(text: str) -> Dimension:
    if text == "...":
        return Dimension(None, run=True)
    prefix, rest = _MODIFIERS.findall(text)[0]
    modifiers = re.sub(r"\w+=", "", prefix)
    if "?" in modifiers:
        raise ValueError(f"{text!r}: axes that depend on the place in a PyTree are not supported")
    term = None if "_" in modifiers or not rest else _term(rest)
    return Dimension(term, "#" in modifiers, "*" in modifiers)


def _term(text: str) -> Term:
    """`{n}` and `{self.width}` are names too, whose values are read from the arguments."""
    if text.isidentifier():
        return text
    fields = {}
    for index, field in enumerate(_FIELD.findall(text)):
        if not all(part.isidentifier() for part in field.split(".")):
            raise ValueError(f"{{{field}}} is not an argument or an attribute of one")
        fields[f"_field_{index}"] = f"{{{field}}}"
        text = text.replace(f"{{{field}}}", f"_field_{index}")
    axes = parse_shape(re.sub("/+", "//", text))
    if len(axes) != 1 or axes[0] is None or axes[0] is ...:
        raise ValueError(f"{text!r} is not one axis")
    return substitute(axes[0], fields)


def terms_of(spec: Any) -> list[Term]:
    """Every named or fixed axis in an annotation's spec."""
    if isinstance(spec, ArrayType):
        return [each.term for each in spec.dimensions if each.term is not None]
    if isinstance(spec, Each):
        return terms_of(spec.item)
    children = spec.options if isinstance(spec, Either) else spec or ()
    return [term for child in children for term in terms_of(child)]
