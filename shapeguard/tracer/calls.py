"""What a callable's arguments are named, and which library a call belongs to."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import CellType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard.adapters.source_code import read_signature
from shapeguard.containers import leaves, take_apart
from shapeguard.ownership import package_of

if TYPE_CHECKING:
    import torch

_MOST_OBJECTS_SEARCHED = 1000
_Parameter = inspect.Parameter
_ANY_CALL = inspect.Signature(
    [_Parameter("args", _Parameter.VAR_POSITIONAL), _Parameter("kwargs", _Parameter.VAR_KEYWORD)]
)


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def name_of(fn: Callable[..., object]) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))


def signature_of(fn: Any) -> inspect.Signature:
    """For a module, that of `forward`. Where Python cannot tell, `(*args, **kwargs)`."""
    try:
        return read_signature(fn.forward if is_module(fn) else fn)
    except ValueError:
        return _ANY_CALL


def require_argument_tuple(args: object, advice: str = "") -> None:
    if not isinstance(args, (tuple, list)):
        raise TypeError(
            f"args must be a tuple of example arguments, not {type(args).__name__}. "
            f"For one argument write (x,){advice}"
        )


def bind_call(
    fn: Callable[..., object], args: tuple[object, ...], kwargs: Mapping[str, object]
) -> inspect.BoundArguments:
    """The arguments by name, defaults included."""
    try:
        bound = signature_of(fn).bind(*args, **kwargs)
    except TypeError as error:
        if not hasattr(fn, "__wrapped__"):
            raise TypeError(f"{name_of(fn)}(): {error}") from None
        bound = _ANY_CALL.bind(*args, **kwargs)  # a decorator may supply or take arguments
    bound.apply_defaults()
    return bound


def respell_call(
    bound: inspect.BoundArguments,
    positional: int,
    keywords: Mapping[str, object],
    new: dict[str, Any],
) -> tuple[list[object], dict[str, object]]:
    """The call as the user spelled it, with `new` values. Decorators can tell the difference."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for index, (name, parameter) in enumerate(bound.signature.parameters.items()):
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            args.extend(new[name])
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            kwargs.update(new[name])
        elif parameter.kind is _Parameter.POSITIONAL_ONLY or (
            index < positional and parameter.kind is not _Parameter.KEYWORD_ONLY
        ):
            args.append(new[name])
        elif name in keywords or new[name] is not bound.arguments[name]:
            kwargs[name] = new[name]
    return args, kwargs


def library_of(
    fn: Callable[..., object], module: torch.nn.Module | None, arguments: Mapping[str, object]
) -> str:
    torch = sys.modules.get("torch")
    if torch is None:
        return "numpy"
    if module is not None or is_module(getattr(fn, "__self__", fn)):
        return "torch"
    found = list(leaves(list(arguments.values())))
    if any(isinstance(leaf, torch.Tensor) for leaf in found):
        return "torch"
    if any(isinstance(leaf, (np.ndarray, np.generic)) for leaf in found):
        return "numpy"
    return "torch" if _reaches_torch([fn, *found]) else "numpy"


def _reaches_torch(pending: list[object]) -> bool:
    """Whether anything that these values hold or their code names comes from torch."""
    seen: dict[int, object] = {}
    while pending and len(seen) < _MOST_OBJECTS_SEARCHED:
        if id(value := pending.pop(0)) in seen:
            continue
        seen[id(value)] = value
        home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        if is_module(value) or package_of(home) == "torch":
            return True
        if inspect.isfunction(value):
            if "torch" in (names := value.__code__.co_names):
                return True
            pending += [value.__globals__[name] for name in names if name in value.__globals__]
            pending += value.__closure__ or ()
        elif isinstance(value, CellType):
            with suppress(ValueError):  # it is empty
                pending.append(value.cell_contents)
        elif isinstance(value, MethodType):
            pending += value.__self__, value.__func__
        elif isinstance(value, partial):
            pending += value.func, value.args, value.keywords
        elif parts := take_apart(value):
            pending += parts[1]
        elif callable(value):  # a contract, or another wrapper that is written in C
            pending.append(getattr(value, "__wrapped__", None))
    return False
