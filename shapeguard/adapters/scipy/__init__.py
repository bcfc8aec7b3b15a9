"""Shape rules for SciPy and two of its toolkits, each loaded when a trace first calls for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import MethodType

_OF_SCIPY = "cluster fft integrate interpolate linalg ndimage signal spatial special stats"
_OF_SKIMAGE = "exposure feature filters morphology restoration segmentation transform"
# The module here that has the rules of each subpackage.
_MODULES = {
    **{("scipy", name): name for name in _OF_SCIPY.split()},
    **{("skimage", name): "images" for name in _OF_SKIMAGE.split()},
    ("sklearn", "metrics"): "scores",
}


def rule_for(function: object) -> Callable[..., object] | None:
    """The function that records a call of `function`, given it, its arguments and its keywords."""
    module = getattr(function, "__module__", None)
    if type(module) is not str or not module.startswith(("scipy.", "sklearn.", "skimage.")):
        return None
    package, subpackage = module.split(".")[:2]
    if package == "sklearn" and type(function) is MethodType:
        return _lookup("estimators")(function)
    name = "scores" if module == "sklearn.utils._unique" else _MODULES.get((package, subpackage))
    return None if name is None else _lookup(name)(function)


@cache
def _lookup(name: str) -> Callable[[object], Callable[..., object] | None]:
    from shapeguard.adapters.scipy import table

    return getattr(import_module(f"{__name__}.{name}"), "rule_for", table.rule_for)
