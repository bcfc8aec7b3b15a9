"""Which modules count as the user's own code."""

from __future__ import annotations

import sys
import sysconfig
from functools import lru_cache

from shapeguard.adapters.source_code import package_of

_NEVER_TRACED = ("shapeguard", "numpy", "torch")


@lru_cache(maxsize=1)
def _library_paths() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return (paths["stdlib"], paths["platstdlib"], paths["purelib"], paths["platlib"])


@lru_cache(maxsize=4096)
def is_users(module_name: str, own_package: str) -> bool:
    """The standard library and installed packages are not, but for the function's and einops."""
    package = package_of(module_name)
    if package in _NEVER_TRACED:
        return False
    module = sys.modules.get(module_name)
    path = getattr(module, "__file__", None)
    if package in sys.stdlib_module_names and module is not None:
        return path is not None and not path.startswith(_library_paths())
    installed = path is not None and ("site-packages" in path or "dist-packages" in path)
    return package in (own_package, "einops") or not installed
