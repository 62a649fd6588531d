"""The solvers of a sparse Bayesian model, on BLAS and LAPACK without the GIL.

A basis is functions x rows, in C order. BLAS sees each matrix transposed, so our lower triangle
is its upper one. The estimators' other products are here too: NumPy's BLAS has a thread pool of
its own, which would fight this one for the cores.
"""

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, M_PI, copysign, exp, fabs, log, log1p, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort
from libc.string cimport memmove, memset
from scipy.linalg.cython_blas cimport dgemm, dgemv, dger, dsyrk, dtrmm, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

import numpy as np

include "rvm_spread.pxi"
include "rvm_products.pxi"
include "rvm_posterior.pxi"
include "rvm_reestimation.pxi"
include "rvm_moves.pxi"
include "rvm_sequential.pxi"


cdef int factor_hessian(
    const double* basis, int size, int n_rows, const double* curvature, const double* alpha,
    double* scratch, int chunk, double* factor,
) noexcept nogil:
    cdef Py_ssize_t first = 0
    memset(factor, 0, sizeof(double) * size * size)
    while first < n_rows:
        add_rows(basis, size, n_rows, curvature, first, min(chunk, n_rows - first), scratch, factor)
        first += chunk
    return factor_with_prior(factor, size, alpha)


cdef void solve_factored(const double* factor, int size, double* vector) noexcept nogil:
    cdef int step = 1
    if size:
        dtrsv("U", "T", "N", &size, <double*>factor, &size, vector, &step)
        dtrsv("U", "N", "N", &size, <double*>factor, &size, vector, &step)


cdef double logistic_log_likelihood(
    const double* outputs, const double* target, Py_ssize_t n_rows
) noexcept nogil:
    return bernoulli_log_likelihood(outputs, target, NULL, n_rows, NULL)


def cholesky(double[:, ::1] gram, const double[::1] ridge):
    """Replace `gram` by the lower L for which LLᵀ = gram + diag(ridge)."""
    cdef Py_ssize_t size = gram.shape[0], i
    if not gram.shape[1] == ridge.shape[0] == size:
        raise ValueError("gram must be square, with a ridge for each row.")
    with nogil:
        if factor_with_prior(&gram[0, 0], size, &ridge[0]):
            raise FloatingPointError("The matrix is not positive definite.")
        for i in range(size - 1):
            memset(&gram[i, i + 1], 0, 8 * (size - 1 - i))


def invert_lower(double[:, ::1] factor):
    with nogil:
        invert(&factor[0, 0], min(factor.shape[0], factor.shape[1]), factor.shape[1])


