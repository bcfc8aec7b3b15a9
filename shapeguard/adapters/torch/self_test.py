"""What the front end assumes of torch's internals, tested by behaviour when it is first loaded.

Only an assumption whose failure could pass unnoticed needs a test. If one fails, the front end
takes a slower path where there is one, and otherwise refuses this version of torch.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend
from torch.overrides import TorchFunctionMode

from shapeguard import _C
from shapeguard.adapters.torch import private, private_python, runtime
from shapeguard.adapters.torch.dispatch.composites import COMPOSITES, KNOWN_ATTENTION_DEVICES
from shapeguard.adapters.torch.hooks import replacements
from shapeguard.adapters.torch.operators import Operator, aten
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import lift, lower
from shapeguard.errors import UnsupportedError
from shapeguard.inputs import Size, member_of


class Assumption(NamedTuple):
    holds: Callable[[], object]
    take_slow_path: Callable[[], object] | None


ASSUMPTIONS: dict[str, Assumption] = {}


def _assumption(
    feature: str, otherwise: Callable[[], object] | None = None
) -> Callable[[Callable[[], object]], Callable[[], object]]:
    def register(holds: Callable[[], object]) -> Callable[[], object]:
        ASSUMPTIONS[feature] = Assumption(holds, otherwise)
        return holds

    return register


def run_self_test() -> None:
    failed: list[str] = []

    def test_all() -> None:
        for feature, (holds, take_slow_path) in ASSUMPTIONS.items():
            with suppress(Exception):
                if holds():
                    continue
            if take_slow_path is None:
                failed.append(feature)
            else:
                take_slow_path()

    # torch's modes are per thread, so a new thread neither sees nor changes the user's.
    thread = threading.Thread(target=test_all)
    thread.start()
    thread.join()
    if failed:
        raise UnsupportedError(
            f"torch {torch.__version__} cannot be traced by this shapeguard, because it differs "
            f"from the supported versions in {'; '.join(failed)}"
        )


def _ones(*sizes: int, requires_grad: bool = False) -> torch.Tensor:
    return torch.ones(sizes, dtype=torch.float32, device="cpu", requires_grad=requires_grad)


class _Operators(private.DispatchMode):
    """Notes each operator, and gives its first operand in place of running it."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen: list[private.Overload] = []

    def __torch_dispatch__(
        self,
        op: private.Overload,
        types: object,
        args: Sequence[torch.Tensor] = (),
        kwargs: object = None,
    ) -> torch.Tensor:
        self.seen.append(op)
        return args[0].detach()


class _FirstOperator(_Operators):  # type: ignore[no-untyped-call]
    def __torch_dispatch__(
        self, op: private.Overload, types: object, args: object = (), kwargs: object = None
    ) -> torch.Tensor:
        self.seen.append(op)
        raise NotImplementedError


