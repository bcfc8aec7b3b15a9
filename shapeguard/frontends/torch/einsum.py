"""einsum as matrix products. torch's own decomposition asks of every size whether it is 1."""

from __future__ import annotations

from collections import Counter
from string import ascii_letters
from typing import Any, NamedTuple

from shapeguard.frontends.shapes.broadcasting import broadcast_size
from shapeguard.frontends.shapes.sizes import axis_index, numel
from shapeguard.frontends.torch.proxy import Proxy
from shapeguard.frontends.torch.scalars import lift
from shapeguard.inputs import Size


class _Term(NamedTuple):
    tensor: Any
    labels: list[str]


def _labels(text: str, spare: int) -> list[str]:
    """The `spare` axes under an ellipsis are numbered from the last."""
    before, dots, after = text.partition("...")
    return [*before, *map(str, reversed(range(spare if dots else 0))), *after]


def einsum(equation: str, tensors: list[Proxy], path: Any = None) -> Any:
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    texts = given.split(",")
    if len(texts) != len(tensors) or len(tensors) < 2 or len({x.dtype for x in tensors}) > 1:
        return NotImplemented
    terms = [
        _Term(x, _labels(text, x.ndim - len(text) + 3))
        for x, text in zip(tensors, texts, strict=True)
    ]
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        wanted = "..." + "".join(sorted(k for k, n in counts.items() if n == 1 and k.isalpha()))
    output = _labels(wanted, sum(map(str.isdigit, counts)))
    plain = all(len(set(labels)) == len(labels) == x.ndim for x, labels in terms)
    if not plain or len(set(output)) < len(output) or not set(output) <= set(counts):
        return NotImplemented

    sizes: dict[str, Size] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.form.shape, strict=True):
            sizes[label] = broadcast_size(sizes.get(label, 1), size)
    product = terms[0]
    for index, term in enumerate(terms[1:], 2):
        kept = {*output, *(label for later in terms[index:] for label in later.labels)}
        product = _contract(product, term, kept, sizes)
    result = product.tensor.permute([product.labels.index(label) for label in output])
    # Eager may lay its result out otherwise.
    result.form = result.tracing.forms.intern(result.form.with_doubted_strides())
    return result


def tensordot(a: Proxy, b: Proxy, first: list[int], second: list[int]) -> Any:
    if len(first) != len(second) or a.ndim + b.ndim > len(ascii_letters):
        return NotImplemented
    left, right = ascii_letters[: a.ndim], list(ascii_letters[a.ndim : a.ndim + b.ndim])
    for i, j in zip(first, second, strict=True):
        right[axis_index(j, b.ndim)] = left[axis_index(i, a.ndim)]
    labels = left + "".join(right)
    kept = "".join(label for label in labels if labels.count(label) == 1)
    return einsum(f"{left},{labels[a.ndim :]}->{kept}", [a, b])


def _contract(a: _Term, b: _Term, kept: set[str], sizes: dict[str, Size]) -> _Term:
    batch = [label for label in a.labels if label in b.labels and label in kept]
    summed = [label for label in a.labels if label in b.labels and label not in kept]
    rows = [label for label in a.labels if label not in b.labels and label in kept]
    columns = [label for label in b.labels if label not in a.labels and label in kept]
    product = _grouped(a, [batch, rows, summed], sizes) @ _grouped(
        b, [batch, summed, columns], sizes
    )
    labels = batch + rows + columns
    return _Term(product.reshape([lift(sizes[label]) for label in labels]), labels)


def _grouped(term: _Term, groups: list[list[str]], sizes: dict[str, Size]) -> Any:
    """One axis for each group of labels. Labels in no group are summed over."""
    order = [label for group in groups for label in group]
    dropped = [label for label in term.labels if label not in order]
    x = term.tensor.permute([term.labels.index(label) for label in (*dropped, *order)])
    if dropped:
        x = x.sum(list(range(len(dropped))), dtype=x.dtype)
    x = x.expand([lift(sizes[label]) for label in order])
    return x.reshape([lift(numel(sizes[label] for label in group)) for group in groups])
