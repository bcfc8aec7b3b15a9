"""An exported program as torch's own `ExportedProgram`.

`torch.export` traces our graph, in which the user's branches are already settled. torch lets sizes
0 and 1 past any lower bound, so the declared range is asserted in the graph as well.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch.export import Dim, ExportedProgram, ShapesCollection

from shapeguard.adapters.torch.lowering import private, state
from shapeguard.adapters.torch.lowering.examples import (
    Spelling,
    example_arguments,
    example_sizes,
    spell_call,
)
from shapeguard.adapters.torch.lowering.paths import Path, torch_value
from shapeguard.adapters.torch.lowering.refusals import summary
from shapeguard.adapters.torch.lowering.regions.operators import as_tensor, fresh
from shapeguard.adapters.torch.lowering.saving import make_loadable, spell_out_arithmetic
from shapeguard.adapters.torch.private import is_autocast_on
from shapeguard.adapters.torch.scalars import TorchSize
from shapeguard.errors import GuardFailure, ShapeGuardError, UnsupportedError
from shapeguard.graph.graph import Node, array_meta

if TYPE_CHECKING:
    from shapeguard.tracer import Recording


class Conversion:
    """`left_out` are the stores that the program could never observe."""

    def __init__(
        self, recordings: Sequence[Recording], left_out: Collection[Node], spelling: Spelling | None
    ) -> None:
        _check_convertible(recordings)
        self._paths = [Path(each, left_out) for each in recordings]
        first, self._signature = self._paths[0], recordings[0].signature
        sources = [[node.meta["source"].text for node in each.inputs] for each in self._paths]
        if any(each != sources[0] for each in sources):
            raise UnsupportedError("its paths take different tensors; export it with distinct ones")
        # The largest is the least likely to be a special case.
        self._point = max(map(example_sizes, recordings), key=lambda each: sorted(each.values()))
        self._arguments = example_arguments(first.recording, self._point)
        self._positional, self._keywords = spell_call(self._signature, self._arguments, spelling)
        # Where the module that torch traces holds each tensor of the state.
        self._names: dict[Node, str] = {}

    def exported(self, *, counts_axes: bool = False) -> ExportedProgram:
        """`counts_axes` is for a runtime that would not notice inputs whose sizes disagree."""
        args = tuple(self._positional.values())
        try:
            with private.exporting(), torch.no_grad(), ExitStack() as until_done:
                program = torch.export.export(
                    self._module(counts_axes, until_done),
                    args,
                    self._keywords,
                    dynamic_shapes=self._dynamic_shapes(),
                    strict=False,
                    prefer_deferred_runtime_asserts_over_guards=True,
                )
                functional: ExportedProgram = program.run_decompositions({})
        except ShapeGuardError:
            raise
        except Exception as error:
            name = self._paths[0].recording.name
            raise UnsupportedError(f"torch.export cannot take {name}: {summary(error)}") from error
        spell_out_arithmetic(functional)
        return functional

    def loadable(self) -> ExportedProgram:
        """One that `torch.export.save` and `torch.export.load` take."""
        make_loadable(program := self.exported())
        return program

    def axis_names(self) -> list[dict[int, str]]:
        """For each tensor among the arguments, in torch's order."""
        first = self._paths[0]
        shapes = {
            id(each): array_meta(node).shape
            for each, node in zip(self._examples(), first.inputs, strict=True)
        }
        leaves = private.flatten((self._positional, self._keywords))[0]
        return [
            {axis: str(size) for axis, size in enumerate(shapes[id(each)]) if type(size) is not int}
            for each in leaves
            if id(each) in shapes
        ]

    def _examples(self) -> list[torch.Tensor]:
        return [node.meta["source"].read(self._arguments) for node in self._paths[0].inputs]

    def _dynamic_shapes(self) -> Any:
        first, examples = self._paths[0], self._examples()
        declared = {each.name: each for each in first.recording.env._symbols}
        axes: dict[int, dict[int, object]] = {}
        for index, axis, size in first.axes():
            info = declared.get(str(size))
            low, high = (None, None) if info is None else (info.min, info.max)
            if low is None or low != high:
                axes.setdefault(index, {})[axis] = Dim.DYNAMIC(min=low, max=high)
        shapes = ShapesCollection()  # type: ignore[no-untyped-call]
        for index, each in axes.items():
            shapes[examples[index]] = each
        return shapes

    def _module(self, counts_axes: bool, until_done: ExitStack) -> torch.nn.Module:
        def forward(module: torch.nn.Module, /, *args: object, **kwargs: object) -> object:
            arguments = self._signature.bind(*args, **kwargs)
            arguments.apply_defaults()
            sources = (node.meta["source"] for node in self._paths[0].inputs)
            tensors = [source.read(arguments.arguments) for source in sources]
            if tensors and not any(path.depends_on_layouts for path in self._paths):
                until_done.enter_context(private.taking_sizes_of_1(tensors))
            if counts_axes:
                self._count_tied_axes(tensors)
            return self._run(module, tensors)

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = ["self", *self._positional, *self._keywords]
        vars(forward)["__signature__"] = inspect.Signature(
            [inspect.Parameter(x, kind) for x in names]
        )
        module: torch.nn.Module = type("Program", (torch.nn.Module,), {"forward": forward})()
        held: dict[int, str] = {}
        rebound = {id(x.meta["source"].read({})) for path in self._paths for x in path.rebound}
        for node in (node for path in self._paths for node in path.state):
            tensor = node.meta["source"].read({})
            if id(tensor) not in held:
                # The model replaces this tensor, where torch's program writes into it.
                own = tensor.detach().clone() if id(tensor) in rebound else tensor
                held[id(tensor)] = _attach(module, str(node.target), own)
            self._names[node] = held[id(tensor)]
        return module

    def _run(self, module: torch.nn.Module, tensors: list[torch.Tensor]) -> object:
        weights: dict[str, Any] = {
            name: functools.reduce(getattr, name.split("."), module)
            for name in self._names.values()
        }
        first = self._paths[0]
        symbols = first.symbols(tensors)
        self._assert_declared(tensors, symbols)
        if len(self._paths) > 1:
            return self._run_branches(tensors, weights, symbols)
        for guard in first.guards(symbols):
            private.require(torch_value(guard.expr, symbols), f"guard failed: {guard}")
        given: dict[Node, torch.Tensor] = {node: weights[self._names[node]] for node in first.state}
        # Copies, since a result or another new value may be the old one.
        old = [each.clone() if node in first.rebound else each for node, each in given.items()]
        result, *new = first.function(*tensors, *old)
        for node, value in zip(first.rebound, new, strict=True):
            given[node].copy_(value)
        return result

    def _assert_declared(self, tensors: list[torch.Tensor], symbols: dict[str, Any]) -> None:
        first = self._paths[0]
        first.guards(symbols)
        for tensor in tensors:
            private.assert_metadata(tensor, dtype=tensor.dtype)
        for index, axis, size in first.axes():
            text = f"{first.inputs[index].meta['source'].text}.shape[{axis}] must be {size}"
            private.require(tensors[index].shape[axis] == torch_value(size, symbols), text)
        for each in first.recording.env._symbols:
            if each.name in symbols and (each.min or each.max is not None):
                # On a tensor, since torch drops an assert that its own ranges imply.
                value = torch.full((), symbols[each.name], dtype=torch.int64, device="cpu")
                holds = value >= (each.min or 0)
                holds = holds if each.max is None else holds & (value <= each.max)
                span = f"{each.min or 0}..{'' if each.max is None else each.max}"
                private.assert_tensor(holds, f"guard failed: {each.name} must be in {span}")
                private.constrain_range(symbols[each.name], min=each.min or 0)

    def _count_tied_axes(self, tensors: list[torch.Tensor]) -> None:
        """Checks tied axes by counting elements: torch would read both sizes from one input."""
        first = self._paths[0]
        if len(first.axes()) == 1:
            return
        symbols = first.symbols(tensors)
        for index, axis, size in first.axes():
            ones = torch.ones_like(tensors[index], dtype=torch.int32)
            others = [each for each in range(ones.ndim) if each != axis]
            count = torch.ones_like(ones.sum(others) if others else ones).sum()
            private.assert_tensor(count == torch_value(size, symbols), f"an axis must be {size}")

    def _run_branches(
        self,
        tensors: list[torch.Tensor],
        weights: dict[str, torch.Tensor],
        symbols: dict[str, TorchSize],
    ) -> object:
        paths = self._paths
        taken = functools.reduce(operator.or_, [each.takes(symbols) for each in paths])
        # On a tensor: torch would bring a condition to a normal form, in exponential time.
        private.assert_tensor(as_tensor(taken), f"none of the {len(paths)} paths takes this call")
        for each in paths:
            each.drop_asserts_on(symbols)
        # Of each path's result: its nesting, and its leaves with `...` for those that are traced.
        forms: list[tuple[Any, list[object]]] = []

        def arm(path: Path, *operands: torch.Tensor) -> tuple[object, ...]:
            if path.rebound:
                raise UnsupportedError("torch.cond cannot hold a path that rebinds a buffer")
            inputs = list(operands[: len(tensors)])
            state = dict(zip(weights, operands[len(tensors) :], strict=True))
            for index, axis, size in path.axes():
                if type(fixed := path.recording.env.simplify(size)) is int:
                    inputs[index] = inputs[index].narrow(axis, 0, fixed)
            (result,) = path.function(*inputs, *(state[self._names[x]] for x in path.state))
            leaves, nesting = private.flatten(result)
            forms.append((nesting, [... if isinstance(x, _TRACED) else x for x in leaves]))
            if forms[-1] != forms[0]:
                raise UnsupportedError("torch.cond cannot hold paths whose results differ in form")
            return tuple(_fresh(each) for each in leaves if isinstance(each, _TRACED))

        def choose(start: int, *operands: torch.Tensor) -> tuple[object, ...]:
            path = paths[start]
            if start == len(paths) - 1:
                return arm(path, *operands)
            holds = path.takes(path.symbols(list(operands)))
            arms = [_plain(arm, path), _plain(choose, start + 1)]
            if type(holds) is bool:
                return arms[not holds](*operands)
            chosen: tuple[object, ...] = private.cond(holds, *arms, operands)
            return chosen

        results = iter(choose(0, *tensors, *weights.values()))
        nesting, leaves = forms[0]
        return nesting.unflatten([next(results) if each is ... else each for each in leaves])


