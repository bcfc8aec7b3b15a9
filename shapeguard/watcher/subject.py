"""The thing watched: how its steps are passed, and how a spec of them is written."""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from shapeguard.contracts.structure import one_parameter
from shapeguard.spec.nesting import is_array
from shapeguard.spec.patterns import Spec
from shapeguard.tracer.calls import is_module, name_of, signature_of
from shapeguard.watcher.describing import Nest

BATCH = "batch"


class Subject(NamedTuple):
    name: str
    signature: inspect.Signature
    is_iterable: bool = False
    # Gives the module that is called, for as long as something else keeps it alive.
    module: Callable[[], Any] | None = None

    @staticmethod
    def of_callable(target: object) -> Subject:
        target = _unwrapped(target)
        owner = getattr(target, "__self__", target)
        module = weakref.ref(owner) if is_module(owner) else None
        return Subject(name_of(target), signature_of(target), module=module)

    @staticmethod
    def of_iterable(target: object) -> Subject:
        return Subject(type(target).__name__, one_parameter(BATCH), is_iterable=True)

    def specs_by_parameter(self, expect: Spec) -> Spec:
        return {BATCH: expect} if self.is_iterable else expect

    def example_arguments(
        self, args: tuple[object, ...], kwargs: dict[str, object], seen: Nest
    ) -> Mapping[str, object]:
        """For an iterable, the example is a batch as the one argument, or a batch spread out."""
        batches = seen.children.get(BATCH) if self.is_iterable else None
        if not isinstance(batches, Nest) or _is_one_container(args, kwargs):
            return self.signature.bind(*args, **kwargs).arguments
        by_position = issubclass(batches.cls, (tuple, list))
        if kwargs if by_position else args:
            how = "position" if by_position else "keyword"
            raise TypeError(
                f"each batch was a {batches.cls.__name__}, so the example gives its items by {how}"
            )
        return {BATCH: args or kwargs}

    def call_spec(
        self,
        spec: dict[str, object],
        outline: Nest,
        args: Sequence[object] | None,
        kwargs: Mapping[str, object] | None,
    ) -> Any:
        """A spec by parameter as that of a call. A batch is spread out, unless the example passes
        it whole."""
        if not self.is_iterable:
            return spec
        is_lone = isinstance(outline.children.get(BATCH), str) or _is_one_container(args, kwargs)
        batch = spec.get(BATCH)
        return (batch,) if is_lone else tuple(batch) if type(batch) is list else batch


def _is_one_container(args: Sequence[object] | None, kwargs: Mapping[str, object] | None) -> bool:
    return args is not None and len(args) == 1 and not kwargs and not is_array(args[0])


def _unwrapped(target: Any) -> Any:
    """The module inside a compiled or data-parallel one, whose `forward` names the arguments."""
    while is_module(target):
        nn = sys.modules["torch"].nn
        if isinstance(target, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
            target = target.module
        elif "_orig_mod" in target._modules:
            target = target._orig_mod
        else:
            break
    return target
