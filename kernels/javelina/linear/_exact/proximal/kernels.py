"""The passes over the columns that minimise a quadratic model of the loss plus a penalty.

A coordinate is one output's weight for one column. The model's Hessian is never formed: a kernel
keeps the `change` of the scores that the step makes, so a coordinate costs its column's entries.
Arrays along the rows are (outputs, rows), as in `row_loss`.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.random import shuffle_in_place
from javelina._data.row_algebra import row_axpy, row_dot
from javelina._data.rows import Array, Rows, entry, is_dense, span, values
from javelina.linear._penalties import proximal_step
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read

# The rows of `Model.terms`, each with an element a coordinate.
GRADIENT, DIAGONAL, L2, BELOW, ABOVE, WEIGHTS = range(6)
# The rows of the conjugate gradients' vectors. INVERSE, the preconditioner, is 0 off the face.
STEP, RESIDUAL, DIRECTION, PRODUCT, INVERSE = range(5)
DAMPING = 1e-12  # of the diagonal: collinear columns would make the Hessian singular


class Model(NamedTuple):
    columns: Rows
    starts: Array  # (outputs + 1,): where each output's coordinates begin
    members: Array  # each coordinate's column
    terms: Array  # the loss's gradient and Hessian diagonal, the penalty's shape, and the weights
    hessian: Array
    coupling: Array
    change: Array
    work: Array  # (outputs + 2, rows)


@inline
def _weighted_entry(
    columns: Rows, start: int, at: int, hessian: Array, scores: Array, origin: int, squared: bool
) -> Any:
    row, value = entry(columns, start, at)
    return value * read(hessian, origin + row) * (value if squared else read(scores, origin + row))


@inline
def _weighted_dot(
    columns: Rows, column: int, hessian: Array, scores: Array, origin: int, squared: bool
) -> Any:
    """Σ x × hessian × scores over a column, or if `squared`, Σ x² × hessian."""
    start, stop = span(columns, column)
    if is_dense(columns):
        rest = stop - (stop - start) % LANES
        sums = simd.full(0, np.float64)
        for position in range(start, rest, LANES):
            chunk, at = simd.load(values(columns), position), origin + position - start
            other = chunk if squared else simd.load(scores, at)
            sums = simd.fma(chunk * simd.load(hessian, at), other, sums)
        total = simd.sum(sums)
    else:
        rest = stop - (stop - start) % 2
        even = odd = 0.0  # two sums hide the latency of an addition
        for position in range(start, rest, 2):
            even += _weighted_entry(columns, start, position, hessian, scores, origin, squared)
            odd += _weighted_entry(columns, start, position + 1, hessian, scores, origin, squared)
        total = even + odd
    for position in range(rest, stop):
        total += _weighted_entry(columns, start, position, hessian, scores, origin, squared)
    return total


@inline
def _clear(array: Array) -> None:
    for at in range(0, array.size, LANES):
        simd.store(array, at, simd.full(0, np.float64))


@inline
def _coupled_sum(coupling: Array, scores: Array, row: int) -> Any:
    total = simd.full(0, np.float64)
    for at in range(row, coupling.size, coupling.shape[1]):
        total = simd.fma(simd.load(coupling, at), simd.load(scores, at), total)
    return total


@kernel
def column_products(columns: Rows, vectors: Array, first: int, last: int, out: Array) -> None:
    """Fill `out[:, first:last]` with those columns' products with each of `vectors`."""
    for column in range(first, last):
        for output in range(len(vectors)):
            out[output, column] = row_dot(columns, column, vectors, output * vectors.shape[1])


@kernel
def fill_diagonal(model: Model, first: int, last: int) -> None:
    hessian = model.hessian
    for output in range(len(hessian)):
        origin = output * hessian.shape[1]
        for at in range(max(first, model.starts[output]), min(last, model.starts[output + 1])):
            total = _weighted_dot(model.columns, model.members[at], hessian, hessian, origin, True)
            model.terms[DIAGONAL, at] = total


@kernel
def add_scores(columns: Rows, starts: Array, members: Array, vector: Array, out: Array) -> None:
    """Add the scores of a `vector` of coordinates to `out`."""
    for output in range(len(out)):
        for at in range(starts[output], starts[output + 1]):
            if vector[at] != 0:
                row_axpy(columns, members[at], vector[at], out, output * out.shape[1], False)


@kernel
def apply_hessian(hessian: Array, coupling: Array, scores: Array, out: Array) -> float:
    """Multiply each row's `scores` by its Hessian, into `out`. Returns the quadratic form."""
    stride = hessian.shape[1]
    form = simd.full(0, np.float64)
    for row in range(0, stride, LANES):
        coupled = _coupled_sum(coupling, scores, row)
        for at in range(row, hessian.size, stride):
            score = simd.load(scores, at)
            product = simd.load(hessian, at) * score
            if len(coupling):
                z = simd.load(coupling, at)
                product -= z * (coupled - z * score)
            simd.store(out, at, product)
            form = simd.fma(product, score, form)
    return simd.sum(form)  # type: ignore[no-any-return]


