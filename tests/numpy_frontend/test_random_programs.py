from collections import Counter

from numpy_support.generator import MARKS, run


def test_a_replay_equals_eager_or_is_refused():
    seen = sum(map(run, range(600)), Counter())
    assert all(seen[kind, "equal"] > 20 for kind in MARKS), seen
