"""A whole report, in each output format."""

import json
from pathlib import Path
from typing import Any

from rnnguard.report.catalogue import Catalogue
from rnnguard.report.errors import UsageError
from rnnguard.report.finding import Finding
from rnnguard.report.results import Results
from rnnguard.report.sarif import sarif_log
from rnnguard.report.serialising import coverage_to_entry, to_entry
from rnnguard.report.terminal import printable
from rnnguard.report.text import render_concise, render_text, self_contained, short_path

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
            return f"{_annotation(finding, root)}\n"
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


def _annotation(finding: Finding, root: Path | None) -> str:
    """A GitHub Actions workflow command."""
    location = finding.location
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
    return f"::{'notice' if finding.is_advice else finding.severity} {listed}::{_escape(self_contained(finding))}"


def _escape(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
