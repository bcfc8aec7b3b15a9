"""The tensor that the user's code sees while it is traced."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from shapeguard import _C
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.scalars import TorchSize, lift, lower
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.capture.texts import TRACED_TEXT
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported, user_place
from shapeguard.inputs import Condition
from shapeguard.ops.sizes import numel
from shapeguard.symbols.messages import branch_on_contents

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace
    from shapeguard.adapters.torch.tracking.values import Values


class Memory:
    """One storage. Two tensors share one if either is, or may be, a view of the other."""

    __slots__ = ("crosses_region", "is_gradient", "is_shared", "writes")

    def __init__(self, is_gradient: bool = False) -> None:
        self.writes = 0
        self.is_shared = False
        # It has entered or left a region, so it may alias any other memory that has.
        self.crosses_region = False
        self.is_gradient = is_gradient


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(self: Proxy, *args: object, **kwargs: object) -> NoReturn:
        raise unsupported(f"{what} needs a tensor's memory, which a traced tensor does not have")

    return refuse


class Proxy(torch.Tensor):
    """A tensor with symbolic sizes and no data. It overrides what bypasses torch's dispatcher."""

    tracing: Trace
    node: Node
    form: Form
    memory: Memory
    # What is known of its elements.
    known_values: Values | None = None
    # It is an alias that autograd made of a tensor that requires grad, and shares that one's node.
    carries_grad = False

    OWN_ATTRIBUTES = frozenset(("tracing", "node", "form", "memory", "length", "condition"))

    __torch_function__ = private.no_torch_function

    @classmethod
    def __torch_dispatch__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise unsupported("a traced tensor was used after its trace, or from another thread")

    def eager_class(self) -> type:
        example = self.tracing.state.examples.get(self.node)
        return self.form.cls or torch.Tensor if example is None else type(example)

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or "tracing" not in vars(self):
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        return self.tracing.state.attribute(self, name)

    def __repr__(self, **options: object) -> str:  # type: ignore[override]
        return f"{TRACED_TEXT}tensor {self.form!r}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        return self.form.size

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self.form.shape)

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        return self.form.dtype

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self.form.device

    @property
    def nbytes(self) -> object:  # type: ignore[override]
        return lift(numel(self.form.shape) * self.form.itemsize)

    def dim(self) -> int:
        return len(self.form.shape)

    def size(self, dim: int | None = None) -> Any:
        if dim is None:
            return self.form.size
        return self.form.size[_axis(dim, self)]

    def numel(self) -> Any:
        return lift(numel(self.form.shape))

    nelement = numel

    def __len__(self) -> int:
        return int(self.length())

    def length(self) -> TorchSize:
        if not self.form.shape:
            raise TypeError("len() of a 0-d tensor")
        return self.form.size[0]

    def stride(self, dim: int | None = None) -> Any:
        read = self.tracing.layouts.stride
        if dim is None:
            return tuple(read(self, axis) for axis in range(self.ndim))
        return read(self, _axis(dim, self))

    def storage_offset(self) -> Any:
        return self.tracing.layouts.offset(self)

    def is_contiguous(self, memory_format: torch.memory_format = torch.contiguous_format) -> bool:
        return self.tracing.layouts.is_contiguous(self, memory_format)

    def contiguous(self, memory_format: torch.memory_format = torch.contiguous_format) -> Any:
        return aten.contiguous.default(self, memory_format=memory_format)

    def is_conj(self) -> bool:
        if self.dtype.is_complex and not self.tracing.depth:
            raise unsupported("whether a complex tensor is a lazy conjugate is not traced")
        return False

    def is_neg(self) -> bool:
        """Only the imaginary part of a lazy conjugate is, and that may also come as an argument."""
        trace = self.tracing
        if self.dtype.is_floating_point and not trace.depth:
            for given in _inputs_sharing(self):
                source = given.node.meta["source"]
                text = f"{source.text}.is_neg()"
                trace.recorder.expect("value", source.apply(torch.Tensor.is_neg, text), False)
            with private.eager():
                has_one = any(example.is_neg() for example in trace.state.examples.values())
            if has_one or trace.forms.has_complex():
                raise unsupported("whether a tensor is a lazy negation is not traced")
        return False

    def is_inference(self) -> bool:
        raise unsupported("whether a tensor was made in inference mode is not traced")

    def item(self) -> Any:
        return lift(lower(aten.item.default(self)))

    def tolist(self) -> Any:
        return self.tracing.to_list(self)

    def condition(self) -> Condition:
        """Its truth, which depends on data unless the tensor is a literal or is made from sizes."""
        if not _C.require(numel(self.form.shape) == 1, "only one element has a truth value"):
            raise RuntimeError("Boolean value of Tensor with more than one value is ambiguous")
        truth: Condition = lower(self.item() if self.dtype is torch.bool else self.item() != 0)
        return truth

    def __bool__(self) -> bool:
        if _C.hint(truth := self.condition()) is not None:
            return bool(truth)
        raise branch_on_contents(user_place(), "torch.where")

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.is_floating_point or self.dtype.is_complex:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self.item())

    def __iter__(self) -> Iterator[torch.Tensor]:
        if not self.form.shape:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __deepcopy__(self, memo: dict[int, object]) -> object:
        if not self.is_leaf:
            raise RuntimeError("only tensors that are graph leaves support deepcopy")
        made = self.tracing.layouts.copied(self, memo).requires_grad_(self.requires_grad)
        if self.requires_grad and self.grad is not None:
            made.grad = copy.deepcopy(self.grad, memo)
        return made

    @property
    def _version(self) -> object:  # type: ignore[override]
        """Caches use it to tell that a weight has changed."""
        self.tracing.layouts.forbid_writes(self, "a tensor whose _version the function reads")
        outside = self.tracing.capture.outside
        given = _inputs_sharing(self)
        if not given:
            return 0
        source = given[0].node.meta["source"].attribute("_version")
        return outside.lift(source, self.tracing.state.examples[given[0].node]._version)

    def requires_grad_(self, requires_grad: bool = True) -> torch.Tensor:
        self.tracing.gradients.require(self, bool(requires_grad))
        return self

    @property
    def grad(self) -> torch.Tensor | None:
        return self.tracing.gradients.read(self)

    @grad.setter
    def grad(self, gradient: torch.Tensor | None) -> None:
        self.tracing.gradients.write(self, gradient)

    def register_hook(self, hook: Callable[..., object]) -> object:
        self.tracing.gradients.note_hook(self)
        return super().register_hook(hook)  # type: ignore[no-untyped-call]

    def retain_grad(self) -> None:
        self.tracing.gradients.retain(self)

    numpy = _refusal("numpy()")
    __array__ = _refusal("converting to a NumPy array")
    __dlpack__ = _refusal("DLPack")
    __reduce_ex__ = _refusal("pickling")
    data_ptr = _refusal("data_ptr()")
    untyped_storage = storage = _refusal("storage()")
    is_set_to = _refusal("is_set_to()")
    apply_ = map_ = map2_ = _refusal("mapping a Python function over elements")
    register_post_accumulate_grad_hook = _refusal("a hook on accumulated gradients")


def _inputs_sharing(tensor: Proxy) -> list[Proxy]:
    """The arguments and outside tensors whose memory it may share."""
    return [x for x in tensor.tracing.state.given.values() if x.memory is tensor.memory]


def _axis(dim: int, tensor: Proxy) -> int:
    rank = len(tensor.form.shape)
    if not rank:
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    if not -rank <= dim < rank:
        expected = f"expected to be in range of [{-rank}, {rank - 1}], but got {dim}"
        raise IndexError(f"Dimension out of range ({expected})")
    return int(dim) % rank


def proxies_in(value: object) -> list[Proxy]:
    if type(value) is Proxy:
        return [value]
    if isinstance(value, (list, tuple)):
        return [each for item in value for each in proxies_in(item)]
    return []
