# Memory and matrix products for the solvers. They take the GIL only to hand a large product to a
# team, and now and then to hear of Ctrl-C.

PART_WORK = 500_000  # A thread is given at least this much.
MIN_PART_LENGTH = 64  # Each part packs the other matrix anew, so shorter ones would not pay.
cdef double part_work = PART_WORK
cdef double GEMM_SPEEDUP = 8  # A matrix product is so much faster than one that streams.
cdef double CHECKED_WORK = 2e7  # This takes about 10 ms.
cdef int CHUNK = 512  # So many rows are scaled at a time for SYRK.
cdef int MOST_PARTS = 4, MOST_PARTED_SIZE = 1024  # Each part of the rows has a Hessian of its own.


cdef struct Arena:  # Its memory is cut into arrays of 8-byte items.
    double* start
    Py_ssize_t room, used


cdef int reserve(Arena* arena, Py_ssize_t count) except -1 nogil:
    """Start afresh, with room for `count` items. What the arena held is lost."""
    arena.used = 0
    if count >= arena.room:
        PyMem_RawFree(arena.start)
        arena.room = 0
        arena.start = <double*>PyMem_RawMalloc(8 * (count + 1))
        if arena.start == NULL:
            raise MemoryError(f"The solver could not get {8e-6 * count:,.0f} MB of memory.")
        arena.room = count + 1
    return 0


cdef inline double* take(Arena* arena, Py_ssize_t count) noexcept nogil:
    arena.used += count
    return arena.start + arena.used - count


cdef inline void copy(void* to, const void* source, Py_ssize_t count) noexcept nogil:
    memmove(to, source, 8 * count)


cdef struct Ranked:
    double key
    int64_t index


cdef int by_key(const void* left, const void* right) noexcept nogil:
    cdef const Ranked* a = <const Ranked*>left
    cdef const Ranked* b = <const Ranked*>right
    if a.key != b.key:
        return -1 if a.key < b.key else 1
    return -1 if a.index < b.index else 1


cdef double weighted_squared_norm(const double* x, const double* weights, int n) noexcept nogil:
    cdef double sums[8]  # Separate sums let the compiler use vectors.
    cdef int i, lane
    for lane in range(8):
        sums[lane] = 0
    for i in range(0, n - 7, 8):
        for lane in range(8):
            sums[lane] += x[i + lane] * x[i + lane] * weights[i + lane]
    for i in range(n - n % 8, n):
        sums[0] += x[i] * x[i] * weights[i]
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]


