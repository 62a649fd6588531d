"""What tempered EM is given, what it holds between steps, and what it returns.

All of it is the same on every rank. What stays with a shard's documents is in `shard`.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from javelina._data.rows import Array

HISTORY = ("beta", "train_objective", "held_out_log_likelihood")  # Each step records these.


@dataclass(frozen=True)
class Layout:
    """The shape of the factors, and how the counts are cut into blocks and scheduled."""

    n_topics: int
    n_blocks: int | str
    partition: str
    scheduler: str


class Topics(NamedTuple):
    components: Array  # P(w|z)
    prior: Array  # P(z)
    beta: float
    doc_given_topic: Array  # P(d|z), of this process's documents
    doc_prior: float = 0.0  # α


@dataclass
class Corpus:
    """The token counts of all shards together."""

    word_tokens: Array
    n_tokens: float  # This is the paper's R.
    never_held_out: Array  # These words would otherwise have no training token.
    n_training_tokens: float  # It equals `n_tokens` if nothing is held out.
    word_likelihood: float  # This is the words' part of the one-topic model's held-out likelihood.
    seed: int  # It is the first shard's, so that all ranks and a resumed fit agree on it.


@dataclass
class Run:
    """EM from one start."""

    words: Array  # P(w, z), padded
    prior: Array  # P(z)
    beta: float
    steps_left: int
    is_holding_out: bool
    one_topic_score: float
    history: list[tuple[float, float, float]] = field(default_factory=list)
    score: float = -math.inf  # It is the best held-out likelihood, or else the last objective.
    best_prior: Array | None = None  # The shards keep the best model's factors.
    best_beta: float = math.nan
    at_best: bool = False
    fell_from_best: bool = False  # The step after the best one had the same β, and lost.


@dataclass
class Result:
    """A finished run."""

    components: Array
    prior: Array
    beta: float
    history: list[tuple[float, float, float]]
    score: float
    block_counts: Array


@dataclass
class SolverState:
    corpus: Corpus | None = None
    finished_runs: int = 0
    run: Run | None = None
    best: Result | None = None
