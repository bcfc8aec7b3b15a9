"""The calls that regions take over: those on choices, on grown lists and on generators."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.joins import Cut
from shapeguard.capture.hooks import seeing_temporaries
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.containers import leaves
from shapeguard.errors import DataDependentError
from shapeguard.inputs import Size
from shapeguard.ops.sizes import LONGEST_AXIS_BITS
from shapeguard.ownership import package_of
from shapeguard.regions import gathering, substitutes
from shapeguard.regions.choices import Choice
from shapeguard.regions.collecting import Collecting
from shapeguard.regions.comprehensions import Comprehending
from shapeguard.regions.effects import replacement_in_region
from shapeguard.regions.lists import GrownList
from shapeguard.regions.pieces import Pieces, class_of, give_up, pieces_of, symbolic_list
from shapeguard.regions.symbols import settled
from shapeguard.regions.tracing import Hook, Tracing
from shapeguard.symbols.expressions import symbols_of

# The capture's hook, which gives what to call in place of a function.
Callee = Callable[[object], Hook]

_TAKING_PIECES = (
    len,
    isinstance,
    enumerate,
    zip,
    reversed,
    list,
    tuple,
    sum,
    min,
    max,
    map,
    filter,
)
_WRITTEN_OUT: dict[Hook, Hook] = {
    map: substitutes.mapped,
    filter: substitutes.filtered,
    functools.reduce: substitutes.reduced,
}
_NAMES_OF_LISTS = ("tensors", "arrays", "sequences", "data")
_SEEING_THE_FRAME = frozenset(
    map(id, (super, locals, globals, vars, dir, eval, exec, sys._getframe, inspect.currentframe))
)


class Calls:
    def __init__(self, flow: Comprehending, tracing: Tracing, collecting: Collecting) -> None:
        self._flow, self._tracing, self._capture = flow, tracing, tracing.capture
        self._collecting = collecting
        gathering = [each for joins in tracing.joins for each in joins.gathering]
        self._constructors = {id(each) for joins in tracing.joins for each in joins.constructors}
        self._taking_pieces = frozenset(map(id, (*_TAKING_PIECES, *gathering)))
        # Each takes the function, what the capture would call for it, and the arguments.
        self._own: dict[int, Hook] = {
            **dict.fromkeys(map(id, gathering), self._gather),
            **dict.fromkeys(map(id, (enumerate, zip, reversed)), flow.sequences.derived),
            **dict.fromkeys(map(id, (sum, min, max)), self._fold),
            **dict.fromkeys(map(id, (map, filter, functools.reduce)), self._with_function),
            **dict.fromkeys(map(id, (list, tuple)), self._collect),
            id(itertools.combinations): self._combinations,
            id(any): self._quantify,
            id(all): self._quantify,
            id(range): self._range,
            id(len): self._length,
            id(isinstance): self._is_instance,
            id(next): self._next,
            id(itertools.count): flow.sequences.counting,
            **dict.fromkeys(map(id, (setattr, delattr, getattr, hasattr)), self._on_attribute),
            id(copy.deepcopy): self._deep_copy,
            id(itertools.product): self._product,
            id(np.ndindex): self._product,
            id(bool): self._bool,
        }

    def callee(self, usual: Callee, function: object) -> Hook:
        """What to call for `function`. Unless the function is rewritten, its arguments are first
        checked for a `Choice`."""
        is_direct = self._is_followed(function) and not self._tracing.has_choices
        if is_direct or id(function) in _SEEING_THE_FRAME:
            return self._plain_callee(usual, function)
        return seeing_temporaries(function, partial(self._call, usual, function))

    def _is_followed(self, function: object) -> bool:
        return self._capture.follows(
            function.__func__ if type(function) is MethodType else function
        )

    def _call(self, usual: Callee, function: object, /, *args: object, **kwargs: object) -> object:
        if self._tracing.has_choices:
            made = self._call_with_choices(usual, function, *args, **kwargs)
        else:
            made = self._plain_callee(usual, function)(*args, **kwargs)
        if hasattr(type(made), "__next__"):
            given = getattr(function, "__self__", None), *args
            self._tracing.iterated += [each for each in given if type(each) is list]
        return made

    def _plain_callee(self, usual: Callee, function: object) -> Hook:
        if self._tracing.scopes and (instead := replacement_in_region(function)) is not None:
            return instead
        for each in self._tracing.joins:
            if (cutter := each.cutter(function)) is not None:
                return partial(self._cut, cutter, usual(function))
        if type(function) is BuiltinMethodType and function.__qualname__ == "list.extend":
            return partial(self._collecting.extend, usual(function), function.__self__)
        own = self._own.get(id(function))
        if isinstance(function, type) and package_of(function.__module__) == "tqdm":
            own = self._flow.sequences.with_progress
        return usual(function) if own is None else partial(own, function, usual(function))

    def _cut(
        self, cutter: Callable[..., Cut | None], usual: Hook, /, *args: object, **kwargs: object
    ) -> object:
        tracing = self._tracing
        place, cut = tracing.here("pieces"), None
        is_fixed = tracing.plan.reason(place) is not None
        if (not is_fixed or place in tracing.plan.looped_over) and _accepts(cutter, args, kwargs):
            cut = cutter(*args, **kwargs)
        if cut is None or known(cut.length == ((hint := _C.hint(cut.length)) or 0)):
            return usual(*args, **kwargs)
        if not is_fixed:
            return pieces_of(tracing, cut, place)
        if hint is not None:
            tracing.unrolled_test(place, cut.length == hint)
        return usual(*args, **kwargs)

    def _collect(self, real: Hook, usual: Hook, /, *args: object) -> object:
        return self._collecting.collected(list if real is list else tuple, usual, *args)

    def _length(self, real: Hook, usual: Hook, /, *args: object) -> object:
        grown = self._grown(args) if len(args) == 1 else None
        return usual(*args) if grown is None else grown.size()

    def _is_instance(self, real: Hook, usual: Hook, value: object, /, *args: object) -> object:
        return usual(class_of(value)() if type(value) is Pieces else value, *args)

    def _call_with_choices(
        self, usual: Callee, function: Any, /, *args: Any, **kwargs: Any
    ) -> object:
        holders = self._capture.outside.holders
        given = [function, *args, *kwargs.values()]
        if not (self._is_followed(function) or id(function) in self._taking_pieces):
            for each in given:
                if type(each) is Pieces:
                    give_up(each)
        # A library looks into a list or a tuple that it is given, as `np.concatenate([a, b])` does.
        opened = [
            at
            for at, each in enumerate(given)
            if type(each) in (tuple, list) and id(each) not in holders and Choice in map(type, each)
            if not self._is_followed(function)
        ]

        def call(*values: object) -> object:
            own, rest = list(values[: len(given)]), iter(values[len(given) :])
            for at in opened:
                own[at] = type(given[at])(next(rest) for _ in given[at])
            named = dict(zip(kwargs, own[1 + len(args) :], strict=True))
            return self._plain_callee(usual, own[0])(*own[1 : 1 + len(args)], **named)

        return self._tracing.for_each_option(call, *given, *(x for at in opened for x in given[at]))

    def _bool(self, real: Hook, usual: Hook, value: object = False, /) -> object:
        return self._flow.condition(value)

    def _range(self, real: Hook, usual: Hook, /, *args: object) -> object:
        """A bound of the range may be symbolic, or be read from an array."""
        bounds = [each for each in map(self._tracing.as_index, args) if each is not None]
        if not 1 <= len(bounds) == len(args) <= 3:
            return usual(*args)
        if self._tracing.plan.purpose == "proof":
            bounds = list(map(self._in_integers, bounds))
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if type(step) is int:
            return usual(start, stop, step)
        if not _C.require(step != 0, "the step of a range must not be zero"):
            raise ValueError("range() arg 3 must not be zero")
        bool(step > 0)  # which way it runs must be known
        return SymbolicRange((start, stop, step))

    def _in_integers(self, bound: Size) -> Size:
        """`math.ceil(n / 3)` is `(n + 2) // 3`, under a guard that only an absurd size fails."""
        if type(bound) is int or _C.hint(bound) is None:
            return bound
        simplified = self._tracing.symbols.simplified
        exact: Size = simplified(bound, *(x <= 2**LONGEST_AXIS_BITS for x in symbols_of(bound)))
        is_new = _C.key(exact) != _C.key(simplified(bound))
        return exact if is_new and bound == exact else bound

    def _product(self, real: Hook, usual: Hook, /, *args: object, **kwargs: object) -> object:
        """`itertools.product` and `np.ndindex`, as loops inside each other."""
        ranges = args
        if real is np.ndindex:
            shape = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
            if not all(self._tracing.number_class(each) is int for each in shape):
                return usual(*args, **kwargs)
            sizes = list(map(self._capture.symbol, shape))
            if not all(_C.require(size >= 0, "sizes must not be negative") for size in sizes):
                return usual(*args, **kwargs)
            ranges = tuple(range(n) if type(n) is int else SymbolicRange((0, n, 1)) for n in sizes)
        classes = set(map(type, ranges))
        if kwargs or SymbolicRange not in classes or not classes <= {range, SymbolicRange}:
            return usual(*args, **kwargs)
        return self._flow.product(ranges)

    def _on_attribute(self, real: Hook, usual: Hook, /, *args: object) -> object:
        if args and (real is setattr or real is delattr):
            self._tracing.refuse_unwatched(args[0])
        elif len(args) > 1:
            self._tracing.refuse_particular(*args[:2])
        return usual(*args)

    def _deep_copy(self, real: Hook, usual: Hook, /, *args: object, **named: object) -> object:
        """A deep copy preserves sharing, so it depends on the identity of each array."""
        if len(arrays := list(filter(self._capture.is_array, leaves(args[:1])))) > 1:
            for each in arrays:
                self._tracing.refuse_identity(each)
        return usual(*args, **named)

    def _grown(self, args: Sequence[object]) -> GrownList | None:
        return symbolic_list(self._tracing, args[0]) if args else None

    def _gather(self, real: Hook, usual: Hook, /, *args: object, **kwargs: object) -> object:
        first = next(iter(kwargs), "")
        if not args and first in _NAMES_OF_LISTS and self._grown([kwargs[first]]):
            args = (kwargs.pop(first),)
        grown = self._grown(args)
        if grown is None and args and id(real) in self._constructors:
            grown = self._collecting.of_rows(args[0])
        if len(args) == 1 and not kwargs and (grown or type(args[0]) is list):
            for each in self._tracing.joins:
                if (instead := each.for_a_list(real)) is not real:
                    usual = self._capture.callee(instead)
        if grown is None or "out" in kwargs:
            return usual(*args, **kwargs)
        return gathering.gathered(grown, real, lambda items: usual(items, *args[1:], **kwargs))

    def _fold(self, real: Hook, usual: Hook, /, *args: object, **kwargs: object) -> object:
        flow, tracing = self._flow, self._tracing
        if real is not sum and len(args) == 1 and list(kwargs) == ["key"] and kwargs["key"]:
            return self._capture.callee(substitutes.extreme_by)(*args, kwargs["key"], real is max)
        if args and flow.is_fresh_generator(args[0]) and not kwargs:
            adding, listing = tracing.here("adding"), tracing.here("listing")
            if real is sum and len(args) <= 2 and not tracing.plan.reason(adding):
                return flow.added(adding, args[0], *args[1:])
            if not tracing.plan.reason(listing):
                args = flow.listed_for_a_builtin(listing, args[0]), *args[1:]
        grown = self._grown(args)
        if grown is None and real is not sum and not kwargs:
            return self._extreme(real, usual, *args)
        if grown is None or kwargs or len(args) > 1 + (real is sum):
            return usual(*args, **kwargs)
        return gathering.folded(grown, real, usual, *args[1:])

    def _extreme(self, real: Hook, usual: Hook, /, *args: object) -> object:
        """`min` and `max`. Where data picks among tensors, or among ints and floats, each
        comparison is a branch."""
        if len(args) == 1 and (library := self._capture.array_library(*args)) is not None:
            if (made := library.reduction(real, *args)) is NotImplemented:
                made = self._capture.callee(substitutes.extreme_by)(*args, None, real is max)
            return made
        try:
            return usual(*args)
        except DataDependentError:
            if len(args) == 1 and type(args[0]) not in (list, tuple):
                raise
        values = list(self._capture.iterate(*args)) if len(args) == 1 else args
        written_out = substitutes.greatest if real is max else substitutes.least
        return self._capture.callee(written_out)(*values)

    def _with_function(self, real: Hook, usual: Hook, /, *args: object, **named: object) -> object:
        """`map`, `filter` and `reduce`."""
        iterables = args[1:] if real is map else args[1:2]
        most = len(args) if real is map else 2 if real is filter else 3
        if named or len(args) > most or not iterables:
            return usual(*args, **named)
        if id(args[0]) not in self._own and not any(
            map(self._collecting.has_any_length, iterables)
        ):
            return usual(*args, **named)
        return self._capture.callee(_WRITTEN_OUT[real])(*args)

    def _combinations(self, real: Hook, usual: Hook, /, *args: Any, **named: object) -> object:
        if named or list(map(type, args)) != [SymbolicRange, int] or args[1] != 2:
            return usual(*args, **named)
        return self._capture.callee(substitutes.pairs_of)(
            *map(self._capture.presented, args[0].bounds)
        )

    def _next(self, real: Hook, usual: Hook, /, *args: object) -> object:
        """`next(generator, default)` is a search, which stops at the first item."""
        if len(args) == 2 and self._flow.is_fresh_generator(items := args[0]):
            return self._flow.first(items, args[1])
        return usual(*args)

    def _quantify(self, real: Hook, usual: Hook, values: object, /) -> object:
        if type(values) in (list, tuple):
            values = self._capture.callee(substitutes.each_of)(values)
        if not self._flow.is_fresh_generator(values):
            return usual(values)
        found = self._flow.has_one(values, real is any)
        answer = settled(found if real is any else _C.sym_not(found))
        return self._flow.condition(self._capture.presented(answer))


def _accepts(function: Hook, args: Sequence[object], kwargs: dict[str, object]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
