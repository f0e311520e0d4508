"""What was and was not checked, so that silence is not mistaken for a pass."""

from dataclasses import dataclass
from pathlib import Path

from rnnguard.report.finding import Location
from rnnguard.report.terminal import count, printable
from rnnguard.report.text import short_path

_MOST_LISTED = 20


@dataclass(frozen=True, order=True)
class CheckedLayer:
    """One line that calls a recurrent layer."""

    path: str
    line: int
    name: str  # as in "`self.lstm` (LSTM)"
    layout_known: bool  # if not, only its sizes were checked
    cell: int | None = None

    @classmethod
    def at(cls, place: Location, name: str, layout_known: bool) -> "CheckedLayer":
        return cls(place.path, place.line, name, layout_known, place.cell)

    def place(self, root: Path | None) -> str:
        return f"{short_path(self.path, root)}{f':cell {self.cell}' if self.cell else ''}:{self.line}"


@dataclass(frozen=True)
class Skipped:
    path: str | None  # None where it is not about one file
    reason: str


@dataclass(frozen=True)
class Coverage:
    layers: tuple[CheckedLayer, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    def __or__(self, other: "Coverage") -> "Coverage":
        """What two processes or tests covered together. A layout that either knew is known."""
        layers: dict[tuple[str, int | None, int, str], CheckedLayer] = {}
        for layer in (*self.layers, *other.layers):
            key = layer.path, layer.cell, layer.line, layer.name
            if layer.layout_known or key not in layers:
                layers[key] = layer
        return Coverage(tuple(layers.values()), tuple(dict.fromkeys((*self.skipped, *other.skipped))))

    def gaps(self) -> list[str]:
        """A clause for each kind of thing that went unchecked."""
        unknown = sum(not layer.layout_known for layer in self.layers)
        gaps = [] if self.layers else ["no layer was checked"]
        if unknown:
            gaps.append(f"the layout is unknown at {unknown} of {count(len(self.layers), 'layer call')}")
        if self.skipped:
            gaps.append(f"{count(len(self.skipped), 'part')} went unchecked")
        return gaps

    def lines(self, root: Path | None = None) -> list[str]:
        def layers(known: bool) -> list[str]:
            chosen = (layer for layer in self.layers if layer.layout_known is known)
            return _shortened([f"{layer.name} at {layer.place(root)}" for layer in chosen])

        lines = [f"sizes and layout checked: {layer}" for layer in layers(known=True)]
        if unknown := layers(known=False):
            lines += [f"sizes checked, but nothing showed the layout: {layer}" for layer in unknown]
            lines.append('to show a layout, name the input\'s axes: `x = rnnguard.axes(x, "batch time feature")`')
        skipped = [
            f"{short_path(each.path, root)}: {each.reason}" if each.path else each.reason for each in self.skipped
        ]
        lines += [f"not checked: {part}" for part in _shortened(skipped)]
        return [printable(line) for line in lines]


def _shortened(entries: list[str]) -> list[str]:
    more = len(entries) - _MOST_LISTED
    return entries if more <= 1 else [*entries[:_MOST_LISTED], f"{more} more"]
