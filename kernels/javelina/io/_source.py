"""A text file as blocks of whole lines, and the threads that tokenise them.

Workers take turns to read a block, then tokenise it without the GIL, so decompression overlaps
parsing. Blocks are cut by size alone and joined in order: the thread count changes nothing.
"""

import codecs
import gzip
import itertools
import lzma
import math
import os
import re
import threading
import zlib
from collections.abc import Callable, Iterator
from io import IncrementalNewlineDecoder
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from javelina.io._bzip2 import Bzip2Reader
from javelina.io._ranges import Part, byte_range, checked_part, lines_before
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, stop_if_cancelled

FilePath: TypeAlias = str | os.PathLike[str]
Arrays: TypeAlias = dict[str, NDArray[Any]]
Tokeniser: TypeAlias = Callable[[bytes, int, Callable[[int, str], Exception]], Arrays]

BLOCK_BYTES = 1 << 19
MAX_LINE_BYTES = 1 << 26
MAX_EXPANSION = 500  # A compressed file may hold this many times its size in text.
FREE_EXPANSION_BYTES = 1 << 26  # A shorter text may expand by any factor.
_STRING_BYTES = 56  # A str takes this much besides its text.
_MOST_WORKERS = 8  # Reading is serial, so more would only queue for it.

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": Bzip2Reader,
    ".xz": lzma.open,
}


class TextBlock(NamedTuple):
    """Lines of UTF-8, each ended by a line feed."""

    text: bytes
    first_line: int


def without_compression_suffix(path: FilePath) -> Path:
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path


