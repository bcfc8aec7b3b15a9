"""The description of an operator, read once from its schema."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.rules import RULES, collectives
from shapeguard.errors import UnsupportedError
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported
from shapeguard.ops.operation import EVERY, Operation, Slot, Slots, operation_for

aten: Any = torch.ops.aten

_OWN_KERNELS = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
# They reach files, the terminal or raw memory.
_NEVER_SAVED = ("from_file", "_print", "set_", "set", "_reshape_alias", "_reshape_alias_copy")

# What schemas do not say.
_UNDECLARED_VIEWS = (
    "_unsafe_view",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "set_",
    "dequantize",
    "_c10d_functional::wait_tensor",
)
_STATISTICS = ("running_mean", "running_var")
_UPDATES_STATISTICS = ("training", "use_input_stats")
_UNINITIALISED = (
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
    *("resize_", "resize_as_"),
)
# They read only the metadata of their operand.
_IMITATING = (
    *("empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like"),
    *("new_empty", "new_zeros", "new_ones", "new_full"),
)
_PICKING = ("index", "masked_select")


class Operator(Operation):
    """Its slots are the names in its schema."""

    def __init__(self, op: private.Overload) -> None:
        schema = private.schema_of(op)
        self.op = op
        self.call = private.fastest_call(op)
        namespace = schema.name.partition("::")[0]
        self.is_aten = namespace == "aten"
        self.communicates = namespace in (*collectives.NAMESPACES, "c10d")
        # `add` and `add.Tensor`; other libraries' operators keep their namespace.
        self.family: str = schema.name.removeprefix("aten::")
        self.parameters: list[Any] = list(schema.arguments)
        self.returns: list[Any] = list(schema.returns)
        # The position and name of each argument that it writes to.
        self.written = [
            (position, each.name)
            for position, each in enumerate(self.parameters if schema.is_mutable else ())
            if each.alias_info is not None and each.alias_info.is_write
        ]
        self.outs: list[str] = [name for at, name in self.written if self.parameters[at].is_out]
        self.is_view = not self.written and any(each.alias_info for each in self.returns)
        self.is_composite = private.has_kernel(
            op, "CompositeImplicitAutograd"
        ) and not private.has_kernel(op, *_OWN_KERNELS)
        self._is_autocast: dict[str, bool] = {}
        tags = op.tags
        self.is_pointwise = torch.Tag.pointwise in tags
        self.changes_layout = torch.Tag.inplace_view in tags
        draws = torch.Tag.nondeterministic_seeded in tags
        is_saved = not self.communicates and (
            not self.is_aten or (self.family not in _NEVER_SAVED and private.is_dispatched(op))
        )
        super().__init__(
            f"{self.family}.{schema.overload_name or 'default'}",
            op,
            writes=tuple(name for _, name in self.written),
            draws=draws,
            reads_state=draws or self.communicates or self.family == "from_file",
            writes_state=self.communicates
            or self.family == "_print"
            or not (self.is_aten or self.returns or self.written),
            uninitialised=self.family in _UNINITIALISED,
            imitates=self.family in _IMITATING,
            picks=self.family in _PICKING,
            saved_as=str(op) if is_saved else None,
            library="torch",
        )
        self.aliases = self._aliases()

    def _aliases(self) -> Slots:
        if self.is_view:
            return tuple(each.name for each in self.parameters if each.alias_info is not None)
        # A composite may hand back a view without saying so. Those with a rule are known not to.
        is_unknown = self.is_composite and self.name not in RULES and self.family not in RULES
        return EVERY if is_unknown or self.family in _UNDECLARED_VIEWS else ()

    def written_by(self, node: Node) -> list[Node]:
        given = dict(self._arguments(node))
        is_training = all(given.get(flag, True) for flag in _UPDATES_STATISTICS)
        updates = is_training and self.is_aten and "grad_out" not in given
        return super().written_by(node) + self._operands(node, _STATISTICS if updates else ())

    def _arguments(self, node: Node) -> Iterable[tuple[Slot, object]]:
        names = (each.name for each in self.parameters)
        return (*zip(names, node.args, strict=False), *node.kwargs.items())

    def __repr__(self) -> str:
        return str(self.op)

    def is_autocast(self, device_type: str) -> bool:
        """Whether autocast has already acted when the mode sees this operator. If not, it acts on
        the operators of the decomposition."""
        if device_type not in self._is_autocast:
            self._is_autocast[device_type] = device_type not in private.AUTOCAST_DEVICES or (
                private.has_kernel(self.op, private.autocast_key(device_type))
            )
        return self._is_autocast[device_type]

    def by_name(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Any]:
        return {each.name: x for each, x in zip(self.parameters, args, strict=False)} | {**kwargs}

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


def operator_of(op: private.Overload) -> Operator:
    found = _operators.get(id(op))
    if found is None:
        found = _operators[id(op)] = Operator(op)
    return found


operation_for.register(private.Overload, operator_of)


def aten_operator(name: str) -> Any:
    """`aten_operator("add.Tensor")`."""
    family, _, overload = name.partition(".")
    return getattr(getattr(aten, family), overload or "default")
