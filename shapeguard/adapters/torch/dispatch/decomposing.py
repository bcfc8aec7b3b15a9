"""Runs an operator that is made of others, by the first decomposition that takes symbolic sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.composites import COMPOSITES
from shapeguard.adapters.torch.dispatch.inference import described
from shapeguard.adapters.torch.dispatch.plans import plan_from_forms
from shapeguard.adapters.torch.dispatch.probing import eager_error
from shapeguard.adapters.torch.operators import aten, operator_of
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import Asker, asking, specialised
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.adapters.torch.trace import Trace
from shapeguard.errors import ShapeGuardError
from shapeguard.graph.graph import map_leaves
from shapeguard.ops.sizes import ShapeMismatch

if TYPE_CHECKING:
    from shapeguard.adapters.torch.dispatch.dispatcher import Dispatcher


def decompose(dispatcher: Dispatcher, call: Call, autocasts: bool) -> object:
    """`autocasts`: autocast lets this operator pass, and acts on those that it calls."""
    trace, operator = dispatcher.trace, call.operator
    native = private.native_decomposition(operator.op)
    ways = (
        None if autocasts else COMPOSITES.get(operator.name),
        native,
        private.python_decomposition(operator.op),
        partial(_with_plain_sizes, dispatcher, native),
    )
    reenter = dispatcher.reenter_with_autocast if autocasts else dispatcher.reenter
    before = asking.who, trace.autocast
    trace.depth += 1
    trace.autocast = autocasts
    if asking.who is Asker.USER:
        asking.who = Asker.KERNEL
    try:
        return _first_that_works(trace, filter(None, ways), reenter, call)
    finally:
        trace.depth -= 1
        asking.who, trace.autocast = before


def _first_that_works(
    trace: Trace, ways: Iterable[Callable[..., object]], reenter: Callable[..., object], call: Call
) -> object:
    nodes, failure = trace.recorder.nodes, None
    start = len(nodes)
    for way in ways:
        try:
            result = reenter(way, call.args, call.kwargs)
            if result is not NotImplemented:
                return result
        except ShapeGuardError:
            raise
        except Exception as error:
            if not private.is_symbolic_size_error(error):
                actual = eager_error(call.operator, described(call.args, call.kwargs), error)
                if actual is not None:
                    raise actual from None
                if failure is None and not isinstance(error, ShapeMismatch):
                    raise
            failure = error
        nodes[start:] = [node for node in nodes[start:] if node.op == "get_attr"]
    raise call.operator.refusal(str(failure)[:200])


def _with_plain_sizes(
    dispatcher: Dispatcher, native: Callable[..., object], *args: object, **kwargs: object
) -> object:
    """The last resort, for a C++ decomposition that cannot take symbolic sizes."""

    def fix(leaf: object) -> object:
        if type(leaf) is not Proxy:
            return specialised(leaf)
        old = leaf.form
        shape, strides, offset = map_leaves((old.shape, old.strides, old.offset), specialised)
        form = dispatcher.trace.forms.intern(
            Form(shape, strides, offset, old.dtype, old.device, old.exact)
        )
        call = Call.of(dispatcher.trace, operator_of(aten.alias.default), (leaf,), {})
        finish = partial(dispatcher.emit, call, plan_from_forms(form, True))
        return dispatcher.through_autograd(aten.alias.default, (leaf,), {}, finish)

    args, kwargs = map_leaves((args, kwargs), fix)
    return native(*args, **kwargs)
