"""NumPy writes over a large operand that nothing else holds, which decides the result's layout."""

import linecache
import pickle
import random

import numpy as np
import pytest
from support.numpy.comparing import floats, quiet

import shapeguard as sg

PRELUDE = """
import functools, math, operator
import numpy as np

def doubled(a):
    made = a * 2
    return made

def kept(a, into):
    made = a + 1
    into.append(made)
    return made

def viewed(a, into):
    made = a - 1
    into.append(made[1:])
    return made

def converted(a):
    made = a / 3
    made += 1
    return np.asarray(made)

def chained(a):
    scaled = a * 3
    shifted = scaled + 1
    return shifted

def added(a, b):
    return a + b

def quotient(a, b):
    with np.errstate(divide="ignore"):
        return (a * 2) / b

def looped(a):
    for _ in range(len(a) // 16):
        a = a * 3
    return a

def either(a, b, x):
    if x[0, 0, 0] > 0:
        return a * 2
    return b

class Wrapper:
    def __init__(self, a):
        self.a = a

    def __add__(self, other):
        return self.a + other
"""
OPERANDS = (
    *("{a}", "{a}", "({a} * 2)", "(-{a})", "{a}.copy('K')", "np.negative({a})", "{a}.T"),
    *("doubled({a})", "kept({a}, log)", "viewed({a}, log)", "viewed({a}, [])", "converted({a})"),
    *("chained({a})", "np.asarray({a})", "np.ascontiguousarray({a})", "np.asfortranarray({a})"),
    *("[{a} * 2][0]", "({a} * 2)[:]", "({a} if len(x) > 3 else 0)", "(named := {a} * 2)"),
    *("({a} * 1j)", "{a}.real.astype('f4')", "np.ones(x.shape, order='F')", "{a}.sum(0)"),
    *("({a}\n    * 2)", "np.broadcast_arrays({a}, 1)[0]", "np.complex128(0.3 + 0.7j)"),
)
IN_REGIONS = ("looped({a})", "either({a}, {a}, x)", "({a} * 2 if x[0, 0, 0] > 0 else {a} + 1)")
OPERATIONS = (
    *("{} + {}", "{} - {}", "{} * {}", "{} / {}") * 3,
    *("(0.3 + 0.7j) * {} * {}", "np.add({}, {})", "added({}, {})", "quotient({}, {})"),
    *("Wrapper({}) + {}", "sum([{}, {}, y])", "math.prod([{}, {}])"),
    *("sum(map(doubled, [{}]), {})", "functools.reduce(operator.add, [{}, {}, x])"),
    "functools.reduce(lambda p, q: p + q, [{}, {}])",
    *("({} * x).real.copy('K') // {}.real", "({} * x).real.astype(int) ^ {}.real.astype(int)"),
)
# Without source, the trace cannot tell these from the operator itself, or from any other call.
BY_NAME = ("operator.mul({}, {})", "({} * x).__add__({})")


def define(source, label, has_source=True):
    source, filename = PRELUDE + source, f"<elision {label}>"
    if has_source:
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    exec(compile(source, filename, "exec"), namespace := {"__name__": __name__})
    return namespace["fn"]


def random_source(rng, operands, operations):
    names, lines = ["x", "y"], ["def fn(x, y):", "log = []"]
    for step in range(4):
        pair = [rng.choice(operands).format(a=rng.choice(names)) for _ in range(2)]
        lines.append(f"v{step} = {rng.choice(operations).format(*pair)}")
        lines.append(f"v{step} = v{step} if np.ndim(v{step}) == 3 else y")
        names.append(f"v{step}")
    return "\n    ".join([*lines, "return v0, v1, v2, v3"])


def laid_out(size, rng):
    return floats(size, size, size, seed=rng.randrange(4)).transpose(rng.sample(range(3), 3))


def assert_identical(ours, theirs, note=""):
    for a, b in zip(ours, theirs, strict=True):
        assert (a.dtype, a.strides) == (b.dtype, b.strides), note
        assert np.array_equal(a, b, equal_nan=True), note


def check_program(seed):
    rng = random.Random(seed)
    has_source, has_regions = seed % 4 > 0, seed % 4 == 3
    operands = OPERANDS + IN_REGIONS * 3 * has_regions
    source = random_source(rng, operands, OPERATIONS + BY_NAME * has_source)
    fn, example = define(source, seed, has_source), (floats(5, 5, 5), floats(5, 5, 5, seed=1))
    with quiet():
        program = sg.export(fn, example, dynamic_shapes=("n n n",) * 2, where=["n >= 4"])
        if seed % 3 == 0:
            program = pickle.loads(pickle.dumps(program))
        # At 32 a float64 array has just the 256 KiB that it takes.
        for size in (6, 32, 32):
            x, y = laid_out(size, rng), laid_out(size, rng)
            assert_identical(program(x, y), fn(x, y), source)


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_random_programs_give_eagers_bits_and_strides(first):
    for seed in range(first, first + 40):
        check_program(seed)


@pytest.mark.parametrize(
    "body",
    [
        "made = x * 2; return made + y",
        "return doubled(x) + y",
        "made = np.negative(x); return np.asarray(made) + y",
        "return quotient(x, y)",
        "log = []; return viewed(x, log) + y",
        "return viewed(x, []) + y",
        "return sum([x, y, y])",
        "return either(x, y, x) + y",
        "return sum(x * k if k else x for k in range(len(x) // 16)) + y",
        "return sum((y * k for k in range(len(x) // 16)), x * 2)",
    ],
)
def test_the_result_has_eagers_order(body):
    fn = define(f"def fn(x, y):\n    {body}", body)
    x, y = np.asfortranarray(abs(floats(32, 32, 32))), floats(32, 32, 32)
    program = sg.export(fn, (x, y), dynamic_shapes=("n n n",) * 2, where=["n >= 32"])
    assert_identical([program(x, y)], [fn(x, y)])


def test_reading_a_size_late_does_not_hold_an_operand():
    def fn(x, rows):
        both = x[:, rows] + np.ones((len(x), rows.sum()))
        return both, np.arange(both.shape[1])

    x, rows = floats(300, 400), np.arange(400) % 3 > 0
    traced = sg.minimal_fx_tracer(fn, dynamic=True)(x, rows)
    assert_identical(traced(x, rows), fn(x, rows))
