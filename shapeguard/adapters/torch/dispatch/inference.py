"""Finds the forms of an operator's results: by our rule, else by torch's meta kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from shapeguard.adapters.torch import private, private_python, strides
from shapeguard.adapters.torch.dispatch import probing
from shapeguard.adapters.torch.operators import Operator
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules import RULES, elementwise
from shapeguard.adapters.torch.rules.table import Rule, unknown_size
from shapeguard.adapters.torch.scalars import TORCH_SCALARS, Asker, asking, lift, lower, specialised
from shapeguard.adapters.torch.tensor_meta import Form, forms_in, fresh, main_device
from shapeguard.errors import ShapeGuardError
from shapeguard.graph.graph import map_leaves
from shapeguard.graph.recorder import unsupported
from shapeguard.ops.sizes import ShapeMismatch, simplified

if TYPE_CHECKING:
    from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher
    from shapeguard.adapters.torch.dispatch.probing import Described


def rule_for(operator: Operator) -> Rule | None:
    if operator.written:
        return None
    found = RULES.get(operator.name) or RULES.get(operator.family)
    is_plain = operator.is_pointwise and len(operator.returns) == 1
    if found is None and is_plain and not (operator.is_composite or operator.draws):
        return elementwise.pointwise if operator.is_aten else None
    return found


def described(args: Sequence[object], kwargs: Mapping[str, object]) -> Described:
    """The arguments as a rule takes them: forms for proxies, and our own symbolic values."""
    made: Described = map_leaves((args, kwargs), lambda x: x.form if type(x) is Proxy else lower(x))
    return made


class FakeContext:
    """What a custom operator's fake kernel gets from `torch.library.get_ctx()`."""

    def new_dynamic_size(self, *, min: int = 0, max: int | None = None) -> object:
        return lift(unknown_size(max, min))

    create_unbacked_symint = new_dynamic_size


class Inference:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._trace = dispatcher.trace
        self._running: set[Operator] = set()

    def results(
        self, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        """The interned forms and scalars of the results, nested as those are. For an operator that
        writes nothing."""
        arguments = described(args, kwargs)
        found = self._first_that_works(operator, args, kwargs, arguments)
        forms = forms_in(found)
        if any(form.dtype is None for form in forms):
            probed = probing.on_tiny_operands(operator, arguments)
            for form, tensor in zip(forms, _as_tuple(probed), strict=True):
                form.dtype = form.dtype or tensor.dtype
        operands = forms_in((*arguments[0], *arguments[1].values()))
        device = arguments[1].get("device") or main_device(operands)
        subclass = next((each.cls for each in operands if each.cls is not torch.Tensor), None)
        for form in forms:
            form.device = form.device or device
            if subclass is not None:
                form.cls, form.exact = subclass, False
        intern = self._trace.forms.intern
        return map_leaves(found, lambda each: intern(each) if type(each) is Form else each)

    def check_in_place(
        self, operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        """Record what an operator that changes its first argument requires."""
        arguments = described(args, kwargs)
        functional = operator.functional
        if functional is not None and rule_for(functional) is elementwise.pointwise:
            try:
                elementwise.pointwise_in_place(*arguments[0], **arguments[1])
                if operator.family != "masked_fill_":
                    elementwise.need_no_overlap(arguments[0][0])
            except ShapeMismatch as error:
                raise probing.eager_error(operator, arguments, error) or RuntimeError(
                    error
                ) from None
            probing.on_tiny_operands(operator, arguments)
        elif functional is not None and rule_for(functional) is not None:
            self.results(functional, args, kwargs)

    def _first_that_works(
        self,
        operator: Operator,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        arguments: Described,
    ) -> object:
        ways: list[Callable[[], object]] = []
        if (rule := rule_for(operator)) is not None:
            ways.append(lambda: rule(*arguments[0], **arguments[1]))
        kernel = private.fake_kernel(operator.op) or private.python_meta_kernel(operator.op)
        if kernel is not None and operator not in self._running:
            ways.append(lambda: self._by_python_kernel(operator, kernel, args, kwargs, arguments))
        if operator.is_aten or private.has_kernel(operator.op, "Meta"):
            for scalar in (lift, specialised):
                ways.append(functools.partial(self._by_native_kernel, operator, arguments, scalar))
        reason = "it has no fake kernel; give it one with torch.library.register_fake"
        for way in ways:
            try:
                if (found := way()) is not NotImplemented:
                    return found
            except ShapeGuardError:
                raise
            except Exception as error:
                # A rule may be stricter than eager, and a kernel may need plain ints.
                if not _is_limitation(error) and (
                    actual := probing.eager_error(operator, arguments, error)
                ):
                    raise actual from None
                reason = f"the sizes of its result cannot be found ({str(error)[:200]})"
        raise operator.refusal(reason)

    def _by_python_kernel(
        self,
        operator: Operator,
        kernel: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        arguments: Described,
    ) -> object:
        trace = self._trace
        before = trace.discarding, asking.who, private.is_grad_enabled()
        trace.discarding, asking.who = True, Asker.KERNEL
        trace.depth += 1
        self._running.add(operator)
        try:
            with private.no_function_modes():
                private.set_grad_enabled(False)
                lifted = map_leaves((args, kwargs), lambda leaf: lift(lower(leaf)))
                result = self._dispatcher.reenter(
                    trace.followed(private_python.inside_kernel(kernel)), *lifted
                )
                return _result_forms(operator, result, arguments)
        finally:
            self._running.discard(operator)
            trace.depth -= 1
            trace.discarding, asking.who, _ = before
            private.set_grad_enabled(before[2])

    def _by_native_kernel(
        self, operator: Operator, arguments: Described, scalar: Callable[[object], object]
    ) -> object:
        if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*operator.op.tags}:
            return NotImplemented
        before, asking.who = asking.who, Asker.KERNEL
        try:
            with private.python_dispatcher():
                result = probing.on_meta_tensors(operator, arguments, scalar)
            with private.eager():
                return _result_forms(operator, result, arguments)
        finally:
            asking.who = before


def _is_limitation(error: Exception) -> bool:
    return private.is_missing_kernel_error(error) or private.is_symbolic_size_error(error)


def _as_tuple(value: object) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (list, tuple)) else (value,)


def _result_forms(operator: Operator, result: object, arguments: Described) -> object:
    if isinstance(result, (list, tuple)):
        kind = list if len(operator.returns) == 1 else tuple
        return kind(_result_forms(operator, each, arguments) for each in result)
    if type(result) in TORCH_SCALARS or not isinstance(result, torch.Tensor):
        return lower(result)
    if result.layout is not torch.strided or result.is_quantized:
        raise unsupported(f"{operator} gives a tensor that is not dense, which cannot be traced")
    shape = tuple(simplified(lower(size)) for size in result.shape)
    steps = tuple(map(lower, result.stride()))
    device = None if result.device.type == "meta" else result.device
    if operator.is_view:
        offset = lower(result.storage_offset())
        return Form(shape, steps, offset, result.dtype, device, exact=False)
    order = strides.memory_order(shape, steps)
    return fresh(shape, result.dtype, order, exact=False, device=device)
