"""The shape language that `export`, `verify`, `shapes` and `watch` share."""

from shapeguard.spec.dim import Dim, Hint
from shapeguard.spec.matching import Declaration, declare, nest_specs, spell_axes
from shapeguard.spec.parser import parse_condition, parse_shape
from shapeguard.spec.patterns import Axis, shape_text
from shapeguard.spec.ranges import Range
from shapeguard.spec.terms import Op, Term, evaluate, holds, names_in, substitute, text_of

__all__ = [
    "Axis",
    "Declaration",
    "Dim",
    "Hint",
    "Op",
    "Range",
    "Term",
    "declare",
    "evaluate",
    "holds",
    "names_in",
    "nest_specs",
    "parse_condition",
    "parse_shape",
    "shape_text",
    "spell_axes",
    "substitute",
    "text_of",
]
