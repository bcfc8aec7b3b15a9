"""Pairing a nested spec with the arguments that it describes."""

from __future__ import annotations

import inspect
from collections import UserDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeGuard

from shapeguard.containers import check_depth, take_apart
from shapeguard.inputs import DType, Shape, Source
from shapeguard.spec.dim import Hint, from_torch
from shapeguard.spec.patterns import Axis, Spec, read_axis, read_pattern
from shapeguard.spec.ranges import Range

_Parameter = inspect.Parameter


class Mismatch(ValueError):
    """The spec is well formed, and the values are not as it says."""


class Leaf(NamedTuple):
    source: Source
    value: Any
    spec: Any


class Shaped(Protocol):
    """An array of any library, real or traced."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...


def is_array(value: object) -> TypeGuard[Shaped]:
    return isinstance(getattr(value, "shape", None), tuple) and hasattr(value, "dtype")


@contextmanager
def naming_errors(place: object) -> Iterator[None]:
    """Prefixes an error in a spec with the part that it is about."""
    try:
        yield
    except (TypeError, ValueError, IndexError) as error:
        raise type(error)(f"in the spec of {place}: {error}") from None


def leaves_with_specs(
    source: Source,
    value: object,
    spec: Spec,
    on_container: Callable[[Source, object], None] | None = None,
    depth: int = 0,
) -> Iterator[Leaf]:
    """Each array or other leaf for which `spec` holds something other than None."""
    if spec is None:
        return
    check_depth(depth, source)
    nests = isinstance(spec, (Mapping, list, tuple)) or type(spec) is type(value)
    parts = take_apart(value) if nests and not is_array(value) else None
    if parts is None:
        yield Leaf(source, value, spec)
        return
    if on_container is not None:
        on_container(source, value)
    if isinstance(value, UserDict) and not (isinstance(spec, dict) and list(spec) == ["data"]):
        spec = {"data": spec}  # where such a mapping, a tokenizer's output for one, keeps its items
    sources = parts[0].sources(source)
    names = getattr(value, "_fields", None) or [each.key for each in sources]
    specs = _child_specs(source, spec, names, parts[0].length or len(sources))
    for child_source, child, child_spec in zip(sources, parts[1], specs, strict=False):
        yield from leaves_with_specs(child_source, child, child_spec, on_container, depth + 1)


def _child_specs(source: Source, spec: Spec, names: Sequence[Any], count: int) -> Sequence[Spec]:
    if isinstance(spec, (list, tuple)):
        if len(spec) != count:
            raise Mismatch(f"{source.text} has {count} items, but its spec has {len(spec)}")
        return spec
    if not isinstance(spec, Mapping):
        return [getattr(spec, name, None) for name in names]
    known = set(names)  # a list would compare keys that are tensors by their elements
    for key in spec:
        if key not in known:
            raise Mismatch(f"{source.text} has no {key!r:.60}. It has {_listed(names)}")
    return [spec.get(name) for name in names]


def terms_in(spec: Spec, ranges: dict[str, Range], depth: int = 0) -> list[Axis]:
    """Every axis of a nested spec, with no values to say where its arrays are."""
    check_depth(depth, "the spec")
    if isinstance(spec, str):
        pattern = read_pattern(spec, ranges)
        return [*pattern.front, *pattern.back]
    if (
        hasattr(spec, "__dataclass_fields__")
        and not isinstance(spec, Hint)
        and not from_torch(spec)
    ):
        spec = [getattr(spec, name) for name in spec.__dataclass_fields__]
    if isinstance(spec, (Mapping, list, tuple)):
        children = spec.values() if isinstance(spec, Mapping) else spec
        return [axis for child in children for axis in terms_in(child, ranges, depth + 1)]
    return [] if spec is ... else [read_axis(spec, ranges)]


def _listed(names: Sequence[Hashable]) -> str:
    shown = ", ".join(f"{name!r:.40}" for name in names[:12])
    return f"{shown}, ..." if len(names) > 12 else shown or "nothing"


def argument_specs(
    dynamic_shapes: Spec, bound: inspect.BoundArguments, positional: int, keywords: Sequence[str]
) -> Iterator[Leaf]:
    """Each argument with its spec. The call had `positional` arguments, then `keywords`."""
    slots = _slots(bound)
    if isinstance(dynamic_shapes, Mapping):
        whole = {name: (Source.argument(name), value) for name, value in bound.arguments.items()}
        named = whole | {source.key: (source, value) for source, value in slots[positional:]}
        for name, spec in dynamic_shapes.items():
            if name not in named:
                advice = ". For one argument's axes write (spec,)" if type(name) is int else ""
                raise ValueError(
                    f"the spec names {name!r:.60}, but the arguments are {_listed(list(named))}"
                    + advice
                )
            yield Leaf(*named[name], spec)
    elif isinstance(dynamic_shapes, (tuple, list)):
        given = slots[:positional] + [s for s in slots[positional:] if s[0].key in keywords]
        if not positional <= len(dynamic_shapes) <= len(slots):
            raise ValueError(
                f"the spec needs an entry for each argument, and has {len(dynamic_shapes)} "
                f"for {len(given)}. None is the entry of a static argument"
            )
        chosen = given if len(dynamic_shapes) <= len(given) else slots
        for (source, value), spec in zip(chosen, dynamic_shapes, strict=False):
            yield Leaf(source, value, spec)
    elif dynamic_shapes is not None:
        is_watch = hasattr(getattr(dynamic_shapes, "__self__", dynamic_shapes), "dynamic_shapes")
        advice = "Pass watch.dynamic_shapes()" if is_watch else "For one argument write (spec,)"
        if isinstance(dynamic_shapes, str) and dynamic_shapes == "auto":
            advice = 'Only verify and cost take "auto"; verify prints the spec that it finds'
        raise TypeError(
            "the spec of a call is a tuple parallel to the arguments or a dict by argument name, "
            f"not {type(dynamic_shapes).__name__}. {advice}"
        )


def _slots(bound: inspect.BoundArguments) -> list[tuple[Source, Any]]:
    """The arguments in order, with `*args` and `**kwargs` spread out."""
    slots = []
    for name, value in bound.arguments.items():
        source, kind = Source.argument(name), bound.signature.parameters[name].kind
        if kind is _Parameter.VAR_POSITIONAL:
            slots += [(source.item(index), item) for index, item in enumerate(value)]
        elif kind is _Parameter.VAR_KEYWORD:
            slots += [(source.item(key), item) for key, item in value.items()]
        else:
            slots.append((source, value))
    return slots
