"""Each supported call is traced at one shape and compared with eager at others."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy_support import expressions

from shapeguard.containers import leaves
from shapeguard.frontends.numpy.dataflow import may_be_view
from shapeguard.frontends.numpy.table import BY_NAME

ALLOWED = {
    "": {"replayed", "retraced at 0 or 1", "raised", "stopped"},
    "retraced": {"retraced"},
    "small": {"refused at 0 or 1"},
    "late": {"raised only in the replay"},
    "any": {"retraced"},
    "fails": set(),
}
DISTRIBUTIONS = {
    "": "random random_sample standard_normal standard_cauchy standard_exponential",
    "0.5, ": "chisquare standard_t exponential rayleigh geometric logseries pareto power weibull",
    "2, ": "zipf poisson standard_gamma",
    "2, 0.5, ": "beta binomial negative_binomial f gamma gumbel laplace logistic normal lognormal",
    "1, 2, ": "noncentral_chisquare uniform vonmises wald",
    "1, 2, 3, ": "hypergeometric noncentral_f triangular",
}


def expanded(text):
    parts = re.split(r"\{(.*?)\}", text)
    choices = [part.split("|") if index % 2 else [part] for index, part in enumerate(parts)]
    return ["".join(choice) for choice in itertools.product(*choices)]


def generated_lines():
    for name, ufunc in vars(np).items():
        if type(ufunc) is np.ufunc and ufunc.signature is None and name == ufunc.__name__:
            operand = "i_n.astype('m8[s]')" if name == "isnat" else "j_n"
            yield f"np.{name}({', '.join([operand, 'i_m1'][: ufunc.nin])})"
    for name in BY_NAME:
        if isinstance(cls := BY_NAME[name].target, type) and issubclass(cls, np.generic):
            yield f"{name}(i_n)"
    for parameters, names in DISTRIBUTIONS.items():
        for name in names.split():
            owners = "legacy|np.random" + "|rng" * hasattr(np.random.Generator, name)
            yield f"{{{owners}}}.{name}({parameters}{{None|n}})"


def exists(source):
    """Older releases of NumPy lack some functions."""
    return all(hasattr(np, name) for name in re.findall(r"\bnp\.(\w+)", source))


TABLE = (Path(expressions.__file__).parent / "lines.txt").read_text().splitlines()
LINES = [line for line in [*TABLE, *generated_lines()] if line and line[0] != "#"]


@pytest.mark.parametrize("line", LINES)
def test_call_matches_eager_at_other_sizes(line):
    text, _, note = line.partition(" ## ")
    for source in filter(exists, expanded(text)):
        seen = expressions.compare(source)
        assert seen.keys() <= ALLOWED[""] | ALLOWED[note], (source, seen)
        if note == "fails":
            assert seen.keys() == {"raised"}, (source, seen)
        elif note != "any":
            assert seen["replayed"], (source, seen)


@pytest.fixture(scope="module")
def calls():
    sources = (source for line in LINES for source in expanded(line.partition(" ## ")[0]))
    return [call for source in filter(exists, sources) for call in expressions.executed(source)]


def test_every_rule_has_a_line(calls):
    targets = {node.target for node, _, _ in calls}
    per_ufunc = re.compile(r"np\.\w+\.(reduce|accumulate|reduceat|outer|at)")
    untested = [name for name, op in BY_NAME.items() if op.target not in targets]
    assert [name for name in untested if not per_ufunc.fullmatch(name)] == []


def test_a_call_that_shares_memory_is_known_to(calls):
    def arrays(value):
        return [leaf for leaf in leaves(value) if isinstance(leaf, np.ndarray)]

    sharing = [
        node
        for node, arguments, result in calls
        if any(np.shares_memory(a, b) for a in arrays(arguments) for b in arrays(result))
        and not any(a is b for a in arrays(arguments) for b in arrays(result))
    ]
    assert len(sharing) > 100
    assert [node.target for node in sharing if not may_be_view(node)] == []
