"""Files of one name a line: vocabularies and row classes.

A name belongs to a column by its position alone, so one stray line would shift all that follow.
A list is therefore taken only when its length shows that it lines up.
"""

import itertools
import warnings

from javelina.io._source import FilePath, Source

_NAME_BYTES = 80  # A name is a short str with a place in two lists.


def read_names(
    path: FilePath, encoding: str, count: int, what: str, *, may_be_longer: bool = False
) -> list[str]:
    """The names of `count` columns or rows, which a message calls `what`."""
    with Source(path, encoding) as source:
        text = b"".join(block.text for block in source.blocks()).rstrip(b" \t\n")
    source.require_memory(_NAME_BYTES * text.count(b"\n"))
    lines = [line.strip(" \t") for line in text.decode().split("\n")] if text else []
    names = [line for line in lines if line]

    def warn(line: int, cause: str) -> None:
        warnings.warn(str(source.error(line, cause)), stacklevel=4)

    if len(lines) == count and len(names) >= count - 1:
        return lines  # Careless tokenising leaves the empty string in a vocabulary.
    if may_be_longer and len(lines) > max(count, len(names)):
        doubt = "a blank line may or may not stand for a word"
        if len(names) != count:
            raise source.error(lines.index("") + 1, f"{doubt}. Remove it, or name the word")
        warn(lines.index("") + 1, f"{doubt}. It is left out, as the rest match the words in use")
    if len(names) == count or (may_be_longer and len(names) > count):
        return names
    if len(lines) == len(names) > count and _order_ends_at(names, count):
        warn(
            count + 1,
            f"{names[count]!r} and any later lines are left out. The {count:,} lines before are "
            f"in sorted order and match the {what} in number; this one breaks that order",
        )
        return names[:count]
    raise source.error(
        min(len(lines), count + 1),
        f"the file has {len(names):,} names for {count:,} {what}, so they cannot be matched. "
        "It must hold one name a line, and nothing else",
    )


def _order_ends_at(names: list[str], count: int) -> bool:
    """Whether the extra lines are plainly an addition to a complete, sorted list."""
    in_order = all(first < second for first, second in itertools.pairwise(names[:count]))
    return count > 1 and in_order and names[count] < names[count - 1]
