"""What we add to torch's errors: sizes that break a condition, and what would settle it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable

import sympy  # type: ignore[import-untyped, unused-ignore]
from torch.fx.experimental.symbolic_shapes import EqualityConstraint, ShapeEnv
from torch.utils._sympy.printers import PythonPrinter

from shapeguard import _C
from shapeguard.assist import torch_state
from shapeguard.assist.translation import NO_ANSWER, Range, Translator
from shapeguard.inputs import Condition
from shapeguard.symbols.expressions import assuming

_MOST_GUARDS = 3


class _Printer(PythonPrinter):
    """Source that stays symbolic, with sizes under the user's names."""

    def __init__(self, shape_env: ShapeEnv) -> None:
        super().__init__()
        self._shape_env = shape_env

    def text(self, expr: sympy.Basic) -> str:
        return str(self.doprint(expr))

    def _print_Symbol(self, expr: sympy.Symbol) -> str:
        sources = self._shape_env.var_to_sources.get(expr)
        if not sources:
            return str(expr)
        name = torch_state.source_name(sources[0])
        declared = self._shape_env.source_name_to_debug_name.get(name)
        return (
            name if declared is None else declared if declared.isidentifier() else f"({declared})"
        )

    def _nested(self, function: str, expr: sympy.Basic) -> str:
        return functools.reduce(lambda a, b: f"{function}({a}, {b})", map(self.text, expr.args))

    def _print_Max(self, expr: sympy.Basic) -> str:
        return self._nested("torch.sym_max", expr)

    def _print_Min(self, expr: sympy.Basic) -> str:
        return self._nested("torch.sym_min", expr)

    def _print_And(self, expr: sympy.Basic) -> str:
        return " & ".join(f"({self.text(arg)})" for arg in expr.args)

    def _print_Or(self, expr: sympy.Basic) -> str:
        return " | ".join(f"({self.text(arg)})" for arg in expr.args)

    def _print_Not(self, expr: sympy.Basic) -> str:
        return f"torch.sym_not({self.text(expr.args[0])})"

    def _print_Piecewise(self, expr: sympy.Basic) -> str:
        text = self.text(expr.args[-1].expr)
        for arm, cond in reversed(expr.args[:-1]):
            text = f"torch.sym_ite({self.text(cond)}, {self.text(arm)}, {text})"
        return text

    def point(self, values: dict[sympy.Symbol, int]) -> str:
        return ", ".join(dict.fromkeys(f"{self.text(s)} = {value}" for s, value in values.items()))


def _point(
    known: Translator, cond: Condition, symbols: Iterable[sympy.Symbol]
) -> dict[sympy.Symbol, int] | None:
    """Small values at which `cond` holds."""
    values = {symbol: known.symbols[symbol] for symbol in sorted(symbols, key=str)}
    model = known.env.prove(cond).example
    if model is None:
        return None
    return {symbol: _C.evaluate(value, model) for symbol, value in values.items()}


def _note(lines: list[str]) -> str:
    return "\n  ".join(["Note from shapeguard:", *lines]) if lines else ""


def on_undecided(shape_env: ShapeEnv, facts: Translator, expr: sympy.Basic) -> str:
    """For a branch on data, or a number that depends on it."""
    printer = _Printer(shape_env)
    with contextlib.suppress(*NO_ANSWER):
        value = facts.value(expr)
        if isinstance(value, _C.SymInt):
            model = facts.env.prove(value != 0).example
            expr = sympy.Eq(expr, _C.evaluate(value, model) if model else 0, evaluate=False)
        cond = facts.condition(expr)
        holds = _point(facts, cond, expr.free_symbols)
        fails = _point(facts, _C.sym_not(cond), expr.free_symbols)
        if holds and fails:
            text = printer.text(expr)
            lines = [
                f"{text} is false at {printer.point(fails)} and true at {printer.point(holds)}.",
                f"If it is always true, add torch._check({text}).",
            ]
            if not isinstance(value, _C.SymInt):
                lines += [f"If it is always false, add torch._check({printer.text(~expr)})."]
            return _note(lines)
    return ""


