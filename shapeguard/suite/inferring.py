"""Verifies a function from its recorded calls, in a worker."""

from __future__ import annotations

import inspect
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from types import MethodType
from typing import TYPE_CHECKING, NamedTuple

from shapeguard.contracts.checking import check_arguments
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.declaring import fresh_name
from shapeguard.contracts.wrapper import CheckedFunction
from shapeguard.explorer import Point, point_text
from shapeguard.explorer.auto_shapes import subject_of
from shapeguard.explorer.deadline import Deadline
from shapeguard.explorer.points import holds
from shapeguard.failures import counted
from shapeguard.project.callees import axes_in, function_in, own_contract
from shapeguard.project.importing import Unbuildable, error_text, find
from shapeguard.project.settings import Settings
from shapeguard.project.slots import call_of
from shapeguard.project.verdicts import (
    Budget,
    failures,
    is_mismatch,
    is_of_data,
    is_rejection,
    verify_with_own_widths,
)
from shapeguard.spec import Op, Term, nest_specs, shape_text
from shapeguard.spec import holds as term_holds
from shapeguard.spec.solving import plan_solutions
from shapeguard.suite.between import conditions_between, ties_among
from shapeguard.suite.calls import Calls, Sizes
from shapeguard.suite.pasting import contract_line
from shapeguard.suite.recording import owner_name
from shapeguard.tracer.calls import signature_of
from shapeguard.verifier import Region, Verification
from shapeguard.verifier.places import argument_name, error_lines, place_of

if TYPE_CHECKING:
    from shapeguard.spec.patterns import Spec


class Inference(NamedTuple):
    # To follow the function's name.
    verdict: str
    details: Sequence[str] = ()
    fails: bool = False


def infer(settings: Settings, calls: Calls) -> Inference:
    """Verifies a function whose module has been imported. Raises `Unbuildable`."""
    return _Inquiry(calls, settings).inference()


