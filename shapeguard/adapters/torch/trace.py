"""The state of one trace, and the steps of recording that all its parts share."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from shapeguard import _C
from shapeguard.adapters.protocol import OutsidePolicy
from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.global_settings import UnderSettings
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Memory, Proxy
from shapeguard.adapters.torch.rules.indexing import unknown_scalar
from shapeguard.adapters.torch.rules.table import unknowns
from shapeguard.adapters.torch.scalars import TORCH_SCALARS, lift
from shapeguard.adapters.torch.tensor_meta import Form, FormTable
from shapeguard.adapters.torch.tracking import values
from shapeguard.adapters.torch.tracking.constants import Constants
from shapeguard.adapters.torch.tracking.folding import Folds
from shapeguard.adapters.torch.tracking.gradients import Gradients
from shapeguard.adapters.torch.tracking.layouts import Layouts
from shapeguard.adapters.torch.tracking.state import State
from shapeguard.capture import Capture
from shapeguard.capture.library import Function
from shapeguard.graph.graph import Node, Target, map_leaves
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.inputs import Description, Scalar
from shapeguard.ops.sizes import item_count
from shapeguard.symbols import ite


class PendingCall(NamedTuple):
    """A call that was handed to autograd. When autograd passes it back to the dispatch mode,
    `finish` records it."""

    op: private.Overload
    args: Sequence[object]
    finish: Callable[[], object]

    def is_call(self, op: private.Overload, args: Sequence[object]) -> bool:
        """Whether this is the pending call. Others may come first: autograd redoes a view whose
        base was written to, and a hook may pack a saved tensor."""
        if op is not self.op or (type(args[0]) is Proxy and args[0] is not self.args[0]):
            return False
        return len(args) < 2 or len(self.args) < 2 or _is_passed_on(self.args[1], args[1])


def _is_passed_on(given: object, seen: object) -> bool:
    return type(given) is not Proxy or seen is given


class Trace:
    def __init__(self, recorder: Recorder, capture: Capture, policy: OutsidePolicy) -> None:
        self.recorder, self.capture, self.policy = recorder, capture, policy
        self.forms = FormTable()
        self.state = State(self)
        self.constants = Constants(self)
        self.layouts = Layouts(self)
        self.gradients = Gradients(self)
        self.folds = Folds(recorder, self.under_settings)
        # The graph runs in the modes that the trace began in.
        self.began_with_grad = torch.is_grad_enabled()
        self.began_with_autocast = private.is_autocast_on()
        self.autocast = self.began_with_autocast
        self.depends_on_grad_mode = not recorder.any_layout
        # How many decompositions and meta kernels are running.
        self.depth = 0
        # A meta kernel is running, whose operators are no part of the graph.
        self.discarding = False
        self.differentiating = False
        self.variant: runtime.Wrapped | None = None
        self.pending_call: PendingCall | None = None
        # By node, the node of its `detach()`.
        self.detached: dict[Node, Node] = {}
        # Their entries may rest on the facts of a region, so they are rolled back at its end.
        self.memos: list[dict[Any, Any] | set[Any]] = [self.detached]
        # torch's process-wide settings that the function has changed, by name.
        self.settings: dict[str, object] = {}
        # A tensor was made with no `device` argument.
        self.uses_default_device = False
        self._followed: dict[Function, Function] = {}

    def followed(self, function: Function) -> Function:
        """The rewritten copy of a kernel or of a function of torch's, if the capture rewrites it;
        else the function itself."""
        if not self.capture.follows(function):
            return function
        if function not in self._followed:
            self._followed[function] = self.capture.followed(function)
        return self._followed[function]

    def record(
        self,
        target: Target,
        args: tuple[object, ...],
        val: Description = None,
        kwargs: dict[str, object] | None = None,
    ) -> Node:
        if self.discarding:
            return Node("call_function", target, args, {}, {"val": val})
        target = self.under_settings(target) if self.settings else target
        return self.recorder.call(target, args, kwargs or {}, val)

    @contextmanager
    def recording_as(self, how: str, op: private.Overload) -> Iterator[None]:
        """Inside, `op` is recorded in a wrapper that leaves some choice to the replay."""
        before, self.variant = self.variant, runtime.wrapped(how, op)
        try:
            yield
        finally:
            self.variant = before

    def as_replayed(self, op: private.Overload) -> Callable[..., object]:
        return self.variant if self.variant is not None and self.variant.op is op else op

    def under_settings(self, target: Target) -> Target:
        if self.settings and isinstance(target, (private.Overload, runtime.Wrapped)):
            return UnderSettings(target, dict(self.settings))
        return target

    def proxy(self, node: Node, form: Form, memory: Memory | None = None) -> Proxy:
        """A new proxy for `node`, in new memory unless that is given. `form` must be interned."""
        if form.make is None:
            layout = form.size, form.torch_strides, form.torch_offset
            options = {"dtype": form.dtype, "device": form.device}
            form.make = private.tensor_maker(Proxy, *layout, **options)
        made: Proxy = form.make()
        made.tracing, made.node, made.form = self, node, form
        if memory is None:
            made.memory = Memory(self.differentiating)
        else:
            made.memory, memory.is_shared = memory, True
        return made

    def call(
        self,
        target: Target,
        args: tuple[object, ...],
        form: Form,
        kwargs: dict[str, object] | None = None,
    ) -> Proxy:
        """Record a call that gives one new tensor."""
        form = self.forms.intern(form)
        args, kwargs = map_leaves((args, kwargs or {}), self.argument)
        return self.proxy(self.record(target, args, form, kwargs), form)

    def adopt(self, tensor: torch.Tensor) -> Proxy:
        """The tensor's proxy in this trace. A real tensor gets one when it is first used."""
        if type(tensor) is not Proxy:
            if not private.is_under_transform():
                return self.state.proxy_for(tensor)
            with private.outside_transforms():
                return self.state.proxy_for(tensor)
        if tensor.tracing is not self:
            raise unsupported("a traced tensor was used after its trace, or in another one")
        return tensor

    def argument(self, value: Any) -> object:
        """A leaf of a call's arguments as a node holds it: a tensor as its node, a symbolic scalar
        as our own value."""
        if isinstance(value, torch.Tensor):
            return self.adopt(value).node
        return value.node.value if type(value) in TORCH_SCALARS else value

    def without_history(self, tensor: Proxy) -> Node:
        """A detached node, for an operator that runs with grad mode off in a graph with it on."""
        node = tensor.node
        if self.discarding or not (tensor.carries_grad or tensor.requires_grad):
            return node
        found = self.detached.get(node)
        if found is None:
            found = self.record(aten.detach.default, (node,), tensor.form)
            if not self.depth:  # a node made inside a decomposition may be folded away
                self.detached[node] = found
        return found

    def refuse_derivatives(self, name: str, outputs: list[Proxy], inputs: list[Node]) -> None:
        """Make a replay raise if it is differentiated through `outputs`, whose nodes would give
        another derivative than eager's."""
        target = runtime.underivable
        if not self.began_with_grad:
            target = runtime.wrapped("with_grad", target)
        for each in outputs:
            each.node = self.record(target, (name, each.node, *inputs), each.form)

    def change_form(self, tensor: Proxy, form: Form, node: Node, memory: Memory) -> None:
        """Change a tensor's sizes or strides in place."""
        private.take_metadata(tensor, self.proxy(node, form))
        if tensor.memory.is_shared:
            self.gradients.reshaped_views.append(tensor)
        self.recorder.needs_distinct_inputs = True
        self.detached.pop(tensor.node, None)
        tensor.node, tensor.form, tensor.memory, tensor.known_values = node, form, memory, None

    def to_list(self, tensor: Proxy) -> object:
        if self.recorder.finished:
            raise unsupported("a traced tensor was used after its trace had ended")
        if (constant := values.constant_of(tensor)) is not None:
            unknowns.count += 1
            return constant
        shape = list(map(item_count, tensor.form.shape))
        items = [unknown_scalar(tensor.dtype) for _ in range(torch.Size(shape).numel())]
        if tensor.dtype.is_complex:
            raise unsupported("a complex number read from a tensor cannot be traced")
        listed = self.record(runtime.to_list, (tensor.node,), items)
        for index, item in enumerate(items):
            self.bind(item, self.record(operator.getitem, (listed, index), item))
        return _nested(list(map(lift, items)), shape)

    def bind(self, value: Scalar, node: Node) -> None:
        """Record that `node` gives the value of this new unbacked scalar."""
        if self.discarding:
            return
        if type(value) is _C.SymBool:  # `flag == 1`, for a flag that is 0 or 1
            (flag,) = _C.free_symbols(value)
            value, node = flag, self.record(ite, (node, 1, 0), flag)
        self.recorder.bind(value, node)


def _nested(items: Sequence[object], shape: list[int]) -> object:
    if not shape:
        return items[0]
    width = len(items) // shape[0] if shape[0] else 0
    return [_nested(items[row * width : (row + 1) * width], shape[1:]) for row in range(shape[0])]
