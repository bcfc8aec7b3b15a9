"""What the tracer asks of a front end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from shapeguard.graph.graph import Graph, Node
from shapeguard.graph.recorder import Recorder
from shapeguard.inputs import ArrayMeta, Source
from shapeguard.marks import Mark


class Frontend(ABC):
    """Runs one trace for one array library.

    The tracer enters `intercepting`, makes the proxies, calls the function, unwraps the results,
    and leaves. An input's symbolic sizes may have other hints than the example's own sizes, so
    take everything about shape from the node and never from the example.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    @abstractmethod
    def intercepting(
        self, fn: Callable[..., Any], module: Any
    ) -> AbstractContextManager[Callable[..., Any]]:
        """Start recording this thread's operations. Yields what to call in place of `fn`."""

    @abstractmethod
    def describe(self, source: Source, value: Any) -> ArrayMeta | None:
        """A real array's metadata; None for a non-array. Raises for an array it must refuse."""

    def library_marks(self, array: Any) -> Mapping[int, Mark]:
        """Marks set by the library's own functions, by non-negative axis."""
        return {}

    @abstractmethod
    def wrap_array(self, node: Node, example: Any) -> Any:
        """The proxy for a placeholder. The tracer has recorded its expectations and bindings."""

    def wrap_scalar(self, value: Any) -> Any:
        """What the user's code sees for a symbolic int or float argument."""
        return value

    def wrap_other(self, source: Source, value: Any) -> Any:
        """The stand-in for a library object that is no array, such as a random generator or a
        module, with its expectations recorded. NotImplemented leaves it to the tracer."""
        return NotImplemented

    @abstractmethod
    def unwrap(self, value: Any) -> Any:
        """A result as a graph argument: a node for a proxy or a real array, the symbolic value
        for a wrapped scalar, and NotImplemented for anything else."""

    @staticmethod
    @abstractmethod
    def operation_name(target: Any) -> str | None:
        """A stable name for a call target, for saved programs. None if it cannot be saved."""

    @staticmethod
    @abstractmethod
    def operation_named(name: str) -> Any | None:
        """The inverse of `operation_name`. None for all that the tracer would never record."""

    @staticmethod
    def spell(target: Any) -> tuple[str, Callable[..., Any]] | None:
        """How generated code reads for a target (`np.linalg.norm`, `aten.addmm.default`), and the
        callable, as cheap as can be had, that it stands for."""
        return None

    @staticmethod
    def substitutes(graph: Graph) -> Mapping[Node, Node]:
        """Cheaper calls with the very same results, for a replay to make in place of nodes."""
        return {}

    @staticmethod
    @abstractmethod
    def to_fx(graph: Graph) -> Any:
        """A lowered graph as a `torch.fx.GraphModule` over the same flat inputs."""
