"""What a function's source names, and what it assigns to. Without source, it may be any name."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import CodeType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from shapeguard.capture.definitions import codes_in, find_definition
from shapeguard.containers import leaves

# Stands among the stored names for an assignment to an item, and for an operator such as `+=`.
AN_ITEM = "[]"
_UNNAMED = frozenset((AN_ITEM, "cell_contents"))
_PATH = re.compile(r"(?:^|(?<={))\w*(?:\.\w+)+")


class Mentions(NamedTuple):
    """Of a function and of those inside it."""

    # Its globals and attributes, which a code object does not tell apart.
    used: frozenset[str]
    # Those, and every other string in it that may name an attribute.
    names: frozenset[str]
    # Those that may be globals.
    variables: frozenset[str]
    # The globals and attributes that it may assign to or delete.
    stored: frozenset[str]
    # The modules that it imports.
    modules: frozenset[str] = frozenset()
    # Whether a default of its parameters may have parts.
    has_defaults: bool = True


_known: WeakKeyDictionary[CodeType, Mentions] = WeakKeyDictionary()


def mentions_of(code: CodeType, namespace: dict[str, object]) -> Mentions:
    return _known.get(code) or _known.setdefault(code, _read(code, namespace))


def _read(code: CodeType, namespace: dict[str, object]) -> Mentions:
    codes = list(codes_in(code))
    used = frozenset(name for each in codes for name in each.co_names)
    constants = leaves([(each.co_name, each.co_consts) for each in codes])
    texts = [text for text in constants if type(text) is str]
    # As in `attrgetter("a.b")` and `"{0.b}".format`.
    paths = (_PATH.findall(text) for text in texts)
    names = used.union(texts, *(path.split(".") for each in paths for path in each))
    if (definition := find_definition(code, namespace)) is None:
        return Mentions(used, names, frozenset() if is_generated(code) else names, names | _UNNAMED)
    nodes = list(ast.walk(definition.syntax))
    variables = _among(used, (name for node in nodes for name in _variables_in(node)))
    stored = _among(used | _UNNAMED, (name for node in nodes for name in _stored_by(node)))
    modules = frozenset(name for node in nodes for name in _imported_by(node, namespace))
    has_defaults = any(each and type(each) is not ast.Constant for each in definition.defaults)
    return Mentions(
        used, names, names if "globals" in variables else variables, stored, modules, has_defaults
    )


def _imported_by(node: ast.AST, namespace: dict[str, object]) -> Iterator[str]:
    if type(node) is ast.Import:
        for each in node.names:
            yield each.name if each.asname else each.name.partition(".")[0]
    elif type(node) is ast.ImportFrom:
        with suppress(ImportError):  # the function will raise it
            package = str(namespace.get("__package__") or "")
            yield resolve_name("." * node.level + (node.module or ""), package)


def _among(names: frozenset[str], spellings: Iterable[str]) -> frozenset[str]:
    """Inside a class, a private name is compiled with that of the class in front."""
    spelled = set(spellings)
    private = tuple(each for each in spelled if each.startswith("__"))
    return frozenset(name for name in names if name in spelled or name.endswith(private))


def _variables_in(node: ast.AST) -> list[str]:
    if type(node) is ast.Global:
        return node.names
    return [node.id] if type(node) is ast.Name else []


def _stored_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Global(names):
            yield from names
        case ast.Nonlocal():
            yield "cell_contents"
        case ast.Attribute(attr=name, ctx=ast.Store() | ast.Del()):
            yield name
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.AugAssign():
            yield AN_ITEM


def is_generated(code: CodeType) -> bool:
    """Whether `dataclass` wrote it. Then it has no source, and works only on fields."""
    return code.co_qualname.startswith("__create_fn__.")
