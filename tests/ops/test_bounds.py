"""The interval arithmetic that costs and converted loops share, against Python's integers."""

import operator
import random
from itertools import product

import shapeguard as sg
from shapeguard import _C
from shapeguard.ops.bounds import Bounds

RANGES = {"u": (-3, 4), "v": (0, 5)}


class InTermsOfN(Bounds):
    def is_usable(self, size):
        return all(str(each) == "n" for each in _C.free_symbols(size))

    def of_whole(self, size, upper):
        return RANGES[str(size)][upper] if _C.structure(size)[0] == "symbol" else None


def expression(rng, leaves, depth):
    if not depth:
        return rng.choice(leaves)
    a, b = (expression(rng, leaves, depth - 1) for _ in range(2))
    divisor = rng.choice([3, leaves[0]])
    binary = rng.choice([operator.add, operator.sub, operator.mul, sg.sym_min, sg.sym_max])
    others = [-a, a // divisor, a % divisor, a**2, sg.sym_ite(a < b, a + 1, b)]
    return rng.choice([binary(a, b), rng.choice(others)])


def test_bounds_hold_at_every_value():
    rng, env, bounds = random.Random(0), sg.ShapeEnv(), InTermsOfN()
    leaves = [env.create_unbacked_symint("n", min=1), 2]
    leaves += [
        env.create_unbacked_symint(x, min=low, max=high) for x, (low, high) in RANGES.items()
    ]
    values = product((1, 4), *(range(low, high + 1) for low, high in RANGES.values()))
    points = [dict(zip("nuv", each, strict=True)) for each in values]
    found = 0
    for _ in range(300):
        size = expression(rng, leaves, rng.choice((1, 2, 3)))
        for bound, holds in ((bounds.least(size), operator.le), (bounds.most(size), operator.ge)):
            if bound is not None:
                found += 1
                assert bounds.is_usable(bound)
                assert all(holds(_C.evaluate(bound, x), _C.evaluate(size, x)) for x in points), size
    assert found > 400
