"""The table that `explain` returns, for terminals and notebooks."""

from dataclasses import dataclass
from html import escape
from itertools import zip_longest

from rnnguard.report.coverage import Coverage
from rnnguard.report.finding import Finding
from rnnguard.report.results import Results
from rnnguard.report.terminal import printable, width
from rnnguard.report.text import render_text

_HEADINGS = ("layer", "tensor", "axes", "parameters")


@dataclass(frozen=True)
class Row:
    """One module, as it was first called."""

    name: str  # its path in the model; empty for the model itself
    kind: str
    depth: int
    tensors: tuple[tuple[str, str], ...]  # as in ("h_n", "(layers=1, batch=4, feature=32)")
    parameters: int  # with those of the modules inside it
    gates: tuple[tuple[str, int], ...] = ()
    calls: int = 1

    def cells(self) -> tuple[list[str], ...]:
        """The lines of each column."""
        title = f"{self.name} ({self.kind})" if self.name else self.kind
        columns = (
            ["  " * self.depth + title + (f", {self.calls} calls" if self.calls > 1 else "")],
            [label for label, _ in self.tensors],
            [shape for _, shape in self.tensors],
            [f"{self.parameters:,}", *(f"{gate} {size:,}" for gate, size in self.gates)] if self.parameters else [],
        )
        return tuple([printable(line) for line in column] for column in columns)


@dataclass(frozen=True, repr=False)
class Explanation:
    rows: tuple[Row, ...]
    results: Results | None = None  # None under `run --explain`, which reports them itself
    stopped_by: str | None = None  # the exception that the model raised
    is_complete: bool = True  # False if there were too many modules to list

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.results.findings if self.results else ()

    @property
    def advice(self) -> tuple[Finding, ...]:
        return self.results.advice if self.results else ()

    @property
    def coverage(self) -> Coverage:
        return self.results.coverage if self.results else Coverage()

    @property
    def summary(self) -> str:
        """The headline, the advice, and what could and could not be checked."""
        return "\n".join([self.results.headline(), *self.results.details()]) if self.results else ""

    def __repr__(self) -> str:
        if not self.rows:
            return "no module was called"
        lines = [_HEADINGS, *(line for row in self.rows for line in zip_longest(*row.cells(), fillvalue=""))]
        widths = [max(map(width, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, tuple("-" * each for each in widths))
        table = "\n".join(_aligned(line, widths) for line in lines)
        return "\n\n".join([table, *self._remarks()])

    def _repr_html_(self) -> str:
        def html_row(tag: str, cells: tuple[list[str], ...]) -> str:
            sides = ("left", "left", "left", "right")
            style = "vertical-align: top; white-space: pre; font-family: monospace"
            texts = (escape("\n".join(lines)) for lines in cells)
            parts = (
                f'<{tag} style="text-align: {side}; {style}">{text}</{tag}>'
                for side, text in zip(sides, texts, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        head = html_row("th", tuple([heading] for heading in _HEADINGS))
        body = "".join(html_row("td", row.cells()) for row in self.rows)
        remarks = "".join(f"<pre>{escape(remark)}</pre>" for remark in self._remarks())
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{remarks}"

    def _remarks(self) -> list[str]:
        remarks = [] if self.is_complete else [f"only the first {len(self.rows)} modules are listed"]
        if self.stopped_by:
            headline = self.stopped_by.partition("\n")[0]
            remarks.append(f"the call ended early, with {printable(headline)}")
        summary = "\n".join(map(printable, self.summary.split("\n")))
        return [*remarks, *map(render_text, self.findings), *filter(None, [summary])]


def _aligned(cells: tuple[str, ...], widths: list[int]) -> str:
    """Text to the left, and the last column's numbers to the right."""
    gaps = [" " * (room - width(cell)) for cell, room in zip(cells, widths, strict=True)]
    padded = [cell + gap for cell, gap in zip(cells[:-1], gaps, strict=False)]
    return "  ".join([*padded, gaps[-1] + cells[-1]]).rstrip()
