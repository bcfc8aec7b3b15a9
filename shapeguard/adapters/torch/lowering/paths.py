"""One path of an exported program, as a function of tensors that `torch.export` can trace."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import torch

from shapeguard import _C
from shapeguard.adapters.torch import checkpoints, private, runtime
from shapeguard.adapters.torch.global_settings import UnderSettings
from shapeguard.adapters.torch.lowering import state
from shapeguard.adapters.torch.lowering.copies import (
    changed_memory,
    memory_of,
    writes_to_a_maybe_view,
)
from shapeguard.adapters.torch.lowering.examples import is_known
from shapeguard.adapters.torch.lowering.fx_nodes import TORCH_SPELLING, function_of
from shapeguard.adapters.torch.lowering.private import read_number
from shapeguard.adapters.torch.lowering.recurrent import RNN_SUBSTITUTES
from shapeguard.adapters.torch.lowering.refusals import refuse
from shapeguard.adapters.torch.lowering.regions.converting import without_regions
from shapeguard.adapters.torch.lowering.segments import is_tensor
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.outlining import copies_of
from shapeguard.adapters.torch.scalars import TorchSize
from shapeguard.containers import rebuild, write_back
from shapeguard.errors import UnsupportedError
from shapeguard.graph import control
from shapeguard.graph.graph import Node, Target, array_meta, target_name
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import Scalar
from shapeguard.ops import describe, operation_of
from shapeguard.symbols import OPERATORS, ite

if TYPE_CHECKING:
    from shapeguard.tracer import Recording

_REASONS: dict[object, str] = {
    write_back: "changes a container among its arguments",
    runtime.underivable: "calls an autograd.Function; export it under torch.no_grad()",
    **dict.fromkeys(
        (runtime.accumulate_gradients, runtime.read_grad, runtime.write_grad), "uses `.grad`"
    ),
    **dict.fromkeys(
        (runtime.write_data, runtime.require_grad), "sets a tensor's `data` or `requires_grad`"
    ),
}
_IDLE = (*checkpoints.MARKERS, torch.get_rng_state, runtime.read_random_state, runtime.underivable)


def _without_idle(calls: list[Node], ends: list[Node]) -> list[Node]:
    """A checkpoint prepares for a backward pass that is not there. It reads the random state, and
    before torch 2.12 hands an empty tensor that requires grad to an `autograd.Function`."""
    used = {each for node in ends for each in node.all_input_nodes}
    kept = []
    for node in reversed(calls):
        if node.target is runtime.require_grad:
            tensor = node.args[0]
            is_idle = tensor not in used and tensor.target is torch.ops.aten.empty.memory_format
        else:
            is_idle = node not in used and node.target in _IDLE
        if not is_idle:
            used.update(node.all_input_nodes)
            kept.append(node)
    return kept[::-1]


def _check_call(node: Node) -> None:
    target = node.target
    if target in _REASONS:
        raise refuse(node, _REASONS[target])
    if target is ite and not node.meta.get("sizes") and any(map(is_tensor, node.all_input_nodes)):
        # The choice itself is made only as the program returns, so it has no line of its own.
        tensors = list(filter(is_tensor, node.all_input_nodes))
        other = "another kind of tensor" if len(tensors) > 1 else "something else"
        raise refuse(tensors[0], f"gives a tensor on one path and {other} on another")
    if type(target) is UnderSettings:
        raise refuse(node, f"runs an operator under {', '.join(target.settings)}")
    if (
        isinstance(target, (private.Overload, runtime.Wrapped))
        or target is rebuild
        or control.is_marker(node)
    ):
        return
    operation = operation_of(node)
    if operation.uses_state or operation.library == "numpy":
        raise refuse(node, f"calls {target_name(target)}")


# torch's `item` fails for an element that is picked by a symbol.
_SUBSTITUTES: dict[Target, Target] = {aten.item.default: read_number, **RNN_SUBSTITUTES}


def _as_exported(target: Target) -> Target:
    # A functional graph keeps no switch of the grad mode, and torch loses nested regions at one.
    if type(target) is runtime.Wrapped and target.how in ("with_grad", "without_grad"):
        target = target.op
    return _SUBSTITUTES.get(target, target)


def torch_value(value: Scalar, symbols: Mapping[str, TorchSize]) -> Any:
    """One of our expressions, over torch's symbolic values."""
    if not isinstance(value, SYMBOLIC_TYPES):
        return value
    op, *operands = _C.structure(value)
    if op in ("symbol", "const"):
        return symbols[operands[0]] if op == "symbol" else operands[0]
    function = TORCH_SPELLING.get(OPERATORS[op], OPERATORS[op])
    values = [torch_value(each, symbols) for each in operands]
    return (
        function(*values) if op == "ite" or len(values) == 1 else functools.reduce(function, values)
    )


