"""torch's process-wide settings, such as those that `sdpa_kernel` changes.

Reading one is guarded. Setting one changes nothing while tracing: the operators that follow are
replayed under it.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from shapeguard.adapters.torch import global_settings, private_python
from shapeguard.capture.holders import CONSTANTS

if TYPE_CHECKING:
    from shapeguard.adapters.torch.trace import Trace

_GETTER = re.compile(r"_?(get_|is_|are_|current_device$|device_count$)")
# The function may change these, so the trace keeps track of them in other ways.
_TRACKED_ELSEWHERE = re.compile(
    "autocast|grad|inference|rng|torch_function|tracing|functorch|mode_enabled"
)


def replacement(trace: Trace, callee: Callable[..., object]) -> Callable[..., object] | None:
    name = callee.__name__
    for setting, (getter, setter) in private_python.SETTINGS.items():
        if callee is getter:
            return partial(_get, trace, setting)
        if callee is setter:
            return partial(_set, trace, setting)
    is_getter = (
        _GETTER.match(name)
        and not _TRACKED_ELSEWHERE.search(name)
        and not trace.capture.follows(callee)
    )
    return partial(_guarded_answer, trace, callee) if is_getter else None


def _guarded_answer(
    trace: Trace, getter: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    capture = trace.capture
    answer = capture.call_library(capture.libraries[0], getter, *args, **kwargs)
    is_plain = not kwargs and CONSTANTS.issuperset(map(type, (answer, *args)))
    if is_plain and not trace.depth:
        capture.outside.query(f"{getter.__module__}.{getter.__name__}{args or '()'}", getter, *args)
    return answer


def _get(trace: Trace, setting: str) -> object:
    """The value that the function has set, or else the real one, with a guard."""
    if setting in trace.settings:
        return trace.settings[setting]
    return trace.capture.outside.query(
        f"torch's setting {setting}", private_python.SETTINGS[setting][0]
    )


def _set(trace: Trace, setting: str, value: object) -> None:
    value = trace.capture.plain(trace.capture.exposed(value))
    trace.settings.pop(setting, None)
    if value != trace.capture.exposed(_get(trace, setting)):
        trace.settings[setting] = list(value) if type(value) is list else value


def record_lasting_changes(trace: Trace) -> None:
    for setting, value in trace.settings.items():
        trace.record(global_settings.change_setting, (setting, value))
