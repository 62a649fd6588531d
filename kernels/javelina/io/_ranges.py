"""Which bytes of a file are one part's.

What follows the header is cut into ranges of equal size, and a line belongs to the range that holds
its first byte. So neighbours agree on the cut between them without a message.
"""

import itertools
import os
import re
from collections.abc import Iterator
from numbers import Integral
from typing import Any, TypeAlias

Part: TypeAlias = tuple[int, int]

_PIECE_BYTES = 1 << 16
_LINE_END = re.compile(rb"\r\n?|\n")


def checked_part(part: Any) -> Part:
    is_pair = isinstance(part, tuple | list) and len(part) == 2
    is_whole = is_pair and all(isinstance(each, Integral) for each in part)
    if not (is_whole and 0 <= part[0] < part[1]):
        raise ValueError(f"part must be (index, count) with 0 <= index < count, got {part!r}.")
    return int(part[0]), int(part[1])


def byte_range(path: str, part: Part, header_lines: int) -> range:
    index, count = part
    first = max(itertools.islice(_line_ends(path, 0), header_lines), default=0)
    size = os.path.getsize(path) - first
    start, stop = (first + size * each // count for each in (index, index + 1))
    return range(_line_start(path, start), _line_start(path, stop))


def lines_before(path: str, offset: int) -> int:
    """The lines before one that starts at `offset`. It reads them all, so it is for rare cases."""
    ends = itertools.takewhile(lambda end: end < offset, _line_ends(path, 0))
    return sum(1 for _ in ends) + 1 if offset else 0


def _line_start(path: str, offset: int) -> int:
    """Where the first line starts that does not start before `offset`."""
    return next(_line_ends(path, offset - 1)) if offset else 0


def _line_ends(path: str, offset: int) -> Iterator[int]:
    """The position after each line from `offset` on, and at last the file's size."""
    with open(path, "rb") as file:
        file.seek(offset)
        while piece := file.read(_PIECE_BYTES):
            if piece.endswith(b"\r") and file.peek(1).startswith(b"\n"):
                piece += file.read(1)
            yield from (offset + end.end() for end in _LINE_END.finditer(piece))
            offset += len(piece)
    yield offset
