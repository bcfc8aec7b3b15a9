"""The gradients of `linear`, `matmul`, `einsum` and their kin, as a replay works them out.

torch takes these apart by the strides of their operands and by which sizes are 1, and that settles
the layout of each gradient and the order of its sums. So the choice waits for the real tensors.
The commonest cases are written out, and for the rest autograd goes through the product again.
A compiler's tensors may not know their strides, and get a formula that holds at every size.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, Protocol, TypeAlias, TypeVar

import torch
from torch import Tensor

from shapeguard.adapters.torch import private
from shapeguard.graph.graph import leaves_in, map_leaves
from shapeguard.ops.matrices import einsum_labels, tensordot_equation

aten = torch.ops.aten
# For each operand, in order.
Flags: TypeAlias = Sequence[bool]
Found: TypeAlias = list[Tensor | None]
T = TypeVar("T")


class Autocasting(Protocol):
    """Calls a function with autocast as it was in eager's backward pass."""

    def __call__(self, run: Callable[[], T], /) -> T: ...


def gradients(
    op: private.Overload,
    args: Sequence[Any],
    kwargs: Mapping[str, object],
    autocasting: Autocasting,
) -> tuple[Tensor, ...]:
    """`args` are the result's gradient, which operands required grad, which gradients are wanted,
    and the arguments of `op`. An operand that none of those depends on may hold any values."""
    grad, tracked, wanted, *given = args
    operands = [each for each in leaves_in(given) if isinstance(each, Tensor)]
    found: Found | None = None
    if not private.is_real(grad):
        found = autocasting(partial(_in_general, op, given, kwargs, grad, operands, wanted))
    elif op in _FACTORS and not (kwargs or grad.is_complex()) and all(map(Tensor.numel, operands)):
        found = autocasting(partial(_as_eager, op, grad, operands, tracked, wanted))
    if found is None:
        return autocasting(_by_autograd(op, given, kwargs, grad, tracked, wanted))
    pairs = zip(found, operands, strict=True)
    return tuple([x if x.dtype is y.dtype else x.to(y.dtype) for x, y in pairs if x is not None])


def _by_autograd(
    op: Callable[..., Tensor],
    given: Sequence[object],
    kwargs: Mapping[str, object],
    grad: Tensor,
    tracked: Flags,
    wanted: Flags,
) -> Callable[[], tuple[Tensor, ...]]:
    """Makes the product again, and gives its backward pass."""
    keeps_history, has_history = torch.is_grad_enabled(), grad.requires_grad
    flags, inputs = zip(tracked, wanted, strict=True), []

    def as_input(value: object) -> object:
        nonlocal has_history
        if not isinstance(value, Tensor):
            return value
        is_tracked, is_wanted = next(flags)
        if is_tracked and not is_wanted and value.requires_grad:
            has_history = True
            return value
        made = value.detach().requires_grad_(is_tracked)
        inputs.extend([made] * is_wanted)
        return made

    with torch.enable_grad():
        result = op(*map_leaves(given, as_input), **kwargs)
    options = {"create_graph": keeps_history and has_history}
    return partial(torch.autograd.grad, result, inputs, grad, **options)


# Matrix products. The positions of the two factors; any other operand is a bias.
_FACTORS = {
    **dict.fromkeys((aten.matmul.default, aten.mm.default, aten.bmm.default), (0, 1)),
    aten.linear.default: (0, 1),
    aten.addmm.default: (1, 2),
}


def is_read(op: private.Overload, at: int, wanted: Flags) -> bool:
    """Whether a wanted gradient depends on the values of the operand at `at`."""
    if op is aten.masked_fill.Tensor:
        return at == 1
    factors = _FACTORS.get(op, range(len(wanted)))
    return at in factors and any(wanted[each] for each in factors if each != at)


def is_bias(op: private.Overload, at: int) -> bool:
    return op in _FACTORS and at not in _FACTORS[op]


def _as_eager(
    op: private.Overload, grad: Tensor, operands: list[Tensor], tracked: Flags, wanted: Flags
) -> Found | None:
    """None where torch's way is not certain."""
    (first, second), is_linear = _FACTORS[op], op is aten.linear.default
    a, b = operands[first], operands[second]
    found: Found = [None] * len(operands)
    if a.ndim == b.ndim > 2 and a.shape[:-2] == b.shape[:-2]:
        stacked = _stacked(grad)
        if wanted[first]:
            found[first] = _shaped(stacked.bmm(_stacked(b).mT), a)
        if wanted[second]:
            found[second] = _shaped(_stacked(a).mT.bmm(stacked), b)
        return found
    has_bias = len(operands) > 2
    bias = 3 - first - second
    if b.ndim != 2 or a.ndim < 2 or (has_bias and operands[bias].ndim != 1):
        return None
    rows = a
    if a.ndim > 2:
        # With a gradient to come, the second factor meets all rows at once, whatever their layout.
        if not (tracked[second] or _is_row_major(a)):
            return None
        if has_bias and not (a.is_contiguous() or grad.is_contiguous()):
            return None
        count = prod(a.shape[:-1])
        rows, grad = a.reshape(count, a.size(-1)), grad.reshape(count, grad.size(-1))
    b = b.t() if is_linear else b
    if wanted[first]:
        found[first] = _shaped(_product_like(grad, b.t(), rows), a)
    if wanted[second]:
        right = _product_like(rows.t(), grad, b)
        found[second] = right.t() if is_linear else right
    if has_bias and wanted[bias]:
        found[bias] = grad.sum_to_size(operands[bias].shape)
    return found


