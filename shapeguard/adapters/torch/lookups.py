"""Keeps a failing lookup off an accelerator, where it would ruin the process.

Such a kernel checks its operands' contents with an assert, after which the device is lost. So it
is tried on the CPU first, which raises an ordinary error.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.operators import Operator, operator_of
from shapeguard.containers import leaves
from shapeguard.graph.graph import map_leaves

# These check integers and masks, so their other operands need only the right shapes.
_LOOKUPS = """
    embedding embedding_renorm _embedding_bag _embedding_bag_forward_only index index_put
    _index_put_impl index_select index_add index_copy index_fill index_reduce gather scatter
    scatter_add scatter_reduce take put masked_scatter repeat_interleave nll_loss_forward
    nll_loss2d_forward multi_margin_loss multilabel_margin_loss_forward max_unpool2d max_unpool3d
    _ctc_loss
"""
_CHECK_FLOATS = ("binary_cross_entropy", "multinomial", "bernoulli", "poisson", "_assert_async")
_CHECKED = frozenset((*_LOOKUPS.split(), *_CHECK_FLOATS))


class LookupsTriedOnCpu(private.ThreadMode):  # type: ignore[no-untyped-call]
    def __torch_dispatch__(
        self,
        op: private.Overload,
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        operator, kwargs = operator_of(op), kwargs or {}
        if operator.is_composite:  # in inference mode these arrive undecomposed
            with self.pushed():
                return private.native_decomposition(op)(*args, **kwargs)
        if operator.family.removesuffix("_") in _CHECKED and not types:
            _try_on_cpu(operator, args, kwargs)
        return op(*args, **kwargs)


def _try_on_cpu(operator: Operator, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    reads_floats = operator.family.removesuffix("_") in _CHECK_FLOATS
    devices = {x.device.type for x in leaves([args, kwargs]) if isinstance(x, torch.Tensor)}
    if "meta" in devices or devices <= {"cpu"}:
        return

    def on_cpu(leaf: object) -> object:
        if not isinstance(leaf, torch.Tensor):
            return torch.Generator() if isinstance(leaf, torch.Generator) else leaf
        if leaf.is_floating_point() and not reads_floats:
            return torch.empty(leaf.shape, dtype=leaf.dtype, device="cpu")
        return leaf.to("cpu", copy=True)

    args, kwargs = map_leaves((args, kwargs), on_cpu)
    try:
        with torch.random.fork_rng([]):
            operator.call(*args, **kwargs)
    except RuntimeError as error:
        if "not implemented for" not in str(error):  # a dtype that only the accelerator takes
            raise
