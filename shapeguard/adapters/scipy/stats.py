"""`scipy.stats`. A sample that is too small mostly gives NaN, and no error."""

import inspect
from collections.abc import Mapping, Sequence
from types import MethodType

from shapeguard import _C
from shapeguard.adapters.numpy.operands import Array, Arrays, Axes, refuse_unless
from shapeguard.adapters.numpy.rules.axes import broadcast
from shapeguard.adapters.scipy.axes import reduced
from shapeguard.adapters.scipy.table import Rule, enter, rules_of
from shapeguard.inputs import Shape
from shapeguard.ops.axes import same_shape
from shapeguard.ops.operation import describe
from shapeguard.ops.sizes import assume, axis_index, need

rule = rules_of("scipy.stats")


def _one(*given: Array | None) -> Array:
    """SciPy has several names for the sample."""
    return next(each for each in given if each is not None)


def _need_vectors(*samples: Array) -> None:
    refuse_unless(all(each.ndim == 1 for each in samples), "samples of several axes")


@rule("zscore gzscore", ignores="ddof")
def _standardized(a: Array, axis: Axes | None = 0) -> Shape:
    reduced(a.shape, axis)
    return a.shape


@rule("rankdata", ignores="method")
def _ranks(a: Array, axis: int | None = None) -> Shape:
    return (a.size,) if axis is None else _standardized(a, axis)


@rule("skew kurtosis sem variation gmean hmean mode", ignores="bias fisher ddof", length=5)
@rule("median_abs_deviation", ignores="scale")
def _statistic(
    a: Array | None = None, x: Array | None = None, axis: Axes | None = 0, keepdims: bool = False
) -> Shape:
    return reduced(_one(a, x).shape, axis, keepdims)


@rule("iqr", ignores="rng scale interpolation")
def _iqr(x: Array, axis: Axes | None = None, keepdims: bool = False) -> Shape:
    return reduced(x.shape, axis, keepdims)


@rule("moment")
def _moment(a: Array, order: int = 1, axis: Axes | None = 0, keepdims: bool = False) -> Shape:
    refuse_unless(type(order) is int, "several orders")
    return reduced(a.shape, axis, keepdims)


@rule("trim_mean")
def _trim_mean(a: Array, proportiontocut: float, axis: Axes | None = 0) -> Shape:
    refuse_unless(0 <= proportiontocut <= 0.5, "more than half")
    return reduced(a.shape, axis)


@rule("entropy", ignores="base")
def _entropy(
    pk: Array, qk: Array | None = None, axis: Axes | None = 0, keepdims: bool = False
) -> Shape:
    refuse_unless(qk is None or qk.ndim == pk.ndim, "samples of two ranks")
    return reduced(broadcast(pk, qk), axis, keepdims)


@rule("describe", ignores="ddof bias", length=5)
def _describe(a: Array, axis: Axes | None = 0) -> Shape:
    return reduced(a.shape, axis)


@rule("pearsonr", ignores="alternative")
def _pearsonr(x: Array, y: Array) -> Shape:
    _need_vectors(x, y)
    need(same_shape(x.shape, y.shape)[0] >= 2, "there must be two pairs")
    return ()


@rule("ttest_rel kendalltau", ignores="alternative", length=5)
def _paired(
    a: Array | None = None, b: Array | None = None, x: Array | None = None, y: Array | None = None
) -> Shape:
    _need_vectors(first := _one(a, x), second := _one(b, y))
    if _C.hint(first.size) != _C.hint(second.size):
        refuse_unless(bool(first.size != 1) and bool(second.size != 1), "a sample that broadcasts")
    same_shape(first.shape, second.shape)
    return ()


@rule("spearmanr", ignores="alternative", length=5)
def _spearmanr(a: Array, b: Array) -> Shape:
    return _paired(a, b)


