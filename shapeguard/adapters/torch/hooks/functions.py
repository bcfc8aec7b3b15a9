"""The function mode: catches the calls that never reach torch's dispatcher as they were made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shapeguard import _C
from shapeguard.adapters.torch import private, private_python, runtime
from shapeguard.adapters.torch.hooks import higher_order, plain_ints
from shapeguard.adapters.torch.hooks.literals import tensor_from_data
from shapeguard.adapters.torch.hooks.subscripts import index_tensor
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.rules.indexing import unknown_scalar
from shapeguard.adapters.torch.rules.table import unknowns
from shapeguard.adapters.torch.scalars import TORCH_SCALARS, lift, lower
from shapeguard.adapters.torch.trace import Trace
from shapeguard.errors import DataDependentError
from shapeguard.graph.graph import map_leaves
from shapeguard.graph.recorder import unsupported
from shapeguard.ops.broadcasting import broadcast_shapes
from shapeguard.ops.sizes import ShapeMismatch

_Tensor: Any = torch.Tensor
_NEEDS_NO_CONVERSION = frozenset(
    (Proxy, int, float, bool, str, type(None), slice, torch.dtype, *TORCH_SCALARS)
)
_TORCHS_OWN_SCALARS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class FunctionMode(TorchFunctionMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: Sequence[type],
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        trace = self._trace
        trace.autocast = private.is_autocast_on()
        if not _NEEDS_NO_CONVERSION.issuperset(map(type, args)):
            args = self._adopted(args)
        if kwargs:
            kwargs = dict(zip(kwargs, self._adopted(tuple(kwargs.values())), strict=True))
        else:
            kwargs = {}
        if func in private_python.FACTORIES and kwargs.get("device") is None:
            trace.uses_default_device = True
        if private.is_higher_order(func):
            return higher_order.call(trace, func, *args, **kwargs)
        handler = _HANDLERS.get(func)
        result = NotImplemented if handler is None else handler(trace, func, *args, **kwargs)
        if result is NotImplemented:
            symbols = unknowns.count
            try:
                result = (trace.followed(func) if type(func) is FunctionType else func)(
                    *args, **kwargs
                )
            except DataDependentError:
                if unknowns.count == symbols:
                    raise
                what = (
                    f"{func.__name__} cannot be traced: torch branches on a tensor's values in it"
                )
                raise unsupported(what) from None
        if type(result) in _TORCHS_OWN_SCALARS:
            return lift(lower(result))
        if kwargs and kwargs.get("requires_grad") is True and type(result) is Proxy:
            private.TensorBase.requires_grad_(result)
            trace.record(runtime.require_grad, (result.node, True))
        return result

    def _adopted(self, value: Any) -> Any:
        """With a proxy for each real tensor, and torch's symbolic scalars for ours."""
        kind = type(value)
        if kind is tuple or kind is list:
            return kind([x if type(x) in _NEEDS_NO_CONVERSION else self._adopted(x) for x in value])
        if isinstance(value, torch.Tensor) and not private.is_batched(value):
            return self._trace.adopt(value)
        return lift(value)


def _compare(trace: Trace, func: Callable[..., object], *args: object, **kwargs: object) -> object:
    """`equal` and `allclose` give a symbolic bool, which the dispatcher could not return."""
    if func.__name__ == "allclose":
        tensors = (each for each in (*args, *kwargs.values()) if isinstance(each, torch.Tensor))
        try:
            broadcast_shapes(*(trace.adopt(each).form.shape for each in tensors))
        except ShapeMismatch as error:
            raise RuntimeError(f"allclose: {error}") from None
    if "input" in kwargs:  # the operator calls it `self`
        args = (kwargs.pop("input"), *args)
    answer = unknown_scalar(torch.bool)
    args, kwargs = map_leaves((args, kwargs), trace.argument)
    trace.bind(answer, trace.record(getattr(aten, func.__name__).default, args, answer, kwargs))
    return lift(answer)


def _einsum(
    trace: Trace, func: Callable[..., object], equation: object, *operands: object
) -> object:
    """opt_einsum would specialise every size. Its order for the hints serves only a compiler."""
    tensors, planner = proxies_in(operands), torch.backends.opt_einsum
    if type(equation) is not str or len(tensors) < 3 or not planner.enabled:
        return NotImplemented
    shapes = [tuple(_C.hint(size) or 1 for size in x.form.shape) for x in tensors]
    try:
        pairs, _ = planner.get_opt_einsum().contract_path(
            equation, *shapes, shapes=True, optimize=planner.strategy
        )
    except ValueError:
        return aten.einsum.default(equation, tensors)
    with trace.recording_as("planned", aten.einsum.default):
        return aten.einsum.default(equation, tensors, path=[at for pair in pairs for at in pair])


