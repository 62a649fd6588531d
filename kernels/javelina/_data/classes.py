"""A vector of classes as its sorted distinct values, and each row's position among them.

Only the distinct values are sorted. A frame's text column is hashed by its own library. An array's
values, or the addresses of its objects, are looked up in a hash table of those in a sample, which
threads can do without agreeing on anything. The rows that the sample lacks are numbered afterwards.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from javelina._data.frames import is_from
from javelina._data.rows import Array, read_only
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import read, write

_SAMPLE_ROWS = 512
_FEW_ROWS = 4 * _SAMPLE_ROWS
_SLOT_BITS = 13
_LAST_SLOT = (1 << _SLOT_BITS) - 1
_GOLDEN = 0x61C8864680B583EB  # 2**64 over the golden ratio, negated: Knuth's multiplicative hash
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
def _slot_of(keys: Array, row: int, known: Array, slots: Array) -> int:
    """The slot that holds this key's place in `known`, or else the empty one where it would go."""
    width, digest = keys.shape[1], 0
    for word in range(width):
        digest = 31 * digest + read(keys, row * width + word)
    slot = ((digest * _GOLDEN) >> (64 - _SLOT_BITS)) & _LAST_SLOT
    while read(slots, slot) >= 0:
        origin, differences = read(slots, slot) * width, 0
        for word in range(width):
            differences |= read(keys, row * width + word) != read(known, origin + word)
        if differences == 0:
            return slot
        slot = (slot + 1) & _LAST_SLOT
    return slot


@kernel
def _look_up(keys: Array, known: Array, slots: Array, codes: Array) -> int:
    """Write each key's place in `known`, or -1, and count the latter. `slots` starts as all -1."""
    for place in range(len(known)):
        write(slots, _slot_of(known, place, known, slots), place)
    n_missed = 0
    for row in range(len(keys)):
        code = read(slots, _slot_of(keys, row, known, slots))
        write(codes, row, code)
        n_missed += code < 0
    return n_missed


def _words(values: Array) -> Array:
    word = np.uint8 if values.itemsize % 4 else np.uint32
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
        slots = np.full(_LAST_SLOT + 1, -1, np.int32)
        return _look_up(keys[first:last], known, slots, codes[first:last])

    with Team(n_jobs) as team:
        n_missed = sum(team.map_rows(look_up, len(y), 2 * keys.size))
    if not n_missed:
        return found, codes
    missed = np.flatnonzero(codes < 0)
    others, places = _number_serially(y[missed])
    codes[missed] = len(found) + places
    return np.concatenate([found, others]), codes


def is_text_column(y: Any) -> bool:
    """Whether it is a long column of strings or categories, which its library numbers faster."""
    if is_from("pandas", "Series", y):
        return len(y) > _FEW_ROWS and y.dtype.kind in "OU" and not isinstance(y.dtype, np.dtype)
    is_long = is_from("polars", "Series", y) and len(y) > _FEW_ROWS
    return is_long and type(y.dtype).__name__ in ("String", "Categorical", "Enum")


def _numbered(y: Any, n_jobs: int | None) -> tuple[Array, Array]:
    """Values in any order, among which are all of the vector's, and each row's place in them."""
    if is_from("pandas", "Series", y):
        codes, found = y.array.factorize()
        if codes.min() < 0:
            raise ValueError(MISSING)
        return np.asarray(found), codes
    if is_from("polars", "Series", y):
        found = y.unique()
        return np.asarray(found), y.replace_strict(found, range(len(found))).to_numpy()
    if len(y) > _FEW_ROWS and y.dtype.kind in "biufOU":
        return _number_by_sample(y, n_jobs)
    return _number_serially(y)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ == "NAType"


def encode_classes(y: Any, n_jobs: int | None = 1) -> tuple[Array, Array]:
    """The sorted classes of a vector or a text column, and each row's position as int32."""
    values, codes = _numbered(y, n_jobs)
    if values.dtype == object and (others := [v for v in values if not isinstance(v, str)]):
        if any(map(is_missing, others)):
            raise ValueError(MISSING)
        raise ValueError(
            f"Unknown label type: y has dtype object and holds {others[0]!r}. Classes must be "
            "all strings, or else have a numeric dtype."
        )
    if len(values) == 1 or (values[:-1] < values[1:]).all():
        return values, codes.astype(np.int32, copy=False)
    classes = np.unique(values)
    return classes, classes.searchsorted(values).astype(np.int32).take(codes)
