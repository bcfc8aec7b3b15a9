"""The program's code that Python or a library calls by itself is guarded, or refused."""

import copy
import cProfile
import dataclasses
import enum
import functools
import heapq
import json
import operator
import random
import sys
import time
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import shapeguard as sg

SETTINGS = SimpleNamespace(k=1, log=[], table=np.ones(3))


@pytest.fixture(autouse=True)
def _settings():
    vars(SETTINGS).update(k=1, log=[], table=np.ones(3))


def by_array(read):
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return np.full(1, read())

    return lambda: int(np.asarray(Wrapper())[0])


def by_index(read):
    class Position:
        def __index__(self):
            return read()

    position = Position()
    return lambda: [5, 6, 7, 8][position]


def by_index_in_a_slice(read):
    class Position:
        def __index__(self):
            return read()

    return lambda: len((5, 6, 7, 8)[: Position()])


def by_deepcopy(read):
    class Copied:
        def __deepcopy__(self, memo):
            return read()

    held = [Copied()]
    return lambda: copy.deepcopy(held)[0]


def by_finaliser(read):
    class Handle:
        def __init__(self, found):
            self.found = found

        def __del__(self):
            self.found.append(read())

    def run():
        Handle(found := [])
        return found[0]

    return run


def by_subclassing(read):
    class Base:
        def __init_subclass__(cls):
            cls.k = read()

    def run():
        class Derived(Base):
            pass

        return Derived.k

    return run


def by_text(read):
    class Shown:
        def __str__(self):
            return "-" * read()

    shown = Shown()
    return lambda: len("%s" % shown + "{}".format(shown))  # noqa: UP031, UP032


def by_pattern(read):
    class Point:
        @property
        def k(self):
            return read()

    def run(point=Point()):  # noqa: B008
        match point:
            case Point(k=k) if k > 100:
                return 0
            case Point(k=k):
                return k

    return run


def by_heap(read):
    class Job:
        def __init__(self, rank):
            self.rank = rank

        def __lt__(self, other):
            return self.rank == read()

    def run():
        heapq.heapify(jobs := [Job(1), Job(2), Job(3)])
        return jobs[0].rank

    return run


def by_lazy_iterator(read):
    class Job(int):
        def __lt__(self, other):
            return read() == 1

    def merged():
        return heapq.merge([Job(1)], [Job(2)])

    return lambda: int(next(merged()))


def by_hash(read):
    class Key:
        def __hash__(self):
            return 0

        def __eq__(self, other):
            return read() == 1

    return lambda: len({Key(), Key()})


def by_enum(read):
    class Level(enum.Enum):
        LOW, MID, HIGH = 1, 2, 3

        @classmethod
        def _missing_(cls, value):
            return cls(read())

    return lambda: Level("default").value


def by_metaclass(read):
    class Checked(type):
        def __instancecheck__(cls, value):
            return value == read()

    class One(metaclass=Checked):
        pass

    return lambda: int(isinstance(1, One))


def by_overriding(read):
    class Encoder(json.JSONEncoder):
        def default(self, value):
            return read()

    return lambda: int(Encoder().encode(...))


def by_bare_raise(read):
    class Failure(Exception):
        def __init__(self):
            self.k = read()

    def run():
        try:
            raise Failure
        except Failure as error:
            return error.k

    return run


def by_class_body(read):
    def run():
        @dataclasses.dataclass
        class Local:
            """A member is read back, and a comprehension does not see it."""

            SETTINGS = SETTINGS
            base: int = read() + 0 * len([SETTINGS for _ in range(2)])
            k: int = base if base > 0 and SETTINGS else -1

        return Local().k

    return run


FOLLOWED = [by_bare_raise, by_class_body]
NOTICED = [
    each for name, each in [*globals().items()] if name[:3] == "by_" and each not in FOLLOWED
]


def read_setting():
    return SETTINGS.k


@pytest.mark.parametrize("way", NOTICED + FOLLOWED)
def test_what_it_reads_is_guarded(way, xp):
    number = way(read_setting)
    compiled, seen = sg.compile(lambda x: x * number()), set()
    for SETTINGS.k in (1, 2, 3, 2):
        assert compiled(xp.ones(1)).item() == number()
        seen.add(number())
    assert len(seen) > 1 and sys.getprofile() is None


def logged():
    SETTINGS.log.append(1)
    return 1


@pytest.mark.parametrize("way", NOTICED)
def test_a_store_is_refused_and_undone(way):
    number = way(logged)
    with pytest.raises(sg.UnsupportedError, match=r"changes .*SETTINGS.*\.log"):
        sg.compile(lambda x: x * number())(np.ones(1))
    assert SETTINGS.log == []


def memoised():
    """It gives 2 until it has been called."""
    memo = SETTINGS.memo
    if "k" not in memo:
        memo["k"], SETTINGS.is_warm = [1], True
        return 2
    return memo["k"][0]


