"""Messages of any size between two ranks, without spinning while the other one works.

The head goes first, and then the buffers in pieces, straight from and to their memory.
"""

import io
import pickle
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import numpy as np

from javelina._cluster import messages
from javelina._cluster.messages import Message

Value = TypeVar("Value")

COLLECTIVE, REQUEST, REPLY = range(3)  # These are the messages' tags.
PIECE_BYTES = 1 << 30  # MPI 3 counts in 32-bit integers.
_INLINE_BYTES = 1 << 15  # A larger buffer travels in a message of its own.
_EAGER_SECONDS = 500e-6  # Even the shortest sleep would add much to a briefer wait.
_LONGEST_SLEEP = 2e-3


@cache
def library() -> Any:
    """mpi4py's `MPI` module. Importing it starts MPI."""
    from mpi4py import MPI  # noqa: PLC0415

    return MPI


def pause_after(waited: float) -> float:
    """How long to sleep before looking again. It adds a sixteenth to a wait, at most."""
    return 0.0 if waited < _EAGER_SECONDS else min(waited / 16, _LONGEST_SLEEP)


def poll(look: Callable[[], Value | None]) -> Value:
    """Wait for `look` to give something true. MPI's own waits would take a core from the work."""
    start = time.perf_counter()
    while not (found := look()):
        if pause := pause_after(time.perf_counter() - start):
            time.sleep(pause)
    return found


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy's own form of a small array takes several times as long to write and to read."""
        is_plain = type(value) is np.ndarray and value.dtype.kind in "biuf"
        if is_plain and 0 < value.nbytes <= _INLINE_BYTES and value.flags.carray:
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.data))
        return NotImplemented


def _dumps(value: object, protocol: int, **options: Any) -> bytes:
    _Pickler(stream := io.BytesIO(), protocol, **options).dump(value)
    return stream.getvalue()


def pack(value: object) -> Message:
    return messages.pack(value, inline_bytes=_INLINE_BYTES, dumps=_dumps)


def _pieces(buffers: list[memoryview]) -> Iterator[Any]:
    for buffer in buffers:
        for start in range(0, buffer.nbytes, PIECE_BYTES):
            yield [buffer[start : start + PIECE_BYTES], library().BYTE]


def post(comm: Any, message: Message, rank: int, tag: int) -> list[Any]:
    """Start sending. The message's buffers must not change until the requests are complete."""
    start = comm.Issend if message.buffers else comm.Isend
    head = start([message.head, library().BYTE], rank, tag)
    return [head, *(comm.Isend(piece, rank, tag) for piece in _pieces(message.buffers))]


def send(comm: Any, message: Message, rank: int, tag: int) -> None:
    head, *pieces = post(comm, message, rank, tag)
    poll(head.Test)
    for piece in pieces:  # The receiver has come, and the transfer needs both sides awake.
        piece.Wait()


def take(comm: Any, rank: int, tag: int) -> tuple[int, Message] | None:
    """A message that has arrived, and its sender. `rank` may be `ANY_SOURCE`."""
    status = library().Status()
    if (matched := comm.Improbe(rank, tag, status)) is None:
        return None
    head = bytearray(status.Get_count())
    matched.Recv([head, library().BYTE])
    buffers = [np.empty(size, np.uint8).data for size in messages.buffer_sizes(head)]
    for piece in _pieces(buffers):
        comm.Recv(piece, status.source, tag)
    return status.source, Message(head, buffers)


def receive(comm: Any, rank: int, tag: int) -> Message:
    return poll(lambda: take(comm, rank, tag))[1]
