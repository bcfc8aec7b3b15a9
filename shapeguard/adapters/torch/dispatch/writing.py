"""Operators that write to their arguments: in place, through `out=`, or to sizes and strides."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.plans import plan_from_forms, realise
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.scalars import lower
from shapeguard.adapters.torch.tensor_meta import Form, fresh
from shapeguard.ops.axes import same_shape
from shapeguard.ops.sizes import ShapeMismatch, numel

if TYPE_CHECKING:
    from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher
    from shapeguard.inputs import Shape

_ROW_MAJOR = (None, torch.contiguous_format)


def record_write(dispatcher: Dispatcher, call: Call) -> object:
    operator = call.operator
    written = call.written()
    if operator.changes_layout:
        dispatcher.trace.folds.views_may_be_redone = True
        return _change_layout(dispatcher, call, written[0])
    for tensor in proxies_in(written):
        tensor.memory.writes += 1
        dispatcher.trace.folds.views_may_be_redone |= tensor.memory.is_shared
    if operator.outs:
        return _fill_outs(dispatcher, call, written[-len(operator.outs) :])
    if any(each.alias_info is None for each in operator.returns):
        return dispatcher.emit(call, dispatcher.plan(call))
    dispatcher.check_in_place(call)
    call.record(written[0].form if operator.returns else None)
    if len(operator.returns) > 1:
        return tuple(written[: len(operator.returns)])
    return written[0] if operator.returns else None


def _change_layout(dispatcher: Dispatcher, call: Call, tensor: Proxy) -> Proxy:
    trace, operator = dispatcher.trace, call.operator
    if trace.began_with_grad and tensor.requires_grad and not call.grad_mode:
        raise operator.refusal("it reshapes a tensor that requires grad, with grad mode off")
    if (
        operator.family in ("resize_", "resize_as_")
        and call.kwargs.get("memory_format") in _ROW_MAJOR
    ):
        wanted = call.args[1]
        shape = wanted.form.shape if type(wanted) is Proxy else tuple(map(lower, wanted))
        if not all(_C.require(size >= 0, "sizes must not be negative") for size in shape):
            raise RuntimeError(f"{operator.family}: sizes must not be negative")
        form = _resized(dispatcher, tensor, shape)
    elif operator.functional is not None and operator.functional.is_view:
        form = dispatcher.inference.results(operator.functional, call.args, call.kwargs)
    else:
        raise operator.refusal("it replaces a tensor's memory")
    trace.change_form(tensor, form, call.record(form), tensor.memory)
    return tensor


def _resized(dispatcher: Dispatcher, tensor: Proxy, shape: Shape) -> Form:
    form = fresh(shape, tensor.dtype, exact=False, device=tensor.device)
    return dispatcher.trace.forms.intern(form)


def _fill_outs(dispatcher: Dispatcher, call: Call, outs: list[Proxy]) -> Proxy | tuple[Proxy, ...]:
    trace, operator = dispatcher.trace, call.operator
    if operator.functional is None or any(type(out) is not Proxy for out in outs):
        raise operator.refusal("call it without `out=`")
    kwargs = {name: value for name, value in call.kwargs.items() if name not in operator.outs}
    found = dispatcher.inference.results(operator.functional, call.args, kwargs)
    results = found if type(found) is tuple else (found,)
    forms = [_out_form(dispatcher, out, result) for out, result in zip(outs, results, strict=True)]
    plan = plan_from_forms(tuple(forms) if len(outs) > 1 else forms[0], False)
    made = proxies_in(realise(trace, plan.results, call.record(plan.val), []))
    for out, new in zip(outs, made, strict=True):
        if new.form is not out.form:
            trace.change_form(out, new.form, new.node, out.memory)
            trace.recorder.bind_sizes(new.node)
    return tuple(outs) if len(outs) > 1 else outs[0]


def _out_form(dispatcher: Dispatcher, out: Proxy, result: Form) -> Form:
    """torch resizes an `out` that does not fit."""
    if not known(numel(out.form.shape) == 0):
        try:
            same_shape(out.form.shape, result.shape, what="`out` must have the shape of the result")
            return out.form
        except ShapeMismatch:
            pass
    return _resized(dispatcher, out, result.shape)
