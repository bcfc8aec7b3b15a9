"""Each allocation of the core fails in turn."""

import gc
import itertools

import pytest
from support.hardening.scripts import SCRIPTS, compile_steps, new_namespace, run_step

from shapeguard import _C


def run_with_retries(steps):
    """What the steps gave, and how many had to be run again."""
    names = new_namespace()
    results, retries = [], 0
    for step in steps:
        try:
            results.append(run_step(*step, names))
        except MemoryError:
            retries += 1
            results.append(run_step(*step, names))
    names.clear()
    return results, retries


@pytest.fixture
def quick_collection():
    gc.collect()
    gc.freeze()
    yield
    _C._fail_allocation(-1)
    gc.unfreeze()


@pytest.mark.usefixtures("quick_collection")
@pytest.mark.parametrize("script", sorted(SCRIPTS.keys() - {"tensor guards", "graphs", "syntax"}))
def test_a_failed_allocation_raises_leaks_nothing_and_can_be_retried(script):
    steps = compile_steps(script)
    expected, _ = run_with_retries(steps)
    gc.collect()
    blocks = _C._live_blocks()
    for allocation in itertools.count():
        _C._fail_allocation(allocation)
        results, retries = run_with_retries(steps)
        if _C._fail_allocation(-1):
            break
        assert (results, retries) == (expected, 1), f"allocation {allocation}"
        if _C._live_blocks() != blocks:
            gc.collect()
        assert _C._live_blocks() == blocks, f"allocation {allocation}"
    assert allocation > 10
