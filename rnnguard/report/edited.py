"""What lines look like after edits."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby, pairwise

from rnnguard.report.finding import Edit, Location

TRAIN_AGAIN = "weights that were trained before this change compute something else after it: train again"


class Overlap(ValueError):
    """Two edits want the same text."""


def edited_lines(edits: Iterable[Edit]) -> dict[Location, str]:
    """For each line that changes, its place, with the old text as `source`, and its new text."""

    def line_of(edit: Edit) -> tuple[str, int, int]:
        return edit.location.path, edit.location.cell or 0, edit.location.line

    in_order = sorted(dict.fromkeys(edits), key=lambda edit: (line_of(edit), edit.location.column))
    lines = {}
    for _, group in groupby(in_order, line_of):
        own = list(group)
        if any(a.location.end_column > b.location.column for a, b in pairwise(own)):
            raise Overlap
        text = own[0].location.source
        place = replace(own[0].location, column=1, end_column=len(text) + 1)
        for edit in reversed(own):
            text = text[: edit.location.column - 1] + edit.text + text[edit.location.end_column - 1 :]
        lines[place] = text
    return lines
