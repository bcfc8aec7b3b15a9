import copy
import dataclasses
import gc
import inspect
import pickle
import threading
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapeguard as sg
from shapeguard.cache import fresh_caches


def double(x):
    """Twice x."""
    return x * 2


def threshold(x):
    return x * 3 if x.shape[0] < 12 else x - 1


@sg.compile
def decorated(x):
    return x + 1


def call_at(compiled, *shapes):
    """Calls it at each shape, compares with the original, and gives the number of traces."""
    for shape in shapes:
        x = np.random.default_rng(0).normal(size=shape)
        assert_array_equal(compiled(x), compiled.__wrapped__(x), strict=True)
    return len(compiled.traces)


def test_an_axis_becomes_symbolic_once_it_has_changed():
    f = sg.compile(double)
    assert call_at(f, (4, 3), (4, 3)) == 1
    assert sg.produce_guards(f.traces[0]) == []
    assert call_at(f, (5, 3), (9, 3), (2, 3), (4, 3)) == 2
    assert f.traces[1].output_shapes[0][1] == 3
    assert call_at(f, (5, 6), (7, 2)) == 3


def test_axes_of_equal_size_get_separate_symbols():
    assert call_at(sg.compile(double), (3, 3), (4, 4), (5, 6)) == 2
    assert call_at(sg.compile(double, dynamic=True), (4, 4), (5, 6)) == 1


def test_dynamic_false_stays_static():
    assert call_at(sg.compile(double, dynamic=False), 3, 4, 5, 4) == 3


@pytest.mark.parametrize(("mark_as", "traces"), [("dynamic", 4), ("oblivious", 2)])
def test_sizes_0_and_1(mark_as, traces):
    f = sg.compile(threshold, automatic_dynamic_shapes_mark_as=mark_as)
    assert call_at(f, 4, 3, 2, 1, 0) == traces
    assert call_at(f, 12, 30) == traces + 1


def test_unbacked_serves_every_size_but_takes_no_branch():
    options = {"automatic_dynamic_shapes_mark_as": "unbacked"}
    assert call_at(sg.compile(double, **options), 4, 3, 1, 0, 50) == 2
    with pytest.raises(sg.DataDependentError):
        call_at(sg.compile(threshold, **options), 4, 3)


def test_oblivious_refuses_a_branch_that_tells_1_from_2():
    f = sg.compile(
        lambda x: x if x.shape[0] == 1 else x - 1, automatic_dynamic_shapes_mark_as="oblivious"
    )
    assert call_at(f, 4, 3, 2) == 2
    with pytest.raises(sg.DataDependentError, match="oblivious"):
        f(np.ones(1))


def test_an_int_becomes_symbolic_once_it_has_changed():
    f = sg.compile(lambda x, n: x[:2] * n + np.arange(abs(n)).sum())
    x = np.arange(4)
    for n in (3, 3, 4, 9, -2, 1, 0):
        assert_array_equal(f(x, n), f.__wrapped__(x, n), strict=True)
    assert len(f.traces) == 2


def test_a_float_that_changes_becomes_a_graph_input():
    f = sg.compile(lambda w, g, lr: w - lr * g)
    w, g = np.ones(3, "f4"), np.arange(3, dtype="f4")
    for lr in (0.1, 0.05, 0.025, 1e-9):
        assert_array_equal(f(w, g, lr), w - lr * g, strict=True)
    inputs = [sum(node.op == "placeholder" for node in each.graph) for each in f.traces]
    assert inputs == [2, 3]


def test_a_symbolic_number_still_has_its_type():
    f = sg.compile(lambda x, k: x * k if isinstance(k, int) else x + k)
    for k in (2, 3, 4, 2.5, 3.5, True, 2**130, 2**131):
        assert_array_equal(f(np.ones(2), k), f.__wrapped__(np.ones(2), k))


def test_a_function_that_cannot_take_symbols_stays_static():
    f = sg.compile(lambda x: (x + 1, f"{x.shape[0]} rows"))
    assert [f(np.ones(n))[1] for n in (3, 4, 5)] == ["3 rows", "4 rows", "5 rows"]
    assert "the function needs" in f.explain()


def test_a_marked_axis_stays_dynamic_in_later_traces():
    f = sg.compile(double, dynamic=False)
    f(sg.mark_dynamic(np.ones(4, "f4"), 0, max=6))
    assert call_at(f, 4, 5, 6) == 2
    assert call_at(f, 20, 30) == 3


