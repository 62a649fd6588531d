"""A count matrix cut into a grid of blocks, as in section 4 of Hong et al.

A block is a list of quads: four entries of one document. A document's last quad in a block is
filled up with its last word at weight zero. So the loop over a block has no branch that depends
on the data, and four entries share a horizontal sum, a division and the document's row.
"""

import math
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Csr, read_only, span
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team, shard_ranges, stop_if_cancelled
from javelina.runtime.simd.machine import read, write

# Factors and weights lie between this and 1, so a product of two is never a slow denormal.
FLOOR = 1e-18
QUAD = 4
MOST_BANDS = 1024
_BAND_BYTES = 1536 << 10  # A word band's factors and sums should stay in the cache.
_OWN_COST = 10  # Tempering and maximising a word, however rare, costs as much as so many entries.
_USUAL_BANDS = 32  # These keep sixteen threads busy, and each further band slows a single one.
_FEWEST_BANDS = 4  # These are enough for two threads, however short the documents are.
_MOST_AUTO_BANDS = 64
_SHORTEST_RUN = 6  # With fewer entries of a document in a block, much of each quad is padding.
_SMALLEST_BLOCK = 40_000  # Fewer entries × topics do not repay a call of the scheduler.


class Blocks(NamedTuple):
    row_edges: Array
    col_edges: Array
    starts: Array  # Blocks begin at these quads, row by row. The last is the number of quads.
    docs: Array  # A quad has one document.
    words: Array  # A quad has four words.
    weights: Array  # Each word of a quad has n(d, w) over the tokens of the whole corpus.


def _auto_bands(counts: Csr, width: int) -> int:
    n_docs, n_words = counts.shape
    entries = len(counts.data)
    for_cache = max(_USUAL_BANDS, n_words * width * 8 // _BAND_BYTES)
    for_runs = max(_FEWEST_BANDS, entries // (n_docs * _SHORTEST_RUN))
    for_overhead = math.isqrt(entries * width // _SMALLEST_BLOCK)
    return max(1, min(for_cache, for_runs, for_overhead, _MOST_AUTO_BANDS, n_docs, n_words))


@kernel
def fair_edges_kernel(indptr: Array, edges: Array) -> None:
    """Cut rows into `len(edges) - 1` bands of nearly equal numbers of entries.

    `indptr` is a CSR matrix's: not empty, from 0, never decreasing. `edges` (output) has at
    least two integers. Nothing is checked. It can be called from `njit(nogil=True)` code.
    """
    n_bands = len(edges) - 1
    row = 0
    for band in range(n_bands):
        target = indptr[-1] * (band / n_bands)
        while row < len(indptr) - 1 and indptr[row] / 2 + indptr[row + 1] / 2 < target:
            row += 1
        edges[band] = row
    edges[n_bands] = len(indptr) - 1


def fair_edges(counts: Csr, by_word: Array, n_bands: int, own_cost: int = 0) -> tuple[Array, Array]:
    """FairDividing: row and column bands with nearly equal numbers of entries.

    `by_word` has each column's entries. A row or a column itself counts as `own_cost` entries.
    """
    edges = np.empty(n_bands + 1, np.int64), np.empty(n_bands + 1, np.int64)
    for entries, own in zip((np.diff(counts.indptr), by_word), edges, strict=True):
        fair_edges_kernel(read_only(np.append(0, entries + own_cost).cumsum(dtype=np.int64)), own)
    return edges


def even_edges(counts: Csr, n_bands: int) -> tuple[Array, Array]:
    steps = np.arange(n_bands + 1, dtype=np.int64)
    return steps * counts.shape[0] // n_bands, steps * counts.shape[1] // n_bands


def grid_edges(
    counts: Csr, by_word: Array, width: int, n_blocks: int | str, partition: str
) -> tuple[Array, Array]:
    """A given number of bands is divided as in the paper, and the automatic one by its time."""
    n_bands = _auto_bands(counts, width) if isinstance(n_blocks, str) else n_blocks
    if partition == "even":
        return even_edges(counts, n_bands)
    return fair_edges(counts, by_word, n_bands, _OWN_COST * (n_blocks == "auto"))


@kernel
def _lay_out(
    counts: Csr, n_tokens: float, blocks: Blocks, cursors: Array, first: int, last: int
) -> None:
    """Advance a row band's `cursors` by its quads, and write those if `blocks` has room."""
    docs, words, weights = blocks.docs, blocks.words, blocks.weights
    writing = len(docs) > 0
    for doc in range(first, last):
        position, stop = span(counts, doc)
        for band in range(len(cursors)):
            edge = read(blocks.col_edges, band + 1)
            slot = read(cursors, band) * QUAD
            word = 0
            while position < stop and read(counts.indices, position) < edge:
                count = read(counts.data, position)
                if count > 0 and writing:
                    word = read(counts.indices, position)
                    write(docs, slot >> 2, doc)
                    write(words, slot, word)
                    write(weights, slot, max(count / n_tokens, FLOOR))
                slot += count > 0
                position += 1
            while slot & 3 and writing:
                write(words, slot, word)
                slot += 1
            write(cursors, band, (slot + 3) >> 2)


def build_blocks(
    counts: Csr, n_tokens: float, edges: tuple[Array, Array] | None, team: Team
) -> Blocks:
    """The nonzero entries of `counts / n_tokens`. Without `edges` they serve only a likelihood."""
    edges = edges or (even_edges(counts, _USUAL_BANDS)[0], even_edges(counts, 1)[1])
    row_edges, n_bands = edges[0], len(edges[0]) - 1

    def lay_out(starts: Array, n_quads: int, cursors: Array) -> Blocks:
        shape = (n_quads, QUAD)
        quads = np.empty(n_quads, np.int32), np.empty(shape, np.int32), np.zeros(shape, np.float32)
        blocks = Blocks(*edges, starts, *quads)

        def fill(first: int, last: int) -> None:
            for band in range(first, last):
                own = cursors[band].copy()  # Neighbouring bands would share cache lines.
                top, bottom = int(row_edges[band]), int(row_edges[band + 1])
                for start, stop in shard_ranges(bottom - top, len(counts.data) / n_bands):
                    stop_if_cancelled()
                    _lay_out(counts, n_tokens, blocks, own, top + start, top + stop)
                cursors[band] = own

        team.map_rows(fill, n_bands, 4 * len(counts.data))
        return blocks

    sizes = np.zeros((n_bands, len(edges[1]) - 1), np.int64)
    starts = np.zeros(sizes.size + 1, np.int64)
    lay_out(starts, 0, sizes)
    np.cumsum(sizes, out=starts[1:])
    return lay_out(starts, starts[-1], starts[:-1].reshape(sizes.shape).copy())


def block_counts(blocks: Blocks) -> Array:
    """The nonzero entries of each block, row bands × column bands."""
    n_bands = len(blocks.row_edges) - 1
    counts = [np.count_nonzero(part) for part in np.split(blocks.weights, blocks.starts[1:-1])]
    return np.array(counts, np.int64).reshape(n_bands, n_bands)
