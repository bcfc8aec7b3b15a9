"""Turns a check that has passed in Python into a check program for calls of that structure."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from shapeguard import _C
from shapeguard.checks import ArrayPattern, compile_checks
from shapeguard.contracts.checking import Carried, Passed
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.obligations import Bindings
from shapeguard.contracts.reading import RESULT, Leaf, Reading
from shapeguard.contracts.structure import one_parameter
from shapeguard.inputs import Expectation, Size, Source


def argument_program(contract: Contract, passed: Passed) -> _C.CheckProgram | None:
    """The check of the arguments. It outputs the sizes that the result's check needs. None if C
    cannot read one of the values."""
    return _compile(contract, contract.signature, (), passed, contract.returns is not None)


def result_program(contract: Contract, carried: Carried, passed: Passed) -> _C.CheckProgram | None:
    """The check of the result, which is given the sizes that `argument_program` outputs."""
    return _compile(contract, one_parameter(RESULT.key), carried.readings, passed, False)


def size_program(
    contract: Contract, readings: Sequence[Reading], positions: Sequence[int], count: int
) -> _C.CheckProgram:
    """The check of `count` given numbers, among which each reading's size is at its position."""
    env = _C.ShapeEnv()
    hints = {position: each.size for position, each in zip(positions, readings, strict=True)}
    symbols = [env._create_integer(hints.get(position, 0)) for position in range(count)]
    pairs = zip(readings, positions, strict=True)
    for obligation in Bindings(contract, [each._replace(size=symbols[at]) for each, at in pairs]):
        bool(obligation.condition)
    given = [(str(symbol), symbol) for symbol in symbols]
    return compile_checks(inspect.Signature(), [], env, given=given)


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
    symbols: dict[tuple[Source, int | None], Size] = {}
    for each in passed.reader.readings:
        size = symbols.setdefault((each.source, each.axis), _size_for(env, each))
        readings.append(each._replace(size=size))
    expectations: list[Expectation] = []
    for item in passed.reader.structure:
        if isinstance(item, Expectation):
            expectations.append(item)
        elif item.is_array or type(item.value) is int:
            expectations.append(_expectation(item, symbols))
        else:
            return None
    settled = {_C.key(each.condition) for each in Bindings(contract, readings[: len(carried)])}
    bindings = Bindings(contract, readings)
    for obligation in bindings:
        if not carried or _C.key(obligation.condition) not in settled:
            bool(obligation.condition)  # true at the hints, so this adds the guard
    outputs = [readings[index].size for index in bindings.carried if with_outputs]
    return compile_checks(signature, expectations, env, given=given, outputs=outputs)


def _size_for(env: _C.ShapeEnv, reading: Reading) -> Size:
    if reading.axis is None:
        return env._create_integer(reading.size)
    is_fixed = isinstance(reading.term, int) and not reading.broadcasts
    return reading.size if is_fixed else env.create_symbol(reading.size, min=0)


def _expectation(leaf: Leaf, symbols: dict[tuple[Source, int | None], Size]) -> Expectation:
    source, cls = leaf.source, type(leaf.value)
    if leaf.is_array:
        shape = tuple(symbols.get((source, axis)) for axis in range(len(leaf.value.shape)))
        # The exact class, which a trace's stand-in for such an array does not have.
        return Expectation(
            "array", source, ArrayPattern(shape, cls, leaf.dtype, takes_subclasses=False)
        )
    if (source, None) in symbols:
        return Expectation("scalar", source, symbols[source, None])
    return Expectation("type", source, cls)
