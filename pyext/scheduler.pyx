"""Hands out the blocks of an n × n grid so that no two running blocks share a band.

TwoForward is a dependency graph. Row band i is visited in the order i, i + 1, ... and column
band j in the order j, j - 1, ..., modulo n; a block is ready when it is next in both. So sums
along a band are added in one order on any number of threads. A worker stays in its column band
while it can, because that band's factors are in its cache, but a band that lags comes first.

SearchAll takes any block whose bands are free, and tries the last block's own bands first.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free


cdef extern from "portable_sync.h" nogil:
    ctypedef struct monitor:
        pass
    void monitor_init(monitor *)
    void monitor_destroy(monitor *)
    void monitor_enter(monitor *)
    void monitor_leave(monitor *)
    void monitor_wait(monitor *)
    void monitor_wake_one(monitor *)
    void monitor_wake_all(monitor *)
    double monotonic_seconds()


cdef enum:
    FINISHED = -1  # No block is left to hand out, or the sweep was aborted.
    PAUSED = -2  # The worker's time slice is over, so it checks for signals and asks again.
    BLOCKED = -3  # Every remaining block has to wait. Only an impatient caller hears this.

cdef double SLICE_SECONDS = 0.05
cdef int64_t NONE = -1


cdef struct Band:
    int64_t visits
    bint busy


cdef struct Block:
    bint taken
    double seconds


cdef struct Worker:
    int64_t running, last
    double block_start, slice_start, overhead


cdef struct Sweep:
    int64_t n_workers
    monitor guard
    bint search_all
    int64_t n, untaken, sleepers
    double began, ended
    Band *rows
    Band *columns
    Block *blocks
    Worker *workers
    int64_t *ready  # TwoForward keeps a ring of the column bands whose next block is ready.
    int64_t first_ready, n_ready


cdef inline int64_t wrapped(Sweep *s, int64_t index) noexcept nogil:
    """An index from -n to 2n, modulo n. A division would be most of the time under the lock."""
    return index + s.n * ((index < 0) - (index >= s.n))


cdef inline bint is_next(Sweep *s, int64_t row, int64_t column) noexcept nogil:
    return s.rows[row].visits == s.columns[column].visits == wrapped(s, column - row)


cdef inline int64_t *ready_slot(Sweep *s, int64_t position) noexcept nogil:
    return &s.ready[wrapped(s, s.first_ready + position)]


cdef void finish(Sweep *s, Worker *worker, double now) noexcept nogil:
    if worker.running == NONE:
        return
    cdef int64_t row = worker.running // s.n, column = worker.running % s.n
    s.blocks[worker.running].seconds = now - worker.block_start
    worker.last, worker.running = worker.running, NONE
    s.rows[row].busy = s.columns[column].busy = False
    s.rows[row].visits += 1
    s.columns[column].visits += 1
    if s.search_all:
        return
    if is_next(s, row, wrapped(s, column + 1)):
        ready_slot(s, s.n_ready)[0] = wrapped(s, column + 1)
        s.n_ready += 1
    if is_next(s, wrapped(s, row - 1), column):
        s.first_ready = wrapped(s, s.first_ready - 1)
        ready_slot(s, 0)[0] = column
        s.n_ready += 1


cdef int64_t two_forward(Sweep *s) noexcept nogil:
    """The first ready block, unless another lags so far that workers would wait for it later."""
    if s.n_ready == 0:
        return BLOCKED
    cdef int64_t position, last = 0, column = ready_slot(s, 0)[0], least = s.columns[column].visits
    for position in range(1, s.n_ready):
        if s.columns[ready_slot(s, position)[0]].visits < least:
            last, least = position, s.columns[ready_slot(s, position)[0]].visits
    if (s.columns[column].visits - least + 1) * s.n_workers > s.n - least:
        column, ready_slot(s, last)[0] = ready_slot(s, last)[0], column
    s.first_ready = wrapped(s, s.first_ready + 1)
    s.n_ready -= 1
    return wrapped(s, column - s.columns[column].visits) * s.n + column


cdef inline bint is_free(Sweep *s, int64_t row, int64_t column) noexcept nogil:
    return not (s.blocks[row * s.n + column].taken or s.rows[row].busy or s.columns[column].busy)


cdef int64_t search_all(Sweep *s, int64_t last) noexcept nogil:
    cdef int64_t row, column
    if last != NONE:
        for row in range(s.n):
            if is_free(s, row, last % s.n):
                return row * s.n + last % s.n
        for column in range(s.n):
            if is_free(s, last // s.n, column):
                return last // s.n * s.n + column
    for row in range(s.n):
        for column in range(s.n):
            if is_free(s, row, column):
                return row * s.n + column
    return BLOCKED


cdef int64_t take(Sweep *s, Worker *worker) noexcept nogil:
    if s.untaken == 0:
        return FINISHED
    cdef int64_t block = search_all(s, worker.last) if s.search_all else two_forward(s)
    if block != BLOCKED:
        s.blocks[block].taken = s.rows[block // s.n].busy = s.columns[block % s.n].busy = True
        s.untaken -= 1
        worker.running = block
    return block


cdef int64_t exchange(Sweep *s, Worker *worker, bint patient) noexcept nogil:
    cdef double now = monotonic_seconds(), asleep = 0
    cdef int64_t block
    monitor_enter(&s.guard)
    s.began, s.ended = min(s.began or now, now), max(s.ended, now)
    finish(s, worker, now)
    if worker.slice_start == 0:
        worker.slice_start = now
    if patient and now - worker.slice_start > SLICE_SECONDS:
        worker.slice_start = 0
        block = PAUSED
    else:
        block = take(s, worker)
    while patient and block == BLOCKED:
        s.sleepers += 1
        asleep -= monotonic_seconds()
        monitor_wait(&s.guard)
        asleep += monotonic_seconds()
        s.sleepers -= 1
        block = take(s, worker)
    cdef bint all_taken = s.untaken == 0
    # A worker that wakes and finds a block wakes the next one.
    cdef bint has_spare = s.sleepers > 0 and (s.search_all or s.n_ready > 0)
    monitor_leave(&s.guard)
    if all_taken:
        monitor_wake_all(&s.guard)
    elif has_spare:
        monitor_wake_one(&s.guard)
    worker.block_start = monotonic_seconds()
    worker.overhead += worker.block_start - now - asleep
    return block


cdef int64_t next_block(void *sweep, int64_t worker) noexcept nogil:
    """Finish the worker's block and return its next, as `row band * n_bands + column band`.

    `worker` is below `n_workers`, and used by one thread at a time.
    """
    return exchange(<Sweep *>sweep, &(<Sweep *>sweep).workers[worker], True)


cdef void *zeroed(size_t count, size_t size) except NULL:
    cdef void *memory = calloc(count, size)
    if memory == NULL:
        raise MemoryError("No memory is left for the block scheduler.")
    return memory


cdef class Scheduler:
    """One sweep over a grid. It must outlive the workers that use its `handle`."""

    cdef Sweep sweep
    cdef readonly int64_t n_bands, n_workers

    def __cinit__(self, int64_t n_bands, int64_t n_workers, bint search_all):
        if not (1 <= n_bands < 2**31 and n_workers >= 1):
            raise ValueError("A scheduler needs 1 to 2**31 - 1 bands and at least one worker.")
        self.n_bands, self.n_workers = n_bands, n_workers
        cdef Sweep *s = &self.sweep
        monitor_init(&s.guard)
        s.n_workers = n_workers
        s.n, s.untaken, s.search_all = n_bands, n_bands * n_bands, search_all
        s.blocks = <Block *>zeroed(s.untaken, sizeof(Block))
        s.rows = <Band *>zeroed(2 * n_bands, sizeof(Band))
        s.columns = s.rows + n_bands
        s.workers = <Worker *>zeroed(n_workers, sizeof(Worker))
        s.ready = <int64_t *>zeroed(n_bands, sizeof(int64_t))
        s.n_ready = n_bands
        cdef int64_t index
        for index in range(n_bands):
            s.ready[index] = index
        for index in range(n_workers):
            s.workers[index].running = s.workers[index].last = NONE

    def __dealloc__(self):
        if self.sweep.n:  # Otherwise the arguments were refused.
            monitor_destroy(&self.sweep.guard)
        free(self.sweep.blocks)
        free(self.sweep.rows)
        free(self.sweep.workers)
        free(self.sweep.ready)

    @property
    def handle(self):
        """The addresses of `next_block` and of its first argument, for jitted code."""
        return <size_t>&next_block, <size_t>&self.sweep

    def try_next(self, int64_t worker, bint patient=False):
        """`next_block`. Unless `patient`, it neither sleeps nor pauses, as a replay needs."""
        if not 0 <= worker < self.n_workers:
            raise ValueError(f"worker must be from 0 to {self.n_workers - 1}, got {worker}.")
        cdef int64_t block
        with nogil:
            block = exchange(&self.sweep, &self.sweep.workers[worker], patient)
        return block

    def abort(self):
        """Hand out no more blocks, and wake every worker."""
        monitor_enter(&self.sweep.guard)
        self.sweep.untaken = 0
        monitor_leave(&self.sweep.guard)
        monitor_wake_all(&self.sweep.guard)

    def block_seconds(self):
        """How long each block ran. Read it when the workers have stopped."""
        return [self.sweep.blocks[block].seconds for block in range(self.n_bands * self.n_bands)]

    def seconds(self):
        """From the first request for a block to the last."""
        return self.sweep.ended - self.sweep.began

    def overhead_seconds(self):
        """How long the workers were awake in the scheduler, summed."""
        return sum([self.sweep.workers[worker].overhead for worker in range(self.n_workers)])
