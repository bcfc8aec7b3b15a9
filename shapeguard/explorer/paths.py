"""One trace at one point, as the conditions that led it where it went."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from shapeguard import _C
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.explorer.deadline import OutOfTime
from shapeguard.explorer.formatting import only_formats_error
from shapeguard.explorer.handlers import Requirements, Site
from shapeguard.explorer.points import Cube, Point, names_of, point_text
from shapeguard.explorer.policy import DeclaredPolicy
from shapeguard.explorer.subject import Subject
from shapeguard.graph.graph import Node
from shapeguard.graph.ledger import metering
from shapeguard.graph.recorder import Recorder
from shapeguard.progress import Progress
from shapeguard.regions import Plan
from shapeguard.tracer import Recording, record

if TYPE_CHECKING:
    from shapeguard.explorer.frontier import Frontier


class Step(NamedTuple):
    """A guard or runtime assert on sizes alone. `cond` is over the symbols of the `SizeSpace`."""

    cond: Any
    guard: _C.Guard

    @property
    def site(self) -> Site:
        return self.guard.filename, self.guard.lineno, self.guard.message


@dataclass(eq=False, repr=False)
class Path:
    """Wherever its steps hold, the function does what it did at `point`."""

    point: Point
    recorder: Recorder
    recording: Recording | None
    error: Exception | None
    steps: list[Step] = field(default_factory=list)
    # Runtime asserts on values that only the data can give.
    data_asserts: list[_C.Guard] = field(default_factory=list)
    # Why eager's own code could not be traced, if the code for `torch.compile` was traced instead.
    eager_error: Exception | None = None
    # The requirements whose error no handler of the program's could have caught.
    fatal: set[Site] = field(default_factory=set)
    # The last step, if that is the opposite of the requirement that ended the trace.
    broken: Step | None = None

    @property
    def cube(self) -> Cube:
        return tuple(step.cond for step in self.steps)

    @property
    def assumes(self) -> bool:
        return bool(self.data_asserts or self.recorder.assumptions or self.eager_error)

    @property
    def inferred(self) -> Node | None:
        """The first call whose result was guessed, so that nothing after it is proved."""
        return next((node for node in self.recorder.nodes if "inferred" in node.meta), None)

    @property
    def is_stuck(self) -> bool:
        """Whether it is `untraceable`, or raised an error by which code often rejects a proxy."""
        return self.untraceable or isinstance(self.error, (TypeError, AttributeError))

    @property
    def untraceable(self) -> bool:
        """The error is ours, and says nothing of the function."""
        return isinstance(self.error, (UnsupportedError, DataDependentError))


def trace_path(subject: Subject, point: Point, **settings: bool) -> Path:
    """`settings` are those of `ShapeEnv`."""
    path = _traced(subject, point, settings, as_eager=subject.follows_eager)
    if not (subject.follows_eager and path.recorder.asked_if_compiling and path.is_stuck):
        return path
    # Libraries skip their branches on data if `is_compiling()`. Eager's steps up to there still
    # hold.
    other = _traced(subject, point, settings, as_eager=False)
    other.steps[:0], other.eager_error = path.steps, path.error
    other.fatal -= {step.site for step in path.steps} - path.fatal
    return path if other.is_stuck else other


def _traced(subject: Subject, point: Point, settings: dict[str, bool], *, as_eager: bool) -> Path:
    attempt = partial(_attempt, subject, point, settings, as_eager)
    # A ledger counts what eager allocates, turn by turn.
    return subject.plan.traced(attempt) if metering.ledger is None else attempt(None)


def _attempt(
    subject: Subject, point: Point, settings: dict[str, bool], as_eager: bool, plan: Plan | None
) -> Path:
    env = _C.ShapeEnv(duck_shape=False, specialize_zero_one=False, **settings)
    policy = DeclaredPolicy(subject, env, point, as_eager=as_eager)
    recording = error = None
    try:
        with Requirements() as requirements:
            recording = record(
                subject.fn, *subject.call, env=env, policy=policy, any_layout=True, plan=plan
            )
    except OutOfTime as stop:
        # With no steps, it takes all that the paths before it have left.
        late = UnsupportedError("the timeout came before the trace had ended")
        return Path(point, Recorder(env), None, late.with_traceback(stop.__traceback__))
    except Exception as raised:
        if policy.recorder is None:  # the function has not been called, so the fault is not its own
            raise
        error = raised
    assert policy.recorder is not None
    path = Path(point, policy.recorder, recording, error)
    # A hinted symbol that is not declared is a gap in the example's strides, which stays as it is.
    hints = {info.name: info.hint for info in env._symbols if info.hint is not None}
    values = hints | subject.space.symbols
    for guard in env._records[policy.declared_records :]:
        if not names_of(guard.expr) <= hints.keys():
            path.data_asserts.append(guard)
        elif (cond := _C.evaluate(guard.expr, values)) is not True:
            path.steps.append(Step(subject.space.cancelled(cond), guard))
    path.data_asserts += policy.recorder.inner_asserts
    while error is not None and path.steps and only_formats_error(error, *path.steps[-1]):
        path.steps.pop()
    if error is not None and not path.is_stuck and path.steps:
        path.broken = path.steps[-1] if requirements.is_broken(path.steps[-1].site) else None
    path.fatal = requirements.fatal(path.broken and path.broken.site)
    return path


def explore(subject: Subject, frontier: Frontier, budget: int, **settings: bool) -> Iterator[Path]:
    """Traces at the smallest point that no path accounts for, at most `budget` times."""
    with Progress(subject.name) as progress:
        for _ in range(budget):
            if (point := frontier.point_to_trace()) is None or subject.deadline.has_passed():
                return
            progress.show(
                f"{len(frontier.paths)} paths traced, {len(frontier.open)} parts left, "
                f"at {point_text(point)}"
            )
            path = trace_path(subject, point, **settings)
            frontier.add(path)
            yield path
