"""The pytest hooks. Functions are verified after the last test, and in other processes."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pytest

from shapeguard.failures import counted
from shapeguard.progress import Progress
from shapeguard.project import workers
from shapeguard.project.files import shown
from shapeguard.project.settings import UsageError, read_settings
from shapeguard.suite.calls import Calls, Function
from shapeguard.suite.inferring import Inference, infer
from shapeguard.suite.recording import CallRecorder, merge

# For each function. The structures that were seen at the most sizes are chosen.
MAX_VERIFIED_STRUCTURES = 4
_KEY = "shapeguard_calls"


class SuitePlugin:
    def __init__(self, config: pytest.Config, options: Sequence[str]) -> None:
        self._packages = [name.strip() for option in options for name in option.split(",")]
        for name in self._packages:
            if not all(part.isidentifier() for part in name.split(".")):
                raise pytest.UsageError(f"--shapeguard takes a name to import, not {name!r}")
        try:
            self._settings = read_settings(config.rootpath)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        self._recorder = CallRecorder(self._packages)
        # What the processes that ran the tests had on `sys.path`, and whether they loaded torch.
        self._search_path: dict[str, None] = {}
        self._uses_torch = False
        self._inferences: dict[Function, list[Inference]] | None = None

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        with self._recorder.recording():
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Iterator[None]:
        with self._recorder.recording():
            yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        """Under xdist, the sizes that one function was given arrive from several processes."""
        if output := getattr(node, "workeroutput", {}).get(_KEY):
            recorded, search_path, uses_torch = pickle.loads(output)
            self._search_path.update(dict.fromkeys(search_path))
            self._uses_torch |= uses_torch
            for structures in recorded.values():
                for key, calls in structures.items():
                    merge(self._recorder.recorded, key, calls)

    @pytest.hookimpl(tryfirst=True)  # before other plugins write their reports
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._uses_torch |= "torch" in sys.modules
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output[_KEY] = pickle.dumps((self._recorder.recorded, sys.path, self._uses_torch))
        elif session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self._inferences = {
                function: [] for function in sorted(self._recorder.recorded, key=_place)
            }
            for function, inference in self._infer():
                if inference not in self._inferences[function]:
                    self._inferences[function].append(inference)
            for function, inferences in self._inferences.items():
                if failing := [each for each in inferences if each.fails]:
                    _report_failure(session, function, failing)

    def _infer(self) -> Iterator[tuple[Function, Inference]]:
        modules: dict[str, list[Calls]] = {}
        for function, structures in self._recorder.recorded.items():
            ranked = sorted(structures.items(), key=lambda each: (_rank(each[1]), each[0]))
            usable = [calls for _, calls in ranked if calls.sample.pickled]
            if usable:
                modules.setdefault(function.module, []).extend(usable[:MAX_VERIFIED_STRUCTURES])
            else:
                yield function, Inference(f"is skipped: {ranked[0][1].sample.problem}")
        if not modules:
            return
        workers.preload(["shapeguard.suite.inferring", *["torch"] * self._uses_torch])
        path, settings = tuple(self._search_path), self._settings
        batches = [workers.Batch(path, name, each) for name, each in modules.items()]
        jobs, total = settings.jobs or workers.processor_count(), sum(map(len, modules.values()))
        answers = workers.run_batches(partial(infer, settings), batches, jobs, settings.timeout)
        with Progress("shapeguard") as progress:
            for done, (calls, answer) in enumerate(answers, 1):
                progress.show(f"{done}/{total} {calls.function.name}")
                if isinstance(answer, workers.NoAnswer):
                    answer = Inference(f"is skipped: {answer.sentence()}")
                yield calls.function, answer

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._inferences is None:
            return
        packages = ", ".join(self._packages)
        terminalreporter.section(f"shapeguard: {packages}")
        for function, inferences in self._inferences.items():
            place = f"{shown(Path(function.file))}:{function.line}"
            for verdict, fails in dict.fromkeys((each.verdict, each.fails) for each in inferences):
                details = [line for e in inferences if e.verdict == verdict for line in e.details]
                text = "\n  ".join([f"{place}: {function.name} {verdict}", *details])
                terminalreporter.line(text, red=fails)
        if not self._inferences:
            terminalreporter.line(f"no test passed an array to a function of {packages}")
        elif not any(each.fails for found in self._inferences.values() for each in found):
            terminalreporter.line(f"{counted(len(self._inferences), 'function')}, and none fails")


def _report_failure(
    session: pytest.Session, function: Function, inferences: Sequence[Inference]
) -> None:
    """Reports one more failed test, which pytest's last line and its JUnit file then count."""
    file = shown(Path(function.file))
    nodeid, location = f"{file}::{function.name}", (file, function.line - 1, function.name)
    text = "\n".join(dict.fromkeys(f"{function.name} {each.verdict}" for each in inferences))
    hook = session.config.hook
    if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
        reporter.ensure_newline()  # or it would print the last file's progress again
    session.testscollected += 1
    session.exitstatus = pytest.ExitCode.TESTS_FAILED
    hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for report in (
        pytest.TestReport(nodeid, location, {}, "failed", text, "call"),
        pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
    ):
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)


def _place(function: Function) -> tuple[str, int]:
    return function.file, function.line


def _rank(calls: Calls) -> tuple[int, int]:
    return -len(calls.direct_sizes), -len(calls.sizes)
