"""Imports a user's file, and finds in it the functions that its source shows."""

from __future__ import annotations

import ast
import builtins
import importlib
import importlib.util
import inspect
import sys
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from shapeguard.project.aliases import parse
from shapeguard.project.files import module_name


class Unbuildable(Exception):
    """A function cannot be called. The message says why, and what would mend that."""


@cache
def import_file(file: Path) -> ModuleType:
    name = module_name(file)
    found = sys.modules.get(name.partition(".")[0])
    if "." in name or file.name == "__init__.py" or found is None:
        module = importlib.import_module(name)
        found = module
    if Path(getattr(found, "__file__", None) or "").resolve() == file.resolve():
        return found
    # Another module has its name, as for a user's `random.py`, so it is loaded by its path.
    spec = importlib.util.spec_from_file_location(f"_checked_{name.replace('.', '_')}", file)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def error_text(error: BaseException) -> str:
    lines = (line.strip() for line in f"{type(error).__name__}: {error}".splitlines())
    return next(lines).removesuffix(":")[:300]


def lines_in(error: BaseException, file: Path) -> list[int]:
    """The lines of `file` that the error came through, outermost first."""
    frames = traceback.walk_tb(error.__traceback__)
    return [line for frame, line in frames if Path(frame.f_code.co_filename) == file]


@cache
def typing_names(module: ModuleType) -> dict[str, object]:
    """What it imports only under `if TYPE_CHECKING:`, which its quoted annotations may need."""
    names = dict(vars(module))
    file = getattr(module, "__file__", None) or ""
    for node in parse(Path(file).read_bytes()).body if file.endswith(".py") else ():
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            for statement in node.body:
                with suppress(Exception):  # such as a module that exists only as a stub
                    exec(compile(ast.Module([statement], []), file, "exec"), names)
    return {name: value for name, value in names.items() if name not in vars(module)}


def find(module: ModuleType, name: str) -> tuple[type | None, Any]:
    """The class that holds the function, if one does, and the function as it stands there."""
    if "<locals>" in name:
        raise Unbuildable("it is defined inside a function. Move it out, to have it checked")
    holder: Any = None
    value: Any = module
    for part in name.split("."):
        if isinstance(value, type) and part.startswith("__") and not part.endswith("__"):
            part = f"_{value.__name__.lstrip('_')}{part}"
        holder, value = value, inspect.getattr_static(value, part, None)
    if value is None:
        raise Unbuildable("importing its file does not define it")
    return holder if isinstance(holder, type) else None, value


def evaluate(expression: str, module: ModuleType) -> Any:
    """Evaluates it among the module's globals. Any other name is a package to import."""
    names = dict(vars(module))
    try:
        code = compile(expression, "<value>", "eval")
        for node in ast.walk(ast.parse(expression)):
            if isinstance(node, ast.Name) and node.id not in names | vars(builtins):
                with suppress(ModuleNotFoundError):
                    names[node.id] = importlib.import_module(node.id)
        return eval(code, names)
    except Exception as error:
        raise Unbuildable(f"the value {expression} raises {error_text(error)}") from None
