# The Laplace approximation of a linear model with one Gaussian prior a weight.
#
# As in Tipping, "Sparse Bayesian Learning and the Relevance Vector Machine", Newton's method finds
# the mode μ of log p(t | w) − wᵀAw / 2, where A = diag(α). With the Hessian H = ΦᵀBΦ + A, the
# posterior is N(μ, Σ = H⁻¹), and the log evidence is log p(t | μ) − (μᵀAμ − log|A| + log|H|) / 2.
# The Newton step is equations 2.6 and 2.7 of Dong and Tian, whose H has the opposite sign.

cdef double LEAST_CURVATURE = 1e-30  # This keeps products clear of the slow denormals.
cdef double JITTER = 1e-13  # Rounding takes less than this share from a diagonal entry.
cdef int MOST_STEPS = 100, MOST_HALVINGS = 40, INVERTED_WHOLE = 32
cdef int CHORD_STEPS = 3  # So many steps reuse the last factor, between two Hessians.
cdef int CHORD_SIZE = 24  # With so many functions, a Hessian costs more than those steps.
cdef double MIN_GAMMA = 1e-15  # Rounding can take 1 − αΣ below zero.
cdef double MAX_PRECISION = 1e6  # An exact fit would otherwise make the Hessian singular.
cdef double MIN_FREEDOM = 1e-3  # Rounding can take N − Σγ to zero or below.


cdef struct Rows:  # The rows are this process's, but the totals are of all processes.
    int count
    const double* target
    const double* weights  # Each multiplies its row's log-likelihood.
    double total_weight, total_count
    bint is_weighted


cdef struct Posterior:
    Arena arena
    int size
    int max_whole  # With more functions, `factor` and `gram` are the workers' spread ones.
    double precision  # It is that of the noise, and 0 for the logistic likelihood.
    double log_posterior, log_evidence
    double* basis  # Φᵀ: functions × rows
    int64_t* functions  # The caller numbers the functions so.
    double* alpha
    double* weights  # μ
    double* gamma  # 1 − αΣᵢᵢ is near 1 if the data fix a weight, and near 0 if the prior does.
    double* direction
    double* trial_weights
    double* factor  # It is L, where H = LLᵀ. After `find_mode` it is L⁻¹.
    double* gram  # With `has_gram`, it is a Gaussian model's H − A at a precision of one.
    bint has_gram
    double* outputs  # This and all below have an entry for each row.
    double* odds  # exp(−|output|)
    double* residual
    double* curvature  # This is the diagonal of B.
    double* change
    double* trial_outputs
    double* trial_odds


cdef int shape_posterior(
    Posterior* p, int size, int n_rows, double precision, double* basis, int max_whole=INT_MAX
) except -1 nogil:
    """Make room. Without a `basis` to work in, there is room for one."""
    cdef Py_ssize_t m = size, n = n_rows, own = (basis == NULL) * m * n
    cdef Py_ssize_t whole = min(size, max_whole), gram = (precision > 0) * whole * whole
    reserve(&p.arena, own + gram + whole * whole + 6 * m + 7 * n)
    p.size, p.max_whole, p.precision, p.has_gram = size, max_whole, precision, False
    p.basis = take(&p.arena, own) if basis == NULL else basis
    p.functions = <int64_t*>take(&p.arena, m)
    p.alpha = take(&p.arena, m)
    p.weights = take(&p.arena, m)
    p.gamma = take(&p.arena, m)
    p.direction = take(&p.arena, m)
    p.trial_weights = take(&p.arena, m)
    p.factor = take(&p.arena, whole * whole)
    p.gram = take(&p.arena, gram)
    p.outputs = take(&p.arena, n)
    p.odds = take(&p.arena, n)
    p.residual = take(&p.arena, n)
    p.curvature = take(&p.arena, n)
    p.change = take(&p.arena, n)
    p.trial_outputs = take(&p.arena, n)
    p.trial_odds = take(&p.arena, n)
    return 0


cdef inline bint is_spread(const Posterior* p) noexcept nogil:
    return p.size > p.max_whole


cdef int factor_with_prior(double* hessian, int size, const double* alpha) noexcept nogil:
    cdef int info = 0
    cdef Py_ssize_t i
    for i in range(size):
        hessian[i * size + i] += max(alpha[i], JITTER * hessian[i * size + i])
    if size:
        dpotrf("U", &size, hessian, &size, &info)
    return info


