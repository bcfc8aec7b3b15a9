"""Output that the function redirects, or reads again."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from shapeguard.capture.hooks import hooks
from shapeguard.capture.texts import Text
from shapeguard.containers import Leaf
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.graph.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture


class _Relay(Leaf):
    """Stands in `sys` for a stream that the function has redirected, since code that is not
    followed cannot see the journal. To other threads, and after the trace, it is the real one."""

    __slots__ = ("_capture", "_name", "real")

    def __init__(self, capture: Capture, name: str) -> None:
        self._capture: Capture | None = capture
        self._name, self.real = name, getattr(sys, name)

    def __getattr__(self, name: str) -> object:
        if (capture := hooks.capture) is None or capture is not self._capture:
            return getattr(self.real, name)
        stream = capture.attribute(sys, self._name)
        if (buffer := capture.buffers.get(id(stream))) is not None and self._name == "stderr":
            buffer.has_messages = True
        found = capture.attribute(io.StringIO() if stream is None else stream, name)
        return capture.callee(found) if callable(found) else found


class Streams:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._relays: dict[str, _Relay] = {}
        # The streams that do not hold what they would in a later call, by id.
        self._written: dict[int, object] = {}
        # The files in which it has written the name of a traced value.
        self._paths: set[str] = set()

    def note_store(self, name: str) -> None:
        """The function is about to assign to this attribute of `sys`."""
        if name in ("stdout", "stderr") and name not in self._relays:
            self._capture.outside.namespace(vars(sys)).get(name)  # before it is hidden
            relay = self._relays[name] = _Relay(self._capture, name)
            setattr(sys, name, relay)

    def restore(self) -> None:
        for name, relay in self._relays.items():
            relay._capture = None
            if getattr(sys, name) is relay:
                setattr(sys, name, relay.real)

    def chosen(self, given: object, name: str) -> Any:
        """The stream that is given, or else the standard one if that is redirected."""
        is_redirected = given is None and name in self._relays
        return self._capture.attribute(sys, name) if is_redirected else given

    def text_for(self, file: Any, text: object) -> object:
        """What to write. Only a file that can be read back needs the true text."""
        capture = self._capture
        if capture.outside.origin(file) is not None:
            self.note_output(file)
        elif type(text) is Text:
            if file.readable():
                with suppress(UnsupportedError, DataDependentError):
                    return capture.contents_of(text)
                self.note_output(file)
            if isinstance(path := getattr(file, "name", None), (str, os.PathLike)):
                self._paths.add(os.path.realpath(path))
        return text

    def note_output(self, stream: object) -> None:
        self._written[id(stream)] = stream

    def refuse_if_written(self, stream: object, what: str) -> None:
        if id(stream) in self._written:
            raise unsupported(f"{what} reads the function's output, which a replay cannot know")

    def refuse_if_unknown(self, path: str) -> None:
        if self._paths and os.path.realpath(path) in self._paths:
            raise unsupported(f"the function reads {path}, where it has written a traced value")
