"""`verify` for code that no one has declared a range for, and what its failures mean."""

from __future__ import annotations

import re
import time
import traceback
from collections.abc import Callable, Mapping, Sequence

from shapeguard.containers import leaves
from shapeguard.errors import GuardFailure, RuntimeAssertError
from shapeguard.explorer.arrays import resized
from shapeguard.ownership import package_of
from shapeguard.spec.nesting import is_array
from shapeguard.spec.patterns import Spec
from shapeguard.verifier import Region, Verification, verify
from shapeguard.verifier.places import is_raised_on_purpose

_LEAST_SECONDS = 0.05
# A model that takes only one batch size or one length is at fault, unless it has it by name.
_NEVER_A_WIDTH = re.compile(r"[bstl]|bs|bsz|(batch|seq|time|pos|len|leading|tokens).*", re.I)
_CHANNELS = re.compile(r"c|.*ch(an.*)?", re.I)


class Budget:
    """What one function may spend, over all its calls to `verify`."""

    def __init__(self, seconds: float, max_paths: int) -> None:
        self._end, self._max_paths = time.monotonic() + seconds, max_paths

    def verify(
        self,
        fn: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        dynamic_shapes: Spec = None,
        where: Sequence[str] = (),
    ) -> Verification:
        return verify(
            fn,
            args,
            kwargs,
            dynamic_shapes=dynamic_shapes,
            where=where,
            max_paths=self._max_paths,
            timeout=max(round(self._end - time.monotonic(), 1), _LEAST_SECONDS),
        )


def verify_with_own_widths(
    fn: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    owner: object,
    budget: Budget,
) -> tuple[Verification, dict[str, int]]:
    """Verifies `fn`, with each axis fixed that `owner`'s weights fix. Gives those axes too.

    A contract calls the width of a layer's input `d`, and does not mean that any `d` will do.
    """
    result = budget.verify(fn, args, kwargs)
    # Where it never runs to the end, the path that gets furthest shows what fits.
    ran = [r for r in result.regions if r.status != "invalid" or is_mismatch(r.error)]
    ran = ran or sorted(result.regions, key=progress_of)[-1:]
    if owner is None or result.status != "invalid" or not (widths := _widths(result, ran, owner)):
        return result, {}
    space = result._subject.space
    there = tuple(space.symbols[name] == size for name, size in widths.items())
    if (point := space.smallest(there)) in ("none", "unknown"):
        return result, {}
    assert isinstance(point, dict)
    where = [f"{name} == {size}" for name, size in widths.items()]
    return budget.verify(fn, *result._subject.call_at(point, resized), where=where), widths


def _widths(result: Verification, ran: Sequence[Region], owner: object) -> dict[str, int]:
    """The axes at which only one size runs, or that size and 1, if `owner` holds that size."""
    space, cubes = result._subject.space, [cube for region in ran for cube in region._cubes]
    held = list(leaves(owner))
    own = {size for each in held if is_array(each) for size in each.shape}
    own |= {each for each in held if type(each) is int and each > 1}
    widths = {}
    for name, symbol in space.symbols.items():
        least = space.smallest_of((*cube, symbol > 1) for cube in cubes)
        if least is None and _CHANNELS.fullmatch(name):  # another axis that must be 1 is a fault
            least = space.smallest_of(cubes)
        if least is None or least[name] not in own:
            continue
        if _NEVER_A_WIDTH.fullmatch(name) and getattr(owner, "__dict__", {}).get(name) is None:
            continue
        if all(space.is_empty((*cube, symbol > least[name])) for cube in cubes):
            widths[name] = least[name]
    return widths


def progress_of(region: Region) -> int:
    """How many operations its path gets through."""
    return len(region._path.recorder.nodes)


def failures(result: Verification) -> list[tuple[Region, Exception]]:
    """Each invalid region with its error, smallest first."""
    invalid = [region for region in result.regions if region.status == "invalid"]
    return [(region, region.error) for region in invalid if region.error is not None]


def is_of_data(region: Region, result: Verification) -> bool:
    """The failure comes from what the arrays hold, as with a singular matrix."""
    breaks_assumption = any(each._doubt == "broken assumption" for each in result.regions)
    return (region._needs_data or breaks_assumption) and not is_mismatch(region.error)


def is_mismatch(error: Exception | None) -> bool:
    """A contract or an annotation was broken: the function's own, or that of one that it calls."""
    checker = package_of(type(error).__module__)
    return isinstance(error, GuardFailure) or checker in ("jaxtyping", "beartype", "typeguard")


def is_rejection(error: Exception) -> bool:
    """The code refused its input itself: by `raise`, `assert`, `sg.check` or `torch._check`."""
    callers = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    checked = isinstance(error, RuntimeAssertError) or callers[-1:] == ["_check_with"]
    return checked or (bool(callers) and not is_mismatch(error) and is_raised_on_purpose(error))
