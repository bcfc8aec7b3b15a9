"""A function with its example call and declared sizes."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from shapeguard import spec
from shapeguard.containers import check_depth, rebuild, take_apart
from shapeguard.errors import UnsupportedError
from shapeguard.explorer.arrays import alias
from shapeguard.explorer.deadline import Deadline
from shapeguard.explorer.points import Point, Span
from shapeguard.explorer.space import SizeSpace
from shapeguard.inputs import Size, Source
from shapeguard.regions import Plan
from shapeguard.spec.nesting import is_array
from shapeguard.spec.patterns import Spec, Where
from shapeguard.tracer.calls import (
    bind_call,
    is_module,
    name_of,
    require_argument_tuple,
    respell_call,
)
from shapeguard.watcher.targets import ModuleWatch

Call = tuple[tuple[Any, ...], dict[str, Any]]

S = TypeVar("S", bound=Size)

MAX_REPEATED_ITEMS = 100_000


def check_max_paths(max_paths: object) -> None:
    if not isinstance(max_paths, int) or isinstance(max_paths, bool):
        raise TypeError(f"max_paths must be an int, not {type(max_paths).__name__}")
    if max_paths < 1:
        raise ValueError(f"max_paths must be at least 1, got {max_paths}")


class Subject:
    """Every dynamic size has a name here: `Dim.AUTO` on axis 0 of `x` becomes `x_0`."""

    def __init__(
        self,
        fn: object,
        args: Sequence[object],
        kwargs: Mapping[str, object] | None,
        dynamic_shapes: Spec,
        where: Where,
        deadline: Deadline | None = None,
    ) -> None:
        check_call(fn, args, kwargs)
        self.deadline = deadline or Deadline()
        fn = _without_compiler(fn)
        self.fn, self.name, self.dynamic_shapes = fn, name_of(fn), dynamic_shapes
        self.call: Call = tuple(args), dict(kwargs or {})
        self.bound = bind_call(fn, *self.call)
        self.declaration = declaration = spec.declare(
            dynamic_shapes, where, self.bound, len(args), list(self.call[1])
        )
        self._pass_declared_defaults()
        self.example: Point = dict(declaration.example)
        self.spans: dict[str, Span] = dict(declaration.ranges)
        self.unnamed: dict[str, spec.Hint] = {}
        # The sizes of each declared array, and each declared int as one size, by `Source.text`.
        self.terms: dict[str, tuple[spec.Term, ...]] = {}
        for text, leaf in declaration.leaves.items():
            if text in declaration.ints:
                self.terms[text] = (self._term(declaration.ints[text], leaf.value, text),)
            else:
                self.terms[text] = tuple(
                    self._term(axis, int(leaf.value.shape[index]), f"{text}{index}")
                    for index, axis in enumerate(declaration.arrays[text])
                )
        self.array_sizes: list[spec.Term] = [
            term
            for text in declaration.arrays
            for term in self.terms[text]
            if not isinstance(term, int)
        ]
        self.space = SizeSpace(
            self.spans, declaration.conditions, self.array_sizes, self.example, self.deadline
        )

        # Whether a trace takes the code that eager runs, and not that for `torch.compile`.
        self.follows_eager = False
        self.plan = Plan("proof")
        # The shapes were found by "auto", so a report shows them.
        self.is_inferred = False
        self.warnings: list[str] = []
        self._given_call = self.call
        self._specs_of_repeats = self._separate_repeats()

    def with_repeats(self) -> Subject | None:
        """For an example that gives one array twice with one spec: the call as it was given."""
        if not self._specs_of_repeats or any(len(each) > 1 for each in self._specs_of_repeats):
            return None
        given = copy.copy(self)
        given.call = self._given_call
        return given

    def sizes(self, source: Source, values: Mapping[str, S]) -> tuple[S, ...] | None:
        """The shape of a declared array, or the one value of a declared int."""
        terms = self.terms.get(source.text)
        return None if terms is None else tuple(spec.evaluate(term, values) for term in terms)

    def call_at(self, point: Point, make: Callable[[object, tuple[int, ...]], object]) -> Call:
        """The example call at other sizes. `make(array, shape)` gives each of its arrays."""

        def at_point(source: Source, value: Any) -> object:
            sizes = self.sizes(source, point)
            if type(value) is int:
                return value if sizes is None else sizes[0]
            return make(value, tuple(value.shape) if sizes is None else sizes)

        return self.changed_call(at_point)

    def changed_call(self, change: Callable[[Source, object], object]) -> Call:
        """The example call in new containers, with `change` applied to its arrays and ints."""
        copier = _Copier(change)
        new = {
            name: copier.changed(Source.argument(name), value, ())
            for name, value in self.bound.arguments.items()
        }
        args, kwargs = respell_call(self.bound, len(self.call[0]), self.call[1], new)
        return tuple(args), kwargs

    def _pass_declared_defaults(self) -> None:
        """A default whose sizes vary is an argument of the example, as a decorator will see it."""
        args, kwargs = self.call
        given = self.bound.signature.bind(*args, **kwargs).arguments
        for leaf in self.declaration.leaves.values():
            parameter = self.bound.signature.parameters[leaf.source.root.key]
            if parameter.name not in given and parameter.kind is not parameter.POSITIONAL_ONLY:
                kwargs[parameter.name] = parameter.default

    def _separate_repeats(self) -> list[set[object]]:
        """Gives each repeated array an alias of its own: an example that passes one array twice
        does not mean that the two arguments always agree."""
        specs: dict[int, list[object]] = {}

        def separate(source: Source, value: object) -> object:
            if type(value) is int:
                return value
            specs.setdefault(id(value), []).append(self.terms.get(source.text))
            return alias(value) if len(specs[id(value)]) > 1 else value

        call = self.changed_call(separate)
        if repeats := [set(each) for each in specs.values() if len(each) > 1]:
            self.call = call
        return repeats

    def _term(self, axis: spec.Axis, size: int, label: str) -> spec.Term:
        if not isinstance(axis, spec.Hint):
            return size if axis is None else axis
        name = "_".join(re.findall(r"[A-Za-z0-9_]+", label)[1:])
        while name in self.spans or not name.isidentifier():
            name = f"_{name}"
        least = min(size, 1) if size >= 0 else None
        self.spans[name] = least if axis.min is None else axis.min, axis.max
        self.example[name], self.unnamed[name] = size, axis
        return name


def check_call(fn: object, args: object, kwargs: object) -> None:
    if not callable(fn):
        raise TypeError(f"fn must be a function or an nn.Module, not {type(fn).__name__}")
    if isinstance(fn, type) and hasattr(fn, "forward"):
        raise TypeError(f"fn is the class {fn.__name__}. Pass an instance of it")
    if isinstance(fn, ModuleWatch):
        raise TypeError("fn is the watch of a module. Pass the module itself")
    advice = ", and for keywords args=(), kwargs=batch" if isinstance(args, Mapping) else ""
    require_argument_tuple(args, advice)
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise TypeError(
            f"kwargs must be a dict or None, not {type(kwargs).__name__}. "
            "A spec is passed by keyword: dynamic_shapes=..."
        )


def _without_compiler(fn: Any) -> Any:
    """The module inside `torch.compile`'s, unless that one has hooks of its own to run."""
    if not is_module(fn) or "_orig_mod" not in fn._modules:
        return fn
    hooks = *fn._forward_pre_hooks.values(), *fn._forward_hooks.values()
    return fn._orig_mod if all(isinstance(each, ModuleWatch) for each in hooks) else fn


