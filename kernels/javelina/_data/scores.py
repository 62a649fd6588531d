"""`X @ coef.T + intercept`, for one output or for thousands.

Many outputs are packed into panels of 16, feature-major, so that an entry of `X` costs one
vector multiply-add a panel, and a panel stays in cache over a tile of rows. A few outputs, or a
few rows, are not worth packing and take one dot product each. A frame's columns are not turned
into rows for a panel's worth of outputs or fewer: a lane then holds a row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from javelina._data.fitted import require_array
from javelina._data.frames import Columns, checked_values, gather_tile
from javelina._data.row_algebra import four_lane_dots, lane_dot, row_dot
from javelina._data.rows import Array, Matrix, Rows, as_rows, is_dense, read_only, values
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, require_result, round_up
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.lanes import item_bytes
from javelina.runtime.simd.machine import read, write

_HALF = LANES // 2
_FEW_OUTPUTS = 2
_FEW_ROWS = 8  # Packing for fewer dense rows costs more than it saves.
_TILE_ROWS = 128
# Sparse rows use a weight only now and then. Where the panels together outgrow the cache, a tile
# must be tall enough to pay for fetching one.
_TALL_TILE_ROWS = 4096
_CACHED_WEIGHTS = 1 << 18
_ROW_LANES = 32  # So many sums hide the latency of a multiply-add.


@inline
def _six_row_dots(X: Rows, row: int, panels: Array, origin: int) -> Any:
    """With half a panel. Float64 sums then take twelve of AVX2's sixteen registers."""
    entries, width = values(X), X.shape[1]
    a = b = c = d = e = f = simd.full(0, panels, _HALF)
    for column in range(width):
        weights, at = simd.load(panels, origin + column * LANES, _HALF), row * width + column
        a = simd.fma(read(entries, at), weights, a)
        b = simd.fma(read(entries, at + width), weights, b)
        c = simd.fma(read(entries, at + 2 * width), weights, c)
        d = simd.fma(read(entries, at + 3 * width), weights, d)
        e = simd.fma(read(entries, at + 4 * width), weights, e)
        f = simd.fma(read(entries, at + 5 * width), weights, f)
    return a, b, c, d, e, f


@kernel
def panel_scores(
    X: Rows, panels: Array, intercept: Array, first: int, last: int, out: Array
) -> None:
    """Fill `out[first:last]`. `panels` comes from `_pack_panels`."""
    n_outputs = out.shape[1]
    height = _TILE_ROWS if is_dense(X) or panels.size <= _CACHED_WEIGHTS else _TALL_TILE_ROWS
    for tile in range(first, last, height):
        stop = min(tile + height, last)
        for output in range(0, n_outputs, LANES):
            origin, count = output * X.shape[1], n_outputs - output
            bias = simd.load_first(intercept, output, count)
            if is_dense(X) and item_bytes(values(X)) == 8 and stop - first >= 6:
                for half in range(0, min(count, LANES), _HALF):
                    shift = simd.load_first(intercept, output + half, count - half, _HALF)
                    for start in range(tile, stop, 6):
                        row = min(start, stop - 6)  # The last six may overlap those before.
                        six = _six_row_dots(X, row, panels, origin + half)
                        for step in range(6):
                            at = (row + step) * n_outputs + output + half
                            simd.store_first(out, at, six[step] + shift, count - half)
            elif is_dense(X):
                for row in range(tile, stop, 4):
                    end = stop - 1
                    four = row, min(row + 1, end), min(row + 2, end), min(row + 3, end)
                    sums = four_lane_dots(X, four, panels, origin)
                    for step in range(min(4, stop - row)):
                        at = (row + step) * n_outputs + output
                        simd.store_first(out, at, sums[step] + bias, count)
            else:
                for row in range(tile, stop):
                    scores = lane_dot(X, row, panels, origin) + bias
                    simd.store_first(out, row * n_outputs + output, scores, count)


@kernel
def linear_scores_kernel(
    X: Rows, coef: Array, intercept: Array, first: int, last: int, out: Array
) -> None:
    """Write rows `first` to `last` of `X @ coef.T + intercept` into the same rows of `out`.

    `X` is (rows, features), `coef` (outputs, features), `intercept` (outputs,) and `out`
    (rows, outputs), all C-contiguous floats. Nothing is checked.
    """
    height = 1 if is_dense(X) else _TILE_ROWS  # Sparse rows are smaller than their weights.
    for tile in range(first, last, height):
        for output in range(coef.shape[0]):
            origin = output * coef.shape[1]
            for row in range(tile, min(tile + height, last)):
                out[row, output] = row_dot(X, row, coef, origin) + intercept[output]


