"""Runs a function on proxies, and gathers everything that a program is built from."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from shapeguard import _C
from shapeguard.adapters import frontend_for
from shapeguard.errors import DataDependentError, RuntimeAssertError
from shapeguard.graph.graph import Graph
from shapeguard.graph.recorder import Binding, Note, Recorder
from shapeguard.inputs import Expectation, Shape, Source
from shapeguard.tracer import hazards
from shapeguard.tracer.arguments import ArgumentWalker
from shapeguard.tracer.calls import bind_call, library_of, name_of, respell_call
from shapeguard.tracer.policy import ShapePolicy
from shapeguard.tracer.results import ResultWalker
from shapeguard.tracer.texts import refuse_computing_with_text
from shapeguard.tracer.wrappers import bind_as_spelled, sees_spelling


@dataclass(eq=False, repr=False)
class Recording:
    name: str
    library: str
    signature: inspect.Signature
    env: _C.ShapeEnv
    graph: Graph
    expectations: list[Expectation]
    output_shapes: list[Shape]
    # None once the graph is lowered, which fills `runtime_asserts` with those that were kept.
    bindings: list[Binding] | None = None
    runtime_asserts: list[_C.Guard] = field(default_factory=list)
    # Which input each symbol is read from, by name.
    origins: dict[str, str] = field(default_factory=dict)
    assumptions: list[Note] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)

    @property
    def flat_sources(self) -> list[Source]:
        return [node.meta["source"] for node in self.graph.nodes if node.op == "placeholder"]


def record(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    *,
    env: _C.ShapeEnv,
    policy: ShapePolicy,
    module: Any = None,
    any_layout: bool = False,
) -> Recording:
    """Trace one call. The arguments are left as they were, and `env` is not frozen.

    If the function raises, `env.guards` holds the path that led there.
    """
    bound = bind_call(fn, args, kwargs)
    if sees_spelling(fn):
        bound = bind_as_spelled(bound.signature, args, kwargs)
    library = library_of(fn, module, bound.arguments)
    recorder = Recorder(env, any_layout=any_layout)
    frontend = frontend_for(library)(recorder)
    inputs = ArgumentWalker(frontend, policy)
    try:
        with recorder.activated(), frontend.intercepting(fn, module) as callee:
            stand_ins = {
                name: inputs.stand_in(Source.argument(name), value)
                for name, value in bound.arguments.items()
            }
            policy.before_call(env)
            call_args, call_kwargs = respell_call(bound, len(args), kwargs, stand_ins)
            with hazards.no_frozen_draws(library, recorder), hazards.refusals_not_swallowed():
                result = callee(*call_args, **call_kwargs)
            refuse_computing_with_text(env)
            inputs.refuse_unreplayable_changes()
            output, output_shapes = ResultWalker(frontend, inputs.containers).record(result)
            _expect_identities(fn, recorder, inputs)
    except (DataDependentError, RuntimeAssertError) as error:
        _name_the_inputs(error, inputs.origins)
        raise
    finally:
        recorder.finished = True
        inputs.restore()
    policy.after_call(env)
    return Recording(
        name_of(fn),
        library,
        bound.signature,
        env,
        Graph([*recorder.placeholders, *recorder.nodes, output]),
        recorder.expectations,
        output_shapes,
        recorder.bindings,
        origins=inputs.origins,
        assumptions=list(recorder.assumptions),
        warnings=list(recorder.warnings),
    )


def _expect_identities(fn: Any, recorder: Recorder, inputs: ArgumentWalker) -> None:
    """Where the code could tell objects apart, a call must pass them as the example did."""
    codes = list(recorder.user_code.values())
    if own := getattr(getattr(fn, "forward", fn), "__code__", None):
        codes.append(own)
    compares = recorder.compares_identity or hazards.compares_identity(codes)
    if (compares or recorder.needs_distinct_inputs) and len(inputs.arrays) > 1:
        recorder.expect("distinct", inputs.arrays[0], inputs.arrays[1:])
    for each in inputs.containers:
        is_bare_object = not each.children and not isinstance(each.original, Collection)
        if compares and is_bare_object and not each.changed():
            recorder.expect("identity", each.source, each.original)  # a sentinel


def _name_the_inputs(error: Exception, origins: Mapping[str, str]) -> None:
    words = dict.fromkeys(re.findall(r"\w+", str(error).partition("\n")[0]))
    if legend := ", ".join(f"{name} is {origins[name]}" for name in words if name in origins):
        error.args = (f"{error}\n  {legend}",)
