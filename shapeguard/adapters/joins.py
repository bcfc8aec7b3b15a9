"""What loops and branches ask of a front end, where arrays from several paths meet."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from shapeguard.graph.graph import Node
from shapeguard.inputs import ArrayMeta, Condition, Shape, Size


class ArrayType(NamedTuple):
    joins: Joins
    # One proxy can stand for all the arrays that agree in this.
    signature: tuple[Any, ...]
    shape: Shape
    # Properties such as "requires grad". A proxy has those of every array that it stands for.
    traits: frozenset[str] = frozenset()


class Cut(NamedTuple):
    """A call that cuts an array into a symbolic number of items."""

    length: Size
    record: Callable[[], Node]
    # The type of the item at a position: an array's, or the class of a Python number.
    item: Callable[[Size], ArrayType | type]
    # The class of the sequence that eager would give.
    cls: type = list


class Joins(ABC):
    # The library's functions that make one array of a list of them.
    gathering: tuple[Callable[..., object], ...] = ()
    # Those of them that give an axis to each level of nested lists.
    constructors: tuple[Callable[..., object], ...] = ()
    # Attributes that the signature omits, so the arrays behind one proxy may differ in them.
    particulars: tuple[str, ...] = ()
    # The library acts on how many references an array has, so a trace must add none that last.
    counts_references = False

    @abstractmethod
    def type_of(self, value: object) -> ArrayType | None:
        """None for a value that is not an array which a region can give as a result."""

    @abstractmethod
    def handed_over(self, array: object) -> object:
        """The array's argument in the graph, as it enters or leaves a region. From now on it may be
        written through another name."""

    @abstractmethod
    def stand_in(self, kind: ArrayType, node_for: Callable[[ArrayMeta], Node]) -> object:
        """A proxy whose node may give any of the arrays that were handed over."""

    @abstractmethod
    def node_of(self, array: object) -> Node: ...

    @abstractmethod
    def condition(self, array: object) -> Condition:
        """The array's truth, plain or symbolic."""

    @abstractmethod
    def index(self, array: object) -> Size | None:
        """The plain or symbolic int that the array gives as an index, or None."""

    @abstractmethod
    def cutter(self, function: object) -> Callable[..., Cut | None] | None:
        """For a function that cuts an array into pieces: a function of the same arguments that
        describes the cut and records nothing."""

    def is_unwritable_as_a_piece(self, array: object) -> bool:
        """Whether the library refuses writes to the array, as one of several views from one
        call."""
        return False

    def for_a_list(self, function: Callable[..., object]) -> Callable[..., object]:
        """What to call for one of `gathering`, if that cannot take symbolic numbers itself."""
        return function

    def as_indices(self, item: ArrayType | type) -> Callable[[list[object]], object] | None:
        """A function that turns a list of such items into an equivalent index array."""
        return None

    def is_sequence(self, value: object) -> bool:
        """Whether it is a container of the library's that is indexed as a list is."""
        return False

    def takes_attributes(self, value: object) -> bool:
        """Whether it is an object of the library's on which the program keeps values of its own."""
        return False

    def identity(self, array: object) -> object:
        """A value that changes when the array is reshaped in place."""
        return None

    def attached(self, array: object) -> list[object]:
        """The values of the attributes that the function has given it."""
        return []

    def note_disagreement(self, traits: frozenset[str]) -> None:  # noqa: B027
        """Notes that a proxy has these traits, which some of the arrays behind it lack."""

    @abstractmethod
    def open_scope(self) -> Callable[[list[Node]], str | None]:
        """Called as a region starts. Gives the function that ends it.

        That function takes the region's nodes, and forgets what was learned in the region. It gives
        a reason if the nodes did something that a region cannot hold.
        """
