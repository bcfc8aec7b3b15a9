"""Weights and constants as views of byte buffers. Arrays that share memory share it again."""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from shapeguard.errors import UnsupportedError
from shapeguard.explorer.arrays import is_tensor
from shapeguard.exporter.storage.archive import BadFile
from shapeguard.exporter.storage.placement import Placement
from shapeguard.inputs import RealArray

if TYPE_CHECKING:
    import torch

# By a storage's address, its device and the target device: its bytes on each of the two.
_Copies: TypeAlias = (
    "dict[tuple[int, torch.device, torch.device], tuple[torch.Tensor, torch.Tensor]]"
)

_ALIGNMENT = 16
# NumPy has no bfloat16, so a tensor's elements travel as any type of the same width.
_CARRIERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}


def describe_dtype(dtype: np.dtype) -> str:
    """As the header of a `.npy` file does."""
    if dtype.hasobject or dtype.metadata or dtype.isbuiltin == 2:
        raise UnsupportedError(f"the dtype {dtype} cannot be saved")
    return repr(np.lib.format.dtype_to_descr(dtype))


def read_dtype(text: str) -> np.dtype:
    dtype: np.dtype[Any] = np.lib.format.descr_to_dtype(ast.literal_eval(text[:10_000]))
    if dtype.hasobject:
        raise BadFile("it holds an array of Python objects")
    return dtype


def pack_arrays(arrays: Sequence[Any]) -> tuple[list[dict[str, Any]], list[np.ndarray]]:
    """One entry for each array, and the buffers to which they refer."""
    copies: _Copies = {}
    views = [_elements_of(each, copies) if is_tensor(each) else each for each in arrays]
    entries = [_entry(array, view) for array, view in zip(arrays, views, strict=True)]
    buffers: list[np.ndarray] = []
    for start, end, members in _overlapping(views):
        buffer = np.zeros(end - start, np.uint8)
        for index in members:
            offset = views[index].ctypes.data - start if views[index].size else 0
            entries[index] |= {"buffer": len(buffers), "offset": offset}
            _view(entries[index], buffer)[...] = views[index]
        buffers.append(buffer)
    return entries, buffers


def unpack_arrays(
    entries: Sequence[dict[str, Any]], buffers: Sequence[np.ndarray], placement: Placement
) -> list[RealArray]:
    arrays: list[RealArray] = []
    copies: _Copies = {}
    for entry in entries:
        view = _view(entry, buffer := buffers[entry["buffer"]])
        if "tensor" in entry:
            arrays.append(_tensor_of(view, buffer, copies, placement, **entry["tensor"]))
        else:
            view.flags.writeable = entry["writeable"]
            arrays.append(view)
    return arrays


def _entry(array: RealArray, view: np.ndarray) -> dict[str, object]:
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


def _view(entry: dict[str, Any], buffer: np.ndarray) -> np.ndarray:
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


def _overlapping(views: Sequence[np.ndarray]) -> list[tuple[int, int, list[int]]]:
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


def _elements_of(tensor: torch.Tensor, copies: _Copies) -> np.ndarray:
    torch = sys.modules["torch"]
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    if not plain or tensor.is_meta or tensor.is_quantized or tensor.is_nested:
        raise UnsupportedError(
            f"a {type(tensor).__name__} with layout {tensor.layout} and dtype {tensor.dtype} on "
            f"{tensor.device} cannot be saved: only dense tensors that hold data can"
        )
    data = _moved(tensor.detach().resolve_conj().resolve_neg(), torch.device("cpu"), copies)
    return data.view(getattr(torch, _CARRIERS[data.element_size()])).numpy()


def _moved(tensor: torch.Tensor, device: torch.device, copies: _Copies) -> torch.Tensor:
    """Each storage is copied once and whole, so that its views keep their strides and overlap."""
    if tensor.device == device or not tensor.numel():
        return tensor.to(device)
    torch, storage = sys.modules["torch"], tensor.untyped_storage()
    key = storage.data_ptr(), tensor.device, device
    if key not in copies:
        count = storage.nbytes() // tensor.element_size()
        whole = tensor.as_strided((count,), (1,), 0).view(torch.uint8)
        copies[key] = whole, whole.to(device)  # the first keeps the address taken
    return _strided(copies[key][1], tensor.dtype, tensor, tensor.storage_offset())


def _strided(
    data: torch.Tensor, dtype: torch.dtype, like: torch.Tensor, offset: int | torch.SymInt
) -> torch.Tensor:
    elements = data[: len(data) - len(data) % dtype.itemsize].view(dtype)
    return elements.as_strided(like.shape, like.stride(), offset).detach()


def _tensor_of(
    view: np.ndarray,
    buffer: np.ndarray,
    copies: _Copies,
    placement: Placement,
    dtype: str,
    device: str,
    parameter: bool,
    requires_grad: bool,
) -> torch.Tensor:
    import torch

    element = vars(torch)[dtype]
    if type(element) is not torch.dtype or "qint" in dtype or "quint" in dtype:
        raise BadFile(f"it holds a tensor of the unknown dtype {dtype!r:.60}")
    tensor, place = torch.from_numpy(view).view(element), placement.device(device)
    if place.type != "cpu" and view.size:  # over the whole buffer, which is what is moved
        offset = (view.ctypes.data - buffer.ctypes.data) // element.itemsize
        tensor = _strided(torch.from_numpy(buffer), element, tensor, offset)
    tensor = _moved(tensor, place, copies)
    if parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)
