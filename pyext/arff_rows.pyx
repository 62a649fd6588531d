"""The ARFF tokeniser: the words of a header line, and data rows without the GIL.

Dense and sparse rows give the same arrays; a dense row just has an entry for every feature.
"""

include "scanner.pxi"
include "arff_words.pxi"

from libc.math cimport NAN, isfinite
from libc.stdlib cimport bsearch
from libc.string cimport memcmp

cdef enum Role:
    FEATURE
    LABEL
    STRING

cdef struct Choice:  # A choice is one declared value of a nominal attribute.
    Text start
    Py_ssize_t size
    double value

cdef struct Attribute:
    Role role
    int32_t column  # The attributes of each role are numbered apart.
    Py_ssize_t first_choice, n_choices  # They are sorted by their bytes. A number has none.
    double omitted


cdef int compare(const void *key, const void *item) noexcept nogil:
    # Most nominal values are a byte or two: a call to memcmp would cost more than this loop.
    cdef const Word *word = <const Word *> key
    cdef const Choice *choice = <const Choice *> item
    cdef Py_ssize_t i
    for i in range(min(word.size, choice.size)):
        if word.start[i] != choice.start[i]:
            return <int> word.start[i] - <int> choice.start[i]
    return (word.size > choice.size) - (word.size < choice.size)


@cython.final
cdef class Schema:
    """What a header declares, in a form that many threads can read at once.

    Each attribute is `(name, role, choices)`. The role is "feature", "label" or "string".
    `choices` maps a nominal attribute's values, in their declared order, to numbers.
    """

    cdef list names, spellings  # `spellings` keeps each choice's bytes alive.
    cdef Growing attributes, choices
    cdef Growing never_zero  # These attributes are not zero when a sparse row omits them.
    cdef Py_ssize_t size
    cdef readonly Py_ssize_t n_never_zero

    def __cinit__(self, attributes):
        cdef Attribute attribute
        cdef Choice choice
        cdef bytes spelling
        self.names, self.spellings = [], []
        self.attributes, self.choices, self.never_zero = Growing(), Growing(), Growing()
        roles = {"feature": FEATURE, "label": LABEL, "string": STRING}
        counts = dict.fromkeys(roles, 0)
        first_choices = {}  # Thousands of {0,1} attributes share one list.
        for name, role, choices in attributes:
            declared = tuple(choices.items())
            if declared not in first_choices:
                first_choices[declared] = len(self.spellings)
                for spelling, value in sorted((key.encode(), value) for key, value in declared):
                    self.spellings.append(spelling)
                    choice = Choice(spelling, len(spelling), value)
                    self.choices.append(&choice, sizeof(choice))
            omitted = declared[0][1] if declared else 0
            attribute = Attribute(
                roles[role], counts[role], first_choices[declared], len(declared), omitted
            )
            self.attributes.append(&attribute, sizeof(attribute))
            if omitted:
                self.never_zero.add_int64(self.size)
                self.n_never_zero += 1
            self.names.append(name)
            counts[role] += 1
            self.size += 1

    def read(self, text, first_line, error):
        """Tokenise whole lines of data.

        Returns arrays by name: `lengths`, `columns` and `values` of the features, and the same
        as `label_*` and `string_*`; `strings`, in the order of their entries; and for each row
        `is_sparse` and `weights` (NaN where it has none).
        """
        return Body(self, Words(text, first_line, error)).read()

    cdef inline const Attribute *attribute(self, Py_ssize_t index) noexcept nogil:
        return <const Attribute *> self.attributes.data + index

    cdef inline const Choice *find(self, const Attribute *attribute, Word *word) noexcept nogil:
        cdef const Choice *choices = <const Choice *> self.choices.data + attribute.first_choice
        return <const Choice *> bsearch(word, choices, attribute.n_choices, sizeof(Choice), compare)


