from collections import Counter

from checks_support.random_guards import check_seed


def test_strings_and_program_agree_with_python_on_random_guards():
    counts = sum(map(check_seed, range(600)), Counter())
    assert min(counts["passed"], counts["failed"]) > 2000
    assert counts["refused"] < 30
