"""The error for graphs that do not cover the declared range."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from shapeguard import _C, spec
from shapeguard.errors import ConstraintViolationError
from shapeguard.explorer import Frontier, Path, Point, Step, Subject, point_text
from shapeguard.explorer.frontier import first_broken
from shapeguard.explorer.points import holds, names_of
from shapeguard.exporter.fixes import Fix
from shapeguard.failures import describe_place
from shapeguard.regions import UNROLLED

_MAX_SHOWN = 4
_CAUSES = {"branch": "a branch", "check": "a check", "requirement": "an operation"}


class Violation:
    """`fixed` lists the names left with one value. `needs_a_graph` is the planner's test of a
    step."""

    def __init__(
        self,
        subject: Subject,
        chosen: list[Path],
        needs_a_graph: Callable[[Step], bool],
        fixed: list[str],
    ) -> None:
        self._subject, self._chosen, self._fixed = subject, chosen, fixed
        self._needs_a_graph = needs_a_graph
        self._frontier = Frontier(subject.space, chosen, self._counts)

    def error(self, traced: list[Path], graphs_needed: int | None) -> ConstraintViolationError:
        point = self._frontier.next_point()
        step = self._blamed(point)
        if (step.guard.message or "").startswith(UNROLLED):
            return self._of_a_loop(point, step.guard, graphs_needed)
        fix = Fix(self._subject, self._chosen, self._counts, self._fixed)
        lines = [*self._problem(point, step), *_outcome_at(point, traced)]
        lines.append(f"Suggested fix: {fix} (see .suggested_shapes).")
        if graphs_needed is not None:
            lines.append(f"Or pass max_paths={graphs_needed}, to hold a graph for each side.")
        if step.guard.kind == "branch" and not self._fixed:
            lines.append(
                "Or pass allow_complex_guards_as_runtime_asserts=True, to check it on each call."
            )
        return ConstraintViolationError("\n".join(lines), point, fix.shapes())

    def _of_a_loop(
        self, point: Point | None, guard: _C.Guard, graphs_needed: int | None
    ) -> ConstraintViolationError:
        """The error for an unrolled loop, where narrowing the range to one trip count is no fix."""
        lines = [
            f"{self._subject.name} does not hold for {self._subject.space}",
            f"  {describe_place(guard.filename, guard.lineno)}",
            f"  {guard.message}",
            "Change that line, so that one trace serves every turn.",
            f"Or pass max_paths={graphs_needed}, to hold a graph for each trip count."
            if graphs_needed is not None
            else "Or bound the size, and let max_paths hold a graph for each trip count.",
        ]
        return ConstraintViolationError("\n".join(lines), point)

    def _counts(self, step: Step) -> bool:
        return self._needs_a_graph(step) or not names_of(step.cond).isdisjoint(self._fixed)

    def _blamed(self, point: Point | None) -> Step:
        if point is not None:
            broken = [step for path in self._chosen if (step := first_broken(path, point))]
            # The path that the counterexample follows furthest is the one that it nearly took.
            return max(broken, key=self._position)
        steps = [step for path in self._chosen for step in path.steps if self._counts(step)]
        undecided = {_C.key(_C.sym_not(cube[-1])) for cube in self._frontier.undecided}
        return next((step for step in steps if _C.key(step.cond) in undecided), steps[0])

    def _position(self, step: Step) -> int:
        return max(i for path in self._chosen for i, each in enumerate(path.steps) if each is step)

    def _problem(self, point: Point | None, step: Step) -> Iterator[str]:
        subject, guard = self._subject, step.guard
        cause = _CAUSES[guard.kind]
        if point is None:
            yield f"{subject.name} could not be proved to hold for {subject.space}"
            yield f"  {cause} needs {guard}, and the solver cannot decide whether that always holds"
        else:
            yield f"{subject.name} does not hold for {subject.space}"
            yield f"  {cause} needs {guard}, which fails at {point_text(point)}"
        yield f"  {describe_place(guard.filename, guard.lineno)}"
        if legend := self._legend(names_of(step.cond)):
            yield f"  {legend}"
        for name in self._fixed[:_MAX_SHOWN]:
            yield (
                f"  solving the guards generated for {name} resulted in a specialized value of "
                f"{subject.example[name]}"
            )

    def _legend(self, names: set[str]) -> str:
        """`2*d is L['x'].shape[0]`, for the first size that holds each name."""
        parts, left = [], set(names)
        for text, terms in self._subject.terms.items():
            for axis, term in enumerate(terms):
                if not left.isdisjoint(spec.names_in(term)):
                    left.difference_update(spec.names_in(term))
                    place = (
                        text if text in self._subject.declaration.ints else f"{text}.shape[{axis}]"
                    )
                    parts.append(f"{spec.text_of(term)} is {place}")
        return ", ".join(parts[:_MAX_SHOWN])


def _outcome_at(point: Point | None, traced: list[Path]) -> Iterator[str]:
    for path in traced:
        if point is not None and path.error is not None and holds(path.cube, point):
            what = "tracing it there raises" if path.untraceable else "there it raises"
            summary = str(path.error).partition("\n")[0][:160]
            yield f"  {what} {type(path.error).__name__}: {summary}".removesuffix(": ")
            return
