"""einsum. torch's own decomposition asks of every size whether it is 1."""

from __future__ import annotations

from collections import Counter
from string import ascii_letters
from typing import Any

from shapeguard.adapters.torch.rules.table import rule
from shapeguard.adapters.torch.tensor_meta import Form, fresh
from shapeguard.inputs import Size
from shapeguard.ops.broadcasting import broadcast_size


def labels_of(equation: str, operands: list[Form]) -> tuple[list[str], str] | None:
    """A letter for each axis of the operands and of the result.

    None unless it is a product of operands of one dtype, none of which repeats a letter.
    """
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    texts = given.split(",")
    if len(texts) != len(operands) or len(texts) < 2 or len({x.dtype for x in operands}) > 1:
        return None
    if not arrow:
        counts = Counter(filter(str.isalpha, given))
        wanted = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    widths = [
        max(x.ndim - len(text) + 3, 0) if "..." in text else 0
        for x, text in zip(operands, texts, strict=True)
    ]
    terms = [text.replace("...", spare[:n][::-1]) for text, n in zip(texts, widths, strict=True)]
    result = wanted.replace("...", spare[: max(widths)][::-1])
    used = set("".join(terms))
    fits = all(len({*term}) == len(term) == x.ndim for x, term in zip(operands, terms, strict=True))
    valid = len({*result}) == len(result) and {*result} <= used <= {*ascii_letters}
    return (terms, result) if fits and valid else None


@rule("einsum")
def einsum(equation: str, operands: list[Form], path: Any = None) -> Any:
    labels = labels_of(equation, operands)
    if labels is None:
        return NotImplemented
    sizes: dict[str, Size] = {}
    for x, term in zip(operands, labels[0], strict=True):
        for letter, size in zip(term, x.shape, strict=True):
            sizes[letter] = broadcast_size(sizes.get(letter, 1), size)
    return fresh([sizes[letter] for letter in labels[1]], operands[0].dtype, exact=False)
