"""What a graph calls at run time besides torch's operators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NoReturn, TypeAlias, TypeGuard, TypeVar

import torch

from shapeguard.adapters.torch import private, products
from shapeguard.errors import RuntimeAssertError, UnsupportedError
from shapeguard.graph.graph import map_leaves
from shapeguard.ops import EVERY, Operation, describe, operation_for

aten = torch.ops.aten
T = TypeVar("T")
Function: TypeAlias = Callable[..., object]
Keywords: TypeAlias = Mapping[str, object]


class Wrapped:
    """An operator, called in a setting that differs from the graph's own."""

    def __init__(self, how: str, op: Function) -> None:
        self.how, self.op = how, op
        self.__name__ = f"{how}_{op.__name__}"
        self.differentiates = how in ("backward", "gradients")
        # A derivative's keyword for `autocast_state()`, as it was in the backward pass.
        self.autocast_keyword = f"autocast_of_{self.__name__}".replace(".", "_")
        self._run = WRAPPERS[how]

    def __call__(self, *args: object, **kwargs: Any) -> object:
        if not self.differentiates:
            return self._run(self.op, args, kwargs)
        autocasting = partial(_autocasting, kwargs.pop(self.autocast_keyword, ()))
        # FX has a class of its own for lists, into which our walks do not look.
        plain = [list(each) if isinstance(each, list) else each for each in args]
        return self._run(self.op, plain, kwargs, autocasting)

    def __repr__(self) -> str:
        return f"{self.how}({self.op})"


@operation_for.register(Wrapped)
def _describe_wrapped(wrapper: Wrapped) -> Operation:
    inner = operation_for(wrapper.op)
    if wrapper.how == "unless_idle":
        return Operation(wrapper.__name__, wrapper, aliases=(0,))
    if not wrapper.differentiates:
        return inner
    # Its arguments are not the operator's, and a gradient may pass through as it is.
    return Operation(
        wrapper.__name__,
        wrapper,
        writes=EVERY if inner.writes else (),
        aliases=EVERY,
        draws=inner.draws,
        reads_state=inner.reads_state,
    )


@cache
def wrapped(how: str, op: Function) -> Wrapped:
    return Wrapped(how, op)


def _with_grad(op: Function, args: Sequence[object], kwargs: Keywords) -> object:
    with torch.enable_grad():
        return op(*args, **kwargs)


def _without_grad(op: Function, args: Sequence[object], kwargs: Keywords) -> object:
    with torch.no_grad():
        return op(*args, **kwargs)


def _without_autocast(op: Function, args: Sequence[object], kwargs: Keywords) -> object:
    if not torch.compiler.is_dynamo_compiling():
        with private.no_autocast():
            return op(*args, **kwargs)
    # Dynamo, which meets this in the result of `to_fx`, follows only the public switch.
    for device in filter(torch.is_autocast_enabled, private.AUTOCAST_DEVICES):
        with torch.autocast(device, enabled=False):
            return _without_autocast(op, args, kwargs)
    return op(*args, **kwargs)


def _autocasting(state: Sequence[tuple[str, torch.dtype]], run: Callable[[], T]) -> T:
    if not state:
        return run()
    with torch.autocast(*state[0]):
        return _autocasting(state[1:], run)


