"""Stable names for call targets. A saved program may call these and nothing else."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

from shapeguard.adapters.numpy import runtime
from shapeguard.adapters.numpy.runtime import UnderErrstate
from shapeguard.adapters.numpy.surroundings.standard import MATH_FUNCTIONS
from shapeguard.adapters.numpy.table import BY_NAME
from shapeguard.graph.graph import target_name

# With strides from a file, this could read and write any memory.
_UNSAFE = "np.lib.stride_tricks.as_strided"
_TARGETS: dict[str, Any] = {
    **{name: op.target for name, op in BY_NAME.items() if op.name != _UNSAFE},
    **{f"math.{function.__name__}": function for function in MATH_FUNCTIONS},
    **{function.__name__: function for function in (int, float, bool, round)},
    "operator.is_": operator.is_,
    "expect_value": runtime.expect_value,
    "expect_result": runtime.expect_result,
}
_NAMES = {target: name for name, target in reversed(_TARGETS.items())}
_SETTING = r"(divide|over|under|invalid)=(ignore|warn|raise|print)"


def operation_name(target: Any) -> str | None:
    if type(target) is UnderErrstate:
        inner = operation_name(target.target)
        return inner and " ".join([inner, *map("=".join, target.settings)])
    return _NAMES.get(target) if getattr(target, "__hash__", None) else None


def operation_named(name: str) -> Any | None:
    inner, *settings = name.split(" ")
    target = _TARGETS.get(inner)
    if target is None or not settings:
        return target
    matches = [re.fullmatch(_SETTING, setting) for setting in settings]
    pairs = tuple((match[1], match[2]) for match in matches if match)
    return UnderErrstate(target, pairs) if len(pairs) == len(settings) else None


def spell(target: Any) -> tuple[str, Callable[..., Any]] | None:
    if type(target) is UnderErrstate:
        return f"{target_name(target.target)}_under_errstate", target
    name = operation_name(target)
    return None if name is None else (name, target)
