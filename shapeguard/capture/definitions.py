"""Finds a function's definition in its source, and compiles a changed one in its place.

Source is trusted only if, compiled unchanged, it gives the very code that is running.
"""

from __future__ import annotations
import __future__

import ast
import itertools
import linecache
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from types import CodeType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from shapeguard._C import placed

FunctionSyntax: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_FUTURE = __future__.annotations.compiler_flag
# The name under which pytest keeps its helper in a module whose asserts it has rewritten.
_PYTEST_HELPER = "@pytest_ar"


class Definition(NamedTuple):
    """`syntax` is the caller's own to change. It has no defaults or annotations."""

    syntax: FunctionSyntax
    # It holds `syntax`, in scopes like those around the function.
    module: ast.Module
    text: str
    # The innermost class around it, which private names are mangled with.
    class_name: str | None
    defaults: list[ast.expr | None]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_in(constant)


def find_definition(code: CodeType, namespace: dict[str, object]) -> Definition | None:
    lines = _source_lines(code.co_filename, namespace)
    classes = [name for name, is_class in _scopes(code) if is_class]
    try:
        for syntax, text in _candidates(code, lines):
            if getattr(syntax, "name", "<lambda>") == code.co_name:
                defaults = [*syntax.args.defaults, *syntax.args.kw_defaults]
                module = _in_scopes_of(code, _with_bare_parameters(syntax))
                if _compiles_to(code, module, lines, namespace):
                    return Definition(
                        syntax, module, text, classes[-1] if classes else None, defaults
                    )
    except (SyntaxError, ValueError, RecursionError):  # the file has changed, or nests too deeply
        pass
    return None


def _with_bare_parameters(syntax: FunctionSyntax) -> FunctionSyntax:
    """Defaults and annotations are no part of a function's code, and take long to compile."""
    given = syntax.args
    given.defaults, given.kw_defaults = [], [None] * len(given.kwonlyargs)
    for each in (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg):
        if each is not None:
            each.annotation = None
    if not isinstance(syntax, ast.Lambda):
        syntax.returns = None
    return syntax


def _in_scopes_of(code: CodeType, syntax: FunctionSyntax) -> ast.Module:
    """Puts `syntax` in scopes named as those around `code`, with the same free variables."""
    scopes = _scopes(code)
    free = ", ".join(name for name in code.co_freevars if name != "__class__")
    headers = [
        f"class {name}:" if is_class else f"def {name if name.isidentifier() else '_'}({free}):"
        for name, is_class in scopes
    ]
    lines = [" " * depth + line for depth, line in enumerate([*headers, "pass"])]
    holder: Any
    holder = module = ast.parse("\n".join(lines))
    for _ in scopes:
        holder = holder.body[-1]
    holder.body[-1] = placed(ast.Expr(syntax), syntax) if isinstance(syntax, ast.Lambda) else syntax
    return module


def compiled_function(code: CodeType, module: ast.Module) -> CodeType:
    """The function that stands in `module` in the place of `code`."""
    made = _compiled(module, code.co_filename, code.co_flags & _FUTURE)
    for _ in range(len(_scopes(code)) + 1):
        made = [each for each in made.co_consts if type(each) is CodeType][-1]
    # A generic function lies inside the scope of its type parameters.
    return next(each for each in codes_in(made) if each.co_name == code.co_name)


def _importing(names: Sequence[str], module: ast.Module) -> ast.Module:
    at = module.body[0]
    imports = [placed(ast.Import([placed(ast.alias(name), at)]), at) for name in names]
    return ast.Module([*imports, *module.body], [])


def _compiled(module: ast.Module, filename: str, flags: int) -> CodeType:
    code: CodeType = compile(module, filename, "exec", flags, dont_inherit=True)
    return code


def _scopes(code: CodeType) -> list[tuple[str, bool]]:
    """The name of each scope around it, outermost first, and whether that is a class."""
    parts = code.co_qualname.split(".")
    return [
        (name, name.isidentifier() and following != "<locals>")
        for name, following in itertools.pairwise(parts)
        if name != "<locals>"
    ]


def _source_lines(filename: str, namespace: dict[str, Any]) -> list[str]:
    if filename.startswith("<frozen "):
        filename = namespace.get("__file__", filename)
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        return sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
    return linecache.getlines(filename, namespace)


