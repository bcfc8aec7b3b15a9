"""A derivative for any operator: the replay runs it again, and has autograd differentiate it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import torch

from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.dispatch.plans import PlannedTensor, realise
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.tensor_meta import CPU, Form, fresh
from shapeguard.graph.graph import map_leaves
from shapeguard.graph.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

# What a `backward` gives: one for each argument of its `forward`.
Gradients: TypeAlias = tuple[torch.Tensor | None, ...]


class Draws(NamedTuple):
    """A device's random state before an operator drew from it. `state` is None if restoring it
    would not repeat the draw."""

    device: torch.device
    state: Proxy | None

    @contextmanager
    def repeated(self, op: Callable[..., object]) -> Iterator[None]:
        if self.state is None:
            raise unsupported(f"the derivative of {op} with dropout, on {self.device}")
        trace = self.state.tracing
        now = read_random_state(trace, self.device)
        trace.record(runtime.write_random_state, (self.device, self.state.node))
        yield
        trace.record(runtime.write_random_state, (self.device, now.node))


def read_random_state(trace: Trace, device: torch.device) -> Proxy:
    with private.eager():
        size = runtime.random_state_size(device)
    return trace.call(runtime.read_random_state, (device,), fresh((size,), torch.uint8, device=CPU))


def with_rerun_derivative(
    made: object,
    op: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    draws: Draws | None = None,
) -> object:
    """Give `made`, the result of `op`, an autograd history. Keyword arguments get no gradient."""
    inputs = last_first(proxies_in(args))
    return private.bare_apply(_Rerun)((made, op, args, kwargs, draws), *inputs)


def last_first(inputs: list[Proxy]) -> list[Proxy]:
    """A tensor that is given twice gets its last gradient first, as it does from a composite."""
    if len(set(map(id, inputs))) == len(inputs):
        return inputs
    return [aten.alias.default(each) if each.requires_grad else each for each in inputs]


class _Rerun(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[object, ...], *inputs: Proxy) -> object:
        made, ctx.op, ctx.args, ctx.kwargs, ctx.draws = call
        results = made if isinstance(made, (list, tuple)) else [made]
        ctx.has_gradient = list(map(runtime.is_differentiable, results))
        ctx.settings = dict(inputs[0].tracing.settings)
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)  # zeros would have a say in the layout of a sum
        return made

    @staticmethod
    def backward(ctx: Any, *grads: Proxy | None) -> Gradients:
        inputs = ctx.saved_tensors
        given = [grad for grad, has in zip(grads, ctx.has_gradient, strict=True) if has]
        if not proxies_in(given):
            return (None,) * (1 + len(inputs))
        # The forward's settings chose its kernel, and another kernel would draw other numbers.
        trace = inputs[0].tracing
        settings, trace.settings = trace.settings, ctx.settings
        try:
            with nullcontext() if ctx.draws is None else ctx.draws.repeated(ctx.op):
                found = iter(_gradients(ctx, given, inputs))
        finally:
            trace.settings = settings
        return None, *[next(found) if runtime.is_differentiable(x) else None for x in inputs]


def _gradients(ctx: Any, given: list[Proxy | None], inputs: tuple[Proxy, ...]) -> Sequence[Proxy]:
    forms = [
        fresh(x.form.shape, x.dtype, exact=False, device=x.device)
        for x in inputs
        if runtime.is_differentiable(x)
    ]
    backward = runtime.wrapped("backward", ctx.op)
    return record_gradients(backward, (given, *ctx.args), ctx.kwargs, forms, ctx.draws)


def record_gradients(
    function: runtime.Wrapped,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    forms: list[Form],
    draws: Draws | None = None,
) -> Sequence[Proxy]:
    """Record a call in a backward pass, which gives a new tensor for each of `forms`."""
    trace, keeps_history = proxies_in(args[0])[0].tracing, private.is_grad_enabled()
    target = function
    if trace.began_with_autocast:
        target = runtime.wrapped("without_autocast", target)
    if keeps_history != trace.began_with_grad:
        target = runtime.wrapped("with_grad" if keeps_history else "without_grad", target)
    if private.is_autocast_on():
        kwargs = {**kwargs, function.autocast_keyword: runtime.autocast_state()}
    forms = list(map(trace.forms.intern, forms))
    node_args, node_kwargs = map_leaves((args, kwargs), trace.argument)
    node = trace.record(target, node_args, [*forms], node_kwargs)
    made = realise(trace, tuple(map(PlannedTensor, forms)), node, [])
    if keeps_history:
        made = with_rerun_derivative(made, function, args, kwargs, draws)
    return proxies_in(made)
