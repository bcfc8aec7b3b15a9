"""Shape contracts: named axes, checked across a function's arguments and result on every call."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from shapeguard.contracts.contract import (
    Contract,
    annotated_contract,
    declared_contract,
    runs_later,
)
from shapeguard.contracts.declaring import declared_by, under_contract
from shapeguard.contracts.methods import as_method
from shapeguard.contracts.wrapper import CheckedFunction
from shapeguard.tracer.calls import name_of, signature_of

if TYPE_CHECKING:
    from shapeguard.spec.patterns import Spec

__all__ = ["declared_by", "shapes", "under_contract"]

FunctionT = TypeVar("FunctionT", bound=Callable[..., object])


@overload
def shapes(fn: FunctionT, /) -> FunctionT: ...
@overload
def shapes(
    fn: Mapping[str, Spec] | tuple[Spec, ...] | list[object] | None = None,
    /,
    *,
    returns: Spec = None,
    where: Iterable[str] = (),
    **specs: object,
) -> Callable[[FunctionT], FunctionT]: ...
def shapes(
    fn: Any = None, /, *, returns: Spec = None, where: Iterable[str] = (), **specs: object
) -> Any:
    """A decorator that raises `GuardFailure` where arguments or the result break their specs.

    With no specs, the function's jaxtyping annotations are the contract. On a dataclass it checks
    the fields.

    Args:
        fn: The function, when the decorator is bare; or a whole `dynamic_shapes` tuple or dict.
        returns: The spec of the result, or of each item that a generator yields.
        where: Conditions on the names, as in `["n % 2 == 0"]`.
        specs: Each keyword is the spec of the argument of that name.

    Example:
        >>> @sg.shapes(x="n d", w="d", returns="n")
        ... def scores(x, w):
        ...     return x @ w
        >>> scores(np.ones((4, 3)), np.ones(2))
        Traceback (most recent call last):
        shapeguard.errors.GuardFailure: scores(): axis 0 of w: expected d = 3 ...
    """
    if isinstance(fn, (tuple, list, Mapping)):
        if specs and not isinstance(fn, Mapping):
            raise TypeError("give the specs as a tuple or by name, not both")
        fn, specs = None, {**fn, **specs} if specs else fn
    if isinstance(fn, str):
        raise TypeError(f"say which argument a spec is for, as in shapes(x={fn!r:.60})")
    if isinstance(where, Iterator):
        where = tuple(where)  # the decorator may be applied more than once

    def decorate(fn: object, frames_up: int = 1) -> Any:
        if isinstance(fn, (staticmethod, classmethod)):
            return type(fn)(decorate(fn.__func__, frames_up + 1))
        if isinstance(fn, type) and dataclasses.is_dataclass(fn):
            fn.__init__ = decorate(fn.__init__, frames_up + 1)  # type: ignore[method-assign]
            return fn
        if not callable(fn) or isinstance(fn, type):
            raise TypeError(f"shapes decorates a function or a dataclass, not {fn!r:.60}")
        contract: Contract | None
        if specs or returns is not None:
            contract = declared_contract(signature_of(fn), specs, returns, where)
        else:
            contract = annotated_contract(fn, where, sys._getframe(frames_up).f_locals)
        return _wrap(fn, contract)

    return decorate if fn is None else decorate(fn, 2)


def _wrap(fn: Callable[..., object], contract: Contract | None) -> Callable[..., object]:
    if contract is None:
        raise TypeError(
            f"{name_of(fn)} has no jaxtyping annotations, and shapes was given no specs"
        )
    if contract.returns is not None and runs_later(fn):
        raise TypeError(f"{name_of(fn)} is a coroutine function, whose result cannot be checked")
    checked = CheckedFunction(fn, contract)
    *scopes, _ = getattr(fn, "__qualname__", "").split(".")
    in_class = bool(scopes) and scopes[-1] != "<locals>"
    is_method = in_class or next(iter(contract.signature.parameters), None) == "self"
    return as_method(checked) if is_method and not inspect.ismethod(fn) else checked
