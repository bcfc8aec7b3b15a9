"""A contract as the `dynamic_shapes` and `where` that `verify` explores."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shapeguard.contracts.contract import Contract
from shapeguard.contracts.reading import Leaf, Reader, Reading
from shapeguard.contracts.structure import label
from shapeguard.inputs import Source
from shapeguard.spec import Op, Term, names_in, nest_specs, shape_text, substitute, text_of
from shapeguard.spec.parser import is_name
from shapeguard.spec.solving import equalities, plan_solutions
from shapeguard.tracer.calls import bind_call, is_module


def declared_by(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> tuple[dict[str, Any], list[str]] | None:
    """None if `fn` has no contract. Free axes are given names."""
    target = inspect.unwrap(fn, stop=_has_contract)
    if is_module(target):
        target = inspect.unwrap(target.forward, stop=_has_contract)
    contract: Contract | None = getattr(target, "_shapeguard_contract", None)
    if contract is None:
        return None
    arguments = bind_call(fn, tuple(args), kwargs or {}).arguments
    owner = dict(
        zip(contract.signature.parameters, [getattr(target, "__self__", None)], strict=False)
    )
    reader = Reader(contract, [], {}, fake=False)
    reader.read_arguments(owner | arguments)
    declarer = _Declarer(contract, reader.readings)
    specs = {
        each.source.text: declarer.spec(each) for each in reader.structure if type(each) is Leaf
    }
    return nest_specs(arguments, specs), declarer.where()


def _has_contract(fn: Any) -> bool:
    return is_module(fn) or hasattr(fn, "_shapeguard_contract")


def fresh_name(text: str, taken: Iterable[str]) -> str:
    """An identifier that reads like `text`."""
    stem = re.sub(r"[\W_]+", "_", text, flags=re.ASCII).strip("_")[-40:]
    stem = stem if is_name(stem) else f"n{stem}"
    options = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
    return next(name for name in options if name not in taken)


class _Declarer:
    def __init__(self, contract: Contract, readings: list[Reading]) -> None:
        self._contract = contract
        self._readings = {(each.source, each.axis): each for each in readings}
        firm = [each.term for each in readings if not each.broadcasts]
        solved = [step.name for step in plan_solutions([*firm, *equalities(contract.conditions)])]
        self._taken = set(solved)
        # What each solved name is called in a spec. A field's value stays as in the example.
        self._spelling: dict[str, Term] = {
            name: name if is_name(name) else self._fresh(name) for name in solved
        }
        self._spelling.update((r.term, r.size) for r in readings if r.term in contract.fields)
        self._broadcast: list[tuple[Term, str]] = []

    def _fresh(self, text: str) -> str:
        self._taken.add(name := fresh_name(text, self._taken))
        return name

    def _spelled(self, term: Term) -> Term | None:
        known = all(name in self._spelling for name in names_in(term))
        return substitute(term, self._spelling) if known else None

    def spec(self, leaf: Leaf) -> str:
        axes = range(len(leaf.value.shape)) if leaf.is_array else [None]
        return shape_text(self._axis(leaf.source, axis) for axis in axes)

    def _axis(self, source: Source, axis: int | None) -> Term:
        reading = self._readings.get((source, axis))
        if reading and not reading.broadcasts and (term := self._spelled(reading.term)) is not None:
            return term
        name = self._fresh(label(source) if axis is None else f"{label(source)}_{axis}")
        if reading and reading.broadcasts:
            self._broadcast.append((reading.term, name))
        return name

    def where(self) -> list[str]:
        bounds = [
            each
            for name, declared in self._contract.bounds.items()
            for each in declared
            if each != Op(">=", name, 1)
        ]
        conditions = [self._spelled(each) for each in (*bounds, *self._contract.conditions)]
        texts = [text_of(each) for each in conditions if each is not None]
        for index, (term, name) in enumerate(self._broadcast):
            if (whole := self._spelled(term)) is not None:
                texts.append(f"{name} == 1 or {name} == {text_of(whole)}")
                continue
            others = [other for same, other in self._broadcast[:index] if same == term]
            texts += [f"{name} == 1 or {other} == 1 or {name} == {other}" for other in others]
        return texts
