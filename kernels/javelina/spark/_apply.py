"""A fitted model's method as a new column of a frame."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import types
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from javelina._core.public import public
from javelina.spark._columns import DENSE_VECTOR, SPARSE_VECTOR, Names, Source, source_of
from javelina.spark._jobs import task_threads
from javelina.spark._pyspark_internals import from_arrow_type, to_arrow_type
from javelina.spark._udf import with_computed_columns


class Output(NamedTuple):
    name: str
    compute: str | Callable[[Any, Any], Any]  # It names a method, or takes the model and X.
    type: Any = None  # None stands for the type of the result for a row of zeros.


@public("javelina.spark")
def predict(
    model: Any,
    df: Any,
    *,
    features_col: Names = "features",
    output_col: str = "prediction",
    method: str = "predict",
    output_type: Any = None,
) -> Any:
    """Return `df` with a column of the model's predictions. Nothing runs until it is used.

    Parameters
    ----------
    model : fitted estimator
        Ours, or any with scikit-learn's interface.
    df : pyspark.sql.DataFrame
    features_col : str or list of str, default="features"
        One column of arrays or `ml.linalg` vectors, or numeric columns.
    output_col : str, default="prediction"
        It must not be in `df` yet.
    method : str, default="predict"
        The method to call, such as "predict_proba" or "decision_function".
    output_type : pyspark.sql.types.DataType, default=None
        None takes the type from the method's result for a row of zeros: a scalar for one value a
        row, an array for several, and an `ml.linalg` vector for a sparse matrix.

    Returns
    -------
    pyspark.sql.DataFrame
    """
    check_is_fitted(model)
    if not callable(getattr(model, method, None)):
        raise ValueError(f"This {type(model).__name__} has no method {method!r}.")
    output = Output(output_col, method, output_type)
    return with_outputs(model, df, features_col, [output], "output_col")


@public("javelina.spark")
def transform(
    model: Any,
    df: Any,
    *,
    features_col: Names = "features",
    output_col: str = "transformed",
    output_type: Any = None,
) -> Any:
    """Return `df` with a column of the model's `transform`. The parameters are `predict`'s."""
    return predict(
        model,
        df,
        features_col=features_col,
        output_col=output_col,
        method="transform",
        output_type=output_type,
    )


def with_outputs(
    model: Any, df: Any, features_col: Names, outputs: list[Output], argument: str
) -> Any:
    """`df` with a column for each output, all from one pass of the rows through Python."""
    source, columns = source_of(df, features_col, "features_col")
    taken = [name.lower() for name in df.columns]
    for output in outputs:
        if output.name.lower() in taken:  # Spark would replace it.
            raise ValueError(f"df has a column {output.name!r} already; choose another {argument}.")
        taken.append(output.name.lower())
    model = copy(model)
    if source.kind != "scalars":
        vars(model).pop("feature_names_in_", None)  # Every batch would warn that it has no names.
    wants_names = hasattr(model, "feature_names_in_")

    def call(output: Output, matrix: Any) -> Any:
        X, compute = source.named(matrix) if wants_names else matrix, output.compute
        return getattr(model, compute)(X) if isinstance(compute, str) else compute(model, X)

    def type_of(output: Output) -> Any:
        if output.type is not None:
            return output.type
        sample = call(output, _row_of_zeros(model, source, df.select(*columns)))
        return VectorUDT() if sp.issparse(sample) else _spark_type(_to_arrow(sample).type)

    fields = [types.StructField(output.name, type_of(output)) for output in outputs]
    arrow_types = [to_arrow_type(field.dataType) for field in fields]

    def compute(arrays: Sequence[Any]) -> list[Any]:
        if not len(arrays[0]):
            return [pa.array([], arrow_type) for arrow_type in arrow_types]
        with task_threads():
            matrix = source.read(arrays)
            results = [call(output, matrix) for output in outputs]
        # A scaler's result is sparse or dense as each batch is, but the column has one type.
        return [
            _to_vectors(found) if field.dataType == VectorUDT() else _to_arrow(found).cast(kind)
            for found, field, kind in zip(results, fields, arrow_types, strict=True)
        ]

    return with_computed_columns(df, columns, compute, fields)


def _row_of_zeros(model: Any, source: Source, selected: Any) -> Any:
    """In the dtype that the rows will have, which some results follow."""
    if source.kind != "scalars" and not hasattr(model, "n_features_in_"):
        raise ValueError(f"{type(model).__name__} has no n_features_in_, so pass output_type.")
    kinds = [field.dataType for field in selected.schema.fields]
    if source.kind == "vector":
        row = np.zeros((1, model.n_features_in_))
        return sp.csr_array(row) if get_tags(model).input_tags.sparse else row
    if source.kind == "array":
        kinds = [kinds[0].elementType] * model.n_features_in_
    dtype = np.result_type(*(to_arrow_type(kind).to_pandas_dtype() for kind in set(kinds)))
    return np.zeros((1, len(kinds)), dtype)


def _spark_type(arrow_type: Any) -> Any:
    if pa.types.is_list(arrow_type):
        return types.ArrayType(_spark_type(arrow_type.value_type))
    return from_arrow_type(arrow_type)


def _to_arrow(result: Any) -> Any:
    if isinstance(result, list):
        raise TypeError("The method returns a list, one array an output, which no column can hold.")
    values = result.toarray() if sp.issparse(result) else np.asarray(result)
    if values.dtype.kind == "u":  # Spark has no unsigned types.
        values = values.astype(f"i{min(8, 2 * values.itemsize)}")
    flat = pa.array(values.ravel())
    for width in values.shape[:0:-1]:
        flat = pa.ListArray.from_arrays(np.arange(0, len(flat) + 1, width, dtype=np.int32), flat)
    return flat


def _to_vectors(result: Any) -> Any:
    """The four fields of `ml.linalg` vectors. A dense one has no size and no indices."""
    if sp.issparse(result):
        rows = sp.csr_array(result, dtype=np.float64).sorted_indices()
        (n_rows, width), offsets = rows.shape, pa.array(rows.indptr, pa.int32())
        kind, sizes = SPARSE_VECTOR, pa.array(np.full(n_rows, width, np.int32))
        indices = pa.ListArray.from_arrays(offsets, pa.array(rows.indices, pa.int32()))
        values = pa.ListArray.from_arrays(offsets, pa.array(rows.data))
    else:
        n_rows = len(result)
        kind, sizes = DENSE_VECTOR, pa.nulls(n_rows, pa.int32())
        indices = pa.nulls(n_rows, pa.list_(pa.int32()))
        values = _to_arrow(np.asarray(result, np.float64).reshape(n_rows, -1))
    fields = [pa.array(np.full(n_rows, kind, np.int8)), sizes, indices, values]
    return pa.StructArray.from_arrays(fields, VectorUDT.sqlType().names)
