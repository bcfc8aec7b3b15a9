"""The PyTorch front end.

The user's code runs on proxies: tensors with symbolic sizes and no data. Operators are met above
autograd and above their own decompositions, so the graph holds what the user called (`linear`,
`reshape`) and a replay picks kernels and layouts exactly as eager does.
"""

from shapeguard.adapters.torch.frontend import TorchFrontend

__all__ = ["TorchFrontend"]
