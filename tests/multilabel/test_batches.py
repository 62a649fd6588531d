"""The batched call gives what each problem gives alone."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from javelina import BinaryRelevance, LinearSVC, LogisticRegression
from javelina.linear._exact import batch as batches
from javelina.linear._exact.targets import Batch

LEARNERS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(fit_intercept=False, C=3),
    LinearSVC(class_weight="balanced"),
    LogisticRegression(C=5),
    LogisticRegression(penalize_intercept=True, class_weight={0: 1, 1: 3}),
]


def generated(lanes, sizes=(30, 90, 45)):
    """A matrix, a batch on it, and each block's rows and labels. A tenth of them is unknown."""
    rng = np.random.default_rng(0)
    X = normalize(rng.normal(size=(120, 10)))
    X = X if lanes == 1 else sp.csr_array(X, dtype=np.float32)  # as pairs and nodes have it
    blocks, targets = [], []
    for size in sizes:
        rows = np.sort(rng.choice(120, size, replace=False))
        Y = X[rows] @ rng.normal(size=(10, lanes)) + rng.normal(size=(size, lanes)) > 0.4
        is_known = rng.random(Y.shape) > 0.1
        bits = 1 << np.arange(lanes)
        targets.append((Y & is_known) @ bits | is_known @ bits << 16)
        blocks.append((rows, np.where(is_known, Y, np.nan)))
    rows = np.concatenate([rows for rows, _ in blocks])
    return X, Batch(np.cumsum([0, *sizes]), rows, np.hstack(targets).astype(np.uint32)), blocks


def fit_batch(learner, *arguments):
    return learner.__javelina_labels__().batch_fitter()(*arguments)


def objectives(learner, X, Y, weights, coef, intercept):
    margins = np.where(Y == 1, 1, -1) * (X @ coef + intercept)
    if isinstance(learner, LogisticRegression):
        losses, is_penalised = np.logaddexp(0, -margins), learner.penalize_intercept
    else:
        losses, is_penalised = np.maximum(0, 1 - margins) ** (1 + (learner.loss != "hinge")), True
    costs = [weights[:, np.newaxis] * (value == Y) for value in (0, 1)]
    if learner.class_weight == "balanced":
        costs = [cost * sum(costs).sum(axis=0) / (2 * cost.sum(axis=0)) for cost in costs]
    elif learner.class_weight:
        costs = [cost * learner.class_weight[value] for value, cost in enumerate(costs)]
    penalty = ((coef**2).sum(axis=0) + is_penalised * intercept**2) / 2
    return penalty + learner.C * (sum(costs) * losses).sum(axis=0)


@pytest.mark.parametrize("lanes", [1, 16])
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_the_compiled_loop_ends_within_tol_of_the_optimum(learner, lanes, monkeypatch):
    X, batch, blocks = generated(lanes)
    weights = np.random.default_rng(1).uniform(0.5, 2, X.shape[0])
    monkeypatch.delattr(batches, "fit")
    fitted = fit_batch(learner, X, batch, lanes, weights, np.float64)
    for (rows, Y), model in zip(blocks, fitted, strict=True):
        alone = BinaryRelevance(clone(learner).set_params(tol=1e-7)).fit(X[rows], Y, weights[rows])
        data = learner, X[rows], Y, weights[rows]
        best = objectives(*data, alone.coef_.T, alone.intercept_)
        excess = objectives(*data, model[:-1], model[-1]) / best - 1
        assert -1e-6 < excess.min() <= excess.max() < 1.2 * learner.tol


@pytest.mark.parametrize(
    ("lanes", "learner"),
    [(1, LinearSVC(tol=1e-12)), (16, LinearSVC(tol=1e-12)), (1, LinearSVC(penalty="l1"))],
    ids=repr,
)
def test_what_dual_descent_cannot_reach_is_solved_alone(lanes, learner):
    X, batch, blocks = generated(lanes)
    assert batches._descend(X, batch, lanes, learner._settings(), None, None)[1].all()
    fitted = fit_batch(learner, X, batch, lanes, None, np.float64)
    for (rows, Y), model in zip(blocks, fitted, strict=True):
        alone = BinaryRelevance(learner).fit(X[rows], Y)
        np.testing.assert_allclose(model[:-1].T, alone.coef_, atol=1e-5)
        np.testing.assert_allclose(model[-1], alone.intercept_, atol=1e-5)


def test_a_batch_that_is_cut_short_warns():
    X, batch, _ = generated(1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        fit_batch(LinearSVC(max_iter=1), X, batch, 1, None, np.float64)


def test_values_that_would_overflow_are_named():
    X, batch, _ = generated(1)
    with pytest.raises(ValueError, match="overflow"):
        fit_batch(LinearSVC(), X * 1e200, batch, 1, None, np.float64)
