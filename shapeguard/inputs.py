"""Plain descriptions of a call's inputs: where each value is, and what is expected of it."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from shapeguard import _C
from shapeguard._C import SymBool, SymFloat, SymInt
from shapeguard._C import is_plain_name as is_plain_name
from shapeguard.missing import MISSING

if TYPE_CHECKING:
    import numpy as np
    import torch

Size: TypeAlias = int | SymInt
Shape: TypeAlias = tuple[Size, ...]
Condition: TypeAlias = bool | SymBool
Symbolic: TypeAlias = SymInt | SymBool | SymFloat
Scalar: TypeAlias = float | Size | Condition | SymFloat
# What a graph knows of a node's result.
Description: TypeAlias = "ArrayMeta | Scalar | tuple[Description, ...] | list[Description] | None"
RealArray: TypeAlias = "np.ndarray | torch.Tensor"
DType: TypeAlias = "np.dtype | torch.dtype"

# The class of Python number that each symbolic class stands for. Calling it adds a guard.
PLAIN_CLASS: dict[type, type] = {SymInt: int, SymFloat: float, SymBool: bool}


SourceKind: TypeAlias = Literal[
    "argument", "object", "call", "item", "attribute", "entry", "member", "vars", "apply"
]


class Source(_C.Source):
    """A path to a value, from an argument or from something held outside the arguments.

    | kind      | key        | gives                                                          |
    |-----------|------------|----------------------------------------------------------------|
    | argument  | its name   | that argument                                                  |
    | object    | any object | that object                                                    |
    | call      | a function | `key()`                                                        |
    | item      | a key      | `parent[key]`                                                  |
    | attribute | a name     | `getattr(parent, key)`                                         |
    | entry     | a key      | what a dict or a class holds itself, or MISSING                |
    | member    | a name     | what a class or one of its bases holds, or MISSING             |
    | vars      | None       | the parent's instance dict                                     |
    | apply     | a function | `key(parent)`                                                  |

    The last four run none of the user's code.
    """

    __slots__ = ()

    @staticmethod
    def argument(name: str) -> Source:
        return Source("argument", None, name, f"L[{name!r}]")

    @staticmethod
    def object(held: object, text: str) -> Source:
        return Source("object", None, held, text)

    @staticmethod
    def call(getter: Callable[[], builtins.object], text: str) -> Source:
        """What `getter()` gives at the time of the check, such as the grad mode."""
        return Source("call", None, getter, text)

    def item(self, key: builtins.object, position: int = 0) -> Source:
        """A key that has no literal is shown in the text by its `position` in the dict."""
        if key is None or type(key) in (str, int, bool, bytes):
            return Source("item", self, key, f"{self.text}[{key!r}]")
        return Source("item", self, key, f"list({self.text}.values())[{position}]")

    def attribute(self, name: str) -> Source:
        text = f"{self.text}.{name}" if is_plain_name(name) else f"getattr({self.text}, {name!r})"
        return Source("attribute", self, name, text)

    def apply(self, function: Callable[[Any], builtins.object], text: str = "") -> Source:
        return Source("apply", self, function, text or self.text)

    def read(self, arguments: Mapping[str, builtins.object]) -> Any:
        if self.parent is not None:
            return _STEPS[self.kind](self.parent.read(arguments), self.key)
        if self.kind == "argument":
            return arguments[self.key]
        return self.key() if self.kind == "call" else self.key

    def __reduce__(self) -> tuple[builtins.object, ...]:
        return Source, (self.kind, self.parent, self.key, self.text)

    def __repr__(self) -> str:
        return self.text


def entry_of(holder: type | dict[object, object], key: Any) -> object:
    if isinstance(holder, type):
        return vars(holder).get(key, MISSING)
    return dict.get(holder, key, MISSING)


def member_of(cls: type, name: str) -> Any:
    for each in cls.__mro__:
        if name in (namespace := each.__dict__):
            return namespace[name]
    return MISSING


def instance_dict(value: object) -> dict[str, Any]:
    found: dict[str, Any] = object.__getattribute__(value, "__dict__")
    return found


_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "item": operator.getitem,
    "attribute": getattr,
    "entry": entry_of,
    "member": member_of,
    "vars": lambda holder, key: instance_dict(holder),
    "apply": lambda holder, function: function(holder),
}


@dataclass(slots=True, eq=False, repr=False)
class ArrayMeta:
    """An array without its data. Front ends may share one instance among nodes."""

    library: Literal["numpy", "torch"]
    shape: Shape
    # The `DType` of that library, which each front end uses as its own. A generator has None.
    dtype: Any
    # In the library's own unit. Always given for inputs; elsewhere only where it is known.
    strides: Shape | None = None
    offset: Size = 0
    itemsize: int = 0
    # The Python class that eager would give: an ndarray, a NumPy scalar type, a Parameter.
    cls: type | None = None
    device: torch.device | None = None
    requires_grad: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{dtype}[{', '.join(map(str, self.shape))}]"


ExpectationKind: TypeAlias = Literal[
    "type",
    "length",
    "keys",
    "value",
    "identity",
    "same",
    "distinct",
    "function",
    "scalar",
    "array",
    "strides",
    "offset",
]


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
    | function | a tuple         | it has that code, globals, defaults and keyword defaults     |
    | scalar   | SymInt/SymFloat | it is an int or a float, and gives the expression its value  |
    | array    | ArrayMeta       | class, dtype, device, requires_grad, rank and sizes match    |
    | strides  | ArrayMeta       | strides match, but for axes of size 1 and for empty arrays   |
    | offset   | ArrayMeta       | the storage offset matches                                   |
    """

    kind: ExpectationKind
    source: Source
    value: Any

    @property
    def has_symbols(self) -> bool:
        if self.kind == "array" or self.kind == "strides":
            return not {int}.issuperset(map(type, self.value.shape))
        return self.kind == "scalar"
