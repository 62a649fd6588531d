"""The warning that a published recurrence, which ignores the data's scale, has ended poorly."""

import numpy as np

from javelina._data.rows import Array, as_rows, read_only
from javelina.linear._gradient import RowLoss, RowTargets, padded, sum_losses
from javelina.linear._losses import PROPERTIES
from javelina.linear._moments import Sample, sample_of
from javelina.linear._sharded import Hyperplane
from javelina.runtime.parallel.shards import Shards

_CLEARLY_WORSE = 1.1  # Where nothing can be learnt, a sound fit ends a little above the constant.


def _losses(sample: Sample, model: Hyperplane, loss: RowLoss, has_intercept: bool) -> Array:
    """The model's, and the best constant's. The scores stand in for the rows, as one column."""
    sample = sample.class_weighted(model.problem)
    if not len(sample.rows):
        return np.zeros(2)
    positive = model.problem.positive
    y = sample.y.astype(float) if positive is None else np.where(sample.y == positive, 1.0, -1.0)
    mean = np.average(y, weights=sample.weights)
    others = [np.median(y)] if positive is None else [np.sign(mean), 2 * np.arctanh(mean * 0.99999)]
    targets = RowTargets(values=read_only(y), weights=read_only(sample.weights))
    rows = as_rows(sample.scores(model.coef)[:, None]), targets, np.arange(len(y), dtype=np.int64)
    one, zero = (padded(np.array([weight]), y.dtype) for weight in (1, 0))
    best = min(sum_losses(*rows, loss, zero, float(c * has_intercept)) for c in (mean, *others))
    return np.array([sum_losses(*rows, loss, one, float(model.intercept)), best])


def poor_fit_warning(
    shards: Shards, models: list[Hyperplane], loss: RowLoss, remedy: str, *, has_intercept: bool
) -> str | None:
    """The text that follows the estimator's name."""
    sample = sample_of(shards)
    fitted, constant = sum((_losses(sample, m, loss, has_intercept) for m in models), np.zeros(2))
    if PROPERTIES[loss.code].is_scale_free or not fitted > _CLEARLY_WORSE * constant > 0:
        return None
    return (
        f"ended worse than a constant model, with {fitted / constant:.3g} times its loss. The "
        f"likely cause is unscaled features or large weights. Standardise X, or {remedy}."
    )
