"""Plain descriptions of a call's inputs: where each value is, and what is expected of it."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from shapeguard._C import SymInt

Size: TypeAlias = int | SymInt
Shape: TypeAlias = tuple[Size, ...]


def is_plain_name(name: str) -> bool:
    """Whether `name` can stand in source code as it is."""
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Source:
    """A path to a value, from an argument or from something held outside the arguments."""

    kind: Literal["argument", "object", "call", "item", "attribute"]
    parent: Source | None
    key: Any
    text: str

    @staticmethod
    def argument(name: str) -> Source:
        return Source("argument", None, name, f"L[{name!r}]")

    @staticmethod
    def object(held: Any, text: str) -> Source:
        return Source("object", None, held, text)

    @staticmethod
    def call(getter: Callable[[], Any], text: str) -> Source:
        """What `getter()` gives at the time of the check, such as the grad mode."""
        return Source("call", None, getter, text)

    def item(self, key: Any, position: int = 0) -> Source:
        """`position` spells a dict key that has no literal."""
        if key is None or type(key) in (str, int, bool, bytes):
            return Source("item", self, key, f"{self.text}[{key!r}]")
        return Source("item", self, key, f"list({self.text}.values())[{position}]")

    def attribute(self, name: str) -> Source:
        text = f"{self.text}.{name}" if is_plain_name(name) else f"getattr({self.text}, {name!r})"
        return Source("attribute", self, name, text)

    @property
    def root(self) -> Source:
        return self if self.parent is None else self.parent.root

    def read(self, arguments: Mapping[str, Any]) -> Any:
        if self.parent is not None:
            holder = self.parent.read(arguments)
            return holder[self.key] if self.kind == "item" else getattr(holder, self.key)
        if self.kind == "argument":
            return arguments[self.key]
        return self.key() if self.kind == "call" else self.key

    def __repr__(self) -> str:
        return self.text


@dataclass(slots=True, eq=False, repr=False)
class ArrayMeta:
    """An array without its data. Front ends may share one instance among nodes."""

    library: Literal["numpy", "torch"]
    shape: Shape
    dtype: Any
    # In the library's own unit. Always given for inputs; elsewhere only where it is known.
    strides: Shape | None = None
    offset: Size = 0
    itemsize: int = 0
    # The Python class that eager would give: an ndarray, a NumPy scalar type, a Parameter.
    cls: type | None = None
    device: Any = None
    requires_grad: bool = False
    # The least and greatest element, both attained unless the array is empty. Known only for
    # integers made from sizes alone, such as `arange(n)`.
    value_range: tuple[Size, Size] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{dtype}[{', '.join(map(str, self.shape))}]"


class Expectation(NamedTuple):
    """One thing that must hold of the value at `source`. A parent's come before its children's.

    | kind     | value           | holds when                                                   |
    |----------|-----------------|--------------------------------------------------------------|
    | type     | a class         | the value's class is exactly that                            |
    | length   | an int          | the sequence has that length                                 |
    | keys     | a tuple         | the dict has those keys, in that order                       |
    | value    | a constant      | same class and equal; floats have the same bits              |
    | identity | any object      | it is that object                                            |
    | same     | a Source        | both are one object                                          |
    | distinct | Sources         | it is none of those, and no two of them are one object       |
    | scalar   | SymInt/SymFloat | it is an int or a float, and gives the expression its value  |
    | array    | ArrayMeta       | class, dtype, device, requires_grad, rank and sizes match    |
    | strides  | ArrayMeta       | strides match, but for axes of size 1 and for empty arrays   |
    | offset   | ArrayMeta       | the storage offset matches                                   |
    """

    kind: Literal[
        "type",
        "length",
        "keys",
        "value",
        "identity",
        "same",
        "distinct",
        "scalar",
        "array",
        "strides",
        "offset",
    ]
    source: Source
    value: Any