@pytest.mark.parametrize("way", NOTICED)
@pytest.mark.parametrize("make", [sg.compile, lambda fn: sg.minimal_fx_tracer(fn)(np.ones(1))])
def test_what_it_fills_is_filled_by_the_first_replay(way, make):
    number = way(memoised)

    def fn(x):
        return x * number() + 10 * number()

    def outcomes(run):
        found = [run(np.ones(1)).item() for _ in range(3)]
        return found, SETTINGS.memo, SETTINGS.is_warm

    vars(SETTINGS).update(memo={"other": 0}, is_warm=False)
    program = make(fn)
    assert (SETTINGS.memo, SETTINGS.is_warm) == ({"other": 0}, False)
    found = outcomes(program)
    vars(SETTINGS).update(memo={"other": 0}, is_warm=False)
    assert found == outcomes(fn)


def test_it_sees_what_the_function_has_filled(xp):
    number = by_index(memoised)
    vars(SETTINGS).update(memo={}, is_warm=False)
    traced = sg.minimal_fx_tracer(lambda x: x * memoised() * number())(xp.ones(1))
    assert SETTINGS.memo == {} and [traced(xp.ones(1)).item() for _ in range(2)] == [12, 6]


def test_it_is_not_lent_a_traced_value(xp):
    number = by_index(memoised)
    vars(SETTINGS).update(memo={}, is_warm=False)
    with pytest.raises(sg.UnsupportedError, match=r"would not see the change to .*\.memo"):
        sg.compile(lambda x: (SETTINGS.memo.update({"k": [x]}), number()))(xp.ones(1))
    assert SETTINGS.memo == {}


def test_an_array_that_it_keeps_is_kept_by_the_replay():
    class Lazy:
        held = None

        def __array__(self, dtype=None, copy=None):
            if self.held is None:
                self.held = np.arange(2.0)
            return self.held

    lazy = Lazy()
    traced = sg.minimal_fx_tracer(lambda x: x + np.asarray(lazy))(np.ones(2))
    assert lazy.held is None
    assert traced(np.ones(2)).tolist() == [1, 2] and lazy.held.tolist() == [0, 1]


def test_a_kernel_density_of_constants():
    stats = pytest.importorskip("scipy.stats")

    def fn(x):
        return x * stats.gaussian_kde([1.0, 2.0, 4.0])([0, 1])

    traced = sg.minimal_fx_tracer(fn)(np.ones(2))
    assert all(np.array_equal(traced(np.ones(2)), fn(np.ones(2))) for _ in range(2))
    # These may add to SciPy's memo of LAPACK functions.
    for dtype in (np.float32, np.int16):
        stats.gaussian_kde([1.0, 2.0, 4.0]).logpdf(np.ones(2, dtype))
        stats.gaussian_kde([1.0, 2.0, 4.0])(np.ones(2, dtype))
    if (verdict := traced.check_verbose(np.ones(2))) is True:
        assert np.array_equal(traced(np.ones(2)), fn(np.ones(2)))
    else:
        assert "memo" in verdict
        with pytest.raises(sg.GuardFailure, match="memo"):
            traced(np.ones(2))


def test_an_attribute_is_not_taken_for_the_global_of_that_name():
    class Stamp:
        time = random = 1

        def __index__(self):
            return self.time + self.random

    assert sg.compile(lambda x: x * [5, 6, 7][Stamp()])(np.ones(1)) == 7


def test_without_source_any_name_may_be_a_global():
    number = by_index(eval("lambda: SETTINGS.k"))
    compiled = sg.compile(lambda x: x * number())
    for SETTINGS.k in (1, 2):
        assert compiled(np.ones(1)) == number()


@pytest.mark.parametrize("way", FOLLOWED)
def test_a_store_is_replayed(way):
    number = way(logged)
    traced = sg.minimal_fx_tracer(lambda x: x * number())(np.ones(1))
    for calls in range(3):
        assert len(SETTINGS.log) == calls and traced(np.ones(1)) == 1


def test_it_does_not_run_on_stale_state(xp):
    number = by_index(read_setting)

    def fn(x):
        SETTINGS.k = 2
        return x * number()

    with pytest.raises(sg.UnsupportedError, match=r"__index__ would not see the change to .*\.k"):
        sg.compile(fn)(xp.ones(1))


@pytest.mark.parametrize(
    "read",
    [lambda: random.randrange(3), lambda: np.random.randint(3), lambda: int(time.time()) % 3],
)
def test_a_draw_is_refused(read):
    number, before = by_index(read), random.getstate()
    with pytest.raises(sg.UnsupportedError, match="differs from call to call"):
        sg.compile(lambda x: x * number())(np.ones(1))
    assert random.getstate() == before


def test_a_closure_and_the_contents_of_an_array_are_guarded(xp):
    offset = 0
    number = by_index(lambda: int(SETTINGS.table[0]) + offset)
    compiled = sg.compile(lambda x: x * number())
    for offset, SETTINGS.table[0] in ((0, 1), (1, 1), (1, 2)):  # noqa: B007
        assert compiled(xp.ones(1)).item() == number()


