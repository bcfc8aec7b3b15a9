"""The first trace of a PyTorch model, beside symbolic `make_fx`.

Each trace runs in a process of its own, after the same one-line function has been traced there to
load the tracer. Both sides end with the graph's Python source. Memory is the growth of the
process's peak resident size.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Row, print_table, time_once

ROOT = Path(__file__).parents[1]
ROUNDS = 3
WORK = {
    "gpt2": ("12-layer GPT-2, forward and backward", 30),
    "llama": ("12-layer Llama, forward and backward", 30),
    "windowed_attention": ("windowed attention", None),
    "unet": ("U-Net", None),
}


def _program(name):
    """A function of the parameters and the inputs, as `make_fx` needs, and example arguments."""
    import torch
    from support import torch_models as models

    case = (models.TRANSFORMERS | models.OTHERS)[name]
    trains = name in models.TRANSFORMERS
    model = case.build(12, use_cache=False) if trains else case.build()
    inputs = case.inputs(5, 7)

    def run(inputs, state=None):
        if state is None:
            output, parameters = model(**inputs), list(model.parameters())
        else:
            output = torch.func.functional_call(model, state, kwargs=inputs)
            parameters = [each for each in state.values() if each.requires_grad]
        if not trains:
            return output
        loss = output.logits.square().mean()
        return loss, torch.autograd.grad(loss, parameters)

    return run, inputs, dict(model.named_parameters()) | dict(model.named_buffers())


def _with_shapeguard(fn, inputs, state):
    import shapeguard as sg

    return sg.minimal_fx_tracer(fn, dynamic=True)(inputs).code


def _with_make_fx(fn, inputs, state):
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    # Only the inputs get symbolic sizes, as on our side.
    mode = FakeTensorMode(shape_env=ShapeEnv())
    inputs = {key: mode.from_tensor(x, static_shapes=False) for key, x in inputs.items()}
    state = {key: mode.from_tensor(x, static_shapes=True) for key, x in state.items()}
    return make_fx(lambda a, b: fn(a, b), tracing_mode="symbolic")(inputs, state).code


def _measure(name, tracer):
    import torch

    sys.path.append(str(ROOT / "tests"))
    trace = {"shapeguard": _with_shapeguard, "make_fx": _with_make_fx}[tracer]
    program = _program(name)
    trace(lambda inputs, state=None: inputs["x"] + 1, {"x": torch.ones(3)}, {})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = time_once(lambda: trace(*program))
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def _in_new_process(name, tracer):
    command = [sys.executable, "-m", __spec__.name, name, tracer]
    done = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])


def run() -> list[Row]:
    rows = []
    for name, (work, target) in WORK.items():
        rounds = [
            [_in_new_process(name, tracer) for tracer in ("shapeguard", "make_fx")]
            for _ in range(ROUNDS)
        ]
        (ours, our_memory), (peers, peer_memory) = map(min, zip(*rounds, strict=True))
        note = f"peak memory +{our_memory:.1f} MB against +{peer_memory:.1f} MB"
        rows.append(Row(f"First trace: {work}", ours, "symbolic make_fx", peers, target, note))
    return rows


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(_measure(*sys.argv[1:])))
    else:
        print_table(run())
