"""The error for a node that torch's programs cannot hold."""

from __future__ import annotations

import re

from shapeguard.errors import UnsupportedError
from shapeguard.failures import describe_place
from shapeguard.graph.graph import Node


def refuse(node: Node, what: str) -> UnsupportedError:
    place = f"\n  {describe_place(*node.meta['location'])}" if node.meta.get("location") else ""
    return UnsupportedError(f"torch's programs cannot hold this one, which {what}{place}")


def summary(error: Exception) -> str:
    """torch's messages go on for pages."""
    if unknown := re.search(r"Found <class '(.*?)'> in output", str(error)):
        return (
            f"torch cannot flatten the {unknown[1]} in its result. Return tensors in "
            "tuples, lists and dicts; for a model of transformers, pass use_cache=False"
        )
    return "\n  ".join(str(error).strip().splitlines()[:3])
