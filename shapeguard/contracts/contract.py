"""What a contract declares, validated once."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

from shapeguard.contracts.annotations import read_annotations, terms_of
from shapeguard.inputs import Source
from shapeguard.spec.dim import Hint
from shapeguard.spec.nesting import naming_errors, terms_in
from shapeguard.spec.patterns import Spec, Where, read_where
from shapeguard.spec.ranges import Range, narrowed
from shapeguard.spec.solving import equalities, plan_solutions, unsolvable
from shapeguard.spec.terms import Op, Term, names_in
from shapeguard.tracer.calls import is_module, signature_of

_Parameter = inspect.Parameter


@dataclass(eq=False, repr=False)
class Contract:
    signature: inspect.Signature
    # By parameter, nested as the arguments are.
    specs: dict[str, Spec]
    returns: Spec = None
    conditions: list[Term] = field(default_factory=list)
    # The bounds that the conditions do not state, by name.
    bounds: dict[str, list[Term]] = field(default_factory=dict)
    # Names whose values are ints among the arguments, as in jaxtyping's `{self.width}`.
    fields: dict[str, Source] = field(default_factory=dict)
    # The one argument is a batch, which stands for a call's arguments: `(spec,)` fits an array.
    of_batches: bool = False
    from_annotations: bool = False
    # No decorator asks for it. Then a NumPy scalar, as `x.sum()` gives, is an array of rank 0.
    is_implicit: bool = False

    def is_optional(self, source: Source) -> bool:
        return source.parent is None and self.signature.parameters[source.key].default is None

    def takes_int(self, source: Source, spec: Spec) -> bool:
        """A lone dim describes an int. So does a string, for a parameter that is plainly one."""
        if not isinstance(spec, str):
            return not isinstance(spec, (tuple, list, Mapping))
        if source.parent is not None:
            return True
        parameter = self.signature.parameters.get(source.key)
        return parameter is not None and (
            spec.strip() == parameter.name
            or parameter.annotation in (int, "int")
            or type(parameter.default) is int
        )


def declared_contract(
    signature: inspect.Signature, specs: Spec, returns: Spec, where: Where
) -> Contract:
    """The contract that `specs` states: a dict by argument name, or a tuple."""
    specs = _by_parameter(signature, specs)
    ranges: dict[str, Range] = {}
    terms: list[Term] = []
    for place, spec in (*specs.items(), ("the result", returns)):
        with naming_errors(place):
            for axis in terms_in(spec, ranges):
                if isinstance(axis, Hint) and (axis.min is not None or axis.max is not None):
                    raise ValueError(f"{axis!r} has a range; in a contract, give it a name")
                if isinstance(axis, (str, Op)):
                    terms.append(axis)
    conditions = read_where(where, ranges)
    solved = {step.name for step in plan_solutions([*terms, *equalities(conditions)])}
    if missing := [name for name in ranges if name not in solved]:
        raise unsolvable(missing)
    bounds = {
        name: ranges[name].conditions(name)[span.min != ranges[name].min :]
        for name, span in narrowed(ranges, conditions).items()
    }
    return Contract(signature, specs, returns, conditions, bounds)


def annotated_contract(
    fn: Callable[..., object], where: Where, scope: Mapping[str, object]
) -> Contract | None:
    """The contract that its jaxtyping annotations state, if it has any. `scope` holds the names
    around its definition."""
    signature = signature_of(fn)
    fn = fn.forward if is_module(fn) else fn  # type: ignore[attr-defined]
    specs, returns = read_annotations(fn, signature, scope)
    if not specs and returns is None:
        return None
    roots = {name: Source.argument(name) for name in signature.parameters}
    if inspect.ismethod(fn):
        owner = next(iter(signature_of(fn.__func__).parameters))
        roots[owner] = Source.object(fn.__self__, owner)
    names = [name for term in terms_of((*specs.values(), returns)) for name in names_in(term)]
    fields = {}
    for name in names:
        if name.startswith("{"):
            argument, *attributes = name[1:-1].split(".")
            if argument not in roots:
                raise ValueError(f"the annotations mention {name}, but {argument} is no argument")
            fields[name] = reduce(Source.attribute, attributes, roots[argument])
    returns = None if runs_later(fn) else returns
    conditions = read_where(where, names)
    return Contract(signature, specs, returns, conditions, fields=fields, from_annotations=True)


def implicit_contract(fn: Callable[..., object], scope: Mapping[str, object]) -> Contract | None:
    """What the annotations of a function with no `shapes` decorator say."""
    contract = annotated_contract(fn, (), scope)
    return contract and replace(contract, is_implicit=True)


def runs_later(fn: Callable[..., object]) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.isasyncgenfunction(fn)


def _by_parameter(signature: inspect.Signature, specs: Spec) -> dict[str, Spec]:
    parameters = signature.parameters
    if isinstance(specs, (tuple, list)):
        specs = _by_position(signature, specs)
    if not isinstance(specs, Mapping):
        raise TypeError(
            "the spec of a call is a dict by argument name or a tuple parallel to the arguments, "
            f"not {type(specs).__name__}"
        )
    # In the order of the parameters, so that a name is bound by the first argument that has it.
    named = {name: specs[name] for name in parameters if specs.get(name) is not None}
    if others := {name: spec for name, spec in specs.items() if name not in parameters}:
        rest = [name for name, each in parameters.items() if each.kind is _Parameter.VAR_KEYWORD]
        if not rest:
            raise TypeError(
                f"the spec names {next(iter(others))!r:.60}, "
                f"but the parameters are: {', '.join(parameters) or 'none'}"
            )
        named[rest[0]] = {**named.get(rest[0], {}), **others}
    return named


def _by_position(
    signature: inspect.Signature, specs: tuple[object, ...] | list[object]
) -> dict[str, Spec]:
    try:
        return dict(signature.bind_partial(*specs).arguments)
    except TypeError:
        raise TypeError(f"the spec has {len(specs)} entries, too many for {signature}") from None
