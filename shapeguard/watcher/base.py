"""The watch. C takes the familiar steps, and this the rest."""

from __future__ import annotations

import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from shapeguard import _C
from shapeguard.checks import binder_for
from shapeguard.contracts.contract import declared_contract
from shapeguard.contracts.dynamo import uncompiled
from shapeguard.contracts.wrapper import as_traced, bound_arguments
from shapeguard.displayable import Displayable
from shapeguard.errors import GuardFailure
from shapeguard.graph.recorder import active, user_place
from shapeguard.spec.nesting import Mismatch
from shapeguard.watcher.compilations import MARK_KINDS, predict
from shapeguard.watcher.describing import Description, Outline, Traced, Unreadable
from shapeguard.watcher.expecting import Admission
from shapeguard.watcher.findings import Findings, Report, section
from shapeguard.watcher.freezing import Frozen
from shapeguard.watcher.inlining import prepare_torch
from shapeguard.watcher.journal import Journal
from shapeguard.watcher.learned import Learned
from shapeguard.watcher.pausing import live_watches, this_thread
from shapeguard.watcher.ranks import Gathered
from shapeguard.watcher.specs import portable
from shapeguard.watcher.steps import Column, Step
from shapeguard.watcher.subject import Subject

MAX_MISMATCHES_KEPT = 5


class Watch(_C.Observer, Learned, Displayable):
    """Learns the shapes that pass, and refuses those that are not expected."""

    def __init__(
        self,
        subject: Subject,
        function: Callable[..., Any] | None,
        expect: Any,
        where: Any,
        on_mismatch: str,
    ) -> None:
        self._expected = None
        if expect is not None:
            specs = subject.specs_by_parameter(expect)
            self._expected = declared_contract(subject.signature, specs, None, where)
            self._expected.of_batches = subject.is_iterable
        super().__init__(binder_for(subject.signature), function, expect is not None)
        self._subject, self._function, self._on_mismatch = subject, function, on_mismatch
        self._journal = Journal(subject.signature)
        self._frozen: Frozen | None = None
        self._names: dict[Column, str] = {}
        self._mismatches: list[str] = []
        self._mismatch_count = 0
        self._lock = threading.RLock()
        self._token = uuid.uuid4().hex
        live_watches[self._token] = self
        prepare_torch()

    def predict_compiles(self, mark_as: str = "dynamic") -> int:
        """How often `torch.compile` would compile for these inputs. The model can add more.

        `mark_as` is what an axis becomes once it changes: "dynamic", "unbacked" or "oblivious".
        """
        if mark_as not in MARK_KINDS:
            raise ValueError(f"mark_as must be one of {MARK_KINDS}, not {mark_as!r}")
        return len(predict(self._findings().seen.kept, mark_as).compilations)

    def report(self) -> str:
        """The shapes, what changed when, each compilation's cause, and the marks that save some."""
        lines = [self._title(), *self._findings().lines(), *section(*self._mismatch_section())]
        return Report("\n".join(lines))

    def freeze(self) -> None:
        """From now on, enforce the ranks, dtypes, constant axes and relations seen so far."""
        with self._lock:
            findings = self._findings()
            if not findings.seen.kept:
                raise ValueError(
                    "the watch has learned from no step, so there is nothing to freeze"
                )
            self._frozen = Frozen(findings.seen, findings.knowledge)

    def remove(self) -> None:
        """Stop watching. What was learned stays."""
        self._removed = True

    def gather(self, group: Any = None) -> Gathered:
        """Merge the observations of all ranks. A collective: every rank of `group` must call it."""
        distributed = sys.modules.get("torch.distributed")
        if (
            distributed is None
            or not distributed.is_available()
            or not distributed.is_initialized()
        ):
            ranks = [(self._findings().seen, self._outlines())]
        else:
            ranks = [None] * distributed.get_world_size(group)  # type: ignore[list-item]
            own = self._findings().seen, [portable(each) for each in self._outlines()]
            distributed.all_gather_object(ranks, own, group=group)
        outlines = [*self._outlines(), *(each for _, others in ranks for each in others)]
        return Gathered(self._subject, [seen for seen, _ in ranks], outlines, dict(self._names))

    def _findings(self) -> Findings:
        with self._lock:
            seen = self._journal.observations(self)
            return Findings(seen, dict(self._names), self._journal.uses_torch)

    def _outlines(self) -> list[dict[str, Outline]]:
        return self._journal.outlines[:]

    def _title(self) -> str:
        state = ", removed" if self._removed else ", frozen" if self._frozen else ""
        return f"{self._subject.name}: {self.steps} step{'s' * (self.steps != 1)}{state}"

    def _mismatch_section(self) -> tuple[str, list[str]]:
        return f"Mismatches ({self._mismatch_count} in all)", self._mismatches[:]

    @uncompiled
    def _learn(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        if active.recorder is None and not this_thread.paused:
            self._learn_from(args, kwargs)
        return None if self._function is None else as_traced(self._function)

    def _learn_from(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if (arguments := bound_arguments(self._subject.signature, args, kwargs)) is None:
            return
        try:
            description = Description(arguments, with_grad_mode=not self._subject.is_iterable)
        except Traced:
            return
        except Unreadable:
            description = None
        given = list(self._subject.signature.bind(*args, **kwargs).arguments)
        with self._lock:
            problem = self._take_step(arguments, given, description)
        if problem is not None and self._on_mismatch == "raise":
            raise GuardFailure(f"{self._subject.name}, {problem}\n  {user_place()}")
        if problem is not None:
            code, line = _C.user_location()
            text = f"{self._subject.name}, {problem}"
            warnings.warn_explicit(text, UserWarning, code.co_filename, line)

    def _take_step(
        self, arguments: Mapping[str, Any], given: list[str], description: Description | None
    ) -> str | None:
        """What is wrong with it, if anything. Such a step teaches only if it runs, unfrozen."""
        number = self._count_step()
        if description is None:
            self._journal.unread += 1
            return None
        step, problem, admission = Step(number, description.values), None, None
        try:
            if self._expected is not None:
                admission = Admission(self._expected, arguments, step)
                self._names.update(admission.names())
            if self._frozen is not None:
                self._frozen.check(step)
        except Mismatch as mismatch:
            problem = f"step {number}: {mismatch}"
            self._mismatch_count += 1
            self._mismatches = [*self._mismatches, problem][:MAX_MISMATCHES_KEPT]
        if problem is None or (self._on_mismatch == "warn" and self._frozen is None):
            self._journal.add(self, step, description, arguments, given)
            if admission is not None:
                self._journal.expect(self, description, admission)
        return problem

    def __repr__(self) -> str:
        variables = self._findings().knowledge.variables
        ranges = [f"; {each.name} in {each.low}..{each.high}" for each in variables]
        return f"<watch of {self._title()}{''.join(ranges[:4])}{'; ...' * (len(ranges) > 4)}>"
