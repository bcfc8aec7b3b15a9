"""NumPy's arrays and scalars at the edges of loops and branches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.joins import ArrayType, Cut, Joins
from shapeguard.adapters.numpy.proxy import (
    VALUE_PROXIES,
    ScalarUnionProxy,
    ValueProxy,
    is_traced,
)
from shapeguard.adapters.numpy.trace import Trace
from shapeguard.adapters.numpy.values import ITEM_CLASS
from shapeguard.graph.graph import Node
from shapeguard.inputs import ArrayMeta, Condition, Size
from shapeguard.ops.axes import spliced
from shapeguard.ops.operation import describe

describe(np.ndarray.tolist, saved_in="ndarray.", library="numpy")


class NumpyJoins(Joins):
    counts_references = True
    constructors = (np.array, np.asarray)
    gathering = (
        *(np.stack, np.concatenate, np.vstack, np.hstack, np.dstack, np.column_stack),
        *(*constructors, np.sum, np.mean, np.prod, np.max, np.min, np.median, np.std),
        *(np.var, np.argmax, np.argmin, np.amax, np.amin, np.cumsum, np.cumprod, np.all, np.any),
        *(np.nanmean, np.nansum, np.nanmax, np.nanmin, np.sort, np.argsort, np.average),
    )

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def type_of(self, value: Any) -> ArrayType | None:
        if type(value) is ScalarUnionProxy:
            return ArrayType(self, (value._meta.cls, value._meta.dtype, 0, value.plain), ())
        if type(value) in VALUE_PROXIES:
            meta = value._meta
            return ArrayType(self, (meta.cls, meta.dtype, meta.ndim, None), meta.shape)
        if issubclass(type(value), (np.number, np.bool_)):
            return ArrayType(self, (type(value), value.dtype, 0, None), ())
        return None

    def handed_over(self, array: Any) -> object:
        if issubclass(type(array), np.generic):
            return array
        node = self.node_of(array)
        if not issubclass(array._meta.cls, np.generic):
            self._trace.untraced.refuse_write(node)
            self._trace.dataflow.note_untracked_alias(node)
        return node

    def stand_in(self, kind: ArrayType, node_for: Callable[[ArrayMeta], Node]) -> object:
        cls, dtype, _, plain = kind.signature
        meta = self._trace.interned(ArrayMeta("numpy", kind.shape, dtype, cls=cls))
        node = node_for(meta)
        self._trace.dataflow.add_unknown(node)
        made = self._trace.wrap(node, meta)
        return ScalarUnionProxy(made, plain) if plain else made

    def node_of(self, array: Any) -> Node:
        return self._trace.node_of(array)

    def condition(self, array: object) -> Condition:
        if type(array) is ScalarUnionProxy:
            array = array.scalar
        return self._trace.values.branch_condition(array) if is_traced(array) else bool(array)

    def index(self, array: Any) -> Size | None:
        if type(array) is ScalarUnionProxy:
            array = array.scalar if array.is_always_integer() else None
        if array is None or array.ndim or array.dtype.kind not in "iu":
            return None
        return self._trace.values.index(array) if type(array) in VALUE_PROXIES else int(array)

    def as_indices(self, item: ArrayType | type) -> Callable[[list[object]], object] | None:
        is_whole = item is int or (
            isinstance(item, ArrayType) and not item.shape and item.signature[1].kind == "i"
        )
        return partial(np.array, dtype=np.intp) if is_whole else None

    def cutter(self, function: object) -> Callable[..., Cut | None] | None:
        if function is np.split or function is np.array_split:
            return partial(self._sections, function)
        if getattr(function, "__func__", None) is ValueProxy.tolist:
            return partial(self._listed, function.__self__)  # type: ignore[attr-defined]
        return None

    def _listed(self, array: ValueProxy) -> Cut | None:
        cls = ITEM_CLASS.get(array.dtype.kind) if array.dtype.itemsize <= 8 else None
        if cls is None or array.ndim != 1 or array._meta.cls is not np.ndarray:
            return None
        call = partial(self._trace.recorder.call, np.ndarray.tolist)
        return Cut(array.shape[0], lambda: call((self.node_of(array),), {}, None), lambda _: cls)

    def _sections(
        self,
        function: Callable[..., object],
        ary: object,
        indices_or_sections: object,
        axis: int = 0,
    ) -> Cut | None:
        kind, count = self.type_of(ary), indices_or_sections
        is_plain = kind and type(axis) is int and -len(kind.shape) <= axis < len(kind.shape)
        if not (kind and is_plain and type(count) is _C.SymInt):
            return None
        size = kind.shape[axis]
        if not _C.require(count > 0, "the number of pieces must be positive") or (
            function is np.split
            and not _C.require(size % count == 0, "the axis must split into equal pieces")
        ):
            return None

        def item(position: Size) -> ArrayType:
            extra = False if known(size % count == 0) else position < size % count
            length = size // count + _C.sym_ite(extra, 1, 0)
            return kind._replace(shape=spliced(kind.shape, axis % len(kind.shape), length))

        call = partial(self._trace.recorder.call, function)
        return Cut(count, lambda: call((self.handed_over(ary), count, axis), {}, None), item)

    def open_scope(self) -> Callable[[list[Node]], str | None]:
        memos = self._trace.memos
        before = [dict(each) for each in memos]

        def close(nodes: list[Node]) -> None:
            for memo, entries in zip(memos, before, strict=True):
                memo.clear()
                memo.update(entries)
            self._trace.dataflow.leave_region(nodes)

        return close
