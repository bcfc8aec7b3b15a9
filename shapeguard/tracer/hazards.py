"""Notices things a function did that a graph would silently get wrong."""

from __future__ import annotations

import opcode
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from shapeguard import errors
from shapeguard.errors import UnsupportedError
from shapeguard.failures import describe_place

_IS, _LOAD_CONST = opcode.opmap["IS_OP"], opcode.opmap["LOAD_CONST"]
_LIBRARIES = ("shapeguard", "numpy", "torch", "contextlib")


def compares_identity(codes: Iterable[CodeType]) -> bool:
    """Whether any of this code uses `id`, or `is` on something other than a constant."""
    for code in codes:
        operations = code.co_code[::2].replace(bytes((_LOAD_CONST, _IS)), b"")
        if _IS in operations or "id" in code.co_names:
            return True
    return False


@contextmanager
def refusals_not_swallowed() -> Iterator[None]:
    """A broad `except` must not turn our refusal into a branch that eager would never take."""
    outer, errors.refusals.made = errors.refusals.made, []
    made = errors.refusals.made
    try:
        yield
        for error in made:
            if (handler := error.__traceback__) is None:
                continue
            code = handler.tb_frame.f_code
            module = handler.tb_frame.f_globals.get("__name__", "")
            deliberate = {type(error).__name__, "ShapeGuardError"} & {*code.co_names}
            if not deliberate and module.partition(".")[0] not in _LIBRARIES:
                place = describe_place(code.co_filename, handler.tb_lineno)
                error.add_note(f"An except clause caught this, which eager would not run: {place}")
                raise error
    finally:
        errors.refusals.made = outer
        made.clear()


@contextmanager
def no_frozen_draws(library: str) -> Iterator[None]:
    """Refuses draws from a global generator that this front end does not record."""
    generators: list[tuple[str, Any, Any]] = [("Python's random", random.getstate, random.setstate)]
    if library != "numpy" and (module := sys.modules.get("numpy.random")):
        generators.append(("np.random", module.get_state, module.set_state))
    if library == "torch" and threading.active_count() == 1:  # another thread may draw at will
        direct = sys.modules["torch"].default_generator
        generators.append(("torch.default_generator", direct.get_state, direct.set_state))
    before = [get_state() for _, get_state, _ in generators]
    yield
    for (name, get_state, set_state), state in zip(generators, before, strict=True):
        if _comparable(get_state()) != _comparable(state):
            set_state(state)
            raise UnsupportedError(
                f"the function used {name}, and its draws would be frozen into a constant. "
                f"Draw with {library}'s own functions, or pass the value as an argument."
            )


def _comparable(state: Any) -> list[Any]:
    parts = state if isinstance(state, tuple) else [state.numpy()]
    return [part.tobytes() if hasattr(part, "tobytes") else part for part in parts]
