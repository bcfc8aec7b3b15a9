"""Draws from Python's `random`, and readings of the clock. A replay makes them again."""

from __future__ import annotations

import copy
import random
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from shapeguard import _C
from shapeguard.containers import Leaf
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.ops.operation import describe

if TYPE_CHECKING:
    from shapeguard.capture.library import Replacement
    from shapeguard.capture.session import Capture

T = TypeVar("T")

_FLOATS = frozenset(
    [
        "random",
        "uniform",
        "triangular",
        "gauss",
        "normalvariate",
        "lognormvariate",
        "expovariate",
        "vonmisesvariate",
        "gammavariate",
        "betavariate",
        "paretovariate",
        "weibullvariate",
    ]
)
_INTEGERS = frozenset(("randint", "randrange", "getrandbits", "binomialvariate"))
_CLOCKS = [
    getattr(time, name)
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time")
]
_INTEGER_CLOCKS = [getattr(time, f"{each.__name__}_ns") for each in _CLOCKS]


def draw(generator: random.Random, name: str, /, *args: object, **kwargs: object) -> Any:
    """Call a generator's method. For `shuffle` it gives the list, which the graph made."""
    result = getattr(generator, name)(*args, **kwargs)
    return args[0] if name == "shuffle" else result


def pick(choices: Sequence[T], position: int) -> T:
    return choices[position]


describe(draw, random.Random, random.SystemRandom, draws=True, writes=(0,))
describe(*_CLOCKS, *_INTEGER_CLOCKS, reads_state=True, saved_in="time.")
describe(pick)


class _NewGenerator(Leaf):
    """A generator that the function has seeded from the system, or from a traced number."""

    __slots__ = ("_capture", "_node")

    def __init__(self, capture: Capture, node: Node) -> None:
        self._capture, self._node = capture, node

    def __getattr__(self, name: str) -> object:
        getattr(random.Random, name)
        return lambda *args, **kwargs: _record(self._capture, self._node, name, *args, **kwargs)


def method(capture: Capture, generator: random.Random, name: str) -> Callable[..., object] | None:
    """What to call for a generator's method. None if the function made it with a fixed seed."""
    is_systems = isinstance(generator, random.SystemRandom)
    if (
        generator is not random.random.__self__  # type: ignore[attr-defined]
        and not is_systems
        and id(generator) not in capture.outside.holders
    ):
        return None
    if capture.recorder is None:
        if id(generator) not in capture.generators:
            capture.generators[id(generator)] = generator if is_systems else copy.copy(generator)
        return partial(capture.call_standard, getattr(capture.generators[id(generator)], name))
    if id(generator) not in capture.generators:
        holder = capture.outside.holders.get(id(generator))
        node = (
            capture.recorder.add_constant(generator, None)
            if holder is None
            else capture.recorder.reach(holder.source, None)
        )
        capture.generators[id(generator)] = node
    return partial(_record, capture, capture.generators[id(generator)], name)


def _record(
    capture: Capture, generator: Node, name: str, /, *args: Any, **kwargs: object
) -> object:
    recorder = capture.recorder
    assert recorder is not None
    if name in ("choice", "choices", "sample", "shuffle") and args:
        return _from_population(capture, generator, name, *args, **kwargs)
    args = (generator, name, *(_number(capture, each) for each in args))
    kwargs = {key: _number(capture, each) for key, each in kwargs.items()}
    if name == "seed":
        recorder.call(draw, args, kwargs, None)
        return None
    if name not in _FLOATS and name not in _INTEGERS:
        raise unsupported(f"random's {name}() cannot be traced")
    value = recorder.read(float if name in _FLOATS else int, draw, args, kwargs)
    if not kwargs and (name == "randint" or (name == "randrange" and len(args) in (3, 4))):
        low, high = (0, *args[2:])[-2:]
        recorder.env._assume(value >= low)
        recorder.env._assume(value <= high - (name == "randrange"))
    return capture.presented(value)


def _number(capture: Capture, value: Any) -> object:
    if (library := capture.array_library(value)) is not None:
        return library.number(value, float if "float" in str(value.dtype) else int)
    return capture.symbol(capture.exposed(value))


def _from_population(
    capture: Capture,
    generator: Node,
    name: str,
    population: object,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    """The replay draws positions, which moves the generator just as drawing the items does."""
    recorder = capture.recorder
    assert recorder is not None
    items = list(capture.iterate(population))
    args, kwargs = capture.plain((capture.exposed(args), capture.exposed(kwargs)))
    trial = draw(random.Random(0), name, list(range(len(items))), *args, **kwargs)
    node = recorder.call(draw, (generator, name, list(range(len(items))), *args), kwargs, None)
    if name == "choice":
        return _chosen(capture, recorder, items, node)
    positions = [recorder.call(pick, (node, index), {}, None) for index in range(len(trial))]
    drawn = [_chosen(capture, recorder, items, each) for each in positions]
    if name != "shuffle":
        return drawn
    capture.call_method(population, "__setitem__", slice(None), drawn)
    return None


def _chosen(capture: Capture, recorder: Recorder, items: list[Any], position: Node) -> object:
    classes = set(map(capture.eager_class, items))
    if len(items) == 1:
        return items[0]
    if len(classes) > 1 or not classes <= {int, float, bool}:
        raise unsupported(
            "a random choice can be traced only among numbers of one type: what follows from any "
            "other depends on the draw. Choose first, and pass the choice as an argument."
        )
    value = recorder.read(classes.pop(), pick, (list(map(capture.symbol, items)), position))
    if type(value) is _C.SymInt and set(map(type, items)) == {int}:
        recorder.env._assume((value >= min(items)) & (value <= max(items)))
    return capture.presented(value)


def _new_generator(
    capture: Capture, real: type[random.Random], seed: object = None
) -> random.Random | _NewGenerator:
    is_traced = type(seed) in capture.numbers or capture.is_array(seed)
    if capture.recorder is None or (seed is not None and not is_traced and real is random.Random):
        return real(capture.exposed(seed))
    return _NewGenerator(capture, capture.recorder.call(real, (_number(capture, seed),), {}, None))


def _clock(capture: Capture, real: Callable[..., object]) -> object:
    if capture.recorder is None:
        return real()
    symbol = capture.recorder.read(float if real in _CLOCKS else int, real, ())
    capture.clock_readings[str(symbol)] = real()
    return capture.presented(symbol)


def without_torch_draws(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """One of torch's functions in a NumPy program, where it runs for real and only once."""
    torch = sys.modules["torch"]
    before = torch.get_rng_state()
    result = function(*args, **kwargs)
    if not torch.equal(before, torch.get_rng_state()):
        torch.set_rng_state(before)
        raise unsupported("a NumPy program draws from torch, which a replay would not do again")
    return result


REPLACEMENTS: dict[object, Replacement] = {
    **dict.fromkeys((random.Random, random.SystemRandom), _new_generator),
    **dict.fromkeys((*_CLOCKS, *_INTEGER_CLOCKS), _clock),
}
