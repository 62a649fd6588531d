# Sequential maximisation of the log evidence over the α of a set of candidates.
#
# Tipping and Faul find the posterior again after each move. Here a round makes many moves on a
# Gaussian surrogate, and is accepted only if the true evidence rises. Like a trust region, the
# number of moves grows after an accepted round and shrinks after a rejected one.
#
# With B the likelihood's curvature and Σ the posterior covariance, the surrogate's factors of a
# candidate φ are S = φᵀBφ − φᵀBΦ Σ ΦᵀBφ and Q = φᵀr, where r is the likelihood's gradient. Each
# addition reads all the candidates, so rounds run on a working set of the most promising ones.

cdef double NORM_ROUNDING = 1e-10  # Rounding hides a sparsity factor below this share of the norm.
cdef double DAMPING = 0.6  # The full gradient of log|H| would fit the approximation's own error.
cdef int SPARE_SLOTS = 32  # A proposal has room for at least this many more functions.
cdef int FIRST_MAX_MOVES = 256  # The first round may make this many moves.
cdef int LEAST_MAX_MOVES = 8  # A new working set gets at least this many.
cdef int GROWTH = 2, SHRINKAGE = 3  # The moves allowed change by these factors after a round.
cdef int PATIENCE = 4  # The search has stalled after this many rounds that gain too little.
cdef double MODE_TOLERANCE = 1e-5  # This is far below the default `tol`, so gains can be trusted.
cdef int WORKING_SET = 64  # A working set has twice the active functions, and this many more.
cdef int WORKING_ROUNDS = 4  # The working set is chosen anew after this many accepted rounds.


cdef struct Candidates:
    const double* basis  # Each function is a row.
    int count


cdef struct Search:
    Posterior posterior, trial  # Their `functions` are positions among the candidates.
    Surrogate surrogate, proposal
    Arena spare, working
    Progress progress
    Ranked* swaps  # They are queued in `spare`, since finding the best one finds them all.
    int n_swaps, max_size, max_moves


cdef void free_search(Search* s) noexcept nogil:
    PyMem_RawFree(s.posterior.arena.start)
    PyMem_RawFree(s.trial.arena.start)
    PyMem_RawFree(s.surrogate.arena.start)
    PyMem_RawFree(s.proposal.arena.start)
    PyMem_RawFree(s.spare.start)
    PyMem_RawFree(s.working.start)


cdef int log_det_gradient(
    Workers workers, const Posterior* p, int n_rows, double* scratch, double* out
) except -1 nogil:
    """How −log|H| changes with each row's output, damped.

    The usual updates hold the curvature fixed, so they stop short of the Laplace evidence's
    maximum or circle around it. This is the term that they miss from its gradient.
    """
    cdef int n
    if p.precision:
        memset(out, 0, 8 * <size_t>n_rows)
        return 0
    workers.multiply(p.factor, p.size, p.size, p.basis, n_rows, False, scratch)
    column_squares(scratch, p.size, n_rows, out)
    for n in range(n_rows):
        out[n] *= DAMPING * p.curvature[n] * copysign((1 - p.odds[n]) / (1 + p.odds[n]), p.outputs[n])
    return 0


cdef int build_surrogate(Workers workers, int n_rows, Candidates all, Search* s) except -1 nogil:
    cdef Posterior* p = &s.posterior
    cdef Surrogate* m = &s.surrogate
    cdef Py_ssize_t size = p.size, i, n
    shape_surrogate(m, size, size, all.count)
    reserve(&s.spare, (size + 2) * max(n_rows, all.count))
    cdef double* stacked = s.spare.start

    # One pass over the candidates gives their products with BΦ, r and r's correction.
    log_det_gradient(workers, p, n_rows, stacked, stacked + (size + 1) * n_rows)
    copy(stacked + size * n_rows, p.residual, n_rows)
    for i in range(size):
        for n in range(n_rows):
            stacked[i * n_rows + n] = p.basis[i * n_rows + n] * p.curvature[n]
    workers.inner_products(stacked, size + 2, all.basis, all.count, n_rows, m.gram)

    workers.multiply(p.factor, size, size, m.gram, all.count, False, stacked)
    column_squares(stacked, size, all.count, m.projection)
    workers.squared_norms(all.basis, all.count, n_rows, p.curvature, m.sparsity)
    for i in range(all.count):
        m.least[i] = m.min_sparsity[i] = NORM_ROUNDING * m.sparsity[i]
        m.sparsity[i] -= m.projection[i]

    fill_covariance(p, m.covariance)
    for i in range(size):
        m.active[i], m.alpha[i], m.weights[i] = p.functions[i], p.alpha[i], p.weights[i]
        m.least[m.active[i]] = INFINITY
        m.direction[i] = m.shifted_quality[m.active[i]]
    times_vector(m.covariance, size, size, size, False, m.direction, m.shifted_weights)
    times_vector(m.gram, size, all.count, all.count, True, m.shifted_weights, m.projection)
    for i in range(size):
        m.shifted_weights[i] += m.weights[i]
    for i in range(all.count):
        m.shifted_quality[i] += m.quality[i] - m.projection[i]
    return 0


