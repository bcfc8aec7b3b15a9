"""The scikit-learn estimators that are compiled or that branch on their data.

`fit` is recorded as one call on a new estimator, and `predict` and its kin as calls on that one.
Dtypes and the names of the fitted attributes come from a fit on small stand-ins.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from shapeguard.adapters.numpy import opaque_calls
from shapeguard.adapters.numpy.operands import Array, array, fresh_size, refuse_unless
from shapeguard.adapters.numpy.proxy import ArrayProxy, CapturedProxy, OpaqueProxy, current
from shapeguard.adapters.numpy.table import NoRule
from shapeguard.adapters.scipy.table import Recording, quietly, traced_into
from shapeguard.capture.hooks import hooks
from shapeguard.graph.graph import Node
from shapeguard.inputs import Shape, Size
from shapeguard.ops.sizes import ShapeMismatch, assume, equal_size, greater, need


class Kind(NamedTuple):
    """What an estimator needs of its data, and what it makes of it."""

    # The least number of classes among the labels. None where `y` holds no labels.
    classes: int | None = None
    # The least number of samples, and a parameter that is a least number too.
    samples: int = 1
    counted_by: str | None = None
    # The columns that `transform` gives, from those that it gets and from the parameters.
    columns: Callable[[Size, Mapping[str, Any]], Size] | None = None
    # The least number of columns that `predict_proba` gives.
    probabilities: int = 1
    # Of the data of the fit, and of the data of later calls.
    assumes: str | None = None
    assumes_later: str | None = None
    # Once it is fitted, its methods are plain NumPy, which a trace can follow and a file can hold.
    is_plain_once_fitted: bool = False


def _same(columns: Size, parameters: Mapping[str, object]) -> Size:
    return columns


def _monomials(columns: Size, parameters: Mapping[str, Any]) -> Size:
    refuse_unless(type(degree := parameters["degree"]) is int, "a range of degrees")
    product: Size = 1
    divisor = 1
    for step in range(1, degree + 1):
        product, divisor = product * (columns + step), divisor * step
    return product // divisor - (not parameters["include_bias"])


_SEEN = "each category was seen in the fit"
_KINDS = {
    "SVC GradientBoostingClassifier": Kind(2),
    "LinearSVC LogisticRegression Perceptron SGDClassifier": Kind(2, is_plain_once_fitted=True),
    "BaggingClassifier DecisionTreeClassifier ExtraTreesClassifier RandomForestClassifier": Kind(1),
    "BernoulliNB GaussianNB KNeighborsClassifier": Kind(1),
    "ComplementNB MultinomialNB": Kind(1, assumes="no feature is negative"),
    "MLPClassifier": Kind(1, probabilities=2, assumes="training converges to finite weights"),
    "MLPRegressor": Kind(assumes="training converges to finite weights"),
    "DecisionTreeRegressor ExtraTreesRegressor RandomForestRegressor": Kind(),
    "AdaBoostRegressor BaggingRegressor GradientBoostingRegressor": Kind(),
    "HistGradientBoostingRegressor KNeighborsRegressor NuSVR SVR": Kind(),
    "ElasticNet Lasso LinearSVR SGDRegressor": Kind(is_plain_once_fitted=True),
    "DBSCAN IsolationForest NearestNeighbors OneClassSVM": Kind(),
    "KMeans MiniBatchKMeans": Kind(counted_by="n_clusters", columns=lambda _, p: p["n_clusters"]),
    "AgglomerativeClustering": Kind(samples=2, counted_by="n_clusters"),
    "GaussianMixture": Kind(samples=2, counted_by="n_components", assumes="no component collapses"),
    "RobustScaler StandardScaler": Kind(columns=_same, is_plain_once_fitted=True),
    "QuantileTransformer": Kind(columns=_same),
    "PowerTransformer": Kind(columns=_same, assumes="a power can be found for each feature"),
    "PolynomialFeatures": Kind(columns=_monomials),
    "OrdinalEncoder": Kind(columns=_same, assumes_later=_SEEN),
    "OneHotEncoder": Kind(columns=lambda columns, _: fresh_size(columns), assumes_later=_SEEN),
}
KINDS = {name: kind for names, kind in _KINDS.items() for name in names.split()}

# Any other parameter may bring a requirement of its own, so it must be left at its default.
_COVERED = """
    C activation alpha covariance_type criterion degree eps epsilon fit_intercept gamma
    handle_unknown hidden_layer_sizes include_bias kernel l1_ratio learning_rate linkage loss
    max_depth max_iter min_samples min_samples_leaf min_samples_split n_clusters n_components
    n_estimators n_init n_jobs n_neighbors n_quantiles output_distribution penalty random_state
    solver sparse_output tol weights with_mean with_std
