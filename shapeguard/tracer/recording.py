"""Runs a function on proxies, and gathers everything that a program is built from."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from shapeguard import _C
from shapeguard.adapters import frontend_for
from shapeguard.capture import Capture
from shapeguard.capture.interrupts import Restore, restoring
from shapeguard.errors import (
    DataDependentError,
    RuntimeAssertError,
    ShapeGuardError,
    UnsupportedError,
)
from shapeguard.graph.graph import Graph, Node
from shapeguard.graph.recorder import Binding, Note, Recorder
from shapeguard.inputs import Expectation, Shape, Source
from shapeguard.ops.operation import has_effects
from shapeguard.regions import Plan, control_for
from shapeguard.tracer.arguments import ArgumentWalker
from shapeguard.tracer.calls import bind_call, library_of, name_of, respell_call
from shapeguard.tracer.policy import ShapePolicy
from shapeguard.tracer.refusals import reraising_refusals
from shapeguard.tracer.results import ResultWalker
from shapeguard.tracer.wrappers import bind_as_spelled, sees_spelling

if TYPE_CHECKING:
    import torch

LEFT_UNDONE = "Tracing has made none of the changes that the function makes before this."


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
    # The places that the function found empty, and that a replay fills.
    filled: set[Source] = field(default_factory=set)

    @property
    def flat_sources(self) -> list[Source]:
        return [node.meta["source"] for node in self.graph.nodes if node.op == "placeholder"]


def record(
    fn: Callable[..., object],
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
    *,
    env: _C.ShapeEnv,
    policy: ShapePolicy,
    module: torch.nn.Module | None = None,
    any_layout: bool = False,
    plan: Plan | None = None,
) -> Recording:
    """Trace one call. The arguments and all else are left as they were, and `env` is not frozen.

    If the function raises, `env.guards` holds the path that led there. Without a `plan`,
    loops are unrolled. With one, call it inside `plan.traced`.
    """
    bound = bind_call(fn, args, kwargs)
    if sees_spelling(fn):
        bound = bind_as_spelled(bound.signature, args, kwargs)
    library = library_of(fn, module, bound.arguments)
    recorder = Recorder(env, any_layout=any_layout)
    capture = Capture(recorder)
    capture.threads.defers_refusals = policy.defers_refusals
    frontend = frontend_for(library)(recorder, capture, policy)
    inputs = ArgumentWalker(frontend, policy)
    capture.use(frontend.libraries, inputs.outside_number)
    if plan is not None:
        capture.control = control_for(plan, capture, frontend.joins)
        capture.computes_constants = plan.refusal is not None
    control = capture.control

    def trace(restores: list[Restore]) -> tuple[Node, list[Shape]]:
        recorder.activate(restores)
        frontend.start(restores)
        stand_ins = {
            name: inputs.stand_in(Source.argument(name), value)
            for name, value in bound.arguments.items()
        }
        callee = capture.enter(fn, module)
        policy.before_call(env)
        call_args, call_kwargs = respell_call(bound, len(args), kwargs, stand_ins)
        call = partial(capture.run, callee, call_args, call_kwargs, restores)
        result = frontend.run(
            partial(policy.call, partial(reraising_refusals, call, capture, restores))
        )
        capture.threads.workers.finish()
        inputs.refuse_unreplayable_changes()
        output, shapes = ResultWalker(frontend, inputs.containers).record(result)
        control.finish(output)
        frontend.finish(output)
        capture.whole_calls.watch(recorder.nodes)
        _expect_identities(recorder, inputs)
        return output, shapes

    try:
        output, output_shapes = control.run(partial(restoring, trace))
    except Exception as error:
        if isinstance(error, (DataDependentError, RuntimeAssertError)):
            _name_the_inputs(error, inputs.origins)
        is_ours = isinstance(error, ShapeGuardError) and type(error) is not RuntimeAssertError
        if not is_ours and _has_effects(capture, inputs, recorder.nodes):
            error.add_note(LEFT_UNDONE)
        if plan is not None:
            _retry_with_real_constants(plan, capture, error)
        raise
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
        filled=capture.outside.filled_places(),
    )


def _retry_with_real_constants(plan: Plan, capture: Capture, error: Exception) -> None:
    """A package may need real arrays, as a solver or a sparse matrix does. That costs a check of
    their contents before each call, so it comes second. If it fails too, the first error stands."""
    if plan.refusal is not None:
        raise plan.refusal from plan.refusal.__cause__
    if (
        isinstance(error, (UnsupportedError, DataDependentError))
        and plan.purpose != "proof"
        and any(each.has_traced_constants() for each in capture.libraries)
    ):
        plan.refusal = error
        plan.retrace()


def _has_effects(capture: Capture, inputs: ArgumentWalker, nodes: list[Node]) -> bool:
    is_stored = capture.outside.stores() or any(each.changed() for each in inputs.containers)
    return bool(is_stored) or any(map(has_effects, nodes))


def _expect_identities(recorder: Recorder, inputs: ArgumentWalker) -> None:
    """Where the code could tell arrays apart, a call must pass them as the example did."""
    if (recorder.compares_identity or recorder.needs_distinct_inputs) and len(inputs.arrays) > 1:
        recorder.expect("distinct", inputs.arrays[0], inputs.arrays[1:])


def _name_the_inputs(error: Exception, origins: Mapping[str, str]) -> None:
    words = dict.fromkeys(re.findall(r"\w+", str(error).partition("\n")[0]))
    if legend := ", ".join(f"{name} is {origins[name]}" for name in words if name in origins):
        error.args = (f"{error}\n  {legend}",)
