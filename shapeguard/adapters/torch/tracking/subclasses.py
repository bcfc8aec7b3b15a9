"""Which tensors can be traced: dense ones, parameters, and DTensors by their global shape."""

from __future__ import annotations

import sys
from functools import partial

import torch

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.table import unknown_size
from shapeguard.adapters.torch.tensor_meta import fresh
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.inputs import Source
from shapeguard.marks import marks_of

PLAIN = (torch.Tensor, torch.nn.Parameter)
_SHARDING = ("device_mesh", "placements")


def is_dtensor(tensor: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and type(tensor) is module.DTensor


def refuse_untraceable(source: Source, tensor: torch.Tensor) -> None:
    kind = type(tensor).__name__
    if torch.nn.parameter.is_lazy(tensor):
        raise unsupported(f"{source.text} has no shape yet; call the module once before tracing it")
    if type(tensor) not in PLAIN:
        parts = [tensor, *private.inner_tensors(tensor)]
        if any(marks_of(part) or private.dynamo_marks(part) for part in parts):
            raise ValueError(
                f"{source.text} is a {kind} with a marked axis, and marks on a tensor subclass "
                "are not supported. Remove the mark and trace with dynamic=True."
            )
        if not is_dtensor(tensor):
            raise unsupported(f"{source.text} is a {kind}, a tensor subclass that cannot be traced")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise unsupported(f"{source.text} is sparse, nested or quantized, which cannot be traced")
    if private.is_transformed(tensor):
        raise unsupported("torch.func's transforms cannot be traced; use torch.autograd.grad")


def refuse_untraceable_module(module: torch.nn.Module) -> None:
    if isinstance(module, torch.jit.ScriptModule):
        raise unsupported(f"a {type(module).__name__} cannot be traced; trace the module inside it")
    refuse_sharded_module(module)


def refuse_sharded_module(value: object) -> None:
    """Its hooks would communicate, and swap its parameters for real."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp is not None and issubclass(type(value), fsdp.FullyShardedDataParallel):
        raise unsupported("FullyShardedDataParallel cannot be traced; use fully_shard")


def expect_sharding(recorder: Recorder, source: Source, tensor: torch.Tensor) -> None:
    if type(tensor) not in PLAIN:
        for name in _SHARDING:
            recorder.expect("value", source.attribute(name), getattr(tensor, name))


def dtensor_member(tensor: Proxy, example: torch.Tensor | None, name: str) -> object:
    if name in _SHARDING and example is not None:
        return getattr(example, name)
    if name not in ("full_tensor", "redistribute", "to_local"):
        raise unsupported(f"`{name}` of a DTensor that the function computes is not traced")
    return partial(_call_method, tensor, name)


def _call_method(tensor: Proxy, name: str, *args: object, **kwargs: object) -> Proxy:
    trace, shape = tensor.tracing, tensor.form.shape
    if tensor.requires_grad and private.is_grad_enabled():
        raise unsupported(f"the derivative of a DTensor's {name}() is not traced")
    sizes = map(unknown_size, shape) if name == "to_local" else shape
    form = fresh(sizes, tensor.dtype, exact=False, device=tensor.device)
    if name == "redistribute":
        form.cls = tensor.form.cls
    form = trace.forms.intern(form)
    node = trace.recorder.call(
        name, (trace.without_history(tensor), *args), kwargs, form, "call_method"
    )
    trace.recorder.bind_sizes(node)
    return trace.proxy(node, form, tensor.memory)
