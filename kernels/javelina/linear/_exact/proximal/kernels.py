"""Coordinate descent and conjugate gradients on a quadratic plus an elastic net.

Descent finds which weights are zero, and is all that nearly orthogonal columns need. Where it
crawls, the signs are held, which makes the problem smooth, and conjugate gradients take over. Moré
and Toraldo alternate so in "On the Solution of Large Quadratic Programming Problems with Bound
Constraints". A weight's pull is the quadratic's negative gradient, and a `state` gives them all.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.row_algebra import row_axpy, row_dot
from javelina._data.rows import Array, Rows, entry, is_dense, span, stored_entries, values
from javelina.linear import _costs
from javelina.linear._penalties import Penalty, proximal_step
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

_MOST_BLOCKINGS = 4  # After so many the signs are still changing, which takes a sweep.
_DAMPING = 1e-14  # This part of the diagonal gives collinear columns some curvature.

WEIGHTS, PULLS, FIRST_PULLS, DIAGONAL, OFFSETS = range(5)
N_VECTORS = 7  # Conjugate gradients have the last two, and borrow the pulls.


class Quadratic(NamedTuple):
    """Half a sum of squared errors, or a loss's second-order model if there are `places`.

    A pull is less `OFFSETS` times the state's last element. Before that, the state holds

    - with a Gram matrix, the pulls;
    - with columns, the residuals, whose part along the intercept is then the last element;
    - in a model, each output's fall in the scores, then the sum of those times `coupling`, then 1.
    """

    matrix: Rows  # It holds the Gram matrix, or the columns.
    is_gram: bool
    square: float  # This is the sum of the targets' squares.
    positive: bool
    n_penalised: int  # Any later weights are free.
    vectors: Array  # (N_VECTORS, weights)
    state: Array
    work: Array  # It has the state's size, or twice that in a model.
    members: Array  # The weights in play come first.
    places: Array = np.empty((0, 2), np.int64)  # Each is a column and its output's origin.
    hessian: Array = np.empty((0, 0))  # (outputs, rows). A row's is diag(hessian) − zzᵀ,
    coupling: Array = np.empty((0, 0))  # for these z if the outputs are classes.


def sweep_cost(matrix: Rows) -> float:
    """In nanoseconds. Each column is read and added, as a row is in a pass of Newton's method."""
    return float(_costs.NEWTON_ENTRY * stored_entries(matrix) + _costs.NEWTON_ROW * matrix.shape[0])


@inline
def _weighted_dot(
    columns: Rows, column: int, factors: Array, origin: int, scores: Array, other: int
) -> Any:
    """Σ x × factor × score over a column. `factors` is padded to whole vectors."""
    (start, stop), total = span(columns, column), 0.0
    if is_dense(columns):
        sums = simd.full(0, np.float64)
        for row in range(0, stop - start, LANES):
            chunk = simd.load_first(values(columns), start + row, stop - start - row)
            chunk *= simd.load(factors, origin + row)
            sums = simd.fma(chunk, simd.load_first(scores, other + row, stop - start - row), sums)
        return simd.sum(sums)
    for position in range(start, stop):
        row, value = entry(columns, start, position)
        total += value * read(factors, origin + row) * read(scores, other + row)
    return total


@kernel
def _modelled_pull(problem: Quadratic, index: int, state: Array) -> Any:
    column, origin = problem.places[index, 0], problem.places[index, 1]
    total = _weighted_dot(problem.matrix, column, problem.hessian, origin, state, origin)
    coupled = problem.coupling.size
    if coupled:
        total -= _weighted_dot(problem.matrix, column, problem.coupling, origin, state, coupled)
    return total


@kernel
def _modelled_add(problem: Quadratic, index: int, scale: float, state: Array) -> None:
    columns, column, origin = problem.matrix, problem.places[index, 0], problem.places[index, 1]
    row_axpy(columns, column, scale, state, origin, False)
    (start, stop), coupled = span(columns, column), problem.coupling.size
    for position in range(start, stop if coupled else start):
        row, value = entry(columns, start, position)
        term = scale * value * read(problem.coupling, origin + row)
        write(state, coupled + row, read(state, coupled + row) + term)


@kernel
def _modelled_products(problem: Quadratic, members: Array, step: Array, out: Array) -> None:
    """As adding all `members` and then pulling, but with each row's Hessian applied only once."""
    columns, places, work, z = problem.matrix, problem.places, problem.work, problem.coupling
    size, stride, spare = problem.hessian.size, problem.hessian.shape[1], len(problem.state)
    for j in members:
        row_axpy(columns, places[j, 0], step[j], work, places[j, 1], False)
    for row in range(0, stride, LANES):
        coupled = simd.full(0, np.float64)
        for at in range(row, z.size, stride):
            coupled = simd.fma(simd.load(z, at), simd.load(work, at), coupled)
        simd.store(work, size + row, coupled)
        for at in range(row, size, stride):
            product = simd.load(problem.hessian, at) * simd.load(work, at)
            simd.store(
                work, spare + at, product - simd.load(z, at) * coupled if z.size else product
            )
    for j in members:
        out[j] = row_dot(columns, places[j, 0], work, spare + places[j, 1])


@inline
def pull(problem: Quadratic, index: int, state: Array) -> Any:
    if problem.is_gram:
        return state[index]
    offset = problem.vectors[OFFSETS, index] * state[-1]
    if len(problem.places):
        return _modelled_pull(problem, index, state) - offset
    return row_dot(problem.matrix, index, state, 0) - offset


