"""Trace a NumPy transformer once, and use the trace at other shapes. Run with `make demo`."""

import time
import timeit

import numpy as np

import shapeguard as sg
from examples.transformer import forward, loss, make_weights

WEIGHTS = make_weights()


def model(tokens):
    logits = forward(WEIGHTS, tokens)
    return logits, loss(logits, tokens)


def make_tokens(batch, sequence):
    return np.random.default_rng(batch * sequence).integers(0, 256, (batch, sequence))


def section(title, lines):
    print(f"\n{title}")
    for line in lines:
        print("  " + str(line).replace("\n", "\n  "))


def compare(traced, tokens):
    replayed, eager = traced(tokens), model(tokens)
    if not all(map(np.array_equal, replayed, eager)):
        raise SystemExit(f"the replay differs from eager at {tokens.shape}")
    return f"tokens {tokens.shape} -> logits {replayed[0].shape}, equal to eager"


def refusal(traced, tokens):
    try:
        traced(tokens)
    except sg.ShapeGuardError as error:
        return f"{type(error).__name__}: {error}"
    raise SystemExit(f"a wrong input of shape {tokens.shape} was not refused")


def nanoseconds(statement, **names):
    calls = 100_000
    return min(timeit.repeat(statement, globals=names, number=calls, repeat=5)) / calls * 1e9


def main():
    tokens = sg.mark_dynamic(make_tokens(4, 16), [0, 1])
    start = time.perf_counter()
    traced = sg.minimal_fx_tracer(model)(tokens)
    elapsed = time.perf_counter() - start
    print(f"Traced at tokens {tokens.shape}, with batch and sequence marked dynamic:")
    print(f"  {len(traced.graph)} nodes in {elapsed * 1e3:.0f} ms, with the first import")

    section("Output shapes", [f"logits {traced.output_shapes[0]}, loss {traced.output_shapes[1]}"])
    section("Guards", sg.produce_guards(traced))
    section("Runtime asserts", [f"{each}  ({each.message})" for each in traced.runtime_asserts])
    shapes = [(2, 7), (3, 100), (8, 33)]
    section("Replays", [compare(traced, make_tokens(*shape)) for shape in shapes])
    wrong = [make_tokens(2, 600), tokens.astype(np.int32), np.zeros_like(tokens)]
    section("Wrong inputs", [refusal(traced, each) for each in wrong])

    per_check = nanoseconds("check(tokens)", check=traced.check, tokens=tokens)
    section("Time per check", [f"traced.check: {per_check:.0f} ns"])


if __name__ == "__main__":
    main()
