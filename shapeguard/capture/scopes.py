"""Which scope a name in a function's syntax belongs to."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from shapeguard.capture.definitions import FunctionSyntax

Binding: TypeAlias = Literal["local", "member", "cell", "global"]
_BLOCKS = frozenset(("body", "orelse", "finalbody", "handlers", "cases"))
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Scope(NamedTuple):
    local: set[str]
    declared_global: set[str]
    # The names that a function around this one binds.
    enclosing: set[str]
    # What the body of a class binds. No scope inside it sees these.
    members: frozenset[str] = frozenset()

    def binding(self, name: str) -> Binding:
        if name in self.local:
            return "local"
        if name in self.members:
            return "member"
        return "cell" if name in self.enclosing and name not in self.declared_global else "global"

    def with_targets(self, targets: Iterable[ast.expr]) -> Scope:
        """The scope of a comprehension: this one, with the loop's targets as locals too."""
        local = self.local.union(*map(names_in_target, targets))
        return Scope(local, self.declared_global, self.enclosing)

    def of_class(self, definition: ast.ClassDef) -> Scope:
        bound = {"__module__", "__qualname__", *_walrus_targets(definition)}
        declared_global: set[str] = set()
        shared: set[str] = set()
        _scan(definition.body, bound, declared_global, shared)
        enclosing = (self.enclosing - self.declared_global) | self.local | {"__class__"}
        enclosing.update(each.name for each in getattr(definition, "type_params", ()))
        return Scope(set(), declared_global, enclosing, frozenset(bound - declared_global - shared))

    def inside(self, function: FunctionSyntax, *, has_walrus: bool) -> Scope:
        given = function.args
        parameters = *given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg
        bound = {each.arg for each in parameters if each is not None}
        bound.update(each.name for each in getattr(function, "type_params", ()))
        declared_global: set[str] = set()
        shared: set[str] = set()
        if not isinstance(function, ast.Lambda):
            _scan(function.body, bound, declared_global, shared)
        if has_walrus:
            bound.update(_walrus_targets(function))
        enclosing = (self.enclosing - self.declared_global) | self.local
        return Scope(bound - declared_global - shared, declared_global, enclosing)


def names_in_target(target: ast.expr | None) -> list[str]:
    if type(target) is ast.Name:
        return [target.id]
    if type(target) is ast.Starred:
        return names_in_target(target.value)
    return [name for each in getattr(target, "elts", ()) for name in names_in_target(each)]


def _scan(block: Iterable[ast.AST], bound: set[str], globals_: set[str], shared: set[str]) -> None:
    """Statements alone bind names, so there is no need to walk the expressions."""
    for node in block:
        if isinstance(node, (ast.Assign, ast.Delete)):
            bound.update(*map(names_in_target, node.targets))
        elif isinstance(node, (ast.Expr, ast.Return, ast.Raise)):
            pass
        elif isinstance(node, _DEFINITIONS):
            bound.add(node.name)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            bound.update(each.asname or each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            (globals_ if isinstance(node, ast.Global) else shared).update(node.names)
        else:
            bound.update(_bound_in_header(node))
            for name in _BLOCKS.intersection(node._fields):
                _scan(getattr(node, name), bound, globals_, shared)


def _bound_in_header(node: ast.AST) -> list[str]:
    if isinstance(node, (ast.With, ast.AsyncWith)):
        return [name for each in node.items for name in names_in_target(each.optional_vars)]
    if isinstance(node, ast.ExceptHandler):
        return [node.name] if node.name else []
    if isinstance(node, ast.match_case):
        patterns = ast.walk(node.pattern)
        names = (getattr(each, "name", None) or getattr(each, "rest", None) for each in patterns)
        return list(filter(None, names))
    return names_in_target(getattr(node, "target", None) or getattr(node, "name", None))


def _walrus_targets(scope: ast.AST) -> list[str]:
    found = []
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.NamedExpr):
            found.append(node.target.id)
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            found += _walrus_targets(node)
    return found


def names_bound(block: list[ast.stmt], *, has_walrus: bool) -> set[str]:
    bound: set[str] = set()
    _scan(block, bound, set(), set())
    return bound.union(*map(_walrus_targets, block if has_walrus else ()))