"""
_FITS = "fit", "fit_predict", "fit_transform"
_USES = "predict", "predict_proba", "decision_function", "transform", "score", "kneighbors"
# The fitted attributes that a program can read, by their axes: samples, features and classes.
_READABLE = {
    "classes_": "c",
    "labels_": "n",
    **dict.fromkeys(("coef_", "mean_", "scale_", "var_", "center_"), "d"),
    **dict.fromkeys(("cluster_centers_", "means_"), "k d"),
    **dict.fromkeys(("inertia_", "intercept_"), ""),
}
# The neighbours' tree is None for few samples. What reads it tests `_fit_method` first.
_MAY_BE_NONE = "_tree"
_TINY_FEATURES = 3


@dataclass
class _Fitted:
    node: Node
    # A real estimator of the same kind.
    sample: Any
    # By the letters of `_READABLE`.
    sizes: dict[str, Size]
    # The attributes as the fit left them. Empty for an estimator that was fitted outside the trace.
    attributes: dict[str, Any] = field(default_factory=dict)


def rule_for(method: MethodType) -> Recording | None:
    cls = type(method.__self__)
    is_known = cls.__name__ in KINDS and cls.__module__.startswith("sklearn.")
    return _call if is_known and method.__name__ in (*_FITS, *_USES) else None


def _call(method: MethodType, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    try:
        given = _arrays(method, args, kwargs)
        return _fit(method, given) if method.__name__ in _FITS else _use(method, given)
    except ShapeMismatch as mismatch:
        raise ValueError(str(mismatch)) from None
    except NoRule:
        pass
    return traced_into(method, args, kwargs)


def _arrays(
    method: MethodType, args: Sequence[object], kwargs: Mapping[str, object]
) -> list[Array]:
    """The samples, and their targets if there are any."""
    values = [*args, *(kwargs[name] for name in ("X", "y")[len(args) :] if name in kwargs)]
    refuse_unless(len(values) == len(args) + len(kwargs) <= 2, "other arguments")
    values = values[:1] if values[1:] and values[1] is None else values
    refuse_unless(all(type(x) in (ArrayProxy, CapturedProxy) for x in values), "no traced array")
    given = list(map(array, values))
    refuse_unless([each.ndim for each in given] in ([2], [2, 1]), "these ranks")
    refuse_unless(all(x.dtype.kind in "biuf" and x.dtype.isnative for x in given), "these dtypes")
    return given


def _parameters(model: object) -> dict[str, Any]:
    parameters = {}
    for name, parameter in inspect.signature(type(model)).parameters.items():
        value = vars(model).get(name, parameter.empty)
        items = value if type(value) is tuple else (value,)
        is_plain = all(type(x) in (type(None), bool, int, float, str) for x in items)
        is_covered = is_plain and name in _COVERED.split() and value != "precomputed"
        is_default = value is parameter.default or (is_plain and value == parameter.default)
        refuse_unless(is_covered or is_default, name)
        parameters[name] = value
    return parameters


def _stand_ins(given: list[Array], rows: int, columns: int) -> list[np.ndarray]:
    samples = np.random.default_rng(0).uniform(1, 9, (rows, columns))
    made = samples, np.arange(rows) % 2
    return [data.astype(each.dtype) for data, each in zip(made, given, strict=False)]


def _tiny_run(model: object, name: str, arrays: list[np.ndarray]) -> object:
    try:
        with quietly():
            return getattr(model, name)(*arrays)
    except Exception as error:
        raise NoRule(str(error)) from None


def _need_samples(given: list[Array], least: int) -> None:
    rows, columns = given[0].shape
    need(rows >= least, f"there must be {least} samples" if least > 1 else "there must be a sample")
    need(columns >= 1, "there must be a feature")
    assume("the data has no NaN or infinity", unless=all(x.dtype.kind != "f" for x in given))


def _fit(method: MethodType, given: list[Array]) -> object:
    model: Any = method.__self__
    name = method.__name__
    assert hooks.capture is not None
    refuse_unless(hooks.capture.outside.holder_of(model) is None, "an estimator from outside")
    cls, parameters = type(model), _parameters(model)
    kind, sample = KINDS[cls.__name__], cls(**parameters)
    before = dict(vars(sample))
    refuse_unless(
        _attribute_summary(model) == _attribute_summary(sample),
        "an estimator that has been changed",
    )
    count = parameters[kind.counted_by] if kind.counted_by else 1
    refuse_unless(type(count) is int, "no count")
    least = max(kind.samples, kind.classes or 1, count)
    if "random_state" in parameters:  # None would draw from NumPy's global generator
        sample.random_state = before["random_state"] = parameters["random_state"] or 0
    tiny = {"n": 2 * max(least, parameters.get("n_neighbors", 0), 6), "d": _TINY_FEATURES}
    result = _tiny_run(sample, name, _stand_ins(given, tiny["n"], tiny["d"]))
    refuse_unless(result is sample or type(result) is np.ndarray, "a result that is no array")

    _need_samples(given, least)
    rows, columns = given[0].shape
    if given[1:] and sample.__sklearn_tags__().target_tags.required:
        equal_size(rows, given[1].shape[0], "there must be a target for each sample")
    else:
        refuse_unless(not given[1:] or bool(rows == given[1].shape[0]), "targets of another length")
    if kind.classes is not None:
        assume("the labels are whole numbers", unless=given[1].dtype.kind != "f")
        assume("the labels are of two classes or more", unless=kind.classes < 2)
    if kind.assumes:
        assume(kind.assumes)

    node = opaque_calls.record(cls, (), parameters, opaque_calls.IGNORED)[0]
    fitted = _Fitted(node, sample, {"n": rows, "d": columns, "k": count})
    result = _record(fitted, method, given, opaque_calls.IGNORED if result is sample else result)
    current().values.expect(
        current().recorder.call(_attribute_summary, (node,), {}, None), _attribute_summary(sample)
    )
    for key, value in vars(sample).items():
        if key not in before or before[key] is not value:
            hooks.attributes(model)[key] = _attribute(fitted, key, tiny | {"k": count, "c": 2})
    fitted.attributes = _own_attributes(model)
    return model if name == "fit" else result


def _own_attributes(model: object) -> dict[str, object]:
    """Its attributes, without the link to itself that a pipeline lends each step for callbacks."""
    return {name: value for name, value in vars(model).items() if name != "_parent_callback_ctx"}


def _is_singleton(name: str, value: object) -> bool:
    """Whether the attribute is None or a bool, which the program may test with `is`, so that no
    proxy can stand for it."""
    return name != _MAY_BE_NONE and (value is None or type(value) is bool)


def _attribute_summary(model: object) -> str:
    """What the trace takes for granted of an estimator's attributes."""
    return " ".join(
        f"{name}={value}" if _is_singleton(name, value) and name != "random_state" else name
        for name, value in sorted(_own_attributes(model).items())
    )


