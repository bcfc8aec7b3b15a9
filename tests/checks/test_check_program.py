import gc
import inspect
import itertools
import threading
import tracemalloc
import weakref
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
from support.checks.programs import FLOAT32, expecting, guarded, meta, zeros

import shapeguard as sg
from shapeguard import _C
from shapeguard.checks import ArrayPattern, binder_for, compile_checks
from shapeguard.inputs import Expectation, Source

X = Source.argument("x")


def every_kind(a, /, b, c=3, *rest, d, e=5, **options):
    return a, b, c, rest, d, e, options


def plain(a, b=2, *, c=3):
    return a, b, c


@pytest.mark.parametrize("function", [every_kind, plain])
def test_arguments_bind_as_in_python(function):
    flat = [Source.argument(name) for name in inspect.signature(function).parameters]
    call = expecting(flat=flat, signature=function)
    names = ["a", "b", "c", "d", "rest", "".join(["opt", "ions"])]
    for count, size in itertools.product(range(5), range(4)):
        for keywords in itertools.permutations(names, size):
            args, kwargs = range(count), {name: name for name in keywords}
            try:
                expected = function(*args, **kwargs)
            except TypeError:
                with pytest.raises(TypeError, match="argument"):
                    call.check(*args, **kwargs)
            else:
                assert call(*args, **kwargs) == expected


def test_hundreds_of_parameters():
    names = [f"p{index}" for index in range(300)]
    function = eval(f"lambda {', '.join(names)}: None")
    call = expecting(flat=list(map(Source.argument, names)), signature=function)
    assert call(**{name: name for name in names}) == tuple(names)


@pytest.mark.parametrize(
    ("kind", "expected", "good", "bad", "reason"),
    [
        ("type", list, [], (), "L['x'] type mismatch. expected list, actual tuple"),
        ("length", 2, "ab", [1], "L['x'] length mismatch. expected 2, actual 1"),
        ("length", 2, (1, 2), 7, "L['x'] length mismatch. expected 2, actual 7"),
        ("keys", (1,), {1: 0}, {True: 0}, "L['x'] keys mismatch. expected [1], actual [True]"),
        ("value", "a", "a", "b", "L['x'] value mismatch. expected 'a', actual 'b'"),
        ("identity", len, len, abs, "L['x'] is another object than the builtin_function"),
    ],
)
def test_expectations_and_their_reasons(kind, expected, good, bad, reason):
    call = expecting((kind, X, expected))
    assert call.check(good) is True
    assert call.check_verbose(good) is True
    assert call.check(bad) is False
    with pytest.raises(sg.GuardFailure) as caught:
        call(bad)
    assert str(caught.value) == call.check_verbose(bad)
    assert str(caught.value).startswith(reason)


def test_values_match_only_if_no_program_could_tell_them_apart():
    texts = [
        "1",
        "1.0",
        "True",
        "0.0",
        "-0.0",
        "float('nan')",
        "1j*0",
        "-(1j*0)",
        "(1,0.0)",
        "(1,-0.0)",
        "(True,0.0)",
        "10**30",
        "np.float32(0)",
        "-np.float32(0)",
        "np.float64(0)",
        "np.float32('nan')",
        "slice(1)",
        "slice(1.0)",
        "None",
        "'a'",
        "range(0)",
        "range(1,1)",
        "{1}",
        "{1.0}",
        "np.datetime64(1,'s')",
        "np.datetime64(1,'D')",
    ]
    for first, second in itertools.product(texts, repeat=2):
        assert expecting(("value", X, eval(first))).check(eval(second)) == (first == second)


def test_the_order_of_keys_counts():
    call = expecting(("keys", X, ("a", "b")))
    ordered = OrderedDict(a=1, b=2)
    assert call.check(ordered)
    ordered.move_to_end("a")
    assert not call.check(ordered)
    assert not call.check({"b": 1, "a": 2})
    assert not call.check({"a": 1, "b": 2, "c": 3})


def test_same_and_distinct():
    items = [X.item(index) for index in range(40)]
    objects = [object() for _ in items]
    distinct = expecting(("distinct", items[0], items[1:]))
    assert distinct.check(objects)
    for first, second in itertools.combinations(range(0, 40, 3), 2):
        assert not distinct.check([*objects[:second], objects[first], *objects[second + 1 :]])
    same = expecting(("same", items[1], items[0]))
    assert same.check([len, len])
    assert same.check_verbose(objects) == "L['x'][1] has to be the same object as L['x'][0]"


def test_paths_reach_into_arguments_and_beyond():
    state = SimpleNamespace(mode="train")
    leaf = X.item("a").item(1).attribute("b")
    held = Source.object(state, "state").attribute("mode")
    called = Source.call(lambda: state.mode, "mode()")
    call = expecting(("value", called, "train"), flat=[leaf, held])
    assert call({"a": [0, SimpleNamespace(b=7)]}) == (7, "train")
    assert call.check_verbose({"a": [0]}) == "L['x']['a'][1] is missing"
    assert call.check_verbose({"a": [0, 1]}) == "L['x']['a'][1].b is missing"
    assert call.check_verbose({}) == "L['x']['a'] is missing"
    state.mode = "eval"
    assert "mode() value mismatch" in call.check_verbose({"a": [0, SimpleNamespace(b=7)]})


