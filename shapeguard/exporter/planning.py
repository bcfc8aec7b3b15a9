"""Chooses the traces that an exported program holds, or finds that none cover the range."""

from __future__ import annotations

from itertools import chain, islice

from shapeguard import _C
from shapeguard.explorer import Frontier, Path, Step, Subject, explore, trace_path
from shapeguard.explorer.points import holds, names_of
from shapeguard.exporter.merge_paths import group_alike
from shapeguard.exporter.violations import Violation
from shapeguard.regions import Plan
from shapeguard.tracer import Recording

# Beyond `max_paths`: a later trace may cover more than an earlier one, several may give one graph,
# and an error can say how many graphs would do.
_SPARE_PATHS = 12
_FAILING_TRACES = 64
_FAR = 4096

# The paths that recorded one sequence of operations.
Graph = list[Path]


class Planner:
    """A graph covers each size that passes its guards, even one at which a runtime assert fails."""

    def __init__(
        self, subject: Subject, max_paths: int, defer_requirements: bool, defer_branches: bool
    ) -> None:
        self._subject, self._max_paths = subject, max_paths
        self._defer_requirements, self._defer_branches = defer_requirements, defer_branches
        self._settings = {
            "prefer_deferred_runtime_asserts_over_guards": defer_requirements,
            "allow_complex_guards_as_runtime_asserts": defer_branches and max_paths == 1,
        }
        self._traced: list[Path] = []
        subject.plan = Plan("export", defers=defer_requirements)

    def recordings(self) -> list[Recording]:
        """The first one takes the example."""
        graphs = self._trace_each_side()
        taken, frontier = self._cover(graphs, self._max_paths)
        chosen = list(chain(*taken))
        if not _is_done(frontier) and self._defer_branches and self._max_paths > 1:
            chosen[0] = self._trace_example(allow_complex_guards_as_runtime_asserts=True)
            frontier = Frontier(self._subject.space, chosen, self._needs_a_graph)
        if _is_done(frontier):
            chosen += self._alternatives(chosen, self._max_paths - len(taken))
        fixed = self._fixed_names(chosen)
        if fixed or not _is_done(frontier):
            enough, whole = self._cover(graphs, len(graphs))
            needed = len(enough) if _is_done(whole) and len(enough) > self._max_paths else None
            raise Violation(self._subject, chosen, self._needs_a_graph, fixed).error(
                self._traced, needed
            )
        return [path.recording for path in chosen if path.recording is not None]

    def _trace_example(self, **settings: bool) -> Path:
        path = trace_path(self._subject, self._subject.example, **self._settings | settings)
        if path.error is not None:
            raise path.error
        return path

    def _trace_each_side(self) -> list[Graph]:
        """The most general graph comes first."""
        self._traced.append(self._trace_example())
        frontier = Frontier(self._subject.space, self._traced, self._needs_a_graph)
        paths, most = list(self._traced), self._max_paths + _SPARE_PATHS
        for path in explore(self._subject, frontier, most + _FAILING_TRACES, **self._settings):
            self._traced.append(path)
            paths += [path] if path.error is None else []
            if len(paths) >= most:
                break
        paths.sort(key=lambda path: sum(not step.guard._deferred for step in path.steps))
        # Paths are grouped only if all were found. With endless ones, as from `int(n)`, the groups
        # would depend on where the search stopped.
        if len(paths) > 1 and frontier.next_point() is None:
            return group_alike(paths)
        return [[path] for path in paths]

    def _cover(self, graphs: list[Graph], most: int) -> tuple[list[Graph], Frontier]:
        """Up to `most` graphs, the example's first, and what they leave."""

        def misses_example(path: Path) -> bool:
            return not holds(path.cube, self._subject.example)

        first = next(graph for graph in graphs if not all(map(misses_example, graph)))
        taken = [sorted(first, key=misses_example)]
        while True:
            frontier = Frontier(self._subject.space, chain(*taken), self._needs_a_graph)
            if (point := frontier.next_point()) is None or len(taken) == most:
                return taken, frontier
            fitting = [g for g in graphs if any(frontier.accounts_for(path, point) for path in g)]
            if not fitting:
                return taken, frontier
            taken.append(fitting[0])

    def _alternatives(self, chosen: list[Path], room: int) -> list[Path]:
        """More graphs, which take sizes that fail a runtime assert, as where an axis of size 1
        broadcasts another way."""
        if not room:
            return []
        failures = [path for path in self._traced if path.error is not None]
        frontier = Frontier(self._subject.space, chain(chosen, failures))
        found = explore(self._subject, frontier, _FAILING_TRACES + room, **self._settings)
        return list(islice((path for path in found if path.error is None), room))

    def _needs_a_graph(self, step: Step) -> bool:
        """Whether the sizes that fail this step need a graph of their own."""
        guard, unnamed = step.guard, self._subject.unnamed
        if guard._deferred or (guard.kind != "branch" and self._defer_requirements):
            return False
        names = names_of(step.cond)
        if names.isdisjoint(unnamed):
            return True
        name, *others = names
        return not others and unnamed[name].kind == "DYNAMIC" and self._pins(step, name)

    def _pins(self, step: Step, name: str) -> bool:
        """Whether the step is an equality that only the example's neighbours meet, as from `int(n /
        2)`."""
        if _C.structure(step.cond)[0] != "eq":
            return False
        distance = abs(self._subject.space.symbols[name] - self._subject.example[name])
        high = self._subject.space.spans[name][1]
        far = _FAR if high is None else min(_FAR, high // 4)
        return not isinstance(self._subject.space.smallest((step.cond, distance > far)), dict)

    def _fixed_names(self, chosen: list[Path]) -> list[str]:
        """The names that are declared dynamic, but for which the graphs take only one value."""
        mentioned = set().union(*(names_of(cond) for path in chosen for cond in path.cube))
        fixed = []
        for name, symbol in self._subject.space.symbols.items():
            hint, other = self._subject.unnamed.get(name), symbol != self._subject.example[name]
            if (
                name in mentioned
                and (hint is None or hint.kind == "DYNAMIC")
                and all(self._subject.space.is_empty((*path.cube, other)) for path in chosen)
                and not self._subject.space.is_empty((other,))
            ):
                fixed.append(name)
        return fixed


def _is_done(frontier: Frontier) -> bool:
    return frontier.next_point() is None and not frontier.undecided
