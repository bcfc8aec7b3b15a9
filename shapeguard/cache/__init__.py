"""The guarded cache: one function, traced as often as its inputs need."""

from shapeguard.cache.function import CompiledFunction, compile, fresh_caches

__all__ = ["CompiledFunction", "compile", "fresh_caches"]
