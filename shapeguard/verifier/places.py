"""The user's source lines, as a report quotes them."""

from __future__ import annotations

import ast
import os
import re
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from shapeguard.adapters.source_code import syntax_tree
from shapeguard.failures import describe_place
from shapeguard.ownership import caller_of, is_installed, owner_of
from shapeguard.tracer.calls import is_module

_MAX_ERROR_LINES = 4
_MAX_ERROR_WIDTH = 500


def short_place(filename: str, lineno: int) -> str:
    """`model.py:41  x = f(x)`."""
    place = describe_place(filename, lineno)
    return (
        os.path.basename(filename) + place[len(filename) :] if place.startswith(filename) else place
    )


def argument_name(source_text: str) -> str:
    """`batch['x']` for `L['batch']['x']`."""
    return re.sub(r"^L\['(\w+)'\]", r"\1", source_text)


def place_of(error: BaseException | None) -> str | None:
    """The innermost line of the user's that raised it, if there is one."""
    frames = _frames(error)
    return short_place(frames[0][0].f_code.co_filename, frames[0][1]) if frames else None


def is_in_a_library(error: BaseException) -> bool:
    return any(is_installed(frame.f_code.co_filename) for frame, _ in _frames(error)[:1])


def _frames(error: BaseException | None) -> list[tuple[FrameType, int]]:
    """The frames of the user's program that the error came through, innermost first."""
    frames = traceback.walk_tb(None if error is None else error.__traceback__)
    return [x for x in frames if _is_programs(x[0])][::-1]


def _is_programs(frame: FrameType) -> bool:
    return owner_of(dict.get(frame.f_globals, "__name__")).is_program


def is_same_error(first: BaseException, second: BaseException) -> bool:
    return type(first) is type(second) and place_of(first) == place_of(second)


def is_raised_on_purpose(error: BaseException) -> bool:
    """By a `raise` or an `assert` in the user's code."""
    *_, (frame, lineno) = traceback.walk_tb(error.__traceback__)
    nodes = nodes_at(frame.f_code.co_filename, lineno)
    return _is_programs(frame) and any(isinstance(node, (ast.Raise, ast.Assert)) for node in nodes)


def nodes_at(filename: str, lineno: int) -> Iterator[ast.AST]:
    """The syntax that spans this line, from the outermost."""
    pending: list[ast.AST] = [syntax_tree(filename)]
    for node in pending:
        if getattr(node, "lineno", lineno) <= lineno <= getattr(node, "end_lineno", lineno):
            yield node
            pending += ast.iter_child_nodes(node)


def came_through(error: BaseException, filename: str, lineno: int) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any((frame.f_code.co_filename, line) == (filename, lineno) for frame, line in frames)


def _layer_of(error: BaseException) -> str | None:
    """`1.0 (Conv2d)`, if the error arose in a module that none of the program's lines called."""
    modules: list[Any] = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if _is_programs(frame):
            modules = []
        elif is_module(owner := frame.f_locals.get("self")) and not any(
            x is owner for x in modules
        ):
            modules.append(owner)
    if len(modules) < 2:
        return None
    names = (name for name, each in modules[0].named_modules() if each is modules[-1])
    return next((f"{name} ({type(modules[-1]).__name__})" for name in names), None)


def error_lines(error: BaseException) -> list[str]:
    """The start of its message. One line is too few: einops gives the cause on its third."""
    lines = f"{type(error).__name__}: {error}".removesuffix(": ").splitlines()
    return [line.strip()[:_MAX_ERROR_WIDTH] for line in lines if line.strip()][:_MAX_ERROR_LINES]


def describe_error(error: BaseException, place: str | None = None) -> list[str]:
    """Its place, then the start of its message, indented."""
    lines = error_lines(error)
    place = place_of(error) or place
    if place is not None and not any(line.endswith(place) for line in lines):
        lines.insert(0, place)
    if (layer := _layer_of(error)) is not None:
        lines.append(f"in layer {layer}")
    caller = caller_of(_frames(error))
    if caller and not any(line.endswith(short_place(*caller)) for line in lines):
        lines.append(f"called from {short_place(*caller)}")
    return [f"  {line}" for line in lines]
