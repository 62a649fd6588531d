"""From a frame's columns to NumPy arrays and CSR matrices, an Arrow batch at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql

Names: TypeAlias = str | Sequence[str]

SPARSE_VECTOR, DENSE_VECTOR = 0, 1  # These are the values of an `ml.linalg` vector's "type" field.
_NUMBERS = (types.NumericType, types.BooleanType)


class Source(NamedTuple):
    """The columns that make one argument of a model's method."""

    names: tuple[str, ...]
    kind: Literal["scalar", "scalars", "array", "vector"]

    def __str__(self) -> str:
        return ", ".join(map(repr, self.names))

    def read(self, arrays: Sequence[Any]) -> Any:
        """One batch, from an Arrow array a column. It may be a read-only view."""
        for name, array in zip(self.names, arrays, strict=True):
            if array.null_count:
                raise ValueError(f"Column {name!r} has null rows; fill them or drop them.")
        if self.kind == "scalar":
            return _scalars(arrays[0])
        if self.kind == "scalars":
            return np.column_stack([_scalars(array) for array in arrays])
        return (_lists if self.kind == "array" else _vectors)(arrays[0], self)

    def stacked(self, batches: Sequence[Any]) -> Any:
        if self.kind != "scalar":
            self.common_width([batch.shape[1] for batch in batches])
        if any(map(sp.issparse, batches)):
            return sp.vstack([sp.csr_array(batch) for batch in batches], "csr")
        return np.concatenate(batches)

    def named(self, matrix: Any) -> Any:
        """Plain columns keep their names, as they would in a pandas frame."""
        if self.kind != "scalars":
            return matrix
        return pd.DataFrame(matrix, columns=list(self.names), copy=False)

    def common_width(self, widths: Any) -> int:
        least, most = int(np.min(widths)), int(np.max(widths))
        if least != most:
            raise ValueError(f"Column {self} is ragged: its rows have {least} to {most} values.")
        if not most:
            raise ValueError(f"Column {self} holds no values: its rows are empty.")
        return most


def source_of(df: Any, names: Names, argument: str) -> tuple[Source, list[Any]]:
    """How to read the columns that `argument` names, and the expressions that select them."""
    if not isinstance(df, DataFrame):
        raise TypeError(f"df must be a Spark DataFrame, not {type(df).__name__}.")
    listed = [names] if isinstance(names, str) else list(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{argument} must be a column's name or a list of names, got {names!r}.")
    fields = df.select(*listed).schema.fields
    if len(fields) != len(listed):
        raise ValueError(f"{argument} must name each column, without '*', but is {names!r}.")
    found = tuple(field.name for field in fields)
    first = fields[0].dataType
    column = sql.col(listed[0])
    if len(fields) == 1 and argument in ("features_col", "label_col"):
        if isinstance(first, VectorUDT):
            return Source(found, "vector"), [sql.unwrap_udt(column)]
        if isinstance(first, types.ArrayType) and isinstance(first.elementType, _NUMBERS):
            is_decimal = isinstance(first.elementType, types.DecimalType)
            return Source(found, "array"), [column.cast("array<double>") if is_decimal else column]
    is_scalar = isinstance(names, str) and argument != "features_col"
    allowed = _NUMBERS + (types.StringType,) * (is_scalar and argument != "weight_col")
    columns = []
    for name, field in zip(listed, fields, strict=True):
        if not isinstance(field.dataType, allowed):
            raise TypeError(
                f"Column {name!r} has the type {field.dataType.simpleString()}, but {argument} "
                f"takes {_ACCEPTED[argument]}."
            )
        is_decimal = isinstance(field.dataType, types.DecimalType)
        columns.append(sql.col(name).cast("double") if is_decimal else sql.col(name))
    return Source(found, "scalar" if is_scalar else "scalars"), columns


_ACCEPTED = {
    "features_col": "one array or ml.linalg vector of numbers, or numeric columns",
    "label_col": "one column of numbers, strings, arrays or vectors, or several numeric ones",
    "weight_col": "one numeric column",
    "group_col": "one column of numbers or strings",
}


class Reader(NamedTuple):
    """Turns the batches of a `selection` into `X`, `y`, and the weights or groups."""

    features: Source
    labels: Source | None = None
    extra: Source | None = None

    def read(self, batches: Iterable[Any]) -> list[Any]:
        """None stands for an argument without a column, and for all three if there is no row."""
        parts: list[list[Any]] = [[] for _ in self]
        for batch in batches:
            if batch.num_rows:
                arrays = iter(batch.columns)
                for source, found in zip(self, parts, strict=True):
                    if source is not None:
                        found.append(source.read([next(arrays) for _ in source.names]))
        return [
            source.named(source.stacked(found)) if source and found else None
            for source, found in zip(self, parts, strict=True)
        ]


def selection(df: Any, features_col: Names, **other_cols: Names | None) -> tuple[Any, Reader]:
    """The frame with only the columns of a fit, and its reader."""
    features, columns = source_of(df, features_col, "features_col")
    others: list[Source | None] = []
    for argument, names in other_cols.items():
        source, more = (None, []) if names is None else source_of(df, names, argument)
        others.append(source)
        columns += more
    numbered = [column.alias(f"_{number}") for number, column in enumerate(columns)]
    return df.select(*numbered), Reader(features, *others)


def _scalars(array: Any) -> Any:
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
        return array.to_numpy(zero_copy_only=False)
    encoded = array.dictionary_encode()  # This makes a Python string for each class, not each row.
    return np.array(encoded.dictionary.to_pylist(), str)[encoded.indices.to_numpy()]


def _flat(lists: Any, source: Source) -> Any:
    values = lists.flatten()
    if values.null_count:
        raise ValueError(f"Column {source} has null values inside its rows; fill them.")
    return _scalars(values)


def _lengths(lists: Any) -> Any:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _lists(lists: Any, source: Source) -> Any:
    width = source.common_width(_lengths(lists))
    return _flat(lists, source).reshape(len(lists), width)


def _vectors(vectors: Any, source: Source) -> Any:
    """Dense if every row is; else CSR, in which a dense row stores all its values."""
    kinds, sizes, indices, values = vectors.flatten()
    is_dense = kinds.to_numpy() == DENSE_VECTOR
    if is_dense.all():
        return _lists(values, source)
    lengths = _lengths(values)
    data = _flat(values, source)
    width = source.common_width(np.where(is_dense, lengths, sizes.fill_null(0).to_numpy()))
    columns = _flat(indices, source)
    if (_lengths(indices) != np.where(is_dense, 0, lengths)).any():
        raise ValueError(f"Column {source} has a sparse vector without an index for each value.")
    if columns.size and not 0 <= columns.min() <= columns.max() < width:
        raise ValueError(f"Column {source} has an index outside its vectors' size, {width}.")
    if is_dense.any():
        stored = columns
        in_dense_row = np.repeat(is_dense, lengths)
        columns = np.empty(len(data), np.int32)
        columns[~in_dense_row] = stored
        columns[in_dense_row] = np.tile(np.arange(width, dtype=np.int32), is_dense.sum())
    indptr = np.zeros(len(lengths) + 1, np.int32)  # Arrow's own offsets are 32-bit too.
    np.cumsum(lengths, out=indptr[1:])
    return sp.csr_array((data, columns, indptr), shape=(len(lengths), width))
