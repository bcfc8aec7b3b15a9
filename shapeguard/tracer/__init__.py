"""Tracing a function into a guarded graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shapeguard import _C
from shapeguard.regions import Plan
from shapeguard.tracer.calls import is_module
from shapeguard.tracer.policy import ShapePolicy
from shapeguard.tracer.program import TracedProgram
from shapeguard.tracer.recording import Recording, record
from shapeguard.tracer.warming import WarmUpProgram

if TYPE_CHECKING:
    import torch

__all__ = [
    "Recording",
    "ShapePolicy",
    "TracedProgram",
    "minimal_fx_tracer",
    "produce_guards",
    "record",
]


def minimal_fx_tracer(
    fn: Callable[..., Any],
    module: torch.nn.Module | None = None,
    *,
    dynamic: bool = False,
    **shape_env_settings: bool,
) -> Callable[..., TracedProgram]:
    """A function that traces `fn` at the example arguments it is called with.

    Args:
        fn: A function over NumPy arrays or tensors, or an `nn.Module`.
        module: The `nn.Module` whose state a function uses.
        dynamic: Make unmarked axes symbolic, with one symbol for equal sizes. Else they are static.
        shape_env_settings: Those of `ShapeEnv`.

    Returns:
        The tracer. The program that it gives checks its guards, then runs its `graph`.

    Example:
        >>> traced = sg.minimal_fx_tracer(lambda x: x.sum(1), dynamic=True)(np.ones((4, 3)))
        >>> traced(np.ones((2, 5)))
        array([5., 5.])
    """
    if not callable(fn):
        raise TypeError(f"fn must be a function or an nn.Module, not {type(fn).__name__}")
    if module is not None and not is_module(module):
        raise TypeError(
            f"module must be an nn.Module or None, not {type(module).__name__}. "
            "The example goes in a second call: minimal_fx_tracer(fn)(x)"
        )
    _C.ShapeEnv(**shape_env_settings)  # a misspelt setting fails here, not at the first call

    def recorded(args: tuple[object, ...], kwargs: dict[str, object]) -> Recording:
        def attempt(plan: Plan) -> Recording:
            env, policy = _C.ShapeEnv(**shape_env_settings), ShapePolicy(dynamic)
            policy.defers_refusals = True
            return record(fn, args, kwargs, env=env, policy=policy, module=module, plan=plan)

        return Plan(
            defers=shape_env_settings.get("prefer_deferred_runtime_asserts_over_guards", False)
        ).traced(attempt)

    def trace(*args: object, **kwargs: object) -> TracedProgram:
        if not (recording := recorded(args, kwargs)).filled:
            return TracedProgram(recording)
        program = WarmUpProgram(recording)
        program.trace_again = lambda: TracedProgram(recorded(args, kwargs))
        return program

    return trace


def produce_guards(
    traced: TracedProgram, *, ignore_static: bool = True, dialect: str | None = None
) -> list[str]:
    """The conditions on sizes, strides and int arguments under which `traced` is valid.

    Args:
        traced: A traced or exported program.
        ignore_static: Leave out the sizes, strides and offsets that were constant from the start.
        dialect: "numpy" for `x.shape[0]`, or "torch" for `x.size()[0]`. By default, the array's.

    Returns:
        Python expressions over `L`, the arguments by name.

    Example:
        >>> sg.produce_guards(sg.minimal_fx_tracer(lambda x: x[5], dynamic=True)(np.ones(8)))
        ["L['x'].shape[0] >= 6"]
    """
    if not isinstance(traced, TracedProgram):
        raise TypeError(f"produce_guards takes a traced program, not {type(traced).__name__}")
    expectations = [
        each
        for each in traced._recording.expectations
        if each.source.root.kind == "argument" or each.has_symbols
    ]
    strided = {each.source for each in expectations if each.kind == "strides"}
    placeholders, sources = [], []
    for kind, source, value in expectations:
        if kind == "array" and source not in strided:
            value = dataclasses.replace(value, strides=None)
        if kind in ("array", "scalar") or (kind == "value" and type(value) is int):
            placeholders.append(value)
            sources.append(source.text)
    return traced.shape_env.produce_guards(
        placeholders, sources, ignore_static=ignore_static, dialect=dialect
    )
