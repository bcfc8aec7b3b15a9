"""Tells the requirements whose error would end the call from those that a handler may catch."""

from __future__ import annotations

import ast
import sys
from functools import lru_cache
from types import FrameType
from typing import Self, TypeAlias

from shapeguard import _C
from shapeguard.adapters.source_code import callee_name, syntax_tree
from shapeguard.ops.sizes import on_requirement
from shapeguard.ownership import owner_of

# A requirement's file, line and message. The layers of a stack share theirs.
Site: TypeAlias = tuple[str, int, str | None]

# The context managers of torch and NumPy that let every error through.
_MODES = ("no_grad", "enable_grad", "set_grad_enabled", "inference_mode", "autocast", "errstate")


class Requirements:
    """A context manager that notes the requirements which a trace meets."""

    def __init__(self) -> None:
        self._met: set[Site] = set()
        self._handled: set[Site] = set()
        self._broken: dict[Site, set[object]] = {}

    def __enter__(self) -> Self:
        self._caller = sys._getframe(1)
        self._token = on_requirement.set(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        on_requirement.reset(self._token)
        del self._caller

    def fatal(self, ending: Site | None) -> set[Site]:
        """The sites whose failure would end the call. `ending` is where the trace raised: it
        survived every other requirement that was broken."""
        survived = (
            site for site, conds in self._broken.items() if site != ending or len(conds) > 1
        )
        return (self._met - self._handled).difference(survived)

    def is_broken(self, site: Site) -> bool:
        return site in self._broken

    def _note(self, cond: object, message: str | None, holds: bool) -> None:
        code, lineno = _C.user_location()
        self._met.add(site := (code.co_filename, lineno, message))
        if not holds:
            self._broken.setdefault(site, set()).add(_C.key(cond))
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame is not self._caller:
            if frame.f_code.co_exceptiontable and _may_catch(frame):
                self._handled.add(site)
                return
            frame = frame.f_back


def _may_catch(frame: FrameType) -> bool:
    if not owner_of(dict.get(frame.f_globals, "__name__")).is_program:
        return False
    tree = syntax_tree(frame.f_code.co_filename)
    return not tree.body or frame.f_lineno in _handled_lines(tree)


@lru_cache(maxsize=32)
def _handled_lines(tree: ast.Module) -> set[int]:
    lines: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, (ast.Try, ast.TryStar, ast.With)) and _may_swallow(node):
            lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return lines


def _may_swallow(statement: ast.Try | ast.TryStar | ast.With) -> bool:
    if isinstance(statement, ast.With):
        return any(callee_name(item.context_expr) not in _MODES for item in statement.items)
    last = (node for each in statement.finalbody for node in ast.walk(each))
    jumps = ast.Return, ast.Break, ast.Continue
    return bool(statement.handlers) or any(isinstance(node, jumps) for node in last)
