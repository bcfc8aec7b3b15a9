"""The dispatch mode: takes each operator to its results, its node and, if need be, autograd."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from shapeguard.adapters.torch import private, private_python
from shapeguard.adapters.torch.dispatch import devices, indices, preconditions, special
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.decomposing import decompose
from shapeguard.adapters.torch.dispatch.derivatives import DERIVATIVES
from shapeguard.adapters.torch.dispatch.inference import Inference, rule_for
from shapeguard.adapters.torch.dispatch.plans import (
    Plan,
    plan_from_forms,
    plan_from_result,
    realise,
)
from shapeguard.adapters.torch.dispatch.writing import record_write
from shapeguard.adapters.torch.operators import Operator, operator_of
from shapeguard.adapters.torch.proxy import proxies_in
from shapeguard.adapters.torch.rules.table import unknowns
from shapeguard.adapters.torch.trace import PendingCall, Trace
from shapeguard.adapters.torch.tracking import quotients, values
from shapeguard.graph.recorder import SYMBOLIC_TYPES


class _Handling:
    """One operator's entries in all the tables, looked up once."""

    def __init__(self, operator: Operator) -> None:
        name, family = operator.name, operator.family
        self.operator = operator
        self.special = special.handler_for(operator)
        self.is_custom = private_python.custom_function(operator.op) is not None
        self.has_rule = rule_for(operator) is not None
        self.derivative = DERIVATIVES.get(name)
        self.follow_values = None if operator.written else values.follower_of(family)
        self.may_give_quotient = family in quotients.FAMILIES and not operator.written
        self.check_preconditions = preconditions.check_for(operator)
        self.check_indices = indices.check_for(family)
        self.takes_device = "Device" in str(private.schema_of(operator.op))


_handlings: dict[int, _Handling] = {}


