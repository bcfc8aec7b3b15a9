"""Which device an operator runs on, and which operands may lie on another."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.dispatch import probing
from shapeguard.adapters.torch.dispatch.inference import described
from shapeguard.adapters.torch.operators import Operator
from shapeguard.adapters.torch.proxy import proxies_in
from shapeguard.adapters.torch.tensor_meta import CPU
from shapeguard.graph.recorder import Recorder
from shapeguard.inputs import Source

if TYPE_CHECKING:
    from shapeguard.adapters.torch.dispatch.calls import Call

# They move data, or read only another tensor's metadata.
_ANY_DEVICES = ("copy", "_copy_from", "to", "type_as", "resize_as", "bernoulli")
# These do the same, or work through their lists one tensor at a time.
_ANY_DEVICES_PREFIXES = ("_has_", "_foreach_", "_fused_", "_amp_")
_INDEXING = ("index", "index_put", "_index_put_impl", "_unsafe_index", "_unsafe_index_put")
_HOST_PARAMETERS = ("lengths", "batch_sizes", "input_lengths", "target_lengths")
# Other operators take a 0-d tensor on the CPU as a number.
_NO_HOST_SCALARS = ("stack", "index_select", "embedding", "gather")
_CURRENT_INDEX = Source.call(runtime.current_device_index, "the current accelerator's index")


class CurrentDevice:
    """A device that is named without an index is whichever is current."""

    def __init__(self) -> None:
        self._was_read = False

    def resolve(self, value: object) -> object:
        if type(value) is not torch.device:
            return value
        if value.type == "cpu":
            return CPU
        accelerator = torch.accelerator.current_accelerator()
        if value.index is not None or accelerator is None or value.type != accelerator.type:
            return value
        self._was_read = True
        return torch.device(value.type, runtime.current_device_index())

    def guard(self, recorder: Recorder) -> None:
        """Call it when the function has returned, and has left any `torch.cuda.device` block."""
        if self._was_read:
            recorder.expect("value", _CURRENT_INDEX, runtime.current_device_index())


def require_one_device(call: Call) -> None:
    """Raises where eager would."""
    operator = call.operator
    family = operator.family.removesuffix("_")
    is_free = family in _ANY_DEVICES or family.startswith(_ANY_DEVICES_PREFIXES)
    if is_free or operator.is_view or not operator.is_aten:
        return
    devices = dict.fromkeys(
        tensor.form.device
        for name, value in operator.by_name(call.args, call.kwargs).items()
        for tensor in proxies_in(value)
        if not (tensor.form.device == CPU and _may_be_on_host(operator, name, tensor.ndim))
    )
    if len(devices) > 1 and not _meta_kernel_accepts(call, [*devices]):
        raise RuntimeError(
            f"{operator.family}: Expected all tensors to be on the same device, but found at "
            f"least two devices, {' and '.join(map(str, devices))}!"
        )


def _may_be_on_host(operator: Operator, parameter: str, rank: int) -> bool:
    if parameter == "indices" and operator.family.removesuffix("_") in _INDEXING:
        return True
    is_written = any(parameter == name for _, name in operator.written)
    is_number = rank == 0 and not is_written and operator.family not in _NO_HOST_SCALARS
    return is_number or parameter in _HOST_PARAMETERS


def _meta_kernel_accepts(call: Call, devices: list[torch.device]) -> bool:
    """Many meta kernels accept an operand on the CPU, and running one has no effect."""
    if {each.type for each in devices} != {"cpu", "meta"}:
        return False
    try:
        probing.on_own_devices(call.operator, described(call.args, call.kwargs))
    except Exception as error:
        return private.is_missing_kernel_error(error) or "device" not in str(error)
    return True