@cython.final
@cython.internal
cdef class Body:
    cdef Schema schema
    cdef Words words
    cdef Cursor cursor
    cdef SparseRows features, labels, strings  # A string's value is its size, or -1 if missing.
    cdef Growing string_bytes, is_sparse, weights
    cdef int64_t[::1] last_line  # A sparse row last gave each attribute on this line.

    def __cinit__(self, Schema schema not None, Words words not None):
        self.schema, self.words, self.cursor = schema, words, words.cursor
        self.features, self.labels, self.strings = SparseRows(), SparseRows(), SparseRows()
        self.string_bytes, self.is_sparse, self.weights = Growing(), Growing(), Growing()
        self.last_line = np.zeros(schema.size, np.int64)

    cdef dict read(self):
        with nogil:
            while self.cursor.at < self.cursor.end:
                if not ends_row(self.cursor.skip_blanks()):
                    self.row()
                self.cursor.next_line()
        arrays = self.strings.arrays("string_")
        cdef const char *start = self.string_bytes.data
        cdef Py_ssize_t size
        strings = []
        for size in arrays.pop("string_values").astype(np.intp).tolist():
            strings.append(None if size < 0 else start[:size].decode() if size else "")
            start += max(size, 0)
        return {
            "strings": np.array(strings, object),
            "is_sparse": self.is_sparse.array(np.bool_),
            "weights": self.weights.array(np.float64),
            **self.features.arrays(""),
            **self.labels.arrays("label_"),
            **arrays,
        }

    cdef int row(self) except -1 nogil:
        cdef char is_sparse = self.cursor.at[0] == c'{'
        if is_sparse:
            self.sparse_values()
        else:
            self.dense_values()
        self.is_sparse.append(&is_sparse, 1)
        self.weight()
        if not ends_row(self.cursor.at[0]):
            return self.expected(self.cursor.at, "the end of the row")
        self.features.end_row()
        self.labels.end_row()
        return self.strings.end_row()

    cdef int dense_values(self) except -1 nogil:
        cdef Py_ssize_t index
        for index in range(self.schema.size):
            if ends_row(self.cursor.at[0]):
                return self.bad_length(index)
            self.value(index)
            self.words.separator()
        if not ends_word(self.cursor.at[0]):
            return self.bad_length(self.schema.size + 1)
        return 0

    cdef int sparse_values(self) except -1 nogil:
        cdef Text start
        cdef int64_t index
        cdef Py_ssize_t i
        self.cursor.at += 1
        self.cursor.skip_blanks()
        while self.cursor.at[0] != c'}':
            start = self.cursor.at
            index = self.cursor.whole_number()
            if index < 0 or index >= self.schema.size or not ends_word(self.cursor.at[0]):
                return self.bad_index(start)
            if self.last_line[index] == self.cursor.line:
                return self.repeated(index)
            self.last_line[index] = self.cursor.line
            self.cursor.skip_blanks()
            self.value(index)
            self.words.separator()
        self.cursor.at += 1
        self.words.separator()
        for i in range(self.schema.n_never_zero):
            index = (<const int64_t *> self.schema.never_zero.data)[i]
            if self.last_line[index] != self.cursor.line:
                self.store(self.schema.attribute(index), self.schema.attribute(index).omitted)
        return 0

    cdef inline int value(self, Py_ssize_t index) except -1 nogil:
        cdef const Attribute *attribute = self.schema.attribute(index)
        cdef const Choice *choice
        cdef Text start = self.cursor.at, end
        cdef Word word
        cdef double number
        if attribute.n_choices == 0 and attribute.role != STRING:
            end = read_decimal(start, &number)
            if end != NULL and end[0] in b"fFdD":  # Java, and so Weka, takes 1.0f.
                end += 1
            if end != NULL and ends_word(end[0]):
                self.cursor.at = end
                return self.store(attribute, number)
        if ends_word(start[0]):
            return self.bad_value(start, index)
        self.words.next(&word)
        if word.size == 1 and word.start[0] == c'?' and not word.quoted:
            return self.store(attribute, -1 if attribute.role == STRING else NAN)
        if attribute.n_choices:
            choice = self.schema.find(attribute, &word)
            if choice == NULL:
                return self.bad_value(start, index)
            return self.store(attribute, choice.value)
        if attribute.role == STRING:
            self.string_bytes.append(word.start, word.size)
            return self.store(attribute, word.size)
        if word.size == 6 and memcmp(word.start, b"<null>", 6) == 0:  # This is KEEL's `?`.
            return self.store(attribute, NAN)
        if word.quoted and read_decimal(word.start, &number) == word.start + word.size:
            return self.store(attribute, number)
        return self.bad_value(start, index)

    cdef inline int store(self, const Attribute *attribute, double value) except -1 nogil:
        if attribute.role == FEATURE:
            return self.features.add(attribute.column, value)
        if attribute.role == STRING:
            return self.strings.add(attribute.column, value)
        return self.labels.add(attribute.column, value) if value != 0 else 0

    cdef inline int weight(self) except -1 nogil:
        cdef double weight = NAN
        cdef Text start = self.cursor.at, end
        if start[0] == c'{':
            self.cursor.at += 1
            self.cursor.skip_blanks()
            end = read_decimal(self.cursor.at, &weight)
            if end != NULL:
                self.cursor.at = end
            if not (end and isfinite(weight) and weight >= 0 and self.cursor.skip_blanks() == c'}'):
                return self.expected(start, "a row weight of zero or more, such as {2}")
            self.cursor.at += 1
            self.words.separator()
        return self.weights.add_double(weight)

    cdef int expected(self, Text start, const char *what) except -1 with gil:
        found = self.cursor.show(start, b"," if is_quote(start[0]) else b", \t}")
        return self.cursor.fail(f"expected {what.decode()}, found {found}")

    cdef int bad_value(self, Text start, Py_ssize_t index) except -1 with gil:
        cdef const Attribute *attribute = self.schema.attribute(index)
        kind = "a string" if attribute.role == STRING else "a number"
        kind = "a declared value" if attribute.n_choices else kind
        return self.expected(start, f"{kind} or ? for {self.schema.names[index]!r}".encode())

    cdef int bad_index(self, Text start) except -1 with gil:
        wanted = f"an attribute index from 0 to {self.schema.size - 1} or a closing brace"
        return self.expected(start, wanted.encode())

    cdef int repeated(self, Py_ssize_t index) except -1 with gil:
        return self.cursor.fail(f"the row gives attribute {index} twice")

    cdef int bad_length(self, Py_ssize_t found) except -1 with gil:
        has = "more values" if found > self.schema.size else f"values for only {found}"
        return self.cursor.fail(
            f"the header declares {self.schema.size} attributes, but the row has {has}"
        )