@rule("wilcoxon", ignores="alternative correction", length=5, tiny={"y": lambda tiny: tiny * 2})
def _wilcoxon(x: Array, y: Array | None = None) -> Shape:
    assume("some difference is not zero")
    return _paired(x, y or x)


@rule("boxcox", length=5)
def _boxcox(x: Array, lmbda: Array | None = None) -> Shape:
    if lmbda is not None:
        refuse_unless(not lmbda.ndim, "several powers")
        return x.shape
    _need_vectors(x)
    need(x.size >= 2, "the data must not be constant")
    assume("the data is positive, and not constant")
    return x.shape


@rule("linregress", ignores="alternative")
def _linregress(x: Array, y: Array) -> Shape:
    assume("the values of x are not all equal")
    return _paired(x, y)


@rule("ttest_ind", ignores="alternative equal_var")
def _ttest_ind(a: Array, b: Array, axis: int = 0) -> Shape:
    refuse_unless(a.ndim == b.ndim and axis is not None, "samples of two ranks")
    position = axis_index(axis, a.ndim)
    return broadcast(*(Array(each.value, reduced(each.shape, position)) for each in (a, b)))


@rule("ttest_1samp", ignores="alternative")
def _ttest_1samp(a: Array, popmean: Array, axis: Axes | None = 0) -> Shape:
    refuse_unless(not popmean.ndim, "several means")
    return reduced(a.shape, axis)


@rule("mannwhitneyu ks_2samp ranksums", ignores="alternative use_continuity")
def _unpaired(
    x: Array | None = None,
    y: Array | None = None,
    data1: Array | None = None,
    data2: Array | None = None,
) -> Shape:
    _need_vectors(_one(x, data1), _one(y, data2))
    return ()


@rule("shapiro chisquare jarque_bera", length=5)
def _one_sample(x: Array | None = None, f_obs: Array | None = None) -> Shape:
    _need_vectors(_one(x, f_obs))
    return ()


@rule("f_oneway kruskal bartlett levene", ignores="center")
def _groups(samples: Arrays) -> Shape:
    _need_vectors(*samples)
    return ()


@rule("normaltest skewtest kurtosistest", ignores="alternative", length=20)
def _normality(a: Array, axis: Axes | None = 0) -> Shape:
    return reduced(a.shape, axis)


@rule("percentileofscore", ignores="kind")
def _percentile_of_score(a: Array, score: Array) -> Shape:
    _need_vectors(a)
    return score.shape


@rule("wasserstein_distance energy_distance")
def _between_samples(u_values: Array, v_values: Array) -> Shape:
    return _unpaired(u_values, v_values)


@rule("chi2_contingency", ignores="correction")
def _contingency(observed: Array) -> list[Shape]:
    refuse_unless(observed.ndim == 2, "a table of another rank")
    refuse_unless(all(size > 1 for size in observed.shape), "no degree of freedom")
    assume("no count is negative, and no row or column is all zeros")
    return [(), (), observed.shape]


def _broadcasting(args: Arrays, loc: Array | None = None, scale: Array | None = None) -> Shape:
    return broadcast(*args, loc, scale)


_Parameter = inspect.Parameter
_POINTWISE = Rule(
    _broadcasting,
    signature=inspect.Signature(
        [
            _Parameter("args", _Parameter.VAR_POSITIONAL),
            _Parameter("loc", _Parameter.KEYWORD_ONLY, default=0),
            _Parameter("scale", _Parameter.KEYWORD_ONLY, default=1),
        ]
    ),
)


def _pointwise(method: MethodType, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """A distribution's function gives NaN for parameters that are out of range."""
    if type(method.__self__).__module__.startswith("scipy."):
        describe(method)
    return _POINTWISE(method, args, kwargs)


for _kind, _density in (("rv_continuous", "pdf"), ("rv_discrete", "pmf")):
    _methods = f"{_density} log{_density} cdf logcdf sf logsf ppf isf".split()
    enter("scipy.stats", " ".join(f"{_kind}.{each}" for each in _methods), _pointwise)
