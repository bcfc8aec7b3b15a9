"""Chooses the traces that an exported program holds, or finds that none cover the range."""

from __future__ import annotations

from itertools import chain, islice

from shapeguard import _C
from shapeguard.explorer import Frontier, Path, Step, Subject, explore, trace_path
from shapeguard.explorer.space import holds, names_of
from shapeguard.exporter.violations import Violation
from shapeguard.tracer import Recording

# Beyond `max_paths`: a later trace may cover more than an earlier one, and an error can say how
# many graphs would do.
_SPARE_GRAPHS = 6
_FAILING_TRACES = 64
_FAR = 4096


class Planner:
    """A graph answers for each size that reaches it, if only by failing a runtime assert."""

    def __init__(
        self, subject: Subject, max_paths: int, defer_requirements: bool, defer_branches: bool
    ) -> None:
        self._subject, self._space, self._max_paths = subject, subject.space, max_paths
        self._defer_requirements, self._defer_branches = defer_requirements, defer_branches
        self._settings = {
            "prefer_deferred_runtime_asserts_over_guards": defer_requirements,
            "allow_complex_guards_as_runtime_asserts": defer_branches and max_paths == 1,
        }
        self._traced: list[Path] = []

    def recordings(self) -> list[Recording]:
        """The first one takes the example."""
        self._trace_each_side()
        chosen, frontier = self._cover(self._max_paths)
        if not _is_done(frontier) and self._defer_branches and self._max_paths > 1:
            chosen[0] = self._trace_example(allow_complex_guards_as_runtime_asserts=True)
            frontier = Frontier(self._space, chosen, self._cuts)
        if _is_done(frontier):
            chosen += self._alternatives(chosen)
        fixed = self._fixed_names(chosen)
        if fixed or not _is_done(frontier):
            enough, whole = self._cover(len(self._traced))
            needed = len(enough) if _is_done(whole) and len(enough) > self._max_paths else None
            raise Violation(self._subject, chosen, self._cuts, fixed).error(self._traced, needed)
        return [path.recording for path in chosen if path.recording is not None]

    def _trace_example(self, **settings: bool) -> Path:
        path = trace_path(self._subject, self._subject.example, **self._settings | settings)
        if path.error is not None:
            raise path.error
        return path

    def _trace_each_side(self) -> None:
        self._traced.append(self._trace_example())
        frontier = Frontier(self._space, self._traced, self._cuts)
        most = self._max_paths + _SPARE_GRAPHS
        for path in explore(self._subject, frontier, most + _FAILING_TRACES, **self._settings):
            self._traced.append(path)
            if len(self._graphs()) >= most:
                break

    def _graphs(self) -> list[Path]:
        return [path for path in self._traced if path.error is None]

    def _cover(self, most: int) -> tuple[list[Path], Frontier]:
        """Up to `most` graphs, the most general first, and what they leave."""
        graphs = sorted(self._graphs(), key=lambda path: len(_guards(path)))
        chosen = [next(path for path in graphs if holds(path.cube, self._subject.example))]
        frontier = Frontier(self._space, chosen, self._cuts)
        while (point := frontier.next_point()) is not None and len(chosen) < most:
            path = next((each for each in graphs if frontier.accounts_for(each, point)), None)
            if path is None:
                break
            chosen.append(path)
            frontier.add(path)
        return chosen, frontier

    def _alternatives(self, chosen: list[Path]) -> list[Path]:
        """Graphs that spare a runtime assert, as where an axis of size 1 broadcasts another way."""
        if len(chosen) == self._max_paths:
            return []
        failures = [path for path in self._traced if path.error is not None]
        frontier = Frontier(self._space, chain(chosen, failures))
        found = explore(
            self._subject, frontier, _FAILING_TRACES + self._max_paths, **self._settings
        )
        graphs = (path for path in found if path.error is None)
        return list(islice(graphs, self._max_paths - len(chosen)))

    def _cuts(self, step: Step) -> bool:
        """Whether the sizes that fail this step are left with no graph."""
        guard, unnamed = step.guard, self._subject.unnamed
        if guard._deferred or (guard.kind != "branch" and self._defer_requirements):
            return False
        names = names_of(step.cond)
        if names.isdisjoint(unnamed):
            return True
        name, *others = names
        return not others and unnamed[name].kind == "DYNAMIC" and self._pins(step, name)

    def _pins(self, step: Step, name: str) -> bool:
        """As `int(n / 2)` does: the step is an equality that only a few neighbours meet."""
        if _C.structure(step.cond)[0] != "eq":
            return False
        distance = abs(self._space.symbols[name] - self._subject.example[name])
        high = self._space.spans[name][1]
        far = _FAR if high is None else min(_FAR, high // 4)
        return not isinstance(self._space.smallest((step.cond, distance > far)), dict)

    def _fixed_names(self, chosen: list[Path]) -> list[str]:
        """Those declared dynamic, but for which the graphs take only one value."""
        mentioned = set().union(*(names_of(cond) for path in chosen for cond in path.cube))
        fixed = []
        for name, symbol in self._space.symbols.items():
            hint, other = self._subject.unnamed.get(name), symbol != self._subject.example[name]
            if (
                name in mentioned
                and (hint is None or hint.kind == "DYNAMIC")
                and all(self._space.is_empty((*path.cube, other)) for path in chosen)
                and not self._space.is_empty((other,))
            ):
                fixed.append(name)
        return fixed


def _guards(path: Path) -> list[Step]:
    return [step for step in path.steps if not step.guard._deferred]


def _is_done(frontier: Frontier) -> bool:
    return frontier.next_point() is None and not frontier.undecided
