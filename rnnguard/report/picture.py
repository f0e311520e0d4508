"""What each prediction depends on, beside what it may depend on: as text for any terminal, and as an image."""

import sys
from dataclasses import dataclass
from html import escape

from rnnguard.report.terminal import paint

ALLOWED, FORBIDDEN, NONE = "#", "X", "."

_STYLES = {ALLOWED: "blue on blue", FORBIDDEN: "bold white on red", NONE: "dim"}
_FILLS = {ALLOWED: "#4878b0", FORBIDDEN: "#d62728", NONE: "#e8e8e8"}
_GAP = 4  # characters between the grids
_CELL, _LINE, _LETTER = 18, 20, 8  # pixels


@dataclass(frozen=True)
class Picture:
    """Two grids with one string for each row, and one character for each column."""

    caption: str  # what the rows and the columns are
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    found: tuple[str, ...]
    expected: tuple[str, ...]

    def lines(self, colour: bool = False) -> list[str]:
        """ASCII only. Colour adds to it, and carries nothing by itself."""
        margin, span = len(str(max(self.rows))), max(2 * len(self.columns) + _GAP, len("found") + _GAP)

        def cells(row: str) -> str:
            return "".join(paint(f"{cell} ", _STYLES[cell], colour) for cell in row) + " " * (span - 2 * len(row))

        ruler = self._ruler()
        lines = [f"{'':{margin}} {'found':<{span}}expected", f"{'':{margin}} {ruler:<{span}}{ruler}"]
        lines += [
            f"{number:>{margin}} {cells(found)}{cells(expected)}"
            for number, found, expected in zip(self.rows, self.found, self.expected, strict=True)
        ]
        return [self.caption, *(line.rstrip() for line in lines), self._legend()]

    def _ruler(self) -> str:
        """Long labels take the room of the next columns."""
        every = len(str(max(self.columns))) // 2 + 1
        return "".join(f"{label:<{2 * every}}" for label in self.columns[::every]).rstrip()

    def _legend(self) -> str:
        return f"{ALLOWED} may depend on it   {FORBIDDEN} depends on it, and must not   {NONE} does not"

    def _repr_svg_(self) -> str:
        left, span = _LETTER * (len(str(max(self.rows))) + 2), _CELL * (len(self.columns) + _GAP)
        top = 3 * _LINE + 4
        bottom = top + _CELL * len(self.rows) + _LINE
        parts = [_text(4, _LINE - 4, self.caption)]
        parts += [_text(4, top + _CELL * at + 13, str(number)) for at, number in enumerate(self.rows)]
        every = len(str(max(self.columns))) // 3 + 1
        for x, title, grid in ((left, "found", self.found), (left + span, "expected", self.expected)):
            parts.append(_text(x, 2 * _LINE, title))
            parts += [_text(x + _CELL * at, top - 5, str(each)) for at, each in enumerate(self.columns)][::every]
            for down, row in enumerate(grid):
                parts += [_square(x + _CELL * at, top + _CELL * down, cell) for at, cell in enumerate(row)]
        x = 4
        for entry in self._legend().split("   "):
            parts += [_square(x, bottom - 13, entry[0]), _text(x + _CELL + 4, bottom, entry[2:])]
            x += _CELL + _LETTER * len(entry)
        width = max(x, left + 2 * span, _LETTER * len(self.caption))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" role="img" '
            f'font-family="monospace" font-size="12"><title>{escape(self.caption)}</title>'
            f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
        )


def _text(x: int, y: int, text: str, fill: str = "black") -> str:
    return f'<text x="{x}" y="{y}" fill="{fill}">{escape(text)}</text>'


def _square(x: int, y: int, cell: str) -> str:
    square = f'<rect x="{x}" y="{y}" width="{_CELL - 1}" height="{_CELL - 1}" fill="{_FILLS[cell]}"/>'
    return square + (_text(x + 5, y + 13, cell, "white") if cell == FORBIDDEN else "")


def can_show_images() -> bool:
    """Under a notebook's kernel. IPython in a terminal has none."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and getattr(ipython.get_ipython(), "kernel", None) is not None


def show_image(picture: Picture) -> None:
    forms = {"image/svg+xml": picture._repr_svg_(), "text/plain": "\n".join(picture.lines())}
    sys.modules["IPython"].get_ipython().display_pub.publish(forms)