def _is_row_major(x: Tensor) -> bool:
    """Even on its axes of size 1."""
    return x.stride() == tuple([prod(x.shape[axis + 1 :]) for axis in range(x.ndim)])


def _stacked(x: Tensor) -> Tensor:
    return x if x.ndim == 3 else x.reshape(prod(x.shape[:-2]), *x.shape[-2:])


def _shaped(x: Tensor, like: Tensor) -> Tensor:
    return x if x.ndim == like.ndim else x.reshape(like.shape)


def _product_like(a: Tensor, b: Tensor, like: Tensor) -> Tensor:
    """The gradient of a column-major factor is column-major too."""
    return b.t().mm(a.t()).t() if like.stride() == (1, like.size(0)) else a.mm(b)


def _in_general(
    op: private.Overload,
    given: Sequence[Any],
    scales: Mapping[str, Any],
    grad: Tensor,
    operands: list[Tensor],
    wanted: Flags,
) -> Found:
    found: Found = [None] * len(operands)
    if op is aten.masked_fill.Tensor:
        x, mask, value = operands
        found[0] = grad.masked_fill(mask, 0).sum_to_size(x.shape) if wanted[0] else None
        found[2] = torch.where(mask, grad, 0).sum().to(value) if wanted[2] else None
        return found
    factors = [each.conj() if each.is_complex() else each for each in operands]
    if op not in _FACTORS:
        ranks = [each.ndim for each in operands]
        is_einsum = isinstance(given[0], str)
        equation = given[0] if is_einsum else tensordot_equation(ranks[0], ranks[1], *given[2:])
        terms, result = einsum_labels(equation, ranks)
        for at in filter(wanted.__getitem__, range(len(operands))):
            found[at] = _einsum_gradient(at, terms, result, factors, grad)
        return found
    (first, second), is_linear = _FACTORS[op], op is aten.linear.default
    a, b = factors[first], factors[second].t() if is_linear else factors[second]
    if len(operands) > 2 and wanted[bias := 3 - first - second]:
        found[bias] = _scaled(grad, scales.get("beta", 1)).sum_to_size(operands[bias].shape)
    grad = _scaled(grad, scales.get("alpha", 1))
    if b.ndim == 1:
        grad, b = grad.unsqueeze(-1), b.unsqueeze(-1)
    if a.ndim == 1:
        grad, a = grad.unsqueeze(-2), a.unsqueeze(0)
    if wanted[first]:
        left = _factor_gradient(grad.mT, b.mT, a.shape)
        found[first] = left.squeeze(0) if operands[first].ndim == 1 else left
    if wanted[second]:
        right = _factor_gradient(grad, a, b.mT.shape) if is_linear else None
        right = _factor_gradient(a, grad, b.shape) if right is None else right.mT
        right = right.squeeze(-1) if operands[second].ndim == 1 else right
        found[second] = right.t() if is_linear else right
    return found


def _scaled(grad: Tensor, scale: complex) -> Tensor:
    return grad if scale == 1 else grad * scale.conjugate()


def _factor_gradient(a: Tensor, b: Tensor, shape: torch.Size) -> Tensor:
    """`a.mT @ b`, summed to `shape`."""
    if len(shape) == 2 < a.ndim:
        outer = list(range(a.ndim - 1))
        summed: Tensor = torch.tensordot(a, b, (outer, outer))
        return summed
    return a.mT.matmul(b).sum_to_size(shape)


def _einsum_gradient(
    at: int, terms: list[str], result: str, factors: list[Tensor], grad: Tensor
) -> Tensor:
    term, shape = terms[at], factors[at].shape
    given = ",".join([result, *terms[:at], *terms[at + 1 :]])
    shared = "".join(letter for letter in term if letter in given)
    made = torch.einsum(f"{given}->{shared}", grad, *factors[:at], *factors[at + 1 :])
    # It is the same all along an axis that no other factor varies in.
    made = made[tuple(slice(None) if letter in given else None for letter in term)]
    spread: Tensor = aten.broadcast_tensors.default([made, factors[at]])[0]
    return spread.sum_to_size(shape)
