"""A derivative for any operator: the replay runs it again, and has autograd differentiate it."""

from __future__ import annotations

from typing import Any

import torch

from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.dispatch.plans import Made, realise
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.tensor_meta import fresh
from shapeguard.graph.graph import map_leaves
from shapeguard.graph.recorder import unsupported


def with_rerun_derivative(
    made: Any, op: Any, args: Any, kwargs: Any, random_state: torch.Tensor | None = None
) -> Any:
    """`made`, which `op` gave, with a history. `random_state` is from before it drew numbers."""
    return private.bare_apply(_Rerun)((made, op, args, kwargs, random_state), *proxies_in(args))


class _Rerun(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *inputs: Proxy) -> Any:
        made, ctx.op, ctx.args, ctx.kwargs, ctx.random_state = call
        results = made if isinstance(made, (list, tuple)) else [made]
        ctx.has_gradient = list(map(runtime.is_differentiable, results))
        ctx.save_for_backward(*inputs)
        return made

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        inputs = ctx.saved_tensors
        given = [grad for grad, has in zip(grads, ctx.has_gradient, strict=True) if has]
        with torch.random.fork_rng([], enabled=ctx.random_state is not None):
            if ctx.random_state is not None:
                if inputs[0].device.type != "cpu":
                    raise unsupported(f"the derivative of {ctx.op} with dropout, off the CPU")
                torch.set_rng_state(ctx.random_state)
            found = iter(_gradients(ctx, given, inputs))
        return None, *[next(found) if runtime.is_differentiable(x) else None for x in inputs]


def _gradients(ctx: Any, given: list[Proxy], inputs: tuple[Proxy, ...]) -> Any:
    trace, keeps_history = inputs[0].tracing, private.is_grad_enabled()
    target = backward = runtime.wrapped("backward", ctx.op)
    if trace.began_with_autocast:
        target = runtime.wrapped("without_autocast", target)
    if keeps_history != trace.began_with_grad:
        target = runtime.wrapped("with_grad" if keeps_history else "without_grad", target)
    forms = [
        trace.forms.intern(fresh(x.form.shape, x.dtype, exact=False, device=x.device))
        for x in filter(runtime.is_differentiable, inputs)
    ]
    args = (given, *ctx.args)
    node_args, node_kwargs = map_leaves((args, ctx.kwargs), trace.argument)
    node = trace.record(target, node_args, forms, node_kwargs)
    made = realise(trace, tuple(map(Made, forms)), node, [])
    return with_rerun_derivative(made, backward, args, ctx.kwargs, ctx.random_state)