@cython.final
cdef class Solver:
    """One problem, and the posterior that has been reached. It starts with no function.

    A `precision` of the noise gives the Gaussian likelihood, and 0 the logistic one. The caller
    numbers the functions as it likes, and may number them anew. If the workers are several
    processes, each has a solver with its own rows, and all make the same calls.
    """

    cdef const double[::1] target, row_weights
    cdef Workers workers
    cdef Rows rows
    cdef Search search

    def __init__(
        self, const double[::1] target, const double[::1] row_weights, double precision,
        Workers workers not None,
    ):
        cdef int n
        if target.shape[0] != row_weights.shape[0]:
            raise ValueError("Each row needs a target and a weight.")
        self.target, self.row_weights, self.workers = target, row_weights, workers
        self.rows = Rows(target.shape[0], &target[0], &row_weights[0], 0, 0, False)
        for n in range(self.rows.count):
            self.rows.total_weight += row_weights[n]
            self.rows.is_weighted |= row_weights[n] != 1
        self.rows.total_weight = workers.total(self.rows.total_weight)
        self.rows.total_count = workers.total(self.rows.count)
        shape_posterior(&self.search.posterior, 0, self.rows.count, precision, NULL)
        find_mode(workers, &self.rows, &self.search.posterior, 1)

    def __dealloc__(self):
        free_search(&self.search)

    cdef int check(self, const double[:, ::1] basis) except -1:
        if basis.shape[1] != self.rows.count:
            raise ValueError("The basis must have a column for each row.")
        return 0

    cdef int adopt(
        self, const double* basis, int size, const double* alpha, const double* weights,
        double precision,
    ) except -1 nogil:
        cdef Posterior* p = &self.search.posterior
        cdef int i
        shape_posterior(p, size, self.rows.count, precision, NULL)
        copy(p.basis, basis, <Py_ssize_t>size * self.rows.count)
        for i in range(size):
            p.functions[i], p.alpha[i], p.weights[i] = i, alpha[i], weights[i]
        return 0

    def start_at(
        self, const double[:, ::1] basis, const double[::1] alpha, const double[::1] weights,
        double tolerance,
    ):
        """Take these functions, numbered from 0, and find their mode from `weights`."""
        self.check(basis)
        if not basis.shape[0] == alpha.shape[0] == weights.shape[0]:
            raise ValueError("Each function needs an α and a weight.")
        cdef double precision = self.search.posterior.precision
        with nogil:
            self.adopt(&basis[0, 0], basis.shape[0], &alpha[0], &weights[0], precision)
        self.refine(tolerance)

    def refine(self, double tolerance):
        """Find the mode until a step promises less than `tolerance` nats."""
        with nogil:
            find_mode(self.workers, &self.rows, &self.search.posterior, tolerance)

    def reestimate(self, double[:, ::1] basis, int n_sampled, int max_iter, double tol):
        """Start afresh from all of `basis`, which is overwritten. Returns `n_iter, converged`.

        Its first `n_sampled` functions must be a fair sample.
        """
        self.check(basis)
        if not 0 < n_sampled <= basis.shape[0]:
            raise ValueError("The sample must be a part of the basis.")
        cdef Posterior* p = &self.search.trial
        cdef Progress progress = Progress(0, max_iter, tol, False)
        cdef int i, max_whole = max(self.workers.max_whole, n_sampled)
        cdef double precision = self.search.posterior.precision
        with nogil:
            shape_posterior(p, basis.shape[0], self.rows.count, precision, &basis[0, 0], max_whole)
            for i in range(p.size):
                p.functions[i] = i
            reestimate(self.workers, &self.rows, p, n_sampled, &progress, &self.search.spare)
            self.workers.spread.clear()
            self.adopt(p.basis, p.size, p.alpha, p.weights, p.precision)
            copy(self.search.posterior.functions, p.functions, p.size)
            PyMem_RawFree(p.arena.start)  # It is as large as the basis.
            p.arena = Arena(NULL, 0, 0)
            find_mode(self.workers, &self.rows, &self.search.posterior, MODE_TOLERANCE)
        return progress.n_iter, progress.has_converged

    def maximise(
        self, const double[:, ::1] candidates, const int64_t[::1] active, int max_size,
        int max_iter, double tol,
    ):
        """Go on by moves among `candidates`. Returns `n_iter, converged`.

        The present functions are the candidates at `active`, and are numbered so from now on.
        """
        cdef Search* s = &self.search
        cdef int i
        self.check(candidates)
        if active.shape[0] != s.posterior.size:
            raise ValueError("Each function needs its place among the candidates.")
        for i in range(s.posterior.size):
            if not 0 <= active[i] < candidates.shape[0]:
                raise ValueError("A function is not among the candidates.")
            s.posterior.functions[i] = active[i]
        s.progress, s.max_size = Progress(0, max_iter, tol, False), max_size
        with nogil:
            maximise(self.workers, &self.rows, Candidates(&candidates[0, 0], candidates.shape[0]), s)
        return s.progress.n_iter, s.progress.has_converged

    cdef object copied(self, const void* by_function):
        return viewed(<const double*>by_function, self.search.posterior.size).copy()

    @property
    def functions(self):
        return self.copied(self.search.posterior.functions).view(np.int64)

    @property
    def alpha(self):
        return self.copied(self.search.posterior.alpha)

    @property
    def weights(self):
        return self.copied(self.search.posterior.weights)

    @property
    def outputs(self):
        return viewed(self.search.posterior.outputs, self.rows.count).copy()

    @property
    def covariance(self):
        cdef int size = self.search.posterior.size
        cdef double[:, ::1] out = np.empty((size, size))
        with nogil:
            fill_covariance(&self.search.posterior, &out[0, 0])
        return out.base

    @property
    def precision(self):
        return self.search.posterior.precision

    @property
    def log_evidence(self):
        return self.search.posterior.log_evidence
