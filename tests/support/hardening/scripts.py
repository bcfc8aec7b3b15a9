"""Short scripts that between them use every C type, on good input and bad.

Each line is one step, which may be run again if it fails for want of memory. A line that ends in
`# raises` must raise.
"""

import ast
import copy
import math
import operator

import numpy as np
from support.checks.programs import guarded, meta, zeros

import shapeguard as sg
from shapeguard import _C
from shapeguard.adapters.numpy.proxy import ValueProxy
from shapeguard.adapters.numpy.trace import Trace
from shapeguard.capture import Capture
from shapeguard.capture.library import Library
from shapeguard.graph.graph import Graph
from shapeguard.graph.naming import Namer, name_nodes
from shapeguard.graph.recorder import Recorder
from shapeguard.graph.spelling import Spelling
from shapeguard.inputs import Source

SCRIPTS = {
    "expressions": """
        env = sg.ShapeEnv()
        a = env.create_symbol(12, "a")
        b = env.create_symbol(5, dynamic=sg.DimDynamic.DUCK)
        u = env.create_unbacked_symint("u")
        x = env._create_float(0.5)
        e = sg.sym_min((a + b + u + 1) ** 3 // (2 * b), a % 8, (u // 2) % 3) - abs(u) * 2**70
        f = math.ceil(a / b * x) + round(u, -1) + (a << b) + sg.sym_ite(u > 0, a, b)
        c = ~((e > f) & ((a == 3) | (u != b)))
        str(e), repr(f), format(c), _C.structure(c)[0], len(_C.free_symbols(e))
        _C.hint(a % b), _C.hint(u), _C.key(e) == _C.key(e + 0)
        _C.evaluate(c, {"a": 3, "s0": 2, "u": -7, "f0": 1.5})
        other = sg.ShapeEnv().create_symbol(3)
        str(_C.evaluate(e, {"a": other, "s0": other + 1, "u": 4}))
        str(sg.sym_max(x, np.int64(2), a)), str(np.float64(2) * a), str(divmod(a, b))
        a + other  # raises
        a * 2**127  # raises
        a // 0  # raises
        _C.evaluate(e, {"a": 1})  # raises
        sg.sym_ite(u > 0, 1, 2.0)  # raises
    """,
    "long sums": """
        env = sg.ShapeEnv()
        terms = []
        terms += (env.create_symbol(n + 2) for n in range(len(terms), 70))
        total = sum(terms)
        _C.hint(total - terms[3]), _C.hint(total + 1), len(str(total))
        _C.hint(sg.sym_sum(terms)), _C.hint(sg.sym_max(*terms))
    """,
    "decisions": """
        env = sg.ShapeEnv()
        a = env.create_symbol(16, "a")
        b = env.create_symbol(8, "b", max=99)
        o = env.create_symbol(1, "o", dynamic=sg.DimDynamic.OBLIVIOUS_SIZE)
        u = env.create_unbacked_symint("u")
        bool(a == 2 * b)
        sg.check_is_size(u)
        sg.check(u % 4 == 0, lambda: "blocks")
        sg.guard_size_oblivious(u == 0), sg.guard_or_true(o == 1), sg.statically_known_true(a > b)
        env.push()
        _C.require(u < a, "fits")
        int(b)
        env.pop()
        env._restore(u < 100, True, "check", "file.py", 3, "small")
        [str(record) for record in env._records], str(env.replacements), len(env._symbols)
        bool(u > 8)  # raises
        int(o)  # raises
        sg.check(a < b, "never")  # raises
        env.create_symbol(3, "a")  # raises
        env.freeze()
        int(a)  # raises
    """,
    "solver": """
        env = sg.ShapeEnv()
        a = env.create_unbacked_symint("a", min=1)
        b = env.create_unbacked_symint("b", min=1, max=64)
        c = env.create_unbacked_symint("c")
        x = env._create_float(None)
        sg.check(a % b == 0)
        sg.check((3 * a + 5 * b <= 7 * c) | (c == -4))
        sg.check(x / 2 < 3)
        env.prove(a // b * b == a).status, env.prove(sg.sym_max(c, -3) != 0).status
        env.prove(a * b >= a + b - 1).status, env.prove((a + 1) // 2 + a // 2 == a).status
        env.prove(a * c == 91).example is None, bool(env.prove(x / 2 < 3))
        env.bounds(7 * c - 3 * a + sg.sym_min(b, 0))[1], env.bounds(a % 7 + b)
        str(env.simplify(sg.sym_min(b, 64) + a % b)), env._smallest(a * b > 20, [b, a])["a"]
        sg.check((c > -4) & (c < 2))  # raises
    """,
    "guards": """
        env = sg.ShapeEnv()
        a = env.create_symbol(16, "a")
        b = env.create_symbol(8, "b")
        n = env._create_integer(3, "n")
        u = env.create_unbacked_symint("u")
        bool(a == 2 * b)
        bool(b * n % 5 != 0)
        sg.check(u // 2 < a + n)
        places, sources = [meta(a, 3), meta(b), n], ["x", "y", "n"]
        env.produce_guards(places, sources, ignore_static=False)
        env.evaluate_guards_for_args(places, [zeros(6, 3), zeros(3), 1])
        call = guarded(env, x=meta(a, 3), y=meta(b), n=n)
        call.check(zeros(6, 3), zeros(3), 2**70), call.check_verbose(zeros(6, 3), zeros(3), 5)
        [step[1] for step in _C.lower(env, [(2 * b, 0), (n, 0), (u, 1)], [(b * u % 3, 2)])[0]]
        call(zeros(6, 3), zeros(4), 1)  # raises
        call(zeros(6, 3))  # raises
        env.produce_guards(places, sources[:1])  # raises
    """,
    "tensor guards": """
        guards = sg.TensorGuards(zeros(2, 3), dynamic_dims_sizes=[[None, 3]])
        guards.check(zeros(5, 3)), guards.check(None), guards.check(np.zeros((2, 3)))
        guards.check_verbose(zeros(5, 4), tensor_check_names=["x"])
        guards.check_verbose(np.zeros((2, 3)), tensor_check_names=["x"])
        guards.check()  # raises
        guards.check_verbose(zeros(2, 3), tensor_check_names=[])  # raises
        sg.TensorGuards(zeros(2), None)  # raises
        sg.TensorGuards(zeros(2), dynamic_dims_strides=[["one"]])  # raises
    """,
    "traces": """
        traced = sg.minimal_fx_tracer(keep_positive, dynamic=True)(np.ones((4, 3)))
        traced(np.ones((6, 2))).shape, sg.produce_guards(traced)
        traced(np.ones(6))  # raises
        traced(-np.ones((6, 2)))  # raises
    """,
    "scanning": """
        traced = sg.minimal_fx_tracer(lambda x: np.sum([x[1:, ...]], axis=(0, 1)), dynamic=True)
        traced(np.ones((4, 3))).output_shapes[0][0] is None
        _C.scan_arguments(SCANNING, 0, "head", [1, [(slice(2.5),)]], {"k": None})
        _C.scan_arguments(SCANNING, 0, "head", [1, [(slice("refused"),)]], {})  # raises
        _C.scan_arguments(SCANNING, 0, "head", [1], {"k": ["refused"]})  # raises
    """,
    "graphs": """
        env = sg.ShapeEnv()
        recorder = Recorder(env)
        x = recorder.add_input(Source.argument("x"), None)
        y = recorder.call(max, ([x, -1.5], {"k": slice(x)}), {"not a name": (2**70,)}, None)
        z = recorder.call(operator.setitem, (x, (slice(1, y), ...), y), {}, None)
        graph = Graph([x, *recorder.nodes, _C.Node("output", "output", ([x],), {}, {})])
        name_nodes(graph), repr(y), len(y.all_input_nodes), len(copy.deepcopy(z).args)
        _C.map_leaves(y.args, repr, (float, _C.Node)), len(_C.leaves_in(z.args))
        spelling = Spelling(graph, Namer(), lambda target: None, {})
        spelling.indent(), spelling.add(graph), spelling.dedent(), spelling.lines
        recorder.expect("length", Source.argument("x").attribute("a").item(300), 2)
        steps = _C.Steps({"x": 0}, frozenset(["length"]))
        steps.expect(recorder.expectations), len(steps.steps)
        steps.slot_of(Source.argument("y").item(0))  # raises
        _C.map_leaves([1, {"k": slice("x")}], float)  # raises
        Spelling([y], Namer(), lambda target: None, {})  # raises
        spelling.add(graph)  # raises
        spelling.dedent()  # raises
        namer, node = Namer(["a"]), _C.Node("call_function", max, ([1.5],), {}, {})
        namer.numbered("a"), namer.name_nodes([node, node]), _C.is_plain_name("if")
        len(_C.nodes_taking([node], (float,))), _C.calls_any([node], (min, max))
        namer.name_nodes([node, None])  # raises
        _C.nodes_taking([node, None])  # raises
    """,
    "memos": """
        trace, add = Trace(Recorder(sg.ShapeEnv())), vars(ValueProxy)["__add__"]
        sg.minimal_fx_tracer(use_the_memo, dynamic=True)(np.ones((4, 3))).code
        sg.minimal_fx_tracer(lambda x: x @ x)(np.ones((4, 3)))  # raises
        applied, proxy = _C.OperatorCall(max, 1), ValueProxy(trace, None, None)
        applied(1, 2), applied([1]), callable(add.__get__(proxy))
        applied(1, None)  # raises
        trace.call(None, (), {})  # raises
        trace.wrap(val=None)  # raises
        add(1)  # raises
        _C.ProxyMethod("ternary", max, {})  # raises
    """,
    "hooks": """
        env = sg.ShapeEnv()
        n, capture = env.create_symbol(3), Capture(Recorder(env))
        capture.truth(capture.binary("Gt", capture.binary("Mult", n, n), 5))
        outside, held = capture.outside, capture.outside.meet(Settings())
        holder, source = outside.holder_of(held), Source.argument("x").attribute("a")
        entries = holder.attributes
        [capture.attribute(held, name) for name in ("scale", "kind", "doubled", "anything")]
        capture.item(capture.attribute(held, "table"), "k"), capture.attribute(math, "pi")
        capture.binary("Add", 1, 2), capture.binary("Mod", "%s", 2), capture.truth([])
        capture.callee(len)([]), capture.call_library(Library(), max, [1], key=abs)
        capture.read_global({}, "len"), capture.cell((lambda x: lambda: x)(1)), source.root.text
        capture.item(capture.attribute(held, "table"), "absent")  # raises
        capture.attribute(held, "refused")  # raises
        capture.binary("Pow", 0, -1)  # raises
        Source("item", "no source", 0, "")  # raises
    """,
    "syntax": """
        at = ast.parse("f(x)").body[0]
        call = _C.placed_call("", ast.Load(), "join", at, _C.placed_constant(1, at))
        ast.dump(_C.placed(ast.Expr(call), at), include_attributes=True)
        _C.placed(ast.Pass(), ast.Pass())  # raises
        _C.placed_call("", ast.Load(), "join")  # raises
    """,
    "cache": """
        compiled = sg.compile(lambda x, scale=2: x * scale)
        compiled(np.ones(3)).shape
        compiled(np.ones(4), scale=3).shape
        compiled(np.ones(5), 4).shape
        compiled()  # raises
    """,
    "contracts": """
        double = sg.shapes(x="n d", returns="2*n d")(lambda x, times=2: np.concatenate([x] * times))
        double(zeros(2, 3)).shape
        double(zeros(2))  # raises
        double(zeros(2, 3), times=3)  # raises
        double(y=1)  # raises
    """,
    "watch": """
        watch = sg.watch(lambda x, y: None, expect=("n _", "n"))
        watch(zeros(2, 3), zeros(2))
        watch(zeros(4, 5), zeros(4))
        watch(zeros(6, 7), y=zeros(6))
        watch(zeros(6, 7), zeros(5))  # raises
        watch(zeros(6, 7))  # raises
    """,
}


