"""The base of what a notebook can show. `display` imports those classes, so they reach it here."""

from collections.abc import Callable
from typing import ClassVar


class Displayable:
    __slots__ = ()
    # Set by the package's `__init__`, which may import both.
    _render: ClassVar[Callable[["Displayable"], str]]

    def _repr_html_(self) -> str:
        return Displayable._render(self)
