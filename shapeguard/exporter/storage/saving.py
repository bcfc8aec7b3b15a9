"""Lowered recordings as a manifest and its arrays."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.checks import compile_checks
from shapeguard.containers import Layout
from shapeguard.errors import GuardFailure, UnsupportedError
from shapeguard.exporter.storage import names
from shapeguard.exporter.storage.archive import StrPath, write_archive
from shapeguard.exporter.storage.arrays import pack_arrays
from shapeguard.exporter.storage.values import ValueWriter
from shapeguard.fx.graph import Node, target_name
from shapeguard.fx.primitives import Assertion
from shapeguard.fx.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta, Expectation, Source
from shapeguard.tracer import Recording


def save_recordings(recordings: Sequence[Recording], path: StrPath) -> None:
    first = recordings[0]
    values = ValueWriter(first.library)
    parameters = [
        [
            each.name,
            each.kind.name,
            *([] if each.default is each.empty else [values.write(each.default)]),
        ]
        for each in first.signature.parameters.values()
    ]
    graphs = [_GraphWriter(each, values).write() for each in recordings]
    arrays, buffers = pack_arrays(values.arrays)
    program = {
        "name": first.name,
        "library": first.library,
        "parameters": parameters,
        "arrays": arrays,
        "generators": values.generators,
        "graphs": graphs,
    }
    write_archive(path, program, buffers)


def _is_held(source: Source) -> bool:
    """Whether it leads into the model. The file holds what is there now, and not the model."""
    return source.root.kind == "object"


class _GraphWriter:
    def __init__(self, recording: Recording, values: ValueWriter) -> None:
        self._recording, self._values = recording, values
        self._nodes = {node: index for index, node in enumerate(recording.graph.nodes)}
        self._expressions: list[Any] = []
        self._expression_positions: dict[Any, int] = {}
        self._sources: list[Any] = []
        self._source_positions: dict[Source, int] = {}
        self._files: dict[str, int] = {}

    def write(self) -> dict[str, Any]:
        recording, env = self._recording, self._recording.env
        self._check_held_state()
        records = [_C.key(guard.expr) for guard in env._records]
        return {
            "symbols": [self._symbol(info) for info in env._symbols],
            "records": [self._record(guard) for guard in env._records],
            "asserts": [records.index(_C.key(guard.expr)) for guard in recording.runtime_asserts],
            "expectations": [
                self._expectation(each)
                for each in recording.expectations
                if not _is_held(each.source)
            ],
            "nodes": [self._node(node) for node in self._nodes],
            "output_shapes": self._write(recording.output_shapes),
            "origins": recording.origins,
            "expressions": self._expressions,
            "sources": self._sources,
            "files": list(self._files),
        }

    def _check_held_state(self) -> None:
        held = [each for each in self._recording.expectations if _is_held(each.source)]
        held = [each for each in held if each.kind not in ("same", "distinct")]
        checks = compile_checks(inspect.Signature(), held, _C.ShapeEnv(), [])
        if (reason := _C.GuardedCall(checks, tuple).check_verbose()) is not True:
            raise GuardFailure(f"the model has changed since it was exported: {reason}")

    def _symbol(self, info: _C.SymbolInfo) -> dict[str, Any]:
        kind = "float" if type(info.value) is _C.SymFloat else "int"
        return {
            "name": info.name,
            "type": kind,
            "hint": info.hint,
            "min": info.min,
            "max": info.max,
        }

    def _record(self, guard: _C.Guard) -> dict[str, Any]:
        return {
            "condition": self._write(guard.expr),
            "deferred": guard._deferred,
            "kind": guard.kind,
            "place": self._place(guard.filename, guard.lineno),
            "message": guard.message,
        }

    def _place(self, filename: str, lineno: int) -> list[int]:
        return [self._files.setdefault(filename, len(self._files)), lineno]

    def _expectation(self, expectation: Expectation) -> list[Any]:
        kind, source, value = expectation
        if kind == "identity" or (kind == "same" and _is_held(value)):
            raise UnsupportedError(
                f"the program needs {source.text} to be one particular object, which a file "
                "cannot refer to"
            )
        if kind == "distinct":
            value = [each for each in value if not _is_held(each)]
        return [
            kind,
            self._source(source),
            self._class(value) if kind == "type" else self._write(value),
        ]

    def _node(self, node: Node) -> dict[str, Any]:
        form: dict[str, Any] = {"op": node.op, "val": self._write(node.meta.get("val"))}
        if node.op == "placeholder":
            return form | {"source": self._source(node.meta["source"])}
        if node.op == "get_attr":
            return form | {"name": node.target, "held": self._write(node.meta["source"].read({}))}
        if node.op != "output":
            form["target"] = names.operation_name(node.target, self._values.library)
            if form["target"] is None:
                raise UnsupportedError(
                    f"the program calls {target_name(node.target)}, which is not one of the "
                    "tracer's own operations, and a file holds no code"
                )
        form["args"] = [self._write(each) for each in node.args]
        if node.kwargs:
            form["kwargs"] = {key: self._write(each) for key, each in node.kwargs.items()}
        if location := node.meta.get("location"):
            form["place"] = self._place(*location)
        return form | ({"sizes": True} if node.meta.get("sizes") else {})

    def _write(self, value: Any) -> Any:
        return self._values.write(value, self._leaf)

    def _leaf(self, value: Any) -> Any:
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
            return ["layout", self._class(value.cls), *map(self._write, value[1:])]
        if isinstance(value, ArrayMeta):
            fields = (value.shape, value.dtype, value.strides, value.offset, value.itemsize)
            fields += (value.cls, value.device, value.requires_grad)  # type: ignore[assignment]
            return ["meta", *map(self._write, fields)]
        return None

    def _class(self, cls: type) -> Any:
        if cls in names.constants(self._values.library).values():
            return self._write(cls)
        return names.class_path(cls)

    def _expression(self, root: Any) -> int:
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

    def _source_form(self, source: Source) -> list[Any]:
        if source.parent is not None:
            return [source.kind, self._source(source.parent), self._write(source.key), source.text]
        if source.kind == "argument":
            return ["argument", source.key]
        holder = getattr(source.key, "__self__", None)
        if type(holder) is np.ndarray and source.key == holder.tobytes:
            return ["contents", self._write(holder), source.text]
        if (name := names.operation_name(source.key, self._values.library)) is None:
            raise UnsupportedError(
                f"the program depends on {source.text}, which a file cannot hold"
            )
        return ["setting", name, source.text]
