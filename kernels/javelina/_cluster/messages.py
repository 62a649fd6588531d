"""The one form in which objects travel: a pickle whose large buffers stay out of band.

A message is a small head and a list of buffers, which are the arrays' own memory. The head gives
the buffers' sizes, so that a receiver can make room before they come. A small pickle is in the
head, and a large one is the last buffer.
"""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

_OUT_OF_BAND_PROTOCOL = 5


class Message(NamedTuple):
    head: bytes | bytearray | memoryview
    buffers: list[memoryview]


def pack(value: object, *, inline_bytes: int, dumps: Callable[..., bytes]) -> Message:
    """Buffers of up to `inline_bytes` are copied into the pickle; larger ones are not copied."""
    buffers: list[memoryview] = []

    def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
        if (raw := buffer.raw()).nbytes > inline_bytes:
            buffers.append(raw)
        return raw.nbytes <= inline_bytes

    stream = dumps(value, _OUT_OF_BAND_PROTOCOL, buffer_callback=stays_in_band)
    if len(stream) > inline_bytes:
        buffers.append(memoryview(stream))
        stream = b""
    return Message(pickle.dumps(([buffer.nbytes for buffer in buffers], stream)), buffers)


def buffer_sizes(head: bytes | bytearray | memoryview) -> list[int]:
    sizes: list[int] = pickle.loads(head)[0]
    return sizes


def unpack(message: Message) -> Any:
    """The value. Its arrays are views of the message's buffers."""
    stream = pickle.loads(message.head)[1] or message.buffers[-1]
    return pickle.loads(stream, buffers=message.buffers)
