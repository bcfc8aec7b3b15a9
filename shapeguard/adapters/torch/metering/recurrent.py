"""Recurrent layers, as allocations of the sizes that eager makes over all the steps together."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.metering.private import onednn_version, uses_onednn
from shapeguard.adapters.torch.metering.trace import block_of
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import lift, lower
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Size

# By the number of gates: how many tensors of the state's size each step saves for backward.
_SAVED_PER_STEP = {1: 1, 3: 7, 4: 7}


class _Sizes(NamedTuple):
    """The sizes of one layer in one direction. The methods give counts of elements."""

    gates: int
    steps: Size
    batch: Size
    inputs: Size
    hidden: Size
    is_fused: bool

    @property
    def state(self) -> Size:
        return self.batch * self.hidden

    @property
    def weights(self) -> Size:
        return self.gates * self.hidden * (self.inputs + self.hidden)

    @property
    def projections(self) -> Size:
        width = self.gates * self.hidden
        return self.steps * self.batch * (_row(width) if self.is_fused else width)

    def saved(self) -> Size:
        if not self.is_fused:
            return _SAVED_PER_STEP[self.gates] * self.steps * self.state
        return self.projections + self.steps * self.batch * _row(self.hidden) + self._states(3, 2)

    def forward_scratch(self, saves: bool) -> Size:
        if not self.is_fused:
            return self.projections + (0 if saves else self.steps * self.state)
        if saves:
            return self.weights + self.projections
        # Early versions of oneDNN make room for the gates of every step, and of six more.
        steps = self.steps + 6 if onednn_version() < (3, 10) else 1
        return self.weights + self._states(1, 1) + (self.gates * steps + 3) * self.state

    def _states(self, padded: int, plain: int) -> Size:
        """oneDNN keeps such tables for the layer's input and output, with a step to spare."""
        row = padded * _row(max(self.inputs, self.hidden)) + plain * self.hidden
        return 2 * (self.steps + 1) * self.batch * row


def _row(width: Size) -> Size:
    """oneDNN pads a row to whole cache lines, and steers clear of multiples of 256."""
    padded = -(-width // 16) * 16
    return padded + 16 * (padded % 256 == 0)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[_Sizes, bool], x: Any, state: Any, *weights: Any) -> Any:
        sizes, saves = call
        ledger = x.tracing.ledger
        output = x.new_empty(*x.shape[:2], state.size(-1))
        kept = x.new_empty(lift(sizes.saved()) if saves else 0)
        ledger.borrow(sizes.forward_scratch(saves) * x.form.itemsize)
        ctx.sizes, ctx.state_shape = sizes, state.shape
        ctx.save_for_backward(x, kept, *weights, *[output] * sizes.is_fused)
        if not sizes.is_fused:
            matrices = sum(lower(each.numel()) for each in weights if each.ndim == 2)
            ledger.flops.append(2 * sizes.steps * sizes.batch * matrices)
        return output, state.new_empty(state.shape)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        sizes, wanted = ctx.sizes, ctx.needs_input_grad[1:]
        x, kept, *weights = ctx.saved_tensors[: len(wanted)]
        ledger, itemsize = x.tracing.ledger, x.form.itemsize
        gradient = grads[0].contiguous() if sizes.is_fused else grads[0]
        if not sizes.is_fused:
            ledger.flops.append(_backward_flops(sizes, wanted, weights))
            # Each step frees what it saved, and at the end its gates' gradients are stacked.
            ledger.borrow((4 * sizes.state + 2 * lower(weights[1].numel())) * itemsize)
            ledger.release(block_of(kept))
            ledger.borrow((2 * sizes.projections + lower(weights[1].numel())) * itemsize)
        shapes = [x.shape, ctx.state_shape, *(each.shape for each in weights)]
        pairs = zip(shapes, wanted, strict=True)
        found = [gradient.new_empty(shape) if w or sizes.is_fused else None for shape, w in pairs]
        if sizes.is_fused:
            ledger.borrow((sizes.projections + 2 * sizes.weights) * itemsize)
        return None, *[each if w else None for each, w in zip(found, wanted, strict=True)]


def _backward_flops(sizes: _Sizes, wanted: tuple[bool, ...], weights: list[Proxy]) -> Size:
    rows = sizes.steps * sizes.batch
    elements: list[Size] = [lower(each.numel()) * (each.ndim == 2) for each in weights]
    of_weights = sum(count for count, w in zip(elements, wanted[2:], strict=True) if w)
    of_operands = rows * (sum(elements) - elements[0] * (not wanted[0]))
    return 2 * (rows * of_weights + of_operands - sizes.batch * elements[1] * (not wanted[1]))


def recurrent(
    gates: int, note: str, x: Any, hidden: Any, weights: list[Proxy], *options: Any
) -> object:
    """`note` says that the fused kernel's FLOPs are not counted."""
    if x.ndim != 3 or type(options[0]) is not bool:
        raise unsupported("the cost of a recurrent layer over a packed sequence is not known")
    _, layers, dropout, training, bidirectional, batch_first = options
    states: list[Proxy] = hidden if type(hidden) is list else [hidden]
    directions = 1 + bidirectional
    each_has = len(weights) // (layers * directions)
    is_fused = gates == 4 and each_has % 2 == 0 and uses_onednn(x.device, x.dtype)
    x = x.transpose(0, 1) if batch_first else x
    if is_fused:
        x.tracing.ledger.notes[note] = None
        x = x.contiguous()
    ends, first = [], x
    for layer in range(layers):
        outputs = []
        for index in range(layer * directions, (layer + 1) * directions):
            own = weights[index * each_has : (index + 1) * each_has]
            width, inputs = own[0].form.shape
            steps, batch, _ = x.form.shape
            sizes = _Sizes(gates, steps, batch, inputs, width // gates, is_fused)
            x = x if is_fused else x.contiguous()
            operands = x, states[0][index], *own
            saves = torch.is_grad_enabled() and any(each.requires_grad for each in operands)
            output, end = private.bare_apply(_Layer)((sizes, saves), *operands)
            outputs.append(output)
            ends.append(end)
        x = torch.cat(outputs, -1) if bidirectional else outputs[0]
        del outputs, output, operands
        if layer < layers - 1:
            x = torch.dropout(x, dropout, training)
    last = torch.stack(ends)
    del first  # eager holds its copy of the input until here
    others = [last.sum(-1, keepdim=True).expand(each.shape).clone() for each in states[1:]]
    return x.transpose(0, 1) if batch_first else x, last, *others
