"""New columns that a function computes from Arrow batches, on each version of PySpark."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql import types

Compute = Callable[[Sequence[Any]], list[Any]]  # It turns the columns' arrays into the fields'.


def with_computed_columns(df: Any, columns: list[Any], compute: Compute, fields: list[Any]) -> Any:
    add = _by_arrow_udf if hasattr(sql, "arrow_udf") else _by_map_in_arrow
    return add(df, columns, compute, fields)


def _by_arrow_udf(df: Any, columns: list[Any], compute: Compute, fields: list[Any]) -> Any:
    names = [field.name for field in fields]

    def apply(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
        for batch in batches:
            results = compute(batch if isinstance(batch, tuple) else (batch,))
            yield results[0] if len(names) == 1 else pa.StructArray.from_arrays(results, names)

    if len(fields) == 1:
        return df.withColumn(names[0], sql.arrow_udf(apply, fields[0].dataType)(*columns))
    struct = f"javelina_{uuid.uuid4().hex}"
    together = df.withColumn(struct, sql.arrow_udf(apply, types.StructType(fields))(*columns))
    return together.withColumns({name: sql.col(struct)[name] for name in names}).drop(struct)


def _by_map_in_arrow(df: Any, columns: list[Any], compute: Compute, fields: list[Any]) -> Any:
    """Before PySpark 4.1. A pandas UDF would make an object of each row, and a null of NaN."""
    n_kept = len(df.columns)
    returned = [*df.schema.fields, *fields]
    numbered = [f"_{number}" for number in range(len(returned))]  # The frame's names may repeat.
    schema = types.StructType(
        [
            types.StructField(name, field.dataType, field.nullable, field.metadata)
            for name, field in zip(numbered, returned, strict=True)
        ]
    )

    def apply(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            kept, arguments = batch.columns[:n_kept], batch.columns[n_kept:]
            yield pa.record_batch([*kept, *compute(arguments)], numbered)

    sent = df.select("*", *columns).toDF(*(f"_{number}" for number in range(n_kept + len(columns))))
    return sent.mapInArrow(apply, schema).toDF(*(field.name for field in returned))
