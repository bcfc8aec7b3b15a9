"""Working under `torch.compile`, which cannot trace our C and must not trace our Python.

Calls to our wrappers go straight to C. Their `__call__` in Python is what torch traces instead.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any, TypeVar

from shapeguard.contracts.checking import check_arguments, check_result
from shapeguard.contracts.contract import Contract
from shapeguard.spec.nesting import Mismatch
from shapeguard.tracer.calls import is_module, name_of, signature_of

FunctionT = TypeVar("FunctionT", bound=Callable[..., object])


def is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def bound_to(wrapper: Callable[..., object], instance: object) -> Callable[..., object]:
    """What `__get__` gives for a wrapper that stands in a class."""
    if instance is None:
        return wrapper
    return functools.partial(wrapper, instance) if is_compiling() else MethodType(wrapper, instance)


class uncompiled:
    """Decorates a method that C calls, so that `torch.compile` traces neither it nor its
    callees."""

    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method
        self._disabled = False

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        if not self._disabled and hasattr(sys.modules.get("torch._dynamo"), "disable"):
            self._method = sys.modules["torch._dynamo"].disable(self._method)
            self._disabled = True
        return self._method if instance is None else MethodType(self._method, instance)


def wrap_like(wrapper: Any, fn: Callable[..., object]) -> None:
    """As `functools.wraps`, but it copies attributes only from a plain function, and not Dynamo's,
    by which torch would call `fn` directly."""
    functools.update_wrapper(wrapper, fn, updated=())
    if is_module(fn):
        wrapper.__name__, wrapper.__signature__ = name_of(fn), signature_of(fn)
    attributes = vars(fn) if isinstance(fn, FunctionType) else {}
    for name, value in attributes.items():
        if not name.startswith("_torchdynamo"):
            vars(wrapper).setdefault(name, value)


def with_own_code(function: FunctionT, original: Callable[..., object]) -> FunctionT:
    """Gives `function` a code object of its own, since torch caches and limits graphs by that."""
    assert isinstance(function, FunctionType)
    function.__code__ = function.__code__.replace(co_name=f"checked_{name_of(original)}")
    return function


def has_fx_proxy(arguments: Mapping[str, object]) -> bool:
    """`torch.fx.symbolic_trace` passes proxies, which have no shapes to check."""
    fx = sys.modules.get("torch.fx")
    return fx is not None and any(isinstance(value, fx.Proxy) for value in arguments.values())


def checked_while_compiling(fn: Callable[..., object], contract: Contract) -> Callable[..., object]:
    """`fn`, with the contract checked on fake tensors. Its conditions become torch's guards."""
    wanted = tuple(
        (name, position if each.kind is not each.KEYWORD_ONLY else sys.maxsize)
        for position, (name, each) in enumerate(contract.signature.parameters.items())
        if name in contract.specs and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    )

    def check(context: object) -> None:
        _check_fakes(contract, context)

    def inline(*args: object, **kwargs: object) -> object:
        from torch._dynamo.comptime import comptime

        given = {}
        for name, position in wanted:
            if position < len(args) or name in kwargs:
                given[name] = args[position] if position < len(args) else kwargs[name]
        stage = "arguments"
        comptime(check)
        result = fn(*args, **kwargs)
        stage = "result"  # noqa: F841
        comptime(check)
        return result

    return with_own_code(inline, fn)


def _check_fakes(contract: Contract, context: Any) -> None:
    """On a mismatch the call leaves the graph, and so is refused as it would be eagerly."""
    try:
        passed = check_arguments(contract, _fake_local(context, "given"), fake=True)
        if contract.returns is not None and _fake_local(context, "stage") == "result":
            check_result(contract, passed.carried, _fake_local(context, "result"), fake=True)
    except NotImplementedError:
        return  # a value that a graph cannot hold, such as a dataclass
    except Mismatch as mismatch:
        context.graph_break(f"a shape contract is broken: {mismatch}")


def _fake_local(context: Any, name: str) -> Any:
    proxies = context.get_local(name).as_proxy()
    return sys.modules["torch.fx"].node.map_aggregate(
        proxies, lambda leaf: leaf.node.meta["example_value"] if hasattr(leaf, "node") else leaf
    )
