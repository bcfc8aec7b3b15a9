"""Products of arrays, and the parts of a matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from string import ascii_letters

from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import checked
from shapeguard.ops.broadcasting import broadcast_shapes, broadcast_size
from shapeguard.ops.sizes import (
    ShapeMismatch,
    axis_index,
    equal_size,
    greater,
    lesser,
    need,
    simplified,
)

# For the axes of an ellipsis, where an equation leaves too few letters.
_MORE_LABELS = "".join(map(chr, range(0x100, 0x140)))


def matmul_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ShapeMismatch("matmul needs at least one axis")
    equal_size(a[-1], b[-2 if len(b) > 1 else 0], "inner sizes of a matrix product must be equal")
    columns = b[-1:] if len(b) > 1 else ()
    return (*broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *columns)


def multi_dot_shape(factors: Sequence[Shape]) -> Shape:
    need(len(factors) > 1, "there must be two factors or more")
    are_matrices = max(map(len, factors)) <= 2 and all(len(each) == 2 for each in factors[1:-1])
    need(are_matrices, "the factors must be matrices or, at either end, vectors")
    return reduce(matmul_shape, factors)


def einsum_labels(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """A label for each axis of the operands and of the result, with no ellipsis left."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    texts = given.split(",")
    need(len(texts) == len(ranks), "each operand needs its subscripts")
    need({*(given + wanted).replace("...", "")} <= {*ascii_letters, ","}, "subscripts are letters")
    if not arrow:
        counts = Counter(filter(str.isalpha, given))
        wanted = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    spare = "".join(label for label in ascii_letters + _MORE_LABELS if label not in equation)
    widths = [
        max(rank - len(text) + 3, 0) if "..." in text else 0
        for rank, text in zip(ranks, texts, strict=True)
    ]
    terms = [text.replace("...", spare[:n][::-1], 1) for text, n in zip(texts, widths, strict=True)]
    result = wanted.replace("...", spare[: max(widths)][::-1], 1)
    fits = list(map(len, terms)) == list(ranks) and "." not in "".join(terms)
    need(fits, "subscripts must match the rank of their operand")
    is_valid = len({*result}) == len(result) and {*result} <= {*"".join(terms)}
    need(is_valid, "each output subscript must stand once, and in an operand")
    return terms, result


def tensordot_equation(rank: int, other: int, first: Sequence[int], second: Sequence[int]) -> str:
    """The einsum that sums the axes `first` of one operand with the axes `second` of the other."""
    letters = list(ascii_letters[: rank + other])
    for i, j in zip(first, second, strict=True):
        letters[rank + axis_index(j, other)] = letters[axis_index(i, rank)]
    labels = "".join(letters)
    kept = "".join(letter for letter in labels if labels.count(letter) == 1)
    return f"{labels[:rank]},{labels[rank:]}->{kept}"


def einsum_shape(terms: Sequence[str], result: str, shapes: Sequence[Shape]) -> Shape:
    """A label broadcasts between operands, but not within one."""
    sizes: dict[str, Size] = {}
    for term, shape in zip(terms, shapes, strict=True):
        own: dict[str, Size] = {}
        for label, size in zip(term, shape, strict=True):
            own[label] = equal_size(own.get(label, size), size, "a diagonal needs equal sizes")
        sizes |= {label: broadcast_size(sizes.get(label, 1), size) for label, size in own.items()}
    return tuple(sizes[label] for label in result)


def diagonal_length(rows: Size, columns: Size, offset: Size) -> Size:
    return greater(lesser(rows + lesser(offset, 0), columns - greater(offset, 0)), 0)


def lower_triangle_size(rows: Size, columns: Size, k: Size) -> Size:
    """How many elements lie on or below diagonal `k`: the sum of each row's clamped length."""
    checked((rows, columns))
    sides = (greater(side, 0) for side in (rows + k, k, rows + k - columns, k - columns))
    a, b, c, d = (side * (side + 1) // 2 for side in sides)
    return simplified(a - b - c + d)


def upper_triangle_size(rows: Size, columns: Size, k: Size) -> Size:
    return lower_triangle_size(columns, rows, -k)
