"""Calibrated probabilities: a sigmoid of each label's score, fitted to held-out rows.

The method is Platt's, but a rare label has too few positives for a sigmoid of its own. So one
logistic model of all labels gives a slope and an offset from a label's frequency and mean score,
and each label then departs from those under a Gaussian prior. Both fits see only histograms.
"""

from itertools import pairwise
from operator import iadd

import numpy as np
from scipy.special import expit

from javelina._data.rows import Array
from javelina.bayes._group_sums import merge_in_waves
from javelina.multilabel._binary_relevance.thresholds import HeldOut
from javelina.multilabel._one_sided import NEVER
from javelina.multilabel._targets import positive_pattern, unknown_pattern
from javelina.runtime.parallel.team import stop_if_cancelled

_BINS, _BINS_PER_UNIT = 64, 6  # They bin the arcsinh of a deviation, which spans any tail.
_SAMPLE_ROWS = 256
_STEPS = 30
_SHARED_PRECISION = 0.1
_OWN_PRECISIONS = np.array([16.0, 4.0])  # They hold a label's relative slope and its offset.
_LEAST_SLOPE = 1e-3  # A positive slope keeps the order of a label's rows.


def _histograms(held_out: HeldOut) -> Array:
    """As (labels, bins): the weight of the known rows, of the positives, and of the scores."""
    [(test, score), *_], labels, weights, _, team = held_out
    sample, tasks = score(test[:_SAMPLE_ROWS]), held_out.blocks()
    centre = np.median(sample, axis=0)
    unit = np.abs(sample - centre).mean(axis=0) + 1e-9
    positives, unknowns = positive_pattern(labels), unknown_pattern(labels)

    def binned(task: int, _: int) -> Array:
        block, scores = tasks[task][0], tasks[task][1](tasks[task][0])
        bins = np.arcsinh((scores - centre) / unit) * _BINS_PER_UNIT + _BINS / 2
        cells = (bins.clip(0, _BINS - 1).astype(np.intp) + _BINS * np.arange(len(unit))).ravel()
        mass = weights[block, None] * ((unknowns[block].toarray() == 0) & (scores > NEVER))
        parts = mass, mass * positives[block].toarray(), mass * scores
        return np.stack([np.bincount(cells, part.ravel(), _BINS * len(unit)) for part in parts])

    sums: Array = merge_in_waves(team, binned, list(pairwise(range(len(tasks) + 1))), iadd)
    return np.reshape(sums / weights[weights > 0].mean(), (3, -1, _BINS))


def _logistic(features: Array, offset: Array, hits: Array, mass: Array, precision: Array) -> Array:
    """Damped Newton steps for many problems. `features` is (weights, problems, cells)."""
    best = trial = np.zeros(features.shape[:2])
    least, length = np.full(len(mass), np.inf), np.ones(len(mass))
    for _ in range(_STEPS):
        stop_if_cancelled()
        odds = offset + np.einsum("fpc,fp->pc", features, trial)
        loss = (mass * np.logaddexp(0, odds) - hits * odds).sum(axis=1) + precision @ trial**2 / 2
        best, length = np.where(loss <= least, trial, best), np.where(loss <= least, 1, length / 4)
        least = np.minimum(loss, least)
        chance = expit(offset + np.einsum("fpc,fp->pc", features, best))
        gradient = np.einsum("fpc,pc->pf", features, mass * chance - hits) + best.T * precision
        hessian = np.einsum("fpc,gpc->pfg", features * (mass * chance * (1 - chance)), features)
        step = np.linalg.solve(hessian + np.diag(precision), gradient[..., np.newaxis])
        trial = best - length * step.T[0]
    return best


def fit_sigmoids(held_out: HeldOut) -> tuple[Array, float]:
    """Each label's slope and offset from scores to log-odds, as (labels, 2), and the log-loss."""
    mass, hits, sums = _histograms(held_out)
    total, n_hits = (part.sum(axis=1, keepdims=True) for part in (mass, hits))
    mean = sums.sum(axis=1, keepdims=True) / (total + 1e-300)
    gaps = (sums / (mass + 1e-300) - mean) * (mass > 0)
    unit = np.sqrt((mass * gaps**2).sum() / (total.sum() + 1e-300)) + 1e-9
    prior = np.log((n_hits + 0.5) / (total - n_hits + 0.5))
    gaps, rarity, level = gaps / unit, prior - prior.mean(), np.arcsinh((mean - mean.mean()) / unit)
    features = np.reshape(np.broadcast_arrays(gaps, gaps * rarity, 1, rarity, level), (5, 1, -1))
    flat = np.reshape(np.broadcast_arrays(prior, hits, mass), (3, 1, -1))
    a, b, c, d, e = _logistic(features, flat[0], flat[1], flat[2], np.full(5, _SHARED_PRECISION))
    slope, offset = np.maximum(a + b * rarity, _LEAST_SLOPE), prior + c + d * rarity + e * level
    features = np.stack([slope * gaps, np.ones_like(gaps)])
    own = _logistic(features, offset + features[0], hits, mass, _OWN_PRECISIONS)[..., None]
    odds = offset + features[0] + (own * features).sum(axis=0)
    loss = float((mass * np.logaddexp(0, odds) - hits * odds).sum())
    slope = slope * np.maximum(1 + own[0], _LEAST_SLOPE) / unit
    return np.hstack([slope, offset + own[1] - slope * mean]), loss