cdef double* project(Workers workers, const Surrogate* m, Arena* spare, int extra) except NULL nogil:
    """Σ `gram`, in `spare`, which keeps room for `extra` items more."""
    cdef Py_ssize_t size = m.size, slot
    reserve(spare, size * (size + m.width) + extra)
    cdef double* covariance = take(spare, size * size)
    cdef double* projections = take(spare, size * m.width)
    for slot in range(size):
        copy(covariance + slot * size, sigma(m, slot), size)
    workers.multiply(covariance, size, size, m.gram, m.width, False, projections)
    return projections


cdef int queue_swaps(Workers workers, Search* s) except -1 nogil:
    """List the functions that a swap would replace, the best last. Tells whether there are any."""
    cdef Surrogate* m = &s.proposal
    cdef double* projections = project(workers, m, &s.spare, 2 * m.size)
    cdef Py_ssize_t slot
    s.swaps, s.n_swaps = <Ranked*>take(&s.spare, 2 * m.size), 0
    for slot in range(m.size):
        _, gain = best_swap(m, slot, projections + slot * m.width)
        if gain > s.progress.tol:
            s.swaps[s.n_swaps] = Ranked(gain, m.active[slot])
            s.n_swaps += 1
    qsort(s.swaps, s.n_swaps, sizeof(Ranked), by_key)
    return s.n_swaps > 0


cdef (int, int) next_swap(Search* s) noexcept nogil:
    """The slot and the candidate of the next listed swap that still gains."""
    cdef Surrogate* m = &s.proposal
    cdef int slot
    while s.n_swaps:
        s.n_swaps -= 1
        for slot in range(m.size):
            if m.active[slot] == s.swaps[s.n_swaps].index:
                times_vector(m.gram, m.size, m.width, m.width, True, sigma(m, slot), m.projection)
                candidate, gain = best_swap(m, slot, m.projection)
                if gain > s.progress.tol:
                    return slot, candidate
    return NO_MOVE, NO_MOVE


