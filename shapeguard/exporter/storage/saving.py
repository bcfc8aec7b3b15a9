"""Lowered recordings as a manifest and its arrays."""

from __future__ import annotations

import inspect
import os
from collections.abc import Hashable, Sequence
from typing import IO, Any

from shapeguard import _C
from shapeguard.checks import compile_checks
from shapeguard.containers import Layout
from shapeguard.errors import GuardFailure, UnsupportedError
from shapeguard.exporter.storage import names
from shapeguard.exporter.storage.archive import Json, write_archive
from shapeguard.exporter.storage.arrays import pack_arrays
from shapeguard.exporter.storage.snapshot import Snapshot
from shapeguard.exporter.storage.values import ValueWriter
from shapeguard.graph import stores
from shapeguard.graph.graph import COUNTS, Node, target_name
from shapeguard.graph.primitives import Assertion
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta, Expectation, Source, Symbolic
from shapeguard.missing import MISSING
from shapeguard.tracer import Recording, recipes


def save_recordings(recordings: Sequence[Recording], file: IO[bytes]) -> None:
    first = recordings[0]
    values, tables = ValueWriter(first.library), Snapshot(recordings)
    parameters = [_parameter(each, values) for each in first.signature.parameters.values()]
    graphs = [_GraphWriter(each, values, tables).write() for each in recordings]
    program = {
        "name": first.name,
        "library": first.library,
        "parameters": parameters,
        "graphs": graphs,
        "tables": values.write(tables.tables),
        "generators": values.generators,
    }
    arrays, buffers = pack_arrays(values.arrays)
    write_archive(file, program | {"arrays": arrays}, buffers)


def _parameter(parameter: inspect.Parameter, values: ValueWriter) -> list[Json]:
    default = [] if parameter.default is parameter.empty else [parameter.default]
    return [parameter.name, parameter.kind.name, *map(values.write_default, default)]


def _without_folder(argument: object, node: Node) -> object:
    """An assert quotes its location, and a saved file must not reveal the author's folders."""
    if type(argument) is not Assertion:
        return argument
    filename = node.meta["location"][0]
    return argument._replace(place=argument.place.replace(filename, os.path.basename(filename), 1))


def _lies_below(source: Source | None, places: set[Source]) -> bool:
    while source is not None and source not in places:
        source = source.parent
    return source is not None


