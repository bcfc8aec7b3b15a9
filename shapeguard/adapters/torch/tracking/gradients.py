"""Backward passes inside a trace, and the `.grad` of each tensor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any

import torch

from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.scalars import Asker, asking
from shapeguard.adapters.torch.tensor_meta import fresh
from shapeguard.adapters.torch.tracking.state import describe
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Source

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

_UNREAD: Any = object()


_SAVED_TENSOR_HOOKS = Source.call(
    private.has_saved_tensor_hooks, "whether saved tensors have hooks"
)


def _leaves(outputs: Sequence[Proxy]) -> list[Proxy]:
    """The tensors into whose `.grad` a backward pass from `outputs` would sum."""
    leaves = {id(each): each for each in outputs if each.grad_fn is None and each.requires_grad}
    pending: list[Any] = [each.grad_fn for each in outputs]
    seen: set[Any] = {None}
    while pending:
        step = pending.pop()
        if step not in seen:
            seen.add(step)
            following = step.next_functions
            pending += [edge[0] for edge in following]
            if not following and (leaf := getattr(step, "variable", None)) is not None:
                leaves[id(leaf)] = leaf
    return list(leaves.values())


class Gradients:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # A proxy, None, or `_UNREAD` for one that a replay will have by now.
        self.known: dict[Node, Any] = {}
        self._hooks_waiting = False
        self._began_with_hooks = private.has_saved_tensor_hooks()
        # Autograd has seen one turn of a loop, or both arms of a branch, as if they had run.
        self.open_regions, self.passes_a_region = 0, False
        # A tensor is said to require grad that on some paths does not.
        self.may_be_overstated = False
        # The derivative that is about to run is that of a slice which eager may have left out.
        self.slice_may_be_whole = False
        # Autograd derives a proxy's views by redoing them, which goes wrong for these.
        self.reshaped_views: list[Proxy] = []
        # Each is shown the tensors whose `.grad` a backward pass sums into, and may refuse.
        self.checks: list[Callable[[list[Proxy]], None]] = []
        # Each is entered for a backward pass, in which a checkpoint runs the user's code again.
        self.contexts: list[Callable[[], AbstractContextManager[object]]] = []

    def grad(self, outputs: object, inputs: object, *args: object, **options: object) -> object:
        """`torch.autograd.grad`."""
        if options.get("is_grads_batched"):
            raise unsupported("a batched backward pass cannot be traced; pass vectorize=False")
        state = self._trace.state
        outside = [each for each in proxies_in(inputs) if each.node in state.given]
        for each in outside:
            self._expect_no_hooks(each.node)
        # The history of an argument may lead to one of `inputs`, outside the graph.
        for node, given in state.given.items():
            if given.requires_grad and any(each is not given for each in outside):
                if not state.examples[node].is_leaf:
                    raise unsupported("torch.autograd.grad through an argument that has a history")
                if node.op == "placeholder":
                    self.expect_leafness(node)
        self._trace.recorder.needs_distinct_inputs = True
        return self._differentiate(outputs, inputs, *args, **options)

    def backward(
        self,
        tensors: object,
        grad_tensors: object = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: object = None,
    ) -> None:
        """`torch.autograd.backward`."""
        outputs = proxies_in(tensors)
        leaves = _leaves(outputs) if inputs is None else proxies_in(inputs)
        if not all(leaf.is_leaf for leaf in leaves):
            raise unsupported("backward(inputs=...) with a tensor that is not a leaf")
        for leaf in leaves:
            example = self._trace.state.examples.get(leaf.node)
            if leaf.memory.writes and example is not None and not example.is_leaf:
                raise unsupported("backward() through an argument that the function writes to")
        if not leaves and any(each.requires_grad for each in outputs):
            return
        found = self._differentiate(
            outputs, leaves or outputs, grad_tensors, retain_graph, create_graph, allow_unused=True
        )
        pairs = [(leaf, grad) for leaf, grad in zip(leaves, found, strict=True) if grad is not None]
        if not pairs:
            return
        for check in self.checks:
            check([leaf for leaf, _ in pairs])
        users = Counter(id(grad.memory) for _, grad in pairs)
        owned = [
            grad.memory.is_gradient and users[id(grad.memory)] == 1 and not create_graph
            for _, grad in pairs
        ]
        nodes = [[each.node for each in side] for side in zip(*pairs, strict=True)]
        self._trace.record(runtime.accumulate_gradients, (*nodes, owned))
        self.known.update(dict.fromkeys(nodes[0], _UNREAD))

    def note_maybe_whole(self, sliced: torch.Tensor) -> None:
        if sliced.grad_fn is not None:
            sliced.grad_fn.register_prehook(self._before_maybe_whole)

    def _before_maybe_whole(self, gradients: Sequence[torch.Tensor | None]) -> None:
        self.slice_may_be_whole = gradients[0] is not None

    def note_maybe_same(self, given: Proxy, made: Proxy) -> None:
        """Neither gradient can then become a `.grad` without a copy."""
        given.memory.is_gradient = made.memory.is_gradient = False

    def expect_leafness(self, node: Node) -> None:
        source, example = node.meta["source"], self._trace.state.examples[node]
        self._trace.recorder.expect("value", source.attribute("is_leaf"), example.is_leaf)

    def _expect_no_hooks(self, node: Node) -> None:
        with private.no_function_modes():
            hooks = getattr(self._trace.state.examples[node], private.GRADIENT_HOOKS)
        if hooks:
            raise unsupported("torch.autograd.grad of a tensor that has a hook")
        source = node.meta["source"].attribute(private.GRADIENT_HOOKS)
        if hooks is None:
            self._trace.recorder.expect("value", source, None)
        else:
            self._trace.recorder.expect("keys", source, ())

    def _differentiate(self, *args: Any, **options: Any) -> Any:
        trace = self._trace
        if trace.differentiating or trace.depth:
            raise unsupported("a backward pass inside another cannot be traced")
        if self.open_regions or self.passes_a_region:
            raise unsupported("no backward pass is traced through a branch or a loop on data")
        if any(each.requires_grad and not each.is_leaf for each in self.reshaped_views):
            raise unsupported(
                "a backward pass after changing the shape of a view or its base in place"
            )
        trace.recorder.expect("value", _SAVED_TENSOR_HOOKS, self._began_with_hooks)
        trace.folds.unfold_all()
        trace.layouts.expect_input_strides()
        trace.layouts.check_guesses()
        trace.depends_on_grad_mode, self._hooks_waiting = True, False
        trace.differentiating, before, asking.who = True, asking.who, Asker.DERIVATIVE
        try:
            with torch.autograd.set_multithreading_enabled(False), ExitStack() as stack:
                for context in self.contexts:
                    stack.enter_context(context())
                return torch.autograd.grad(*args, **options)
        except RuntimeError as error:
            if "use_reentrant" in str(error):
                raise unsupported("a reentrant checkpoint; pass use_reentrant=False") from None
            if not private.is_symbolic_size_error(error):
                raise
            raise unsupported(f"a derivative needs plain sizes: {str(error)[:200]}") from None
        finally:
            trace.differentiating, asking.who = False, before

    def read(self, tensor: Proxy) -> Proxy | None:
        trace, node = self._trace, tensor.node
        if node not in self.known:
            self.known[node] = self._grad_on_entry(node)
        if self.known[node] is _UNREAD:
            form = fresh(tensor.form.shape, tensor.dtype, exact=False, device=tensor.device)
            form.cls = tensor.form.cls
            self.known[node] = trace.call(runtime.read_grad, (tensor,), form)
        found: Proxy | None = self.known[node]
        return found

    def _grad_on_entry(self, node: Node) -> object:
        example = self._trace.state.examples.get(node)
        if example is None:
            return None
        with private.eager():
            real = example.grad
        source = node.meta["source"].attribute("grad")
        if real is not None:
            describe(source, real)
        self._trace.recorder.expect("type", source, type(real))
        self._trace.recorder.needs_distinct_inputs = True
        return None if real is None else _UNREAD

    def write(self, tensor: Proxy, gradient: torch.Tensor | None) -> None:
        trace = self._trace
        gradient = None if gradient is None else trace.adopt(gradient)
        trace.record(runtime.write_grad, (tensor.node, trace.argument(gradient)))
        self.known[tensor.node] = gradient

    def require(self, tensor: Proxy, wanted: bool) -> None:
        with private.no_function_modes():
            changes = tensor.requires_grad != wanted
            private.TensorBase.requires_grad_(tensor, wanted)
        if changes:
            self._trace.record(runtime.require_grad, (tensor.node, wanted))

    def note_hook(self, tensor: Proxy) -> None:
        if tensor.node in self._trace.state.given:
            raise unsupported("a hook on an argument or a parameter would outlive the call")
        self._hooks_waiting = True

    def retain(self, tensor: Proxy) -> None:
        def keep(gradient: torch.Tensor) -> None:
            earlier = self.known.get(tensor.node)
            self.write(tensor, gradient.clone() if earlier is None else earlier + gradient)

        if not tensor.is_leaf:
            tensor.register_hook(keep)

    def refuse_unused_hooks(self) -> None:
        if self._hooks_waiting:
            raise unsupported(
                "a gradient hook was registered, but no backward pass was traced to run it"
            )
