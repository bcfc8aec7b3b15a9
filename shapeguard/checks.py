"""Compiles what is expected of a call into a check program."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, NamedTuple

from shapeguard import _C
from shapeguard.failures import Explainer, Failure
from shapeguard.inputs import ArrayMeta, Expectation, Shape, Size, Source

if TYPE_CHECKING:
    import torch

_TAKEN_AS_GIVEN = frozenset(("type", "length", "value", "identity", "function"))
_PARTS_OF_ARRAYS = frozenset(("strides", "offset"))


class ArrayPattern(NamedTuple):
    """The value of an "array" expectation that leaves things open. None is unchecked."""

    # Sizes, None for an axis of any size, and at most one `...` for any run of axes.
    shape: tuple[Size | EllipsisType | None, ...]
    cls: type | None = None
    # A dtype instance or a device; or a predicate on one, whose `str` says what it accepts.
    dtype: object = None
    device: object = None
    requires_grad: bool | None = None
    # Whether `cls` is tested by `isinstance`, or has to be the very class.
    takes_subclasses: bool = True


def binder_for(signature: inspect.Signature) -> _C.Binder:
    parameters = signature.parameters.values()
    kinds = [parameter.kind for parameter in parameters]
    positional_only = kinds.count(inspect.Parameter.POSITIONAL_ONLY)
    return _C.Binder(
        tuple(map(sys.intern, signature.parameters)),
        tuple(parameter.default for parameter in parameters),
        inspect.Parameter.empty,
        positional_only,
        positional_only + kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD),
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


def compile_checks(
    signature: inspect.Signature,
    expectations: Sequence[Expectation],
    env: _C.ShapeEnv,
    flat_inputs: Sequence[Source] = (),
    *,
    given: Sequence[tuple[str, _C.SymInt]] = (),
    outputs: Sequence[int | _C.SymInt] = (),
    wording: Callable[[Failure], str] | None = None,
) -> _C.CheckProgram:
    """The program that checks the expectations, the symbols' ranges and `env.guards`.

    Two programs can share symbols: a caller in C reads the `outputs` of one, and writes them to the
    other as its `given` values, each of which has a text for messages. `wording` makes the reason
    for a failure, in place of the usual one.
    """
    steps = _Steps(signature)
    for text, symbol in given:
        steps.add("given", 0, (text, symbol), Expectation("scalar", Source.object(0, text), symbol))
    # Arguments tell one trace from another more often than a module's state does, and cost less.
    # The guards on symbols run as soon as all of those are read.
    first: list[Expectation] = []
    later: list[Expectation] = []
    for each in expectations:
        if each.source.root.kind == "argument" or (
            each.kind not in _TAKEN_AS_GIVEN and each.has_symbols
        ):
            first.append(each)
        else:
            later.append(each)
    steps.expect(first + later)
    flat = tuple(map(steps.slot_of, flat_inputs))
    explainer = Explainer(env, steps.origins, wording)
    binder = binder_for(signature)
    return _C.CheckProgram(env, binder, tuple(steps.steps), flat, tuple(outputs), explainer)


class _ArrayOperand(NamedTuple):
    text: str
    torch_dialect: bool
    cls: type | None
    takes_subclasses: bool
    dtype: object
    device: object
    layout: torch.layout | None
    requires_grad: bool | None
    shape: tuple[Size | EllipsisType | None, ...]
    strides: Shape | None = None
    offset: Size | None = None


def _array_operand(text: str, array: ArrayMeta | ArrayPattern) -> _ArrayOperand:
    shape = tuple(array.shape)
    if isinstance(array, ArrayPattern):
        traits = array.dtype, array.device, None, array.requires_grad
        return _ArrayOperand(text, False, array.cls, array.takes_subclasses, *traits, shape)
    if array.library == "numpy":
        return _ArrayOperand(text, False, array.cls, False, array.dtype, None, None, None, shape)
    layout = None if array.strides is None else sys.modules["torch"].strided
    traits = array.dtype, array.device, layout, array.requires_grad
    return _ArrayOperand(text, True, array.cls, False, *traits, shape)


class _Steps(_C.Steps):
    """`steps` is a flat list of each step's kind, slot and operand. `origins` has the expectation
    or source that each step came from."""

    def __init__(self, signature: inspect.Signature) -> None:
        parameters = {name: slot for slot, name in enumerate(signature.parameters)}
        super().__init__(parameters, _TAKEN_AS_GIVEN)
        # By slot: where its operand stands in `steps`, and that operand.
        self._arrays: dict[int, tuple[int, tuple[object, ...]]] = {}

    def add(self, kind: str, slot: int, operand: object, origin: Expectation | Source) -> None:
        self.steps.extend((kind, slot, operand))
        self.origins.append(origin)

    def _expect_other(self, expectation: Expectation, slot: int) -> None:
        kind, _, value = expectation
        if kind in _PARTS_OF_ARRAYS:
            self._extend_array(slot, kind, getattr(value, kind))
        else:
            self.add(kind, slot, self._operand(expectation, slot), expectation)

    def _operand(self, expectation: Expectation, slot: int) -> object:
        kind, source, value = expectation
        if kind == "array":
            array = _array_operand(source.text, value)
            self._arrays[slot] = len(self.steps) + 2, array
            return tuple(array)
        if kind == "scalar":
            return source.text, value
        if kind == "same":
            return self.slot_of(value)
        return (slot, *map(self.slot_of, value)) if kind == "distinct" else tuple(value)

    def _extend_array(self, slot: int, part: str, value: Shape | Size | None) -> None:
        """An array is read once, so its layout joins the step that checks its sizes."""
        index, array = self._arrays[slot]
        layout = (value, array[-1]) if part == "strides" else (array[-2], value)
        array = (*array[:-2], *layout)
        self._arrays[slot] = index, array
        self.steps[index] = array
