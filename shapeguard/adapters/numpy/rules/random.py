"""Random numbers. Draws and seeding are recorded, and happen only when the graph is replayed."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Raw, refuse_unless
from shapeguard.adapters.numpy.rules.axes import broadcast, need_rank
from shapeguard.adapters.numpy.table import Op, RuleT, add
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Shape, Size
from shapeguard.ops.axes import checked, same_shape, spliced
from shapeguard.ops.broadcasting import need_broadcast_to
from shapeguard.ops.sizes import axis_index, equal_size, need, numel

_SEEDED = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64", "SeedSequence", "RandomState")
_CLASSES = [getattr(np.random, name) for name in (*_SEEDED, "Generator")]
RANDOM_METAS = {cls: ArrayMeta("numpy", (), None, cls=cls) for cls in _CLASSES}

# The parameters of each distribution, which broadcast against one another.
_DISTRIBUTIONS = {
    "random random_sample standard_normal standard_cauchy standard_exponential": "",
    "beta": "a b",
    "binomial negative_binomial": "n p",
    "chisquare standard_t": "df",
    "exponential rayleigh": "scale",
    "f": "dfnum dfden",
    "gamma": "shape scale",
    "geometric logseries": "p",
    "gumbel laplace logistic normal": "loc scale",
    "hypergeometric": "ngood nbad nsample",
    "lognormal": "mean sigma",
    "noncentral_chisquare": "df nonc",
    "noncentral_f": "dfnum dfden nonc",
    "pareto power weibull zipf": "a",
    "poisson": "lam",
    "standard_gamma": "shape",
    "triangular": "left mode right",
    "uniform": "low high",
    "vonmises": "mu kappa",
    "wald": "mean scale",
}


def _filled(value: float) -> Callable[[ArrayLike], object]:
    return lambda tiny: np.full(np.shape(tiny), value)[()]


# Values that every distribution with a parameter of this name accepts.
_VALID = {"a": _filled(2), "p": _filled(0.5), "left": _filled(0), "mode": _filled(0.5)}
_VALID |= {"right": _filled(1), "low": _filled(1), "high": _filled(2)}
_VALID |= dict.fromkeys(("ngood", "nbad", "nsample"), _filled(1))


def _with_generator(function: Callable[..., object]) -> Callable[..., object]:
    """The rule for a method, from that for the module's function."""

    def method(generator: object, /, *args: object, **kwargs: object) -> Any:
        return function(*args, **kwargs)

    parameters = Signature.from_callable(function).parameters.values()
    first = Parameter("generator", Parameter.POSITIONAL_ONLY, annotation=Raw)
    method.__signature__ = Signature([first, *parameters])  # type: ignore[attr-defined]
    return method


def _add_function(name: str, method: str, function: Callable[..., object], **traits: Any) -> None:
    """A function of the module, which is a method of the global generator."""

    def dry_run(*args: object, **kwargs: object) -> object:
        return getattr(np.random.RandomState(0), method)(*args, **kwargs)

    traits |= {"draws": True, "reads_state": True, "dry_run": dry_run}
    add(Op(f"np.random.{name}", getattr(np.random, name), function, **traits))


def _draw(
    names: str, owners: str = "Generator RandomState", **traits: Any
) -> Callable[[RuleT], RuleT]:
    """Enter a rule as a method of each owner. RandomState's are also functions of the module."""

    def enter(function: RuleT) -> RuleT:
        for owner in owners.split():
            for name in names.split():
                if (method := getattr(getattr(np.random, owner), name, None)) is None:
                    continue
                path, rule = f"np.random.{owner}.{name}", _with_generator(function)
                add(Op(path, method, rule, draws=True, **traits))
                if owner == "RandomState":
                    _add_function(name, name, function, **traits)
        return function

    return enter


def _sized(size: Shape | None, *parameters: Array | None) -> Shape:
    if size is None:
        return broadcast(*parameters)
    need_broadcast_to(broadcast(*parameters), checked(size))
    return size


