"""What the user's code holds in place of arrays, NumPy scalars and random generators."""

from __future__ import annotations

import copy
import math
import operator
import threading
from collections.abc import Callable, Collection, Iterator
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, SupportsIndex, TypeGuard

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import runtime
from shapeguard.adapters.numpy.table import BY_TARGET
from shapeguard.capture.hooks import hooks
from shapeguard.containers import Leaf
from shapeguard.errors import DataDependentError
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported, user_place
from shapeguard.inputs import ArrayMeta, Scalar, Shape, Size, Source
from shapeguard.ops.sizes import numel

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from shapeguard.adapters.numpy.trace import Trace


class _ThreadState(threading.local):
    trace: Any = None


# `running.trace` is the NumPy trace of the calling thread, if any.
running = _ThreadState()
NO_KEYWORDS: dict[str, object] = {}


def current() -> Trace:
    trace: Trace = running.trace
    return trace


class Proxy(_C.NumpyProxy, Leaf):
    """Reports the class of what it stands for, so that `isinstance` takes eager's branch."""

    __slots__ = ("__weakref__",)
    _trace: Trace

    def __init__(self, trace: Trace, node: Node, meta: ArrayMeta) -> None:
        self._trace = trace
        self._node = node
        self._meta = meta

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._meta.cls


class RandomProxy(Proxy):
    """A generator, bit generator or seed sequence. Only `cls` of its `ArrayMeta` is meaningful."""

    __slots__ = ("_source",)
    _source: Source

    @classmethod
    def capturing(cls, trace: Trace, source: Source, meta: ArrayMeta) -> RandomProxy:
        """The proxy of an object from outside. It gets a node only when it is first used."""
        proxy = cls.__new__(cls)
        proxy._trace, proxy._source, proxy._meta = trace, source, meta
        return proxy

    def __getattr__(self, name: str) -> object:
        if name == "_node":
            self._node = self._trace.recorder.reach(self._source, None)
            return self._node
        if name in ("_bit_generator", "_seed_seq") and hooks.capture is not None:
            outside = hooks.capture.outside  # SciPy asks whether the global one has been seeded
            if (found := outside.origin(self)) is not None:
                return outside.lift(found[0].attribute(name), getattr(found[1], name))
        op = BY_TARGET.get(getattr(self._meta.cls, name))
        if op is None:
            raise unsupported(f"{self.__class__.__name__}.{name} cannot be traced")
        return lambda *args, **kwargs: self._trace.call(op, (self, *args), kwargs)

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise unsupported("a random generator cannot be copied while tracing")


class ValueProxy(Proxy):
    """What arrays and scalars have in common. `_add_operators` adds operators and methods."""

    __slots__ = ()
    __getitem__: _C.ProxyMethod
    take: _C.ProxyMethod
    copy: _C.ProxyMethod
    __array_priority__ = 0.0
    device = "cpu"

    @property
    def shape(self) -> Shape:
        return self._meta.shape

    @shape.setter
    def shape(self, shape: object) -> None:
        raise unsupported("assigning to an array's shape cannot be traced. Use reshape.")

    @property
    def dtype(self) -> Any:
        if self._trace.complex_may_be_real and self._meta.dtype.kind == "c":
            self._trace.confirm_dtype(self)
        return self._meta.dtype

    @property
    def ndim(self) -> int:
        return len(self._meta.shape)

    @property
    def size(self) -> Size:
        return numel(self._meta.shape)

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    @property
    def nbytes(self) -> Size:
        return self.size * self.itemsize

    @property
    def T(self) -> object:
        return self._trace.call(BY_TARGET["transpose"], (self,), NO_KEYWORDS)

    @property
    def mT(self) -> object:
        return self._trace.call(BY_TARGET[np.matrix_transpose], (self,), NO_KEYWORDS)

    @property
    def strides(self) -> Shape:
        return self._trace.layouts.strides(self)

    @property
    def flags(self) -> object:
        return self._trace.layouts.flags(self)

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, value: object) -> None:
        Flat(self)[:] = value

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
    ) -> object:
        return self._trace.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> object:
        return self._trace.call_function(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._trace.values.array(self), dtype, copy=copy)

    def item(self, *index: object) -> Any:
        return self._trace.values.item(self, *index)

    def tolist(self) -> object:
        return self._trace.values.tolist(self)

    def __bool__(self) -> bool:
        return self._trace.values.truth(self)

    def __int__(self) -> int:
        return int(self._trace.values.converted(self, int, pin=True))

    def __float__(self) -> float:
        return float(self._trace.values.converted(self, float, pin=True))

    def __complex__(self) -> complex:
        return complex(self._trace.values.array(self))

    def __index__(self) -> int:
        size = self._trace.values.index(self)
        return self.__int__() if _C.hint(size) is None else operator.index(size)

    def __shapeguard_value__(self) -> object:
        return self._trace.values.item(self)

    def __shapeguard_wrap__(self, result: Scalar) -> object:
        return self._trace.values.wrapped(result, self._meta.dtype)

    def __copy__(self) -> object:
        return self._trace.call(BY_TARGET["copy"], (self, "K"), NO_KEYWORDS)

    def __deepcopy__(self, memo: object) -> object:
        return self.__copy__()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if (value := self._trace.values.if_pinned(self)) is None:
            raise unsupported("a traced array cannot be pickled")
        return value.copy("K").__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return self._trace.values.text(self, repr)

    def __str__(self) -> str:
        return self._trace.values.text(self, str)

    def __format__(self, spec: str) -> str:
        return self._trace.values.text(self, lambda value: format(value, spec))


