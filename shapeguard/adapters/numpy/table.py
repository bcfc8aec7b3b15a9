"""The table of operations, which the modules in `rules` fill.

A rule takes the parameters of its NumPy function, under the same names. One that it does not list
is refused. Its annotations say how `operands` converts each argument. It returns a shape, a list
of shapes for several results, an operand that comes back as it is, a finished description, or None.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import Any, Literal, TypeVar

import numpy as np

RuleT = TypeVar("RuleT", bound=Callable[..., Any])


class Unruled(Exception):
    """No rule covers the call in this form. The text says which part of it."""


@dataclass(eq=False)
class Op:
    """`name` reads `np.sum`, `operator.add`, or `.sum` for a method, whose target is a string."""

    name: str
    target: Any
    rule: Callable[..., Any]
    # Whether the result may share memory with an argument.
    view: bool | Literal["if copy is given"] = False
    # The parameter that is changed in place, besides `out`.
    writes: str | None = None
    # The result's shape depends on the arguments' values.
    varies: bool = False
    # The result does not follow from the arguments alone, so it is never computed while tracing.
    opaque: bool = False
    # Arguments for the run on tiny stand-ins, or functions of what they would otherwise be.
    tiny: Mapping[str, Any] = field(default_factory=dict)
    # What that run calls, where the target itself would have an effect.
    rehearsal: Callable[..., Any] | None = None
    # Raised for bad sizes when NumPy cannot be asked.
    error: type[Exception] = ValueError


@lru_cache(maxsize=4096)
def parameters(op: Op, count: int, keywords: tuple[str, ...]) -> dict[int | str, tuple[str, str]]:
    """The name and annotation of the parameter that takes each position and keyword."""
    signature = inspect.signature(op.rule)
    try:
        bound = signature.bind(*range(count), **{name: name for name in keywords})
    except TypeError as error:
        raise Unruled(f"these arguments ({error})") from None
    return {
        where: (name, str(signature.parameters[name].annotation).removesuffix(" | None"))
        for name, taken in bound.arguments.items()
        for where in (taken if type(taken) is tuple else (taken,))
    }


BY_TARGET: dict[Any, Op] = {}
BY_NAME: dict[str, Op] = {}


def older_than(release: str) -> bool:
    return bool(np.lib.NumpyVersion(np.__version__) < f"{release}.0")


def run(target: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
    if type(target) is str:
        return getattr(args[0], target)(*args[1:], **kwargs)
    return target(*args, **kwargs)


def label_of(function: Any) -> str:
    if type(function) is str:
        return f"ndarray.{function}"
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{getattr(function, '__name__', function)}"


def add(op: Op) -> Op:
    BY_TARGET.setdefault(op.target, op)
    BY_NAME[op.name] = op
    return op


def rule(names: str, **traits: Any) -> Callable[[RuleT], RuleT]:
    """Enter a rule under each name: `sum`, `linalg.norm`, `operator.add`, or the method `.sum`."""

    def enter(function: RuleT) -> RuleT:
        for name in names.split():
            if name.startswith("."):
                add(Op(name, name[1:], function, **traits))
            elif name.startswith("operator."):
                add(Op(name, getattr(operator, name.partition(".")[2]), function, **traits))
            elif (target := _in_numpy(name)) is not None:
                add(Op(f"np.{name}", target, function, **traits))
        return function

    return enter


def _in_numpy(name: str) -> Any:
    """None for a function that this release of NumPy lacks."""
    if name.startswith("lib."):
        import_module(f"numpy.{name.rpartition('.')[0]}")
    found: Any = np
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
