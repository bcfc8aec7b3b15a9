"""What the bytecode shows of how a truth test or a name is used."""

from __future__ import annotations

import dis
import re
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any

from shapeguard.adapters.source_code import package_of

_STEPS = 24
_NO_EFFECT = ("NOP", "EXTENDED_ARG", "NOT_TAKEN", "PUSH_NULL", "PRECALL")
# Calls that change nothing, by which libraries ask whether they are being traced.
_PREDICATE = re.compile(r"is_\w*(compiling|exporting|tracing)")
_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_DEREF")

# Constraints of distributions that stop at a matrix that is not symmetric. Their caller raises.
_CHECKS_THAT_RETURN_EARLY = ("_PositiveDefinite.check", "_PositiveSemidefinite.check")

_State = tuple[int, tuple[Any, ...]]


class _Opaque(Exception):
    """The next instruction may have an effect, or needs a value that is not at hand."""


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> dict[int, tuple[dis.Instruction, int]]:
    """Each instruction by its offset, with the offset of the one after it."""
    listed = list(dis.get_instructions(code))
    following = [each.offset for each in listed[1:]]
    return {
        each.offset: (each, after) for each, after in zip(listed, [*following, -1], strict=True)
    }


def outcome_is_unused(frame: FrameType) -> bool | None:
    """An answer that serves both ways for the truth test that `frame` is making, if one does.

    Given a mask, `n > 1 and mask is None` is false for every `n`, so it needs no guard. Both ways
    on from the test are followed for as long as they have no effect. If they meet with equal
    stacks, either answer gives the same program.
    """
    listed = _instructions(frame.f_code)
    start = frame.f_lasti
    if start not in listed:
        return None
    name = listed[start][0].opname
    if "JUMP" not in name and name != "TO_BOOL":
        return None
    # From Python 3.12, `a and b` tests a copy of `a`.
    copies = [each for each, after in listed.values() if after == start and each.opname == "COPY"]
    depth = 2 if copies and copies[0].arg == 1 else 1
    paths = [_follow(frame, (start, (answer,) * depth)) for answer in (True, False)]
    for offset, stack in paths[0]:
        for other_offset, other in paths[1]:
            if offset == other_offset and list(map(id, stack)) == list(map(id, other)):
                # The answer that drops the condition itself leaves only plain values behind.
                return "TRUE" not in _first_jump(listed, start)
    return None


def is_loading_callee(frame: FrameType) -> bool:
    """Whether `frame` is looking up the `name` of `name(...)`."""
    listed = _instructions(frame.f_code)
    if frame.f_lasti not in listed:
        return False
    load, after = listed[frame.f_lasti]
    if load.opname != "LOAD_GLOBAL" or listed[after][0].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return False
    return _start_of(load) in _call_starts(frame.f_code)


def _start_of(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    place = instruction.positions or dis.Positions()
    return place.lineno, place.col_offset


@lru_cache(maxsize=256)
def _call_starts(code: CodeType) -> set[tuple[int | None, int | None]]:
    calls = [each for each, _ in _instructions(code).values() if each.opname == "CALL"]
    return {start for start in map(_start_of, calls) if None not in start}


def is_torchs(frame: FrameType) -> bool:
    return package_of(frame.f_globals.get("__name__")) == "torch"


def answer_that_passes_validation(frame: FrameType) -> bool | None:
    """The answer to a truth test whose other answer leads only to `raise`, as in an `assert`."""
    if is_torchs(frame) and frame.f_code.co_qualname in _CHECKS_THAT_RETURN_EARLY:
        return True
    listed = _instructions(frame.f_code)
    if frame.f_lasti not in listed:
        return None
    test, after = listed[frame.f_lasti]
    if test.opname == "TO_BOOL":
        test, after = listed[after]
    while test.opname == "EXTENDED_ARG":
        test, after = listed[after]
    if not test.opname.startswith("POP_JUMP"):
        return None
    while not listed[after][0].opname.startswith(("JUMP", "POP_JUMP", "RETURN", "RAISE")):
        after = listed[after][1]
    return "TRUE" in test.opname if listed[after][0].opname == "RAISE_VARARGS" else None


def _first_jump(listed: dict[int, tuple[dis.Instruction, int]], offset: int) -> str:
    while "JUMP" not in listed[offset][0].opname:
        offset = listed[offset][1]
    return listed[offset][0].opname


def _follow(frame: FrameType, state: _State) -> list[_State]:
    listed, seen = _instructions(frame.f_code), []
    try:
        for _ in range(_STEPS):
            state = _step(frame, *listed[state[0]], state[1])
            seen.append(state)
    except (_Opaque, IndexError, KeyError):
        pass
    return seen


def _truth(value: Any) -> bool:
    if value is not None and type(value) not in (bool, int, float, str):
        raise _Opaque
    return bool(value)


def _step(frame: FrameType, step: dis.Instruction, after: int, stack: tuple[Any, ...]) -> _State:
    name = step.opname
    if name in _NO_EFFECT:
        return after, stack
    if name in _LOADS:
        return after, (*stack, frame.f_locals[step.argval])
    if name == "LOAD_GLOBAL":
        return after, (*stack, frame.f_globals[step.argval])
    if name == "LOAD_CONST":
        return after, (*stack, step.argval)
    if name == "COPY" and step.arg == 1:
        return after, (*stack, stack[-1])
    top, rest = stack[-1], stack[:-1]
    if name in ("LOAD_ATTR", "LOAD_METHOD") and type(top) is ModuleType:
        return after, (*rest, vars(top)[step.argval])
    if name == "CALL" and not step.arg and _PREDICATE.fullmatch(getattr(top, "__name__", "")):
        return after, (*rest, top())
    if name == "POP_TOP":
        return after, rest
    if name in ("TO_BOOL", "UNARY_NOT"):
        return after, (*rest, _truth(top) == (name == "TO_BOOL"))
    if name == "IS_OP":
        return after, (*rest[:-1], (rest[-1] is top) != bool(step.arg))
    if name.endswith("_OR_POP"):
        return (step.argval, stack) if _truth(top) == ("TRUE" in name) else (after, rest)
    if name.startswith("POP_JUMP") and "BACKWARD" not in name:
        if name.endswith("NONE"):
            jumps = (top is None) != name.endswith("NOT_NONE")
        else:
            jumps = _truth(top) == name.endswith("TRUE")
        return step.argval if jumps else after, rest
    raise _Opaque
