"""Records what a call returned, and what it stored in its arguments and outside them."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from pathlib import PurePath
from types import CellType
from typing import Any

from shapeguard import _C
from shapeguard.adapters.protocol import Frontend
from shapeguard.capture.holders import Entries, Holder, Items, Scratch
from shapeguard.capture.texts import TRACED_TEXT
from shapeguard.containers import Layout, check_depth, rebuild, take_apart, write_back
from shapeguard.errors import UnsupportedError
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.graph.stores import store_attribute
from shapeguard.inputs import ArrayMeta, Shape
from shapeguard.missing import MISSING
from shapeguard.tracer.arguments import PassedContainer
from shapeguard.tracer.recipes import Recipe, Recipes, is_foreign_array, rebuild_with

_CONSTANTS = frozenset((type(None), bool, int, float, complex, bytes))


class ResultWalker:
    def __init__(self, frontend: Frontend, containers: Sequence[PassedContainer]) -> None:
        self._frontend = frontend
        self._recorder = frontend.recorder
        self._capture = frontend.capture
        self._held: dict[Holder, Node] = {}
        self._inputs = {id(each.passed): each for each in containers}
        # By id, so every object here is kept alive.
        self._alive: list[Any] = []
        self._leaves: dict[int, Any] = {}
        self._built: dict[int, Node] = {}
        self._visits: Counter[int] = Counter()
        self._recipes = Recipes(frontend.capture)
        # What has been made, and still lacks its attributes.
        self._unfinished: deque[tuple[Node, Recipe]] = deque()

    def record(self, result: object) -> tuple[Node, list[Shape]]:
        """The output node, and the shape of each array in the result."""
        shapes = self._survey(result, 0)
        outside = self._capture.outside
        changes = [(each, now) for each in self._inputs.values() if (now := each.changed())]
        stores = outside.stores()
        context = self._capture.final_context
        variables = [
            (each, context[each]) for each, count in self._capture.context_stores.items() if count
        ]
        # All that the graph reads from outside is read before the first store.
        for value in (*(now[1] for _, now in changes), *(each.args for each in stores), variables):
            for child in value:
                self._survey(child, 0)
        attributes = self._frontend.new_attributes(self._alive)
        self._survey(attributes, 0)
        holders = [self._holder_node(each.holder) for each in stores]
        for container, (layout, children) in changes:
            self._record_change(container, layout, children)
        for holder, (function, _, args) in zip(holders, stores, strict=True):
            self._store(function, holder, *args)
        for each in attributes:
            self._recorder.call(store_attribute, self._argument(each, 0), {}, None)
        for variable, value in variables:
            self._store(ContextVar.set, variable, value)
        # An object's attribute may have been set and put back, which leaves no change to find.
        passed = self._inputs.values()
        objects = {x.layout.cls for x in passed if x.layout.attributes}
        objects -= {x.layout.cls for x in passed if id(x.original) in outside.holders}
        outside.expect_distinct(stores, objects | {layout.cls for _, (layout, _) in changes})
        output = self._argument(result, 0)
        while self._unfinished:
            node, recipe = self._unfinished.popleft()
            for name, held in recipe.attributes.items():
                self._recorder.call(
                    store_attribute, (node, name, self._argument(held, 0)), {}, None
                )
        return Node("output", "output", (output,), {}, {}), shapes

    def _store(self, function: Callable[..., object], holder: object, *args: object) -> None:
        *keys, value = args
        is_held = id(value) in self._capture.outside.holders
        if type(value) is list and not (keys or is_held) and function is not ContextVar.set:
            made: object = [self._argument(each, 0) for each in value]
        else:
            made = self._argument(value, 0)
        self._refuse_new_keys(keys)
        held = [self._recorder.add_constant(x, None) if is_foreign_array(x) else x for x in keys]
        self._recorder.call(function, (holder, *held, made), {}, None).meta["store"] = True

    def _refuse_new_keys(self, keys: Sequence[object]) -> None:
        if any(map(self._recipes.is_new, keys)):
            raise UnsupportedError("the function makes an object, and keeps it as a key outside")

    def _holder_node(self, holder: Holder) -> Node:
        if holder not in self._held:
            self._held[holder] = self._recorder.reach(holder.source, None)
        return self._held[holder]

    def _leaf(self, value: object) -> object:
        """The graph argument for a constant, a symbol, an array or an object from outside; else
        NotImplemented."""
        if type(value) in _CONSTANTS or value is MISSING:
            return value
        if id(value) not in self._leaves:
            self._alive.append(value)
            self._leaves[id(value)] = self._new_leaf(value)
        return self._leaves[id(value)]

    def _new_leaf(self, value: object) -> object:
        made = self._capture.control.outcome(value, partial(self._argument, depth=0))
        if made is not NotImplemented:
            return made
        if (final := self._capture.final(value)) is not value:
            return self._argument(final, 0)
        leaf = value if type(value) in SYMBOLIC_TYPES else self._frontend.unwrap(value)
        if type(leaf) in SYMBOLIC_TYPES and _C.env_of(leaf) is not self._recorder.env:
            raise UnsupportedError("the result holds a symbol of another trace or environment")
        holder = self._capture.outside.holders.get(id(value))
        if leaf is not NotImplemented or holder is None or id(value) in self._recipes.generated:
            return leaf
        if type(holder) is Scratch:
            raise UnsupportedError(
                f"the result holds {holder.source.text}, which no replay can make"
            )
        is_shared = type(value) is CellType or not isinstance(holder, (Entries, Items))
        return value if holder.source.kind == "object" and is_shared else self._holder_node(holder)

    def _survey(self, value: object, depth: int) -> list[Shape]:
        """Count the references to each container, and gather the shapes of the arrays."""
        check_depth(depth, "the result")
        if (leaf := self._leaf(value)) is not NotImplemented:
            meta = leaf.meta["val"] if type(leaf) is Node else None
            return [meta.shape] if isinstance(meta, ArrayMeta) else []
        self._visits[id(value)] += 1
        if self._visits[id(value)] > 1:
            return []
        if (parts := take_apart(value)) is None:
            if (recipe := self._recipes.of(value)) is not None:
                for each in (*recipe.args, *recipe.attributes.values()):
                    self._survey(each, depth + 1)
            return []
        layout, children = parts
        for each in self._new_parts(layout):
            self._survey(each, depth + 1)
        items = children[: layout.length]
        # An output class may hold each array twice: as an item and as an attribute.
        held = set(map(id, items))
        items += [child for child in children[layout.length :] if id(child) not in held]
        return [shape for item in items for shape in self._survey(item, depth + 1)]

    def _record_change(
        self, container: PassedContainer, layout: Layout, children: list[object]
    ) -> None:
        target = self._argument(container.passed, 0)
        self._refuse_new_keys(layout.keys or ())
        self._recorder.call(
            write_back, (target, layout, *self._children(layout, children, 0)), {}, None
        )

    def _argument(self, value: object, depth: int) -> Any:
        check_depth(depth, "the result")
        if (leaf := self._leaf(value)) is not NotImplemented:
            return leaf
        if id(value) in self._built:
            return self._built[id(value)]
        if id(value) in self._inputs:
            node = self._recorder.add_input(self._inputs[id(value)].source, None)
        elif (parts := take_apart(value)) is None:
            return self._opaque(value, depth)
        else:
            layout = parts[0]
            self._frontend.refuse_new(value)
            children = self._children(*parts, depth)
            shared = self._visits[id(value)] > 1 and bool(children or layout.cls is not tuple)
            if new := [self._argument(each, depth + 1) for each in self._new_parts(layout)]:
                node = self._recorder.call(
                    rebuild_with, (layout, new[0], new[1:], *children), {}, None
                )
            elif layout.cls in (tuple, list, dict) and not shared:
                return rebuild(layout, *children)
            else:
                node = self._recorder.call(rebuild, (layout, *children), {}, None)
        self._built[id(value)] = node
        return node

    def _new_parts(self, layout: Layout) -> tuple[object, ...]:
        """Its class and keys, if a replay has to make one of them."""
        parts = layout.cls, *(layout.keys or ())
        return parts if any(map(self._recipes.is_new, parts)) else ()

    def _children(self, layout: Layout, children: list[object], depth: int) -> list[object]:
        # A symbol that became a key has been fixed by its hash, but is still no int.
        for key in layout.keys or ():
            if type(key) in self._capture.numbers or self._capture.is_array(key):
                raise UnsupportedError("a dict in the result has a traced value as a key")
            real = self._capture.outside.key_of(key)
            if isinstance(real, (str, PurePath)):
                self._refuse_passing_text(str(real))
        return [self._argument(child, depth + 1) for child in children]

    def _opaque(self, value: object, depth: int) -> object:
        if isinstance(value, (str, PurePath)):
            self._refuse_passing_text(str(value))
        if type(value) is slice:
            bounds = (value.start, value.stop, value.step)
            return slice(*(self._argument(bound, depth + 1) for bound in bounds))
        if (recipe := self._recipes.of(value)) is None:
            return value
        args = tuple(self._argument(each, depth + 1) for each in recipe.args)
        node = self._built[id(value)] = self._recorder.call(recipe.maker, args, {}, None)
        self._unfinished.append((node, recipe))
        return node

    def _refuse_passing_text(self, text: str) -> None:
        if TRACED_TEXT in text:
            raise UnsupportedError(f"the result holds {text[:60]!r}, the text of a traced value")
        if self._capture.names_a_temporary(text):
            raise UnsupportedError(f"the result holds {text!r}, a name that no replay can make")
