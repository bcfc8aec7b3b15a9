"""Operators that the dispatch mode cannot treat as it treats the rest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from shapeguard import _C
from shapeguard.errors import UnsupportedError
from shapeguard.frontends.torch import private, values
from shapeguard.frontends.torch.calls import Call
from shapeguard.frontends.torch.forms import Form
from shapeguard.frontends.torch.operators import Operator, aten, operator_of
from shapeguard.frontends.torch.plans import plan_from_forms
from shapeguard.frontends.torch.rules.views import is_certainly_a_view
from shapeguard.frontends.torch.scalars import SymNode, lower
from shapeguard.fx.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.frontends.torch.dispatch import Dispatcher

# A handler may give NotImplemented, to have the operator treated as usual after all.
Handler = Callable[["Dispatcher", Operator, Any, Any], Any]

RAISE_INDEX_ERROR = ("embedding", "index", "index_put", "index_put_", "index_select", "take")
_LARGEST_LITERAL = 1024


def cannot_trace(operator: Operator, reason: str) -> UnsupportedError:
    return unsupported(f"{operator} cannot be traced: {reason}")


def _reshape(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Recorded whole, for the replay to choose between a view and a copy."""
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    plan = dispatcher.plan(call)
    x = call.operands[0]
    is_view = is_certainly_a_view(x.form, plan.val)
    stand_in = aten.view.default if is_view else aten._unsafe_view.default
    return _maybe_view(dispatcher, call, plan, stand_in, (x, plan.val.size), is_view)


