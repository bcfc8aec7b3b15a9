"""Records the gradients of a product as one call, which `products` makes in a replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private, products, runtime
from shapeguard.adapters.torch.dispatch.rerun import Gradients, last_first, record_gradients
from shapeguard.adapters.torch.operators import Operator, aten
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.rules.einsum import labels_of
from shapeguard.adapters.torch.strides import is_one, same
from shapeguard.adapters.torch.tensor_meta import Form, fresh
from shapeguard.graph.graph import Node, map_leaves


def _has_certain_strides(form: Form) -> bool:
    return form.exact and all(known(size > 1) for size in form.shape)


class _Operand(NamedTuple):
    """As it was in the forward pass."""

    proxy: Proxy
    node: Node
    form: Form

    def for_its_layout(self) -> Proxy:
        """A tensor with no history that is laid out as it was. Eager has let go of its values."""
        proxy, form, trace = self.proxy, self.form, self.proxy.tracing
        if proxy.form is form and (
            self.node in trace.state.given or not _has_certain_strides(form)
        ):
            return trace.proxy(self.node, form, proxy.memory)
        options = {"dtype": form.dtype, "device": form.device}
        layout = list(form.shape), list(form.strides)
        blank = Form(form.shape, form.strides, 0, form.dtype, form.device)
        return trace.call(aten.empty_strided.default, layout, blank, options)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *operands: Proxy) -> object:
        made, ctx.op, ctx.args, ctx.kwargs = call
        ctx.operands = [_Operand(each, each.node, each.form) for each in operands]
        tracked = ctx.needs_input_grad[1:]
        ctx.save_for_backward(
            *[x if products.is_read(ctx.op, at, tracked) else None for at, x in enumerate(operands)]
        )
        return made

    @staticmethod
    def backward(ctx: Any, *grads: Proxy) -> Gradients:
        saved, tracked = ctx.saved_tensors, list(ctx.needs_input_grad[1:])
        positions = [at for at, is_tracked in enumerate(tracked) if is_tracked]
        found: dict[int, Proxy] = {}
        # For another backward pass, each gradient's history must hold only what it depends on.
        for group in [[at] for at in positions] if private.is_grad_enabled() else [positions]:
            wanted = [at in group for at in range(len(tracked))]
            operands = [
                saved[at] if products.is_read(ctx.op, at, wanted) else each.for_its_layout()
                for at, each in enumerate(ctx.operands)
            ]
            args = (grads[0], tracked, wanted, *_with_operands(ctx.args, operands))
            forms = [_gradient_form(ctx.operands[at].form) for at in group]
            made = record_gradients(runtime.wrapped("gradients", ctx.op), args, ctx.kwargs, forms)
            found |= zip(group, made, strict=True)
        for at, gradient in found.items():
            # It may be the result's own gradient.
            if products.is_bias(ctx.op, at) and gradient.ndim == grads[0].ndim:
                gradient.tracing.gradients.note_maybe_same(grads[0], gradient)
        return None, *map(found.get, range(len(tracked)))


def _with_operands(args: tuple[object, ...], operands: list[Proxy]) -> tuple[object, ...]:
    rest = iter(operands)
    made: tuple[object, ...] = map_leaves(args, lambda _: next(rest), (Proxy,))
    return made


def _gradient_form(form: Form) -> Form:
    is_flipped = form.ndim == 2 and is_one(form.strides[0]) and same(form.strides[1], form.shape[0])
    order = [0, 1] if is_flipped else None
    return fresh(form.shape, form.dtype, order, exact=False, device=form.device)


_apply = private.bare_apply(_Product)


def product(
    operator: Operator, record: Callable[[], Proxy], *args: object, **kwargs: object
) -> object:
    operands = proxies_in(args)
    if operator.family == "tensordot" or (operator.family == "matmul" and operands[0].ndim > 2):
        operands = last_first(operands)
    return _apply((record(), operator.op, args, kwargs), *operands)


def addmm(
    operator: Operator, record: Callable[[], Proxy], *args: Proxy, **scales: object
) -> object:
    """torch's own formula serves wherever the strides that it asks about are certain."""
    if all(_has_certain_strides(each.form) for each in args[1:]):
        return NotImplemented
    return product(operator, record, *args, **scales)


def einsum(
    operator: Operator,
    record: Callable[[], Proxy],
    equation: str,
    operands: list[Proxy],
    **options: object,
) -> object:
    if labels_of(equation, [each.form for each in operands]) is None:
        return NotImplemented
    op = operands[0].tracing.as_replayed(operator.op)
    return _apply((record(), op, (equation, operands), options), *last_first(operands))


def masked_fill(operator: Operator, record: Callable[[], Proxy], *args: Proxy) -> object:
    """For a subclass such as ours, torch sums the value's gradient in another order."""
    return product(operator, record, *args) if args[2].requires_grad else NotImplemented
