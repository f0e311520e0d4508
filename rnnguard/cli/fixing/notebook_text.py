"""Changing lines of a cell in a notebook's JSON, and no other byte of it."""

import json
import re
from collections.abc import Iterator, Mapping

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_LINE_END = re.compile(r"(\r\n|\r|\n)")
_DECODER = json.JSONDecoder()

Span = tuple[int, int]


def with_cell_lines(content: bytes, cell: int, texts: Mapping[int, str]) -> bytes:
    """`content` is a valid notebook. Cells and lines count from 1."""
    encoding = json.detect_encoding(content)
    document = content.decode(encoding, "surrogatepass")
    start, end = _source_of(document, cell)
    source = json.loads(document[start:end])
    parts = _LINE_END.split("".join(source))  # lines, with their ends between them
    for number, text in texts.items():
        parts[2 * (number - 1)] = text
    changes: list[tuple[Span, object]] = [((start, end), "".join(parts))]
    if isinstance(source, list):
        lines = [line for at in range(0, len(parts), 2) if (line := "".join(parts[at : at + 2]))]
        changes = [((start, end), lines)]
        if len(lines) == len(source):  # as Jupyter writes it
            pairs = zip(_members(document, start), source, lines, strict=True)
            changes = [(span, new) for span, old, new in pairs if old != new]
    for (start, end), value in reversed(changes):
        document = document[:start] + json.dumps(value, ensure_ascii=document[start:end].isascii()) + document[end:]
    return document.encode(encoding, "surrogatepass")


def _source_of(document: str, cell: int) -> Span:
    notebook = _fields(document, document.index("{"))
    if "cells" not in notebook:  # format 3
        notebook = _fields(document, next(_members(document, notebook["worksheets"][0]))[0])
    fields = _fields(document, list(_members(document, notebook["cells"][0]))[cell - 1][0])
    return fields.get("source") or fields["input"]


def _fields(document: str, opening: int) -> dict[str, Span]:
    spans = list(_members(document, opening))
    return {json.loads(document[slice(*key)]): value for key, value in zip(spans[::2], spans[1::2], strict=True)}


def _members(document: str, opening: int) -> Iterator[Span]:
    """The values of the array that opens there; for an object, its keys and values in turn."""
    end = opening + 1
    while (gap := _BETWEEN_VALUES.match(document, end)) and document[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(document, gap.end())
        yield gap.end(), end
