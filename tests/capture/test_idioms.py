"""A line means the same over both libraries, however it is spelled and wherever it stands."""

import builtins
import functools
import linecache
import math
import numbers
import operator
from math import ceil as round_up

import numpy as np
import pytest

import shapeguard as sg

length_of = len


def pytest_rewrote_this(x):
    assert isinstance(x.shape[0], int) and len(x) > 0, f"{x.shape} is empty"
    return int(x.shape[0])


def by_pattern(x):
    match x.shape:
        case (int(rows), _):
            return rows


class Sized:
    def __init__(self, array):
        self.array = array

    def __len__(self):
        return len(self.array)


SYMBOLIC = {
    "len": lambda x: len(x),
    "len by another name": lambda x: length_of(x),
    "len from its module": lambda x: builtins.len(x),
    "len as a callback": lambda x: sum(map(len, [x, x])),
    "len in a partial": lambda x: functools.partial(len, x)(),
    "len of an object": lambda x: len(Sized(x)),
    "int": lambda x: int(x.shape[0]),
    "int of a quotient": lambda x: int(len(x) / 2),
    "int of np.ceil": lambda x: int(np.ceil(len(x) / 3)),
    "float": lambda x: float(len(x)),
    "math.ceil": lambda x: math.ceil(len(x) / 3),
    "an imported ceil": lambda x: round_up(len(x) / 3),
    "math.sqrt": lambda x: math.sqrt(len(x)),
    "math.prod": lambda x: math.prod(x.shape),
    "np.prod": lambda x: int(np.prod(x.shape)),
    "reduce": lambda x: functools.reduce(operator.mul, x.shape),
    "min": lambda x: min(len(x), 6),
    "max of a list": lambda x: max([len(x), 6]),
    "round": lambda x: round(len(x) / 4),
    "divmod": lambda x: divmod(len(x), 3)[1],
    "isinstance": lambda x: len(x) if isinstance(len(x), int) else 0,
    "an abstract class": lambda x: len(x) if isinstance(len(x), numbers.Integral) else 0,
    "type": lambda x: len(x) if type(x.shape[0]) is int else 0,
    "len of a range": lambda x: len(range(len(x))),
    "a NumPy scalar": lambda x: np.float64(0.5) * len(x),
    "an assert in a test module": pytest_rewrote_this,
}
GUARDED = {
    "match": by_pattern,
    "a key": lambda x: {5: 2}.get(len(x), 3),
    "text": lambda x: len(f"{len(x)}"),
    "is": lambda x: (len(x) > 6) is True,
    "an inverted comparison": lambda x: ~(len(x) > 6),
    "a repeated list": lambda x: len([0] * len(x)),
    "in": lambda x: len(x) in (5, 11),
    "sorted": lambda x: sorted([len(x), 6])[0],
    "bit_length": lambda x: len(x).bit_length(),
}


def assert_like_eager(program, idiom, xp):
    for rows in (5, 7, 11, 2):
        found, expected = program(xp.ones((rows, 3))), idiom(xp.ones((rows, 3)))
        assert (type(found), found) == (type(expected), expected)


@pytest.mark.parametrize("name", SYMBOLIC)
def test_one_graph_serves_every_size(name, xp):
    traced = sg.minimal_fx_tracer(SYMBOLIC[name], dynamic=True)(xp.ones((5, 3)))
    assert_like_eager(traced, SYMBOLIC[name], xp)


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
@pytest.mark.parametrize("name", GUARDED)
def test_what_needs_the_value_is_guarded(name, xp):
    assert_like_eager(sg.compile(GUARDED[name], dynamic=True), GUARDED[name], xp)


@pytest.mark.parametrize("has_source", [True, False])
def test_a_notebook_cell_and_a_prompt(has_source, xp, monkeypatch):
    cell, namespace = "scale = 2\ndef f(x):\n    return int(len(x) / 2) * scale\n", {}
    if has_source:
        monkeypatch.setitem(linecache.cache, "<cell>", (1, None, cell.splitlines(True), "<cell>"))
    exec(compile(cell, "<cell>", "exec"), namespace)
    traced = sg.minimal_fx_tracer(namespace["f"], dynamic=True)(xp.ones((5, 3)))
    assert_like_eager(traced, namespace["f"], xp)
    namespace["scale"] = 3
    assert "G['scale']" in traced.check_verbose(xp.ones((5, 3)))


def test_a_helper_in_a_library():
    torch, utils = pytest.importorskip("torch"), pytest.importorskip("transformers.utils")

    def half(x):
        return utils.torch_int(len(x) / 2)

    assert_like_eager(sg.minimal_fx_tracer(half, dynamic=True)(torch.ones(5, 3)), half, torch)


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
@pytest.mark.parametrize(
    "line", ["(len(x) > 6) is True", "~(6 < x.shape[0])", "eval('(len(x) > 6) is True')"]
)
def test_a_comparison_without_source_is_a_bool(line, xp):
    idiom = eval(f"lambda x: {line}")
    assert_like_eager(sg.compile(idiom, dynamic=True), idiom, xp)


def test_without_source_a_comparison_of_data_is_right_or_refused(xp):
    inverted = eval("lambda x: ~(int(x.sum()) > 6)")
    assert [sg.compile(inverted)(xp.ones(n)) for n in (2, 7)] == [-1, -2]
    with pytest.raises(sg.DataDependentError):
        sg.compile(eval("lambda x: (int(x.sum()) > 6) is True"))(xp.ones(7))


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
def test_a_tilde_means_not_by_the_function_that_gets_it_and_not_by_its_name(xp):
    check, require = abs, sg.check

    def fn(x):
        require(~(len(x) == 3))
        return check(~(len(x) > 4))

    traced = sg.minimal_fx_tracer(fn, dynamic=True)(xp.ones(5))
    assert [traced(xp.ones(n)) for n in (2, 6)] == [1, 2] and not traced.check(xp.ones(3))


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
def test_a_tilde_means_what_it_does_in_eager_to_a_function_that_gives_a_value(xp):
    def fn(x):
        is_long = len(x) > 6
        asked = sg.guard_or_false(~is_long), sg.statically_known_true(~is_long)
        return *asked, sg.sym_ite(~is_long, 1, 2), sg.sym_not(~is_long)

    assert_like_eager(sg.compile(fn, dynamic=True), fn, xp)
