"""SARIF 2.1.0, with the properties that GitHub code scanning also requires."""

import os
from pathlib import Path
from typing import Any

from rnnguard.report.catalogue import Catalogue, RuleInfo
from rnnguard.report.edited import TRAIN_AGAIN
from rnnguard.report.finding import Finding, Location
from rnnguard.report.not_started import NotStarted
from rnnguard.report.results import Results
from rnnguard.report.text import self_contained, short_path

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LONGEST_DESCRIPTION = 1024  # GitHub's limit


def sarif_log(results: Results, catalogue: Catalogue, root: Path | None) -> dict[str, Any]:
    from importlib.metadata import version  # slow to import

    driver = {"name": "rnnguard", "version": version("rnnguard"), "rules": [_rule(rule) for rule in catalogue]}
    indexes = {rule.code: index for index, rule in enumerate(catalogue)}
    summary = "\n".join([results.headline(), *results.coverage.lines(root)])
    notice = {"level": "warning" if results.coverage.gaps() else "note", "message": {"text": _message(summary)}}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {"executionSuccessful": not isinstance(results, NotStarted), "toolExecutionNotifications": [notice]}
        ],
        "results": [_result(each, indexes.get(each.code, -1), root) for each in (*results.findings, *results.advice)],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(rule: RuleInfo) -> dict[str, Any]:
    description = {"text": _literal(rule.summary)[:_LONGEST_DESCRIPTION]}
    manual = _literal(rule.doc or rule.summary)
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": description,
        "fullDescription": description,
        "help": {"text": manual, "markdown": manual},
        "defaultConfiguration": {"level": "note" if rule.is_advice else "warning"},
    }


def _result(finding: Finding, rule_index: int, root: Path | None) -> dict[str, Any]:
    location = finding.location
    region = _region(location)
    return {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": "note" if finding.is_advice else finding.severity,
        "message": {"text": _message(self_contained(finding))},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": _uri(location.path, root)}, "region": region}}],
        **_fixes(finding, root),
    }


def _region(location: Location) -> dict[str, int]:
    # A cell's lines are not the file's, so a notebook's finding sits at the top and its message names the cell.
    in_file = location.cell is None
    span = (location.line, location.column, location.end_line, location.end_column) if in_file else (1, 1, 1, 1)
    return dict(zip(("startLine", "startColumn", "endLine", "endColumn"), span, strict=True))


def _fixes(finding: Finding, root: Path | None) -> dict[str, Any]:
    if not finding.fix or any(edit.location.cell is not None for edit in finding.fix):
        return {}
    replacements: dict[str, list[dict[str, Any]]] = {}
    for edit in finding.fix:
        replacement = {"deletedRegion": _region(edit.location), "insertedContent": {"text": edit.text}}
        replacements.setdefault(_uri(edit.location.path, root), []).append(replacement)
    changes = [{"artifactLocation": {"uri": uri}, "replacements": each} for uri, each in replacements.items()]
    description = f"{finding.help}\n{TRAIN_AGAIN}" if finding.fix_needs_training else finding.help
    return {"fixes": [{"description": {"text": _message(description)}, "artifactChanges": changes}]}


def _uri(path: str, root: Path | None) -> str:
    from urllib.parse import quote

    short = Path(short_path(path, root))
    return short.as_uri() if short.is_absolute() else quote(os.fsencode(short.as_posix()))


def _message(text: str) -> str:
    return _literal(text).replace("](", "] (")  # `layers[0](x)` would otherwise read as an embedded link


def _literal(text: str) -> str:
    """Single braces mark placeholders in SARIF messages."""
    return text.replace("{", "{{").replace("}", "}}")
