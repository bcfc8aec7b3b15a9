"""Every private name of torch that the front end uses, apart from the names of operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch._library import simple_registry
from torch.utils._python_dispatch import TorchDispatchMode

from shapeguard.marks import Mark

if TYPE_CHECKING:
    from shapeguard.adapters.torch.scalars import SymNode

T = TypeVar("T")
TensorT = TypeVar("TensorT", bound=torch.Tensor)

_torch: Any = torch._C
_Key = _torch.DispatchKey

Overload: TypeAlias = torch._ops.OpOverload
HigherOrderOperator: Any = torch._ops.HigherOrderOperator
TensorBase: Any = _torch.TensorBase
FunctionBase: Any = _torch._FunctionBase
# The C++ files that ask about sizes only to find out whether a tensor is contiguous.
CONTIGUITY_SOURCES = ("Contiguity.h", "SymbolicShapeMeta.cpp", "MemoryFormat.h", "TensorImpl.h")
# The one that asks whether each broadcast axis has a size other than 1, and then sums those.
SUMMING_SOURCE = "ExpandUtils.h"
# A dict on a tensor, or None until it has had a hook.
GRADIENT_HOOKS = "_backward_hooks"
bindings: Any = _torch._VariableFunctions
layer_bindings: Any = _torch._nn

assert_scalar: Any = torch.ops.aten._assert_scalar.default
sym_sqrt: Any = vars(torch)["_sym_sqrt"]
pad_packed: Any = bindings._pad_packed_sequence
pad_packed_operator: Any = torch.ops.aten._pad_packed_sequence.default
below_autograd: Any = _torch._AutoDispatchBelowADInplaceOrView
AUTOCAST_DEVICES: list[str] = _torch._autocast_supported_devices()
is_transformed: Callable[[torch.Tensor], bool] = _torch._functorch.is_functorch_wrapped_tensor
is_batched: Callable[[torch.Tensor], bool] = _torch._functorch.is_batchedtensor
# Under `vmap`, torch lets no tensor begin to require grad.
outside_transforms: Any = temporarily_clear_interpreter_stack
is_under_transform: Callable[[], bool] = _torch._are_functorch_transforms_active
is_grad_enabled: Callable[[], bool] = _torch.is_grad_enabled
set_grad_enabled: Callable[[bool], None] = _torch._set_grad_enabled
no_autocast: Any = _torch._DisableAutocast
no_function_modes: Any = _torch.DisableTorchFunction
no_torch_function: Any = _torch._disabled_torch_function_impl

_force_keys = _torch._ForceDispatchKeyGuard
_push_mode, _pop_mode = _torch._push_on_torch_dispatch_stack, _torch._pop_torch_dispatch_stack


def is_higher_order(value: object) -> bool:
    """Avoids `isinstance`, which for this abstract class would ask each of its subclasses."""
    return HigherOrderOperator in type(value).__mro__


def is_autocast_on() -> bool:
    """For any device."""
    return _torch._is_any_autocast_enabled() or any(
        map(torch.is_autocast_enabled, _DEVICES_ASKED_SINGLY)
    )


@contextmanager
def autocast_on(devices: Sequence[str]) -> Iterator[None]:
    """Turn on autocast's flag alone, which works even if the machine has no such device."""
    with _torch._PreserveDispatchKeyGuard():
        for device in devices:
            torch.set_autocast_enabled(device, True)
        yield


def _is_missed_by_any_autocast(device: str) -> bool:
    with _torch._DisableAutocast(), autocast_on([device]):
        return not _torch._is_any_autocast_enabled()


_DEVICES_ASKED_SINGLY = list(filter(_is_missed_by_any_autocast, AUTOCAST_DEVICES))


def excluded_keys() -> int:
    """The dispatch keys that this thread skips, as bits. In a new thread they are autocast's."""
    return int(_torch._dispatch_tls_local_exclude_set().raw_repr())


def excludes_autocast() -> bool:
    return "Autocast" in repr(_torch._dispatch_tls_local_exclude_set())


def autocast_key(device_type: str) -> str:
    return f"Autocast{_torch._dispatch_key_for_device(device_type)}"


class ThreadMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    @contextmanager
    def pushed(self) -> Iterator[None]:
        """Used in place of `with self`, which sets process-wide flags that other threads see."""
        _push_mode(self)
        try:
            yield
        finally:
            _pop_mode(None)