class _Functions(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[object] = []

    def __torch_function__(
        self, func: object, types: object, args: object = (), kwargs: object = None
    ) -> None:
        self.seen.append(func)


@_assumption("meeting operators whole, before autograd")
def _meets_operators() -> bool:
    x, mode = _ones(2, 2, requires_grad=True), _Operators()
    with mode.installed():
        result = torch.nn.functional.linear(x, x)
    return mode.seen == [aten.linear.default] and result.grad_fn is None


@_assumption("handing an operator back to autograd")
def _reenters() -> bool:
    x, mode = _ones(2, requires_grad=True), _Operators()
    with mode.installed():
        pass
    plain, derived = (mode.reenter(torch.neg, (x,), {}, autograd=each) for each in (False, True))
    has_history = plain.grad_fn is None and derived.grad_fn is not None
    return has_history and mode.seen == [aten.neg.default] * 2


@_assumption("running an operator past the modes")
def _runs_eagerly() -> bool:
    x, operators, functions = _ones(2), _Operators(), _Functions()
    with operators.installed(), functions, private.eager():
        torch.neg(x)
    return not (operators.seen or functions.seen)


@_assumption("reporting calls that bypass the dispatcher")
def _meets_functions() -> bool:
    x: Any = _ones(2, requires_grad=True)
    tensor: Any = torch.Tensor
    with _Functions() as mode:
        x.data, x.requires_grad, x.grad = x.data, x.requires_grad, x.grad_fn
        x[0] = x.tolist()
        x.backward()
        torch.autograd.grad(x, x)
        torch.tensor([1])
    return set(mode.seen) >= {
        *(tensor.data.__get__, tensor.data.__set__, tensor.grad_fn.__get__, tensor.grad.__set__),
        *(tensor.requires_grad.__get__, tensor.requires_grad.__set__, tensor.__setitem__),
        *(tensor.tolist, tensor.backward, torch.autograd.grad, torch.tensor),
    }


@_assumption("describing what operators write, share and draw")
def _describes_operators() -> bool:
    add, view = Operator(aten.add_.Tensor), Operator(aten.t.default)
    return (
        add.written == [(0, "self")]
        and Operator(aten.add.out).outs == ["out"]
        and (view.is_view, add.is_view) == (True, False)
        and (Operator(aten.linear.default).is_composite, add.is_composite) == (True, False)
        and Operator(aten.rand.default).draws
        and Operator(aten.t_.default).changes_layout
    )


@_assumption("telling whether autocast is on")
def _sees_autocast() -> bool:
    for device in private.AUTOCAST_DEVICES:
        with private.autocast_on([device]):
            if not private.is_autocast_on() or device not in dict(runtime.autocast_state()):
                return False
    with private.autocast_on(private.AUTOCAST_DEVICES):
        if private.excludes_autocast():  # for a device that is not listed
            return False
    return not private.is_autocast_on()


@_assumption("the place of autocast among the dispatcher's steps")
def _meets_casts() -> bool:
    x, mode, product = _ones(2, 2), _Operators(), Operator(aten.mm.default)
    with private.autocast_on(["cpu"]), mode.installed():
        torch.mm(x, x)
        with private.no_autocast():
            torch.mm(x, x)
    is_cast_first = mode.seen == [aten.to.dtype] * 2 + [product.op] * 2
    return is_cast_first and product.is_autocast("cpu") and product.is_autocast("cuda")


def _forget_modes() -> None:
    _C.set_torch_modes(bool, bool, bool, bool, None)  # no check calls these


@_assumption("reading the modes from C", otherwise=_forget_modes)
def _reads_modes() -> bool:
    getters = (
        *(torch.is_grad_enabled, torch.is_inference_mode_enabled),
        *(private.is_autocast_on, torch.get_default_dtype),
    )
    _C.set_torch_modes(*getters, torch.float32, private.excluded_keys())
    modes: list[Any] = [torch.enable_grad(), torch.no_grad(), torch.inference_mode()]
    for mode in modes + [private.autocast_on([each]) for each in private.AUTOCAST_DEVICES]:
        with mode:
            if any(_C.read_torch_mode(each) not in (None, each()) for each in getters):
                return False
    return True


def _symbolic_tensors(count: int) -> tuple[Size, list[Proxy]]:
    size = _C.ShapeEnv().create_symbol(5)
    with private.below_autograd():
        layout = lift((size, 2, 3)), (6, 3, 1), 0
        make = private.tensor_maker(Proxy, *layout, dtype=torch.int8, device=torch.device("cpu"))
        return size, [make() for _ in range(count)]


def _has_rows(tensor: Proxy, size: Size) -> bool:
    """Whether torch's C++ reads `size` as the tensor's first size."""
    rows = lower(private.TensorBase.size(tensor)[0])
    return type(rows) is _C.SymInt and _C.key(rows) == _C.key(size)


# The inner one comes first, so that the outer one tests the slow path if that was taken.
@_assumption("tensors that have symbolic sizes")
@_assumption("copying a tensor that has symbolic sizes", otherwise=private.stop_copying_templates)
def _makes_proxies() -> bool:
    size, (first, second) = _symbolic_tensors(2)
    torch.autograd.graph.increment_version(first)
    is_apart = private.version_of(first) != private.version_of(second)
    return is_apart and _has_rows(first, size) and _has_rows(second, size)


@_assumption("changing a tensor's sizes in place")
def _takes_metadata() -> bool:
    (_, (tensor,)), (size, (other,)) = _symbolic_tensors(1), _symbolic_tensors(1)
    private.take_metadata(tensor, other)
    return _has_rows(tensor, size)


@_assumption("telling which tensors share memory")
def _sees_aliases() -> bool:
    x = _ones(2)
    return private.share_memory(x, x[1:]) and not private.share_memory(x, x.clone())


@_assumption("where a tensor keeps its hooks")
def _sees_gradient_hooks() -> bool:
    x = _ones(2, requires_grad=True)
    before = getattr(x, private.GRADIENT_HOOKS)
    x.register_hook(id)  # type: ignore[no-untyped-call]
    return not before and bool(getattr(x, private.GRADIENT_HOOKS))


@_assumption("how dropout draws", otherwise=lambda: COMPOSITES.pop("dropout.default", None))
def _draws_as_dropout() -> bool:
    x, drawn = _ones(2), []
    for dropout in (
        COMPOSITES["dropout.default"],
        private.native_decomposition(aten.dropout.default),
    ):
        with (mode := _Operators()).installed():
            dropout(x, 0.5, True)
        drawn.append([op for op in mode.seen if Operator(op).draws])
    return drawn[0] == drawn[1] != []


def _multiply_in_python() -> None:
    if (decomposition := private.python_decomposition(aten.matmul.default)) is not None:
        COMPOSITES["matmul.default"] = decomposition


@_assumption("multiplying a batch of symbolic sizes", otherwise=_multiply_in_python)
def _keeps_batch_sizes() -> bool:
    """C++ that reads a tensor's sizes as plain ints fixes them."""
    (_, (rows,)), weight = _symbolic_tensors(1), _ones(3, 3, requires_grad=True)
    with (mode := _FirstOperator()).installed(), suppress(NotImplementedError):
        private.native_decomposition(aten.matmul.default)(rows, weight)
    return mode.seen[0] is not aten.size.default


@_assumption("which kernel attention takes on the CPU", otherwise=KNOWN_ATTENTION_DEVICES.clear)
def _picks_attention_kernel() -> bool:
    x, bias, choose = _ones(1, 1, 2, 2), _ones(2, 2, requires_grad=True), aten._fused_sdp_choice
    chosen = [choose(x, x, x, *options) for options in ((), (None, 0.5), (bias,))]
    return chosen == [SDPBackend.FLASH_ATTENTION.value, *[SDPBackend.MATH.value] * 2]


@_assumption("how a custom autograd.Function is applied")
def _meets_custom_functions() -> bool:
    class Identity(torch.autograd.Function):
        @staticmethod
        def forward(ctx: object, x: torch.Tensor) -> torch.Tensor:
            return x.clone()

    subclass = type("Derived", (Identity,), {"forward": staticmethod(lambda ctx, x: -x)})
    x, apply = _ones(requires_grad=True), member_of(torch.autograd.Function, "apply")
    results = apply.__get__(None, subclass)(x), private.bare_apply(subclass)(x)
    is_derived = all(each.item() == -1 and "Derived" in each.grad_fn.name() for each in results)
    return is_derived and replacements.is_apply(Identity.apply)


@_assumption("the methods of a random generator")
def _meets_generators() -> bool:
    generator = torch.default_generator
    methods = generator.manual_seed, generator.get_state, generator.set_state
    return all(replacements.owner_of(each) is generator for each in methods)


@_assumption("where a module keeps its tensors")
def _sees_module_tables() -> bool:
    module, members = torch.nn.Module(), [torch.nn.Parameter(_ones()), _ones(), torch.nn.Module()]
    module.register_parameter("a", members[0])  # type: ignore[arg-type]
    module.register_buffer("b", members[1])  # type: ignore[arg-type]
    module.register_module("c", members[2])  # type: ignore[arg-type]
    held = [x for name in private_python.MODULE_TABLES for x in vars(module)[name].values()]
    return list(map(id, held)) == list(map(id, members))


def _follow_module_calls() -> None:
    vars(private_python)["plain_module_call"] = None


@_assumption("what calling a module does", otherwise=_follow_module_calls)
def _knows_module_hooks() -> bool:
    """Fails if a module's call reads anything new, such as another kind of hook."""
    read: set[str] = set()

    class Watched(torch.nn.Module):
        def __getattribute__(self, name: str) -> object:
            read.add(name)
            return super().__getattribute__(name)

    module, hooks = Watched(), private_python.FORWARD_HOOKS + private_python.BACKWARD_HOOKS
    module.forward = lambda: module
    read.clear()
    if any(private_python.GLOBAL_HOOK_SCOPE[f"_global{name}"] for name in hooks):
        return False  # the user's would be called with our module
    return module() is module and read == {"forward", *hooks, *private_python.MODULE_CALLS}