class Dispatcher(private.DispatchMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.trace = trace
        self.inference = Inference(self)
        self._plans: dict[Hashable, Plan] = {}
        self._checked: set[Hashable] = set()
        trace.memos += self._plans, self._checked
        self._current_device = devices.CurrentDevice()

    @contextmanager
    def installed(self) -> Iterator[None]:
        with super().installed():
            yield
        self._current_device.guard(self.trace.recorder)

    def __torch_dispatch__(
        self,
        op: private.Overload,
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        trace = self.trace
        pending = trace.pending_call
        if pending is not None and pending.is_call(op, args):
            return pending.finish()
        handling = _handlings.get(id(op))
        if handling is None:
            handling = _handlings[id(op)] = _Handling(operator_of(op))
        kwargs = kwargs or {}
        result: object = NotImplemented
        if handling.is_custom and not trace.discarding:
            function = private_python.custom_function(op)
            trace.capture.whole_calls.note(op, str(op), function, ())
        if handling.takes_device:
            resolve = self._current_device.resolve
            args, kwargs = tuple(map(resolve, args)), {k: resolve(v) for k, v in kwargs.items()}
        if handling.special is not None:
            result = handling.special(self, handling.operator, args, kwargs)
        if result is NotImplemented:
            call = Call.of(trace, handling.operator, args, kwargs)
            args, kwargs = call.args, call.kwargs
            if handling.check_preconditions and not (trace.discarding or trace.differentiating):
                handling.check_preconditions(call)
            record = self._primitive if self._is_primitive(handling, call) else self._composite
            result = record(handling, call)
        if handling.follow_values is not None:
            handling.follow_values(result, args, kwargs)
        if handling.may_give_quotient and trace.capture.control.is_for_proof:
            quotients.follow(handling.operator.family, result, args, kwargs)
        return result

    def _is_primitive(self, handling: _Handling, call: Call) -> bool:
        """Whether the operator's results are found without running its decomposition."""
        operator = handling.operator
        if not operator.is_composite:
            return True
        is_view = operator.family == "einsum" and len(call.args[1]) == 1
        return handling.has_rule and not (is_view or self._autocasts_inside(call))

    def needs_autograd(self, call: Call, aliases: bool) -> bool:
        """A view or a write needs it even if no operand requires grad, since a tensor that does may
        be written to that memory later."""
        trace = self.trace
        if trace.pending_call is not None:
            return False
        if call.needs_grad or not aliases:
            return call.needs_grad
        return call.grad_mode or (
            trace.began_with_grad and not trace.differentiating and not trace.discarding
        )

    def through_autograd(
        self,
        op: private.Overload,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        finish: Callable[[], object],
    ) -> Any:
        """Give the result of `finish` the history that `op(*args, **kwargs)` would have."""
        self.trace.pending_call = PendingCall(op, args, finish)
        try:
            return self.reenter(private.fastest_call(op), args, kwargs, autograd=True)
        finally:
            self.trace.pending_call = None

    def plan(self, call: Call) -> Plan:
        plan = self._plans.get(call.key)
        if plan is None:
            symbols = unknowns.count
            forms = self.inference.results(call.operator, call.args, call.kwargs)
            plan = plan_from_forms(forms, call.operator.is_view)
            if unknowns.count != symbols:
                return plan._replace(has_new_symbols=True)
            self._plans[call.key] = plan
        return plan

    def check_in_place(self, call: Call) -> None:
        if call.key not in self._checked:
            self.inference.check_in_place(call.operator, call.args, call.kwargs)
            self._checked.add(call.key)

    def emit(self, call: Call, plan: Plan) -> Any:
        """Record the call, and make the proxies for its results."""
        trace = self.trace
        node = None if plan.is_idle else call.record(plan.val)
        result = realise(trace, plan.results, node, call.operands)
        if plan.has_new_symbols and node is not None and not trace.discarding:
            if type(plan.val) in SYMBOLIC_TYPES:
                trace.bind(plan.val, node)
            for each in proxies_in(result):
                trace.recorder.bind_sizes(each.node)
        return result

    def _primitive(self, handling: _Handling, call: Call) -> object:
        operator, operands = call.operator, call.operands
        # A call that has a plan has passed this check, as devices are part of its key.
        if operator.written or (plan := self._plans.get(call.key)) is None:
            if len({each.form.device for each in operands}) > 1:
                devices.require_one_device(call)
            plan = None if operator.written else self.plan(call)
        if handling.check_indices is not None and not self.trace.differentiating:
            handling.check_indices(call)
        if not self.needs_autograd(call, operator.is_view or plan is None):
            return record_write(self, call) if plan is None else self.emit(call, plan)
        finish = (
            partial(record_write, self, call) if plan is None else partial(self.emit, call, plan)
        )
        if handling.derivative is not None:
            result = self.reenter(handling.derivative, (operator, finish, *call.args), call.kwargs)
            if result is not NotImplemented:
                return result
        if operator.is_composite:
            return self._decomposed(handling, call)
        if not operator.is_aten:
            return self._through_foreign_autograd(call, finish)
        return self.through_autograd(operator.op, call.args, call.kwargs, finish)

    def _through_foreign_autograd(self, call: Call, finish: Callable[[], object]) -> object:
        """Another library's autograd kernel may compute the result itself, and never pass the call
        back to this mode."""
        trace, op = self.trace, call.operator.op
        start, is_passed_on = len(trace.recorder.nodes), False

        def pass_on() -> object:
            nonlocal is_passed_on
            is_passed_on = True
            return finish()

        result = self.through_autograd(op, call.args, call.kwargs, pass_on)
        if not (is_passed_on or trace.discarding):
            outputs = [each for each in proxies_in(result) if each.requires_grad]
            inputs = [each.node for each in call.operands if each.requires_grad]
            trace.refuse_derivatives(str(op), outputs, inputs)
            trace.detached.clear()
            trace.folds.fold(start, *call.as_node(), result, reversible=True)
        return result

    def _composite(self, handling: _Handling, call: Call) -> object:
        plan = self._plans.get(call.key)
        if plan is None or self._autocasts_inside(call):
            return self._decomposed(handling, call)
        aliases = plan.has_views or bool(call.operator.written)
        if not plan.is_idle and (call.operator.written or self.needs_autograd(call, aliases)):
            return self._decomposed(handling, call)
        return self.emit(call, plan)

    def _autocasts_inside(self, call: Call) -> bool:
        """Whether autocast skips this operator, and acts on those of its decomposition."""
        trace = self.trace
        return trace.autocast and not (
            trace.discarding or call.operator.is_view or call.is_autocast
        )

    def _decomposed(self, handling: _Handling, call: Call) -> object:
        trace = self.trace
        start, symbols = len(trace.recorder.nodes), unknowns.count
        autocasts = self._autocasts_inside(call)
        result = decompose(self, call, autocasts)
        if autocasts or unknowns.count != symbols:
            return result
        made = any(all(r is not x for x in call.operands) for r in proxies_in(result))
        is_idle = not (made or trace.discarding or len(trace.recorder.nodes) > start)
        if not handling.has_rule:
            self._plans[call.key] = plan_from_result(result, call.operands, is_idle)
        is_inner = trace.depth or trace.differentiating
        if not (is_idle or trace.discarding or (call.needs_grad and is_inner)):
            trace.folds.fold(start, *call.as_node(), result, reversible=call.needs_grad)
        return result
