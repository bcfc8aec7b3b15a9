"""Operators that the dispatch mode cannot treat as it treats the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from shapeguard import _C
from shapeguard.errors import UnsupportedError
from shapeguard.frontends.shapes.sizes import ShapeMismatch
from shapeguard.frontends.torch import private
from shapeguard.frontends.torch.dispatch import maybe_views, preconditions
from shapeguard.frontends.torch.dispatch.calls import Call
from shapeguard.frontends.torch.dispatch.inference import described
from shapeguard.frontends.torch.forms import Form
from shapeguard.frontends.torch.operators import Operator, aten
from shapeguard.frontends.torch.proxy import Proxy
from shapeguard.frontends.torch.rules.table import unknowns
from shapeguard.frontends.torch.scalars import SymNode, lower
from shapeguard.frontends.torch.tracking import values
from shapeguard.fx.graph import map_leaves
from shapeguard.fx.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.frontends.torch.dispatch.dispatcher import Dispatcher

# A handler may give NotImplemented, to have the operator treated as usual after all.
Handler = Callable[["Dispatcher", Operator, Any, Any], Any]

RAISE_INDEX_ERROR = ("embedding", "index", "index_put", "index_put_", "index_select", "take")
_LARGEST_LITERAL = 1024


def cannot_trace(operator: Operator, reason: str) -> UnsupportedError:
    return unsupported(f"{operator} cannot be traced: {reason}")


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
    if type(real) is Proxy:
        return NotImplemented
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
        unknowns.count += 1
        return bool(literal) if operator.family == "is_nonzero" else literal
    return dispatcher.emit(call, dispatcher.plan(call))


def _as_strided(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Its derivative, like a decomposition that calls it, is worked out from predicted strides."""
    trace = dispatcher.trace
    x = trace.adopt(args[0])
    if not (trace.discarding or trace.differentiating) and (trace.depth or x.requires_grad):
        trace.layouts.expect_layout(x, with_offset=len(args) > 3 and args[3] is not None)
    return NotImplemented


def _writes_at_indices(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Each takes the indices that another operator does."""
    trace, family = dispatcher.trace, operator.family.removesuffix("_")
    if trace.discarding or trace.differentiating:
        return NotImplemented
    x, index = trace.adopt(args[0]), trace.adopt(args[1 if family == "put" else 2])
    try:
        if family == "put":
            values.INDEX_CHECKS["take"](x, index)
        elif family == "index_reduce":
            values.INDEX_CHECKS["index_add"](x, args[1], index)
        elif -x.ndim <= args[1] < x.ndim:
            values.INDEX_CHECKS["index"](x, [*[None] * (args[1] % x.ndim), index])
    except ShapeMismatch:
        raise IndexError(f"index out of range in {operator.family}") from None
    return NotImplemented


def _group_norm_backward(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """The kernel trusts the gradient to be laid out as the input is, which is only predicted."""
    if args[0].form.exact or private.is_grad_enabled():
        return NotImplemented
    grad = dispatcher.reenter(lambda: torch.empty_like(args[1]).copy_(args[0]), (), {})
    call = Call.of(dispatcher.trace, operator, (grad, *args[1:]), kwargs)
    return dispatcher.emit(call, dispatcher.plan(call))


def _conjugate(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
    """Autograd asks this of the number in `x * 1j`, and needs a tensor back."""
    if type(args[0]) is not complex:
        return NotImplemented
    return dispatcher.reenter(torch.scalar_tensor, (args[0].conjugate(),), {"dtype": torch.cdouble})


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
    "reshape": maybe_views.reshape,
    "contiguous": maybe_views.contiguous,
    "to": maybe_views.to,
    "resolve_conj": maybe_views.resolve,
    "resolve_neg": maybe_views.resolve,
    "detach": _detach,
    "detach_": _detach_in_place,
    "lift_fresh": _lift_fresh,
    "as_strided": _as_strided,
    **dict.fromkeys(("index_fill", "index_reduce", "put"), _writes_at_indices),
    **dict.fromkeys(("index_fill_", "index_reduce_", "put_"), _writes_at_indices),
    "_assert_scalar": _assert_scalar,
    **dict.fromkeys(("sym_constrain_range", "sym_constrain_range_for_size"), _constrain),
    **{f"sym_{name}": _method(name) for name in ("size", "stride", "numel", "storage_offset")},
    "native_group_norm_backward": _group_norm_backward,
    **dict.fromkeys(("conj", "_conj"), _conjugate),
    "is_same_size": _same_size,
    **dict.fromkeys(("item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"), _read),
    **dict.fromkeys(("_make_dual", "_unpack_dual"), _refusal("forward-mode AD is not recorded")),
    "_pack_padded_sequence": _refusal("recurrent layers branch on the lengths; use a mask"),
    "from_file": _refusal("it reads a file"),
}


def _after_preconditions(check: Callable[..., None] | None, handler: Handler | None) -> Handler:
    def checked(dispatcher: Dispatcher, operator: Operator, args: Any, kwargs: Any) -> Any:
        trace = dispatcher.trace
        if not (trace.discarding or trace.differentiating):
            if operator.written:
                preconditions.assume_no_overlap(operator, args, kwargs)
            if check is not None:
                adopted = map_leaves(
                    (args, kwargs), lambda x: trace.adopt(x) if isinstance(x, torch.Tensor) else x
                )
                forms, options = described(*adopted)
                try:
                    check(*forms, **options)
                except ShapeMismatch as error:
                    raise RuntimeError(f"{operator.family}: {error}") from None
        return NotImplemented if handler is None else handler(dispatcher, operator, args, kwargs)

    return checked


def handler_for(operator: Operator) -> Handler | None:
    namespace = operator.op.namespace
    if namespace == "profiler":
        return _run_now
    if namespace == "c10d":
        return _refusal("collectives are recorded only as operators on DTensors")
    check, handler = preconditions.CHECKS.get(operator.family), _HANDLERS.get(operator.family)
    return _after_preconditions(check, handler) if check or operator.written else handler
