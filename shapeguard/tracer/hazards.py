"""Notices things a function did that a graph would silently get wrong."""

from __future__ import annotations

import opcode
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType
from typing import Any

from shapeguard import errors
from shapeguard.adapters.source_code import package_of
from shapeguard.errors import UnsupportedError
from shapeguard.failures import describe_place
from shapeguard.graph.recorder import Recorder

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
            if not deliberate and package_of(module) not in _LIBRARIES:
                place = describe_place(code.co_filename, handler.tb_lineno)
                error.add_note(f"An except clause caught this, which eager would not run: {place}")
                raise error
    finally:
        errors.refusals.made = outer
        made.clear()


@contextmanager
def no_frozen_draws(library: str, recorder: Recorder) -> Iterator[None]:
    """Refuses a draw from a global generator that the front end did not record."""
    own = "np.random" if library == "numpy" else "torch.default_generator"
    generators = _global_generators(library)
    before = {name: get_state() for name, (get_state, _) in generators.items()}
    yield
    if not recorder.ran_alone():
        del generators[own]  # the draw may be another thread's
    for name, (get_state, set_state) in generators.items():
        if _comparable(get_state()) != _comparable(before[name]):
            set_state(before[name])
            raise UnsupportedError(
                f"the function used {name} in a way that is not traced, and its draws would be "
                f"frozen into a constant. Call {library}'s own functions yourself, or pass the "
                "value as an argument."
            )


def _global_generators(library: str) -> dict[str, tuple[Any, Any]]:
    """How to get and set the state of each."""
    found: dict[str, tuple[Any, Any]] = {"Python's random": (random.getstate, random.setstate)}
    if module := sys.modules.get("numpy.random"):
        found["np.random"] = partial(module.get_state, legacy=False), module.set_state
    if library == "torch":
        generator = sys.modules["torch"].default_generator
        found["torch.default_generator"] = generator.get_state, generator.set_state
    return found


def _comparable(state: Any) -> Any:
    if type(state) is dict:
        return {key: _comparable(value) for key, value in state.items()}
    array = state.numpy() if hasattr(state, "numpy") else state
    return array.tobytes() if hasattr(array, "tobytes") else state
