# Re-estimation of every α at once.
#
# It maximises the log evidence, log ∫ p(t | w) N(w | 0, A⁻¹) dw with A = diag(α), after Tipping,
# "Sparse Bayesian Learning and the Relevance Vector Machine". Each iteration finds the posterior
# N(μ, Σ), sets α ← γ / μ² with γ = 1 − α diag(Σ), and prunes. These are steps 2 and 3, or equations
# 2.6 to 2.8, of the serial algorithm in Dong and Tian's paper on the parallel machine.

cdef double FIRST_PRIOR = 0.1  # α starts at this share of the precision that the data give.
cdef double RIDGE = 1e-8  # This share of a squared norm keeps the sample's Gram matrix definite.
cdef double MAX_CURVATURE = 0.25  # The logistic likelihood has no greater curvature.
cdef double NEGLIGIBLE_GAMMA = 1e-3
cdef double PRUNED_AT_ONCE = 0.05  # Many negligible functions can be all of Σγ, so this share goes.
cdef double MAX_GROWTH = 1e4  # An α grows by at most this factor in one iteration.
cdef double MAX_RATIO = 1e8  # It stands for γ / (α μ²) where μ is zero.


cdef int set_first_alpha(
    Workers workers, const Rows* rows, Posterior* p, int n_sampled, Ranked* pivots
) except -1 nogil:
    """Weak priors, which leave free what sets a function apart from its neighbours.

    Wide kernels help only as differences of large weights, which a firmer start never finds. That
    part of a function is measured by the Cholesky pivots of the first `n_sampled` functions.
    """
    cdef Py_ssize_t i
    cdef double scale
    for i in range(rows.count):
        p.curvature[i] = rows.weights[i] * (p.precision or MAX_CURVATURE)
    workers.squared_norms(p.basis, p.size, rows.count, p.curvature, p.alpha)
    for i in range(p.size):
        p.alpha[i] = p.alpha[i] or 1
        p.direction[i] = RIDGE * p.alpha[i]
        p.weights[i] = 0
    workers.hessian(p.basis, n_sampled, rows.count, p.curvature, p.factor)
    if factor_with_prior(p.factor, n_sampled, p.direction):
        raise FloatingPointError("The Hessian is not positive definite.")
    for i in range(n_sampled):
        pivots[i] = Ranked(p.factor[i * n_sampled + i] ** 2 / p.alpha[i], i)
    qsort(pivots, n_sampled, sizeof(Ranked), by_key)
    scale = (pivots[(n_sampled - 1) // 2].key + pivots[n_sampled // 2].key) / 2
    for i in range(p.size):
        p.alpha[i] *= FIRST_PRIOR * scale * p.size / n_sampled
    return 0


cdef int mark_pruned(Posterior* p, bint has_stalled, Ranked* order, double* growth) noexcept nogil:
    """Set the `growth` of the functions to prune to infinity, and count them.

    A function may be pruned when its best α, the others held, is infinite: q² ≤ s.
    """
    cdef int i, count = 0
    cdef double allowed = max(PRUNED_AT_ONCE * total_gamma(p), NEGLIGIBLE_GAMMA)
    for i in range(p.size):
        if p.alpha[i] * p.weights[i] ** 2 <= p.gamma[i] * (1 - p.gamma[i]):
            order[count] = Ranked(p.gamma[i], i)
            count += 1
    qsort(order, count, sizeof(Ranked), by_key)
    for i in range(count):
        allowed -= order[i].key
        if (order[i].key >= NEGLIGIBLE_GAMMA or allowed < 0) and not (has_stalled and i == 0):
            return i
        growth[order[i].index] = INFINITY
    return count


cdef void grow_and_prune(Posterior* p, int n_rows, const double* growth, int kept) noexcept nogil:
    cdef Py_ssize_t i, j, to = 0, column
    for i in range(p.size):
        if growth[i] == INFINITY:
            continue
        p.alpha[to] = p.alpha[i] * min(growth[i], MAX_GROWTH)
        p.weights[to], p.functions[to] = p.weights[i], p.functions[i]
        if to < i:
            copy(p.basis + to * n_rows, p.basis + i * n_rows, n_rows)
        column = 0
        for j in range(p.size if p.has_gram and kept < p.size else 0):
            if growth[j] != INFINITY:
                p.gram[to * kept + column] = p.gram[i * p.size + j]
                column += 1
        to += 1
    p.size = kept


cdef struct Progress:
    int n_iter, max_iter
    double tol
    bint has_converged


cdef int reestimate(
    Workers workers, const Rows* rows, Posterior* p, int n_sampled, Progress* progress, Arena* spare
) except -1 nogil:
    """From every function of `p.basis`, whose rows move up as others are pruned."""
    cdef double mode_tolerance = 1, change, precision
    cdef int i, n_pruned
    reserve(spare, 3 * p.size)
    cdef Ranked* order = <Ranked*>take(spare, 2 * p.size)
    cdef double* growth = take(spare, p.size)  # Equation 2.8 multiplies each α by this.
    set_first_alpha(workers, rows, p, n_sampled, order)
    while True:
        find_mode(workers, rows, p, mode_tolerance)
        progress.n_iter += 1
        precision = reestimated_precision(workers, rows, p) if p.precision else 0
        change = fabs(log(precision / p.precision)) if p.precision else 0
        for i in range(p.size):
            growth[i] = p.gamma[i] / max(p.alpha[i] * p.weights[i] ** 2, p.gamma[i] / MAX_RATIO)
            change = max(change, fabs(log(growth[i])))
        n_pruned = mark_pruned(p, change < progress.tol, order, growth)
        progress.has_converged = change < progress.tol and n_pruned == 0
        if progress.has_converged or progress.n_iter == progress.max_iter:
            return 0
        mode_tolerance = min(1.0, change)  # An exact mode is wasted on α that still move.
        p.precision = precision
        if p.size - n_pruned > p.max_whole:
            workers.spread.prune(growth, p.size)
        elif is_spread(p):
            workers.spread.clear()
        grow_and_prune(p, rows.count, growth, p.size - n_pruned)
