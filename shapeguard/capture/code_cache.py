"""Keeps rewritten code for later processes, in a file beside its module's own bytecode.

An entry serves only the very code that it was made from. A file that is stale, damaged or cannot
be written costs time and nothing else.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Callable, Hashable
from functools import lru_cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import source_hash
from pathlib import Path
from types import CodeType


def _version_of(path: str, status: os.stat_result) -> tuple[str, int, int]:
    """The stamp of a source file by which Python tells whether its bytecode is stale."""
    return path, status.st_mtime_ns, status.st_size


def _rewriter_version() -> bytes:
    """Any change to this package or to Python may change the rewritten code."""
    files: list[object] = [sys.version, sys.flags.optimize]
    for folder, folders, names in os.walk(Path(__file__).parents[1]):
        folders[:] = sorted({*folders} - {"__pycache__"})
        for name in sorted(names):
            with contextlib.suppress(OSError):
                files.append(_version_of(path := os.path.join(folder, name), os.stat(path)))
    return source_hash(ascii(files).encode())


_REWRITER = _rewriter_version()


def path_beside(bytecode: str) -> str:
    return f"{bytecode.removesuffix('.pyc')}.shapeguard.pyc"


class _File:
    """A digest of the versions and of the rest, then the entries of one module."""

    def __init__(self, source: str, path: str) -> None:
        status, self._loader = os.stat(source), SourceFileLoader("", source)
        self._path, self._mode = path, status.st_mode
        self._versions = _REWRITER + ascii(_version_of(source, status)).encode()
        # The original and the rewritten code, marshalled apart so that each is loaded when needed.
        self.entries: dict[Hashable, bytes] = {}
        with contextlib.suppress(OSError):
            data = self._loader.get_data(path)
            if data == self._sealed(entries := data[len(_REWRITER) :]):
                self.entries = marshal.loads(entries)

    def _sealed(self, entries: bytes) -> bytes:
        return source_hash(self._versions + entries) + entries

    def save(self) -> None:
        """Write it as Python does bytecode: atomically, with its source's mode, ignoring errors."""
        data = self._sealed(marshal.dumps(self.entries))
        self._loader.set_data(self._path, data, _mode=self._mode | 0o200)


_unsaved: set[_File] = set()


def save() -> None:
    """Write the changed files. Called when a trace ends, as it may add many entries to one."""
    with contextlib.suppress(KeyError):  # another thread may take the last
        while True:
            _unsaved.pop().save()


@lru_cache(maxsize=256)
def _file(source: str, bytecode: str) -> _File | None:
    try:
        return _File(source, path_beside(bytecode))
    except OSError:
        return None


def cached(
    code: CodeType, spec: object, options: Hashable, rewrite: Callable[[], CodeType | None]
) -> CodeType | None:
    """What `rewrite()` gives, which may depend only on `code` and on the plain `options`.

    `spec` is that of its module. A script or a notebook cell has no bytecode, and so no entries.
    """
    is_imported = type(spec) is ModuleSpec and spec.origin == code.co_filename
    bytecode = spec.cached if is_imported else None  # type: ignore[attr-defined]
    if not bytecode or (file := _file(code.co_filename, bytecode)) is None:
        return rewrite()
    # The line table tells apart the lambdas of one line.
    key = code.co_qualname, code.co_firstlineno, code.co_linetable, options
    if key in file.entries:
        original, made = marshal.loads(file.entries[key])
        if original == code:
            return made  # type: ignore[no-any-return]
    if (made := rewrite()) is not None and not sys.dont_write_bytecode:
        file.entries[key] = marshal.dumps((code, made))
        _unsaved.add(file)
    return made  # type: ignore[no-any-return]
