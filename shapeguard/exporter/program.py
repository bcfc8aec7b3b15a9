"""The exported program: one traced program, or one for each part of the range."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, Literal, Self

from shapeguard import _C
from shapeguard.checks import compile_checks
from shapeguard.errors import GuardFailure
from shapeguard.explorer.points import names_of
from shapeguard.graph.graph import map_leaves
from shapeguard.inputs import Expectation
from shapeguard.tracer import Recording, TracedProgram

if TYPE_CHECKING:
    import torch

    from shapeguard.adapters.torch.lowering.examples import Spelling
    from shapeguard.adapters.torch.lowering.exporting import Conversion
    from shapeguard.exporter.storage.placement import MapLocation

_MAX_REASONS = 4


class ExportedProgram(TracedProgram):
    """Calling it checks the declared range, then runs the graph."""

    # How the example passed its arguments. A file does not say.
    _spelling: Spelling | None = None

    @property
    def paths(self) -> list[TracedProgram]:
        """A traced program for each path. `graph`, `code` and the like are the example's."""
        return [self]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the program, with its weights as they are now, to one file that `load` reads."""
        from shapeguard.exporter.storage.archive import replacing

        with replacing(path) as file:
            self._write(file)

    def to_torch(self) -> torch.export.ExportedProgram:
        """torch's own program, in functional ATen, with the declared range, the asserts, every
        path and the model's names for its weights. Raises UnsupportedError for what it cannot hold.
        """
        return self._conversion().loadable()

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write `to_torch()` as an ONNX model, which fails to run where an assert would."""
        from shapeguard.adapters.torch.lowering.onnx import write_onnx

        write_onnx(self._conversion(), path)

    def _conversion(self) -> Conversion:
        from shapeguard.adapters.torch.lowering.exporting import Conversion
        from shapeguard.exporter.storage.snapshot import Snapshot

        recordings = [each._recording for each in self.paths]
        return Conversion(recordings, Snapshot(recordings).left_out, self._spelling)

    def _write(self, file: IO[bytes]) -> None:
        from shapeguard.exporter.storage.saving import save_recordings

        save_recordings([each._recording for each in self.paths], file)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle or a deep copy holds what a file would."""
        self._write(file := io.BytesIO())
        return _from_bytes, (file.getvalue(),)

    def __copy__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return super().__repr__().replace("<traced", "<exported", 1)


class BranchingProgram(ExportedProgram):
    def __init__(self, recordings: Sequence[Recording]) -> None:
        super().__init__(recordings[0])
        self._paths = [TracedProgram(each) for each in recordings]
        self._size_checks = [_size_check(each) for each in recordings]

    @property
    def paths(self) -> list[TracedProgram]:
        return list(self._paths)

    @property
    def runtime_asserts(self) -> list[_C.Guard]:
        """The runtime asserts of every path, each once."""
        guards = (guard for each in self._paths for guard in each.runtime_asserts)
        return list({(str(each), each.filename, each.lineno): each for each in guards}.values())

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        # Where one graph would fail a runtime assert on the sizes, another may take them.
        for each, fits in zip(self._paths, self._size_checks, strict=True):
            if fits(*args, **kwargs) and each.check(*args, **kwargs):
                return each(*args, **kwargs)
        for each in self._paths:
            if each.check(*args, **kwargs):
                return each(*args, **kwargs)
        raise GuardFailure(self.check_verbose(*args, **kwargs))

    def check(self, /, *args: object, **kwargs: object) -> bool:
        return any(each.check(*args, **kwargs) for each in self._paths)

    def check_verbose(self, /, *args: object, **kwargs: object) -> Literal[True] | str:
        verdicts = [each.check_verbose(*args, **kwargs) for each in self._paths]
        reasons = list(dict.fromkeys(each for each in verdicts if each is not True))
        if True in verdicts:
            return True
        if len(reasons) == 1:
            return reasons[0]
        shown = "\n".join(f"- {reason}" for reason in reasons[:_MAX_REASONS])
        return f"none of the {len(self._paths)} paths takes this call:\n{shown}"

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}; the first of {len(self._paths)} paths>"


def _size_check(recording: Recording) -> Callable[..., bool]:
    """Whether a call would pass those runtime asserts that its sizes decide."""
    env = _C.ShapeEnv()
    known = {x.name: x.hint for x in recording.env._symbols if type(x.hint) is int}
    copies = {name: env._create_integer(hint, name) for name, hint in known.items()}
    for guard in recording.env._records:
        if names_of(guard.expr) <= copies.keys():
            env._restore(_C.evaluate(guard.expr, copies), False, guard.kind, "", 0, None)

    def copied(sizes: Any) -> Any:
        return map_leaves(sizes, lambda size: size if size is None else _C.evaluate(size, copies))

    expectations = []
    for kind, source, value in recording.expectations:
        if kind in ("array", "strides") and source.root.kind == "argument":
            value = replace(value, shape=copied(value.shape), strides=copied(value.strides))
            expectations.append(Expectation(kind, source, value))
        elif kind == "scalar" and type(value) is _C.SymInt:
            expectations.append(Expectation(kind, source, copied(value)))
    return _C.GuardedCall(compile_checks(recording.signature, expectations, env), tuple).check


def program_of(recordings: Sequence[Recording]) -> ExportedProgram:
    return ExportedProgram(recordings[0]) if len(recordings) == 1 else BranchingProgram(recordings)


def load(path: str | os.PathLike[str], map_location: MapLocation = None) -> ExportedProgram:
    """The program that `save` wrote. A truncated, altered or newer file raises ValueError.

    Args:
        path: The file.
        map_location: Moves a PyTorch program, as in `torch.load`: everything to one device, or by
            a dict such as `{"cuda:1": "cuda:0"}`. Its arguments are then expected there too.

    Example:
        >>> sg.export(lambda x: x + 1, (np.ones(4),), dynamic_shapes=("n",)).save("add.sg")
        >>> sg.load("add.sg")(np.ones(2))
        array([2., 2.])
    """
    with open(os.fspath(path), "rb") as file:
        return _read(file, os.fspath(path), map_location)


def _from_bytes(saved: bytes) -> ExportedProgram:
    return _read(io.BytesIO(saved), "the pickled program")


def _read(file: IO[bytes], name: str, map_location: MapLocation = None) -> ExportedProgram:
    from shapeguard.exporter.storage.archive import refusing
    from shapeguard.exporter.storage.loading import load_recordings
    from shapeguard.exporter.storage.placement import Placement

    placement = Placement(map_location)
    with refusing(name):
        program = program_of(load_recordings(file, placement))
        for each in program.paths:
            each._code.source()  # so that a malformed graph is refused now, and not at a call
    return program
