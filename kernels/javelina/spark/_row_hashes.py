"""Knowing a partition's rows again after Spark has computed them anew, in whatever order."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array
from javelina.mpi._checkpoint import write_whole

_ODD = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_ENTRIES = 1 << 14  # The temporaries of mixing a block then stay in the cache.


def row_hashes(X: Any, *others: Any) -> Array:
    """One number a row. Checkpoint folders hold these, so the function must not change."""
    hashes = np.zeros(X.shape[0], np.uint64)
    for table in (table for table in (X, *others) if table is not None):
        hashes = _mixed(hashes + _table_hashes(table))
    return hashes


def checksum_of(hashes: Array, *, needs_order: bool) -> int:
    if needs_order:
        hashes = _mixed(hashes + np.arange(len(hashes), dtype=np.uint64))
    return int(hashes.sum())


def in_first_order(tables: list[Any], folder: Path, rank: int) -> list[Any]:
    """The rows in the order that they had when a fit first used this checkpoint folder.

    A checkpoint holds for one order only, and a shuffle gives another each time.
    """
    hashes = row_hashes(*tables)
    path = folder / f"rank{rank}-rows{checksum_of(hashes, needs_order=False):016x}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(stored := io.BytesIO(), hashes)
        write_whole(path, stored.getvalue())
    try:
        first = np.load(path).reshape(hashes.shape)
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{path} is cut off or damaged. Remove the folder's files to start over."
        ) from error
    order = np.empty(len(hashes), np.intp)
    order[first.argsort()] = hashes.argsort()
    # Also the first time, since a checkpoint tells one layout in memory from another.
    return [None if table is None else _rows(table, order) for table in tables]


def _rows(table: Any, order: Array) -> Any:
    rows = getattr(table, "iloc", table)[order]
    if sp.issparse(rows):
        rows.eliminate_zeros()  # Whether a dense vector keeps them depends on its batch.
    return rows


def _mixed(keys: Array) -> Array:
    keys = (keys ^ keys >> np.uint64(32)) * _ODD
    return np.asarray(keys ^ keys >> np.uint64(29))


def _table_hashes(table: Any) -> Array:
    """Each row's bits, weighted by their columns.

    They are mixed first: a whole number's double has only high bits, which a product shifts out.
    """
    values = np.ascontiguousarray(table.data if sp.issparse(table) else table)
    size = math.gcd(values.itemsize, 8)
    if sp.issparse(table):
        terms = _mixed(values.view(f"u{size}")) * _mixed(table.indices.astype(np.uint64) + _ODD)
        return np.asarray(np.diff(np.append(np.uint64(0), terms.cumsum())[table.indptr]))
    bits = values.reshape(len(values), -1).view(f"u{size}")
    weights = _mixed(np.arange(bits.shape[1], dtype=np.uint64) + _ODD)
    blocks = np.array_split(bits, 1 + min(len(bits), bits.size // _BLOCK_ENTRIES))
    return np.concatenate([np.einsum("ij,j->i", _mixed(block), weights) for block in blocks])