def test_a_mark_on_a_call_that_hits_is_remembered():
    f = sg.compile(lambda x: x * 2, dynamic=False)
    f(np.ones(4))
    marked = sg.mark_unbacked(np.ones(4), 0)
    f(np.ones(4))
    f(marked)
    assert len(f.traces) == len(f._entries) == 1
    for length in (5, 1, 0, 9):
        assert f(np.ones(length)).tolist() == [2] * length
    assert len(f.traces) == 2


def test_a_mark_meant_for_another_function_slows_only_a_few_calls():
    f = sg.compile(lambda x: x * 2, dynamic=False)
    for _ in range(20):
        f(np.ones(4))
        sg.mark_dynamic(np.ones(4), 0)
    assert len(f._entries) == 1
    f(np.ones(5)), f(np.ones(6))
    assert len(f.traces) == 3


def test_a_static_mark_beats_the_history():
    f = sg.compile(double)
    for n in (3, 4, 5):
        f(sg.mark_static(np.ones(n)))
    assert len(f.traces) == 3


def test_a_shape_id_is_remembered_only_while_the_sizes_agree():
    f = sg.compile(lambda a, b: a.sum() + b.sum())
    f(*(sg.mark_unbacked(np.ones(3), 0, shape_id="n") for _ in range(2)))
    assert [f(np.ones(2), np.ones(5)), f(np.ones(1), np.ones(0))] == [7, 1]
    assert len(f.traces) == 2


def test_nested_arguments_keywords_and_defaults():
    @dataclasses.dataclass
    class Batch:
        rows: list

    @sg.compile()
    def f(batch, *more, scale=2, **named):
        return {"sum": batch.rows[0] * scale + sum(more) + named["bias"]}

    x = np.arange(3.0)
    assert_array_equal(f(Batch([x]), x + 1, bias=x + 2)["sum"], 4 * x + 3)
    assert_array_equal(f(Batch([-x]), x + 0, bias=x + 2, scale=2)["sum"], np.full(3, 2))
    assert len(f.traces) == 1
    assert_array_equal(f(batch=Batch([x]), bias=x + 0)["sum"], 3 * x)
    with pytest.raises(TypeError, match="missing a required argument: 'batch'"):
        f()


def test_methods_read_their_own_instance():
    class Layer:
        def __init__(self, weight):
            self.weight = weight

        @sg.compile
        def apply(self, x):
            return x * self.weight

    x = np.ones(2)
    assert [Layer(np.full(2, k)).apply(x)[0] for k in (2.0, 3.0)] == [2, 3]
    assert len(Layer.apply.traces) == 1
    Layer.bound = sg.compile(Layer(np.full(2, 5.0)).apply)
    assert Layer(None).bound(x)[0] == 5


def test_reasons_and_explanations():
    reasons = []
    f = sg.compile(threshold, on_guard_failure=reasons.append)
    call_at(f, 4, 3, 5, 20, 1)
    f(np.ones(4, "f4"))
    assert reasons[0] == "tensor 'L['x']' size mismatch at index 0. expected 4, actual 3"
    assert "L['x'].shape[0] <= 11" in reasons[1]
    assert "x * 3 if x.shape[0] < 12" in reasons[1]
    assert len(reasons) == 4
    _, *parts = f.explain().split("trace ")
    assert (
        parts[0]
        == f"2: {reasons[0]}\n  avoid it with sg.mark_dynamic(x, 0) before the first call\n"
    )
    assert "no mark avoids it" in parts[1]
    assert "sg.mark_oblivious(x, 0)" in parts[2]
    assert "dtype mismatch. expected float64, actual float32" in parts[3]


def repeated(x, count):
    return [x[i] for i in range(len(x))] * count


@pytest.mark.parametrize(
    "fn, calls, options, advice",
    [
        (repeated, [(np.ones(2), 2), (np.ones(3), 2)], {}, "no mark avoids it: the function needs"),
        (repeated, [(np.ones(2), 2), (np.ones(2), 3)], {}, "no mark avoids it: the function needs"),
        (lambda x, n: x[:n], [(np.ones(4), np.int64(n)) for n in (2, 3)], {}, "a Python int"),
        (
            np.outer,
            [(np.ones(4), np.ones(4)), (np.ones(1), np.ones(6))],
            {"dynamic": True},
            "with sg.mark_oblivious(a, 0) before",
        ),
    ],
)
def test_no_advice_that_would_not_help(fn, calls, options, advice):
    compiled = sg.compile(fn, **options)
    for args in calls:
        compiled(*args)
    assert advice in compiled.explain()


def test_the_advised_marks_do_avoid_the_retraces():
    def lengths(f, batch):
        for n in (4, 6, 1):
            f(batch if n == 4 else {"ids": np.ones((n, 2))})
        return len(f.traces)

    f = sg.compile(lambda batch: batch["ids"] + 1)
    batch = {"ids": np.ones((4, 2))}
    assert lengths(f, batch) == 3
    exec(f.explain().rpartition("avoid it with ")[2].partition(" before")[0])
    assert lengths(sg.compile(f.__wrapped__), batch) == 1


