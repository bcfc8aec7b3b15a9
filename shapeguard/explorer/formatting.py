"""Finds a size that was specialised only to format an error message, which would give each size a
path of its own."""

from __future__ import annotations

import ast
import traceback
from functools import lru_cache
from itertools import takewhile
from typing import Any

from shapeguard import _C
from shapeguard.adapters.source_code import syntax_tree

_SIGNS = {ast.Eq, ast.Lt, ast.LtE, ast.Gt, ast.GtE}


def only_formats_error(error: Exception, cond: Any, guard: _C.Guard) -> bool:
    """Whether `error` would have come even if `cond`, the last step before it, were false."""
    *_, (frame, lineno) = traceback.walk_tb(error.__traceback__)
    op, *operands = _C.structure(cond)
    if op != "eq" or guard.filename != frame.f_code.co_filename:
        return False
    for first, statement in _failing_statements(syntax_tree(guard.filename)):
        last = statement.end_lineno or statement.lineno
        if statement.lineno <= lineno <= last and first <= guard.lineno <= last:
            # An assert's test is on the same line, but it fixes no size when it fails.
            return isinstance(statement, ast.Raise) or (
                _C.structure(operands[0])[0] != "mod" and str(operands[1]) in str(error)
            )
    return False


@lru_cache(maxsize=16)
def _failing_statements(tree: ast.Module) -> list[tuple[int, ast.stmt]]:
    """Each `raise` and plain `assert`, with the first line from which it is bound to be reached."""
    found: list[tuple[int, ast.stmt]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and _is_plain_test(node.test) and node.msg:
            found.append((node.lineno, node))
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list) and block and isinstance(block[-1], ast.Raise):
                run = [block[-1], *takewhile(_is_assignment, reversed(block[:-1]))]
                test = getattr(node, "test", None)
                if test is None or test.end_lineno < run[-1].lineno:
                    found.append((run[-1].lineno, block[-1]))
    return found


def _is_assignment(statement: ast.stmt) -> bool:
    return isinstance(statement, (ast.Assign, ast.AugAssign))


def _is_plain_test(test: ast.expr) -> bool:
    """Comparisons other than `!=`, of values that are read and computed with no call of `int`."""
    parts = test.values if isinstance(test, ast.BoolOp) else [test]
    calls = (ast.unparse(each.func) for each in ast.walk(test) if isinstance(each, ast.Call))
    return (
        all(isinstance(each, ast.Compare) and set(map(type, each.ops)) <= _SIGNS for each in parts)
        and all(name == "len" or name.endswith((".size", ".numel", ".dim")) for name in calls)
        and all(
            isinstance(each.slice, (ast.Constant, ast.UnaryOp))
            for each in ast.walk(test)
            if isinstance(each, ast.Subscript)
        )
    )
