"""A part of any file with one row a line, as a file for another library's parser."""

import io
import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina.io._ranges import Part, checked_part
from javelina.io._source import FilePath, Source


@public("javelina.io")
def open_part(
    path: FilePath, part: Part, *, header_lines: int, encoding: str = "utf-8-sig"
) -> io.BufferedReader:
    """Open one part of a file that has a row a line, such as CSV or LIBSVM.

    The parts have about the same number of bytes. In order, they hold each line after the header
    exactly once, and a part may have none. The other parts are not read.

    Parameters
    ----------
    path : str or path-like
        The file. It cannot be compressed, or be a pipe.
    part : (int, int)
        `(index, count)`, from zero. Under MPI that is `(comm.rank, comm.size)`.
    header_lines : int
        So many lines at the start of the file also start every part. It has no default, since a
        wrong guess would silently lose or repeat rows.
    encoding : str, default="utf-8-sig"
        The file's encoding. UTF-16 and UTF-32 cannot be divided.

    Returns
    -------
    binary file
        UTF-8 with line feeds, for `pandas.read_csv`, `numpy.loadtxt` or
        `sklearn.datasets.load_svmlight_file`. It cannot seek. Close it, as by `with`.
    """
    header_lines = check_integer(header_lines, "header_lines", 0)
    with ExitStack() as opened:
        source = opened.enter_context(Source(path, encoding, checked_part(part)))
        header = source.first_lines(header_lines)
        source.skip_to_part()
        texts = itertools.chain([header], (block.text for block in source.blocks()))
        return io.BufferedReader(_Stream(texts, opened.pop_all()))


class _Stream(io.RawIOBase):
    def __init__(self, texts: Iterator[bytes], opened: ExitStack) -> None:
        self._texts, self._opened = filter(None, texts), opened
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._texts, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size

    def close(self) -> None:
        self._opened.close()
        super().close()
