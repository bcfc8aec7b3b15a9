"""Replacing a decomposition's nodes by the one call that they came from, and back.

Autograd needs an operator's decomposition, but a graph is better off with the call itself. So the
nodes are folded away, and come back only if a backward pass is traced, which uses their results.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.graph.graph import Node, Target
from shapeguard.graph.recorder import Recorder


class _Fold(NamedTuple):
    inner: list[Node]
    # Folding changes the results' nodes in place. Each, with its earlier target, args and kwargs.
    originals: list[tuple[Node, Target, tuple[object, ...], dict[str, object]]]


class Folds:
    def __init__(self, recorder: Recorder, as_called: Callable[[Target], Target]) -> None:
        self._recorder, self._as_called = recorder, as_called
        self._folds: dict[Node, _Fold] = {}
        self._hidden: set[Node] = set()
        # After a write, autograd redoes a view from its base, which may be hidden in a fold.
        self.views_may_be_redone = False

    def fold(
        self,
        start: int,
        target: Target,
        args: tuple[object, ...],
        kwargs: dict[str, object],
        result: Any,
        *,
        reversible: bool,
    ) -> None:
        """Replace the nodes from `start` on by one call, if its results are tensors made there."""
        nodes = self._recorder.nodes
        inner, target = nodes[start:], self._as_called(target)
        several = isinstance(result, (list, tuple))
        results = list(result) if several else [result]
        made = {
            each.node: index
            for index, each in enumerate(results)
            if type(each) is Proxy and each.node in inner
        }
        if len(made) != sum(type(each) is Proxy and each.node in inner for each in results):
            return
        if any(node.op != "call_function" for node in made):
            return
        originals = [(node, node.target, node.args, node.kwargs) for node in made]
        nodes[start:] = [node for node in inner if node.op == "get_attr"]
        if made and not several:
            whole = result.node
            whole.target, whole.args, whole.kwargs = target, args, kwargs
            nodes.append(whole)
        else:
            forms = [getattr(each, "form", each) for each in results]
            whole = self._recorder.call(target, args, kwargs, forms if several else forms[0])
            for node, index in made.items():
                node.target, node.args, node.kwargs = operator.getitem, (whole, index), {}
                nodes.append(node)
        self._hidden.update(inner)
        if reversible:
            self._folds[whole] = _Fold([n for n in inner if n.op != "get_attr"], originals)

    def unfold_all(self) -> None:
        if not self._folds:
            return
        replaced = {node for fold in self._folds.values() for node, *_ in fold.originals}
        nodes = []
        for node in self._recorder.nodes:
            if (fold := self._folds.get(node)) is not None:
                nodes += fold.inner
                for each, target, args, kwargs in fold.originals:
                    each.target, each.args, each.kwargs = target, args, kwargs
            elif node not in replaced:
                nodes.append(node)
        self._recorder.nodes[:] = nodes
        self._folds.clear()

    def drop_redone_views(self) -> None:
        """Remove the views that autograd redid from a folded node. It needed only their
        derivatives."""
        if self.views_may_be_redone and self._hidden:
            nodes = self._recorder.nodes
            gone = self._hidden.difference(nodes)
            for node in nodes:
                if node.args and type(node.args[0]) is Node and node.args[0] in gone:
                    gone.add(node)
            nodes[:] = [node for node in nodes if node not in gone]

    @property
    def count(self) -> int:
        return len(self._folds)
