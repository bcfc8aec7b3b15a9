"""Builtins that loop or branch in C, written in Python so that they can have regions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def greatest(best: object, *others: Any) -> object:
    for each in others:
        if each > best:
            best = each
    return best


def least(best: object, *others: Any) -> object:
    for each in others:
        if each < best:
            best = each
    return best


def extreme_by(values: Iterable[T], key: Callable[[T], object] | None, is_max: bool) -> T | None:
    best, best_key, has_one = None, None, False
    for each in values:
        own: Any = each if key is None else key(each)
        if not has_one or (own > best_key if is_max else own < best_key):
            best, best_key = each, own
        has_one = True
    if not has_one:
        raise ValueError("the iterable is empty")
    return best


def reduced(function: Callable[[object, T], T], values: Iterable[T], *start: T) -> T | None:
    total, has_one = start[0] if start else None, bool(start)
    for each in values:
        total, has_one = function(total, each) if has_one else each, True
    if not has_one:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def each_of(values: Iterable[T]) -> Iterator[T]:
    return (each for each in values)


def mapped(function: Callable[..., T], *iterables: Iterable[object]) -> Iterator[T]:
    return (function(*each) for each in zip(*iterables))  # noqa: B905


def filtered(test: Callable[[T], object] | None, values: Iterable[T]) -> Iterator[T]:
    return (each for each in values if (each if test is None else test(each)))


def pairs_of(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    return ((a, b) for a in range(start, stop, step) for b in range(a + step, stop, step))


def has(values: Iterable[object], wanted: object) -> bool:
    return any(each == wanted for each in values)


def are_equal(these: list[object], those: list[object]) -> bool:
    return len(these) == len(those) and all(these[at] == each for at, each in enumerate(those))


def extend(target: list[T], values: Iterable[T]) -> None:
    for each in values:
        target.append(each)


def columns(rows: Sequence[Sequence[T]], count: int) -> Iterator[tuple[T, ...]]:
    """`zip(*rows)`."""
    return iter([tuple(row[at] for row in rows) for at in range(count)])


def repeated(values: Iterable[T], turns: Iterable[int]) -> Iterator[T]:
    return (each for _ in turns for each in values)
