from collections import Counter

import pytest

pytest.importorskip("torch")

from support.torch_programs import check_program


def test_random_programs_replay_as_eager_runs_or_are_refused():
    totals = sum(map(check_program, range(250)), Counter())
    assert totals["traced"] > 4 * totals["trace refused"]
    assert totals["equal"] > totals["call refused"] / 2