class ArrayProxy(ValueProxy):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def _length(self) -> Size:
        if not self._meta.shape:
            raise TypeError("len() of unsized object")
        return self._meta.shape[0]

    def __len__(self) -> int:
        return int(self._length())

    def __iter__(self) -> Iterator[object]:
        if not self._meta.shape:
            raise TypeError("iteration over a 0-d array")
        getitem = BY_TARGET[operator.getitem]
        return (self._trace.call(getitem, (self, row), NO_KEYWORDS) for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __setitem__(self, index: object, value: object) -> None:
        self._trace.call(BY_TARGET[operator.setitem], (self, index, value), NO_KEYWORDS)


class CapturedProxy(ArrayProxy):
    """An array from outside the arguments. It gets a node only when it is first used."""

    __slots__ = ("_array", "_source")

    def __init__(self, trace: Trace, source: Source, array: np.ndarray, meta: ArrayMeta) -> None:
        self._trace = trace
        self._source = source
        self._array = array
        self._meta = meta

    def __getattr__(self, name: str) -> Node:
        if name != "_node":
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        self._node = self._trace.captured_node(self._source, self._array, self._meta)
        return self._node


class ScalarProxy(ValueProxy):
    __slots__ = ()
    __iter__ = None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        if self._trace.complex_may_be_real and self._meta.dtype.kind == "c":
            self._trace.confirm_dtype(self)
        return self._meta.cls

    def __hash__(self) -> int:
        return hash(self._trace.values.array(self))

    def __mul__(self, other: object) -> object:
        if isinstance(other, (list, tuple, str)):
            return other * operator.index(self)
        return _MULTIPLY(self, other)

    def __rmul__(self, other: object) -> object:
        if isinstance(other, (list, tuple, str)):
            return other * operator.index(self)
        return _MULTIPLY_REFLECTED(self, other)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"'numpy.{self.dtype}' object has no attribute {name!r}")
        if (value := self._trace.values.if_pinned(self)) is None:
            raise unsupported(f"a scalar's .{name} cannot be traced")
        return getattr(value, name)

    def __round__(self, ndigits: Size | None = None) -> object:
        if ndigits is None:
            return self._trace.values.converted(self, round)
        round(self._meta.dtype.type(1), 0)  # not every type has this method
        return self._trace.call(BY_TARGET["round"], (self, ndigits), NO_KEYWORDS)

    def __floor__(self) -> object:
        return self._trace.values.converted(self, math.floor)

    def __ceil__(self) -> object:
        return self._trace.values.converted(self, math.ceil)

    def __trunc__(self) -> object:
        return self._trace.values.converted(self, math.trunc)


class ScalarUnionProxy(Proxy):
    """The NumPy scalar `scalar`, or a Python number of a class in `plain`. See `scalar_union`."""

    __slots__ = ("plain", "scalar")

    def __init__(self, scalar: ScalarProxy, plain: frozenset[type]) -> None:
        # The memo is keyed by the identity of the `ArrayMeta`, and must not confuse the two.
        super().__init__(scalar._trace, scalar._node, copy.copy(scalar._meta))
        self.scalar, self.plain = scalar, plain

    def is_always_integer(self) -> bool:
        return self.plain == {int} and self._meta.dtype.kind in "iu"

    def refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise DataDependentError(
            "the data decides whether min or max gave a NumPy scalar or a Python number, and here "
            f"that matters. Use np.minimum or np.maximum, or convert with float.\n  {user_place()}"
        )

    __class__ = property(refuse)
    __array__ = __float__ = __int__ = __index__ = __hash__ = __round__ = __reduce_ex__ = refuse
    __pow__ = __rpow__ = refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(self._meta.cls, name):
            raise AttributeError(f"a number has no attribute {name!r}")
        self.refuse()

    def __bool__(self) -> bool:
        return bool(self.scalar)

    def __repr__(self) -> str:
        return repr(self.scalar)

    def __format__(self, spec: str) -> str:
        return repr(self)

    __array_ufunc__ = ValueProxy.__array_ufunc__
    __array_function__ = ValueProxy.__array_function__


