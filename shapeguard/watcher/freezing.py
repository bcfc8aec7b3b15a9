"""Holds later steps to what was learned."""

from __future__ import annotations

from shapeguard.spec import evaluate, text_of
from shapeguard.spec.nesting import Mismatch
from shapeguard.watcher.journal import Observations
from shapeguard.watcher.learning import Knowledge
from shapeguard.watcher.steps import Step

_ENFORCED = ("rank", "dtype")


class Frozen:
    """Ranks, dtypes, constant axes and relations. The ranges seen are not enforced."""

    def __init__(self, seen: Observations, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._origin = f"learned over steps 1 to {seen.steps}" if seen.steps > 1 else "as in step 1"
        arrays = [
            {label: value for label, value in step.values.items() if value.kind == "array"}
            for step in seen.kept
        ]
        self._required = [label for label in arrays[0] if all(label in each for each in arrays)]
        self._traits: dict[tuple[str, str], dict[str, None]] = {}
        for each in arrays:
            for label, value in each.items():
                for trait in _ENFORCED:
                    self._traits.setdefault((label, trait), {})[value.traits[trait]] = None

    def check(self, step: Step) -> None:
        """Raises `Mismatch`."""
        for label in self._required:
            if (value := step.values.get(label)) is None or value.kind != "array":
                raise self._mismatch(label, "an array", value or "absent")
        for (label, trait), allowed in self._traits.items():
            value = step.values.get(label)
            if value is not None and value.kind == "array" and value.traits[trait] not in allowed:
                raise self._mismatch(
                    f"{trait} of {label}", " or ".join(allowed), value.traits[trait]
                )
        self._check_sizes(step)

    def _check_sizes(self, step: Step) -> None:
        sizes = step.sizes()
        for column, size in sizes.items():
            constant = self._knowledge.constants.get(column, size)
            if column.rank is not None and size != constant:
                raise self._mismatch(column, constant, size)
            follower = self._knowledge.varying.get(column)
            if follower is not None and (variable := follower.variable).column in sizes:
                value = sizes[variable.column]
                if size != (expected := evaluate(follower.term, {variable.name: value})):
                    source = f"{variable.name}={value} from {variable.column}, "
                    wanted = f"{text_of(follower.term)} = {expected}"
                    raise self._mismatch(column, wanted, size, source)

    def _mismatch(
        self, place: object, expected: object, actual: object, source: str = ""
    ) -> Mismatch:
        return Mismatch(f"{place}: expected {expected} ({source}{self._origin}), actual {actual}")
