# Rank-one moves on a Gaussian model's evidence: re-estimate, delete, add, merge, swap.
#
# After Tipping and Faul, "Fast Marginal Likelihood Maximisation for Sparse Bayesian Models". Given
# all other basis functions, one with sparsity factor s and quality factor q adds
#
#     gain(α) = (q² / (α + s) − log(1 + s / α)) / 2
#
# to the log evidence. That is highest at α = s² / (q² − s) if q² > s, and else at α = ∞. The
# factors given the whole model, S and Q, equal s and q for a function that is not in it.
#
# Here q² is the product of two qualities. The second has a shifted target, which makes up for the
# way a classifier's curvature moves with its weights; in regression the two are equal.

cdef int NO_MOVE = -1
cdef double COLLINEAR = 0.95  # A collinear function leaves under this share of another's variance.
cdef double MIN_ALPHA = 1e-3  # A prior below this share of `min_sparsity` is lost in rounding.
cdef double ALPHA_ROUNDING = 1e-12  # 1 / Σᵢᵢ − α is rounded by this share of α.
cdef double DELETION_GAIN = 1.5  # A deletion is credited with this times `tol`, so that it counts.


cdef struct Surrogate:  # Each active function has a slot.
    Arena arena
    int size, capacity, width  # They count the slots in use, all slots, and the candidates.
    int64_t* active  # Each slot's function has this position among the candidates.
    double* alpha
    double* weights  # This is μ for the target.
    double* shifted_weights  # This is μ for the shifted target.
    double* direction  # This is scratch space.
    double* covariance  # Σ, slots × capacity
    double* gram  # ΦᵀBφ, slots × candidates
    double* sparsity  # This is S. It and all below have an entry for each candidate.
    double* quality  # Q
    double* shifted_quality
    double* min_sparsity  # Below it, rounding hides what a candidate would add.
    double* least  # It is `min_sparsity`, but infinite for an active candidate.
    double* projection  # This is scratch space.


cdef int shape_surrogate(Surrogate* m, int size, int capacity, int width) except -1 nogil:
    reserve(&m.arena, <Py_ssize_t>capacity * (5 + capacity + width) + 6 * width)
    m.size, m.capacity, m.width = size, capacity, width
    m.active = <int64_t*>take(&m.arena, capacity)
    m.alpha = take(&m.arena, capacity)
    m.weights = take(&m.arena, capacity)
    m.shifted_weights = take(&m.arena, capacity)
    m.direction = take(&m.arena, capacity)
    m.covariance = take(&m.arena, <Py_ssize_t>capacity * capacity)
    m.gram = take(&m.arena, <Py_ssize_t>capacity * width)
    m.quality = take(&m.arena, width)  # These two follow `gram`, so one product fills all three.
    m.shifted_quality = take(&m.arena, width)
    m.sparsity = take(&m.arena, width)
    m.min_sparsity = take(&m.arena, width)
    m.least = take(&m.arena, width)
    m.projection = take(&m.arena, width)
    return 0


cdef int copy_surrogate(Surrogate* to, const Surrogate* m, int capacity) except -1 nogil:
    cdef Py_ssize_t slot
    shape_surrogate(to, m.size, capacity, m.width)
    for slot in range(m.size):
        to.active[slot], to.alpha[slot] = m.active[slot], m.alpha[slot]
        to.weights[slot], to.shifted_weights[slot] = m.weights[slot], m.shifted_weights[slot]
        copy(sigma(to, slot), sigma(m, slot), m.size)
    copy(to.gram, m.gram, <Py_ssize_t>m.size * m.width)
    copy(to.quality, m.quality, 5 * m.width)  # The four arrays after it are copied too.
    return 0


cdef inline double* sigma(const Surrogate* m, Py_ssize_t slot) noexcept nogil:
    return m.covariance + slot * m.capacity


cdef inline double evidence_gain(double s, double q2, double alpha) noexcept nogil:
    """What a function adds to the log evidence at this α."""
    return (q2 / (alpha + s) - log1p(s / alpha)) / 2


cdef inline double max_evidence_gain(double ratio) noexcept nogil:
    """The gain at the best α, from q² / s."""
    return (ratio - 1 - log(ratio)) / 2 if ratio > 1 else 0


cdef inline double best_alpha(const Surrogate* m, int64_t index, double s, double q2) noexcept nogil:
    return max(s * s / (q2 - s), MIN_ALPHA * m.min_sparsity[index])


