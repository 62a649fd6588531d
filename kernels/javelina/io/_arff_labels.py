"""Which attributes of an ARFF file are labels, and which of a label's values means yes."""

import os
import re
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import TypeAlias

from javelina.io._arff_header import Attribute, Header
from javelina.io._mulan import read_label_names
from javelina.io._source import FilePath, Source

Positive: TypeAlias = str | Collection[str] | Mapping[str, str] | None

_YES = {"1", "+1", "1.0", "+", "true", "t", "yes", "y", "on", "pos", "positive", "p"}
_YES |= {"present", "relevant", "ja", "oui", "si", "sí"}
_NO = {"0", "-1", "0.0", "-", "false", "f", "no", "n", "off", "neg", "negative"}
_NO |= {"absent", "irrelevant", "nein", "non", "none"}
_NEGATIONS = ("no", "non", "not", "without")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]+")

_LABEL_COUNT = re.compile(r"(?<![^\s:])-[Cc]\s+([-+]?[0-9]{1,18})(?!\.?[0-9])")
_WINDOWS_DRIVE = re.compile(r"(?<=-f )\"?[A-Za-z]:")
_MOVES_COLUMNS = re.compile(r"\.attribute\.(Remove|Reorder|AddID)")
_APPENDS_COLUMNS = re.compile(r"\.attribute\.(Add|Copy|StringToWordVector)")


def as_labels(
    source: Source, attributes: list[Attribute], labels: set[str], positive: Positive
) -> list[Attribute]:
    """The attributes, with each label's no stored as 0 and its yes as 1."""
    named = _named_positives(source, [each for each in attributes if each.name in labels], positive)
    return [
        _as_label(source, each, named.get(each.name)) if each.name in labels else each
        for each in attributes
    ]


def _named_positives(source: Source, labels: list[Attribute], positive: Positive) -> dict[str, str]:
    """The value that the caller calls positive, for each label of two values that has one."""
    if positive is None:
        return {}
    values = positive.values() if isinstance(positive, Mapping) else positive
    values = [values] if isinstance(values, str) else values
    if not isinstance(values, Collection) or not all(isinstance(each, str) for each in values):
        raise TypeError(
            "positive must be a value as the file spells it, a list of such strings, or a dict "
            f"from label names to them, got {positive!r}."
        )
    pairs = {label.name: label for label in labels if len(label.choices) == 2}
    if isinstance(positive, Mapping):
        named = dict(positive)
        for name, value in named.items():
            if name not in pairs or value not in pairs[name].choices:
                raise ValueError(f"{source.path} has no two-valued label {name!r} with {value!r}.")
        return named
    named = {}
    for name, label in pairs.items():
        for value in label.choices.keys() & values:
            if named.setdefault(name, value) != value:
                cause = f"positive has both values of {name!r}. Pass a dict from labels to values"
                raise source.error(label.line, cause)
    if unused := sorted(set(values) - set(named.values())):
        raise ValueError(f"No two-valued label of {source.path} has the value {unused[0]!r}.")
    return named


def _as_label(source: Source, label: Attribute, positive: str | None) -> Attribute:
    values = list(label.choices)
    if positive is None and not label.is_coded:
        return label
    if len(values) == 2:
        if positive is None:
            positive = next((yes for yes, no in (values, values[::-1]) if _affirms(yes, no)), None)
        if positive is None:
            raise source.error(
                label.line,
                f"the label {label.name!r} is {values[0]!r} or {values[1]!r}, and neither is known "
                f"to mean yes. Name the one that is 1: positive={values[0]!r} or {values[1]!r}",
            )
        return label._replace(choices={value: float(value == positive) for value in values})
    yes = [value for value in values if value.lower() in _YES]
    no = [value for value in values if value.lower() in _NO]
    if yes == values[:1] == values:
        return label._replace(choices={values[0]: 1.0}, is_coded=False)
    if len(yes) == len(no) == 1:
        order = list(dict.fromkeys(no + yes + values))
        return label._replace(choices={value: float(order.index(value)) for value in values})
    return label


def _affirms(value: str, other: str) -> bool:
    """Is `value` a yes beside the no `other`? Words that both have say nothing."""
    if value.lower() in _YES and other.lower() in _NO:
        return True
    words, other_words = ([word.lower() for word in _WORD.findall(each)] for each in (value, other))
    own, others = set(words) - set(other_words), set(other_words) - set(words)
    if len(own) == len(others) == 1 and own <= _YES and others <= _NO:
        return True
    negated = [
        "".join([*words[:place], negation, *words[place:]])
        for negation in _NEGATIONS
        for place in range(len(words))
    ]
    return "".join(other_words) in negated


def find_labels(source: Source, header: Header, labels: FilePath | int | None) -> set[str]:
    """The names of the attributes that are labels."""
    names = [attribute.name for attribute in header.attributes]
    if isinstance(labels, str | os.PathLike):
        lines = read_label_names(labels)
        if unknown := lines.keys() - names:
            name = min(unknown, key=lambda name: (lines[name], name))
            cause = f"the label {name!r} is no attribute of {source.path}"
            raise ValueError(f"{os.fspath(labels)}, line {lines[name]}: {cause}.")
        return set(lines)
    if isinstance(labels, bool) or not isinstance(labels, Integral | None):
        raise TypeError(f"labels must be an XML file's path, a count or None, got {labels!r}.")
    if labels is None and header.outputs:
        return set(header.outputs)
    count = _declared_label_count(source, header) if labels is None else int(labels)
    if abs(count) > len(names):
        asked = f"-C {count}" if labels is None else f"labels={count}"
        cause = f"{asked} asks for more labels than the {len(names):,} attributes"
        raise source.error(header.relation_line, cause)
    return set(names[count:] if count < 0 else names[:count])


def _declared_label_count(source: Source, header: Header) -> int:
    # MEKA's options follow the first colon, and -C comes before -c. MOA's -c is no count of labels,
    # and follows no colon but a Windows drive's. Weka appends each filter and its options to the
    # name, and some filters have a -C too.
    options = _WINDOWS_DRIVE.sub("", header.relation).partition(":")[2]
    options, _, filters = options.partition("-weka.filters.")
    found = min(_LABEL_COUNT.finditer(options), key=lambda each: each[0][1], default=None)
    if found is None:
        return 0
    count = int(found[1])
    may_have_moved = _MOVES_COLUMNS.search(filters) or (
        count < 0 and _APPENDS_COLUMNS.search(filters)
    )
    if may_have_moved and _binary_run(header.attributes[:: -1 if count < 0 else 1]) != abs(count):
        raise source.error(
            header.relation_line,
            f"the relation says {found[0]}, but also that Weka has since removed or moved "
            "attributes, so these may not be the labels. Pass labels=, as the data set's XML file "
            "or a count",
        )
    return count


def _binary_run(attributes: list[Attribute]) -> int:
    """How many attributes of two values stand first."""
    others = (place for place, each in enumerate(attributes) if len(each.choices) != 2)
    return next(others, len(attributes))