def is_differentiable(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and (
        value.dtype.is_floating_point or value.dtype.is_complex
    )


def _backward(
    op: Callable[..., object],
    args: Sequence[Any],
    kwargs: Mapping[str, object],
    autocasting: products.Autocasting,
) -> tuple[torch.Tensor, ...]:
    """Run `op` again and differentiate it. The first argument holds its results' gradients."""
    inputs: list[torch.Tensor] = []
    histories = [each.requires_grad for each in args[0] if each is not None]

    def as_input(value: object) -> object:
        if is_differentiable(value):
            histories.append(value.requires_grad)
            value = value.view_as(value) if value.requires_grad else value.detach().requires_grad_()
            inputs.append(value)
        return value

    keeps_history = torch.is_grad_enabled()
    with torch.enable_grad():
        made = op(*map_leaves(args[1:], as_input), **kwargs)
    results = filter(is_differentiable, made if isinstance(made, (list, tuple)) else [made])
    given = zip(results, args[0], strict=True)
    pairs = [(x, grad) for x, grad in given if grad is not None and x.requires_grad]
    has_history = keeps_history and any(histories)
    differentiate = partial(torch.autograd.grad, create_graph=has_history, allow_unused=True)
    found: Sequence[torch.Tensor | None] = [None] * len(inputs)
    if pairs:
        outputs, grads = zip(*pairs, strict=True)
        found = autocasting(partial(differentiate, outputs, inputs, grads))
    # Before torch 2.10, the zeros of `materialize_grads` always require grad.
    return tuple(
        torch.zeros_like(x, requires_grad=has_history) if grad is None else grad
        for x, grad in zip(inputs, found, strict=True)
    )


def _planned(op: Function, args: Sequence[Any], kwargs: Keywords) -> object:
    """`einsum`, in the order that eager picks for these sizes."""
    return torch.einsum(*args) if private.is_real(args[1][0]) else op(*args, **kwargs)


def _unless_idle(op: Function, args: Sequence[Any], kwargs: Keywords) -> object:
    """The derivative of a broadcast or of a slice. Eager takes none where the shape stays."""
    x, sizes = args[:2]
    if not private.is_real(x):
        return op(*args, **kwargs)
    is_sum = op is aten.sum.dim_IntList
    is_idle = all(x.size(axis) == 1 for axis in sizes) if is_sum else list(x.shape) == list(sizes)
    return x if is_idle else op(*args, **kwargs)


def _if_fused(op: Function, args: Sequence[Any], kwargs: Keywords) -> object:
    """The CPU's fused attention or its derivative, or what eager runs for rows that have gaps."""
    at = op is not aten._scaled_dot_product_flash_attention_for_cpu.default
    inputs = args[at : at + 3]
    if not private.is_real(args[0]):
        return op(*args[:at], *[each.contiguous() for each in inputs], *args[at + 3 :], **kwargs)
    if all(each.stride(-1) == 1 for each in inputs):
        return op(*args, **kwargs)
    # The dispatcher leaves out the trailing arguments that have their defaults.
    options = dict(zip(("dropout_p", "is_causal"), args[6 if at else 3 :], strict=False))
    options |= {**kwargs, "enable_gqa": inputs[0].size(1) != inputs[1].size(1)}
    whole = aten.scaled_dot_product_attention.default
    if at:
        return wrapped("backward", whole)(args[:1], *inputs, **options)
    return whole(*inputs, **options), inputs[0].new_empty(inputs[0].shape[:-1])


WRAPPERS: dict[str, Callable[..., object]] = {
    "if_fused": _if_fused,
    "planned": _planned,
    "unless_idle": _unless_idle,
    "with_grad": _with_grad,
    "without_grad": _without_grad,
    "without_autocast": _without_autocast,
    "backward": _backward,
    "gradients": products.gradients,
}


class _Feed(torch.autograd.Function):
    """Hands finished gradients to autograd, which runs the hooks and sums into `.grad`."""

    @staticmethod
    def forward(ctx: Any, gradients: list[torch.Tensor], *leaves: torch.Tensor) -> torch.Tensor:
        ctx.gradients = gradients
        return torch.empty(())

    @staticmethod
    def backward(ctx: Any, *unused: object) -> tuple[torch.Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return None, *gradients


def accumulate_gradients(
    leaves: Sequence[torch.Tensor], gradients: Sequence[torch.Tensor], owned: Sequence[bool]
) -> None:
    """An owned gradient shares its memory with nothing, so autograd may keep it without a copy."""
    given = [each.detach() if own else each for each, own in zip(gradients, owned, strict=True)]
    with torch.enable_grad():
        root = _Feed.apply(given, *leaves)  # type: ignore[no-untyped-call]
    del given
    torch.autograd.backward(root, create_graph=any(each.requires_grad for each in gradients))


class _Underivable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, result: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.function_name = name
        return result.detach()

    @staticmethod
    def backward(ctx: Any, *unused: object) -> NoReturn:
        raise UnsupportedError(
            f"the traced graph holds the forward of {ctx.function_name} but not its backward. "
            "Trace the whole training step to differentiate through it."
        )


def underivable(name: str, result: torch.Tensor, *inputs: torch.Tensor) -> object:
    """`result`, with a derivative that refuses, in place of one that would be wrong."""
    return _Underivable.apply(name, result, *inputs)  # type: ignore[no-untyped-call]


def read_grad(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor.grad


def write_grad(tensor: torch.Tensor, gradient: torch.Tensor | None) -> None:
    tensor.grad = gradient


def read_data(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.data


def write_data(tensor: torch.Tensor, data: torch.Tensor) -> None:
    tensor.data = data


def require_grad(tensor: torch.Tensor, wanted: bool) -> None:
    tensor.requires_grad_(wanted)


def laid_out_like(tensor: torch.Tensor, model: torch.Tensor) -> torch.Tensor:
    # A tracer's tensor, which is of a subclass, may not know its strides.
    if type(tensor) is torch.Tensor and tensor.stride() == model.stride():
        return tensor
    return torch.empty_like(model, dtype=tensor.dtype).copy_(tensor)


def to_list(tensor: torch.Tensor) -> object:
    return tensor.flatten().tolist()


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise RuntimeAssertError(f"runtime assert failed: {what} than it was when traced")


def expect_stride(tensor: torch.Tensor, axis: int, stride: int) -> None:
    _expect(tensor.stride(axis) == stride, "a stride that the program reads is other")


def expect_layout(tensor: torch.Tensor, strides: Sequence[int], offset: int | None) -> None:
    axes = zip(tensor.shape, tensor.stride(), strides, strict=True)
    alike = all(size == 1 or actual == stride for size, actual, stride in axes)
    placed = offset is None or tensor.storage_offset() == offset
    _expect(not tensor.numel() or (alike and placed), "a tensor is laid out otherwise")


def expect_contiguity(
    tensor: torch.Tensor, memory_format: torch.memory_format, answer: bool
) -> None:
    actual = tensor.is_contiguous(memory_format=memory_format)
    _expect(actual == answer, "the answer of is_contiguous() is other")


def expect_aliasing(source: torch.Tensor, result: torch.Tensor, is_view: bool) -> None:
    holds = not source.numel() or private.share_memory(source, result) == is_view
    _expect(holds, "whether a reshaped tensor that is written to is a copy is other")


def expect_identity(source: torch.Tensor, result: torch.Tensor, is_same: bool) -> None:
    _expect((source is result) == is_same, "whether a call gives its argument back is other")


def autocast_state() -> tuple[tuple[str, torch.dtype], ...]:
    devices = filter(torch.is_autocast_enabled, private.AUTOCAST_DEVICES)
    return tuple((device, torch.get_autocast_dtype(device)) for device in devices)


def current_device_index() -> int:
    return torch.accelerator.current_device_index()


def default_generator(device: torch.device) -> torch.Generator:
    if device.type == "cpu":
        return torch.default_generator
    module = torch.get_device_module(device)
    if not hasattr(module, "default_generators"):
        raise UnsupportedError(f"the random generator of {device} cannot be followed")
    module.init()
    generator: torch.Generator = module.default_generators[device.index]
    return generator


def device_drawing_from(generator: torch.Generator) -> torch.device | None:
    """The device whose default generator it is, if any."""
    if generator is torch.default_generator:
        return torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator()
    module = accelerator and torch.get_device_module(accelerator)
    for index, each in enumerate(getattr(module, "default_generators", ())):
        if accelerator is not None and each is generator:
            return torch.device(accelerator.type, index)
    return None


def seed_generator(device: torch.device, seed: int) -> None:
    default_generator(device).manual_seed(seed)


def read_random_state(device: torch.device) -> torch.Tensor:
    return default_generator(device).get_state()


@cache
def random_state_size(device: torch.device) -> int:
    return len(read_random_state(device))


def write_random_state(device: torch.device, state: torch.Tensor) -> None:
    default_generator(device).set_state(state)


_describe = partial(describe, saved_in="torch.", library="torch")
_describe(torch.Size, torch.tensor, to_list)
_describe(expect_stride, expect_layout, expect_contiguity, expect_aliasing, expect_identity)
_describe(torch.random.manual_seed, torch.set_rng_state, draws=True, writes_state=True)
_describe(seed_generator, write_random_state, draws=True, writes_state=True)
describe(
    torch.cuda.manual_seed,
    torch.cuda.manual_seed_all,
    saved_in="torch.cuda.",
    library="torch",
    draws=True,
    writes_state=True,
)
_describe(default_generator, draws=True)
_describe(read_random_state, current_device_index, reads_state=True)
_describe(torch.get_rng_state, torch.get_default_dtype, autocast_state, reads_state=True)
_describe(torch.is_grad_enabled, torch.is_inference_mode_enabled, reads_state=True)
_describe(private.is_autocast_on, reads_state=True)
_describe(read_data, laid_out_like, aliases=(0,))
_describe(underivable, aliases=(1,))
_describe(require_grad, write_data, writes=(0,))
# A tensor's gradient counts as a part of it. Accumulating also runs the user's hooks.
_describe(read_grad, aliases=(0,), reads_state=True)
_describe(write_grad, accumulate_gradients, writes=(0,), writes_state=True)
