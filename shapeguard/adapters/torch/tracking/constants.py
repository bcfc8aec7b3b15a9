"""Tensors that the function makes from Python data, or that share a NumPy array's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Memory, Proxy
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.adapters.torch.tracking import values
from shapeguard.graph.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

_LARGEST_LITERAL = 1024


class Constants:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # Each tensor over another object's memory, a copy of it, and the memory of its proxy.
        self._borrowed: list[tuple[torch.Tensor, torch.Tensor, Memory]] = []

    def lift(self, real: torch.Tensor) -> Proxy:
        """The proxy for a constant. Each replay clones `real`, since the graph may write to it."""
        trace = self._trace
        with private.eager():
            copy = real.clone()
            form = Form(tuple(copy.shape), copy.stride(), 0, copy.dtype, copy.device)
            is_borrowed = not real.untyped_storage().resizable()
            is_small = copy.numel() <= _LARGEST_LITERAL and not copy.is_meta
            literal = copy.tolist() if is_small and not is_borrowed else None
        form = trace.forms.intern(form)
        held = None if trace.discarding else trace.recorder.add_constant(real, form)
        made = trace.proxy(trace.record(aten.clone.default, (held,), form), form)
        made.known_values = values.Values(literal=literal)
        if is_borrowed:
            self._borrowed.append((real, copy, made.memory))
        return made

    def refuse_changes_to_borrowed_memory(self) -> None:
        """NumPy's side of the memory is no part of the graph, so neither side may write."""
        for real, copy, memory in self._borrowed:
            if memory.writes or not torch.equal(_bytes(real), _bytes(copy)):
                raise unsupported(
                    "the function writes to memory that a tensor shares with a NumPy array or a "
                    "buffer. Make the tensor with torch.tensor, which copies."
                )


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Its contents as bytes, in which NaNs compare equal."""
    return tensor.clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
