"""What a function reads from a file is a constant for as long as the file stays as it is."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shapeguard.capture.library import Replacement
    from shapeguard.capture.session import Capture

_PATH_READERS = ("read_text", "read_bytes", "exists", "is_file", "is_dir", "stat", "iterdir")
_READERS = (
    os.path.exists,
    os.path.isfile,
    os.path.isdir,
    os.path.getsize,
    os.path.getmtime,
    os.stat,
    os.listdir,
    os.scandir,
)


def note(capture: Capture, path: object) -> None:
    if isinstance(path, (str, bytes, os.PathLike)):
        name = os.fspath(capture.exposed(path))
        capture.streams.refuse_if_unknown(os.fsdecode(name))
        if not capture.names_a_temporary(os.fsdecode(name)):
            capture.outside.query(f"the size and date of {name!r}", _stamp, name)


def _stamp(path: str) -> str:
    try:
        found = os.stat(path)
    except OSError:
        return "absent"
    return f"{found.st_size} bytes at {found.st_mtime_ns} ns"


def read(capture: Capture, real: Callable[..., object], *args: object, **kwargs: object) -> object:
    """Call a function whose first argument is the file that it reads."""
    note(capture, args[0] if args else next(iter(kwargs.values()), "."))
    return capture.call_standard(real, *args, **kwargs)


def _open(
    capture: Capture,
    real: Callable[..., object],
    file: object,
    mode: str = "r",
    *args: object,
    **kwargs: object,
) -> object:
    if "r" in mode:
        note(capture, file)
    return real(capture.exposed(file), mode, *args, **kwargs)


def _listed(capture: Capture, real: Callable[..., Any], *args: object, **kwargs: object) -> object:
    """A listing of files, which each check of the guards makes again."""
    args, kwargs = capture.plain(capture.exposed((args, kwargs)))
    found = capture.outside.query(f"{real.__name__}{args}", lambda: tuple(real(*args, **kwargs)))
    return (list if real is glob.glob else iter)(found)


REPLACEMENTS: dict[object, Replacement] = {
    **dict.fromkeys((*_READERS, *(getattr(Path, name) for name in _PATH_READERS)), read),
    **dict.fromkeys((glob.glob, glob.iglob, Path.glob, Path.rglob), _listed),
    open: _open,
    Path.open: _open,
}
