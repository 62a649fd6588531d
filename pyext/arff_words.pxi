# Words follow Weka: blanks or a comma part them, `%` starts a comment, and either quote takes
# Java's backslash escapes. Inside an unquoted word, quotes and backslashes are plain characters.

cdef struct Word:
    Text start
    Py_ssize_t size
    bint quoted


cdef inline bint ends_row(unsigned char c) noexcept nogil:
    return c == c'\n' or c == c'%'


cdef inline bint is_quote(unsigned char c) noexcept nogil:
    return c == c'"' or c == c"'"


cdef inline bint ends_word(unsigned char c) noexcept nogil:
    return c == c',' or is_blank(c) or c == c'}' or c == c'{' or ends_row(c)


@cython.final
@cython.internal
cdef class Words:
    """Reads words at a cursor. A quoted one lasts until the next is read."""

    cdef Cursor cursor
    cdef Growing unescaped

    def __cinit__(self, text, first_line, error):
        self.cursor, self.unescaped = Cursor(text, first_line, error), Growing()

    cdef inline void separator(self) noexcept nogil:
        """Pass one comma at most: a second marks an empty value, which must not shift the rest."""
        if self.cursor.skip_blanks() == c',':
            self.cursor.at += 1
            self.cursor.skip_blanks()

    cdef inline int next(self, Word *word) except -1 nogil:
        cdef Text p = self.cursor.at
        word.quoted = is_quote(p[0])
        if word.quoted:
            return self.next_quoted(word)
        word.start = p
        while not ends_word(p[0]):
            p += 1
        word.size = p - word.start
        self.cursor.at = p
        return 0

    cdef int next_quoted(self, Word *word) except -1 nogil:
        cdef unsigned char quote = self.cursor.at[0]
        cdef Text p = self.cursor.at + 1
        self.unescaped.used = 0
        while p[0] != quote:
            if p[0] == c'\n':
                return self.bad_quote("is never closed")
            if p[0] == c'\\' and p[1] != c'\n':
                p = self.unescape(p + 1)
            else:
                self.unescaped.append(p, 1)
                p += 1
        if not ends_word(p[1]):
            return self.bad_quote("is closed in the middle of a word")
        word.size = self.unescaped.used
        self.unescaped.append(b"\n", 1)  # This lets `read_decimal` read a quoted number.
        word.start = <Text> self.unescaped.data
        self.cursor.at = p + 1
        return 0

    cdef Text unescape(self, Text p) except NULL nogil:
        """Take the escape after a backslash, and return its end."""
        cdef const char *letters = b"abtnvfr"  # They stand for the codes 7 to 13.
        cdef const char *letter = <const char *> memchr(letters, p[0], 7)
        cdef unsigned char code = 0, lead
        cdef int digits = 0
        while digits < 3 and code < 32 and c'0' <= p[digits] <= c'7':
            code = code * 8 + (p[digits] - c'0')
            digits += 1
        if digits == 0:
            code = 7 + (letter - letters) if letter else p[0]
        elif code >= 0x80:  # An octal escape names a code point, which is two bytes of UTF-8.
            lead = 0xC0 | code >> 6
            code &= 0xBF
            self.unescaped.append(&lead, 1)
        self.unescaped.append(&code, 1)
        return p + max(digits, 1)

    cdef int bad_quote(self, const char *fault) except -1 with gil:
        found = self.cursor.show(self.cursor.at, b"")
        return self.cursor.fail(f"the quote that opens {found} {fault.decode()}")


def header_words(text, line, error):
    """The words of one line. Its braces come as bytes, so that no quoted word looks like one."""
    cdef Words words = Words(text + b"\n", line, error)
    cdef Cursor cursor = words.cursor
    cdef Word word
    found = []
    while not ends_row(cursor.skip_blanks()):
        if ends_word(cursor.at[0]):
            if cursor.at[0] != c',':
                found.append(cursor.at[:1])
            cursor.at += 1
        else:
            words.next(&word)
            found.append(word.start[: word.size].decode())
    return found
