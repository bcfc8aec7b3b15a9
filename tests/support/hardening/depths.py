"""Nests each kind of expression without end, on a small stack, and uses the deepest allowed."""

import contextlib
import itertools
import json
import resource
import sys
import threading

from support.checks.programs import guarded

import shapeguard as sg
from shapeguard import _C

STEPS = {
    "division": lambda e, n: (e + 1) // n,
    "by a constant": lambda e, n: (3 * e + n) // 2,
    "remainder": lambda e, n: (3 * e + 1) % 7 // 2 + n,
    "clamp": lambda e, n: sg.sym_min(sg.sym_max(e - n, 0) + 1, n),
    "choice": lambda e, n: sg.sym_ite(e > 3, e - 1, n),
    "bits": lambda e, n: (e ^ n) + 1,
    "float": lambda e, n: e * 0.5 + n,
    "logic": lambda e, n: ((e > 2 if e is n else e) & (n != 5)) | (n % 3 == 0),
}


def nest(step, times):
    """A new symbol, and the steps taken from it; or the number that were allowed, and why."""
    e = n = sg.ShapeEnv().create_symbol(7, "n")
    for done in range(times):
        try:
            e = step(e, n)
        except sg.UnsupportedError as error:
            return done, str(error)
    return n, e


def use(name):
    depth, refusal = nest(STEPS[name], 200_000)
    n, e = nest(STEPS[name], depth - 3)
    env = _C.env_of(n)
    cond = e if isinstance(e, sg.SymBool) else e != 3
    uses = [
        lambda: (str(e), _C.free_symbols(e), _C.evaluate(e, {"n": n + 1}), sg.sym_not(cond)),
        lambda: (_C.hint(e), env.simplify(e), env.prove(cond), env._smallest(cond, [n])),
        lambda: isinstance(e, sg.SymFloat) or env.bounds(e),
        lambda: bool(cond),
        lambda: env.produce_guards([n], ["n"]),
        lambda: guarded(env, n=n).check_verbose(9),
        lambda: _C.lower(env, [(n, 0)], [(e, 1)]),
    ]
    for work in uses:
        with contextlib.suppress(sg.UnsupportedError):
            work()
    return depth, refusal


def chain_replacements():
    """Recursion that does not follow the depth of any expression."""
    env = sg.ShapeEnv()
    with contextlib.suppress(sg.UnsupportedError):
        symbols = [env.create_unbacked_symint(min=0) for _ in range(700)]
        for later, earlier in itertools.pairwise(reversed(symbols)):
            sg.check(later == earlier + 1)
        env.prove(symbols[-1] > symbols[0])


def in_new_thread(stack, work):
    threading.stack_size(stack)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def in_main_thread(stack, work):
    resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
    work()


if __name__ == "__main__":
    results, stack = {}, int(sys.argv[1]) * 1024
    run = in_main_thread if "main" in sys.argv else in_new_thread
    run(stack, chain_replacements)
    for name in STEPS:
        run(stack, lambda name=name: results.update({name: use(name)}))
    print(json.dumps(results))
