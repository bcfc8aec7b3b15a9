"""What a watch, and the merger of several ranks' watches, both offer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from shapeguard.tracer.calls import require_argument_tuple
from shapeguard.watcher.describing import Description, Nest, Outline
from shapeguard.watcher.findings import Findings
from shapeguard.watcher.specs import Speller, united
from shapeguard.watcher.subject import Subject


class Learned:
    __slots__ = ()

    _subject: Subject

    def _findings(self) -> Findings:
        raise NotImplementedError

    def _outlines(self) -> list[dict[str, Outline]]:
        raise NotImplementedError

    def dynamic_shapes(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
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
        self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None
    ) -> list[str]:
        """The range seen of each name in `dynamic_shapes(args, kwargs)`."""
        speller, outline = self._speller(args, kwargs)
        speller.ours(outline)
        return speller.where()

    def _speller(
        self, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
    ) -> tuple[Speller, Nest]:
        findings = self._findings()
        seen = Nest(dict, reduce(united, self._outlines(), {}))
        if args is None and kwargs is None:
            return Speller(findings.knowledge, findings.representatives()), seen
        if args is not None:
            require_argument_tuple(args)
        given = self._subject.example_arguments(tuple(args or ()), dict(kwargs or {}), seen)
        example = Description(given, with_grad_mode=False)
        return Speller(findings.knowledge, example.values), Nest(dict, example.outline)
