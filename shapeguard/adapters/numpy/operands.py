"""Converts a call's arguments for its rule, and for its tiny run.

The tiny run is the same call on real arrays of one element, from which NumPy gives the result's
dtype. The type of each of the rule's parameters chooses the conversion:

| Type       | The rule gets                          | The tiny run gets                  |
|------------|----------------------------------------|------------------------------------|
| Array      | the shape and dtype of an array-like   | ones, with every axis of size 1    |
| Indices    | the same                               | zeros                              |
| Arrays     | a list of those                        | a sequence of those                |
| Size       | a plain or symbolic int                | 1                                  |
| Shape      | a tuple of those, also for one alone   | ones                               |
| Raw        | the argument itself                    | the same, with tiny leaves         |
| An option  | its plain value, which may add a guard | the same                           |

An option has one of the types in `_OPTIONS`. That says what the library documents, and is not
enforced: the tiny run rejects what the library would.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from shapeguard import _C
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES, RandomProxy, ScalarProxy, current
from shapeguard.adapters.numpy.table import NoRule, Op
from shapeguard.graph.graph import leaves_in, map_leaves
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Shape, Size
from shapeguard.ops.axes import same_shape
from shapeguard.ops.operation import Slot
from shapeguard.ops.sizes import ShapeMismatch, assume, need, numel

NO_VALUE: Any = np._NoValue
_NUMBERS = frozenset((bool, int, float, complex))


class BadValueShape(ShapeMismatch):
    """An assigned value does not fit. That is a ValueError even where a bad index is not."""


class Array:
    """An array, a scalar or a nested sequence. `value` is the argument itself."""

    __slots__ = ("ndim", "shape", "value")

    def __init__(self, value: Any, shape: Shape) -> None:
        self.value = value
        self.shape = shape
        self.ndim = len(shape)

    @property
    def size(self) -> Size:
        return numel(self.shape)

    @property
    def dtype(self) -> Any:
        if type(self.value) in VALUE_PROXIES:
            return self.value._meta.dtype
        return np.asarray(map_leaves(self.value, _with_same_dtype)).dtype

    @property
    def meta(self) -> ArrayMeta:
        return ArrayMeta("numpy", self.shape, self.dtype, cls=np.ndarray)

    def tiny(self, fill: int = 1) -> Any:
        if type(self.value) is ScalarProxy:
            return _scalar_like(self.value, fill)
        if self.ndim or type(self.value) in VALUE_PROXIES:
            return np.array(fill, ndmin=self.ndim).astype(self.dtype)
        if type(self.value) in PLAIN_CLASS:
            return PLAIN_CLASS[type(self.value)](fill)
        return self.value if fill else type(self.value)(0)


Indices: TypeAlias = Annotated[Array, "indices"]
Arrays: TypeAlias = list[Array]
Raw: TypeAlias = Annotated[Any, "raw"]
Axes: TypeAlias = int | Sequence[int]
_OPTIONS = (bool, int, float, str, float | str, Axes, DTypeLike, object, Any)


def is_sequence(value: object) -> bool:
    return issubclass(type(value), (tuple, list, range))


def is_several(value: object) -> bool:
    """For an argument that may be one integer, or a sequence or array of them."""
    return is_sequence(value) or bool(getattr(value, "ndim", 0))


def array(value: Any) -> Array:
    if type(value) in VALUE_PROXIES:
        return Array(value, value._meta.shape)
    return Array(value, _shape_of(value))


def _shape_of(value: Any) -> Shape:
    if type(value) in VALUE_PROXIES or type(value) is np.ndarray:
        return value.shape  # type: ignore[no-any-return]
    if not is_sequence(value):
        return ()
    if type(value) is range or _NUMBERS.issuperset(map(type, value)):
        return (len(value),)
    return (len(value), *same_shape(*map(_shape_of, value)))


def _scalar_like(proxy: ScalarProxy, fill: int) -> object:
    return (
        complex(fill)
        if proxy._meta.cls is complex
        else np.full((), fill).astype(proxy._meta.dtype)[()]
    )


def _with_same_dtype(leaf: Any) -> object:
    return np.ones((), leaf._meta.dtype) if type(leaf) in VALUE_PROXIES else tiny_leaf(leaf)


def tiny_leaf(leaf: object) -> Any:
    if type(leaf) is RandomProxy:
        return scratch_generator(leaf.__class__)
    return array(leaf).tiny() if type(leaf) in VALUE_PROXIES or type(leaf) in PLAIN_CLASS else leaf


def scratch_generator(cls: type) -> np.random.Generator | np.random.RandomState:
    return np.random.default_rng(0) if cls is np.random.Generator else cls(0)


def arrays(value: Any) -> Arrays:
    if is_sequence(value):
        return list(map(array, value))
    if type(value) not in VALUE_PROXIES or not value.ndim:
        raise ShapeMismatch("a sequence of arrays is needed")
    return [Array(value, value.shape[1:])] * len(value)


def size(value: Any) -> Size:
    if type(value) is int or type(value) is _C.SymInt:
        return value
    if type(value) in VALUE_PROXIES:
        return current().values.index(value)
    if type(value) is _C.SymFloat:
        raise TypeError("'float' object cannot be interpreted as an integer")
    return operator.index(value)


def sizes(value: Any) -> Shape:
    if type(value) in VALUE_PROXIES and value.ndim:
        value = list(value)
    return tuple(map(size, value)) if is_sequence(value) else (size(value),)


def need_storable(value: Any, dtype: DTypeLike | None) -> None:
    """NumPy refuses a Python integer that an integer dtype cannot hold. Sizes fit 32 bits."""
    if is_sequence(value) and type(value) is not range:
        for each in value:
            need_storable(each, dtype)
    elif type(value) is _C.SymInt and dtype is not None and np.dtype(dtype).kind in "iu":
        limits, what = np.iinfo(dtype), f"the value must fit {np.dtype(dtype)}"
        if limits.bits < 32:
            need((value >= limits.min) & (value <= limits.max), what)
        elif limits.min == 0:
            need(value >= 0, what)


def assume_of(what: str, *given: Array | None) -> None:
    """List an assumption about the values of these arguments, unless all are literals."""
    leaves = leaves_in([each.value for each in given if each is not None])
    if any(type(leaf) in VALUE_PROXIES or type(leaf) in PLAIN_CLASS for leaf in leaves):
        assume(what)


def plain(value: object) -> Any:
    """An option's value. One that is symbolic is fixed, with a guard."""
    return map_leaves(value, _plain_leaf)


