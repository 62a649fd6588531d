"""Progress bars for `verbose`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from javelina.runtime.interrupts import import_whole


@contextmanager
def progress(total: int | None, label: str, verbose: int) -> Iterator[Callable[[], object]]:
    """Yield a function that counts one step. Any thread may call it."""
    if not verbose:
        yield lambda: None
        return

    tqdm = import_whole("tqdm.auto").tqdm  # Quiet fits should not pay for the import.

    class Bar(tqdm):  # type: ignore[misc, valid-type]
        monitor_interval = 0  # tqdm's monitor thread would outlive the fit.

    lock = threading.RLock()
    Bar.set_lock(lock)  # tqdm's own would fix the host's multiprocessing start method.

    with Bar(total=total, desc=label) as bar:

        def advance() -> None:
            with lock:
                bar.update()

        yield advance
