"""What a function asks of another thread is done on each call, or refused."""

import asyncio
import contextvars
import functools
import itertools
import multiprocessing.dummy
import operator
import queue
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from multiprocessing.pool import ThreadPool
from types import SimpleNamespace

import numpy as np
import pytest

import shapeguard as sg

try:
    import joblib
except ImportError:
    joblib = None


def by_thread(work):
    (thread := threading.Thread(target=work)).start()
    thread.join()


def by_executor(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def by_pool(work):
    with ThreadPool(1) as pool:
        pool.map(lambda _: work(), [0])


def by_subclass(work):
    class Worker(threading.Thread):
        def run(self):
            work()

    (thread := Worker()).start()
    thread.join()


def by_queue(work):
    jobs, done = queue.Queue(), threading.Event()
    jobs.put(work)
    (thread := threading.Thread(target=lambda: (jobs.get()(), done.set()))).start()
    done.wait()
    thread.join()


def by_callback(work):
    with ThreadPool(1) as pool:
        pool.apply_async(abs, (1,), callback=lambda _: work()).wait()


def under_a_lock(work):
    lock = threading.Lock()

    def locked():
        with lock:
            work()

    with ThreadPoolExecutor(2) as pool:
        with lock:
            futures = [pool.submit(locked)]
        [each.result() for each in as_completed(futures)]


def by_unbound_methods(work):
    threading.Thread.start(thread := threading.Thread(target=work))
    list(map(threading.Thread.join, [thread]))


def by_dummy_pool(work):
    with multiprocessing.dummy.Pool(1) as pool:
        pool.imap(lambda _: work(), [0]).next()


def by_joblib(work):
    joblib.Parallel(2, prefer="threads")([joblib.delayed(work)()])


OWN = [by_thread, by_executor, by_pool, by_subclass, by_queue, by_callback, under_a_lock]
OWN += [by_unbound_methods, by_dummy_pool]


@pytest.mark.parametrize("give", OWN + [by_joblib] * bool(joblib))
def test_work_for_its_own_thread_is_guarded_and_replayed(give, xp):
    state = SimpleNamespace(gain=2, calls=0)

    def fn(x):
        made = []

        def work():
            state.calls += 1
            made.append(x * state.gain)

        give(work)
        return made[0] + state.calls

    traced = sg.minimal_fx_tracer(fn, dynamic=True)(xp.ones(2))
    assert [traced(xp.ones(n)).tolist() for n in (2, 3)] == [[3, 3], [4, 4, 4]]
    state.gain = 3
    assert "gain" in traced.check_verbose(xp.ones(2))


def test_results_and_errors_of_a_pool(xp):
    def fn(x):
        with ThreadPoolExecutor(2) as pool, ThreadPool(2) as other:
            failed, rows = pool.submit(int, "a"), list(pool.map(operator.mul, [x, x], [2, 3]))
            rows += other.starmap(operator.add, [(x, 1)]) + list(other.imap(abs, [-x]))
        try:
            pool.submit(int)
        except RuntimeError:
            return sum(rows), type(failed.exception())

    for program in (sg.compile(fn), sg.export(fn, (xp.ones(1),))):
        total, error = program(xp.ones(1))
        assert (total.item(), error) == (8, ValueError)
    assert sg.verify(fn, (xp.ones(2),), dynamic_shapes=("n",)).status == "valid"


def test_a_worker_has_its_own_locals_and_error_state(xp):
    local = threading.local()
    local.k = 5

    def work(_):
        local.k = getattr(local, "k", 0) + 1
        return local.k, np.geterr()["divide"]

    def fn(x):
        with np.errstate(divide="ignore"), ThreadPoolExecutor(1) as pool:
            return local.k, *pool.map(work, range(2)), local.k

    traced = sg.minimal_fx_tracer(fn)(x := xp.ones(1))
    assert traced(x) == traced(x) == fn(x) == (5, (1, "warn"), (2, "warn"), 5)


def test_a_worker_has_its_own_modes():
    torch = pytest.importorskip("torch")
    x = torch.ones(1, requires_grad=True)

    def fn(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(torch.sin, x).result().requires_grad, x.sin().requires_grad

    compiled = sg.compile(fn)
    assert compiled(x) == (True, True)
    with torch.no_grad():
        assert compiled(x) == fn(x) == (True, False)
    with torch.autocast("cpu"), pytest.raises(sg.UnsupportedError, match="under autocast"):
        sg.export(fn, (x,))


VARIABLE = contextvars.ContextVar("variable", default=1)


class Initialised(threading.local):
    def __init__(self):
        self.k = 1


INITIALISED = Initialised()


@pytest.mark.parametrize(
    "work",
    [
        lambda: VARIABLE.get(),
        lambda: threading.get_ident(),
        lambda: INITIALISED.k,
        lambda: threading.local(),
        lambda: time.sleep(0),
        lambda: queue.Queue().get(),
        lambda: threading.Event().wait(),
        lambda: threading.Event().is_set(),
        lambda: threading.Barrier(2).wait(),
        lambda: Future().result(),
        lambda: 1 / 0,
    ],
)
def test_work_that_needs_a_real_thread_is_refused(work):
    with pytest.raises(sg.UnsupportedError, match="another thread"):
        sg.minimal_fx_tracer(lambda x: by_thread(work))(np.ones(1))


def test_a_thread_that_is_not_joined_is_refused():
    with pytest.raises(sg.UnsupportedError, match="outlasts the call"):
        sg.export(lambda x: threading.Thread(target=int).start(), (np.ones(1),))


def by_asyncio(work):
    asyncio.run(asyncio.to_thread(work))


def by_timer(work):
    (timer := threading.Timer(0, work)).start()
    timer.join()


def by_initializer(work):
    with ThreadPoolExecutor(1, initializer=work) as pool:
        pool.submit(int).result()


@pytest.mark.parametrize("give", [by_timer, by_initializer, by_asyncio])
def test_work_for_another_thread(give, xp):
    log, x = [], xp.ones(1)

    def fn(x):
        give(lambda: log.append(1))
        return x * len(log)

    compiled = sg.compile(fn)
    with pytest.warns(UserWarning, match="another thread"):
        assert [compiled(x).item() for _ in range(3)] == [1, 2, 3]
    with pytest.raises(sg.UnsupportedError, match="another thread"):
        sg.export(fn, (x,))
    assert sg.verify(fn, (x,), dynamic_shapes=("n",)).status == "unknown" and len(log) == 3
    traced = sg.minimal_fx_tracer(fn)(x)
    with pytest.raises(sg.UnsupportedError, match="another thread"):
        traced(x)


def test_an_event_is_set_by_each_replay_after_its_stores(xp):
    state = SimpleNamespace(result=None)

    class Done(threading.Event):
        pass

    done = Done()

    def fn(x):
        done.clear()
        state.result = x + done.is_set()
        done.set()

    traced = sg.minimal_fx_tracer(fn)(xp.ones(1))
    assert not done.is_set()
    for value in (2, 3):
        with ThreadPoolExecutor(1) as pool:
            waiter = pool.submit(lambda: done.wait(60) and state.result.item())
            traced(xp.ones(1) * value)
        assert waiter.result() == value
        done.clear()


def test_an_event_as_a_latch_and_as_an_argument(xp):
    @sg.compile
    def once(x, seen):
        first = not seen.is_set()
        seen.set()
        return x * first

    a, b = threading.Event(), threading.Event()
    assert [once(xp.ones(1), each).item() for each in (a, a, b, b)] == [1, 0, 1, 0]


def test_a_replay_does_not_skip_a_wait(xp):
    ready = threading.Event()
    ready.set()
    traced = sg.minimal_fx_tracer(lambda x: x * ready.wait())(xp.ones(1))
    ready.clear()
    with pytest.raises(sg.GuardFailure, match="is_set"):
        traced(xp.ones(1))


def test_locks_semaphores_and_futures(xp):
    lock, tickets, state = threading.Lock(), threading.Semaphore(0), SimpleNamespace()

    def locked(x):
        lock.acquire()
        lock.release()
        return x * (state.future.result()["gain"] if state.future.done() else 0)

    compiled = sg.compile(locked)
    for gain in (2, 3):
        state.future = Future()
        assert compiled(xp.ones(1)).item() == 0
        state.future.set_result({"gain": gain})
        assert compiled(xp.ones(1)).item() == gain
    with pytest.raises(sg.UnsupportedError, match=r"tickets\.release"):
        sg.export(lambda x: tickets.release(), (xp.ones(1),))
    assert not tickets.acquire(blocking=False)


def test_an_event_is_not_set_for_an_arm_that_is_not_taken(xp):
    diverged = threading.Event()

    def fn(x):
        if x.sum() > 9:
            diverged.set()

    with pytest.raises(sg.DataDependentError):
        sg.compile(fn)(xp.ones(1))
    assert not diverged.is_set()


def test_a_pool_from_outside_is_refused(xp):
    with ThreadPoolExecutor(1) as pool, pytest.raises(sg.UnsupportedError, match="another thread"):
        sg.export(lambda x: x * pool.submit(abs, 1).result(), (xp.ones(1),))


def test_a_subclass_of_a_threads_locals_is_guarded_and_replayed(xp):
    local = Initialised()

    def fn(x):
        local.seen = local.k
        return x * local.k

    compiled = sg.compile(fn)
    for local.k in (1, 2):
        assert compiled(xp.ones(1)).item() == local.seen == local.k


def by_flag(jobs):
    while not jobs:
        pass


def by_counting(jobs):
    for _ in itertools.count():
        if jobs:
            break


@pytest.mark.parametrize("poll", [by_flag, by_counting])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_thread_that_polls_is_refused(poll, dynamic):
    def fn(x):
        for row in x:
            x = x + row
        jobs = []
        (thread := threading.Thread(target=poll, args=(jobs,))).start()
        jobs.append(x)
        thread.join()
        return jobs[0]

    with pytest.warns(UserWarning, match="still polling"):
        assert sg.compile(fn, dynamic=dynamic)(np.ones(2)).tolist() == [3, 3]


def test_work_with_a_long_loop_is_followed():
    def fn(x):
        def work(turns=0):
            while turns < 100:
                turns += 1
            return x * turns

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()

    assert sg.export(fn, (np.ones(1),))(np.ones(1)) == 100


def leave_a_mode():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: sys.modules["torch"].set_grad_enabled(False))


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda: by_thread(sys.exit), "exits"),
        (lambda: by_thread(threading.RLock().acquire), "keeps a lock"),
        (leave_a_mode, "leaves a mode"),
        (lambda: ThreadPoolExecutor(1), "outlasts the call"),
        (lambda: by_thread(functools.cache(lambda: INITIALISED.k)), "threading.local"),
    ],
)
def test_what_a_real_thread_would_keep_is_refused(fn, cause):
    torch = pytest.importorskip("torch")
    with pytest.raises(sg.UnsupportedError, match=cause):
        sg.export(lambda x: fn(), (torch.ones(1),))
    assert torch.is_grad_enabled()


def test_the_dict_of_a_threads_locals(xp):
    local = threading.local()

    def fn(x):
        vars(local).setdefault("calls", 0)
        local.__dict__["calls"] += 1
        return x * local.calls

    compiled = sg.compile(fn)
    assert [compiled(xp.ones(1)).item() for _ in range(3)] == [1, 2, 3]
