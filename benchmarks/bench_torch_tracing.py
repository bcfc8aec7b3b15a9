"""The first trace of a PyTorch model, beside symbolic `make_fx`.

Each trace runs in a process of its own, after the same one-line function has been traced there to
load the tracer. Both sides end with the graph's Python source. Memory is the growth of the
process's peak resident size. Ours is measured twice: with an empty cache of rewritten code, which
it fills, and then with that cache.
"""

from __future__ import annotations

import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Row, print_table, time_once

ROOT = Path(__file__).parents[1]
# What each row is called, its goal and its rounds.
WORK = {
    "gpt2": ("12-layer GPT-2, forward and backward", 40, 8),
    "llama": ("12-layer Llama, forward and backward", 40, 3),
    "windowed_attention": ("windowed attention", None, 3),
    "unet": ("U-Net", None, 3),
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


def _keep_rewritten_code_in(folder):
    from shapeguard.capture import code_cache

    code_cache.path_beside = lambda bytecode: f"{folder}/{bytecode.replace(os.sep, '-')}"
    sys.dont_write_bytecode = False


def _measure(name, tracer, cache=None):
    import torch

    sys.path.append(str(ROOT / "tests"))
    trace = {"shapeguard": _with_shapeguard, "make_fx": _with_make_fx}[tracer]
    program = _program(name)
    if cache:
        _keep_rewritten_code_in(cache)
    trace(lambda inputs, state=None: inputs["x"] + 1, {"x": torch.ones(3)}, {})
    gc.collect()  # the imports leave a full collection due, which would fall on either by chance
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = time_once(lambda: trace(*program))
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def _in_new_process(*arguments):
    command = [sys.executable, "-m", __spec__.name, *arguments]
    done = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])


def _round(name):
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (_in_new_process(name, "shapeguard", cache) for _ in range(2))
    return cold, warm, _in_new_process(name, "make_fx")


def run() -> list[Row]:
    rows = []
    for name, (work, target, count) in WORK.items():
        rounds = [_round(name) for _ in range(count)]
        cold, warm, (peers, peer_memory) = map(min, zip(*rounds, strict=True))
        for label, (ours, our_memory) in (("First trace", cold), ("With cached code", warm)):
            note = f"peak memory +{our_memory:.1f} MB against +{peer_memory:.1f} MB"
            rows.append(Row(f"{label}: {work}", ours, "symbolic make_fx", peers, target, note))
    return rows


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(_measure(*sys.argv[1:])))
    else:
        print_table(run())
