"""Runs a function that has no source to rewrite, such as one made by `exec`.

It gets a `View` of each module, callable and stateful object, which sends whatever is done to it
through the hooks. What it does to its other values, as with `is`, cannot be seen, so they are made
such that it does not matter.
"""

from __future__ import annotations

import builtins
import dis
import operator
import random
import sys
from collections.abc import Callable, Generator, ItemsView, Iterable, Iterator, Mapping, ValuesView
from itertools import pairwise
from types import CellType, CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from shapeguard import _C
from shapeguard.capture.definitions import codes_in
from shapeguard.capture.holders import Entries, Items
from shapeguard.capture.hooks import SPECIAL_METHODS, hooks
from shapeguard.capture.mentions import is_generated
from shapeguard.capture.texts import Text
from shapeguard.containers import Leaf, map_contents
from shapeguard.missing import MISSING
from shapeguard.ownership import package_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

T = TypeVar("T")

# Calling one of these needs a hook. So does calling one of an array library's.
_HOOKED_CLASSES = (int, float, type, super, object, range)


class View(Leaf):
    __slots__ = ("__weakref__", "_target")

    def __init__(self, target: object) -> None:
        object.__setattr__(self, "_target", target)

    def target(self) -> Any:
        return object.__getattribute__(self, "_target")

    def __getattribute__(self, name: str) -> Any:
        if name == "dtype" and _is_element_type(View.target(self)):  # for `x.astype(float)`
            return np.dtype(View.target(self))
        return _viewed(hooks.attribute(View.target(self), name))

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        function = View.target(self)
        if function is super and not args:
            frame = sys._getframe(1)
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        run = hooks.callee(function)
        return _viewed(_in_mode(hooks.capture, False, run, _bare(args), _bare(kwargs)))

    def __iter__(self) -> Iterator[Any]:
        return map(_viewed, hooks.iterate(View.target(self)))

    def __enter__(self) -> object:
        return self.__enter__()

    def __exit__(self, *error: object) -> object:
        return self.__exit__(*error)


def _is_element_type(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, (int, float, np.generic))


def _in_mode(
    capture: Capture | None,
    is_sourceless: bool,
    run: Callable[..., T],
    args: Iterable[object],
    kwargs: Mapping[str, object],
) -> T:
    if capture is None:
        return run(*args, **kwargs)
    before, capture.is_sourceless = capture.is_sourceless, is_sourceless
    try:
        return run(*args, **kwargs)
    finally:
        capture.is_sourceless = before


def _through(
    function: Callable[..., object], result: Callable[[object], object]
) -> Callable[..., object]:
    return lambda *args: result(hooks.callee(function)(*_bare(args)))


def _operator(name: str, *, is_mirrored: bool) -> Callable[..., object]:
    def apply(*operands: object) -> object:
        hook = hooks.binary if operands[1:] else hooks.unary
        return _viewed(hook(name, *_bare(operands[::-1] if is_mirrored else operands)))

    return apply


def _viewed(value: object) -> Any:
    capture = hooks.capture
    if capture is not None and capture.outside.may_compare_any and capture.is_array(value):
        return capture.outside.representative(capture.identical(value))
    if capture is not None and capture.outside.may_compare_any and _is_condition(capture, value):
        return bool(capture.symbol(value))
    if capture is None or type(value) in capture.inert or type(value) is View:
        return value
    if type(value) is Text or not _needs_view(capture, value):
        value = capture.contents_of(value)
        return map_contents(value, _viewed) if isinstance(value, tuple) else value
    return capture.views.setdefault(id(value), View(value))


def _is_condition(capture: Capture, value: object) -> bool:
    return type(value) in capture.numbers and capture.eager_class(value) is bool


def _needs_view(capture: Capture, value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, type):
        is_recorded = value is np.ndarray or capture.is_replaced(value) or value is random.Random
        is_followed = capture.is_followed(value) and not issubclass(value, BaseException)
        return is_followed or is_recorded or value in _HOOKED_CLASSES
    if issubclass(kind, tuple) or capture.is_array(value):
        return False
    holder = capture.outside.holders.get(id(value))
    if kind in (list, dict, set):
        items = value.values() if kind is dict else value
        return isinstance(holder, (Entries, Items)) or not capture.inert.issuperset(
            map(type, items)
        )
    is_live = callable(value) or hasattr(kind, "__next__") or issubclass(kind, (ModuleType, super))
    is_part = issubclass(kind, (ValuesView, ItemsView))
    return is_live or is_part or holder is not None or capture.is_followed(kind)


def _bare(value: object) -> Any:
    return map_contents(value, lambda leaf: View.target(leaf) if type(leaf) is View else leaf)


def _add_special_methods() -> None:
    for name, (forward, *mirrored) in SPECIAL_METHODS.items():
        if name != "Not":
            setattr(View, forward, _operator(name, is_mirrored=False))
        if mirrored and mirrored[0].startswith("__r"):
            setattr(View, mirrored[0], _operator(name, is_mirrored=True))
    results: dict[Any, Any] = {len: int, hash: int, bool: bool, int: int, float: float}
    viewed: tuple[Any, ...] = (setattr, delattr, next, reversed, str, repr, format)
    viewed += (operator.getitem, operator.setitem, operator.delitem)
    for function, result in (results | dict.fromkeys(viewed, _viewed)).items():
        setattr(View, f"__{function.__name__}__", _through(function, result))
    View.__contains__ = lambda self, value: hooks.contains(*_bare((value, self)))  # type: ignore[operator]


