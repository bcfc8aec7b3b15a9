"""The private names of torch's Python layers and of its settings, which the capture relies on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch.utils import _device

from shapeguard.adapters.torch.private import Overload

_torch: Any = torch._C

MODULE_CALL = "_call_impl"
MODULE_CALLS = ("_compiled_call_impl", MODULE_CALL)
plain_module_call = torch.nn.Module._call_impl
MODULE_TABLES = ("_parameters", "_buffers", "_modules")
FORWARD_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
BACKWARD_HOOKS = ("_backward_pre_hooks", "_backward_hooks")
# It has a table for every module's hooks under each of those names, after `_global`.
GLOBAL_HOOK_SCOPE = vars(torch.nn.modules.module)
detect_causality = torch.nn.modules.transformer._detect_is_causal_mask
# From torch 2.15 a distribution tests its arguments through this, which makes a bool of the answer.
DISTRIBUTION_CHECKS = tuple(
    filter(None, [vars(torch.distributions.distribution).get("_all_true_or_runtime_assert")])
)

VALUE_CLASSES = frozenset((torch.dtype, torch.device, torch.layout, torch.memory_format))
ASSERT = torch._assert
CHECKS = (torch._check, torch._check_value, torch._check_index, torch._check_type)
# The functions that make a tensor on the default device.
FACTORIES = frozenset(_device._device_constructors())
SYMBOLIC_SHAPES = "torch.fx.experimental.symbolic_shapes"
# Their functions hand themselves to a function mode before they do anything else.
OVERRIDABLE_MODULES = ("torch.nn.functional", "torch.functional", "torch._tensor")
has_function_mode: Callable[[], bool] = _torch._is_torch_function_mode_enabled
function_mode_count: Callable[[], int] = _torch._len_torch_function_stack

_ATTENTION_KERNELS = ("flash", "mem_efficient", "math", "cudnn", "overrideable")
_GETTERS_AND_SETTERS = {
    **{
        f"{x}_attention": (f"_get_{x}_sdp_enabled", f"_set_sdp_use_{x}") for x in _ATTENTION_KERNELS
    },
    **{
        name: (f"_get_{name}", f"_set_{name}")
        for name in (
            *("sdp_priority_order", "float32_matmul_precision", "mkldnn_enabled", "cudnn_enabled"),
            *("cudnn_benchmark", "cudnn_deterministic", "cudnn_allow_tf32", "cublas_allow_tf32"),
        )
    },
}
# By name, the getter and the setter of each.
SETTINGS: dict[str, tuple[Callable[[], Any], Callable[[Any], None]]] = {
    name: (getattr(_torch, getter), getattr(_torch, setter))
    for name, (getter, setter) in _GETTERS_AND_SETTERS.items()
    if hasattr(_torch, getter) and hasattr(_torch, setter)
}
SETTINGS["float32_matmul_precision"] = (
    torch.get_float32_matmul_precision,
    torch.set_float32_matmul_precision,
)


def inside_dynamo_wrapper(function: object) -> Any:
    """What a function of `torch.compile` or `torch.compiler.disable` wraps; else None."""
    if type(function) is not FunctionType:
        return None
    home = str(dict.get(function.__globals__, "__name__"))
    if not home.startswith(("torch._dynamo.", "torch._compile")):
        return None
    if function.__name__ == "__call__":  # that of a compiled module
        return torch.nn.Module.__call__
    return _cells(function).get("fn") or vars(function).get("__wrapped__")


def inside_kernel(kernel: Callable[..., object]) -> Any:
    """The user's own function, of a fake kernel that `torch.library` has wrapped."""
    function: Any = getattr(kernel, "func", kernel)
    if getattr(function, "__module__", None) not in ("torch.library", "torch._library.custom_ops"):
        return function
    cells = _cells(function)
    inner = cells.get("func") or getattr(cells.get("self"), "_abstract_fn", None)
    return function if inner is None else inside_kernel(inner)


def custom_function(op: Overload) -> Callable[..., object] | None:
    """The Python function of an operator made by `torch.library.custom_op`, or None."""
    definitions = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    return getattr(definitions.get(op._schema.name), "_init_fn", None)


def _cells(function: FunctionType) -> dict[str, Any]:
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in pairs if name in ("fn", "func", "self")}


def is_mapped_subscript(function: type) -> bool:
    """Whether this `autograd.Function` is the one that stands for `x[i]` in a mask under `vmap`."""
    return function.__name__ == "ModIndex" and function.__module__.startswith("torch._dynamo.")


def dense_attention(*args: Any) -> Sequence[torch.Tensor]:
    """What `flex_attention` runs where it is not compiled."""
    from torch._higher_order_ops.flex_attention import math_attention

    return math_attention(*args)


def has_only_blocks(blocks: Sequence[object], mask_mod: object) -> bool:
    """Whether a `BlockMask` has blocks but no `mask_mod`. `blocks` are its other fields, of which
    the last is the size of a block."""
    from torch.nn.attention import flex_attention

    is_default = blocks[-1] == flex_attention._LARGE_SPARSE_BLOCK_SIZE
    return mask_mod is flex_attention.noop_mask and not is_default


functional_collectives: Any = torch.ops._c10d_functional
before_ddp_forward: Any = torch.nn.parallel.DistributedDataParallel._pre_forward
after_ddp_forward: Any = torch.nn.parallel.DistributedDataParallel._post_forward
DDP_EXPERIMENTS = ("mixed_precision", "_delay_all_reduce_params")


def asks_if_collectives_are_traced(function: FunctionType) -> bool:
    home = "torch.distributed._functional_collectives"
    return function.__name__ == "_are_we_tracing" and function.__module__ == home


def default_group() -> torch.distributed.ProcessGroup:
    return torch.distributed.distributed_c10d._get_default_group()


def group_named(name: str) -> torch.distributed.ProcessGroup:
    group: torch.distributed.ProcessGroup = _torch._distributed_c10d._resolve_process_group(name)
    return group


def have_dynamo_call(*functions: Any) -> None:
    """Make Dynamo call these and take their results as constants. Its public function for that
    would import it."""
    for function in functions:
        getattr(function, "__wrapped__", function)._dynamo_marked_constant = True


def dispatch_keys_as_now() -> Callable[[], AbstractContextManager[object]]:
    """Gives a context manager that brings back this thread's present dispatch keys."""
    keys = _torch._dispatch_tls_local_include_set(), _torch._dispatch_tls_local_exclude_set()
    return partial(_torch._ForceDispatchKeyGuard, *keys)


def thread_state_restorer() -> Callable[[], None]:
    """Gives a function that restores this thread's present modes, even after an interrupt."""
    modes = function_mode_count(), _torch._len_torch_dispatch_stack()
    keys = _torch._PreserveDispatchKeyGuard()
    keys.__enter__()
    has_grad = torch.is_grad_enabled()
    with (functions := _torch.DisableTorchFunction()):
        pass  # it keeps the state that it found, and each exit puts that back

    def restore() -> None:
        while function_mode_count() > modes[0]:
            _torch._pop_torch_function_stack()
        while _torch._len_torch_dispatch_stack() > modes[1]:
            _torch._pop_torch_dispatch_stack(None)
        _torch._set_grad_enabled(has_grad)
        keys.__exit__(None, None, None)
        functions.__exit__(None, None, None)

    return restore
