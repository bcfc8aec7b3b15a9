"""Tries marks on the model, by letting `torch.compile` trace the kept steps.

Each call is stopped as it enters its graph, so no kernel runs and nothing is changed.
"""

from __future__ import annotations

import inspect
import logging
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple

from shapeguard.inputs import Source
from shapeguard.tracer.calls import is_module
from shapeguard.watcher.marking import AxisMark, mark_tensors
from shapeguard.watcher.pausing import unobserved
from shapeguard.watcher.recipes import Recipe
from shapeguard.watcher.steps import GRAD_MODE, Step


class Refused(Exception):
    """The model did not compile as one graph. The text says why."""


class _Entered(Exception):
    """Holds the graph that a call has reached, and its inputs."""


class Trial(NamedTuple):
    model: Callable[..., Any]
    signature: inspect.Signature
    sources: Mapping[str, Source]
    # By the number of a kept step.
    recipes: Mapping[int, Recipe]

    def compilations(
        self, marks: Sequence[AxisMark], steps: Sequence[Step], likely: Sequence[Step]
    ) -> int:
        """How many graphs the steps need. Raises `Refused`.

        The `likely` steps were not seen as such, so the model may be right to refuse them.
        """
        graphs: list[object] = []

        def backend(graph: object, example_inputs: object) -> Callable[..., object]:
            def enter(*inputs: object) -> None:
                raise _Entered(graph, inputs)

            graphs.append(graph)
            return enter

        with _quietly(), unobserved():
            try:
                function = _stoppable(self.model)
                compiled = sys.modules["torch"].compile(function, backend=backend, fullgraph=True)
                for step in steps:
                    self._call(compiled, marks, step)
            except Exception as error:
                raise Refused(str(error).strip().partition("\n")[0][:160]) from None
            with suppress(Exception):
                for step in likely:
                    self._call(compiled, marks, step)
        return len(graphs)

    def _call(self, compiled: Callable[..., object], marks: Sequence[AxisMark], step: Step) -> None:
        torch, recipe = sys.modules["torch"], self.recipes[step.number]
        arguments = recipe.arguments(step.values)
        mark_tensors(marks, self.sources, arguments)
        call = inspect.BoundArguments(self.signature, arguments)
        with_grad = GRAD_MODE not in step.values or str(step.values[GRAD_MODE]) == "True"
        with torch.set_grad_enabled(with_grad), _in_mode(self.model, recipe.training):
            try:
                compiled(*call.args, **call.kwargs)
            except _Entered as entered:
                sizes = step.sizes()
                if any(m.kind == "unbacked" and sizes.get(m.column, 2) < 2 for m in marks):
                    _run_without_data(*entered.args)


def _stoppable(model: Callable[..., object]) -> Callable[..., object]:
    """A new function that calls the model, for which `torch.compile` has no cached graphs."""
    torch = sys.modules["torch"]

    def call(*args: object, **kwargs: object) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            raise RuntimeError("torch.compile is switched off")
        return torch.empty(0), model(*args, **kwargs)  # so that there always is a graph

    # torch keeps graphs by code object, and the sizes that it has seen by that object's name.
    call.__code__ = call.__code__.replace(co_name=f"trial_{uuid.uuid4().hex}")
    return call


def _run_without_data(graph: Any, inputs: Sequence[object]) -> None:
    """Where the model asks if an unbacked size is 0 or 1, torch may assert that it is not."""
    with import_module("torch._subclasses").FakeTensorMode(allow_non_fake_inputs=True) as mode:
        is_tensor = sys.modules["torch"].is_tensor
        graph(*[mode.from_tensor(x, static_shapes=True) if is_tensor(x) else x for x in inputs])


@contextmanager
def _in_mode(model: Any, training: Sequence[bool]) -> Iterator[None]:
    """As `train()` and `eval()` had left each module at that step."""
    modules = list(model.modules()) if is_module(model) else []
    before = [module.training for module in modules]
    try:
        for module, flag in zip(modules, training, strict=False):
            module.training = flag
        yield
    finally:
        for module, flag in zip(modules, before, strict=True):
            module.training = flag


@contextmanager
def _quietly() -> Iterator[None]:
    """torch logs each failure at length, and here those are expected."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
