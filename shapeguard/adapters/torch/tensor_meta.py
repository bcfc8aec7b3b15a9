"""Forms: what is known of a tensor without its data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import torch

from shapeguard import _C
from shapeguard.adapters.torch import strides as layouts
from shapeguard.adapters.torch.scalars import TorchSize, lift
from shapeguard.inputs import ArrayMeta, Shape, Size
from shapeguard.ops.sizes import dense_strides

if TYPE_CHECKING:
    from shapeguard.adapters.torch.proxy import Proxy

CPU = torch.device("cpu")


class Form(ArrayMeta):
    """A tensor's metadata. Sizes are always right. Strides are a prediction, unless `exact`.

    A replay lays out its own results, so code that depends on predicted strides must check them. A
    rule may leave `dtype` and `device` as None, to be found from the operands.
    """

    __slots__ = ("_order", "_views", "exact", "make", "size", "torch_offset", "torch_strides")
    strides: Shape
    # Never None once it is interned.
    dtype: torch.dtype
    device: torch.device

    def __init__(
        self,
        shape: Shape,
        strides: Shape,
        offset: Size = 0,
        dtype: torch.dtype | None = None,
        device: torch.device | None = None,
        exact: bool = True,
    ) -> None:
        super().__init__("torch", shape, dtype, strides, offset, 0, torch.Tensor, device)
        self.exact = exact
        # Set once it is interned: the sizes as torch takes them, and what makes a proxy.
        self.size: torch.Size
        self.torch_strides: tuple[TorchSize, ...]
        self.torch_offset: TorchSize
        self.make: Callable[[], Proxy] | None = None
        self._order: list[int] | None = None
        self._views: dict[Form, bool] = {}

    @property
    def order(self) -> list[int]:
        if self._order is None:
            self._order = layouts.memory_order(self.shape, self.strides)
        return self._order

    @property
    def is_row_major(self) -> bool:
        return layouts.is_row_major(self.shape, self.strides)

    def is_viewable_as(self, result: Form) -> bool:
        """Whether `reshape` certainly gives `result` without copying."""
        if result not in self._views:
            self._views[result] = (
                all(map(layouts.is_one, self.shape))
                or layouts.view_strides(self.shape, self.strides, result.shape) is not None
            )
        return self._views[result]

    def with_doubted_strides(self) -> Form:
        form = Form(self.shape, self.strides, self.offset, self.dtype, self.device, exact=False)
        form.cls = self.cls
        return form

    def viewed(
        self,
        shape: Iterable[Size],
        strides: Iterable[Size],
        moved_by: Size = 0,
        dtype: torch.dtype | None = None,
    ) -> Form:
        offset = self.offset + moved_by
        dtype = dtype or self.dtype
        return Form(tuple(shape), tuple(strides), offset, dtype, self.device, self.exact)


def fresh(
    shape: Iterable[Size],
    dtype: torch.dtype | None = None,
    order: Sequence[int] | None = None,
    *,
    exact: bool = True,
    device: torch.device | None = None,
) -> Form:
    """A new tensor with no gaps, row-major unless `order` says otherwise."""
    sizes = tuple(shape)
    return Form(sizes, dense_strides(sizes, order), 0, dtype, device, exact)


def fresh_like(
    form: Form, dtype: torch.dtype | None = None, shape: Iterable[Size] | None = None
) -> Form:
    """A new tensor whose axes lie in the same order as those of `form`."""
    exact = form.exact and form.is_row_major
    return fresh(form.shape if shape is None else shape, dtype, form.order, exact=exact)


def last_offset(shape: Shape, strides: Shape, offset: Size) -> Size:
    """The storage offset of a tensor's last element."""
    return offset + _C.sym_sum([(n - 1) * s for n, s in zip(shape, strides, strict=False)])


def forms_in(value: object) -> list[Form]:
    if type(value) is Form:
        return [value]
    if type(value) is list or type(value) is tuple:
        return [form for item in value for form in forms_in(item)]
    return []


def main_device(operands: Iterable[Form]) -> torch.device:
    """Where an operator runs. Some of its operands may be on the CPU all the same."""
    return next((each.device for each in operands if each.device.type != "cpu"), CPU)


class FormTable:
    """Interns the forms of one trace, so that they can key a memo by identity."""

    def __init__(self) -> None:
        self._forms: dict[Hashable, Form] = {}

    def has_complex(self) -> bool:
        return any(form.dtype.is_complex for form in self._forms.values())

    def intern(self, form: Form) -> Form:
        sizes = (*form.shape, *form.strides, form.offset)
        key = (
            form.dtype,
            form.device,
            form.exact,
            form.cls,
            *[size if type(size) is int else (_C.key(size),) for size in sizes],
        )
        known = self._forms.setdefault(key, form)
        if known is form:
            form.itemsize = form.dtype.itemsize
            form.size = torch.Size(lift(form.shape))
            form.torch_strides = lift(form.strides)
            form.torch_offset = lift(form.offset)
        return known