@inline
def add(problem: Quadratic, index: int, scale: float, state: Array) -> None:
    """What lowering a weight by `scale` does to the state."""
    if len(problem.places):
        _modelled_add(problem, index, scale, state)
    else:
        row_axpy(problem.matrix, index, scale, state, 0, False)
        state[-1] += scale * problem.vectors[OFFSETS, index]


@kernel
def column_products(columns: Rows, vectors: Array, first: int, last: int, out: Array) -> None:
    """Fill `out[:, first:last]` with those columns' products with each of `vectors`."""
    for column in range(first, last):
        for output in range(len(vectors)):
            out[output, column] = row_dot(columns, column, vectors, output * vectors.shape[1])


@kernel
def add_scores(columns: Rows, places: Array, weights: Array, out: Array) -> None:
    for index, weight in enumerate(weights):
        row_axpy(columns, places[index, 0], weight, out, places[index, 1], False)


@kernel
def fill_diagonal(columns: Rows, places: Array, hessian: Array, out: Array) -> None:
    for index in range(len(places)):
        column, origin, total = places[index, 0], places[index, 1], 0.0
        start, stop = span(columns, column)
        if is_dense(columns):
            total = _weighted_dot(columns, column, hessian, origin, values(columns), start)
        else:
            for position in range(start, stop):
                row, value = entry(columns, start, position)
                total += value * value * read(hessian, origin + row)
        out[index] = total


@kernel
def sweep(problem: Quadratic, members: Array, penalty: Penalty) -> float:
    """Minimise along each of the `members` in turn. Returns Σ curvature × step²."""
    progress = 0.0
    for j in members:
        l2, l1 = penalty.l2 * (j < problem.n_penalised), penalty.l1 * (j < problem.n_penalised)
        weight, diagonal = problem.vectors[WEIGHTS, j], problem.vectors[DIAGONAL, j]
        at_zero = pull(problem, j, problem.state) + diagonal * weight
        best = proximal_step(at_zero, diagonal + l2, -np.inf if problem.positive else -l1, l1)
        if best != weight and (diagonal > 0 or j < problem.n_penalised):
            problem.vectors[WEIGHTS, j] = best
            add(problem, j, weight - best, problem.state)
            progress += (diagonal + l2) * (best - weight) ** 2
    return progress


@kernel
def multiply(problem: Quadratic, members: Array, l2: float, step: Array, out: Array) -> None:
    """The Hessian times a `step` of the `members`. `work` gets what it takes from the state."""
    for at in range(len(problem.state)):
        problem.work[at] = 0
    if len(problem.places):
        _modelled_products(problem, members, step, out)
    else:
        for j in members:
            add(problem, j, step[j], problem.work)
        for j in members:
            out[j] = pull(problem, j, problem.work)
    for j in members:
        ridge = l2 * (j < problem.n_penalised) + _DAMPING * problem.vectors[DIAGONAL, j]
        out[j] += ridge * step[j]


@kernel
def conjugate_steps(
    problem: Quadratic, members: Array, penalty: Penalty, enough: float, most: int, is_signed: bool
) -> int:
    """With the L1 term's slopes held, until the squared residual is `enough`. Returns the steps.

    If `is_signed`, a step ends where a weight reaches zero, and that weight stays there. The rest
    of such a step is tried next, bent so that no other weight passes zero.
    """
    weights, diagonal, work = problem.vectors[WEIGHTS], problem.vectors[DIAGONAL], problem.work
    residual, direction, product = problem.vectors[PULLS], problem.vectors[-2], problem.vectors[-1]
    (l2, l1), is_bent, blockings = penalty, False, 0
    for j in members:
        kink = (l2 * weights[j] + l1 * np.sign(weights[j])) * (j < problem.n_penalised)
        residual[j] = pull(problem, j, problem.state) - kink
        direction[j] = residual[j] / (diagonal[j] + l2)
    for count in range(most):
        slope = curvature = overlap = norm = 0.0
        multiply(problem, members, l2, direction, product)
        for j in members:
            slope += direction[j] * residual[j]
            curvature += direction[j] * product[j]
        if not curvature > 0:
            return count + 1
        best = 1.0 if is_bent and 2 * slope > curvature else max(slope / curvature, 0.0)
        length, crossings = best, 0
        for j in members:
            if is_signed and weights[j] * (weights[j] + best * direction[j]) < 0:
                length, crossings = min(length, -weights[j] / direction[j]), crossings + 1
        for j in members:
            is_blocked = crossings > 0 and -weights[j] / direction[j] == length
            weights[j] = 0.0 if is_blocked else weights[j] + length * direction[j]
            residual[j] -= length * product[j]
            scaled = residual[j] / (diagonal[j] + l2) if weights[j] else 0.0
            norm, overlap = norm + scaled * residual[j], overlap - scaled * product[j]
        for at in range(len(problem.state)):
            problem.state[at] -= length * work[at]
        is_bent, blockings = crossings > 1, blockings + (crossings > 0)
        if (norm <= enough or blockings >= _MOST_BLOCKINGS) and not is_bent:
            return count + 1
        momentum = max(overlap, 0.0) / curvature  # Hestenes and Stiefel's survives a blocking.
        for j in members:
            step = residual[j] / (diagonal[j] + l2) + momentum * direction[j]
            if is_bent:
                step = (best - length) * direction[j]
                step = -weights[j] if weights[j] * (weights[j] + step) < 0 else step
            direction[j] = step if weights[j] else 0.0
    return most
