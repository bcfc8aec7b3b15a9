"""Arrays, NumPy scalars and generators from outside the arguments."""

from __future__ import annotations

import zlib
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard.adapters.numpy.prediction import describe_real
from shapeguard.adapters.numpy.proxy import CapturedProxy, RandomProxy
from shapeguard.adapters.numpy.real_arrays import ARRAY_CLASSES, is_traceable
from shapeguard.adapters.numpy.rules.random import RANDOM_METAS
from shapeguard.errors import UnsupportedError
from shapeguard.inputs import Source

if TYPE_CHECKING:
    import torch

    from shapeguard.adapters.numpy.frontend import NumpyFrontend


class OutsideArrays:
    def __init__(self, frontend: NumpyFrontend) -> None:
        self._frontend, self._trace = frontend, frontend.trace
        self._recorder, self._outside = frontend.recorder, frontend.capture.outside
        # The arrays that have no proxy and are guarded by their contents, with a copy and a name.
        self._untraceable: list[tuple[np.ndarray, np.ndarray, str]] = []

    @property
    def _are_constants(self) -> bool:
        return self._frontend.capture.computes_constants

    def lift(self, source: Source, value: Any) -> object:
        cls = type(value)
        seen: object
        if cls in RANDOM_METAS:
            self._recorder.expect("type", source, cls)
            seen = RandomProxy.capturing(self._trace, source, RANDOM_METAS[cls])
        elif cls in ARRAY_CLASSES and is_traceable(value.dtype) and not self._are_constants:
            seen = self._array(source, value)
        elif issubclass(cls, np.ndarray):
            self.guard_contents(self._outside.pinned(source, value).text, value)
            seen = value
        elif hasattr(cls, "data_ptr") and hasattr(cls, "detach"):
            self._guard_tensor(source, value)
            return NotImplemented
        else:
            return self._scalar(source, value) if issubclass(cls, np.generic) else NotImplemented
        return self._outside.hold(source, value, seen)

    def _array(self, source: Source, array: np.ndarray) -> CapturedProxy:
        meta = describe_real(array)
        meta.cls, meta.shape = (
            type(array),
            self._frontend.policy.outside_sizes(self._recorder.env, source, array.shape),
        )
        self._recorder.expect("array", source, meta)
        proxy = CapturedProxy(self._trace, source, array, self._trace.interned(meta))
        if meta.shape is not array.shape and any(type(size) is not int for size in meta.shape):
            self._recorder.bind_sizes(proxy._node)
        return proxy

    def _scalar(self, source: Source, value: object) -> object:
        is_number = isinstance(value, np.number)
        if not (
            is_number and self._frontend.policy.varies(source, value, self._outside.is_counting)
        ):
            self._recorder.expect("value", source, value)
            return value
        self._recorder.expect("array", source, meta := self._frontend.describe(source, value))
        return self._frontend.wrap_array(self._recorder.add_input(source, meta), value)

    def _guard_tensor(self, source: Source, tensor: torch.Tensor) -> None:
        """A NumPy program's use of torch is not recorded, so what it gives is a constant."""
        source = self._outside.pinned(source, tensor)
        try:
            array = tensor.detach().numpy()
        except (TypeError, RuntimeError) as error:
            raise UnsupportedError(
                f"a NumPy program reads the tensor {source.text}, which cannot be guarded: {error}"
            ) from None
        address = source.apply(type(tensor).data_ptr, f"{source.text}.data_ptr()")
        self._recorder.expect("value", address, tensor.data_ptr())
        self.guard_contents(source.text, array)

    def guard_contents(self, name: str, array: object) -> None:
        """For an array that has no proxy: what is computed from it alone becomes a constant."""
        plain = np.asarray(array)
        before = plain.copy()
        self._untraceable.append((plain, before, name))
        source = Source.call(partial(_checksum, plain, before), f"the checksum of {name}")
        self._recorder.expect("value", source, _checksum(plain, before))
        inner = [
            *getattr(array, "__dict__", {}).values(),
            *(plain.flat if plain.dtype == object else ()),
        ]
        for each in inner:  # such as a mask
            if issubclass(type(each), np.ndarray):
                self.guard_contents(name, each)
            elif plain.dtype == object and self._frontend.capture.is_followed(type(each)):
                self._outside.meet(each)

    def undo_writes(self) -> str | None:
        """Restore the untraceable arrays. Gives the name of one that had changed, if any."""
        written = [each for each in self._untraceable if each[0].tobytes() != each[1].tobytes()]
        for array, before, _ in written:
            array[...] = before
        return written[0][2] if written else None

    def refuse_writes(self) -> None:
        if name := self.undo_writes():
            raise UnsupportedError(f"the function writes to {name}, where no trace can record it")
        inputs = self._recorder.placeholders
        if self._are_constants and any(map(self._trace.dataflow.is_written, inputs)):
            raise UnsupportedError("the function writes to an argument, which may be a constant")

    def refuse_kept(self, array: np.ndarray) -> None:
        """For a real array that the function returns or stores. A replay gives a copy, which is
        wrong if it shares memory with an outside array."""
        if self._are_constants and any(np.may_share_memory(array, x[0]) for x in self._untraceable):
            raise UnsupportedError("the function keeps an array from outside that is a constant")


def _checksum(array: np.ndarray, kept_alive: object) -> int:
    """`kept_alive` holds an object array's items, so that their addresses are not reused."""
    return zlib.crc32(array.tobytes(), zlib.crc32(f"{array.shape}{array.dtype}".encode()))
