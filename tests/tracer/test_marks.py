import gc

import numpy as np
import pytest

import shapeguard as sg
from shapeguard import marks


def trace(fn, *args, **settings):
    return sg.minimal_fx_tracer(fn, **settings)(*args)


def double(x):
    return x * 2


def branch_at_12(x):
    return x * 3 if x.shape[0] < 12 else x - 1


def accepted(traced, sizes=range(16)):
    return [n for n in sizes if traced.check(np.ones(n))]


ALL_MARKS = [
    sg.mark_dynamic,
    sg.maybe_mark_dynamic,
    sg.mark_unbacked,
    sg.mark_oblivious,
    sg.mark_static,
]


@pytest.mark.parametrize("mark", ALL_MARKS)
def test_a_mark_returns_its_array_and_dies_with_it(mark):
    x = np.ones((3, 4))
    assert mark(x, [0, -1]) is x
    assert set(marks.marks_of(x)) == {0, 1}
    assert not marks.marks_of(x[:]) and not marks.marks_of(x.copy())
    address = id(x)
    del x
    gc.collect()
    assert address not in marks._marks


@pytest.mark.parametrize("mark", ALL_MARKS)
@pytest.mark.parametrize(
    ("dim", "error"), [([0, 2], IndexError), (-3, IndexError), ("0", TypeError), (0.0, TypeError)]
)
def test_a_bad_axis_marks_nothing(mark, dim, error):
    x = np.ones((3, 4))
    with pytest.raises(error, match="dim"):
        mark(x, dim)
    assert not marks.marks_of(x)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"min": 5, "max": 4}, "min=5 is above max=4"),
        ({"min": -1}, "must not be negative"),
        ({"min": 4}, "size 3, which is below min=4"),
        ({"max": 2}, "size 3, which is above max=2"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        sg.mark_dynamic(np.ones(3), 0, **bounds)


def test_only_arrays_take_marks():
    with pytest.raises(TypeError, match="not list"):
        sg.mark_dynamic([1, 2], 0)


@pytest.mark.parametrize(
    ("mark", "size", "bounds", "sizes"),
    [
        (sg.mark_dynamic, 4, {}, range(2, 16)),
        (sg.mark_dynamic, 1, {}, [1]),
        (sg.mark_dynamic, 0, {}, [0]),
        (sg.mark_dynamic, 1, {"min": 1}, range(1, 16)),
        (sg.mark_dynamic, 4, {"min": 0, "max": 8}, range(9)),
        (sg.maybe_mark_dynamic, 4, {}, range(2, 16)),
        (sg.mark_unbacked, 1, {}, range(16)),
        (sg.mark_unbacked, 4, {"min": 3, "max": 5, "hint_override": 4}, [3, 4, 5]),
        (sg.mark_oblivious, 1, {}, range(16)),
        (sg.mark_oblivious, 4, {"min": 1, "max": 5}, range(1, 6)),
        (sg.mark_static, 4, {}, [4]),
    ],
)
def test_the_sizes_that_one_trace_serves(mark, size, bounds, sizes):
    traced = trace(double, mark(np.ones(size), 0, **bounds))
    assert accepted(traced) == list(sizes)
    for n in sizes:
        np.testing.assert_array_equal(traced(np.arange(n, dtype=float)), np.arange(n) * 2.0)


def test_mark_static_wins_over_dynamic():
    traced = trace(double, sg.mark_static(np.ones((3, 4)), 1), dynamic=True)
    assert traced.check(np.ones((9, 4))) and not traced.check(np.ones((9, 5)))


def test_marked_axes_of_equal_size_get_separate_symbols():
    traced = trace(double, sg.mark_dynamic(np.ones((4, 4)), [0, 1]))
    assert traced.check(np.ones((3, 5)))
    assert not trace(double, np.ones((4, 4)), dynamic=True).check(np.ones((3, 5)))


def test_a_branch_guards_a_dynamic_axis():
    assert accepted(trace(branch_at_12, sg.mark_dynamic(np.ones(4), 0))) == list(range(2, 12))
    assert accepted(trace(branch_at_12, sg.mark_oblivious(np.ones(1), 0))) == list(range(12))


@pytest.mark.parametrize("fn", [lambda x: x * hash(x.shape[0]), lambda x: x + np.ones(4)])
def test_fixing_a_dynamic_axis_is_a_violation(fn):
    with pytest.raises(
        sg.ConstraintViolationError, match=r"axis 0 of L\['x'\].*fixes it at 4"
    ) as e:
        trace(fn, sg.mark_dynamic(np.ones(4), 0))
    assert e.value.counterexample == {"s0": 2}
    assert "test_marks.py" in str(e.value)
    assert accepted(trace(fn, sg.maybe_mark_dynamic(np.ones(4), 0))) == [4]


@pytest.mark.parametrize(
    ("fn", "smallest"), [(branch_at_12, 12), (lambda x: x if x.shape[0] != 7 else -x, 7)]
)
def test_a_branch_may_not_cut_a_declared_range(fn, smallest):
    with pytest.raises(sg.ConstraintViolationError, match=r"only part of 2\.\.64") as e:
        trace(fn, sg.mark_dynamic(np.ones(4), 0, min=2, max=64))
    assert e.value.counterexample == {"s0": smallest}
    assert accepted(trace(fn, sg.mark_dynamic(np.ones(4), 0, min=2, max=6))) == [2, 3, 4, 5, 6]


def test_a_check_may_narrow_a_declared_range():
    def fn(x):
        sg.check(x.shape[0] % 2 == 0)
        return x

    assert accepted(trace(fn, sg.mark_dynamic(np.ones(4), 0, max=8))) == [2, 4, 6, 8]


def test_a_branch_on_an_unbacked_axis_needs_a_proof():
    with pytest.raises(sg.DataDependentError, match=r"u0 is L\['x'\]\.shape\[0\]"):
        trace(branch_at_12, sg.mark_unbacked(np.ones(4), 0, hint_override=4))
    assert accepted(trace(branch_at_12, sg.mark_unbacked(np.ones(4), 0, max=9))) == list(range(10))


def test_an_oblivious_axis_refuses_a_branch_that_tells_1_from_2():
    with pytest.raises(sg.DataDependentError):
        trace(lambda x: x if x.shape[0] == 1 else -x, sg.mark_oblivious(np.ones(1), 0))


def test_shape_id_shares_a_symbol():
    def fn(a, b):
        return a + b if a.shape[0] == b.shape[0] else a

    a, b = (sg.mark_unbacked(np.ones(3), 0, shape_id="batch") for _ in range(2))
    traced = trace(fn, a, b)
    assert traced(np.ones(1), np.ones(1)) == [2]
    assert not traced.check(np.ones(2), np.ones(3))
    with pytest.raises(ValueError, match="share shape_id='batch', but have sizes 3 and 4"):
        trace(fn, a, sg.mark_unbacked(np.ones(4), 0, shape_id="batch"))
