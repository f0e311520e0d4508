"""Findings and coverage as plain data: the JSON report's entries, and what crosses between processes."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rnnguard.report.coverage import Check, CheckedLayer, Coverage, Skipped, StepCount
from rnnguard.report.finding import Edit, Finding, Location, Related
from rnnguard.report.picture import Picture


def to_dict(finding: Finding) -> dict[str, Any]:
    picture = finding.picture and {
        name: part if isinstance(part, str) else list(part) for name, part in asdict(finding.picture).items()
    }
    return to_entry(finding) | {"layers": sorted(finding.layers), "picture": picture}


def to_entry(finding: Finding) -> dict[str, Any]:
    """As the JSON report has it."""
    return {
        "code": finding.code,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        **asdict(finding.location),
        "label": finding.label,
        "notes": list(finding.notes),
        "help": finding.help,
        "torch_raises": finding.torch_raises,
        "related": [asdict(each.location) | {"message": each.message} for each in finding.related],
        "fix": finding.fix and list(map(_edit_to_dict, finding.fix)),
    }


def _edit_to_dict(edit: Edit) -> dict[str, Any]:
    return asdict(edit.location) | {"text": edit.text, "alters_model": edit.alters_model}


def from_dict(fields: Mapping[str, Any]) -> Finding:
    return Finding(
        code=fields["code"],
        rule=fields["rule"],
        severity=fields["severity"],
        message=fields["message"],
        location=_location(fields),
        label=fields["label"],
        notes=tuple(fields["notes"]),
        help=fields["help"],
        torch_raises=fields["torch_raises"],
        related=tuple(Related(_location(each), each["message"]) for each in fields["related"]),
        fix=fields["fix"] and tuple(map(_edit, fields["fix"])),
        layers=frozenset(fields.get("layers", ())),
        picture=_picture(fields["picture"]) if fields.get("picture") else None,
    )


def _picture(fields: Mapping[str, Any]) -> Picture:
    return Picture(fields["caption"], *(tuple(fields[name]) for name in ("rows", "columns", "found", "expected")))


def _edit(fields: Mapping[str, Any]) -> Edit:
    return Edit(_location(fields), fields["text"], fields["alters_model"])


def _location(fields: Mapping[str, Any]) -> Location:
    return Location(**{name: fields[name] for name in Location.__dataclass_fields__})


def coverage_to_dict(coverage: Coverage) -> dict[str, Any]:
    lists = {name: list(map(asdict, getattr(coverage, name))) for name in ("layers", "skipped", "checks")}
    return lists | {"steps": asdict(coverage.steps)}


def coverage_to_entry(coverage: Coverage) -> dict[str, Any]:
    """As the JSON report has it."""
    fields = coverage_to_dict(coverage)
    for check in fields["checks"]:
        del check["is_due"]
    for part in fields["skipped"]:
        del part["cell"], part["line"]
    return fields


def coverage_from_dict(fields: Mapping[str, Any]) -> Coverage:
    layers = tuple(CheckedLayer(**each) for each in fields["layers"])
    skipped = tuple(Skipped(**each) for each in fields["skipped"])
    return Coverage(layers, skipped, tuple(Check(**each) for each in fields["checks"]), StepCount(**fields["steps"]))
