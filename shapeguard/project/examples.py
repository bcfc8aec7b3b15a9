"""The calls with which a function is verified, made up from its contract."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from shapeguard.contracts.annotations import Either
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.reading import Reader
from shapeguard.contracts.wrapper import CheckedFunction
from shapeguard.errors import GuardFailure
from shapeguard.inputs import Source
from shapeguard.project.callees import Callee, axes_in
from shapeguard.project.importing import Unbuildable
from shapeguard.project.slots import (
    UNNAMED_RUN,
    ArrayKind,
    NoExample,
    Planner,
    Slot,
    Variant,
    call_of,
)
from shapeguard.project.values import NO_GUESS, guess, is_required, type_of
from shapeguard.spec import Op, Term
from shapeguard.spec.nesting import Mismatch
from shapeguard.spec.solving import plan_solutions
from shapeguard.tracer.calls import is_module, library_of

_MAX_ARRAY_KINDS = 27


@dataclass(frozen=True)
class Example:
    """`fn` checks the contract, with the sizes that its instance fixes."""

    fn: Callable[..., object]
    args: tuple[object, ...]
    kwargs: dict[str, object]
    # How it differs from the function's other examples.
    choices: Sequence[str]
    # Arguments that were made up.
    guesses: Mapping[str, object]
    variant: Variant


def examples(callee: Callee) -> Iterator[Example]:
    """One for each rank, each option of its unions, and with or without optional arrays."""
    variants = [Variant(callee.ranks[0])]
    for variant in variants:
        plan = _Plan(callee, variant)
        if len(variants) == 1:
            ranks = callee.ranks if plan.planner.open_runs else callee.ranks[:1]
            optionals = [True, False][: 1 + bool(plan.optionals)]
            every = itertools.product(ranks, range(plan.planner.options), optionals)
            variants += map(Variant._make, list(every)[1:])
        yield plan.example()


class _Plan:
    def __init__(self, callee: Callee, variant: Variant) -> None:
        self._callee, self._variant = callee, variant
        contract, parameters = callee.contract, callee.signature.parameters
        self._values = callee.given.values(parameters)
        self._slots: dict[str, Slot] = {}
        self._guesses: dict[str, object] = {}
        self.optionals: list[str] = []
        self._held = _read(contract, callee.known)
        self.planner = Planner(variant, self._runs(contract))
        missing: dict[str, str] = {}
        for name, parameter in parameters.items():
            try:
                if name not in self._values:
                    self._plan(name, parameter)
            except NoExample as error:
                if is_required(parameter):
                    missing[name] = f"{name} {error}"
        if missing:
            raise callee.given.lacking(list(missing), next(iter(missing.values())))

    def _runs(self, contract: Contract) -> dict[str, int]:
        runs = _read(contract, self._callee.known | self._values).runs
        return {**self._callee.instance.runs, **{name: each[0] for name, each in runs.items()}}

    def _plan(self, name: str, parameter: inspect.Parameter) -> None:
        contract, planner = self._callee.contract, self.planner
        annotation = type_of(parameter, self._callee.function)
        if (spec := contract.specs.get(name)) is not None:
            takes_none = isinstance(spec, Either) and isinstance(None, spec.plain)
            if takes_none or parameter.default is None:
                self.optionals.append(name)
                if not self._variant.with_optionals:
                    self._values[name] = None
                    return
            self._slots[name] = planner.argument(contract, name, annotation)
        elif not is_required(parameter):
            return
        elif annotation in (int, parameter.empty) and self._is_axis(name):
            self._slots[name] = planner.integer(name)
        elif (slot := planner.record(annotation)) is not None:
            self._slots[name] = slot
        elif (value := guess(annotation)) is not NO_GUESS:
            is_position = annotation is int and name in ("dim", "axis")
            self._values[name] = self._guesses[name] = -1 if is_position else value
        else:
            raise NoExample("has no shape and no default")

    def _is_axis(self, name: str) -> bool:
        contract = self._callee.contract
        if name in ("dim", "axis") and name in axes_in(replace(contract, returns=None)):
            return False  # such an int picks an axis, and is no length
        return name in self._callee.axes or f"{{{name}}}" in contract.fields

    def example(self) -> Example:
        callee = self._callee
        pins = _solved(self._held) | {
            name: size
            for name, size in callee.instance.widths.items()
            if name.partition("[")[0] in (*callee.axes, UNNAMED_RUN)
        }
        contract = self._narrowed(pins)
        defaults = {name: each.default for name, each in callee.signature.parameters.items()}
        left = {
            n: each for n, each in defaults.items() if each is not NO_GUESS and n not in self._slots
        }
        given = _read(callee.contract, left | callee.known | self._values).readings
        conditions: list[Term] = [Op("==", each.term, each.size) for each in given if each.solves]
        fields = [name for name in self._slots if f"{{{name}}}" in contract.fields]
        conditions += [Op("==", f"{{{name}}}", name) for name in fields]
        conditions += [each for bounds in contract.bounds.values() for each in bounds]
        sizes = self.planner.sizes([*conditions, *contract.conditions], pins)
        fn = CheckedFunction(callee.fn, contract)
        fn.__name__ = callee.name  # type: ignore[attr-defined]
        args, kwargs = self._working_call(fn, sizes)
        return Example(fn, args, kwargs, self._choices(), self._guesses, self._variant)

    def _narrowed(self, pins: Mapping[str, int]) -> Contract:
        """The contract of this variant, in which `self` is only the sizes that it fixes."""
        contract, signature = self._callee.contract, self._callee.signature
        specs = contract.specs | {name: slot.spec for name, slot in self._slots.items()}
        fields = {name: Source.object(size, "the instance") for name, size in pins.items()}
        return replace(
            contract,
            signature=signature,
            specs={name: specs[name] for name in signature.parameters if name in specs},
            fields=contract.fields | fields,
        )

    def _working_call(
        self, fn: Callable[..., object], sizes: Mapping[str, int]
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        """Where a spec names no library or dtype, the first that the function runs with."""
        array_kinds = list(itertools.islice(self._array_kinds(), _MAX_ARRAY_KINDS))
        for array_kind in array_kinds if len(array_kinds) > 1 else ():
            args, kwargs = self._call(sizes, array_kind)
            with suppress(Exception):
                with suppress(GuardFailure):
                    fn(*args, **kwargs)
                return self._call(sizes, array_kind)
        return self._call(sizes, array_kinds[0])

    def _array_kinds(self) -> Iterator[ArrayKind]:
        libraries = self._libraries if self.planner.has_open_library else ["numpy"]
        count = self.planner.open_dtypes
        for changed in range(count + 1):
            for places in itertools.combinations(range(count), changed):
                for others in itertools.product(("int64", "bool"), repeat=changed):
                    kinds = dict.fromkeys(range(count), "float") | dict(
                        zip(places, others, strict=True)
                    )
                    for library in libraries:
                        yield ArrayKind(
                            library, list(kinds.values()), self._callee.instance.is_meta
                        )

    @cached_property
    def _libraries(self) -> list[str]:
        """The array libraries that its file has imported, with the likelier first."""
        function = inspect.unwrap(self._callee.function)
        if library_of(function, None, {"self": self._callee.instance.value}) == "torch":
            return ["torch", "numpy"][: 1 + (not is_module(self._callee.instance.value))]
        imported = (
            str(getattr(each, "__module__", None) or getattr(each, "__name__", ""))
            for each in getattr(function, "__globals__", {}).values()
            if inspect.ismodule(each) or isinstance(each, type)
        )
        homes = {each.partition(".")[0] for each in imported}
        if "torch" not in homes:
            return ["numpy"]
        return ["numpy", "torch"] if "numpy" in homes else ["torch", "numpy"]

    def _call(
        self, sizes: Mapping[str, int], array_kind: ArrayKind
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        kinds, made = iter(array_kind.kinds), {}
        for name, slot in self._slots.items():
            try:
                made[name] = slot.make(sizes, array_kind, kinds)
            except NoExample as error:
                raise self._callee.given.lacking([name], f"{name} {error}") from None
        return call_of(self._callee.signature, self._values | made)

    def _choices(self) -> list[str]:
        rank, option, with_optionals = self._variant
        choices = [
            f"{rank} {'axis' if rank == 1 else 'axes'} in {run}".replace(f"*{UNNAMED_RUN}", "...")
            for run in self.planner.open_runs
        ]
        if self.planner.options > 1:
            choices.append(f"option {option + 1} of each union")
        return choices + [f"{name}=None" for name in self.optionals if not with_optionals]


def _read(contract: Contract, arguments: Mapping[str, object]) -> Reader:
    reader = Reader(contract, [], {}, fake=False)
    try:
        reader.read_arguments(arguments)
    except (Mismatch, AttributeError) as error:
        raise Unbuildable(f"what was built for it does not fit its contract: {error}") from None
    return reader


def _solved(reader: Reader) -> dict[str, int]:
    readings = [each for each in reader.readings if each.solves]
    sizes: dict[str, int] = {}
    for step in plan_solutions([each.term for each in readings]):
        sizes[step.name] = step.value(readings[step.equation].size, sizes)
    return sizes
