"""What a function writes into its own `StringIO` matters only if it reads that back."""

import calendar
import copy
import csv
import datetime
import functools
import io
import logging
import pprint
import sys
import threading
import traceback
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pytest

import shapeguard as sg


def filled(x):
    buffer = io.StringIO()
    print(datetime.datetime.now(), len(x), x, file=buffer)
    buffer.write(f"{x.sum()}")
    return buffer


def test_text_that_is_not_read_fixes_nothing(xp):
    traced = sg.minimal_fx_tracer(lambda x: (filled(x), x * 2)[1], dynamic=True)(xp.ones(3))
    assert traced(xp.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    "read",
    [
        lambda buffer: buffer.getvalue(),
        lambda buffer: io.StringIO.getvalue(buffer),
        lambda buffer: buffer.tell(),
        lambda buffer: (buffer.seek(0), list(buffer)),
        lambda buffer: copy.copy(buffer).getvalue(),
        lambda buffer: buffer.write(f"{datetime.datetime.now()}"),
    ],
)
def test_reading_what_a_replay_cannot_know_is_refused(read, xp):
    with pytest.raises(sg.UnsupportedError, match=r"text|differs from call to call"):
        sg.compile(lambda x: read(filled(x)))(xp.ones(3))


@pytest.mark.parametrize("given", [(), ("older text, which is overwritten",), ("", "\r\n")])
def test_text_is_read_back_in_its_order(given, xp):
    def fn(x):
        rows = csv.writer(buffer := io.StringIO(*given))
        print("size", len(x), sep=":", file=buffer)
        rows.writerow([1, 2])
        count = buffer.write(f"{len(x) + 1}")
        with redirect_stdout(buffer):
            print(len(x), end="!")
            pprint.pprint([1])
        first = buffer.getvalue()
        print(len(x), file=buffer)
        return first, count, buffer.tell(), buffer.getvalue()

    compiled = sg.compile(fn, dynamic=True)
    assert all(compiled(xp.ones(n)) == fn(xp.ones(n)) for n in (3, 12))


def test_a_text_keeps_the_contents_that_an_array_had():
    table = np.zeros(2)

    def fn(made):
        text = f"{made}"
        made += 1
        return text

    assert sg.compile(lambda x: fn(np.zeros(2)))(np.ones(1)) == "[0. 0.]"
    with pytest.raises(sg.UnsupportedError, match="changed since this text"):
        sg.compile(lambda x: fn(table))(np.ones(1))


def test_a_subclass_gets_the_digits_of_a_size(xp):
    class Kept(io.StringIO):
        pass

    def fn(x):
        print(len(x), file=(buffer := Kept()))
        return buffer.getvalue()

    assert sg.compile(fn, dynamic=True)(xp.ones(3)) == "3\n"


def test_a_log_is_read_back_only_if_it_is_the_same_in_each_call(xp):
    def fn(x, layout, shown):
        (handler := logging.StreamHandler(buffer := io.StringIO())).setFormatter(
            logging.Formatter(layout)
        )
        (logger := logging.Logger("own")).addHandler(handler)
        logger.warning("%s", shown(x))
        return buffer.getvalue()

    assert sg.compile(fn)(xp.ones(3), "%(message)s", len) == "3\n"
    for dynamic, layout, shown in (
        (True, "%(message)s", len),
        (False, "%(message)s", abs),
        (False, "%(message)s", lambda x: datetime.datetime.now()),
        (False, "%(asctime)s", len),
    ):
        with pytest.raises(sg.UnsupportedError, match="its own log"):
            sg.compile(fn, dynamic=dynamic)(xp.ones(3), layout, shown)


def test_code_that_is_not_followed_writes_to_a_redirected_stream(xp):
    def fn(x):
        with redirect_stdout(None):
            print(x)
        with redirect_stdout(buffer := io.StringIO()):
            print(len(x))
            calendar.prmonth(2020, 2)
            pprint.PrettyPrinter().pprint([1])
        with redirect_stderr(buffer):
            traceback.print_exception(ValueError("why"))
        return buffer.getvalue()

    before = sys.stdout, sys.stderr
    assert sg.export(fn, (xp.ones(3),))(xp.ones(3)) == fn(xp.ones(3))
    assert (sys.stdout, sys.stderr) == before
    with pytest.raises(sg.UnsupportedError, match="its own log"):
        sg.compile(fn, dynamic=True)(xp.ones(3))


def test_other_threads_do_not_see_the_redirection(capsys):
    @functools.cache
    def elsewhere():
        (thread := threading.Thread(target=print, args=("other",))).start()
        thread.join()

    def fn(x):
        with redirect_stdout(io.StringIO()):
            elsewhere()

    sg.minimal_fx_tracer(fn)(np.ones(1))
    assert capsys.readouterr().out == "other\n"


def test_print_calls_the_programs_own_write(xp):
    class Pieces:
        def __init__(self):
            self.seen = []

        def write(self, text):
            if text.strip():
                self.seen.append(text)

    pieces = Pieces()
    compiled = sg.compile(lambda x: print(len(x), 1, file=pieces), dynamic=True)
    for n in (3, 3, 4):
        compiled(xp.ones(n))
    assert "".join(pieces.seen) == "313141"
    with pytest.raises(sg.UnsupportedError, match="the text of a traced value"):
        sg.compile(lambda x: print(x, file=pieces))(xp.ones(1))
    assert sg.compile(lambda x: print(x, file=Pieces()) or x)(xp.ones(1)) == 1


def test_a_file_that_is_read_back(tmp_path):
    path, log = tmp_path / "size", io.StringIO()

    def fn(x, mode):
        with open(path, mode) as file:
            print(len(x), file=file)
            file.write(f"{len(x) + 1}")
        return path.read_text()

    compiled = sg.compile(fn, dynamic=True)
    assert compiled(np.ones(3), "w+") == "3\n4"
    with pytest.raises(sg.UnsupportedError, match="has written a traced value"):
        compiled(np.ones(3), "w")
    with pytest.raises(sg.UnsupportedError, match="reads the function's output"):
        sg.compile(lambda x: (log.write("a"), log.getvalue()))(np.ones(1))
