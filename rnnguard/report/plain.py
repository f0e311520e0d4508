"""Findings and coverage as plain data: the JSON report's entries, and what crosses between processes."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rnnguard.report.coverage import CheckedLayer, Coverage, Skipped
from rnnguard.report.finding import Finding, Location


def to_dict(finding: Finding) -> dict[str, Any]:
    location = finding.location
    return {
        "code": finding.code,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "path": location.path,
        "cell": location.cell,
        "line": location.line,
        "column": location.column,
        "end_line": location.end_line,
        "end_column": location.end_column,
        "source": location.source,
        "label": finding.label,
        "notes": list(finding.notes),
        "help": finding.help,
        "torch_raises": finding.torch_raises,
    }


def from_dict(fields: Mapping[str, Any]) -> Finding:
    location = Location(
        path=fields["path"],
        line=fields["line"],
        column=fields["column"],
        end_line=fields["end_line"],
        end_column=fields["end_column"],
        source=fields["source"],
        cell=fields["cell"],
    )
    return Finding(
        code=fields["code"],
        rule=fields["rule"],
        severity=fields["severity"],
        message=fields["message"],
        location=location,
        label=fields["label"],
        notes=tuple(fields["notes"]),
        help=fields["help"],
        torch_raises=fields["torch_raises"],
    )


def coverage_to_dict(coverage: Coverage) -> dict[str, Any]:
    return {"layers": list(map(asdict, coverage.layers)), "skipped": list(map(asdict, coverage.skipped))}


def coverage_from_dict(fields: Mapping[str, Any]) -> Coverage:
    layers = tuple(CheckedLayer(**each) for each in fields["layers"])
    return Coverage(layers, tuple(Skipped(**each) for each in fields["skipped"]))


def identity(finding: Finding) -> tuple[str, int, int, str, bool]:
    """Equal for findings of one rule on one line, which are shown once; sorts them by place."""
    return finding.path, finding.location.cell or 0, finding.line, finding.code, finding.is_advice
