"""The one way in which a trace sees Python.

Each function that the trace calls is compiled again from its source, with calls of hooks in place
of whatever reaches outside its frame. No class or builtin is patched, so other threads have nothing
to see. The one change to a module is the relay that `streams` puts in `sys` for redirected output.

| Module                        | Job                                                        |
|-------------------------------|------------------------------------------------------------|
| `definitions`, `rewriting`    | Finding a function's source, and putting the hooks in      |
| `code_cache`                  | Keeping the rewritten code for later processes             |
| `hooks`, `session`            | What rewritten code calls, without a trace and with one    |
| `outside`, `holders`          | Guards on what is read, and the journal of what is written |
| `attributes`, `operators`, .. | Python's own protocols, step by step                       |
| `calls`, `standard`           | What is called in place of each callable                   |
| `exposure`, `sourceless`      | The border with code that cannot be followed               |
| `unasked`                     | The program's functions that such code calls               |
| `reach`, `mentions`           | What a function that runs without hooks can get at         |
| `draws`, `unrepeatable`       | What differs from call to call                             |
| `texts`, `buffers`            | Text that is made from traced values                       |
| `streams`                     | Output that is redirected, or read again                   |
| `whole_calls`                 | Functions that the graph calls                             |
| `threads`, `workers`          | Other threads, and those that the function makes           |
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from shapeguard.capture.library import Library
from shapeguard.capture.session import Capture, Observer, observer

__all__ = ["Capture", "Library", "observing_assignments"]


@contextmanager
def observing_assignments(callback: Observer) -> Iterator[None]:
    """Traces that start inside call `callback(filename, line, name, value)` whenever the program
    has assigned to a local name."""
    token = observer.set(callback)
    try:
        yield
    finally:
        observer.reset(token)
