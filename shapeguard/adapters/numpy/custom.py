"""Shape rules that users give for their own and compiled functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shapeguard.adapters import scipy
from shapeguard.adapters.numpy import opaque_calls, operands
from shapeguard.adapters.numpy.table import label_of
from shapeguard.capture import Capture
from shapeguard.capture.hooks import hooks
from shapeguard.graph.graph import leaves_in
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import ArrayMeta

# By id, since a callable need not be hashable. Holding the function keeps its id its own.
_rules: dict[int, tuple[object, Callable[..., object]]] = {}


def register_shape_rule(function: Callable[..., object], rule: Callable[..., object]) -> None:
    """Make NumPy traces record `function` as one call, and ask `rule` what it returns.

    Each replay checks the real result against the rule.

    Args:
        function: What the trace should not enter, such as compiled code.
        rule: Gets the call's arguments, in which arrays have a shape and a dtype but no contents.
            It returns `(shape, dtype)`; a shape alone, for the dtype of the first array argument;
            an array that the result is like; a list or tuple of those for several results; or
            None. A size of None depends on the data. What it states with `check`, `verify` proves.

    Example:
        >>> def medians(x):
        ...     return np.array([sorted(x[i : i + 3])[1] for i in range(len(x) - 2)])
        >>> def rule(x):
        ...     sg.check(len(x) >= 2)
        ...     return (len(x) - 2,)
        >>> sg.register_shape_rule(medians, rule)
        >>> sg.export(lambda x: medians(x), (np.ones(5),), dynamic_shapes=("n",)).output_shapes
        [(n - 2,)]
    """
    for name, value in (("function", function), ("rule", rule)):
        if not callable(value):
            raise TypeError(f"{name} must be callable, not {type(value).__name__}")
    _rules[id(function)] = function, rule


def rule_for(function: object) -> Callable[..., object] | None:
    """What to pass to `call`: the user's rule, or else the one that we ship."""
    entry = _rules.get(id(function))
    return scipy.rule_for(function) if entry is None else entry[1]


def call(
    rule: Callable[..., object],
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: dict[str, object],
) -> object:
    if id(function) not in _rules:
        return rule(function, args, kwargs)  # ours record the call themselves
    if (capture := hooks.capture) is not None and capture.follows(function):
        _refuse_earlier_stores(capture, label_of(function))
    answer = hooks.callee(rule)(*args, **kwargs)
    arrays = (x for x in leaves_in((args, kwargs)) if isinstance(x, (np.ndarray, np.generic)))
    description = _described(answer, next((x.dtype for x in arrays), None), label_of(function))
    node, result = opaque_calls.record(function, args, kwargs, description)
    if capture is not None:
        capture.whole_calls.note(
            node.target, label_of(function), function, (*args, *kwargs.values())
        )
    return result


def _refuse_earlier_stores(capture: Capture, name: str) -> None:
    """A replay makes its stores last, so a function that it calls would read the old values."""
    if stores := capture.outside.stores():
        raise unsupported(
            f"{name} has a shape rule, so it would not see the change to "
            f"{stores[0].holder.source.text}. Make that change after the call."
        )


def _is_shape(value: object) -> bool:
    return (type(value) is tuple or type(value) is list) and all(
        size is None or (hasattr(type(size), "__index__") and not getattr(size, "ndim", 0))
        for size in value
    )


def _is_dtype(value: object) -> bool:
    return isinstance(value, (np.dtype, type, str))


def _described(answer: Any, default_dtype: np.dtype | None, name: str) -> object:
    if answer is None:
        return opaque_calls.IGNORED
    if hasattr(answer, "shape") and hasattr(answer, "dtype"):
        shape, dtype = tuple(answer.shape), answer.dtype
    elif _is_shape(answer) and default_dtype is not None:
        shape, dtype = answer, default_dtype
    elif type(answer) not in (tuple, list) or _is_shape(answer):
        raise TypeError(f"the shape rule of {name} must return (shape, dtype), not {answer!r}")
    elif len(answer) == 2 and _is_shape(answer[0]) and _is_dtype(answer[1]):
        shape, dtype = answer[0], np.dtype(answer[1])
    else:
        return opaque_calls.ResultSequence(_described(each, default_dtype, name) for each in answer)
    sizes = tuple(None if size is None else operands.size(size) for size in shape)
    return ArrayMeta("numpy", sizes, dtype, cls=np.ndarray if sizes else dtype.type)  # type: ignore[arg-type]
