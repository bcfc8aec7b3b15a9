"""Runs every benchmark, each in a process of its own, and prints one table."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import Row, print_table


def _rows(name: str) -> list[Row]:
    rows: list[Row] = importlib.import_module(f"benchmarks.{name}").run()
    return rows


def main() -> None:
    rows = []
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        print(f"running {path.stem}", file=sys.stderr)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows += pool.submit(_rows, path.stem).result()
    print_table(rows)


if __name__ == "__main__":
    main()
