"""`DistributedDataParallel`: the graph holds the module inside, between two calls of the wrapper.

A replay hands its gradients to autograd, whose hooks are DDP's reducer. So buckets, communication
hooks and `no_sync` work as in eager.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from shapeguard.adapters.torch import private, private_python
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.trace import Trace
from shapeguard.capture import Capture, attributes
from shapeguard.containers import leaves, map_contents
from shapeguard.graph.recorder import unsupported
from shapeguard.ops import describe

FORWARD = torch.nn.parallel.DistributedDataParallel.forward
_SYNCS = "require_backward_grad_sync"


@contextmanager
def _as_traced(wrapper: object, syncs: bool, has_grad: bool) -> Iterator[None]:
    """Sets the state that the trace saw. A replay defers stores to its end, so `no_sync` has not
    set it."""
    state = vars(wrapper)
    before, state[_SYNCS] = state[_SYNCS], syncs
    try:
        with torch.set_grad_enabled(has_grad):
            yield
    finally:
        state[_SYNCS] = before


def before_forward(wrapper: object, syncs: bool, has_grad: bool) -> None:
    """It may broadcast the buffers."""
    with _as_traced(wrapper, syncs, has_grad):
        private_python.before_ddp_forward(wrapper, None)


def after_forward(
    wrapper: object, syncs: bool, has_grad: bool, results: list[torch.Tensor]
) -> object:
    with _as_traced(wrapper, syncs, has_grad):
        return private_python.after_ddp_forward(wrapper, results)


describe(before_forward, after_forward, aliases=(3,), reads_state=True, writes_state=True)


def forward_alone(capture: Capture, wrapper: object, /, *args: object, **kwargs: object) -> object:
    """The wrapped module's forward pass, which needs no other rank."""
    load = partial(attributes.load, capture, wrapper)
    if any(map(load, private_python.DDP_EXPERIMENTS)):
        raise unsupported("DistributedDataParallel with mixed_precision or a delayed all-reduce")
    if indices := capture.exposed(load("device_ids")):
        device = torch.device(load("device_type"), indices[0])
        args, kwargs = map_contents(
            (args, kwargs), lambda x: x.to(device) if isinstance(x, torch.Tensor) else x
        )
    return capture.callee(load("module"))(*args, **kwargs)


def forward(trace: Trace, wrapper: object, /, *args: object, **kwargs: object) -> object:
    capture = trace.capture
    if (holder := capture.outside.holders.get(id(wrapper))) is None:
        raise unsupported("a DistributedDataParallel must be made outside the function")
    load = partial(attributes.load, capture, wrapper)
    trace.depends_on_grad_mode = True
    given = trace.recorder.reach(holder.source, None), load(_SYNCS), torch.is_grad_enabled()
    trace.record(before_forward, given)
    result = forward_alone(capture, wrapper, *args, **kwargs)
    tracked = []
    # Then the reducer looks at the results' history, and gives each a step of its own.
    if (is_static := load("static_graph")) or load("find_unused_parameters"):
        with private.no_function_modes():
            found = {id(x): x for x in leaves([result]) if type(x) is Proxy and x.grad_fn}
        tracked = list(found.values())
        trace.gradients.checks.append(partial(_check_backward, trace, wrapper, is_static))
    nodes, forms = [each.node for each in tracked], [each.form for each in tracked]
    finished = trace.record(after_forward, (*given, nodes), [*forms] or None)
    for index, each in enumerate(tracked):
        each.node = trace.record(operator.getitem, (finished, index), each.form)
    return result


def _check_backward(trace: Trace, wrapper: Any, is_static: bool, reached: list[Proxy]) -> None:
    examples = {id(trace.state.examples.get(each.node)) for each in reached}
    with private.eager():
        wanted = {id(each) for each in wrapper.parameters() if each.requires_grad}
    if wanted & examples and is_static:
        raise unsupported("a backward pass through DistributedDataParallel(static_graph=True)")
    if wanted & examples and wanted - examples:
        raise unsupported(
            "a backward pass that leaves parameters of a DistributedDataParallel unused: "
            "whether they get a gradient depends on the other ranks"
        )
