"""Constants as JSON. None, bools, ints, finite floats and strings are themselves; all else is a
list that starts with a tag."""

from __future__ import annotations

import enum
import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from shapeguard.containers import Layout, check_depth, rebuild, take_apart
from shapeguard.errors import UnsupportedError
from shapeguard.explorer.arrays import is_tensor
from shapeguard.exporter.storage import names
from shapeguard.exporter.storage.archive import BadFile, Json
from shapeguard.exporter.storage.arrays import describe_dtype, read_dtype
from shapeguard.exporter.storage.placement import Placement

if TYPE_CHECKING:
    from shapeguard.inputs import RealArray

T = TypeVar("T")

_COLLECTIONS = {each.__name__: each for each in (tuple, list, set, frozenset)}
_BYTES = {"bytes": bytes, "bytearray": bytearray}
_PARTS: dict[type, Callable[[Any], Sequence[object]]] = {
    complex: lambda value: (value.real, value.imag),
    slice: lambda value: (value.start, value.stop, value.step),
    range: lambda value: (value.start, value.stop, value.step),
}
_FROM_PARTS = {each.__name__: each for each in _PARTS}


class ValueWriter:
    """Serves every graph of one file, so that they share their arrays and generators."""

    def __init__(self, library: str) -> None:
        self.library = library
        self.arrays: list[RealArray] = []
        self.generators: list[Json] = []
        self._positions: dict[int, int] = {}
        self._constants = {id(each): name for name, each in names.constants(library).items()}

    def write(self, value: Any, leaf: Callable[[object], Json] = lambda value: None) -> Json:
        """`leaf` gives the form of a value that is no constant, or None."""
        cls = type(value)
        if cls is float and not math.isfinite(value):
            return ["float", repr(value)]
        if value is None or cls in (bool, int, float, str):
            plain: Json = value
            return plain
        if cls in _PARTS or cls in _COLLECTIONS.values():
            parts = _PARTS[cls](value) if cls in _PARTS else value
            return [cls.__name__, *(self.write(part, leaf) for part in parts)]
        if cls is dict:
            return ["dict", *(self.write(part, leaf) for pair in value.items() for part in pair)]
        if cls in _BYTES.values():
            return [cls.__name__, value.hex()]
        return leaf(value) or self._object(value)

    def write_class(self, cls: type) -> list[str]:
        return self._object(cls) if id(cls) in self._constants else names.class_path(cls)

    def write_layout(self, layout: Layout) -> list[Json]:
        return ["layout", self.write_class(layout.cls), *map(self.write, layout[1:])]

    def write_default(self, value: object, depth: int = 0) -> Json:
        """A parameter's default, which may be or hold a container of any class."""

        def container(held: object) -> Json:
            check_depth(depth, "a default argument")
            if isinstance(held, enum.Enum) or (parts := take_apart(held)) is None:
                return None
            children = [self.write_default(child, depth + 1) for child in parts[1]]
            return ["container", self.write_layout(parts[0]), *children]

        return self.write(value, container)

    def _object(self, value: Any) -> list[Any]:
        cls, torch = type(value), sys.modules.get("torch")
        if id(value) in self._constants:
            return ["constant", self._constants[id(value)]]
        if cls is np.ndarray or (is_tensor(value) and self.library == "torch"):
            return ["array", self._position(value, self.arrays, lambda: value)]
        if isinstance(value, np.dtype):
            return ["dtype", describe_dtype(value)]
        if isinstance(value, np.generic):
            return ["scalar", describe_dtype(value.dtype), value.tobytes().hex()]
        if cls in (np.random.Generator, np.random.RandomState):
            return ["generator", self._position(value, self.generators, lambda: self._state(value))]
        if isinstance(value, enum.Enum) and cls.__members__.get(value.name) is value:
            return ["enum", *names.class_path(cls), value.name]
        if torch is not None and cls is torch.device:
            return ["device", str(value)]
        if torch is not None and cls is torch.Size:
            return ["size", *value]
        if callable(value) and (name := names.operation_name(value, self.library)):
            return ["operation", name]
        raise UnsupportedError(
            f"the program holds {value!r:.80}, a {cls.__module__}.{cls.__qualname__}, "
            "which a file cannot hold without pickle"
        )

    def _position(self, value: object, table: list[T], entry: Callable[[], T]) -> int:
        if id(value) not in self._positions:
            table.append(entry())
            self._positions[id(value)] = len(table) - 1
        return self._positions[id(value)]

    def _state(self, generator: Any) -> list[Json]:
        legacy = type(generator) is np.random.RandomState
        state = generator.get_state(legacy=False) if legacy else generator.bit_generator.state
        if state["bit_generator"] not in names.BIT_GENERATORS:
            raise UnsupportedError(f"a {state['bit_generator']} generator cannot be saved")
        return [legacy, self.write(state)]


