"""What a proof assumes, in the words of the user's code."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from shapeguard import _C
from shapeguard.adapters.source_code import callee_name
from shapeguard.capture.unrepeatable import HAS_NO_SAY
from shapeguard.explorer import Path
from shapeguard.explorer.points import names_of
from shapeguard.graph.graph import Node, nodes_in
from shapeguard.graph.recorder import Binding, Note
from shapeguard.inputs import ArrayMeta
from shapeguard.ops import aliased, operation_of
from shapeguard.ownership import is_installed
from shapeguard.verifier.places import is_in_a_library, nodes_at, place_of, short_place
from shapeguard.verifier.trials.nodes import shape_names

# What the user may have called, for operations that are recorded under another name.
_SPELLINGS = {
    "nonzero": ("where", "argwhere"),
    "scalar": ("item", "int", "float", "tolist"),
    "int": ("item", "tolist"),
    "float": ("item", "tolist"),
}
_LONGEST_EXPRESSION = 40
# After the name of a call that the line does not show.
_UNSEEN = "(...)"
_TRUTHS = (0, 0), (0, 1), (1, 1)
_IDS = "ids are within their embedding tables"
_FINITE = "data is finite"
_AS_COMPILED = "the code for is_compiling() works at the same sizes as eager's"


class Assumption(NamedTuple):
    text: str
    # For an assumption that nearly every call meets: the summary that a report gives of its kind.
    routine: str | None = None


def assumptions_of(path: Path) -> Iterator[Assumption]:
    recorder = path.recorder
    unknown = {each.name for each in recorder.env._symbols if each.hint is None}
    bindings = {str(each.value): each for each in recorder.bindings}
    bindings = {name: each for name, each in bindings.items() if name in unknown}

    spelled = cache(lambda word: _spelled(bindings[word], path) if word in bindings else word)

    def worded(text: str) -> str:
        return re.sub(r"\w+", lambda word: spelled(word[0]), text)

    for guard in path.data_asserts:
        text, place = (
            worded(_with_options_listed(str(guard))),
            short_place(guard.filename, guard.lineno),
        )
        # A truth value from data has no better name than the test that it is.
        is_check = (guard.kind == "check" and guard.message) or re.match(
            rf"\w+{re.escape(_UNSEEN)}", text
        )
        if is_check and _is_truth(guard, bindings):
            message = guard.message or ""
            text = message if "NaN" in message else "the data passes this check"
        is_finite = "NaN" in text or (
            text.startswith("the data") and re.search("finite|nan", place)
        )
        yield Assumption(f"{text} ({place})", _FINITE if is_finite else None)
    if path.eager_error is not None:
        stuck_at = place_of(path.eager_error)
        text = f"{_AS_COMPILED}, which cannot be traced" + (f" ({stuck_at})" if stuck_at else "")
        yield Assumption(text, _AS_COMPILED if is_in_a_library(path.eager_error) else None)
    lookups = _lookups_of_inputs(path)
    for note in recorder.assumptions:
        is_lookup = (note.filename, note.lineno) in lookups and note.text.startswith("indices")
        text = f"{worded(note.text)} ({_place(note)})"
        routine = _IDS if is_lookup else _FINITE if "NaN" in note.text else None
        is_a_librarys_stamp = note.text.endswith(HAS_NO_SAY) and is_installed(note.filename)
        yield Assumption(text, note.text if is_a_librarys_stamp else routine)


def _with_options_listed(text: str) -> str:
    """`k in (0, 1, 2)` for `k == 0 or k == 1 or k == 2`, as a key from data gives."""
    options = re.fullmatch(r"(\w+) == -?\d+( or \1 == -?\d+)+", text)
    values = tuple(sorted(map(int, re.findall(r"== (-?\d+)", text))))
    return text if options is None else f"{options[1]} in {values}"


def _is_truth(guard: _C.Guard, bindings: dict[str, Binding]) -> bool:
    names = names_of(guard.expr) & bindings.keys()
    value = bindings[names.pop()].value if len(names) == 1 else None
    return type(value) is _C.SymInt and _C.env_of(guard.expr).bounds(value) in _TRUTHS


def _place(note: Note) -> str:
    place = short_place(note.filename, note.lineno)
    return place if note.caller is None else f"{place}, called from {short_place(*note.caller)}"


def _lookups_of_inputs(path: Path) -> set[tuple[str, int]]:
    """The lines at which each table is read at given ids, or at ids that the model holds."""
    given: dict[tuple[str, int], bool] = {}
    for node in path.recorder.nodes:
        words = _words(node) if node.op.startswith("call") else []
        if {"embedding", "index"} & set(words) and len(operands := nodes_in(node.args)) > 1:
            ids, place = operands[1], node.meta["location"]
            while bases := aliased(ids):
                ids = bases[0]
            is_held = ids.op == "get_attr" and not shape_names(operands[0])
            is_given = is_held or (ids.op == "placeholder" and "embedding" in words)
            given[place] = given.get(place, True) and is_given
    return {place for place, is_given in given.items() if is_given}


def _spelled(binding: Binding, path: Path) -> str:
    """`len(x[x > 0])`, for the symbol that is read from that result."""
    expression = _expression(binding.node, path)
    if binding.reader is None:
        return expression
    (axis,) = binding.args
    return f"len({expression})" if axis == 0 else f"{expression}.shape[{axis}]"


def _expression(node: Node, path: Path) -> str:
    if not node.op.startswith("call"):
        return str(node.target)
    if name := node.meta.get("name"):  # a variable that a loop or a branch gives
        return str(name)
    source = node.args[0] if node.args else None
    if "getitem" in _words(node) and type(source) is Node and not _has_one_value(source):
        index, target = node.args[1], _target_of(source, path)
        if isinstance(target, ast.Tuple) and type(index) is int and index < len(target.elts):
            return ast.unparse(target.elts[index])
        return f"{_expression(source, path)}[{index!r}]"  # one of several results
    if isinstance(target := _target_of(node, path), ast.Name):
        return target.id
    if (expression := _syntax_of(node, path)) is None:
        if type(source) is Node and {"item", "scalar"} & set(_words(node)):
            return _expression(source, path)  # torch reads an index of one element by itself
        return f"{'_'.join(_words(node))}{_UNSEEN}"
    if len(text := ast.unparse(expression)) <= _LONGEST_EXPRESSION:
        return text
    if isinstance(expression, ast.Subscript):
        return f"{ast.unparse(expression.value)[:_LONGEST_EXPRESSION]}[...]"
    return f"{callee_name(expression)}(...)"


def _syntax_of(node: Node, path: Path) -> ast.expr | None:
    """Like calls on one line are told apart by the order in which they end."""
    place = node.meta["location"]
    found = sorted(_candidates(node, *place), key=lambda x: (x.end_lineno, x.end_col_offset))
    if len(set(map(ast.unparse, found))) == 1:
        return found[0]
    nodes = (each for each in path.recorder.nodes if each.meta.get("location") == place)
    alike = [each for each in nodes if each.target is node.target]
    return found[alike.index(node)] if len(alike) == len(found) and node in alike else None


def _target_of(node: Node, path: Path) -> ast.expr | None:
    """What the line assigns this result to."""
    expression = _syntax_of(node, path)
    statements = (x for x in nodes_at(*node.meta["location"]) if isinstance(x, ast.Assign))
    return next((each.targets[0] for each in statements if each.value is expression), None)


def _has_one_value(node: Node) -> bool:
    return type(node.meta["val"]) in (ArrayMeta, _C.SymInt)


def _candidates(node: Node, filename: str, lineno: int) -> Iterator[ast.expr]:
    """The expressions at that line that could have recorded the node."""
    words = _words(node)
    names = {
        "_".join(words),
        *words,
        *(name for word in words for name in _SPELLINGS.get(word, ())),
    }
    for each in nodes_at(filename, lineno):
        if isinstance(each, ast.expr):
            is_selection = isinstance(each, ast.Subscript) and not isinstance(
                each.slice, (ast.Constant, ast.Slice)
            )
            if callee_name(each) in names or (is_selection and names & {"getitem", "index"}):
                yield each


def _words(node: Node) -> list[str]:
    """The words of the operation's name, without its library and its overload."""
    name = getattr(node.target, "__name__", None) or operation_of(node).name
    return re.findall(r"[a-z]+", name.strip(".").partition(".")[0]) or [name]
