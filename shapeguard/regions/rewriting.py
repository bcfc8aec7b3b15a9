"""Rewrites a function so that a hook can run each of its arms and loop bodies, or leave it out.

Each becomes a function that shares the variables of the whole. `break`, `continue` and `return`
become its result, and the statements that they may skip become a function too.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from shapeguard.capture.definitions import FunctionSyntax
from shapeguard.capture.expression_rewriting import LOAD, constant, hook, placed, thunk
from shapeguard.capture.rewriting import Rewriter, only_raises
from shapeguard.capture.scopes import names_bound
from shapeguard.regions.liveness import Exits, Liveness

RESULT, _ITEM = "<result>", "<item>"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_BOUND_TO_FRAME = (ast.Yield, ast.YieldFrom, ast.Await, ast.TryStar)
_SEE_THE_FRAME = ("locals", "eval", "exec")
_GIVE_THE_FRAME = ("_getframe", "currentframe")


def _control(name: str, at: ast.AST, *args: ast.expr | None) -> ast.Call:
    made = hook("control", at, *(each or constant(None, at) for each in args))
    made.func = placed(ast.Attribute(made.func, name, LOAD), made.func)
    return made


def _name(name: str, at: ast.AST, context: ast.expr_context = LOAD) -> ast.Name:
    return placed(ast.Name(name, context), at)


def _converted(empty: ast.expr, value: ast.expr) -> ast.expr:
    """`[].__class__(value)`, since the name `list` may mean something else."""
    cls = placed(ast.Attribute(placed(empty, value), "__class__", LOAD), value)
    return placed(ast.Call(hook("callee", value, cls), [value], []), value)


def _parameters(names: Iterable[str], at: ast.AST) -> ast.arguments:
    return ast.arguments([], [placed(ast.arg(each), at) for each in names], None, [], [], None, [])


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _jumps(node: ast.AST, kinds: tuple[type, ...] = _JUMPS) -> bool:
    """Whether a `return`, `break` or `continue` may leave the statement."""
    if isinstance(node, (ast.For, ast.While)):
        returns = any(_jumps(each, (ast.Return,)) for each in node.body)
        return returns or any(_jumps(each, kinds) for each in node.orelse)
    if isinstance(node, (*_SCOPES, ast.expr)):
        return False
    return isinstance(node, kinds) or any(_jumps(x, kinds) for x in ast.iter_child_nodes(node))


def _always_jumps(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, (*_JUMPS, ast.Raise))


def _move_rest_into_arms(block: list[ast.stmt]) -> None:
    """What follows `if a: return` is that statement's other arm, and knows that `a` is false."""
    for position, node in enumerate(block):
        if isinstance(node, ast.If) and _jumps(node):
            going_on = [arm for arm in (node.body, node.orelse) if not _always_jumps(arm)]
            if len(going_on) == 1:
                going_on[0] += block[position + 1 :]
                del block[position + 1 :]
        if not isinstance(node, _SCOPES):
            for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for name in ("body", "orelse", "finalbody"):
                    _move_rest_into_arms(getattr(holder, name, []))


def _needs_its_frame(nodes: Iterable[ast.AST]) -> bool:
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Call):
            name, attribute = getattr(node.func, "id", None), getattr(node.func, "attr", None)
            is_listing = name in ("vars", "dir") and not node.args
            if name in _SEE_THE_FRAME or is_listing or (name or attribute) in _GIVE_THE_FRAME:
                return True
        # A jump must skip the `else`, and wins over all else in a `finally`.
        elif isinstance(node, ast.Try):
            if any(map(_jumps, node.finalbody + (node.body if node.orelse else []))):
                return True
        elif isinstance(node, _BOUND_TO_FRAME) or getattr(node, "is_async", False):
            return True
    return False


def _can_move_into_lambda(*nodes: ast.AST) -> bool:
    """Whether the expressions mean the same inside a lambda."""
    binds = any(type(each) is ast.NamedExpr for each in _own_nodes(nodes))
    return not (binds or _needs_its_frame(nodes))


