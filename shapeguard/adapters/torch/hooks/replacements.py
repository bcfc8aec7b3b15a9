"""What is called in place of those of torch's functions that neither of its modes reports."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeAlias

import torch
import torch.utils.checkpoint
from torch.utils import dlpack

from shapeguard import _C
from shapeguard.adapters.numpy.proxy import is_traced
from shapeguard.adapters.torch import private, private_python, substitutes
from shapeguard.adapters.torch.dispatch.inference import FakeContext
from shapeguard.adapters.torch.distributed import collectives, data_parallel
from shapeguard.adapters.torch.hooks import generators, higher_order, numpy_operands, settings
from shapeguard.adapters.torch.hooks.custom_functions import apply_function, checkpoint
from shapeguard.adapters.torch.scalars import Bool, asking, lower
from shapeguard.adapters.torch.trace import Trace
from shapeguard.capture import Capture
from shapeguard.capture.library import Function
from shapeguard.capture.operators import validated
from shapeguard.graph.recorder import unsupported
from shapeguard.ownership import package_of

# Each takes the trace, the original function and the call's arguments.
Intercept: TypeAlias = Callable[..., object]


def uncompiled(capture: Capture, callee: object) -> Function | None:
    """Sees through `torch.compile` and `torch.compiler.disable`: what they wrap is traced like any
    other code."""
    if callee is torch.compile:
        return lambda fn=None, **options: (lambda later: later) if fn is None else fn
    if (inner := private_python.inside_dynamo_wrapper(callee)) is None:
        return None
    capture.outside.pin(callee)
    return capture.library_callee(
        capture.outside.meet(inner) if id(callee) in capture.outside.holders else inner
    )


def owner_of(callee: object) -> object:
    """What a method is bound to. No code of the user's runs to find that out."""
    return None if type(callee).__dictoffset__ else getattr(callee, "__self__", None)


def is_apply(callee: Any) -> bool:
    owner = owner_of(callee)
    is_function = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    return is_function and callee.__name__ == "apply"


def replacement(trace: Trace, callee: Any, *, by_program: bool) -> Function | None:
    capture = trace.capture
    if intercept := _INTERCEPTS.get(id(callee)) or (by_program and _FOR_PROGRAM.get(id(callee))):
        return partial(intercept, trace, callee)
    if (substitute := _SUBSTITUTES.get(id(callee))) is not None:
        return partial(_substituted, capture, substitute, callee)
    if found := uncompiled(capture, callee) or collectives.replacement(capture, callee):
        return found
    if callee is data_parallel.FORWARD:
        return partial(data_parallel.forward, trace)
    if private.is_higher_order(callee):
        return partial(higher_order.call, trace, callee)
    owner = owner_of(callee)
    if isinstance(owner, type):
        is_own = not capture.follows(getattr(callee, "__func__", None))
        return partial(apply_function, trace, owner) if is_apply(callee) and is_own else None
    if type(owner) is torch.Generator and callee.__name__ in generators.METHODS:
        unbound = getattr(torch.Generator, callee.__name__)
        return partial(generators.METHODS[callee.__name__], trace, unbound, owner)
    if type(owner) is torch.Size and callee.__name__ == "numel":
        return partial(math.prod, owner)
    if type(callee) is FunctionType:
        home = callee.__globals__.get("__name__")
    else:
        home = callee.__module__ if type(callee) is BuiltinFunctionType else None
    if package_of(home) != "torch":
        return None
    if by_program and home == private_python.SYMBOLIC_SHAPES and callee.__name__ in _GUARD_HELPERS:
        return lambda condition: _GUARD_HELPERS[callee.__name__](lower(condition))
    if home in private_python.OVERRIDABLE_MODULES and type(callee) is FunctionType:
        return partial(_overridable, trace, callee)
    return settings.replacement(trace, callee)


