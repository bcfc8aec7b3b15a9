"""A call's arguments as bytes, so that nothing of a test's is kept alive or touched later."""

from __future__ import annotations

import importlib
import io
import marshal
import pickle
import warnings
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Buffer

MAX_MEBIBYTES = 64


def snapshot(value: object) -> bytes:
    """Raises whatever pickling raises, and ValueError past the limit."""
    with warnings.catch_warnings(action="ignore"):  # the test may be counting them
        _Pickler(buffer := _LimitedBuffer(), pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


class _LimitedBuffer(io.BytesIO):
    def write(self, data: Buffer) -> int:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        if self.tell() + view.nbytes > MAX_MEBIBYTES << 20:
            raise ValueError(f"they are larger than the limit of {MAX_MEBIBYTES} MiB")
        return super().write(view)


class _Pickler(pickle.Pickler):
    """Takes lambdas and closures too, which models often hold as activations."""

    def reducer_override(self, value: object) -> Any:
        if type(value) is not FunctionType or "<" not in value.__qualname__:
            return NotImplemented
        cells = [each.cell_contents for each in value.__closure__ or ()]
        made = marshal.dumps(value.__code__), value.__globals__["__name__"]
        return _function, made, (cells, value.__defaults__, value.__kwdefaults__), None, None, _fill


def _function(code_bytes: bytes, module: str) -> FunctionType:
    code = marshal.loads(code_bytes)
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(module)), closure=cells)


def _fill(
    function: FunctionType,
    state: tuple[list[object], tuple[object, ...] | None, dict[str, object] | None],
) -> None:
    """Fills a closure after it is made, since it may refer to itself."""
    contents, function.__defaults__, function.__kwdefaults__ = state
    for cell, value in zip(function.__closure__ or (), contents, strict=True):
        cell.cell_contents = value
