"""A contract as the `dynamic_shapes` and `where` that `verify` explores."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shapeguard.contracts.annotations import is_generator
from shapeguard.contracts.axes import quotient
from shapeguard.contracts.checking import check_arguments
from shapeguard.contracts.contract import Contract, implicit_contract
from shapeguard.contracts.reading import Leaf, Reader, Reading
from shapeguard.contracts.structure import label
from shapeguard.contracts.wrapper import CheckedFunction
from shapeguard.contracts.yielding import exhausting
from shapeguard.inputs import Source
from shapeguard.spec import Op, Term, names_in, nest_specs, shape_text, substitute, text_of
from shapeguard.spec.parser import is_name
from shapeguard.spec.patterns import Spec, Where
from shapeguard.spec.solving import equalities, plan_solutions
from shapeguard.tracer.calls import bind_call, is_module


class Claim(NamedTuple):
    """What `verify` is to prove of a call, and what its report must say of that."""

    fn: Callable[..., object]
    dynamic_shapes: Any
    where: Any
    assumptions: Sequence[str] = ()
    warnings: Sequence[str] = ()


def under_contract(
    fn: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object] | None,
    dynamic_shapes: Spec,
    where: Where,
) -> Claim:
    """`fn` held to its contract or annotations, which are also the range if none is given."""
    if contract_of(fn) is None:
        try:
            if (contract := implicit_contract(fn, {})) is None:
                return Claim(fn, dynamic_shapes, where)
            check_arguments(contract, bind_call(fn, tuple(args), kwargs or {}).arguments)
        except (TypeError, ValueError, AttributeError) as error:  # nothing has enforced them
            warning = f"its annotations are not checked: {str(error).splitlines()[0]}"
            return Claim(fn, dynamic_shapes, where, warnings=[warning])
        fn = CheckedFunction(fn, contract)
    callee = exhausting(fn) if is_generator(fn) else fn
    if dynamic_shapes is not None:
        return Claim(callee, dynamic_shapes, where)
    declarer = _Declarer(fn, args, kwargs)
    spec = declarer.dynamic_shapes()
    where = [*declarer.where(), *([where] if isinstance(where, str) else where)]
    return Claim(callee, spec, where, declarer.fixed_ranks())


def declared_by(
    fn: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object] | None = None
) -> tuple[dict[str, object], list[str]] | None:
    """`fn`'s contract as `dynamic_shapes` and `where`, with free axes named; or None."""
    claim = under_contract(fn, args, kwargs, None, ())
    return None if claim.dynamic_shapes is None else (claim.dynamic_shapes, claim.where)


def contract_of(fn: Callable[..., object]) -> Contract | None:
    """What `shapes` has put on it, or on its `forward`."""
    return getattr(_holder(fn), "_shapeguard_contract", None)


def _holder(fn: Callable[..., object]) -> Any:
    target = inspect.unwrap(fn, stop=_has_contract)
    return inspect.unwrap(target.forward, stop=_has_contract) if is_module(target) else target


def _has_contract(fn: object) -> bool:
    return is_module(fn) or hasattr(fn, "_shapeguard_contract")


def fresh_name(text: str, taken: Iterable[str]) -> str:
    """An identifier that reads like `text`."""
    stem = re.sub(r"[\W_]+", "_", text, flags=re.ASCII).strip("_")[-40:]
    stem = stem if is_name(stem) else f"n{stem}"
    options = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
    return next(name for name in options if name not in taken)


