"""An EM step outside a fit: from given probabilities, or under the clock."""

import time
from typing import Any

import numpy as np

from javelina._data.rows import Array, Csr
from javelina.runtime.parallel.team import Team
from javelina.topics._em.blocks import FLOOR, block_counts
from javelina.topics._em.counts import require_tokens
from javelina.topics._em.factors import conditional, padded
from javelina.topics._solvers.shard import ShardState
from javelina.topics._solvers.state import Layout, Topics

_PROFILED_STEPS = 5


def next_model(counts: Csr, model: Topics, team: Team) -> Topics:
    """One step of tempered EM, on new arrays."""
    n_topics = len(model.prior)
    state = ShardState.of(counts, Layout(n_topics, "auto", "fair", "two_forward"), team)
    state.use_all(counts, require_tokens(float(counts.data.sum())), team)
    prior = np.maximum(model.prior, FLOOR)
    docs = state.docs = padded(model.doc_given_topic * prior)
    words, step = state.step(padded(model.components.T * prior), prior, model.beta, False, team)

    def given_topic(joint: Array, tokens: Array) -> Array:
        return conditional(joint, joint[:, :n_topics].sum(0, np.float64), tokens > 0)

    components = given_topic(words, state.word_tokens).T
    prior = (step.prior / step.prior.sum()).astype(np.float32)
    return Topics(components, prior, model.beta, given_topic(docs, state.doc_tokens))


def profile_step(counts: Csr, layout: Layout, model: Topics, team: Team) -> dict[str, Any]:
    """Where the time of the fastest of a few steps went."""
    state = ShardState.of(counts, layout, team)
    n_tokens = require_tokens(float(state.word_tokens.sum()))
    state.use_all(counts, n_tokens, team)
    assert state.blocks is not None
    words = state.start_from(counts, model, n_tokens, team)
    prior = model.prior.astype(np.float64)
    timed = []
    for _ in range(_PROFILED_STEPS):
        began = time.perf_counter()
        words, step = state.step(words, prior, model.beta, False, team)
        timed.append((time.perf_counter() - began, step.scheduler))
        prior = step.prior
    seconds, scheduler = min(timed, key=lambda pair: pair[0])
    entries = block_counts(state.blocks)
    block_seconds = np.reshape(scheduler.block_seconds(), entries.shape)
    overhead = scheduler.overhead_seconds()
    busy = float(block_seconds.sum()) + overhead
    return {
        "n_threads": scheduler.n_workers,
        "seconds": seconds,
        "block_counts": entries,
        "block_seconds": block_seconds,
        "overhead_seconds": overhead,
        "idle_seconds": max(0.0, scheduler.n_workers * scheduler.seconds() - busy),
    }
