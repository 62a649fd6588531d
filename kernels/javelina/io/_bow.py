"""The UCI bag-of-words format."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import Bunch

from javelina._core.public import public
from javelina._ext import number_rows
from javelina.io._matrix import MAX_ENTRIES, check_count, check_limit, read_counts
from javelina.io._names import read_names
from javelina.io._source import Arrays, FilePath, Source

# An empty document takes memory but no line, so the body cannot vouch for it.
MAX_EMPTY_DOCUMENTS = 1 << 24


@public("javelina.io")
def load_bow(
    path: FilePath,
    vocabulary: FilePath | None = None,
    *,
    encoding: str = "utf-8-sig",
    n_jobs: int | None = None,
) -> Bunch:
    """Load a corpus in the UCI bag-of-words format.

    Three lines give the numbers of documents, words and entries. Each later line is
    `document word count`, with documents and words numbered from one.

    Parameters
    ----------
    path : str or path-like
        The `docword` file.
    vocabulary : str or path-like, default=None
        The `vocab` file, with one word a line.
    encoding : str, default="utf-8-sig"
    n_jobs : int, default=None

    Returns
    -------
    Bunch
        X : float64 `csr_array` of counts, documents × words.
        feature_names : list of str, or None without a vocabulary.
    """
    with Source(path, encoding) as source:
        n_documents, n_words, n_entries = read_bow_header(source)
        tokeniser = partial(number_rows.bow, n_documents=n_documents, n_columns=n_words)
        entries = source.tokenise(tokeniser, n_jobs)
    check_count(source, n_entries, len(entries["values"]), "entries")
    X = csr_array(
        (entries["values"], (entries["documents"], entries["columns"])), (n_documents, n_words)
    )
    X.sum_duplicates()
    if X.nnz < n_entries:
        raise repeat_error(source, entries, n_words)
    X.eliminate_zeros()
    words = None if vocabulary is None else read_names(vocabulary, encoding, n_words, "words")
    return Bunch(X=X, feature_names=words)


def read_bow_header(source: Source) -> tuple[int, int, int]:
    (n_documents,) = read_counts(source, "the number of documents alone", (1,))
    check_limit(source, n_documents, "documents")
    (n_words,) = read_counts(source, "the number of words alone", (1,))
    check_limit(source, n_words, "words")
    (n_entries,) = read_counts(source, "the number of entries alone", (1,))
    check_limit(source, n_entries, "entries", MAX_ENTRIES)
    check_limit(source, n_documents - n_entries, "empty documents", MAX_EMPTY_DOCUMENTS)
    return n_documents, n_words, n_entries


def repeat_error(source: Source, entries: Arrays, n_words: int) -> ValueError:
    documents, words = entries["documents"], entries["columns"]
    is_repeat = np.ones(len(words), bool)
    is_repeat[np.unique(documents.astype(np.int64) * n_words + words, return_index=True)[1]] = False
    entry = np.argmax(is_repeat)
    cause = f"document {documents[entry] + 1} gives word {words[entry] + 1} twice"
    return source.error(int(entries["lines"][entry]), cause)
