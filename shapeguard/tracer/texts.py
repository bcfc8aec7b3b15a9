"""Refuses programs that rely on the text of a symbolic value, which is a name and not a number."""

from __future__ import annotations

import ast
import re
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType

from shapeguard import _C
from shapeguard.adapters.source_code import callee_name, syntax_tree
from shapeguard.errors import UnsupportedError
from shapeguard.failures import describe_place

_ADVICE = "Format int(n), which adds a guard"
_EXTENDING_NODES = (ast.FormattedValue, ast.JoinedStr, ast.BinOp, ast.Tuple, ast.List, ast.IfExp)
_EXTENDING_CALLS = frozenset(("format", "join", "str"))
_READING_CALLS = frozenset(
    (
        *("crc32", "eval", "float", "get", "getattr", "hasattr", "hash", "int", "len"),
        *("literal_eval", "loads", "md5", "ord", "pop", "setdefault", "sha1", "sha256"),
    )
)
_EXTENDING_METHODS = frozenset(
    ("center", "encode", "ljust", "lower", "replace", "rjust", "split", "strip", "upper", "zfill")
)
_READING_METHODS = frozenset(("count", "endswith", "find", "index", "isdigit", "startswith"))


def refuse_returned_text(env: _C.ShapeEnv, text: str) -> None:
    for printed in env._printed:
        if re.search(rf"{re.escape(printed)}(?!\d)", text):
            raise UnsupportedError(
                f"the result holds the text {text[:60]!r}, made from the symbolic value "
                f"{printed}. {_ADVICE}, or return n itself."
            )


def refuse_computing_with_text(env: _C.ShapeEnv) -> None:
    for code, offset in env._printed_at:
        # A library measures text only to lay it out.
        if code.co_filename.startswith(tuple(map(sysconfig.get_path, ("stdlib", "purelib")))):
            continue
        if (lineno := _reading_line(code, offset)) is not None:
            raise UnsupportedError(
                f"the text of a symbolic value is its name, so it cannot be compared, parsed or "
                f"used as a key. {_ADVICE}.\n  {describe_place(code.co_filename, lineno)}"
            )


def _reading_line(code: CodeType, offset: int) -> int | None:
    """The line of the same file that looks into the text which this instruction made."""
    line, end_line, column, end_column = next(islice(code.co_positions(), offset // 2, None))
    if line is None or end_line is None or column is None or end_column is None:
        return None
    parents = _parents(syntax_tree(code.co_filename))
    ending_there: list[ast.AST] = [
        node
        for node in parents
        if isinstance(node, ast.expr)
        and (node.end_lineno, node.end_col_offset) == (end_line, end_column)
    ]
    pending = ending_there[-1:]
    seen = set(pending)
    while pending:
        node = pending.pop()
        parent = parents[node]
        if _reads(parent, node) and not isinstance(_enclosing(parents, node, ast.stmt), ast.Assert):
            return int(getattr(parent, "lineno", line))
        pending += (onward := set(_carriers(parents, node)) - seen)
        seen |= onward
    return None


@lru_cache(maxsize=8)
def _parents(tree: ast.AST) -> dict[ast.AST, ast.AST]:
    """Outer nodes come first."""
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def _reads(parent: ast.AST, node: ast.AST) -> bool:
    if isinstance(parent, ast.Call):
        return callee_name(parent) in _READING_CALLS and node in parent.args[:2]
    if isinstance(parent, ast.Subscript):
        return node is parent.slice and isinstance(parent.ctx, ast.Load)
    if isinstance(parent, ast.Attribute):
        return parent.attr in _READING_METHODS
    if isinstance(parent, ast.Compare):
        return not isinstance(parent.ops[0], (ast.Is, ast.IsNot))
    return isinstance(parent, ast.Match)


def _carriers(parents: dict[ast.AST, ast.AST], node: ast.AST) -> Iterator[ast.AST]:
    """The expressions that hold the text of `node` next."""
    parent = parents[node]
    function = _enclosing(parents, node, ast.FunctionDef)
    if isinstance(parent, _EXTENDING_NODES) or callee_name(parent) in _EXTENDING_CALLS:
        yield parent
    elif isinstance(parent, ast.Attribute) and parent.attr in _EXTENDING_METHODS:
        yield parents[parent]
    elif isinstance(parent, ast.Subscript) and node is parent.value:
        yield parent
    elif isinstance(parent, ast.Assign):
        yield from _uses(function, ast.unparse(parent.targets[0]), parent.lineno)
    elif isinstance(parent, (ast.For, ast.comprehension)) and node is parent.iter:
        yield from _uses(function, ast.unparse(parent.target), 0)
    elif isinstance(parent, ast.Return) and isinstance(function, ast.FunctionDef):
        yield from (each for each in parents if callee_name(each) == function.name)
    elif isinstance(call := parents[parent] if type(parent) is ast.keyword else parent, ast.Call):
        for each in parents:
            if isinstance(each, ast.FunctionDef) and each.name == callee_name(call):
                yield from _uses(each, _parameter(each, call, node), 0)


def _parameter(function: ast.FunctionDef, call: ast.Call, argument: ast.AST) -> str | None:
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    positional = zip(call.args, names[names[:1] in (["self"], ["cls"]) :], strict=False)
    given = [*positional, *((each.value, each.arg) for each in call.keywords)]
    return next((name for value, name in given if value is argument), None)


def _uses(scope: ast.AST, variable: str | None, after_line: int) -> Iterator[ast.AST]:
    for each in ast.walk(scope):
        is_later = isinstance(each, (ast.Name, ast.Attribute)) and each.lineno > after_line
        if is_later and ast.unparse(each) == variable:
            yield each


def _enclosing(parents: dict[ast.AST, ast.AST], node: ast.AST, kind: type) -> ast.AST:
    while not isinstance(node, kind) and node in parents:
        node = parents[node]
    return node
