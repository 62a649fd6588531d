"""CLUTO's sparse and dense matrix files."""

import warnings
from functools import partial
from pathlib import Path

from sklearn.utils import Bunch

from javelina._core.public import public
from javelina._ext import number_rows
from javelina.io import _matrix
from javelina.io._names import read_names
from javelina.io._source import FilePath, Source, without_compression_suffix


@public("javelina.io")
def load_cluto(
    path: FilePath,
    vocabulary: FilePath | None = None,
    *,
    encoding: str = "utf-8-sig",
    n_jobs: int | None = None,
) -> Bunch:
    """Load a matrix in CLUTO's sparse or dense format.

    As CLUTO does, this also reads `<path>.clabel` and `<path>.rclass` where they exist (`path`
    without its compression suffix). One that does not fit the matrix is left out with a warning.

    Parameters
    ----------
    path : str or path-like
    vocabulary : str or path-like, default=None
        A file with one column name a line, in place of `<path>.clabel`.
    encoding : str, default="utf-8-sig"
    n_jobs : int, default=None

    Returns
    -------
    Bunch
        X : float64 `csr_array`, or ndarray for a dense file, of the header's shape.
        feature_names : list of str, or None without a vocabulary.
        row_classes : list of str, or None without a `.rclass` file.
    """
    with Source(path, encoding) as source:
        n_rows, n_columns, n_entries = read_cluto_header(source)
        if n_entries is not None:
            rows = source.tokenise(partial(number_rows.cluto_sparse, n_columns=n_columns), n_jobs)
            # An empty last row may lack its newline. The nonzeros show that no other was lost.
            places = _matrix.place_rows(source, rows, n_rows, spare=1)
            _matrix.check_count(source, n_entries, len(rows["values"]), "nonzeros")
            X = _matrix.sparse_matrix(rows, (n_rows, n_columns), places)
            _matrix.refuse_repeats(source, X, rows, "column", base=1)
            X.eliminate_zeros()
        else:
            rows = source.tokenise(partial(number_rows.cluto_dense, n_columns=n_columns), n_jobs)
            _matrix.check_count(source, n_rows, len(rows["lines"]), "rows")
            X = rows["values"].reshape(n_rows, n_columns)
    if vocabulary is None:
        words = _names_beside(path, ".clabel", encoding, n_columns, "columns")
    else:
        words = read_names(vocabulary, encoding, n_columns, "columns")
    classes = _names_beside(path, ".rclass", encoding, n_rows, "rows")
    return Bunch(X=X, feature_names=words, row_classes=classes)


def read_cluto_header(source: Source) -> tuple[int, int, int | None]:
    """The rows, the columns and, if the matrix is sparse, the nonzeros."""
    wanted = "a header of rows, columns and (if sparse) nonzeros"
    n_rows, n_columns, *n_entries = _matrix.read_counts(source, wanted, (2, 3))
    _matrix.check_limit(source, n_rows, "rows")
    _matrix.check_limit(source, n_columns, "columns")
    _matrix.check_limit(source, sum(n_entries), "nonzeros", _matrix.MAX_ENTRIES)
    return n_rows, n_columns, n_entries[0] if n_entries else None


def _names_beside(
    matrix: FilePath, suffix: str, encoding: str, count: int, what: str
) -> list[str] | None:
    path = Path(f"{without_compression_suffix(matrix)}{suffix}")
    if not path.is_file():
        return None
    try:
        return read_names(path, encoding, count, what)
    except ValueError as fault:
        warnings.warn(f"{fault} The matrix is loaded without this file.", stacklevel=3)
        return None
