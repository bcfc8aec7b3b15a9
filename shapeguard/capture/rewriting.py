"""Rewrites a function, once for each code object, so that its statements call the hooks."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from shapeguard.capture import code_cache
from shapeguard.capture.definitions import FunctionSyntax, compiled_function, find_definition
from shapeguard.capture.expression_rewriting import (
    HOOKS,
    LOAD,
    ExpressionRewriter,
    constant,
    hook,
    nesting,
    placed,
)
from shapeguard.capture.hooks import hooks
from shapeguard.capture.scopes import Scope, names_in_target
from shapeguard.locks import ForkSafeLock
from shapeguard.ownership import Owner

_COMPOUND = (
    *(ast.If, ast.For, ast.AsyncFor, ast.While),
    *(ast.With, ast.AsyncWith, ast.Try, ast.TryStar),
)

# Early Pythons 3.11 and 3.12 raise SystemError if two threads build syntax trees at once.
_lock = ForkSafeLock()


class _Key:
    """Equal code objects may come from different files, and hashing one takes long."""

    __slots__ = ("code", "namespace")

    def __init__(self, code: CodeType, namespace: dict[str, object]) -> None:
        self.code, self.namespace = code, namespace

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.code is other.code


def rewritten(
    code: CodeType,
    namespace: dict[str, object],
    owner: Owner,
    *,
    reports_assignments: bool,
    rewriter: type[Rewriter] | None = None,
) -> CodeType | None:
    """None if its source is not to be had."""
    cls: type = rewriter or Rewriter
    with _lock.current:
        return _rewritten(_Key(code, namespace), owner, reports_assignments, cls)


def is_rewritten(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is hooks


@lru_cache(maxsize=8192)
def _rewritten(
    key: _Key, owner: Owner, reports_assignments: bool, cls: type[Rewriter]
) -> CodeType | None:
    code, namespace, key.namespace = key.code, key.namespace, {}  # the cache must not hold that
    options = tuple(owner), reports_assignments, cls.__name__
    rewrite = partial(_rewrite, code, namespace, owner, reports_assignments, cls)
    made = code_cache.cached(code, namespace.get("__spec__"), options, rewrite)
    return made and _with_hooks(made).replace(co_qualname=code.co_qualname)


def _rewrite(
    code: CodeType,
    namespace: dict[str, object],
    owner: Owner,
    reports_assignments: bool,
    cls: type[Rewriter],
) -> CodeType | None:
    if (definition := find_definition(code, namespace)) is None:
        return None
    syntax = definition.syntax
    rewriter = cls(owner, Scope(set(), set(), set(code.co_freevars)), definition.class_name)
    rewriter.has_walrus, rewriter.reports_assignments = ":=" in definition.text, reports_assignments
    try:
        rewriter.function(syntax)
        _keep_free(syntax, code.co_freevars)
        return compiled_function(code, definition.module)
    except RecursionError:  # a very long expression
        return None


def _keep_free(syntax: FunctionSyntax, names: tuple[str, ...]) -> None:
    """Mentions them in dead code, since the rewritten copy takes the original's closure as it is.

    Rewriting may have removed a name's only use, as with the `__class__` that `super` implies.
    """
    if not names:
        return
    mentions = ast.Tuple([placed(ast.Name(name, LOAD), syntax) for name in names], LOAD)
    always = constant(True, syntax)
    unused = placed(ast.IfExp(always, always, placed(mentions, syntax)), syntax)
    if isinstance(syntax, ast.Lambda):
        unused.body, syntax.body = syntax.body, unused
    else:
        syntax.body.append(_statement(unused))


def _with_hooks(code: CodeType) -> CodeType:
    """The last constant marks the code as rewritten, whether or not it calls a hook."""
    constants = [_with_hooks(each) if type(each) is CodeType else each for each in code.co_consts]
    constants = [hooks if type(each) is str and each == HOOKS else each for each in constants]
    return code.replace(co_consts=(*constants, hooks))


def only_raises(block: list[ast.stmt]) -> bool:
    """Whether the block ends in a `raise`. What comes before is taken to word the error."""
    simple = (ast.Assign, ast.AugAssign, ast.Expr)
    return (
        bool(block)
        and isinstance(block[-1], ast.Raise)
        and all(isinstance(each, simple) for each in block[:-1])
    )


def _counters(block: list[ast.stmt]) -> set[str]:
    """The text of each place that the block adds to: `a.b += 1`, or `a.b = a.b + 1`."""
    found: set[str] = set()
    for node in block:
        if type(node) is ast.AugAssign:
            found.add(ast.unparse(node.target))
        elif type(node) is ast.Assign and type(value := node.value) is ast.BinOp:
            while type(value) is ast.BinOp:
                value = value.left
            if type(value) is type(node.targets[0]) and not isinstance(value, ast.Call):
                found |= {ast.unparse(value)} & {ast.unparse(node.targets[0])}
        elif isinstance(node, _COMPOUND):
            found |= _counters([*node.body, *getattr(node, "orelse", ())])
    return found


class Rewriter(ExpressionRewriter):
    has_walrus = reports_assignments = False

    def function(self, node: FunctionSyntax) -> None:
        outer = self.scope, self.first_parameter, self.counters
        self.scope = self.scope.inside(node, has_walrus=self.has_walrus)
        positional = node.args.posonlyargs + node.args.args
        self.first_parameter = positional[0].arg if positional else None
        if isinstance(node, ast.Lambda):
            self.counters = set()
            node.body = self.expression(node.body)
        else:
            self.counters = _counters(node.body) - self.scope.local
            node.body = self.function_body(node)
        self.scope, self.first_parameter, self.counters = outer

    def function_body(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
        return self._block(node.body)

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for node in block:
            names = self._assigned_names(node) if self.reports_assignments else ()
            rewrite: Callable[[Any], ast.stmt | None] | None
            rewrite = getattr(self, f"_on_{type(node).__name__}", None)
            made.append((rewrite and rewrite(node)) or node)
            for name in names:
                value = placed(ast.Name(name, LOAD), node)
                made.append(_statement(hook("assigned", node, constant(name, node), value)))
        return made

    def _assigned_names(self, node: ast.stmt) -> list[str]:
        if not isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) or node.value is None:
            return []
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = (name for each in targets for name in names_in_target(each))
        return [name for name in names if name in self.scope.local]

    def _blocks(self, node: ast.stmt | ast.ExceptHandler | ast.match_case, *names: str) -> None:
        for name in names:
            setattr(node, name, self._block(getattr(node, name)))

    def _on_Expr(self, node: ast.Expr | ast.Return) -> None:
        node.value = node.value and self.expression(node.value)

    _on_Return = _on_Expr

    def _on_Raise(self, node: ast.Raise) -> None:
        errors = self.expressions([node.exc, node.cause])
        node.exc, node.cause = (each and hook("raised", each, each) for each in errors)

    def _on_Assert(self, node: ast.Assert) -> None:
        node.test = self.test(node.test, True)
        node.msg = node.msg and self.expression(node.msg)

    def _on_Assign(self, node: ast.Assign) -> None:
        shape = next(filter(None, map(nesting, node.targets)), None)
        is_written_out = type(node.value) is ast.Tuple and type(shape) is tuple and not any(shape)
        node.value = self.expression(node.value)
        if shape and not is_written_out:
            # With `a = b, c = value`, the first target must get the value itself.
            name = "unpack" if len(node.targets) == 1 else "operand"
            extra = [constant(shape, node)] if name == "unpack" else []
            node.value = hook(name, node.value, node.value, *extra)
        node.targets = list(map(self.target, node.targets))

    def _on_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt | None:
        if node.value is None:
            return None
        if self.scope.members:  # a class keeps its annotations
            node.value = self.expression(node.value)
            return None
        assignment: ast.Assign = placed(ast.Assign([node.target], node.value), node)
        self._on_Assign(assignment)
        return assignment

    def _on_AugAssign(self, node: ast.AugAssign) -> ast.stmt | None:
        name = constant(f"In{type(node.op).__name__}", node)
        place, value = self.place(node.target), self.expression(node.value)
        if place is not None:
            update = hook("update", node, hook("current", node, *place), name, value)
            return _statement(update)
        if not isinstance(node.target, ast.Name):
            node.value = value
            return None
        now = self.expression(placed(ast.Name(node.target.id, LOAD), node))
        return placed(ast.Assign([node.target], hook("binary", node, name, now, value)), node)

    def _on_Delete(self, node: ast.Delete) -> None:
        node.targets = list(map(self.target, node.targets))

    def _on_If(self, node: ast.If) -> None:
        passes = False if only_raises(node.body) else only_raises(node.orelse) or None
        node.test = self.test(node.test, passes)
        self._blocks(node, "body", "orelse")

    def _on_While(self, node: ast.While) -> None:
        node.test = hook("repeating", node.test, self.test(node.test))
        self._blocks(node, "body", "orelse")

    def _on_For(self, node: ast.For | ast.AsyncFor) -> None:
        if isinstance(node, ast.For):
            node.iter = self.iterable(node.iter, node.target)
        node.target = self.target(node.target)
        self._blocks(node, "body", "orelse")

    def _on_With(self, node: ast.With | ast.AsyncWith) -> None:
        for each in node.items:
            each.context_expr = self.expression(each.context_expr)
            if isinstance(node, ast.With):
                each.context_expr = hook("context", each.context_expr, each.context_expr)
            each.optional_vars = each.optional_vars and self.target(each.optional_vars)
        self._blocks(node, "body")

    _on_AsyncFor, _on_AsyncWith = _on_For, _on_With

    def _on_Try(self, node: ast.Try | ast.TryStar) -> None:
        for each in node.handlers:
            each.type = each.type and hook("catches", each.type, self.expression(each.type))
            self._blocks(each, "body")
        self._blocks(node, "body", "orelse", "finalbody")

    _on_TryStar = _on_Try

    def _on_Match(self, node: ast.Match) -> None:
        """A pattern cannot call a hook, so the names in it are read beforehand."""
        patterns = [each for case in node.cases for each in ast.walk(case.pattern)]
        named = [each.value for each in patterns if isinstance(each, ast.MatchValue)]
        named += [each.cls for each in patterns if isinstance(each, ast.MatchClass)]
        decides = any(isinstance(each, ast.MatchSingleton) for each in patterns)
        values = self.expressions([node.subject, constant(decides, node), *named])
        node.subject = hook("subject", node.subject, *values)
        for case in node.cases:
            case.guard = case.guard and self.test(case.guard)
            self._blocks(case, "body")

    def _on_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        """A module that is imported must run outside the trace. What it gives is then read."""
        reads: list[ast.stmt] = []
        if isinstance(node, ast.ImportFrom) and self.owner.has_state:
            where = constant("." * node.level + (node.module or ""), node)
            for each in node.names:
                target = self.target(placed(ast.Name(each.asname or each.name, ast.Store()), node))
                value = hook("imported", node, where, constant(each.name, node))
                reads.append(placed(ast.Assign([target], value), node))
        outside = ast.With([ast.withitem(hook("suspended", node), None)], [node])
        return placed(ast.If(constant(True, node), [placed(outside, node), *reads], []), node)

    _on_ImportFrom = _on_Import

    def _on_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        node.decorator_list = list(map(self.callee, node.decorator_list))
        self.defaults(node.args)
        self.function(node)

    _on_AsyncFunctionDef = _on_FunctionDef

    def _on_ClassDef(self, node: ast.ClassDef) -> None:
        node.bases = self.expressions(node.bases)
        for each in node.keywords:
            each.value = self.expression(each.value)
        node.decorator_list = list(map(self.callee, node.decorator_list))
        node.decorator_list.append(hook("defining", node, constant(node.name, node)))
        outer = self.scope, self.class_name
        self.scope, self.class_name = self.scope.of_class(node), node.name
        self._blocks(node, "body")
        self.scope, self.class_name = outer


def _statement(value: ast.expr) -> ast.stmt:
    return placed(ast.Expr(value), value)
