"""A traced PyTorch program, guards included, beside the eager one. The models are small, so
that whatever the replay adds to each operator shows."""

from __future__ import annotations

import sys
from pathlib import Path

import torch

import shapeguard as sg
from benchmarks.harness import Row, best_time, print_table

TARGET = 1 / 1.05


def _training_step(model):
    def step(**inputs):
        model.zero_grad()
        output = model(**inputs)
        getattr(output, "logits", output).square().mean().backward()

    return step


def _row(work, fn, case):
    traced = sg.minimal_fx_tracer(fn, dynamic=True)(**case.inputs(5, 7))
    inputs = case.inputs(2, 12)
    ours, eager = best_time(lambda: traced(**inputs), lambda: fn(**inputs), repeats=15)
    return Row(f"Replay: {work}", ours, "eager", eager, TARGET)


def run() -> list[Row]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support import torch_models as models

    cases = models.TRANSFORMERS | models.OTHERS
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            names = ("gpt2", "llama", "resnet", "unet", "windowed_attention", "experts")
            rows = [_row(name, cases[name].build(), cases[name]) for name in names]
        for name in ("gpt2", "llama", "resnet"):
            step = _training_step(cases[name].build().train())
            rows.append(_row(f"{name} training step", step, cases[name]))
    finally:
        torch.set_num_threads(threads)
    return rows


if __name__ == "__main__":
    print_table(run())
