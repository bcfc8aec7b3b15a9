"""Weights and constants as views of byte buffers. Arrays that share memory share it again."""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from shapeguard.errors import UnsupportedError
from shapeguard.explorer.arrays import is_tensor
from shapeguard.exporter.storage.archive import BadFile

_ALIGNMENT = 16
# NumPy has no bfloat16, so a tensor's elements travel as any type of the same width.
_CARRIERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}


def describe_dtype(dtype: np.dtype[Any]) -> str:
    """As the header of a `.npy` file does."""
    if dtype.hasobject or dtype.metadata or dtype.isbuiltin == 2:
        raise UnsupportedError(f"the dtype {dtype} cannot be saved")
    return repr(np.lib.format.dtype_to_descr(dtype))


def read_dtype(text: str) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.lib.format.descr_to_dtype(ast.literal_eval(text[:10_000]))
    if dtype.hasobject:
        raise BadFile("it holds an array of Python objects")
    return dtype


def pack_arrays(arrays: Sequence[Any]) -> tuple[list[dict[str, Any]], list[Any]]:
    """One entry for each array, and the buffers to which they refer."""
    views = [_elements_of(each) if is_tensor(each) else each for each in arrays]
    entries = [_entry(array, view) for array, view in zip(arrays, views, strict=True)]
    buffers: list[Any] = []
    for start, end, members in _overlapping(views):
        buffer = np.zeros(end - start, np.uint8)
        for index in members:
            offset = views[index].ctypes.data - start if views[index].size else 0
            entries[index] |= {"buffer": len(buffers), "offset": offset}
            _view(entries[index], buffer)[...] = views[index]
        buffers.append(buffer)
    return entries, buffers


def unpack_array(entry: dict[str, Any], buffers: Sequence[Any]) -> Any:
    view = _view(entry, buffers[entry["buffer"]])
    if "tensor" in entry:
        return _tensor_of(view, **entry["tensor"])
    view.flags.writeable = entry["writeable"]
    return view


def _entry(array: Any, view: Any) -> dict[str, Any]:
    entry = {"dtype": describe_dtype(view.dtype), "shape": view.shape, "strides": view.strides}
    if not is_tensor(array):
        return entry | {"writeable": view.flags.writeable}
    tensor = {
        "dtype": str(array.dtype).removeprefix("torch."),
        "device": str(array.device),
        "parameter": type(array) is sys.modules["torch"].nn.Parameter,
        "requires_grad": array.requires_grad,
    }
    return entry | {"tensor": tensor}


def _view(entry: dict[str, Any], buffer: Any) -> Any:
    dtype, shape, strides = read_dtype(entry["dtype"]), entry["shape"], entry["strides"]
    if 0 in shape:
        return np.empty(shape, dtype)
    # In Python's integers, since NumPy's own test of this can overflow.
    reach = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    first = entry["offset"] + sum(each for each in reach if each < 0)
    last = entry["offset"] + sum(each for each in reach if each > 0)
    if min(shape, default=1) < 0 or first < 0 or last + dtype.itemsize > buffer.size:
        raise BadFile("an array reaches outside its buffer")
    return np.ndarray(shape, dtype, buffer, entry["offset"], strides)


def _overlapping(views: Sequence[Any]) -> list[tuple[int, int, list[int]]]:
    """Runs of addresses, each with the views inside it, in the order of their first views."""
    runs: list[tuple[int, int, list[int]]] = []
    for (low, high), index in sorted((byte_bounds(view), i) for i, view in enumerate(views)):
        if runs and low < runs[-1][1]:
            start, end, members = runs.pop()
            members.append(index)
            runs.append((start, max(end, high), members))
        else:
            runs.append((low - low % _ALIGNMENT, max(low, high), [index]))
    return sorted(runs, key=lambda run: min(run[2]))


def _elements_of(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    if not plain or tensor.is_meta or tensor.is_quantized or tensor.is_nested:
        raise UnsupportedError(
            f"a {type(tensor).__name__} with layout {tensor.layout} and dtype {tensor.dtype} on "
            f"{tensor.device} cannot be saved: only dense tensors that hold data can"
        )
    data = tensor.detach().cpu().resolve_conj().resolve_neg()
    return data.view(getattr(torch, _CARRIERS[data.element_size()])).numpy()


def _tensor_of(view: Any, dtype: str, device: str, parameter: bool, requires_grad: bool) -> Any:
    import torch

    element = vars(torch)[dtype]
    if type(element) is not torch.dtype or "qint" in dtype or "quint" in dtype:
        raise BadFile(f"it holds a tensor of the unknown dtype {dtype!r:.60}")
    tensor = torch.from_numpy(view).view(element).to(device)
    if parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)
