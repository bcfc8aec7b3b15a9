"""Pairing a nested spec with the arguments that it describes."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from shapeguard.containers import check_depth, take_apart
from shapeguard.inputs import Source

_Parameter = inspect.Parameter


class Mismatch(ValueError):
    """The spec is well formed, and the values are not as it says."""


class Leaf(NamedTuple):
    source: Source
    value: Any
    spec: Any


def is_array(value: Any) -> bool:
    return isinstance(getattr(value, "shape", None), tuple) and hasattr(value, "dtype")


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Says in a spec's error which part of the whole it belongs to."""
    try:
        yield
    except (TypeError, ValueError, IndexError) as error:
        raise type(error)(f"in the spec of {place}: {error}") from None


def leaves_with_specs(source: Source, value: Any, spec: Any, depth: int = 0) -> Iterator[Leaf]:
    """Each array or other leaf for which `spec` holds something other than None."""
    if spec is None:
        return
    check_depth(depth, source)
    parts = None if is_array(value) or not _nests(spec) else take_apart(value)
    if parts is None:
        yield Leaf(source, value, spec)
        return
    sources = parts[0].sources(source)
    names = getattr(value, "_fields", None) or [each.key for each in sources]
    specs = _child_specs(source, spec, names, parts[0].length or len(sources))
    for child_source, child, child_spec in zip(sources, parts[1], specs, strict=False):
        yield from leaves_with_specs(child_source, child, child_spec, depth + 1)


def _nests(spec: Any) -> bool:
    return isinstance(spec, (Mapping, list, tuple)) or hasattr(spec, "__dataclass_fields__")


def _child_specs(source: Source, spec: Any, names: Sequence[Any], count: int) -> Sequence[Any]:
    if isinstance(spec, (list, tuple)):
        if len(spec) != count:
            raise Mismatch(f"{source.text} has {count} items, but its spec has {len(spec)}")
        return spec
    if not isinstance(spec, Mapping):
        spec = {name: getattr(spec, name) for name in spec.__dataclass_fields__}
    for key in spec:
        if key not in names:
            raise Mismatch(f"{source.text} has no {key!r:.60}. It has {_listed(names)}")
    return [spec.get(name) for name in names]


def _listed(names: Sequence[Any]) -> str:
    shown = ", ".join(f"{name!r:.40}" for name in names[:12])
    return f"{shown}, ..." if len(names) > 12 else shown or "nothing"


def argument_specs(
    dynamic_shapes: Any, bound: inspect.BoundArguments, positional: int, keywords: Sequence[str]
) -> Iterator[Leaf]:
    """Each argument with its spec. The call had `positional` arguments, then `keywords`."""
    slots = _slots(bound)
    if isinstance(dynamic_shapes, Mapping):
        whole = {name: (Source.argument(name), value) for name, value in bound.arguments.items()}
        named = whole | {source.key: (source, value) for source, value in slots[positional:]}
        for name, spec in dynamic_shapes.items():
            if name not in named:
                raise ValueError(
                    f"the spec names {name!r:.60}, but the arguments are {_listed(list(named))}"
                )
            yield Leaf(*named[name], spec)
    elif isinstance(dynamic_shapes, (tuple, list)):
        given = slots[:positional] + [s for s in slots[positional:] if s[0].key in keywords]
        if not positional <= len(dynamic_shapes) <= len(slots):
            raise ValueError(
                f"the spec has {len(dynamic_shapes)} entries for {len(given)} arguments"
            )
        chosen = given if len(dynamic_shapes) <= len(given) else slots
        for (source, value), spec in zip(chosen, dynamic_shapes, strict=False):
            yield Leaf(source, value, spec)
    elif dynamic_shapes is not None:
        raise TypeError(
            "the spec of a call is a tuple parallel to the arguments or a dict by argument name, "
            f"not {type(dynamic_shapes).__name__}. For one argument write (spec,)"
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
