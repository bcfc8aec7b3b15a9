"""`nn.RNN` as a `while_loop`. torch has that only for `nn.LSTM` and `nn.GRU`, and unrolls this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import dropout, linear

from shapeguard.adapters.torch.lowering import private
from shapeguard.adapters.torch.lowering.regions.operators import fresh
from shapeguard.adapters.torch.operators import aten
from shapeguard.ops import describe

Activation: TypeAlias = Callable[[Tensor], Tensor]


def _sweep(
    activation: Activation, x: Tensor, first: Tensor, weights: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """One layer in one direction. Gives every state, and the last."""
    drive = linear(x, weights[0], sum(weights[2:]) if weights[2:] else None)  # type: ignore[arg-type]

    def goes_on(step: Tensor, state: Tensor, states: Tensor, drive: Tensor, _: Tensor) -> Tensor:
        return step.squeeze(0) < drive.shape[0]

    def turn(
        step: Tensor, state: Tensor, states: Tensor, drive: Tensor, weight: Tensor
    ) -> tuple[Tensor, ...]:
        state = activation(drive.index_select(0, step) + linear(state, weight))
        return step + 1, fresh(state), states.index_copy(0, step, state)

    step = torch.zeros(1, dtype=torch.int64, device=x.device)
    carried = step, fresh(first), drive.new_zeros(drive.shape)
    _, last, states = private.while_loop(goes_on, turn, carried, (drive, weights[1]))
    return states, last


def _layers(
    activation: Activation,
    x: Tensor,
    hidden: Tensor,
    weights: Sequence[Tensor],
    has_biases: bool,
    depth: int,
    dropped: float,
    trains: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> tuple[Tensor, Tensor]:
    x = x.transpose(0, 1) if is_batch_first else x
    count = 4 if has_biases else 2
    lasts: list[Tensor] = []
    for layer in range(depth):
        if layer and trains and dropped:
            x = dropout(x, dropped)
        directions = []
        for is_reversed in range(1 + is_bidirectional):
            at = len(lasts)
            own = weights[at * count : (at + 1) * count]
            given = x.flip(0) if is_reversed else x
            states, last = _sweep(activation, given, hidden[at : at + 1], own)
            directions.append(states.flip(0) if is_reversed else states)
            lasts.append(last)
        x = torch.cat(directions, 2)
    return x.transpose(0, 1) if is_batch_first else x, torch.cat(lasts)


def _at_any_length(whole: Callable[..., object], activation: Activation) -> Callable[..., object]:
    def rnn(x: Tensor, *rest: Any) -> object:
        is_batch_first = rest[-1]
        if type(x.shape[is_batch_first]) is int:
            return whole(x, *rest)
        return _layers(activation, x, *rest)

    describe(rnn)
    return rnn


RNN_SUBSTITUTES = {
    whole: _at_any_length(whole, activation)
    for whole, activation in ((aten.rnn_tanh.input, torch.tanh), (aten.rnn_relu.input, torch.relu))
}
