"""Hooks for what neither of torch's modes reports. They are in place while any thread traces,
and for every other thread they only pass the call on."""

from __future__ import annotations

import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils import dlpack

from shapeguard import _C
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.dispatch.inference import FakeContext
from shapeguard.adapters.torch.hooks import generators
from shapeguard.adapters.torch.hooks.custom_functions import apply_function
from shapeguard.adapters.torch.hooks.encoders import encode
from shapeguard.adapters.torch.hooks.shadows import remove_shadows, shadow_builtins
from shapeguard.adapters.torch.scalars import Bool, lower
from shapeguard.adapters.torch.trace import Trace, running
from shapeguard.graph.recorder import unsupported

_MISSING: Any = object()
_MODULES = vars(torch.nn.modules.module)
_EVERY_MODULE_HAS = frozenset(dir(torch.nn.Module()))
_get_attribute = object.__getattribute__
_lock = threading.RLock()
_users = 0
# The namespace, the name and the earlier value of each hook in place.
_installed: list[tuple[Any, str, Any]] = []
_handles: list[Any] = []


def _hook(owner: Any, name: str, intercept: Callable[..., Any]) -> None:
    """`intercept` takes the trace, the original function and the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        trace = running.trace
        if trace is None:
            return original(*args, **kwargs)
        return intercept(trace, original, *args, **kwargs)

    _replace(owner, name, hook)


def _replace(owner: Any, name: str, value: Any) -> None:
    _installed.append((owner, name, vars(owner).get(name, _MISSING)))
    private.overwrite(owner, name, value)


def _call_module(trace: Trace, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    shadow_builtins(module.forward)
    trace.state.attributes.note_call(module)
    return original(module, *args, **kwargs)


def _make_variable(
    trace: Trace, original: Any, cls: type, data: Any, requires_grad: bool = False
) -> Any:
    return data.detach().requires_grad_(requires_grad)


def _same(function: Any) -> Any:
    return function


def _read_attribute(module: Any, name: str) -> Any:
    """`Module.__getattribute__`. It runs too often to go through `_hook`."""
    if (trace := running.trace) is not None:
        state = trace.state
        if id(module) not in state.modules:
            state.watch(module)
        if (
            name not in _EVERY_MODULE_HAS
            and state.attributes.is_news(module, name)
            # torch itself looks an attribute up before it assigns it.
            and sys._getframe(1).f_globals is not _MODULES
        ):
            state.attributes.note_read(module, name)
    return _get_attribute(module, name)


def _clear_gradients(trace: Trace, original: Any, owner: Any, set_to_none: bool = True) -> None:
    """As the original, but without asking first whether each gradient is None."""
    if not set_to_none:
        original(owner, False)
    elif isinstance(owner, torch.nn.Module):
        for parameter in owner.parameters():
            trace.adopt(parameter).grad = None
    else:
        for group in owner.param_groups:
            for parameter in group["params"]:
                trace.adopt(parameter).grad = None


def _before_step(optimizer: torch.optim.Optimizer, *arguments: Any) -> None:
    if running.trace is not None:
        running.trace.state.watch_optimizer(optimizer)


def _is_compiling(trace: Trace, original: Any) -> bool:
    """Told so, torch's optimisers would work out their step sizes in single precision."""
    return not str(sys._getframe(2).f_globals.get("__name__")).startswith("torch.optim.")


def _read_grad_mode(trace: Trace, original: Any) -> Any:
    if trace.depends_on_grad_mode:
        return original()
    # What `no_grad` leaves in a graph that was traced with grad mode on holds in either mode.
    asker = type(sys._getframe(2).f_locals.get("self"))
    restores = sys._getframe(3).f_locals.get("self") if asker is torch.set_grad_enabled else None
    is_ours = sys._getframe(2).f_globals.get("__name__", "").startswith("shapeguard.")
    harmless = trace.began_with_grad and torch.no_grad in (asker, type(restores))
    if not (is_ours or harmless):
        trace.depends_on_grad_mode = True
    return original()


def _refuse_scheduler_step(trace: Trace, original: Any, *args: Any, **kwargs: Any) -> None:
    raise unsupported("a scheduler's step() cannot be replayed; call it outside the function")


def _refuse_default_dtype(trace: Trace, original: Any, dtype: Any) -> None:
    if dtype is not torch.get_default_dtype():
        raise unsupported("changing the default dtype inside a traced function")


def _apply_function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    trace = running.trace
    # Below autograd it is how a custom operator gets its derivative, which a replay has too.
    if trace is None or trace.depth or trace.awaited is not None:
        return private.bare_apply(function)(*args, **kwargs)
    return apply_function(trace, function, args, kwargs)


