"""A contract and a watched call, against a bare call and against jaxtyping with beartype."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from beartype import beartype
from jaxtyping import Float, jaxtyped

import shapeguard as sg
from benchmarks.harness import Row, best_time, print_table

SPECS = {"q": "b s d", "k": "b t d", "v": "b t d"}
CALL = "{}(q, k, v)"
# A goal is the least peer/ours, so "at most 5 times a bare call" is a fifth.
NEAR_BARE = 1 / 5


def bare(q: Any, k: Any, v: Any) -> Any:
    return q


class Layer:
    def bare(self, q: Any, k: Any, v: Any) -> Any:
        return q

    @sg.shapes(**SPECS, returns="b s d")
    def checked(self, q: Any, k: Any, v: Any) -> Any:
        return q


def annotated(cls: type) -> Callable[..., Any]:
    def attend(q: Any, k: Any, v: Any) -> Any:
        return q

    attend.__annotations__ = {name: Float[cls, spec] for name, spec in SPECS.items()}
    attend.__annotations__["return"] = Float[cls, "b s d"]
    return attend


def rows_for(library: Any, cls: type, has_goals: bool) -> Iterator[Row]:
    def call(s: int, t: int) -> tuple[Any, ...]:
        return library.zeros((2, s, 8)), library.zeros((2, t, 8)), library.zeros((2, t, 8))

    calls = [call(2 + step % 37, 2 + step % 23) for step in range(200)]
    names = {
        "bare": bare,
        "layer": Layer(),
        "contract": sg.shapes(**SPECS, returns="b s d")(bare),
        "watch": sg.watch(bare),
        "guarding": sg.watch(bare, expect=SPECS),
        "from_annotations": sg.shapes(annotated(cls)),
        "jaxtyped": jaxtyped(typechecker=beartype)(annotated(cls)),
    }
    callees = [*names.keys() - {"layer"}, "layer.bare", "layer.checked"]
    # The sizes differ from call to call. The loop's own cost is taken off.
    loops = [f"for q, k, v in calls: {CALL.format(name)}" for name in callees]
    for each in loops:  # the first pass builds the check programs
        exec(each, {**names, "calls": calls})
    *totals, loop = best_time(
        *loops,
        "for q, k, v in calls: pass",
        names={**names, "calls": calls},
        repeats=100,
        seconds=0.001,
    )
    seconds = {
        name: (total - loop) / len(calls) for name, total in zip(callees, totals, strict=True)
    }

    def row(work: str, ours: str, peer: str, target: float | None) -> Row:
        peer_name = "jaxtyping with beartype" if peer == "jaxtyped" else "a bare call"
        note = f"{seconds[ours] / seconds[peer]:.1f} times a bare call" * (peer != "jaxtyped")
        work = f"{work}, 3 {'NumPy arrays' if library is np else 'torch tensors'}"
        return Row(
            work, seconds[ours], peer_name, seconds[peer], target if has_goals else None, note
        )

    yield row("Contract with a result", "contract", "bare", NEAR_BARE)
    yield row("Contract on a method", "layer.checked", "layer.bare", NEAR_BARE)
    yield row("Contract from annotations", "from_annotations", "jaxtyped", 50)
    yield row("Watched call", "watch", "bare", NEAR_BARE)
    yield row("Watched call with expect", "guarding", "bare", NEAR_BARE)


def run() -> list[Row]:
    return [*rows_for(np, np.ndarray, True), *rows_for(torch, torch.Tensor, False)]


if __name__ == "__main__":
    print_table(run())
