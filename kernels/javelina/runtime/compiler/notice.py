"""Telling the user, once in a process, that a call is waiting for the compiler."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from javelina.runtime.compiler import shipped

_PATIENCE_SECONDS = 1.0
_seconds_waited = 0.0  # Numba's lock guards it.
_announced = threading.Lock()


def _announce(kernel: str) -> None:
    if _announced.acquire(blocking=False):
        cause = shipped.why_none() or "it was not shipped for this source and these argument types"
        logging.getLogger("javelina").warning(
            "javelina is compiling the kernel %s, since %s. This takes seconds for each kernel, "
            "and later processes load the result from the disk cache.",
            kernel,
            cause,
        )


@contextmanager
def announcing(kernel: str) -> Iterator[None]:
    """Log during the block, as soon as this compile and the earlier ones have taken a second."""
    global _seconds_waited  # noqa: PLW0603
    before, start = _seconds_waited, time.monotonic()
    timer = threading.Timer(max(_PATIENCE_SECONDS - before, 0), _announce, [kernel])
    if not _announced.locked():
        with suppress(RuntimeError):  # The process can start no thread, or is ending.
            timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _seconds_waited = before + time.monotonic() - start
