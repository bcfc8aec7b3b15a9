"""Why a call failed its checks, as facts and in words."""

from __future__ import annotations

import dataclasses
import linecache
import reprlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard.errors import UnsupportedError
from shapeguard.inputs import Expectation, Scalar, Source
from shapeguard.missing import MISSING

_MOST_VALUES = 8
_LONGEST_GUARD = 600


def describe_place(filename: str, lineno: int) -> str:
    """`model.py:41  x = f(x)`, or in a notebook `Cell In[3]:2  x = f(x)`."""
    line = linecache.getline(filename, lineno).strip()
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and shell.compile.format_code_name(filename)
    return f"{' '.join(cell) if cell else filename}:{lineno}  {line}".rstrip()


class Reading(NamedTuple):
    """A number that a guard read from the call."""

    source: Source
    kind: str  # "size", "stride", "storage_offset" or "scalar"
    axis: int  # negative if it follows a run of axes
    text: str
    value: int | float
    expected: Scalar  # the expression that stands for it


@dataclasses.dataclass(frozen=True, slots=True)
class Failure:
    """The first check that a call failed. `str` gives the reason.

    `kind` is one of:

    - "input": `readings[0]` does not fit its expression. The others gave that its value;
    - "guard" or "range": `guard` is false, or `symbol` is outside its range;
    - what differs in an array: "type", "dtype", "device", "layout", "requires_grad", "rank",
      "size" or "stride" (with `axis`), "storage_offset", or "shape" if it has none;
    - the kind of any other expectation, or "missing" if `source` cannot be read.
    """

    kind: str
    reason: str
    source: Source | None = None
    expected: Any = None
    actual: Any = None
    axis: int = 0
    readings: Sequence[Reading] = ()
    guard: _C.Guard | None = None
    symbol: _C.SymbolInfo | None = None

    def __str__(self) -> str:
        return self.reason


class Explainer:
    """A check program calls one of these methods when it is asked why a run failed."""

    def __init__(
        self,
        env: _C.ShapeEnv,
        origins: Sequence[Any],
        wording: Callable[[Failure], str] | None,
    ) -> None:
        self._env, self._origins, self._wording = env, origins, wording
        self._guards = env.guards

    def step_failed(self, step: int, actual: object) -> Failure:
        origin = self._origins[step]
        if isinstance(origin, Source):
            return self._worded(Failure("missing", f"{origin.text} is missing", origin))
        kind, source, expected = origin
        return self._worded(Failure(kind, _mismatch(origin, actual), source, expected, actual))

    def array_failed(self, step: int, actual: object, kind: str, axis: int, reason: str) -> Failure:
        _, source, expected = self._origins[step]
        if kind == "type" and type(actual).__module__.startswith("shapeguard.adapters."):
            raise UnsupportedError(
                f"{source.text} is a traced array, which a traced or exported program cannot "
                "take. Inside a trace, call the original function or one made by sg.compile."
            )
        return self._worded(Failure(kind, reason, source, expected, actual, axis))

    def guard_failed(
        self,
        text: str,
        kind: str,
        index: int,
        inputs: Mapping[int, tuple[int, str, int, str, float]],
    ) -> Failure:
        order = sorted(inputs, key=lambda each: kind != "input" or each != index)
        readings = [self._reading(*inputs[each]) for each in order]
        guard = self._guards[index] if kind == "guard" else None
        symbol = self._env._symbols[index] if kind == "range" else None
        lines = [f"guard failed: {_shorten(text)}", _values(readings)]
        if guard is not None:
            lines += [f"guarded as {_shorten(str(guard))}", guard.message or ""]
            lines.append(guard.filename and describe_place(guard.filename, guard.lineno))
        elif symbol is not None:
            lines.append(_describe_range(symbol))
        reason = "\n  ".join(filter(None, lines))
        source = readings[0].source if readings else None
        failure = Failure(kind, reason, source, readings=readings, guard=guard, symbol=symbol)
        return self._worded(failure)

    def _reading(self, step: int, kind: str, axis: int, text: str, value: int | float) -> Reading:
        _, source, expected = self._origins[step]
        if kind == "storage_offset":
            expected = expected.offset
        elif kind != "scalar":
            expected = (expected.shape if kind == "size" else expected.strides)[axis]
        return Reading(source, kind, axis, text, value, expected)

    def _worded(self, failure: Failure) -> Failure:
        if self._wording is None:
            return failure
        return dataclasses.replace(failure, reason=self._wording(failure))


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_GUARD else f"{text[:_LONGEST_GUARD]} ..."


def _values(readings: Sequence[Reading]) -> str:
    return listed([f"{_label(each)} is {_show(each.value)}" for each in readings])


def _label(reading: Reading) -> str:
    return reading.text + ("" if reading.kind == "stride" else f" ({reading.expected})")


def listed(texts: list[str]) -> str:
    """The first few, so that a message fits on a screen."""
    return ", ".join(texts[:_MOST_VALUES] + ["..."] * (len(texts) > _MOST_VALUES))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _describe_range(symbol: _C.SymbolInfo) -> str:
    if symbol.max is None:
        return f"{symbol.name} has to be at least {symbol.min}"
    if symbol.min is None:
        return f"{symbol.name} has to be at most {symbol.max}"
    return f"{symbol.name} has to be from {symbol.min} to {symbol.max}"


def _show(value: object) -> str:
    if type(value) is int and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"  # Python refuses to print the longest
    return value.__qualname__ if isinstance(value, type) else reprlib.repr(value)


def _mismatch(expectation: Expectation, actual: Any) -> str:
    kind, source, expected = expectation
    if kind == "same":
        return f"{source.text} has to be the same object as {expected.text}"
    if kind == "distinct":
        names = listed([each.text for each in (source, *expected)])
        return f"one object is passed twice among {names}, which were traced as different objects"
    if kind == "function":
        return f"{source.text} has other code or defaults than the function that was traced"
    if actual is MISSING or (expected is MISSING and kind == "identity"):
        now = "gone" if actual is MISSING else f"now {_show(actual)}, and was absent when traced"
        return f"{source.text} is {now}"
    if kind == "identity":
        return f"{source.text} is another object than the {_show(type(expected))} that was traced"
    what: str = kind
    if kind == "scalar":
        what, expected = "type", float if isinstance(expected, _C.SymFloat | float) else int
    if what == "type":
        actual = type(actual)
    elif kind in ("length", "keys") and hasattr(actual, "__len__"):
        expected, actual = (
            (expected, len(actual)) if kind == "length" else (list(expected), list(actual))
        )
    return f"{source.text} {what} mismatch. expected {_show(expected)}, actual {_show(actual)}"
