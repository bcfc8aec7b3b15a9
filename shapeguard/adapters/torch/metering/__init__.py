"""A trace that keeps a ledger of eager's memory and FLOPs, and is never replayed."""

from __future__ import annotations

from typing import Any

import torch

from shapeguard.adapters.metered import Metered, users_frame
from shapeguard.adapters.protocol import OutsidePolicy
from shapeguard.adapters.torch.frontend import TorchFrontend
from shapeguard.adapters.torch.metering.dispatcher import MeteredDispatcher
from shapeguard.adapters.torch.metering.trace import MeteredTrace
from shapeguard.capture import Capture
from shapeguard.capture.library import Function
from shapeguard.graph.recorder import Recorder

# In inference these modules' layers take fused kernels, but not for a subclass such as our proxy.
_FAST_PATHS = (torch.nn.modules.activation.__name__, torch.nn.modules.transformer.__name__)


class MeteredFrontend(Metered, TorchFrontend):
    dispatcher_class = MeteredDispatcher  # type: ignore[assignment]

    def __init__(self, recorder: Recorder, capture: Capture, policy: OutsidePolicy) -> None:
        super().__init__(recorder, capture, policy)
        self._trace = trace = MeteredTrace(recorder, capture, policy)
        self.keep_ledger(trace.ledger, trace.block_at)

    def replacement(self, callee: object, *, by_program: bool) -> Function | None:
        if callee is torch.overrides.has_torch_function:
            return _has_torch_function
        return super().replacement(callee, by_program=by_program)


def _has_torch_function(operands: Any) -> bool:
    frame = users_frame()
    if frame is not None and frame.f_globals.get("__name__") in _FAST_PATHS:
        return False
    return bool(torch.overrides.has_torch_function(operands))
