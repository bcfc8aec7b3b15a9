"""Substituting in symbolic values, and assuming facts about them for a while."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shapeguard import _C

if TYPE_CHECKING:
    from shapeguard.inputs import Condition, Scalar


def symbols_of(value: object) -> list[_C.SymInt | _C.SymFloat]:
    """The free symbols of a symbolic value. Any other value has none."""
    return _C.free_symbols(value) if type(value) in (_C.SymInt, _C.SymBool, _C.SymFloat) else []


def substituted(value: object, values: Mapping[str, Scalar]) -> Any:
    """`value` with the named symbols replaced. The others stay."""
    own = {str(each): each for each in symbols_of(value)}
    if own.keys().isdisjoint(values):
        return value
    return _C.evaluate(value, {name: values.get(name, symbol) for name, symbol in own.items()})


@contextmanager
def assuming(env: _C.ShapeEnv, facts: Iterable[Condition]) -> Iterator[bool]:
    """The facts hold inside the block. Gives False if they contradict what is known."""
    env.push()
    try:
        yield all(map(env._assume, facts))
    finally:
        env.pop()