cdef double bernoulli_log_likelihood(
    const double* outputs, const double* target, const double* weights, Py_ssize_t n_rows,
    double* odds,
) noexcept nogil:
    """`weights` and `odds` may be NULL. Without weights, many rows share one logarithm."""
    cdef double total = 0, product = 1, margin, lesser
    cdef Py_ssize_t n
    for n in range(n_rows):
        margin = outputs[n] * (2 * (target[n] != 0) - 1)
        lesser = exp(-fabs(margin))
        if odds != NULL:
            odds[n] = lesser
        if weights != NULL:
            total += weights[n] * (min(margin, 0) - log1p(lesser))
            continue
        total += min(margin, 0)
        product += lesser * product
        if product > 1e100:
            total, product = total - log(product), 1
    return total - log(product)


cdef double squared_error(Workers workers, const Rows* rows, const double* outputs) except? -1 nogil:
    cdef double squares = 0
    cdef int n
    for n in range(rows.count):
        squares += rows.weights[n] * (rows.target[n] - outputs[n]) * (rows.target[n] - outputs[n])
    return workers.total(squares)


cdef double log_posterior(
    Workers workers, const Rows* rows, const Posterior* p, const double* weights,
    const double* outputs, double* odds,
) except? -1 nogil:
    cdef double total
    cdef const double* row_weights = rows.weights if rows.is_weighted else NULL
    if p.precision:
        total = rows.total_weight * log(p.precision / (2 * M_PI))
        total = (total - p.precision * squared_error(workers, rows, outputs)) / 2
    else:
        total = bernoulli_log_likelihood(outputs, rows.target, row_weights, rows.count, odds)
        total = workers.total(total)
    return total - weighted_squared_norm(weights, p.alpha, p.size) / 2


cdef void differentiate(const Rows* rows, Posterior* p) noexcept nogil:
    cdef double sides[2]  # They are the probabilities of the rarer and the likelier class.
    cdef int n
    cdef bint is_positive
    for n in range(rows.count):
        if p.precision:
            p.curvature[n] = p.precision * rows.weights[n]
            p.residual[n] = p.curvature[n] * (rows.target[n] - p.outputs[n])
            continue
        sides[1] = 1 / (1 + p.odds[n])
        sides[0] = max(p.odds[n] * sides[1], LEAST_CURVATURE)
        p.curvature[n] = rows.weights[n] * sides[0] * sides[1]
        is_positive = rows.target[n] != 0
        p.residual[n] = sides[(p.outputs[n] > 0) != is_positive] * (2 * is_positive - 1)
        p.residual[n] *= rows.weights[n]


cdef int factorise(Workers workers, const Rows* rows, Posterior* p) except -1 nogil:
    cdef Py_ssize_t i
    if is_spread(p):
        return workers.spread.factorise(
            p.basis, p.size, rows.count, rows.weights if p.precision else p.curvature, p.precision,
            p.alpha,
        )
    if not p.precision:
        workers.hessian(p.basis, p.size, rows.count, p.curvature, p.factor)
    else:
        if not p.has_gram:
            workers.hessian(p.basis, p.size, rows.count, rows.weights, p.gram)
            p.has_gram = True
        for i in range(<Py_ssize_t>p.size * p.size):
            p.factor[i] = p.precision * p.gram[i]
    if factor_with_prior(p.factor, p.size, p.alpha):
        raise FloatingPointError("The Hessian is not positive definite.")
    return workers.spend(<double>p.size * p.size * p.size / GEMM_SPEEDUP + 20.0 * rows.count)


cdef double newton_step(Workers workers, const Rows* rows, Posterior* p) except? -1 nogil:
    """One step with a line search. Returns the Newton decrement.

    Curvatures and the factor stay those before the step, and residuals are extrapolated with them,
    so that the three agree to rounding.
    """
    cdef int size = p.size, n_rows = rows.count, i, n, halvings
    cdef double decrement = 0, step = 1, reached
    times_vector(p.basis, size, n_rows, n_rows, False, p.residual, p.trial_weights)
    workers.add_up(p.trial_weights, size)
    for i in range(size):
        p.trial_weights[i] -= p.alpha[i] * p.weights[i]
        p.direction[i] = p.trial_weights[i]
    if is_spread(p):
        workers.spread.solve(p.direction, size)
    else:
        solve_factored(p.factor, size, p.direction)
    for i in range(size):
        decrement += p.direction[i] * p.trial_weights[i]
    times_vector(p.basis, size, n_rows, n_rows, True, p.direction, p.change)

    for halvings in range(MOST_HALVINGS):
        for i in range(size):
            p.trial_weights[i] = p.weights[i] + step * p.direction[i]
        for n in range(n_rows):
            p.trial_outputs[n] = p.outputs[n] + step * p.change[n]
        reached = log_posterior(workers, rows, p, p.trial_weights, p.trial_outputs, p.trial_odds)
        if reached >= p.log_posterior - 1e-13 * (fabs(p.log_posterior) + rows.total_count):
            p.log_posterior = reached
            p.weights, p.trial_weights = p.trial_weights, p.weights
            p.outputs, p.trial_outputs = p.trial_outputs, p.outputs
            p.odds, p.trial_odds = p.trial_odds, p.odds
            for n in range(n_rows):
                p.residual[n] -= step * p.curvature[n] * p.change[n]
            return decrement
        step /= 2
    return 0  # Rounding hides any further ascent.


