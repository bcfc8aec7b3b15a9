"""Example arguments for `torch.export`, rebuilt from what a program expects of its own."""

from __future__ import annotations

import inspect
from collections.abc import Container
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from shapeguard import _C
from shapeguard.errors import UnsupportedError
from shapeguard.inputs import Source

if TYPE_CHECKING:
    from shapeguard.tracer import Recording

_Parameter = inspect.Parameter
# How many arguments go by position, and which by keyword. torch's programs take only one such way.
Spelling: TypeAlias = tuple[int, tuple[str, ...]]


def example_sizes(recording: Recording) -> dict[str, int | float]:
    """The sizes of the trace, but raised to 2 where it allows, as torch would fix 0 and 1."""
    env = recording.env
    point = {each.name: each.hint for each in env._symbols if each.hint is not None}
    conditions = [each.expr for each in env._records if is_known(each.expr, point)]
    small = [
        each.name
        for each in env._symbols
        if each.hint in (0, 1) and (each.max is None or each.max > 1)
    ]
    for names in (small, *([name] for name in small)):
        raised = point | dict.fromkeys(names, 2)
        if all(_C.evaluate(each, raised) for each in conditions):
            point = raised
    return point


def is_known(value: object, symbols: Container[str]) -> bool:
    return all(_C.structure(each)[1] in symbols for each in _C.free_symbols(value))


def example_arguments(recording: Recording, point: dict[str, int | float]) -> dict[str, object]:
    """By parameter name. The tensors hold zeros."""
    expected: dict[Source, dict[str, Any]] = {}
    children: dict[Source | None, dict[Any, Source]] = {}
    for kind, source, value in recording.expectations:
        if source.root.kind == "argument" and kind != "distinct":
            expected.setdefault(source, {})[kind] = value
            if source.kind in ("argument", "item"):
                children.setdefault(source.parent, {}).setdefault(source.key, source)

    def build(source: Source) -> object:
        facts, items = expected[source], children.get(source, {})
        if "array" in facts and (meta := facts["array"]).library == "torch":
            shape, strides = (
                [_C.evaluate(n, point) for n in x] for x in (meta.shape, meta.strides)
            )
            options = {"dtype": meta.dtype, "device": meta.device}
            if "strides" in facts:
                return torch.empty_strided(shape, strides, **options).zero_()
            return torch.zeros(shape, **options)
        if "value" in facts:
            return facts["value"]
        cls = facts.get("type")
        if cls is dict:
            return {key: build(items[key]) for key in facts["keys"]}
        if cls in (tuple, list) or (cls is not None and hasattr(cls, "_fields")):
            made = [build(items[index]) for index in range(facts["length"])]
            return getattr(cls, "_make", cls)(made)
        what = "another argument over again" if "same" in facts else "none of those"
        raise UnsupportedError(
            "a converted program takes tensors and constants, in tuples, lists and dicts; "
            f"{source.text} is {what}"
        )

    return {name: build(source) for name, source in children.get(None, {}).items()}


def spell_call(
    signature: inspect.Signature, arguments: dict[str, Any], spelling: Spelling | None
) -> tuple[dict[str, object], dict[str, object]]:
    """The positional arguments and the keyword ones, both by name.

    Without a spelling, what has no default goes by position, and what differs from it by keyword.
    """
    positional: dict[str, object] = {}
    keywords: dict[str, object] = {}
    for index, (name, parameter) in enumerate(signature.parameters.items()):
        value = arguments.get(name, parameter.default)
        if spelling is None:
            by_position = parameter.default is parameter.empty
            is_default = type(value) is type(parameter.default) and value == parameter.default
        else:
            by_position, is_default = index < spelling[0], name not in spelling[1]
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            positional |= {f"{name}_{at}": each for at, each in enumerate(arguments.get(name, ()))}
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            keywords |= arguments.get(name, {})
        elif by_position and parameter.kind is not _Parameter.KEYWORD_ONLY:
            positional[name] = value
        elif not is_default:
            keywords[name] = value
    return positional, keywords