def keep_positive(x):
    kept = x[x[:, 0] > 0]
    sg.check(kept.shape[0] > 0)
    return kept.reshape(-1)


def use_the_memo(x):
    y = 2 * -x - x + x.reshape(x.shape[0], 3).sum(axis=0, keepdims=True)
    y += np.concatenate([x[:1]] * 70).flat[0]  # a key too long for the stack
    return np.split(np.array(y, copy=True), 3, axis=1)


class Settings:
    kind = "plain"

    def __init__(self):
        self.scale, self.table = 2, {"k": 1.5}

    @property
    def doubled(self):
        return 2 * self.scale

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return {"anything": 0}[name]


REFUSALS = (sg.ShapeGuardError, TypeError, ValueError, LookupError, ZeroDivisionError)
SCANNING = (frozenset(), "", "", "", frozenset((int,)), lambda _, x: (float(x or 0), x), True)
_NAMES = {"SCANNING": SCANNING, "sg": sg, "_C": _C, "np": np, "math": math, "ast": ast}
_NAMES |= {
    x.__name__: x for x in (copy, operator, Graph, Namer, Recorder, Source, Spelling, name_nodes)
}
_NAMES |= {x.__name__: x for x in (Capture, Library, Settings, Trace, ValueProxy, use_the_memo)}
_NAMES |= {function.__name__: function for function in (guarded, meta, zeros, keep_positive)}


def compile_steps(name):
    steps = []
    for line in map(str.strip, SCRIPTS[name].strip().splitlines()):
        try:
            code = compile(line, name, "eval")
        except SyntaxError:
            code = compile(line, name, "exec")
        steps.append((code, line.endswith("# raises")))
    return steps


def run_step(code, raises, names):
    try:
        result = eval(code, names)
    except REFUSALS as error:
        if raises:
            return type(error)
        raise
    assert not raises
    return result


def new_namespace():
    return dict(_NAMES)