class _Declared(Translator):
    """The sizes that the user asked for, before any guard narrowed them."""

    def __init__(self, shape_env: ShapeEnv, equalities: EqualityConstraint | None) -> None:
        super().__init__()
        self._ranges = dict(torch_state.declared_ranges(shape_env))
        self._roots = set() if equalities is None else set(equalities.phantom_symbols)
        self._ties: dict[sympy.Symbol, sympy.Expr] = {}
        if equalities is None:
            return
        symbols = {each: s for s, sources in shape_env.var_to_sources.items() for each in sources}
        ties = [(symbols.get(b), symbols.get(a)) for a, b in equalities.source_pairs]
        for source, root, derive in equalities.derived_equalities:
            base = root if isinstance(root, sympy.Symbol) else symbols.get(root)
            ties.append((symbols.get(source), None if base is None else derive(base)))
        for size, value in ties:
            if size is not None and value is not None:
                self.assume(sympy.Eq(size, value, evaluate=False))
                if not value.free_symbols & self._roots:
                    self._ties[size] = value

    def in_dims(self, guard: sympy.Basic) -> sympy.Basic:
        """With one symbol for all the sizes that share a `Dim`, or derive from it."""
        return guard.xreplace(self._ties)

    def range_of(self, symbol: sympy.Symbol) -> Range:
        return self._ranges.get(symbol, (0 if symbol in self._roots else 2, None))

    def breaking(self, guard: sympy.Basic) -> dict[sympy.Symbol, int] | None:
        """Sizes 0 and 1 come last, since they are seldom what the user had in mind."""
        with contextlib.suppress(*NO_ANSWER):
            usual = sympy.And(*(sympy.Ge(s, 2, evaluate=False) for s in guard.free_symbols))
            fails = _C.sym_not(self.condition(guard))
            for cond in (fails & self.condition(usual), fails):
                if point := _point(self, cond, guard.free_symbols):
                    return point
        return None

    def range_around(self, symbol: sympy.Symbol, hint: int, guards: list[sympy.Basic]) -> Range:
        """The widest range that holds `hint`, and over which the guards hold."""
        size = self.symbols[symbol]
        fails = _C.sym_not(self.condition(sympy.And(*guards, evaluate=False)))
        low, high = self.env.bounds(size)
        with assuming(self.env, [fails & (size < hint)]) as possible:
            if possible and (last := self.env.bounds(size)[1]) is not None:
                low = last + 1
        with assuming(self.env, [fails & (size > hint)]) as possible:
            if possible and (first := self.env.bounds(size)[0]) is not None:
                high = first - 1
        return low, high


def on_violation(shape_env: ShapeEnv, equalities: EqualityConstraint | None, message: str) -> str:
    """For guards that fail in a declared range. `message` starts with the dims at fault."""
    printer, declared = _Printer(shape_env), _Declared(shape_env, equalities)
    at_fault = message.partition("(")[2].partition(")!")[0].split(", ")
    broken = {
        guard: point
        for guard in dict.fromkeys(declared.in_dims(guard.expr) for guard in shape_env.guards)
        if any(printer.text(symbol) in at_fault for symbol in guard.free_symbols)
        and (point := declared.breaking(guard))
    }
    shown = sorted(broken, key=lambda guard: len(guard.free_symbols))[:_MOST_GUARDS]
    lines = [
        f"{printer.text(guard)} is false at {printer.point(broken[guard])}." for guard in shown
    ]
    for symbol in sorted({s for guard in shown for s in guard.free_symbols}, key=str):
        name, hint = printer.text(symbol), int(torch_state.hints(shape_env)[symbol])
        own = [guard for guard in broken if guard.free_symbols == {symbol}]
        if name not in at_fault:
            continue
        low, high = declared.range_around(symbol, hint, own) if own else (hint, hint)
        if low != high:
            ends = f"min={low}" if high is None else f"min={low}, max={high}"
            lines.append(f"Declare {name} with {ends}, the widest range around {hint} that holds.")
        else:
            lines.append(f"Declare {name} as Dim.AUTO to have each call checked instead.")
    return _note(lines)
