"""A whole report, in each output format."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rnnguard.report.catalogue import Catalogue
from rnnguard.report.errors import UsageError
from rnnguard.report.finding import Finding, Location
from rnnguard.report.results import Results
from rnnguard.report.sarif import sarif_log
from rnnguard.report.serialising import coverage_to_entry, to_entry
from rnnguard.report.terminal import printable
from rnnguard.report.text import line_place, render_concise, render_text, self_contained, short_path

FORMATS = ("text", "concise", "json", "github", "sarif")
# These are one document, so they cannot be shown finding by finding.
DOCUMENT_FORMATS = ("json", "sarif")


def render(
    results: Results, format: str, catalogue: Catalogue, *, colour: bool = False, root: Path | None = None
) -> str:
    """A whole report, ready to write. Paths under `root` (the working directory) become relative."""
    if format == "json":
        return json.dumps(json_document(results), indent=2) + "\n"
    if format == "sarif":
        return json.dumps(sarif_log(results, catalogue, root), indent=2) + "\n"
    findings = "".join(render_finding(each, format, colour=colour, root=root) for each in results.findings)
    return findings + render_summary(results, format, root=root)


def render_finding(finding: Finding, format: str, *, colour: bool = False, root: Path | None = None) -> str:
    match format:
        case "text":
            return f"{render_text(finding, colour, root)}\n\n"
        case "concise":
            return f"{render_concise(finding, colour, root)}\n"
        case "github":
            return "".join(f"{each}\n" for each in _annotations(finding, root))
    raise UsageError(f"unknown output format {format!r}; the formats are {', '.join(FORMATS)}")


def render_summary(results: Results, format: str, *, root: Path | None = None) -> str:
    """What follows the findings: the headline, the advice and the coverage."""
    if format == "github":
        text = "\n".join([results.headline(), *results.coverage.lines(root)])
        advice = "".join(render_finding(each, format, root=root) for each in results.advice)
        return f"{advice}::notice title=rnnguard::{_escape(text)}\n"
    return f"rnnguard: {results.headline()}\n" + "".join(f"  {line}\n" for line in results.details(root))


def json_document(results: Results) -> dict[str, Any]:
    return {
        "version": 1,
        "headline": results.headline(),
        "findings": [to_entry(each) for each in results.findings],
        "advice": [to_entry(each) for each in results.advice],
        "coverage": coverage_to_entry(results.coverage),
    }


def _annotations(finding: Finding, root: Path | None) -> Iterator[str]:
    """A pull request shows the lines that changed, and the cause may be among them where the finding is not."""
    level = "notice" if finding.is_advice else finding.severity
    yield _annotation(level, finding, finding.location, self_contained(finding), root)
    if finding.is_advice:
        return
    others = [(each.location, each.message) for each in finding.related]
    others += [(each.location, "the repair is made here") for each in finding.fix or ()]
    seen = {line_place(finding.location)}
    for location, role in others:
        if line_place(location) not in seen:
            seen.add(line_place(location))
            text = f"{role}; at {line_place(finding.location, root)}, {finding.message}"
            yield _annotation("notice", finding, location, text + f"\nhelp: {finding.help}" * bool(finding.help), root)


def _annotation(level: str, finding: Finding, location: Location, text: str, root: Path | None) -> str:
    """A GitHub Actions workflow command."""
    properties: dict[str, object] = {"file": Path(short_path(location.path, root)).as_posix()}
    if location.cell is not None:
        properties["line"] = 1  # a cell's lines are not the file's
    else:
        properties |= {"line": location.line, "endLine": location.end_line}
        if location.line == location.end_line:
            properties |= {"col": location.column, "endColumn": location.end_column}
    properties["title"] = f"{finding.code} {finding.rule}"
    listed = ",".join(
        f"{key}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{level} {listed}::{_escape(text)}"


def _escape(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