def _distribution(parameters: list[str]) -> Callable[..., object]:
    annotations: dict[str, object] = {
        **dict.fromkeys(parameters, Array),
        "size": Shape,
        "dtype": object,
    }
    named = [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]
    out = Parameter("out", Parameter.KEYWORD_ONLY, default=None, annotation=Array)
    signature = Signature([*named, out])

    def draw(*args: object, **kwargs: object) -> Shape:
        given = signature.bind(*args, **kwargs).arguments
        operands.assume_of("the distribution's parameters are valid", *map(given.get, parameters))
        return _sized(given.get("size"), *map(given.get, (*parameters, "out")))

    draw.__signature__ = signature  # type: ignore[attr-defined]
    return draw


for _names, _parameters in _DISTRIBUTIONS.items():
    _draw(_names, tiny=_VALID)(_distribution(_parameters.split()))


for _name in ("sample", "ranf"):
    _add_function(_name, "random_sample", _distribution([]))


@_draw("rand randn", "RandomState")
def _rand(*sizes: Size) -> Shape:
    return checked(sizes)


@_draw("integers randint", tiny=_VALID)
def _integers(
    low: Array,
    high: Array | None = None,
    size: Shape | None = None,
    dtype: DTypeLike | None = None,
    endpoint: bool = False,
) -> Shape:
    shape = _sized(size, low, high)
    ends = [0 if high is None else low.value, (high or low).value]
    if all(PLAIN_CLASS.get(type(end), type(end)) is int for end in ends):
        need((ends[0] < ends[1] + endpoint) | (numel(shape) == 0), "the range must not be empty")
        if dtype is not None and np.dtype(dtype).itemsize < 4:
            operands.assume_of(f"the range fits {np.dtype(dtype)}", low, high)
    else:
        operands.assume_of("the range is not empty", low, high)
    return shape


def _population(a: Array, axis: int) -> tuple[Shape, int]:
    shape = a.shape if a.ndim else (operands.size(a.value),)
    return shape, axis_index(axis, len(shape))


def _one_candidate(tiny: ArrayLike) -> ArrayLike:
    return tiny if np.ndim(tiny) else 1


@_draw("choice", tiny={"a": _one_candidate, "p": _filled(1.0)})
def _choice(
    a: Array,
    size: Shape | None = None,
    replace: bool = True,
    p: Array | None = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Shape:
    shape, position = _population(a, axis)
    drawn = numel(checked(size or ()))
    need((shape[position] > 0) | (drawn == 0), "there must be something to choose from")
    if not replace:
        need(drawn <= shape[position], "the sample must not be larger than the population")
    if p is not None:
        operands.assume_of("the probabilities are valid", p)
        equal_size(p.size, shape[position], "there must be a probability for each candidate")
    return spliced(shape, position, *(size or ()))


@_draw("permutation", tiny={"x": _one_candidate})
def _permutation(x: Array, axis: int = 0) -> Shape:
    return checked(_population(x, axis)[0])


@_draw("permuted", "Generator")
def _permuted(x: Array, *, axis: int | None = None, out: Array | None = None) -> Shape:
    return x.shape


@_draw("shuffle", writes=("x",))
def _shuffle(x: Array, axis: int = 0) -> None:
    refuse_unless(x.value.__class__ in (np.ndarray, np.memmap), "other than an array")


@_draw("multivariate_normal")
def _multivariate_normal(mean: Array, cov: Array, size: Shape | None = None) -> Shape:
    same_shape(mean.shape * 2, cov.shape)
    return (*checked(size or ()), *mean.shape)


@_draw("dirichlet")
def _dirichlet(alpha: Array, size: Shape | None = None) -> Shape:
    return (*checked(size or ()), *alpha.shape)


@_draw("multinomial")
def _multinomial(n: Array, pvals: Array, size: Shape | None = None) -> Shape:
    need_rank(pvals, 1)
    return (*_sized(size, n, Array(None, pvals.shape[:-1])), pvals.shape[-1])


@_draw("seed", "RandomState")
def _seed(seed: Raw = None) -> None:
    return None


def _constructor(cls: type) -> Callable[..., object]:
    def construct(seed: Raw = None) -> ArrayMeta:
        return RANDOM_METAS[cls]

    return construct


for _cls in _CLASSES:
    add(Op(f"np.random.{_cls.__name__}", _cls, _constructor(_cls), draws=True))
add(
    Op(
        "np.random.default_rng",
        np.random.default_rng,
        _constructor(np.random.Generator),
        draws=True,
    )
)
