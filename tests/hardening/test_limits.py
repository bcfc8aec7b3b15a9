"""Past a limit the refusal is clear; below it, cost grows with the job; Ctrl-C gets through."""

import functools
import itertools
import json
import operator
import signal
import tracemalloc

import pytest
from support.hardening.depths import STEPS
from support.hardening.processes import SANITIZED, run_module

import shapeguard as sg


def test_nesting_is_refused_past_500_levels():
    results = json.loads(run_module("depths", "16384"))
    assert list(results) == list(STEPS)
    for steps, refusal in results.values():
        assert steps >= 100
        assert refusal == "a symbolic expression may nest at most 500 deep"


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's frames are several times larger")
@pytest.mark.parametrize(("kibibytes", "thread"), [(256, "new"), (512, "new"), (384, "main")])
def test_a_small_stack_refuses_sooner_and_never_overflows(kibibytes, thread):
    results = json.loads(run_module("depths", str(kibibytes), thread))
    assert list(results) == list(STEPS)
    assert all("of stack that this thread has left" in refusal for _, refusal in results.values())


@pytest.mark.skipif(SANITIZED, reason="the sanitizer reserves more than the cap")
def test_excess_is_refused_within_4_gb():
    endings = json.loads(run_module("excess"))
    assert all("limit of 100" in endings.pop(name) for name in ("arguments", "result", "brackets"))
    assert "limit of 10000" in endings.pop("spec")
    assert all("below 2**127" in endings.pop(name) for name in ("value", "shift"))
    assert {name: text for name, text in endings.items() if "is too large" not in text} == {}


def python_sum(env, symbols):
    return str(sum(symbols))


def running_maximum(env, symbols):
    return functools.reduce(sg.sym_max, symbols)


def conjunction(env, symbols):
    return functools.reduce(operator.and_, (u > 0 for u in symbols))


def many_checks(env, symbols):
    for u in symbols:
        sg.check(u % 4 == 0)
    return env.prove(symbols[0] % 2 == 0)


def cost(job, size):
    env = sg.ShapeEnv()
    tracemalloc.start()
    try:
        job(env, [env.create_unbacked_symint() for _ in range(size)])
        return tracemalloc.get_traced_memory()[1], env._solver_counters()["work"]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("job", [python_sum, running_maximum, conjunction, many_checks])
def test_ten_times_the_job_takes_about_ten_times_the_memory_and_work(job):
    (memory, work), (more_memory, more_work) = cost(job, 1000), cost(job, 10_000)
    assert more_memory < 20 * memory  # tables and chunks grow in steps
    assert more_work <= 11 * work


def pigeons():
    """An environment, and a false claim that takes ages to refute: 14 values in 13 holes."""
    env = sg.ShapeEnv()
    env._solver_settings(budget=2**62)
    values = [env.create_unbacked_symint(min=1, max=13) for _ in range(14)]
    apart = (a != b for a, b in itertools.combinations(values, 2))
    return env, values[0], functools.reduce(operator.and_, apart)


@pytest.fixture
def on_alarm():
    previous = signal.getsignal(signal.SIGVTALRM)

    def arm(handler):
        signal.signal(signal.SIGVTALRM, handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)

    yield arm
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize("ask", ["env.prove(claim)", "bool(claim)", "env._smallest(claim, [u])"])
def test_a_long_solver_call_stops_at_ctrl_c(on_alarm, ask):
    env, u, claim = pigeons()
    on_alarm(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        eval(ask, {"env": env, "u": u, "claim": claim})
    assert (env.bounds(u), env._records) == ((1, 13), [])


def test_a_signal_handler_cannot_enter_the_call_it_interrupts(on_alarm):
    env, u, claim = pigeons()
    on_alarm(lambda *_: sg.check(u > 3))
    with pytest.raises(RuntimeError, match="in the middle of another call"):
        env.prove(claim)
    assert env.bounds(u) == (1, 13)
