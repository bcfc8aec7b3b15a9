"""Traced NumPy values that a PyTorch program hands to torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from shapeguard.adapters.numpy import runtime as numpy_runtime
from shapeguard.adapters.numpy.proxy import PROXIES, ScalarProxy, is_traced
from shapeguard.adapters.numpy.trace import Trace as NumpyTrace
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.scalars import lift
from shapeguard.adapters.torch.tensor_meta import CPU, fresh
from shapeguard.containers import map_contents
from shapeguard.graph.graph import Node, leaves_in, nodes_in
from shapeguard.ops import describe, has_effects, operation_of

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace
    from shapeguard.capture import Capture

MAKERS = (torch.from_numpy, torch.as_tensor, torch.asarray, torch.tensor)
describe(torch.from_numpy, aliases=(0,), saved_in="torch.", library="torch")


def operand(leaf: Any, *, may_pin: bool = False) -> object:
    """A NumPy proxy as torch takes it: a scalar as a symbolic number, an array as its real value,
    with guards."""
    if type(leaf) not in PROXIES:
        return lift(leaf)
    values = leaf._trace.values
    if type(leaf) is ScalarProxy and leaf.dtype.kind in "biuf":
        constant = values.constant(leaf)
        return lift(values.item(leaf, may_pin=may_pin)) if constant is None else constant
    return np.array(values.array(leaf)) if is_traced(leaf) else lift(values.converted(leaf, float))


def index(trace: Trace, key: object) -> object:
    def part(leaf: object) -> object:
        return as_tensor(trace, torch.tensor, leaf) if is_traced(leaf) and leaf.ndim else leaf

    return map_contents(key, part)


def inferred_dtype(capture: Capture, data: object) -> torch.dtype | None:
    """The dtype that torch would infer for a list that holds NumPy values. It cannot do so itself,
    since it gets them as Python numbers."""
    leaves = leaves_in(data)
    known = (np.generic, int, float, complex, torch.Tensor, *capture.numbers)
    if not (
        any(map(is_traced, leaves)) and all(is_traced(x) or isinstance(x, known) for x in leaves)
    ):
        return None

    def sample(leaf: object) -> object:
        if isinstance(leaf, torch.Tensor):
            return torch.zeros((), dtype=leaf.dtype, device=CPU)
        return np.zeros((), leaf.dtype)[()] if is_traced(leaf) else capture.eager_class(leaf)()

    with private.eager():
        return torch.tensor(list(map(sample, leaves)), device=CPU).dtype


def as_tensor(
    trace: Trace,
    maker: Callable[..., torch.Tensor],
    data: object,
    /,
    *args: object,
    **options: object,
) -> object:
    """`maker(data)`, for one of `MAKERS`. NotImplemented unless the data is all NumPy proxies."""
    leaves = leaves_in(data)
    if (
        not leaves
        or not all(map(is_traced, leaves))
        or (maker is torch.from_numpy and not isinstance(data, np.ndarray))
    ):
        return NotImplemented
    numpy: NumpyTrace = leaves[0]._trace
    copies = maker is torch.tensor or options.get("copy") or not isinstance(data, np.ndarray)
    array: Any = (
        data if isinstance(data, np.ndarray) else numpy.call_function(np.array, (data,), {})
    )
    if copies and (constant := numpy.values.constant(array)) is not None:
        return maker(constant, *args, **options)
    with private.eager():
        dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    form = trace.forms.intern(fresh(array.shape, dtype, exact=False, device=CPU))
    node = trace.record(torch.from_numpy, (numpy.node_of(array),), form)
    if not copies:  # either side may write to the memory from now on
        numpy.dataflow.note_write(numpy.node_of(array), node)
    made: Any = trace.proxy(node, form)
    named = dict(zip(("dtype", "device"), args, strict=False)) | options
    made = made.to(dtype=named.get("dtype"), device=named.get("device"), copy=bool(copies))
    return made.requires_grad_() if named.get("requires_grad") else made


def drop_unused(numpy: NumpyTrace, output: Node) -> None:
    """Remove the NumPy nodes that only compute on sizes and constants, if no node reads them: the
    program took their results as numbers."""
    recorder = numpy.recorder
    if not numpy.has_recorded:
        return
    used = {*nodes_in(output.args), *(each.node for each in recorder.bindings)}
    kept = []
    for node in reversed(recorder.nodes):
        subject = node.args[0] if node.target is numpy_runtime.expect_value else node
        is_spare = subject is not node or not (node in used or has_effects(node))
        if (
            is_spare
            and operation_of(subject).library == "numpy"
            and (plan := numpy.dataflow.plan(subject)) is not None
            and not plan.outside
        ):
            continue
        kept.append(node)
        used.update(node.all_input_nodes)
    recorder.nodes[:] = reversed(kept)
