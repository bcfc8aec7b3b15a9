"""Whose code is whose: the one rule, by the name of the module that the code runs in.

The C extension imports this module, so it imports nothing of ours.
"""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple


class Owner(NamedTuple):
    name: str
    # A trace rewrites its functions. Other code runs as it is.
    is_followed: bool = False
    # What it reads from its own globals is guarded, and what it writes there is replayed.
    has_state: bool = False
    # Its lines are the ones that guards, nodes and reports name.
    is_program: bool = False
    # Its loops and branches may become regions. Without that, a branch on data is decided as one
    # on an unbacked size is.
    has_regions: bool = False


PROJECT = Owner("the user's project", True, True, True, True)
PACKAGE = Owner("an installed package", True, True, True, True)
LAYERS = Owner("torch's layers", True, True)
OPTIMISERS = Owner("torch's optimisers", True, True, has_regions=True)
# Its globals are only caches, so they need neither guards nor replayed stores.
HELPERS = Owner("a helper", True)
SUBSTITUTES = Owner("what runs in place of a library's function", True, has_regions=True)
ARRAYS = Owner("an array library, which takes stand-ins")
STANDARD = Owner("the standard library, which takes plain values")
OUTPUT = Owner("output, threads or introspection, which a replay leaves out")

_BY_PREFIX = {
    prefix: owner
    for owner, prefixes in (
        (ARRAYS, "numpy torch shapeguard torch.nn.parameter torch.nn.parallel"),
        (SUBSTITUTES, "shapeguard.adapters.torch.substitutes shapeguard.regions.substitutes"),
        (LAYERS, "torch.nn.modules torch.nn.utils"),
        (OPTIMISERS, "torch.optim torch.amp.grad_scaler"),
        (
            HELPERS,
            """einops contextlib functools collections _collections_abc _weakrefset unittest.mock
            configparser sympy.core.assumptions
            torch.nn torch.distributions torch.functional torch._tensor torch.random
            torch._refs torch._decomp torch._meta_registrations torch._functorch.functional_call
            torch.utils.checkpoint torch.utils.hooks torch.utils._contextlib
            torch.utils.data torch.cuda.random torch.testing
            torch.distributed._functional_collectives torch.nn.parallel.distributed
            torch.distributed.algorithms._checkpoint""",
        ),
        (
            OUTPUT,
            """logging warnings _warnings _py_warnings traceback threading _thread concurrent
            multiprocessing asyncio io _io signal _signal gc sys inspect typing abc _abc pdb bdb
            unittest pytest _pytest tqdm rich loguru absl IPython ipykernel""",
        ),
    )
    for prefix in prefixes.split()
}


class _Owners(dict[str, Owner]):
    def __missing__(self, module_name: str) -> Owner:
        owner = self[module_name] = _look_up(module_name)
        return owner


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def _look_up(module_name: str) -> Owner:
    path = str(getattr(sys.modules.get(module_name), "__dict__", {}).get("__file__") or "")
    is_standard = module_name.partition(".")[0] in sys.stdlib_module_names
    # A project's own module may have the name of a standard one.
    if is_standard and path and not path.startswith(sysconfig.get_path("stdlib")):
        return PACKAGE if is_installed(path) else PROJECT
    prefix = module_name
    while prefix and prefix not in _BY_PREFIX:
        prefix = prefix.rpartition(".")[0]
    if prefix:
        return _BY_PREFIX[prefix]
    return STANDARD if is_standard else PACKAGE if is_installed(path) else PROJECT


OWNERS = _Owners()


def owner_of(module_name: object) -> Owner:
    return OWNERS[str(module_name)]


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def caller_of(stack: Iterable[tuple[FrameType, int]]) -> tuple[str, int] | None:
    """If the innermost of these frames is in a library's helper, the line to report in its place.

    That is the nearest one in the user's own code or in a module's `forward`.
    """
    is_first = True
    for frame, lineno in stack:
        code, module = frame.f_code, str(dict.get(frame.f_globals, "__name__"))
        if module.startswith("shapeguard.explorer"):
            break  # what lies beyond is the call of `verify`
        if not (owner := owner_of(module)).is_program:
            continue
        # The arms and loop bodies of a function that has regions run as functions of their own.
        name = code.co_qualname.partition(".<locals>.<block ")[0].rpartition(".")[2]
        if name == "forward" or (owner is PROJECT and not is_installed(code.co_filename)):
            return None if is_first else (code.co_filename, lineno)
        is_first = False
    return None
