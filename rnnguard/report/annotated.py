"""Source with each tensor's axes beside its line."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from rnnguard.report.cells import with_cell
from rnnguard.report.finding import Location
from rnnguard.report.terminal import printable, width
from rnnguard.report.text import short_path

_WIDEST_COLUMN = 80  # a longer line pushes only its own axes to the right


def render_axes(
    axes: Mapping[Location, Sequence[str]], lines_of: Callable[[Location], Sequence[str]], root: Path | None = None
) -> str:
    """`lines_of` gives the lines of the file or cell that holds a place."""

    def in_order(place: Location) -> tuple[str, int, int, int, int, int]:
        return place.path, place.cell or 0, place.line, place.column, -place.end_line, -place.end_column

    blocks = []
    for (path, cell), group in groupby(sorted(axes, key=in_order), lambda place: (place.path, place.cell)):
        # A scalar is not shown, and neither are its parts, which would seem to be the line's result.
        places = [place for place in _outermost(list(group)) if set(axes[place]) != {"()"}]
        if not places:
            continue
        beside: dict[int, list[str]] = {}
        for place in places:
            beside.setdefault(place.line, []).extend(axes[place])
        heading = printable(with_cell(short_path(path, root), cell))
        blocks.append("\n".join([heading, *_rows(lines_of(places[0]), places, beside)]) + "\n\n")
    return "".join(blocks)


def _outermost(places: list[Location]) -> Iterator[Location]:
    """On each line, the expressions that are not part of another one that starts there."""
    outer: Location | None = None
    for place in places:
        if not outer or outer.line != place.line or (place.line, place.column) >= (outer.end_line, outer.end_column):
            outer = place
            yield place


def _rows(lines: Sequence[str], places: list[Location], beside: dict[int, list[str]]) -> Iterator[str]:
    """The lines that have a tensor, under the `class`, `def`, `for` and `if` lines that hold them."""
    numbers = {number for place in places for number in range(place.line, min(place.end_line, len(lines)) + 1)}
    numbers |= {header for number in numbers for header in _headers(lines, number)}
    texts = {number: printable(lines[number - 1].rstrip()) for number in sorted(numbers)}
    column = min(max((width(texts.get(number, "")) for number in beside), default=0), _WIDEST_COLUMN)
    for number, text in texts.items():
        axes = f"{' ' * (column - width(text))}  # {', '.join(beside[number])}" if number in beside else ""
        yield f"{number:>{len(str(max(texts)))}} | {text}{axes}"


def _headers(lines: Sequence[str], number: int) -> Iterator[int]:
    def indent(line: str) -> int:
        return len(line) - len(line.lstrip())

    deepest = indent(lines[number - 1])
    for above in range(number - 1, 0, -1):
        line = lines[above - 1]
        if not deepest:
            return
        if line.strip() and line.lstrip()[0] not in "#)]" and indent(line) < deepest:
            deepest = indent(line)
            yield above