def _plain_leaf(leaf: Any) -> object:
    if type(leaf) in PLAIN_CLASS:
        return PLAIN_CLASS[type(leaf)](leaf)
    return current().values.array(leaf) if type(leaf) in VALUE_PROXIES else leaf


def fresh_size(low: Size = 0, high: Size | None = None) -> Size:
    """A size that depends on data. The result of the call must have it as the size of an axis."""
    return current().values.fresh_integer(low, high)


def refuse_unless(covered: bool, what: str) -> None:
    if not covered:
        raise NoRule(what)


def _tiny_arrays(given: object, converted: Arrays) -> object:
    return (list if type(given) is list else tuple)(each.tiny() for each in converted)


def _tiny_shape(given: object, converted: Shape) -> tuple[int, ...] | int:
    return (1,) * len(converted) if is_several(given) else 1


class Conversion(NamedTuple):
    for_rule: Callable[[Any], Any]
    # From the argument, and from what the rule got.
    for_tiny_run: Callable[[Any, Any], object]


CONVERSIONS: dict[Any, Conversion] = {
    Array: Conversion(array, lambda given, converted: converted.tiny()),
    Indices: Conversion(array, lambda given, converted: converted.tiny(0)),
    Arrays: Conversion(arrays, _tiny_arrays),
    Size: Conversion(size, lambda given, converted: 1),
    Shape: Conversion(sizes, _tiny_shape),
    Raw: Conversion(lambda given: given, lambda given, converted: map_leaves(given, tiny_leaf)),
    **dict.fromkeys(_OPTIONS, Conversion(plain, lambda given, converted: converted)),
}
CONVERSIONS |= {kind | None: each for kind, each in CONVERSIONS.items()}


@lru_cache(maxsize=4096)
def parameters(op: Op, count: int, keywords: tuple[str, ...]) -> dict[Slot, tuple[str, Conversion]]:
    """The name and conversion of the parameter that takes each position and keyword."""
    try:
        bound = op.signature.bind(*range(count), **{name: name for name in keywords})
    except TypeError as error:
        raise NoRule(f"these arguments ({error})") from None
    return {
        where: (name, CONVERSIONS[op.signature.parameters[name].annotation])
        for name, taken in bound.arguments.items()
        for where in (taken if type(taken) is tuple else (taken,))
    }
