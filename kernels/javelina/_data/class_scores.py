"""From scores of (rows, classes) to winners and probabilities, on a team's threads."""

import math

import numpy as np

from javelina._data.rows import Array, read_only
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write
from javelina.runtime.simd.vector_math import exp

_UNDERFLOW = -707.0  # `exp` clamps its argument a little below this.
_TILE = 2048  # So many entries stay in the first cache between the passes of a softmax.
_WORK_PER_SCORE = 4


@kernel
def _fill_softmax(scores: Array, logarithm: bool, odds: Array, out: Array) -> None:
    """`odds` has room for a whole number of rows, and for one vector more."""
    width = out.shape[1]
    height = (len(odds) - LANES) // width
    for tile in range(0, len(out), height):
        origin, size = tile * width, min(height, len(out) - tile) * width
        for start in range(origin, origin + size, width):
            if scores.shape[1] < width:
                write(out, start, min(-read(scores, start // 2), 0.0))
                write(out, start + 1, min(read(scores, start // 2), 0.0))
                continue
            best = read(scores, start)
            for at in range(start + 1, start + width):
                best = max(best, read(scores, at))
            for at in range(start, start + width):
                write(out, at, read(scores, at) - best)
        for at in range(0, size, LANES):
            gaps = simd.cast(simd.load_first(out, origin + at, size - at), odds)
            simd.store(odds, at, simd.where(gaps < _UNDERFLOW, 0, exp(gaps)))
        for start in range(0, size, width):
            total = 0.0
            for at in range(start, start + width):
                total += read(odds, at)
            term = math.log(total) if logarithm else 1 / total
            for at in range(start, start + width):
                value = read(out, origin + at) - term if logarithm else read(odds, at) * term
                write(out, origin + at, value)


def winners(scores: Array, n_jobs: int | None) -> Array:
    """The number of each row's first best class. A vector of scores is as in `softmax`."""
    if scores.ndim == 1:
        return (scores > 0).view(np.uint8)
    out, work = np.empty(len(scores), np.intp), _WORK_PER_SCORE * scores.size
    with Team(n_jobs) as team:
        team.map_rows(lambda a, b: scores[a:b].argmax(1, out[a:b]), len(out), work)
    return out


def softmax(scores: Array, n_jobs: int | None, *, logarithm: bool = False) -> Array:
    """Each class's probability, or its logarithm, in the dtype of the scores.

    A vector of scores stands for two classes, of which the first scores zero.
    """
    out = np.empty((len(scores), 2 if scores.ndim == 1 else scores.shape[1]), scores.dtype)
    scores = read_only(np.ascontiguousarray(scores).reshape(len(scores), -1))
    room = max(_TILE, out.shape[1]) + LANES

    def fill(first: int, last: int) -> None:
        _fill_softmax(scores[first:last], logarithm, np.empty(room), out[first:last])

    with Team(n_jobs) as team:
        team.map_rows(fill, len(out), _WORK_PER_SCORE * out.size)
    return out
