"""What a graph calls for torch's process-wide settings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch

from shapeguard.adapters.torch.private_python import SETTINGS, function_mode_count
from shapeguard.ops import Operation, describe, operation_for


def change_setting(name: str, value: object) -> None:
    SETTINGS[name][1](value)


def default_device() -> str | None:
    """None for the CPU. Only a function mode can make it another."""
    device = torch.get_default_device() if function_mode_count() else None
    return None if device is None or device.type == "cpu" else str(device)


@dataclass(frozen=True, eq=False)
class UnderSettings:
    """A call that the user made inside `sdpa_kernel` or its like."""

    op: Callable[..., object]
    settings: dict[str, object]

    @property
    def __name__(self) -> str:
        return f"{self.op.__name__}_under_settings"

    def __call__(self, *args: object, **kwargs: object) -> object:
        before = {name: SETTINGS[name][0]() for name in self.settings}
        try:
            for name, value in self.settings.items():
                change_setting(name, value)
            return self.op(*args, **kwargs)
        finally:
            for name, value in before.items():
                change_setting(name, value)


@operation_for.register(UnderSettings)
def _describe_call(call: UnderSettings) -> Operation:
    return operation_for(call.op)


describe(change_setting, writes_state=True)
describe(default_device, reads_state=True, saved_in="torch.", library="torch")
