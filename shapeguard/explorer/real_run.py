"""Calling the user's function on real arrays, and leaving no mark of it."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

from shapeguard.explorer.paths import Path
from shapeguard.explorer.state import ModelState
from shapeguard.explorer.subject import Call, Subject
from shapeguard.watcher.pausing import unobserved

# Two runs that overlapped would each put back the other's changes.
_running = threading.RLock()


def run_for_real(
    subject: Subject,
    call: Call,
    traced: Iterable[Path],
    within: Callable[[Callable[[], object]], object] = lambda run: run(),
) -> Exception | None:
    """What the function raises, if anything. Every real run goes through here.

    `traced` shows what the function reaches. `within` makes the call itself, and may interrupt
    it: the undoing is outside it.
    """
    met = [each for path in traced for each in _objects_met(path)]
    state = ModelState(*subject.state.roots, *met)

    def run() -> None:
        with _protecting_accelerators():
            subject.fn(*call[0], **call[1])

    with _running, state.preserved(state.arrays), unobserved(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about inputs that the user never made
        try:
            within(run)
        except Exception as error:
            return error
        finally:
            subject.state.restore_bindings()  # it knows the caches that the traces filled
    return None


def _protecting_accelerators() -> AbstractContextManager[None]:
    torch = sys.modules.get("torch")
    if torch is None or not torch.accelerator.is_available():
        return nullcontext()
    from shapeguard.adapters.torch.lookups import LookupsTriedOnCpu

    return LookupsTriedOnCpu().pushed()  # type: ignore[no-untyped-call]


def _objects_met(path: Path) -> list[object]:
    """The modules and arrays that the trace came across, however the function reached them."""
    sources = [each.source for each in path.recorder.expectations]
    sources += [node.meta["source"] for node in path.recorder.nodes if node.op == "get_attr"]
    return [each.root.key for each in sources if each.root.kind == "object"]