class DispatchMode(ThreadMode):  # type: ignore[no-untyped-call]
    """A mode that sees each operator before autograd does, and before it is decomposed.

    Autograd's keys are switched off, and with them the decompositions that are registered there.
    The mode hands an operator back to autograd with `reenter`.
    """

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self.pushed():
            with _torch._DisableAutocast():
                self._included = _torch._dispatch_tls_local_include_set()
                self._with_autograd = _torch._dispatch_tls_local_exclude_set()
                with below_autograd():
                    self._without_autograd = _torch._dispatch_tls_local_exclude_set()
            with below_autograd():
                yield

    def reenter(
        self,
        call: Callable[..., T],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        *,
        autograd: bool = False,
    ) -> T:
        """From inside the mode, make a call whose operators come back to it."""
        _push_mode(self)
        try:
            excluded = self._with_autograd if autograd else self._without_autograd
            with _force_keys(self._included, excluded):
                return call(*args, **kwargs)
        finally:
            _pop_mode(None)

    def reenter_with_autocast(
        self, call: Callable[..., T], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> T:
        _push_mode(self)
        try:
            with _torch._RestorePythonTLSSnapshot():
                return call(*args, **kwargs)
        finally:
            _pop_mode(None)


@contextmanager
def eager() -> Iterator[None]:
    """Run real operators, whatever modes are installed."""
    with _torch._DisableTorchDispatch(), _torch.DisableTorchFunction():
        yield


def schema_of(op: Overload) -> torch.FunctionSchema:
    return op._schema


def fastest_call(op: Overload) -> Callable[..., object]:
    call: Callable[..., object] = op._op
    return call


def has_kernel(op: Overload, *keys: str) -> bool:
    name = op._name
    return _torch._dispatch_has_kernel(name) and any(
        _torch._dispatch_has_kernel_for_dispatch_key(name, getattr(_Key, key, key)) for key in keys
    )


def has_python_autocast(op: Overload) -> bool:
    return _Key.AutocastCPU in op.py_kernels


def native_decomposition(op: Overload) -> Callable[..., object]:
    return lambda *args, **kwargs: op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)


def python_decomposition(op: Overload) -> Callable[..., object] | None:
    found: Callable[..., Any] | None = op.py_kernels.get(_Key.CompositeImplicitAutograd)
    return found or op.py_kernels.get(_Key.Meta)


def python_meta_kernel(op: Overload) -> Callable[..., object] | None:
    found: Callable[..., Any] | None = op.py_kernels.get(_Key.Meta)
    return found


def fake_kernel(op: Overload) -> Callable[..., object] | None:
    """What `torch.library.register_fake` registered."""
    found: Callable[..., Any] | None = simple_registry.singleton.find(op._name).fake_impl.kernel
    return found


def python_dispatcher() -> AbstractContextManager[object]:
    enabled: AbstractContextManager[object] = _torch._EnablePythonDispatcher()
    return enabled


def is_symbolic_size_error(error: Exception) -> bool:
    """Whether a C++ kernel failed only because it wanted plain ints."""
    text = str(error)
    return any(
        part in text
        for part in ("symbolic sizes/strides", "only concrete", "NYI Sym", "not allocated yet")
    )


def is_missing_kernel_error(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) or "no fake impl registered" in str(error)


PARAMETER_FLAG = "_is_param"


def flag_as_parameter(tensor: torch.Tensor) -> None:
    """Make `isinstance(tensor, nn.Parameter)` hold."""
    setattr(tensor, PARAMETER_FLAG, True)


def dynamo_marks(tensor: torch.Tensor) -> dict[int, Mark]:
    """What `torch._dynamo.mark_dynamic` and its kin left on a tensor."""
    held = vars(tensor)
    if not held:
        return {}
    marks = dict.fromkeys(held.get("_dynamo_static_indices", ()), Mark("static"))
    marks |= dict.fromkeys(held.get("_dynamo_weak_dynamic_indices", ()), Mark("maybe_dynamic"))
    bounds = {each.dim: (each.min, each.max) for each in held.get("_dynamo_dynamic_range", ())}
    for axis in held.get("_dynamo_dynamic_indices", ()):
        low, high = bounds.get(axis, (None, None))
        marks[axis] = Mark("dynamic", low, high)
    for name in ("_dynamo_unbacked_indices", "_dynamo_strict_unbacked_indices"):
        for axis in held.get(name, ()):
            low, high = held.get("_dynamo_unbacked_bounds", {}).get(axis, (None, None))
            marks[axis] = Mark(
                "unbacked",
                min=low,
                max=high,
                hint_override=held.get("_dynamo_hint_overrides", {}).get(axis),
                shape_id=held.get("_dynamo_shape_ids", {}).get(axis),
            )
    rank = tensor.dim()
    for axis in marks:
        if not -rank <= axis < rank:
            raise IndexError(f"dim {axis} is marked on a tensor of rank {rank}")
    return {axis % rank: mark for axis, mark in marks.items()}


