"""The one parser of shape strings and `where` conditions. Nothing is passed to `eval`.

Space never matters: an axis runs on for as long as an operator continues it.
"""

from __future__ import annotations

import re
from functools import lru_cache
from types import EllipsisType
from typing import NamedTuple, NoReturn

from shapeguard.spec.terms import (
    COMPARISONS,
    FUNCTIONS,
    MAX_DEPTH,
    PRECEDENCE,
    Op,
    Term,
    excess,
    is_condition,
    names_in,
)

MAX_LENGTH = 10_000
MAX_NUMBER = 2**63 - 1
MAX_EXPONENT = 16
RESERVED = frozenset(("and", "or", "not", "if", "else", "True", "False", "None", "_"))

_TOKEN = re.compile(r"\.\.\.|//|\*\*|[=!<>]=|[0-9]+\.[0-9]+|[^\s!-/:-@\[-^`{-~]+|\S")
_BINARY = PRECEDENCE.keys() - {"if", "not", "neg", "**"}
_ADVICE = {"/": "use //", "=": "use ==", "&": "use and", "|": "use or", "!": "use not"}
_ADVICE_IN = {
    "shape": {
        **dict.fromkeys(",[", "write axes without brackets, as in 'b n'"),
        "*": "write ... for any number of axes",
    },
    "condition": {
        ",": "give each condition a string of its own",
        "in": "write 2 <= n <= 8 for a range, or n in (2, 8) for two values",
    },
}
_SHOWN = 36  # characters on each side of the fault


class _Token(NamedTuple):
    text: str
    start: int
    end: int


def is_name(text: str) -> bool:
    return text.isidentifier() and text not in RESERVED


@lru_cache(maxsize=512)
def parse_shape(text: str) -> tuple[Term | EllipsisType | None, ...]:
    """One item per axis: a term, None for `_`, or `...`."""
    return _Parser(text, "shape").shape()


@lru_cache(maxsize=512)
def parse_condition(text: str) -> Term:
    return _Parser(text, "condition").condition()


