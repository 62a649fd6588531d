"""Tempered EM over shards of documents.

It maximises L = Σ n(d, w) log P(d, w), with P(d, w) = Σ P(z) P(d|z) P(w|z). Numbers are those of
Hong et al., "Parallelization and Characterization of Probabilistic Latent Semantic Analysis":
L is their equation 2, the E-step is 7 and the M-step 4 to 6. Hofmann's schedule, in section 2, is

1. Run EM at β = 1 until the held-out likelihood falls.
2. Set β = ηβ.
3. Go on at this β while the held-out likelihood improves.
4. Stop if a lower β brings nothing; otherwise go to 2.

Here step 2 first returns to the best model, and a run ends with a few steps on all tokens. With
nothing held out, β is fixed and the training objective decides when to stop.

A random start is close to the one-topic model, a saddle point that EM leaves slowly. Small gains
there do not mean convergence, and a lower β would only draw the topics back together.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from javelina._data.rows import Array
from javelina.runtime.parallel.shards import Shard, Shards, first
from javelina.runtime.parallel.team import Team
from javelina.topics._em.blocks import FLOOR, block_counts
from javelina.topics._em.counts import counts_of, margins, require_tokens, split_tokens
from javelina.topics._em.factors import conditional, smooth_docs, smooth_words
from javelina.topics._solvers.shard import ShardState, margin_likelihood
from javelina.topics._solvers.state import Corpus, Layout, Result, Run, SolverState, Topics

_LOWEST_TRY = 0.65  # β falls to this part of the best one, since a sparse corpus overfits for long.
_WARM_UP = 10  # `tol` applies to the training objective after so many steps.
_PLATEAU_STEPS = 50  # Each β gets so many while the model is no better than one topic.
_CLEAR_CHANGE = 0.005  # This change of the log-likelihood a token exceeds the plateau's noise.
_STANDSTILL = 2e-6  # Rounding in float32 can change the objective by this much.
_CLOSING_STEPS = 5


@dataclass(frozen=True)
class Schedule:
    beta: float
    beta_decay: float | None  # This is the paper's η. None keeps β fixed.
    validation_fraction: float
    max_iter: int
    tol: float
    n_init: int
    seed: int
    doc_prior: float = 0.0  # These pseudo-counts are added for each document or word and topic.
    word_prior: float = 0.0


def solve(
    shards: Shards,
    layout: Layout,
    schedule: Schedule,
    start: Topics | None,
    count_step: Callable[[], object],
) -> tuple[Result, Array, float]:
    """The best of the runs, its P(d|z) for the documents of this process, and all the tokens."""
    state = shards.resume(SolverState())
    corpus = state.corpus = state.corpus or _count_tokens(shards, layout, schedule)
    while state.best is None or state.finished_runs < schedule.n_init:
        run = state.run or _start_run(shards, corpus, schedule, start, state.finished_runs)
        state.run = run
        while run.steps_left:
            _iterate(shards, corpus, schedule, run)
            shards.checkpoint(state)
            count_step()
        state.best = _end_run(shards, corpus, schedule, run, state.best)
        state.finished_runs += 1
        state.run = None
        del run  # The next run needs the room.
    own = shards.own()
    no_docs = np.empty((0, layout.n_topics), np.float32)
    return state.best, own.state.doc_given_topic if own else no_docs, corpus.n_tokens


def _iterate(shards: Shards, corpus: Corpus, schedule: Schedule, run: Run) -> None:
    """One EM step, and the schedule's decision after it."""
    objective = _em_step(shards, corpus, schedule, run)
    held_out = _held_out_likelihood(shards, corpus, run) if run.is_holding_out else math.nan
    run.history.append((run.beta, objective, held_out))
    run.steps_left -= 1
    if run.is_holding_out:
        closing_steps = min(_CLOSING_STEPS, schedule.max_iter // 2)
        if not (_improves(schedule, run, held_out) or _lower_beta(shards, schedule, run)):
            _close(shards, corpus, run, closing_steps)
            run.beta = _final_beta(schedule, run)
        elif run.steps_left <= closing_steps:
            _close(shards, corpus, run, closing_steps)
    elif run.best_prior is None:
        gain = objective - run.score
        run.score = objective
        if len(run.history) > _WARM_UP and abs(gain) < schedule.tol:
            run.steps_left = 0


def _add_each(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(left, right, strict=True))


def _count_tokens(shards: Shards, layout: Layout, schedule: Schedule) -> Corpus:
    def set_up(shard: Shard, team: Team) -> Array:
        state = shard.state = ShardState.of(counts_of(shard.X), layout, team)
        return state.word_tokens

    word_tokens = shards.update(set_up)
    with np.errstate(over="ignore"):
        n_tokens = require_tokens(float(word_tokens.sum()))
    seed = shards.reduce(lambda shard, team: schedule.seed, first)

    def training_word_tokens(shard: Shard, team: Team) -> Array:
        counts, fraction = counts_of(shard.X), schedule.validation_fraction
        return margins(split_tokens(counts, fraction, seed, shard.first_row, team)[1], team)[1]

    holds_out = schedule.validation_fraction > 0 and schedule.max_iter > 1
    training = shards.reduce(training_word_tokens) if holds_out else word_tokens
    never_held_out = training == 0
    training = np.where(never_held_out, word_tokens, training)
    n_training_tokens = float(training.sum())
    word_likelihood = margin_likelihood(word_tokens - training, training, n_training_tokens)
    return Corpus(word_tokens, n_tokens, never_held_out, n_training_tokens, word_likelihood, seed)


def _start_run(
    shards: Shards, corpus: Corpus, schedule: Schedule, start: Topics | None, number: int
) -> Run:
    holds_out = corpus.n_training_tokens < corpus.n_tokens

    def begin(shard: Shard, team: Team) -> tuple[Array, Array]:
        state: ShardState = shard.state
        counts = counts_of(shard.X)
        if holds_out:
            state.hold_out(counts, shard.first_row, schedule.validation_fraction, corpus, team)
        else:
            state.use_all(counts, corpus.n_tokens, team)
        if start is None:
            seed = corpus.seed + (number << 32)
            words = state.start_at_random(shard.first_row, corpus, seed, team)
        else:
            words = state.start_from(counts, start, corpus.n_tokens, team)
        return words, words[:, : state.layout.n_topics].sum(axis=0, dtype=np.float64)

    words, prior = shards.update(begin, first)
    one_topic_score = math.nan
    if holds_out:
        of_docs = shards.reduce(lambda shard, team: shard.state.doc_likelihood)
        one_topic_score = _mean_held_out(of_docs + corpus.word_likelihood, corpus)
    return Run(words, prior, schedule.beta, schedule.max_iter, holds_out, one_topic_score)


def _em_step(shards: Shards, corpus: Corpus, schedule: Schedule, run: Run) -> float:
    """Equations 7 and 4 to 6, and then the priors. Returns the objective before the step."""
    # What goes to the shards must not close over the whole run.
    model = run.words, run.prior, run.beta
    save, n_tokens = run.at_best, corpus.n_tokens
    doc_mass, word_mass = (
        min(each / n_tokens, 1 / FLOOR) for each in (schedule.doc_prior, schedule.word_prior)
    )

    def step(shard: Shard, team: Team) -> tuple[Any, ...]:
        own = shard.state
        words, (prior, objective, _) = own.step(*model, save, team)
        if doc_mass:
            prior = smooth_docs(own.docs, own.doc_tokens / n_tokens, len(prior), doc_mass)
        return words, prior, objective

    run.words, run.prior, objective = shards.update(step, _add_each)
    if doc_mass or word_mass:
        run.words = np.require(run.words, requirements="W")
        smooth_words(run.words, run.prior, word_mass)
    return float(objective)


def _held_out_likelihood(shards: Shards, corpus: Corpus, run: Run) -> float:
    model = run.words, run.prior
    weighted = shards.reduce(lambda shard, team: shard.state.held_out_likelihood(*model, team))
    return _mean_held_out(weighted, corpus)


def _mean_held_out(weighted: float, corpus: Corpus) -> float:
    """In `weighted`, a held-out token weighs as much as a training token does."""
    n_held_out = corpus.n_tokens - corpus.n_training_tokens
    return float(weighted * (corpus.n_training_tokens / n_held_out))


def _improves(schedule: Schedule, run: Run, held_out: float) -> bool:
    """Steps 1 and 3: whether to stay at this β."""
    gain = held_out - run.score
    run.at_best = gain > 0
    if run.at_best:
        run.score = held_out
        run.best_prior = run.prior
        run.best_beta = run.beta
        run.fell_from_best = False
    elif run.best_beta == run.beta:
        run.fell_from_best = True
    return gain > schedule.tol or (gain > -_CLEAR_CHANGE and _may_leave_plateau(run))


def _may_leave_plateau(run: Run) -> bool:
    if run.score > run.one_topic_score + _CLEAR_CHANGE:
        return False
    objectives = [value for beta, value, _ in run.history[-_PLATEAU_STEPS:] if beta == run.beta]
    has_stopped = len(objectives) > 1 and abs(objectives[-1] - objectives[-2]) < _STANDSTILL
    return len(objectives) < _PLATEAU_STEPS and not has_stopped


def _return_to_best(shards: Shards, run: Run) -> None:
    """Undo the steps that overfitted."""
    assert run.best_prior is not None
    if not run.at_best:
        run.words = shards.update(lambda shard, team: shard.state.restore(), first)
    run.prior = run.best_prior
    run.at_best = True


def _lower_beta(shards: Shards, schedule: Schedule, run: Run) -> bool:
    """Steps 2 and 4. False if no lower β is left to try."""
    if schedule.beta_decay is None:
        return False
    tried = run.beta
    run.beta *= schedule.beta_decay
    _return_to_best(shards, run)
    return tried > _LOWEST_TRY * run.best_beta


def _final_beta(schedule: Schedule, run: Run) -> float:
    """The β to close and fold in at, once every lower one has failed.

    If the likelihood then fell at the best model's own β, that β smooths too much, and the model
    only passed through the optimum on its way from the β before. The right one lies between.
    """
    if schedule.beta_decay is None or not run.fell_from_best:
        return run.beta
    return min(schedule.beta, run.beta / math.sqrt(schedule.beta_decay))


def _close(shards: Shards, corpus: Corpus, run: Run, steps: int) -> None:
    """Give the best model the held-out tokens too."""
    _return_to_best(shards, run)
    n_tokens = corpus.n_tokens
    shards.update(
        lambda shard, team: shard.state.use_all(counts_of(shard.X), n_tokens, team), first
    )
    run.beta = run.best_beta
    run.is_holding_out = False
    run.at_best = False
    run.steps_left = steps


def _end_run(
    shards: Shards, corpus: Corpus, schedule: Schedule, run: Run, best: Result | None
) -> Result:
    prior = run.prior
    is_best = best is None or run.score > best.score

    def end(shard: Shard, team: Team) -> Array:
        shard.state.end_run(prior, is_best)
        return block_counts(shard.state.blocks)

    counts = shards.update(end, first)
    if best is not None and not is_best:
        return best
    topic_sums = run.words[:, : len(prior)].sum(axis=0, dtype=np.float64)
    is_known = (corpus.word_tokens > 0) | (schedule.word_prior > 0)
    components = conditional(run.words, topic_sums, is_known).T
    normalised = (prior / prior.sum()).astype(np.float32)
    return Result(components, normalised, run.beta, run.history, run.score, counts)