def test_past_the_limit_it_warns_once_and_runs_the_function():
    hits = []

    def backend(traced, example_inputs):
        return lambda x: hits.append(x.shape) or traced(x)

    f = sg.compile(double, dynamic=False, recompile_limit=2, backend=backend)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert call_at(f, 2, 3, 4, 5, 3) == 2
    (warning,) = caught
    assert "recompile_limit=2" in str(warning.message)
    assert warning.filename == __file__
    assert hits == [(2,), (3,), (3,)]


def test_a_backend_gets_the_flat_inputs():
    seen = []

    def backend(traced, example_inputs):
        seen.append(example_inputs)
        return lambda *flat: flat

    f = sg.compile(lambda pair, k: pair[0] + pair[1] * k, backend=backend)
    a, b = np.ones(2), np.zeros(2)
    assert list(map(id, f((a, b), 2))) == list(map(id, seen[0])) == [id(a), id(b)]
    assert f((b, a), 3)[2] == seen[1][2] == 3


def test_a_failed_trace_changes_nothing():
    f = sg.compile(lambda a, b: a @ b)
    f(np.ones(3), np.ones(3))
    with pytest.raises(ValueError, match="matmul"):
        f(np.ones(4), np.ones(5))
    f(np.ones(3, "f4"), np.ones(3, "f4"))
    assert [sg.produce_guards(each) for each in f.traces] == [[], []]
    with pytest.raises(TypeError, match="backend must return a callable"):
        (broken := sg.compile(double, backend=lambda *_: None))(np.ones(2))
    assert broken.traces == []


def test_inside_a_trace_it_is_the_plain_function():
    constant = np.ones(2)
    inner = sg.compile(double, backend=lambda *_: lambda x: "from the backend")
    assert inner(constant) == "from the backend"
    traced = sg.minimal_fx_tracer(lambda x: inner(x) + inner(constant))(np.ones(2))
    assert traced(np.ones(2)).tolist() == [4, 4]
    assert len(inner.traces) == 1


def test_inside_a_trace_it_fixes_no_size():
    inner = sg.compile(lambda x: np.arange(len(x)))
    traced = sg.minimal_fx_tracer(lambda x: inner(x) + x, dynamic=True)(np.ones(4))
    assert traced(np.ones(3)).tolist() == [1, 2, 3]


def test_eight_threads_trace_each_case_once():
    f, barrier, failures = sg.compile(threshold, dynamic=True), threading.Barrier(8), []

    def work(start):
        barrier.wait()
        for n in range(start, start + 200):
            x = np.arange(2.0 + n % 20)
            if not np.array_equal(f(x), threshold(x)):
                failures.append(n)

    threads = [threading.Thread(target=work, args=(3 * i,)) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (failures, len(f.traces)) == ([], 2)


def test_it_looks_like_the_function():
    f = sg.compile(double)
    assert (f.__name__, f.__doc__) == ("double", "Twice x.")
    assert inspect.signature(f) == inspect.signature(double)
    assert repr(f) == "<compiled double; 0 traces>"
    assert pickle.loads(pickle.dumps(decorated)) is copy.deepcopy(decorated) is decorated
    assert call_at(pickle.loads(pickle.dumps(f)), 2) == 1


def test_it_keeps_no_argument_alive_and_can_be_collected():
    f, arrays = sg.compile(double), [np.ones(3), np.ones(4), np.ones(5)]
    for array in arrays:
        f(array)
    references = list(map(weakref.ref, arrays))
    del array, arrays
    gc.collect()
    assert [each() for each in references] == [None] * 3
    reference = weakref.ref(f)
    del f
    gc.collect()
    assert reference() is None


def test_fresh_caches():
    f = sg.compile(double)
    call_at(f, 3)
    with fresh_caches():
        assert call_at(f, 4) == 1
    assert call_at(f, 3) == 1
    assert call_at(f, 4, 5) == 2


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"fn": 3}, TypeError),
        ({"backend": "no such compiler"}, TypeError),
        ({"dynamic": 1}, TypeError),
        ({"automatic_dynamic_shapes_mark_as": "static"}, ValueError),
        ({"recompile_limit": -1}, ValueError),
        ({"recompile_limit": 2.0}, TypeError),
        ({"on_guard_failure": 3}, TypeError),
    ],
)
def test_bad_options(options, error):
    with pytest.raises(error, match=next(iter(options))):
        sg.compile(**{"fn": double, **options})
