"""Functions whose C++ takes a size only as a plain number, which would specialise it.

Given a symbolic one, they are recorded here, before torch parses their arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from shapeguard import _C
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.dispatch import composites
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.inference import described
from shapeguard.adapters.torch.dispatch.plans import plan_from_forms, realise
from shapeguard.adapters.torch.dispatch.rerun import with_rerun_derivative
from shapeguard.adapters.torch.hooks.literals import tensor_from_data
from shapeguard.adapters.torch.operators import aten, operator_of
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.rules import factories, recurrent, windows
from shapeguard.adapters.torch.rules.table import Rule
from shapeguard.adapters.torch.scalars import Float, Int, TorchSize
from shapeguard.adapters.torch.tensor_meta import CPU, Form
from shapeguard.adapters.torch.trace import Trace
from shapeguard.graph.graph import map_leaves
from shapeguard.ops.sizes import ShapeMismatch


def _record(
    trace: Trace,
    op: private.Overload,
    rule: Rule,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    call = Call.of(trace, operator_of(op), args, kwargs)
    forms, options = described(args, kwargs)
    try:
        found = rule(*forms, **options)
    except (ShapeMismatch, TypeError):
        return NotImplemented  # torch then says what is wrong

    def placed(form: Form) -> Form:
        form.device = form.device or (call.operands[0].device if call.operands else CPU)
        return trace.forms.intern(form)

    plan = plan_from_forms(map_leaves(found, placed), False)
    made = realise(trace, plan.results, call.record(plan.val), [])
    for each in proxies_in(made):
        trace.recorder.bind_sizes(each.node)
    return with_rerun_derivative(made, op, args, kwargs) if call.needs_grad else made


def _positional(
    op: private.Overload, args: Sequence[object], named: dict[str, object]
) -> list[Any]:
    """Every argument of `op`. Those that were given by name are taken out of `named`."""
    rest = operator_of(op).parameters[len(args) :]
    return [*args, *[named.pop(each.name, each.default_value) for each in rest]]


def _as_called(
    op: private.Overload,
    rule: Rule,
    trace: Trace,
    func: Callable[..., object],
    *args: object,
    **named: object,
) -> object:
    given = _positional(op, args, named)
    return NotImplemented if named else _record(trace, op, rule, given, {})


def _factory(
    op: private.Overload,
    rule: Rule,
    trace: Trace,
    func: Callable[..., object],
    *args: object,
    **options: Any,
) -> object:
    count = len([each for each in operator_of(op).parameters if not each.kwarg_only])
    is_plain = options.keys() <= {"dtype", "device"} and not proxies_in(args)
    if not (is_plain and len(args) <= count and Int in map(type, args)):
        return NotImplemented
    if (device := options.get("device")) is not None:
        options["device"] = torch.device(device)
    return _record(trace, op, rule, args, options)


def _pool(
    op: private.Overload,
    rule: Rule,
    rank: int,
    trace: Trace,
    func: Callable[..., object],
    *args: object,
    **named: object,
) -> object:
    """For `F.avg_pool2d(x, x.shape[2:])`."""
    if not args or type(args[0]) is not Proxy or named.pop("return_indices", False):
        return NotImplemented
    given = _positional(op, args, named)
    for index, parameter in enumerate(operator_of(op).parameters):
        if str(parameter.type) == "List[int]":
            value = [] if given[index] is None else given[index]
            given[index] = list(value) if isinstance(value, (list, tuple)) else [value] * rank
    if named or trace.autocast or Int not in map(type, given[1]):
        return NotImplemented
    return _record(trace, op, rule, given, {})


def _interpolate(
    trace: Trace, func: Callable[..., object], x: torch.Tensor, *args: object, **named: Any
) -> object:
    """For a `scale_factor` that is worked out from sizes."""
    factors, mode = named.get("scale_factor"), named.get("mode")
    factors = factors if isinstance(factors, (list, tuple)) else [factors] * (x.ndim - 2)
    is_plain = not args and named.get("size") is None and not named.get("recompute_scale_factor")
    if not is_plain or trace.autocast or {Int, Float}.isdisjoint(map(type, factors)):
        return NotImplemented
    name = f"upsample_{mode}{len(factors)}d"
    name = f"_{name}_aa" if named.get("antialias") else name
    aligns = [] if mode == "nearest" else [bool(named.get("align_corners"))]
    if name not in windows.UPSAMPLERS or (not aligns and named.get("align_corners") is not None):
        return NotImplemented
    given = (x, None, *aligns, [factor * 1.0 for factor in factors])
    return _record(trace, getattr(aten, name).vec, windows.scaled, given, {})


def _one_hot(
    trace: Trace, func: Callable[..., object], input: Proxy, num_classes: TorchSize = -1
) -> object:
    if type(num_classes) is not Int:
        return NotImplemented
    try:
        return composites.one_hot(input, num_classes)
    except ShapeMismatch:
        return NotImplemented  # torch then says what is wrong


def _adaptive_avg_pool1d(
    trace: Trace,
    func: Callable[..., object],
    input: torch.Tensor,
    output_size: Any,
) -> object:
    sizes = output_size if isinstance(output_size, (list, tuple)) else [output_size]
    if input.ndim not in (2, 3) or [*map(type, sizes)] != [Int]:
        return NotImplemented
    return F.adaptive_avg_pool2d(input.unsqueeze(-2), (1, sizes[0])).squeeze(-2)


def _diagonal(
    trace: Trace,
    func: Callable[..., object],
    input: torch.Tensor,
    offset: TorchSize = 0,
    dim1: int = 0,
    dim2: int = 1,
) -> object:
    if type(offset) is not Int:
        return NotImplemented
    below = aten.slice.Tensor(input, dim1, _C.sym_max(-offset, 0))
    return aten.slice.Tensor(below, dim2, _C.sym_max(offset, 0)).diagonal(0, dim1, dim2)


def _ctc_loss(
    trace: Trace,
    func: Callable[..., object],
    scores: torch.Tensor,
    targets: torch.Tensor,
    *args: Any,
    **named: object,
) -> object:
    lengths = args[:2]
    if not any(type(each) in (list, tuple) and Int in map(type, each) for each in lengths):
        return NotImplemented
    made = [tensor_from_data(trace, torch.as_tensor, each) for each in lengths]
    made = [
        torch.as_tensor(old) if new is NotImplemented else new
        for old, new in zip(lengths, made, strict=True)
    ]
    return func(scores, targets, *made, *args[2:], **named)


def _handlers() -> dict[object, Callable[..., object]]:
    found: dict[object, Callable[..., object]] = {
        F.interpolate: _interpolate,
        F.one_hot: _one_hot,
        F.adaptive_avg_pool1d: _adaptive_avg_pool1d,
        F.ctc_loss: _ctc_loss,
        **dict.fromkeys((torch.diagonal, torch.Tensor.diagonal), _diagonal),
        torch.istft: partial(_as_called, aten.istft.default, windows.inverse_short_time_fft),
        **dict.fromkeys(
            (private.pad_packed, private.pad_packed_operator),
            partial(_as_called, private.pad_packed_operator, recurrent.pad),
        ),
    }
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
            found[getattr(owner, name)] = partial(_factory, op, rule)
    for rank in (1, 2, 3):
        for kind, pool in (("max", windows.max_pool), ("avg", windows.avg_pool)):
            name = f"{kind}_pool{rank}d"
            op = getattr(aten, name).default
            found[getattr(F, name)] = partial(_pool, op, partial(pool, rank), rank)
    return found


HANDLERS = _handlers()