def _attribute(fitted: _Fitted, name: str, tiny: Mapping[str, int]) -> object:
    if _is_singleton(name, value := vars(fitted.sample)[name]):
        return value
    if name in ("n_features_in_", "n_samples_fit_"):
        return fitted.sizes["d" if name == "n_features_in_" else "n"]
    if name in ("coef_", "intercept_") and KINDS[type(fitted.sample).__name__].classes:
        # There is a row for each class or pair of classes, but only one for two classes.
        rows = opaque_calls.described(value, lambda x: (None, fitted.sizes["d"])[: x.ndim])
        return opaque_calls.record(getattr, (fitted.node, name), {}, rows)[1]
    axes = _READABLE.get(name, "").split()
    if name not in _READABLE or np.shape(value) != tuple(tiny[axis] for axis in axes):
        node = current().recorder.call(getattr, (fitted.node, name), {}, None)
        what = f"{type(fitted.sample).__name__}.{name} is learned from data"
        return OpaqueProxy(current(), node, what, fitted)
    if name == "classes_":
        fitted.sizes["c"] = fresh_size(
            KINDS[type(fitted.sample).__name__].classes or 1, fitted.sizes["n"]
        )
    description = opaque_calls.described(value, lambda _: [fitted.sizes[axis] for axis in axes])
    return opaque_calls.record(getattr, (fitted.node, name), {}, description)[1]