@kernel
def _column_scores(
    table: Array, tile: Array, coef: Array, intercept: Array, first: int, last: int, out: Array
) -> None:
    """For the `table` of `Columns`. `tile` has a row for each column, and one for their sums."""
    width, height = len(table), tile.shape[1]
    for start in range(first, last, height):
        count = min(height, last - start)
        gather_tile(table, start, count, tile, (1, height))
        for output in range(len(coef)):
            for row in range(0, count, _ROW_LANES):
                sums = simd.full(0, tile, _ROW_LANES)
                for column in range(width):
                    chunk = simd.load(tile, column * height + row, _ROW_LANES)
                    sums = simd.fma(read(coef, output * width + column), chunk, sums)
                simd.store(tile, width * height + row, sums + read(intercept, output))
            for row in range(count):
                write(out, (start + row) * len(coef) + output, read(tile, width * height + row))


def _is_worth_packing(X: Any, n_outputs: int) -> bool:
    if n_outputs <= (LANES if isinstance(X, Columns) else _FEW_OUTPUTS):
        return False
    if isinstance(X, np.ndarray | Columns):
        return bool(X.shape[0] >= _FEW_ROWS)
    # Packing a weight costs as much as one fetch from far memory, or three from near caches.
    fetches = 1 if n_outputs * X.shape[1] > 4 * _CACHED_WEIGHTS else 3
    return bool(X.data.size * n_outputs >= fetches * X.shape[1] * round_up(n_outputs, LANES))


def _pack_panels(coef: Array, team: Team | None) -> Array:
    """(outputs, features) as (panels, features, lanes), padded with zeros."""
    panels = aligned_zeros((-(-len(coef) // LANES), coef.shape[1], LANES), coef.dtype)
    whole, rest = divmod(len(coef), LANES)

    def pack(first: int, last: int) -> None:
        part, into = coef[:, first:last], panels[:, first:last]
        into[:whole] = part[: whole * LANES].reshape(whole, LANES, last - first).transpose(0, 2, 1)
        into[whole:, :, :rest] = part[whole * LANES :].T

    if team is None:
        pack(0, coef.shape[1])
    else:
        team.map_rows(pack, coef.shape[1], 4 * panels.size)
    return panels


def _require_shapes(X: Matrix, coef: Any, intercept: Any) -> None:
    """A user may have replaced a model's weights, and the kernels check no bounds."""
    if not isinstance(coef, np.ndarray) or coef.ndim != 2:
        raise ValueError("The model's weights must be a dense array of outputs × features.")
    require_array(coef, "coef_, outputs × features,", (len(coef), X.shape[1]))
    require_array(intercept, "intercept_", coef.shape[:1])


def linear_scores(X: Matrix | Columns, coef: Array, intercept: Array, n_jobs: int | None) -> Array:
    """(rows, outputs) for `X` from `check_query`, and `coef` of (outputs, features)."""
    with Team(n_jobs) as team:
        scores = linear_scorer(coef, intercept, team)(X)
    # A value that is not finite spoils its row's scores, so the values need no pass of their own.
    if not isinstance(X, np.ndarray) and not np.isfinite(scores[:, :1]).all():
        checked_values(X, n_jobs)
    return scores


def linear_scorer(
    coef: Array, intercept: Array, team: Team | None = None
) -> Callable[[Matrix | Columns], Array]:
    """A function from a block of a checked matrix to (rows, outputs), thread-safe without a team.

    The weights are packed once, by the first block that is large enough to gain from it.
    """
    forms: dict[tuple[bool, Any], tuple[Array, Array]] = {}

    def score(X: Any) -> Array:
        _require_shapes(X, coef, intercept)
        X = X.ready if isinstance(X, Columns) and X.ready is not None else X
        stored = X if isinstance(X, np.ndarray | Columns) else X.data
        dtype = np.promote_types(stored.dtype, coef.dtype)
        packed = _is_worth_packing(X, len(coef))
        if (packed, dtype) not in forms:  # A race packs twice, and does no other harm.
            weights = coef.astype(dtype, copy=False)
            weights = _pack_panels(weights, team) if packed else np.ascontiguousarray(weights)
            bias = np.ascontiguousarray(intercept, dtype)
            forms[packed, dtype] = read_only(weights), read_only(bias)
        require_result(X.shape[0], len(coef), dtype.itemsize)
        out, form = np.empty((X.shape[0], len(coef)), dtype), forms[packed, dtype]

        def fill(first: int, last: int) -> None:
            if not isinstance(X, Columns):
                fill_rows = panel_scores if packed else linear_scores_kernel
                fill_rows(as_rows(X), *form, first, last, out)
            elif packed:
                for start in range(first, last, X.block_rows):
                    rows = read_only(X.rows(start, min(start + X.block_rows, last)))
                    panel_scores(rows, *form, 0, len(rows), out[start:])
            else:
                height = min(_TILE_ROWS, round_up(X.block_rows, _ROW_LANES))
                tile = aligned_zeros((X.shape[1] + 1, height), dtype)
                _column_scores(X.table, tile, *form, first, last, out)

        if team is None:
            fill(0, len(out))
        else:
            work = stored.size * (1 + len(coef) / 4) + 8 * out.size
            most = len(out) // _ROW_LANES if isinstance(X, Columns) else None
            team.map_rows(fill, len(out), work, most=most)
        return out

    return score
