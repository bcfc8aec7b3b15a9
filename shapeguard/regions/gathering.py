"""Stacks, joins and sums a list whose length is symbolic.

The library's own rule is asked about a few items, and about one more. The axis that grows between
its answers grows with the whole list.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.joins import ArrayType
from shapeguard.graph import control
from shapeguard.graph.graph import Node, nodes_in
from shapeguard.inputs import ArrayMeta, Condition, Size
from shapeguard.regions import items
from shapeguard.regions.items import Arrays, Constants, Item, Numbers, Rows, Unlike
from shapeguard.regions.lists import GrownList, described, grown_list
from shapeguard.regions.scopes import Checkpoint, Claim, Origin, Scope
from shapeguard.regions.symbols import settled

Function = Callable[[list[object]], object]
_MOST_KINDS = 3


class _Answer(NamedTuple):
    """The node that the library records, and its result. A size is None if it has no formula."""

    node: Node
    kind: ArrayType
    shape: list[Size | None]
    claims: list[Claim]

    def outline(self) -> object:
        call = self.node.target, repr((self.node.args[1:], self.node.kwargs))
        return call, self.kind.signature, self.kind.traits, repr(self.shape)


def _samples(grown: GrownList, kinds: Sequence[Item], count: int) -> list[object]:
    pairs = zip(range(count), itertools.cycle(kinds))
    return [grown.taken(kind, operator.getitem, grown.node, at) for at, kind in pairs]


def _require(grown: GrownList, cond: Condition, what: str) -> None:
    code, line = _C.user_location()
    origin = Origin("requirement", code.co_filename, line, what)
    grown.tracing.demand([Claim(cond, origin, is_exact=False)], grown.place)


def has_items(grown: GrownList) -> bool:
    """Requires the list to have an item, unless it is empty at the hints. Gives whether it has."""
    if _C.hint(cond := settled(grown.total() > 0)) is not False:
        _require(grown, cond, "the list must have an item")
    return bool(settled(cond))


def _item_combinations(grown: GrownList) -> list[tuple[Item, ...]]:
    """Each set of item kinds that the list may hold, largest first. Requires that no placeholder
    constant, such as None, is left in it."""
    kinds = []
    for each in items.options_of(grown.item):
        if isinstance(each, Constants) and each is not grown.item:
            count = grown.counted(control.count_like, grown.node, each.value)
            _require(grown, count == 0, f"the list must not hold {each.value!r}")
        else:
            kinds.append(each)
    if not 0 < len(kinds) <= _MOST_KINDS:
        grown.whole()
    return [x for count in range(len(kinds), 0, -1) for x in itertools.combinations(kinds, count)]


def gathered(grown: GrownList, real: object, function: Function) -> object:
    """`function` calls the library's `real` on a list."""
    tracing, cond = grown.tracing, settled(grown.total() > 0)
    if cond is not True and _takes_no_items(grown, function):
        # If what follows cannot take both results, sizes can settle it by a guard.
        place = grown.place if _C.hint(cond) is None else tracing.here("no items")
        return tracing.internal_branch(
            place, cond, lambda: _of_items(grown, real, function), lambda: function([])
        )
    return _of_items(grown, real, function) if has_items(grown) else function([])


def _takes_no_items(grown: GrownList, function: Function) -> bool:
    checkpoint = Checkpoint(grown.tracing.recorder)
    try:
        with Scope(grown.tracing):
            function([])
    except (ValueError, RuntimeError, IndexError):
        return False
    finally:
        checkpoint.roll_back()
    return True


def _of_items(grown: GrownList, real: object, function: Function) -> object:
    combinations = _item_combinations(grown)
    if any(isinstance(each, Rows) for each in combinations[0]):
        return _recorded(grown, _of_rows(grown, real, function))
    usual, *others = (_answer(grown, each, function) for each in combinations)
    made = partial(_recorded, grown, usual)
    # A list of ints and floats gives another dtype when it happens to hold only ints.
    for (kind, *more), answer in zip(combinations[1:], others, strict=True):
        if answer.outline() != usual.outline():
            if more:
                grown.whole()
            cond, own = _holds_only(grown, kind), partial(_recorded, grown, answer)
            made = partial(grown.tracing.internal_branch, grown.place, cond, own, made)
    return made()


def _holds_only(grown: GrownList, kind: Item) -> Condition:
    def counts(kinds: Sequence[Item]) -> Iterator[Size]:
        return (grown.counted(control.count_like, grown.node, items.example_of(x)) for x in kinds)

    if isinstance(kind, Numbers):
        return sum(counts([kind])) == grown.total()
    return sum(counts(items.options_of(grown.item)[:-1])) == 0


