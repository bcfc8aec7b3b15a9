"""Ordinary stateful programs, held against eager over several calls.

Each makes its state afresh, and gives the function, a change to make between calls, and a function
that gives what is to be compared of the state.
"""

import abc
import dataclasses
import itertools
import operator
import random
import weakref
from collections import OrderedDict, defaultdict
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

import shapeguard as sg

PROGRAMS = []


def program(make):
    PROGRAMS.append(make)
    return make


def nothing():
    return None


@pytest.fixture(params=["numpy", "torch"])
def xp(request):
    return pytest.importorskip(request.param)


def history(make, xp, prepare):
    fn, change, look = make(xp)
    fn, seen = prepare(fn), []
    for call in range(5):
        if call in (2, 4):
            change()
        seen.append((fn(xp.arange(3.0) + call).tolist(), repr(look())))
    return seen


@program
def dict_with_borrowed_methods(xp):
    class DotDict(dict):
        __getattr__, __setattr__ = dict.get, dict.__setitem__

    config = DotDict(scale=1, calls=0)

    def fn(x):
        config.calls += 1
        return x * config.scale * config.calls

    return fn, lambda: config.update(scale=config.scale + 1), config.copy


@program
def views_of_dicts(xp):
    plain, ordered = {"a": 1}, OrderedDict(a=1)
    values, keys, proxy = plain.values(), ordered.keys(), MappingProxyType(plain)

    def fn(x):
        plain["b"] = plain["a"] + 1
        return x * sum(values) + len(keys) + proxy["b"]

    def change():
        plain["a"] += 1
        ordered[len(ordered)] = 0

    return fn, change, plain.copy


@program
def generator_seeded_by_the_step(xp):
    state = SimpleNamespace(step=0)

    def fn(x):
        state.step += 1
        return x * random.Random(state.step).random()

    return fn, nothing, lambda: state


@program
def new_generator_kept(xp):
    state = SimpleNamespace(generator=None)

    def fn(x):
        state.generator = random.Random(0)
        return x

    return fn, nothing, lambda: state.generator and state.generator.random()


@program
def getters_of_the_operator_module(xp):
    state = SimpleNamespace(scale=1, calls=0)

    class Layer:
        shift = 1

        @property
        def scale(self):
            return state.scale

        def run(self, x, *, by):
            state.calls += 1
            return x * by

    layer, parts = Layer(), operator.attrgetter("scale", "shift.real")

    def fn(x):
        scale, shift = parts(layer)
        return operator.methodcaller("run", x, by=scale)(layer) + shift

    def change():
        state.scale += 1
        Layer.shift += 2

    return fn, change, lambda: state


@program
def progress_bar_over_a_list(xp):
    tqdm, scales = pytest.importorskip("tqdm").tqdm, [1, 2]

    def fn(x):
        for scale in tqdm(scales, disable=True):
            x = x * scale
        return x

    return fn, lambda: scales.append(3), nothing


@program
def factory_of_a_new_defaultdict(xp):
    state = SimpleNamespace(start=1)

    def start():
        return state.start

    return lambda x: x * defaultdict(start)["a"], lambda: setattr(state, "start", 2), nothing


@program
def registries_of_classes(xp):
    class Base(abc.ABC):  # noqa: B024
        pass

    class Other:
        pass

    other, seen, kept = Other(), weakref.WeakSet(), []
    changes = [lambda: Base.register(Other), lambda: kept.append(type("New", (Base,), {}))]

    def fn(x):
        return x + isinstance(other, Base) + 2 * len(Base.__subclasses__()) + 4 * (other in seen)

    return fn, lambda: changes.pop()(), lambda: kept and seen.add(other)


@program
def list_extended_from_itself(xp):
    totals = [1]

    def fn(x):
        totals.extend(totals)
        return x * len(totals)

    return fn, nothing, totals.copy


@pytest.mark.parametrize("make", PROGRAMS)
def test_a_compiled_program_does_what_eager_does(make, xp):
    assert history(make, xp, sg.compile) == history(make, xp, lambda fn: fn)


@pytest.mark.parametrize("make", PROGRAMS)
def test_tracing_and_verifying_leave_nothing_behind(make, xp):
    def inspected(fn):
        sg.minimal_fx_tracer(fn)(xp.arange(3.0))
        sg.verify(fn, (xp.arange(3.0),), dynamic_shapes={"x": {0: "n"}})
        return fn

    assert history(make, xp, inspected) == history(make, xp, lambda fn: fn)


