"""One front end for each array library, and the shape rules that they share."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shapeguard.adapters.protocol import Frontend


def frontend_for(library: str) -> type[Frontend]:
    """Imported on demand, so that a NumPy program never loads torch."""
    if library == "torch":
        from shapeguard.adapters.torch import TorchFrontend

        return TorchFrontend
    from shapeguard.adapters.numpy import NumpyFrontend

    return NumpyFrontend
