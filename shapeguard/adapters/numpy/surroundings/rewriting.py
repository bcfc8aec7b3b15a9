"""A twin's code, with calls to `syntax` for the expressions that no proxy can intercept.

The function's source is compiled again. That is trusted only if, unchanged, it gives the very code
that is running; otherwise, as where there is no source, the code stays as it is.
"""

from __future__ import annotations
import __future__

import ast
import copy
import opcode
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

from shapeguard.adapters.source_code import callee_name, syntax_tree

# The builtin under which a twin finds `syntax`.
HOOKS = "__shapeguard__"

_OPERATIONS = frozenset((opcode.opmap["IS_OP"], opcode.opmap["UNARY_INVERT"]))
_PRINTING = ("print", "debug", "info")
_NAMES = frozenset(("range", "int", *_PRINTING))
_ROUNDING = ("round", "ceil", "floor")
# In the arguments of these, `~` is meant as `not`.
_TAKE_CONDITIONS = (
    *("check", "statically_known_true"),
    *("guard_or_false", "guard_or_true", "guard_size_oblivious"),
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_in(constant)


def rewritten(code: CodeType) -> CodeType:
    # Equal code objects may come from different files.
    return _rewritten(code, code.co_filename, code.co_qualname)


@lru_cache(maxsize=4096)
def _rewritten(code: CodeType, filename: str, qualname: str) -> CodeType:
    if not any(map(_may_need_hooks, codes_in(code))):
        return code
    tree = syntax_tree(filename)
    own = next((each for each in tree.body if (each.end_lineno or 0) >= code.co_firstlineno), None)
    flags = code.co_flags & __future__.annotations.compiler_flag
    # A module's imports bear on the code of its functions. A notebook has none beside them.
    for module in (tree, None) if own else ():
        if (hooked := _hooked_codes(own, module, filename, flags).get(code)) is not None:
            return hooked
    return code


@lru_cache(maxsize=256)
def _hooked_codes(
    statement: ast.stmt, module: ast.Module | None, filename: str, flags: int
) -> dict[CodeType, CodeType]:
    """The code with hooks, by the code without, for all that a statement defines."""
    body = [
        each
        for each in (module.body if module else [statement])
        if each is statement or not isinstance(each, _DEFINITIONS)
    ]

    def compiled(own: ast.stmt) -> Iterator[CodeType]:
        tree = ast.Module([own if each is statement else each for each in body], [])
        return codes_in(compile(tree, filename, "exec", flags, dont_inherit=True))

    try:
        hooked = compiled(_Hooking().visit(copy.deepcopy(statement)))
        # Lambdas may share a name and a line, so the two are matched by order.
        return dict(zip(compiled(statement), hooked, strict=True))
    except (SyntaxError, RecursionError):  # the file has changed, or an expression is very long
        return {}


def _may_need_hooks(code: CodeType) -> bool:
    return not (_OPERATIONS.isdisjoint(code.co_code[::2]) and _NAMES.isdisjoint(code.co_names))


def _hook(name: str, at: ast.expr, *args: ast.expr) -> ast.expr:
    """The call spans no text, so that `casts` takes none of its arguments for a callee."""
    place = {"lineno": at.lineno, "end_lineno": at.lineno}
    place |= {"col_offset": at.col_offset, "end_col_offset": at.col_offset}
    function = ast.Attribute(ast.Name(HOOKS, ast.Load(), **place), name, ast.Load(), **place)
    return ast.Call(function, list(args), [], **place)


def _plain_call(node: ast.AST, name: str) -> list[ast.expr]:
    """The arguments of `name(...)` if all are positional, else none."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)) or node.keywords:
        return []
    spread = any(isinstance(each, ast.Starred) for each in node.args)
    return node.args if node.func.id == name and not spread else []


def _rounds(node: ast.AST) -> bool:
    return any(
        isinstance(each, ast.FloorDiv) or callee_name(each) in _ROUNDING for each in ast.walk(node)
    )


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is str


def _is_format_method(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "format" and _is_text(node.value)


class _Hooking(ast.NodeTransformer):
    def __init__(self) -> None:
        self._in_condition = False
        self._statement: ast.expr | None = None

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self._statement = node.value
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        (test, *others), sides = node.ops, (node.left, *node.comparators)
        if others or not isinstance(test, (ast.Is, ast.IsNot)):
            return node
        if any(isinstance(each, ast.Constant) and each.value is None for each in sides):
            return node
        return _hook("same" if isinstance(test, ast.Is) else "different", node, *sides)

    def visit_Match(self, node: ast.Match) -> ast.Match:
        self.generic_visit(node)
        patterns = (each for case in node.cases for each in ast.walk(case.pattern))
        if any(
            isinstance(each, ast.MatchSingleton) and each.value is not None for each in patterns
        ):
            node.subject = _hook("decided", node.subject, node.subject)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        inverts = isinstance(node.op, ast.Invert) and not self._in_condition
        return _hook("inverted", node, node.operand) if inverts else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        delayed = list(map(_delayed_range, parts))
        if delayed != parts:
            node.value = _hook("Indexed", node.value, node.value)
            if isinstance(node.slice, ast.Tuple):
                node.slice.elts = delayed
            else:
                (node.slice,) = delayed
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        outer = self._in_condition
        self._in_condition |= callee_name(node) in _TAKE_CONDITIONS
        self.generic_visit(node)
        self._in_condition = outer
        if len(arguments := _plain_call(node, "int")) == 1 and _rounds(arguments[0]):
            return _hook("whole", node, node.func, *arguments)
        # A call whose result is dropped cannot hand the text back.
        is_print = callee_name(node) in _PRINTING and node is self._statement
        if is_print and all(each.arg in ("sep", "end", "flush") for each in node.keywords):
            node.args = list(map(_for_printing, node.args))
        return node


def _delayed_range(part: ast.expr) -> ast.expr:
    if not isinstance(part, ast.Call):
        return part
    if bounds := _plain_call(part, "range"):
        return _hook("Delayed", part, part.func, *bounds)
    listed = _plain_call(part, "list")
    if len(listed) == 1 and (inner := _delayed_range(listed[0])) is not listed[0]:
        return _hook("Delayed", part, part.func, inner)
    return part


def _for_printing(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.JoinedStr):
        for each in node.values:
            if isinstance(each, ast.FormattedValue) and each.format_spec and each.conversion < 0:
                each.value = _hook("shown", each.value, each.value)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and _is_text(node.left):
        return _hook("interpolated", node, node.left, node.right)
    elif isinstance(node, ast.Call) and _is_format_method(node.func):
        node.args = [
            each if isinstance(each, ast.Starred) else _hook("shown", each, each)
            for each in node.args
        ]
    return node