def _of_rows(grown: GrownList, real: object, function: Function) -> _Answer:
    """For a list of lists: finds the result for one row, and adds an axis."""
    tracing, checkpoint = grown.tracing, Checkpoint(grown.tracing.recorder)
    if not isinstance(grown.item, Rows) or items.is_ragged(grown.item):
        grown.whole()
    with Scope(tracing) as scope:
        row = grown_list(tracing, *_samples(grown, [grown.item], 1))
        assert row is not None
        if isinstance(row.item, items.Mixed) or not has_items(row):
            grown.whole()
        made = _of_items(row, real, function)
        kind = tracing.array_type(made)
        assert kind is not None
        node = kind.joins.node_of(made)
    checkpoint.roll_back()
    if not any(real is each for each in kind.joins.constructors):
        grown.whole()
    return _Answer(node, kind, [grown.total(), *kind.shape], scope.claims)


def _recorded(grown: GrownList, answer: _Answer) -> object:
    tracing, like = grown.tracing, answer.node
    tracing.demand(answer.claims, grown.place)

    def node_for(val: ArrayMeta) -> Node:
        node = tracing.recorder.call(like.target, (grown.node, *like.args[1:]), like.kwargs, val)
        tracing.recorder.bind_sizes(node)
        return node

    shape = tuple(grown.some_size() if each is None else each for each in answer.shape)
    return tracing.stand_in(answer.kind._replace(shape=shape), node_for)


def _answer(grown: GrownList, kinds: Sequence[Item], function: Function) -> _Answer:
    tracing, count = grown.tracing, len(kinds) + 1
    answers, checkpoint = [], Checkpoint(tracing.recorder)
    is_inner = partial(tracing.symbols.unbacked, since=tracing.recorder.env._symbol_count)
    with Scope(tracing) as scope:
        samples = _samples(grown, kinds, count + 1)
        for given in (samples[:-1], samples):
            made = function(given)
            answers.append(tracing.array_type(made))
        fewer, more = answers
        node = more and more.joins.node_of(made)
    is_one_call = (
        node is not None
        and type(node.args[0] if node.args else None) in (list, tuple)
        and len(node.args[0]) == len(samples)
        and all(each.target is operator.getitem for each in nodes_in(node.args[0]))
    )
    checkpoint.roll_back()
    if not (is_one_call and fewer and more and node):
        grown.whole()
    claims = _outer_claims(grown, scope, is_inner)

    sums = {}
    if grown.has_sums and (last := tracing.array_type(samples[-1])):
        sums = {_C.key(n): grown.total(1 + at) for at, n in enumerate(last.shape) if is_inner(n)}
    shape: list[Size | None] = []
    for before, after in zip(fewer.shape, more.shape, strict=True):
        if _C.key(growth := after - before) in sums:
            shape.append(sums[_C.key(growth)])
        elif is_inner(before) or is_inner(after):
            shape.append(None)
        else:
            shape.append(
                before if known(growth == 0) else before + (grown.total() - count) * growth
            )
    return _Answer(node, more, shape, claims)


def _outer_claims(grown: GrownList, scope: Scope, is_inner: Callable[..., object]) -> list[Claim]:
    """The claims that name no inner symbol. The replay's own call checks the others, which say that
    uneven items fit together, so a proof must give up on them."""
    claims = [each for each in scope.claims if not is_inner(each.cond)]
    if len(claims) < len(scope.claims) and grown.tracing.plan.purpose == "proof":
        grown.whole()
    return claims


def folded(
    grown: GrownList,
    builtin: Callable[..., object],
    function: Callable[..., object],
    *start: object,
) -> object:
    """`sum`, `min` or `max`. `function` is what the capture calls for `builtin`."""
    tracing = grown.tracing

    def fold() -> object:
        combinations = _item_combinations(grown)
        if builtin is sum:
            item = _sum_of(grown, combinations, lambda values: function(values, *start))
        else:
            item = items.joined(combinations[0])
            if not all(
                isinstance(x, Numbers) or getattr(x, "sizes", 1) == () for x in combinations[0]
            ):
                grown.whole()
        return grown.taken(item, builtin, grown.node, *map(tracing.argument, start))

    if not all(tracing.array_type(each) or tracing.number_class(each) for each in start):
        grown.whole()
    if builtin is not sum:
        return fold() if has_items(grown) else function([])
    return tracing.internal_branch(
        grown.place, grown.total() > 0, fold, lambda: function([], *start)
    )


def _sum_of(grown: GrownList, combinations: list[tuple[Item, ...]], add_up: Function) -> Item:
    tracing, checkpoint = grown.tracing, Checkpoint(grown.tracing.recorder)
    is_inner = partial(tracing.symbols.unbacked, since=tracing.recorder.env._symbol_count)
    with Scope(tracing) as scope:
        lists = [_samples(grown, x, len(x) + more) for x in combinations for more in (0, 1)]
        try:
            item = items.without(described(tracing, map(add_up, lists)), is_inner)
        except Unlike:
            grown.whole()
    checkpoint.roll_back()
    if not all(isinstance(each, (Arrays, Numbers)) for each in items.options_of(item)):
        grown.whole()
    tracing.demand(_outer_claims(grown, scope, is_inner), grown.place)
    kinds = items.options_of(item)
    # The bounds of a sum of a few items do not hold for the sum of all.
    return items.joined((item, *(Numbers(x.cls) for x in kinds if isinstance(x, Numbers))))
