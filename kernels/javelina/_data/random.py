"""Hashing and shuffles. Each is a pure function of its seed, so no thread shares a generator.

`shuffled` is a random order that is computed rather than stored: a small Feistel network maps a
position to a row, so any worker or machine can find any part of an epoch's order from the key
alone. `shuffle_in_place` permutes a list that is stored anyway, such as an active set.
"""

from typing import Any

import numpy as np

from javelina._data.rows import Array
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd.machine import read, write

_ROUNDS = 3
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_GOLDEN_SECTION = 0.6180339887498949
_LCG_MULTIPLIER = np.uint64(6364136223846793005)  # This and the next are Knuth's, from MMIX.
_LCG_INCREMENT = np.uint64(1442695040888963407)


@inline
def mix(key: Any, value: Any) -> Any:
    """A new 64-bit key from a key and an integer, by SplitMix64's finaliser."""
    bits = np.uint64(key) + (np.uint64(value) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(key: Any, value: Any) -> Any:
    """A number strictly between 0 and 1."""
    return (np.int64(mix(key, value) >> np.uint64(40)) + 0.5) * 2.0**-24


@inline
def _hash(value: int, key: Any) -> int:
    """32 well-mixed bits, in fewer steps than `mix`: a position costs six of these."""
    mixed = (np.uint64(value) + key) * _GOLDEN
    return int(np.int64(((mixed ^ (mixed >> _HALF)) * _MIXER) >> _HALF))


@inline
def _permuted(index: int, count: int, bits: int, key: Any) -> int:
    """Shuffles a grid of 2**bits columns that barely covers `count`, until it lands inside."""
    mask = (1 << bits) - 1
    height = (count + mask) >> bits
    while True:
        high, low = index >> bits, index & mask
        for turn in range(_ROUNDS):
            salt = key + np.uint64(turn) * _MIXER
            low ^= _hash(high, salt) & mask
            high += (_hash(low, ~salt) * height) >> 32
            high -= height if high >= height else 0
        index = (high << bits) | low
        if index < count:
            return index


@kernel
def shuffle_kernel(n_rows: int, block: int, seed: int, epoch: int, start: int, out: Array) -> None:
    """Fill `out` with the rows at positions `start` onward of a random order of `n_rows` rows.

    `seed` and `epoch` choose the order; runs of `block` neighbouring rows stay together. `out` is a
    C-contiguous integer vector, `block >= 1` and `0 <= start <= n_rows - len(out)`. Nothing is
    checked.
    """
    key = (np.uint64(seed) * _MIXER + np.uint64(epoch)) * _GOLDEN
    n_blocks = n_rows // block
    bits = 1
    while 4 << (2 * bits) <= n_blocks:
        bits += 1
    index, within = divmod(start, block)
    filled = 0
    while filled < len(out):
        first = block * (_permuted(index, n_blocks, bits, key) if index < n_blocks else index)
        for row in range(first + within, first + min(block, within + len(out) - filled)):
            write(out, filled, row)
            filled += 1
        index, within = index + 1, 0


def shuffled(n_rows: int, seed: int, epoch: int, start: int, stop: int, block: int = 1) -> Array:
    """Positions `start` to `stop` of a random order in which `block` neighbours stay together."""
    order = np.empty(stop - start, np.int64)
    shuffle_kernel(n_rows, block, seed, epoch, start, order)
    return order


def stratified_rows(n_rows: int, count: int) -> Array:
    """One row from each of `count` <= `n_rows` equal runs, in no period that the rows may have."""
    steps = np.arange(count + 1)
    edges = steps * n_rows // max(count, 1)
    offsets = steps[:-1] * _GOLDEN_SECTION % 1 * (edges[1:] - edges[:-1])
    rows: Array = edges[:-1] + offsets.astype(np.int64)
    return rows


@kernel
def shuffle_in_place(order: Array, count: int, seed: int) -> None:
    """Fisher and Yates on `order[:count]`, from the high bits of a congruential generator."""
    state = np.uint64(seed) * _GOLDEN
    for index in range(count - 1, 0, -1):
        state = state * _LCG_MULTIPLIER + _LCG_INCREMENT
        other = np.int64((state >> _HALF) * np.uint64(index + 1) >> _HALF)
        moved = read(order, other)
        write(order, other, read(order, index))
        write(order, index, moved)
