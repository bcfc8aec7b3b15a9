"""State that the function reaches through the standard library, or in copies of objects."""

import abc
import argparse
import configparser
import contextlib
import copy
import dataclasses
import functools
import gc
import glob
import hashlib
import heapq
import inspect
import io
import json
import logging
import os
import queue
import re
import signal
import statistics
import string
import tempfile
import threading
import time
import typing
import weakref
from threading import Thread
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import shapeguard as sg


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: int = 1


class Layer:
    gain = 1

    def read(self):
        return self.gain


class Pair(tuple):
    pass


def reads_and_changes(folder, monkeypatch):
    parser, text, digest = configparser.ConfigParser(), io.StringIO(), hashlib.sha256()
    parser["a"] = {"gain": "1"}
    template, data = string.Template("$a"), memoryview(bytearray(1))
    base, other = abc.ABCMeta("Base", (), {}), type("Other", (), {})
    base.__module__, instance, logger = __name__, other(), logging.getLogger(str(folder))

    held, pair, lazy = [Layer() for _ in range(3)], Pair((1, 2)), ModuleType("lazy")
    members, objects, pair.gain = frozenset(held[:1]), np.array(held[1:2]), 1
    lazy.__getattr__ = lambda name: getattr(held[2], name)

    method, cached, thread = weakref.WeakMethod(held[2].read), functools.cache(abs), Thread()

    def helper(gain=1):
        pass

    return {
        "cwd": (lambda: os.getcwd(), lambda: monkeypatch.chdir(folder)),
        "expandvars": (lambda: os.path.expandvars("$INK"), lambda: monkeypatch.setenv("INK", "1")),
        "glob": (lambda: glob.glob(f"{folder}/*"), (folder / "a").touch),
        "Path.glob": (lambda: len([*folder.glob("b")]), (folder / "b").touch),
        "ini": (lambda: parser.getfloat("a", "gain"), lambda: parser.set("a", "gain", "2")),
        "StringIO": (lambda: text.getvalue(), lambda: text.write("a")),
        "digest": (lambda: digest.hexdigest(), lambda: digest.update(b"a")),
        "settings": (lambda: template.substitute(a=1), lambda: setattr(template, "template", "")),
        "memoryview": (lambda: data[0], lambda: data.__setitem__(0, 1)),
        "issubclass": (lambda: issubclass(other, base), lambda: base.register(other)),
        "callable": (lambda: callable(instance), lambda: setattr(other, "__call__", helper)),
        "signature": (
            lambda: inspect.signature(helper).parameters["gain"].default,
            lambda: setattr(helper, "__defaults__", (2,)),
        ),
        "getLogger": (
            lambda: logging.getLogger(str(folder)).isEnabledFor(1),
            lambda: logger.setLevel(1),
        ),
        "frozenset": (lambda: [x.gain for x in members], lambda: setattr(held[0], "gain", 2)),
        "objects": (lambda: objects[0].gain, lambda: setattr(held[1], "gain", 2)),
        "tuple": (lambda: pair.gain, lambda: setattr(pair, "gain", 2)),
        "module": (lambda: lazy.gain, lambda: setattr(held[2], "gain", 2)),
        "WeakMethod": (lambda: method()(), lambda: setattr(held[2], "gain", 3)),
        "unwrap": (lambda: inspect.unwrap(helper)(), lambda: setattr(helper, "__wrapped__", int)),
        "hints": (
            lambda: list(typing.get_type_hints(helper)),
            lambda: helper.__annotations__.update(gain=int),
        ),
        "cache_info": (lambda: cached.cache_info().misses, lambda: cached(1)),
        "thread": (lambda: thread.name, lambda: setattr(thread, "name", "other")),
        "f_globals": (
            lambda: inspect.currentframe().f_globals.get("GAIN"),
            lambda: monkeypatch.setitem(globals(), "GAIN", 1),
        ),
        "geterr": (lambda: np.geterr()["divide"], lambda: np.seterr(divide="ignore")),
    }


def test_each_read_is_guarded(xp, tmp_path, monkeypatch):
    for name, (read, change) in reads_and_changes(tmp_path, monkeypatch).items():
        compiled = sg.compile(lambda x, read=read: read())
        with np.errstate():
            before = compiled(xp.ones(1))
            change()
            assert before != compiled(xp.ones(1)) == read(), name


@pytest.mark.parametrize(
    "change",
    [
        lambda digest: digest.update(b"a"),
        lambda _: statistics.NormalDist().samples(1),
        lambda _: time.ctime(),
    ],
)
def test_what_no_replay_can_repeat_is_refused(change):
    digest = hashlib.sha256()
    with pytest.raises(sg.UnsupportedError, match="replay cannot"):
        sg.compile(lambda x: change(digest))(np.ones(1))
    assert digest.digest() == hashlib.sha256().digest()


@pytest.mark.parametrize("cls", [Slotted, SimpleNamespace, argparse.Namespace])
def test_an_object_and_the_copy_that_other_code_gets_stay_one(cls, xp):
    state, parser = cls(gain=1), argparse.ArgumentParser()
    parser.add_argument("--gain", type=int)

    def fn(x):
        state.gain = copy.deepcopy(state).gain + 1
        seen = copy.deepcopy(state).gain
        parser.parse_args(["--gain", str(seen * 10)], state)
        return x * seen, state.gain

    compiled = sg.compile(fn)
    assert [(y.item(), gain) for y, gain in map(compiled, [xp.ones(1)] * 2)] == [(2, 20), (21, 210)]
    assert state.gain == 210


