"""Installed packages at work on constants, each held against eager."""

import json

import numpy as np
import pytest

import shapeguard as sg

ROWS = np.random.default_rng(0).normal(size=(9, 2))
TARGETS = ROWS @ [1.0, 2.0]


def cross_validated(selection):
    """It catches each error of a fit, and raises one of its own."""
    from sklearn.linear_model import Ridge

    return selection.cross_val_score(Ridge(), ROWS, TARGETS, cv=2)


USES = {
    "scipy.signal": lambda signal: signal.step(signal.lti([1], [1, 1]), N=2)[1],
    "scipy.stats.qmc": lambda qmc: qmc.Sobol(2, seed=0).random(2)[1],
    "scipy.optimize": lambda optimize: (
        optimize.differential_evolution(lambda v: v[0] ** 2, [(1, 2)], seed=0, maxiter=1).x
    ),
    "sklearn.model_selection": cross_validated,
    "networkx": lambda networkx: networkx.shortest_path_length(networkx.path_graph(4), 0, 3),
}


@pytest.mark.parametrize("name", USES)
def test_a_package_on_constants(name):
    package, use, x = pytest.importorskip(name), USES[name], np.ones(2)
    traced = sg.minimal_fx_tracer(lambda x: x * use(package))(x)
    found = [traced(x).tolist() for _ in range(3)]
    assert found == [(x * use(package)).tolist()] * 3


def test_an_unseeded_generator_is_no_constant():
    qmc = pytest.importorskip("scipy.stats.qmc")
    with pytest.raises(sg.UnsupportedError):
        sg.compile(lambda x: x * qmc.Sobol(2).random(2)[1])(np.ones(2))


def test_a_function_that_replaces_its_code_and_a_class_that_fills_a_cache(xp):
    def lazy():
        lazy.__code__ = (lambda: 3 if lazy else 0).__code__
        return 1 + lazy()

    class Table:
        cache = None

    def fn(x):
        if Table.cache is None:
            Table.cache = 10
        return x * (Table.cache + lazy())

    traced = sg.minimal_fx_tracer(fn)(xp.ones(1))
    assert Table.cache is None and [traced(xp.ones(1)).item() for _ in range(3)] == [14, 13, 13]


def test_showing_a_list_of_tuples_to_compiled_code_is_no_store(xp):
    table = [([1], 2)]
    first = table[0]
    traced = sg.minimal_fx_tracer(lambda x: x * len(json.dumps(table)))(xp.ones(1))
    assert traced(xp.ones(1)).item() == 10 and table[0] is first


def test_sympy_inside_the_function():
    sympy = pytest.importorskip("sympy")

    def fn(x):
        s = sympy.Symbol("s")
        return x + float((s**2).subs(s, 1))

    assert sg.minimal_fx_tracer(fn)(np.ones(2))(np.arange(2.0)).tolist() == [1, 2]