class _Parser:
    def __init__(self, text: str, what: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(
                f"a {what} of {len(text)} characters is longer than the limit of {MAX_LENGTH}"
            )
        self._text, self._what = text, what
        self._tokens = [_Token(found[0], *found.span()) for found in _TOKEN.finditer(text)]
        self._tokens.append(_Token("", len(text), len(text) + 1))
        self._position = 0
        self._nesting = 0

    def shape(self) -> tuple[Term | EllipsisType | None, ...]:
        axes: list[Term | EllipsisType | None] = []
        while (first := self._peek()).text:
            if self._accept("..."):
                if ... in axes:
                    self._fail("only one ... is allowed", first)
                axes.append(...)
            else:
                axes.append(None if self._accept("_") else self._axis())
            self._accept(",")
        return tuple(axes)

    def condition(self) -> Term:
        term = self._typed(0, condition=True)
        if self._peek().text:
            self._unexpected("an operator")
        return term

    def _axis(self) -> Term:
        first = self._peek()
        term = self._typed(0, condition=False)
        if isinstance(term, Op) and term.op == "neg" and not names_in(term):
            self._fail("a size cannot be negative; write _ for an unnamed axis", first)
        return term

    def _typed(self, context: int, *, condition: bool) -> Term:
        first = self._peek()
        return self._require(self._expression(context), first, condition=condition)

    def _require(self, term: Term, first: _Token, *, condition: bool) -> Term:
        if condition and not is_condition(term):
            if self._peek().text not in ("", ")", "and", "or", "else"):
                self._unexpected("a comparison")
            self._fail("expected a condition such as `n <= 64`, found a size", first)
        if is_condition(term) and not condition:
            self._fail("expected a size, found a condition", first)
        return term

    def _expression(self, context: int) -> Term:
        """As much as binds more tightly than `context`."""
        first = self._peek()
        self._nesting += 1
        if self._nesting > MAX_DEPTH:
            self._fail(f"the expression is deeper than the limit of {MAX_DEPTH}", first)
        term = self._operand()
        while (op := self._operator()) and PRECEDENCE.get(op, PRECEDENCE["=="]) > context:
            term = self._continue(self._require(term, first, condition=op in ("and", "or")), op)
            self._within_limits(term, first)
        if context == 0 and self._peek().text == "if":
            term = self._choice(self._require(term, first, condition=False))
        self._nesting -= 1
        return self._within_limits(term, first)

    def _operator(self) -> str | None:
        """In a shape, `in` is a name."""
        ahead = [token.text for token in self._tokens[self._position : self._position + 3]]
        if self._what == "condition" and (ahead[:2] == ["in", "("] or ahead == ["not", "in", "("]):
            return "in"
        return ahead[0] if ahead[0] in _BINARY else None

    def _membership(self, left: Term) -> Term:
        negated = self._accept("not")
        self._advance()
        opening = self._advance()
        links: list[Term] = []
        while not links or (self._accept(",") and self._peek().text != ")"):
            links.append(Op("!=" if negated else "==", left, self._typed(0, condition=False)))
        self._close(opening)
        return links[0] if len(links) == 1 else Op("and" if negated else "or", *links)

    def _within_limits(self, term: Term, first: _Token) -> Term:
        if problem := excess(term):
            self._fail(problem, first)
        return term

    def _continue(self, left: Term, op: str) -> Term:
        if op == "in":
            return self._membership(left)
        if op in COMPARISONS:
            return self._chain(left)
        if op in ("and", "or"):
            operands = [left]
            while self._accept(op):
                operands.append(self._typed(PRECEDENCE[op], condition=True))
            return Op(op, *operands)
        self._advance()
        first = self._peek()
        right = self._typed(PRECEDENCE[op], condition=False)
        if op in ("//", "%") and right == 0:
            self._fail("division by zero", first)
        return Op(op, left, right)

    def _choice(self, chosen: Term) -> Term:
        self._advance()
        condition = self._typed(0, condition=True)
        if not self._accept("else"):
            self._unexpected("else")
        return Op("if", condition, chosen, self._typed(0, condition=False))

    def _chain(self, left: Term) -> Term:
        links = []
        while self._peek().text in COMPARISONS:
            op = self._advance().text
            right = self._typed(PRECEDENCE[op], condition=False)
            links.append(Op(op, left, right))
            left = right
        return links[0] if len(links) == 1 else Op("and", *links)

    def _operand(self) -> Term:
        token = self._peek()
        if self._accept("not"):
            return Op("not", self._typed(PRECEDENCE["not"], condition=True))
        if self._accept("-"):
            return Op("neg", self._typed(PRECEDENCE["neg"], condition=False))
        base = self._atom()
        if self._peek().text != "**":
            return base
        self._require(base, token, condition=False)
        self._advance()
        return Op("**", base, self._exponent())

    def _atom(self) -> Term:
        token = self._peek()
        if self._accept("("):
            term = self._expression(0)
            self._close(token)
            return term
        if self._accept("True") or self._accept("False"):
            return token.text == "True"
        if token.text in FUNCTIONS and self._tokens[self._position + 1].text == "(":
            return self._call()
        return self._advance().text if is_name(token.text) else self._number()

    def _call(self) -> Term:
        function, opening = self._advance(), self._advance()
        operands = [self._typed(0, condition=False)]
        while self._accept(","):
            operands.append(self._typed(0, condition=False))
        self._close(opening)
        if (len(operands) == 1) != (function.text == "abs"):
            count = "one size" if function.text == "abs" else "at least two sizes"
            self._fail(f"{function.text} takes {count}", function)
        return Op(function.text, *operands)

    def _exponent(self) -> int:
        token = self._peek()
        if (exponent := self._number("a whole number")) > MAX_EXPONENT:
            self._fail(f"the exponent is above the limit of {MAX_EXPONENT}", token)
        return exponent

    def _number(self, expected: str = "a name or a whole number") -> int:
        token = self._peek()
        if not re.fullmatch(r"[0-9]+(_[0-9]+)*", token.text):
            self._unexpected(expected)
        if len(token.text) > 40 or int(token.text) > MAX_NUMBER:
            self._fail("the number is above the limit of 2**63 - 1", token)
        return int(self._advance().text)

    def _close(self, opening: _Token) -> None:
        if not self._peek().text:
            self._fail("this ( is never closed", opening, opening)
        if not self._accept(")"):
            is_group = is_name(self._peek().text)  # einops' way to write a product
            self._unexpected("an operator or )", "write a product as h*d" if is_group else None)

    def _peek(self) -> _Token:
        return self._tokens[self._position]

    def _advance(self) -> _Token:
        self._position += 1
        return self._tokens[self._position - 1]

    def _accept(self, text: str) -> bool:
        found = self._peek().text == text
        self._position += found
        return found

    def _unexpected(self, expected: str, advice: str | None = None) -> NoReturn:
        token = self._peek()
        found = repr(token.text[:_SHOWN]) if token.text else "the end"
        advice = advice or (_ADVICE | _ADVICE_IN[self._what]).get(token.text)
        self._fail(f"expected {expected}, found {found}{f'; {advice}' if advice else ''}", token)

    def _fail(self, problem: str, first: _Token, last: _Token | None = None) -> NoReturn:
        """Underlines from `first` to `last`, by default the last token that was taken."""
        end = max(first.end, (last or self._tokens[max(self._position - 1, 0)]).end)
        end = min(end, first.start + _SHOWN)
        start = max(first.start - _SHOWN, 0)
        shown = "".join(c if c.isprintable() else " " for c in self._text[start : end + _SHOWN])
        marker = " " * (first.start - start) + "^" * (end - first.start)
        raise ValueError(
            f"bad {self._what} at column {first.start + 1}: {problem}\n  {shown}\n  {marker}"
        )
