"""Making real arrays like an example, in either library."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from shapeguard.inputs import ArrayMeta
from shapeguard.ops.sample_data import data_like

if TYPE_CHECKING:
    from torch import Tensor


def is_tensor(value: object) -> TypeGuard[Tensor]:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def alias(array: object) -> object:
    """Another object over the same memory."""
    if not is_tensor(array):
        return array.view() if isinstance(array, np.ndarray) else array
    return _tensor_like(array, array.detach())


def off_accelerator(value: object) -> Any:
    """A tensor or a device of an accelerator, as one of the CPU. Anything else stays."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.device):
        return value if value.type == "meta" else torch.device("cpu")
    return (
        value.detach().cpu() if is_tensor(value) and not (value.is_cpu or value.is_meta) else value
    )


def resized(array: Any, shape: Sequence[int], zeroed: bool = False) -> Any:
    """A copy, cut or repeated to `shape` so that indices and masks stay plausible.

    Its axes lie in memory in the example's order.
    """
    data: Any
    permute: Callable[..., Any]
    if is_tensor(array):
        data = array.detach()
        strides, permute = data.stride(), type(data).permute
    elif isinstance(array, np.ndarray):
        data, strides, permute = array, array.strides, np.transpose
    else:
        return array
    order = list(range(data.ndim))
    if min(data.shape, default=0) > 1:
        order.sort(key=lambda axis: -abs(strides[axis]))
    result = _repeated(permute(data, order), [shape[axis] for axis in order], zeroed)
    result = permute(result, np.argsort(order).tolist())
    return _tensor_like(array, result) if is_tensor(array) else result


def sample_like(array: Any, shape: Sequence[int], axes: Iterable[tuple[int, int]]) -> Any:
    """As `resized`, with the contents that `data_like` gives."""
    result = resized(array, shape)
    if is_tensor(array):
        data = array.detach().cpu()
        values = (data.double() if data.is_floating_point() else data).numpy(force=True)
        made = np.array(data_like(values, tuple(shape), axes))
        result.detach().copy_(sys.modules["torch"].from_numpy(made))
    elif isinstance(array, np.ndarray):
        result[...] = data_like(array, tuple(shape), axes)
    return result


def filled(meta: ArrayMeta, shape: Sequence[int], zeroed: bool) -> Any:
    """Zeros, or else numbers between 0 and 1 that round up to 1 in an integer type."""
    data = np.zeros(shape) if zeroed else np.random.default_rng(0).uniform(0.1, 0.9, shape)
    if "float" not in str(meta.dtype):
        data = np.asarray(np.ceil(data))
    if meta.library == "torch":
        return sys.modules["torch"].from_numpy(data).to(meta.dtype)
    return data.astype(meta.dtype)


def _repeated(data: Any, shape: list[int], zeroed: bool) -> Any:
    if zeroed or 0 in data.shape:
        return data.new_zeros(shape) if is_tensor(data) else np.zeros(shape, data.dtype)
    # Axes that shrink go first, so that nothing on the way is larger than the result.
    for axis in sorted(range(data.ndim), key=lambda axis: shape[axis] > data.shape[axis]):
        if shape[axis] != data.shape[axis]:
            data = data[(*[slice(None)] * axis, np.arange(shape[axis]) % data.shape[axis])]
    return data.contiguous().clone() if is_tensor(data) else data.copy()


def _tensor_like(example: Any, data: Any) -> object:
    torch = sys.modules["torch"]
    if type(example) is torch.nn.Parameter:
        return torch.nn.Parameter(data, example.requires_grad)
    if example.is_leaf:
        return data.requires_grad_(example.requires_grad)
    with torch.enable_grad():
        return data.requires_grad_().clone()
