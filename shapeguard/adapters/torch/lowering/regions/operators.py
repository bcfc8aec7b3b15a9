"""What calls `cond` and `while_loop` while `torch.export` traces a converted region.

A number crosses a region's edge as a tensor. A tensor that grows is carried padded, with its sizes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from shapeguard import _C
from shapeguard.adapters.torch.lowering import private
from shapeguard.adapters.torch.lowering.refusals import refuse, summary
from shapeguard.errors import ShapeGuardError
from shapeguard.graph.graph import Node
from shapeguard.ops import Operation, describe, operation_for

Function: TypeAlias = Callable[..., tuple[object, ...]]
# A size while `torch.export` traces.
TorchSize: TypeAlias = int | torch.SymInt
_FLOATS = (float, torch.SymFloat, _C.SymFloat)
_TRUTHS = (bool, torch.SymBool, _C.SymBool)


def dtype_for(number: object) -> torch.dtype:
    if isinstance(number, _TRUTHS):
        return torch.bool
    return torch.float64 if isinstance(number, _FLOATS) else torch.int64


def as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    return torch.full((), value, dtype=dtype_for(value), device="cpu")


def fresh(value: object) -> torch.Tensor:
    """A contiguous copy: a region may return no alias, and its results' layouts must agree on every
    path."""
    if isinstance(value, torch.Tensor):
        return value.clone(memory_format=torch.contiguous_format)
    return as_tensor(value)


def with_sizes(tensor: torch.Tensor, sizes: Sequence[TorchSize | None]) -> torch.Tensor:
    """Tells torch each of `sizes` that is not None."""
    for actual, size in zip(tensor.shape, sizes, strict=True):
        if size is not None:
            private.require(actual == size, "a size is not what the trace found")
    return tensor


def unpacked(tensor: torch.Tensor) -> object:
    return tensor.item()


def padded(
    tensor: torch.Tensor, kept: Sequence[TorchSize | None], room: Sequence[TorchSize | None]
) -> torch.Tensor:
    """Each axis has a size in `kept`, or is filled with zeros up to one in `room`."""
    tensor = with_sizes(tensor, kept)
    for axis, size in enumerate(room):
        if size is not None:
            assert_inside(tensor.shape[axis] <= size, "a tensor that a loop carries has grown")
            shape = [*tensor.shape[:axis], size, *tensor.shape[axis + 1 :]]
            positions = torch.arange(tensor.shape[axis], device=tensor.device)
            tensor = tensor.new_zeros(shape).index_copy(axis, positions, tensor)
    return tensor


def leading(tensor: torch.Tensor, axis: int, size: Any) -> torch.Tensor:
    """The first `size` items. A slice would make torch compare `size` with the tensor's, even where
    the loop takes no turn."""
    return tensor.index_select(axis, torch.arange(size, device=tensor.device))


def flattened(tensor: torch.Tensor) -> torch.Tensor:
    return fresh(tensor).view(math.prod(tensor.shape))


def unflattened(tensor: torch.Tensor, sizes: Sequence[TorchSize]) -> torch.Tensor:
    return leading(tensor, 0, math.prod(sizes)).view(sizes)


def unpadded(tensor: torch.Tensor, sizes: Sequence[TorchSize | None]) -> torch.Tensor:
    for axis, size in enumerate(sizes):
        if size is not None:
            tensor = leading(tensor, axis, size)
    return tensor


def assert_inside(holds: object, message: str) -> None:
    """torch would take an assert on numbers to hold outside the region too."""
    private.assert_tensor(as_tensor(holds), message)


# What they may alias is a copy that nothing else holds, or is copied before it leaves the region.
describe(unpacked, flattened, unflattened, padded, unpadded, with_sizes, assert_inside)


class _Operands:
    """torch accepts only ints and tensors that share no memory. Other values are packed into
    tensors, or closed over."""

    def __init__(self, values: Sequence[object], copied: frozenset[int]) -> None:
        self._values = values
        self.passed: list[Any] = []
        seen: dict[int, int] = {}
        self._positions: list[int | None] = []
        for at, value in enumerate(values):
            if not isinstance(value, (torch.Tensor, torch.SymInt, torch.SymBool, torch.SymFloat)):
                self._positions.append(None)
                continue
            if id(value) not in seen:
                seen[id(value)] = len(self.passed)
                is_kept = isinstance(value, (torch.Tensor, torch.SymInt)) and at not in copied
                self.passed.append(value if is_kept else fresh(value))
            self._positions.append(seen[id(value)])

    def inside(self, passed: Sequence[Any]) -> Iterator[Any]:
        for value, position in zip(self._values, self._positions, strict=True):
            if position is None:
                yield value
            elif isinstance(value, (torch.SymBool, torch.SymFloat)):
                yield passed[position].item()
            else:
                yield passed[position]


@dataclass(eq=False)
class Region:
    """`copied` are the positions of the operands that may share memory with an earlier one."""

    start: Node
    functions: list[Function]
    copied: frozenset[int]

    @contextmanager
    def _refusing(self, what: str) -> Iterator[None]:
        try:
            yield
        except ShapeGuardError:
            raise
        except Exception as error:
            raise refuse(self.start, f"has {what} that torch refuses: {summary(error)}") from error


class Cond(Region):
    def __call__(self, holds: Any, values: Sequence[object]) -> Any:
        operands = _Operands(values, self.copied)

        def arm(function: Function) -> Function:
            return lambda *passed: tuple(map(fresh, function(*operands.inside(passed))))

        arms = list(map(arm, self.functions))
        with self._refusing("a branch"):
            if type(holds) is bool:
                return arms[not holds](*operands.passed)
            return private.cond(as_tensor(holds), *arms, tuple(operands.passed))


class WhileLoop(Region):
    """Its function takes the index, the carried tensors and the operands. It gives whether the loop
    goes on, and the next tensors."""

    def __call__(
        self, span: Sequence[Any], first: Sequence[object], values: Sequence[object]
    ) -> Any:
        operands = _Operands([*values, *span], self.copied)

        def reaches(index: torch.Tensor, stop: Any, step: object) -> Any:
            return as_tensor(True) if stop is None else (stop - index) * step > 0

        def turn(_: torch.Tensor, index: torch.Tensor, *rest: object) -> tuple[Any, ...]:
            *given, start, stop, step = operands.inside(rest[len(first) :])
            number = index.item()
            if type(start) is type(step) is int and step > 0:
                private.require(number >= start, "an index is before the start of its loop")
            goes_on, *following = self.functions[0](number, *rest[: len(first)], *given)
            index = index + step
            return as_tensor(goes_on) & reaches(index, stop, step), index, *map(fresh, following)

        index = as_tensor(span[0])
        carried = reaches(index, *span[1:]), index, *map(fresh, first)
        with self._refusing("a loop"):
            passed = tuple(operands.passed)
            return private.while_loop(lambda *x: x[0].clone(), turn, carried, passed)[2:]


@operation_for.register(Region)
def _describe_region(region: Region) -> Operation:
    return Operation("region", region)
