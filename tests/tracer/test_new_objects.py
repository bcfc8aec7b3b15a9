"""Each replay makes its own functions, classes and modules, as each eager call does."""

import abc
import collections
import dataclasses
import enum
import functools
import operator
import types
import typing

import numpy as np
import pytest

import shapeguard as sg


@pytest.fixture(params=["numpy", "torch"])
def xp(request):
    return pytest.importorskip(request.param)


def twice(fn, xp):
    traced = sg.minimal_fx_tracer(fn, dynamic=True)(xp.ones(4))
    return traced(xp.ones(2)), traced(xp.ones(3))


def a_module():
    module = types.ModuleType("made", "its text")
    module.k = 1
    module.k += 1
    return module


def a_function():
    def inner(a: int, b=[1], *, c=2) -> str:  # noqa: B006
        """Its text."""

    inner.k = 2
    return inner


def a_class():
    class Inner:
        """Its text."""

        k = 2

    return Inner


MAKERS = [
    a_module,
    a_function,
    a_class,
    lambda: lambda: 0,
    lambda: functools.partial(a_function(), 1),
    lambda: functools.cache(a_function()),
    lambda: functools.wraps(a_function())(lambda: 0),
    lambda: collections.namedtuple("Pair", "a b"),
    lambda: typing.NamedTuple("Pair", [("a", int)]),
    lambda: dataclasses.make_dataclass("Pair", ["a"]),
    lambda: type("Made", (), {"k": 2}),
    lambda: types.new_class("Made"),
    lambda: eval("lambda: 0", {}),
    lambda: OSError(2, "absent"),
]


@pytest.mark.parametrize("make", MAKERS)
def test_an_attribute_set_on_one_result_is_not_on_the_next(make, xp):
    traced = sg.minimal_fx_tracer(lambda x: [make()] * 2)(xp.ones(1))
    first, again = traced(xp.ones(1))
    first.mark = 1
    second, expected = traced(xp.ones(1))[0], make()
    assert first is again and not hasattr(second, "mark") and type(second) is type(expected)
    for name in (
        "k",
        "__name__",
        "__qualname__",
        "__module__",
        "__doc__",
        "__defaults__",
        "__kwdefaults__",
    ):
        assert getattr(second, name, None) == getattr(expected, name, None)
    assert vars(second).keys() == vars(expected).keys()


def test_closures_get_their_own_cells_and_share_them(xp):
    def fn(x):
        total, log = x * 2, []

        def add(times):
            nonlocal total
            log.append(times)
            total = total + len(x)
            return add(times - 1) if times > 1 else None

        made = [add, lambda: (total, made), log]
        return made

    first, second = twice(fn, xp)
    first[0](2)
    assert first[1]()[0].tolist() == [6, 6] and first[2] == [2, 1] and first[1]()[1] is first
    assert second[1]()[0].tolist() == [2, 2, 2] and second[2] == []


def test_a_closure_keeps_a_cell_from_outside(xp):
    k = 1
    first, _ = twice(lambda x: lambda: k, xp)
    k = 2
    assert first() == 2


def test_what_is_from_outside_stays_itself(xp):
    held = (
        a_function(),
        a_class(),
        a_module(),
        np.sin,
        np.testing.assert_equal,
        functools.cache(abs),
    )
    assert all(a is b for a, b in zip(twice(lambda x: held, xp)[0], held, strict=True))


class Base(abc.ABC):
    def __init_subclass__(cls, k):
        cls.k = k

    @abc.abstractmethod
    def size(self):
        return 1