class _GraphWriter:
    def __init__(self, recording: Recording, values: ValueWriter, tables: Snapshot) -> None:
        self._recording, self._values, self._tables = recording, values, tables
        kept = (node for node in recording.graph if node not in tables.left_out)
        self._nodes = {node: index for index, node in enumerate(kept)}
        self._expressions: list[Json] = []
        self._expression_positions: dict[Hashable, int] = {}
        self._sources: list[Json] = []
        self._source_positions: dict[Source, int] = {}
        self._files: dict[str, int] = {}

    def write(self) -> dict[str, Json]:
        recording, env = self._recording, self._recording.env
        self._check_held_state()
        records = {_C.key(guard.expr): index for index, guard in enumerate(env._records)}
        return {
            "symbols": [self._symbol(info) for info in env._symbols],
            "records": [self._record(guard) for guard in env._records],
            "asserts": [records[_C.key(guard.expr)] for guard in recording.runtime_asserts],
            "expectations": list(filter(None, map(self._expectation, recording.expectations))),
            "nodes": [self._node(node) for node in self._nodes],
            "output_shapes": self._write(recording.output_shapes),
            "origins": recording.origins,
            "expressions": self._expressions,
            "sources": self._sources,
            "files": list(self._files),
        }

    def _check_held_state(self) -> None:
        """What is saved by value is checked now, since the loaded program cannot check it."""
        held = [
            each
            for each in self._recording.expectations
            if self._is_by_value(each.source)
            and each.kind not in ("distinct", "same")
            and not each.has_symbols
            and not _lies_below(each.source, self._recording.filled)
        ]
        checks = compile_checks(inspect.Signature(), held, _C.ShapeEnv(), [])
        if (reason := _C.GuardedCall(checks, tuple).check_verbose()) is not True:
            raise GuardFailure(f"the model has changed since it was exported: {reason}")

    def _is_by_value(self, source: Source) -> bool:
        """The loaded program reads torch's modes for itself."""
        is_mode = source.kind == "call" and names.operation_name(source.key, self._values.library)
        return not is_mode and self._tables.is_by_value(source)

    def _symbol(self, info: _C.SymbolInfo) -> dict[str, Json]:
        kind = "float" if type(info.value) is _C.SymFloat else "int"
        return {
            "name": info.name,
            "type": kind,
            "hint": info.hint,
            "min": info.min,
            "max": info.max,
        }

    def _record(self, guard: _C.Guard) -> dict[str, Json]:
        return {
            "condition": self._write(guard.expr),
            "deferred": guard._deferred,
            "kind": guard.kind,
            "place": self._place(guard.filename, guard.lineno),
            "message": guard.message,
        }

    def _place(self, filename: str, lineno: int) -> list[int]:
        return [self._files.setdefault(os.path.basename(filename), len(self._files)), lineno]

    def _expectation(self, expectation: Expectation) -> list[Json] | None:
        kind, source, value = expectation
        by_value = self._is_by_value
        if by_value(source) or (
            self._tables.table_at(source) is not None and kind not in ("keys", "length")
        ):
            return None
        if kind == "identity" and (value is None or value is MISSING or type(value) is bool):
            kind = "value"
        if kind in ("identity", "function") or (kind == "same" and by_value(value)):
            raise UnsupportedError(
                f"the program needs {source.text} to be one particular object, which a file "
                "cannot refer to without pickle"
            )
        if kind == "distinct":
            value = [each for each in value if not by_value(each)]
        write = self._values.write_class if kind == "type" else self._write
        return [kind, self._source(source), write(value)]

    def _node(self, node: Node) -> dict[str, Json]:
        form: dict[str, Any] = {"op": node.op, "val": self._write(node.meta.get("val"))}
        if source := node.meta.get("source"):
            form["name"] = node.target
            if self._is_by_value(source):
                return form | {"held": self._values.write_default(source.read({}))}
            return form | {"source": self._source(source)}
        if node.op != "output":
            is_into_table = node.target is stores.store_attribute and node.args[0].op == "get_attr"
            target = stores.store_entry if is_into_table else node.target
            form["target"] = names.operation_name(target, self._values.library)
            if target is recipes.made_by or target is stores.remade_error:
                raise UnsupportedError(
                    "the program returns or stores a function, class or other such object that "
                    "each call makes anew, and a file holds no code"
                )
            if form["target"] is None:
                raise UnsupportedError(
                    f"the program calls {target_name(node.target)}, which is not one of the "
                    "tracer's own operations, and a file holds no code"
                )
        form["args"] = [self._write(_without_folder(each, node)) for each in node.args]
        if node.kwargs:
            form["kwargs"] = {key: self._write(each) for key, each in node.kwargs.items()}
        if name := node.meta.get("name"):
            form["name"] = name
        if location := node.meta.get("location"):
            form["place"] = self._place(*location)
        form |= {key: node.meta[key] for key in COUNTS if key in node.meta}
        return form | {flag: True for flag in ("sizes", "store") if node.meta.get(flag)}

    def _write(self, value: object) -> Json:
        return self._values.write(value, self._leaf)

    def _leaf(self, value: Any) -> Json:
        cls = type(value)
        if cls is Node:
            return ["node", self._nodes[value]]
        if cls in SYMBOLIC_TYPES:
            return ["expression", self._expression(value)]
        if cls is Source:
            return ["source", self._source(value)]
        if cls is Assertion:
            return ["assertion", *value]
        if cls is Layout:
            return self._values.write_layout(value)
        if isinstance(value, ArrayMeta):
            fields = (value.shape, value.dtype, value.strides, value.offset, value.itemsize)
            fields += (value.cls, value.device, value.requires_grad)  # type: ignore[assignment]
            return ["meta", *map(self._write, fields)]
        return None

    def _expression(self, root: Symbolic) -> int:
        """Operands come before their users. No recursion: a sum may have thousands of terms."""
        positions, pending = self._expression_positions, [root]
        while pending:
            if _C.key(value := pending[-1]) in positions:
                pending.pop()
                continue
            op, *operands = _C.structure(value)
            symbolic = [each for each in operands if type(each) in SYMBOLIC_TYPES]
            if missing := [each for each in symbolic if _C.key(each) not in positions]:
                pending += missing
            else:
                self._expressions.append([op, *map(self._write, operands)])
                positions[_C.key(value)] = len(self._expressions) - 1
        return positions[_C.key(root)]

    def _source(self, source: Source) -> int:
        if source not in self._source_positions:
            self._sources.append(self._source_form(source))
            self._source_positions[source] = len(self._sources) - 1
        return self._source_positions[source]

    def _source_form(self, source: Source) -> list[Json]:
        if (table := self._tables.table_at(source)) is not None:
            return ["table", table, source.text]
        if source.parent is not None:
            kind, key = (
                ("attribute", "__dict__") if source.kind == "vars" else (source.kind, source.key)
            )
            if (table := self._tables.table_at(source.parent)) is not None and kind != "apply":
                self._tables.keep_entry(table, source)
                kind = "item" if kind == "item" else "entry"
            return [kind, self._source(source.parent), self._write(key), source.text]
        if source.kind == "argument":
            return ["argument", source.key]
        if (name := names.operation_name(source.key, self._values.library)) is None:
            raise UnsupportedError(
                f"the program depends on {source.text}, which a file cannot hold"
            )
        return ["setting", name, source.text]