class _Copier:
    """Each path to a container gets its own copy, since each may have its own spec."""

    def __init__(self, change: Callable[[Source, Any], object]) -> None:
        self._change = change
        self._seen: dict[int, object] = {}
        self._repeated_items = 0

    def changed(self, source: Source, value: object, holders: tuple[int, ...]) -> Any:
        if is_array(value) or type(value) is int:
            return self._change(source, value)
        check_depth(len(holders), source)
        parts = None if is_module(value) or id(value) in holders else take_apart(value)
        if parts is None:
            return value
        layout, children = parts
        self._count(value, len(children))
        new = [
            self.changed(path, child, (*holders, id(value)))
            for path, child in zip(layout.sources(source), children, strict=True)
        ]
        same = all(a is b for a, b in zip(new, children, strict=True))
        return value if same and not isinstance(value, (list, dict)) else rebuild(layout, *new)

    def _count(self, container: object, items: int) -> None:
        """Sharing at every level doubles the paths at every level."""
        self._repeated_items += items * (id(container) in self._seen)
        self._seen[id(container)] = container
        if self._repeated_items > MAX_REPEATED_ITEMS:
            raise UnsupportedError(
                "the example holds the same containers in so many places that their items "
                f"repeat more than the limit of {MAX_REPEATED_ITEMS} times"
            )