class RegionRewriter(Rewriter):
    # None in a function whose statements stay as they are.
    _liveness: Liveness | None = None
    _count = 0

    def function(self, node: FunctionSyntax) -> None:
        outer, self._liveness = self._liveness, None
        if isinstance(node, ast.FunctionDef) and self._has_regions(node):
            node.body.append(placed(ast.Return(None), node.body[-1]))
            _move_rest_into_arms(node.body)
            self._liveness = Liveness(node)
        super().function(node)
        self._liveness = outer

    def _has_regions(self, node: ast.FunctionDef) -> bool:
        kinds = set(map(type, _own_nodes(node.body)))
        has_control = not kinds.isdisjoint((ast.If, ast.For, ast.While))
        # These bind a name directly, and so must stand beside its declaration.
        binding = ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Try, ast.Match
        is_tied = not (kinds.isdisjoint((ast.Global, ast.Nonlocal)) or kinds.isdisjoint(binding))
        return (
            self.owner.has_regions and has_control and not (is_tied or _needs_its_frame(node.body))
        )

    def function_body(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
        if self._liveness is None:
            return super().function_body(node)
        at = node.body[0]
        names = [_name(each, at, ast.Store()) for each in sorted({*self.scope.local, RESULT})]
        # Dead code, which makes the variables this function's own.
        declared = ast.If(
            constant(False, at), [placed(ast.Assign([*names], constant(0, at)), at)], []
        )
        made: list[ast.stmt] = [placed(declared, at)]
        body = self._function_of(node.body, at, made)
        result = _control("local", at, _name(RESULT, at))
        call = ast.Expr(placed(ast.Call(body, [], []), at))
        return [*made, placed(call, at), placed(ast.Return(result), at)]

    # Statements.

    def _function_of(
        self, block: list[ast.stmt], at: ast.AST, made: list[ast.stmt], *parameters: str
    ) -> ast.expr:
        """Adds its definition to `made`, and gives its name."""
        assigned = self._assigned(block)
        return self._define(self._block(block), assigned, at, made, parameters)

    def _define(
        self,
        body: list[ast.stmt],
        assigned: Iterable[str],
        at: ast.AST,
        made: list[ast.stmt],
        parameters: Iterable[str] = (),
    ) -> ast.expr:
        self._count += 1
        name = f"<block {self._count}>"
        shared = placed(ast.Nonlocal([*assigned, RESULT]), at)
        definition: Any = ast.parse("def block(): pass").body[0]
        definition.name, definition.args = name, _parameters(parameters, at)
        definition.body = [shared, *body]
        made.append(placed(definition, at))
        return _name(name, at)

    def _assigned(self, block: list[ast.stmt]) -> list[str]:
        return sorted(names_bound(block, has_walrus=self.has_walrus) & self.scope.local)

    def _site(self, node: ast.stmt, block: list[ast.stmt], exits: Exits, *more: object) -> ast.expr:
        """For each way out, the variables that the block assigns and that nothing reads later."""
        assigned = frozenset(self._assigned(block)) - exits.always
        ways = (exits.after, exits.on_continue, exits.on_break, frozenset[str]())
        unread = tuple(tuple(sorted(map(self.mangled, assigned - live))) for live in ways)
        return self._position(node, unread, *more)

    def _position(self, node: ast.expr | ast.stmt, *more: object) -> ast.expr:
        return constant((node.lineno, (node.col_offset, node.end_col_offset), *more), node)

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        if self._liveness is None:
            return super()._block(block)
        made: list[ast.stmt] = []
        for position, node in enumerate(block):
            if not (rest := block[position + 1 :]) or isinstance(node, _JUMPS) or not _jumps(node):
                made += super()._block([node])
                continue
            site = self._site(rest[0], rest, self._liveness.exits[rest[-1]])
            jump = placed(ast.Call(self._function_of([node], node, made), [], []), node)
            going_on = _control("then", node, site, jump, self._function_of(rest, node, made))
            return [*made, placed(ast.Return(going_on), node)]
        return made

    def _statement(
        self, node: ast.stmt, jumps: bool, made: list[ast.stmt], call: ast.expr
    ) -> ast.stmt:
        last = placed(ast.Return(call) if jumps else ast.Expr(call), node)
        block: ast.stmt = placed(ast.If(constant(True, node), [*made, last], []), node)
        return block

    def _on_If(self, node: ast.If) -> Any:
        if self._liveness is None or only_raises(node.body) or only_raises(node.orelse):
            return super()._on_If(node)
        site = self._site(node, node.body + node.orelse, self._liveness.exits[node])
        jumps, made = _jumps(node), list[ast.stmt]()
        arms = [self._function_of(arm, node, made) for arm in (node.body, node.orelse)]
        call = _control("branch", node.test, site, self._condition(node.test), *arms)
        return self._statement(node, jumps, made, call)

    def _loop_site(self, node: ast.For | ast.While) -> ast.expr:
        assert self._liveness is not None
        exits = self._liveness.exits[node]
        head = self._liveness.exits[node.body[-1]].on_continue
        if node.orelse and _jumps(node):
            head = head.union(exits.on_continue, exits.on_break)
        carried = tuple(sorted(map(self.mangled, self._liveness.carried[node])))
        index = getattr(getattr(node, "target", None), "id", "turn")
        is_temporary = isinstance(getattr(node, "iter", None), ast.Call)
        ways = Exits(head, head, head, exits.always)
        return self._site(node, [node], ways, carried, index, is_temporary)

    def _on_For(self, node: ast.For | ast.AsyncFor) -> Any:
        if self._liveness is None or not isinstance(node, ast.For):
            return super()._on_For(node)
        site, jumps, made = self._loop_site(node), _jumps(node), list[ast.stmt]()
        taking = placed(ast.Assign([node.target], _name(_ITEM, node)), node.target)
        outer, self.scope = self.scope, self.scope._replace(local=self.scope.local | {_ITEM})
        turn = self._function_of([taking, *node.body], node, made, _ITEM)
        self.scope = outer
        otherwise = self._function_of(node.orelse, node, made) if node.orelse else None
        call = _control("loop", node.iter, site, self.expression(node.iter), turn, otherwise)
        return self._statement(node, jumps, made, call)

    def _on_While(self, node: ast.While) -> Any:
        if self._liveness is None:
            return super()._on_While(node)
        site, jumps, made = self._loop_site(node), _jumps(node), list[ast.stmt]()
        assigned = self._assigned([ast.Expr(node.test)])
        answer = placed(ast.Return(self._condition(node.test)), node.test)
        test = self._define([answer], assigned, node, made)
        body = self._function_of(node.body, node, made)
        otherwise = self._function_of(node.orelse, node, made) if node.orelse else None
        call = _control("repeat", node.test, site, test, body, otherwise)
        return self._statement(node, jumps, made, call)

    def _jump(self, node: ast.stmt, name: str, *first: ast.stmt) -> ast.stmt:
        jump: Any = _control(name, node)
        return self._statement(node, True, list(first), jump.func)

    def _on_Return(self, node: ast.Return) -> object:  # type: ignore[override]
        super()._on_Return(node)
        if self._liveness is None:
            return None
        value = node.value or constant(None, node)
        keeping = ast.Assign([_name(RESULT, node, ast.Store())], value)
        return self._jump(node, "RETURN", placed(keeping, node))

    def _on_Break(self, node: ast.Break) -> ast.stmt | None:
        return self._jump(node, "BREAK") if self._liveness else None

    def _on_Continue(self, node: ast.Continue) -> ast.stmt | None:
        return self._jump(node, "CONTINUE") if self._liveness else None

    def _on_Delete(self, node: ast.Delete) -> Any:
        """Reads each variable first, since it may be assigned on some paths only."""
        names = [x for x in node.targets if type(x) is ast.Name and x.id in self.scope.local]
        reads = [placed(ast.Expr(self.expression(_name(x.id, x))), x) for x in names]
        made = super()._on_Delete(node) or node
        return placed(ast.If(constant(True, node), [*reads, made], []), node)

    def _on_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt | None:
        is_spare = self._liveness is not None and node.value is None
        return placed(ast.Pass(), node) if is_spare else super()._on_AnnAssign(node)

    def _on_ClassDef(self, node: ast.ClassDef) -> None:
        outer, self._liveness = self._liveness, None
        super()._on_ClassDef(node)
        self._liveness = outer

    def _on_Global(self, node: ast.Global | ast.Nonlocal) -> ast.stmt | None:
        """The declaration is dropped, since the hooks make the stores to those names."""
        return placed(ast.Pass(), node) if self._liveness else None

    _on_Nonlocal = _on_Global

    # Expressions.

    def expression(self, node: Any) -> ast.expr:
        kind = type(node)
        if kind is ast.Name and node.id in self.scope.local:
            return _control("local", node, node)
        # A lambda in a class's body cannot see the names of that body.
        name = f"_with_regions_{kind.__name__}"
        rewrite = None if self.scope.members else getattr(self, name, None)
        return (rewrite and rewrite(node)) or super().expression(node)

    def _with_regions_Compare(self, node: ast.Compare) -> ast.expr | None:
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                made = _control("is_none", node, self.expression(left))
            case ast.Compare(left, [ast.IsNot() | ast.NotIn() as op], [right]):
                name = "same" if type(op) is ast.IsNot else "contains"
                made = hook(name, node, *self.expressions([left, right]))
            case _:
                links = self._links(node) if len(node.ops) > 1 else None
                return links and self._with_regions_BoolOp(links)
        return made if type(op) is ast.Is else _control("negation", node, made)

    def _with_regions_UnaryOp(self, node: ast.UnaryOp) -> ast.expr | None:
        if type(node.op) is not ast.Not or not self.owner.has_regions:
            return None
        return _control("negation", node, self._condition(node.operand))

    def _with_regions_IfExp(self, node: ast.IfExp) -> ast.expr | None:
        if not (self.owner.has_regions and _can_move_into_lambda(node.body, node.orelse)):
            return None
        site, arms = self._position(node), map(thunk, self.expressions([node.body, node.orelse]))
        return _control("choose", node, site, self._condition(node.test), *arms)

    def _with_regions_BoolOp(self, node: ast.BoolOp, is_value: bool = True) -> ast.expr | None:
        if not (self.owner.has_regions and _can_move_into_lambda(*node.values[1:])):
            return None
        sites = list(map(self._position, node.values))
        operands = [
            self._operand(node, at, is_value)
            if is_value or (type(each) is ast.Compare and len(each.ops) == 1)
            else self._condition(each)
            for at, each in enumerate(node.values)
        ]
        if not is_value:
            operands = [_control("condition", each, each) for each in operands]
        made, ends_at = operands.pop(), constant(type(node.op) is ast.Or, node)
        for site, operand in reversed(list(zip(sites, operands, strict=False))):
            made = _control("shortcut", operand, site, ends_at, operand, thunk(made))
        return made

    def _condition(self, node: ast.expr) -> ast.expr:
        """Rewrites an expression of which only the truth is used. That may be symbolic."""
        if type(node) is ast.Compare and len(node.ops) > 1:
            node = self._links(node) or node
        made = self._with_regions_BoolOp(node, False) if type(node) is ast.BoolOp else None
        return made or self.expression(node)

    def test(self, node: ast.expr, passes: bool | None = None) -> ast.expr:
        """`if a and b: raise` asserts that not both hold, and needs no branch on `a`."""
        is_joint = type(node) is ast.BoolOp and passes is (type(node.op) is ast.Or)
        if is_joint and self.owner.has_regions:
            return self._truth(self._condition(node), passes)
        return super().test(node, passes)

    def _with_regions_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> ast.expr | None:
        # A closure must see the last value of the variable, which all the turns share.
        kept = (ast.Lambda, ast.GeneratorExp)
        parts = [node.elt, *(x for each in node.generators for x in (each.iter, *each.ifs))]
        is_closure = isinstance(node.elt, kept) or any(
            type(each) is ast.Lambda for each in _own_nodes(parts[:1])
        )
        if is_closure or not (self.owner.has_regions and _can_move_into_lambda(node)):
            return None
        outer = self.scope
        first = self.expression(node.generators[0].iter)
        self.scope = outer.with_targets(each.target for each in node.generators)
        made: ast.expr = placed(ast.Tuple([self.expression(node.elt)], LOAD), node)
        for each in reversed(node.generators):
            for test in reversed(each.ifs):
                site = self._position(test)
                made = _control("provided", test, site, self._condition(test), thunk(made))
            index = getattr(each.target, "id", "turn")
            site = self._position(each.iter, ((),) * 4, (), index, True)
            iterable = first if each is node.generators[0] else self.expression(each.iter)
            made = _control("generator", each.iter, site, iterable, self._for_item(each, made))
        self.scope = outer
        return made

    def _for_item(self, clause: ast.comprehension, body: ast.expr) -> ast.expr:
        """`lambda item: [body for target in [item]][0]`, which suits every kind of target."""
        at = clause.target
        self.scope = self.scope._replace(local=self.scope.local | {_ITEM})
        items = self.iterable(placed(ast.Tuple([_name(_ITEM, at)], LOAD), at), at)
        once = ast.ListComp(body, [ast.comprehension(self.target(at), items, [], 0)])
        only = placed(ast.Subscript(placed(once, at), constant(0, at), LOAD), at)
        return placed(ast.Lambda(_parameters([_ITEM], at), only), at)

    def _with_regions_Call(self, node: ast.Call) -> ast.expr | None:
        match node:
            case ast.Call(ast.Name("zip"), [ast.Starred(rows)], named) if self.owner.has_regions:
                if all(each.arg and type(each.value) is ast.Constant for each in named):
                    made = _control("zipped", node, *self.expressions([node.func, rows]))
                    made.keywords = named
                    return made
        return None

    def _with_regions_List(self, node: ast.List | ast.Tuple) -> ast.expr | None:
        """`[a, *b]` is `[a] + list(b)`, which needs no plain length."""
        if not (self.owner.has_regions and ast.Starred in map(type, node.elts)):
            return None
        made: ast.expr = placed(ast.List([], LOAD), node)
        for each in node.elts:
            if isinstance(each, ast.Starred):
                part = _converted(ast.List([], LOAD), self.expression(each.value))
            else:
                part = ast.List([self.expression(each)], LOAD)
            made = hook("binary", node, constant("Add", node), made, placed(part, each))
        return made

    def _with_regions_Tuple(self, node: ast.Tuple) -> ast.expr | None:
        made = self._with_regions_List(node)
        return made and _converted(ast.Tuple([], LOAD), made)

    def _with_regions_ListComp(self, node: ast.ListComp) -> ast.expr | None:
        made = self._with_regions_GeneratorExp(node)
        return made and _control("listed", node, made)
