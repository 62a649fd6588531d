"""MULAN's XML list of labels."""

import os
from xml.parsers import expat

from javelina.io._source import FilePath


def read_label_names(path: FilePath) -> dict[str, int]:
    """Each label's name and line, at any depth of a hierarchy and in any namespace."""
    lines: dict[str, int] = {}
    parser = expat.ParserCreate()  # An XML file states its own encoding.

    def error(cause: str) -> ValueError:
        return ValueError(f"{os.fspath(path)}, line {parser.CurrentLineNumber}: {cause}.")

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] != "label":
            return
        if "name" not in attributes:
            raise error("the label has no name")
        if attributes["name"] in lines:
            raise error(f"the label {attributes['name']!r} is listed twice")
        lines[attributes["name"]] = parser.CurrentLineNumber

    def refuse_doctype(*declaration: object) -> None:
        # Without one there are no entities to expand or fetch.
        raise error("a label file may not have a DOCTYPE")

    parser.StartElementHandler = start
    parser.StartDoctypeDeclHandler = refuse_doctype
    with open(path, "rb") as file:
        try:
            parser.ParseFile(file)
        except expat.ExpatError as fault:
            raise error(f"the XML is malformed ({expat.ErrorString(fault.code)})") from None
        except LookupError as fault:
            raise error(str(fault)) from None
    if not lines:
        raise error("the file has no <label name=...> element")
    return lines
