"""Turns a check that has passed in Python into a check program for calls of that structure."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from shapeguard import _C
from shapeguard.checks import ArrayPattern, compile_checks
from shapeguard.contracts.checking import Carried, Passed
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.obligations import Bindings
from shapeguard.contracts.reading import RESULT, Leaf, Reading
from shapeguard.contracts.structure import one_parameter
from shapeguard.inputs import Expectation, Source


def argument_program(contract: Contract, passed: Passed) -> _C.CheckProgram | None:
    """Its outputs are the sizes that are carried. None where C cannot read a value."""
    return _compile(contract, contract.signature, (), passed, contract.returns is not None)


def result_program(contract: Contract, carried: Carried, passed: Passed) -> _C.CheckProgram | None:
    """It is given the sizes that were carried."""
    return _compile(contract, one_parameter(RESULT.key), carried.readings, passed, False)


def _compile(
    contract: Contract,
    signature: inspect.Signature,
    carried: Sequence[Reading],
    passed: Passed,
    with_outputs: bool,
) -> _C.CheckProgram | None:
    """Each size gets a symbol of its own, and each obligation becomes a guard."""
    env = _C.ShapeEnv()
    readings = [each._replace(size=env._create_integer(each.size)) for each in carried]
    given = [(each.place, each.size) for each in readings]
    symbols: dict[tuple[Source, int | None], Any] = {}
    for each in passed.reader.readings:
        size = each.size
        symbol = env._create_integer(size) if each.axis is None else env.create_symbol(size, min=0)
        readings.append(each._replace(size=symbols.setdefault((each.source, each.axis), symbol)))
    expectations = [
        _expectation(each, symbols) if isinstance(each, Leaf) else each
        for each in passed.reader.structure
    ]
    if None in expectations:
        return None
    bindings = Bindings(contract, readings)
    for obligation in bindings:
        bool(obligation.condition)  # true at the hints, so this adds the guard
    outputs = [readings[index].size for index in bindings.carried if with_outputs]
    expected = [each for each in expectations if each is not None]
    return compile_checks(signature, expected, env, given=given, outputs=outputs)


def _expectation(leaf: Leaf, symbols: dict[tuple[Source, int | None], Any]) -> Expectation | None:
    source, value = leaf.source, leaf.value
    if leaf.is_array:
        shape = tuple(symbols.get((source, axis)) for axis in range(len(value.shape)))
        return Expectation("array", source, ArrayPattern(shape, type(value), leaf.dtype))
    if (source, None) not in symbols:
        return Expectation("type", source, type(value))
    return Expectation("scalar", source, symbols[source, None]) if type(value) is int else None
