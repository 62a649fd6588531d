"""Messages as Spark can carry them: flat bytes, in pieces far below its 2 GiB limit.

A flat message is a prefix of two sizes, the head and the buffers, each starting on a cache line.
So one that is mapped from a file gives back its arrays aligned, and without a copy.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from javelina._cluster.messages import Message, buffer_sizes, pack, unpack
from javelina.runtime.memory import CACHE_LINE, aligned_zeros, round_up
from javelina.spark._pyspark_internals import cloud_dumps

PIECE_BYTES = 1 << 20
_PREFIX = struct.Struct("<qq")  # It holds the sizes of the flat message and of the head.


def _padded(size: int) -> int:
    return round_up(size, CACHE_LINE)


def _segments(message: Message) -> Iterator[memoryview]:
    """The flat message, in the parts that lie apart in memory."""
    head = memoryview(message.head)
    size = _padded(_PREFIX.size) + sum(_padded(len(part)) for part in (head, *message.buffers))
    for segment in (memoryview(_PREFIX.pack(size, len(head))), head, *message.buffers):
        yield segment
        yield memoryview(bytes(-len(segment) % CACHE_LINE))


def to_pieces(value: Any) -> Iterator[bytes]:
    piece: list[memoryview] = []
    room = PIECE_BYTES
    for segment in _segments(pack(value, inline_bytes=0, dumps=cloud_dumps)):
        at = 0
        while len(segment) - at >= room:
            yield b"".join([*piece, segment[at : at + room]])
            at += room
            piece = []
            room = PIECE_BYTES
        piece.append(segment[at:])
        room -= len(segment) - at
    if room < PIECE_BYTES:
        yield b"".join(piece)


def from_buffer(flat: Any) -> Any:
    """The value of one flat message."""
    view = memoryview(flat)
    _, head_size = _PREFIX.unpack_from(view)
    at = _padded(_PREFIX.size)
    head = view[at : at + head_size]
    at += _padded(head_size)
    buffers = []
    for size in buffer_sizes(head):
        buffers.append(view[at : at + size])
        at += _padded(size)
    return unpack(Message(head, buffers))


def from_pieces(pieces: Iterable[bytes]) -> Iterator[Any]:
    """The values of flat messages that follow each other."""
    pieces = iter(pieces)
    for first in pieces:
        size, _ = _PREFIX.unpack_from(first)
        flat = memoryview(aligned_zeros(size, np.uint8).data)
        flat[: (at := len(first))] = first
        while at < size:
            piece = next(pieces)
            flat[at : at + len(piece)] = piece
            at += len(piece)
        yield from_buffer(flat)
