"""Gives a trace the declared names as symbols, hinted at one point of the range."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

from shapeguard import _C, spec
from shapeguard.explorer.points import Point
from shapeguard.explorer.subject import Subject
from shapeguard.graph.recorder import Recorder, active
from shapeguard.inputs import ArrayMeta, Shape, Size, Source
from shapeguard.marks import Mark
from shapeguard.spec.solving import equalities, plan_solutions
from shapeguard.tracer import ShapePolicy

T = TypeVar("T")


class SpecPolicy(ShapePolicy):
    """Sizes follow the spec, given plain or symbolic values for its names. Marks are ignored.

    With `as_eager`, `torch.compiler.is_compiling()` is false, as it is when the function runs.
    """

    def __init__(self, subject: Subject, values: Mapping[str, Size], *, as_eager: bool) -> None:
        super().__init__()
        self._subject, self._values, self._as_eager = subject, values, as_eager
        self.recorder: Recorder | None = None

    def before_call(self, env: _C.ShapeEnv) -> None:
        self.recorder = recorder = active.recorder
        assert recorder is not None
        recorder.claims_to_compile = not self._as_eager

    def call(self, run: Callable[[], T]) -> T:
        return self._subject.deadline.run(run)

    def sizes(
        self, env: _C.ShapeEnv, source: Source, example: ArrayMeta, marks: Mapping[int, Mark]
    ) -> Shape:
        return self._subject.sizes(source, self._values) or example.shape

    def scalar(self, env: _C.ShapeEnv, source: Source, value: int | float) -> Size | float:
        return (self._subject.sizes(source, self._values) or (value,))[0]


class DeclaredPolicy(SpecPolicy):
    """Puts the names, their ranges and the `where` conditions into `env`."""

    def __init__(self, subject: Subject, env: _C.ShapeEnv, point: Point, *, as_eager: bool) -> None:
        values: dict[str, Size] = {}
        super().__init__(subject, values, as_eager=as_eager)
        conditions = subject.declaration.conditions
        axes = [term for terms in subject.terms.values() for term in terms]
        unbounded = []
        for step in plan_solutions([*axes, *equalities(conditions)]):
            name, (low, high) = step.name, subject.spans[step.name]
            if step.equation >= len(axes):  # no axis holds it, so a call could not read it
                values[name] = step.value(0, values)
            elif low is None or low < 0:
                values[name] = env._create_integer(point[name], name)
            else:
                values[name] = env.create_symbol(point[name], name, min=low, max=high)
                continue
            ends = (">=", low), ("<=", high)
            unbounded += [spec.Op(sign, name, end) for sign, end in ends if end is not None]
        for term in (*unbounded, *conditions):
            if (cond := spec.evaluate(term, self._values)) is not True:
                env._restore(cond, False, "check", "", 0, f"declared: {spec.text_of(term)}")
        for size in subject.array_sizes:
            env._assume(spec.evaluate(size, self._values) >= 0)
        self.declared_records = len(env._records)
