"""Every graph that a test records, loads or lowers goes through the checker."""

import functools

import pytest

from shapeguard.graph.checker import MalformedGraph, check_graph
from shapeguard.tracer import Recording, TracedProgram


@pytest.fixture(scope="session")
def malformed_graphs():
    """They are gathered and not raised, since `verify` and the cache catch what a trace raises."""
    faults = []

    def check_after_init(cls, recording_of):
        initialise = cls.__init__

        @functools.wraps(initialise)
        def checked(self, *args, **kwargs):
            initialise(self, *args, **kwargs)
            recording = recording_of(self)
            try:
                check_graph(recording.graph, recording.bindings)
            except MalformedGraph as fault:
                faults.append(f"{recording.name}: {fault}")

        patch.setattr(cls, "__init__", checked)

    with pytest.MonkeyPatch.context() as patch:
        check_after_init(Recording, lambda recording: recording)
        check_after_init(TracedProgram, lambda program: program._recording)
        yield faults


@pytest.fixture(autouse=True)
def _graphs_are_well_formed(malformed_graphs):
    yield
    found = malformed_graphs.copy()
    malformed_graphs.clear()
    assert not found
