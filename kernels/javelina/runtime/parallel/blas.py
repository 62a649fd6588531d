"""The BLAS guard: a thread limit that overlapping calls can share.

OpenBLAS's limit is process-wide. Two overlapping `threadpool_limits` blocks leave it stuck at
one thread, and threadpoolctl ignores a restore made from another thread than the one that set
the limit. So the guard counts its users, applies the lowest request, and makes every change
from one keeper thread, which lives only while the guard has users.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from queue import SimpleQueue
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from javelina.runtime.interrupts import import_whole
from javelina.runtime.parallel.team import thread_count


class _Libraries(NamedTuple):
    blas: Any
    per_thread: Any  # The limit of these pools belongs to the calling thread.


def _libraries() -> _Libraries:
    import_whole("scipy.linalg")  # SciPy loads a BLAS of its own.
    return _scan(len(sys.modules))


@lru_cache(maxsize=1)
def _scan(module_count: int) -> _Libraries:
    """A scan takes milliseconds, so it is repeated only after an import, which may add a pool."""
    loaded = ThreadpoolController()
    per_thread = [
        library.filepath
        for library in loaded.lib_controllers
        if library.internal_api in ("mkl", "openmp")
        or getattr(library, "threading_layer", None) == "openmp"
    ]
    return _Libraries(loaded.select(user_api="blas"), loaded.select(filepath=per_thread))


def thread_local_limit(threads: int) -> AbstractContextManager[object]:
    """Limit MKL and OpenMP for this thread, which the process-wide limit does not reach."""
    pools = (_guard.libraries or _libraries()).per_thread
    return pools.limit(limits=threads) if pools.lib_controllers else nullcontext()


def _host_thread_limit(threads: int) -> AbstractContextManager[object]:
    """A thread of the host that set a limit of its own is the only one that can lower it."""
    blas = (_guard.libraries or _libraries()).blas
    unmoved = [lib.filepath for lib in blas.lib_controllers if lib.num_threads > threads]
    return blas.select(filepath=unmoved).limit(limits=threads) if unmoved else nullcontext()


class _Guard:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.requests: dict[object, int] = {}
        self.libraries: _Libraries | None = None
        self.original: list[tuple[Any, int]] = []
        self._applied: int | None = None
        self._keeper: threading.Thread | None = None
        self._orders: SimpleQueue[tuple[int | None, threading.Event]] = SimpleQueue()

    def apply_limit(self) -> None:
        """Bring the libraries in line with the requests. The caller holds the lock."""
        wanted = min(self.requests.values(), default=None)
        if wanted == self._applied:
            return
        self._applied = wanted  # This comes first, so that Ctrl-C below still leads to a restore.
        if self._keeper is None:
            self.libraries = _libraries()
            self.original = [(lib, lib.num_threads) for lib in self.libraries.blas.lib_controllers]
            self._orders = SimpleQueue()
            self._keeper = threading.Thread(
                target=self._keep, args=(self._orders,), name="javelina-blas", daemon=True
            )
            self._keeper.start()
        keeper, done = self._keeper, threading.Event()
        if wanted is None:
            self._keeper = None
        self._orders.put((wanted, done))
        done.wait()
        if wanted is None:
            keeper.join()

    def restore(self) -> None:
        for library, threads in self.original:
            library.set_num_threads(threads)

    def _keep(self, orders: SimpleQueue[tuple[int | None, threading.Event]]) -> None:
        left_at = dict(self.original)
        while True:
            limit, done = orders.get()
            try:
                for library, threads in self.original:
                    wanted = min(limit or threads, threads)  # The host's own cap holds.
                    # What we never changed may be another thread's passing limit: leave it be.
                    if wanted != left_at[library]:
                        library.set_num_threads(wanted)
                        left_at[library] = library.num_threads
            finally:
                done.set()
            if limit is None:
                return


_guard = _Guard()


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """Hold BLAS to at most `threads`, and to the budget of the caller's team."""
    guard, ticket, threads = _guard, object(), thread_count(threads)
    try:
        with guard.lock:
            guard.requests[ticket] = threads
            guard.apply_limit()
        with thread_local_limit(threads), _host_thread_limit(threads):
            yield
    finally:
        if guard is _guard:  # A fork inside the block has already let go of it.
            with guard.lock:
                guard.requests.pop(ticket, None)
                guard.apply_limit()


def _reset_after_fork() -> None:
    """The keeper and the other users did not survive the fork: give the child its threads back."""
    global _guard
    inherited, _guard = _guard, _Guard()
    if inherited.requests or inherited.lock.locked():
        # From a passing thread, or the child's main thread would own the limit for good.
        restorer = threading.Thread(target=inherited.restore)
        restorer.start()
        restorer.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