def _fitted(model: object) -> _Fitted:
    assert hooks.capture is not None
    outside = hooks.capture.outside
    if (holder := outside.holder_of(model)) is None:
        now = _own_attributes(model)
        found = next((x._owner for x in now.values() if type(x) is OpaqueProxy), None)
        if type(found) is not _Fitted or found.attributes.keys() != now.keys():
            raise NoRule("an estimator that no rule has fitted")
        refuse_unless(all(now[key] is x for key, x in found.attributes.items()), "a changed one")
        return found
    refuse_unless(not KINDS[type(model).__name__].is_plain_once_fitted, "what can be traced")
    # A replay makes its stores last, so the call would not see them.
    refuse_unless(not outside.stores() and hasattr(model, "n_features_in_"), "a changed one")
    _parameters(model)
    sizes = {"d": hooks.attribute(model, "n_features_in_")}
    if hasattr(model, "n_samples_fit_"):
        sizes["n"] = hooks.attribute(model, "n_samples_fit_")
    return _Fitted(current().recorder.reach(holder.source, None), model, sizes)


def _use(method: MethodType, given: list[Array]) -> object:
    fitted, name = _fitted(method.__self__), method.__name__
    sample = fitted.sample
    refuse_unless(len(given) == 1 + (name == "score"), "these arguments")
    refuse_unless(name != "decision_function" or not fitted.attributes, "a rank that data decides")
    result = _tiny_run(sample, name, _stand_ins(given, 12, sample.n_features_in_))
    opaque_calls.described(result, np.shape)
    _need_samples(given, 1)
    equal_size(given[0].shape[1], fitted.sizes["d"], "the features must be those of the fit")
    if given[1:]:
        equal_size(given[0].shape[0], given[1].shape[0], "there must be a target for each sample")
        assume("the targets are of the kind that was fitted")
    if hasattr(sample, "n_neighbors"):
        need(fitted.sizes["n"] >= sample.n_neighbors, "the fit must have had n_neighbors samples")
    if assumed := KINDS[type(sample).__name__].assumes_later:
        assume(assumed)
    return _record(fitted, method, given, result)


def _record(fitted: _Fitted, method: MethodType, given: list[Array], tiny_result: object) -> object:
    name, sample, sizes = method.__name__, fitted.sample, fitted.sizes
    kind, is_fitted_here = KINDS[type(sample).__name__], "k" in sizes

    def shape_of(result: Any) -> Shape:
        rest = result.shape[1:]
        if is_fitted_here and name == "predict_proba":
            rest = (greater(sizes.get("c", sizes["k"]), kind.probabilities),)
        elif is_fitted_here and kind.columns and name.endswith("transform"):
            rest = (kind.columns(sizes["d"], vars(sample)),)
        return (given[0].shape[0], *rest) if result.ndim else ()

    is_ignored = tiny_result is opaque_calls.IGNORED
    description = tiny_result if is_ignored else opaque_calls.described(tiny_result, shape_of)
    arguments = fitted.node, *(each.value for each in given)
    return opaque_calls.record(method.__func__, arguments, {}, description)[1]
