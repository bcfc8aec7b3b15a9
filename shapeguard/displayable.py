"""What a notebook can show. The displays import the features, so the features only ask here."""

from collections.abc import Callable
from typing import ClassVar


class Displayable:
    __slots__ = ()
    # Set by the package's `__init__`, which stands above both.
    _render: ClassVar[Callable[["Displayable"], str]]

    def _repr_html_(self) -> str:
        return Displayable._render(self)
