"""The private names of torch's compiler stack that the conversions use."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib import import_module
from itertools import islice
from types import FrameType
from typing import Any, TypeAlias

import torch
import torch._dynamo
import torch._functorch.config
import torch.fx.experimental._config
from torch._dynamo.source import ConstantSource
from torch._guards import TracingContext, detect_fake_mode, tracing
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, GuardOnDataDependentSymNode, ShapeEnv
from torch.fx.experimental.symbolic_shapes import constrain_range as constrain_range
from torch.utils._pytree import tree_flatten
from torch.utils._sympy.functions import FloatPow

from shapeguard.ops.sizes import LONGEST_AXIS_BITS

_torch: Any = torch
_Patch: TypeAlias = Callable[..., AbstractContextManager[object]]
_Symbolic: TypeAlias = torch.SymInt | torch.SymFloat | torch.SymBool

cond: Any = _torch.ops.higher_order.cond
while_loop: Any = _torch.ops.higher_order.while_loop
read_number: Any = _torch.ops.aten._local_scalar_dense.default
assert_metadata: Any = _torch.ops.aten._assert_tensor_metadata.default
assert_tensor: Any = _torch.ops.aten._assert_async.msg
TENSOR_ASSERTS = (assert_tensor, _torch.ops.aten._assert_async.default)
_check: Any = _torch._check
flatten: Any = tree_flatten
_aten: Any = _torch.ops.aten
_WRAPPING = ("torch._inductor.exc", "torch._dynamo.exc")
# These ask whether a size is 1 only to spare a copy.
_ASKING_FOR_LAYOUT = (
    *(_aten.linear, _aten.matmul, _aten.einsum, _aten.copy_, _aten.copy),
    *(_aten.softmax, _aten.log_softmax, _aten.cross_entropy_loss),
)


def require(holds: bool | torch.SymBool, message: str) -> None:
    """An assert in the graph, which torch's solver may also rely on."""
    if holds is not True:
        _torch.ops.aten._assert_scalar.default(holds, message)


def oblivious_sizes(is_on: bool = True) -> AbstractContextManager[object]:
    """Inside, torch takes the general case where a size may be 1, and does not guard on it."""
    patch: _Patch = _torch.fx.experimental._config.patch
    return patch(backed_size_oblivious=is_on)


@contextmanager
def exporting() -> Iterator[None]:
    """Inside, torch fixes neither a size of 1 nor the length that a recurrent layer runs over."""
    with ExitStack() as stack:
        stack.enter_context(oblivious_sizes())
        with suppress(ImportError):  # torch 2.9
            patches = import_module("torch.export._patches")
            stack.enter_context(patches.register_lstm_while_loop_decomposition())
            stack.enter_context(patches.register_gru_while_loop_decomposition())
        yield


def write_roots_as_powers(size: _Symbolic) -> None:
    """Changes how a symbolic value is described, in every tensor that has it as a size."""
    node = size.node
    node._expr = node.expr.replace(
        lambda part: type(part).__name__ == "OpaqueUnaryFn_sqrt",
        lambda root: FloatPow(root.args[0], 0.5),
    )
    node._expr_cache = None


def has_bitwise_part(size: _Symbolic) -> bool:
    return "BitwiseFn_" in str(size.node.expr)


def fake_mode_of(values: Sequence[object]) -> Any:
    return detect_fake_mode(values)


def rename_onnx_axes(program: Any, names: dict[Any, str]) -> None:
    from torch.onnx._internal.exporter._ir_passes import rename_axis

    rename_axis(program.model, names)


def onnx_translations() -> dict[Callable[..., object], Callable[..., object]]:
    """torch's `Loop` calls its test with a version that clashes with an `If` in its body."""
    from torch.onnx._internal.exporter._torchlib.ops import hop

    def loop(test: Any, body: Any, carried: Any, operands: Any) -> object:
        results: Any = hop.higher_order_while_loop(test, body, carried, operands)
        results[0].producer().inputs[1].producer().version = None
        return results

    return {while_loop: loop}