cdef void invert(double* factor, int size, int stride) noexcept nogil:
    """By halves, since OpenBLAS's own inverse is much slower than its products."""
    cdef int info = 0, half = size // 2, rest = size - half
    cdef double one = 1, minus_one = -1
    cdef double* corner = factor + <Py_ssize_t>half * stride
    if size > INVERTED_WHOLE:
        invert(factor, half, stride)
        dtrmm("L", "U", "N", "N", &half, &rest, &one, factor, &stride, corner, &stride)
        dtrsm("R", "U", "N", "N", &half, &rest, &minus_one, corner + half, &stride, corner, &stride)
        invert(corner + half, rest, stride)
    elif size:
        dtrtri("U", "N", &size, factor, &stride, &info)


cdef int invert_factor(Workers workers, Posterior* p, double* pivots, double* out) except -1 nogil:
    """Replace L by L⁻¹. `pivots` gets the diagonal of L, and `out` that of Σ."""
    cdef Py_ssize_t i
    if is_spread(p):
        return workers.spread.invert(p.size, pivots, out)
    for i in range(p.size):
        pivots[i] = p.factor[i * p.size + i]
    invert(p.factor, p.size, p.size)
    column_squares(p.factor, p.size, p.size, out)
    return 0


cdef int find_mode(
    Workers workers, const Rows* rows, Posterior* p, double tolerance
) except -1 nogil:
    """IRLS from `p.weights`, until a step promises less than `tolerance` nats.

    A Gaussian likelihood needs one step, and is then exact.
    """
    cdef Py_ssize_t i
    cdef int iteration, chord
    times_vector(p.basis, p.size, rows.count, rows.count, True, p.weights, p.outputs)
    p.log_posterior = log_posterior(workers, rows, p, p.weights, p.outputs, p.odds)
    for iteration in range(MOST_STEPS):
        differentiate(rows, p)
        factorise(workers, rows, p)
        if newton_step(workers, rows, p) < 2 * tolerance or p.precision:
            break
        for chord in range(CHORD_STEPS if p.size >= CHORD_SIZE else 0):
            differentiate(rows, p)
            if newton_step(workers, rows, p) < 2 * tolerance:
                break
    cdef double* pivots = p.direction
    invert_factor(workers, p, pivots, p.gamma)
    p.log_evidence = p.log_posterior
    for i in range(p.size):
        p.log_evidence += log(sqrt(p.alpha[i]) / pivots[i])
        p.gamma[i] = max(1 - p.alpha[i] * p.gamma[i], MIN_GAMMA)
    return 0


cdef void fill_covariance(const Posterior* p, double* out) noexcept nogil:
    cdef int size = p.size
    cdef double one = 1, zero = 0
    cdef Py_ssize_t i, j
    if size:
        dsyrk("U", "N", &size, &size, &one, p.factor, &size, &zero, out, &size)
    for i in range(size):
        for j in range(i):
            out[j * size + i] = out[i * size + j]


cdef double total_gamma(const Posterior* p) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(p.size):
        total += p.gamma[i]
    return total


cdef double reestimated_precision(
    Workers workers, const Rows* rows, const Posterior* p
) except? -1 nogil:
    """MacKay's update: σ² = ‖t − y‖² / (N − Σγ)."""
    cdef double least = MIN_FREEDOM * rows.total_weight / rows.total_count
    cdef double freedom = max(rows.total_weight - total_gamma(p), least)
    return freedom / max(squared_error(workers, rows, p.outputs), freedom / MAX_PRECISION)