def _borrow_memory(trace: Trace, original: Any, *args: Any, **kwargs: Any) -> Any:
    """Unlike `from_numpy`, these do not tell the dispatcher of the tensor that they make."""
    return trace.constants.lift(original(*args, **kwargs))


def _decide_flags(trace: Trace, original: Any, *args: Any, **kwargs: Any) -> Any:
    """torch turns away `is_causal=length > 1` before any mode sees the call."""
    positional = [bool(each) if type(each) is Bool else each for each in args]
    flags = {key: bool(each) for key, each in kwargs.items() if type(each) is Bool}
    return original(*positional, **kwargs | flags)


def _count_elements(trace: Trace, original: Any, shape: torch.Size) -> Any:
    return math.prod(shape)


def _check_state(trace: Trace, original: Any, layer: Any, x: Any, state: Any, sizes: Any) -> None:
    """The batch size of a packed sequence is data, which the original wants as a plain int."""
    if sizes is None:
        original(layer, x, state, sizes)
        return
    layer.check_input(x, sizes)
    layers, _, width = layer.get_expected_hidden_size(x, None)
    layer.check_hidden_size(state, (layers, state.size(1), width))
    _C.check(lower(state.size(1) == sizes[0].item()), "the state must match the batch")


class _DynamoImport:
    """Dynamo notes torch's functions as it is imported, and must not take the hooks for them."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == private.DYNAMO else None
        if spec is not None and running.trace is not None:
            spec.loader.exec_module = functools.partial(_unhooked, spec.loader.exec_module)
        return spec


_DYNAMO_IMPORT = _DynamoImport()


def _unhooked(call: Callable[..., None], *args: Any) -> None:
    with _lock, private.eager():
        trace, running.trace = running.trace, None
        is_alone = _users == 1  # another thread's trace cannot do without them
        if is_alone:
            _remove()
        try:
            call(*args)
        finally:
            running.trace = trace
            if is_alone:
                _install()


def _install() -> None:
    if private.DYNAMO not in sys.modules:
        sys.meta_path.insert(0, _DYNAMO_IMPORT)
    module = torch.nn.Module
    _hook(module, private.MODULE_CALL, _call_module)
    _replace(module, "__getattribute__", _read_attribute)
    _hook(module, "zero_grad", _clear_gradients)
    _hook(torch.optim.Optimizer, "zero_grad", _clear_gradients)
    # Libraries such as transformers then skip their shortcuts that depend on a tensor's values.
    _hook(torch.compiler, "is_compiling", _is_compiling)
    # And those for a size of 1, where the trace is to serve such sizes too.
    _hook(torch.compiler, "is_exporting", lambda trace, original: trace.state.admits_small_sizes())
    _handles.append(register_optimizer_step_pre_hook(_before_step))
    _hook(type(torch.autograd.Variable), "__call__", _make_variable)
    _hook(torch.nn.RNNBase, "check_forward_args", _check_state)
    _hook(torch.nn.TransformerEncoder, "forward", encode)
    _hook(
        *private.CAUSAL_DETECTOR, lambda trace, _, mask, is_causal=None, size=None: bool(is_causal)
    )
    # What torch.compile wraps is traced like any other code.
    _hook(torch, "compile", lambda trace, _, fn=None, **options: _same if fn is None else fn)
    for switch in private.dynamo_switches():
        _hook(*switch, lambda trace, original, callback: None)
    _hook(torch, "is_grad_enabled", _read_grad_mode)
    for each in vars(torch.optim.lr_scheduler).values():
        if (
            isinstance(each, type)
            and each.__module__.endswith("scheduler")
            and "step" in vars(each)
        ):
            _hook(each, "step", _refuse_scheduler_step)
    _hook(torch, "set_default_dtype", _refuse_default_dtype)
    _hook(torch.library, "get_ctx", lambda trace, original: FakeContext())
    _replace(private.FunctionParent, "apply", classmethod(_apply_function))
    for name, intercept in generators.METHODS.items():
        _hook(torch.Generator, name, intercept)
    # That module's masks know the function by identity, and another thread may be using them.
    if "torch.nn.attention.bias" not in sys.modules:
        _hook(torch.nn.functional, "scaled_dot_product_attention", _decide_flags)
    _hook(torch.Size, "numel", _count_elements)
    for place in ((torch, "frombuffer"), (torch, "from_dlpack"), (dlpack, "from_dlpack")):
        _hook(*place, _borrow_memory)


def _remove() -> None:
    while _installed:
        owner, name, earlier = _installed.pop()
        if earlier is _MISSING:
            delattr(owner, name)
        else:
            private.overwrite(owner, name, earlier)
    _handles.pop().remove()
    if _DYNAMO_IMPORT in sys.meta_path:
        sys.meta_path.remove(_DYNAMO_IMPORT)


@contextmanager
def hooks_in_place() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _install()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _remove()
                remove_shadows()
