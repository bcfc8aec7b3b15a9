"""The methods that a watch shares with the merged watches of several ranks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from shapeguard.tracer.calls import require_argument_tuple
from shapeguard.watcher.buckets import Bin, Buckets, best_buckets
from shapeguard.watcher.describing import Description, Nest, Outline
from shapeguard.watcher.findings import Findings
from shapeguard.watcher.specs import Speller, united
from shapeguard.watcher.steps import Column
from shapeguard.watcher.subject import Subject


class Learned:
    __slots__ = ()

    _subject: Subject

    def _findings(self) -> Findings:
        raise NotImplementedError

    def _outlines(self) -> list[dict[str, Outline]]:
        raise NotImplementedError

    def _histogram_of(self, column: Column) -> list[Bin]:
        raise NotImplementedError

    def buckets(self, name: str, count: int) -> Buckets:
        """The `count` sizes to pad `name` up to that waste least, and the share that is padding.

        `name` is one of the report's, or of `expect`. Each step counts once. There are fewer
        sizes if fewer were seen.

            sizes, wasted = watch.buckets("seq", 4)
        """
        if not isinstance(count, int) or isinstance(count, bool):
            raise TypeError(f"count must be an int, not {type(count).__name__}")
        if count < 1:
            raise ValueError(f"count must be at least 1, got {count}")
        columns = self._findings().named_columns()
        if not isinstance(name, str) or name not in columns:
            raise ValueError(
                f"the watch has seen no size named {name!r}. "
                f"The names are: {', '.join(columns) or 'none, as no size has varied'}"
            )
        return best_buckets(self._histogram_of(columns[name]), count)

    def dynamic_shapes(
        self,
        args: Sequence[object] | None = None,
        kwargs: Mapping[str, object] | None = None,
        *,
        dialect: str | None = None,
    ) -> Any:
        """The shapes seen, as a spec for `export` and `verify`.

        It covers every argument seen, or those of the example call `args` and `kwargs`. With
        `dialect="torch"` it is for `torch.export.export`, and holds the ranges too.
        """
        if dialect not in (None, "torch"):
            raise ValueError(f"dialect must be None or 'torch', not {dialect!r}")
        speller, outline = self._speller(args, kwargs)
        spec = speller.ours(outline) if dialect is None else speller.torch(outline, {})
        return self._subject.call_spec(spec or {}, outline, args, kwargs)

    def where(
        self, args: Sequence[object] | None = None, kwargs: Mapping[str, object] | None = None
    ) -> list[str]:
        """The range seen of each name in `dynamic_shapes(args, kwargs)`."""
        speller, outline = self._speller(args, kwargs)
        speller.ours(outline)
        return speller.where()

    def _speller(
        self, args: Sequence[object] | None, kwargs: Mapping[str, Any] | None
    ) -> tuple[Speller, Nest]:
        findings = self._findings()
        seen = Nest(dict, reduce(united, self._outlines(), {}))
        if args is None and kwargs is None:
            return Speller(findings.knowledge, findings.representatives()), seen
        if args is not None:
            require_argument_tuple(args)
        given = self._subject.example_arguments(tuple(args or ()), dict(kwargs or {}), seen)
        example = Description(given, is_call=False)
        return Speller(findings.knowledge, example.values), Nest(dict, example.outline)