class ValueReader:
    def __init__(
        self,
        library: str,
        arrays: Sequence[RealArray],
        generators: Sequence[Any],
        placement: Placement,
    ) -> None:
        self.library, self.placement = library, placement
        self._readers: dict[str, Callable[..., object]] = {
            "float": float,
            "constant": names.constants(library).__getitem__,
            "array": arrays.__getitem__,
            "dtype": read_dtype,
            "scalar": _scalar,
            "enum": _enum_member,
            "operation": lambda name: names.operation_named(name, library),
        }
        if library == "torch":
            torch = sys.modules["torch"]
            self._readers |= {"device": placement.device, "size": lambda *sizes: torch.Size(sizes)}
        made = [_generator(legacy, self.read(state)) for legacy, state in generators]
        self._readers["generator"] = made.__getitem__

    def read(self, form: Any, leaves: dict[str, Callable[..., object]] | None = None) -> Any:
        """`leaves` reads the tags that stand for no constant."""
        if form is None or type(form) in (bool, int, float, str):
            return form
        tag, *parts = form
        if reader := self._readers.get(tag) or (leaves or {}).get(tag):
            return reader(*parts)
        if tag in _BYTES:
            return _BYTES[tag].fromhex(*parts)  # type: ignore[attr-defined]
        items = [self.read(part, leaves) for part in parts]
        if tag == "dict":
            return dict(zip(items[::2], items[1::2], strict=True))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](items)
        if tag in _FROM_PARTS:
            return _FROM_PARTS[tag](*items)
        raise BadFile(f"it holds a value of the unknown kind {tag!r:.60}")

    def read_class(self, form: list[str]) -> type:
        cls = self.read(form) if form[0] == "constant" else names.class_at(*form)
        if not isinstance(cls, type):
            raise BadFile(f"it is malformed: {form!r:.80} is not a class")
        return cls

    def read_layout(self, form: list[Any]) -> Layout:
        _, cls, length, *others = form
        return Layout(self.read_class(cls), int(length), *map(self.read, others))

    def read_default(self, form: object) -> object:
        def container(layout: list[object], *children: object) -> Any:
            return rebuild(self.read_layout(layout), *map(self.read_default, children))

        return self.read(form, {"container": container})


def _scalar(description: str, digits: str) -> object:
    dtype = read_dtype(description)
    return np.frombuffer(bytes.fromhex(digits), dtype, 1)[0] if dtype.itemsize else dtype.type()


def _enum_member(module: str, cls: str, name: str) -> object:
    return names.class_at(module, cls).__members__[name]  # type: ignore[attr-defined]


def _generator(legacy: bool, state: dict[str, Any]) -> np.random.Generator | np.random.RandomState:
    if state["bit_generator"] not in names.BIT_GENERATORS:
        raise BadFile("it holds an unknown random generator")
    # NumPy takes these positions on trust, and would read outside its tables.
    inside = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    if not inside:
        raise BadFile("it holds a damaged random generator")
    bits = getattr(np.random, state["bit_generator"])()
    if not legacy:
        bits.state = state
        return np.random.Generator(bits)
    generator = np.random.RandomState(bits)
    generator.set_state(state)
    return generator