cdef int propose(Workers workers, int n_rows, Candidates all, Search* s) except -1 nogil:
    """Make the best move again and again, and count them. Swaps, then merges, come last."""
    cdef Surrogate* m = &s.proposal
    cdef double* weighted = s.posterior.change
    cdef double tol = s.progress.tol
    cdef int n_moves, n, slot, candidate
    copy_surrogate(m, &s.surrogate, s.surrogate.size + max(SPARE_SLOTS, s.surrogate.size // 2))
    s.n_swaps = 0
    for n_moves in range(s.max_moves):
        if m.size == m.capacity:
            return n_moves
        workers.spend(<double>(m.size + 4) * (m.size + m.width))
        slot, alpha, gain = best_update(m, tol)
        candidate, ratio = best_candidate(m)
        if not (m.size < s.max_size and max_evidence_gain(ratio) > gain):
            if slot != NO_MOVE:
                set_alpha(m, slot, alpha)
                continue
            slot, candidate = next_swap(s)
            if candidate == NO_MOVE and queue_swaps(workers, s):
                slot, candidate = next_swap(s)
            if candidate == NO_MOVE:
                if merge_collinear(m, tol):
                    continue
                return n_moves
            set_alpha(m, slot, INFINITY)
        for n in range(n_rows):
            weighted[n] = all.basis[<Py_ssize_t>candidate * n_rows + n] * s.posterior.curvature[n]
        workers.inner_products(
            weighted, 1, all.basis, all.count, n_rows, m.gram + <Py_ssize_t>m.size * m.width
        )
        add(m, candidate)
    return s.max_moves


cdef int find_mode_and_noise(Workers workers, const Rows* rows, Posterior* p) except -1 nogil:
    find_mode(workers, rows, p, MODE_TOLERANCE)
    if p.precision:
        p.precision = reestimated_precision(workers, rows, p)
        find_mode(workers, rows, p, MODE_TOLERANCE)
    return 0


cdef int try_proposal(Workers workers, const Rows* rows, Candidates all, Search* s) except -1 nogil:
    cdef Posterior* trial = &s.trial
    cdef Surrogate* m = &s.proposal
    cdef Py_ssize_t i
    shape_posterior(trial, m.size, rows.count, s.posterior.precision, NULL)
    for i in range(m.size):
        trial.functions[i], trial.alpha[i], trial.weights[i] = m.active[i], m.alpha[i], m.weights[i]
        copy(trial.basis + i * rows.count, all.basis + m.active[i] * rows.count, rows.count)
    return find_mode_and_noise(workers, rows, trial)


cdef inline double merit(const Posterior* p, double tol) noexcept nogil:
    """Each function must bring a margin, so a useless one may go at a tiny loss."""
    return p.log_evidence - tol / 2 * p.size


cdef int climb(
    Workers workers, const Rows* rows, Candidates all, Search* s, int most_rounds
) except -1 nogil:
    """Rounds on all these candidates. Tells whether they have stalled."""
    cdef int stalled_rounds = 0, n_moves
    cdef bint is_accepted = True
    cdef double gain
    while most_rounds and s.progress.n_iter < s.progress.max_iter:
        s.progress.n_iter += 1
        if is_accepted:
            build_surrogate(workers, rows.count, all, s)
        n_moves = propose(workers, rows.count, all, s)
        if n_moves == 0 and not s.posterior.precision:  # Without moves, only a new noise could gain.
            return True
        try_proposal(workers, rows, all, s)
        gain = merit(&s.trial, s.progress.tol) - merit(&s.posterior, s.progress.tol)
        is_accepted = gain > 0
        if is_accepted:
            s.posterior, s.trial = s.trial, s.posterior
            s.max_moves = min(s.max_moves * GROWTH, 1 << 20)
            most_rounds -= 1
        else:
            s.max_moves = max(1, n_moves // SHRINKAGE)
        stalled_rounds = 0 if gain > 2 * s.progress.tol else stalled_rounds + 1
        if stalled_rounds == PATIENCE or (stalled_rounds and n_moves <= (not is_accepted)):
            return True
    return False


cdef int climb_working_set(
    Workers workers, const Rows* rows, Candidates all, Search* s, int count
) except -1 nogil:
    cdef Py_ssize_t i, n_rows = rows.count
    build_surrogate(workers, n_rows, all, s)
    cdef double* projections = project(workers, &s.surrogate, &s.spare, 2 * all.count)
    cdef Ranked* ranked = <Ranked*>take(&s.spare, 2 * all.count)
    rank_candidates(&s.surrogate, projections, ranked)

    reserve(&s.working, count * (n_rows + 1) + all.count)
    cdef double* basis = take(&s.working, count * n_rows)
    cdef int64_t* chosen = <int64_t*>take(&s.working, count)
    cdef int64_t* places = <int64_t*>take(&s.working, all.count)
    for i in range(count):
        chosen[i] = ranked[i].index
        places[chosen[i]] = i
        copy(basis + i * n_rows, all.basis + chosen[i] * n_rows, n_rows)
    for i in range(s.posterior.size):
        s.posterior.functions[i] = places[s.posterior.functions[i]]
    climb(workers, rows, Candidates(basis, count), s, WORKING_ROUNDS)
    for i in range(s.posterior.size):
        s.posterior.functions[i] = chosen[s.posterior.functions[i]]
    return 0


cdef int maximise(Workers workers, const Rows* rows, Candidates all, Search* s) except -1 nogil:
    cdef double before, tol = s.progress.tol
    cdef int count
    cdef bint has_stalled = False
    s.max_moves = FIRST_MAX_MOVES
    while not has_stalled and s.progress.n_iter < s.progress.max_iter:
        count = 2 * s.posterior.size + WORKING_SET
        if 3 * count > 2 * all.count:
            has_stalled = climb(workers, rows, all, s, s.progress.max_iter)
            break
        before = merit(&s.posterior, tol)
        s.max_moves = max(s.max_moves, LEAST_MAX_MOVES)
        climb_working_set(workers, rows, all, s, count)
        # A working set costs as much as a move for each function, and so must gain as much.
        has_stalled = merit(&s.posterior, tol) - before <= max(2, s.posterior.size) * tol
    s.progress.has_converged = has_stalled
    return 0
