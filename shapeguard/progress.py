"""One line of progress for a long run, on a terminal or in a notebook."""

from __future__ import annotations

import shutil
import sys
import time
from typing import Self

QUIET_SECONDS = 1.0


class Progress:
    def __init__(self, name: str) -> None:
        self._name = name
        self._stream = sys.stderr
        in_notebook = type(self._stream).__module__.startswith("ipykernel")
        self._watched = in_notebook or (self._stream is not None and self._stream.isatty())
        self._due = time.monotonic() + QUIET_SECONDS
        self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            self._write("")

    def show(self, text: str) -> None:
        if self._watched and time.monotonic() >= self._due:
            self._due = time.monotonic() + QUIET_SECONDS / 10
            self._write(f"{self._name}: {text}"[: shutil.get_terminal_size().columns - 1])

    def _write(self, line: str) -> None:
        self._stream.write(f"\r{line.ljust(self._width)}" + ("" if line else "\r"))
        self._stream.flush()
        self._width = len(line)
