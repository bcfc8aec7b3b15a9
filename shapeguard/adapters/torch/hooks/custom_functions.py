"""Calls with a backward pass of their own: an `autograd.Function`, and a checkpoint."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from shapeguard.adapters.torch import checkpoints, private, private_python
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.rules.table import unknowns
from shapeguard.adapters.torch.scalars import TORCH_SCALARS
from shapeguard.adapters.torch.trace import Trace
from shapeguard.capture import attributes
from shapeguard.graph.control import has_regions
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import member_of
from shapeguard.missing import MISSING
from shapeguard.ops import written

_PLAIN = (Proxy, int, float, bool, str, type(None), torch.dtype, *TORCH_SCALARS)


def _followed_apply(trace: Trace, function: Any) -> Any:
    """torch's C++ looks the methods up on the class, so a subclass holds their rewritten copies."""
    capture, methods = trace.capture, {"__module__": function.__module__}
    for name in ("forward", "setup_context", "backward", "vjp"):
        method = attributes.load(capture, function, name)
        if capture.follows(method):
            methods[name] = staticmethod(capture.followed(method))
        elif hasattr(method, "__wrapped__"):
            methods[name] = staticmethod(capture.library_callee(method))
    subclass = type(function)(function.__name__, (function,), methods)
    return member_of(torch.autograd.Function, "apply").__get__(None, subclass)


def apply_function(
    trace: Trace, function: type[torch.autograd.Function], /, *args: object, **kwargs: object
) -> object:
    """Trace its forward. For the replay to have its backward too, the graph calls the function
    itself where it can; elsewhere, differentiating the replay is refused."""
    apply = _followed_apply(trace, function)
    # Inside an operator, it supplies that operator's derivative, which the replay gets with it.
    if trace.depth or trace.pending_call is not None:
        return apply(*args, **kwargs)
    args = tuple(trace.adopt(x) if isinstance(x, torch.Tensor) else x for x in args)
    nodes = trace.recorder.nodes
    start, symbols, folds = len(nodes), unknowns.count, trace.folds.count
    given = tuple(map(trace.argument, args))
    journal_uses = trace.capture.outside.journal_uses
    result = apply(*args, **kwargs)
    with private.no_function_modes():
        outputs = [each for each in proxies_in(result) if each.requires_grad]
        inputs = [each.node for each in args if type(each) is Proxy and each.requires_grad]
    if not outputs or not inputs or not torch.is_grad_enabled():
        return result
    rewrites_input = any(each is arg for each in outputs for arg in args)
    trace.refuse_derivatives(function.__name__, outputs, inputs)
    can_call = (
        trace.began_with_grad
        # torch's own, such as those behind a module's backward hooks, are set up from outside.
        and not function.__module__.startswith("torch.")
        and not (kwargs or rewrites_input or trace.recorder.any_layout or trace.autocast)
        and not (trace.depth or trace.differentiating or trace.began_with_autocast)
        and (symbols, folds) == (unknowns.count, trace.folds.count)
        # It would run before the replay has made its stores, and make its own a second time.
        and journal_uses == trace.capture.outside.journal_uses
        and all(type(each) in _PLAIN for each in args)
        and _is_self_contained(nodes[start:], given)
    )
    if can_call and has_regions(nodes[start:]):
        raise unsupported(f"it is in {function.__name__}.forward, which has its own derivative")
    if can_call:
        trace.detached.clear()
        trace.folds.fold(start, function.apply, given, {}, result, reversible=True)
    return result


def checkpoint(
    trace: Trace, original: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    """Marks the checkpoint in the graph. If it changes state, the replay cannot be differentiated:
    eager's backward pass would make those changes again."""
    start, stores = len(trace.recorder.nodes), _net_stores(trace)
    is_marked = (
        kwargs.get("use_reentrant") is False and trace.began_with_grad and torch.is_grad_enabled()
    )
    if is_marked:
        saved = [trace.argument(each) for each in args if isinstance(each, torch.Tensor)]
        preserves_draws = bool(kwargs.get("preserve_rng_state", True))
        trace.record(checkpoints.begin_checkpoint, (preserves_draws, *saved))
    try:
        result = trace.followed(private_python.inside_dynamo_wrapper(original) or original)(
            *args, **kwargs
        )
    finally:
        if is_marked:
            trace.record(checkpoints.end_checkpoint, ())
    changed = (each for node in trace.recorder.nodes[start:] for each in written(node))
    writes_state = any(each.op in ("get_attr", "placeholder") for each in changed)
    if writes_state or list(map(id, stores)) != list(map(id, _net_stores(trace))):
        with private.no_function_modes():
            outputs = [each for each in proxies_in(result) if each.requires_grad]
        trace.refuse_derivatives("a checkpoint that changes state", outputs, [])
    return result


def _net_stores(trace: Trace) -> list[object]:
    """The holders, keys and values of the stores so far, but for those that put a value back."""
    found = []
    for _, holder, (*keys, value) in trace.capture.outside.stores():
        if not (type(holder.real) is dict and holder.real.get(keys[0], MISSING) is value):
            found += [holder, *keys, *(value if type(value) is list and not keys else [value])]
    return found


def _is_self_contained(inner: list[Node], given: tuple[object, ...]) -> bool:
    """Whether these nodes read nothing but the function's arguments."""
    own = {*inner, *(each for each in given if type(each) is Node)}
    return all(
        used in own or (used.target is aten.detach.default and used.args[0] in own)
        for node in inner
        for used in node.all_input_nodes
    )