def test_the_text_of_an_object_that_holds_a_size(xp):
    def fn(x):
        return str(SimpleNamespace(rows=len(x))), "{0.gain}".format(Slotted(len(x)))  # noqa: UP030, UP032

    assert sg.compile(fn, dynamic=True)(xp.ones(3)) == ("namespace(rows=3)", "3")


def test_the_collector_and_signals_are_no_part_of_the_trace():
    def note(*args):
        time.time()

    class Key:
        def __index__(self):
            gc.collect(0)
            signal.raise_signal(signal.SIGINT)
            return 0

    with contextlib.ExitStack() as stack:
        gc.callbacks.append(note)
        stack.callback(gc.callbacks.remove, note)
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, note))
        assert sg.compile(lambda x: x * [2][Key()])(np.ones(1)) == 2


def written(count):
    buffer = io.StringIO()
    buffer.write(f"{count}")
    print(count, file=buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        written,
        lambda count: re.sub("a", lambda match: str(count), "bab"),
        lambda count: json.dumps(Slotted(count), default=lambda each: [each.gain, f"{count}"]),
        lambda count: f"{ValueError(count)!r} {ValueError(count)} { {count} } {slice(count)}",
        lambda count: ValueError(count, f"at {count}"),
    ],
)
def test_a_counter_leaves_the_trace_as_its_digits(text, xp):
    state = SimpleNamespace(count=0)

    @sg.compile
    def fn(x):
        state.count += 1
        return text(state.count)

    assert [repr(fn(xp.ones(1))) for _ in range(3)] == [repr(text(n)) for n in (1, 2, 3)]


def test_other_code_may_not_advance_an_iterator():
    items = iter([2, 1])
    with pytest.raises(sg.UnsupportedError, match="an iterator from outside"):
        sg.compile(lambda x: heapq.nsmallest(1, items))(np.ones(1))
    assert list(items) == [2, 1]


@pytest.mark.parametrize(
    "keep",
    [
        lambda table: table.update({Layer(): 1}),
        lambda table: table.update(layer=(layer := Layer()), ref=weakref.ref(layer)),
    ],
)
def test_what_would_tie_every_replay_to_one_new_object_is_refused(keep):
    table = {}
    with pytest.raises(sg.UnsupportedError, match=r"holds a new|keeps it as a key"):
        sg.compile(lambda x: keep(table))(np.ones(1))


@pytest.mark.parametrize(
    "make", [object, threading.Lock, threading.RLock, threading.Event, json.JSONEncoder]
)
def test_each_replay_gives_a_new_object(make, xp):
    compiled = sg.compile(lambda x: [make()] * 2)
    (first, again), (second, _) = compiled(xp.ones(1)), compiled(xp.ones(1))
    assert first is again is not second
    assert type(first) is type(make())


def locked():
    (lock := threading.Lock()).acquire()
    return lock


@pytest.mark.parametrize("make", [queue.Queue, hashlib.sha256, threading.local, locked])
def test_one_with_state_that_no_replay_can_copy_is_refused(make):
    with pytest.raises(sg.UnsupportedError, match="holds a new"):
        sg.compile(lambda x: make())(np.ones(1))


def test_one_from_outside_is_given_as_it_is():
    waiting = queue.Queue()
    assert sg.compile(lambda x: {waiting: waiting})(np.ones(1)) == {waiting: waiting}


def test_a_temporary_file_may_be_used_and_its_name_not_kept(tmp_path):
    def fn(x, keeps):
        with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
            return os.path.join(folder, "a") if keeps else x * os.path.isdir(folder)

    assert sg.compile(fn)(np.ones(1), False) == 1
    with pytest.raises(sg.UnsupportedError, match="a name that no replay can make"):
        sg.compile(fn)(np.ones(1), True)


@pytest.mark.parametrize("refer", [weakref.ref, weakref.proxy, weakref.finalize])
def test_a_weak_references_callback_is_refused(refer):
    ended = []
    for callback in (ended.append, lambda *_: ended.append(1)):
        with pytest.raises(sg.UnsupportedError, match="callback would run once"):
            sg.compile(lambda x, callback=callback: bool(refer(Layer(), callback)))(np.ones(1))
    assert not ended


def test_a_function_reads_the_variables_of_its_callers_inside_the_trace_only():
    def gain():
        frame = inspect.currentframe().f_back
        while "factor" not in frame.f_locals:
            frame = frame.f_back
        return frame.f_locals["factor"]

    factor = 2
    assert sg.compile(lambda x, factor: x * gain())(np.ones(1), factor) == 2
    with pytest.raises(sg.UnsupportedError, match="a function that called the traced one"):
        sg.compile(lambda x: x * gain())(np.ones(1))


def test_a_threads_target_is_not_run_behind_the_trace():
    done = []
    traced = sg.minimal_fx_tracer(lambda x: Thread(target=done.append, args=[1]).run())(np.ones(1))
    assert done == []
    traced(np.ones(1))
    assert done == [1]
