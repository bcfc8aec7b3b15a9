"""The estimators that have rules, against scikit-learn at every size of a small range."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from support.export.oracle import outcome, points, where_of

import shapeguard as sg
from shapeguard.adapters.scipy.estimators import KINDS

pytest.importorskip("sklearn")
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

pytestmark = pytest.mark.filterwarnings("ignore")

CLASSES = {name: cls for name, cls in all_estimators() if name in KINDS}
SMALL = {"n_estimators": 2, "max_iter": 3, "random_state": 0, "n_init": 1, "n_quantiles": 2}
SMALL |= dict.fromkeys(("n_clusters", "n_components", "n_neighbors"), 3)
SMALL |= {"hidden_layer_sizes": (2,), "sparse_output": False}
USES = "predict", "predict_proba", "transform", "kneighbors"
READ = "classes_", "labels_", "cluster_centers_", "means_", "mean_", "scale_", "inertia_"
READ += "coef_", "intercept_", "n_samples_fit_"
SHAPES = "n d", "n", "m d"


def arguments(n, d, m):
    samples = np.random.default_rng([n, d]).uniform(1, 9, (n, d))
    return samples, np.arange(n) % 3, samples[[0] * m]


def assert_same(actual, expected):
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize("name", KINDS)
def test_a_rule_agrees_with_scikit_learn_at_every_size(name):
    cls = CLASSES[name]
    options = {key: value for key, value in SMALL.items() if key in cls().get_params()}
    uses = [each for each in USES if hasattr(cls(), each)]
    fit = next(each for each in ("fit_transform", "fit_predict", "fit") if hasattr(cls, each))
    sample = cls(**options).fit(*arguments(4, 2, 1)[:2])
    read = [each for each in READ if each in vars(sample)]

    def program(samples, labels, others):
        model = cls(**options)
        first = getattr(model, fit)(samples, labels)
        results = [getattr(model, each)(others) for each in uses]
        results = [x for each in results for x in (each if type(each) is tuple else [each])]
        return [*results, *(getattr(model, each) for each in read), *[first] * (fit != "fit")]

    ranges = {"n": (1, 4), "d": (1, 2), "m": (1, 2)}
    given = {"dynamic_shapes": SHAPES, "where": where_of(ranges)}
    result = sg.verify(program, arguments(4, 2, 2), **given)
    assert result.precondition is not None, result
    exported = sg.export(program, arguments(4, 2, 2), **given)
    for point in (each for each in points(ranges) if each["m"] == each["d"]):
        expected, error = outcome(program, arguments(**point))
        assert eval(result.precondition, {}, point) == (error is None), (point, error, result)
        if error is None:
            assert_same(exported(*arguments(**point)), expected)


def test_the_manual_lists_the_estimators():
    page = (Path(__file__).parents[2] / "docs" / "supported.md").read_text(encoding="utf-8")
    assert set(KINDS) <= set(re.findall(r"`(\w+)`", page))


def test_a_model_that_was_fitted_before_is_held_to_its_features_and_read_anew():
    samples, labels, _ = arguments(6, 2, 1)
    model = SVC().fit(samples, labels)

    def classify(x):
        return model.predict(x), model.decision_function(x)

    assert sg.verify(classify, (samples,), dynamic_shapes=("m d",)).precondition == "d == 2"
    exported = sg.export(classify, (samples,), dynamic_shapes=("m 2",))
    model.fit(samples, labels[::-1])
    assert_same(exported(samples[:4]), classify(samples[:4]))


def test_a_score_needs_a_label_for_each_sample():
    def accuracy(x, y, z):
        return KNeighborsClassifier(2).fit(x, y).score(z, y)

    result = sg.verify(accuracy, arguments(4, 2, 4), dynamic_shapes=SHAPES)
    for point in points({"n": (1, 3), "d": (1, 1), "m": (1, 3)}):
        works = point["n"] == point["m"] >= 2
        assert eval(result.precondition, {}, point) == works


def test_a_pipeline_is_proved():
    def classify(x, y, z):
        return make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(x, y).predict(z)

    result = sg.verify(classify, arguments(4, 2, 2), dynamic_shapes=SHAPES)
    assert result.precondition == "n >= 3", result


def test_a_fitted_model_can_be_returned():
    samples, labels, _ = arguments(6, 2, 1)
    traced = sg.minimal_fx_tracer(lambda x, y: DecisionTreeClassifier().fit(x, y))(samples, labels)
    model = pickle.loads(pickle.dumps(traced(samples, 2 - labels)))
    np.testing.assert_array_equal(model.predict(samples), 2 - labels)


def test_a_fit_draws_from_the_global_generator_as_eager_does():
    def cluster(x):
        return KMeans(3, n_init=1).fit_predict(x), np.random.rand()

    samples = arguments(20, 2, 1)[0]
    np.random.seed(0)
    expected = cluster(samples)
    np.random.seed(0)
    assert_same(sg.minimal_fx_tracer(cluster)(samples)(samples), expected)


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.support_vectors_.sum(),
        lambda model: 1 + model.dual_coef_,
        lambda model: np.asarray(model.support_),
        lambda model: isinstance(model.support_, np.ndarray),
        lambda model: type(model.support_) is np.ndarray,
        lambda model: f"{model.n_iter_}",
    ],
)
def test_what_no_rule_describes_is_refused_by_name(use):
    with pytest.raises(sg.UnsupportedError, match=r"SVC\.\w+ is learned from data"):
        sg.minimal_fx_tracer(lambda x, y: use(SVC().fit(x, y)))(*arguments(6, 2, 1)[:2])


def test_a_change_after_the_fit_is_not_lost():
    def program(x, y):
        model = KNeighborsClassifier(1).fit(x, y)
        model.n_neighbors = 3
        return model.predict(x)

    with pytest.raises(sg.UnsupportedError, match="is learned from data"):
        sg.minimal_fx_tracer(program)(*arguments(6, 2, 1)[:2])


def test_a_parameter_with_a_requirement_of_its_own_is_not_proved():
    def program(x, y):
        return SVC(class_weight={0: 1, 1: 2, 2: 3}).fit(x, y).predict(x)

    given = {"dynamic_shapes": SHAPES[:2], "where": ["3 <= n <= 5", "d <= 2"]}
    assert sg.verify(program, arguments(4, 2, 1)[:2], **given).precondition is None
