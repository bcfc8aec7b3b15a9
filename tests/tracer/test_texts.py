import types

import numpy as np
import pytest

import shapeguard as sg

SCALES = {"w3": 2.0, "w4": 5.0, "(3,)": 7.0}


def through_a_variable(x):
    key = f"w{len(x)}"
    if key in SCALES:
        return x * SCALES[key]
    return x


def matched(x):
    match str(len(x)):
        case "3":
            return x * 2
    return x


READERS = [
    lambda x: x * SCALES.get(f"w{len(x)}", 0.0),
    lambda x: x * SCALES.get(str(x.shape), 0.0),
    lambda x: x * SCALES.get("".join(["w", str(len(x))]), 0.0),
    lambda x: x * len(str(len(x))),
    lambda x: x * ("w" + str(len(x)) == "w3"),
    lambda x: x * getattr(types.SimpleNamespace(w3=2), f"w{len(x)}", 1),
    through_a_variable,
    matched,
]


@pytest.mark.parametrize("fn", READERS)
def test_computing_with_the_text_of_a_size_fixes_it(fn):
    traced = sg.minimal_fx_tracer(fn, dynamic=True)(np.ones(3))
    assert traced(np.ones(3)).tolist() == fn(np.ones(3)).tolist()
    assert "test_texts.py" in traced.check_verbose(np.ones(4))


@pytest.mark.parametrize("fn", READERS)
def test_the_cache_traces_such_a_function_for_each_size(fn):
    compiled = sg.compile(fn)
    for length in (5, 4, 3, 12):
        np.testing.assert_array_equal(compiled(np.ones(length)), fn(np.ones(length)))


def test_messages_fix_no_size(capsys):
    def fn(x, layer):
        message = f"got {x.shape}"
        print(message, repr(len(x)), SCALES[f"w{layer}"])
        if x.ndim != 1:
            raise ValueError(message)
        return x * len(x)

    traced = sg.minimal_fx_tracer(fn, dynamic=True)(np.ones(3), 4)
    assert capsys.readouterr().out == "got (s0,) s0 5.0\n"
    assert traced(np.ones(2), 4).tolist() == [2, 2]
