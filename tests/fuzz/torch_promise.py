"""Traces random PyTorch programs, and compares their replays with eager.

Usage: PYTHONPATH=tests python tests/fuzz/torch_promise.py [COUNT [FIRST_SEED]]
"""

import sys
from collections import Counter

import torch
from support.torch_programs import check_program

count, first = (*map(int, sys.argv[1:]), *(10_000, 0)[len(sys.argv) - 1 :])
torch.set_num_threads(1)
totals = Counter()
for seed in range(first, first + count):
    try:
        totals += check_program(seed)
    except Exception as error:
        totals["wrong"] += 1
        notes = getattr(error, "__notes__", ())
        print(f"WRONG {type(error).__name__}: {str(error)[:300]}", *notes, "", sep="\n", flush=True)
valid = totals["equal"] + totals["call refused"]
print(f"{count} programs, {totals['wrong']} wrong, {totals['trace refused'] / count:.1%} refused")
print(f"{valid} calls that eager accepts, {totals['call refused'] / valid:.1%} refused")
print(f"{totals['both raise']} calls that eager rejects, each rejected")
sys.exit(bool(totals["wrong"]))
