"""The value of what is absent. The C extension imports this module."""

import enum
from typing import Any


class _Missing(enum.Enum):
    MISSING = "absent"

    def __repr__(self) -> str:
        return "absent"


# What an entry or an attribute that is not there reads as.
MISSING: Any = _Missing.MISSING
