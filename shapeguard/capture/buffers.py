"""A `StringIO` that the function has made. Text of traced values is worked out when it is read."""

from __future__ import annotations

import io
import logging
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from shapeguard.capture import texts
from shapeguard.capture.library import BoundMethod, Function, Replacement
from shapeguard.capture.unrepeatable import Unrepeatable
from shapeguard.containers import Leaf
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.graph.recorder import unsupported
from shapeguard.ownership import PROJECT, owner_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

# What is added at the end of a buffer can be seen only after a call of one of these.
_LOOKING_BACK = ("getvalue", "seek", "tell", "truncate", "__getstate__")
WRITING = ("write", "writelines")


class Buffer(Leaf):
    """While texts wait, its methods hide those of the real buffer, so that any code finds them."""

    def __init__(self, capture: Capture, real: io.StringIO) -> None:
        self._capture, self._real = capture, real
        # Each with the position at which it belongs.
        self._waiting: list[tuple[int, str]] = []
        self.handlers: list[logging.Handler] = []
        # Code that is not followed has had it as `sys.stderr`, where warnings go.
        self.has_messages = False

    def add(self, text: str) -> None:
        real = self._real
        if type(text) is texts.Text and (self._waiting or real.tell() == len(real.getvalue())):
            self._waiting.append((io.StringIO.tell(real), text))
            vars(real).update({name: partial(self.call, name) for name in _LOOKING_BACK})
        else:
            real.write(self._capture.contents_of(text))

    def call(self, name: str, /, *args: Any) -> object:
        if name == "write" and [type(each) for each in args] == [texts.Text]:
            self.add(*args)
            with suppress(UnsupportedError, DataDependentError):
                return len(self._capture.contents_of(*args))
            return Unrepeatable("the length of this text", len(*args))
        if name in _LOOKING_BACK and (self.handlers or self.has_messages):
            self._refuse_logged_names()
        if name in _LOOKING_BACK and self._waiting:
            self._catch_up()
        return self._capture.call_standard(getattr(io.StringIO, name), self._real, *args)

    def _refuse_logged_names(self) -> None:
        """A log line shows a symbol's name, or the date of the trace."""
        capture, formatters = self._capture, [each.formatter for each in self.handlers]
        if capture.recorder is not None and (
            capture.has_unrepeatables
            or capture.recorder.env._symbol_count
            or texts.TRACED_TEXT in io.StringIO.getvalue(self._real)
            or any(each is not None and each.usesTime() for each in formatters)
        ):
            raise unsupported("the function reads its own log, whose text a replay cannot know")

    def _catch_up(self) -> None:
        real, whole = self._real, io.StringIO.getvalue(self._real)
        for position, text in reversed(self._waiting):
            whole = whole[:position] + self._capture.contents_of(text) + whole[position:]
        self._waiting.clear()
        for name in _LOOKING_BACK:
            del vars(real)[name]
        real.seek(0)
        real.write(whole)


def method(capture: Capture, bound: BoundMethod) -> Function | None:
    value = bound.__self__
    if (buffer := capture.buffers.get(id(value))) is not None:
        return partial(buffer.call, bound.__name__)
    if isinstance(value, io.StringIO):
        return partial(capture.call_standard, bound)
    if isinstance(value, io.TextIOBase) and bound.__name__ in WRITING:
        return partial(write, capture, bound)
    if bound.__name__ == "seek":
        capture.streams.refuse_if_written(value, "seek()")
    return bound if type(value) is Buffer else None


def write(capture: Capture, bound: BoundMethod, given: object, /) -> object:
    """`write` and `writelines` of a file."""
    text_for = partial(capture.streams.text_for, bound.__self__)
    is_one = bound.__name__ == "write"
    return bound(text_for(given) if is_one else map(text_for, capture.iterate(given)))


def _new(capture: Capture, real: Function, /, *args: object, **kwargs: object) -> object:
    made = capture.call_standard(real, *args, **kwargs)
    if not args[1:] and "newline" not in kwargs:  # else writing a text again would change it
        capture.buffers[id(made)] = Buffer(capture, made)
    return made


def _new_handler(capture: Capture, real: Function, /, stream: object = None) -> object:
    made = real(stream := capture.streams.chosen(stream, "stderr"))
    _note_handler(capture, made, stream)
    return made


def _set_stream(capture: Capture, real: Function, /, handler: Any, stream: object) -> object:
    _note_handler(capture, handler, stream)
    return real(handler, stream)


def _note_handler(capture: Capture, handler: logging.Handler, stream: object) -> None:
    if (buffer := capture.buffers.get(id(stream))) is not None:
        buffer.handlers.append(handler)


def _as_output(text: texts.Text) -> texts.Text:
    """A `write` may look at its text, as to skip blank lines. Where the true text cannot be known,
    it gets one that no result or store may hold."""

    def resolve(*args: object) -> str:
        with suppress(UnsupportedError, DataDependentError):
            return text.resolve(*args)
        return text[:] if texts.TRACED_TEXT in text else f"{texts.TRACED_TEXT}{text}>"

    made = texts.Text(text)
    made.resolve = resolve
    return made


def _print(capture: Capture, real: Function, /, *values: object, **options: Any) -> None:
    words: list[Any] = [texts.formatted(capture, str, each) for each in values]
    file = capture.streams.chosen(options.pop("file", None), "stdout")
    is_users = owner_of(type(file).__module__) is PROJECT
    if file is None or (capture.outside.origin(file) is not None and not is_users):
        capture.streams.note_output(file)
        real(*words, **options, file=file)
        return
    real(file=io.StringIO(), **options)  # it raises for a bad option
    sep, end = options.get("sep"), options.get("end")
    pieces = [x for word in words for x in (" " if sep is None else sep, word)][1:]
    buffer = capture.buffers.get(id(file))
    write = capture.callee(capture.attribute(file, "write")) if buffer is None else buffer.add
    for each in (*pieces, "\n" if end is None else end):
        write(_as_output(each) if buffer is None and type(each) is texts.Text else each)
    if options.get("flush"):
        capture.call_method(file, "flush")


REPLACEMENTS: dict[object, Replacement] = {
    io.StringIO: _new,
    logging.StreamHandler: _new_handler,
    print: _print,
    logging.StreamHandler.setStream: _set_stream,
}
