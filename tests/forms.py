"""The ways in which one matrix can reach us, sound and malformed."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def raw_csr(shape, data, indices, indptr):
    """SciPy's constructor would narrow, trim or refuse some of these arrays."""
    X = sp.csr_array(shape, dtype=data.dtype)
    X.data, X.indices, X.indptr = data, indices, indptr
    return X


def with_index_dtypes(X, indices, indptr):
    X = sp.csr_array(X)
    return raw_csr(X.shape, X.data, X.indices.astype(indices), X.indptr.astype(indptr))


def unsorted(X):
    mirror = sp.csr_array(X[:, ::-1])
    return raw_csr(X.shape, mirror.data, X.shape[1] - 1 - mirror.indices, mirror.indptr)


def repeated(X):
    """Each entry as two that add up to it, one of them negative."""
    X = sp.csr_array(X)
    data = np.column_stack([X.data + 1, -np.ones(X.nnz)]).ravel()
    return raw_csr(X.shape, data, X.indices.repeat(2), 2 * X.indptr)


def with_unused_space(X):
    X = sp.csr_array(X)
    indices = np.append(X.indices, np.int32([-7, 2**30]))
    return raw_csr(X.shape, np.append(X.data, [np.nan, -1]), indices, X.indptr)


def with_stored_zeros(X):
    full = sp.csr_array(np.ones_like(X))
    return raw_csr(X.shape, X.flatten(), full.indices, full.indptr)


def memory_mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def stored_bytes(X):
    """All that a call could have changed in `X`."""
    if not sp.issparse(X):
        return np.asarray(X).tobytes()
    parts = [getattr(X, part, None) for part in ("data", "indices", "indptr", "row", "col")]
    if X.format in ("lil", "dok"):
        parts = [X.toarray()]
    return [part.tobytes() for part in parts if part is not None]


# Each of these becomes the very array, or the very CSR matrix, that it was made from.
DENSE = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "int64": lambda X: X.astype(np.int64),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "longdouble": lambda X: X.astype(np.longdouble),
    "lists": np.ndarray.tolist,
    "frame": lambda X: pd.DataFrame(X).add_prefix("column "),
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int16"),
    "Polars frame": lambda X: pl.DataFrame(X, orient="row"),
    "nothing masked": np.ma.masked_invalid,
}
SPARSE = {
    "csr_matrix": sp.csr_matrix,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
    "lil": sp.lil_array,
    "dok": sp.dok_array,
    "dia": sp.dia_array,
    "bsr": lambda X: sp.bsr_array(X, blocksize=(1, 1)),
    "int8": lambda X: sp.csr_array(X.astype(np.int8)),
    "64-bit indices": lambda X: with_index_dtypes(X, np.int64, np.int64),
    "mixed indices": lambda X: with_index_dtypes(X, np.int32, np.int64),
    "repeated": repeated,
    "repeated coo": lambda X: repeated(X).tocoo(),
    "unused space": with_unused_space,
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}
# These are read as they are, so sums come in another order or precision.
REORDERED = {
    "csr": sp.csr_array,
    "float32": lambda X: X.astype(np.float32),
    "float32 csr": lambda X: sp.csr_array(X.astype(np.float32)),
    "unsorted": unsorted,
    "unsorted integers": lambda X: unsorted(X.astype(np.int32)),
    "stored zeros": with_stored_zeros,
}


def _damaged(layout, part, position, value):
    def damage(X):
        X = layout(X)
        getattr(X, part)[position] = value
        return X

    return damage


def _cut_short(X):
    X = sp.csr_array(X)
    return raw_csr(X.shape, X.data[:-1], X.indices, X.indptr)


# Each with the cause that its error must name.
MALFORMED = [
    (_damaged(sp.csr_array, "indices", -1, 2**30), "an index lies outside"),
    (_damaged(sp.csr_array, "indices", 0, -1), "an index lies outside"),
    (_damaged(unsorted, "indices", 5, 2**30), "an index lies outside"),
    (_damaged(sp.csc_array, "indices", 3, 2**30), "an index lies outside"),
    (_damaged(sp.coo_array, "row", 3, 2**30), "an index lies outside"),
    (_damaged(sp.csr_array, "indptr", 2, 2**30), "indptr decreases"),
    (_damaged(sp.csr_array, "indptr", 0, 1), "must start at 0"),
    (_damaged(sp.csr_array, "indptr", -1, 2**30), "disagree on the number of entries"),
    (_cut_short, "disagree on the number of entries"),
]
