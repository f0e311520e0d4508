"""What was and was not checked, so that silence is not mistaken for a pass."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rnnguard.report.cells import with_cell
from rnnguard.report.finding import Location
from rnnguard.report.terminal import count, printable
from rnnguard.report.text import short_path

_MOST_LISTED = 20
_IN_OTHER_STEPS = "in the others, only the sizes at layers and losses were checked"

CheckName = Literal["samples", "future", "padding", "reach", "stepwise"]
CheckResult = Literal["held", "broken", "not tried"]

_PROMISES: dict[CheckName, str] = {
    "samples": "samples stay apart",
    "future": "the future stays hidden",
    "padding": "padding changes nothing",
    "reach": "the input reaches the predictions",
    "stepwise": "generation agrees with the whole-sequence pass in its first turns",
}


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
        return _place(self, root)


@dataclass(frozen=True)
class Check:
    """How an experiment ended. Its place is where the step does: at `backward()`, or where the result is used."""

    name: CheckName
    result: CheckResult
    reason: str  # why it was not tried, or why what broke it may be meant
    path: str
    cell: int | None
    line: int
    is_due: bool = field(default=False, compare=False, repr=False)  # not tried so far, but a later step may try it

    @classmethod
    def at(cls, place: Location, name: CheckName, result: CheckResult, reason: str, is_due: bool = False) -> "Check":
        return cls(name, result, reason, place.path, place.cell, place.line, is_due)

    @property
    def key(self) -> tuple[str, int, int, int]:
        return self.path, self.cell or 0, self.line, list(_PROMISES).index(self.name)


def _place(each: CheckedLayer | Check, root: Path | None) -> str:
    return f"{with_cell(short_path(each.path, root), each.cell)}:{each.line}"


@dataclass(frozen=True)
class Skipped:
    path: str | None  # None where it is not about one file
    reason: str
    # Where a comment can accept it. The reason says the same in words.
    cell: int | None = field(default=None, compare=False, repr=False)
    line: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, order=True)
class StepCount:
    """How many steps ran, and how many of them were traced from their start."""

    total: int = 0
    traced: int = 0

    def __add__(self, other: "StepCount") -> "StepCount":
        return StepCount(self.total + other.total, self.traced + other.traced)

    def __sub__(self, other: "StepCount") -> "StepCount":
        return StepCount(self.total - other.total, self.traced - other.traced)


@dataclass(frozen=True)
class Coverage:
    layers: tuple[CheckedLayer, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    checks: tuple[Check, ...] = ()
    steps: StepCount = StepCount()

    def __or__(self, other: "Coverage") -> "Coverage":
        """What two processes or tests covered together. A layout that either knew is known; the longer run counts.

        A check that held for one model or pass says nothing of another on the same line, so "not tried" stays.
        """
        layers: dict[tuple[str, int | None, int, str], CheckedLayer] = {}
        for layer in (*self.layers, *other.layers):
            key = layer.path, layer.cell, layer.line, layer.name
            if layer.layout_known or key not in layers:
                layers[key] = layer
        every = sorted(
            (*self.checks, *other.checks), key=lambda each: (each.result == "broken", each.reason, each.is_due)
        )
        tried = {each.key: each for each in every if each.result != "not tried"}  # "broken" outweighs "held"
        untried = dict.fromkeys(each for each in every if each.result == "not tried")
        checks = sorted((*tried.values(), *untried), key=lambda check: check.key)
        skipped = dict.fromkeys((*self.skipped, *other.skipped))
        return Coverage(tuple(layers.values()), tuple(skipped), tuple(checks), max(self.steps, other.steps))

    @property
    def has_checked(self) -> bool:
        """An experiment counts, also where the model has no layer of torch's."""
        return bool(self.layers) or any(check.result != "not tried" for check in self.checks)

    @property
    def untried(self) -> int:
        return sum(check.result == "not tried" for check in self.checks)

    def gaps(self, with_experiments: bool = True) -> list[str]:
        """A clause for each kind of thing that went unchecked."""
        unknown = sum(not layer.layout_known for layer in self.layers)
        gaps = [] if self.has_checked else ["no layer was checked"]
        if unknown:
            gaps.append(f"the layout is unknown at {unknown} of {count(len(self.layers), 'layer call')}")
        if self.skipped:
            gaps.append(f"{count(len(self.skipped), 'part')} went unchecked")
        if self.untried and with_experiments:
            gaps.append(f"{count(self.untried, 'experiment')} {'was' if self.untried == 1 else 'were'} not tried")
        return gaps

    def lines(self, root: Path | None = None) -> list[str]:
        def layers(known: bool) -> list[str]:
            chosen = (layer for layer in self.layers if layer.layout_known is known)
            return _shortened([f"{layer.name} at {layer.place(root)}" for layer in chosen])

        lines = [f"sizes and layout checked: {layer}" for layer in layers(known=True)]
        if unknown := layers(known=False):
            lines += [f"sizes checked, but nothing showed the layout: {layer}" for layer in unknown]
            lines.append('to show a layout, name the input\'s axes: `x = rnnguard.axes(x, "batch time feature")`')
        lines += _shortened(self._lines_on_checks(root))
        if self.steps.traced < self.steps.total:
            lines.append(f"traced {self.steps.traced} of {count(self.steps.total, 'step')}; {_IN_OTHER_STEPS}")
        skipped = [
            f"{short_path(each.path, root)}: {each.reason}" if each.path else each.reason for each in self.skipped
        ]
        lines += [f"not checked: {part}" for part in _shortened(skipped)]
        return [printable(line) for line in lines]

    def _lines_on_checks(self, root: Path | None) -> list[str]:
        """A finding says more of a broken one than we could."""
        groups: dict[tuple[str, str, str], list[str]] = {}
        for check in self.checks:
            if check.result != "broken" or check.reason:
                is_all = check.name == "reach" and check.result == "not tried"  # every other check rests on it
                key = check.result, _place(check, root), check.reason
                groups[key] = ["any experiment"] if is_all else [*groups.get(key, ()), _PROMISES[check.name]]
        openings = {"held": "tried, and true", "broken": "tried, and untrue", "not tried": "not tried"}
        return [
            f"{openings[result]} in the step at {place}: {', '.join(promises)}{f' ({reason})' if reason else ''}"
            for (result, place, reason), promises in groups.items()
        ]


def _shortened(entries: list[str]) -> list[str]:
    more = len(entries) - _MOST_LISTED
    return entries if more <= 1 else [*entries[:_MOST_LISTED], f"{more} more"]
