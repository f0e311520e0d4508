"""From Python's positions, which count UTF-8 bytes from 0, to a `Location`."""

import ast
from collections.abc import Sequence

from rnnguard.report.finding import Location

Span = tuple[int, int, int, int]  # first line, last line, and their offsets in UTF-8 bytes


def span_of(node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
    return node.lineno, node.end_lineno or node.lineno, node.col_offset, node.end_col_offset or 0


def location_of(span: Span, path: str, cell: int | None, shown: Sequence[str], parsed: Sequence[str] = ()) -> Location:
    """`shown` are the span's lines. As they were `parsed`, they may have lost a cell's indentation or a `%time`."""
    first, last, start, end = span
    parsed = parsed or shown
    start, end = _column(shown[0], parsed[0], start), _column(shown[-1], parsed[-1], end)
    return Location(path, first, start, last, end, "\n".join(shown), cell)


def _column(shown: str, parsed: str, offset: int) -> int:
    if not parsed:  # its source is gone
        return offset + 1
    before = len(parsed.encode(errors="replace")[:offset].decode(errors="ignore"))
    return before + 1 + (len(shown) - len(parsed) if shown.endswith(parsed[before:]) else 0)
