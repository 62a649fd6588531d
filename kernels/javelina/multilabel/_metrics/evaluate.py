"""The measures of one set of predictions."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.costs import as_work
from javelina._data.label_sets import LabelSets, label_sets
from javelina._data.rows import Array, read_only
from javelina.multilabel import _costs
from javelina.multilabel._metrics.auc import RUN_CELLS, checked_scores, count_pairs, label_counts
from javelina.multilabel._metrics.names import measure_names
from javelina.multilabel._metrics.statistics import Measures, Outputs, Statistics
from javelina.multilabel._tags import are_tags, padded, tag_matrix
from javelina.multilabel._targets import plain_label_matrix, require_known
from javelina.runtime.parallel.team import Team

_NAMES = Outputs("Y_pred", "scores", probabilities="scores")


def _checked_top_labels(labels: Any, shape: tuple[int, int], depth: int) -> Array:
    """At least `depth` distinct columns for each row."""
    labels = np.asarray(labels)
    n_rows, n_labels = shape
    if labels.dtype.kind not in "iu" or labels.ndim != 2 or len(labels) != n_rows:
        raise ValueError(
            f"The top labels must be column numbers (not names), with one list for each of the "
            f"{n_rows} rows, but they are {labels.dtype} of shape {labels.shape}."
        )
    if labels.shape[1] < depth:
        raise ValueError(
            f"The measures need each row's top {depth} labels, but got {labels.shape[1]}. "
            "Raise the k of predict_top_k."
        )
    ascending = np.sort(labels, axis=1)
    if ascending[:, 0].min() < 0 or ascending[:, -1].max() >= n_labels:
        raise ValueError(f"The top labels must lie between 0 and {n_labels - 1}.")
    if (ascending[:, 1:] == ascending[:, :-1]).any():
        raise ValueError("The top labels of a row must be distinct.")
    return read_only(np.require(labels, np.int64, ["C", "A"]))


def checked_outputs(
    given: Outputs, names: Outputs, measures: Measures, shape: tuple[int, int], n_jobs: int | None
) -> Outputs:
    """Those that the measures need. `names` has what an error calls each one."""
    labels = scores = top_labels = probabilities = None
    if measures.of_labels:
        labels = label_sets(given.labels, name=names.labels, n_jobs=n_jobs)
        if (found := given.labels.shape) != shape:
            raise ValueError(
                f"{names.labels} must have the labels' shape {shape}, but has {found}."
            )
        if len(labels.unknown_labels):
            raise ValueError(f"{names.labels} contains NaN; a prediction must be 0 or 1.")
    if measures.of_scores and given.top_labels is not None:
        top_labels = _checked_top_labels(given.top_labels, shape, measures.depth)
    elif measures.of_scores:
        scores = checked_scores(given.scores, shape, names.scores)
    if measures.needs_probabilities:
        name = names.probabilities
        probabilities = checked_scores(given.probabilities, shape, name)
        if not 0 <= probabilities.min() <= probabilities.max() <= 1:
            raise ValueError(
                f"log_loss needs probabilities, but {name} holds values outside 0 to 1."
            )
    return Outputs(labels, scores, top_labels, probabilities)


def _is_top_k(scores: Any) -> bool:
    """Whether it is the pair that `predict_top_k` gives, and not two rows of scores."""
    return isinstance(scores, tuple) and len(scores) == 2 and np.ndim(scores[0]) == 2


def _given_outputs(Y_pred: Any, scores: Any, measures: Measures, true_columns: Any) -> Outputs:
    if measures.of_labels and Y_pred is None:
        raise ValueError(f"{measures.of_labels[0]} needs the predicted labels: pass Y_pred.")
    labels = _aligned(Y_pred, true_columns, "Y_pred") if measures.of_labels else None
    of_scores = [name for name in measures.names if name not in measures.of_labels]
    if not of_scores:
        return Outputs(labels)
    if scores is None:
        raise ValueError(f"{of_scores[0]} needs a score for each label: pass scores.")
    if not _is_top_k(scores):
        scores = _aligned(scores, true_columns, "scores")
        return Outputs(labels, scores, probabilities=scores)
    if measures.of_all_scores or measures.needs_probabilities:
        name = (measures.of_all_scores or ["log_loss"])[0]
        raise ValueError(f"{name} needs a score for each label, and not only the top k.")
    return Outputs(labels, top_labels=scores[0])


def _work(truth: LabelSets, outputs: Outputs) -> float:
    n_positives = len(truth.positive_labels)
    n_predicted = 0 if outputs.labels is None else len(outputs.labels.positive_labels)
    n_listed = truth.n_rows + n_positives + n_predicted + np.size(outputs.top_labels)
    cost = _costs.LISTED_LABEL * n_listed + _costs.LOGARITHM * np.size(outputs.probabilities)
    n_compared = 0 if outputs.scores is None else truth.n_labels * (truth.n_rows + n_positives // 4)
    return as_work(cost) + n_compared


def _aligned(output: Any, true_columns: Any, name: str) -> Any:
    """Columns are matched by position, so a frame with a label in another place is a mistake."""
    places = {label: place for place, label in enumerate(true_columns)}
    given = list(getattr(output, "columns", ()))
    is_moved = any(places.get(label, place) != place for place, label in enumerate(given))
    # A frame that was made without names numbers its columns, and says nothing of their order.
    if is_moved and given not in (list(true_columns), list(range(len(given)))):
        raise ValueError(f"{name} has the columns of Y_true in another order.")
    return plain_label_matrix(output, name)[0]


def _by_name(outputs: list[Any], known: Any, lowest: float) -> list[Any]:
    """The truth, predictions and scores on the `known` columns, and then those of other tags."""
    top = outputs[2] if _is_top_k(outputs[2]) else None
    if top is not None:
        outputs[2] = top[0] if np.asarray(top[0]).dtype.kind in "iu" else list(top[0])
    matrices = [each for each in outputs if each is not None and not are_tags(each)]
    frames = [list(each.columns) for each in matrices if hasattr(each, "columns")]
    if known is None and matrices and not frames:
        raise ValueError("To match tag names with columns, pass label_names=model.label_names_.")
    names = known = list(known) if known is not None else frames[0] if frames else []
    for tags in filter(are_tags, outputs):
        names = list(tag_matrix(tags, names)[1])

    def matrix(output: Any, name: str, fill: float) -> Any:
        if output is None or are_tags(output):
            return None if output is None else tag_matrix(output, names)[0]
        if np.shape(output := _aligned(output, known, name))[1:] != (len(known),):
            raise ValueError(f"{name} must have a column for each of the {len(known)} label_names.")
        return padded(output, len(names), fill)

    if top is not None and are_tags(outputs[2]):
        top = np.vectorize({tag: column for column, tag in enumerate(names)}.get)(top[0]), top[1]
    scores = top or matrix(outputs[2], "scores", lowest)
    return [matrix(outputs[0], "Y_true", 0), matrix(outputs[1], "Y_pred", 0), scores]


@public("javelina.multilabel")
def evaluate(
    Y_true: Any,
    Y_pred: Any = None,
    scores: Any = None,
    *,
    metrics: str | Iterable[str] | None = None,
    propensities: Any = None,
    label_names: Any = None,
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Measure predicted labels, scores, or both, against the true labels.

    Parameters
    ----------
    Y_true : array, sparse matrix or frame of shape (rows, labels), or lists of tag names
        Zeros and ones. NaN is an unknown label, which every measure leaves out.
    Y_pred : in any form that `Y_true` may have, default=None
        Zeros and ones. Gives `hamming_loss`, `subset_accuracy`, and `precision`, `recall` and
        `f1`, each with the prefixes `example_`, `micro_` and `macro_`.
    scores : array or frame of shape (rows, labels), or tuple, default=None
        Higher where a label is likelier. Gives `one_error`, `coverage`, `ranking_loss`,
        `average_precision`, `micro_auc`, `macro_auc`, `precision_at_<k>` and `ndcg_at_<k>`.
        The pair that `predict_top_k` returns gives only `one_error` and the measures at k.
    metrics : str or list of str, default=None
        The measures to compute. None is those above that the inputs allow, with k of 1, 3 and 5.
        "all" adds `example_accuracy`, `specificity` with the three prefixes, `is_error`,
        `error_set_size`, and `average_precision` and `interpolated_precision` with the prefixes
        `mean_` and `geometric_mean_`. `log_loss` must be named, and takes probabilities as scores.
    propensities : array of shape (labels,), default=None
        From `label_propensities`. Gives `psprecision_at_<k>`, the propensity-scored precision.
    label_names : array-like of shape (labels,), default=None
        The columns of any matrices beside lists of tag names. A true tag beyond them is a miss.
    n_jobs : int, default=None
        Threads; None is every core. The figures do not depend on it.

    Returns
    -------
    dict
        From each measure's name to its value. Where scikit-learn has the measure, the value is
        its value, with `zero_division=0`. `macro_auc` skips labels that have only one class.
    """
    if Y_pred is None and scores is None:
        raise ValueError("There is nothing to evaluate: pass Y_pred, scores or both.")
    if are_tags(Y_true) or are_tags(Y_pred):
        metrics = metrics if metrics is None or isinstance(metrics, str) else list(metrics)
        lowest = 0 if "log_loss" in (metrics or ()) else -np.inf
        Y_true, Y_pred, scores = _by_name([Y_true, Y_pred, scores], label_names, lowest)
        propensities = padded(propensities, Y_true.shape[1], None)
    true_columns = getattr(Y_true, "columns", ())
    Y_true, label_names = plain_label_matrix(Y_true, "Y_true")
    truth = label_sets(Y_true, name="Y_true", label_names=label_names, n_jobs=n_jobs)
    n_rows, n_labels = shape = truth.n_rows, truth.n_labels
    if 0 in shape:
        raise ValueError(f"Y_true needs at least one row and one label, but its shape is {shape}.")
    require_known(len(truth.unknown_labels), n_rows * n_labels)
    has_all_scores = scores is not None and not _is_top_k(scores)
    names = measure_names(
        metrics,
        has_labels=Y_pred is not None,
        depth=max(1, np.shape(scores[0])[1]) if _is_top_k(scores) else n_labels * has_all_scores,
        has_all_scores=has_all_scores,
        has_propensities=propensities is not None,
    )
    measures = Measures(names, n_labels, propensities)
    given = _given_outputs(Y_pred, scores, measures, true_columns)
    outputs = checked_outputs(given, _NAMES, measures, shape, n_jobs)

    rows = np.arange(n_rows)
    with Team(n_jobs) as team:
        parts = team.map_rows(
            lambda start, stop: measures.partial(truth, rows[start:stop], outputs, start),
            n_rows,
            _work(truth, outputs),
            most=max(2, RUN_CELLS // n_labels) if measures.of_labels else None,
        )
        areas = {}
        if outputs.scores is not None and measures.needs_areas:
            areas = count_pairs(truth, outputs.scores, team, measures.areas).figures()
    return measures.finish(reduce(Statistics.merge, parts), label_counts(truth, rows), areas)