@kernel
def face_products(model: Model, inverse: Array, out: Array) -> None:
    """The product of `model.work` with each coordinate's column, where `inverse` is not zero."""
    for output in range(len(model.hessian)):
        origin = output * model.work.shape[1]
        for at in range(model.starts[output], model.starts[output + 1]):
            out[at] = 0
            if inverse[at] != 0:
                out[at] = row_dot(model.columns, model.members[at], model.work, origin)


@inline
def _sweep_output(model: Model, output: int, order: Array) -> float:
    """Minimise along each of an output's coordinates. Returns Σ diagonal × step²."""
    columns, terms, change = model.columns, model.terms, model.change
    origin = output * change.shape[1]
    progress = 0.0
    for at in order:
        column, weight = model.members[at], terms[WEIGHTS, at]
        slope = terms[GRADIENT, at] + terms[L2, at] * weight
        slope += _weighted_dot(columns, column, model.hessian, change, origin, False)
        if len(model.coupling):
            slope -= row_dot(columns, column, model.work, change.shape[1])
        curvature = terms[DIAGONAL, at] + terms[L2, at]
        below, above = terms[BELOW, at], terms[ABOVE, at]
        best = proximal_step(curvature * weight - slope, curvature, below, above)
        if curvature == 0 and below == above:  # a free intercept that no row feels
            best = weight
        if best != weight:
            terms[WEIGHTS, at] = best
            row_axpy(columns, column, best - weight, change, origin, False)
            progress += curvature * (best - weight) ** 2
    return progress


@inline
def _couple(model: Model, output: int, sign: float) -> None:
    """Take an output out of the rows' coupled sums in `work[0]`, or put it back.

    `work[1]` gets the other outputs' part of its gradient, which its own steps do not change.
    """
    stride = model.change.shape[1]
    for row in range(0, stride, LANES):
        z = simd.load(model.coupling, output * stride + row)
        own = z * simd.load(model.change, output * stride + row)
        coupled = simd.fma(own, sign, simd.load(model.work, row))
        simd.store(model.work, row, coupled)
        simd.store(model.work, stride + row, z * coupled)


@kernel
def sweep(model: Model, order: Array, seed: int, enough: float, progress: Array) -> int:
    """Coordinate descent in random order, a sweep for each element of `progress`, which it fills.

    It stops at a sweep whose progress is `enough` or less. Returns the sweeps made.
    """
    is_coupled = len(model.coupling) > 0
    if is_coupled:
        for row in range(0, model.change.shape[1], LANES):
            simd.store(model.work, row, _coupled_sum(model.coupling, model.change, row))
    for count in range(len(progress)):
        progress[count] = 0
        for output in range(len(model.hessian)):
            own = order[model.starts[output] : model.starts[output + 1]]
            shuffle_in_place(own, len(own), seed + count)
            if is_coupled:
                _couple(model, output, -1.0)
            progress[count] += _sweep_output(model, output, own)
            if is_coupled:
                _couple(model, output, 1.0)
        if progress[count] <= enough:
            return count + 1
    return len(progress)


@kernel
def conjugate_steps(model: Model, vectors: Array, count: int, enough: float) -> bool:
    """Up to `count` steps of preconditioned conjugate gradients. Returns whether they are over."""
    terms, scores = model.terms, model.work[: len(model.hessian)]
    step, residual, direction = vectors[STEP], vectors[RESIDUAL], vectors[DIRECTION]
    product, inverse = vectors[PRODUCT], vectors[INVERSE]
    norm = 0.0
    for at in range(len(step)):
        norm += residual[at] ** 2 * inverse[at]
    for _ in range(count):
        if norm <= enough:
            return True
        _clear(scores)
        add_scores(model.columns, model.starts, model.members, direction, scores)
        apply_hessian(model.hessian, model.coupling, scores, scores)
        face_products(model, inverse, product)
        curvature = 0.0
        for at in range(len(step)):
            product[at] += (terms[L2, at] + DAMPING * terms[DIAGONAL, at]) * direction[at]
            curvature += product[at] * direction[at]
        if not curvature > 0:
            return True
        length, previous = norm / curvature, norm
        norm = 0.0
        for at in range(len(step)):
            step[at] += length * direction[at]
            residual[at] -= length * product[at]
            norm += residual[at] ** 2 * inverse[at]
        for at in range(len(step)):
            direction[at] = residual[at] * inverse[at] + norm / previous * direction[at]
    return norm <= enough
