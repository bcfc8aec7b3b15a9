"""`torch.distributed`'s collectives that write to their arguments, in terms of functional ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import torch
import torch.distributed as dist

from shapeguard.adapters.torch import private_python
from shapeguard.capture import Capture
from shapeguard.capture.library import Function
from shapeguard.graph.recorder import unsupported

_functional: Any = private_python.functional_collectives


def _reduction(op: dist.ReduceOp) -> str:
    for name in ("sum", "avg", "product", "min", "max", "band", "bor", "bxor"):
        if op == getattr(dist.ReduceOp, name.upper()):
            return name
    raise unsupported(f"a collective with the reduction {op} cannot be traced")


def _fill(target: torch.Tensor, pending: torch.Tensor) -> None:
    result = _functional.wait_tensor(pending)
    if target.numel() != result.numel() or target.dtype != result.dtype:
        raise RuntimeError(
            f"the collective gives {result.dtype} {list(result.shape)}, "
            f"which does not fit its output, {target.dtype} {list(target.shape)}"
        )
    target.copy_(result.reshape(target.shape))


def _all_reduce(group: dist.ProcessGroup, tensor: torch.Tensor, op: dist.ReduceOp) -> None:
    _fill(tensor, _functional.all_reduce(tensor, _reduction(op), group.group_name))


def _broadcast(
    group: dist.ProcessGroup, tensor: torch.Tensor, source: int, source_in_group: int | None = None
) -> None:
    rank = dist.get_group_rank(group, source) if source_in_group is None else source_in_group
    _fill(tensor, _functional.broadcast(tensor, rank, group.group_name))


def _gathered(group: dist.ProcessGroup, tensor: torch.Tensor) -> Any:
    return _functional.all_gather_into_tensor(tensor.contiguous(), group.size(), group.group_name)


def _all_gather(
    group: dist.ProcessGroup, targets: list[torch.Tensor], tensor: torch.Tensor
) -> None:
    pieces = _functional.wait_tensor(_gathered(group, tensor.unsqueeze(0)))
    for target, piece in zip(targets, pieces, strict=True):
        _fill(target, piece)


def _all_gather_into_tensor(
    group: dist.ProcessGroup, target: torch.Tensor, tensor: torch.Tensor
) -> None:
    _fill(target, _gathered(group, tensor))


def _reduce_scatter(
    group: dist.ProcessGroup, target: torch.Tensor, tensor: torch.Tensor, op: dist.ReduceOp
) -> None:
    arguments = _reduction(op), group.size(), group.group_name
    _fill(target, _functional.reduce_scatter_tensor(tensor.contiguous(), *arguments))


_IN_PLACE: dict[str, Callable[..., None]] = {
    "all_reduce": _all_reduce,
    "broadcast": _broadcast,
    "all_gather": _all_gather,
    **dict.fromkeys(("all_gather_into_tensor", "all_gather_single"), _all_gather_into_tensor),
    **dict.fromkeys(("reduce_scatter_tensor", "reduce_scatter_single"), _reduce_scatter),
}


def _default_group() -> tuple[str, int, int]:
    group = private_python.default_group()
    return group.group_name, group.rank(), group.size()


def _in_place(capture: Capture, original: Any, /, *args: object, **kwargs: object) -> None:
    bound = inspect.signature(original).bind(*args, **kwargs)
    bound.apply_defaults()
    given = {name: capture.exposed(value) for name, value in bound.arguments.items()}
    if given.pop("async_op"):
        raise unsupported(f"{original.__name__} with async_op=True cannot be traced")
    if given.pop("config", None) is not None:
        raise unsupported(f"{original.__name__} with a config cannot be traced")
    if (group := given.pop("group")) is None:
        capture.outside.query("the default process group", _default_group)
        group = private_python.default_group()
    if group != dist.GroupMember.NON_GROUP_MEMBER:
        with torch.no_grad():  # autograd does not see these
            _IN_PLACE[original.__name__](group, *given.values())


def replacement(capture: Capture, callee: object) -> Function | None:
    if type(callee) is not FunctionType or not dist.is_available():
        return None
    if callee.__name__ in _IN_PLACE and callee is getattr(dist, callee.__name__, None):
        return partial(_in_place, capture, callee)
    # A functional collective that believes it is traced waits for its result. In eager it wraps the
    # result in a subclass.
    return (lambda: True) if private_python.asks_if_collectives_are_traced(callee) else None