cdef void column_squares(const double* matrix, int height, int width, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    memset(out, 0, 8 * <size_t>width)
    for i in range(height):
        for j in range(width):
            out[j] += matrix[i * width + j] * matrix[i * width + j]


cdef void times_vector(
    const double* matrix, int height, int width, int stride, bint from_left, const double* vector,
    double* out,
) noexcept nogil:
    cdef double one = 1, zero = 0
    cdef int step = 1
    cdef char mode = b"N" if from_left else b"T"
    if height == 0 or width == 0:
        memset(out, 0, sizeof(double) * (width if from_left else height))
    else:
        dgemv(&mode, &width, &height, &one, <double*>matrix, &stride, <double*>vector, &step,
              &zero, out, &step)


cdef struct Product:  # out = left @ right, or left @ right.T
    const double* left
    const double* right
    bint is_transposed
    double* out
    int height, depth, width


cdef void multiply_columns(Product p, int first, int last) noexcept nogil:
    cdef int width = last - first, stride = p.depth if p.is_transposed else p.width
    cdef const double* part = p.right + first * <Py_ssize_t>(stride if p.is_transposed else 1)
    cdef double one = 1, zero = 0
    cdef char mode = b"T" if p.is_transposed else b"N"
    cdef Py_ssize_t row
    if p.height == 0 or width == 0 or p.depth == 0:
        for row in range(p.height):
            memset(p.out + row * p.width + first, 0, 8 * <size_t>width)
    elif p.height == 1 and p.is_transposed:
        times_vector(part, width, p.depth, stride, False, p.left, p.out + first)
    elif p.height == 1:
        times_vector(part, p.depth, width, stride, True, p.left, p.out + first)
    else:
        dgemm(&mode, "N", &width, &p.height, &p.depth, &one, <double*>part, &stride,
              <double*>p.left, &p.depth, &zero, p.out + first, &p.width)


cdef void add_rows(
    const double* basis, int size, Py_ssize_t n_rows, const double* curvature,
    Py_ssize_t first, int width, double* scratch, double* hessian,
) noexcept nogil:
    cdef double one = 1
    cdef double* roots = scratch + (size - 1) * <Py_ssize_t>width  # It borrows the last row.
    cdef const double* function
    cdef Py_ssize_t i, n
    if size == 0:
        return
    for n in range(width):
        roots[n] = sqrt(curvature[first + n])
    for i in range(size):
        function = basis + i * n_rows + first
        for n in range(width):
            scratch[i * width + n] = function[n] * roots[n]
    dsyrk("U", "T", &size, &width, &one, scratch, &width, &one, hessian, &size)


cdef struct Gram:  # It stands for the lower triangle of basis diag(curvature) basis'.
    const double* basis
    const double* curvature
    int size, n_rows


@cython.final
cdef class Workers:
    """Who does the products. It serves one solver at a time.

    `divide(work, length, cost, most)` runs `work(start, stop)` on at most `most` ranges and lists
    the results; without it a product is one call of BLAS. `check()` raises to stop the solver.

    With `processes`, the rows are shared among them, and each sum over rows is a collective call.
    Re-estimation then spreads a Hessian of more than `max_whole` functions over them too.
    """

    cdef object divide, check, processes
    cdef bint has_team, has_processes
    cdef SpreadHessian spread
    cdef int max_whole
    cdef double spent
    cdef Product product
    cdef Gram gram
    cdef Arena scratch

    def __init__(self, divide, check, processes=None, max_whole=None):
        self.divide, self.check, self.has_team = divide, check, divide is not None
        self.processes, self.has_processes = processes, processes is not None
        self.spread = SpreadHessian(processes)
        self.max_whole = INT_MAX if processes is None or max_whole is None else max_whole

    def __dealloc__(self):
        PyMem_RawFree(self.scratch.start)

    cdef int spend(self, double work) except -1 nogil:
        self.spent += work
        if self.spent > CHECKED_WORK:
            self.spent = 0
            with gil:
                self.check()
        return 0

    cdef int add_up(self, double* values, Py_ssize_t count) except -1 nogil:
        """Turn sums over this process's rows into sums over all."""
        if self.has_processes and count:
            with gil:
                own = viewed(values, count)
                own[:] = self.processes.total(own)
        return 0

    cdef double total(self, double value) except? -1 nogil:
        self.add_up(&value, 1)
        return value

    def _multiply_part(self, int first, int last):
        with nogil:
            multiply_columns(self.product, first, last)

    cdef int multiply(
        self, const double* left, int height, int depth, const double* right, int width,
        bint is_transposed, double* out,
    ) except -1 nogil:
        cdef double cost = <double>depth * width * (1 + height / GEMM_SPEEDUP)
        self.product = Product(left, right, is_transposed, out, height, depth, width)
        if self.has_team and cost >= 2 * part_work:
            with gil:
                self.divide(self._multiply_part, width, cost, max(1, width // MIN_PART_LENGTH))
        else:
            multiply_columns(self.product, 0, width)
        return self.spend(cost)

    cdef int inner_products(
        self, const double* left, int height, const double* right, int width, int n_rows,
        double* out,
    ) except -1 nogil:
        """Of two sets of functions, over all rows."""
        self.multiply(left, height, n_rows, right, width, True, out)
        return self.add_up(out, <Py_ssize_t>height * width)

    def matmul_transposed(
        self, const double[:, ::1] left, const double[:, ::1] right, double[:, ::1] out
    ):
        cdef int height = left.shape[0], depth = left.shape[1], width = right.shape[0]
        if (out.shape[0], out.shape[1], right.shape[1]) != (height, width, depth):
            raise ValueError("The model's arrays do not fit each other.")
        with nogil:
            self.multiply(&left[0, 0], height, depth, &right[0, 0], width, True, &out[0, 0])

    cdef void fill_norms(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Gram g = self.gram
        cdef Py_ssize_t i
        for i in range(first, last):
            self.product.out[i] = weighted_squared_norm(g.basis + i * g.n_rows, g.curvature, g.n_rows)

    def _norms_part(self, int first, int last):
        with nogil:
            self.fill_norms(first, last)

    cdef int squared_norms(
        self, const double* basis, int size, int n_rows, const double* curvature, double* out
    ) except -1 nogil:
        """The diagonal of `hessian`."""
        cdef double cost = <double>size * n_rows
        self.gram, self.product.out = Gram(basis, curvature, size, n_rows), out
        if self.has_team and cost >= 2 * part_work:
            with gil:
                self.divide(self._norms_part, size, cost, size)
        else:
            self.fill_norms(0, size)
        self.add_up(out, size)
        return self.spend(cost)

    cdef int sum_rows(self, int start, int stop, double* scratch, double* out) except -1 nogil:
        cdef Gram g = self.gram
        memset(out, 0, 8 * <size_t>g.size * g.size)
        while start < stop:
            add_rows(
                g.basis, g.size, g.n_rows, g.curvature, start, min(CHUNK, stop - start), scratch, out
            )
            start += CHUNK
            if <double>g.size * g.size * g.n_rows > CHECKED_WORK * GEMM_SPEEDUP:
                with gil:
                    self.check()
        return 0

    def _hessian_part(self, int start, int stop):
        cdef double[::1] scratch = np.empty(self.gram.size * CHUNK)
        cdef double[::1] out = np.empty(self.gram.size * self.gram.size)
        with nogil:
            self.sum_rows(start, stop, &scratch[0], &out[0])
        return out.base

    cdef int _hessian_in_parts(self, double cost, double* out) except -1:
        parts = self.divide(self._hessian_part, self.gram.n_rows, cost, MOST_PARTS)
        cdef double[::1] total = sum(parts[1:], parts[0])
        copy(out, &total[0], total.shape[0])
        return 0

    cdef int hessian(
        self, const double* basis, int size, int n_rows, const double* curvature, double* out
    ) except -1 nogil:
        cdef double cost = <double>size * n_rows * (1 + size / 2.0 / GEMM_SPEEDUP)
        self.gram = Gram(basis, curvature, size, n_rows)
        if self.has_team and cost >= 2 * part_work and size <= MOST_PARTED_SIZE:
            with gil:
                self._hessian_in_parts(cost, out)
        else:
            reserve(&self.scratch, size * <Py_ssize_t>min(CHUNK, n_rows))
            self.sum_rows(0, n_rows, self.scratch.start, out)
        self.add_up(out, <Py_ssize_t>size * size)
        return self.spend(cost)
