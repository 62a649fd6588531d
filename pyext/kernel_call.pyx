"""Calls a kernel's machine code from Python, without Numba.

One pass over the arguments gives a key, which stands for their types, and a frame of 64-bit
words: a scalar is one word, an array is its address, shape and strides, and a tuple is its
members. A shipped kernel takes that frame, and so depends on no version of Python or Numba.
`runtime/compiler/emit.py` writes the other side.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport Py_TYPE
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

import pickle

import numpy as np

cnp.import_array()


cdef extern from "cpu_features.h":
    bint runs_level(const char *level)


cdef enum:
    FRAME_WORDS = 1024
    KEY_BYTES = 2048
    RESULT_WORDS = 16

MAX_RESULTS = RESULT_WORDS

ctypedef struct Call:
    int64_t frame[FRAME_WORDS]
    char key[KEY_BYTES]
    int n_words
    int n_bytes

# Returns 0, and the result's format in `text`; or the size of a pickled exception in `text`.
ctypedef int32_t (*Entry)(const int64_t *frame, int64_t *results, char **text) noexcept nogil

cdef object memmap = np.memmap


def cpu_runs(str level):
    return runs_level(level.encode())


cdef inline char layout_of(cnp.ndarray array) noexcept:
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return b"C"
    return b"F" if cnp.PyArray_IS_F_CONTIGUOUS(array) else b"A"


cdef inline void note(Call *call, char byte) noexcept:
    call.key[call.n_bytes] = byte
    call.n_bytes += 1


cdef inline void note_address(Call *call, void *address) noexcept:
    memcpy(&call.key[call.n_bytes], &address, sizeof(address))
    call.n_bytes += sizeof(address)


cdef inline int64_t *next_word(Call *call) noexcept:
    call.frame[call.n_words] = 0
    call.n_words += 1
    return &call.frame[call.n_words - 1]


cdef inline bint is_plain(int number) noexcept:
    return number <= cnp.NPY_DOUBLE  # These are booleans, integers, float32 and float64.


cdef bint add_array(Call *call, cnp.ndarray array) noexcept:
    cdef int axis, ndim = cnp.PyArray_NDIM(array)
    cdef bint is_record = cnp.PyArray_TYPE(array) == cnp.NPY_VOID
    if ndim > 8 or not (
        (is_plain(cnp.PyArray_TYPE(array)) or is_record)
        and cnp.PyArray_ISALIGNED(array)
        and cnp.PyArray_ISNOTSWAPPED(array)
    ):
        return False
    note(call, b"W" if cnp.PyArray_ISWRITEABLE(array) else b"R")
    note(call, cnp.PyArray_TYPE(array))
    if is_record:
        note_address(call, cnp.PyArray_DESCR(array))
    note(call, ndim)
    note(call, layout_of(array))
    next_word(call)[0] = <int64_t> cnp.PyArray_DATA(array)
    for axis in range(ndim):
        next_word(call)[0] = cnp.PyArray_DIM(array, axis)
    for axis in range(ndim):
        next_word(call)[0] = cnp.PyArray_STRIDE(array, axis)
    return True


cdef int add(Call *call, object value) except -1:
    """Whether the value is of a type that a frame can hold."""
    cdef int overflow = 0, number
    cdef double real
    cdef void *kind = <void *> Py_TYPE(value)
    if call.n_words > FRAME_WORDS - 32 or call.n_bytes > KEY_BYTES - 32:
        return False
    if kind == <void *> cnp.ndarray or kind == <void *> memmap:
        return add_array(call, <cnp.ndarray> value)
    if kind == <void *> int:
        note(call, b"i")
        next_word(call)[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow
    if kind == <void *> float:
        note(call, b"f")
        real = value
        memcpy(next_word(call), &real, 8)
        return True
    if value is True or value is False:
        note(call, b"b")
        next_word(call)[0] = value is True
        return True
    if value is None:
        note(call, b"n")
        return True
    if isinstance(value, tuple):
        note(call, b"(")
        note_address(call, kind)
        for member in <tuple> value:
            if not add(call, member):
                return False
        if call.n_bytes >= KEY_BYTES:
            return False
        note(call, b")")
        return True
    if isinstance(value, cnp.generic):
        number = cnp.PyArray_DescrFromScalar(value).type_num
        if is_plain(number):
            note(call, b"s")
            note(call, number)
            cnp.PyArray_ScalarAsCtype(value, next_word(call))
            return True
    return False


cdef object result_of(char code, int64_t word):
    cdef double real
    if code == b"d":
        memcpy(&real, &word, 8)
        return real
    if code == b"?":
        return word != 0
    if code == b"Q":
        return <uint64_t> word
    return word


cdef object run(Entry entry, Call *call):
    cdef int64_t results[RESULT_WORDS]
    cdef char *text
    cdef int32_t error_bytes
    with nogil:
        error_bytes = entry(call.frame, results, &text)
    if error_bytes:
        kind, arguments, _ = pickle.loads(text[:error_bytes])
        raise kind(*arguments)
    if text[0] == 0:
        return None
    if text[0] != b"(":
        return result_of(text[0], results[0])
    return tuple([result_of(code, results[at]) for at, code in enumerate(<bytes> (text + 1))])


cdef class Caller:
    """Remembers what serves each type of arguments.

    A subclass has `_target(arguments)`, which gives the address of an entry or a callable, and
    `_call_without_frame`, for keywords and for types that a frame cannot hold.
    """

    cdef readonly dict targets

    def __cinit__(self):
        self.targets = {}

    def __call__(self, *arguments, **keywords):
        cdef Call call
        call.n_words = call.n_bytes = 0
        if keywords or not add(&call, arguments):
            return self._call_without_frame(*arguments, **keywords)
        key = PyBytes_FromStringAndSize(call.key, call.n_bytes)
        target = self.targets.get(key)
        if target is None:
            target = self.targets[key] = self._target(arguments)
        if type(target) is int:
            return run(<Entry> <size_t> target, &call)
        return target(*arguments)
