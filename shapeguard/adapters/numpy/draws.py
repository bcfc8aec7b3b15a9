"""Notices a draw that no graph records, by the state of the generator that it moved."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from shapeguard.errors import UnsupportedError
from shapeguard.graph.recorder import Recorder

NUMPY_GENERATORS = (np.random.Generator, np.random.RandomState)
GENERATORS = (random.Random, *NUMPY_GENERATORS)


def _state(generator: Any) -> Any:
    if type(generator) is np.random.Generator:
        return generator.bit_generator.state
    return generator.__getstate__()


def _rewind(generator: Any, state: Any) -> None:
    if type(generator) is np.random.Generator:
        generator.bit_generator.state = state
    else:
        generator.__setstate__(state)


class Draws:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._states: dict[Any, Any] = {}

    def watch(self, generator: Any) -> None:
        """A recorded draw leaves it as it is."""
        if generator not in self._states:
            self._states[generator] = _state(generator)

    def refuse_unseen(self) -> None:
        moved = [
            generator
            for generator, state in self._states.items()
            # NumPy's are watched on suspicion alone, and another thread may draw at will.
            if type(generator) is random.Random or self._recorder.ran_alone()
            if pickle.dumps(_state(generator)) != pickle.dumps(state)
        ]
        for generator in moved:
            _rewind(generator, self._states[generator])
        if moved:
            raise UnsupportedError(
                f"a draw from a {type(moved[0]).__name__} is not traced, and would be frozen into "
                "a constant. Call a NumPy generator's methods yourself, or pass the value in."
            )

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Around code that runs only once in eager too."""
        self.refuse_unseen()
        yield
        self._states = {generator: _state(generator) for generator in self._states}
