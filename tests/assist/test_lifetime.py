import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

import shapeguard as sg

torch = pytest.importorskip("torch")

from torch.fx.experimental import symbolic_shapes  # noqa: E402
from torch.fx.experimental.symbolic_shapes import ShapeEnv  # noqa: E402

from shapeguard.assist import patches  # noqa: E402


def chain():
    shape_env = ShapeEnv()
    a, b, c = (shape_env.create_unbacked_symint() for _ in range(3))
    torch._check(a <= b)
    torch._check(b <= c)
    return a, c


def proves():
    a, c = chain()
    return symbolic_shapes.guard_or_false(a <= c)


def state_of_torch():
    return [dict(vars(owner)) for owner in (ShapeEnv, symbolic_shapes, torch._prims_common)]


def test_it_lasts_until_its_last_use_ends_in_any_order():
    assert not proves()
    before = state_of_torch()
    first, second = sg.assist_torch(), sg.assist_torch()
    first.remove()
    first.remove()
    assert proves()
    with pytest.raises(KeyError), second:
        raise KeyError
    assert not proves()
    assert state_of_torch() == before


def test_it_learns_what_torch_knew_before():
    a, c = chain()
    with sg.assist_torch():
        assert a <= c


def test_a_patch_laid_over_ours_stays():
    original = ShapeEnv._evaluate_expr
    with mock.patch.object(ShapeEnv, "_evaluate_expr", original):
        with sg.assist_torch():
            ours = ShapeEnv._evaluate_expr
            ShapeEnv._evaluate_expr = theirs = lambda *args, **kwargs: ours(*args, **kwargs)
        assert ShapeEnv._evaluate_expr is theirs
        assert not proves()


def test_threads_come_and_go():
    def work(_):
        with sg.assist_torch():
            a, c = chain()
            return bool(a <= c), symbolic_shapes.guard_or_false(a < c)

    before, interval = state_of_torch(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(work, range(24))) == {(True, False)}
    finally:
        sys.setswitchinterval(interval)
    assert state_of_torch() == before


def test_it_keeps_no_shape_env_alive():
    with sg.assist_torch():
        shape_env = ShapeEnv()
        facts = weakref.ref(patches._facts_of(shape_env))
        del shape_env
        gc.collect()
        assert facts() is None


def test_our_own_tracer_is_untouched():
    def double(x):
        known = symbolic_shapes.statically_known_true(x.shape[0] >= 0)
        return x.contiguous() * (2 if known else 3)

    with sg.assist_torch():
        traced = sg.minimal_fx_tracer(double, dynamic=True)(torch.ones(4))
    assert traced(torch.ones(5)).tolist() == [2] * 5


def test_without_torch_the_error_says_so():
    code = "import sys, shapeguard; sys.modules['torch'] = None; shapeguard.assist_torch()"
    root = Path(sg.__file__).parents[1]
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root)
    assert "UnsupportedError: assist_torch() needs torch 2.9 or later" in result.stderr
