"""Operators that give a view or a copy, as the strides decide. The replay makes that choice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from shapeguard._C import statically_known_true
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.plans import Plan, plan_from_forms
from shapeguard.adapters.torch.operators import Operator, aten, operator_of
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import TORCH_SCALARS, asking
from shapeguard.adapters.torch.strides import prefers_channels_last

if TYPE_CHECKING:
    from shapeguard.adapters.torch import private
    from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher


def reshape(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    plan = dispatcher.plan(call)
    x = call.operands[0]
    is_view = x.form.is_viewable_as(plan.val)
    stand_in = aten.view.default if is_view else aten._unsafe_view.default
    return _maybe_view(dispatcher, call, plan, stand_in, (x, plan.val.size), is_view)


def contiguous(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> Proxy:
    trace = dispatcher.trace
    call = Call.of(trace, operator, args, kwargs)
    plan = dispatcher.plan(call)
    x = call.operands[0]
    is_view = plan.val is x.form
    is_plain = kwargs.get("memory_format", torch.contiguous_format) == torch.contiguous_format
    is_sure = is_plain or all(statically_known_true(size > 0) for size in x.form.shape)
    if is_view and is_sure and x.form.exact and not trace.recorder.any_layout:
        return x
    stand_in = aten.alias.default if is_view else aten.clone.default
    result = _maybe_view(dispatcher, call, plan, stand_in, (x,), is_view)
    return trace.layouts.guess_identity(x, result, is_view)


def _maybe_view(
    dispatcher: Dispatcher,
    call: Call,
    plan: Plan,
    stand_in: private.Overload,
    args: Sequence[Any],
    is_view: bool,
) -> Any:
    """Autograd sees `stand_in`, which has the same derivative and is or is not a view."""
    if not dispatcher.needs_autograd(call, True):
        return dispatcher.emit(call, plan)
    result = dispatcher.through_autograd(stand_in, args, {}, partial(dispatcher.emit, call, plan))
    trace = dispatcher.trace
    if call.grad_mode and (call.needs_grad or not trace.depth):
        trace.layouts.guess_aliasing(args[0], result, is_view)
    return result


def to(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Given only a memory format to change, whether `to` copies depends on the strides."""
    if type(args[0]) in TORCH_SCALARS:  # `vmap` casts a number as it would a tensor
        dtype = operator.by_name(args, kwargs)["dtype"]
        return dispatcher.reenter(torch.full, ((), args[0]), {"dtype": dtype, "device": "cpu"})
    if (
        kwargs.get("memory_format", torch.preserve_format) is torch.preserve_format
        and len(args) < 5
    ):
        return NotImplemented
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    given = operator.by_name(call.args, kwargs)
    x, memory_format = call.operands[0], given.get("memory_format")
    wanted = {
        name: getattr(given.get("other"), name, given.get(name)) for name in ("dtype", "device")
    }
    converts = any(value not in (None, getattr(x, name)) for name, value in wanted.items())
    if converts or given.get("copy") or memory_format in (None, torch.preserve_format):
        return NotImplemented
    like = dispatcher.inference.results(
        operator_of(aten.clone.default), (x,), {"memory_format": memory_format}
    )
    form = dispatcher.trace.forms.intern(like.with_doubted_strides())
    plan = plan_from_forms(form, True)
    result = _maybe_view(dispatcher, call, plan, aten.clone.default, (x,), is_view=False)
    is_last = prefers_channels_last(x.form.shape, x.form.strides)
    is_same = is_last != (memory_format == torch.contiguous_format)
    return dispatcher.trace.layouts.guess_identity(x, result, is_same)


def sum_to_size(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    """Autograd hands a gradient on as it is, if each axis that it would sum has a size of 1."""
    count, asking.doubtful_axes = asking.doubtful_axes, 0
    if not count or len(args) < 2 or count != len(args[1]):
        return NotImplemented
    return _maybe_skipped(dispatcher, Call.of(dispatcher.trace, operator, args, kwargs))


def slice_backward(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """A subscript leaves out a slice that turns out to take a whole axis."""
    gradients = dispatcher.trace.gradients
    may_be_whole, gradients.slice_may_be_whole = gradients.slice_may_be_whole, False
    if not may_be_whole:
        return NotImplemented
    return _maybe_skipped(dispatcher, Call.of(dispatcher.trace, operator, args, kwargs))


def _maybe_skipped(dispatcher: Dispatcher, call: Call) -> Proxy:
    """A step of a backward pass that eager takes only where it changes the gradient's shape."""
    trace, op = dispatcher.trace, call.operator.op
    form = trace.forms.intern(dispatcher.plan(call).val.with_doubted_strides())
    emit = partial(dispatcher.emit, call, plan_from_forms(form, False))
    with trace.recording_as("unless_idle", op):
        made: Proxy = (
            dispatcher.through_autograd(op, call.args, call.kwargs, emit)
            if call.needs_grad
            else emit()
        )
    trace.gradients.note_maybe_same(call.operands[0], made)
    return made


def resolve(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> Any:
    """Proxies do not track the lazy conjugate and negative bits, so the replay must look."""
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    x = call.operands[0]
    plan = plan_from_forms(x.form, True)
    result = _maybe_view(dispatcher, call, plan, aten.alias.default, (x,), True)
    return dispatcher.trace.layouts.guess_identity(x, result, True)
