"""The callable that `@shapes` returns. C runs its check programs; this makes them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from shapeguard import _C
from shapeguard.checks import binder_for
from shapeguard.contracts import dynamo
from shapeguard.contracts.annotations import is_generator
from shapeguard.contracts.checking import Carried, check_arguments, check_result
from shapeguard.contracts.compiling import argument_program, result_program
from shapeguard.contracts.contract import Contract
from shapeguard.contracts.yielding import checking_items
from shapeguard.errors import GuardFailure
from shapeguard.graph.recorder import user_place
from shapeguard.spec.nesting import Mismatch
from shapeguard.tracer.calls import name_of

if TYPE_CHECKING:
    from shapeguard.inputs import Size


@dataclass(eq=False)
class _Structure:
    """One structure of arguments."""

    carried: Carried
    # The number of its program in C. None if it has none, or C has no room for more results.
    index: int | None = None


def bound_arguments(
    signature: inspect.Signature, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> dict[str, object] | None:
    """The arguments by name. None if they do not fit, so that the function raises its own error."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:
        return None
    bound.apply_defaults()
    return bound.arguments


class CheckedFunction(_C.ContractCall):
    """A function with a contract. The first call of each structure builds a check program."""

    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __init__(self, fn: Callable[..., object], contract: Contract) -> None:
        super().__init__(binder_for(contract.signature), fn)
        self._contract = contract
        self._yields = contract.returns is not None and is_generator(fn)
        # C checks a result itself, and so cannot serve a generator.
        self._has_room = not self._yields
        dynamo.wrap_like(self, fn)
        self._while_compiling = dynamo.checked_while_compiling(
            fn, replace(contract, returns=None) if self._yields else contract
        )
        self._shapeguard_contract = contract

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if dynamo.is_compiling():
            return self._while_compiling(*args, **kwargs)
        return super().__call__(*args, **kwargs)

    @dynamo.uncompiled
    def _check_arguments(
        self,
        args: tuple[object, ...],
        kwargs: dict[str, object],
        fn: Callable[..., Any] | None = None,
    ) -> object:
        """Gives what to call, the arguments' structure (None if the result is not checked), and the
        sizes that the result's check needs."""
        fn = fn or self.__wrapped__
        arguments = bound_arguments(self._contract.signature, args, kwargs)
        if arguments is None or dynamo.has_fx_proxy(arguments):
            return fn, None, ()
        try:
            structure = self._admit(arguments)
        except Mismatch as mismatch:
            raise self._failure(mismatch) from None
        sizes = tuple(each.size for each in structure.carried.readings)
        if self._yields:
            check = partial(self._check_result, structure, sizes)
            return lambda *args, **kwargs: checking_items(fn(*args, **kwargs), check), None, ()
        return fn, None if self._contract.returns is None else structure, sizes

    def _call_checked(
        self, fn: Callable[..., object], /, *args: object, **kwargs: object
    ) -> object:
        """Checks a call of `fn`, a trace's rewritten copy of the function."""
        run, structure, sizes = self._check_arguments(args, kwargs, fn)
        result = run(*args, **kwargs)
        if structure is not None:
            self._check_result(structure, sizes, result)
        return result

    def _admit(self, arguments: Mapping[str, object]) -> _Structure:
        passed = check_arguments(self._contract, arguments)
        structure = _Structure(passed.carried)
        compiles = passed.plain and self._has_room
        if compiles and (program := argument_program(self._contract, passed)) is not None:
            token = None if self._contract.returns is None else structure
            structure.index = self._add_arguments(program, token)
            self._has_room = structure.index is not None
        return structure

    @dynamo.uncompiled
    def _check_result(self, structure: _Structure, sizes: tuple[Size, ...], result: object) -> None:
        carried, index = structure.carried.with_sizes(sizes), structure.index
        try:
            passed = check_result(self._contract, carried, result)
        except Mismatch as mismatch:
            raise self._failure(mismatch) from None
        if passed.plain and index is not None:
            program = result_program(self._contract, carried, passed)
            if program is not None and not self._add_result(index, program):
                structure.index = None

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return dynamo.bound_to(self, instance)

    def _failure(self, mismatch: Mismatch) -> GuardFailure:
        return GuardFailure(f"{name_of(self.__wrapped__)}(): {mismatch}\n  {user_place()}")

    def __reduce__(self) -> str:
        return self.__qualname__  # by name, as a function is

    def __deepcopy__(self, memo: object) -> CheckedFunction:
        return self

    def __repr__(self) -> str:
        return f"<shape-checked {name_of(self.__wrapped__)}({', '.join(self._contract.specs)})>"
