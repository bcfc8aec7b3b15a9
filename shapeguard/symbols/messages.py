"""The errors for questions that a ShapeEnv cannot answer and for checks that fail."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from typing import Any, TypeAlias

from shapeguard import _C
from shapeguard.errors import DataDependentError, RuntimeAssertError, ShapeGuardError
from shapeguard.symbols import DimDynamic
from shapeguard.symbols.expressions import assuming

Message: TypeAlias = str | Callable[[], str] | None

_LONGEST_TEXT = 300
_MOST_SYMBOLS = 8
_DEEPEST_SUGGESTION = 8


def text_of(message: Message) -> str:
    # Slicing turns a subclass of str into a plain one.
    return str.__getitem__(str(message() if callable(message) else message), slice(None))


def _short(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


def _user_line() -> list[str]:
    code, lineno = _C.user_location()
    source = linecache.getline(code.co_filename, lineno).strip()
    return [f"at {code.co_filename}:{lineno}" + (f": {_short(source)}" if source else "")]


def _report(headline: str, *sections: list[str]) -> str:
    return "\n  ".join([headline, *(line for section in sections for line in section)])


def _describe_range(symbol: _C.SymInt | _C.SymFloat) -> str:
    if type(symbol) is _C.SymFloat:
        return "a float"
    low, high = _C.env_of(symbol).bounds(symbol)
    if low is None:
        return "any integer" if high is None else f"at most {high}"
    return f"at least {low}" if high is None else f"from {low} to {high}"


def _describe_symbols(value: Any) -> list[str]:
    infos = {info.name: info for info in _C.env_of(value)._symbols}
    symbols = _C.free_symbols(value)
    lines = []
    for symbol in symbols[:_MOST_SYMBOLS]:
        info = infos[_C.structure(symbol)[1]]
        if info.hint is None:
            lines.append(f"{_short(info.name)} is unbacked: {_describe_range(symbol)}")
        else:
            oblivious = info.dynamic is DimDynamic.OBLIVIOUS_SIZE
            lines.append(
                f"{_short(info.name)} = {info.hint}" + (" (oblivious)" if oblivious else "")
            )
    if len(symbols) > _MOST_SYMBOLS:
        lines.append(f"and {len(symbols) - _MOST_SYMBOLS} more symbols")
    return lines


def _can_check(cond: _C.SymBool) -> bool:
    """Whether checking `cond` would succeed and settle it."""
    env = _C.env_of(cond)
    if env._frozen or _C.hint(cond) is False:
        return False
    with assuming(env, [cond]) as is_possible:
        return is_possible and _C.statically_known_true(cond)


def _as_argument(cond: _C.SymBool, depth: int = 0) -> str:
    """Source that builds `cond`, where its printed `and`, `or` and `not` would branch on it."""
    op, *operands = _C.structure(cond)
    if op not in ("and_", "or_", "not_") or depth == _DEEPEST_SUGGESTION:
        return _short(cond)
    parts = [f"({_as_argument(operand, depth + 1)})" for operand in operands]
    return (
        f"sg.sym_not{parts[0]}" if op == "not_" else (" & " if op == "and_" else " | ").join(parts)
    )


def _suggest_checks(cond: Any) -> list[str]:
    sides = [side for side in (cond, _C.sym_not(cond)) if _can_check(side)]
    checks = " or ".join(f"sg.check({_short(_as_argument(side))})" for side in sides)
    lines = [f"If it is the same for every input, say which way first: {checks}."] if sides else []
    return [*lines, "If either branch is right, use sg.guard_or_false or sg.guard_or_true."]


def _reason(oblivious: bool) -> str:
    if oblivious:
        return "it differs between the example and one whose oblivious sizes are at least 2"
    return "it depends on data"


def undecided_branch(value: object, oblivious: bool) -> DataDependentError:
    cond = value if type(value) is _C.SymBool else value != 0
    headline = f"cannot decide whether {_short(cond)}: {_reason(oblivious)}"
    return DataDependentError(
        _report(headline, _describe_symbols(cond), _user_line(), _suggest_checks(cond))
    )


def branch_on_contents(place: str, where: str) -> DataDependentError:
    """`where` names the library's function that chooses by value."""
    error = DataDependentError(
        f"a branch depends on the contents of an array, and cannot keep both arms here\n  {place}"
    )
    error.add_note(
        "Only Python with source can: not torch's layers, nor compiled code such as sorted. "
        f"Write the choice as an if, or make it with {where}."
    )
    return error


def unknown_value(value: object, oblivious: bool) -> DataDependentError:
    headline = f"cannot make a plain number of {_short(value)}: {_reason(oblivious)}"
    advice = [
        "Hashing, repeating a list and compiled code all need its value. "
        "In a trace, arithmetic, array operations, if and for do not."
    ]
    return DataDependentError(_report(headline, _describe_symbols(value), _user_line(), advice))


def false_check(cond: bool | _C.SymBool, message: Message, proved: bool) -> RuntimeAssertError:
    headline = "check failed" if message is None else f"check failed: {text_of(message)}"
    if cond is False:
        return RuntimeAssertError(_report(headline, _user_line()))
    why = "contradicts what is known" if proved else "is false"
    return RuntimeAssertError(
        _report(headline, [f"{_short(cond)} {why}"], _describe_symbols(cond), _user_line())
    )


def contradicted_hint(value: object) -> RuntimeAssertError:
    headline = f"the example value of {_short(value)} contradicts an earlier check"
    return RuntimeAssertError(_report(headline, _describe_symbols(value), _user_line()))


def frozen(value: object) -> ShapeGuardError:
    headline = f"using {_short(value)} here needs a new guard, but its ShapeEnv is frozen"
    advice = ["A symbolic value cannot be used once its trace has ended."]
    return ShapeGuardError(_report(headline, _user_line(), advice))
