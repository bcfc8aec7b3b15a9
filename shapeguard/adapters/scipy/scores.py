"""The scores of `sklearn.metrics` that branch on the classes in their data."""

import numpy as np

from shapeguard.adapters.numpy.operands import Array, fresh_size, refuse_unless
from shapeguard.adapters.scipy.table import enter, rules_of, traced_into
from shapeguard.inputs import Shape, Size
from shapeguard.ops.sizes import assume, equal_size, need


def _binary(tiny: np.ndarray) -> np.ndarray:
    return (np.arange(len(tiny)) % 2).astype(tiny.dtype)


def _probabilities(tiny: np.ndarray) -> np.ndarray:
    return tiny / 8 if tiny.dtype.kind == "f" else _binary(tiny)


_LABELS = "y_true y_pred y1 y2 labels labels_true labels_pred"
rule = rules_of(
    "sklearn.metrics",
    otherwise=traced_into,
    tiny=dict.fromkeys(_LABELS.split(), _binary) | {"y_proba": _probabilities},
)


# It gives a view whose dtype remembers the distinct values, only to save time.
enter("sklearn.utils._unique", "_attach_unique", lambda function, args, kwargs: args[0])


def _samples(*given: Array | None) -> Size:
    """scikit-learn has several names for the two vectors."""
    first, second = (each for each in given if each is not None)
    refuse_unless(first.ndim == second.ndim == 1, "several outputs")
    assume("the labels are whole numbers", unless=first.dtype.kind != "f")
    assume("the data has no NaN or infinity", unless=second.dtype.kind != "f")
    return equal_size(first.shape[0], second.shape[0], "there must be a prediction for each label")


def _classes(truth: Array, guess: Array) -> Size:
    assume("the labels are whole numbers", unless=guess.dtype.kind != "f")
    return _samples(truth, guess)


@rule("accuracy_score zero_one_loss", ignores="normalize")
@rule("balanced_accuracy_score hamming_loss matthews_corrcoef")
def _agreement(y_true: Array, y_pred: Array) -> Shape:
    _classes(y_true, y_pred)
    return ()


@rule("cohen_kappa_score", ignores="weights")
def _kappa(y1: Array, y2: Array) -> Shape:
    return _agreement(y1, y2)


@rule(
    "f1_score fbeta_score jaccard_score precision_score recall_score", ignores="beta zero_division"
)
def _averaged(y_true: Array, y_pred: Array, average: str | None = "binary") -> Shape:
    count = _classes(y_true, y_pred)
    assume("the labels are 0 and 1", unless=average != "binary")
    return (fresh_size(1, 2 * count),) if average is None else ()


@rule("confusion_matrix", ignores="normalize")
def _confusion_matrix(y_true: Array, y_pred: Array) -> Shape:
    return (fresh_size(1, 2 * _classes(y_true, y_pred)),) * 2


@rule("roc_auc_score average_precision_score brier_score_loss")
def _ranking(y_true: Array, y_score: Array | None = None, y_proba: Array | None = None) -> Shape:
    _samples(y_true, y_score, y_proba)
    assume("the labels are 0 and 1")
    assume("the probabilities are from 0 to 1", unless=y_proba is None)
    return ()


@rule("adjusted_rand_score adjusted_mutual_info_score normalized_mutual_info_score v_measure_score")
def _clusterings(labels_true: Array, labels_pred: Array) -> Shape:
    return _agreement(labels_true, labels_pred)


@rule("silhouette_score calinski_harabasz_score davies_bouldin_score")
def _separation(X: Array, labels: Array) -> Shape:
    refuse_unless((X.ndim, labels.ndim) == (2, 1), "these ranks")
    equal_size(X.shape[0], labels.shape[0], "there must be a label for each sample")
    need(X.shape[0] >= 3, "there must be two clusters, and more samples than clusters")
    assume("there are two clusters or more, and fewer than samples")
    assume("the data has no NaN or infinity", unless=X.dtype.kind != "f")
    return ()
