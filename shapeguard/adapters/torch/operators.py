"""What the tracer needs to know of an operator, read once from its schema."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import torch

from shapeguard.adapters.torch import private
from shapeguard.errors import UnsupportedError
from shapeguard.graph.recorder import unsupported

aten: Any = torch.ops.aten

_OWN_KERNELS = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


class Operator:
    def __init__(self, op: Any) -> None:
        schema = private.schema_of(op)
        self.op = op
        self.call = private.fastest_call(op)
        self.is_aten = op.namespace == "aten"
        # `add` and `add.Tensor`; other libraries' operators keep their namespace.
        self.family: str = schema.name.removeprefix("aten::")
        self.name = f"{self.family}.{schema.overload_name or 'default'}"
        self.parameters: list[Any] = list(schema.arguments)
        self.returns: list[Any] = list(schema.returns)
        # The position and name of each argument that it writes to.
        self.written = [
            (position, each.name)
            for position, each in enumerate(self.parameters)
            if each.alias_info is not None and each.alias_info.is_write
        ]
        self.outs: list[str] = [each.name for each in self.parameters if each.is_out]
        self.is_view = not self.written and any(each.alias_info for each in self.returns)
        self.is_composite = private.has_kernel(
            op, "CompositeImplicitAutograd"
        ) and not private.has_kernel(op, *_OWN_KERNELS)
        self.is_autocast = private.has_kernel(op, "AutocastCPU")
        tags = op.tags
        self.is_pointwise = torch.Tag.pointwise in tags
        self.is_random = torch.Tag.nondeterministic_seeded in tags
        self.changes_layout = torch.Tag.inplace_view in tags

    def __repr__(self) -> str:
        return str(self.op)

    @cached_property
    def functional(self) -> Operator | None:
        """For an in-place or `out=` operator, the one that returns its result instead."""
        family = self.family if self.outs else self.family.removesuffix("_")
        if not self.is_aten or not hasattr(aten, family):
            return None
        packet = getattr(aten, family)
        wanted = [str(each.type) for each in self.parameters if not each.is_out]
        for overload in packet.overloads():
            other = operator_of(getattr(packet, overload))
            types = [str(each.type) for each in other.parameters]
            extra = other.parameters[len(wanted) :]
            matches = types[: len(wanted)] == wanted and all(each.kwarg_only for each in extra)
            if matches and not other.written:
                return other
        return None

    def refusal(self, reason: str) -> UnsupportedError:
        return unsupported(f"{self} cannot be traced: {reason}")


# By id, which is cheaper than an operator's own hash. Each entry keeps its operator alive.
_operators: dict[int, Operator] = {}


def operator_of(op: Any) -> Operator:
    found = _operators.get(id(op))
    if found is None:
        found = _operators[id(op)] = Operator(op)
    return found


def aten_operator(name: str) -> Any:
    """`aten_operator("add.Tensor")`."""
    family, _, overload = name.partition(".")
    return getattr(getattr(aten, family), overload or "default")
