"""Checks the solver against enumeration on random cases.

Run as `python -m tests.fuzz.fuzz_solver [--cases N] [--start SEED]`.
"""

import argparse
import collections

from tests.solver_support import differential, generate

ALL_RUNGS_OFF = (True, True, True)
# Where "unknown" is allowed, giving up sooner saves time and tests giving up.
SMALL_BUDGET = 400_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--start", type=int, default=0)
    options = parser.parse_args()
    tally = collections.Counter()
    failures = 0
    for seed in range(options.start, options.start + options.cases):
        family = generate.FAMILIES[seed % len(generate.FAMILIES)]
        # The fast rungs answer so much that the engine would see little without this.
        settings = {"skip": ALL_RUNGS_OFF} if seed % 5 == 0 else {}
        if family != "linear" and seed % 7 != 0:
            settings["budget"] = SMALL_BUDGET
        sample = generate.sample(family, seed)
        try:
            status = differential.check(sample, **settings)
        except AssertionError as error:
            failures += 1
            print(f"{family} {seed}: {error}", flush=True)
        else:
            tally[family, status] += 1
    for (family, status), count in sorted(tally.items()):
        print(f"{family:10} {status:11} {count:8,}")
    print(f"{options.cases:,} cases, {failures} failures")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
