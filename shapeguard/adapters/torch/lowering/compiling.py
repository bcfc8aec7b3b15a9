"""Runs a graph's segments through one of torch's compilers, without Dynamo.

torch traces a segment with symbols of its own, and may assume more of them than our trace did. So
what it assumed is checked, once for each new set of sizes, and a call that fails compiles again.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import torch

from shapeguard import _C
from shapeguard.adapters.torch.lowering import private, self_test
from shapeguard.adapters.torch.lowering.copies import changed_memory, memory_of
from shapeguard.adapters.torch.lowering.fx_nodes import function_of
from shapeguard.adapters.torch.lowering.segments import is_tensor, with_segments
from shapeguard.adapters.torch.outlining import Segment
from shapeguard.adapters.torch.scalars import TorchSize
from shapeguard.graph.graph import Graph, Node, array_meta

Function: TypeAlias = Callable[..., object]
# A tensor's dtype, and whether it requires grad.
_Kind: TypeAlias = tuple[torch.dtype, bool]

_MOST_VARIANTS = 8
_MOST_SIZES_REMEMBERED = 4096
# torch's compilers keep their state in globals.
_compiling = threading.RLock()


class _Variant(NamedTuple):
    run: Function
    kinds: list[_Kind]
    accepts: Callable[[list[int]], bool]
    # The positions, in a layout, of the sizes and strides that it takes before its inputs.
    passed: list[int]

    def bound_to(self, layout: list[int]) -> Function:
        return partial(self.run, *[layout[at] for at in self.passed])


def compiled_graph(graph: Graph, env: _C.ShapeEnv, compiler: str) -> Graph:
    return with_segments(graph, partial(CompiledSegment, env=env, compiler=compiler))


def _written_inputs(segment: Segment) -> list[int]:
    bases = memory_of(segment.inputs, segment.calls)
    changed = changed_memory(bases, segment.calls)
    return [
        index for index, node in enumerate(segment.inputs) if node in changed and is_tensor(node)
    ]


def _is_guarded(node: Node) -> bool:
    """Whether the trace's own guards fix its sizes, strides and dtype."""
    is_read = node.op == "placeholder" or node.op == "get_attr"
    return is_read and is_tensor(node) and all(type(n) is int for n in array_meta(node).shape)


def _strides_like(
    real: torch.Tensor, sizes: Sequence[TorchSize], symbol: Callable[[int], TorchSize]
) -> list[TorchSize]:
    """Each in terms of the sizes where the layout is dense, and a symbol where it has gaps."""
    order = list(reversed(range(real.ndim)))
    if not real.is_contiguous():
        order.sort(key=real.stride)
    strides: list[TorchSize] = [0] * real.ndim
    dense: TorchSize = 1
    actual = 1
    for axis in order:
        if real.shape[axis] != 1 and real.stride(axis) != actual:
            if real.stride(axis) == 0:
                continue
            actual = real.stride(axis)
            dense = actual if all(type(size) is int for size in sizes) else symbol(actual)
        strides[axis] = dense
        dense, actual = dense * sizes[axis], actual * real.shape[axis]
    return strides


