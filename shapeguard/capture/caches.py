"""A function under `lru_cache` or `cache`.

The cache outlives the trace, so it is filled for real, with nothing that is traced. Each check of
the guards calls it again.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from shapeguard.capture.holders import CONSTANTS
from shapeguard.capture.library import Function
from shapeguard.capture.texts import Text
from shapeguard.capture.unasked import stale_read
from shapeguard.containers import inherits, leaves
from shapeguard.graph.recorder import unsupported
from shapeguard.ownership import HELPERS, owner_of, package_of

if TYPE_CHECKING:
    from functools import _lru_cache_wrapper

    from shapeguard.capture.session import Capture

CACHED_FUNCTION = type(functools.cache(len))


def call(
    capture: Capture, cached: _lru_cache_wrapper[object], /, *args: object, **kwargs: object
) -> Any:
    outside, given = capture.outside, (*args, *kwargs.values())
    # SymPy's caches change no result: it runs without them too.
    is_optional = owner_of(home := cached.__module__) is HELPERS or package_of(home) == "sympy"
    is_bypassed = is_optional or cached.cache_parameters()["maxsize"] == 0
    # Hashing a symbolic size would fix it, and a proof need not fill the cache.
    if is_bypassed or (capture.control.is_for_proof and _has_symbols(capture, given)):
        return capture.callee(cached.__wrapped__)(*args, **kwargs)
    if _is_new(capture, given):
        key = id(cached), *kwargs, *(x if type(x) in CONSTANTS else (id(x),) for x in given)
        if key not in capture.cached_results:
            capture.cached_results[key] = capture.callee(cached.__wrapped__)(*args, **kwargs), given
        return capture.cached_results[key][0]
    name = getattr(cached, "__qualname__", "a cached function")
    _refuse_unseen(capture, cached, name, given)

    def real(value: object) -> object:
        value = outside.key_of(value)
        return capture.concrete(value) if type(value) in capture.library_of else value

    named = tuple((keyword, real(value)) for keyword, value in kwargs.items())
    outside.pin(cached)
    return outside.query(f"{name}(...)", _call_with, cached, tuple(map(real, args)), named)


def _call_with(
    function: Function, args: tuple[object, ...], named: tuple[tuple[str, object], ...]
) -> object:
    return function(*args, **dict(named))


def _has_symbols(capture: Capture, key: tuple[object, ...]) -> bool:
    return any(
        type(each) in capture.numbers
        or type(each) is Text
        or (isinstance(each, tuple) and _has_symbols(capture, each))
        for each in key
    )


def _is_argument(capture: Capture, value: object) -> bool:
    """Whether it stands for an array of the caller's, or for an object that holds one."""
    return id(value) in capture.outside.arguments or id(value) in capture.outside.inputs


def _is_new(capture: Capture, value: object) -> bool:
    """Whether no earlier or later call can have this key."""
    if isinstance(value, tuple):
        return any(_is_new(capture, each) for each in value)
    if _is_argument(capture, value):
        return False
    is_made = capture.is_followed(type(value)) and capture.outside.holder_of(value) is None
    return (is_made and inherits(value, "__hash__")) or any(
        type(each) in capture.library_of
        and type(each) not in capture.numbers
        and getattr(each, "ndim", 1)
        for each in leaves(capture.outside.original(value))
    )


def _refuse_unseen(
    capture: Capture, cached: _lru_cache_wrapper[object], name: str, given: tuple[object, ...]
) -> None:
    recorder = capture.recorder
    if (
        recorder is not None
        and recorder.any_layout
        and any(_is_argument(capture, x) for x in given)
    ):
        raise unsupported(
            f"{name} is cached by an argument that holds arrays, so its result rests on that very "
            "object, and not on its sizes"
        )
    if (changed := stale_read(capture, cached.__wrapped__, given)) is not None:
        raise unsupported(
            f"{name} is cached, so it runs outside the trace, and would not see the change to "
            f"{changed}. Pass that value as an argument."
        )
