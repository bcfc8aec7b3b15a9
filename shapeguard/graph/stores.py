"""Call targets that make the function's changes to Python objects. They run none of a subclass's
own code, since that was traced."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

from shapeguard.containers import base_of
from shapeguard.missing import MISSING

SEQUENCES = (list, deque, set, bytearray)


def store_entry(holder: Any, key: object, value: object) -> None:
    """MISSING deletes it, if it is there."""
    base = base_of(type(holder)) if isinstance(holder, dict) else type(holder)
    if value is MISSING:
        if base.__contains__(holder, key):
            base.__delitem__(holder, key)
    else:
        base.__setitem__(holder, key, value)


def store_attribute(holder: object, name: str, value: object) -> None:
    base: Any = type if isinstance(holder, type) else object
    base.__setattr__(holder, name, value)
    if value is MISSING:
        base.__delattr__(holder, name)


def remade_error(
    cls: type[BaseException], args: tuple[object, ...], attributes: dict[str, object]
) -> BaseException:
    made = cls.__new__(cls, *args)
    made.args = args
    vars(made).update(attributes)
    return made


def container_base(holder: object) -> Any:
    return next(base for base in SEQUENCES if isinstance(holder, base))


def items_of(holder: object) -> tuple[object, ...]:
    return tuple(container_base(holder).__iter__(holder))


def values_of(holder: dict[Hashable, object]) -> tuple[object, ...]:
    return tuple(dict.values(holder))


def extend(holder: Any, items: Iterable[object]) -> None:
    base = container_base(holder)
    (base.update if base is set else base.extend)(holder, items)


def refill(holder: object, items: Iterable[object]) -> None:
    container_base(holder).clear(holder)
    extend(holder, items)
