"""Which tensors can be traced: dense ones, parameters, and DTensors by their global shape."""

from __future__ import annotations

import sys
from typing import Any

import torch

from shapeguard.frontends.torch import private
from shapeguard.fx.recorder import Recorder, unsupported
from shapeguard.inputs import Source
from shapeguard.marks import marks_of

PLAIN = (torch.Tensor, torch.nn.Parameter)


def is_dtensor(tensor: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and type(tensor) is module.DTensor


def refuse_untraceable(source: Source, tensor: torch.Tensor) -> None:
    kind = type(tensor).__name__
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
    if isinstance(module, (torch.jit.ScriptModule, torch.nn.parallel.DistributedDataParallel)):
        raise unsupported(f"a {type(module).__name__} cannot be traced; trace the module inside it")


def expect_particulars(recorder: Recorder, source: Source, tensor: torch.Tensor) -> None:
    if type(tensor) not in PLAIN:
        for name in ("device_mesh", "placements"):
            recorder.expect("value", source.attribute(name), getattr(tensor, name))