def inner_tensors(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The tensors that a wrapper subclass holds."""
    names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else ()
    return [held for name in names if isinstance(held := getattr(tensor, name), torch.Tensor)]


class _ShapeEnvStandIn:
    """Stands in for torch's ShapeEnv, with the methods that torch's Python helpers call."""

    def evaluate_sym_node(
        self, node: SymNode, size_oblivious: bool = False, fallback_value: bool | None = None
    ) -> bool:
        return node.decide_or(fallback_value)

    def _maybe_evaluate_static(self, node: SymNode) -> bool | None:
        return node.proved()

    def _constrain_range(self, node: SymNode, low: object, high: object) -> None:
        node.constrain(low, high)

    def _constrain_range_for_size(self, node: SymNode, low: object, high: object) -> None:
        node.constrain(0 if low is None else low, high)

    def guarding_hint_or_throw(self, node: SymNode) -> int:
        return node.int_()

    def optimization_hint(self, node: SymNode, fallback: int | None = None) -> int:
        return node.int_()


class SymNodeBase:
    """The private attributes that torch's Python helpers read on a symbolic node."""

    __slots__ = ()
    shape_env = _ShapeEnvStandIn()
    # Given a hint, torch would decide conditions by it without asking, so without a guard.
    _hint = None

    def _graph_repr(self) -> str:
        return str(self)


def has_saved_tensor_hooks() -> bool:
    return _torch._autograd._top_saved_tensors_default_hooks(True) is not None


def version_of(tensor: torch.Tensor) -> int:
    """How often autograd has seen it written to."""
    return TensorBase._version.__get__(tensor)  # type: ignore[no-any-return]


def share_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(_torch._is_alias_of(a, b))


def bare_apply(function: type) -> Callable[..., Any]:
    """An autograd.Function's `apply`, without the Python layers around it."""
    apply: Callable[..., Any] = FunctionBase.__dict__["apply"].__get__(None, function)
    return apply


def is_real(tensor: torch.Tensor) -> bool:
    """False for a compiler's tensor, which may not know its strides or whether a size is 1."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and not torch.compiler.is_dynamo_compiling()


def take_metadata(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """Give `tensor` the sizes, strides and dtype of `other`."""
    with eager():
        TensorBase.data.__set__(tensor, other)


def is_dispatched(op: Overload) -> bool:
    """False for TorchScript's built-ins, such as `aten::save`, which no trace can meet."""
    return bool(_torch._dispatch_has_kernel(op._name))


def find_operator(name: str) -> Overload | None:
    """The operator `namespace.name.overload`, if there is one."""
    parts = name.split(".")
    if len(parts) != 3 or not all(part.isascii() and part.isidentifier() for part in parts):
        return None
    overload = "" if parts[2] == "default" else f".{parts[2]}"
    if overload.startswith(".__"):
        return None
    if not _torch._dispatch_has_kernel(f"{parts[0]}::{parts[1]}{overload}"):
        return None
    found: Overload = attrgetter(name)(torch.ops)
    return found


_template_devices = {"cpu", "cuda", "meta"}
stop_copying_templates = _template_devices.clear


def tensor_maker(wrapper: type[TensorT], *layout: Any, **options: Any) -> Callable[[], TensorT]:
    """Makes wrappers with these sizes, strides and offset. Call it below autograd, so that each
    gets a version counter of its own."""
    tensor: Any = torch.Tensor
    make = partial(tensor._make_wrapper_subclass, wrapper, *layout, storage_size=0, **options)
    if options["device"].type not in _template_devices:
        return make
    # Copying a plain tensor that has the symbolic sizes is ten times as fast.
    with eager(), _torch._InferenceMode(False):  # in C, so Ctrl-C cannot skip its exit
        template = torch.empty(0, **options)
        if template.is_meta:  # its kernel takes symbolic sizes, and checks nothing
            template = template.as_strided(*layout).data
        else:
            template.data = make()
    return partial(tensor._make_subclass, wrapper, template)


def is_size_buffer(attribute: str) -> bool:
    """torch's C++ keeps a subclass's sizes and strides in such attributes."""
    return attribute.startswith("_") and attribute.endswith(("_capsule", "_capsule_len"))
