"""Activation checkpoints in a graph.

Two calls that do nothing mark where one begins and ends, so whatever reads a graph may take it as
flat. A replay runs the nodes between them under torch's `checkpoint`.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch.utils.checkpoint import checkpoint

from shapeguard.adapters.torch.outlining import FunctionFor, Segment, Step, graph_of, outlined
from shapeguard.graph.graph import Graph, Node
from shapeguard.ops import describe


def begin_checkpoint(preserves_draws: bool, *saved: torch.Tensor) -> None:
    """`saved` are the tensors among the arguments of the user's `checkpoint`."""


def end_checkpoint() -> None:
    pass


MARKERS = (begin_checkpoint, end_checkpoint)
describe(*MARKERS, saved_in="torch.", library="torch")


def _steps(graph: Graph) -> list[Step]:
    """Each outermost checkpoint becomes one run, with its first marker and without its last."""
    steps: list[Step] = []
    run: list[Node] = []
    depth = 0
    for node in graph:
        depth += (node.target is begin_checkpoint) - (node.target is end_checkpoint)
        if run and not depth:
            steps.append(run)
            run = []
        else:
            (run if depth > 0 and node.op != "get_attr" else steps).append(node)
    return steps if not run else list(graph)  # only a damaged file leaves one open


def with_checkpoints(graph: Graph, function_for: FunctionFor) -> Graph:
    if not any(node.target is begin_checkpoint for node in graph):
        return graph

    def runner(segment: Segment) -> Callable[..., object]:
        begin, *calls = segment.calls
        run = function_for(graph_of(segment._replace(calls=calls)))
        preserves_draws = begin.args[0]
        # The marker is the first to use them, so they are the first inputs.
        count = len(begin.all_input_nodes)

        def checkpointed(*inputs: object) -> object:
            others = inputs[count:]
            return checkpoint(
                lambda *saved: run(*saved, *others),
                *inputs[:count],
                use_reentrant=False,
                preserve_rng_state=preserves_draws,
            )

        return checkpointed

    return outlined(_steps(graph), runner)
