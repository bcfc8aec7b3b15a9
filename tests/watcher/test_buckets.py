import itertools
import random
import tracemalloc

import numpy as np
import pytest

import shapeguard as sg


def watched(lengths):
    watch = sg.watch(lambda x, mask=None: None, expect={"x": "seq"}, where=["seq >= 0"])
    for step, length in enumerate(lengths):
        # Two structures, in each of which the length may be constant for a while.
        watch(np.broadcast_to(0, length), np.ones(1) if step % 5 == 4 else None)
    return watch


def wasted(lengths, sizes):
    padded = sum(min(size for size in sizes if size >= length) for length in lengths)
    return 1 - sum(lengths) / padded


@pytest.mark.parametrize("seed", range(20))
def test_no_other_sizes_waste_less(seed):
    rng = random.Random(seed)
    pool = rng.sample(range(3000), 9)
    lengths = [pool[0]] * rng.randrange(40) + rng.choices(pool, range(1, 10), k=120)
    watch, seen = watched(lengths), sorted(set(lengths))
    for count in (1, 2, 4):
        sizes, share = watch.buckets("seq", count)
        others = itertools.combinations(seen[:-1], count - 1)
        assert len(sizes) == count and share == pytest.approx(wasted(lengths, sizes))
        assert share == pytest.approx(min(wasted(lengths, (*each, seen[-1])) for each in others))
    assert watch.buckets("seq", 50) == watch.gather().buckets("seq", 50) == (seen, 0)


def test_many_sizes_take_bounded_memory_and_the_share_stays_exact():
    lengths = list(range(1, 40_001))
    random.Random(0).shuffle(lengths)
    watch = watched(lengths[:5000])
    tracemalloc.start()
    for length in lengths[5000:]:
        watch(np.broadcast_to(0, length))
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    sizes, share = watch.buckets("seq", 4)
    assert grown < 100_000 and share == pytest.approx(wasted(lengths, sizes))
    assert share == pytest.approx(wasted(lengths, (10_000, 20_000, 30_000, 40_000)), abs=1e-4)


def test_a_named_size_that_never_varied():
    assert watched([7] * 9).buckets("seq", 3) == ([7], 0)
    assert watched([0, 0]).buckets("seq", 3) == ([0], 0)


@pytest.mark.parametrize(
    ("name", "count", "error", "message"),
    [
        ("n", 2, ValueError, "no size named 'n'. The names are: seq"),
        ("seq", 0, ValueError, "at least 1"),
        ("seq", 2.0, TypeError, "not float"),
    ],
)
def test_bad_arguments(name, count, error, message):
    with pytest.raises(error, match=message):
        watched([2, 3]).buckets(name, count)
