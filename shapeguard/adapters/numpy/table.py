"""The table of operations, which the modules in `rules` fill.

A rule takes the parameters of its NumPy function, under the same names. One that it does not list
is refused. The types of its parameters say how `operands` converts each argument, so they are
evaluated. It returns a shape, a list of shapes for several results, an operand that comes back as
it is, a finished description, or None.
"""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, TypeVar

import numpy as np

from shapeguard.graph.graph import Node
from shapeguard.ops.operation import EVERY, Operation, Slot, register

RuleT = TypeVar("RuleT", bound=Callable[..., object])


class NoRule(Exception):
    """No rule covers the call in this form. The text says which part of it."""


@dataclass(eq=False)
class Op(Operation):
    """`name` reads `np.sum`, `operator.add`, or `.sum` for a method, whose target is a string.

    Its slots are the names of the rule's parameters. `writes` leaves out two that are always
    written: `out`, and the `generator` of a method that draws.
    """

    rule: Callable[..., object]
    _: KW_ONLY
    library: str | None = "numpy"
    # It aliases nothing unless the call has this keyword.
    aliases_only_with: str | None = None
    # The result's shape depends on the arguments' values.
    varies: bool = False
    # Overrides for the tiny run, by parameter: a value, or a function of the usual tiny value.
    tiny: Mapping[str, object] = field(default_factory=dict)
    # What the tiny run calls, where the target itself would have an effect.
    dry_run: Callable[..., object] | None = None
    # Raised for bad sizes when NumPy cannot be asked.
    error: type[Exception] = ValueError

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.rule)

    def is_view_in(self, node: Node) -> bool:
        return bool(self.aliases) and self.aliases_only_with in (None, *node.kwargs)

    def viewed_by(self, node: Node) -> list[Node]:
        return super().viewed_by(node) if self.is_view_in(node) else []

    def written_by(self, node: Node) -> list[Node]:
        return super().written_by(node) + self._operands(node, ("out", "generator"))

    def _arguments(self, node: Node) -> Iterable[tuple[Slot, object]]:
        takers = [p.name for p in self.signature.parameters.values() if p.kind < p.KEYWORD_ONLY]
        takers += takers[-1:] * (len(node.args) - len(takers))  # as `*operands` takes the rest
        return (*zip(takers, node.args, strict=False), *node.kwargs.items())


BY_TARGET: dict[object, Op] = {}
BY_NAME: dict[str, Op] = {}


def older_than(release: str) -> bool:
    return bool(np.lib.NumpyVersion(np.__version__) < f"{release}.0")


def label_of(function: object) -> str:
    if type(function) is str:
        return f"ndarray.{function}"
    module = getattr(function, "__module__", None) or "numpy"
    name = getattr(function, "__name__", type(function).__name__)
    if type(function).__name__ == "fortran":  # f2py's, which is named "function dgemm"
        return str(name).split()[-1]
    # As the user spells it: `scipy.linalg.eigh`, and not `scipy.linalg._decomp.eigh`.
    public = module.partition("._")[0]
    is_public = getattr(sys.modules.get(public), str(name), None) is function
    return f"{public if is_public else module}.{name}"


def add(op: Op, *, saved: bool = True) -> Op:
    op.saved_as = op.name if saved else None
    register(op)
    BY_TARGET.setdefault(op.target, op)
    BY_NAME[op.name] = op
    return op


def rule(
    names: str,
    *,
    view: bool | Literal["if copy is given"] = False,
    saved: bool = True,
    **traits: Any,
) -> Callable[[RuleT], RuleT]:
    """Enter a rule under each name: `sum`, `linalg.norm`, `operator.add`, or the method `.sum`.

    With `view`, the result may share memory with any argument.
    """
    if view:
        traits |= {"aliases": EVERY, "aliases_only_with": None if view is True else "copy"}

    def enter(function: RuleT) -> RuleT:
        for name in names.split():
            if name.startswith("."):
                target = name[1:]
            elif name.startswith("operator."):
                target = getattr(operator, name.partition(".")[2])
            else:
                name, target = f"np.{name}", _in_numpy(name)
            if target is not None:
                add(Op(name, target, function, **traits), saved=saved)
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
