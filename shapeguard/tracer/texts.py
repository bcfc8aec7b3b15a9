"""Refuses programs that rely on the text of a symbolic value, which is a name and not a number."""

from __future__ import annotations

import ast
import linecache
import re
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType

from shapeguard import _C
from shapeguard.errors import UnsupportedError
from shapeguard.failures import describe_place

_ADVICE = "Format int(n), which adds a guard"
_EXTENDING_NODES = (ast.FormattedValue, ast.JoinedStr, ast.BinOp, ast.Tuple, ast.List, ast.IfExp)
_EXTENDING_CALLS = frozenset(("format", "join", "str"))
_READING_CALLS = frozenset(
    ("eval", "float", "get", "getattr", "hasattr", "hash", "int", "len", "pop", "setdefault")
)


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
    """The line of the same function that looks into the text which this instruction made."""
    line, end_line, column, end_column = next(islice(code.co_positions(), offset // 2, None))
    if line is None or end_line is None or column is None or end_column is None:
        return None
    parents = _parents("".join(linecache.getlines(code.co_filename)))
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
def _parents(source: str) -> dict[ast.AST, ast.AST]:
    """Outer nodes come first."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the file has changed since it was run
        return {}
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def _callee(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)


def _reads(parent: ast.AST, node: ast.AST) -> bool:
    if isinstance(parent, ast.Call):
        return _callee(parent) in _READING_CALLS and node in parent.args[:2]
    if isinstance(parent, ast.Subscript):
        return node is parent.slice and isinstance(parent.ctx, ast.Load)
    if isinstance(parent, ast.Compare):
        return not isinstance(parent.ops[0], (ast.Is, ast.IsNot))
    return isinstance(parent, ast.Match)


def _carriers(parents: dict[ast.AST, ast.AST], node: ast.AST) -> Iterator[ast.AST]:
    """The expressions that hold the text of `node` next."""
    parent = parents[node]
    if isinstance(parent, _EXTENDING_NODES) or _callee(parent) in _EXTENDING_CALLS:
        yield parent
    elif isinstance(parent, ast.Assign) and isinstance(name := parent.targets[0], ast.Name):
        for each in ast.walk(_enclosing(parents, node, ast.FunctionDef)):
            if isinstance(each, ast.Name) and each.id == name.id and each.lineno > parent.lineno:
                yield each


def _enclosing(parents: dict[ast.AST, ast.AST], node: ast.AST, kind: type) -> ast.AST:
    while not isinstance(node, kind) and node in parents:
        node = parents[node]
    return node
