"""How one node reads as Python. Only numbers, `repr` of strings and our own names become code;
every other constant is passed through the function's globals."""

from __future__ import annotations

import builtins
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shapeguard import _C
from shapeguard.graph import control, primitives
from shapeguard.graph.graph import Node, target_name
from shapeguard.graph.naming import Namer
from shapeguard.inputs import Source, entry_of, is_plain_name, member_of

Speller: TypeAlias = Callable[[object], tuple[str, Callable[..., object]] | None]

# By id, since a target need not be hashable. These need parentheses as operands.
_OPERATIONS = {
    id(operator.add): "{} + {}",
    id(operator.sub): "{} - {}",
    id(operator.mul): "{} * {}",
    id(operator.truediv): "{} / {}",
    id(operator.floordiv): "{} // {}",
    id(operator.mod): "{} % {}",
    id(operator.pow): "{} ** {}",
    id(operator.matmul): "{} @ {}",
    id(operator.lshift): "{} << {}",
    id(operator.rshift): "{} >> {}",
    id(operator.and_): "{} & {}",
    id(operator.or_): "{} | {}",
    id(operator.xor): "{} ^ {}",
    id(operator.eq): "{} == {}",
    id(operator.ne): "{} != {}",
    id(operator.lt): "{} < {}",
    id(operator.le): "{} <= {}",
    id(operator.gt): "{} > {}",
    id(operator.ge): "{} >= {}",
    id(operator.neg): "-{}",
    id(operator.pos): "+{}",
    id(operator.invert): "~{}",
    id(operator.not_): "not {}",
}
_READS = {
    id(primitives.size): "{}.shape[{}]",
    id(primitives.byte_stride): "{}.strides[{}]",
    id(primitives.element_stride): "{}.stride({})",
    id(primitives.storage_offset): "{}.storage_offset()",
}
_MODULES = {"np": np, "math": math, "operator": operator}


class Kind(IntEnum):
    PRIMARY = 0
    # It needs parentheses as an operand.
    OPERATION = 1
    STATEMENT = 2
    # A statement that evaluates all but its first operand only on failure.
    CHECK = 3


class Place(IntEnum):
    """The role of an argument in the text, which decides how it is written."""

    VALUE = 0
    OPERAND = 1
    RECEIVER = 2
    INDEX = 3
    # This argument, all later ones and the keywords, as a call lists them.
    ARGUMENTS = 4


class Form(NamedTuple):
    # Text, or an argument's place and position.
    parts: tuple[str | tuple[Place, int], ...]
    kind: Kind = Kind.PRIMARY
    # It serves every node with the same op and target.
    is_shared: bool = True
    # It begins a line, so its operands have names and all dead values are deleted before it.
    begins_line: bool = False


class Passing(Enum):
    """How an operand reaches an operator. The last two leave it with no other holder."""

    HELD = "{}"
    GIVEN_UP = "({}, {} := None)[0]"
    COPIED = "{}.copy('K')"


@dataclass(frozen=True)
class Handover:
    """The target of a substitute for an operator. Arguments after the second are only kept alive.

    `within` calls its first argument with the others, in some setting.
    """

    function: Callable[..., object]
    left: Passing
    right: Passing
    within: Callable[..., object] | None

    def __call__(self, left: object, right: object, *kept: object) -> object:
        return (self.within or operator.call)(self.function, left, right)


def _with_operands(template: str, kind: Kind, positions: Iterable[int] = (0, 1)) -> Form:
    first, *rest = template.split("{}")
    pairs = zip(positions, rest, strict=False)
    parts = (part for at, text in pairs for part in ((Place.OPERAND, at), text))
    return Form((first, *parts), kind)


_ELEMENT = (Place.OPERAND, 0), "[", (Place.INDEX, 1), "]"
_FORMS = {
    **{key: _with_operands(text, Kind.OPERATION) for key, text in _OPERATIONS.items()},
    **{key: _with_operands(text, Kind.PRIMARY) for key, text in _READS.items()},
    id(operator.getitem): Form(_ELEMENT),
    id(operator.setitem): Form((*_ELEMENT, " = ", (Place.VALUE, 2)), Kind.STATEMENT),
    id(control.append): Form(((Place.OPERAND, 0), ".append(", (Place.VALUE, 1), ")")),
}


