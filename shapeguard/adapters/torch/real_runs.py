"""Runs a program on real tensors with no lasting effect: outside state is copied first."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType

import torch

from shapeguard.adapters.torch import private, private_python, substitutes
from shapeguard.adapters.torch.distributed import collectives, data_parallel
from shapeguard.adapters.torch.distributed.alone import Alone
from shapeguard.adapters.torch.hooks.modules import Modules
from shapeguard.adapters.torch.hooks.replacements import uncompiled
from shapeguard.adapters.torch.lookups import LookupsTriedOnCpu
from shapeguard.adapters.torch.tracking import subclasses
from shapeguard.capture import Capture, Library
from shapeguard.capture.foreign_calls import Callback, as_callback
from shapeguard.capture.interrupts import Restore
from shapeguard.capture.library import Function
from shapeguard.inputs import Source


class RealTorch(Library):
    packages = ("torch",)
    values = private_python.VALUE_CLASSES

    def __init__(self, capture: Capture, restores: list[Restore]) -> None:
        self._capture, self._modules = capture, Modules(capture)
        restores.append(private_python.thread_state_restorer())
        accelerators = torch.cuda.default_generators  # empty until CUDA is initialised
        self._states = {each: each.get_state() for each in (torch.default_generator, *accelerators)}

    @contextmanager
    def around_run(self) -> Iterator[None]:
        with ExitStack() as modes:
            if torch.accelerator.is_available():
                modes.enter_context(LookupsTriedOnCpu().pushed())  # type: ignore[no-untyped-call]
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                self.reaches_other_processes = True
                modes.enter_context(Alone().pushed())  # type: ignore[no-untyped-call]
            yield

    def holds(self, cls: type) -> bool:
        return issubclass(cls, torch.Tensor)

    def outside(self, source: Source, value: object) -> object:
        own: torch.Generator | torch.Tensor
        if type(value) is torch.Generator and value not in self._states:
            own = value.clone_state()
        elif isinstance(value, torch.Tensor):
            self.reaches_other_processes |= value.is_shared()  # type: ignore[no-untyped-call]
            own = _copy(source, value)
        else:
            subclasses.refuse_sharded_module(value)
            return NotImplemented
        return self._capture.outside.hold(source, value, own)

    def replacement(self, callee: object, *, by_program: bool) -> Function | None:
        if type(callee) is FunctionType and callee.__module__ in private_python.OVERRIDABLE_MODULES:
            return partial(self._capture.call_library, self, callee)
        if callee is torch.cond or callee is torch.while_loop:  # eager would compile these
            own = substitutes.cond if callee is torch.cond else substitutes.while_loop
            return partial(self._capture.library_callee(own), callee)
        if callee is data_parallel.FORWARD:
            return partial(data_parallel.forward_alone, self._capture)
        return (
            self._modules.replacement(callee)
            or uncompiled(self._capture, callee)
            or collectives.replacement(self._capture, callee)
        )

    def call(self, function: Function, args: Sequence[object], kwargs: dict[str, object]) -> object:
        """The default generators hold this run's state only for the length of one call, so that
        restoring them undoes no other thread's draws."""
        args = list(map(self._with_layers_listed, args))
        theirs = {each: each.get_state() for each in self._states}
        try:
            for each, state in self._states.items():
                each.set_state(state)
            return function(*args, **kwargs)
        finally:
            for each, state in theirs.items():
                self._states[each] = each.get_state()
                each.set_state(state)

    def _with_layers_listed(self, value: object) -> object:
        """The capture wraps a `ModuleList` as a callback, but a custom function may iterate over
        it. So it gets a list of wrapped layers."""
        if type(value) is not Callback or not isinstance(value.target(), torch.nn.ModuleList):
            return value
        return as_callback(self._capture, list(self._capture.iterate(value.target())))


def _copy(source: Source, tensor: torch.Tensor) -> torch.Tensor:
    if torch.nn.parameter.is_lazy(tensor):
        subclasses.refuse_untraceable(source, tensor)
    with torch.inference_mode(False), torch.no_grad(), private.outside_transforms():
        if type(tensor) not in subclasses.PLAIN and tensor.is_leaf:
            return copy.deepcopy(tensor)
        made = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        if isinstance(tensor, torch.nn.Parameter):
            made = torch.nn.Parameter(made, tensor.requires_grad)
        if tensor.is_leaf and tensor.grad is not None:
            made.grad = tensor.grad.clone()
    return made
