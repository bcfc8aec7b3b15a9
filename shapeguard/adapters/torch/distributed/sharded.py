"""`fully_shard`: in place of FSDP's hooks, which swap parameters and resize their storage, each
parameter is gathered by one call, whose derivative reduces and scatters its gradient."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import torch

from shapeguard.adapters.torch import private, private_python, runtime
from shapeguard.adapters.torch.distributed import private_fsdp
from shapeguard.adapters.torch.tensor_meta import fresh
from shapeguard.capture import Capture, attributes
from shapeguard.containers import map_contents
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Source
from shapeguard.ops import describe

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

    from shapeguard.adapters.torch.dispatch.rerun import Gradients
    from shapeguard.adapters.torch.proxy import Proxy
    from shapeguard.adapters.torch.trace import Trace
    from shapeguard.capture.holders import Entries

Dtype: TypeAlias = torch.dtype | None


def is_sharded(module: object) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return fsdp is not None and issubclass(type(module), fsdp.FSDPModule)


def _cast(value: Any, dtype: Dtype) -> Any:
    applies = dtype is not None and isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(dtype) if applies else value


def _waited(tensor: object) -> Any:
    return tensor.wait() if hasattr(tensor, "wait") else tensor


def reduce_gradient(gradient: torch.Tensor, shard: DTensor, dtype: Dtype) -> torch.Tensor:
    """The mean over the ranks, laid out as `shard` is."""
    from torch.distributed.tensor import DTensor, Partial

    mesh = shard.device_mesh
    share = _cast(gradient.detach(), dtype).contiguous() / mesh.size()
    summed = DTensor.from_local(share, mesh, [Partial()] * mesh.ndim, run_check=False)
    return summed.redistribute(mesh, shard.placements).to(shard.dtype)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shard: Any, dtype: Dtype, reduce_dtype: Dtype) -> object:
        ctx.given = shard, reduce_dtype
        return _waited(_cast(shard.detach(), dtype).full_tensor()).contiguous()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Gradients:
        return reduce_gradient(gradients[0], *ctx.given), None, None


def gather(shard: torch.Tensor, dtype: Dtype, reduce_dtype: Dtype) -> object:
    return _Gather.apply(shard, dtype, reduce_dtype)  # type: ignore[no-untyped-call]


def reshard(module: Any) -> None:
    """After an eager forward pass the root keeps its gathered parameters, which an optimiser step
    would leave stale."""
    module.reshard()


describe(gather, reduce_gradient, reshard, reads_state=True, writes_state=True)


class _TracedGather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, made: list[Proxy], shard: Proxy, reduce_dtype: Dtype) -> Proxy:
        ctx.given = shard, reduce_dtype
        return made[0]

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Gradients:
        shard, dtype = ctx.given
        trace = shard.tracing
        given = trace.without_history(gradients[0]), shard.node, dtype
        return None, trace.proxy(trace.record(reduce_gradient, given, shard.form), shard.form), None


def _traced_gather(trace: Trace, real: torch.Tensor, dtype: Dtype, reduce_dtype: Dtype) -> object:
    shard, target = trace.adopt(real), gather
    if torch.is_grad_enabled() != trace.began_with_grad:
        target = runtime.wrapped("with_grad" if torch.is_grad_enabled() else "without_grad", gather)
    form = shard.form
    dtype = dtype if dtype and form.dtype.is_floating_point else form.dtype
    with private.no_function_modes():
        with private.below_autograd():
            whole = fresh(form.shape, dtype, device=form.device)
            made = trace.call(target, (shard, dtype, reduce_dtype), whole)
        return private.bare_apply(_TracedGather)([made], shard, reduce_dtype)


class _Place(NamedTuple):
    """Where a gathered parameter goes, in the journal's copy of its module's table."""

    table: Entries
    name: str
    whole: object


def _gathered(
    capture: Capture, module: object, gather: Callable[[Any], object]
) -> Iterator[_Place]:
    outside = capture.outside
    for record in private_fsdp.parameters_of(module):
        source = Source.object(record, "FSDP's record").attribute(private_fsdp.SHARD)
        whole = gather(shard := outside.lift(source, source.read({})))
        for owner, name in private_fsdp.places_of(record):
            seen = outside.lift(Source.object(owner, type(owner).__name__), owner)
            found = attributes.load(capture, seen, private_python.MODULE_TABLES[0])
            table: Any = outside.holders[id(found)]
            if not table.has_changed(name):  # what it holds now is not read, nor guarded
                table.set(name, shard)
            yield _Place(table, name, whole)


@contextmanager
def _in_place(places: list[_Place]) -> Iterator[None]:
    before = [each._replace(whole=each.table.get(each.name)) for each in places]
    try:
        for table, name, whole in places:
            table.set(name, whole)
        yield
    finally:
        for table, name, value in before:
            table.set(name, value)


def call(
    capture: Capture, trace: Trace | None, seen: object, /, *args: object, **kwargs: object
) -> Any:
    """Without a trace it runs for real, on copies."""
    outside = capture.outside
    if (holder := outside.holders.get(id(seen))) is None:
        raise unsupported("fully_shard must be called outside the function")
    module, source = holder.real, outside.pinned(holder.source, holder.real)
    settings = outside.query(f"the FSDP settings of {source.text}", private_fsdp.settings, module)
    obstacle, dtype, reduce_dtype, input_dtype, output_dtype = settings
    if obstacle:
        raise unsupported(f"a module under fully_shard cannot be traced with {obstacle}")

    def whole(shard: torch.Tensor) -> Any:
        if trace is None:
            return gather(shard, dtype, reduce_dtype)
        return _traced_gather(trace, shard, dtype, reduce_dtype)

    if trace is not None:
        trace.depends_on_grad_mode = True
        trace.record(reshard, (trace.recorder.reach(source, None),))
    if input_dtype is not None:
        args, kwargs = map_contents((args, kwargs), lambda x: _cast(x, input_dtype))
    places = list(_gathered(capture, module, whole))
    if trace is not None:
        trace.gradients.contexts.append(partial(_in_place, places))
    else:  # nothing says when a real backward pass begins, so they stay for its checkpoints
        for table, name, value in places:
            table.set(name, value)
    with _in_place(places):
        result = capture.library_callee(attributes.load(capture, seen, "forward"))(*args, **kwargs)
    return map_contents(result, lambda x: _cast(x, output_dtype)) if output_dtype else result