class _Declarer:
    """Turns a contract into a spec. The sizes of `self`, of a module and of a field stay as in the
    example."""

    def __init__(
        self, fn: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object] | None
    ) -> None:
        holder = _holder(fn)
        self._contract: Contract = holder._shapeguard_contract
        self._arguments = bind_call(fn, tuple(args), kwargs or {}).arguments
        owner = zip(self._contract.signature.parameters, [getattr(holder, "__self__", None)])  # noqa: B905
        self._reader = Reader(self._contract, [], {}, fake=False)
        self._reader.read_arguments(dict(owner) | self._arguments)
        readings = self._reader.readings
        free = [r for r in readings if self._varies(r.source)]
        free = [r for r in free if r.term not in self._contract.fields or r.axis is not None]
        self._readings = {(each.source.text, each.axis): each for each in free}
        held = [each for each in readings if each.solves and each not in free]
        # What each solved name is called in a spec, or its value.
        self._spelling: dict[str, Term] = {}
        for step in plan_solutions([each.term for each in held]):
            self._spelling[step.name] = step.value(held[step.equation].size, self._spelling)
        solving = [*self._spelling, *(each.term for each in free if each.solves)]
        plan = plan_solutions([*solving, *equalities(self._contract.conditions)])
        self._taken = {step.name for step in plan}
        for name in (step.name for step in plan if step.name not in self._spelling):
            self._spelling[name] = name if is_name(name) else self._fresh(name)
        for name, source in self._contract.fields.items():
            if declared := self._readings.get((source.text, None)):  # an int with a spec of its own
                self._spelling[name] = substitute(declared.term, self._spelling)
                held = [each for each in held if each.term != name]
        self._conditions: list[Term] = [Op("==", each.term, each.size) for each in held]
        self._broadcast: list[tuple[Term, str]] = []

    def _varies(self, source: Source) -> bool:
        if source.parent is None:
            return source.kind == "argument" and source.key in self._arguments
        return self._varies(source.parent) and not is_module(source.parent.read(self._arguments))

    def _fresh(self, text: str) -> str:
        self._taken.add(name := fresh_name(text, self._taken))
        return name

    def _spelled(self, term: Term) -> Term | None:
        known = all(name in self._spelling for name in names_in(term))
        return substitute(term, self._spelling) if known else None

    def dynamic_shapes(self) -> dict[str, Spec]:
        specs = {}
        for leaf in self._reader.structure:
            if type(leaf) is Leaf and self._varies(leaf.source) and not self._is_field(leaf):
                axes = range(len(leaf.value.shape)) if leaf.is_array else [None]
                specs[leaf.source.text] = shape_text(self._axis(leaf.source, at) for at in axes)
        return nest_specs(self._arguments, specs)

    def _is_field(self, leaf: Leaf) -> bool:
        return leaf.source in self._contract.fields.values()

    def _axis(self, source: Source, axis: int | None) -> Term:
        reading: Reading | None = self._readings.get((source.text, axis))
        whole = None if reading is None else quotient(reading.term, reading.divisor)
        if reading and reading.divisor != 1:
            self._conditions.append(Op("==", Op("%", reading.term, reading.divisor), 0))
        broadcasts = reading is not None and reading.broadcasts
        if whole is not None and not broadcasts and (term := self._spelled(whole)) is not None:
            return term
        name = self._fresh(label(source) if axis is None else f"{label(source)}_{axis}")
        if whole is not None and broadcasts:
            self._broadcast.append((whole, name))
        return name

    def where(self) -> list[str]:
        bounds = [
            each
            for name, declared in self._contract.bounds.items()
            for each in declared
            if each != Op(">=", name, 1)
        ]
        conditions = map(self._spelled, (*bounds, *self._contract.conditions, *self._conditions))
        texts = [text_of(each) for each in conditions if each is not None and names_in(each)]
        for index, (term, name) in enumerate(self._broadcast):
            if (whole := self._spelled(term)) is not None:
                texts.append(f"{name} == 1 or {name} == {text_of(whole)}")
                continue
            others = [other for same, other in self._broadcast[:index] if same == term]
            texts += [f"{name} == 1 or {other} == 1 or {name} == {other}" for other in others]
        return texts

    def fixed_ranks(self) -> list[str]:
        """A trace has one rank for each array, though the contract may allow any."""
        ranks = [
            f"{label(leaf.source)} has rank {len(leaf.value.shape)}"
            for leaf in self._reader.structure
            if type(leaf) is Leaf and leaf.any_rank and self._varies(leaf.source)
        ]
        return [f"{' and '.join(ranks)}, as in the example"] if ranks else []
