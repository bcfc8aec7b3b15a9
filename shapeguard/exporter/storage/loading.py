"""A manifest and its arrays as lowered recordings. The file is not trusted."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from shapeguard import _C
from shapeguard.containers import MAX_NESTING, rebuild, write_back
from shapeguard.exporter.storage import names
from shapeguard.exporter.storage.archive import BadFile, read_archive
from shapeguard.exporter.storage.arrays import unpack_arrays
from shapeguard.exporter.storage.placement import Placement
from shapeguard.exporter.storage.values import ValueReader
from shapeguard.graph import control, stores
from shapeguard.graph.checker import MalformedGraph, check_graph
from shapeguard.graph.graph import COUNTS, Graph, Node, NodeMeta, nodes_in
from shapeguard.graph.primitives import Assertion
from shapeguard.inputs import ArrayMeta, Expectation, ExpectationKind, Scalar, Size, Source
from shapeguard.tracer import Recording

_STORES = (stores.store_entry, stores.extend, stores.refill)
_MAX_STEPS = 2 * MAX_NESTING
_MAX_SOURCE_TEXT = 1000 * MAX_NESTING


def load_recordings(file: IO[bytes], placement: Placement) -> list[Recording]:
    program, buffers = read_archive(file)
    library = program["library"]
    _require(library in ("numpy", "torch"), "it is for an unknown array library")
    has_tensors = any("tensor" in each for each in program["arrays"])
    _require(library == "torch" or not has_tensors, "a NumPy program holds a tensor")
    arrays = unpack_arrays(program["arrays"], buffers, placement)
    values = ValueReader(library, arrays, program["generators"], placement)
    tables = values.read(program["tables"])
    signature = inspect.Signature([_parameter(values, *each) for each in program["parameters"]])
    return [
        _GraphReader(values, tables).read(each, _text(program["name"]), signature)
        for each in program["graphs"]
    ]


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise BadFile(f"it is malformed: {problem}")


def _text(value: object) -> str:
    _require(type(value) is str, "a name is not a string")
    return str(value)


def _parameter(values: ValueReader, name: str, kind: str, *default: object) -> inspect.Parameter:
    kinds: Any = type(inspect.Parameter.KEYWORD_ONLY)
    given = values.read_default(*default) if default else inspect.Parameter.empty
    return inspect.Parameter(name, kinds[kind], default=given)


class _GraphReader:
    def __init__(self, values: ValueReader, tables: list[object]) -> None:
        self._values, self._tables = values, tables
        self._env = _C.ShapeEnv(duck_shape=False, specialize_zero_one=False)
        self._files: list[str] = []
        self._expressions: list[Scalar] = []
        self._sources: list[Source] = []
        self._nodes: list[Node] = []
        self._symbolic: dict[str, Callable[..., object]] = {
            "expression": self._expressions.__getitem__
        }
        self._described: dict[str, Any] = self._symbolic | {
            "meta": self._meta,
            "source": self._sources.__getitem__,
        }
        self._arguments: dict[str, Callable[..., object]] = {
            "node": self._nodes.__getitem__,
            "assertion": _assertion,
        }

    def read(self, form: dict[str, Any], name: str, signature: inspect.Signature) -> Recording:
        self._files = list(map(_text, form["files"]))
        self._read_environment(form)
        for each in form["sources"]:
            self._sources.append(self._source(*each))
        expectations = [self._expectation(*each) for each in form["expectations"]]
        expectations = [each for each in expectations if each.value is not NotImplemented]
        for each in form["nodes"]:
            self._nodes.append(self._node(each))
        _check_graph(self._nodes, expectations)
        records = self._env._records
        return Recording(
            name,
            self._values.library,
            signature,
            self._env,
            Graph(self._nodes),
            expectations,
            [tuple(each) for each in self._values.read(form["output_shapes"], self._symbolic)],
            runtime_asserts=[records[index] for index in form["asserts"]],
            origins={key: _text(each) for key, each in form["origins"].items()},
        )

    def _read_environment(self, form: dict[str, Any]) -> None:
        symbols = {each["name"]: self._symbol(**each) for each in form["symbols"]}
        for op, *operands in form["expressions"]:
            operands = [self._values.read(each, self._symbolic) for each in operands]
            if op in ("symbol", "const"):
                self._expressions.append(symbols[operands[0]] if op == "symbol" else operands[0])
            else:
                self._expressions.append(_C.build(op, *operands))
        for each in form["records"]:
            cond = self._values.read(each["condition"], self._symbolic)
            filename, lineno = self._place(*each["place"])
            # In brackets, so that no message quotes whatever file has that name here.
            place = f"<{filename.strip('<>')}>" if filename else "", lineno
            self._env._restore(cond, each["deferred"], each["kind"], *place, each["message"])

    def _symbol(
        self, name: str, type: str, hint: Any, min: int | None, max: int | None
    ) -> Size | _C.SymFloat:
        if type == "float":
            return self._env._create_float(hint, name)
        if hint is None:
            return self._env.create_unbacked_symint(name, min=min, max=max)
        if min is None:
            return self._env._create_integer(hint, name)
        return self._env.create_symbol(hint, name, min=min, max=max)

    def _place(self, file: int, lineno: int) -> tuple[str, int]:
        return self._files[file], int(lineno)

    def _source(self, kind: str, *parts: Any) -> Source:
        if kind == "argument":
            return Source.argument(_text(*parts))
        text = _text(parts[-1])
        _require(len(text) <= _MAX_SOURCE_TEXT, "an argument nests too deeply")
        if kind == "table":
            return Source.object(self._tables[parts[0]], text)
        if kind == "contents":
            return Source.call(np.asarray(self._values.read(parts[0])).tobytes, text)
        if kind == "setting":
            getter = names.operation_named(parts[0], self._values.library)
            if isinstance(getter, str):
                raise BadFile("it is malformed: a setting is the name of a method")
            return Source.call(getter, text)
        parent, key = self._sources[int(parts[0])], self._values.read(parts[1])
        _require(self._depth(parent) < _MAX_STEPS, "a path is too long")
        if kind == "item" or kind == "entry":
            return Source(kind, parent, key, text)  # type: ignore[arg-type]
        if kind == "apply":
            _require(key in (len, tuple, stores.items_of, stores.values_of), "a path makes a call")
            return parent.apply(key, text)
        _require(kind == "attribute", "a path is of an unknown kind")
        _require(key == "__dict__" or not _text(key).endswith("__"), "it reads a special attribute")
        return parent.attribute(key)

    def _depth(self, source: Source) -> int:
        return 0 if source.parent is None else 1 + self._depth(source.parent)

    def _expectation(self, kind: ExpectationKind, source: int, value: Any) -> Expectation:
        held = (
            self._values.read_class(value)
            if kind == "type"
            else self._values.read(value, self._described)
        )
        where = self._sources[source]
        if where.kind == "call":
            name = names.operation_name(where.key, self._values.library)
            held = self._values.placement.setting(name, held)
        return Expectation(kind, where, held)

    def _meta(self, *fields: object) -> ArrayMeta:
        shape, *others = (self._values.read(each, self._symbolic) for each in fields)
        return ArrayMeta(self._values.library, tuple(shape), *others)  # type: ignore[arg-type]

    def _node(self, form: dict[str, Any]) -> Node:
        op = form["op"]
        meta: NodeMeta = {"val": self._values.read(form["val"], self._described)}
        if op in ("placeholder", "get_attr"):
            name = _text(form["name"])
            if "held" in form:
                source = Source.object(self._values.read_default(form["held"]), name)
            else:
                source = self._sources[form["source"]]
            roots = ("argument", "object") if op == "placeholder" else ("object",)
            _require(source.root.kind in roots, "an input comes from the wrong place")
            return Node(op, name, (), {}, meta | {"source": source})
        target: Any = "output"
        if op != "output":
            target = names.operation_named(form["target"], self._values.library)
            op = "call_method" if type(target) is str else "call_function"
        layout_at = 0 if target is rebuild else 1 if target is write_back else None
        args = tuple(
            self._values.read_layout(each)
            if index == layout_at
            else self._values.read(each, self._arguments)
            for index, each in enumerate(form["args"])
        )
        keywords = form.get("kwargs", {}).items()
        kwargs = {key: self._values.read(each, self._arguments) for key, each in keywords}
        if "place" in form:
            meta["location"] = self._place(*form["place"])
        if "sizes" in form:
            meta["sizes"] = True
        if "store" in form:
            meta["store"] = True
        for key in COUNTS:
            if key in form:
                _require(type(form[key]) is int, "a count is not an integer")
                meta[key] = form[key]
        if "name" in form:
            meta["name"] = _text(form["name"])
        return Node(op, target, args, kwargs, meta)


def _assertion(
    condition: str, symbols: list[str], place: str, message: str | None, legend: str
) -> Assertion:
    said = None if message is None else _text(message)
    return Assertion(
        _text(condition), tuple(map(_text, symbols)), _text(place), said, _text(legend)
    )


def _check_graph(nodes: list[Node], expectations: list[Expectation]) -> None:
    """Objects of the user's classes are only built and returned, so none of their code runs."""
    ops = [node.op for node in nodes]
    inputs = ops.count("placeholder")
    _require(ops.index("output") == len(ops) - 1, "the output is not the last node")
    _require(ops[:inputs] == ["placeholder"] * inputs, "an input comes after an operation")
    try:
        if any(map(control.is_marker, nodes)):
            check_graph(Graph(nodes))
    except MalformedGraph as fault:
        _require(False, str(fault))
    expected = {each.source for each in expectations}
    containers: set[Node] = set()
    for node in nodes:
        if node.op == "placeholder":
            _require(node.meta["source"] in expected, "an input is not checked")
        elif node.target is rebuild:
            containers.add(node)
        elif node.target is write_back:
            _require(node.args[0].op == "placeholder", "it changes something that is no argument")
        elif node.op != "output":
            operands = nodes_in(
                node.args[:-1] if node.target in _STORES else (node.args, node.kwargs)
            )
            _require(containers.isdisjoint(operands), "an operation is given a container")