def test_verify_does_not_advance_an_iterator():
    steps = itertools.count()
    result = sg.verify(lambda x: x * next(steps), (np.ones(3),), dynamic_shapes={"x": {0: "n"}})
    assert (result.status, next(steps)) == ("unknown", 0)


def test_an_argument_is_looked_up_by_its_own_id(xp):
    a, b = xp.ones(2), xp.ones(2)
    scales = {id(a): 2, id(b): 3}
    compiled = sg.compile(lambda x: x * scales.get(id(x), 1))
    assert [compiled(x)[0] for x in (a, b, xp.ones(2), a)] == [2, 3, 1, 2]


def test_a_tensor_argument_is_a_key_of_a_dict_from_outside():
    torch = pytest.importorskip("torch")
    a, b = torch.ones(2), torch.ones(2)
    state = {a: 2}

    def fn(p):
        state[p] = state.get(p, 0) + 1
        return p * state[p]

    compiled = sg.compile(fn)
    assert [compiled(p)[0] for p in (a, b, a)] == [3, 1, 4]
    assert list(map(id, state)) == [id(a), id(b)]


@pytest.mark.parametrize("starts_with_it", [False, True])
def test_an_argument_may_be_an_array_from_outside(xp, starts_with_it):
    weight, other = xp.ones(2), xp.ones(2)
    compiled = sg.compile(lambda x: x * (2 if x is weight else 3))
    for is_weight in (starts_with_it, not starts_with_it) * 2:
        assert compiled(weight if is_weight else other)[0] == (2 if is_weight else 3)


def test_a_record_that_becomes_a_key_holds_no_symbol(xp):
    @dataclasses.dataclass(frozen=True)
    class Key:
        size: int

    cache = {}

    def fn(x):
        cache[Key(len(x))] = True
        return x

    sg.compile(fn, dynamic=True)(xp.ones(3))
    assert [type(key.size) for key in cache] == [int]


def test_an_argument_that_is_changed_and_put_back_may_be_state_too(xp):
    state, other = (SimpleNamespace(weight=xp.ones(1), scale=1) for _ in range(2))

    def fn(given):
        given.scale = 5
        result = state.weight * state.scale
        given.scale = 1
        return result

    compiled = sg.compile(fn)
    assert [compiled(each)[0] for each in (other, state, other)] == [1, 5, 1]


def test_an_argument_that_holds_arrays_is_found_among_keys(xp):
    class Layer:
        def __init__(self):
            self.weight = xp.ones(1)

    a, b = Layer(), Layer()
    names, frozen = {a: "a"}, {a}
    for fn in (
        lambda layer: layer.weight * (layer in names.keys()),  # noqa: SIM118
        lambda layer: layer.weight * (layer in frozen),
    ):
        for order in ((a, b), (b, a)):
            compiled = sg.compile(fn)
            assert [compiled(each)[0] for each in order] == [each is a for each in order]


def test_an_argument_may_hold_a_method_of_its_own(xp):
    class Layer:
        def __init__(self):
            self.weight, self.calls, self.run = xp.ones(1), 0, self.forward

        def forward(self):
            self.calls += 1
            return self.weight * self.calls

    layer, compiled = Layer(), sg.compile(lambda layer: layer.run() * layer.calls)
    assert [compiled(layer)[0] for _ in range(3)] == [1, 4, 9]
    assert layer.run.__self__ is layer


def test_an_arguments_part_may_hold_a_method_of_the_whole(xp):
    class Layer:
        def __init__(self):
            self.weight, self.hooks = xp.ones(1), [self.doubled]

        def doubled(self):
            return self.weight * 2

    assert sg.compile(lambda layer: layer.hooks[0]())(Layer())[0] == 2


def test_verify_chooses_the_axes_of_a_function_that_keeps_an_average():
    meter = SimpleNamespace(total=0, count=0)

    def fn(x):
        meter.total += x.mean().item() * len(x)
        meter.count += len(x)
        return meter.total / meter.count

    result = sg.verify(fn, (np.ones((4, 3)),), dynamic_shapes="auto")
    assert (result.status, meter.count) == ("valid", 0)
