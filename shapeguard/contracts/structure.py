"""What contracts and watches share in describing the structure of a call."""

from __future__ import annotations

import inspect
from collections import deque
from typing import Any

from shapeguard import _C
from shapeguard.graph.recorder import SYMBOLIC_TYPES, active
from shapeguard.inputs import Expectation, Source


def label(source: Source) -> str:
    """A source as the user would write it: `batch['ids']`."""
    root = source.root
    return source.text.replace(root.text, root.key, 1) if root.kind == "argument" else source.text


def shown(size: object) -> Any:
    """For a message: a symbol's value in the example, where it has one."""
    if active.recorder is None:
        return size
    value = _C.hint(size := unwrapped_size(size))
    return size if value is None else value


def unwrapped_size(size: object) -> object:
    """Inside one of our traces, a size without the wrapper that torch needs around it."""
    if type(size) is int or type(size) in SYMBOLIC_TYPES or not hasattr(size, "node"):
        return size
    from shapeguard.adapters.torch.scalars import lower

    return lower(size)


def container_expectations(source: Source, value: object) -> list[Expectation]:
    expectations = [Expectation("type", source, type(value))]
    if isinstance(value, dict):
        expectations.append(Expectation("keys", source, tuple(value)))
    elif isinstance(value, (tuple, list, deque)):
        expectations.append(Expectation("length", source, len(value)))
    elif hasattr(value, "__dict__"):
        attributes = source.attribute("__dict__")
        expectations += container_expectations(attributes, vars(value))
    return expectations


def one_parameter(name: str) -> inspect.Signature:
    return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY)])
