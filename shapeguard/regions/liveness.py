"""Which of a function's variables may still be read after each of its statements."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from shapeguard.capture.scopes import names_in_target

Names: TypeAlias = frozenset[str]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_NONE: Names = frozenset()


class Exits(NamedTuple):
    """What is live where each way out of a statement leads."""

    after: Names = _NONE
    on_continue: Names = _NONE
    on_break: Names = _NONE
    # After a `return` or an error too, in a handler or a `finally`.
    always: Names = _NONE


def names_read(nodes: Iterable[ast.AST | None]) -> Names:
    """`x += 1` and `del x` need `x` as well."""
    found = set()
    for node in (each for root in nodes if root is not None for each in ast.walk(root)):
        if type(node) is ast.Name and type(node.ctx) is not ast.Store:
            found.add(node.id)
        elif type(node) is ast.AugAssign and type(node.target) is ast.Name:
            found.add(node.target.id)
    return frozenset(found)


def _closures(node: ast.AST) -> Iterator[ast.AST]:
    """The functions and generators in `node`, which may run later than they are made."""
    for child in ast.iter_child_nodes(node):
        is_kept = type(child) is ast.GeneratorExp and not _is_used_up(node)
        yield from (child,) if is_kept or isinstance(child, _DEFINITIONS) else _closures(child)


def _is_used_up(call: ast.AST) -> bool:
    """Whether `call` is of a builtin that is sure to use up a generator at once."""
    name = getattr(getattr(call, "func", None), "id", None)
    return name in ("sum", "min", "max", "any", "all", "list", "tuple", "sorted", "set", "dict")


class Liveness:
    def __init__(self, function: ast.FunctionDef) -> None:
        self.exits: dict[ast.stmt, Exits] = {}
        # For a loop: what a turn may read of the turn before it.
        self.carried: dict[ast.stmt, Names] = {}
        self._block(function.body, Exits(always=names_read(_closures(function))))

    def _block(self, block: list[ast.stmt], exits: Exits) -> Names:
        live = exits.after
        for node in reversed(block):
            self.exits[node] = own = exits._replace(after=live)
            live = self._before(node, own)
        return live

    def _before(self, node: ast.stmt, exits: Exits) -> Names:
        match node:
            case ast.Return() | ast.Raise():
                return names_read([node])
            case ast.Break():
                return exits.on_break
            case ast.Continue():
                return exits.on_continue
            case ast.Assign(targets):
                assigned = {name for each in targets for name in names_in_target(each)}
                return exits.after - assigned | names_read([node])
            case ast.If(test, body, orelse):
                return names_read([test]) | self._block(body, exits) | self._block(orelse, exits)
            case ast.For() | ast.While():
                return self._loop(node, exits)
            case ast.With(items, body):
                # It may swallow an error, at any point of its body.
                return names_read(items) | self._block(body, exits) | exits.after
            case ast.Try() | ast.TryStar() | ast.Match():
                return self._coarsely(node, exits)
        return exits.after | names_read([node])

    def _loop(self, node: ast.For | ast.While, exits: Exits) -> Names:
        header = names_read([node.target if isinstance(node, ast.For) else node.test])
        target = set(names_in_target(node.target)) if isinstance(node, ast.For) else set()
        self.carried[node] = self._block(node.body, Exits()) - target | header
        head = self.carried[node] | self._block(node.orelse, exits) | exits.after
        self._block(node.body, Exits(head, head, exits.after, exits.always))
        self.exits[node] = exits
        return head | names_read([getattr(node, "iter", None)])

    def _coarsely(self, node: ast.Try | ast.TryStar | ast.Match, exits: Exits) -> Names:
        """All that it reads, or that is live after it, is live throughout."""
        live = names_read([node]).union(*exits)
        parts = getattr(node, "handlers", ()) or getattr(node, "cases", ())
        blocks = [getattr(node, name, []) for name in ("body", "orelse", "finalbody")]
        for block in blocks + [each.body for each in parts]:
            self._block(block, Exits(live, live, live, live))
        return live
