"""The threads that work for teams. Waking one costs a fraction of starting one, so they are kept.

An idle helper sleeps, and soon ends by itself. None lives through a fork.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from javelina.runtime.memory import require_memory

IDLE_SECONDS = 0.2
_THREAD_BYTES = 72 << 20  # Under glibc, a stack and an arena for malloc take this address space.

# Whoever removes a helper from this list owns it. The list's own methods are atomic.
_idle: list["Helper"] = []


class Helper:
    def __init__(self) -> None:
        self._inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="javelina", daemon=True)

    @classmethod
    def hire(cls) -> "Helper":
        """The helper that worked last, whose cache is the warmest, or else a new one."""
        with suppress(IndexError):
            while not (helper := _idle.pop())._thread.is_alive():  # A fork leaves dead ones.
                pass
            return helper
        return cls()

    def run(self, job: Callable[[], None]) -> None:
        self._inbox.put(job)  # This comes first, or a new thread would sleep and have to be woken.
        if self._thread.ident is None:
            try:
                self._thread.start()
            except RuntimeError:
                require_memory(_THREAD_BYTES, "Another thread", "Lower n_jobs, or raise ulimit -v.")
                raise

    def release(self) -> None:
        _idle.append(self)

    def dismiss(self) -> None:
        """Wait for its job and its thread to end."""
        self._inbox.put(None)
        if self._thread.is_alive():
            self._thread.join()

    def _serve(self) -> None:
        while True:
            try:
                job = self._inbox.get(timeout=IDLE_SECONDS)
            except Empty:
                with suppress(ValueError):  # A team still has it.
                    _idle.remove(self)
                    return
                continue
            if job is None:
                return
            job()
            del job  # A sleeping helper must not keep the last job's arrays alive.


def dismiss_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().dismiss()


if hasattr(os, "register_at_fork"):  # Python warns of a fork while other threads live.
    os.register_at_fork(before=dismiss_idle)
