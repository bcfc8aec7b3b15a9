"""Lets our solver answer the shape questions of torch.export, torch.compile and make_fx."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from shapeguard.errors import UnsupportedError


class Assistance:
    """One call of `assist_torch`. It lasts until `remove()`, or the end of its `with` block."""

    def __init__(self, release: Callable[[], None]) -> None:
        self._release = release

    def remove(self) -> None:
        """End this call's assistance. Torch is restored once every call's has ended."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def assist_torch() -> Assistance:
    """Prove shape conditions for `torch.export`, `torch.compile` and `make_fx`, in every thread.

    A condition that follows from the ranges and checks so far then needs no guard, and raises no
    data-dependent error. Where torch still fails, its message gains sizes that break the condition.

        with sg.assist_torch():
            program = torch.export.export(model, args, dynamic_shapes=shapes)

    Without `with`, it lasts until `remove()` is called on the result.
    """
    try:
        from shapeguard.assist.patches import install
    except (AttributeError, ImportError) as error:
        raise UnsupportedError(f"assist_torch() needs torch 2.9 or later: {error}") from error
    return Assistance(install())
