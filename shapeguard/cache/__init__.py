"""The guarded cache: one function, traced as often as its inputs need."""

from shapeguard.cache.function import CompiledFunction, compile, fresh_caches
from shapeguard.cache.module import CompiledModule

__all__ = ["CompiledFunction", "CompiledModule", "compile", "fresh_caches"]
