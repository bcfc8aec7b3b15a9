"""The places where torch's questions and failures reach us.

Most of torch's reasoning passes through `_maybe_evaluate_static`, but so does its simplifying of
the guards themselves: given every fact there, `max(1, n - m) == n - m` would prove itself away. So
the facts answer only questions that a program asks, and `torch._check` on data is left to torch.
"""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeAlias

import sympy  # type: ignore[import-untyped, unused-ignore]
import torch
from torch import _prims_common
from torch.fx.experimental import symbolic_shapes
from torch.fx.experimental.symbolic_shapes import (
    ConstraintViolationError,
    GuardOnDataDependentSymNode,
    ShapeEnv,
)

from shapeguard.assist import notes
from shapeguard.assist.facts import Facts, follows_from_ranges

_Function: TypeAlias = Callable[..., Any]

_NOT_THE_USERS = (__file__, os.path.join(os.path.dirname(torch.__file__), ""))

_lock = threading.RLock()
_users: set[object] = set()
_facts: weakref.WeakKeyDictionary[ShapeEnv, Facts] = weakref.WeakKeyDictionary()


def _facts_of(shape_env: ShapeEnv) -> Facts:
    facts = _facts.get(shape_env)
    while facts is None or not facts.catch_up():
        facts = _facts[shape_env] = Facts(shape_env)
    return facts


def _decide(
    shape_env: ShapeEnv, expr: sympy.Basic, hint: object, *, quick: bool
) -> sympy.Basic | None:
    if not expr.args and not expr.is_Symbol:
        return None
    with _lock:
        return _facts_of(shape_env).decide(expr, hint, quick=quick)


def _append(error: Exception, note: str) -> None:
    """Torch passes these errors on as text, which would drop what `add_note` adds."""
    if note:
        error.args = (f"{error.args[0].rstrip()}\n\n{note}\n\n", *error.args[1:])


def _evaluate(
    original: _Function,
    shape_env: ShapeEnv,
    expr: sympy.Basic,
    hint: object = None,
    *args: object,
    **options: object,
) -> object:
    """`bool`, `int` and the `guard_or_*` functions. We go first, since torch would add a guard."""
    if options.get("forcing_spec"):
        return original(shape_env, expr, hint, *args, **options)
    if (answer := _decide(shape_env, expr, hint, quick=True)) is not None:
        return answer
    try:
        return original(shape_env, expr, hint, *args, **options)
    except GuardOnDataDependentSymNode as error:
        if (answer := _decide(shape_env, expr, hint, quick=False)) is not None:
            return answer
        with _lock:
            _append(error, notes.on_undecided(shape_env, _facts_of(shape_env), expr))
        raise


def _evaluate_without_guard(original: _Function, cond: torch.SymBool) -> object:
    """`statically_known_true` and its kin."""
    shape_env = getattr(cond.node, "shape_env", None)
    if not isinstance(shape_env, ShapeEnv):
        return original(cond)
    answer = _decide(shape_env, cond.node.expr, None, quick=True)
    return original(cond) if answer is None else bool(answer)


def _is_contiguous(
    original: _Function,
    tensor: torch.Tensor,
    *,
    memory_format: torch.memory_format,
    **options: object,
) -> object:
    # Dynamo follows this function where a program calls it, and cannot follow the solver.
    if not torch.compiler.is_dynamo_compiling() and memory_format != torch.preserve_format:
        answer = _decide_contiguity(tensor, memory_format)
        if answer is not None:
            return answer
    return original(tensor, memory_format=memory_format, **options)


def _decide_contiguity(tensor: torch.Tensor, memory_format: torch.memory_format) -> bool | None:
    if getattr(tensor, "layout", None) != torch.strided or tensor.is_nested:
        return None
    numbers: list[Any] = [*tensor.shape, *tensor.stride()]
    owners = {getattr(n.node, "shape_env", None) for n in numbers if not isinstance(n, int)}
    if len(owners) != 1 or not isinstance(shape_env := owners.pop(), ShapeEnv):
        return None
    exprs, rank = [n if isinstance(n, int) else n.node.expr for n in numbers], len(numbers) // 2
    with _lock:
        return _facts_of(shape_env).is_contiguous(exprs[:rank], exprs[rank:], memory_format)


def _evaluate_from_ranges(
    original: _Function, shape_env: ShapeEnv, expr: sympy.Basic, **options: object
) -> object:
    """With `axioms=()`, torch asks whether the final ranges make a guard redundant."""
    answer = original(shape_env, expr, **options)
    if answer is None and options.pop("axioms", None) == () and not any(options.values()):
        return sympy.true if follows_from_ranges(shape_env, expr) else None
    return answer


def _produce_guards(
    original: _Function, shape_env: ShapeEnv, *args: object, **options: Any
) -> object:
    try:
        return original(shape_env, *args, **options)
    except ConstraintViolationError as error:
        _append(error, notes.on_violation(shape_env, options.get("equalities_inputs"), str(error)))
        raise


def _find_user_frame(original: _Function) -> FrameType | None:
    """Torch takes the first frame outside its own folder for the user's."""
    frame: FrameType | None = original()
    while frame is not None and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return frame


class _Patch:
    def __init__(self, owner: object, name: str, hook: _Function) -> None:
        self._owner, self._name, self._hook = owner, name, hook
        self._original: _Function = getattr(owner, name)
        self._wrapper: _Function | None = None

    def apply(self) -> None:
        original = self._original = getattr(self._owner, self._name)

        # `wraps` carries `cache_clear` over, which torch calls.
        @functools.wraps(original)
        def wrapper(*args: object, **kwargs: object) -> Any:
            if self._wrapper is wrapper:
                return self._hook(original, *args, **kwargs)
            return original(*args, **kwargs)

        self._wrapper = wrapper
        setattr(self._owner, self._name, wrapper)

    def undo(self) -> None:
        """If another patch lies over ours, it stays, and ours passes calls through."""
        if getattr(self._owner, self._name) is self._wrapper:
            setattr(self._owner, self._name, self._original)
        self._wrapper = None


_PATCHES = (
    _Patch(ShapeEnv, "_evaluate_expr", _evaluate),
    _Patch(symbolic_shapes, "_static_eval_sym_bool", _evaluate_without_guard),
    _Patch(_prims_common, "is_contiguous_for_memory_format", _is_contiguous),
    _Patch(ShapeEnv, "_maybe_evaluate_static", _evaluate_from_ranges),
    _Patch(ShapeEnv, "produce_guards_verbose", _produce_guards),
    _Patch(symbolic_shapes, "_find_user_code_frame", _find_user_frame),
)


def install() -> Callable[[], None]:
    """Gives the function that ends this use. The patches stay while any use lasts."""
    user = object()
    with _lock:
        if not _users:
            for patch in _PATCHES:
                patch.apply()
            # Or torch would blame this file for each guard, and look here for the user's `assert`.
            symbolic_shapes.uninteresting_files().add(__file__)
        _users.add(user)
    return functools.partial(_release, user)


def _release(user: object) -> None:
    with _lock:
        if _users == {user}:
            for patch in _PATCHES:
                patch.undo()
            symbolic_shapes.uninteresting_files().discard(__file__)
            _facts.clear()
        _users.discard(user)