def _contiguous(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    trace = dispatcher.trace
    call = Call.of(trace, operator, args, kwargs)
    plan = dispatcher.plan(call)
    x = call.operands[0]
    is_view = plan.val is x.form
    if is_view and x.form.exact and not trace.recorder.any_layout:
        return x
    stand_in = aten.alias.default if is_view else aten.clone.default
    return _maybe_view(dispatcher, call, plan, stand_in, (x,), is_view)


def _maybe_view(
    dispatcher: Dispatcher, call: Call, plan: Any, stand_in: Any, args: Any, is_view: bool
) -> Any:
    """Autograd sees `stand_in`, which has the same derivative and is or is not a view."""
    if not dispatcher.needs_autograd(call, True):
        return dispatcher.emit(call, plan)
    result = dispatcher.through_autograd(stand_in, args, {}, partial(dispatcher.emit, call, plan))
    trace = dispatcher.trace
    if call.grad_mode and (call.needs_grad or not trace.depth):
        trace.layouts.guess_aliasing(args[0], result, is_view)
    return result


def _to(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Given only a memory format to change, whether `to` copies depends on the strides."""
    if (
        kwargs.get("memory_format", torch.preserve_format) is torch.preserve_format
        and len(args) < 5
    ):
        return NotImplemented
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    given = dict(zip([each.name for each in operator.parameters], call.args, strict=False)) | kwargs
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
    return _maybe_view(dispatcher, call, plan, aten.clone.default, (x,), is_view=False)


def _resolve(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Proxies do not track the lazy conjugate and negative bits, so the replay must look."""
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    x = call.operands[0]
    plan = plan_from_forms(x.form, True)
    return _maybe_view(dispatcher, call, plan, aten.alias.default, (x,), True)


def _detach(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Autograd detaches what it saves, and attaches it again. That needs no node."""
    trace = dispatcher.trace
    x = trace.adopt(args[0])
    if not (trace.awaited is not None or (x.carries_grad and not x.requires_grad)):
        return NotImplemented
    alias = trace.proxy(x.node, x.form, x.memory)
    alias.carries_grad = True
    return alias


def _detach_in_place(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    x = dispatcher.trace.adopt(args[0])
    if x.requires_grad:
        dispatcher.trace.record(operator.op, (x.node,))
        dispatcher.through_autograd(operator.op, (x,), {}, lambda: x)
    return x


def _lift_fresh(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """A tensor written out in the program. Each run gets a copy, since it may write to it."""
    trace, (real,) = dispatcher.trace, args
    with private.eager():
        kept = real.clone()  # it may share a NumPy array's memory
        form = trace.forms.intern(
            Form(tuple(kept.shape), kept.stride(), 0, kept.dtype, kept.device)
        )
        small = kept.numel() <= _LARGEST_LITERAL and not kept.is_meta
        literal = kept.tolist() if small else None
    held = None if trace.discarding else trace.recorder.add_constant(kept, form)
    made = trace.proxy(trace.record(aten.clone.default, (held,), form), form)
    made.known_values = values.Values(literal=literal)
    return made


def _read(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Operators that give a Python value, and so have no use for autograd."""
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    literal = values.constant_of(call.operands[0])
    if len(call.operands) == 1 and type(literal) in (bool, int, float, complex):
        return bool(literal) if operator.family == "is_nonzero" else literal
    return dispatcher.emit(call, dispatcher.plan(call))


def _as_strided(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Its derivative, like a decomposition that calls it, is worked out from predicted strides."""
    trace = dispatcher.trace
    x = trace.adopt(args[0])
    if not (trace.discarding or trace.differentiating) and (trace.depth or x.requires_grad):
        trace.layouts.expect_layout(x, with_offset=len(args) > 3 and args[3] is not None)
    return NotImplemented


def _group_norm_backward(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """The kernel takes a contiguous gradient on trust, and autograd went by predicted strides."""
    if args[0].form.exact or private.is_grad_enabled():
        return NotImplemented
    grad = dispatcher.reenter(
        aten.clone.default, args[:1], {"memory_format": torch.contiguous_format}
    )
    call = Call.of(dispatcher.trace, operator, (grad, *args[1:]), kwargs)
    return dispatcher.emit(call, dispatcher.plan(call))


def _same_size(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    a, b = (dispatcher.trace.adopt(each).form.shape for each in args)
    return len(a) == len(b) and all(m == n for m, n in zip(a, b, strict=True))


def _assert_scalar(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> None:
    _C.check(lower(args[0]), args[1])


def _constrain(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> None:
    low = 0 if operator.family.endswith("size") else None
    SymNode(lower(args[0])).constrain(kwargs.get("min", low), kwargs.get("max"))


def _method(name: str) -> Handler:
    return lambda dispatcher, operator, args, kwargs: getattr(
        dispatcher.trace.adopt(args[0]), name
    )(*args[1:])


def _run_now(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    return operator.call(*args, **kwargs)


def _refusal(reason: str) -> Handler:
    def refuse(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
        raise cannot_trace(operator, reason)

    return refuse


_HANDLERS: dict[str, Handler] = {
    "reshape": _reshape,
    "contiguous": _contiguous,
    "to": _to,
    "resolve_conj": _resolve,
    "resolve_neg": _resolve,
    "detach": _detach,
    "detach_": _detach_in_place,
    "lift_fresh": _lift_fresh,
    "as_strided": _as_strided,
    "_assert_scalar": _assert_scalar,
    **dict.fromkeys(("sym_constrain_range", "sym_constrain_range_for_size"), _constrain),
    **{f"sym_{name}": _method(name) for name in ("size", "stride", "numel", "storage_offset")},
    "native_group_norm_backward": _group_norm_backward,
    "is_same_size": _same_size,
    **dict.fromkeys(("item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"), _read),
    **dict.fromkeys(("_make_dual", "_unpack_dual"), _refusal("forward-mode AD is not recorded")),
    "_pack_padded_sequence": _refusal("recurrent layers branch on the lengths; use a mask"),
    "from_file": _refusal("it reads a file"),
}


def handler_for(operator: Operator) -> Handler | None:
    namespace = operator.op.namespace
    if namespace == "profiler":
        return _run_now
    if namespace == "c10d":
        return _refusal("collectives are recorded only as operators on DTensors")
    return _HANDLERS.get(operator.family)
