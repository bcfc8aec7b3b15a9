"""FLOPs and memory as formulas over the named sizes, from traces that run no kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from shapeguard.contracts import under_contract
from shapeguard.costing.result import Cost
from shapeguard.costing.survey import Survey
from shapeguard.explorer.auto_shapes import subject_of
from shapeguard.explorer.deadline import Deadline
from shapeguard.explorer.subject import check_call
from shapeguard.spec.patterns import Spec

__all__ = ["cost"]


def cost(
    fn: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    dynamic_shapes: Spec = None,
    where: Sequence[str] = (),
) -> Cost:
    """The FLOPs and peak memory of an eager call of `fn`, at every declared size.

    No kernel runs and nothing is changed, so a model may be on the meta device.

    Args:
        fn: A function over NumPy arrays or tensors, such as a training step, or an `nn.Module`.
        args, kwargs: An example call, which may be small.
        dynamic_shapes: Which axes vary, as in `("batch seq",)`, or `"auto"`. By default, those of
            its contract.
        where: Conditions on the names, as in `["seq <= 8192"]`.

    Returns:
        The formulas `flops` and `peak_bytes`, with `at`, `largest`, `fits` and `report`.

    Example:
        >>> gram = sg.cost(lambda x: x @ x.T, (np.ones((4, 8)),), dynamic_shapes=("n 8",))
        >>> gram.peak_bytes, gram.largest("n", memory="1GiB")
        ('8*n**2', 11581)
    """
    check_call(fn, args, kwargs)
    claim = under_contract(fn, args, kwargs, dynamic_shapes, where)
    subject = subject_of(claim.fn, args, kwargs, claim.dynamic_shapes, claim.where, Deadline())
    return Cost(Survey(subject, subject.example))