def test_an_instance_of_a_new_class(xp):
    def fn(x):
        class Sized(Base, k=10):
            scale = staticmethod(lambda: 100)

            def size(self):
                return super().size() + self.rows + self.k + self.scale()

            @property
            def rows(self):
                return len(x)

            @functools.cached_property
            def doubled(self):
                return x * 2

        return {Sized(): Sized}

    first, second = ((*each, *each.values()) for each in twice(fn, xp))
    assert type(first[0]) is first[1] is not second[1] and isinstance(first[0], Base)
    assert (first[0].size(), second[0].size(), first[0].doubled.tolist()) == (113, 114, [2, 2])


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_an_instance_of_a_new_dataclass(options, xp):
    def fn(x):
        @dataclasses.dataclass(**options)
        class Result:
            rows: int
            notes: list = dataclasses.field(default_factory=list)

        return Result(len(x))

    first, second = twice(fn, xp)
    assert type(first) is not type(second) and dataclasses.replace(first, rows=2) == first
    assert dataclasses.asdict(second) == {"rows": 3, "notes": []} and type(first)(2) == first
    assert repr(first) == repr(fn(xp.ones(2)))
    if options.get("frozen"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            first.other = 1


def test_an_instance_of_a_new_named_tuple(xp):
    first, second = twice(lambda x: collections.namedtuple("Pair", "a b")(x, len(x)), xp)
    assert type(first) is not type(second) and second._replace(a=0)._asdict() == {"a": 0, "b": 3}


def test_a_stored_function_is_new_too(xp):
    kept = []
    twice(lambda x: kept.append(lambda: len(x)), xp)
    assert [each() for each in kept] == [2, 3]


def test_a_closure_that_a_first_call_keeps_is_followed_by_the_next(xp):
    state = types.SimpleNamespace(shift=None)

    def fn(x):
        if state.shift is None:
            first, calls = x * 2, 0

            def shift(y):
                nonlocal calls
                calls += 1
                return y + first * calls

            state.shift = shift
        return state.shift(x)

    compiled = sg.compile(fn)
    assert [compiled(xp.ones(1) * k).item() for k in (1, 2, 3, 4)] == [3, 6, 9, 12]


def test_a_closure_holds_what_a_loop_and_a_branch_left(xp):
    def fn(x):
        total = x[0]
        for row in x:
            total = total + row
        sign = 1 if x.sum() > 2 else -1
        return lambda: total.item() * sign

    assert [each() for each in twice(fn, xp)] == [-3, 4]


def test_a_generic_class_and_an_error_of_a_new_class(xp):
    def fn(x):
        class Failure(Exception, typing.Generic[typing.AnyStr]):
            pass

        return Failure(len(x))

    first, second = twice(fn, xp)
    assert second.args == (3,) and type(first) is not type(second) and type(first)[str]


def test_a_compiled_object_is_copied():
    spatial = pytest.importorskip("scipy.spatial")
    first, second = twice(lambda x: spatial.cKDTree([[0.0], [5.0]]), np)
    assert first is not second and second.query([4.0]) == (1, 1)


@pytest.mark.parametrize(
    "make",
    [lambda: enum.Enum("Mode", "A"), lambda: enum.Enum("Mode", "A").A, lambda: vars(a_module())],
)
def test_what_cannot_be_made_again_is_refused(make):
    with pytest.raises(sg.UnsupportedError, match="no replay can make"):
        sg.compile(lambda x: make())(np.ones(1))


def test_an_error_keeps_its_cause_and_its_fields(xp):
    def fn(x):
        try:
            raise OSError(2, f"size {len(x)}", "path") from StopIteration(x * 2)
        except OSError as error:
            return error

    error = sg.compile(fn, dynamic=True)(xp.ones(3))
    assert (type(error), str(error)) == (FileNotFoundError, "[Errno 2] size 3: 'path'")
    assert error.__cause__.value.tolist() == [2, 2, 2]


def test_a_compiled_method_is_bound_anew(xp):
    state = types.SimpleNamespace(log=[])
    traced = sg.minimal_fx_tracer(lambda x: ((x * 2).sum, [1].__iadd__, state.log.append))(
        xp.ones(2)
    )
    for k in (1, 2):
        state.log = []
        total, grow, append = traced(xp.ones(2) * k)
        append(k)
        assert (total(), grow([2]), state.log) == (4 * k, [1, 2], [k])


def test_a_functions_name_has_the_digits_of_a_size(xp):
    def fn(x):
        made = a_function()
        made.__name__ = f"of_{len(x)}"
        return made

    assert sg.compile(fn, dynamic=True)(xp.ones(3)).__name__ == "of_3"


@pytest.mark.parametrize("make", [lambda x: operator.itemgetter(len(x)), lambda x: list[a_class()]])
def test_a_closed_object_that_is_tied_to_the_call_is_refused(make):
    with pytest.raises(sg.UnsupportedError, match="no replay can make"):
        sg.compile(make, dynamic=True)(np.ones(2))


def test_saving_names_the_new_object(tmp_path):
    program = sg.export(lambda x: a_function(), (np.ones(1),))
    with pytest.raises(sg.UnsupportedError, match="each call makes anew"):
        program.save(tmp_path / "program")
