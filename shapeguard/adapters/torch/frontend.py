"""What the tracer asks of the PyTorch front end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.protocol import Frontend
from shapeguard.adapters.torch import names, private, runtime
from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher
from shapeguard.adapters.torch.hooks import patches, shadows
from shapeguard.adapters.torch.hooks.functions import Functions
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import TORCH_SCALARS, lift
from shapeguard.adapters.torch.trace import Trace, running
from shapeguard.adapters.torch.tracking import state
from shapeguard.graph.graph import Graph, Node
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.inputs import ArrayMeta, Source
from shapeguard.marks import Mark

_GRAD_MODES = (
    Source.call(torch.is_grad_enabled, "torch.is_grad_enabled()"),
    Source.call(torch.is_inference_mode_enabled, "torch.is_inference_mode_enabled()"),
)
_DEFAULT_DTYPE = Source.call(torch.get_default_dtype, "torch.get_default_dtype()")
# The first is the cheaper to check, and is enough for a trace made with autocast off.
_AUTOCAST = (
    Source.call(private.is_autocast_on, "whether autocast is on"),
    Source.call(runtime.autocast_state, "the autocast state"),
)
_C.set_torch_modes(
    torch.is_grad_enabled,
    torch.is_inference_mode_enabled,
    private.is_autocast_on,
    torch.get_default_dtype,
    torch.float32,
)


class TorchFrontend(Frontend):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._trace = Trace(recorder)

    @contextmanager
    def intercepting(self, fn: Callable[..., Any], module: Any) -> Iterator[Callable[..., Any]]:
        for each in (module, fn, getattr(fn, "__self__", None)):
            if isinstance(each, torch.nn.Module):
                self._trace.state.watch(each)
        yield partial(self._run, fn)

    def _run(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        trace = self._trace
        sources = (*_GRAD_MODES, _DEFAULT_DTYPE, _AUTOCAST[trace.began_with_autocast])
        modes = {source: source.read({}) for source in sources}
        outer, running.trace = running.trace, trace
        try:
            with patches.hooks_in_place(), Dispatcher(trace).installed(), Functions(trace):
                shadows.shadow_builtins(fn)
                result = fn(*args, **kwargs)
                if private.is_grad_enabled() != trace.began_with_grad:
                    raise unsupported("the function changes the grad mode and does not restore it")
        finally:
            running.trace = outer
            private.set_grad_enabled(trace.began_with_grad)
            trace.state.attributes.undo()
            made_state = trace.state.undo_optimizer_changes()
        if made_state:
            raise unsupported(
                "the optimiser has yet to make its state; take one step before tracing"
            )
        trace.gradients.refuse_unused_hooks()
        trace.constants.refuse_changes_to_borrowed_memory()
        trace.folds.drop_redone_views()
        trace.state.attributes.record()
        trace.state.attributes.expect_settings()
        for source, value in modes.items():
            if trace.depends_on_grad_mode or source not in _GRAD_MODES:
                self.recorder.expect("value", source, value)
        return result

    def describe(self, source: Source, value: Any) -> ArrayMeta | None:
        if type(value) is Proxy:
            raise unsupported(f"{source.text} is a tensor of another trace")
        return state.describe(source, value) if isinstance(value, torch.Tensor) else None

    def library_marks(self, array: Any) -> Mapping[int, Mark]:
        return private.dynamo_marks(array)

    def wrap_array(self, node: Node, example: Any) -> Any:
        return self._trace.state.stand_in(node, example)

    def wrap_scalar(self, value: Any) -> Any:
        return lift(value)

    def wrap_other(self, source: Source, value: Any) -> Any:
        if isinstance(value, torch.Generator):
            return self._trace.state.generator(source)
        if not isinstance(value, (torch.nn.Module, torch.optim.Optimizer)):
            return NotImplemented
        self.recorder.expect("identity", source, value)
        if isinstance(value, torch.nn.Module):
            self._trace.state.watch(value)
        return value

    def unwrap(self, value: Any) -> Any:
        if type(value) in TORCH_SCALARS or isinstance(value, torch.Tensor):
            return self._trace.argument(value)
        return value if isinstance(value, torch.nn.Module) else NotImplemented

    operation_name = staticmethod(names.operation_name)
    operation_named = staticmethod(names.operation_named)
    spell = staticmethod(names.spell)

    @staticmethod
    def to_fx(graph: Graph) -> Any:
        from shapeguard.adapters.torch.to_fx import graph_module

        return graph_module(graph)
