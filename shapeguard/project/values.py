"""Values for parameters that have no shape: given by the user, or guessed from their types."""

from __future__ import annotations

import ast
import dataclasses
import enum
import inspect
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import ModuleType, NoneType
from typing import Any

from shapeguard.contracts.annotations import resolved
from shapeguard.project.importing import Unbuildable, evaluate, typing_names
from shapeguard.project.targets import Directive

NO_GUESS: Any = inspect.Parameter.empty
_GUESSES = {bool: False, float: 0.5, int: 2}


class UserValues:
    """What comments and settings say of the parameters of one function, or of one class."""

    def __init__(
        self,
        owner: str,
        module: ModuleType,
        directives: Sequence[Directive],
        settings: Mapping[str, str],
    ) -> None:
        self._owner, self._module, self._settings = owner, module, settings
        self.commented: dict[str, str] = {}
        for each in directives:
            if each.word == "with":
                self.commented |= _keywords(each)
            elif each.word not in ("where", "ranks", "ignore"):
                raise Unbuildable(
                    f"the comment on line {each.line} has {each.word!r}, "
                    "and not one of with, where, ranks and ignore"
                )

    def _expression(self, name: str, required: bool) -> str | None:
        shared = self._settings.get(name) if required else None
        return self.commented.get(name, self._settings.get(f"{self._owner}.{name}", shared))

    def has(self, name: str, required: bool = False) -> bool:
        return self._expression(name, required) is not None

    def value(self, name: str) -> Any:
        return evaluate(self._expression(name, True) or "", self._module)

    def values(self, parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
        """The given values by parameter. A setting that names no function applies only to a
        required one."""
        names = [name for name, each in parameters.items() if self.has(name, is_required(each))]
        others = [name for name in self.commented if name not in (*parameters, "self")]
        values = {name: self.value(name) for name in names}
        if others:
            rest = next((n for n, each in parameters.items() if each.kind is each.VAR_KEYWORD), "")
            if not rest:
                raise Unbuildable(f"a comment gives {others[0]}, which {self._owner} does not take")
            values[rest] = {name: self.value(name) for name in others}
        return values

    def lacking(self, names: Sequence[str], reason: str) -> Unbuildable:
        values = ", ".join(f"{name}=..." for name in names)
        return Unbuildable(f"{reason}\n  Add above {self._owner}: # shapeguard: with {values}")


def _keywords(directive: Directive) -> dict[str, str]:
    try:
        call = ast.parse(f"f({directive.text}\n)", mode="eval").body
    except SyntaxError:
        call = None
    if not isinstance(call, ast.Call) or call.args or not call.keywords:
        raise Unbuildable(f"the comment on line {directive.line} should read: with name=value, ...")
    return {each.arg or "**": ast.unparse(each.value) for each in call.keywords}


def is_required(parameter: inspect.Parameter) -> bool:
    many = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not many


def scope_of(fn: Callable[..., object]) -> Mapping[str, object]:
    """The names that its annotations may use besides its globals."""
    module = sys.modules.get(getattr(fn, "__module__", None) or "")
    return {} if module is None else typing_names(module)


def type_of(parameter: inspect.Parameter, fn: Callable[..., object]) -> Any:
    """The parameter's annotation, with `X` for an optional `X`."""
    annotation = resolved(parameter.annotation, fn, scope_of(fn))
    options = typing.get_args(annotation)
    if len(options) == 2 and options[1] is NoneType:
        return options[0]
    return annotation


def short_text(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 40 and text.isprintable() else f"{type(value).__name__}(...)"


def guess(annotation: object) -> object:
    """A plain value of that type, or NO_GUESS."""
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)[0]
    if not isinstance(annotation, type):
        return NO_GUESS
    if issubclass(annotation, enum.Enum):
        return next(iter(annotation), NO_GUESS)
    if dataclasses.is_dataclass(annotation):  # a configuration, if all its fields have defaults
        with suppress(Exception):
            return annotation()
    if (torch := sys.modules.get("torch")) and annotation in (torch.dtype, torch.device):
        return torch.get_default_dtype() if annotation is torch.dtype else torch.device("cpu")
    return _GUESSES.get(annotation, NO_GUESS)
