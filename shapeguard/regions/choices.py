"""Values whose kind depends on the path taken, such as an array or None.

Whatever uses one is traced once for each kind, in the arms of a branch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from shapeguard.containers import Leaf
from shapeguard.graph.recorder import Recorder, unsupported
from shapeguard.inputs import Condition
from shapeguard.regions.symbols import settled
from shapeguard.symbols import ite

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing


def select(
    recorder: Recorder,
    options: Sequence[tuple[Condition, object]],
    argument: Callable[[object], object],
) -> object:
    """Records the choice among `options`. `argument` gives each value's form in the graph."""
    *others, (_, last) = options
    made = argument(last)
    for cond, each in reversed(others):
        made = recorder.call(ite, (cond, argument(each), made), {}, None)
    return made


def _refuse(*args: object) -> NoReturn:
    raise unsupported(
        "the kind of this value depends on the path that was taken, and here it matters"
    )


class Choice(Leaf):
    """Several values, each with a condition, exactly one of which holds. Only the capture's hooks
    can use it: every direct operation on it is refused."""

    __slots__ = ("_options",)
    _options: list[tuple[Condition, Any]]

    @staticmethod
    def of(tracing: Tracing, options: Iterable[tuple[Condition, object]]) -> object:
        """The value itself, if only one is possible."""
        made = object.__new__(Choice)
        object.__setattr__(made, "_options", list(options))
        tracing.has_choices = True
        possible = Choice.possible(made)
        return possible[0][1] if len(possible) == 1 else made

    @staticmethod
    def options(value: object) -> list[tuple[Condition, Any]]:
        """Each condition with its value. A value that is no `Choice` has one option."""
        return value._options if type(value) is Choice else [(True, value)]

    @staticmethod
    def values(value: object) -> list[Any]:
        return [each for _, each in Choice.options(value)]

    @staticmethod
    def possible(value: object) -> list[tuple[Condition, object]]:
        options = [(settled(cond), each) for cond, each in Choice.options(value)]
        certain = [each for each in options if each[0] is True]
        return certain[:1] or [each for each in options if each[0] is not False] or options[:1]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        _refuse()

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __format__ = __setattr__ = _refuse
    __iter__ = __len__ = __getitem__ = __call__ = __index__ = __float__ = __array__ = _refuse
    __reduce_ex__ = _refuse
