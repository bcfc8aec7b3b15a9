"""Each call in calls.txt, against its library at every size of a small range."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.export.oracle import outcome, points, where_of
from support.export.programs import function_of

import shapeguard as sg
from shapeguard.adapters.scipy import rule_for
from shapeguard.adapters.scipy.table import without_rule
from shapeguard.containers import take_apart

scipy = pytest.importorskip("scipy")
pytestmark = pytest.mark.filterwarnings("ignore")

LINES = (Path(__file__).parent / "calls.txt").read_text().splitlines()[1:]
OF_SCIPY = "fft integrate interpolate linalg ndimage signal special stats"
OF_SCIPY += " spatial.distance cluster.hierarchy"
OF_SKIMAGE = "exposure feature filters morphology restoration segmentation transform"
# By the names that the calls use.
PATHS = {each.rpartition(".")[2]: f"scipy.{each}" for each in OF_SCIPY.split()}
PATHS |= {each: f"skimage.{each}" for each in OF_SKIMAGE.split()}
PATHS |= {"metrics": "sklearn.metrics"}
# At these sizes SciPy gives Python's floats in place of NumPy's, or loses the only row.
ODDITIES = {"spearmanr": {"a": 1}, "linregress": {"a": 2}}
if np.lib.NumpyVersion(scipy.__version__) >= "1.18.0":
    del ODDITIES["linregress"]
    ODDITIES["simpson(x, x=np.arange(len(y)))"] = {"a": 1, "b": 1}


def parsed(line):
    spec, call = line.split(" | ")
    shapes, *spans = spec.split("; ")
    ranges = dict.fromkeys(re.findall("[a-z]", shapes), (1, 4))
    for names, low, high in (
        re.fullmatch(r"(.*) in (\d+)\.\.(\d+)", each).groups() for each in spans
    ):
        ranges |= dict.fromkeys(names.split(), (int(low), int(high)))
    shapes = shapes.split(", ")
    source = f"def program({', '.join('xyz'[: len(shapes)])}):\n    return {call}\n"
    used = (name for name in PATHS if re.search(rf"\b{name}\.", call))
    modules = {name: pytest.importorskip(PATHS[name]) for name in used}
    return function_of(source, line, modules | {"np": np}), shapes, ranges


def arguments(shapes, point, dtype=np.float64):
    """Positive and distinct. A matrix has a full rank, and a square one is positive definite."""
    arrays = []
    for seed, text in enumerate(shapes):
        shape = [eval(size, {}, point) for size in text.split()]
        data = np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape)
        if len(shape) == 2 and shape[0] == shape[1]:
            data = data @ data.T + np.eye(len(data))
        arrays.append(data.astype(dtype))
    return arrays


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if parts := take_apart(expected):
        assert take_apart(actual)[0] == parts[0]
        for pair in zip(take_apart(actual)[1], parts[1], strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("line", LINES)
def test_a_rule_agrees_with_its_library_at_every_size(line):
    fn, shapes, ranges = parsed(line)
    outcomes = [(p, *outcome(fn, arguments(shapes, p))) for p in points(ranges)]
    example = next(point for point, _, error in reversed(outcomes) if error is None)
    options = {"dynamic_shapes": shapes, "where": where_of(ranges)}
    result = sg.verify(fn, arguments(shapes, example), **options)
    assert result.precondition is not None, result
    for point, _, error in outcomes:
        assert eval(result.precondition, {}, point) == (error is None), (point, error, result)
    # A replay checks each shape and dtype that a rule gave, and raises if one is wrong.
    program = sg.export(fn, arguments(shapes, example), **options, max_paths=16)
    for point, expected, error in outcomes:
        if error is None and any(
            call in line and sizes.items() <= point.items() for call, sizes in ODDITIES.items()
        ):
            with pytest.raises(sg.RuntimeAssertError, match="returned "):
                program(*arguments(shapes, point))
        elif error is None:
            assert_same(program(*arguments(shapes, point)), expected)
    for dtype in (np.float32, np.int64):
        args = arguments(shapes, example, dtype)
        if outcome(fn, args)[1] is None:
            traced = sg.minimal_fx_tracer(fn)(*args)
            assert_same(
                traced(*arguments(shapes, example, dtype)), fn(*arguments(shapes, example, dtype))
            )


def test_an_error_is_scipys_own():
    def smooth(x):
        return scipy.signal.savgol_filter(x, 11, 2)

    result = sg.verify(smooth, (np.ones(20),), dynamic_shapes=("n",))
    assert (result.precondition, str(result.error)) == (
        "n >= 11",
        str(outcome(smooth, (np.ones(1),))[1]),
    )


def test_what_no_rule_covers_is_tested_and_not_proved():
    def batch(a):
        return scipy.linalg.eigh(a, subset_by_value=(0, np.inf))

    result = sg.verify(batch, (np.eye(3),), dynamic_shapes=("n n",), where=["n <= 9"])
    assert (result.status, result.tested) == ("unknown", 9)
    assert "scipy.linalg.eigh" in str(result) and "<locals>" not in str(result)


def test_an_array_that_a_rule_needs_may_be_left_out():
    def table(x):
        return scipy.stats.spearmanr(x).statistic

    result = sg.verify(table, (np.eye(4),), dynamic_shapes=("n 4",), where=["3 <= n <= 5"])
    assert result.tested == 3 and "inferred" in str(result)


def test_an_overwritten_constant_is_no_longer_one():
    def solve(a):
        b = np.ones(3)
        scipy.linalg.solve_triangular(a, b, overwrite_b=True)
        return np.arange(9)[: int(b[0] * 8)]

    traced = sg.minimal_fx_tracer(solve)(np.eye(3) * 2)
    assert len(solve(np.eye(3) * 4)) == len(traced(np.eye(3) * 4)) == 2


def test_a_solver_that_calls_back_is_refused_in_silence(capfd):
    def fit(t, y):
        return scipy.optimize.curve_fit(lambda t, a, b: a * t + b, t, y)

    example = np.arange(5.0), np.arange(5.0)
    result = sg.verify(fit, example, dynamic_shapes=("n", "n"), where=["2 <= n <= 6"])
    assert (result.status, result.tested) == ("unknown", 5)
    assert "_lmdif needs the contents" in str(result)
    assert capfd.readouterr() == ("", "")


def test_an_empty_array_is_left_to_scipy():
    options = {"dynamic_shapes": ("n",), "where": ["0 <= n <= 4"]}
    result = sg.verify(lambda x: scipy.ndimage.sobel(x), (np.ones(3),), **options)
    assert (result.covered, result.tested) == ("n >= 1", 1)


def test_a_users_rule_can_state_a_requirement():
    def window_sums(x, window):
        return np.lib.stride_tricks.sliding_window_view(x, window).sum(1)

    def rule(x, window):
        sg.check(len(x) >= window, "the window must fit")
        return (len(x) - window + 1,)

    sg.register_shape_rule(window_sums, rule)
    result = sg.verify(lambda x: window_sums(x, 5), (np.ones(8),), dynamic_shapes=("n",))
    assert (result.precondition, type(result.error)) == ("n >= 5", ValueError)


def test_scipy_is_not_imported_for_a_program_that_does_not_use_it():
    code = """
import sys, numpy as np, shapeguard as sg
assert sg.verify(lambda x: np.fft.fft(x), (np.ones(3),), dynamic_shapes=("n",))
assert "scipy" not in sys.modules
import scipy.fft
assert sg.verify(lambda x: scipy.fft.fft(x), (np.ones(3),), dynamic_shapes=("n",))
assert "scipy.stats" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", PATHS)
def test_the_manual_lists_the_rules_and_each_is_tested(name):
    module = pytest.importorskip(PATHS[name])
    rules = {each: rule_for(getattr(module, each)) for each in sorted(module.__all__)}
    ruled = [each for each, rule in rules.items() if rule not in (None, without_rule)]
    page = (Path(__file__).parents[2] / "docs" / "supported.md").read_text(encoding="utf-8")
    row = next(line for line in page.splitlines() if line.startswith(f"| `{PATHS[name]}` |"))
    assert [n for n in re.findall(r"`(\w+)`", row.split("|")[2]) if hasattr(module, n)] == ruled
    assert [each for each in ruled if f"{name}.{each}(" not in " ".join(LINES)] == []
