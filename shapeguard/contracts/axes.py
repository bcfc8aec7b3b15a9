"""One axis of a jaxtyping shape, such as `*#batch` or `(n+1)/2`."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from shapeguard.spec.parser import parse_shape
from shapeguard.spec.terms import Op, Term, substitute

_MODIFIERS = re.compile(r"((?:[#*_?]|\w+=)*)(.*)")
_FIELD = re.compile(r"\{([^{}]*)\}")
_TRUE_DIVISION = re.compile(r"(?<!/)/(?!/)")


class Dimension(NamedTuple):
    """`term` is None for an unnamed axis. In a run of axes it is the run's name."""

    term: Term | None
    broadcasts: bool = False
    run: bool = False
    # The size is `term / divisor` exactly: jaxtyping's `/` does not round.
    divisor: Term = 1


def read_dimension(text: str) -> Dimension:
    if text == "...":
        return Dimension(None, run=True)
    prefix, rest = _MODIFIERS.findall(text)[0]
    modifiers = re.sub(r"\w+=", "", prefix)
    if "?" in modifiers:
        raise ValueError(f"{text!r}: axes that depend on the place in a PyTree are not supported")
    term, divisor = (None, 1) if "_" in modifiers or not rest else _with_fields(rest)
    return Dimension(term, "#" in modifiers, "*" in modifiers, divisor)


def product(left: Term, right: Term) -> Term:
    return left if right == 1 else right if left == 1 else Op("*", left, right)


def quotient(term: Term, divisor: Term) -> Term:
    return term if divisor == 1 else Op("//", term, divisor)


def _with_fields(text: str) -> tuple[Term, Term]:
    """`{n}` and `{self.width}` are names too, whose values are read from the arguments."""
    if text.isidentifier():
        return text, 1
    fields = {}
    for index, field in enumerate(_FIELD.findall(text)):
        if not all(part.isidentifier() for part in field.split(".")):
            raise ValueError(f"{{{field}}} is not an argument or an attribute of one")
        fields[f"_field_{index}"] = f"{{{field}}}"
        text = text.replace(f"{{{field}}}", f"_field_{index}")
    term, divisor = _fraction(text)
    return substitute(term, fields), substitute(divisor, fields)


def _fraction(text: str) -> tuple[Term, Term]:
    # With `//` for `/` our parser takes it, and so holds it to our limits before Python reads it.
    axes = parse_shape(_TRUE_DIVISION.sub("//", text))
    if len(axes) != 1 or axes[0] is None or axes[0] is ...:
        raise ValueError(f"{text!r} is not one axis")
    if not _TRUE_DIVISION.search(text):
        return axes[0], 1
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError:
        raise ValueError(f"{text!r} is not a Python expression") from None
    if not isinstance(node, ast.BinOp) or type(node.op) not in (
        ast.Add,
        ast.Sub,
        ast.Mult,
        ast.Div,
    ):
        raise ValueError(f"in {text!r}, the result of / may only go into +, -, * and /; use //")
    (a, b), (c, d) = _fraction(ast.unparse(node.left)), _fraction(ast.unparse(node.right))
    if isinstance(node.op, ast.Mult):
        return product(a, c), product(b, d)
    if isinstance(node.op, ast.Div):
        return product(a, d), product(b, c)
    sign = "+" if isinstance(node.op, ast.Add) else "-"
    return Op(sign, product(a, d), product(c, b)), product(b, d)
