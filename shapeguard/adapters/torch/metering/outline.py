"""A trace that shows the regions of a training step, and is never replayed.

A backward pass cannot be traced through a region, so this trace skips backward passes. Their work
for each turn follows from that turn's operations, so they add nothing to the loops' structure.
"""

from __future__ import annotations

from typing import Any

import torch

from shapeguard.adapters.joins import Joins
from shapeguard.adapters.protocol import OutsidePolicy
from shapeguard.adapters.torch.frontend import TorchFrontend
from shapeguard.adapters.torch.joins import TorchJoins
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.tracking.gradients import Gradients
from shapeguard.capture import Capture
from shapeguard.graph.ledger import current_place, metering
from shapeguard.graph.recorder import Recorder
from shapeguard.inputs import Condition


class OutlineFrontend(TorchFrontend):
    def __init__(self, recorder: Recorder, capture: Capture, policy: OutsidePolicy) -> None:
        super().__init__(recorder, capture, policy)
        self._trace.gradients = _AssumedGradients(self._trace)

    def joins(self) -> list[Joins]:
        _, *others = super().joins()
        return [_AsInExample(self._trace), *others]


class _AsInExample(TorchJoins):
    def condition(self, array: object) -> Condition:
        answer = (metering.answers or {}).get(current_place())
        return super().condition(array) if answer is None else answer


class _AssumedGradients(Gradients):
    """Each call leaves a node, since a branch that holds none is dropped."""

    def grad(self, outputs: object, inputs: object, *args: object, **options: object) -> Any:
        return tuple(map(torch.empty_like, proxies_in(inputs)))

    def backward(self, tensors: object, *args: Any, **options: object) -> None:
        self.grad(tensors, tensors)

    def read(self, tensor: Proxy) -> Any:
        return torch.empty_like(tensor) if tensor.requires_grad else None

    def write(self, tensor: Proxy, gradient: Any) -> None:
        torch.empty_like(tensor)

    def refuse_unused_hooks(self) -> None:
        pass