def storage_id(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


@contextmanager
def unless_sizes_fail() -> Iterator[None]:
    """Ends quietly if torch could not decide about sizes with no guard, or rejected them."""
    try:
        yield
    except Exception as error:
        cause: BaseException = error
        # Inductor wraps an error in classes of its own.
        while type(cause).__module__ in _WRAPPING and (inner := cause.__context__) is not None:
            cause = inner
        is_undecided = isinstance(cause, GuardOnDataDependentSymNode) or "unbacked" in str(cause)
        # `torch._check` and its kin raise just these, where a compiler's errors are of subclasses.
        if not (is_undecided or type(cause) in (RuntimeError, IndexError, ValueError)):
            raise


def _frames() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def _operator_called(frame: FrameType) -> object:
    callee = frame.f_locals.get("self") if frame.f_code.co_name == "__call__" else None
    return callee.overloadpacket if isinstance(callee, _torch._ops.OpOverload) else None


def _is_choosing_a_layout() -> bool:
    """Whether Inductor is looking for the strides of a view, or sorting strides."""
    return any(
        frame.f_code.co_name in ("_compute_stride", "argsort_sym")
        # Newer torch looks for the strides in C++, which leaves no frame of its own.
        or _operator_called(frame) is _aten.reshape
        for frame in islice(_frames(), 12)
    )


def _is_choosing_a_convolution() -> bool:
    """Whether a fake convolution asks which kernel will run, where all give the same layout.

    The real one chooses again at each call. A volume's kernels differ, and so does NNPACK's, which
    runs only without oneDNN.
    """
    for frame in islice(_frames(), 12):
        if frame.f_code.co_name == "conv" and "conv_backend" not in (names := frame.f_locals):
            weight = names.get("new_kwargs", names.get("kwargs", {})).get("weight")
            onednn = _torch.backends.mkldnn
            is_plane = weight is not None and weight.device.type == "cpu" and weight.ndim <= 4
            return bool(is_plane and onednn.is_available() and onednn.enabled)
    return False


def _rules_out_1(found: Any) -> bool:
    """Whether it says no more than that two sizes or strides differ, or that one is above 1."""
    if found.rel_op in ("==", "!="):
        return bool(found.rel_op == "!=" and 0 not in found.args)
    return bool(found.lts == (1 if found.rel_op in ("<", ">") else 2))


@contextmanager
def _by_examples(suppressed: AbstractContextManager[object]) -> Iterator[None]:
    with suppressed, oblivious_sizes(False):
        yield


class _Sizes(ShapeEnv):
    """A layout chosen for large sizes is also right for 1, so it rests on its equalities alone."""

    def evaluate_expr(self, orig_expr: Any, *args: Any, **kwargs: Any) -> Any:
        is_relation = getattr(orig_expr, "is_Relational", False)
        is_layout = is_relation and (_is_choosing_a_layout() or _is_choosing_a_convolution())
        if is_layout or (is_relation and self._takes_1_alike()):
            with self.suppress_guards():
                answer = super().evaluate_expr(orig_expr, *args, **kwargs)
            found = orig_expr if answer else orig_expr.negated
            if found.rel_op != "==" if is_layout else _rules_out_1(found):
                return answer
        return super().evaluate_expr(orig_expr, *args, **kwargs)

    def suppress_guards(self) -> Any:
        """Oblivious, torch finds that no symbolic stride of a saved tensor is the one that Inductor
        gave it, and fixes the backward pass at the example's."""
        suppressed = super().suppress_guards()
        is_comparing = "real_stride" in sys._getframe(1).f_code.co_varnames
        return _by_examples(suppressed) if is_comparing else suppressed

    def _takes_1_alike(self) -> bool:
        """Whether the code that asks would compute the same at a size of 1 by its general route."""
        is_in_a_kernel = False
        for frame in _frames():
            name = frame.f_code.co_name
            if _operator_called(frame) in _ASKING_FOR_LAYOUT:
                return True
            if name in ("_engine_run_backward", "coerce_tangent_and_suggest_memory_format"):
                return not is_in_a_kernel
            is_in_a_kernel |= name == "__torch_dispatch__"
        return False


class _ExportedSizes(_Sizes):
    def _takes_1_alike(self) -> bool:
        """An exported operator stays whole, so what it asks only picks a layout."""
        return any(frame.f_code.co_name == "__torch_dispatch__" for frame in _frames())


@contextmanager
def taking_sizes_of_1(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """The export that made these fake tensors will not assert that a size is more than 1."""
    env = fake_mode_of(tensors).shape_env
    original, env.__class__ = type(env), _ExportedSizes
    try:
        yield
    finally:
        env.__class__ = original


class Compilation:
    """One call of a compiler, on fake inputs whose symbols are made here."""

    def __init__(self, is_oblivious: bool, keeps_layouts: bool) -> None:
        self.is_oblivious = is_oblivious
        # Inductor moves convolutions to channels last, a layout that it tells by sizes above 1.
        self._options = {"layout_optimization": False} if keeps_layouts else {}
        self._env: Any = _Sizes(specialize_zero_one=False, duck_shape=False)
        self.fake_mode = FakeTensorMode(shape_env=self._env)
        self._count = 0

    def positive_symbol(self, hint: int) -> torch.SymInt:
        self._count += 1
        source = ConstantSource(f"size{self._count}")
        symbol = self._env.create_symbol(hint, source, DimDynamic.DYNAMIC)
        # With a bound, torch can tell that a size is less than the end of an open slice.
        self._env.constrain_symbol_range(symbol, 1, max(hint, 2**LONGEST_AXIS_BITS))
        made: torch.SymInt = self._env.create_symintnode(symbol, hint=hint, source=source)
        return made

    def signed_symbol(self, hint: int) -> torch.SymInt:
        """Fixed at its hint unless that is negative. torch would make its own of a plain int."""
        self._count += 1
        source = ConstantSource(f"number{self._count}")
        symbol = self._env.create_symbol(hint, source, DimDynamic.DYNAMIC, positive=None)
        made: torch.SymInt = self._env.create_symintnode(symbol, hint=hint, source=source)
        _check(made < 0 if hint < 0 else made == hint)
        return made

    @contextmanager
    def _like_eager(self) -> Iterator[None]:
        import torch._inductor.config

        with (
            torch._inductor.config.patch({"fallback_random": True, **self._options}),
            _torch._functorch.config.patch(backward_pass_autocast="off", donated_buffer=False),
        ):
            yield

    def run(
        self, name: str, module: torch.fx.GraphModule, inputs: list[object]
    ) -> Callable[..., Any]:
        with (
            tracing(TracingContext(self.fake_mode)),
            oblivious_sizes(self.is_oblivious),
            self._like_eager(),
        ):
            compiled: Callable[..., Any] = _torch._dynamo.lookup_backend(name)(module, inputs)
        return compiled

    def guard(self, sizes: Sequence[int | torch.SymInt]) -> Callable[[list[int]], bool]:
        """Whether these values of `sizes` meet all that the compiler has assumed."""
        env = self._env
        code = env.produce_guards_expression(sizes, ignore_static=False)
        return lambda values: not code or bool(env.evaluate_guards_expression(code, values))