class Path:
    """`left_out` are the stores that the program could never observe."""

    def __init__(self, recording: Recording, left_out: Collection[Node]) -> None:
        self.recording = recording
        nodes = copies_of(node for node in recording.graph if node not in left_out)
        self.inputs = [node for node in nodes if node.op == "placeholder"]
        self.state = [node for node in nodes if node.op == "get_attr" and is_tensor(node)]
        for node in self.inputs:
            if not is_tensor(node):
                raise refuse(node, f"changes or depends on {node.meta['source'].text}")
        stores = [node for node in nodes if node.meta.get("store")]
        # The tensor that takes the place of each that the program rebinds.
        self.rebound = dict(self._rebinding(x) for x in stores if not state.changes_nothing(x))
        calls = [node for node in nodes if node.op.startswith("call") and "store" not in node.meta]
        result = Node("call_function", _same, nodes[-1].args, {}, {"val": None})
        calls = _without_idle(calls, [*stores, result])
        for node in calls:
            _check_call(node)
            node.target = _as_exported(node.target)
        for node in (*calls, result):
            for each in node.all_input_nodes:
                if each.op == "get_attr" and not is_tensor(each):
                    raise refuse(node, f"uses {each.meta['source'].text}, which is no tensor")

        self._refuse_shared_state(calls)
        inputs, outputs = [*self.inputs, *self.state], [result, *self.rebound.values()]
        self.depends_on_layouts = writes_to_a_maybe_view(inputs, calls)
        end = Node("call_function", _same, (outputs,), {}, {"val": None})
        self.function = function_of(inputs, without_regions(inputs, [*calls, result, end]), outputs)

    def _rebinding(self, store: Node) -> tuple[Node, Node]:
        place, new = state.place_stored(store), store.args[-1]
        for old in self.state:
            if state.place_read(old.meta["source"]) == place and type(new) is Node:
                kinds = [
                    (tuple(map(_C.key, meta.shape)), meta.dtype, meta.device)
                    for meta in (array_meta(each) for each in (old, new) if is_tensor(each))
                ]
                if len(kinds) == 2 and kinds[0] == kinds[1]:
                    return old, new
                raise refuse(store, f"changes the shape or dtype of {old.meta['source'].text}")
        holder = store.args[0].meta["source"].text if type(store.args[0]) is Node else "a context"
        raise refuse(store, f"stores into {holder}")

    def _refuse_shared_state(self, calls: list[Node]) -> None:
        """torch's program copies where the model rebinds, so no two names share a tensor."""
        bases = memory_of([*self.inputs, *self.state], calls)
        changed = changed_memory(bases, calls)
        tied = {
            id(source.read({}))
            for kind, source, _ in self.recording.expectations
            if kind == "same" and source.root.kind == "object"
        }
        for old, new in self.rebound.items():
            others = [x for x in self.state if x is not old]
            sharers = [x for x in others if bases[self.rebound.get(x, x)] & bases[new]]
            is_seen = bool(sharers) and not changed.isdisjoint([old, *sharers])
            if is_seen or id(old.meta["source"].read({})) in tied:
                raise refuse(new, f"rebinds {old.meta['source'].text} and shares its tensor")

    def axes(self) -> list[tuple[int, int, _C.SymInt]]:
        """The input, the axis and the size of each axis that is symbolic."""
        return [
            (index, axis, size)
            for index, node in enumerate(self.inputs)
            for axis, size in enumerate(array_meta(node).shape)
            if isinstance(size, _C.SymInt)
        ]

    def symbols(self, tensors: list[torch.Tensor]) -> dict[str, TorchSize]:
        """Each is read from an axis of its own, or else solved from one such as `3*d + 1`."""
        found: dict[str, TorchSize] = {}
        for index, axis, size in sorted(
            self.axes(), key=lambda x: _C.structure(x[2])[0] != "symbol"
        ):
            names = [_C.structure(each)[1] for each in _C.free_symbols(size)]
            if len(names) == 1 and names[0] not in found:
                offset, at_one = (_C.evaluate(size, {names[0]: value}) for value in (0, 1))
                value, step = tensors[index].shape[axis], at_one - offset
                if step:
                    found[names[0]] = (
                        value if (offset, step) == (0, 1) else (value - offset) // step
                    )
        return found

    def guards(self, symbols: Mapping[str, TorchSize]) -> list[_C.Guard]:
        guards = self.recording.env.guards
        for value in (*(size for _, _, size in self.axes()), *(each.expr for each in guards)):
            if not is_known(value, symbols):
                raise UnsupportedError(f"{value} cannot be worked out from the inputs' sizes")
        return guards

    def drop_asserts_on(self, symbols: Mapping[str, TorchSize]) -> None:
        """`takes` tests them. Inside a branch, torch would take them to hold for all branches."""
        graph = self.function.graph
        nodes = graph.find_nodes(op="call_function", target=private.assert_scalar)
        for node, guard in zip(nodes, self.recording.runtime_asserts, strict=True):
            if is_known(guard.expr, symbols):
                graph.erase_node(node)
        self.function.recompile()

    def takes(self, symbols: Mapping[str, TorchSize]) -> bool | torch.SymBool:
        """Whether its guards hold, and those of its asserts that the sizes decide."""
        asserts = [each for each in self.recording.runtime_asserts if is_known(each.expr, symbols)]
        conditions = [torch_value(each.expr, symbols) for each in self.guards(symbols) + asserts]
        return functools.reduce(operator.and_, conditions) if conditions else True


def _same(result: object) -> object:
    return result


describe(_same)
