"""Weka's ARFF, with labels as MULAN and MEKA mark them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from javelina._core.public import public
from javelina._ext.arff_rows import Schema
from javelina.io._arff_header import Attribute, Header, read_header
from javelina.io._arff_labels import Positive, as_labels, find_labels
from javelina.io._matrix import sparse_matrix
from javelina.io._ranges import Part
from javelina.io._source import Arrays, FilePath, Source

_ENTRY_BYTES = 36  # A column and a value lie in a buffer that doubles, and in its copy.


@public("javelina.io")
def load_arff(
    path: FilePath,
    labels: FilePath | int | None = None,
    *,
    positive: Positive = None,
    encoding: str = "utf-8-sig",
    n_jobs: int | None = None,
    part: Part | None = None,
) -> Bunch:
    """Load a dense or sparse ARFF file.

    A missing value (`?`) becomes NaN. A nominal attribute whose values are all numbers, or all
    truth values (true, false, yes, no), keeps them as numbers. Any other is stored as the position
    of its value in `categories`. Where a sparse row omits one, it has its first declared value.

    Parameters
    ----------
    path : str or path-like
    labels : str, path-like or int, default=None
        Which attributes are labels: those named in a MULAN XML file, or a count as in MEKA's `-C`
        (`n` for the first n, `-n` for the last n, 0 for none). None takes KEEL's `@outputs`, or
        the `-C` after a colon in the relation's name; without those there are no labels.
    positive : str, list of str or dict, default=None
        The value that becomes 1 in each label of two values, or a dict from labels' names to
        those values. It is needed where the words do not tell, as in `{spam,ham}`.
    encoding : str, default="utf-8-sig"
        The encoding of the ARFF file. An XML file states its own.
    n_jobs : int, default=None
    part : (int, int), default=None
        `(index, count)` reads only that part of the rows, as `open_part` divides them.

    Returns
    -------
    Bunch
        X : float64 ndarray, or `csr_array` if any row is sparse; rows × features.
        Y : ndarray, rows × labels, or None without labels. It is int32 unless a label is
            missing or no whole number; then it is float64.
        feature_names, label_names : lists of str, in the order of the ARFF file.
        categories : dict from the name of each attribute stored as positions to its values.
        strings : dict from the name of each string or date attribute to an object array of its
            text (None where missing). These attributes are not in `X`.
        sample_weight : float64 ndarray, or None if no row has a weight.
        relation : str.
    """
    with Source(path, encoding, part) as source:
        header = read_header(source)
        label_set = find_labels(source, header, labels)
        roles = {each.name: _role(source, each, label_set) for each in header.attributes}
        attributes = as_labels(source, header.attributes, label_set, positive)
        schema = Schema(
            (each.name, roles[each.name], _spellings(each, header)) for each in attributes
        )

        def tokenise(text: bytes, line: int, error: Callable[[int, str], Exception]) -> Arrays:
            if schema.n_never_zero:  # Then a short sparse row stands for many entries.
                source.require_memory(text.count(b"{") * schema.n_never_zero * _ENTRY_BYTES)
            return _narrowed(schema.read(text, line, error))

        source.skip_to_part()
        rows = source.tokenise(tokenise, n_jobs)
    feature_names, label_names, string_names = (
        [name for name, role in roles.items() if role == wanted]
        for wanted in ("feature", "label", "string")
    )
    source.require_memory(8 * len(rows["lengths"]) * (len(label_names) + len(string_names)))
    unweighted = np.isnan(rows["weights"])
    return Bunch(
        X=_features(rows, len(feature_names)),
        Y=_labels(rows, len(label_names)) if label_names else None,
        feature_names=feature_names,
        label_names=label_names,
        categories={
            each.name: sorted(each.choices, key=each.choices.__getitem__)
            for each in attributes
            if each.is_coded
        },
        strings=_strings(rows, string_names),
        sample_weight=None if unweighted.all() else np.where(unweighted, 1.0, rows["weights"]),
        relation=header.relation,
    )


def _role(source: Source, attribute: Attribute, labels: set[str]) -> str:
    if attribute.name not in labels:
        return "string" if attribute.is_string else "feature"
    if attribute.is_string:
        cause = f"{attribute.name!r} is a string or date attribute, so it cannot be a label"
        raise source.error(attribute.line, cause)
    return "label"


def _spellings(attribute: Attribute, header: Header) -> dict[str, float]:
    if header.outputs and attribute.choices and "<null>" not in attribute.choices:
        return attribute.choices | {"<null>": np.nan}  # KEEL writes a missing value so.
    return attribute.choices


def _narrowed(rows: Arrays) -> Arrays:
    """A block in the least dtypes, or a narrow file's bookkeeping would dwarf its values."""
    for name in ("lengths", "columns", "label_lengths", "string_lengths"):
        rows[name] = rows[name].astype(np.min_scalar_type(-1 - rows[name].max(initial=0)))
    if np.isnan(rows["weights"]).all():
        rows["weights"] = rows["weights"].astype(np.float16)
    return rows


def _features(rows: Arrays, n_features: int) -> Any:
    shape = len(rows["lengths"]), n_features
    if not rows["is_sparse"].any():
        return rows["values"].reshape(shape)
    X = sparse_matrix(rows | {"columns": rows["columns"].astype(np.int32, copy=False)}, shape)
    X.eliminate_zeros()
    return X


def _labels(rows: Arrays, n_labels: int) -> NDArray[Any]:
    values, lengths = rows["label_values"], rows["label_lengths"]
    is_whole = np.all((values == np.trunc(values)) & (np.abs(values) < 2**31))
    Y = np.zeros((len(lengths), n_labels), np.int32 if is_whole else np.float64)
    Y[np.repeat(np.arange(len(lengths)), lengths), rows["label_columns"]] = values
    return Y


def _strings(rows: Arrays, names: list[str]) -> dict[str, NDArray[Any]]:
    if not names:
        return {}
    lengths = rows["string_lengths"]
    table = np.full((len(names), len(lengths)), "", object)
    table[rows["string_columns"], np.repeat(np.arange(len(lengths)), lengths)] = rows["strings"]
    return dict(zip(names, table, strict=True))
