"""`X @ coef.T + intercept`, for one output or for thousands.

Many outputs are packed into panels of 16, feature-major, so that an entry of `X` costs one
vector multiply-add a panel, and a panel stays in cache over a tile of rows. A few outputs, or a
few rows, are not worth packing and take one dot product each. Scores have the weights' dtype.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from javelina._data.fitted import require_array
from javelina._data.row_algebra import four_lane_dots, lane_dot, row_dot
from javelina._data.rows import Array, Matrix, Rows, as_rows, is_dense, read_only, stored_entries
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import aligned_zeros, require_result
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES

_FEW_OUTPUTS = 2
_FEW_USES = 8  # Packing a weight that is used less often costs more than it saves.
_TILE_ROWS = 128
# Sparse rows use a weight only now and then. Where the panels together outgrow the cache, a tile
# must be tall enough to pay for fetching one.
_TALL_TILE_ROWS = 4096
_CACHED_WEIGHTS = 1 << 18


@kernel
def panel_scores(
    X: Rows, panels: Array, intercept: Array, first: int, last: int, out: Array
) -> None:
    """Fill `out[first:last]`. `panels` comes from `pack_panels`."""
    n_outputs = out.shape[1]
    height = _TILE_ROWS if is_dense(X) or panels.size <= _CACHED_WEIGHTS else _TALL_TILE_ROWS
    for tile in range(first, last, height):
        stop = min(tile + height, last)
        for output in range(0, n_outputs, LANES):
            origin, count = output * X.shape[1], n_outputs - output
            bias = simd.load_first(intercept, output, count)
            if is_dense(X):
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
    height = 1 if is_dense(X) else _TILE_ROWS  # sparse rows are smaller than the weights they read
    for tile in range(first, last, height):
        for output in range(coef.shape[0]):
            origin = output * coef.shape[1]
            for row in range(tile, min(tile + height, last)):
                out[row, output] = row_dot(X, row, coef, origin) + intercept[output]


def pack_panels(coef: Array, lanes: int = LANES, team: Team | None = None) -> Array:
    """(outputs, features) as (panels, features, lanes), padded with zeros."""
    n_outputs, n_features = coef.shape
    panels = aligned_zeros((-(-n_outputs // lanes), n_features, lanes), coef.dtype)
    whole, rest = divmod(n_outputs, lanes)

    def pack(first: int, last: int) -> None:
        part, into = coef[:, first:last], panels[:, first:last]
        into[:whole] = part[: whole * lanes].reshape(whole, lanes, last - first).transpose(0, 2, 1)
        into[whole:, :, :rest] = part[whole * lanes :].T

    if team is None:
        pack(0, n_features)
    else:
        team.map_rows(pack, n_features, 4 * panels.size)
    return panels


def _require_shapes(X: Matrix, coef: Any, intercept: Any) -> None:
    """A user may have replaced a model's weights, and the kernels check no bounds."""
    if not isinstance(coef, np.ndarray) or coef.ndim != 2:
        raise ValueError("The model's weights must be a dense array of outputs × features.")
    require_array(coef, "coef_, outputs × features,", (len(coef), X.shape[1]))
    require_array(intercept, "intercept_", coef.shape[:1])


def linear_scores(X: Matrix, coef: Array, intercept: Array, n_jobs: int | None) -> Array:
    """(rows, outputs) for a checked `X`, `coef` (outputs, features) and `intercept` (outputs,)."""
    with Team(n_jobs) as team:
        return linear_scorer(coef, intercept, team)(X)


def linear_scorer(
    coef: Array, intercept: Array, team: Team | None = None
) -> Callable[[Matrix], Array]:
    """A function from a block of a checked matrix to (rows, outputs), thread-safe without a team.

    The weights are packed once, by the first block that is large enough to gain from it.
    """
    forms: dict[tuple[bool, Any], tuple[Array, Array]] = {}

    def score(block: Matrix) -> Array:
        _require_shapes(block, coef, intercept)
        entries, rows = stored_entries(block), as_rows(block)
        stored = block if isinstance(block, np.ndarray) else block.data
        dtype = np.promote_types(stored.dtype, coef.dtype)
        packed = len(coef) > _FEW_OUTPUTS and entries >= _FEW_USES * block.shape[1]
        if (packed, dtype) not in forms:  # a race packs twice, and nothing worse
            weights = coef.astype(dtype, copy=False)
            weights = pack_panels(weights, LANES, team) if packed else np.ascontiguousarray(weights)
            bias = np.ascontiguousarray(intercept, dtype)
            forms[packed, dtype] = read_only(weights), read_only(bias)
        require_result(block.shape[0], len(coef), dtype.itemsize)
        out = np.empty((block.shape[0], len(coef)), dtype)
        fill = partial(
            panel_scores if packed else linear_scores_kernel, rows, *forms[packed, dtype]
        )
        if team is None:
            fill(0, len(out), out)
        else:
            work = entries * (1 + len(coef) / 4) + out.size
            team.map_rows(lambda first, last: fill(first, last, out), len(out), work)
        return out

    return score
