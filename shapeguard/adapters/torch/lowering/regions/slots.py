"""How a value enters or leaves a region: as a tensor, followed by the sizes that its padding or
flattening hides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.lowering.refusals import refuse
from shapeguard.adapters.torch.lowering.regions import operators
from shapeguard.adapters.torch.lowering.regions.bounds import LoopBounds
from shapeguard.adapters.torch.lowering.regions.scopes import Scope, value_of
from shapeguard.adapters.torch.operators import aten
from shapeguard.graph import control, primitives
from shapeguard.graph.graph import Node
from shapeguard.inputs import ArrayMeta, Shape, Size
from shapeguard.ops.bounds import combined


class Slot:
    def __init__(self, val: Any, hidden: Sequence[int]) -> None:
        self._val, self._hidden = val, hidden
        self.width = 1 + len(hidden)

    def packed(self, scope: Scope, value: Any) -> list[object]:
        """None stands for a value that is never read."""
        if not isinstance(self._val, ArrayMeta):
            zero = 0.0 if type(self._val) is _C.SymFloat else 0
            return [zero if value is None else value]
        if value is None:
            shape = [1 if at in self._hidden else n for at, n in enumerate(self._val.shape)]
            value = scope.call(aten.zeros.default, list(map(scope.argument, shape)))
            value.kwargs = {"dtype": self._val.dtype, "device": self._val.device}
        sizes = [scope.call(primitives.size, value, axis) for axis in self._hidden]
        return [self._wrap(scope, value), *sizes]

    def unpack(self, scope: Scope, node: Node, values: list[Node]) -> None:
        """Makes `node` give the value."""
        if not isinstance(val := node.meta["val"], ArrayMeta):
            node.target, node.args = operators.unpacked, (values[0],)
        else:
            for axis, packed in zip(self._hidden, values[1:], strict=True):
                if not scope.knows(val.shape[axis]):
                    scope.call(operators.unpacked, packed, val=val.shape[axis])
            node.target, sizes = self._unwrapping(scope, val.shape)
            node.args = values[0], sizes
        scope.add(node)

    def _wrap(self, scope: Scope, tensor: Node) -> Node:
        raise NotImplementedError

    def _unwrapping(self, scope: Scope, shape: Shape) -> tuple[Callable[..., object], list[object]]:
        raise NotImplementedError


class BranchSlot(Slot):
    """torch cannot join the strides of tensors whose sizes come from data, so those are
    flattened."""

    def __init__(self, result: Node, outer: Scope) -> None:
        shape = getattr(val := result.meta["val"], "shape", ())
        super().__init__(val, [at for at, size in enumerate(shape) if not outer.knows(size)])
        self._is_flat = bool(self._hidden) or any(_C.hint(size) is None for size in shape)

    def _wrap(self, scope: Scope, tensor: Node) -> Node:
        return scope.call(operators.flattened, tensor) if self._is_flat else tensor

    def _unwrapping(self, scope: Scope, shape: Shape) -> tuple[Callable[..., object], list[object]]:
        target = operators.unflattened if self._is_flat else operators.with_sizes
        return target, list(map(scope.argument, shape))


class LoopSlot(Slot):
    """An axis whose size changes is padded to the largest that it can get."""

    def __init__(self, loop: control.Loop, at: int, outer: Scope) -> None:
        val, room = loop.carried[at].meta["val"], []
        if isinstance(val, ArrayMeta):
            ends = loop.start.args[3 + at], loop.end.args[1 + at]
            shapes = [value_of(each).shape for each in ends if each is not None]
            room = [_room(loop, outer, *x) for x in zip(val.shape, *shapes, strict=True)]
        else:
            val = loop.results[at].meta["val"]
        super().__init__(val, [axis for axis, size in enumerate(room) if size is not None])
        self._room = list(map(outer.argument, room))

    def _wrap(self, scope: Scope, tensor: Node) -> Node:
        shape = enumerate(self._val.shape)
        kept = [None if axis in self._hidden else scope.argument(size) for axis, size in shape]
        return scope.call(operators.padded, tensor, kept, self._room)

    def _unwrapping(self, scope: Scope, shape: Shape) -> tuple[Callable[..., object], list[object]]:
        sizes = [scope.argument(n) if at in self._hidden else None for at, n in enumerate(shape)]
        return operators.unpadded, sizes


def _room(loop: control.Loop, scope: Scope, size: Size, *ends: Size) -> Size | None:
    """The size to pad an axis to, or None if it keeps its size. `ends` are its first size and its
    size after a turn."""
    if scope.knows(size) and all(_C.key(each) == _C.key(size) for each in ends):
        return None
    bounds = LoopBounds(scope, [loop])
    found = list(map(bounds.most, (size, *ends)))
    if any(each is None for each in found) and len(ends) == 2 and (first := found[1]) is not None:
        growth = bounds.most(ends[1] - size)
        is_picked = type(ends[1]) is _C.SymInt and _C.structure(ends[1])[0] == "symbol"
        # A size that the data picks anew, as in `x = x[keep]`, is taken not to grow, and checked.
        if is_picked or (growth is not None and known(growth <= 0)):
            found = [first]
        elif growth is not None and bounds.turns is not None:
            found = [first + bounds.turns * _C.sym_max(growth, 0)]
    if (room := combined(_C.sym_max, [*found, 1])) is None:
        raise refuse(loop.start, "has a loop that changes a tensor's size, with no known bound")
    return room