def test_a_profiler_that_is_running_is_left_alone():
    number, profiler = by_index(read_setting), cProfile.Profile()
    compiled, tracer = sg.compile(lambda x: x * number()), sys.gettrace()
    for SETTINGS.k in (1, 2):
        assert profiler.runcall(compiled, np.ones(1)) == number()
    assert sys.gettrace() is tracer


def test_a_cached_function_does_not_run_on_stale_state(xp):
    cached = functools.cache(read_setting)

    def fn(x, name):
        setattr(SETTINGS, name, 2)
        return x * cached()

    with pytest.raises(sg.UnsupportedError, match=r"read_setting is cached.*SETTINGS.*\.k"):
        sg.compile(fn)(xp.ones(1), "k")
    assert cached.cache_info().currsize == 0
    assert sg.compile(fn)(xp.ones(1), "other").item() == 1


class Batch:
    def __init__(self, rows):
        self.rows = rows

    @functools.cache  # noqa: B019
    def total(self):
        return self.rows.sum()


def test_a_cached_method_of_an_argument_keeps_its_first_result(xp):
    compiled = sg.compile(lambda batch: batch.rows + batch.total())
    for batch in (Batch(xp.ones(2)), Batch(xp.ones(2))):
        assert compiled(batch).tolist() == [3, 3]
        batch.rows += 1
        assert compiled(batch).tolist() == [4, 4]


@pytest.mark.parametrize(
    "change",
    [
        lambda batch: operator.iadd(batch.rows, 1),
        lambda batch: setattr(batch, "rows", batch.rows + 1),
    ],
)
def test_a_cached_method_does_not_run_on_a_stale_argument(change, xp):
    with pytest.raises(sg.UnsupportedError, match=r"Batch\.total is cached.*L\['batch'\]"):
        sg.compile(lambda batch: (change(batch), batch.total()))(Batch(xp.ones(2)))


def test_a_cached_method_of_a_new_object_runs_once(xp):
    def fn(x):
        first = (batch := Batch(x + 1)).total()
        batch.rows = x
        return batch.total() - first

    assert sg.compile(fn)(xp.ones(2)).item() == 0


def test_what_a_lazy_import_runs_is_no_part_of_the_trace(tmp_path, monkeypatch):
    (tmp_path / "lazily_imported.py").write_text(
        "import functools, time\nfunctools.reduce(lambda a, b: time.time(), [0, 0])\nZERO = 0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    class Key:
        def __index__(self):
            import lazily_imported

            return lazily_imported.ZERO

    assert sg.compile(lambda x: x * [2][Key()])(np.ones(1)) == 2


def ways_to_read(held):
    def through_a_cell(self):
        return held.k

    def through_a_default(self, given=held):
        return given.k

    def through_a_path(self):
        return operator.attrgetter("a.k")(SimpleNamespace(a=held))

    def through_a_format(self):
        return int("{0.k}".format(held))  # noqa: UP030, UP032

    def through_a_pattern(self):
        match held:
            case SimpleNamespace(k=found):
                return found

    def through_globals(self):
        return globals()["SETTINGS"].k

    def through_an_import(self):
        from own_settings import k

        return k

    return [each for each in locals().values() if each is not held]


@pytest.mark.parametrize("way", range(7))
def test_what_only_it_can_reach_is_guarded(way, monkeypatch):
    held, module = SimpleNamespace(k=1), ModuleType("own_settings")
    monkeypatch.setitem(sys.modules, "own_settings", module)
    position = type("Position", (), {"__index__": ways_to_read(held)[way]})()
    compiled = sg.compile(lambda x: x * len(range(position)))
    for k in (1, 2):
        held.k = module.k = SETTINGS.k = k
        assert compiled(np.ones(1)) == k


class Wrapped:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return self.data


def test_an_array_inside_a_wrapper():
    wrapped = Wrapped(np.ones(1))
    compiled = sg.compile(lambda x: x * np.asarray(wrapped))
    for wrapped.data[0] in (2, 3):
        assert compiled(np.ones(1)) == wrapped.data
    with pytest.raises(sg.UnsupportedError, match="gives NumPy a traced array"):
        sg.compile(lambda x: np.asarray(Wrapped(x)))(np.ones(1))


class Lazy:
    array = None

    def __array__(self, dtype=None, copy=None):
        if self.array is None:
            self.array = np.ones(2)
        return self.array.copy() if copy else self.array[:]


@pytest.mark.parametrize("is_outside", [True, False])
def test_a_write_to_an_array_that_its_object_keeps_is_refused(is_outside):
    outside = Lazy()

    def bump(x, convert):
        lazy = outside if is_outside else Lazy()
        array = convert(lazy)
        array += 1
        return x * array + np.asarray(lazy)

    with pytest.raises(sg.UnsupportedError, match="a write to an array made by code"):
        sg.minimal_fx_tracer(bump)(np.ones(2), np.asarray)
    assert sg.minimal_fx_tracer(bump)(np.ones(2), np.array)(np.ones(2), np.array).tolist() == [3, 3]
