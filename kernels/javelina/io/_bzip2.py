"""A bzip2 file whose blocks several threads decompress.

Each block stands alone, and begins with a 48-bit mark at any bit. Between a header and an end, it
is a whole stream for the standard library. A mark can also occur by chance, so at the first piece
that fails the ordinary reader takes over, and it alone judges whether the file is damaged.
"""

import bz2
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

_HEADER, _BLOCK_MARK, _END_MARK = b"BZh9", 0x314159265359, 0x177245385090
_OPENING_BITS = 80  # A mark is followed by a checksum of 32 bits.
_CHUNK_BYTES = 1 << 18
_MAX_BYTES = 1 << 22  # Only long runs of one byte make a block's text longer than this.


def _bits(data: bytes, start: int, stop: int) -> int:
    return int.from_bytes(data[start // 8 : (stop + 7) // 8]) >> -stop % 8 & (1 << stop - start) - 1


def _marks(data: bytes) -> Iterator[int]:
    """The bits at which marks begin, in no order. At any shift, a mark fills five whole bytes."""
    for mark in (_BLOCK_MARK, _END_MARK):
        for shift in range(8):
            middle, at = (mark << 8 - shift).to_bytes(7)[1:6], 0
            while (at := data.find(middle, at + 1)) > 0:
                if _bits(data, start := 8 * (at - 1) + shift, start + 48) == mark:
                    yield start


def _streams(file: BinaryIO) -> Iterator[bytes]:
    """Each block as a stream. An empty one comes last if the file is not as expected."""
    data, start, total = b"", 8 * len(_HEADER), 0
    while len(data) < _MAX_BYTES and (chunk := file.read(_CHUNK_BYTES)):
        data += chunk
        for stop in sorted(bit for bit in _marks(data) if bit > start):
            mark, checksum = divmod(_bits(data, start, start + _OPENING_BITS), 1 << 32)
            if mark == _BLOCK_MARK:
                total = (total << 1 & 0xFFFFFFFF | total >> 31) ^ checksum
                whole = _bits(data, start, stop) << _OPENING_BITS | _END_MARK << 32 | checksum
                length = stop - start + _OPENING_BITS
                yield _HEADER + (whole << -length % 8).to_bytes((length + 7) // 8)
            elif (mark, checksum) == (_END_MARK, total):  # Another stream may follow.
                total = 0
            else:
                yield b""
            start = stop
        data, start = data[start // 8 :], start % 8
    stop = start + _OPENING_BITS
    if len(data) != (stop + 7) // 8 or _bits(data, start, stop) != _END_MARK << 32 | total:
        yield b""


def _texts_in_order(file: BinaryIO, n_skipped: int) -> Iterator[bytes]:
    """`bz2.BZ2File` would take a later stream that is damaged for padding, and lose its rows."""
    data, decompressor = b"", bz2.BZ2Decompressor()
    while True:
        if decompressor.needs_input and not (data := data or file.read(_CHUNK_BYTES)):
            raise EOFError("it ends within a stream")
        text, data = decompressor.decompress(data, _MAX_BYTES), b""
        if len(text) > n_skipped:
            yield text[n_skipped:]
        n_skipped = max(0, n_skipped - len(text))
        if decompressor.eof:
            data, decompressor = decompressor.unused_data, bz2.BZ2Decompressor()
            data += file.read(_CHUNK_BYTES - len(data))
            if not (data and _HEADER.startswith(data[:3])) and not any(_marks(data)):
                return


class _Block:
    def __init__(self, stream: bytes) -> None:
        self._stream, self._text, self._lock = stream, b"", threading.Lock()

    def text(self) -> bytes:
        """The first caller decompresses it, and others wait. It is empty if that fails."""
        with self._lock, suppress(OSError):
            if not self._text:
                decompressor = bz2.BZ2Decompressor()
                text = decompressor.decompress(self._stream, _MAX_BYTES)
                self._text = text if decompressor.eof else b""
        return self._text


class Bzip2Reader:
    """One thread at a time may `read`, and any number may `decompress_ahead`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._streams = file, _streams(file)
        self._ordinary = None if file.seekable() else _texts_in_order(file, 0)
        self._ahead: deque[_Block] = deque()
        self._lock, self._n_read = threading.Lock(), 0

    def decompress_ahead(self) -> None:
        with self._lock:
            if self._ordinary or (stream := next(self._streams, None)) is None:
                return
            self._ahead.append(block := _Block(stream))
        block.text()

    def read(self, size: int) -> bytes:
        """The next block's text, which may be longer than `size`."""
        if not self._ahead:
            self.decompress_ahead()
        if self._ahead and not self._ordinary:
            if text := self._ahead.popleft().text():
                self._n_read += len(text)
                return text
            with self._lock:
                self._file.seek(0)
                self._ordinary = _texts_in_order(self._file, self._n_read)
        return next(self._ordinary, b"") if self._ordinary else b""
