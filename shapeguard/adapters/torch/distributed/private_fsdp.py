"""The private names of `fully_shard`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from shapeguard import _C
from shapeguard.adapters.torch import private_python

if TYPE_CHECKING:
    import torch

SHARD = "sharded_param"


def _groups(module: Any) -> list[Any]:
    state = module._get_fsdp_state()
    if hasattr(state, "_fsdp_param_groups"):
        return list(state._fsdp_param_groups)
    return [state._fsdp_param_group] if state._fsdp_param_group else []


def parameters_of(module: object) -> list[Any]:
    """FSDP's record of each parameter that this module gathers."""
    return [each for group in _groups(module) for each in group.fsdp_params]


def places_of(record: Any) -> list[tuple[torch.nn.Module, str]]:
    info = record._module_info
    shared = zip(info.shared_modules, info.shared_param_names, strict=True)
    return [(info.module, info.param_name), *shared]


def _count_hooks(module: torch.nn.Module) -> int:
    names = private_python.FORWARD_HOOKS + private_python.BACKWARD_HOOKS
    everyones = private_python.GLOBAL_HOOK_SCOPE
    tables = [getattr(module, x) for x in names] + [everyones[f"_global{x}"] for x in names]
    return sum(not isinstance(hook, _C.Observer) for table in tables for hook in table.values())


def _obstacles(module: Any) -> Iterator[str]:
    if len(module._get_fsdp_state()._modules) > 1:
        yield "several modules in one group"
    if _count_hooks(module) != 2:
        yield "hooks besides FSDP's own"
    for group in _groups(module):
        if not (group.reduce_grads and group.all_reduce_grads):
            yield "gradient synchronisation turned off"
        if group._all_reduce_hook is not None or group.gradient_divide_factor is not None:
            yield "a reduction of its own"
        if getattr(group, "reduce_scatter_unused_params", False):
            yield "gradients for unused parameters"
        if group._partial_reduce_output is not None:
            yield "gradients that are not yet reduced"
    for record in parameters_of(module):
        if record.offload_to_cpu:
            yield "offloading"
        if record.is_dtensor or hasattr(record._sharded_local_tensor, "fsdp_pre_all_gather"):
            yield "tensor parallelism or a tensor subclass"
        whole = getattr(record, "_unsharded_param", None)
        if (
            record.unsharded_accumulated_grad is not None
            or getattr(whole, "grad", None) is not None
        ):
            yield "gradients that are not yet reduced"


def settings(module: Any) -> tuple[object, ...]:
    """The first reason that the module cannot be traced, or "". Then the dtypes of its parameters,
    reductions, inputs and outputs."""
    policy = module._get_fsdp_state()._mp_policy
    inputs = policy.param_dtype if policy.cast_forward_inputs else None
    dtypes = policy.param_dtype, policy.reduce_dtype, inputs, policy.output_dtype
    return next(_obstacles(module), ""), *dtypes