class Spelling(_C.Emitter):
    """Tells the emitter how things are spelled, and gathers the globals that the text needs."""

    def __init__(
        self,
        nodes: Iterable[Node],
        namer: Namer,
        speller: Speller,
        substitutes: Mapping[Node, Node],
    ) -> None:
        super().__init__(tuple(nodes), dict(substitutes), operator.setitem)
        self.globals: dict[str, object] = dict(_MODULES)
        self._namer = namer
        self._speller = speller
        self._held: dict[int, str] = {}
        self._functions: dict[int, str] = {}

    def _spell_form(self, node: Node) -> Form:
        target = node.target
        if node.op == "output":
            return Form(("return ", (Place.VALUE, 0)), Kind.STATEMENT)
        if node.op == "get_attr":
            return Form((self._source(node.meta["source"]),), is_shared=False)
        if node.op == "call_method":
            return Form((*_member(target_name(target)), "(", (Place.ARGUMENTS, 1), ")"))
        if target is getattr and len(node.args) == 2:
            return Form(_member(node.args[1]), is_shared=False)
        if target is list:
            is_display = len(node.args) == 1 and type(node.args[0]) is list
            call = "list(", (Place.ARGUMENTS, 0), ")"
            return Form(((Place.VALUE, 0),) if is_display else call, is_shared=False)
        if target is primitives.runtime_assert:
            failure = (Place.VALUE, 1), ".fail(", (Place.ARGUMENTS, 2), ")"
            return Form(("if not ", (Place.OPERAND, 0), ": ", *failure), Kind.CHECK)
        if type(target) is Handover:
            return self._spell_handover(target)
        if (form := _FORMS.get(id(target))) is not None:
            return form
        return Form((self._function(target), "(", (Place.ARGUMENTS, 0), ")"))

    def _spell_handover(self, target: Handover) -> Form:
        template, kind = _OPERATIONS[id(target.function)], Kind.OPERATION
        if target.within is not None:  # as arguments, the operands would be held again
            applied = template.format("pair.pop(0)", "pair.pop()")
            template = f"{self._function(target.within)}(lambda pair: {applied}, [{{}}, {{}}])"
            kind = Kind.PRIMARY
        left, right = target.left.value, target.right.value
        positions = [0] * left.count("{}") + [1] * right.count("{}")
        form = _with_operands(template.format(left, right), kind, positions)
        return form._replace(begins_line=True)

    def _spell_constant(self, value: Any) -> str:
        """Anything but a node, a tuple, a list, a string or a small number."""
        kind = type(value)
        if kind is int and value.bit_length() < 1000:
            return repr(value)
        if kind is dict:
            pairs = (f"{self._value(key)}: {self._value(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind is slice:
            return f"slice({self.values((value.start, value.stop, value.step))})"
        if value is Ellipsis:
            return "..."
        label = "assertion" if kind is primitives.Assertion else kind.__name__
        if isinstance(value, (type, np.dtype)) or label == "dtype":
            label = getattr(value, "__name__", None) or str(value)
        return self._hold(value, label)

    @staticmethod
    @lru_cache(maxsize=1024)
    def _spell_keyword(key: str) -> str:
        """The text before a keyword's value: `key=`, or `**{key: `, which the emitter closes."""
        return f"{key}=" if is_plain_name(key) else f"**{{{key!r}: "

    @staticmethod
    @lru_cache(maxsize=1024)
    def _spell_place(location: tuple[str, int]) -> str:
        filename, line = location
        return f"  # {ascii(os.path.basename(filename))[1:-1]}:{line:d}"

    @staticmethod
    def _spell_check(node: Node) -> str:
        return f"  # {node.args[1].condition!a}"

    def _value(self, value: object) -> str:
        return self.values((value,))

    def _source(self, source: Source) -> str:
        if source.parent is None:
            return self._hold(source.key, f"held_{source.text}") + "()" * (source.kind == "call")
        holder = self._source(source.parent)
        in_plain_dict = source.parent.kind == "vars" or type(source.parent.key) is dict
        if source.kind == "item" or (source.kind == "entry" and in_plain_dict):
            return f"{holder}[{self._value(source.key)}]"
        if source.kind == "vars":
            return f"vars({holder})"
        if source.kind == "apply":
            return f"{self._function(source.key)}({holder})"
        if source.kind in ("entry", "member"):
            read = entry_of if source.kind == "entry" else member_of
            return f"{self._function(read)}({holder}, {self._value(source.key)})"
        return f"getattr({holder}, {source.key!r})"

    def _function(self, target: object) -> str:
        if id(target) not in self._functions:
            self._functions[id(target)] = self._spell_function(target)
        return self._functions[id(target)]

    def _spell_function(self, target: object) -> str:
        name = target_name(target)
        text, callee = self._speller(target) or (name, target)
        if getattr(builtins, name, None) is target:
            return name
        for candidate in (text, f"math.{name}", f"operator.{name}"):
            root, *path = candidate.split(".")
            found = reduce(
                lambda holder, part: getattr(holder, part, None), path, _MODULES.get(root)
            )
            if found == callee and all(map(is_plain_name, path)):
                return candidate
        return self._hold(callee, text)

    def _hold(self, value: object, label: str) -> str:
        if id(value) not in self._held:
            self._held[id(value)] = name = self._namer.fresh(label)
            self.globals[name] = value
        return self._held[id(value)]


def _member(name: str) -> tuple[str | tuple[Place, int], ...]:
    """The parts that read the attribute `name` of the first argument."""
    if is_plain_name(name):
        return (Place.RECEIVER, 0), f".{name}"
    return "getattr(", (Place.VALUE, 0), f", {name!r})"
