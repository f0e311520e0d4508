"""The one record that feeds exceptions, pytest and every output format."""

from dataclasses import dataclass, field
from typing import Literal

from rnnguard.report.picture import Picture

# Proved; inferred; or true of programs that often work all the same.
Severity = Literal["error", "warning", "advice"]


@dataclass(frozen=True)
class Location:
    """A span of source. Lines and columns start at 1 and count characters; `end_column` is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    source: str = ""  # the text of lines `line` to `end_line`, kept because files and cells change
    cell: int | None = None  # in a notebook; lines then count from the top of this cell


@dataclass(frozen=True)
class Related:
    """Another place that bears on a finding."""

    location: Location
    message: str


@dataclass(frozen=True)
class Edit:
    """Put `text` in place of a span, which lies within one line and may be empty."""

    location: Location
    text: str
    alters_model: bool = False  # the same weights then compute something else


@dataclass(frozen=True)
class Finding:
    """One mistake: where it is, how we know, and what to type."""

    code: str
    rule: str
    severity: Severity
    message: str
    location: Location
    label: str = ""  # shown beside the underline
    notes: tuple[str, ...] = ()
    help: str = ""
    torch_raises: bool = False  # PyTorch itself rejected the call, or a contract raised
    related: tuple[Related, ...] = ()
    fix: tuple[Edit, ...] | None = None  # the change that `help` describes, where only one can be meant
    # Where the layers were built that it is about, or that its data came through. Empty if that is not known.
    layers: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    picture: Picture | None = field(default=None, compare=False, repr=False)  # of the experiment that showed it

    @property
    def is_advice(self) -> bool:
        return self.severity == "advice"

    @property
    def fix_needs_training(self) -> bool:
        """Whether the program may have saved checkpoints that `fix` gives another meaning."""
        return not self.torch_raises and any(edit.alters_model for edit in self.fix or ())

    def edits(self, place: Location) -> bool:
        """Whether `fix` changes something inside a span."""
        start, end = (place.line, place.column), (place.end_line, place.end_column)
        spans = [edit.location for edit in self.fix or ()]
        return any(
            (at.path, at.cell) == (place.path, place.cell) and start < (at.line, at.column) < end for at in spans
        )

    @property
    def path(self) -> str:
        return self.location.path

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def column(self) -> int:
        return self.location.column


def identity(finding: Finding) -> tuple[str, int, int, str, bool]:
    """Equal for findings of one rule on one line, which are shown once; sorts them by place."""
    return finding.path, finding.location.cell or 0, finding.line, finding.code, finding.is_advice
