"""Whether shards are unlike each other, which misleads workers that each descend alone."""

from typing import Any

import numpy as np

from javelina.runtime.parallel.shards import Peers, Shard

_SKEWED = 0.1  # Shards are skewed if this part of a target's variance lies between them.
_CHANCE = 5  # The limit rises by so many times what random shards would give.


def _moments(shard: Shard) -> dict[Any, tuple[float, float]]:
    """A mean and a variance, for each class or for a real target."""
    if not shard.state.label_of:
        return {None: (shard.y.mean(), shard.y.var())}
    parts = np.bincount(shard.state.labels) / len(shard.y)
    return {name: (p, p * (1 - p)) for name, p in zip(shard.state.label_of, parts, strict=True)}


def are_skewed(peers: Peers) -> bool:
    shard = peers.shard
    own = shard and (len(shard.y), _moments(shard))
    sizes, shards = zip(*filter(None, peers.gather("comparing targets", own)), strict=True)
    weights = np.array(sizes) / sum(sizes)
    limit = _SKEWED + _CHANCE * len(sizes) / sum(sizes)
    for name in set().union(*shards):
        means, variances = np.array([shard.get(name, (0, 0)) for shard in shards]).T
        between = weights @ (means - weights @ means) ** 2
        if between > limit * (between + weights @ variances) and np.ptp(means) > 0:
            return True
    return False
