"""Functions whose C++ takes a size only as a plain int, which would fix it.

Given a symbolic one, they are recorded here, before torch parses their arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from shapeguard.frontends.shapes.sizes import ShapeMismatch
from shapeguard.frontends.torch.dispatch.calls import Call
from shapeguard.frontends.torch.dispatch.inference import described
from shapeguard.frontends.torch.dispatch.rerun import with_rerun_derivative
from shapeguard.frontends.torch.forms import CPU
from shapeguard.frontends.torch.operators import aten, operator_of
from shapeguard.frontends.torch.proxy import Proxy, proxies_in
from shapeguard.frontends.torch.rules import factories, windows
from shapeguard.frontends.torch.rules.table import Rule
from shapeguard.frontends.torch.scalars import Int
from shapeguard.frontends.torch.trace import Trace


def _record(trace: Trace, op: Any, rule: Rule, args: Any, kwargs: Any) -> Any:
    call = Call.of(trace, operator_of(op), args, kwargs)
    forms, options = described(args, kwargs)
    try:
        form = rule(*forms, **options)
    except (ShapeMismatch, TypeError):
        return NotImplemented  # torch then says what is wrong
    form.device = form.device or (call.operands[0].device if call.operands else CPU)
    form = trace.forms.intern(form)
    made = trace.proxy(call.record(form), form)
    return with_rerun_derivative(made, op, args, kwargs) if call.needs_grad else made


def _make(op: Any, rule: Rule, trace: Trace, func: Any, *args: Any, **options: Any) -> Any:
    count = len([each for each in operator_of(op).parameters if not each.kwarg_only])
    is_plain = options.keys() <= {"dtype", "device"} and not proxies_in(args)
    if not (is_plain and len(args) <= count and Int in map(type, args)):
        return NotImplemented
    if (device := options.get("device")) is not None:
        options["device"] = torch.device(device)
    return _record(trace, op, rule, args, options)


def _pool(op: Any, rule: Rule, rank: int, trace: Trace, func: Any, *args: Any, **named: Any) -> Any:
    """For `F.avg_pool2d(x, x.shape[2:])`."""
    if not args or type(args[0]) is not Proxy or named.pop("return_indices", False):
        return NotImplemented
    parameters = operator_of(op).parameters
    given = list(args) + [named.pop(p.name, p.default_value) for p in parameters[len(args) :]]
    for index, parameter in enumerate(parameters):
        if str(parameter.type) == "List[int]":
            value = [] if given[index] is None else given[index]
            given[index] = list(value) if isinstance(value, (list, tuple)) else [value] * rank
    if named or trace.autocast or Int not in map(type, given[1]):
        return NotImplemented
    return _record(trace, op, rule, given, {})


def _handlers() -> dict[Any, Callable[..., Any]]:
    found: dict[Any, Callable[..., Any]] = {}
    for owner, names, rule in (
        (torch, "linspace logspace", factories.linspace),
        (torch, "hann_window hamming_window blackman_window bartlett_window", factories.window),
        (torch, "tril_indices", factories.tril_indices),
        (torch, "triu_indices", factories.triu_indices),
        (torch.fft, "fftfreq", factories.frequencies),
        (torch.fft, "rfftfreq", factories.real_frequencies),
    ):
        for name in names.split():
            op = getattr(aten, f"fft_{name}" if owner is torch.fft else name).default
            found[getattr(owner, name)] = partial(_make, op, rule)
    for rank in (1, 2, 3):
        for kind, pool in (("max", windows.max_pool), ("avg", windows.avg_pool)):
            name = f"{kind}_pool{rank}d"
            op = getattr(aten, name).default
            found[getattr(F, name)] = partial(_pool, op, partial(pool, rank), rank)
    return found


HANDLERS = _handlers()
