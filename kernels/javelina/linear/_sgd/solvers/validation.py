"""Validation rows: setting them aside, and a model's loss on them."""

import math
from typing import Any

import numpy as np

from javelina._data.random import shuffled
from javelina._data.rows import Array, as_rows
from javelina.linear._gradient import sum_losses
from javelina.linear._preconditioner import Preconditioner
from javelina.linear._sgd.kernels.optimizer_state import row_loss
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sharded import row_work, sum_over_rows, targets_of
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team

_SPLIT_KEY = 2**40  # No epoch has this number.


def _groups(shard: Shard, names: list[Any] | None) -> list[Array]:
    """The shard's rows that have weight, in each class (or all together)."""
    weights, state = shard.sample_weight, shard.state
    has_weight = np.ones(len(shard.y), bool) if weights is None else weights > 0
    if names is None:
        return [np.flatnonzero(has_weight)]
    labels = [state.label_of.get(name, -1) for name in names]
    return [np.flatnonzero(has_weight & (state.labels == label)) for label in labels]


def hold_out(shards: Shards, names: list[Any] | None, fraction: float, seed: int) -> list[int]:
    """Set aside `fraction` of each of the `_groups`. Counts each shard's training rows."""
    counts = np.array(shards.reduce(lambda shard, _: [list(map(len, _groups(shard, names)))]))
    sizes = counts.sum(axis=0)
    before = np.cumsum(counts, axis=0) - counts
    n_left = sizes.sum() - math.ceil(fraction * sizes.sum())
    if n_left < np.count_nonzero(sizes) < sizes.sum():
        raise ValueError(
            f"Splitting {sizes.sum()} samples with validation_fraction={fraction} leaves "
            f"{n_left} to train on, which is too few. Lower validation_fraction."
        )
    quotas = np.minimum(np.ceil(fraction * sizes), np.maximum(sizes - 1, 0))
    if not quotas.any():
        raise ValueError(
            f"early_stopping cannot split {sizes.sum()} sample(s) with weight into training and "
            "validation rows. Pass X_val and y_val, or turn it off."
        )

    def split(shard: Shard, team: Team) -> list[int]:
        state = shard.state
        is_held = np.zeros(len(shard.y), bool)
        for group, members in enumerate(_groups(shard, names)):
            if len(members):
                first, key = int(before[shard.index, group]), _SPLIT_KEY + group
                ranks = shuffled(int(sizes[group]), seed, key, first, first + len(members))
                is_held[members] = ranks < quotas[group]
        state.training, state.held_out = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        return [len(state.training)]

    return shards.update(split)


def held_out_loss(shards: Shards, preconditioner: Preconditioner | None, run: Run) -> float:
    """The weighted mean loss of a run's fitted model on held-out rows, or on all if none is."""
    # `partial` may be pickled, so it must not close over the whole run.
    model, loss = run.model(preconditioner), row_loss(run.hyper)

    def partial(shard: Shard, team: Team) -> Array:
        rows = np.arange(len(shard.y)) if shard.state.held_out is None else shard.state.held_out
        weight = len(rows) if shard.sample_weight is None else shard.sample_weight[rows].sum()
        X, targets = as_rows(shard.X), targets_of(shard, model.problem)
        terms = loss, model.coef.astype(shard.X.dtype, copy=False), model.intercept
        total = sum_over_rows(
            shard, team, rows, row_work(shard), lambda part: sum_losses(X, targets, part, *terms)
        )
        return np.array([total, weight])

    total, weight = shards.reduce(partial).tolist()
    if weight == 0:  # A checkpoint of format 1 may have set aside only such rows.
        raise ValueError("Every validation row has zero sample_weight; raise validation_fraction.")
    if not math.isfinite(total):
        raise ValueError("The validation loss overflows. Scale the validation rows as X is scaled.")
    return float(total / weight)
