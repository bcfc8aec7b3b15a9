"""Other threads and forked children notice nothing of a trace, and Ctrl-C leaves nothing of it."""

import os
import signal
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.escaping import in_another_thread

import shapeguard as sg


def test_another_thread_sees_the_state_and_the_library_as_they_are(xp):
    state, seen = types.SimpleNamespace(scale=1), []

    def look():
        seen.append((state.scale, type(xp.zeros(2)), (xp.ones(2) * 2).tolist()))

    def fn(x):
        state.scale = len(x)
        in_another_thread(look)
        return x

    sg.minimal_fx_tracer(fn, dynamic=True)(xp.ones(3))
    assert seen == [(1, type(xp.zeros(2)), [2, 2])]


def test_threads_trace_at_once(xp):
    def work(scale):
        return sg.minimal_fx_tracer(lambda x: x * scale * len(x), dynamic=True)(xp.ones(3))

    with ThreadPoolExecutor(4) as pool:
        programs = list(pool.map(work, range(16)))
    assert [each(xp.ones(2)).tolist() for each in programs] == [[2 * n] * 2 for n in range(16)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_trace_computes_and_traces(xp):
    def fork():
        if not (child := os.fork()):
            os._exit(int(sg.compile(lambda x: x + xp.ones(1))(xp.ones(1)).item()))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    inside, done = threading.Event(), threading.Event()

    def fn(x):
        inside.set()
        assert done.wait(60)
        return x

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(sg.compile(fn), xp.ones(1))
        assert inside.wait(60)
        status = fork()
        done.set()
    assert status == 2 and call.result().tolist() == [1]


def test_ctrl_c_at_any_call_arrives_as_itself_and_leaves_nothing(xp, monkeypatch, request):
    # A process that was started in the background ignores the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    state, in_finalisers = types.SimpleNamespace(calls=0), []
    monkeypatch.setattr(sys, "unraisablehook", in_finalisers.append)

    def fn(x):
        state.calls += 1
        return (x + xp.ones(3)).sum(0) * len(x)

    def interrupted_at(moment):
        def count(frame, event, argument):
            nonlocal moment
            moment -= 1
            if moment == 0:
                signal.raise_signal(signal.SIGINT)

        x, before = xp.ones((2, 3)), sys.gettrace()
        sys.settrace(count)
        try:
            sg.minimal_fx_tracer(fn, dynamic=True)(x)
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(before)
        # Python itself drops one that lands in a finaliser.
        return moment <= 0 and bool(in_finalisers.pop())

    def skipped_steps():
        return xp.__name__ == "torch" and (
            repr(xp._C._dispatch_tls_local_exclude_set()),
            xp._C._is_torch_function_enabled(),
        )

    skipped = skipped_steps()
    interrupted_at(10**9)
    moment = 1
    while interrupted_at(moment):
        moment += 3
        assert skipped_steps() == skipped
        assert state.calls == 0 and (xp.ones(2) + 1).tolist() == [2, 2]
    assert moment > 100
    assert sg.compile(fn)(xp.ones((2, 3))).tolist() == [8, 8, 8]
