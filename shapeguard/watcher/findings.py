"""Everything that can be said of a set of observations: the report, and its parts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from shapeguard.spec import text_of
from shapeguard.watcher.compilations import Compilation, Prediction, predict
from shapeguard.watcher.journal import Observations
from shapeguard.watcher.learning import Knowledge, learn
from shapeguard.watcher.steps import Column, Value

MAX_LINES = 24  # in one section of a report
MODEL_CAVEAT = "Branches on sizes inside the model can add more."


class Report(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class Findings:
    def __init__(self, seen: Observations, names: Mapping[Column, str], uses_torch: bool) -> None:
        self.seen, self._names, self._uses_torch = seen, names, uses_torch

    @cached_property
    def knowledge(self) -> Knowledge:
        return learn(self.seen, self._names)

    @cached_property
    def prediction(self) -> Prediction:
        return predict(self.seen.kept, "dynamic")

    @cached_property
    def marks(self) -> dict[Column, str]:
        """For each axis that varies, the mark under which one graph serves all its sizes."""
        return {
            column: "unbacked" if min(self.seen.values_of(column)) < 2 else "dynamic"
            for column in self.knowledge.varying
            if column.rank is not None
        }

    @cached_property
    def marked_prediction(self) -> Prediction:
        return predict(self.seen.kept, "dynamic", self.marks)

    def representatives(self) -> dict[str, Value]:
        """For each label, the array or int that it first was."""
        values: dict[str, Value] = {}
        for step in self.seen.kept:
            for label, value in step.values.items():
                if value.kind in ("array", "int"):
                    values.setdefault(label, value)
        return values

    def inputs(self) -> list[tuple[str, str]]:
        """Each array, and each int that varies, with its type and learned shape."""
        dtypes: dict[tuple[str, int | None], dict[str, None]] = {}
        for step in self.seen.kept:
            for label, value in step.values.items():
                if value.kind == "array":
                    dtypes.setdefault((label, len(value.numbers)), {})[value.traits["dtype"]] = None
                elif Column(label) in self.knowledge.varying:
                    dtypes[label, None] = {"int": None}
        return [
            (label, "|".join(names) + self._shape(label, rank) + self._optional(label))
            for (label, rank), names in dtypes.items()
        ]

    def _shape(self, label: str, rank: int | None) -> str:
        columns = [Column(label, rank, axis) for axis in range(1 if rank is None else rank)]
        terms = ", ".join(text_of(self.knowledge.term_of(column) or 0) for column in columns)
        return f" = {terms}" if rank is None else f"[{terms}]"

    def _optional(self, label: str) -> str:
        values = [step.values.get(label) for step in self.seen.kept]
        return " (optional)" * any(value is None or value.kind == "other" for value in values)

    def causes(self) -> list[Compilation]:
        compilations, refused = self.prediction
        if refused is None:
            return compilations
        eager = f"past recompile_limit, so it runs eagerly ({refused.cause})"
        return [*compilations, Compilation(refused.step, eager)]

    def advice(self) -> list[str]:
        """The lines to paste. Empty unless they cut the count."""
        if _cost(self.marked_prediction) >= _cost(self.prediction):
            return []
        lines = [self._mark_line(column, kind) for column, kind in self.marks.items()]
        unbacked = "unbacked" in self.marks.values()
        return lines + ["# The model must not branch on an unbacked size."] * unbacked

    def _mark_line(self, column: Column, kind: str) -> str:
        arguments = f"{column.label}, {column.axis}"
        follower = self.knowledge.varying[column]
        if kind == "unbacked" and list(self.knowledge.varying.values()).count(follower) > 1:
            arguments += f', shape_id="{text_of(follower.term)}"'
        prefix = (
            "torch._dynamo" + ".decorators" * (kind == "unbacked") if self._uses_torch else "sg"
        )
        line = f"{prefix}.mark_{kind}({arguments})"
        other_ranks = any(
            c.label == column.label and c.rank != column.rank for c in self.seen.history
        )
        return f"if {column.label}.ndim == {column.rank}: {line}" if other_ranks else line

    def shape_lines(self) -> Iterator[str]:
        yield from section("Inputs", aligned(self.inputs()))
        ranges = [(v.name, f"{v.low}..{v.high}", str(v.column)) for v in self.knowledge.variables]
        yield from section("Sizes that vary", aligned(ranges))

    def lines(self) -> Iterator[str]:
        yield from self.shape_lines()
        yield from section("Changes", [f"step {each.step}: {each}" for each in self.seen.changes])
        compilations = self.prediction.compilations
        causes = [f"step {step}: {cause}" for step, cause in self.causes()]
        title = f"torch.compile would compile {times(len(compilations))} for these inputs"
        yield from section(title, [*causes, MODEL_CAVEAT] if causes else [])
        if advice := self.advice():
            count = times(len(self.marked_prediction.compilations))
            yield f"With these marks before each call, it would compile {count}:"
            yield from (f"  {line}" for line in advice)
        yield from section("Limits met", self.seen.caveats)


def _cost(prediction: Prediction) -> int:
    return len(prediction.compilations) + (prediction.refused is not None)


def times(count: int) -> str:
    return f"{count} time{'s' * (count != 1)}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def section(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield f"{title}:"
        yield from (f"  {line}" for line in lines[:MAX_LINES])
        if len(lines) > MAX_LINES:
            yield f"  and {len(lines) - MAX_LINES} more"
