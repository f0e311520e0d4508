"""A finding as people read it, in the manner of rustc."""

import os
from pathlib import Path

from rnnguard.report.cells import with_cell
from rnnguard.report.edited import TRAIN_AGAIN, edited_lines
from rnnguard.report.finding import Finding, Location
from rnnguard.report.terminal import paint, printable, width

_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "advice": "bold cyan"}
_FRAME_STYLE = "bold blue"
_MOST_LINES = 6  # a longer span loses its middle
_CONTEXT = 120  # characters kept on each side of a column in a very long line

# What stands left of the bar (a line number, "" or "..."), and right of it.
_Row = tuple[str, str]


def render_text(finding: Finding, colour: bool = False, root: Path | None = None) -> str:
    """The whole finding, with no final newline. Paths under `root` (the working directory) are shown relative."""
    style = _SEVERITY_STYLES[finding.severity]
    rows = _excerpt(finding, style, colour)
    margin = max([len(str(finding.location.end_line)), *(len(number) for number, _ in rows)])

    def framed(number: str, mark: str, text: str = "") -> str:
        return f"{paint(f'{number:>{margin}} {mark}', _FRAME_STYLE, colour)} {text}".rstrip()

    lines = [
        paint(f"{finding.severity}[{finding.code}]", style, colour)
        + paint(f": {printable(finding.message)}", "bold", colour),
        f"{' ' * margin}{paint('-->', _FRAME_STYLE, colour)} {place(finding.location, root)}",
    ]
    remarks = [("note", note) for note in finding.notes]
    if rows:
        lines += [framed("", "|"), *(framed(number, "|", text) for number, text in rows)]
    elif finding.label:
        remarks.insert(0, ("note", finding.label))
    if finding.picture:
        remarks.append(("picture", ""))
    if finding.help:
        remarks.append(("help", finding.help))
    if finding.fix:
        remarks.append(("fix", _fix(finding, root)))
    if remarks:
        lines.append(framed("", "|"))
    for kind, remark in remarks:
        first, *rest = map(printable, remark.split("\n"))
        if kind == "picture" and finding.picture:
            kind, (first, *rest) = "note", finding.picture.lines(colour)
        lines.append(framed("", "=", f"{paint(kind, 'bold', colour)}: {first}"))
        lines += [" " * (margin + len(f" = {kind}: ")) + line for line in rest]
    return "\n".join(lines)


def _fix(finding: Finding, root: Path | None) -> str:
    lines = []
    for line, text in edited_lines(finding.fix or ()).items():
        lines += [f"change {line_place(line, root)} to", f"    {text.strip()}"]
    return "\n".join([*lines, TRAIN_AGAIN] if finding.fix_needs_training else lines)


def render_concise(finding: Finding, colour: bool = False, root: Path | None = None) -> str:
    kind = paint(f"{finding.severity}[{finding.code}]", _SEVERITY_STYLES[finding.severity], colour)
    return f"{place(finding.location, root)}: {kind} {printable(finding.message)}"


def self_contained(finding: Finding) -> str:
    """All that a finding says, for a viewer that shows the source itself but knows nothing of notebook cells."""
    location = finding.location
    lines = [finding.message]
    if location.cell is not None:
        lines.append(f"in cell {location.cell}, line {location.line}")
    lines += [f"note: {note}" for note in (finding.label, *finding.notes) if note]
    if finding.help:
        lines.append(f"help: {finding.help}")
    return "\n".join(lines)


def place(location: Location, root: Path | None = None) -> str:
    return f"{line_place(location, root)}:{location.column}"


def line_place(location: Location, root: Path | None = None) -> str:
    return f"{printable(with_cell(short_path(location.path, root), location.cell))}:{location.line}"


def short_path(path: str, root: Path | None = None) -> str:
    """`path` relative to `root` (the working directory) when it lies under it."""
    if not os.path.isabs(path):
        return path
    try:
        return str(Path(path).relative_to(root or Path.cwd()))
    except (ValueError, OSError):
        return path


def _excerpt(finding: Finding, style: str, colour: bool) -> list[_Row]:
    location = finding.location
    if not location.source.strip():
        return []
    # Not splitlines(): Python's own line numbers ignore form feeds and Unicode separators.
    lines = [line.removesuffix("\r") for line in location.source.removesuffix("\n").split("\n")]
    lines = lines[: max(location.end_line - location.line, 0) + 1]
    label = printable(finding.label)

    def mark(text: str) -> str:
        return paint(text.rstrip(), style, colour)

    start = max(location.column - 1, 0)
    if len(lines) == 1:
        end = location.end_column - 1 if location.end_line == location.line else len(lines[0])
        before, marked, after = _split(lines[0], start, max(end, start))
        underline = mark(f"{'^' * max(width(marked), 1)} {label}")
        return [(str(location.line), before + marked + after), ("", " " * width(before) + underline)]

    before, _, after = _split(lines[0], start, start)
    rows = [(str(location.line), f"  {before}{after}"), ("", mark(f" {'_' * (width(before) + 1)}^"))]
    middle = [
        (str(number), f"{mark('|')} {''.join(_split(line, 0, 0))}")
        for number, line in enumerate(lines[1:-1], location.line + 1)
    ]
    if len(lines) > _MOST_LINES:
        middle = [*middle[:2], ("...", mark("|")), middle[-1]]
    before, _, after = _split(lines[-1], location.end_column - 1, location.end_column - 1)
    last = (str(location.line + len(lines) - 1), f"{mark('|')} {before}{after}")
    return [*rows, *middle, last, ("", mark(f"|{'_' * width(before)}^ {label}"))]


def _split(line: str, start: int, end: int) -> tuple[str, str, str]:
    """The printable text before, in and after a span, each cut short if it is very long."""
    before, marked, after = line[:start], line[start:end], line[end:]
    if len(before) > _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    if len(marked) > _CONTEXT:
        marked = f"{marked[: _CONTEXT // 2]}...{marked[-_CONTEXT // 2 :]}"
    if len(after) > _CONTEXT:
        after = after[:_CONTEXT] + "..."
    return printable(before), printable(marked), printable(after)
