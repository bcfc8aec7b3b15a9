"""Operators that the dispatch mode cannot treat as it treats the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from shapeguard import _C
from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.dispatch import maybe_views
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.composites import recording_fused_attention
from shapeguard.adapters.torch.operators import Operator
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.table import RULES, unknowns
from shapeguard.adapters.torch.scalars import SymNode, lift, lower
from shapeguard.adapters.torch.tensor_meta import fresh_like
from shapeguard.adapters.torch.tracking import quotients, values

if TYPE_CHECKING:
    from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher

# A handler may give NotImplemented, to have the operator treated as usual after all.
Handler = Callable[["Dispatcher", Operator, Sequence[Any], Mapping[str, object]], object]


def _detach(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    """Autograd detaches what it saves, and attaches it again. That needs no node."""
    trace = dispatcher.trace
    x = trace.adopt(args[0])
    if not (trace.pending_call is not None or (x.carries_grad and not x.requires_grad)):
        return NotImplemented
    alias = trace.proxy(x.node, x.form, x.memory)
    alias.carries_grad = True
    return alias


def _detach_in_place(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> torch.Tensor:
    x = dispatcher.trace.adopt(args[0])
    if x.requires_grad:
        dispatcher.trace.record(operator.op, (x.node,))
        dispatcher.through_autograd(operator.op, (x,), {}, lambda: x)
    return x


def _lift_fresh(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    return NotImplemented if type(args[0]) is Proxy else dispatcher.trace.constants.lift(args[0])


_ITEM = ("item", "_local_scalar_dense")


def _read(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Operators that give a Python value, and so have no use for autograd."""
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    literal = values.constant_of(call.operands[0])
    if len(call.operands) == 1 and type(literal) in (bool, int, float, complex):
        unknowns.count += 1
        return bool(literal) if operator.family == "is_nonzero" else literal
    if operator.family in _ITEM and (size := values.size_of(call.operands[0])) is not None:
        unknowns.count += 1
        return lift(size)
    if len(call.operands) == 1 and (truth := quotients.truth_of(call.operands[0])) is not None:
        unknowns.count += 1
        return bool(truth) if operator.family == "is_nonzero" else lift(truth)
    return dispatcher.emit(call, dispatcher.plan(call))


def _as_strided(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    """Its derivative, like a decomposition that calls it, is worked out from predicted strides."""
    trace = dispatcher.trace
    x = trace.adopt(args[0])
    if not (trace.discarding or trace.differentiating) and (trace.depth or x.requires_grad):
        trace.layouts.expect_layout(x, with_offset=len(args) > 3 and args[3] is not None)
    return NotImplemented


def _norm_backward(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    """The kernels can misread a gradient that is not laid out as the input is."""
    trace, (grad, x, *rest) = dispatcher.trace, args
    if private.is_grad_enabled():
        return NotImplemented
    form = fresh_like(trace.adopt(x).form, grad.dtype)
    form.device = grad.device
    grad = trace.call(runtime.laid_out_like, (grad, x), form)
    call = Call.of(trace, operator, (grad, x, *rest), kwargs)
    return dispatcher.emit(call, dispatcher.plan(call))


def _attention_backward(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    call = Call.of(dispatcher.trace, operator, args, kwargs)
    if call.needs_grad:
        return NotImplemented
    with recording_fused_attention(operator.op, *call.operands[1:4]):
        return dispatcher.emit(call, dispatcher.plan(call))


def _conjugate(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Autograd asks this of the number in `x * 1j`, and needs a tensor back."""
    if type(args[0]) is not complex:
        return NotImplemented
    return dispatcher.reenter(torch.scalar_tensor, (args[0].conjugate(),), {"dtype": torch.cdouble})


def _autocast_within(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    """For a composite that is one node, but inside which a GPU's autocast widens operators."""
    if dispatcher.trace.autocast and args[0].device.type != "cpu" and args[0].dtype.itemsize < 4:
        raise operator.refusal("under autocast, give it a float32 tensor")
    return NotImplemented


def _autocast_narrows(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    """For one that is one node, but whose last product a GPU's autocast makes in half precision."""
    if dispatcher.trace.autocast and args[0].device.type != "cpu":
        raise operator.refusal("call it with autocast off")
    return NotImplemented


def _same_size(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: object
) -> bool:
    a, b = (dispatcher.trace.adopt(each).form.shape for each in args)
    return len(a) == len(b) and all(m == n for m, n in zip(a, b, strict=True))


def _assert_scalar(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> None:
    _C.check(lower(args[0]), args[1])


def _constrain(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> None:
    low = 0 if operator.family.endswith("size") else None
    SymNode(lower(args[0])).constrain(kwargs.get("min", low), kwargs.get("max"))


def _method(name: str) -> Handler:
    return lambda dispatcher, operator, args, kwargs: getattr(
        dispatcher.trace.adopt(args[0]), name
    )(*args[1:])


def _run_now(
    dispatcher: Dispatcher, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    return operator.call(*args, **kwargs)


def _refusal(reason: str) -> Handler:
    def refuse(
        dispatcher: Dispatcher, operator: Operator, args: object, kwargs: object
    ) -> NoReturn:
        raise operator.refusal(reason)

    return refuse


_HANDLERS: dict[str, Handler] = {
    "reshape": maybe_views.reshape,
    "contiguous": maybe_views.contiguous,
    "to": maybe_views.to,
    "slice_backward": maybe_views.slice_backward,
    "sum": maybe_views.sum_to_size,
    "resolve_conj": maybe_views.resolve,
    "resolve_neg": maybe_views.resolve,
    "detach": _detach,
    "detach_": _detach_in_place,
    "lift_fresh": _lift_fresh,
    "as_strided": _as_strided,
    "_assert_scalar": _assert_scalar,
    **dict.fromkeys(("sym_constrain_range", "sym_constrain_range_for_size"), _constrain),
    **{f"sym_{name}": _method(name) for name in ("size", "stride", "numel", "storage_offset")},
    **dict.fromkeys(("native_group_norm_backward", "native_batch_norm_backward"), _norm_backward),
    **dict.fromkeys(("conj", "_conj"), _conjugate),
    **dict.fromkeys(("mvlgamma", "_safe_softmax"), _autocast_within),
    **dict.fromkeys(("pinverse", "linalg_pinv"), _autocast_narrows),
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
    "is_same_size": _same_size,
    **dict.fromkeys(("item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"), _read),
    **dict.fromkeys(("_make_dual", "_unpack_dual"), _refusal("forward-mode AD is not recorded")),
    "from_file": _refusal("it reads a file"),
}


def handler_for(operator: Operator) -> Handler | None:
    namespace = operator.op.namespace
    if namespace == "profiler":
        return _run_now
    if operator.communicates and operator.family not in RULES:
        return _refusal("it is not among the collectives that are recorded")
    return _HANDLERS.get(operator.family)
