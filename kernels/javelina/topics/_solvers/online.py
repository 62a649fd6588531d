"""Online EM, after Cappé and Moulines, "On-line Expectation-Maximization Algorithm for Latent Data
Models", with a step for each word.

The model stands for a table of tokens, n(w, z). A word's row always adds up to the tokens of it
that were seen, so no word or subject is forgotten, whatever the batches' order. Only the row's
division among the topics moves towards the batch's. The step is the batch's part of that word's
tokens, times a constant, so that late tokens weigh more than those that met poor topics.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array, Csr, read_only
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write
from javelina.topics._em.blocks import build_blocks, even_edges
from javelina.topics._em.counts import margins, require_tokens
from javelina.topics._em.factors import padded
from javelina.topics._em.fold_in import fold_in
from javelina.topics._em.primitives import FLOOR
from javelina.topics._em.step import em_step, new_side
from javelina.topics._solvers.state import Model

# These were chosen on la12, kos, Debian's descriptions and planted topics.
_LENGTHS, _BETAS = (5, 40), (0.6, 0.9)  # A length counts distinct words, so it ignores scale.
_NETWORK_BETA = 0.1  # A network of words has longer rows, and needs less tempering.
_LIKENESSES, _PARTING_BETAS = (0.3, 0.7), (0.6, 0.8)
_RECENCY = 6.0  # A token's weight grows with its number to this power, less one.
_MAX_STEP = 0.5
_BACKGROUND = 0.04  # Every topic gets this much of the corpus, so no word is tied to its first one.
_YOUNG_BACKGROUND = 0.4  # It gets this much more for each batch token to an earlier one.
_MAX_ODDS = 10  # That ratio counts as at most this.
_NOISE_ROWS = 1021
_TOLERANCE = 0.02  # It ends a document's fold-in.
_LARGE_PART = 0.6  # A batch with more of all tokens has too little to lean on for one step.
_LARGE_STEPS = 60  # Such a batch gets this many steps of batch EM.
_PRIOR_PART = 0.25  # Pseudo-counts beyond this part of the tokens would make young topics alike.
_DEVIATIONS = 2.0  # Chance moves a word's share of a batch by this many standard deviations.
_NEW_SUBJECT = 0.02  # This part of a batch's tokens, if no topic explains it, may claim a topic.


class Stream(NamedTuple):
    model: Model
    n_tokens: float
    word_prior: float  # The pseudo-count that each entry of n(w, z) includes.


def _step(part: Any) -> Any:
    return np.maximum(part, np.minimum(_RECENCY * part, _MAX_STEP))


def stream_beta(documents: Csr, *, is_network: bool) -> float:
    """By the length of a token's document: a stream has no held-out tokens to choose it by."""
    lengths = np.log(np.maximum(np.diff(documents.indptr), 1))
    betas = np.interp(lengths, np.log(_LENGTHS), _BETAS) + is_network * _NETWORK_BETA
    return float(np.average(np.minimum(betas, _BETAS[-1]), weights=margins(documents)[0]))


@kernel
def _decay(topics: Array, factors: Array, added: Array, out: Array) -> None:
    """`out = topics * factors + added`, words × topics. Zeros stay, and nothing else underflows."""
    n_topics = len(factors)
    for origin in range(0, topics.size, n_topics):
        for z in range(n_topics):
            old = read(topics, origin + z)
            least = np.float32(FLOOR) if old > 0 else np.float32(0)
            write(out, origin + z, max(old * read(factors, z) + read(added, z), least))


def _own_words(counts: Csr) -> tuple[Csr, Array]:
    """The counts over only the words that occur, and those words."""
    numbers = np.zeros(counts.shape[1], np.int32)
    numbers[counts.indices] = 1
    words = np.flatnonzero(numbers)
    numbers[words] = np.arange(len(words))
    indices = read_only(numbers.take(counts.indices))
    return counts._replace(indices=indices, shape=(counts.shape[0], len(words))), words


