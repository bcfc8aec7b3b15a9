"""Gives each storage of a trace its block in the ledger."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.protocol import OutsidePolicy
from shapeguard.adapters.torch import private, runtime, strides
from shapeguard.adapters.torch.hooks.modules import Modules
from shapeguard.adapters.torch.metering.private import add_gradient_hook, storage_of
from shapeguard.adapters.torch.proxy import Memory, Proxy, proxies_in
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.adapters.torch.trace import Trace
from shapeguard.adapters.torch.tracking.gradients import Gradients, _leaves
from shapeguard.adapters.torch.tracking.layouts import Layouts
from shapeguard.adapters.torch.tracking.state import State
from shapeguard.capture import Capture
from shapeguard.graph.graph import Node, target_name
from shapeguard.graph.ledger import Block, Kind, Ledger, metering
from shapeguard.graph.recorder import Recorder
from shapeguard.inputs import Size
from shapeguard.ops.sizes import numel

# The tracer makes these calls for a replay's sake. Eager allocates nothing for them.
_NO_MEMORY = (runtime.read_data, runtime.laid_out_like)
_LEFT_OUT = (
    "Left out: CUDA's context, the workspaces of cuBLAS and cuDNN, and the allocator's rounding "
    "and fragmentation."
)


class Storage(Memory):
    __slots__ = ("block", "ledger")

    def __init__(self, ledger: Ledger, block: Block) -> None:
        super().__init__()
        self.ledger, self.block = ledger, block

    def __del__(self) -> None:
        self.ledger.release(self.block)


def block_of(value: object) -> Block | None:
    return getattr(value.memory, "block", None) if type(value) is Proxy else None


def bytes_of(form: Form) -> Size:
    return numel(form.shape) * form.itemsize


class MeteredTrace(Trace):
    def __init__(self, recorder: Recorder, capture: Capture, policy: OutsidePolicy) -> None:
        super().__init__(recorder, capture, policy)
        assert metering.ledger is not None
        self.ledger = metering.ledger
        self.ledger.notes[_LEFT_OUT] = None
        self.state = _Residents(self)
        self.layouts = _Layouts(self)
        self.gradients = _Gradients(self)
        # False while the proxies that are made only describe memory that is already there.
        self.allocates = True
        self.block_at: dict[Node, Block | None] = {}
        self.written: Counter[Block | None] = Counter()
        self._sizes: dict[Form, Size] = {}
        self._names: dict[int, str] = {}
        self._found: dict[int, Block] = {}

    def proxy(self, node: Node, form: Form, memory: Memory | None = None) -> Proxy:
        made = super().proxy(node, form, memory)
        is_new = memory is None and node.op == "call_function" and node.target not in _NO_MEMORY
        if is_new and self.allocates and not self.discarding:
            self.allocate(made)
        self.block_at[node] = block_of(made)
        return made

    def allocate(self, tensor: Proxy) -> None:
        form = tensor.form
        if form not in self._sizes:
            self._sizes[form] = bytes_of(form)
        kind, owner = self.caller()
        kind = kind or ("backward pass" if self.differentiating else "arrays")
        block = self.ledger.allocate(
            self._sizes[form], kind, owner, target_name(tensor.node.target)
        )
        tensor.memory = Storage(self.ledger, block)

    def change_form(self, tensor: Proxy, form: Form, node: Node, memory: Memory) -> None:
        allocates, self.allocates = self.allocates, False
        grows = memory is tensor.memory and _C.statically_known_true(
            bytes_of(form) > bytes_of(tensor.form)
        )
        super().change_form(tensor, form, node, memory)
        self.allocates = allocates
        if grows:
            self.allocate(tensor)

    def resident(self, real: torch.Tensor, kind: Kind, owner: str) -> Block:
        """Tied weights, and views of one tensor, share a block."""
        key, size = storage_of(real)
        if key not in self._found:
            self._found[key] = self.ledger.find(size, kind, owner)
        return self._found[key]

    def caller(self) -> tuple[Kind | None, str]:
        """The optimiser or the innermost module that is running, by its name in the outermost."""
        modules = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            name = frame.f_code.co_name
            if frame.f_code is Modules.call.__code__:
                modules.append(frame.f_locals["module"])
                if id(modules[0]) in self._names:
                    break
            elif name == "step" and frame.f_globals.get("__name__", "").startswith("torch.optim"):
                return "optimiser", ""
            frame = frame.f_back
        for module in reversed(modules):
            if id(module) not in self._names:
                named = module.named_modules(prefix=type(module).__name__)
                self._names = {
                    id(each): _with_class(name, each) for name, each in named
                } | self._names
        return None, self._names[id(modules[0])] if modules else ""


class _Residents(State):
    _trace: MeteredTrace

    def input_proxy(self, node: Node, real: torch.Tensor) -> Proxy:
        proxy, trace = super().input_proxy(node, real), self._trace
        if id(real) not in self._sources:
            axes = zip(proxy.form.shape, proxy.form.strides, strict=True)
            count = numel(size for size, stride in axes if type(stride) is not int or stride)
            name = node.meta["source"].root.key
            block = trace.ledger.find(count * proxy.form.itemsize, "arguments", name)
        else:
            kind, owner = trace.caller()
            is_parameter = isinstance(real, torch.nn.Parameter)
            block = trace.resident(real, "weights" if is_parameter else kind or "weights", owner)
        proxy.memory, trace.block_at[node] = Storage(trace.ledger, block), block
        return proxy


class _Layouts(Layouts):
    def guess_aliasing(self, source: Proxy, result: Proxy, is_view: bool) -> None:
        """No replay checks the guess, and noting it would keep the memory alive."""


class _Gradients(Gradients):
    """Holds each `.grad` for as long as eager does, and adds to it as soon as eager does."""

    _trace: MeteredTrace

    def __init__(self, trace: MeteredTrace) -> None:
        super().__init__(trace)
        self._held: dict[Node, Proxy | None] = {}

    def read(self, tensor: Proxy) -> Proxy | None:
        if tensor.node not in self._held:
            trace, real = self._trace, None
            trace.allocates = False
            found = self._held[tensor.node] = super().read(tensor)
            trace.allocates, self.known = True, {}
            if found is not None:
                with private.eager():
                    real = trace.state.examples[tensor.node].grad
            if found is not None and real is not None:
                block = trace.resident(real, "gradients", _owner_of(tensor))
                found.memory = Storage(trace.ledger, block)
        return self._held[tensor.node]

    def write(self, tensor: Proxy, gradient: Any) -> None:
        old = block_of(self.read(tensor))
        self._held[tensor.node] = new = None if gradient is None else self._trace.adopt(gradient)
        if old is not None and not old.born and old is not block_of(new):
            self._trace.ledger.drop(old)

    def backward(self, tensors: object, *args: Any, **options: Any) -> None:
        leaves = proxies_in(options.get("inputs")) or _leaves(proxies_in(tensors))
        for leaf in leaves:
            self.read(leaf)
        hooks = [add_gradient_hook(leaf, self._accumulator(leaf)) for leaf in leaves]
        try:
            super().backward(tensors, *args, **options)
        finally:
            self.known = {}
            for hook in hooks:
                hook.remove()

    def _accumulator(self, leaf: Proxy) -> Callable[[Proxy | None], Proxy | None]:
        def accumulate(gradient: Proxy | None) -> Proxy | None:
            """Autograd keeps what this returns, so the incoming gradient is freed."""
            if gradient is None or self._held[leaf.node] is not None:
                return gradient if gradient is None else self._held[leaf.node]
            form = gradient.form
            if not strides.is_dense_in(form.shape, form.strides, leaf.form.order):
                gradient = torch.empty_like(leaf)  # type: ignore[assignment]
            if (block := block_of(gradient)) is not None and block.born:
                block.kind, block.owner = "gradients", _owner_of(leaf)
            self._held[leaf.node] = gradient
            return gradient

        return accumulate


def _with_class(name: str, module: torch.nn.Module) -> str:
    """A number alone does not tell the layers of a `Sequential` apart."""
    return f"{name} ({type(module).__name__})" if name.rpartition(".")[2].isdigit() else name


def _owner_of(tensor: Proxy) -> str:
    block = block_of(tensor)
    return "" if block is None else block.owner
