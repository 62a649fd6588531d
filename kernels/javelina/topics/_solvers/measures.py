"""How good a topic model is: on unseen documents, and to a reader."""

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, Csr
from javelina.runtime.memory import require_memory, round_up
from javelina.runtime.parallel.team import Team
from javelina.topics._em.blocks import build_blocks
from javelina.topics._em.counts import require_tokens, split_tokens, with_values
from javelina.topics._em.factors import log_likelihood, padded, padded_width
from javelina.topics._em.fold_in import fold_in
from javelina.topics._solvers.state import Topics

_PAIRS_AT_ONCE = 64  # Each pair takes a bit for each document, so many words must go in parts.


class TooFewTokens(ValueError):
    pass


def completion_likelihood(counts: Csr, model: Topics, team: Team) -> float:
    """The mean log P(w|d) of half of each document's known tokens, given the other half."""
    known = model.components.max(axis=0) > 0
    counts = with_values(counts, counts.data * known[counts.indices])
    drawn, seen = split_tokens(counts, 0.5, 0, 0, team)
    if not drawn.data.any():
        raise TooFewTokens(
            "X has too few tokens of known words to split its documents into a half to fold in "
            "and a half to predict. Score more documents, or longer ones."
        )
    needed = 8 * sum(counts.shape) * padded_width(len(model.prior)) + 32 * len(seen.data)
    require_memory(needed, "Scoring these documents", "Pass fewer at a time.")
    mixtures = fold_in(seen, model.components, model.prior, model.beta, team, model.doc_prior)
    unseen = build_blocks(drawn, require_tokens(float(drawn.data.sum())), None, team)
    factors = padded(mixtures), padded(model.components.T)
    return log_likelihood(unseen, *factors, np.ones(len(model.prior)), team)


def npmi(counts: Csr, top_words: Array) -> Array:
    """Each topic's mean NPMI over the pairs of its words, by the documents that hold them."""
    first, second = np.triu_indices(top_words.shape[1], 1)
    needed = 32 * len(counts.data) + (2 * top_words.shape[1] + _PAIRS_AT_ONCE) * counts.shape[0]
    require_memory(needed, "Counting pairs of words", "Pass a sample of X.")
    by_word = sp.csr_array(counts[:3], shape=counts.shape).tocsc()
    parts = [slice(at, at + _PAIRS_AT_ONCE) for at in range(0, len(first), _PAIRS_AT_ONCE)]
    means = np.empty(len(top_words))
    for topic, words in enumerate(top_words):
        present = np.zeros((len(words), round_up(counts.shape[0], 64)), bool)
        for own, word in zip(present, words, strict=True):
            own[by_word.indices[by_word.indptr[word] : by_word.indptr[word + 1]]] = True
        bits = np.packbits(present, axis=1).view(np.uint64)
        both = (np.bitwise_count(bits[first[at]] & bits[second[at]]).sum(axis=1) for at in parts)
        alone = np.bitwise_count(bits).sum(axis=1) / counts.shape[0]
        joint = np.concatenate(list(both)) / counts.shape[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = np.log(alone[first] * alone[second]) / np.log(joint) - 1
        means[topic] = np.where(joint == 0, -1, np.where(joint == 1, 1, pairs)).mean()
    return means


def distinctness(components: Array) -> float:
    """The mean Hellinger distance from a topic to the nearest other one."""
    roots = np.sqrt(components, dtype=np.float64)
    overlaps = roots @ roots.T
    np.fill_diagonal(overlaps, 0)
    return float(np.sqrt(np.maximum(1 - overlaps.max(axis=1), 0)).mean())


def relevance_of_words(model: Topics, weight: float) -> Array:
    """P(w|z) / P(w)^(1 − weight), which ranks as Sievert and Shirley's relevance does."""
    if weight == 1:
        return model.components
    usual = np.einsum("z,zw->w", model.prior, model.components, dtype=np.float64)
    return np.asarray(model.components / np.where(usual > 0, usual, 1) ** (1 - weight))


def top_columns(components: Array, count: int) -> Array:
    """Each topic's `count` likeliest words, in order; ties go to the first column."""
    columns = np.empty((len(components), count), np.intp)
    for topic, row in enumerate(components):
        candidates = np.flatnonzero(row >= np.partition(row, -count)[-count])
        columns[topic] = candidates[np.argsort(-row[candidates], kind="stable")[:count]]
    return columns
