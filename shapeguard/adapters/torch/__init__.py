"""The PyTorch front end.

The user's code runs on proxies: tensors with symbolic sizes and no data. Operators are met above
autograd and above their own decompositions, so the graph holds what the user called (`linear`,
`reshape`) and a replay picks kernels and layouts exactly as eager does.
"""

import torch

from shapeguard.errors import UnsupportedError

try:
    from shapeguard.adapters.torch.frontend import TorchFrontend
    from shapeguard.adapters.torch.self_test import run_self_test
except (AttributeError, ImportError) as error:
    raise UnsupportedError(
        f"torch {torch.__version__} cannot be traced by this shapeguard, which needs 2.9 or later "
        f"and something that this one lacks: {error}"
    ) from error

run_self_test()

__all__ = ["TorchFrontend"]
