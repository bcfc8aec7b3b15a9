"""Updates the NumPy table of docs/supported.md: `python -m tests.support.numpy.listing`."""

import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from shapeguard.adapters.numpy.rules import UFUNC_METHODS, callbacks, queries
from shapeguard.adapters.numpy.table import BY_NAME

PAGE = Path(__file__).parents[3] / "docs" / "supported.md"
ROWS = re.compile(r"(?<=\| Kind \| Functions \|\n\|---\|---\|\n)(?:\|.*\n)+")


def families():
    """The names under each heading, which is the first sentence of the module with their rules."""
    found = defaultdict(list)
    for name, op in BY_NAME.items():
        holder, _, last = name.removesuffix(".__getitem__").rpartition(".")
        repeats = (holder.count(".") == 1 and last in UFUNC_METHODS and "linalg" not in holder) or (
            holder.startswith("np.random.") and f"np.random.{last}" in BY_NAME
        )
        if name.startswith(("np.", ".")) and not repeats:
            module = sys.modules[getattr(op.rule, "func", op.rule).__module__]
            heading = "Ufuncs" if type(op.target) is np.ufunc else _heading(module)
            found[heading].append(f"{holder}.{last}")
    for module, functions in ((queries, queries.QUERIES), (callbacks, callbacks.CALLING_BACK)):
        found[_heading(module)] = [f"np.{function.__name__}" for function in functions]
    return found


def _heading(module):
    return module.__doc__.partition(".")[0]


def rows():
    return "".join(
        f"| {heading} | {', '.join(f'`{name}`' for name in sorted(names))} |\n"
        for heading, names in sorted(families().items())
    )


if __name__ == "__main__":
    PAGE.write_text(ROWS.sub(rows(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