cdef (double, double) leave_one_out(const Surrogate* m, int slot) noexcept nogil:
    """An active function's s = 1 / Σᵢᵢ − α and q² = (μᵢ / Σᵢᵢ)²."""
    cdef double inverse = 1 / sigma(m, slot)[slot], s = inverse - m.alpha[slot]
    if not s > ALPHA_ROUNDING * m.alpha[slot]:
        return ALPHA_ROUNDING * m.alpha[slot], 0
    return s, m.weights[slot] * m.shifted_weights[slot] * inverse * inverse


cdef double present_gain(const Surrogate* m, int slot) noexcept nogil:
    s, q2 = leave_one_out(m, slot)
    return evidence_gain(s, q2, m.alpha[slot])


cdef void rank_one_update(Surrogate* m, double kappa, double mu, double shifted_mu) noexcept nogil:
    """The update of μ, Σ, S and Q in the paper's appendix, which every move comes down to."""
    cdef int i, unit = 1
    cdef double step = -kappa
    times_vector(m.gram, m.size, m.width, m.width, True, m.direction, m.projection)
    dger(&m.size, &m.size, &step, m.direction, &unit, m.direction, &unit, m.covariance, &m.capacity)
    for i in range(m.size):
        m.weights[i] -= kappa * mu * m.direction[i]
        m.shifted_weights[i] -= kappa * shifted_mu * m.direction[i]
    for i in range(m.width):
        step = kappa * m.projection[i]
        m.sparsity[i] += step * m.projection[i]
        m.quality[i] += step * mu
        m.shifted_quality[i] += step * shifted_mu


cdef void set_alpha(Surrogate* m, int slot, double alpha) noexcept nogil:
    """An infinite α deletes, and the last function takes the slot."""
    cdef Py_ssize_t other, last = m.size - 1
    cdef double kappa = 1 / (sigma(m, slot)[slot] + 1 / (alpha - m.alpha[slot]))
    copy(m.direction, sigma(m, slot), m.size)
    rank_one_update(m, kappa, m.weights[slot], m.shifted_weights[slot])
    m.alpha[slot] = alpha
    if alpha < INFINITY:
        return
    m.least[m.active[slot]] = m.min_sparsity[m.active[slot]]
    m.active[slot], m.alpha[slot] = m.active[last], m.alpha[last]
    m.weights[slot], m.shifted_weights[slot] = m.weights[last], m.shifted_weights[last]
    copy(sigma(m, slot), sigma(m, last), m.size)
    for other in range(m.size):
        sigma(m, other)[slot] = sigma(m, other)[last]
    copy(m.gram + <Py_ssize_t>slot * m.width, m.gram + last * m.width, m.width)
    m.size -= 1


cdef void add(Surrogate* m, int candidate) noexcept nogil:
    """Add a candidate whose products are already in the first free row of `gram`."""
    cdef Py_ssize_t slot, size = m.size
    cdef double s = m.sparsity[candidate], q = m.quality[candidate]
    cdef double shifted_q = m.shifted_quality[candidate]
    if not q * shifted_q > s > 0:
        return
    for slot in range(size):
        m.projection[slot] = m.gram[size * m.width + m.active[slot]]
        sigma(m, slot)[size] = sigma(m, size)[slot] = 0
    times_vector(m.covariance, size, size, m.capacity, False, m.projection, m.direction)
    m.direction[size] = -1
    sigma(m, size)[size] = m.weights[size] = m.shifted_weights[size] = 0
    m.alpha[size] = best_alpha(m, candidate, s, q * shifted_q)
    m.active[size] = candidate
    m.least[candidate] = INFINITY
    m.size += 1
    rank_one_update(m, -1 / (m.alpha[size] + s), -q, -shifted_q)


cdef (int, double) best_candidate(const Surrogate* m) noexcept nogil:
    """The inactive candidate of the highest q² / s, and that ratio."""
    cdef int i, best = NO_MOVE
    cdef double max_ratio = 1, q2
    for i in range(m.width):
        q2 = m.quality[i] * m.shifted_quality[i]
        if q2 > m.sparsity[i] * max_ratio and m.sparsity[i] > m.least[i]:
            best, max_ratio = i, q2 / m.sparsity[i]
    return best, max_ratio


