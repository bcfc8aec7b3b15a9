"""Find which shapes an array program is valid for, and check them in nanoseconds.

The public API is what `__all__` lists. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from shapeguard.errors import (
    ConstraintViolationError,
    DataDependentError,
    GuardFailure,
    RuntimeAssertError,
    ShapeGuardError,
    UnsupportedError,
)

# Loaded on first use, to keep `import shapeguard` quick.
_LAZY = {
    "_C": (
        "ShapeEnv",
        "SymBool",
        "SymFloat",
        "SymInt",
        "TensorGuards",
        "Verdict",
        "check",
        "check_is_size",
        "guard_or_false",
        "guard_or_true",
        "guard_size_oblivious",
        "statically_known_true",
        "sym_ite",
        "sym_max",
        "sym_min",
        "sym_not",
        "sym_sum",
    ),
    "symbols": ("DimDynamic",),
    "marks": (
        "mark_dynamic",
        "mark_oblivious",
        "mark_static",
        "mark_unbacked",
        "maybe_mark_dynamic",
    ),
    "tracer": ("minimal_fx_tracer", "produce_guards"),
    "frontends.numpy": ("register_shape_rule",),
    "spec": ("Dim",),
    "cache": ("compile",),
    "exporter": ("export", "load"),
    "verifier": ("assert_valid", "verify"),
    "contracts": ("shapes",),
    "watcher": ("watch",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                value = globals()[name] = getattr(_import_module(f"shapeguard.{module}"), name)
                return value
        raise AttributeError(f"module 'shapeguard' has no attribute {name!r}")


__all__ = [
    "ConstraintViolationError",
    "DataDependentError",
    "GuardFailure",
    "RuntimeAssertError",
    "ShapeGuardError",
    "UnsupportedError",
]
