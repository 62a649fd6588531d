"""The rows' codes, a chunk at a time, and keeping them from one search to the next.

A kept chunk is encoded by the first search that reaches it, and trusted from then on: stored rows
never change, and new ones only follow them.

Searches on several threads need no lock: they write the same codes, and the chunk's flag last.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._brute.quantizer import ScalarQuantizer, encode_rows, uses_bytes
from javelina.neighbors._metrics.dtypes import Dense
from javelina.runtime import simd
from javelina.runtime.compiler.deferred import types
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd.machine import read_relaxed, write_relaxed

TILE_ROWS = 6
_CHUNK_BYTES = 128 << 10  # The rows that pass the filter are then read again from L2.
_MIN_CHUNK_ROWS = 8 * TILE_ROWS  # Fewer would not repay setting a block's thresholds.


class Codes(NamedTuple):
    codes: Array  # (chunks × rows of a chunk, padded width)
    words: Array  # It shows the same memory as int32.
    offsets: Array  # Each row adds this to a tile's score.
    errors: Array  # Each chunk keeps its rows' largest.
    is_encoded: Array  # (chunks,)


def chunk_rows(X: Array) -> int:
    row_bytes = round_up(X.shape[1], simd.LANES) * max(2, X.itemsize)
    return round_up(max(_MIN_CHUNK_ROWS, _CHUNK_BYTES // row_bytes), TILE_ROWS)


def empty_codes(quantizer: ScalarQuantizer, n_chunks: int, chunk: int) -> Codes:
    dtype = np.uint8 if uses_bytes(quantizer) else np.int16
    codes = aligned_zeros((n_chunks * chunk, len(quantizer.origin)), dtype)
    offsets = np.zeros(len(codes), np.int32)
    is_encoded = np.zeros(n_chunks, np.int64)
    return Codes(codes, codes.view(np.int32), offsets, np.zeros(n_chunks), is_encoded)


class Encoding(NamedTuple):
    quantizer: ScalarQuantizer
    codes: Codes
    dtype: np.dtype[Any]  # The rows had it when they were encoded.


class KeptCodes:
    """What the searches of one model, under one metric, keep."""

    def __init__(self) -> None:
        self.encoding: Encoding | None = None
        self.lost_time = 0.0  # Kept codes would have saved this much so far.
        self.declined_rows = 0  # There were this many when codes were found not to suit them.
        self.packed: tuple[Array, int] | None = None  # It has the rows' bits, and the rows' count.

    def for_rows(self, X: Array) -> Encoding | None:
        """The encoding, if it has room for every whole chunk of `X`."""
        encoding = self.encoding
        if encoding is None or encoding.dtype != X.dtype:
            return None
        has_room = len(X) // chunk_rows(X) <= len(encoding.codes.errors)
        return encoding if has_room else None


@simd.primitive
def _fence(typing: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.fence("acq_rel")

    return types.none(), codegen


@kernel
def encode_chunk(
    X: Dense,
    start: int,
    stop: int,
    quantizer: ScalarQuantizer,
    into: Codes,
    slot: int,
    is_kept: bool,
) -> float:
    """Make chunk `slot` of `into` hold the codes of a range of rows. Returns their error."""
    is_current = is_kept and read_relaxed(into.is_encoded, slot) > 0
    _fence()
    if not is_current:
        first = slot * (stop - start)
        into.errors[slot] = encode_rows(X, start, stop, quantizer, into.codes, into.offsets, first)
        _fence()
        write_relaxed(into.is_encoded, slot, 1)
    return float(into.errors[slot])
