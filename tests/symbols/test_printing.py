"""Expressions print, and come apart, as a person would write them."""

import pytest

import shapeguard as sg
from shapeguard import _C

WRITTEN_FORMS = [
    *("a + b - c + 1", "a - b - c", "5 - a", "-a - 1", "-2*a", "2*a*b**2", "a*(b//2)"),
    *("a % 8", "(a + 3) % 8", "(-a) % 8", "a % b", "(a//2) % 3", "2*(a % 4) + 1", "c*(a % b)"),
    *("(a*b) % c", "(b + a % 8) % 3", "a % 3 + a % 2", "a % (b + 1)"),
    *("(a - 1)//2", "a//2 + 1", "(a*b)//c", "8*((a + 7)//8)"),
    *("min(a, 512)", "max(a - 3, 0)", "min(a, b, c)", "max(min(a, b), 4)", "c - min(a, b)"),
    *("c*min(a, b)", "abs(a - b)"),
    *("a == 2*b", "a*b == c", "a != 3", "a >= 4", "a <= 512", "a < b", "a + 2 <= b", "a % 8 == 0"),
    *("a/b", "a**-0.5", "0.1*a + b", "a/(b*c)", "2**a", "a << b", "a ^ (b + 1)", "-(a/b)"),
]


@pytest.fixture
def names():
    env = sg.ShapeEnv()
    return {name: env.create_symbol(5, name) for name in "abc"} | {
        "min": sg.sym_min,
        "max": sg.sym_max,
    }


@pytest.mark.parametrize("source", WRITTEN_FORMS)
def test_prints_as_written(source, names):
    assert str(eval(source, names)) == source


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("a + -a % 8", "8*((a + 7)//8)"),
        ("-(-a//8)", "(a + 7)//8"),
        ("(((a - 1)//2 + 1 - 1)//2 + 1 - 1)//2 + 1", "(a + 7)//8"),
        ("(a*b*c)//(b*c)", "a"),
        ("2*b == a", "a == 2*b"),
        ("2*a > 7", "a >= 4"),
        ("~((a == 2) & (b < c))", "a != 2 or c <= b"),
        ("(a > 2) + 1", "(1 if a >= 3 else 0) + 1"),
        ("~(a/2 < 1.5)", "not (a/2 < 1.5)"),
        ("(a/2).__ceil__()", "__import__('math').ceil(a/2)"),
    ],
)
def test_prints_in_normal_form(source, text, names):
    assert str(eval(source, names)) == text


def test_a_number_prints_simplified_by_the_facts_of_the_moment(names):
    a, b = names["a"], names["b"]
    clamped, cond = sg.sym_min(a, 512), a <= 512
    env = _C.env_of(a)
    env.push()
    sg.check(cond)
    assert (str(clamped), str(cond), int(b), repr(a * b)) == ("a", "a <= 512", 5, "5*a")
    assert (
        eval("str(clamped)", {"__name__": "shapeguard.graph", "clamped": clamped}) == "min(a, 512)"
    )
    env.pop()
    assert str(clamped) == "min(a, 512)"


def rebuild(value):
    if type(value) in (int, bool, float) or _C.structure(value)[0] == "symbol":
        return value
    op, *operands = _C.structure(value)
    return _C.build(op, *map(rebuild, operands))


@pytest.mark.parametrize("source", WRITTEN_FORMS)
def test_build_undoes_structure(source, names):
    value = eval(source, names)
    assert _C.key(rebuild(value)) == _C.key(value)


def test_structure_of_a_remainder(names):
    op, dividend, divisor = _C.structure(names["a"] % 8)
    assert (op, _C.structure(dividend), divisor) == ("mod", ("symbol", "a"), 8)


def test_a_name_is_printed_as_given():
    name = "größe['%s'] {0}"
    assert str(sg.ShapeEnv().create_symbol(3, name) + 1) == f"{name} + 1"


def test_evaluate_moves_a_value_to_another_environment_and_records_nothing(names):
    other = sg.ShapeEnv()
    u = other.create_unbacked_symint("u")
    moved = _C.evaluate(names["a"] // names["b"] + names["c"], {"a": 2 * u, "b": u * u + 1, "c": 3})
    assert str(moved) == "(2*u)//(u**2 + 1) + 3"
    assert _C.env_of(moved) is other
    assert other._records == []


def test_evaluate_needs_an_integer_for_each_symbol(names):
    with pytest.raises(KeyError, match="b"):
        _C.evaluate(names["a"] + names["b"], {"a": 1})
    with pytest.raises(TypeError, match="'a' stands for an integer"):
        _C.evaluate(names["a"], {"a": 1.5})


def test_free_symbols_come_in_order_of_creation(names):
    value = sg.sym_max(names["c"] // 2, names["a"])
    assert [str(symbol) for symbol in _C.free_symbols(value)] == ["a", "c"]
