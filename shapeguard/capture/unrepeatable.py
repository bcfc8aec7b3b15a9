"""Dates, random names and answers of the system. They differ from call to call, and are no nodes.

The function may print them, and work out others from them. Any other use is refused.
"""

from __future__ import annotations

import datetime
import io
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from shapeguard import _C
from shapeguard.capture.hooks import hooks
from shapeguard.containers import Leaf, leaves, map_contents
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.graph.recorder import unsupported

if TYPE_CHECKING:
    from shapeguard.capture.library import Replacement
    from shapeguard.capture.session import Capture

HAS_NO_SAY = "has no say in sizes"
# Without a time, these take the present one.
_OF_A_TIME = time.localtime, time.gmtime, time.ctime, time.asctime
# Methods of a date's class, and the texts that NumPy takes for them.
PRESENT = ("now", "utcnow", "today")


class Unrepeatable(Leaf):
    __slots__ = ("_maker", "_sample")

    def __init__(self, maker: str, sample: object) -> None:
        self._maker, self._sample = maker, sample

    def _refuse(self, *others: object) -> NoReturn:
        raise unsupported(
            f"{self._maker} differs from call to call, and a replay cannot work with what it "
            "gives. Call it first, and pass the result as an argument."
        )

    __bool__ = __eq__ = __hash__ = __index__ = __iter__ = _refuse

    def _derived(
        self, function: Callable[..., object], /, *args: object, **kwargs: object
    ) -> object:
        capture = hooks.capture
        if capture is None or any(map(capture.is_array, leaves((args, kwargs)))):
            self._refuse()
        args, kwargs = capture.plain(map_contents((args, kwargs), _sample_of))
        made = function(*args, **kwargs)
        if type(made) is bool:  # no hook would see `is True`
            self._refuse()
        if callable(made):
            return lambda *args, **kwargs: self._derived(made, *args, **kwargs)
        return None if made is None else Unrepeatable(self._maker, made)

    def __getattr__(self, name: str) -> object:
        return self._derived(getattr, self, name)

    def _text(self, write: Callable[..., str], *spec: str) -> str:
        if hooks.capture is not None and hooks.capture.is_sourceless:
            self._refuse()
        return write(self._sample, *spec)

    def __format__(self, spec: str) -> str:
        return self._text(format, spec)

    def __str__(self) -> str:
        return self._text(str)

    def __repr__(self) -> str:
        return self._text(repr)


def _sample_of(leaf: object) -> object:
    return leaf._sample if type(leaf) is Unrepeatable else leaf


def _name_of(function: Callable[..., object]) -> str:
    home = getattr(function, "__module__", None)
    is_known_alone = home in (None, "builtins", os.name)
    return f"{function.__qualname__}()" if is_known_alone else f"{home}.{function.__qualname__}()"


def call(capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    if args and real in _OF_A_TIME:
        return call_pure(capture, real, *args)
    if capture.recorder is None or kwargs.get("seed") is not None:
        return capture.call_standard(real, *args, **kwargs)
    if capture.control.is_for_proof:
        capture.recorder.assume(f"what {_name_of(real)} gives {HAS_NO_SAY}")
        return capture.call_standard(real, *args, **kwargs)
    capture.has_unrepeatables = True
    return Unrepeatable(_name_of(real), capture.call_standard(real, *args, **kwargs))


def call_pure(
    capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    """Given a date, a clock's reading or a text that holds one, it gives another unrepeatable."""
    makers: list[str] = []

    def sample(leaf: object) -> object:
        if type(leaf) is Unrepeatable:
            makers.append(leaf._maker)
            return leaf._sample
        if type(leaf) in capture.numbers and _C.hint(symbol := capture.symbol(leaf)) is None:
            with suppress(KeyError):  # it depends on more than clocks
                reading = _C.evaluate(symbol, capture.clock_readings)
                makers.append("the clock")
                return reading
        if isinstance(leaf, str) and hasattr(leaf, "resolve"):
            return leaf.resolve(lambda each: capture.concrete(sample(each)))
        return leaf

    try:
        return capture.call_standard(real, *args, **kwargs)
    except (UnsupportedError, DataDependentError):
        given = capture.exposed((args, kwargs), for_text=True)
        args, kwargs = map_contents(given, sample)
        if not makers or any(map(_may_keep, leaves(given))):
            raise
    made = capture.call_standard(real, *args, **kwargs)
    if type(made) is bool:
        Unrepeatable(makers[0], made)._refuse()
    return None if made is None else Unrepeatable(makers[0], made)


def _may_keep(leaf: object) -> bool:
    """Whether a function could leave a sample with it, or has used it up. A real file is output."""
    is_live = hasattr(type(leaf), "__next__") and not isinstance(leaf, io.TextIOWrapper)
    return is_live or (callable(leaf) and leaf not in (str, repr))


def _formatted_time(capture: Capture, real: Callable[..., object], /, *args: object) -> object:
    return (call if len(args) == 1 else call_pure)(capture, real, *args)


def _temporary(
    capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    """The function may use the file, so its name is a real one. It must not outlive the call."""
    made = capture.call_standard(real, *args, **kwargs)
    path = made[1] if type(made) is tuple else getattr(made, "name", made)
    capture.temporary_names.add(os.fsdecode(os.path.basename(path)))
    return made


REPLACEMENTS: dict[object, Replacement] = {
    **dict.fromkeys((os.urandom, *_OF_A_TIME), call),
    **dict.fromkeys((datetime.timedelta, Path), call_pure),
    time.strftime: _formatted_time,
}
# By module and name, so that nothing is imported for their sake.
BY_NAME: dict[tuple[str, str], Replacement] = {
    (module, name): replacement
    for replacement, module, names in (
        (call, "secrets", "token_bytes token_hex token_urlsafe randbelow"),
        (call, "statistics", "samples"),
        (call, "uuid", "uuid1 uuid4 uuid6 uuid7"),
        (call, os.name, "getrandom getloadavg times"),
        (call, "time", "clock_gettime clock_gettime_ns"),
        (call, "resource", "getrusage"),
        (call, "shutil", "disk_usage"),
        (call, "subprocess", "run check_output getoutput getstatusoutput"),
        (call, "builtins", "input"),
        (call_pure, "json", "dumps dump"),
        (call_pure, os.path.__name__, "join basename dirname splitext normpath"),
        (call_pure, "pprint", "pformat"),
        (call_pure, "textwrap", "fill indent dedent shorten"),
        (_temporary, "tempfile", "mkstemp mkdtemp mktemp NamedTemporaryFile TemporaryDirectory"),
    )
    for name in names.split()
}
