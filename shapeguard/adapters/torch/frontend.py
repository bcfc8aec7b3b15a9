"""What the tracer and the capture ask of the PyTorch front end."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch

from shapeguard import _C
from shapeguard.adapters.joins import Joins
from shapeguard.adapters.numpy import NumpyFrontend
from shapeguard.adapters.protocol import Frontend, OutsidePolicy
from shapeguard.adapters.torch import (
    global_settings,
    names,
    private,
    private_python,
    runtime,
    substitutes,
)
from shapeguard.adapters.torch.checkpoints import with_checkpoints
from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher
from shapeguard.adapters.torch.hooks import modules, numpy_operands, replacements, settings
from shapeguard.adapters.torch.hooks.functions import FunctionMode
from shapeguard.adapters.torch.joins import TorchJoins
from shapeguard.adapters.torch.outlining import FunctionFor
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import (
    TORCH_SCALARS,
    Asker,
    Bool,
    Float,
    Int,
    asking,
    lift,
    lower,
)
from shapeguard.adapters.torch.trace import Trace
from shapeguard.adapters.torch.tracking import quotients, state
from shapeguard.capture import Capture, Library
from shapeguard.capture.interrupts import Restore
from shapeguard.capture.library import Function
from shapeguard.capture.numbers import converted
from shapeguard.containers import map_contents
from shapeguard.graph.graph import Graph, Node, Target
from shapeguard.graph.recorder import SYMBOLIC_TYPES, Recorder, unsupported
from shapeguard.inputs import ArrayMeta, Condition, Source
from shapeguard.marks import Mark

T = TypeVar("T")

_DEFAULT_DEVICE = Source.call(global_settings.default_device, "the default device")
_GRAD_CONTEXTS = (torch.enable_grad, torch.set_grad_enabled, torch.inference_mode)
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


class TorchFrontend(Frontend):
    packages = ("torch", __package__)
    arrays = frozenset((Proxy,))
    numbers = frozenset((Int, Float, Bool))
    values = private_python.VALUE_CLASSES
    checks = (*private_python.CHECKS, private_python.ASSERT)
    dispatcher_class = Dispatcher

    def __init__(self, recorder: Recorder, capture: Capture, policy: OutsidePolicy) -> None:
        super().__init__(recorder, capture, policy)
        self._trace = Trace(recorder, capture, policy)
        self._numpy = NumpyFrontend(recorder, capture, policy)
        self._numpy.trace.values.pins_captured = True
        self._modules = modules.Modules(capture, self._trace)
        # An argument of one of these classes may have to be converted before torch takes it.
        self._foreign = self._numpy.arrays.union(SYMBOLIC_TYPES, (tuple, list, dict, slice))
        self._outer_dispatch_keys = private_python.dispatch_keys_as_now()

    @property
    def libraries(self) -> list[Library]:
        return [self, self._numpy]

    def joins(self) -> list[Joins]:
        return [TorchJoins(self._trace), *self._numpy.joins()]

    def start(self, restores: list[Restore]) -> None:
        restores.append(private_python.thread_state_restorer())
        restores.append(partial(vars(asking).update, who=asking.who, message=asking.message))
        asking.who = Asker.USER
        self._numpy.start(restores)

    def run(self, call: Callable[[], T]) -> T:
        trace = self._trace
        sources = (*_GRAD_MODES, _DEFAULT_DTYPE, _AUTOCAST[trace.began_with_autocast])
        modes = {source: source.read({}) for source in sources}
        device = global_settings.default_device()
        with self.dispatcher_class(trace).installed(), FunctionMode(trace):
            result = self._numpy.run(call)
            if private.is_grad_enabled() != trace.began_with_grad:
                raise unsupported("the function changes the grad mode and does not restore it")
        trace.gradients.refuse_unused_hooks()
        trace.layouts.refuse_forbidden_writes()
        trace.constants.refuse_changes_to_borrowed_memory()
        trace.folds.drop_redone_views()
        settings.record_lasting_changes(trace)
        for source, value in modes.items():
            if trace.depends_on_grad_mode or source not in _GRAD_MODES:
                self.recorder.expect("value", source, value)
        if trace.uses_default_device:
            self.recorder.expect("value", _DEFAULT_DEVICE, device)
        return result

    def refuse_new(self, value: object) -> None:
        if isinstance(value, torch.nn.Module) and any(True for _ in value.parameters()):
            raise unsupported(
                f"the function makes a {type(value).__name__} with parameters and keeps it; "
                "call it once before tracing it"
            )

    def new_attributes(self, kept: Sequence[object]) -> list[tuple[object, str, object]]:
        known = self._trace.state
        proxies = {id(x): x for x in (*known.given.values(), *kept) if type(x) is Proxy}
        return [(x, *each) for x in proxies.values() for each in known.new_attributes(x).items()]

    def finish(self, output: Node) -> None:
        self._trace.state.expect_unused_tensors()
        numpy_operands.drop_unused(self._numpy.trace, output)

    def describe(self, source: Source, value: object) -> ArrayMeta | None:
        if type(value) is Proxy:
            raise unsupported(f"{source.text} is a tensor of another trace")
        return state.describe(source, value) if isinstance(value, torch.Tensor) else None

    def library_marks(self, array: Any) -> Mapping[int, Mark]:
        return private.dynamo_marks(array)

    def wrap_array(self, node: Node, example: Any) -> Proxy:
        return self._trace.state.input_proxy(node, example)

    def wrap_other(self, source: Source, value: object) -> object:
        if isinstance(value, torch.Generator):
            return self._trace.state.generator(source, value)
        if isinstance(value, (torch.nn.Module, torch.optim.Optimizer)):
            return self.capture.outside.lift(self.policy.root(self.capture, source, value), value)
        return self._numpy.wrap_other(source, value)

    def unwrap(self, value: object) -> object:
        if type(value) in TORCH_SCALARS or isinstance(value, torch.Tensor):
            return self._trace.argument(value)
        return self._numpy.unwrap(value)

    # What the capture asks.

    def holds(self, cls: type) -> bool:
        return issubclass(cls, torch.Tensor)

    def outside(self, source: Source, value: Any) -> object:
        cls = type(value)
        if issubclass(cls, torch.Tensor):
            return value if cls is Proxy else self._trace.state.meet(source, value)
        if issubclass(cls, (torch.nn.Module, torch.optim.Optimizer)):
            return self._modules.lift(source, value)
        if cls is torch.Generator and runtime.device_drawing_from(value) is None:
            stand_in = self._trace.state.generator(source, value)
            return self.capture.outside.hold(source, value, stand_in)
        return NotImplemented

    def is_written(self, array: object) -> bool:
        proxy = array if type(array) is Proxy else self._trace.state.existing_proxy(array)
        return proxy is not None and proxy.memory.writes > 0

    def replacement(self, callee: object, *, by_program: bool) -> Function | None:
        if callee is modules.CALL:
            return self._modules.call
        if callee is modules.GET_ATTRIBUTE:
            return self._modules.attribute
        return replacements.replacement(self._trace, callee, by_program=by_program)

    def is_query(self, function: object) -> bool:
        return any(function is each for each in replacements.QUERIES)

    def call(self, function: Function, args: Sequence[object], kwargs: dict[str, object]) -> object:
        foreign = self._foreign
        if foreign.isdisjoint(map(type, args)) and foreign.isdisjoint(map(type, kwargs.values())):
            return function(*args, **kwargs)
        if self._numpy.trace.has_recorded:
            if function in numpy_operands.MAKERS and args:
                if type(args[0]) in (list, tuple) and not args[1:] and not kwargs.get("dtype"):
                    kwargs = kwargs | {"dtype": numpy_operands.inferred_dtype(self.capture, *args)}
                made = numpy_operands.as_tensor(self._trace, function, *args, **kwargs)
                if made is not NotImplemented:
                    return made
            if function is operator.getitem or function is operator.setitem:
                args = [args[0], numpy_operands.index(self._trace, args[1]), *args[2:]]
            # A function may take only a plain number, as `dropout` does.
            pinned = partial(numpy_operands.operand, may_pin=True)
            args, kwargs = map_contents((args, kwargs), pinned)
        return function(*args, **kwargs)

    def operands(self, left: object, right: object) -> tuple[object, object] | None:
        if not (isinstance(left, torch.Tensor) or isinstance(right, torch.Tensor)):
            return None
        return numpy_operands.operand(left), numpy_operands.operand(right)

    def note_context(self, manager: object) -> None:
        """Notes whether the graph now depends on the grad mode. `no_grad` alone does not make it so
        if the trace began with grad mode on: that graph is right in both modes."""
        is_harmless = self._trace.began_with_grad or not isinstance(manager, torch.no_grad)
        self._trace.depends_on_grad_mode |= isinstance(manager, _GRAD_CONTEXTS) or not is_harmless

    def thread_mode(self) -> str | None:
        if private.is_autocast_on() or torch.is_inference_mode_enabled():
            return "autocast or inference_mode"
        return None if global_settings.default_device() is None else "a default device"

    @contextmanager
    def suspended(self) -> Iterator[None]:
        with self._outer_dispatch_keys(), private.eager():
            yield

    def present(self, symbol: object) -> object:
        return lift(symbol)

    def eager_class(self, stand_in: Any) -> type:
        return stand_in.eager_class()  # type: ignore[no-any-return]

    def are_one_array(self, a: Any, b: Any) -> bool:
        return a.memory is b.memory and self.identical(a) is self.identical(b)

    def identical(self, stand_in: Any) -> Proxy:
        return self._trace.layouts.identical(stand_in)

    def has_attribute(self, stand_in: object, name: str) -> bool:
        return name not in Proxy.OWN_ATTRIBUTES and hasattr(stand_in, name)

    def length(self, array: torch.Tensor) -> Any:
        return self._trace.adopt(array).length()

    def number(self, array: Any, convert: Callable[[object], object]) -> object:
        value = lower(array.item())
        return converted(value, convert) if type(value) in SYMBOLIC_TYPES else convert(value)

    def reduction(self, builtin: Function, values: object) -> object:
        if builtin is sum and isinstance(values, torch.Tensor):
            return self.capture.callee(substitutes.add_rows)(values)
        if builtin in (min, max) and type(values) is list and self.capture.control.is_for_proof:
            return quotients.extreme(builtin is max, values)
        return NotImplemented

    def condition(self, array: Any) -> Condition:
        return self._trace.adopt(array).condition()

    def contents(self, array: object) -> object:
        raise unsupported("the text of a traced tensor cannot be computed with, stored or returned")

    def index_range(self, bounds: Sequence[Any]) -> torch.Tensor:
        start, stop, step = bounds
        stop = (_C.sym_max if step > 0 else _C.sym_min)(start, stop)  # torch refuses an empty one
        return torch.arange(lift(start), lift(stop), step, device="cpu")

    @staticmethod
    def operation_name(target: object) -> str | None:
        return names.operation_name(target) or NumpyFrontend.operation_name(target)

    @staticmethod
    def operation_named(name: str) -> Target | None:
        return names.operation_named(name) or NumpyFrontend.operation_named(name)

    @staticmethod
    def runnable(graph: Graph, function_for: FunctionFor) -> Graph:
        return with_checkpoints(graph, function_for)

    @staticmethod
    def spell(target: object) -> tuple[str, Callable[..., object]] | None:
        return names.spell(target) or NumpyFrontend.spell(target)
