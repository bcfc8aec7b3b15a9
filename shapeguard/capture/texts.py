"""Text that is made from traced values.

It shows their names, so that printing it or raising it fixes no size. Any other use works the true
text out, at the cost of guards.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shapeguard.capture.holders import CONSTANTS
from shapeguard.capture.hooks import CONVERSIONS
from shapeguard.capture.unrepeatable import Unrepeatable
from shapeguard.containers import inherits, leaves, map_contents, rebuild, take_apart
from shapeguard.graph import stores
from shapeguard.graph.graph import map_leaves
from shapeguard.graph.recorder import unsupported
from shapeguard.ops.operation import written

if TYPE_CHECKING:
    from shapeguard.capture.library import BoundMethod
    from shapeguard.capture.session import Capture

# How the text of a traced array begins.
TRACED_TEXT = "<traced "
_NUMERIC_FIELD = re.compile(r"%%|%(\(\w*\))?[-+ #\d.]*[diouxXeEfFgG]")
_SPECIAL_METHODS = {format: "__format__", str: "__str__", repr: "__repr__", ascii: "__repr__"}


class Text(str):
    __slots__ = ("resolve",)
    # Gives the true text. An optional function says what stands for each traced value.
    resolve: Callable[..., str]

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


class _Name(str):
    """A symbol's name as text, which accepts and ignores a number's format spec."""

    __slots__ = ()

    def __format__(self, spec: str) -> str:
        return str(self)

    __repr__ = str.__str__


def lazily(
    capture: Capture,
    make: Callable[..., object],
    *args: object,
    named: Callable[..., object] | None = None,
) -> object:
    """`make(*args)`, which formats them. `named` does the same with names in place of numbers."""
    if CONSTANTS.issuperset(map(type, args)):
        return make(*args)

    def is_traced(leaf: object) -> bool:
        cls = type(leaf)
        return cls in (Text, Unrepeatable) or cls in capture.numbers or capture.is_array(leaf)

    def holds_traced(value: object) -> bool:
        return any(
            is_traced(leaf)
            or (isinstance(leaf, BaseException) and holds_traced(leaf.args))
            or (type(leaf) is slice and holds_traced((leaf.start, leaf.stop, leaf.step)))
            for leaf in leaves(value)
        )

    def mapped(
        value: object, change: Callable[[object], object], around: tuple[int, ...] = ()
    ) -> Any:
        """A copy of it, down to the objects that hold nothing traced."""

        def of_leaf(leaf: object) -> object:
            if is_traced(leaf):
                return change(leaf)
            if id(leaf) in around or hasattr(type(leaf), "__del__") or not holds_traced(leaf):
                return leaf
            if isinstance(leaf, BaseException):
                return stores.remade_error(type(leaf), *mapped((leaf.args, vars(leaf)), change))
            layout, children = take_apart(leaf)  # type: ignore[misc]
            return rebuild(layout, *mapped(children, change, (*around, id(leaf))))

        return map_contents(value, of_leaf, copies=True)

    exposed = [capture.exposed(each, for_text=True) for each in args]
    if not holds_traced(exposed):
        return make(*exposed)
    now = mapped(exposed, lambda x: each.as_of_now(x) if (each := capture.array_library(x)) else x)
    nodes = [] if capture.recorder is None else capture.recorder.nodes
    start = len(nodes)

    def concrete(leaf: object) -> object:
        library = capture.array_library(leaf)
        if library and library.is_written(leaf) and any(map(written, nodes[start:])):
            raise unsupported("an array may have changed since this text was made of it")
        return capture.concrete(leaf)

    def resolve(value_of: Callable[[object], object] = concrete) -> Any:
        return make(*mapped(now, value_of))

    names = map_leaves(
        now, lambda x: _Name(capture.simplified(x)) if type(x) in capture.numbers else x
    )
    try:
        made = (named or make)(*names)
    except (TypeError, ValueError):
        return resolve()
    if not isinstance(made, str):
        return resolve()
    text = Text(made)
    text.resolve = resolve
    return text


def formatted(
    capture: Capture, function: Callable[..., str], /, *args: object, **kwargs: object
) -> object:
    """`str`, `repr`, `ascii` and `format`."""
    if kwargs or not args or (function is str and args[1:]):
        return capture.call_standard(function, *args, **kwargs)
    value, *spec = args
    if type(value) not in capture.plain_classes:
        if (method := capture.special(value, _SPECIAL_METHODS[function])) is not None:
            text = method(*(spec or [""]) if function is format else ())
            return (
                text if function is not ascii else lazily(capture, lambda x: ascii(_Name(x)), text)
            )
        if function is format and inherits(value, "__format__") and not any(spec):
            return formatted(capture, str, value)
        if function is str and inherits(value, "__str__"):
            return formatted(capture, repr, value)
    return lazily(capture, function, *args)


def field(capture: Capture, value: object, conversion: int, spec: str) -> object:
    if conversion in CONVERSIONS:
        value = formatted(capture, CONVERSIONS[conversion], value)
    return formatted(capture, format, value, spec)


def joined(capture: Capture, *parts: str) -> object:
    return lazily(capture, lambda *each: "".join(each), *parts)


def combined(capture: Capture, name: str, left: str, right: Any) -> object:
    if name == "Add":
        return joined(capture, left, right)
    return lazily(capture, str.__mod__, left, right, named=_interpolated)


def _interpolated(template: str, values: object) -> str:
    def as_text(field: re.Match[str]) -> str:
        return "%%" if field[0] == "%%" else f"%{field[1] or ''}s"

    return _NUMERIC_FIELD.sub(as_text, template) % values


def call_method(
    capture: Capture, method: BoundMethod, /, *args: object, **kwargs: object
) -> object:
    """A bound method of a str."""
    name = method.__name__
    if name == "join" and len(args) == 1:
        args = (list(capture.iterate(*args)),)
    if not kwargs and type(method.__self__) is str and CONSTANTS.issuperset(map(type, args)):
        return method(*args)

    def make(text: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        return getattr(str, name)(text, *args, **kwargs)

    return lazily(capture, make, method.__self__, args, kwargs)