_add_special_methods()


class Globals(dict[str, Any]):
    """Python stores into it directly, so `flush` has to pass those stores on."""

    uses_is = False

    def __init__(self, capture: Capture, real: dict[str, Any]) -> None:
        self._capture, self.real = capture, real
        self._fixed = {"__builtins__": builtins, "__name__": real.get("__name__")}
        self._fixed["__package__"] = real.get("__package__")
        super().__init__(self._fixed)

    def prepare_for(self, code: CodeType) -> None:
        if (recorder := self._capture.recorder) is not None:
            recorder.env._condition_handler = _as_seen
            if _uses_is(code):
                self.uses_is = recorder.compares_identity = True
                self._capture.outside.may_compare_any = True

    def __getitem__(self, name: str) -> object:
        if name in self._fixed:
            return self._fixed[name]
        self.flush()
        return _viewed(self._capture.read_global(self.real, name))

    def flush(self) -> None:
        for name in self.keys() - self._fixed.keys():
            self._capture.outside.namespace(self.real).set(name, _bare(self.pop(name)))


def call(
    capture: Capture,
    function: FunctionType,
    code: CodeType,
    defaults: tuple[object, ...] | None,
    keywords: Any,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    namespace = Globals(capture, function.__globals__)
    namespace.prepare_for(code)
    holders = [capture.outside.cell(cell) for cell in function.__closure__ or ()]
    before = [_viewed(each.get("cell_contents")) for each in holders if each is not None]
    cells = tuple(CellType() if each is MISSING else CellType(each) for each in before)
    clone = FunctionType(code, namespace, function.__name__, _viewed(defaults), cells)
    clone.__kwdefaults__ = keywords and {name: _viewed(each) for name, each in keywords.items()}
    try:
        return call_own(capture, clone, *args, **kwargs)
    finally:
        for holder, cell, old in zip(holders, cells, before, strict=True):
            if holder is not None and old is not MISSING and cell.cell_contents is not old:
                holder.set("cell_contents", _bare(cell.cell_contents))


def _as_seen(condition: _C.SymBool, is_inverted: bool) -> object:
    """What code without source gets of a comparison, or of `~` on one."""
    capture, frame = hooks.capture, sys._getframe(1)
    if capture is None or not capture.is_sourceless:
        return condition
    if type(frame.f_globals) is dict and type(frame.f_locals.get("self")) in capture.numbers:
        frame = sys._getframe(2)  # that was the operator of a library's own number
    if type(frame.f_globals) is not Globals:
        return condition
    if is_inverted:
        return _C.sym_ite(condition, -1, -2)  # Python inverts a bool as an int
    return bool(condition) if frame.f_globals.uses_is else condition


def _uses_is(code: CodeType) -> bool:
    """Whether the code uses `is`, except with None. No `View` can intercept that operator."""
    if is_generated(code):  # it only looks for its sentinels
        return False
    steps = (pair for each in codes_in(code) for pair in pairwise(dis.get_instructions(each)))
    return any(b.opname == "IS_OP" and a.argrepr != "None" for a, b in steps)


def call_own(capture: Capture, function: Any, /, *args: object, **kwargs: object) -> object:
    """A function whose globals are a `Globals` already."""
    try:
        named = {name: _viewed(each) for name, each in kwargs.items()}
        result = _in_mode(capture, True, function, map(_viewed, args), named)
    finally:
        function.__globals__.flush()
    is_loop = type(result) is GeneratorType
    return _relayed(result) if is_loop else _bare(result)


def _relayed(generator: Any) -> Generator[object, object, object]:
    advance, given = generator.send, None
    while True:
        try:
            value = advance(given)
        except StopIteration as stop:
            return _bare(stop.value)
        try:
            advance, given = generator.send, _viewed((yield _bare(value)))
        except BaseException as error:
            advance, given = generator.throw, error


def calling_frame() -> FrameType:
    """The innermost frame that is not ours."""
    frame = sys._getframe(1)
    while package_of(dict.get(frame.f_globals, "__name__")) == "shapeguard" and frame.f_back:
        frame = frame.f_back
    return frame


def evaluate(
    capture: Capture, real: Callable[..., object], source: str | CodeType, /, *namespaces: Any
) -> Any:
    """`eval` and `exec`."""
    frame = calling_frame()
    own, local = (*namespaces, None, None)[:2]
    if own is not None and id(own) not in capture.outside.holders:
        # What it defines there must be plain functions, which are followed when they are called.
        return real(capture.contents_of(source), own, capture.contents_of(local))
    local = capture.contents_of(
        _bare(dict(frame.f_locals)) if own is None and local is None else local
    )
    own = frame.f_globals if own is None else own
    scope = Globals(capture, own.real if type(own) is Globals else own)
    text, mode = capture.contents_of(source), "eval" if real is eval else "exec"
    text = text.lstrip(" \t") if mode == "eval" and type(text) is str else text
    scope.prepare_for(
        code := text
        if type(text) is CodeType
        else compile(text, "<string>", mode, dont_inherit=True)
    )
    seen = scope if local is None else {name: _viewed(each) for name, each in local.items()}
    try:
        return _bare(_in_mode(capture, True, real, (code, scope, seen), {}))
    finally:
        scope.flush()
        if namespaces[1:] and local is not None:
            local.update(_bare(seen))
