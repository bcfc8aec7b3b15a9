from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, final

from shapeguard._C_symbols import ShapeEnv
from shapeguard.failures import Explainer, Failure

@final
class TensorGuards:
    def __new__(
        cls,
        *examples: object,
        dynamic_dims_sizes: Sequence[Sequence[int | None]] | None = None,
        dynamic_dims_strides: Sequence[Sequence[int | None]] | None = None,
    ) -> Self: ...
    def check(self, *arrays: object) -> bool: ...
    def check_verbose(
        self, *arrays: object, tensor_check_names: Sequence[str]
    ) -> Literal[True] | str: ...

@final
class Binder:
    """A signature, ready for binding calls. Made by `checks.binder_for`."""

    def __new__(
        cls,
        names: tuple[str, ...],
        defaults: tuple[object, ...],
        missing: object,
        positional_only: int,
        positional: int,
        takes_args: bool,
        takes_kwargs: bool,
    ) -> Self: ...

@final
class CheckProgram:
    """Argument binding, expectations and guards, flat. Made by `checks.compile_checks`."""

    def __new__(
        cls,
        env: ShapeEnv,
        binder: Binder,
        steps: tuple[tuple[str, int, Any], ...],
        flat: tuple[int, ...],
        outputs: tuple[Any, ...],
        explainer: Explainer,
    ) -> Self: ...
    def diagnose(self, /, *args: Any, **kwargs: Any) -> Failure | None: ...

class GuardedCall:
    """The base of traced programs: checks a call, then calls `run` on its flat inputs."""

    def __init__(self, program: CheckProgram, run: Callable[..., Any]) -> None: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def check(self, /, *args: Any, **kwargs: Any) -> bool: ...
    def check_verbose(self, /, *args: Any, **kwargs: Any) -> Literal[True] | str: ...

class GuardedCache:
    """Sends a call to the first entry that takes it, or else to the subclass's `_miss`."""

    _entries: tuple[GuardedCall, ...]
    def __init__(self, thread: object, is_method: bool) -> None: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...

def lower(
    env: ShapeEnv, known: Sequence[tuple[Any, int]], uses: Sequence[tuple[Any, int]], /
) -> tuple[list[tuple[int, str, tuple[int, ...], Any]], list[int]]:
    """Straight-line code for the expressions in `uses` and for the runtime asserts.

    `known` pairs an expression with the position from which its value can be read; symbols are
    solved from these (`3*d` gives d). `uses` pairs an expression with the position by which it
    is needed. Gives the steps, ordered by position, and the step that holds each use.
    A step is (position, op, operand steps, payload), where op is one of:

    - "known": payload is an index into `known`. Only those needed, each at its own position;
    - "const": payload is the value;
    - a key of `symbols.OPERATORS`: payload is the symbolic value it computes, or None;
    - "assert": operands are the condition, then its free symbols; payload is (Guard, names).
    """

def _use_fast_readers(enabled: bool, /) -> tuple[type, ...]:
    """Choose how arrays are read. Gives the classes that are now read directly."""
