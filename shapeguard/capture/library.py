"""What a capture asks of an array library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, TypeAlias

from shapeguard.capture.holders import Holder
from shapeguard.inputs import Condition, Size, Source

Function: TypeAlias = Callable[..., Any]
# Called in place of a function: it takes the capture, that function and the call's arguments.
Replacement: TypeAlias = Callable[..., object]


class BoundMethod(Protocol):
    """A method with its receiver, whether it is written in Python or in C."""

    @property
    def __self__(self) -> object: ...

    @property
    def __name__(self) -> str: ...

    def __call__(self, /, *args: object, **kwargs: object) -> object: ...


class Library:
    """The defaults suit a run on real arrays, where nothing stands in for anything."""

    # The packages whose functions take its stand-ins.
    packages: tuple[str, ...] = ()
    # The classes of its stand-ins for arrays and generators, and of those for symbolic numbers.
    arrays: frozenset[type] = frozenset()
    numbers: frozenset[type] = frozenset()
    # Its immutable classes that hold no array, such as that of a dtype.
    values: frozenset[type] = frozenset()
    # The classes of its functions, beside Python's own. Each has one replacement for a whole trace.
    functions: frozenset[type] = frozenset()
    # Its functions that raise unless a condition holds.
    checks: tuple[Function, ...] = ()

    # `call` only converts another library's values, so it is skipped if this is the main one.
    converts_only_as_guest = False

    # A real run has met memory that other processes share, which even a fork could change.
    reaches_other_processes = False

    def outside(self, source: Source, value: object) -> object:
        """What the function sees for an array or a generator from outside; else NotImplemented."""
        return NotImplemented

    def has_traced_constants(self) -> bool:
        """Whether `Capture.computes_constants` might spare the function a refusal."""
        return False

    def is_written(self, array: object) -> bool:
        """Whether the trace has recorded a write to it. It may be any value."""
        return False

    def expect_contents(self, holder: Holder) -> None:
        """Guard its contents: untraced code may compute a constant from the real object."""

    def replacement(self, callee: object, *, by_program: bool) -> Function | None:
        """What to call in its place. The program is all code but the libraries' own."""
        return None

    def records(self, method: object) -> bool:
        """Whether it knows this method or class by identity, as NumPy does `np.random.rand`."""
        return False

    def is_query(self, function: object) -> bool:
        """Whether calling it has no effect."""
        return False

    def subscript(self, holder: object) -> Function | None:
        """What takes the key of `holder[key]`, for an object such as `np.r_`."""
        return None

    def call(self, function: Function, args: Sequence[object], kwargs: dict[str, object]) -> Any:
        """One of its own functions, with arguments that may be another library's stand-ins."""
        return function(*args, **kwargs)

    def call_compiled(
        self, function: Function, args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        """Some other package's compiled function, which needs real arrays."""
        return function(*args, **kwargs)

    def operands(self, left: object, right: object) -> tuple[object, object] | None:
        """The operands as this library takes them, or None if the operator is not its to record."""
        return None

    def around_run(self) -> AbstractContextManager[object]:
        return nullcontext()

    def suspended(self) -> AbstractContextManager[object]:
        """Inside, its functions run for real."""
        return nullcontext()

    def present(self, symbol: object) -> object:
        """A symbolic number as the function sees it."""
        return symbol

    def holds(self, cls: type) -> bool:
        """Whether it deals with all that is done to an instance, as with its stand-ins."""
        return cls in self.arrays

    def note_context(self, manager: object) -> None:
        """The function is entering this context manager."""

    def thread_mode(self) -> str | None:
        """The name of a mode that is on in this thread, and would not be in a new one."""
        return None

    def eager_class(self, stand_in: object) -> type:
        raise NotImplementedError

    def exact_class(self, stand_in: object) -> type:
        """For code that tells a class from its subclasses."""
        return self.eager_class(stand_in)

    def identical(self, stand_in: object) -> object:
        """The earlier stand-in for the same object, if a call has given its argument back."""
        return stand_in

    def has_attribute(self, stand_in: object, name: str) -> bool:
        return hasattr(stand_in, name)

    def length(self, array: Any) -> Size:
        return len(array)

    def number(self, array: object, convert: Callable[[Any], object]) -> object:
        """`convert(array)` as a plain or symbolic number, for `int`, `float` and rounding."""
        return convert(array)

    def condition(self, array: object) -> Condition:
        """Its truth, plain or symbolic."""
        return bool(array)

    def contents(self, array: object) -> object:
        """The real array, with guards, or a refusal."""
        return array

    def as_of_now(self, array: object) -> object:
        """A real copy, if its contents are the same in every call. Else the stand-in."""
        return array

    def index_range(self, bounds: Sequence[Size]) -> object:
        """An array that indexes as `range(*bounds)` does."""
        raise NotImplementedError

    def reduction(self, builtin: Function, values: object) -> object:
        """`min`, `max`, `sum`, `any` or `all` of an array, or of a list that holds stand-ins, with
        no loop. NotImplemented leaves it to Python."""
        return NotImplemented

    def are_one_array(self, a: object, b: object) -> bool:
        """`a is b`, for two different stand-ins."""
        return False
