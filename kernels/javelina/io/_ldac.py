"""The corpus format of LDA-C."""

import numpy as np
from sklearn.utils import Bunch

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina._ext import number_rows
from javelina.io._matrix import MAX_SIDE, sparse_matrix
from javelina.io._names import read_names
from javelina.io._ranges import Part
from javelina.io._source import Arrays, FilePath, Source


@public("javelina.io")
def load_ldac(
    path: FilePath,
    vocabulary: FilePath | None = None,
    *,
    encoding: str = "utf-8-sig",
    n_jobs: int | None = None,
    n_words: int | None = None,
    part: Part | None = None,
) -> Bunch:
    """Load a corpus in the LDA-C format.

    Each line is a document: its number of pairs, then `word:count` pairs with words numbered from
    zero. An empty document is the line `0`. A word that a document repeats has its counts added.

    Parameters
    ----------
    path : str or path-like
    vocabulary : str or path-like, default=None
        A file with one word a line. The format has no header, so this also sets the number of
        columns. Without it or `n_words`, the last column is the highest word in use.
    encoding : str, default="utf-8-sig"
    n_jobs : int, default=None
    n_words : int, default=None
        The number of columns.
    part : (int, int), default=None
        `(index, count)` reads only that part of the rows, as `open_part` divides them.
        It needs `vocabulary` or `n_words`, so that all parts have the same width.

    Returns
    -------
    Bunch
        X : float64 `csr_array` of counts, documents × words.
        feature_names : list of str, or None without a vocabulary.
    """
    if n_words is not None:
        n_words = check_integer(n_words, "n_words", 1, MAX_SIDE)
    elif part is not None and vocabulary is None:
        raise ValueError("A part does not show the corpus's width. Pass vocabulary or n_words.")
    with Source(path, encoding, part) as source:
        source.skip_to_part()
        rows = source.tokenise(number_rows.ldac, n_jobs)
    if len(rows["lines"]) == 0 and part is None:
        raise source.error(source.n_lines, "the file holds no document")
    may_be_longer = n_words is None
    if n_words is None:
        n_words = int(rows["columns"].max(initial=-1)) + 1
    else:
        refuse_words_beyond(source, rows, n_words)
    words = None
    if vocabulary is not None:
        words = read_names(vocabulary, encoding, n_words, "words", may_be_longer=may_be_longer)
        n_words = len(words)
    X = sparse_matrix(rows, (len(rows["lines"]), n_words))
    X.sum_duplicates()
    X.eliminate_zeros()
    return Bunch(X=X, feature_names=words)


def refuse_words_beyond(source: Source, rows: Arrays, n_words: int) -> None:
    if (beyond := np.flatnonzero(rows["columns"] >= n_words)).size:
        row = np.searchsorted(np.cumsum(rows["lengths"]), beyond[0], "right")
        cause = f"word {rows['columns'][beyond[0]]} is beyond n_words={n_words}"
        raise source.error(int(rows["lines"][row]), cause)