def _backward(trace: Trace, func: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    if "gradient" in kwargs:
        kwargs["grad_tensors"] = kwargs.pop("gradient")
    trace.gradients.backward(*args, **kwargs)


def _grad(trace: Trace, func: Callable[..., object], *args: object, **kwargs: object) -> object:
    return trace.gradients.grad(*args, **kwargs)


def _get_data(trace: Trace, func: Callable[..., object], tensor: torch.Tensor) -> object:
    """Unlike `detach`, it hides writes from autograd's version check."""
    if type(tensor) is not Proxy:
        return NotImplemented
    node = trace.record(runtime.read_data, (tensor.node,), tensor.form)
    data = trace.proxy(node, tensor.form)
    data.memory = tensor.memory  # without marking it as shared: to autograd this is no view
    return data


def _set_data(trace: Trace, func: Callable[..., object], tensor: Proxy, data: Proxy) -> None:
    if tensor.form.dtype != data.form.dtype or tensor.shape != data.shape:
        raise unsupported("assigning `.data` of another shape or dtype cannot be traced")
    trace.record(runtime.write_data, (tensor.node, data.node))
    trace.change_form(tensor, data.form, tensor.node, data.memory)
    data.memory.writes += 1


def _read_history(trace: Trace, func: Callable[..., object], tensor: torch.Tensor) -> object:
    if type(tensor) is not Proxy:
        return NotImplemented
    if tensor.node not in trace.state.given:
        trace.depends_on_grad_mode = True
        if trace.gradients.may_be_overstated and tensor.requires_grad:
            raise unsupported("whether this tensor requires grad may depend on the path taken")
    elif func != _Tensor.requires_grad.__get__:
        trace.gradients.expect_leafness(tensor.node)
    return NotImplemented


def _split(
    trace: Trace, func: Callable[..., object], tensor: torch.Tensor, *args: object, **kwargs: object
) -> object:
    sizes = [each.tolist() if type(each) is Proxy else each for each in args]
    return func(tensor, *sizes, **kwargs)


def _overridden(name: str) -> Callable[..., object]:
    """A handler that calls the proxy's override. In `torch.Tensor.tolist(real)` the operand becomes
    a proxy only after Python has looked the method up."""

    def call(
        trace: Trace,
        func: Callable[..., object],
        tensor: torch.Tensor,
        *args: object,
        **kwargs: object,
    ) -> Any:
        member = vars(Proxy)[name]
        if type(tensor) is not Proxy:
            return NotImplemented
        if type(member) is property:
            return member.__set__(tensor, *args) if args else member.__get__(tensor)
        return member(tensor, *args, **kwargs)

    return call


def _overrides() -> dict[object, Callable[..., object]]:
    found: dict[object, Callable[..., object]] = {}
    for name, member in vars(Proxy).items():
        original: Any = getattr(_Tensor, name, None)
        if type(member) is property and name != "__class__":
            found[original.__get__] = found[original.__set__] = _overridden(name)
        elif callable(member) and original is not None and name != "register_hook":
            found[original] = _overridden(name)
    return found


def _register_hook(
    trace: Trace, func: Callable[..., object], tensor: Proxy, hook: object
) -> object:
    trace.gradients.note_hook(tensor)
    return NotImplemented


def _on_our_scalars(apply: Callable[..., object]) -> Callable[..., object]:
    return lambda trace, func, *args: lift(apply(*map_leaves(args, lower)))


def _sym_ite(cond: object, then: object, otherwise: object) -> object:
    if proxies_in([then, otherwise]):
        return then if cond else otherwise
    return _C.sym_ite(cond, then, otherwise)


def _require_grad(trace: Trace, func: Callable[..., object], tensor: Proxy, wanted: bool) -> None:
    trace.gradients.require(tensor, wanted)


_INTERCEPTED: dict[Callable[..., object], tuple[object, ...]] = {
    tensor_from_data: (torch.tensor, torch.as_tensor, torch.asarray, _Tensor.new_tensor),
    index_tensor: (_Tensor.__getitem__, _Tensor.__setitem__),
    _split: (torch.split, _Tensor.split),
    _einsum: (torch.einsum,),
    _compare: (torch.equal, torch.allclose, _Tensor.equal, _Tensor.allclose),
    _backward: (torch.autograd.backward, _Tensor.backward),
    _grad: (torch.autograd.grad,),
    _register_hook: (_Tensor.register_hook,),
    _get_data: (_Tensor.data.__get__,),
    _set_data: (_Tensor.data.__set__,),
    _require_grad: (_Tensor.requires_grad.__set__,),
    _read_history: (
        _Tensor.requires_grad.__get__,
        _Tensor.grad_fn.__get__,
        _Tensor.is_leaf.__get__,
    ),
    _on_our_scalars(_sym_ite): (torch.sym_ite,),
    _on_our_scalars(_C.sym_not): (torch.sym_not,),
    _on_our_scalars(_C.sym_sum): (torch.sym_sum,),
}
_HANDLERS = (
    _overrides()
    | plain_ints.HANDLERS
    | {function: handler for handler, functions in _INTERCEPTED.items() for function in functions}
)
