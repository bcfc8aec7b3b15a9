"""Symbolic values among Python's protocols, NumPy and torch."""

import copy
import operator
import pickle

import numpy as np
import pytest

import shapeguard as sg


@pytest.fixture
def env():
    return sg.ShapeEnv()


@pytest.fixture
def n(env):
    return env.create_symbol(6, "n")


def test_a_copy_is_the_value_itself(n):
    assert copy.copy(n) is copy.deepcopy([n])[0] is n
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(n)


def test_the_attributes_of_int(env, n):
    assert [str(n.real), n.imag, str(n.numerator), n.denominator] == ["n", 0, "n", 1]
    assert (str(n.bit_length()), n.is_integer(), env.guards) == ("int.bit_length(n)", True, [])
    assert (n.to_bytes(1, "big"), n.bit_count(), pow(n, 3, 5)) == (b"\x06", 2, 1)
    assert [str(guard) for guard in env.guards] == ["n == 6"]


def test_only_traced_user_code_sees_plain_types(env, n):
    def looks_plain(module):
        names = {"__name__": module, "n": n}
        kinds = "(n, int), (n > 3, bool), (n / 2, float)"
        return eval(f"[isinstance(*pair) for pair in [{kinds}]]", names)

    assert looks_plain("model") == [False] * 3
    env._tracing = True
    assert looks_plain("model") == looks_plain("torchvision") == [True] * 3
    for library in ("shapeguard.tracer", "numpy", "torch.nn"):
        assert looks_plain(library) == [False] * 3
    assert isinstance(n, sg.SymInt)


def test_text_given_to_traced_code_that_was_not_rewritten_has_the_digits(env, n):
    assert str(n - 1) == "n - 1"
    env._tracing = True
    assert (f"{n}", repr(n + 1)) == ("6", "7")
    env._tracing = False
    assert [str(guard) for guard in env.guards] == ["n == 6"]


@pytest.mark.parametrize("scalar", [np.int64(3), np.uint8(3), np.float64(2.5), np.True_])
@pytest.mark.parametrize("op", [operator.add, operator.mul, operator.floordiv, operator.le])
def test_numpy_scalars(env, n, op, scalar):
    assert str(op(n, scalar)) == str(op(n, scalar.item()))
    assert str(op(scalar, n)) == str(op(scalar.item(), n))
    assert env.guards == []
    env._ufunc_handler = lambda ufunc, method, inputs, kwargs: "handled"
    assert op(n, scalar) == op(scalar, n) == op(np.ones(2), n) == op(n, np.ones(2)) == "handled"


def test_outside_a_trace_an_array_specialises(env, n):
    assert (np.arange(2) * n).tolist() == [0, 6]
    assert [str(guard) for guard in env.guards] == ["n == 6"]


def test_complex_arithmetic_goes_to_the_tracer_or_specialises(env, n):
    env._ufunc_handler = lambda function, method, inputs, kwargs: (function, method)
    assert (2j / n, env.guards) == ((operator.truediv, "operator"), [])
    env._ufunc_handler = None
    assert (n * 1j, n == 6 + 0j, len(env.guards)) == (6j, True, 1)


def test_einops_does_not_fix_the_sizes_that_it_would_cache():
    einops = pytest.importorskip("einops")

    def fold(x):
        return einops.rearrange(x, "a (b c) -> (b a) c", c=2)

    other = np.arange(30.0).reshape(5, 6)
    for _ in range(2):
        traced = sg.minimal_fx_tracer(fold, dynamic=True)(np.ones((3, 4)))
        np.testing.assert_array_equal(traced(other), fold(other))


def test_torch_values_go_to_torch():
    pytest.importorskip("torch")
    from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true

    u = ShapeEnv().create_unbacked_symint()
    sg.check_is_size(u)
    sg.check(u < 9, "small")
    assert sg.statically_known_true(sg.sym_sum([sg.sym_max(u, 2, 1), 1]) <= 9)
    assert statically_known_true(u >= 0)
    assert (sg.guard_or_false(u == 1), sg.guard_or_true(u == 1)) == (False, True)
