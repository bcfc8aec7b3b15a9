"""The one description of each call target: what it does besides giving a result.

Each field says what a call may do, so leaving one unset promises that it does not.
A target that nobody has described, such as a user's compiled function, may do anything.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import singledispatch
from typing import Any, TypeAlias

from shapeguard.graph.graph import Node, Target, nodes_in, target_name
from shapeguard.inputs import Size

# An argument, by position or by name.
Slot: TypeAlias = int | str
Slots: TypeAlias = Container[Slot]


class _Every:
    def __contains__(self, slot: object) -> bool:
        return True


EVERY: Slots = _Every()


@dataclass(eq=False)
class Operation:
    name: str
    target: Any
    _: KW_ONLY
    # The arguments that it changes in place.
    writes: Slots = ()
    # Those whose memory the result may share, besides the ones that it writes.
    aliases: Slots = ()
    # It uses, seeds or makes a random generator.
    draws: bool = False
    # The result depends on more than its arguments' values: the global generator, a clock.
    reads_state: bool = False
    # It changes something that is not among its arguments.
    writes_state: bool = False
    # The result holds whatever was in memory, as that of `empty` does.
    uninitialised: bool = False
    # Of its first operand it reads the shape and dtype alone, as `zeros_like` does.
    imitates: bool = False
    # It selects elements of its first operand, and the result's shape ignores that one's values.
    picks: bool = False
    # The FLOPs of a call, for a product or a convolution. torch's operators use torch's registry.
    flops: Callable[[Node], Size] | None = None
    # Its name in a saved program. Without one, no file can call it.
    saved_as: str | None = None
    # The library whose saved programs may call it. None stands for all.
    library: str | None = None

    @property
    def uses_state(self) -> bool:
        """Whether a call involves more than its arguments' values, so that it cannot be folded."""
        return self.draws or self.reads_state or self.writes_state

    def written_by(self, node: Node) -> list[Node]:
        return self._operands(node, self.writes)

    def viewed_by(self, node: Node) -> list[Node]:
        return self._operands(node, self.aliases)

    def _operands(self, node: Node, slots: Slots) -> list[Node]:
        return nodes_in([value for slot, value in self._arguments(node) if slot in slots])

    def _arguments(self, node: Node) -> Iterable[tuple[Slot, object]]:
        return (*enumerate(node.args), *node.kwargs.items())


UNDESCRIBED = Operation(
    "unknown", None, writes=EVERY, aliases=EVERY, draws=True, reads_state=True, writes_state=True
)
# What a placeholder, a get_attr and the output do.
_NO_CALL = Operation("no call", None)

_by_target: dict[Hashable, Operation] = {}
_saved: dict[tuple[str | None, str], Operation] = {}


def register(operation: Operation) -> None:
    """A target may be saved under several names. The first description of it stands."""
    _by_target.setdefault(operation.target, operation)
    if operation.saved_as is not None:
        _saved[operation.library, operation.saved_as] = operation


def describe(*targets: object, saved_in: str | None = None, **traits: Any) -> None:
    """As `describe(time.time, reads_state=True)`, with the fields of `Operation`.

    With `saved_in`, a file may call each target, by that prefix and the target's own name.
    """
    for target in targets:
        name = target_name(target)
        saved_as = None if saved_in is None else saved_in + name
        register(Operation(name, target, saved_as=saved_as, **traits))


@singledispatch
def operation_for(target: object) -> Operation:
    """A class of targets that describe themselves, as torch's operators do, registers here."""
    try:
        return _by_target.get(target, UNDESCRIBED)
    except TypeError:  # a user's callable need not be hashable
        return UNDESCRIBED


def operation_of(node: Node) -> Operation:
    return operation_for(node.target) if node.op.startswith("call") else _NO_CALL


def written(node: Node) -> list[Node]:
    """The operands that the node may change."""
    return operation_of(node).written_by(node)


def aliased(node: Node) -> list[Node]:
    """The operands whose memory the node's result may share."""
    operation = operation_of(node)
    return operation.viewed_by(node) + operation.written_by(node)


def with_bases(nodes: Iterable[Node]) -> set[Node]:
    """The nodes, and every node whose memory one of them may share by a chain of views."""
    found, pending = set[Node](), list(nodes)
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += aliased(each)
    return found


def has_effects(node: Node) -> bool:
    """Whether leaving the node out could change more than its own result."""
    operation = operation_of(node)
    return operation.draws or operation.writes_state or bool(operation.written_by(node))


def saved_name(target: object, library: str | None) -> str | None:
    """The name by which a saved program of `library` calls it. None means a shared name."""
    operation = operation_for(target)
    return operation.saved_as if operation.library == library else None


def saved_target(name: str, library: str | None) -> Target | None:
    """The inverse of `saved_name`, for the targets that were registered one by one."""
    operation = _saved.get((library, name))
    return None if operation is None else operation.target