class CompiledSegment:
    """Compiles at its first call, when the layouts of its inputs are known."""

    __name__ = "compiled_segment"

    def __init__(self, segment: Segment, env: _C.ShapeEnv, compiler: str) -> None:
        self._segment, self._env, self._compiler = segment, env, compiler
        inputs = segment.inputs
        self._ints = [index for index, node in enumerate(inputs) if not is_tensor(node)]
        self._tensors = [index for index, node in enumerate(inputs) if is_tensor(node)]
        self._varying = [index for index in self._tensors if not _is_guarded(inputs[index])]
        self._written = _written_inputs(segment)
        self._variants: list[_Variant] = []
        self._by_layout: dict[tuple[object, ...], Function] = {}

    @cached_property
    def _eager(self) -> Function:
        return function_of(*self._segment).forward

    def __call__(self, *inputs: Any) -> object:
        if self._written and self._writes_shared_memory(inputs):
            return self._eager(*inputs)
        tensors = [inputs[index] for index in self._varying]
        key = (
            *[inputs[index] for index in self._ints],
            *[(each.shape, each.stride(), each.dtype, each.requires_grad) for each in tensors],
        )
        if (run := self._by_layout.get(key)) is None:
            with _compiling:
                if len(self._by_layout) >= _MOST_SIZES_REMEMBERED:
                    self._by_layout.clear()
                run = self._by_layout[key] = self._choose(inputs)
        return run(*inputs)

    def _writes_shared_memory(self, inputs: Sequence[Any]) -> bool:
        """Compiled code takes its inputs to lie apart."""
        storages = {index: private.storage_id(inputs[index]) for index in self._tensors}
        changed = {storages[index] for index in self._written}
        return sum(each in changed for each in storages.values()) > len(changed)

    def _choose(self, inputs: Sequence[Any]) -> Function:
        if any(not inputs[index].numel() for index in self._varying):
            return self._eager
        has_a_1 = 1 in self._symbolic_values(inputs)
        shares_code = not has_a_1 or self_test.serves_sizes_of_1()
        for variant in self._variants if shares_code else ():
            if self._fits(variant, inputs):
                return variant.bound_to(self._layout(inputs))
        if len(self._variants) >= _MOST_VARIANTS:
            return self._eager
        if has_a_1 and shares_code:
            # Code made for a size of 2 usually takes 1 as well. The reverse is seldom so.
            with private.unless_sizes_fail():  # they may not fit each other any more
                self._variants.append(variant := self._compile(inputs, smallest=2))
                if self._fits(variant, inputs):
                    return variant.bound_to(self._layout(inputs))
        self._variants.append(variant := self._compile(inputs, smallest=1))
        return variant.bound_to(self._layout(inputs))

    def _symbolic_values(self, inputs: Sequence[Any]) -> list[int]:
        found = [inputs[index] for index in self._ints]
        for index in self._varying:
            axes = zip(
                array_meta(self._segment.inputs[index]).shape, inputs[index].shape, strict=True
            )
            found += [value for size, value in axes if type(size) is not int]
        return found

    def _kinds(self, inputs: Sequence[Any]) -> list[_Kind]:
        return [(inputs[index].dtype, inputs[index].requires_grad) for index in self._varying]

    def _fits(self, variant: _Variant, inputs: Sequence[object]) -> bool:
        return variant.kinds == self._kinds(inputs) and variant.accepts(self._layout(inputs))

    def _compile(self, inputs: Sequence[object], smallest: int) -> _Variant:
        """Oblivious to sizes, Inductor may not guard, and fails where it has to compare two."""
        start = partial(private.Compilation, keeps_layouts=self._takes_a_size_of_1())
        with private.unless_sizes_fail():
            return self._compile_in(start(is_oblivious=True), inputs, smallest)
        return self._compile_in(start(is_oblivious=False), inputs, smallest)

    def _takes_a_size_of_1(self) -> bool:
        shapes = (array_meta(self._segment.inputs[index]).shape for index in self._varying)
        sizes = (self._env.simplify(size) for shape in shapes for size in shape)
        return any(type(n) is not int and not _C.statically_known_true(n != 1) for n in sizes)

    def _compile_in(
        self, compilation: private.Compilation, inputs: Sequence[object], smallest: int
    ) -> _Variant:
        symbols: dict[Hashable, TorchSize] = {}

        def symbolic(size: Any, value: int) -> TorchSize:
            size = self._env.simplify(size)
            if type(size) is int or value < 1:
                return value
            if _C.key(size) not in symbols:
                symbols[_C.key(size)] = compilation.positive_symbol(max(value, smallest))
            return symbols[_C.key(size)]

        def fake(node: Node, real: Any) -> torch.Tensor | TorchSize:
            if not is_tensor(node):
                size = symbolic(node.meta["val"], real)
                return compilation.signed_symbol(real) if type(size) is int else size
            sizes = list(map(symbolic, array_meta(node).shape, real.shape))
            strides = _strides_like(real, sizes, compilation.positive_symbol)
            with compilation.fake_mode:
                made = torch.empty_strided(sizes, strides, dtype=real.dtype, device=real.device)
                made.requires_grad_(real.requires_grad)
                return made if real.is_leaf else made.clone()

        fakes = list(map(fake, self._segment.inputs, inputs))
        layout = self._layout(fakes)
        # torch's disk cache keeps what was assumed of a symbol only if that is an input by itself.
        firsts = {str(size): at for at, size in reversed(list(enumerate(layout)))}
        passed = sorted(
            x for name, x in firsts.items() if name.isidentifier() and x >= len(self._ints)
        )
        extra = [Node("placeholder", "size", (), {}, {}) for _ in passed]
        module = function_of([*extra, *self._segment.inputs], *self._segment[1:])
        run = compilation.run(self._compiler, module, [layout[at] for at in passed] + fakes)
        return _Variant(run, self._kinds(inputs), compilation.guard(layout), passed)

    def _layout(self, inputs: Sequence[Any]) -> list[Any]:
        """The ints, sizes and strides that may vary. An axis of size 1 counts as dense."""
        found = [inputs[index] for index in self._ints]
        for tensor in (inputs[index] for index in self._varying):
            is_fake = type(tensor) not in (torch.Tensor, torch.nn.Parameter)
            strides = tensor.stride() if is_fake else _strides_like(tensor, tensor.shape, int)
            found += [*tensor.shape, *strides]
        return found
