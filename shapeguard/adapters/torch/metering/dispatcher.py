"""Decomposes each operator as eager does, and enters its kernels' costs in the ledger."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from typing import Any

import torch
from torch.utils.flop_counter import flop_registry

from shapeguard import _C
from shapeguard.adapters.metered_control import take_every_turn
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher, _Handling
from shapeguard.adapters.torch.dispatch.plans import Plan, plan_from_forms
from shapeguard.adapters.torch.metering.composites import COMPOSITES, UNCOUNTED
from shapeguard.adapters.torch.metering.derivatives import METERED_DERIVATIVES
from shapeguard.adapters.torch.metering.example_values import truth_in_example
from shapeguard.adapters.torch.metering.known_values import known_truth
from shapeguard.adapters.torch.metering.private import fold_keeps_its_first_size
from shapeguard.adapters.torch.metering.routing import SELECTING, Routing
from shapeguard.adapters.torch.metering.temporaries import FUSED_LAYERS, temporaries
from shapeguard.adapters.torch.metering.trace import MeteredTrace, block_of, bytes_of
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.rules.table import unknowns
from shapeguard.adapters.torch.scalars import Asker, asking, lower
from shapeguard.graph.ledger import current_place
from shapeguard.graph.recorder import user_place
from shapeguard.inputs import Size

# A replay calls these whole, but their cost is that of their decompositions.
_DECOMPOSED = frozenset(("linear", "matmul", "einsum", "tensordot", "kron", "linalg_multi_dot"))
_READING = ("item", "_local_scalar_dense", "is_nonzero")
_UNDECLARED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
# For a plain tensor that nothing else holds, autograd calls these in place.
_IN_PLACE_IN_BACKWARD = frozenset(
    ("add", "index_put", "index_add", "scatter", "scatter_add", "masked_scatter")
)


class MeteredDispatcher(Dispatcher):  # type: ignore[no-untyped-call]
    trace: MeteredTrace

    def __init__(self, trace: MeteredTrace) -> None:
        super().__init__(trace)
        self._costs: dict[Hashable, tuple[list[Size], list[Size]]] = {}
        self._is_in_linear = False
        self._routing = Routing(trace)

    def _is_primitive(self, handling: _Handling, args: Any) -> bool:
        family = handling.operator.family
        is_decomposed = (
            family in _DECOMPOSED or family in COMPOSITES
        ) and not self.trace.discarding
        return not is_decomposed and super()._is_primitive(handling, args)

    def needs_autograd(self, call: Call, aliases: bool) -> bool:
        """With grad mode off, only a replay needs autograd, and this trace has none."""
        return call.grad_mode and super().needs_autograd(call, aliases)

    def _composite(self, handling: _Handling, call: Call) -> object:
        trace, plan = self.trace, self._plans.get(call.key)
        if trace.discarding or (plan is not None and plan.is_idle):
            return super()._composite(handling, call)
        if (composite := COMPOSITES.get(call.operator.family)) is None:
            return self._decomposed(handling, call)
        if handling.has_rule:
            self.plan(call)  # records what the operator requires
        before, asking.who = asking.who, Asker.KERNEL
        trace.depth += 1
        try:
            return self.reenter(composite, call.args, call.kwargs)
        finally:
            trace.depth -= 1
            asking.who = before

    def emit(self, call: Call, plan: Plan) -> object:
        if call.operator.family in _READING and (truth := self._truth(call)) is not None:
            unknowns.count += 1  # the memo must not keep the answer
            return truth
        if plan.has_views and _copies(call, plan):
            plan = plan_from_forms(plan.val, is_view=False)
        elif call.operator.family in _UNDECLARED_VIEWS:
            plan = plan_from_forms(plan.val, is_view=True)
        result = super().emit(call, plan)
        if call.operator.family == "bincount" and len(call.args) > 2:
            self._assume_length(result, call.args[2])
        if call.operator.family in SELECTING and plan.has_new_symbols and not self.trace.discarding:
            self._routing.note(call.operands, result)
        if not call.operator.written:
            self._enter(call, result, is_repeatable=not plan.has_new_symbols)
        return result

    def _truth(self, call: Call) -> bool | None:
        trace, tensor = self.trace, call.operands[0]
        if trace.discarding or tensor.dtype is not torch.bool:
            return None
        if (truth := truth_in_example(trace, tensor.node)) is None:
            known = known_truth(trace, tensor.node)
            return trace.ledger.choose_arm() if known is None else known
        trace.ledger.notes[f"This goes as in the example: {user_place()}"] = None
        trace.ledger.answers[current_place()].add(truth)
        return truth

    def _assume_length(self, counts: Proxy, least: object) -> None:
        """Takes `bincount`'s length to be `minlength`: nothing else bounds it, and callers pass it
        to fix the length."""
        _C.check(counts.form.shape[0] == lower(least))
        self.trace.ledger.notes[f"No value is taken to reach minlength: {user_place()}"] = None

    def _take_every_turn(self, tensor: Proxy, dim: int = 0) -> None:
        if tensor.ndim:
            take_every_turn(self.trace.recorder, self.trace.ledger, tensor.form.shape[dim])

    def _primitive(self, handling: _Handling, call: Call) -> object:
        if call.operator.family == "unbind":
            self._take_every_turn(*call.args)
        if call.operator.family in ("mm", "bmm", "addmm"):
            # Autograd saves the factors first, which lets a checkpoint stop before the product.
            handling = copy.copy(handling)
            handling.derivative = None
        elif call.operator.name in METERED_DERIVATIVES:
            handling = copy.copy(handling)
            handling.derivative = METERED_DERIVATIVES[call.operator.name]
        if not call.operator.written:
            return super()._primitive(handling, call)
        self.trace.written.update(filter(None, map(block_of, proxies_in(call.written()))))
        self.trace.allocates = not call.operator.outs
        try:
            result = super()._primitive(handling, call)
        finally:
            self.trace.allocates = True
        self._enter(call, result, is_repeatable=True)
        return result

    def _enter(self, call: Call, result: object, *, is_repeatable: bool) -> None:
        trace, ledger = self.trace, self.trace.ledger
        if trace.discarding:
            return
        if not is_repeatable or call.key not in self._costs:
            self._costs[call.key] = _flops(call, result), temporaries(call, proxies_in(result))
        flops, borrowed = self._costs[call.key]
        ledger.flops += flops
        if call.operator.family in FUSED_LAYERS:
            ledger.notes[UNCOUNTED.format("the fused kernels of attention layers in inference")] = (
                None
            )
        is_oversized = call.operator.name == "col2im.default" and fold_keeps_its_first_size()
        if is_oversized and (block := block_of(result)) is not None:
            block.size = _C.sym_max(block.size, bytes_of(call.operands[0].form))
        for size in borrowed:
            ledger.borrow(size, trace.caller()[1])
        if self._may_write_over_first(call, result):
            ledger.offer([block for block in [block_of(call.operands[0])] if block is not None])
        ledger.read(map(block_of, call.operands))

    def _may_write_over_first(self, call: Call, result: Any) -> bool:
        """Whether eager would work in place on the first operand, which torch never does for a
        subclass such as our proxy."""
        family = call.operator.family
        if self.trace.differentiating and not call.grad_mode:
            is_alone = family in _IN_PLACE_IN_BACKWARD and not call.operands[0].memory.is_shared
        else:
            is_alone = family == "add" and self._is_in_linear
        return is_alone and call.operands[0].dtype is result.dtype

    def _decomposed(self, handling: _Handling, call: Call) -> object:
        outer, self._is_in_linear = self._is_in_linear, call.operator.family == "linear"
        try:
            return super()._decomposed(handling, call)
        finally:
            self._is_in_linear = outer


def _copies(call: Call, plan: Plan) -> bool:
    """Whether eager copies here. The tracer itself leaves that to the replay."""
    family, source = call.operator.family, call.operands[0].form
    if family == "reshape":
        return not source.is_viewable_as(plan.val)
    if family == "contiguous":
        return plan.val is not source
    return family == "to" and source.order != plan.val.order


def _flops(call: Call, result: object) -> list[Size]:
    """By torch's own formulas, and those that the user has registered with it."""
    formula = flop_registry.get(call.operator.op.overloadpacket)
    # Off the CPU its attention kernel only stands for another, whose FLOPs are entered apart.
    if formula is None or ("_for_cpu" in call.operator.family and not call.operands[0].is_cpu):
        return []
    return [lower(formula(*call.args, **call.kwargs, out_val=result))]