class Source:
    """One pass over a file: `header_lines` as far as needed, then `tokenise` for the rest.

    With `part`, `skip_to_part` comes between the two. Lines are then numbered as if the part
    followed the header, and only a message has their true numbers.
    """

    def __init__(self, path: FilePath, encoding: str, part: Part | None = None) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise TypeError(
                f"path must name a file, but is a {type(path).__name__}. For an open file pass its "
                "name; for text in memory, first call pathlib.Path(name).write_text(text)."
            )
        self.path = os.fsdecode(path)
        self.line = 0  # `header_lines` gave this line last.
        self.n_lines = 0  # So many have been read.
        self._encoding = encoding
        self._part = None if part is None else self._checked_part(part)
        self._start: int | None = None  # The part begins at this byte.
        self._bytes_left = math.inf
        self._decoder = IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        self._file = open(self.path, "rb")  # noqa: SIM115 - closed by __exit__
        decompressor = _DECOMPRESSORS.get(Path(self.path).suffix.lower())
        self._stream = decompressor(self._file) if decompressor else self._file
        self._blocks = self._read_blocks()
        self._text = b""  # The header has reached this block.
        self._offset = 0  # The first unread line of `_text` starts here.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._file.close()

    def error(self, line: int, cause: str) -> ValueError:
        if line > self.line:
            line += self.skipped_lines()
        return ValueError(f"{self.path}, line {max(line, 1)}: {cause}.")

    def skip_to_part(self) -> None:
        """Leave only the part's lines to be read, if there is a part."""
        if self._part is None:
            return
        own = byte_range(self.path, self._part, self.line)
        self._start, self._bytes_left = own.start, len(own)
        self._file.seek(own.start)
        self._decoder.reset()
        if own.start:
            self._decoder.decode(b"\n")  # Only the file's first bytes can be a byte-order mark.
        self._text, self._offset, self.n_lines = b"", 0, self.line
        self._blocks = self._read_blocks()

    def skipped_lines(self) -> int:
        """How many lie between the header and the part. Counting them reads them."""
        return 0 if self._start is None else lines_before(self.path, self._start) - self.line

    def require_memory(self, needed: float) -> None:
        require_memory(needed, f"Loading {self.path}", "Split the file by rows.")

    def header_lines(self, comment_marks: bytes) -> Iterator[bytes]:
        """The lines that are neither blank nor comments. `line` is the number of each."""
        content = re.compile(rb"^[ \t]*+[^\n" + comment_marks + rb"].*", re.MULTILINE)
        while True:
            while found := content.search(self._text, self._offset):
                self.line += self._text.count(b"\n", self._offset, found.end() + 1)
                self._offset = found.end() + 1
                yield found[0]
            self.line = self.n_lines
            if (block := next(self._blocks, None)) is None:
                return
            self._text, self._offset = block.text, 0

    def first_lines(self, count: int) -> bytes:
        """A header of so many lines, whatever they hold."""
        lines = (line for block in self._blocks for line in block.text.splitlines(keepends=True))
        header = list(itertools.islice(lines, count))
        self.line = len(header)
        if self.line < count:
            raise self.error(self.line, f"the file ends within its header of {count:,} line(s)")
        return b"".join(header)

    def blocks(self) -> Iterator[TextBlock]:
        """What follows the header: one block at least."""
        yield TextBlock(self._text[self._offset :], self.line + 1)
        yield from self._blocks

    def tokenise(self, tokeniser: Tokeniser, n_jobs: int | None) -> Arrays:
        """Run `tokeniser(text, first line, error)` on each block, and join its arrays by name."""
        blocks, turn, numbers = self.blocks(), threading.Lock(), itertools.count()
        parts: dict[int, Arrays] = {}
        faults: dict[int, ValueError] = {}
        held = checked = 0

        def work_on_next_block() -> bool:
            nonlocal held, checked
            stop_if_cancelled()
            if isinstance(self._stream, Bzip2Reader):
                self._stream.decompress_ahead()
            try:
                with turn:
                    number = next(numbers)
                    if faults or (block := next(blocks, None)) is None:
                        return False
                parts[number] = tokeniser(*block, self.error)
            except ValueError as fault:
                faults[number] = fault
                return False
            size = sum(array.nbytes for array in parts[number].values())
            if n_strings := len(parts[number].get("strings", ())):  # `nbytes` omits their text.
                size += _STRING_BYTES * n_strings + len(block.text)
            held += size
            if held > 1.1 * checked:
                checked = held
                self.require_memory(held)  # Joining the parts takes as much again.
            return True

        def work(worker: int) -> None:
            while work_on_next_block():
                pass

        with Team(n_jobs) as team:
            # A file of a block or two starts no thread.
            if all(work_on_next_block() for _ in range(3)):
                team.each(work, _MOST_WORKERS)
        if faults:
            raise faults[min(faults)]
        ordered = [parts[number] for number in sorted(parts)]
        return {name: np.concatenate([part.pop(name) for part in ordered]) for name in [*parts[0]]}

    def _checked_part(self, part: Part) -> Part:
        part = checked_part(part)
        if Path(self.path).suffix.lower() in (*_DECOMPRESSORS, ".zip"):
            cause = "a compressed file can only be read from its start. Decompress it first"
        elif Path(self.path).is_fifo() or Path(self.path).is_char_device():
            cause = "a pipe can only be read from its start. Save it as a file first"
        elif b"\r\n".decode(self._encoding, "replace") != "\r\n":
            cause = f"in {self._encoding} no single byte ends a line. Convert it to UTF-8 first"
        else:
            return part
        raise ValueError(f"{self.path} cannot be read in parts: {cause}.")

    def _read_blocks(self) -> Iterator[TextBlock]:
        unfinished = bytearray()
        for text in self._read_text():
            first_end = text.find(b"\n")
            if len(unfinished) + (len(text) if first_end < 0 else first_end) > MAX_LINE_BYTES:
                cause = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                raise self.error(self.n_lines + 1, cause)
            cut = text.rfind(b"\n") + 1
            if cut:
                yield self._numbered(b"".join([unfinished, memoryview(text)[:cut]]))
                unfinished.clear()
            unfinished += text[cut:]
        if unfinished := unfinished.rstrip(b"\x1a"):  # DOS ended or padded a file with Ctrl-Z.
            yield self._numbered(b"".join([unfinished, b"\n"]))

    def _numbered(self, text: bytes) -> TextBlock:
        block = TextBlock(text, self.n_lines + 1)
        self.n_lines += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        return block

    def _read_text(self) -> Iterator[bytes]:
        size = 0
        while raw := self._read_bytes():
            size += len(raw)
            may_be_bomb = self._stream is not self._file and size > FREE_EXPANSION_BYTES
            if may_be_bomb and size > MAX_EXPANSION * self._file.tell():
                raise self.error(
                    self.n_lines + 1,
                    f"the file expands to more than {MAX_EXPANSION:,} times its size, which is "
                    "the limit. If you trust it, decompress it first",
                )
            yield self._decode(raw)
        yield self._decode(b"")

    def _read_bytes(self) -> bytes:
        try:
            raw: bytes = self._stream.read(int(min(BLOCK_BYTES, self._bytes_left)))
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as fault:
            if getattr(fault, "errno", None):  # The disk failed, not the format.
                raise
            cause = f"the compressed data is damaged or cut short, here or further on ({fault})"
            raise self.error(self.n_lines + 1, cause) from None
        self._bytes_left -= len(raw)
        return raw

    def _decode(self, raw: bytes) -> bytes:
        try:
            return self._decoder.decode(raw, final=not raw).encode()
        except UnicodeError as fault:
            line, reason = self.n_lines + 1, str(fault)
            if isinstance(fault, UnicodeDecodeError):
                line += fault.object.count(b"\n", 0, fault.start)
                reason = f"byte {fault.object[fault.start]:#04x}: {fault.reason}"
            cause = (
                f"the text is not {self._encoding} ({reason}). Name its encoding in encoding=; or "
                "if it is compressed, give it the suffix .gz, .bz2 or .xz, or unpack a .zip"
            )
            raise self.error(line, cause) from None
