"""Numbers whose class the data decides, such as `max(x.std(), 1e-8)`.

That is either a NumPy scalar or a Python number. The replay calls the builtin and gets the right
one, so the trace can go on as long as each use gives the same kind of result for both.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shapeguard.adapters.numpy.prediction import Prediction, predict
from shapeguard.adapters.numpy.proxy import ScalarProxy, ScalarUnionProxy
from shapeguard.adapters.numpy.table import Op
from shapeguard.graph.graph import leaves_in, map_leaves
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.trace import Trace

# Every combination of their classes is tried.
_MAX_IN_ONE_CALL = 6


def extreme(
    trace: Trace, function: Callable[..., object], values: Sequence[object]
) -> ScalarUnionProxy | None:
    """`min` or `max` of Python numbers and NumPy scalars of one class; else None."""
    scalars = [each.scalar if type(each) is ScalarUnionProxy else each for each in values]
    metas = {each._meta for each in scalars if type(each) is ScalarProxy}
    plain = {PLAIN_CLASS.get(type(each), type(each)) for each in scalars} - {ScalarProxy}
    plain.update(*(each.plain for each in values if type(each) is ScalarUnionProxy))
    if len(metas) != 1 or not plain <= {int, float}:
        return None
    (meta,) = metas
    arguments = [trace.node_of(each) if type(each) is ScalarProxy else each for each in scalars]
    node = trace.recorder.call(function, (tuple(arguments),), {}, meta)
    return ScalarUnionProxy(ScalarProxy(trace, node, meta), frozenset(plain))


def unions_in(arguments: object) -> list[ScalarUnionProxy]:
    leaves = leaves_in(arguments)
    return list({id(each): each for each in leaves if type(each) is ScalarUnionProxy}.values())


def predict_for_each_class(
    op: Op, args: Sequence[object], kwargs: Mapping[str, object]
) -> Prediction:
    numbers = unions_in((args, kwargs))

    def with_these(*chosen: object) -> Prediction:
        replacements = dict(zip(map(id, numbers), chosen, strict=True))
        return predict(
            op, *map_leaves((args, kwargs), lambda each: replacements.get(id(each), each))
        )

    if len(numbers) > _MAX_IN_ONE_CALL:
        numbers[0].refuse()
    predictions, errors = [], []
    for chosen in itertools.product(*map(_cases, numbers)):
        try:
            predictions.append(with_these(*chosen))
        except (TypeError, OverflowError) as error:
            errors.append(error)
    if not predictions:
        raise errors[0]
    if errors:  # the data decides whether the call works
        numbers[0].refuse()
    first, *others = predictions
    kind = _kind(first.val)
    plain = {_kind(each.val) for each in others} - {kind}
    is_scalar = type(first.val) is ArrayMeta and first.val.cls is first.val.dtype.type
    if plain and not (is_scalar and plain <= {bool, int, float}):
        numbers[0].refuse()
    return first._replace(plain=frozenset(plain))


def _cases(number: ScalarUnionProxy) -> list[object]:
    """The NumPy scalar comes first. An integer may be used as a size, so it keeps its value."""
    if number.is_always_integer():
        return [number.scalar, number.scalar.item()]
    return [number.scalar, *(cls(1) for cls in number.plain)]


def _kind(val: object) -> Any:
    if isinstance(val, (tuple, list)):
        return tuple(map(_kind, val))
    return (val.cls, val.dtype) if type(val) is ArrayMeta else PLAIN_CLASS.get(type(val), type(val))
