"""Checks a call in Python. C sends here the calls that fail, and those of a new structure."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from shapeguard import _C
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.obligations import Bindings, Obligation
from shapeguard.contracts.reading import Reader, Reading
from shapeguard.contracts.structure import unwrapped_size
from shapeguard.errors import RuntimeAssertError
from shapeguard.graph.recorder import active
from shapeguard.spec.nesting import Mismatch

if TYPE_CHECKING:
    from shapeguard.inputs import Size

MAX_UNION_CHOICES = 256


class Carried(NamedTuple):
    """What the check of the arguments passes on to the check of the result."""

    readings: Sequence[Reading] = ()
    runs: Mapping[str, tuple[int, bool, str]] = {}

    def with_sizes(self, sizes: Sequence[Size]) -> Carried:
        pairs = zip(self.readings, sizes, strict=True)
        return Carried([reading._replace(size=size) for reading, size in pairs], self.runs)


class Passed(NamedTuple):
    reader: Reader
    carried: Carried
    # No size was symbolic, so a check program may stand in for this check from now on.
    plain: bool


def check_arguments(
    contract: Contract, arguments: Mapping[str, object], fake: bool = False
) -> Passed:
    """Raises `Mismatch`. With `fake`, torch's fake tensors stand for arrays of any class."""
    return _check(contract, Carried(), lambda reader: reader.read_arguments(arguments), fake)


def check_result(
    contract: Contract, carried: Carried, result: object, fake: bool = False
) -> Passed:
    return _check(contract, carried, lambda reader: reader.read_result(result), fake)


def _check(
    contract: Contract, carried: Carried, read: Callable[[Reader], None], fake: bool
) -> Passed:
    """Tries each combination of the unions' options. The first one's mismatch is the one
    reported."""
    choices: list[list[int]] = []
    mismatches = []
    for _ in range(MAX_UNION_CHOICES):
        reader = Reader(contract, choices, carried.runs, fake)
        try:
            read(reader)
            return _enforce(contract, reader, [*carried.readings, *reader.readings])
        except Mismatch as mismatch:
            mismatches.append(str(mismatch))
        while choices and choices[-1][0] + 1 >= choices[-1][1]:
            choices.pop()
        if not choices:
            break
        choices[-1][0] += 1
    raise Mismatch(mismatches[0])


def _enforce(contract: Contract, reader: Reader, readings: list[Reading]) -> Passed:
    library: ModuleType = _C
    holds: Callable[[Obligation], bool] = _holds_in_trace
    plain = active.recorder is None and all(type(each.size) is int for each in readings)
    if active.recorder is not None:
        readings = [each._replace(size=unwrapped_size(each.size)) for each in readings]
    elif any(hasattr(each.size, "node") for each in readings):
        library, holds = sys.modules["torch"], _holds_in_torch
    bindings = Bindings(contract, readings, library)
    for obligation in bindings:
        condition = obligation.condition
        if not (condition if type(condition) is bool else holds(obligation)):
            raise Mismatch(obligation.explain())
    return Passed(reader, Carried([readings[i] for i in bindings.carried], reader.runs), plain)


def _holds_in_trace(obligation: Obligation) -> bool:
    if _C.hint(obligation.condition) is False:
        return bool(obligation.condition)  # the guard tells `verify` which sizes fail this way
    try:
        _C.check(obligation.condition, f"the contract says {obligation.text}")
    except RuntimeAssertError:
        return False
    return True


def _holds_in_torch(obligation: Obligation) -> bool:
    torch = sys.modules["torch"]
    if not torch.fx.experimental.symbolic_shapes.guard_or_true(obligation.condition):
        return False
    torch._check(obligation.condition)
    return True
