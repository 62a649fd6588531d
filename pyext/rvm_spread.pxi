# A Hessian that no one process holds: Dong and Tian's MatOp across nodes.
#
# The matrices are the cluster back end's, and are described by `_core.division.SpreadMatrix`.


cdef object viewed(const double* values, Py_ssize_t count):
    """An array on the solver's own memory, which must not outlive the call."""
    return np.asarray(<double[:count]><double*>values) if count else np.empty(0)


@cython.final
cdef class SpreadHessian:
    """What a posterior's `factor` and `gram` are to a small model. Every call is collective."""

    cdef object processes, factor, gram

    def __init__(self, processes):
        self.processes = processes

    cdef int factorise(
        self, const double* basis, int size, int n_rows, const double* weights, double precision,
        const double* alpha,
    ) except -1 nogil:
        """With a `precision`, which multiplies the rows' `weights`, those never change."""
        with gil:
            self.factor = None  # This makes room for the next factor.
            hessian = self.gram
            if hessian is None:
                own = viewed(basis, <Py_ssize_t>size * n_rows).reshape(size, n_rows)
                hessian = self.processes.gram(own, viewed(weights, n_rows))
            if precision:
                self.gram, hessian = hessian, hessian.scaled(precision)
            if not hessian.factor(np.maximum(viewed(alpha, size), JITTER * hessian.diagonal())):
                raise FloatingPointError("The Hessian is not positive definite.")
            self.factor = hessian
        return 0

    cdef int solve(self, double* vector, int size) except -1 nogil:
        with gil:
            own = viewed(vector, size)
            own[:] = self.factor.solve(own)
        return 0

    cdef int invert(self, int size, double* pivots, double* variances) except -1 nogil:
        with gil:
            viewed(pivots, size)[:] = self.factor.diagonal()
            viewed(variances, size)[:] = self.factor.inverse_diagonal()
            self.factor = None
        return 0

    cdef int prune(self, const double* growth, int size) except -1 nogil:
        """Drop the functions whose `growth` is infinite."""
        with gil:
            if self.gram is not None:
                self.gram.keep(np.flatnonzero(viewed(growth, size) != INFINITY))
        return 0

    cdef int clear(self) except -1 nogil:
        with gil:
            self.factor = self.gram = None
        return 0
