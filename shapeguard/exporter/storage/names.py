"""All that a file may refer to by name. Nothing here imports a module that a file names."""

from __future__ import annotations

import builtins
import enum
import sys
from collections import OrderedDict, defaultdict, deque
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from shapeguard import containers
from shapeguard.adapters import frontend_for
from shapeguard.errors import UnsupportedError
from shapeguard.exporter.storage.archive import BadFile
from shapeguard.missing import MISSING
from shapeguard.ops.operation import saved_name, saved_target

if TYPE_CHECKING:
    from shapeguard.graph.graph import Target

_PLAIN_TYPES = (bool, int, float, complex, str, bytes, tuple, list, dict, set, bytearray)

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def operation_name(target: object, library: str) -> str | None:
    return saved_name(target, None) or frontend_for(library).operation_name(target)


def operation_named(name: str, library: str) -> Target:
    target = saved_target(name, None) or frontend_for(library).operation_named(name)
    if target is None:
        raise BadFile(f"it calls {name!r:.80}, which is no operation that the tracer knows")
    return target


@cache
def constants(library: str) -> dict[str, object]:
    """Objects that stand for themselves: element types, array classes, memory formats."""
    known: dict[str, object] = {
        "Ellipsis": builtins.Ellipsis,
        "NoneType": type(None),
        "absent": MISSING,
        **{each.__name__: each for each in (*_PLAIN_TYPES, OrderedDict, defaultdict, deque)},
        **{
            f"np.{each.__name__}": each for each in np.sctypeDict.values() if each is not np.object_
        },
        "np.ndarray": np.ndarray,
        "np.random.Generator": np.random.Generator,
        "np.random.RandomState": np.random.RandomState,
        "np.random": np.random.random.__self__,  # type: ignore[attr-defined]
    }
    if library == "torch":
        import torch

        kinds = (torch.dtype, torch.layout, torch.memory_format)
        known |= {str(each): each for each in vars(torch).values() if type(each) in kinds}
        known |= {"torch.Tensor": torch.Tensor, "torch.nn.Parameter": torch.nn.Parameter}
        known["torch.Generator"] = torch.Generator
    return known


def class_path(cls: type) -> list[str]:
    """The module and name under which `class_at` finds a container class or an enum."""
    path = [cls.__module__, cls.__qualname__]
    if _imported(*path) is not cls or not _is_data_class(cls):
        raise UnsupportedError(
            f"the class {'.'.join(path)} cannot be saved: only containers and enums that are "
            "defined at the top level of a module can"
        )
    return path


def class_at(module: str, name: str) -> type:
    cls = _imported(module, name)
    if cls is None:
        raise BadFile(
            f"it needs the class {name!r:.80} of the module {module!r:.80}. Loading imports "
            "nothing, so import that module first"
        )
    if not _is_data_class(cls):
        raise BadFile(f"{name!r:.80} of the module {module!r:.80} is not a container or an enum")
    return cls


def _imported(module: str, name: str) -> type | None:
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def _is_data_class(cls: type) -> bool:
    return issubclass(cls, enum.Enum) or containers.is_container_class(cls)