def _substituted(
    capture: Capture,
    substitute: Callable[..., object],
    original: FunctionType,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    unwrapped = private_python.inside_dynamo_wrapper(original) or original

    def call_original(*args: object, **kwargs: object) -> object:
        return capture.followed(unwrapped)(*args, **kwargs)

    capture.outside.enter_function(original)
    return capture.library_callee(substitute)(_Direct(call_original), *args, **kwargs)


class _Direct:
    """Wraps a function so that the capture calls it as it is, and does not replace it again."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._function(*args, **kwargs)


def _overridable(
    trace: Trace, function: FunctionType, /, *args: object, **kwargs: object
) -> object:
    """Such a function goes to the function mode first, which then traces its body."""
    capture = trace.capture
    if private_python.has_function_mode():
        return capture.call_library(capture.libraries[0], function, *args, **kwargs)
    return trace.followed(function)(*args, **kwargs)


def _is_compiling(trace: Trace, original: Callable[..., object]) -> bool:
    """While this is true, libraries skip the shortcuts that read a tensor's values."""
    trace.recorder.asked_if_compiling = True
    return trace.recorder.claims_to_compile


def _is_exporting(trace: Trace, original: Callable[..., object]) -> bool:
    """Makes libraries skip their shortcuts for a size of 1, if the trace serves that size."""
    return trace.state.admits_small_sizes() and _is_compiling(trace, original)


def _on_grad_mode(
    trace: Trace, original: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    trace.depends_on_grad_mode = True
    return original(*args, **kwargs)


def _refuse_change(getter: Callable[[], object], what: str) -> Intercept:
    def intercept(trace: Trace, original: Callable[..., object], value: object) -> None:
        if str(value) != str(getter()):
            raise unsupported(f"changing the default {what} inside a traced function")

    return intercept


def _check(
    trace: Trace,
    original: Callable[..., object],
    cond: object,
    message: Callable[[], str] | None = None,
) -> None:
    """torch hands the condition to its `SymNode` without the message."""
    before, asking.message = asking.message, message
    try:
        original(cond, message)
    finally:
        asking.message = before


def _assert(
    trace: Trace, original: Callable[..., object], condition: object, message: object
) -> None:
    """Keeps the message from torch, which would specialise any size that it shows."""
    if not validated(trace.capture, condition, True):
        raise AssertionError(message)


def _borrow_memory(
    trace: Trace, original: Callable[..., torch.Tensor], /, *args: object, **kwargs: object
) -> object:
    """Unlike `from_numpy`, these do not tell the dispatcher of the tensor that they make."""
    if original is not torch.frombuffer and is_traced(args[0]):
        return numpy_operands.as_tensor(trace, torch.from_numpy, *args)
    return trace.constants.lift(original(*args, **kwargs))


def _decide_flags(
    trace: Trace, original: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    """torch rejects a symbolic `is_causal=length > 1` before any mode sees the call."""
    positional = [bool(each) if type(each) is Bool else each for each in args]
    flags = {key: bool(each) for key, each in kwargs.items() if type(each) is Bool}
    return trace.capture.call_library(
        trace.capture.libraries[0], original, *positional, **kwargs | flags
    )


def _make_variable(
    trace: Trace, original: Callable[..., object], data: torch.Tensor, requires_grad: bool = False
) -> torch.Tensor:
    return data.detach().requires_grad_(requires_grad)


def _by_id(table: dict[Intercept, tuple[object, ...]]) -> dict[int, Intercept]:
    return {id(each): intercept for intercept, functions in table.items() for each in functions}


_GUARD_HELPERS = {"guard_or_false": _C.guard_or_false, "guard_or_true": _C.guard_or_true}
# Not for torch's own code, which takes eager's path: its optimisers would otherwise lose precision.
_FOR_PROGRAM = _by_id(
    {_is_compiling: (torch.compiler.is_compiling,), _is_exporting: (torch.compiler.is_exporting,)}
)
_INTERCEPTS = _by_id(
    {
        _on_grad_mode: (torch.is_grad_enabled, torch.set_grad_enabled),
        _refuse_change(torch.get_default_dtype, "dtype"): (torch.set_default_dtype,),
        _refuse_change(torch.get_default_device, "device"): (torch.set_default_device,),
        generators.seed_devices: (
            torch.random.manual_seed,
            torch.cuda.manual_seed,
            torch.cuda.manual_seed_all,
        ),
        # It only rearranges the weights in memory, as it did when they were moved to the device.
        (lambda trace, original, layer: None): (torch.nn.RNNBase.flatten_parameters,),
        _assert: (private_python.ASSERT,),
        # Left a tensor, so that the caller's test of it becomes a runtime assert.
        (lambda trace, original, valid, message: valid.all()): private_python.DISTRIBUTION_CHECKS,
        _check: private_python.CHECKS,
        _borrow_memory: (torch.frombuffer, dlpack.from_dlpack),
        _decide_flags: (torch.nn.functional.scaled_dot_product_attention,),
        checkpoint: (torch.utils.checkpoint.checkpoint,),
        _make_variable: (torch.autograd.Variable,),
        (lambda trace, original: FakeContext()): (torch.library.get_ctx,),
    }
)
_SUBSTITUTES = _by_id(
    {
        substitutes.clear_gradients: (torch.nn.Module.zero_grad, torch.optim.Optimizer.zero_grad),
        substitutes.check_state: (torch.nn.RNNBase.check_forward_args,),
        substitutes.encode: (torch.nn.TransformerEncoder.forward,),
        substitutes.cond: (torch.cond,),
        substitutes.while_loop: (torch.while_loop,),
        substitutes.detect_causality: (private_python.detect_causality,),
    }
)
QUERIES = (
    *(torch.compiler.is_compiling, torch.compiler.is_exporting, torch.compiler.is_dynamo_compiling),
    *(torch.jit.is_tracing, torch.jit.is_scripting),  # type: ignore[attr-defined]
)
