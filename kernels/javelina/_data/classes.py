"""A vector of classes as its sorted distinct values, and each row's position among them.

Only the distinct values are sorted. An array's values, or the addresses of its objects, are looked
up in a hash table of those in a sample, which threads can do without agreeing on anything. The rows
that the table lacks, or has lost in a collision, are numbered afterwards.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from javelina._data.rows import Array, read_only
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write

_SAMPLE_ROWS = 512
_FEW_ROWS = 4 * _SAMPLE_ROWS
_SLOT_BITS = 15
_GOLDEN = 0x61C8864680B583EB  # Knuth's multiplicative hash uses 2**64 over the golden ratio.
MISSING = "Input y contains NaN or None; fill them or drop their rows."


@dataclass
class ClassCodes:
    """An encoded vector of classes. Its rows can still be read as the user's own values."""

    classes: Array
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        return self.classes.take(self.codes[rows])


@inline
def _slot_of(keys: Array, row: int, width: int) -> int:
    digest = 0
    for word in range(width):
        digest = (digest + read(keys, row * width + word)) * _GOLDEN
    return (digest >> (64 - _SLOT_BITS)) & ((1 << _SLOT_BITS) - 1)


@inline
def _place_of(keys: Array, row: int, width: int, known: Array, slots: Array) -> int:
    place, differs = read(slots, _slot_of(keys, row, width)), False
    for word in range(width):
        differs |= read(keys, row * width + word) != read(known, place * width + word)
    return -1 if differs else int(place)


@kernel
def _look_up(keys: Array, known: Array, slots: Array, codes: Array) -> int:
    """Write each key's place in `known`, or -1, and count the latter. `slots` starts as zeros."""
    width, n_missed = keys.shape[1], 0
    for place in range(len(known)):
        write(slots, _slot_of(known, place, width), place)
    for row in range(len(keys)):
        if width == 1:  # A constant width compiles to no loop.
            code = _place_of(keys, row, 1, known, slots)
        else:
            code = _place_of(keys, row, width, known, slots)
        write(codes, row, code)
        n_missed += code < 0
    return n_missed


def _words(values: Array) -> Array:
    word = np.int8 if values.itemsize % 4 else np.int32 if values.itemsize % 8 else np.int64
    return read_only(np.frombuffer(values, word).reshape(len(values), -1))


def _number_serially(y: Array) -> tuple[Array, Array]:
    if y.dtype.kind not in "OT":
        return (found := np.unique(y)), found.searchsorted(y)
    numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(numbers.__getitem__, y.tolist()), np.intp, len(y))
    except TypeError as error:
        raise ValueError(f"Unknown label type: y must hold one class a row ({error}).") from None
    return np.fromiter(numbers, object, len(numbers)).astype(y.dtype, copy=False), codes


def _number_by_sample(y: Array, n_jobs: int | None) -> tuple[Array, Array]:
    y = np.require(y, requirements=["C", "A"])
    sample = y[:: len(y) // _SAMPLE_ROWS]
    found = sample.copy() if y.dtype == object else np.unique(sample)
    keys, known, codes = _words(y), _words(found), np.empty(len(y), np.int32)

    def look_up(first: int, last: int) -> int:
        slots = np.zeros(1 << _SLOT_BITS, np.int16)
        return _look_up(keys[first:last], known, slots, codes[first:last])

    with Team(n_jobs) as team:
        n_missed = sum(team.map_rows(look_up, len(y), 4 * keys.size))
    if not n_missed:
        return found, codes
    missed = np.flatnonzero(codes < 0)
    others, places = _number_serially(y[missed])
    codes[missed] = len(found) + places
    return np.concatenate([found, others]), codes


def _numbered(y: Any, n_jobs: int | None) -> tuple[Array, Array]:
    """Values in any order, among which are all of the vector's, and each row's place in them."""
    if not isinstance(y, np.ndarray):
        codes, found = y.factorize(use_na_sentinel=False)
        if found.isna().any():
            raise ValueError(MISSING)
        return np.asarray(found), codes
    is_long = len(y) > _FEW_ROWS and y.dtype.kind in "biufOU"
    return _number_by_sample(y, n_jobs) if is_long else _number_serially(y)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ == "NAType"


def encode_classes(y: Any, n_jobs: int | None = 1) -> tuple[Array, Array]:
    """The sorted classes of a NumPy or pandas array, and each row's position as int32."""
    values, codes = _numbered(y, n_jobs)
    if values.dtype == object and (others := [v for v in values if not isinstance(v, str)]):
        if any(map(is_missing, others)):
            raise ValueError(MISSING)
        raise ValueError(
            f"Unknown label type: y has dtype object and holds {others[0]!r}. Classes must be "
            "all strings, or else have a numeric dtype."
        )
    if (values[:-1] < values[1:]).all():
        return values, codes.astype(np.int32, copy=False)
    classes = np.unique(values)
    return classes, classes.searchsorted(values).astype(np.int32).take(codes)
