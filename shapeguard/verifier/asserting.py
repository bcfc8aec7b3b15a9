"""`assert_valid`: the report as a test failure, with a call that reproduces it."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

from shapeguard.containers import take_apart
from shapeguard.explorer import Point, Subject
from shapeguard.explorer.arrays import is_tensor
from shapeguard.inputs import is_plain_name
from shapeguard.verifier.result import Verification
from shapeguard.verifier.verifying import verify


def assert_valid(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    where: Sequence[str] = (),
    max_paths: int = 64,
) -> Verification:
    """`verify`, raising AssertionError with the report unless the result is "valid"."""
    __tracebackhide__ = True
    result = verify(
        fn, args, kwargs, dynamic_shapes=dynamic_shapes, where=where, max_paths=max_paths
    )
    if result:
        return result
    report = str(result)
    if result.counterexample is not None:
        speller = _CallSpeller(_variables_of_caller())
        report += f"\nTo reproduce:\n  {speller.call(result._subject, result.counterexample)}"
    raise AssertionError(report)


def _variables_of_caller() -> dict[str, Any]:
    frame: FrameType | None = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("shapeguard."):
        frame = frame.f_back
    return {} if frame is None else {**frame.f_globals, **frame.f_locals}


class _Code:
    """Stands for an array in the call."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class _CallSpeller:
    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._names = {id(value): name for name, value in variables.items() if is_plain_name(name)}

    def call(self, subject: Subject, point: Point) -> str:
        args, kwargs = subject.call_at(point, lambda array, shape: _Code(_zeros_like(array, shape)))
        callee = self._names.get(id(subject.fn), subject.name.replace("<lambda>", "fn"))
        if inspect.ismethod(subject.fn) and id(subject.fn.__self__) in self._names:
            callee = f"{self._names[id(subject.fn.__self__)]}.{subject.name}"
        return f"{callee}({self._arguments(args, kwargs)})"

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        keywords = [
            f"{key}={self._value(item)}" if is_plain_name(key) else f"**{self._value({key: item})}"
            for key, item in kwargs.items()
        ]
        return ", ".join([*map(self._value, args), *keywords])

    def _value(self, value: Any) -> str:
        cls = type(value)
        if cls is _Code:
            return str(value.text)
        if cls is tuple:
            return f"({self._arguments(value, {})}{',' * (len(value) == 1)})"
        if cls is list:
            return f"[{self._arguments(value, {})}]"
        if isinstance(value, dict):
            pairs = ", ".join(f"{key!r}: {self._value(item)}" for key, item in value.items())
            return f"{{{pairs}}}"
        if isinstance(value, tuple):
            return f"{cls.__name__}({self._arguments(value, {})})"
        if (parts := take_apart(value)) is None and not callable(value):
            return repr(value)
        if id(value) in self._names or parts is None:
            return self._names.get(id(value), getattr(value, "__name__", repr(value)))
        fields = dict(zip(parts[0].attributes, parts[1][parts[0].length :], strict=True))
        plain = dataclasses.is_dataclass(value) or cls.__name__ == "SimpleNamespace"
        return f"{cls.__name__}({self._arguments((), fields) if plain else '...'})"


def _zeros_like(array: Any, shape: tuple[int, ...]) -> str:
    if not is_tensor(array):
        dtype = "" if array.dtype == float else f", dtype={str(array.dtype)!r}"
        return f"np.zeros({shape}{dtype})"
    options = [
        *([] if str(array.dtype) == "torch.float32" else [f"dtype={array.dtype}"]),
        *([] if array.device.type == "cpu" else [f"device={str(array.device)!r}"]),
        *(["requires_grad=True"] if array.requires_grad else []),
    ]
    return f"torch.zeros({', '.join([*(map(str, shape) if shape else ['()']), *options])})"
