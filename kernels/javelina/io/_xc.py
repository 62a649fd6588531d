"""The format of the Extreme Classification Repository."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from javelina._core.public import public
from javelina._ext import number_rows
from javelina.io._matrix import check_limit, place_rows, read_counts, refuse_repeats, sparse_matrix
from javelina.io._ranges import Part
from javelina.io._source import Arrays, FilePath, Source, Tokeniser


@public("javelina.io")
def load_xc(
    path: FilePath,
    *,
    encoding: str = "utf-8-sig",
    n_jobs: int | None = None,
    part: Part | None = None,
) -> Bunch:
    """Load a multi-label data set in the format of the Extreme Classification Repository.

    A header gives the numbers of rows, features and labels. Each later line is
    `label,label feature:value feature:value`, numbered from zero; either part may be empty.
    Each file of the two-file form has only rows and columns in its header, and is read as `X`.

    Parameters
    ----------
    path : str or path-like
    encoding : str, default="utf-8-sig"
    n_jobs : int, default=None
    part : (int, int), default=None
        `(index, count)` reads only that part of the rows, as `open_part` divides them.

    Returns
    -------
    Bunch
        X : float64 `csr_array`, rows × features.
        Y : int32 `csr_array` of ones, rows × labels; None for a file of the two-file form.
    """
    with Source(path, encoding, part) as source:
        wanted = (
            "a header of rows, features and labels (sklearn.datasets.load_svmlight_file(…, "
            "multilabel=True) reads a LIBSVM file, which has none)"
        )
        n_rows, n_features, *declared_labels = read_counts(source, wanted, (2, 3))
        n_labels = sum(declared_labels)
        check_limit(source, n_rows, "rows")
        check_limit(source, n_features, "features")
        check_limit(source, n_labels, "labels")
        tokeniser = partial(number_rows.xc, n_columns=n_features, n_labels=n_labels)
        source.skip_to_part()
        rows = source.tokenise(tokeniser, n_jobs)
    if part is None:
        places = place_rows(source, rows, n_rows)
    else:
        places, n_rows = _place_part(source, rows, n_rows, encoding, tokeniser)
    X = sparse_matrix(rows, (n_rows, n_features), places)
    refuse_repeats(source, X, rows, "feature", base=0)
    X.eliminate_zeros()
    if not declared_labels:
        return Bunch(X=X, Y=None)
    Y = sparse_matrix(rows, (n_rows, n_labels), places, "label_")
    Y.sum_duplicates()
    Y.data = np.ones(Y.nnz, np.int32)  # A label that a row names twice is still one label.
    return Bunch(X=X, Y=Y)


def _place_part(
    source: Source, rows: Arrays, n_declared: int, encoding: str, tokeniser: Tokeniser
) -> tuple[NDArray[np.int64], int]:
    """`place_rows` for a part, and its number of rows."""
    lines, comments = rows["lines"], rows["comments"]
    n_lines = source.n_lines - source.line - len(comments)
    if n_lines == len(lines):
        return np.arange(n_lines), n_lines
    # Only the whole file can tell whether the header's count needs its blank lines.
    with Source(source.path, encoding) as whole:
        next(whole.header_lines(b"%#"))
        blocks = (tokeniser(*block, whole.error) for block in whole.blocks())
        kinds = zip(*((each["lines"], each["comments"]) for each in blocks), strict=True)
        layout = dict(zip(("lines", "comments"), map(np.concatenate, kinds), strict=True))
    place_rows(whole, layout, n_declared)
    if len(layout["lines"]) == n_declared:
        return np.arange(len(lines)), len(lines)
    skipped = source.skipped_lines()
    first_row = skipped - int(np.searchsorted(layout["comments"], source.line + 1 + skipped))
    places = lines - (source.line + 1) - np.searchsorted(comments, lines)
    return places, max(0, min(n_lines, n_declared - first_row))
