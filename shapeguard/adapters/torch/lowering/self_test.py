"""Tests by behaviour that code which torch compiles for larger sizes is right at a size of 1.

`private` drops some of torch's guards against 1, and knows them by the code that asks. Each probe
has such a question, or one that must be kept. If one goes wrong, sizes of 1 get code of their own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.fx
from torch import Tensor

from shapeguard.adapters.torch.lowering import private
from shapeguard.adapters.torch.operators import aten

_WIDTH = 3
# Of `x[rows, columns, _WIDTH]` and `w[_WIDTH, _WIDTH]`.
PROBES: list[Callable[[Tensor, Tensor], Tensor]] = [
    lambda x, w: aten.linear.default(x.transpose(0, 1), w).log_softmax(0).reshape(-1),
    lambda x, w: aten.einsum.default("abk,ack->cab", [x, x @ w]).softmax(1),
    lambda x, w: x.sin().copy_(x[:1] * w[0]) + x.sum(1, keepdim=True),
    lambda x, w: aten.conv1d.default(x.transpose(1, 2), w.unsqueeze(2)),
    lambda x, w: x * w[0] if x.size(0) == 1 else x + w[0],
]


@functools.cache
def serves_sizes_of_1() -> bool:
    # torch's modes are per thread, so a new one is in none of the user's.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(all, map(_is_right_where_accepted, PROBES)).result()


def _is_right_where_accepted(probe: Callable[[Tensor, Tensor], Tensor]) -> bool:
    compilation = private.Compilation(is_oblivious=True, keeps_layouts=True)
    sizes = [compilation.positive_symbol(hint) for hint in (4, 5)]
    layouts = ((*sizes, _WIDTH), (sizes[1] * _WIDTH, _WIDTH, 1)), ((_WIDTH, _WIDTH), (_WIDTH, 1))
    with compilation.fake_mode:
        made = (torch.empty_strided(*each, dtype=torch.float64, device="cpu") for each in layouts)
        fakes = [each.requires_grad_() for each in made]
    graph = torch.fx.Graph()
    *_, x, w = map(graph.placeholder, ("rows", "columns", "x", "w"))
    graph.output((graph.call_function(probe, (x, w)),))
    module = torch.fx.GraphModule(torch.nn.Module(), graph)
    try:
        run = compilation.run("aot_eager", module, [*sizes, *fakes])
        for each in filter(compilation.guard([*sizes]), ([1, 5], [4, 1], [1, 1])):
            inputs = _inputs(*each)
            results = run(*each, *inputs)[0], probe(*inputs)
            gradients = [torch.autograd.grad(y.square().sum(), inputs) for y in results]
            torch.testing.assert_close(*zip(results, gradients, strict=True))
    except (AssertionError, RuntimeError):
        return False
    return True


def _inputs(rows: int, columns: int) -> list[Tensor]:
    """They draw nothing from the user's generator."""
    made = []
    for shape in ((rows, columns, _WIDTH), (_WIDTH, _WIDTH)):
        ones = torch.ones(shape, dtype=torch.float64, device="cpu")
        made.append((ones.cumsum(0) + ones.cumsum(1) * ones.cumsum(-1)).sin().requires_grad_())
    return made
