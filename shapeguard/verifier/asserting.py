"""`assert_valid`: the report as a test failure."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shapeguard.verifier.reproducing import CallSpeller
from shapeguard.verifier.result import Verification
from shapeguard.verifier.verifying import verify


def assert_valid(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    where: Sequence[str] = (),
    max_paths: int = 64,
) -> Verification:
    """`verify`, raising AssertionError with the report unless the result is "valid"."""
    __tracebackhide__ = True
    result = verify(
        fn, args, kwargs, dynamic_shapes=dynamic_shapes, where=where, max_paths=max_paths
    )
    if result:
        return result
    report = str(result)
    if result.counterexample is not None:
        call = CallSpeller(sys._getframe(1)).call(result._subject, result.counterexample)
        report += f"\nTo reproduce:\n  {call}"
    raise AssertionError(report)
