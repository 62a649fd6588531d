"""The header of an ARFF file: its relation and its attributes."""

import re
from functools import cache
from typing import NamedTuple

from javelina._ext.arff_rows import header_words
from javelina.io._source import Source

MAX_ATTRIBUTES = 1 << 22

_NUMERIC = re.compile(r"(numeric|real|integer)($|[\[(])")
_TRUTH_VALUES = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_NUMBER = re.compile(r"[-+]?([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][-+]?[0-9]{1,2})?")


class Attribute(NamedTuple):
    name: str
    line: int
    choices: dict[str, float]  # It maps each nominal value to the number that is stored.
    is_coded: bool = False  # The numbers in `choices` are only positions.
    is_string: bool = False


class Header(NamedTuple):
    relation: str
    relation_line: int
    attributes: list[Attribute]
    outputs: list[str]  # KEEL's @outputs line lists these names.


def read_header(source: Source) -> Header:
    relation, relation_line = "", 0
    attributes: dict[str, Attribute] = {}
    outputs: list[str] = []
    numbers_for = cache(_numbers_for)  # Most nominal attributes of a file are alike.
    for text in source.header_lines(b"%"):
        first, *words = header_words(text, source.line, source.error) or [""]
        keyword = first.lower()
        if keyword == "@relation" and not relation_line:
            relation = " ".join(word for word in words if isinstance(word, str))
            relation_line = source.line
        elif keyword == "@attribute" and relation_line:
            name, kind = _split_attribute(source, words)
            if name in attributes:
                raise source.error(source.line, f"the attribute {name!r} is declared twice")
            if len(attributes) == MAX_ATTRIBUTES:
                cause = f"there are more attributes than the limit of {MAX_ATTRIBUTES:,}"
                raise source.error(source.line, cause)
            if isinstance(kind, tuple):
                attributes[name] = Attribute(name, source.line, *numbers_for(kind))
            else:
                attributes[name] = Attribute(name, source.line, {}, is_string=kind == "string")
        elif keyword in ("@inputs", "@input", "@outputs", "@output") and attributes:
            if unknown := [word for word in words if word not in attributes]:
                raise source.error(source.line, f"{unknown[0]!r} is no attribute")
            outputs += map(str, words) if "output" in str(keyword) else ()
        elif keyword == "@data" and attributes and not words:
            return Header(relation, relation_line, list(attributes.values()), outputs)
        else:
            wanted = "@attribute" if relation_line else "@relation"
            wanted += ", or @data alone on its line" if attributes else ""
            found = text[:40].decode(errors="replace")
            raise source.error(source.line, f"expected {wanted}, found {found!r}")
    raise source.error(source.line, "the file ends before its @data line")


def _split_attribute(source: Source, words: list[str | bytes]) -> tuple[str, str | tuple[str, ...]]:
    """An attribute's name, and "numeric", "string" or its nominal values."""
    if len(words) < 2 or not isinstance(name := words[0], str):
        raise source.error(source.line, "an attribute needs a name and a type")
    if len(words) > 4 and words[-3::2] == [b"{", b"}"] and _NUMBER.fullmatch(str(words[-2])):
        words = words[:-3]  # The attribute's weight is ignored.
    kind, rest = words[1].lower(), words[2:]
    if kind == b"{":
        values = tuple(word for word in rest if isinstance(word, str))
        if values and rest[len(values) :] == [b"}"]:
            if len(set(values)) == len(values):
                return name, values
            cause = f"{name!r} declares a value twice. A value with spaces needs quotes"
        else:
            cause = f"{name!r} needs one value or more between braces, all on one line"
    elif (found := _NUMERIC.match(str(kind))) and (
        found[2] or not rest or rest[0][:1] in ("[", "(")
    ):
        return name, "numeric"  # Weka ignores a range after the type, too.
    elif (kind == "string" and not rest) or kind == "date":
        return name, "string"
    elif kind == "relational":
        cause = f"{name!r} is relational (multi-instance), which has no form as a matrix"
    else:
        cause = (
            f"expected numeric, real, integer, string, date or {{values}} alone after {name!r}. "
            "A name with spaces needs quotes"
        )
    raise source.error(source.line, cause)


def _numbers_for(values: tuple[str, ...]) -> tuple[dict[str, float], bool]:
    """Values that are numbers or truth values keep their meaning, so {1,0} is not inverted."""
    if all(_NUMBER.fullmatch(value) for value in values):
        numbers = [float(value) for value in values]
    else:
        numbers = [
            _TRUTH_VALUES[key] for value in values if (key := value.lower()) in _TRUTH_VALUES
        ]
    if len(set(numbers)) == len(values):
        return dict(zip(values, numbers, strict=True)), False
    return {value: float(position) for position, value in enumerate(values)}, True