class OpaqueProxy(Proxy):
    """A value that exists only in a replay. The program may pass or return it, but not use it."""

    __slots__ = ("_owner", "_what")

    def __init__(self, trace: Trace, node: Node, what: str, owner: object) -> None:
        super().__init__(trace, node, ArrayMeta("numpy", (), None, cls=object))
        self._what, self._owner = what, owner

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise unsupported(f"{self._what}, and cannot be traced")

    __class__ = property(_refuse)
    __call__ = __getattr__ = __hash__ = __iter__ = __setitem__ = _refuse


def _on_elements(compare: Callable[..., object]) -> Callable[..., Any]:
    return lambda flat, other: compare(flat[:], other)


class Flat:
    """An array's `.flat`."""

    __slots__ = ("_array",)

    def __init__(self, array: ValueProxy) -> None:
        self._array = array

    def __getitem__(self, index: object) -> object:
        return self._array._trace.call_function(runtime.read_flat, (self._array, index), {})

    def __setitem__(self, index: object, value: object) -> None:
        self._array._trace.call_function(runtime.write_flat, (self._array, index, value), {})

    def __iter__(self) -> Iterator[object]:
        return (self[position] for position in range(len(self)))

    def __len__(self) -> int:
        return int(self._array.size)

    __eq__, __ne__ = _on_elements(operator.eq), _on_elements(operator.ne)
    __lt__, __le__ = _on_elements(operator.lt), _on_elements(operator.le)
    __gt__, __ge__ = _on_elements(operator.gt), _on_elements(operator.ge)


VALUE_PROXIES = frozenset((ArrayProxy, CapturedProxy, ScalarProxy))
PROXIES = VALUE_PROXIES | {OpaqueProxy, RandomProxy, ScalarUnionProxy}


def is_traced(value: object) -> TypeGuard[ValueProxy]:
    """Whether it is an array's or a scalar's proxy. Code that runs for each node inlines this."""
    return type(value) in VALUE_PROXIES


def _recording(
    form: Literal["method", "unary", "binary", "reflected"], target: object
) -> _C.ProxyMethod:
    return _C.ProxyMethod(form, target, BY_TARGET)


_MULTIPLY = _recording("binary", operator.mul)
_MULTIPLY_REFLECTED = _recording("reflected", operator.mul)


def _complex_part(function: Callable[..., np.ndarray]) -> property:
    def assign(self: object, value: object) -> None:
        function(self)[...] = value

    return property(_recording("unary", function), assign)


def _refused(name: str) -> property:
    def refuse(self: ValueProxy, value: object = None) -> NoReturn:
        raise unsupported(f"an array's .{name} cannot be traced")

    return property(refuse, refuse)


ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
COMPARISONS = "eq ne lt le gt ge"
# Not `**`, where the values decide whether Python gives an int, a float or a complex number.
_UNION_OPERATORS = f"add sub mul truediv floordiv mod neg pos abs {COMPARISONS}".split()


def _add_operators() -> None:
    for name in ARITHMETIC.split():
        target = getattr(operator, f"__{name}__")
        setattr(ValueProxy, f"__{name}__", _recording("binary", target))
        setattr(ValueProxy, f"__r{name}__", _recording("reflected", target))
        setattr(ArrayProxy, f"__i{name}__", _recording("binary", getattr(operator, f"i{name}")))
    for name in (*COMPARISONS.split(), "getitem"):
        setattr(ValueProxy, f"__{name}__", _recording("binary", getattr(operator, name)))
    for name in ("neg", "pos", "abs", "invert"):
        setattr(ValueProxy, f"__{name}__", _recording("unary", getattr(operator, name)))
    for name, member in {
        "__divmod__": _recording("binary", divmod),
        "__rdivmod__": _recording("reflected", divmod),
        "real": _complex_part(np.real),
        "imag": _complex_part(np.imag),
    }.items():
        setattr(ValueProxy, name, member)
    for name, member in vars(ValueProxy).items():
        if name.strip("_").removeprefix("r") in _UNION_OPERATORS:
            setattr(ScalarUnionProxy, name, member)
        is_method = type(member) in (FunctionType, _C.ProxyMethod)
        if is_method and name.startswith("__") and "shapeguard" not in name:
            setattr(OpaqueProxy, name, OpaqueProxy._refuse)
    for name, original in vars(np.ndarray).items():
        if not name.startswith("_") and not hasattr(ValueProxy, name):
            setattr(
                ValueProxy,
                name,
                _recording("method", name) if callable(original) else _refused(name),
            )


_add_operators()
