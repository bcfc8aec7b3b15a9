"""einsum. torch's own decomposition asks of every size whether it is 1."""

from __future__ import annotations

from string import ascii_letters

from shapeguard.adapters.torch.rules.table import rule
from shapeguard.adapters.torch.tensor_meta import Form, fresh
from shapeguard.ops.matrices import einsum_labels, einsum_shape, tensordot_equation
from shapeguard.ops.sizes import ShapeMismatch


def labels_of(equation: str, operands: list[Form]) -> tuple[list[str], str] | None:
    """A letter for each axis of the operands and of the result.

    None unless it is a product of operands of one dtype, none of which repeats a letter.
    """
    try:
        terms, result = einsum_labels(equation, [x.ndim for x in operands])
    except ShapeMismatch:
        return None
    is_product = len(terms) > 1 and len({x.dtype for x in operands}) == 1
    is_plain = all(term.isascii() and len({*term}) == len(term) for term in terms)
    return (terms, result) if is_product and is_plain else None


@rule("einsum")
def einsum(equation: str, operands: list[Form], path: list[int] | None = None) -> object:
    labels = labels_of(equation, operands)
    if labels is None:
        return NotImplemented
    shape = einsum_shape(*labels, [x.shape for x in operands])
    return fresh(shape, operands[0].dtype, exact=False)


@rule("tensordot.default")
def tensordot(a: Form, b: Form, first: list[int], second: list[int]) -> object:
    if len(first) != len(second) or a.ndim + b.ndim > len(ascii_letters):
        return NotImplemented
    return einsum(tensordot_equation(a.ndim, b.ndim, first, second), [a, b])