class _Inquiry:
    def __init__(self, calls: Calls, settings: Settings) -> None:
        self._calls, self._timeout = calls, settings.timeout
        self._budget = Budget(settings.timeout, settings.max_paths)
        arguments, grad_is_enabled = pickle.loads(calls.sample.pickled)
        if torch := sys.modules.get("torch"):
            torch.set_grad_enabled(grad_is_enabled)
        outer = function_in(find(sys.modules[calls.function.module], calls.function.name)[1])
        # The arguments are those that reached the function, inside its decorators.
        fn: Callable[..., object] = inspect.unwrap(outer)
        if not inspect.isfunction(fn) or fn.__code__.co_firstlineno != calls.function.line:
            raise Unbuildable("a decorator hides it")
        self._contract = _fitting_contract(outer, arguments)
        if self._contract is not None:
            fn = CheckedFunction(fn, self._contract)
        self._owner = None
        if name := owner_name(calls.function.name, list(arguments)):
            fn = MethodType(fn, owner := arguments.pop(name))
            self._owner = owner
        self._takes_ints = any(type(each) is int for each in arguments.values())
        self._fn = fn
        self._args, self._kwargs = call_of(signature_of(fn), arguments)
        self._specs: dict[str, Spec] | None = None
        self._where: list[str] = []

    def inference(self) -> Inference:
        if self._contract is None:
            self._specs = self._inferred_specs()
            result = self._verify()
            details = [contract_line(self._specs, self._calls.result, result)]
        else:
            result, details = self._verify_contract(self._contract), []
        used = self._points(result, self._calls.sizes)
        for region, error in _faults(result):
            ran_there = any(holds(cube, point) for cube in region._cubes for point in used)
            if ran_there and not is_mismatch(error):
                raise Unbuildable(f"outside its test it raises {error_text(error)}")
        for region, error in self._breaches(result, used):
            return _failure("breaks its contract", region, error, result, details)
        direct = self._points(result, self._calls.direct_sizes)
        if len(direct) > 1 and result.status != "valid":
            for region, error in _faults(self._verify(conditions_between(direct, result))):
                return _failure("breaks between the sizes tested,", region, error, result, details)
        return Inference(self._verdict(result), details)

    def _verify(self, where: Sequence[str] = ()) -> Verification:
        where = [*self._where, *where]
        return self._budget.verify(self._fn, self._args, self._kwargs, self._specs, where)

    def _verify_contract(self, contract: Contract) -> Verification:
        result, widths = verify_with_own_widths(
            self._fn, self._args, self._kwargs, self._owner, self._budget
        )
        self._where = [f"{name} == {size}" for name, size in widths.items()]
        # Unnamed axes that were always equal stay equal, as in `shapeguard check`.
        unnamed = [name for name in result._subject.spans if name not in axes_in(contract)]
        ties = ties_among(unnamed, self._points(result, self._calls.sizes))
        self._where += ties
        return self._verify() if ties and result.status == "invalid" else result

    def _breaches(
        self, result: Verification, used: Sequence[Point]
    ) -> Iterator[tuple[Region, Exception]]:
        """The failures that break the contract. Annotations cannot say that two runs of axes must
        broadcast, or that an axis depends on an int, so such failures do not count."""
        if self._contract is None or not (faults := list(_faults(result))):
            return
        if not self._contract.from_annotations:
            yield from faults
            return
        yield from (fault for fault in faults if is_mismatch(fault[1]))
        if used and not self._takes_ints:
            unnamed = [name for name in used[0] if name not in axes_in(self._contract)]
            as_tested = [
                " or ".join(f"{name} == {size}" for size in {point[name] for point in used})
                for name in unnamed
            ]
            yield from _faults(self._verify(as_tested)) if unnamed else faults

    def _inferred_specs(self) -> dict[str, Spec]:
        """The specs that "auto" finds, with the axes freed or untied that the tests varied."""
        with (deadline := Deadline()).after(self._timeout):
            subject = subject_of(self._fn, self._args, self._kwargs, "auto", (), deadline)
        shapes = {text: list(terms) for text, terms in subject.terms.items()}
        names: dict[tuple[Term, Sizes], str] = {}
        for (text, axis), *sizes in zip(self._calls.columns, *self._calls.sizes, strict=True):
            if text in shapes and {shapes[text][axis]} != set(sizes) and shapes[text][axis] != 0:
                name = fresh_name(f"{_abbreviated(argument_name(text))}_{axis}", names.values())
                shapes[text][axis] = names.setdefault((shapes[text][axis], tuple(sizes)), name)
        specs = {text: shape_text(terms) for text, terms in shapes.items()}
        return nest_specs(subject.bound.arguments, specs)

    def _points(self, result: Verification, recorded: Iterable[Sizes]) -> list[Point]:
        """The recorded sizes by name, but for those outside the range, such as empty ones."""
        subject, columns = result._subject, self._calls.columns
        places = [index for index, (text, _) in enumerate(columns) if text in subject.terms]
        terms = [subject.terms[columns[at][0]][columns[at][1]] for at in places]
        points = []
        for sizes in sorted(recorded):
            point = dict(subject.example)
            with suppress(ZeroDivisionError):
                for step in plan_solutions(terms):
                    point[step.name] = step.value(sizes[places[step.equation]], point)
            equal = [Op("==", term, sizes[at]) for term, at in zip(terms, places, strict=True)]
            if term_holds(Op("and", True, *equal), point) and min(point.values(), default=1) > 0:
                points.append(point)
        return points

    def _verdict(self, result: Verification) -> str:
        if result.status == "valid":
            return "is valid" if self._contract is None else "keeps its contract"
        if result.precondition is not None:
            return f"works exactly when {result.precondition}"
        runs = f"it ran at {counted(result.tested, 'more size')}"
        if result.counterexample is not None:
            return f"raises at {point_text(result.counterexample)}, and is not proved; {runs}"
        return f"is not proved; {runs}"


def _abbreviated(argument: str) -> str:
    """`am` for `attention_mask`."""
    words = re.findall(r"[A-Za-z0-9]+", argument)
    return argument if len(argument) <= 4 else "".join(word[0] for word in words)


def _fitting_contract(
    function: Callable[..., object], arguments: dict[str, object]
) -> Contract | None:
    """Annotations that nothing enforces may be wrong of the tests' own calls."""
    try:
        if (contract := own_contract(function)) is not None:
            check_arguments(contract, arguments)
    except (TypeError, ValueError, AttributeError):
        return None
    return contract


def _faults(result: Verification) -> Iterator[tuple[Region, Exception]]:
    for region, error in failures(result):
        if not is_rejection(error) and not is_of_data(region, result):
            yield region, error


def _failure(
    verb: str, region: Region, error: Exception, result: Verification, details: Sequence[str]
) -> Inference:
    verdict = f"{verb} at {point_text(region.example)}".removesuffix(" at ")
    if result.precondition not in (None, "False"):
        verdict += f"; it works exactly when {result.precondition}"
    place = None if is_mismatch(error) else place_of(error)
    return Inference(verdict, [*filter(None, [place]), *error_lines(error), *details], fails=True)
