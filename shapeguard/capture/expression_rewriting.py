"""Rewrites expressions into calls of the hooks, which `hooks` lists."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Sequence
from functools import partial
from types import EllipsisType
from typing import Any, ClassVar, TypeAlias

from shapeguard import _C
from shapeguard.capture.definitions import FunctionSyntax
from shapeguard.capture.scopes import Scope
from shapeguard.ownership import Owner

# How a target unpacks: None for a name, `...` for a starred one, else a tuple of these.
Nesting: TypeAlias = "tuple[Nesting, ...] | EllipsisType | None"
_Place: TypeAlias = ast.Name | ast.Attribute | ast.Subscript

# The constant that stands for the hooks until the code is compiled.
HOOKS = "<the hooks of shapeguard>"
LOAD = ast.Load()
_ASSIGNABLE = (ast.Name, ast.Attribute, ast.Subscript, ast.Starred, ast.Tuple, ast.List)
placed, constant = _C.placed, _C.placed_constant
# `hook(name, at, *args)` is a call of that hook, which stands where the node `at` does.
hook = partial(_C.placed_call, HOOKS, LOAD)


def thunk(body: ast.expr) -> ast.expr:
    parameters = ast.arguments([], [], None, [], [], None, [])
    return placed(ast.Lambda(parameters, body), body)


def nesting(target: ast.expr) -> Nesting:
    if isinstance(target, (ast.Tuple, ast.List)):
        return tuple(map(nesting, target.elts))
    return ... if isinstance(target, ast.Starred) else None


def _is_none(node: ast.expr) -> bool:
    return type(node) is ast.Constant and node.value is None


def _is_dotted(node: ast.expr) -> bool:
    return _is_dotted(node.value) if type(node) is ast.Attribute else type(node) is ast.Name


def _is_inert(node: ast.expr) -> bool:
    """Whether it is simple enough to be worth evaluating early."""
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not) and _is_inert(node.operand)
    if isinstance(node, ast.Compare):
        is_identity = all(isinstance(each, (ast.Is, ast.IsNot)) for each in node.ops)
        return is_identity and all(map(_is_inert, (node.left, *node.comparators)))
    if isinstance(node, ast.Call):
        return not (node.args or node.keywords) and _is_inert(node.func)
    if isinstance(node, ast.Attribute):
        return _is_inert(node.value)
    return isinstance(node, (ast.Name, ast.Constant))


class ExpressionRewriter:
    """Dispatches by a table, as `ast.NodeTransformer` would take three times as long."""

    _by_class: ClassVar[dict[type, Callable[[Any, Any], ast.expr]]] = {}

    def __init__(self, owner: Owner, scope: Scope, class_name: str | None) -> None:
        self.owner, self.scope, self.class_name = owner, scope, class_name
        self.first_parameter: str | None = None
        # The text of each place to which the function adds, as in `self.calls += 1`.
        self.counters: set[str] = set()
        # The dotted name of the function whose arguments these are.
        self._called: ast.expr | None = None

    def function(self, node: FunctionSyntax) -> None:
        raise NotImplementedError

    def expression(self, node: ast.expr) -> ast.expr:
        kind = type(node)
        if kind is ast.Constant or (type(node) is ast.Name and node.id in self.scope.local):
            return node
        if (rewrite := self._by_class.get(kind)) is None:
            rewrite = getattr(ExpressionRewriter, f"_{kind.__name__}", ExpressionRewriter._other)
            self._by_class[kind] = rewrite
        return rewrite(self, node)

    def expressions(self, nodes: Sequence[ast.expr | None]) -> list[Any]:
        return [node and self.expression(node) for node in nodes]

    def _other(self, node: ast.expr) -> ast.expr:
        for name, value in ast.iter_fields(node):
            if isinstance(value, ast.expr) and name != "format_spec":
                setattr(node, name, self.expression(value))
            elif type(value) is list:
                setattr(node, name, self.expressions(value))
        return node

    def callee(self, node: ast.expr) -> ast.expr:
        name = "callee" if self.owner.is_program else "library_callee"
        return hook(name, node, self.expression(node))

    # Reads.

    def mangled(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__")
        owner = is_private and (self.class_name or "").lstrip("_")
        return f"_{owner}{name}" if owner else name

    def is_untracked(self, node: ast.expr) -> bool:
        """Whether it is a helper's own global, or an attribute of one."""
        if self.owner.has_state:
            return False
        while type(node) is ast.Attribute:
            node = node.value
        return type(node) is ast.Name and self.scope.binding(node.id) == "global"

    def _read(self, name: str, node: ast.expr, is_counter: bool, *args: ast.expr) -> ast.expr:
        if not is_counter:
            return hook(name, node, *args)
        last = hook("counting", node, args[-1])
        return hook("counted", node, hook(name, node, *args[:-1], last))

    def _is_counter(self, node: ast.expr) -> bool:
        return bool(self.counters) and ast.unparse(node) in self.counters

    def _Name(self, node: ast.Name) -> ast.expr:
        if self.is_untracked(node) or node.id in ("__class__", "__debug__"):
            return node
        if (binding := self.scope.binding(node.id)) == "cell":
            return self._read("cell", node, self._is_counter(node), thunk(node))
        name = constant(self.mangled(node.id), node)
        read = self._read("load", node, self._is_counter(node), name)
        if binding != "member":
            return read
        # Until the class has bound the name, it is the global's.
        members = placed(ast.Call(placed(ast.Name("locals", LOAD), node), [], []), node)
        is_bound = placed(ast.Compare(name, [ast.In()], [members]), node)
        return placed(ast.IfExp(is_bound, node, read), node)

    def _Attribute(self, node: ast.Attribute) -> ast.expr:
        if self.is_untracked(node):
            return node
        is_counter, name = self._is_counter(node), constant(self.mangled(node.attr), node)
        return self._read("attribute", node, is_counter, self.expression(node.value), name)

    def _Subscript(self, node: ast.Subscript) -> ast.expr:
        is_counter = self._is_counter(node)
        holder = self.expression(node.value)
        return self._read("item", node, is_counter, holder, self.index(node.slice))

    def index(self, node: ast.expr) -> ast.expr:
        if type(node) is ast.Tuple:
            node.elts = list(map(self.index, node.elts))
            return node
        if type(node) is ast.Slice:
            bounds = [each or constant(None, node) for each in (node.lower, node.upper, node.step)]
            return hook("slice", node, *self.expressions(bounds))
        if (
            type(node) is ast.Call
            and getattr(node.func, "id", None) == "list"
            and len(node.args) == 1
            and type(node.args[0]) is ast.Call
            and not node.keywords
        ):
            return hook("listed", node, *self.expressions([node.func, node.args[0]]))
        return self.expression(node)

    # Writes.

    def target(self, node: ast.expr) -> ast.expr:
        """A store outside the frame becomes one into a subscript of a hook's result."""
        assert isinstance(node, _ASSIGNABLE)
        if isinstance(node, (ast.Tuple, ast.List)):
            node.elts = list(map(self.target, node.elts))
        elif isinstance(node, ast.Starred):
            node.value = self.target(node.value)
        elif (place := self.place(node)) is not None:
            return placed(ast.Subscript(*place, node.ctx), node)
        return node

    def place(self, node: _Place) -> tuple[ast.expr, ast.expr] | None:
        """What to store into, and the key. None for a store that stays as it is."""
        if isinstance(node, ast.Subscript):
            return hook("items", node, self.expression(node.value)), self.index(node.slice)
        is_own = type(node) is ast.Name and self.scope.binding(node.id) in ("local", "member")
        if is_own or self.is_untracked(node):
            return None
        if isinstance(node, ast.Attribute):
            holder = hook("attributes", node, self.expression(node.value))
            return holder, constant(self.mangled(node.attr), node)
        if self.scope.binding(node.id) == "global":
            return hook("globals", node), constant(self.mangled(node.id), node)
        cell = hook("variable", node, thunk(placed(ast.Name(node.id, LOAD), node)))
        return cell, constant("cell_contents", node)

    def _NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        node.value = self.expression(node.value)
        place = self.place(node.target)
        return node if place is None else hook("put", node, node.value, *place)

    # Calls.

    def _Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        is_bare = type(node.func) is ast.Name and not (node.args or node.keywords)
        if is_bare and name == "super" and self.first_parameter and self._sees_class():
            names = ("__class__", self.first_parameter)
            node.args = [placed(ast.Name(each, LOAD), node) for each in names]
            return node
        counted = _counted_set(node) if name == "len" else None
        outer, self._called = self._called, node.func if _is_dotted(node.func) else None
        node.args = self.expressions(node.args)
        for each in node.keywords:
            each.value = self.expression(each.value) if each.arg else self._mapping(each.value)
        self._called = outer
        node.func = self.callee(node.func)
        if counted is not None:
            functions = self.expressions([placed(ast.Name(x, LOAD), node) for x in ("len", "set")])
            counted.args = [hook("distinct", node, *counted.args, *functions)]
        return node

    def _sees_class(self) -> bool:
        return "__class__" in self.scope.enclosing and "super" not in self.scope.local

    def _mapping(self, node: ast.expr) -> ast.expr:
        return hook("mapping", node, self.expression(node))

    def _Lambda(self, node: ast.Lambda) -> ast.expr:
        self.defaults(node.args)
        self.function(node)
        return node

    def defaults(self, parameters: ast.arguments) -> None:
        parameters.defaults = self.expressions(parameters.defaults)
        parameters.kw_defaults = self.expressions(parameters.kw_defaults)

    # Operators.

    def _BinOp(self, node: ast.BinOp) -> ast.expr:
        operands = self.expressions([node.left, node.right])
        return hook("binary", node, constant(type(node.op).__name__, node), *operands)

    def _UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if type(node.op) is ast.Not:
            return self.test(node)
        if type(node.operand) is ast.Constant:
            return node
        if type(node.op) is ast.Invert and self._called is not None and not self.scope.members:
            called = thunk(self.expression(copy.deepcopy(self._called)))
            return hook("inverted", node, self.expression(node.operand), called)
        name = constant(type(node.op).__name__, node)
        return hook("unary", node, name, self.expression(node.operand))

    def _Compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1:
            return self._chain(node)
        (op,), sides = node.ops, [self.expression(node.left), self.expression(*node.comparators)]
        kind = type(op)
        if kind is ast.Is or kind is ast.IsNot:
            if _is_none(sides[0]) or _is_none(sides[1]):
                return placed(ast.Compare(sides[0], [op], sides[1:]), node)
            test = hook("same", node, *sides)
        elif kind is ast.In or kind is ast.NotIn:
            test = hook("contains", node, *sides)
        else:
            return hook("binary", node, constant(kind.__name__, node), *sides)
        is_negated = kind is ast.IsNot or kind is ast.NotIn
        return placed(ast.UnaryOp(ast.Not(), test), node) if is_negated else test

    def _chain(self, node: ast.Compare) -> ast.expr:
        if (links := self._links(node)) is not None:
            return self._BoolOp(links)
        sides = self.expressions([node.left, *node.comparators])
        node.left, *others = (hook("operand", each, each) for each in sides)
        node.comparators = [*others]
        return node

    def _links(self, node: ast.Compare) -> ast.BoolOp | None:
        """`a < b and b < c`, where `b` can be evaluated twice."""
        if not all(isinstance(each, (ast.Name, ast.Constant)) for each in node.comparators[:-1]):
            return None
        sides = zip((node.left, *node.comparators), node.ops, node.comparators, strict=False)
        links = [placed(ast.Compare(left, [op], [right]), node) for left, op, right in sides]
        return placed(ast.BoolOp(ast.And(), [*links]), node)

    # Truth.

    def test(self, node: ast.expr, passes: bool | None = None) -> ast.expr:
        """Rewrite a condition. If one arm only raises, `passes` is the truth that avoids it."""
        if type(node) is ast.Compare and len(node.ops) > 1 and (links := self._links(node)):
            return self.test(links, passes)
        if type(node) is ast.BoolOp:
            is_and = type(node.op) is ast.And
            last = len(node.values) - 1
            node.values = [
                self._truth(self._operand(node, at, False), passes if passes is is_and else None)
                if type(each) is ast.Compare and len(each.ops) == 1 and at < last
                else self.test(each, passes if passes is is_and or at == last else None)
                for at, each in enumerate(node.values)
            ]
            return node
        if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
            node.operand = self.test(node.operand, None if passes is None else not passes)
            return node
        return self._truth(self.expression(node), passes)

    def _truth(self, node: ast.expr, passes: bool | None) -> ast.expr:
        if isinstance(node, (ast.Constant, ast.Compare, ast.UnaryOp)):
            return node
        if passes is None:
            return hook("truth" if self.owner.is_program else "library_truth", node, node)
        name = "validated" if self.owner.is_program else "library_validated"
        return hook(name, node, node, constant(passes, node))

    def _operand(self, node: ast.BoolOp, position: int, is_value: bool) -> ast.expr:
        """Given a mask, `n > 1 and mask is None` is false for every `n`, and needs no guard."""
        own, later = node.values[position], []
        if type(own) is ast.Compare and not (_is_inert(own) or self.scope.members):
            for each in node.values[position + 1 :]:
                if not _is_inert(each) or getattr(getattr(each, "func", 0), "id", 0) == "super":
                    break
                later.append(thunk(self.expression(copy.deepcopy(each))))
        made = self.expression(own)
        if not later:
            return made
        ends_at = constant(type(node.op) is ast.Or, node)
        return hook("unless", own, made, ends_at, constant(is_value, node), *later)

    def _BoolOp(self, node: ast.BoolOp) -> ast.expr:
        tested = [self._operand(node, at, True) for at in range(len(node.values) - 1)]
        name = "box" if self.owner.is_program else "library_box"
        node.values = [*(hook(name, x, x) for x in tested), self.expression(node.values[-1])]
        return hook("unbox", node, node)

    def _IfExp(self, node: ast.IfExp) -> ast.expr:
        node.test = self.test(node.test)
        node.body, node.orelse = self.expressions([node.body, node.orelse])
        return node

    # Containers.

    def iterable(self, node: ast.expr, target: ast.expr | None = None) -> ast.expr:
        shape = None if target is None else nesting(target)
        extra = () if shape is None else (constant(shape, node),)
        return hook("iterate", node, self.expression(node), *extra)

    def _Starred(self, node: ast.Starred) -> ast.expr:
        node.value = self.iterable(node.value)
        return node

    _YieldFrom = _Starred

    def _key(self, node: ast.expr) -> ast.expr:
        made = self.expression(node)
        return made if isinstance(made, (ast.Constant, ast.Starred)) else hook("key", node, made)

    def _Dict(self, node: ast.Dict) -> ast.expr:
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [self.expression(x) if key else self._mapping(x) for key, x in pairs]
        node.keys = [key and self._key(key) for key in node.keys]
        return node

    def _Set(self, node: ast.Set) -> ast.expr:
        node.elts = list(map(self._key, node.elts))
        return node

    def _ListComp(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> ast.expr:
        outer = self.scope
        inner = outer.with_targets(each.target for each in node.generators)
        for each in node.generators:
            is_plain = not each.is_async
            each.iter = self.iterable(each.iter, each.target) if is_plain else each.iter
            self.scope = inner
            each.target = self.target(each.target)
            each.ifs = list(map(self.test, each.ifs))
        if isinstance(node, ast.DictComp):
            node.key, node.value = self._key(node.key), self.expression(node.value)
        else:
            node.elt = (self._key if type(node) is ast.SetComp else self.expression)(node.elt)
        self.scope = outer
        return node

    _SetComp = _DictComp = _GeneratorExp = _ListComp

    # Text.

    def _JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return hook("joined", node, *self.expressions(node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        value, spec = self.expressions([node.value, node.format_spec or constant("", node)])
        return hook("field", node, value, constant(node.conversion, node), spec)


def _counted_set(node: ast.Call) -> ast.Call | None:
    """The inner call of `len(set(items))`."""
    match node:
        case ast.Call(ast.Name("len"), [ast.Call(ast.Name("set"), [items], []) as inner], []):
            return None if isinstance(items, ast.Starred) else inner
    return None
