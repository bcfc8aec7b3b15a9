"""Python's own expressions on sizes and arrays, which no proxy can intercept."""

import importlib.util
import linecache
import math
import operator

import numpy as np
import pytest
from support.numpy.comparing import assert_replays, assert_same, floats, trace

import shapeguard as sg

WEIGHTS = np.ones(3)


def attend(x, causal):
    return x.cumsum() if causal is True else x


def matched(x):
    match len(x) > 3, x.ndim:
        case True, 1:
            return x + 1
    return x


def are_tied(a, b):
    return a is b


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: attend(x, len(x) > 3),
        lambda x: x * ((len(x) > 3) is not False),
        lambda x: x * ((len(x) > 3) is (len(x) < 6)),
        lambda x: x * (len(x) is len(x[::-1] * 2)),
        lambda x: x + 1 if ~(len(x) > 3) else x,
        lambda x: (x * ~(len(x) > 3), ~len(x), ~(x > 0)),
        lambda x: x * (float is type(len(x) / 2)),
        matched,
    ],
)
@pytest.mark.filterwarnings("ignore:Bitwise inversion")
def test_a_comparison_of_sizes_behaves_as_a_bool(fn):
    compiled = sg.compile(fn, dynamic=True)
    for n in (5, 2, 3, 7, 1, 0):
        assert_same(compiled(floats(n)), fn(floats(n)))


def test_in_a_check_a_tilde_means_not():
    traced = trace(lambda x: sg.check(~(len(x) == 3)), floats(5))
    assert traced.check(floats(4)) and not traced.check(floats(3))


@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray])
def test_whether_a_conversion_copied_follows_the_layout(convert):
    def doubled(x):
        y = convert(x)
        y = y.copy() if y is x else y
        y *= 2
        return y, convert(x) is x

    for x in (floats(3, 4), floats(4, 3).T, floats(6, 4)[::2]):
        assert_same(trace(doubled, x)(x), doubled(x))


@pytest.mark.parametrize(
    ("fn", "argument"),
    [
        (lambda x: np.require(x, requirements="C") is x, floats(3)),
        (lambda x: np.atleast_1d(x, x)[0] is x, floats(3)),
    ],
)
def test_an_identity_that_the_trace_missed_stops_the_replay(fn, argument):
    assert fn(argument)
    with pytest.raises(sg.RuntimeAssertError, match="relies on a value being False"):
        trace(fn, floats(3))(argument)


def test_identity_in_a_helper_is_guarded():
    traced = trace(lambda a, b: a * are_tied(a, b), floats(3), floats(3))
    assert traced.check(floats(3), floats(3)) and not traced.check(*[floats(3)] * 2)


def test_a_range_as_an_index_fixes_no_size():
    def cross_entropy(scores, labels):
        n = len(labels)
        loss = -scores[range(n), labels].sum()
        scores[list(range(n)), labels] -= 1
        return loss, scores[range(n - 1, 0, -2)], {range(2): 1}[range(2)]

    calls = [(floats(n, 3), np.arange(n) % 3) for n in (5, 2, 8)]
    assert_replays(cross_entropy, *calls)


def test_a_range_as_a_key_is_a_range():
    traced = trace(lambda x: x * {range(4): 2}[range(len(x))], floats(4))
    assert_same(traced(floats(4)), floats(4) * 2)
    assert not traced.check(floats(5))


def test_int_of_a_rounded_size_fixes_no_size():
    def parts(x):
        n = len(x)
        return x[: int(round(n * 0.7))], x[int(math.ceil(n / 3)) :], x[int(n // 2)]  # noqa: RUF046

    assert_replays(parts, floats(5), floats(9), floats(2))


def test_printing_needs_no_value(capsys):
    def step(x):
        loss = x.sum()
        print("%3d rows, 5%% of %.3f" % (len(x), loss))  # noqa: UP031
        print(f"{len(x):4d} {loss.item():.3f} {0.5:.2f}", "{:d}".format(len(x)))  # noqa: UP032
        return loss

    traced = trace(step, floats(5))
    assert capsys.readouterr().out == "s0 rows, 5% of <traced float64[]>\ns0 f0 0.50 s0\n"
    assert_same(traced(floats(7)), floats(7).sum())


def test_source_that_has_changed_is_not_used(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def fn(x):\n    return ~(x > 0) + x\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    for edit in ("def fn(x):\n    return ~(x > 0) - x\n", "return x\n\n", "def (", ""):
        path.write_text(edit)
        linecache.checkcache(str(path))
        assert_replays(module.fn, floats(4))
        module.fn.__code__ = module.fn.__code__.replace(co_qualname=edit)


def key_of(x):
    return f"{len(x)}"


def gain_for(key):
    return 2 if key == "4" else 1


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * (key_of(x) == "4"),
        lambda x: x * gain_for(str(len(x))),
        lambda x: x * gain_for(key=str(len(x))),
        lambda x: x * str(len(x)).endswith("4"),
        lambda x: x * (str(len(x)).zfill(3)[-1] == "4"),
        lambda x: x * sum(ord(digit) for digit in str(len(x))),
    ],
)
def test_text_of_a_size_is_followed_to_where_it_is_read(fn):
    assert not assert_replays(fn, floats(4)).check(floats(5))


def test_the_data_may_decide_the_class_of_a_result():
    assert_replays(lambda x: 2 * max(x.sum(), 0.0), np.ones(3), -np.ones(4))


@pytest.mark.parametrize(
    "use",
    [
        lambda number, x: number * x.astype("f4"),
        lambda number, x: number.dtype,
        lambda number, x: np.bitwise_and(max(x.argmax(), 0.5), 1),
        lambda number, x: np.array([number + k for k in range(30)]),
        lambda number, x: isinstance(number, np.floating),
        lambda number, x: type(number),
    ],
)
def test_what_tells_the_two_classes_apart_is_refused(use):
    with pytest.raises(sg.DataDependentError):
        trace(lambda x: use(max(x.sum(), 0.0), x), floats(3))


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("size", [1, 4])
def test_flat_compares_each_element(name, size):
    def f(x):
        return getattr(operator, name)(x.flat, 2.0)

    x = np.arange(size, dtype=float).reshape(1, size)
    assert_same(trace(f, x)(x + 1), f(x + 1))
