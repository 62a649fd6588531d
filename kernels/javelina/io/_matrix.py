"""From tokenised rows to a sparse matrix, with a header's counts checked against the body."""

import re
from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from javelina.io._source import Arrays, Source

MAX_SIDE = 2**31 - 1  # Rows, columns and labels are numbered in 32 bits.
MAX_ENTRIES = 2**40


def read_counts(source: Source, wanted: str, how_many: Container[int]) -> list[int]:
    """The whole numbers on the next line of a header."""
    text = next(source.header_lines(b"%#"), None)
    if text is None:
        raise source.error(source.line, f"expected {wanted}, found the end of the file")
    words = re.split(b"[%#]", text, maxsplit=1)[0].split(maxsplit=3)
    if len(words) not in how_many or not all(word.isdigit() and len(word) < 99 for word in words):
        found = text[:40].decode(errors="replace")
        raise source.error(source.line, f"expected {wanted}, found {found!r}")
    return [int(word) for word in words]


def check_limit(source: Source, count: int, what: str, limit: int = MAX_SIDE) -> None:
    if count > limit:
        cause = f"the header declares {count:,} {what}, above the limit of {limit:,}"
        raise source.error(source.line, cause)


def check_count(source: Source, declared: int, found: int, what: str) -> None:
    if found != declared:
        cause = f"the header declares {declared:,} {what}, but the file holds {found:,}"
        raise source.error(source.line, cause)


def place_rows(source: Source, rows: Arrays, n_rows: int, *, spare: int = 0) -> NDArray[np.int64]:
    """The row number of each tokenised line, in a format that writes an empty row as a blank line.

    Blank lines are rows only if the header's count needs them, and those left over at the end are
    dropped. The file may lack `spare` of the empty rows that end it.
    """
    lines, comments = rows["lines"], rows["comments"]
    if len(lines) >= n_rows:
        check_count(source, n_rows, len(lines), "rows")
        return np.arange(n_rows)
    available = source.n_lines - source.line - len(comments)
    if available + spare < n_rows:
        check_count(source, n_rows, available, "rows")
    places: NDArray[np.int64] = lines - (source.line + 1) - np.searchsorted(comments, lines)
    if len(places) and places[-1] >= n_rows:
        raise source.error(
            int(lines[np.searchsorted(places, n_rows)]),
            f"the header declares {n_rows:,} rows, but there are {len(lines):,} without the "
            f"blank lines and {places[-1] + 1:,} with them. A blank line is an empty row: "
            "remove those that are not meant as one",
        )
    return places


def sparse_matrix(
    rows: Arrays, shape: tuple[int, int], places: NDArray[Any] | None = None, prefix: str = ""
) -> Any:
    """CSR with sorted columns, from the tokenised rows at `places` (by default, all in turn)."""
    values, columns = rows[prefix + "values"], rows[prefix + "columns"]
    starts = np.zeros(shape[0] + 1, np.int32 if len(values) <= MAX_SIDE else np.int64)
    starts[1:][slice(None) if places is None else places] = rows[prefix + "lengths"]
    matrix = csr_array((values, columns, np.cumsum(starts, out=starts)), shape=shape)
    matrix.sort_indices()
    return matrix


def refuse_repeats(source: Source, matrix: Any, rows: Arrays, what: str, base: int) -> None:
    if matrix.has_canonical_format:
        return
    row_of_entry = np.repeat(np.arange(len(rows["lengths"])), rows["lengths"])
    entry = np.argmax((np.diff(matrix.indices) == 0) & (np.diff(row_of_entry) == 0))
    cause = f"the row gives {what} {matrix.indices[entry] + base} twice"
    raise source.error(int(rows["lines"][row_of_entry[entry]]), cause)
