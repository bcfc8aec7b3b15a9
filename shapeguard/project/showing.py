"""`shapeguard show`: one function's source with its shapes."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import NamedTuple

from shapeguard.project import workers
from shapeguard.project.aliases import UNREADABLE, Aliases
from shapeguard.project.files import python_files, search_path, shown
from shapeguard.project.findings import Finding
from shapeguard.project.settings import Settings, UsageError
from shapeguard.project.surveying import libraries
from shapeguard.project.targets import Target, targets_in

_MAX_LISTED = 20


class Listing(NamedTuple):
    lines: list[str]
    # The verdict for the inputs that the listing shows.
    finding: Finding


def listing(path: Path, name: str, settings: Settings) -> Listing:
    if path.is_dir():
        raise UsageError(f"{path} is a folder, and not a file")
    (file,) = python_files([path], Settings(settings.home))
    aliases = Aliases(settings.home)
    try:
        targets = {each.name: each for each in targets_in(file, aliases)}
    except UNREADABLE as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    if (target := targets.get(name) or targets.get(f"{name}.forward")) is None:
        others = f". It has {', '.join(list(targets)[:_MAX_LISTED])}" if targets else ""
        raise UsageError(f"{path} has no function {name} with a contract or annotations{others}")
    workers.preload(["shapeguard.project.checking", *libraries(aliases, [file])])
    batch = workers.Batch(search_path(file, settings.home), file, [target])
    ((_, answer),) = workers.run_batches(partial(_show, settings), [batch], 1, 2 * settings.timeout)
    if isinstance(answer, Listing):
        return answer
    raise UsageError(f"{target.name} cannot be shown: {answer.sentence(shown(file))}")


def _show(settings: Settings, target: Target) -> Listing:
    # Only the worker needs the tracer.
    from shapeguard.project.callees import Callee
    from shapeguard.project.checking import finding_of, trials
    from shapeguard.verifier.assignments import source_with_shapes

    callee = Callee(target, settings)
    with callee.prepared():
        trial = next(trials(callee, settings))
        lines = source_with_shapes(trial.result, settings.timeout)
    return Listing(lines, finding_of(target, callee, [trial]))