def test_a_pattern_leaves_things_open():
    env = sg.ShapeEnv()
    n = env.create_symbol(3, "n")
    floating = ArrayPattern((n, None, ..., 2 * n, 1), np.ndarray, lambda dtype: dtype.kind == "f")
    program = compile_checks(
        inspect.signature(lambda x: None), [Expectation("array", X, floating)], env
    )
    call = _C.GuardedCall(program, print)
    assert call.check(zeros(2, 9, 4, 1))
    assert call.check(np.ma.zeros((3, 0, 5, 5, 6, 1)))
    assert not call.check(np.zeros((2, 9, 4, 1), int))
    assert call.check_verbose(zeros(2, 4, 1)).endswith("expected at least 4, actual 3")
    assert "size mismatch at index 4. expected 1" in call.check_verbose(zeros(2, 9, 9, 4, 2))
    exact = expecting(("array", X, ArrayPattern((...,), np.ndarray, takes_subclasses=False)))
    assert [exact.check(zeros(2)), exact.check(np.ma.zeros(2))] == [True, False]
    failure = program.diagnose(zeros(2, 9, 9, 5, 1))
    assert [(each.axis, each.value) for each in failure.readings] == [(-2, 5), (0, 2)]


def test_a_symbolic_failure_gives_the_guard_the_values_and_the_line():
    env = sg.ShapeEnv()
    rows, half = env.create_symbol(16, "rows"), env.create_symbol(8, "half")
    assert rows == 2 * half
    call = guarded(env, a=meta(rows), b=meta(half))
    lines = call.check_verbose(zeros(15), zeros(8)).splitlines()
    assert lines[:3] == [
        "guard failed: L['a'].shape[0] == 2*L['b'].shape[0]",
        "  L['a'].shape[0] (rows) is 15, L['b'].shape[0] (half) is 8",
        "  guarded as rows == 2*half",
    ]
    assert lines[3].endswith("assert rows == 2 * half")
    assert call.check_verbose(zeros(2), zeros(1)).endswith("half has to be at least 2")
    static = call.check_verbose(zeros(16), zeros(16)[::2])
    assert static == "tensor 'L['b']' stride mismatch at index 0. expected 4, actual 8"


def test_products_past_64_bits_are_exact():
    env = sg.ShapeEnv()
    a, b = env._create_integer(3), env._create_integer(5)
    assert a * b * b % 7 != 0
    assert a // b < 9
    call = guarded(env, a=a, b=b)
    edges = [0, 1, -1, 7, 2**32, 2**63 - 1, 2**63, -(2**63), 7 << 64, 3**100]
    for x, y in itertools.product(edges, repeat=2):
        assert call.check(x, y) == (x * y * y % 7 != 0 and x // y < 9)
    assert "an int of 20001 bits" in call.check_verbose(2**20000, 1)
    assert call.check_verbose(True, 1) == "L['a'] type mismatch. expected int, actual bool"


def test_an_enormous_power_is_refused():
    env = sg.ShapeEnv()
    n = env._create_integer(3)
    assert 3**n % 5 == 2
    call = guarded(env, n=n)
    assert call.check(403)
    with pytest.raises(sg.UnsupportedError, match="bits"):
        call.check(10**12)


def test_a_passing_check_allocates_nothing():
    env = sg.ShapeEnv()
    n = env.create_symbol(500)
    assert n * n % 1000 == 0
    check, array = guarded(env, x=meta(n, n), n=n).check, zeros(300, 300)
    assert check(array, n=300)
    tracemalloc.start()
    check(array, n=300)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak == 0


def test_a_callback_may_empty_a_container_and_enter_again():
    class Meddler:
        @property
        def size(self):
            if holder:
                holder.clear()
                assert call.check([zeros(2), Meddler()])
            return 1

    array = X.item(0)
    size = X.item(1).attribute("size")
    call = expecting(("array", array, meta(2)), ("value", size, 1), flat=[array])
    holder = [np.ones(2, FLOAT32), Meddler()]
    assert call(holder)[0].tolist() == [1, 1]


def test_eight_threads_share_a_program():
    class Slow:
        def __init__(self, n):
            self.shape, self.strides = (n,), (4,)

        @property
        def dtype(self):
            threading.Event().wait(0.0001)
            return FLOAT32

    env = sg.ShapeEnv()
    n = env.create_symbol(3)
    call = guarded(env, a=meta(n, cls=Slow), b=meta(n, cls=Slow))
    verdicts = []

    def work(size):
        verdicts.extend(call.check(Slow(size), Slow(size + i % 2)) != i % 2 for i in range(50))

    threads = [threading.Thread(target=work, args=(size,)) for size in range(2, 10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert verdicts == [True] * 400


def test_a_cycle_through_a_program_is_collected():
    class Owner:
        pass

    owner = Owner()
    owner.call = expecting(("identity", X, owner))
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_misuse():
    binder = binder_for(inspect.signature(lambda x: None))
    program = _C.CheckProgram(sg.ShapeEnv(), binder, (), (), (), None)
    with pytest.raises(TypeError, match="not initialised"):
        _C.GuardedCall.__new__(_C.GuardedCall)(1)
    with pytest.raises(TypeError, match="initialised already"):
        _C.GuardedCall(program, print).__init__(program, print)
    with pytest.raises(ValueError, match="no signature"):
        _C.Binder(("x",), (None,), None, 0, 2, False, False)
    for step in [("type", 1, int), ("same", 0, 5), ("keys", 0, []), ("jump", 0, 0), ("type",)]:
        with pytest.raises(ValueError, match="check program was given"):
            _C.CheckProgram(sg.ShapeEnv(), binder, step, (), (), None)