cdef (int, double, double) best_update(const Surrogate* m, double tol) noexcept nogil:
    """The slot whose new α gains most, that α and the gain, which is `tol` if there is none.

    A function that cannot gain half of `tol` is deleted.
    """
    cdef int slot, best_slot = NO_MOVE
    cdef double chosen = 0, best_gain = tol, alpha, gain, x
    cdef bint is_worth_keeping
    for slot in range(m.size):
        s, q2 = leave_one_out(m, slot)
        # The best α gains (x − 1 − log x) / 2 <= (x − 1)² / 4 min(x, 1), which needs no logarithm.
        x = q2 / s * m.alpha[slot] / (m.alpha[slot] + s)
        is_worth_keeping = q2 > s * (1 + 2 * (tol + sqrt(tol)))
        if is_worth_keeping and (x - 1) * (x - 1) <= 4 * min(x, 1) * best_gain:
            continue
        if max_evidence_gain(q2 / s) < tol / 2:
            alpha = INFINITY
            gain = max(-evidence_gain(s, q2, m.alpha[slot]), DELETION_GAIN * tol)
        else:
            alpha = best_alpha(m, m.active[slot], s, q2)
            gain = evidence_gain(s, q2, alpha) - evidence_gain(s, q2, m.alpha[slot])
        if gain > best_gain:
            best_slot, chosen, best_gain = slot, alpha, gain
    return best_slot, chosen, best_gain


cdef bint merge_collinear(Surrogate* m, double tol) noexcept nogil:
    """Delete one of two nearly collinear functions, at a loss under half of `tol`.

    The evidence is nearly flat as weight passes between them, so single moves would keep both.
    """
    cdef int slot, other, deleted = NO_MOVE, kept = NO_MOVE
    cdef double chosen = 0, best_gain = -tol / 2, loss, slope, variance, s, q2, alpha, gain
    for slot in range(m.size):
        loss = present_gain(m, slot)
        for other in range(m.size):
            # The other weight's posterior, given that this one is zero.
            slope = sigma(m, slot)[other] / sigma(m, slot)[slot]
            variance = sigma(m, other)[other] - slope * sigma(m, slot)[other]
            if other == slot or not 0 < variance < COLLINEAR * sigma(m, other)[other]:
                continue
            s = 1 / variance - m.alpha[other]
            q2 = (m.weights[other] - slope * m.weights[slot]) / variance
            q2 *= (m.shifted_weights[other] - slope * m.shifted_weights[slot]) / variance
            if q2 > s > 0:
                alpha = best_alpha(m, m.active[other], s, q2)
                gain = evidence_gain(s, q2, alpha) - loss - evidence_gain(s, q2, m.alpha[other])
                if gain > best_gain:
                    deleted, kept, chosen, best_gain = slot, other, alpha, gain
    if deleted == NO_MOVE:
        return False
    set_alpha(m, kept, chosen)
    set_alpha(m, deleted, INFINITY)
    return True


cdef inline double ratio_without(
    const Surrogate* m, int slot, double kappa, int candidate, double projection, double to_beat
) noexcept nogil:
    """A candidate's q² / s once the function in `slot` is deleted; 0 unless above `to_beat`."""
    cdef double step = projection * kappa, s = m.sparsity[candidate] + step * projection
    cdef double q2 = m.quality[candidate] + step * m.weights[slot]
    q2 *= m.shifted_quality[candidate] + step * m.shifted_weights[slot]
    return q2 / s if q2 > s * to_beat and s > m.least[candidate] else 0


cdef (int, double) best_swap(const Surrogate* m, int slot, const double* projection) noexcept nogil:
    """The best candidate for this slot, and the gain. `projection` is the slot's row of Σ `gram`."""
    cdef int i, best = NO_MOVE
    cdef double kappa = 1 / sigma(m, slot)[slot], ratio, max_ratio = 1
    for i in range(m.width):
        ratio = ratio_without(m, slot, kappa, i, projection[i], max_ratio)
        if ratio:
            best, max_ratio = i, ratio
    return best, (0 if best == NO_MOVE else max_evidence_gain(max_ratio) - present_gain(m, slot))


cdef void rank_candidates(const Surrogate* m, const double* projections, Ranked* out) noexcept nogil:
    """Active functions first, then by how near an addition or a swap comes to a gain.

    Nearness is q² / s over the value at which the move breaks even.
    """
    cdef int slot, i, step
    cdef double kappa, even, loss, ratio
    for i in range(m.width):
        ratio = m.quality[i] * m.shifted_quality[i] / m.sparsity[i]
        out[i] = Ranked(-ratio if m.sparsity[i] > m.least[i] else 0, i)
    for slot in range(m.size):
        kappa, loss = 1 / sigma(m, slot)[slot], max(present_gain(m, slot), 0)
        even = 1 + 2 * loss + 2 * sqrt(loss)
        for step in range(4):  # This solves (x − 1 − log x) / 2 = loss from above.
            even = 1 + 2 * loss + log(even)
        for i in range(m.width):
            ratio = ratio_without(m, slot, kappa, i, projections[i], -out[i].key * even)
            if ratio:
                out[i].key = -ratio / even
        projections += m.width
    for slot in range(m.size):
        out[m.active[slot]] = Ranked(-INFINITY, m.active[slot])
    qsort(out, m.width, sizeof(Ranked), by_key)
