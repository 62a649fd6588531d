"""Holding Ctrl-C back while another library is in a state from which it cannot recover.

An import that is interrupted leaves a package half made for the rest of the process, and an
interrupted compile can leave Numba's registries half filled.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Deliver a Ctrl-C that comes during the block when the block has ended."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # Python runs no handler on this thread.
        return
    received: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])


def import_whole(name: str) -> Any:
    if name in sys.modules:
        return import_module(name)  # This waits for another thread's import of it.
    with uninterrupted():
        return import_module(name)