@cache
def _noise(n_topics: int) -> Array:
    """Factors of mean one. Topics that have become alike could never part without them."""
    return np.random.default_rng(0).standard_exponential((_NOISE_ROWS, n_topics), np.float32)


def _surplus(counts: Csr, topics: Array, model: Model, team: Team) -> Array:
    """Each word's share of the batch beyond what the topics (words × topics) and chance explain."""
    by_doc, by_word = margins(counts)
    n_docs = np.bincount(counts.indices, minlength=len(by_word))
    least = by_word / by_doc.sum() * (1 - _DEVIATIONS / np.sqrt(n_docs))
    surplus: Array = np.maximum(least - np.einsum("wz,z->w", topics, model.prior), 0)
    if surplus.sum() < _NEW_SUBJECT:  # Most batches resemble the stream, and need no fold-in.
        return surplus
    mixtures = fold_in(counts, topics.T, model.prior, model.beta, team, model.doc_prior, _TOLERANCE)
    usage = np.einsum("d,dz->z", by_doc / by_doc.sum(), mixtures)
    return np.asarray(np.maximum(least - np.einsum("wz,z->w", topics, usage), 0))


def _with_free_topic(model: Model, gain: float) -> tuple[Model, int | None]:
    """Merge the pair of topics that loses least by Ward's criterion, if that is below `gain`."""
    roots, prior = np.sqrt(model.components), model.prior.copy()
    losses = (1 - np.einsum("aw,bw->ab", roots, roots)) / (1 / prior + 1 / prior[:, None])
    np.fill_diagonal(losses, np.inf)
    if losses.min() >= gain:
        return model, None
    pair = list(np.unravel_index(losses.argmin(), losses.shape))
    freed, kept = sorted(pair, key=prior.__getitem__)
    components = model.components.copy(order="F")
    components[kept] = np.average(components[pair], axis=0, weights=prior[pair])
    prior[kept], prior[freed] = prior[pair].sum(), FLOOR
    return model._replace(components=components, prior=prior), int(freed)


def _parting_beta(topics: Array, by_word: Array, beta: float) -> float:
    """A low β draws topics together, so it is raised while they are alike."""
    if beta >= _PARTING_BETAS[-1] or topics.shape[1] == 1:
        return beta
    # This is 1 for a word that one topic has, and the number of topics for one that all share.
    spread = np.einsum("wz->w", topics) ** 2 / np.maximum(
        np.einsum("wz,wz->w", topics, topics), FLOOR
    )
    likeness = (np.average(spread, weights=by_word) - 1) / (topics.shape[1] - 1)
    return max(beta, float(np.interp(likeness, _LIKENESSES, _PARTING_BETAS)))


def _expected_joint(counts: Csr, topics: Array, model: Model, n_steps: int, team: Team) -> Array:
    """The batch's P(w, z), from P(w|z) of its own words (words × topics).

    All topics are equally likely here, or one that fell behind early would never recover.
    """
    by_doc = margins(counts)[0]
    n_tokens, prior = float(by_doc.sum()), np.full_like(model.prior, 1 / len(model.prior))
    beta = model.beta
    mixtures = fold_in(counts, topics.T, prior, beta, team, model.doc_prior, _TOLERANCE)
    if n_steps > 1:  # EM is slow to revive a topic that a document has dropped.
        mixtures = (mixtures + prior) / 2
    docs = new_side(padded(mixtures * _column(by_doc / n_tokens)))
    words = new_side(padded(topics * prior[0]))
    blocks = build_blocks(counts, n_tokens, even_edges(counts, 1 if n_steps == 1 else 8), team)
    sums = prior.astype(np.float64)
    for _ in range(n_steps):
        sums = em_step(blocks, docs, words, sums, beta, False, team).prior
    return words.factors[:, : len(prior)]


