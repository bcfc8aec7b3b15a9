"""The private names of torch that metering alone uses."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from shapeguard.adapters.torch import private


def storage_of(tensor: torch.Tensor) -> tuple[int, int]:
    """The identity and the bytes of its storage, on meta too. For a DTensor, this rank's."""
    with private.eager():
        storage = getattr(tensor, "_local_tensor", tensor).untyped_storage()
        return storage._cdata, storage.nbytes()


def add_gradient_hook(tensor: torch.Tensor, hook: Callable[[Any], object]) -> Any:
    """Registers the hook without the trace recording it."""
    with private.no_function_modes():
        return torch.Tensor.register_hook(tensor, hook)  # type: ignore[no-untyped-call]


def uses_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    """For convolutions and LSTMs."""
    backend = torch.backends.mkldnn
    with private.eager():
        if device.type != "cpu" or not (backend.is_available() and backend.enabled):  # type: ignore[no-untyped-call]
            return False
        return dtype is torch.float32 or (
            dtype is torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )


@cache
def onednn_version() -> tuple[float, ...]:
    """One that torch does not name counts as the newest."""
    found = re.search(r"DNN v(\d+)\.(\d+)", torch.__config__.show())
    return tuple(map(int, found.groups())) if found else (math.inf,)


@cache
def fold_keeps_its_first_size() -> bool:
    """In some versions its result starts out as large as its operand, and keeps that memory."""
    with private.eager():
        columns = torch.zeros(4, 4, device="cpu")
        return storage_of(torch.nn.functional.fold(columns, 3, 2))[1] == storage_of(columns)[1]
