"""Keeps side effects out of a region, since the trace runs code there that eager might not run."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from shapeguard.graph.recorder import unsupported
from shapeguard.ownership import ARRAYS, OUTPUT, owner_of, package_of

# NumPy wraps its functions in a class of its own.
_FUNCTIONS = (FunctionType, MethodType, BuiltinMethodType, type(np.save))
_LOGGING = ("debug", "info", "warning", "error", "exception", "critical", "log")
_MESSAGES = (print, warnings.warn, *(getattr(logging, name) for name in _LOGGING))
_WRITING = ("write", "writelines", "flush")
_SYSTEM = (
    *("os", "posix", "nt", "shutil", "subprocess", "pathlib", "tempfile", "signal", "_signal"),
    *("socket", "_socket", "ssl", "urllib", "http", "smtplib", "ftplib", "webbrowser"),
    *("sqlite3", "_sqlite3", "shelve", "zipfile", "tarfile", "gzip"),
)
_ASKING = ("get", "is_", "exists", "stat", "fspath", "cpu_count", "__")


def _left_out(*args: object, **kwargs: object) -> None:
    return None


def replacement_in_region(function: Any) -> Callable[..., None] | None:
    """What a region calls in place of `function`, or None. A message is dropped, as a replay drops
    it, and other output is refused."""
    if type(function) not in _FUNCTIONS and not isinstance(function, type):
        return None
    name = getattr(function, "__name__", "")
    holder = function.__self__ if type(function) in (MethodType, BuiltinMethodType) else None
    is_method = holder is not None and type(holder) is not ModuleType
    home = type(holder).__module__ if is_method else getattr(function, "__module__", None)
    if any(function is each for each in _MESSAGES):
        return _left_out
    if isinstance(holder, logging.Logger) and name in _LOGGING:
        return _left_out
    if owner_of(home) is OUTPUT and name in _WRITING:
        return _left_out

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise unsupported(f"it calls {name}(), which must not run unless eager would run it")

    is_of_system = package_of(home) in _SYSTEM and not name.startswith(_ASKING)
    saves = owner_of(home) is ARRAYS and not is_method and name.startswith("save")
    is_builtin = any(function is each for each in (open, input, breakpoint))
    return refuse if is_of_system or saves or is_builtin else None
