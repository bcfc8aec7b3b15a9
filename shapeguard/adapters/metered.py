"""What the front ends that keep a ledger share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, TypeVar

from shapeguard.adapters.metered_control import MeteredControl
from shapeguard.adapters.protocol import Frontend
from shapeguard.containers import write_back
from shapeguard.graph.graph import Node, nodes_in
from shapeguard.graph.ledger import Block, Ledger
from shapeguard.inputs import Source

T = TypeVar("T")


class Metered(Frontend):
    """A mixin, listed before the library's own front end among the bases."""

    def keep_ledger(self, ledger: Ledger, block_at: Mapping[Node, Block | None]) -> None:
        self.ledger, self.block_at = ledger, block_at
        self.capture.control = MeteredControl(self.recorder, self.capture, ledger)

    def run(self, call: Callable[[], T]) -> T:
        self.recorder.claims_to_compile = self.ledger.avoids_shortcuts
        try:
            return super().run(call)  # type: ignore[safe-super]
        finally:
            self.ledger.close()

    def finish(self, output: Node) -> None:
        """The tracer keeps the inputs alive. One that the call replaces ends at its last use."""
        nodes = self.recorder.nodes
        stores = [node for node in nodes if node.target is write_back or "store" in node.meta]
        kept = {_path(each) for each in nodes_in([output.args, [s.args[1:] for s in stores]])}
        # A whole container is written back, or else one key.
        changed = {(_path(each.args[0]), *_key(each)) for each in stores}
        for node, block in self.block_at.items():
            path = _path(node)
            while block is not None and path and path not in kept:
                if path in changed or path[:1] in changed:
                    block.freed = min(block.freed, block.last_read + 1)
                    break
                path = path[0]
        super().finish(output)


def _key(store: Node) -> tuple[str, ...]:
    """The key that a store changes, or nothing if it writes back a whole container."""
    return (repr(store.args[1]),) if "store" in store.meta and len(store.args) > 2 else ()


def _path(place: Node | Source | None) -> tuple[Any, ...]:
    """(its holder's path, its key), which is equal for sources that spell one place."""
    source = place.meta.get("source") if isinstance(place, Node) else place
    if source is None:
        return ()
    return (_path(source.parent), repr(source.key) if source.parent else source.text)


def users_frame() -> FrameType | None:
    """The innermost frame that is not ours."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("shapeguard."):
        frame = frame.f_back
    return frame
