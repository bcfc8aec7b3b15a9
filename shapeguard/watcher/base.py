"""The watch. Its C base handles the steps that show nothing new, and this class the rest."""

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
from shapeguard.contracts.wrapper import bound_arguments
from shapeguard.displayable import Displayable
from shapeguard.errors import GuardFailure
from shapeguard.failures import counted
from shapeguard.graph.recorder import active, user_place
from shapeguard.spec.nesting import Mismatch
from shapeguard.spec.patterns import Spec, Where
from shapeguard.watcher.advice import Advice, advise
from shapeguard.watcher.buckets import Bin
from shapeguard.watcher.compilations import MARK_KINDS, predict
from shapeguard.watcher.describing import CalledByTracer, Description, Outline, Unreadable
from shapeguard.watcher.expecting import AcceptedStep
from shapeguard.watcher.findings import Findings, Report, section
from shapeguard.watcher.freezing import Frozen
from shapeguard.watcher.inlining import prepare_torch
from shapeguard.watcher.journal import Journal, Observations
from shapeguard.watcher.learned import Learned
from shapeguard.watcher.learning import Knowledge
from shapeguard.watcher.marking import AxisMark, mark_tensors
from shapeguard.watcher.pausing import live_watches, this_thread
from shapeguard.watcher.ranks import Gathered
from shapeguard.watcher.specs import portable
from shapeguard.watcher.steps import Column, Step
from shapeguard.watcher.subject import Subject
from shapeguard.watcher.trial import Trial

MAX_MISMATCHES_KEPT = 5


class Watch(_C.Observer, Learned, Displayable):
    """Learns the shapes that pass, and refuses those that are not expected."""

    def __init__(
        self,
        subject: Subject,
        function: Callable[..., object] | None,
        expect: Spec,
        where: Where,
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
        self._marks: list[AxisMark] = []
        # A trial takes seconds, so its advice stands until something new is learned.
        self._last_advice: tuple[object, Advice] | None = None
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

    def apply_marks(self) -> None:
        """From now on, mark each call's tensors for `torch.compile`, as the report advises.

        The marks are for the axes that have varied so far. Call it again to take in later ones.
        """
        findings = self._findings()
        if self._removed:
            raise ValueError("the watch was removed, so it sees no call to mark")
        if not findings.seen.uses_torch:
            raise ValueError("the watch has seen no tensor, so it does not know what to mark")
        # Unlike `mark_dynamic`, this kind does not raise if the model later fixes a size.
        self._marks = [
            mark._replace(kind="maybe_dynamic") if mark.kind == "dynamic" else mark
            for mark in self._advise(findings.seen, findings.knowledge).marks
        ]
        self._marking = bool(self._marks)

    def remove(self) -> None:
        """Stop watching and marking. What was learned stays."""
        self._removed, self._marking = True, False

    def gather(self, group: object = None) -> Gathered:
        """Merge the observations of all ranks. A collective: every rank of `group` must call it."""
        distributed, seen = sys.modules.get("torch.distributed"), self._findings().seen
        histograms = {column: self._histogram_of(column) for column in seen.history}
        if (
            distributed is None
            or not distributed.is_available()
            or not distributed.is_initialized()
        ):
            ranks = [(seen, histograms, self._outlines())]
        else:
            ranks = [None] * distributed.get_world_size(group)  # type: ignore[list-item]
            own = seen, histograms, [portable(each) for each in self._outlines()]
            distributed.all_gather_object(ranks, own, group=group)
        outlines = [*self._outlines(), *(each for *_, others in ranks for each in others)]
        observations, counts, _ = zip(*ranks, strict=True)
        return Gathered(self._subject, observations, outlines, dict(self._names), counts)

    def _findings(self) -> Findings:
        with self._lock:
            seen = self._journal.observations(self)
            return Findings(seen, dict(self._names), self._advise)

    def _advise(self, seen: Observations, knowledge: Knowledge) -> Advice:
        learned = len(seen.kept), knowledge.variables
        if self._last_advice is None or self._last_advice[0] != learned:
            subject, journal = self._subject, self._journal
            model: Any = self._function
            if model is None and subject.module is not None:
                model = subject.module()
            trial = None
            if model is not None:
                trial = Trial(model, subject.signature, journal.sources, journal.recipes)
            self._last_advice = learned, advise(seen, knowledge, trial)
        return self._last_advice[1]

    def _histogram_of(self, column: Column) -> list[Bin]:
        return self._journal.histogram(self, column)

    def _outlines(self) -> list[dict[str, Outline]]:
        return self._journal.outlines[:]

    def _title(self) -> str:
        state = ", removed" if self._removed else ", frozen" if self._frozen else ""
        return f"{self._subject.name}: {counted(self.steps, 'step')}{state}"

    def _mismatch_section(self) -> tuple[str, list[str]]:
        return f"Mismatches ({self._mismatch_count} in all)", self._mismatches[:]

    @uncompiled
    def _learn(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Callable[..., object] | None:
        if active.recorder is None and not this_thread.paused:
            self._learn_from(args, kwargs)
        return self._function

    @uncompiled
    def _mark(self, args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
        """Whether any mark was new to its tensor."""
        if not self._marking or active.recorder is not None or this_thread.paused:
            return False
        arguments = bound_arguments(self._subject.signature, args, kwargs) or {}
        return mark_tensors(self._marks, self._journal.sources, arguments)

    def _learn_from(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        if (arguments := bound_arguments(self._subject.signature, args, kwargs)) is None:
            return
        try:
            is_call, model = not self._subject.is_iterable, self._subject.module
            description = Description(arguments, is_call=is_call, model=model)
        except CalledByTracer:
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
        self, arguments: Mapping[str, object], given: list[str], description: Description | None
    ) -> str | None:
        """Checks and records a step, and gives what is wrong with it. A mismatched step is learned
        from only if it merely warns and the watch is not frozen."""
        number = self._count_step()
        if description is None:
            self._journal.unread += 1
            return None
        step, problem, accepted = Step(number, description.values), None, None
        try:
            if self._expected is not None:
                accepted = AcceptedStep(self._expected, arguments, step)
                self._names.update(accepted.names())
            if self._frozen is not None:
                self._frozen.check(step)
        except Mismatch as mismatch:
            problem = f"step {number}: {mismatch}"
            self._mismatch_count += 1
            self._mismatches = [*self._mismatches, problem][:MAX_MISMATCHES_KEPT]
        if problem is None or (self._on_mismatch == "warn" and self._frozen is None):
            self._journal.add(self, step, description, arguments, given)
            if accepted is not None:
                self._journal.expect(self, description, accepted)
        return problem

    def __repr__(self) -> str:
        variables = self._findings().knowledge.variables
        ranges = [f"; {each.name} in {each.low}..{each.high}" for each in variables]
        return f"<watch of {self._title()}{''.join(ranges[:4])}{'; ...' * (len(ranges) > 4)}>"
