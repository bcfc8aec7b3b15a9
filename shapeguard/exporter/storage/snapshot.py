"""Which of the state outside the arguments a file keeps.

A saved program is a snapshot, so nearly all of that is saved by value, without its guards. But a
dict or list that the graph both reads and stores into becomes a *table* of the loaded program's
own, and the paths through it start there.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from shapeguard.containers import rebuild
from shapeguard.graph import stores
from shapeguard.graph.graph import Node
from shapeguard.inputs import Source
from shapeguard.missing import MISSING
from shapeguard.tracer import Recording

_KEYED = (operator.setitem, stores.store_entry, stores.store_attribute)


class Snapshot:
    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._values: dict[Source, object] = {}
        # Those entries of each table that a graph reads or checks.
        self.tables: list[Any] = []
        self._positions: dict[int, int] = {}
        # The entries that change, as `_place` gives them. A table's others are saved by value.
        self._changing: set[tuple[int, Hashable]] = set()
        # Stores that the loaded program could never observe, and the nodes that only they use.
        self.left_out: set[Node] = set()
        read = {self._place(step) for each in recordings for step in _steps(each)}
        for recording in recordings:
            variable = _variable_nodes(recording)
            for node in recording.graph:
                if (
                    node.op == "placeholder"
                    and (source := node.meta["source"]).root.kind == "object"
                    and source.parent is not None
                ):
                    self._add_table(source.parent, self._place(source)[1])  # a number that changes
                elif _is_store_outside(node):
                    if self._is_observed(node, read, variable):
                        self._add_table(node.args[0].meta["source"], _hashable(_key(node)))
                    else:
                        self.left_out.add(node)
            self._leave_out_unused(recording)
        self._changing |= {(holder, None) for holder in self._positions if (holder, None) in read}

    def _value(self, source: Source) -> Any:
        if source not in self._values:
            self._values[source] = MISSING
            with suppress(LookupError, AttributeError, TypeError):  # a guard then says what changed
                self._values[source] = source.read({})
        return self._values[source]

    def _place(self, source: Source) -> tuple[int, Hashable]:
        """The holder, and the key in it; None where all of it is read."""
        if source.parent is not None and source.kind in ("entry", "member", "attribute"):
            return id(self._value(source.parent)), _hashable(source.key)
        return id(self._value(source.parent or source)), None

    def _is_observed(
        self, store: Node, read: set[tuple[int, Hashable]], variable: set[Node]
    ) -> bool:
        """Whether the loaded program could see the store. It cannot see a cache filled with a
        constant, since the graph computes that again."""
        if type(store.args[0]) is not Node:
            return False
        holder = self._value(store.args[0].meta["source"])
        if store.target not in _KEYED:
            return (id(holder), None) in read
        key = _key(store)
        if not read & {(id(holder), None), (id(holder), _hashable(key))}:
            return False
        old = holder.get(key) if isinstance(holder, dict) else getattr(holder, key, None)
        return old is not None or not variable.isdisjoint(store.all_input_nodes)

    def _add_table(self, source: Source, key: object) -> None:
        holder = self._value(source)
        self._changing.add((id(holder), None if isinstance(holder, list) else key))
        if id(holder) not in self._positions:
            self._positions[id(holder)] = len(self.tables)
            self.tables.append(holder if isinstance(holder, list) else {})

    def _leave_out_unused(self, recording: Recording) -> None:
        used: set[Node] = set()
        for node in reversed(recording.graph.nodes):
            is_spare = node.op == "get_attr" or node.target is rebuild
            if node in self.left_out or (is_spare and node not in used):
                self.left_out.add(node)
            else:
                used.update(node.all_input_nodes)

    def table_at(self, source: Source) -> int | None:
        """The table that `source` is, unless it lies inside another."""
        if source.root.kind != "object" or self._lies_in_table(source):
            return None
        return self._positions.get(id(self._value(source)))

    def is_by_value(self, source: Source) -> bool:
        if source.root.kind == "argument":
            return False
        return self.table_at(source) is None and not self._lies_in_table(source)

    def _lies_in_table(self, source: Source) -> bool:
        """Whether it is, or is reached through, an entry that changes."""
        if source.parent is None or source.root.kind != "object":
            return False
        holder, key = self._place(source)
        return self._lies_in_table(source.parent) or not self._changing.isdisjoint(
            [(holder, key), (holder, None)]
        )

    def keep_entry(self, table: int, source: Source) -> None:
        if type(self.tables[table]) is dict and (value := self._value(source)) is not MISSING:
            self.tables[table][source.key] = value


def _hashable(key: object) -> Hashable:
    return key if key is None or type(key) in (str, int, bytes, tuple) else id(key)


def _key(store: Node) -> Any:
    if store.target not in _KEYED:
        return None
    return store.args[1].meta["source"].key if type(store.args[1]) is Node else store.args[1]


def _is_store_outside(node: Node) -> bool:
    if not node.meta.get("store"):
        return False
    return type(node.args[0]) is not Node or node.args[0].op != "placeholder"


def _steps(recording: Recording) -> Iterator[Source]:
    """Each step of each path from outside that is guarded."""
    for kind, source, _ in recording.expectations:
        if source.root.kind == "object" and kind not in ("distinct", "same"):
            if kind in ("keys", "length"):
                yield source.apply(len)
            step: Source = source
            while step.parent is not None:
                yield step
                step = step.parent


def _variable_nodes(recording: Recording) -> set[Node]:
    """The nodes whose value may differ from one call to the next."""
    found: set[Node] = set()
    for node in recording.graph:
        is_input = node.op == "placeholder" or (
            node.op == "get_attr" and node.meta["val"] is not None
        )
        if is_input or not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found
