"""The corpus formats a batch of documents at a time, for files that are larger than memory."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina._ext import number_rows
from javelina.io._bow import read_bow_header, repeat_error
from javelina.io._cluto import read_cluto_header
from javelina.io._ldac import refuse_words_beyond
from javelina.io._matrix import MAX_SIDE, check_count
from javelina.io._source import Arrays, FilePath, Source, Tokeniser

_ENTRY_FIELDS = ("documents", "columns", "values", "lines")


def _tokenised(source: Source, tokeniser: Tokeniser) -> Iterator[Arrays]:
    return (tokeniser(*block, source.error) for block in source.blocks())


def _by_entry(rows: Arrays, documents: Any) -> Arrays:
    repeated = {"documents": documents, "lines": rows["lines"]}
    return rows | {name: each.repeat(rows["lengths"]) for name, each in repeated.items()}


class _Batches:
    """Takes entries in the order of their documents, and gives the batches that are complete."""

    def __init__(self, source: Source, size: int, n_words: int, *, adds_repeats: bool) -> None:
        self._size = check_integer(size, "batch_size", 1, MAX_SIDE)
        self._source, self._n_words, self._adds_repeats = source, n_words, adds_repeats
        self._waiting: list[Arrays] = []
        self._first = 0  # The next batch begins with this document.
        self._last = 0  # The latest entry is of this document.
        self.n_entries = 0

    def add(self, entries: Arrays) -> Iterator[Any]:
        documents = entries["documents"]
        if (falls := np.flatnonzero(np.diff(documents, prepend=self._last) < 0)).size:
            cause = "the documents are out of order. Sort the file, or load it whole"
            raise self._source.error(int(entries["lines"][falls[0]]), cause)
        self._waiting.append(entries)
        self.n_entries += len(documents)
        self._last = int(documents.max(initial=self._last))
        return self.until(self._last - self._last % self._size)

    def until(self, n_documents: int) -> Iterator[Any]:
        if self._first >= n_documents:
            return
        rest = {
            name: np.concatenate([part[name] for part in self._waiting]) for name in _ENTRY_FIELDS
        }
        while self._first < n_documents:
            first, self._first = self._first, min(self._first + self._size, n_documents)
            cut = np.searchsorted(rest["documents"], self._first)
            own = {name: each[:cut] for name, each in rest.items()}
            rest = {name: each[cut:] for name, each in rest.items()}
            places = own["documents"] - first, own["columns"]
            X = csr_array((own["values"], places), (self._first - first, self._n_words))
            X.sum_duplicates()
            if X.nnz < cut and not self._adds_repeats:
                raise repeat_error(self._source, own, self._n_words)
            X.eliminate_zeros()
            yield X
        self._waiting = [rest]


@public("javelina.io")
def iter_bow(path: FilePath, batch_size: int = 1000, *, encoding: str = "utf-8-sig") -> Any:
    """Yield the rows of `load_bow(path).X` in batches. The file must be sorted by document.

    Each is a float64 `csr_array` of `batch_size` documents, though the last may have fewer. A fault
    in the file raises `ValueError` when it is reached.
    """
    with Source(path, encoding) as source:
        n_documents, n_words, n_entries = read_bow_header(source)
        batches = _Batches(source, batch_size, n_words, adds_repeats=False)
        tokeniser = partial(number_rows.bow, n_documents=n_documents, n_columns=n_words)
        for entries in _tokenised(source, tokeniser):
            yield from batches.add(entries)
        check_count(source, n_entries, batches.n_entries, "entries")
        yield from batches.until(n_documents)


@public("javelina.io")
def iter_ldac(
    path: FilePath, batch_size: int = 1000, *, n_words: int, encoding: str = "utf-8-sig"
) -> Any:
    """As `iter_bow`, for `load_ldac`. The format has no header, so `n_words` gives the width."""
    n_words = check_integer(n_words, "n_words", 1, MAX_SIDE)
    with Source(path, encoding) as source:
        batches, n_documents = _Batches(source, batch_size, n_words, adds_repeats=True), 0
        for rows in _tokenised(source, number_rows.ldac):
            entries = _by_entry(rows, n_documents + np.arange(len(rows["lines"])))
            n_documents += len(rows["lines"])
            refuse_words_beyond(source, rows, n_words)
            yield from batches.add(entries)
        if not n_documents:
            raise source.error(source.n_lines, "the file holds no document")
        yield from batches.until(n_documents)


@public("javelina.io")
def iter_cluto(path: FilePath, batch_size: int = 1000, *, encoding: str = "utf-8-sig") -> Any:
    """As `iter_bow`, for `load_cluto`'s sparse format. A file with blank lines is read twice."""
    with Source(path, encoding) as source:
        n_rows, n_words, n_entries = read_cluto_header(source)
        if n_entries is None:
            raise source.error(source.line, "this is a dense matrix, which load_cluto reads")
        tokeniser = partial(number_rows.cluto_sparse, n_columns=n_words)

        @cache
        def has_empty_rows() -> bool:
            with Source(path, encoding) as again:
                read_cluto_header(again)
                return sum(len(rows["lines"]) for rows in _tokenised(again, tokeniser)) < n_rows

        batches = _Batches(source, batch_size, n_words, adds_repeats=False)
        n_full = n_comments = 0
        for rows in _tokenised(source, tokeniser):
            lines, comments = rows["lines"], rows["comments"]
            documents = n_full + np.arange(len(lines))
            places = lines - (source.line + 1) - n_comments - np.searchsorted(comments, lines)
            if (places != documents).any() and has_empty_rows():
                documents = places
            n_full, n_comments = n_full + len(lines), n_comments + len(comments)
            if (beyond := np.flatnonzero(documents >= n_rows)).size:
                cause = f"the header declares {n_rows:,} rows, but this is one more"
                raise source.error(int(lines[beyond[0]]), cause)
            yield from batches.add(_by_entry(rows, documents))
        if (n_lines := source.n_lines - source.line - n_comments) + 1 < n_rows:
            check_count(source, n_rows, n_lines, "rows")
        check_count(source, n_entries, batches.n_entries, "nonzeros")
        yield from batches.until(n_rows)
