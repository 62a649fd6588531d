# What the file tokenisers share: a cursor over whole lines of UTF-8, and arrays that grow.
#
# Two rules make them safe on any bytes. The text ends in a newline, at which every scan
# stops, and only `next_line` steps over one. Output goes through `Growing`, which checks its
# capacity, so no number in a file ever sizes or addresses a buffer unchecked.

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memchr, memcpy

import numpy as np

ctypedef const unsigned char *Text

cdef extern from "decimal_text.h" nogil:
    bint is_digit(unsigned char c)
    Text read_decimal(Text p, double *value)

cdef enum:
    SHOWN_BYTES = 40  # A message shows this much of a faulty value.


cdef inline bint is_blank(unsigned char c) noexcept nogil:
    return c == c' ' or c == c'\t'


cdef int out_of_memory() except -1 with gil:
    raise MemoryError("The rows of the file do not fit in memory.")


@cython.final
@cython.internal
cdef class Growing:
    """An array of one type that can be appended to without the GIL."""

    cdef char *data
    cdef size_t used, capacity

    def __dealloc__(self):
        PyMem_RawFree(self.data)

    cdef int grow(self) except -1 nogil:
        cdef size_t capacity = 2 * self.capacity + 4096
        cdef char *data = <char *> PyMem_RawRealloc(self.data, capacity)
        if data == NULL:
            return out_of_memory()
        self.data = data
        self.capacity = capacity
        return 0

    cdef inline int append(self, const void *item, size_t size) except -1 nogil:
        cdef size_t used = self.used
        while used + size >= self.capacity:
            self.grow()
        memcpy(self.data + used, item, size)
        self.used = used + size
        return 0

    cdef inline int add_int32(self, int32_t item) except -1 nogil:
        return self.append(&item, sizeof(item))

    cdef inline int add_int64(self, int64_t item) except -1 nogil:
        return self.append(&item, sizeof(item))

    cdef inline int add_double(self, double item) except -1 nogil:
        return self.append(&item, sizeof(item))

    cdef object array(self, dtype):
        return np.frombuffer(self.data[: self.used] if self.used else b"", dtype)


@cython.final
@cython.internal
cdef class SparseRows:
    """Rows as their lengths, and the column and value of each entry."""

    cdef Growing lengths, columns, values
    cdef int64_t length  # The open row has so many entries.

    def __cinit__(self):
        self.lengths, self.columns, self.values = Growing(), Growing(), Growing()

    cdef inline int add(self, int32_t column, double value) except -1 nogil:
        self.length += 1
        self.columns.add_int32(column)
        return self.values.add_double(value)

    cdef inline int end_row(self) except -1 nogil:
        self.lengths.add_int64(self.length)
        self.length = 0
        return 0

    cdef dict arrays(self, str prefix):
        return {
            prefix + "lengths": self.lengths.array(np.int64),
            prefix + "columns": self.columns.array(np.int32),
            prefix + "values": self.values.array(np.float64),
        }


@cython.final
@cython.internal
cdef class Cursor:
    """A place in some lines of a file. `error(line, cause)` makes the exception for a fault."""

    cdef bytes text
    cdef object error
    cdef Text at, end
    cdef int64_t line

    def __cinit__(self, bytes text not None, int64_t first_line, error):
        if text and not text.endswith(b"\n"):
            raise ValueError("A tokeniser needs whole lines.")
        self.text, self.line, self.error = text, first_line, error
        self.at = text
        self.end = self.at + len(text)

    cdef inline unsigned char skip_blanks(self) noexcept nogil:
        """Move to the next byte that is no space or tab, and return it."""
        cdef Text p = self.at
        while is_blank(p[0]):
            p += 1
        self.at = p
        return p[0]

    cdef inline void next_line(self) noexcept nogil:
        if self.at[0] != c'\n':
            self.at = <Text> memchr(self.at, c'\n', self.end - self.at)
        self.at += 1
        self.line += 1

    cdef inline int64_t whole_number(self) noexcept nogil:
        """Read digits. Gives -1 if there is none; past INT32_MAX, only something above that."""
        cdef Text p = self.at
        cdef int64_t number = 0 if is_digit(p[0]) else -1
        while is_digit(p[0]):
            if number <= INT32_MAX:
                number = number * 10 + (p[0] - c'0')
            p += 1
        self.at = p
        return number

    cdef int fail(self, str cause) except -1:
        raise self.error(self.line, cause)

    cdef str show(self, Text start, bytes stops):
        """The word at `start`, for a message."""
        cdef Py_ssize_t size = 0
        if start[0] == c'\n':
            return "the end of the line"
        while size < SHOWN_BYTES and start[size] != c'\n':
            if size and start[size] in stops:
                break
            size += 1
        return repr(start[:size].decode(errors="replace"))
