"""Plans: the memo's record of an operator's results, from which proxies are made again."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import lift, lower
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.graph.graph import Node
from shapeguard.inputs import Description

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace


class PlannedTensor(NamedTuple):
    form: Form
    # The operand whose memory it shares, if any, and whether it is that very tensor.
    shares: int | None = None
    is_operand: bool = False


class Plan(NamedTuple):
    # Nested as the operator's results are, with `PlannedTensor` for each tensor.
    results: object
    # The node's `meta["val"]`. A handler knows from its operator how this is nested.
    val: Any
    has_views: bool
    # It does nothing but return operands and plain values, so it needs no node.
    is_idle: bool = False
    # Its results depend on data, so it serves one call only.
    has_new_symbols: bool = False


def _mapped(results: object, change: Callable[..., object]) -> Any:
    if type(results) is not PlannedTensor and isinstance(results, (list, tuple)):
        kind = list if isinstance(results, list) else tuple
        return kind([_mapped(each, change) for each in results])
    return change(results)


def _form_of(result: object) -> object:
    return result.form if type(result) is PlannedTensor else result


def plan_from_forms(forms: Description, is_view: bool) -> Plan:
    shares = 0 if is_view else None
    return Plan(
        _mapped(forms, lambda x: PlannedTensor(x, shares) if type(x) is Form else x), forms, is_view
    )


def plan_from_result(result: object, operands: list[Proxy], is_idle: bool) -> Plan:
    views = []

    def describe(value: object) -> object:
        if type(value) is not Proxy:
            return lower(value)
        for index, operand in enumerate(operands):
            if operand is value:
                return PlannedTensor(value.form, index, True)
        for index, operand in enumerate(operands):
            if operand.memory is value.memory:
                views.append(index)
                return PlannedTensor(value.form, index)
        return PlannedTensor(value.form)

    results = _mapped(result, describe)
    return Plan(results, _mapped(results, _form_of), bool(views), is_idle)


def realise(trace: Trace, results: object, node: Node | None, operands: list[Proxy]) -> object:
    """The proxies for `results`, which `node` gives."""
    if type(results) is PlannedTensor:
        form, shares, is_operand = results
        if shares is None:
            return trace.proxy(node, form)  # type: ignore[arg-type]
        operand = operands[shares]
        return operand if is_operand else trace.proxy(node, form, operand.memory)  # type: ignore[arg-type]
    if not isinstance(results, (list, tuple)):
        return lift(results)
    items = []
    for index, each in enumerate(results):
        item = None
        if node is not None and (isinstance(each, list) or _is_new(each)):
            item = trace.record(operator.getitem, (node, index), _mapped(each, _form_of))
        items.append(realise(trace, each, item, operands))
    return type(results)(items)


def _is_new(result: object) -> bool:
    return type(result) is PlannedTensor and not result.is_operand
