"""Dates and random names may be shown, and must reach no result."""

import datetime
import io
import json
import logging
import os
import shutil
import subprocess
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import shapeguard as sg

SOURCES = {
    "now": lambda: datetime.datetime.now(),
    "datetime64": lambda: np.datetime64("today"),
    "seconds": lambda: (datetime.datetime.now() - datetime.datetime(2000, 1, 1)).total_seconds(),
    "uuid4": lambda: "run-" + uuid.uuid4().hex[:8],
    "strftime": lambda: time.strftime("%S"),
    "localtime": lambda: time.strftime("%S", time.localtime()),
    "times": lambda: os.times().elapsed,
    "disk_usage": lambda: shutil.disk_usage(".").free / 2**30,
    "urandom": lambda: os.urandom(4)[0] % 7,
}


@pytest.mark.parametrize("name", SOURCES)
def test_it_may_be_printed_and_logged(name, xp, capsys, caplog):
    def fn(x):
        made = SimpleNamespace(stamp=SOURCES[name]())
        print(made.stamp, f"{made.stamp!r:>3}", "%s" % made.stamp)  # noqa: UP031
        logging.getLogger("stamps").warning("at %s", made.stamp)
        return x * 2, isinstance(made.stamp, str), type(made.stamp)

    y, *classes = sg.minimal_fx_tracer(fn)(xp.ones(1))(xp.ones(1))
    assert "Unrepeatable" not in capsys.readouterr().out + caplog.text
    assert (y.item(), *classes) == (2, *fn(xp.ones(1))[1:])


state = SimpleNamespace()
sourceless = eval("lambda stamp: len(f'{stamp}')")
USES = {
    "returned": lambda x, stamp: stamp,
    "stored": lambda x, stamp: setattr(state, "stamp", [stamp]),
    "text": lambda x, stamp: f"{stamp}",
    "length": lambda x, stamp: len(str(stamp)),
    "tested": lambda x, stamp: 1 if stamp else 0,
    "compared": lambda x, stamp: 1 if stamp == 3 else 0,
    "contained": lambda x, stamp: stamp in [1, 2],
    "hashed": lambda x, stamp: len({stamp}),
    "operand": lambda x, stamp: x * stamp,
    "argument": lambda x, stamp: np.full(2, stamp),
    "callback": lambda x, stamp: json.dumps([stamp], default=str),
    "sourceless": lambda x, stamp: sourceless(stamp),
}


@pytest.mark.parametrize("use", USES)
def test_any_other_use_is_refused(use, xp):
    for source in SOURCES.values():
        with pytest.raises(sg.UnsupportedError, match="differs from call to call"):
            sg.compile(lambda x, source=source: USES[use](x, source()))(xp.ones(1))


def test_a_comparison_is_refused_before_its_identity_is_asked():
    with pytest.raises(sg.UnsupportedError, match="differs from call to call"):
        sg.compile(lambda x: (datetime.date.today().year > 0) is True)(np.ones(1))


def test_a_time_that_is_given_is_a_constant():
    assert sg.compile(lambda x: time.strftime("%Y", time.gmtime(0)))(np.ones(1)) == "1970"


def test_a_package_may_name_its_objects_at_random():
    joblib = pytest.importorskip("joblib")

    def fn(x):
        return x * sum(joblib.Parallel()(joblib.delayed(abs)(each) for each in (1, -2)))

    assert sg.minimal_fx_tracer(fn)(np.ones(1))(np.ones(1)) == 3


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (lambda: subprocess.getoutput("echo"), "subprocess.getoutput()"),
        (lambda: datetime.datetime.now(), "datetime.now()"),
    ],
)
def test_a_proof_names_the_call_that_it_takes_as_it_comes(source, name):
    verdict = sg.verify(lambda x: (source(), x * 2)[1], (np.ones(2),), dynamic_shapes=("n",))
    assert f"what {name} gives has no say in sizes" in str(verdict)


STAMPS = {
    "json": lambda: json.dumps({"at": datetime.datetime.now().isoformat(), "t": time.time()}),
    "timedelta": lambda: datetime.timedelta(seconds=time.perf_counter() - time.perf_counter()),
    "timestamp": lambda: datetime.datetime.fromtimestamp(time.time()),
    "joined": lambda: os.path.join("runs", f"run-{uuid.uuid4()}"),
    "path": lambda: Path("runs") / f"run-{uuid.uuid4()}",
}


@pytest.mark.parametrize("name", STAMPS)
def test_a_pure_function_of_one_gives_another(name, xp, capsys):
    assert sg.compile(lambda x: (print(STAMPS[name]()), x * 2)[1])(xp.ones(1)).item() == 2
    assert any(map(str.isdigit, capsys.readouterr().out))
    with pytest.raises(sg.UnsupportedError, match="differs from call to call"):
        sg.compile(lambda x: STAMPS[name]())(xp.ones(1))


def test_a_pure_function_leaves_no_sample_in_a_buffer():
    with pytest.raises(sg.UnsupportedError, match="differs from call to call"):
        sg.compile(lambda x: json.dump(uuid.uuid4().hex, io.StringIO()))(np.ones(1))
