"""A scalar quantiser: small integer codes whose distances bound the true ones from below.

A coordinate of the metric's `Embedding` is shifted, scaled, folded back and forth into
[0, max_code] by a triangle wave, and rounded. Folding never lengthens a gap, so by the triangle
inequality, in the embedding's norm,

    scale * |x - q| >= |code(x) - code(q)| - error(x) - error(q),

where a row's error is the norm of what rounding changed. This holds for every quantiser: a poor
one costs time, never a neighbour. Thanks to the fold, the step can follow the distance between
neighbours instead of the extent of the data, so outliers and far-apart clusters do not blunt it.

A fold does change an inner product. For that metric it counts as error, and the codes span more
than the data.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.random import stratified_rows
from javelina._data.rows import Array
from javelina.neighbors import _costs
from javelina.neighbors._metrics.definition import NO_NORM, UNDERFLOW, Embedding, unit_rows
from javelina.neighbors._metrics.dtypes import Dense, load_dense
from javelina.neighbors._metrics.exact import zero_partials
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.integer_dot import HAS_BYTE_DOT
from javelina.runtime.simd.machine import write

MAX_BYTE = 255
_SAMPLE_VALUES = 1 << 17  # The data's extent is estimated from this many values.
_MIN_SAMPLE_ROWS = 64
_MAX_SAMPLE_ROWS = 1024
_ROWS_PER_SAMPLED_ROW = 8
_TO_INTEGER = 1.5 * 2.0**52  # Adding and subtracting it rounds to the nearest integer.
_PAIR_ERROR = 0.6  # Two roundings of deviation 1 / √12 move a coordinate by up to so many steps.
_LOG_OVERSHOOT = 0.7  # A step is fine enough if it lets twice (ln 2) the needed rows through.
_RANGE_IN_GAPS = 16  # The codes span this many of a neighbour's typical gaps, so few are folded.
_INNER_PRODUCT_EXTENTS = 4  # The codes span so many, so that rows longer than the sample's fit too.
_MAX_EXPONENT = 50  # This keeps exp finite, and far less already rules bytes out.


class ScalarQuantizer(NamedTuple):
    origin: Array  # Zeros pad it to whole vectors.
    scale: float  # It is one over the step.
    max_code: int
    norm: int  # These two are the embedding's. As values, they let all metrics use one encoder.
    normalizes: bool
    folds: bool = False  # Its step suits some queries' neighbours, and not the data's extent.


def scalar_quantizer(
    embedding: Embedding, origin: Array, step: float, max_code: int
) -> ScalarQuantizer:
    if embedding.norm not in (NO_NORM, 1, 2):
        raise ValueError(f"Codes bound the L1 and L2 norms only, not L{embedding.norm}.")
    padded = np.zeros(round_up(len(origin), LANES))
    padded[: len(origin)] = origin
    return ScalarQuantizer(padded, 1 / step, max_code, embedding.norm, embedding.normalizes)


def _max_safe_code(width: int) -> int:
    """The largest code for which a tile's int32 sums cannot overflow."""
    return max(1, min(np.iinfo(np.int16).max, math.isqrt(2**31 // width)))


def uses_bytes(quantizer: ScalarQuantizer) -> bool:
    return HAS_BYTE_DOT and quantizer.norm != 1 and quantizer.max_code <= MAX_BYTE


def lossless_quantizer(X: Array, embedding: Embedding) -> ScalarQuantizer | None:
    """The quantiser for which 8-bit rows are their own codes."""
    if X.itemsize > 1 or embedding.normalizes or _max_safe_code(X.shape[1]) < MAX_BYTE:
        return None
    return scalar_quantizer(embedding, np.full(X.shape[1], np.iinfo(X.dtype).min), 1.0, MAX_BYTE)


def fit_quantizer(
    X: Array, embedding: Embedding, k: int, sample_radii: Callable[[], Array]
) -> ScalarQuantizer:
    """A quantiser for `k` neighbours. The callable gives some queries' nearest embedded radii."""
    n_rows, width = X.shape
    wanted = min(_MAX_SAMPLE_ROWS, _SAMPLE_VALUES // width, n_rows // _ROWS_PER_SAMPLED_ROW)
    picks = stratified_rows(n_rows, min(n_rows, max(_MIN_SAMPLE_ROWS, wanted)))
    sample = X.take(picks, axis=0).astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        if embedding.normalizes:
            sample = np.nan_to_num(unit_rows(sample))
        low = sample.min(axis=0)
        extents = sample.max(axis=0) - low
        extent = float(extents.max())
        if embedding.norm == NO_NORM:
            max_code = _max_safe_code(width)
            step = _INNER_PRODUCT_EXTENTS * extent / max_code
        else:
            ordered = np.sort(sample_radii(), axis=0)
            radii = (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
            step, max_code = _choose_step_and_max_code(X.shape, embedding.norm, k, extent, radii)
        step = step if 1e-300 < step < 1e300 else 1.0
        margins = np.floor(np.maximum(max_code - extents / step, 0) / 2)
        quantizer = scalar_quantizer(embedding, low - step * margins, step, max_code)
    return quantizer._replace(folds=step < extent / max_code)


def _intrinsic_dimension(radii: Array, width: int) -> float:
    """The power of a radius with which the rows within it grow, from the sorted `radii`."""
    growth = np.log(radii[-1] / radii[len(radii) // 4])  # The rows grow fourfold over this.
    return float(np.clip(np.nan_to_num(math.log(4) / growth, nan=1), 1, width))


def _choose_step_and_max_code(
    shape: tuple[int, ...], norm: int, k: int, extent: float, radii: Array
) -> tuple[float, int]:
    """Bytes over the data's whole extent where they pay, and else 16-bit codes.

    Rounding widens a query's radius by the proportion `step * widening`, and so the filter passes
    (1 + step * widening) ** dimension times the rows that an exact one would.
    """
    n_rows, width = shape
    max_code = _max_safe_code(width)
    step = extent / max_code  # Nothing is folded.
    radius = float(radii[-1])
    if radius > 0 and max_code != MAX_BYTE:
        dimension = _intrinsic_dimension(radii, width)
        cell_diagonal = width ** (1 / norm)
        widening = _PAIR_ERROR * cell_diagonal / radius
        byte_step = extent / MAX_BYTE
        may_use_bytes = norm == 2 and HAS_BYTE_DOT and max_code > MAX_BYTE and extent > 0
        if may_use_bytes and _bytes_pay(n_rows, width, k, dimension, byte_step * widening):
            step, max_code = byte_step, MAX_BYTE
        else:
            fine_enough = _LOG_OVERSHOOT / dimension * radius / (_PAIR_ERROR * cell_diagonal)
            spans_a_neighborhood = _RANGE_IN_GAPS * radius / cell_diagonal / max_code
            step = min(step or math.inf, max(fine_enough, spans_a_neighborhood))
    return step, max_code


def _bytes_pay(n_rows: int, width: int, k: int, dimension: float, widening: float) -> bool:
    """Bytes halve a tile's cost, but let more rows through to the exact distance."""
    pushes = k * math.log(n_rows / k)  # A query expects so many from rows in random order.
    false_positives = pushes * math.expm1(min(_MAX_EXPONENT, dimension * math.log1p(widening)))
    wasted = false_positives * (_costs.NEIGHBOR / 2 + 2 * _costs.TERM * width)
    return wasted < n_rows * width * _costs.TILED_TERM / 2


@inline
def _inverse_length(X: Dense, row: int) -> float:
    squares = zero_partials()
    for column in range(0, X.shape[1], LANES):
        values = load_dense(X, row * X.shape[1] + column, X.shape[1] - column, squares)
        squares = simd.fma(values, values, squares)
    square = simd.sum(squares)
    if square == 0:
        return 0.0
    return 1 / math.sqrt(square) if UNDERFLOW**2 <= square < math.inf else math.nan


@kernel
def encode_rows(
    X: Dense,
    start: int,
    stop: int,
    quantizer: ScalarQuantizer,
    codes: Array,
    offsets: Array,
    first: int,
) -> float:
    """Write the codes of a range of rows from row `first` on, and return their largest error.

    `codes` is uint8 or int16, as wide as `quantizer.origin`. `offsets` gets each row's own term
    of the tile's score. A row without a cosine has an infinite error, so that it is measured.
    """
    is_l1 = quantizer.norm == 1
    is_inner_product = quantizer.norm == NO_NORM
    max_code = float(quantizer.max_code)
    period = 2.0 * quantizer.max_code
    frequency = 1 / period
    twice_middle = 2.0 * ((quantizer.max_code + 1) // 2)
    max_error = 0.0
    for row in range(start, stop):
        factor = _inverse_length(X, row) if quantizer.normalizes else 1.0
        errors, squares = zero_partials(), zero_partials()
        for column in range(0, X.shape[1], LANES):
            values = load_dense(X, row * X.shape[1] + column, X.shape[1] - column, errors)
            shifted = simd.fma(values, factor, -simd.load(quantizer.origin, column))
            scaled = shifted * quantizer.scale
            periods = simd.fma(scaled, frequency, _TO_INTEGER) - _TO_INTEGER
            folded = simd.minimum(simd.abs(simd.fma(periods, -period, scaled)), max_code)
            code = (folded + _TO_INTEGER) - _TO_INTEGER
            wanted = scaled if is_inner_product else folded
            # The first term covers float64's own rounding in the lines above.
            error = simd.fma(simd.abs(scaled), 2.0**-49, simd.abs(wanted - code))
            if is_l1:
                errors += error
            else:
                errors = simd.fma(error, error, errors)
                squares = simd.fma(code, code - twice_middle, squares)
            narrowed = simd.cast(simd.cast(code, np.int32), codes)
            simd.store(codes, (first + row - start) * codes.shape[1] + column, narrowed)
        row_error = simd.sum(errors)
        max_error = max(max_error, row_error if row_error < math.inf else math.inf)
        offset = -(int(simd.sum(squares)) >> 1) if quantizer.norm == 2 else 0
        write(offsets, first + row - start, offset)
    return max_error if is_l1 else math.sqrt(max_error)
