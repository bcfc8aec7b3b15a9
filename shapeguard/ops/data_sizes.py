"""Upper bounds, over the declared names, of the sizes that come from data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.errors import DataDependentError
from shapeguard.failures import describe_place
from shapeguard.graph.graph import leaves_in
from shapeguard.graph.ledger import Share
from shapeguard.graph.recorder import Recorder
from shapeguard.inputs import ArrayMeta, Condition, Scalar, Size
from shapeguard.ops.bounds import Bounds
from shapeguard.ops.sizes import lesser, numel
from shapeguard.symbols.expressions import substituted


def is_from_data(size: Scalar) -> bool:
    return _C.hint(size) is None


class DataSizes(Bounds):
    # A size of the program's that bounds the whole of these is tighter than their operands' bounds.
    opaque = ("min", "mod", "neg")

    def __init__(self, recorder: Recorder, last_nodes: int = 0) -> None:
        """Bounds are looked for in the last `last_nodes` nodes, or with 0 in all."""
        self._recorder, self._env, self._last_nodes = recorder, recorder.env, last_nodes
        # For each symbol that was asked about: its bound, and the line where it came from data.
        self.bounded: dict[str, tuple[Size, str]] = {}

    def is_usable(self, size: Size) -> bool:
        return not is_from_data(size)

    def most(self, size: Size | None) -> Size:
        """Raises DataDependentError if there is no bound."""
        found = super().most(size)
        assert found is not None
        return found

    def least(self, size: Size | None) -> Size | None:
        """A constant for a size from data, which adds nothing to `bounded`."""
        return self._env.bounds(size)[0] if size is not None and is_from_data(size) else size

    def shares(self, given: Iterable[Share]) -> Iterator[tuple[list[Size], int]]:
        """Groups of sizes from data that have one bound, each with how many times that bound covers
        the group's sum."""
        for rest in self._env.replacements.values():
            symbols = (each for each in _C.free_symbols(rest) if isinstance(each, _C.SymInt))
            parts: list[Size] = list(filter(is_from_data, symbols))
            if len(parts) > 1 and all(known(each >= 0) for each in parts):
                total = _C.sym_sum(parts)
                if all(known(total <= self.most(each)) for each in parts):
                    yield parts, 1
        for total, labelled in given:
            parts = list(filter(is_from_data, map(self._env.simplify, labelled.values())))
            if len({_C.key(self.most(each)) for each in parts}) == 1:
                most = self.most(parts[0])
                times = -(-_C.hint(total) // max(_C.hint(most), 1))
                if times < len(parts) and known(total <= times * most):
                    yield parts, times

    def of_whole(self, size: _C.SymInt, upper: bool) -> Size:
        """The smallest size in the program that is proved to be at least `size`. `least` never
        asks."""
        if str(size) not in self.bounded:
            found = next((each for each in self._candidates if known(size <= each)), None)
            constant = self._env.bounds(size)[1]
            if found is None and constant is None:
                raise DataDependentError(
                    "a size that comes from data has no upper bound, so neither has the cost. "
                    f"Give it one, as with sg.check(count <= len(x)).\n  {self._origin(size)}"
                )
            bound = reduce(lesser, [each for each in (found, constant) if each is not None])
            self.bounded[str(size)] = bound, self._origin(size)
        return self.bounded[str(size)][0]

    @cached_property
    def _candidates(self) -> list[Size]:
        sizes = {_C.key(each): each for each in self._sizes() if type(each) is _C.SymInt}
        return sorted((each for each in sizes.values() if not is_from_data(each)), key=_C.hint)

    def _sizes(self) -> Iterator[Size]:
        nodes = (*self._recorder.placeholders, *self._recorder.nodes[-self._last_nodes :])
        values = {id(each): each for node in nodes for each in leaves_in(node.meta.get("val"))}
        for value in values.values():
            if isinstance(value, ArrayMeta):
                yield from value.shape
                yield from (numel(value.shape[: end + 1]) for end in range(value.ndim))
            else:
                yield value
        for guard in self._env.runtime_asserts:
            yield from _bounds_in(guard.expr)

    def _origin(self, size: Size) -> str:
        names = {str(each) for each in _C.free_symbols(size) if is_from_data(each)}
        for value, node, *_ in self._recorder.bindings:
            if "location" in node.meta and names & set(map(str, _C.free_symbols(value))):
                return describe_place(*node.meta["location"])
        return ""


def _bounds_in(cond: Condition) -> Iterator[Size]:
    """Candidate upper bounds for sizes from data, from the comparisons in a condition."""
    op, *operands = _C.structure(cond) if type(cond) is _C.SymBool else ("",)
    if op == "and_":
        for operand in operands:
            yield from _bounds_in(operand)
    elif op in ("le", "lt", "ge", "gt", "eq") and _C.SymFloat not in map(type, operands):
        slack = (operands[1] - operands[0]) * (-1 if op in ("ge", "gt") else 1)
        unknown = [each for each in _C.free_symbols(slack) if is_from_data(each)]
        rest = substituted(slack, dict.fromkeys(map(str, unknown), 0))
        yield from (rest - (op in ("lt", "gt")), -rest)