_Arm: TypeAlias = Callable[..., tuple[object, ...]]
_TRACED = (torch.Tensor, torch.SymInt)


def _plain(function: _Arm, first: object) -> _Arm:
    return lambda *operands: function(first, *operands)


def _fresh(value: object) -> object:
    return fresh(value) if isinstance(value, torch.Tensor) else value


def _attach(module: torch.nn.Module, path: str, tensor: torch.Tensor) -> str:
    """Puts it at a dotted path, or as near to that as is free. Gives the path."""
    *parents, name = ["".join(c if c.isalnum() else "_" for c in x) or "_" for x in path.split(".")]
    steps = []
    for step in parents:
        while not isinstance(getattr(module, step, module), torch.nn.Module):
            step += "_"
        if not hasattr(module, step):
            module.add_module(step, torch.nn.Module())
        module = getattr(module, step)
        steps.append(step)
    while hasattr(module, name):
        name += "_"
    if isinstance(tensor, torch.nn.Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)
    return ".".join([*steps, name])


def _check_convertible(recordings: Sequence[Recording]) -> None:
    if recordings[0].library != "torch":
        raise UnsupportedError("only a PyTorch program can be converted, and this is a NumPy one")
    if is_autocast_on():
        raise UnsupportedError("a program cannot be converted under autocast")
    for each in recordings:
        unfilled = (
            expected
            for expected in each.expectations
            if each.filled.isdisjoint(state.steps_of(expected.source))
        )
        if (reason := state.state_check(unfilled)()) is not True:
            raise GuardFailure(f"the model has changed since it was exported: {reason}")
