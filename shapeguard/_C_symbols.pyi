from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CodeType
from typing import Any, Literal, TypeAlias, final

from shapeguard.symbols import DimDynamic

_Int: TypeAlias = int | SymInt
_Bool: TypeAlias = bool | SymBool
_Sym: TypeAlias = SymInt | SymBool | SymFloat

@final
class SymInt: ...

@final
class SymBool: ...

@final
class SymFloat: ...

@final
class Verdict:
    status: Literal["true", "false", "contingent", "unknown"]
    counterexample: dict[str, int] | None
    example: dict[str, int] | None

@final
class Guard:
    """A guard or a runtime assert. `str` gives the condition."""

    expr: SymBool
    kind: Literal["branch", "check", "requirement"]
    filename: str
    lineno: int
    message: str | None

@final
class SymbolInfo:
    name: str
    value: SymInt | SymFloat
    dynamic: DimDynamic
    hint: int | float | None
    min: int | None  # as created, whatever was learned later
    max: int | None

@final
class ShapeEnv:
    def __new__(
        cls,
        *,
        duck_shape: bool = True,
        specialize_zero_one: bool = True,
        prefer_deferred_runtime_asserts_over_guards: bool = False,
        allow_complex_guards_as_runtime_asserts: bool = False,
    ) -> ShapeEnv: ...
    def create_symbol(
        self,
        hint: int,
        name: str | None = None,
        *,
        dynamic: DimDynamic = ...,
        min: int | None = None,
        max: int | None = None,
    ) -> _Int: ...
    def create_unbacked_symint(
        self, name: str | None = None, *, min: int | None = None, max: int | None = None
    ) -> SymInt: ...
    def prove(self, cond: _Bool) -> Verdict: ...
    def bounds(self, expr: _Int) -> tuple[int | None, int | None]: ...
    def simplify(self, expr: Any) -> Any: ...
    def push(self) -> None: ...
    def pop(self) -> None: ...
    def freeze(self) -> None: ...
    @property
    def guards(self) -> list[Guard]: ...
    @property
    def runtime_asserts(self) -> list[Guard]: ...
    @property
    def replacements(self) -> dict[str, _Int]: ...
    def produce_guards(
        self,
        placeholders: Sequence[object],
        sources: Sequence[str],
        *,
        ignore_static: bool = True,
        dialect: str | None = None,
    ) -> list[str]: ...
    def evaluate_guards_for_args(
        self, placeholders: Sequence[object], args: Sequence[object], *, ignore_static: bool = True
    ) -> bool: ...

    # True while the user's function runs under a tracer.
    _tracing: bool
    # Takes (ufunc, method, inputs, kwargs) when NumPy meets one of this environment's values.
    _ufunc_handler: Callable[..., Any] | None
    # What str, repr and format gave to user code while `_tracing`.
    @property
    def _printed(self) -> set[str]: ...
    @property
    def _symbols(self) -> list[SymbolInfo]: ...
    def _create_integer(self, hint: int, name: str | None = None) -> SymInt:
        """A backed symbol of any sign, for an int argument."""
    def _create_float(self, hint: float | None, name: str | None = None) -> SymFloat:
        """A float argument or, without a hint, a float read from data."""
    def _assume(self, cond: _Bool) -> bool:
        """Add a fact and record nothing. False, with no change, if it contradicts the facts."""
    def _restore(
        self, cond: _Bool, deferred: bool, kind: str, filename: str, lineno: int, message: str | None
    ) -> None:
        """Record a guard or runtime assert as given, for a loaded program or a declared contract."""
    def _smallest(
        self, cond: _Bool, order: Sequence[SymInt]
    ) -> dict[str, int] | Literal["none", "unknown"]:
        """The lexicographically least values under which the facts and `cond` hold."""

def check(cond: object, message: str | Callable[[], str] | None = None) -> None: ...
def check_is_size(n: object) -> None: ...
def statically_known_true(cond: object) -> bool: ...
def guard_or_false(cond: object) -> bool: ...
def guard_or_true(cond: object) -> bool: ...
def guard_size_oblivious(cond: object) -> bool: ...
def sym_min(*xs: Any) -> Any: ...
def sym_max(*xs: Any) -> Any: ...
def sym_sum(xs: Iterable[Any]) -> Any: ...
def sym_not(c: Any) -> Any: ...
def sym_ite(c: Any, a: Any, b: Any) -> Any: ...
def require(cond: _Bool, message: str | None = None) -> bool:
    """What an operation needs in order to succeed.

    Proved either way: that answer. False at the hints: guards the negation and gives False.
    Otherwise it is recorded as `check` would record it, with kind "requirement", and gives True.
    """

def hint(value: Any) -> Any:
    """The value at the hints, or None if it depends on an unbacked symbol. Adds no guard."""

def key(value: Any) -> Any:
    """A hashable stand-in, equal for equal expressions of one environment. Adds no guard."""

def env_of(value: _Sym) -> ShapeEnv: ...
def free_symbols(value: Any) -> list[SymInt | SymFloat]:
    """In order of creation, as written: replacements are not applied."""

def structure(value: _Sym) -> tuple[Any, ...]:
    """One level of the printed form: ("symbol", name), ("const", value) or (op, *operands).

    `op` is a key of `shapeguard.symbols.OPERATORS`; operands are plain or symbolic values.
    """

def evaluate(value: Any, values: Mapping[str, Any]) -> Any:
    """Substitute by name. The values may be plain, or symbolic in any one environment."""

def user_location() -> tuple[CodeType, int]:
    """The innermost frame outside shapeguard, NumPy and torch, and its line."""
