"""Seeding, saving and restoring torch's default generator, which a replay must do again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.tensor_meta import CPU, fresh
from shapeguard.adapters.torch.trace import Trace
from shapeguard.graph.recorder import unsupported

with private.eager():
    _STATE_SIZE = len(torch.get_rng_state())


def _seed(trace: Trace, seed: int) -> torch.Generator:
    trace.record(torch.random.manual_seed, (trace.argument(seed),))
    return torch.default_generator


def _get_state(trace: Trace) -> Proxy:
    return trace.call(torch.get_rng_state, (), fresh((_STATE_SIZE,), torch.uint8, device=CPU))


def _set_state(trace: Trace, state: torch.Tensor) -> torch.Generator:
    trace.record(torch.set_rng_state, (trace.argument(state),))
    return torch.default_generator


def _on_default_generator(record: Callable[..., Any] | None) -> Callable[..., Any]:
    def intercept(trace: Trace, original: Any, generator: torch.Generator, *args: Any) -> Any:
        if generator is not torch.default_generator:
            return original(generator, *args)
        if record is None:
            raise unsupported(f"the random generator's {original.__name__}() cannot be traced")
        return record(trace, *args)

    return intercept


# What stands in for each method of `torch.Generator`.
METHODS = {
    "manual_seed": _on_default_generator(_seed),
    "get_state": _on_default_generator(_get_state),
    "set_state": _on_default_generator(_set_state),
    **dict.fromkeys(
        ("seed", "initial_seed", "clone_state", "__reduce__", "__setstate__"),
        _on_default_generator(None),
    ),
}
