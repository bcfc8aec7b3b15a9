"""The free functions, on plain, symbolic and wrapped values, and their errors."""

import numpy as np
import pytest

import shapeguard as sg


@pytest.fixture
def env():
    return sg.ShapeEnv()


def message_of(error, function, *args):
    with pytest.raises(error) as caught:
        function(*args)
    return [line.strip() for line in str(caught.value).splitlines()]


USER_LINE = f"at {__file__}:{message_of.__code__.co_firstlineno + 2}: function(*args)"


def test_plain_values():
    assert sg.check(np.True_) is sg.check(np.ones(1)) is sg.check_is_size(np.int64(0)) is None
    assert [sg.sym_min(3, 2**200, np.int8(4)), sg.sym_max([3, 9]), sg.sym_sum(range(4))] == [
        3,
        9,
        6,
    ]
    assert repr(sg.sym_max(3, 2.0)) == "3.0"
    assert [sg.sym_not(0), sg.sym_ite(np.False_, "a", "b")] == [True, "b"]
    for ask in (sg.statically_known_true, sg.guard_or_false, sg.guard_or_true):
        assert [ask(True), ask(False), ask(np.True_)] == [True, False, True]


def test_questions_about_an_unbacked_size(env):
    u = env.create_unbacked_symint()
    assert [sg.guard_or_false(u == 1), sg.guard_or_true(u == 1)] == [False, True]
    with pytest.raises(sg.DataDependentError):
        sg.guard_size_oblivious(u == 1)
    sg.check_is_size(u)
    assert [sg.guard_size_oblivious(cond) for cond in (u == 1, u != 0, u > 1)] == [0, 1, 1]
    assert not sg.statically_known_true(u != 1)
    assert [str(record) for record in env._records] == ["u0 >= 0"]


def test_only_a_proof_adds_no_guard(env):
    n = env.create_symbol(8, "n")
    assert not sg.statically_known_true(n > 4)
    assert env.guards == []
    assert [sg.guard_or_false(n > 4), sg.guard_or_true(n > 9)] == [True, False]
    assert [str(guard) for guard in env.guards] == ["n >= 5", "n <= 9"]


def test_symbolic_functions_add_no_guard(env):
    n, u = env.create_symbol(8, "n"), env.create_unbacked_symint("u")
    values = [sg.sym_min(n, u, np.int64(4)), sg.sym_sum([n, u, True]), sg.sym_not(u)]
    values += [sg.sym_ite(u > n, u, 1), sg.sym_max(n, 0.5)]
    expected = ["min(n, u, 4)", "n + u + 1", "u == 0", "u if n < u else 1", "max(float(n), 0.5)"]
    assert [str(value) for value in values] == expected
    assert env._records == []


class Node:
    def __init__(self, value):
        self.value = value

    def __shapeguard_value__(self):
        return self.value

    def __shapeguard_wrap__(self, result):
        return Wrapper(result)


class Wrapper:
    def __init__(self, value):
        self.node = Node(value)


@pytest.mark.parametrize("wrap", [Node, Wrapper])
def test_wrappers_are_opened_and_put_back(env, wrap):
    u = env.create_unbacked_symint("u")
    assert str(sg.sym_max(3, wrap(u)).node.value) == "max(u, 3)"
    sg.check_is_size(wrap(u))
    sg.check(wrap(u < 9))
    assert env.bounds(wrap(u)) == (0, 8)
    assert sg.guard_or_true(wrap(u == 3))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("sg.sym_min()", "needs at least one argument"),
        ("sg.sym_max(n, 'a')", "sym_max() takes numbers, not str"),
        ("sg.sym_sum([n, None])", "sym_sum() takes numbers, not NoneType"),
        ("sg.sym_ite(n > 3, 1, 2.0)", "cannot choose between a float and an int"),
        ("sg.check(True, 5)", "message must be a str or a callable, not int"),
        ("sg.check_is_size(2.0)", "takes an integer, not a float"),
        ("n & 1.5", "needs an integer, not a float"),
        ("n + 'a'", "unsupported operand"),
    ],
)
def test_bad_operands(env, source, message):
    names = {"sg": sg, "n": env.create_symbol(8)}
    assert message in message_of(TypeError, eval, source, names)[0]


def test_the_message_of_a_data_dependent_branch(env):
    rows, kept = env.create_symbol(8, "rows"), env.create_unbacked_symint("kept", min=0)
    assert message_of(sg.DataDependentError, bool, kept < rows) == [
        "cannot decide whether kept < rows: it depends on data",
        "rows = 8",
        "kept is unbacked: at least 0",
        USER_LINE,
        "If it is the same for every input, say which way first: "
        "sg.check(kept < rows) or sg.check(rows <= kept).",
        "If either branch is right, use sg.guard_or_false or sg.guard_or_true.",
    ]


def test_a_suggested_check_can_be_pasted(env):
    u = env.create_unbacked_symint("u")
    cond = (u < 0) | (u > 9)
    advice = message_of(sg.DataDependentError, bool, cond)[-2]
    eval(advice[advice.index("sg.check") : advice.index(" or sg.check")], {"sg": sg, "u": u})
    assert cond


def test_no_check_is_suggested_where_none_would_help(env):
    lines = message_of(sg.DataDependentError, int, env.create_unbacked_symint("u", min=0, max=9))
    assert lines[:3] == [
        "cannot make a plain number of u: it depends on data",
        "u is unbacked: from 0 to 9",
        USER_LINE,
    ]
    assert "check" not in lines[3]


def test_the_message_of_a_false_check(env):
    n = env.create_symbol(6, "n")
    assert message_of(sg.RuntimeAssertError, sg.check, n % 4 == 0, lambda: "whole blocks") == [
        "check failed: whole blocks",
        "n % 4 == 0 is false",
        "n = 6",
        USER_LINE,
    ]
    assert message_of(sg.RuntimeAssertError, sg.check, False) == ["check failed", USER_LINE]
    assert message_of(sg.RuntimeAssertError, sg.check_is_size, -1)[0].endswith("-1 is not a size")


def test_a_message_about_many_symbols_fits_on_a_screen(env):
    total = sum(env.create_unbacked_symint() for _ in range(500))
    lines = message_of(sg.DataDependentError, bool, total > 0)
    assert len(lines) < 15
    assert sum(map(len, lines)) < 1600
