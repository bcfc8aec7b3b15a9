"""Runs users' code in other processes, so that what hangs or crashes loses only its own answer."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from shapeguard.project.importing import Unbuildable, error_text, import_file, lines_in

TaskT = TypeVar("TaskT")
AnswerT = TypeVar("AnswerT")

# How long a task may overrun its own limit, as inside a kernel, before its process is ended.
GRACE_SECONDS = 10.0
_PATIENCE = ". If it is only slow, raise the timeout"
_FORKS = "forkserver" in multiprocessing.get_all_start_methods()
_CONTEXT: Any = multiprocessing.get_context("forkserver" if _FORKS else "spawn")


class NoAnswer(NamedTuple):
    """Stands for the answer of a task that did not give one."""

    # For "task" the reason is a sentence. For the others it is a predicate, as "timed out".
    cause: Literal["import", "process", "task"]
    reason: str

    def sentence(self, module: str = "it") -> str:
        subject = {"import": f"importing {module} ", "process": "it ", "task": ""}[self.cause]
        return subject + self.reason


class Batch(NamedTuple, Generic[TaskT]):
    """Tasks for one process, in order, and the file or module to import before them."""

    # Put first on `sys.path`. Batches share a process only if they agree on it.
    search_path: tuple[str, ...]
    module: Path | str
    tasks: Sequence[TaskT]


def preload(modules: Iterable[str]) -> None:
    """Starts to import them, once for all workers, while the caller goes on."""
    if _FORKS:
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload([*modules, "shapeguard.project.preloaded"])
        forkserver.ensure_running()


def processor_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_batches(
    perform: Callable[[TaskT], AnswerT],
    batches: Iterable[Batch[TaskT]],
    jobs: int,
    seconds: float,
) -> Iterator[tuple[TaskT, AnswerT | NoAnswer]]:
    """Each answer as it comes. `seconds` is the limit that a task sets itself."""
    pending = deque(batches)
    workers: list[_Worker[TaskT]] = []
    try:
        while pending or workers:
            while pending and len(workers) < jobs:
                workers.append(_Worker(perform, pending.popleft(), seconds + GRACE_SECONDS))
            soonest = min(each.deadline for each in workers) - time.monotonic()
            # A crashed worker's own children may keep its pipe open, so look at it now and then.
            wait([each.pipe for each in workers], min(max(soonest, 0), 1))
            for worker in list(workers):
                yield from worker.answers()
                if worker.is_lost and worker.tasks:
                    pending.appendleft(worker.remainder())
                if worker.is_lost or not (worker.tasks or worker.take_from(pending)):
                    worker.end()
                    workers.remove(worker)
    finally:
        for worker in workers:
            worker.end()


class _Worker(Generic[TaskT]):
    def __init__(
        self, perform: Callable[[TaskT], object], batch: Batch[TaskT], seconds: float
    ) -> None:
        self._seconds = seconds
        self.pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(perform, batch.search_path, theirs))
        with _without_main():
            self._process.start()
        theirs.close()
        self.is_lost = False
        self._begin(batch)

    def _begin(self, batch: Batch[TaskT]) -> None:
        self._batch, self.tasks, self._has_imported = batch, deque(batch.tasks), False
        self.deadline = time.monotonic() + self._seconds
        try:
            self.pipe.send(batch)
        except OSError:  # it has died, which `answers` will report
            self._process.kill()

    def take_from(self, pending: deque[Batch[TaskT]]) -> bool:
        if fits := bool(pending) and pending[0].search_path == self._batch.search_path:
            self._begin(pending.popleft())
        return fits

    def remainder(self) -> Batch[TaskT]:
        return self._batch._replace(tasks=list(self.tasks))

    def answers(self) -> Iterator[tuple[TaskT, Any]]:
        while self.tasks and not self.is_lost and (received := self._receive()):
            answer = received[0]
            self.deadline = time.monotonic() + self._seconds
            if self._has_imported:
                yield self.tasks.popleft(), answer
            while not self._has_imported and answer is not None and self.tasks:
                yield self.tasks.popleft(), NoAnswer("import", answer.reason)
            self._has_imported = True

    def _receive(self) -> list[Any]:
        """The next answer, if there is one yet."""
        is_alive = self._process.is_alive()
        try:
            if self.pipe.poll():
                return [self.pipe.recv()]
        except (EOFError, OSError):
            self._process.join(1)
            is_alive = False
        self.is_lost = not is_alive or time.monotonic() >= self.deadline
        if not is_alive:
            return [NoAnswer("process", f"crashed its process ({_cause(self._process.exitcode)})")]
        return [
            NoAnswer("process", f"timed out, and was stopped after {self._seconds:g} s{_PATIENCE}")
        ] * self.is_lost

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


@contextmanager
def _without_main() -> Iterator[None]:
    """A new process would run the main script again, which may be a whole test suite."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _cause(code: int | None) -> str:
    if code is not None and code < 0:
        return str(signal.strsignal(-code))
    return f"exit code {code}"


def _serve(
    perform: Callable[[object], object], search_path: Sequence[str], pipe: Connection
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    with open(os.devnull, "wb") as nowhere:  # what users' code prints would spoil the report
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    warnings.simplefilter("ignore")
    sys.path[:0] = search_path
    del sys.argv[1:]
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # or each size that is run would be compiled
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    while True:
        batch = pipe.recv()
        pipe.send(failure := _try_import(batch.module))
        for task in batch.tasks if failure is None else ():
            try:
                pipe.send(perform(task))
            except BaseException as error:  # `sys.exit` too
                reason = str(error) if isinstance(error, Unbuildable) else error_text(error)
                pipe.send(NoAnswer("task", reason))


def _try_import(module: Path | str) -> NoAnswer | None:
    try:
        import_file(module) if isinstance(module, Path) else importlib.import_module(module)
    except BaseException as error:
        at = "".join(f" on line {line}" for line in lines_in(error, Path(module))[:1])
        return NoAnswer("import", f"raises {error_text(error)}{at}")
    return None