def _moved_rows(rows: Array, joint: Array, added: Array, pseudo_count: float) -> Array:
    """Rows of n(w, z) with `added` more tokens each, a step nearer the proportions of `joint`."""
    earlier = np.einsum("wz->w", rows).astype(np.float64)
    total = earlier + added
    steps = _step(added / total)
    pseudo = np.minimum(pseudo_count * rows.shape[1], earlier)
    kept = (1 - steps) * total / np.maximum(earlier, FLOOR)
    gained = steps * (total - pseudo) / np.maximum(np.einsum("wz->w", joint), FLOOR)
    moved: Array = rows * _column(kept)
    moved += joint * _column(gained)
    if pseudo_count:
        moved += _column(steps * pseudo / rows.shape[1])
    return moved


def _column(values: Array) -> Array:
    return values.astype(np.float32)[:, None]


def online_step(
    stream: Stream, batch: Csr, beta: float | None, word_prior: float, team: Team
) -> Stream:
    """The stream after `batch`, in new arrays. Its β moves towards `beta`, if there is one."""
    model = stream.model._replace(prior=np.maximum(stream.model.prior, FLOOR))
    counts, words = _own_words(batch)
    by_word = margins(counts)[1]
    n_tokens = require_tokens(stream.n_tokens + float(by_word.sum()))
    part = float(by_word.sum()) / n_tokens
    if beta is not None:
        model = model._replace(beta=model.beta + float(_step(part)) * (beta - model.beta))

    # A new subject gets a topic of its own. Spread over all of them, it would stay there.
    own, freed = model.components.T.take(words, axis=0), None
    surplus = _surplus(counts, own, model, team)
    if surplus.sum() >= _NEW_SUBJECT and part <= _LARGE_PART:
        model, freed = _with_free_topic(model, part * float(surplus.sum()))
        own = model.components.T.take(words, axis=0)

    # From here on, tokens and pseudo-counts are fractions of all tokens.
    n_topics, n_words = model.components.shape
    allowed = max(stream.word_prior, _PRIOR_PART * n_tokens / (n_topics * n_words))
    word_prior = min(word_prior, allowed)
    had, has = (min(each / n_tokens, 1 / FLOOR) for each in (stream.word_prior, word_prior))
    sums = np.maximum((1 - part) * model.prior.astype(np.float64) + had * n_words, FLOOR)
    rows, added = own * sums.astype(np.float32), np.maximum(by_word / n_tokens, FLOOR)

    odds = part / max(1 - part, 1 / _MAX_ODDS)
    background = (_BACKGROUND + _YOUNG_BACKGROUND * odds) * (np.einsum("wz->w", rows) + added)
    own += _noise(n_topics).take((words + len(counts.data)) % _NOISE_ROWS, axis=0) * _column(
        background
    )
    if freed is not None:
        own[:, freed] = (by_word / by_word.sum() + surplus / surplus.sum()) / 2
    e_beta = model.beta if beta is None else _parting_beta(own, by_word, model.beta)
    n_steps = _LARGE_STEPS if part > _LARGE_PART else 1
    joint = _expected_joint(counts, own, model._replace(beta=e_beta), n_steps, team)
    moved = _moved_rows(rows, joint, added, had)

    change = np.einsum("wz->z", moved - rows, dtype=np.float64) + (has - had) * n_words
    new_sums = np.maximum(sums + change, FLOOR)
    factors, shift = ((each / new_sums).astype(np.float32) for each in (sums, has - had))
    topics = read_only(np.ascontiguousarray(model.components.T))
    new = np.empty_like(topics)
    _decay(topics, factors, shift, new)
    new[words] = np.maximum(moved / new_sums.astype(np.float32) + shift, FLOOR)
    prior = np.maximum(new_sums - has * n_words, FLOOR)
    model = model._replace(components=new.T, prior=(prior / prior.sum()).astype(np.float32))
    return Stream(model, n_tokens, word_prior)