def _candidates(code: CodeType, lines: list[str]) -> Iterator[tuple[FunctionSyntax, str]]:
    first = code.co_firstlineno
    if code.co_name != "<lambda>" and (found := _in_own_lines(code, lines)) is not None:
        yield found
    # A lambda may stand anywhere in a statement, so it takes the whole file to find it.
    text = "".join(lines)
    for node in _functions_by_line(text).get(first, ()):
        segment = _segment(lines, node)
        statement = ast.parse(segment).body[0]
        yield next(each for each in ast.walk(statement) if isinstance(each, _FUNCTIONS)), segment


def _in_own_lines(code: CodeType, lines: list[str]) -> tuple[FunctionSyntax, str] | None:
    """Parsing a whole file takes ten times as long as parsing the functions that a trace uses."""
    first = code.co_firstlineno
    if first > len(lines):
        return None
    last = max(filter(None, map(itemgetter(2), code.co_lines())), default=first)
    header = lines[first - 1]
    depth = len(header) - len(header.lstrip())
    while last < len(lines) and not lines[last][: depth + 1].strip().lstrip(")]}")[:1].strip("#"):
        last += 1
    text = "".join(lines[first - 1 : last])
    try:
        module = ast.parse(_at_line(text, first, indented=bool(depth)))
    except SyntaxError:
        return None
    holder: Any = module.body[0] if depth and module.body else module
    syntax = holder.body[0] if holder.body else None
    return (syntax, text) if isinstance(syntax, _FUNCTIONS) else None


def _at_line(text: str, line: int, *, indented: bool) -> str:
    return "if 1:" * indented + "\n" * (line - 1) + text


def _segment(lines: list[str], node: FunctionSyntax) -> str:
    """Text that parses to the node alone, at its own line and column."""
    own = [line.encode() for line in lines[_first_line(node) - 1 : node.end_lineno]]
    if not isinstance(node, ast.Lambda):
        return _at_line(b"".join(own).decode(), _first_line(node), indented=bool(node.col_offset))
    own[-1] = own[-1][: node.end_col_offset]
    opens_above = node.lineno > 1
    lead = b" " * node.col_offset if opens_above else b"(".ljust(node.col_offset)
    own[0] = lead + own[0][node.col_offset :]
    return "(" * opens_above + "\n" * (node.lineno - 1) + b"".join(own).decode() + ")"


def _first_line(node: FunctionSyntax) -> int:
    decorators = getattr(node, "decorator_list", ())
    return int(decorators[0].lineno if decorators else node.lineno)


@lru_cache(maxsize=32)
def _functions_by_line(source: str) -> dict[int, list[FunctionSyntax]]:
    found: dict[int, list[FunctionSyntax]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, _FUNCTIONS):
            found.setdefault(_first_line(node), []).append(node)
    return found


def _compiles_to(
    code: CodeType, module: ast.Module, lines: list[str], scope: dict[str, object]
) -> bool:
    """Whether the function in `module` compiles to `code`.

    Python compiles `name.f()` differently if `name` is imported, so likely imports are tried.
    """
    receivers = {
        name
        for each in codes_in(code)
        for name in (*each.co_names, *each.co_varnames, *each.co_cellvars, *each.co_freevars)
    }
    # One that the function imports for itself may stand under TYPE_CHECKING too.
    imported = [name for name in code.co_varnames if name in sys.modules]
    receivers = {name for name in receivers if name in scope}
    own = scope.get("__name__")
    imported += [
        name
        for name in receivers
        if isinstance(value := scope[name], ModuleType)
        or (isinstance(value, type) and value.__module__ != own)
    ]
    for names in dict.fromkeys((tuple(imported), (), tuple(receivers))):
        if compiled_function(code, _importing(names, module)) == code:
            return True
    # Lambdas may share a line, and the whole file cannot tell which of them this is.
    is_alike = code.co_name != "<lambda>" or _spans(compiled_function(code, module)) <= _spans(code)
    config = getattr(scope.get("__loader__"), "config", None) if _PYTEST_HELPER in scope else None
    return is_alike and code in _codes_of_file("".join(lines), code.co_filename, config)


def _spans(code: CodeType) -> set[tuple[int | None, ...]]:
    return set(code.co_positions())


@lru_cache(maxsize=32)
def _codes_of_file(source: str, filename: str, pytest_config: object) -> frozenset[CodeType]:
    module = ast.parse(source)
    if pytest_config is not None:
        rewriter = sys.modules["_pytest.assertion.rewrite"]
        rewriter.rewrite_asserts(module, source.encode(), filename, pytest_config)
    return frozenset(codes_in(_compiled(module, filename, 0)))
