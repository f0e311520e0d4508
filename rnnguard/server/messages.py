"""Findings and axes, as the protocol carries them."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path

from lsprotocol import types

from rnnguard.report.finding import Edit, Finding
from rnnguard.report.suppression import ignoring_comment
from rnnguard.rules.registry import CHECKS
from rnnguard.server.checks import Checked, Place, Variable, place_of
from rnnguard.server.documents import Documents

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "advice": types.DiagnosticSeverity.Information,
}
# A rule's module starts with its manual, and is there without a network.
_MANUALS = {
    each.rule.code: Path(inspect.getfile(each.function)).as_uri() for group in CHECKS.values() for each in group
}


def diagnostic(finding: Finding, checked: Checked, documents: Documents) -> types.Diagnostic | None:
    if not (span := documents.range_of(finding.location, checked)):
        return None
    related = []
    for each in finding.related:
        uri, there = documents.uri_of(place_of(each.location)), documents.range_of(each.location, checked)
        if uri and there:
            related.append(types.DiagnosticRelatedInformation(types.Location(uri, there), each.message))
    notes = (f"note: {each}" for each in finding.notes)
    lines = [finding.message, finding.label, *notes, finding.help and f"help: {finding.help}"]
    return types.Diagnostic(
        span,
        "\n".join(filter(None, lines)),
        _SEVERITIES[finding.severity],
        finding.code,
        types.CodeDescription(_MANUALS[finding.code]),
        "rnnguard",
        related_information=related,
    )


def actions(finding: Finding, asked: types.Range, checked: Checked, documents: Documents) -> Iterator[types.CodeAction]:
    """The repair and the ignore comment, if the finding is on one of the lines that were asked about."""
    shown = diagnostic(finding, checked, documents)
    if not shown or shown.range.end.line < asked.start.line or asked.end.line < shown.range.start.line:
        return
    kind = types.CodeActionKind.QuickFix
    if finding.fix and (repair := _edit(finding.fix, checked, documents)):
        title = f"Repair {finding.code}: {', '.join(map(_described, finding.fix))}"
        title += " (then train again)" if finding.fix_needs_training else ""
        yield types.CodeAction(title, kind, [shown], is_preferred=True, edit=repair)
    comment = ignoring_comment(finding.code, finding.location, checked.texts[place_of(finding.location)])
    if comment and (ignoring := _edit([comment], checked, documents)):
        yield types.CodeAction(f"Ignore {finding.code} on this line", kind, [shown], edit=ignoring)


def _described(edit: Edit) -> str:
    at = edit.location
    old = at.source[at.column - 1 : at.end_column - 1].strip(", ")
    new = edit.text.strip(", ")
    return f"add `{new}`" if not old else f"replace `{old}` with `{new}`" if new else f"remove `{old}`"


def _edit(edits: Sequence[Edit], checked: Checked, documents: Documents) -> types.WorkspaceEdit | None:
    """All of them or none."""
    changes: dict[str, list[types.TextEdit]] = {}
    for edit in edits:
        uri, span = documents.uri_of(place_of(edit.location)), documents.range_of(edit.location, checked)
        if not uri or not span:
            return None
        changes.setdefault(uri, []).append(types.TextEdit(span, edit.text))
    return types.WorkspaceEdit(dict(changes))


def _variables(place: Place, checked: Checked, documents: Documents) -> Iterator[tuple[Variable, types.Range]]:
    for each in checked.variables.get(place, ()):
        if span := documents.range_of(each.location, checked):
            yield each, span


def _explained(variable: Variable) -> types.MarkupContent:
    """Plain text, since the reasons quote the user's names."""
    return types.MarkupContent(types.MarkupKind.PlainText, "\n\n".join([variable.axes, *variable.reasons]))


def hover(place: Place, at: types.Position, checked: Checked, documents: Documents) -> types.Hover | None:
    around = [each for each in _variables(place, checked, documents) if each[1].start <= at < each[1].end]
    if not around:
        return None
    variable, span = min(around, key=lambda each: (each[1].end.line, each[1].end.character))
    return types.Hover(_explained(variable), span)


def hints(place: Place, asked: types.Range, checked: Checked, documents: Documents) -> list[types.InlayHint]:
    """Where a variable gets its value, and something is known of it."""
    return [
        types.InlayHint(span.end, f": {each.axes}", types.InlayHintKind.Type, tooltip=_explained(each))
        for each, span in _variables(place, checked, documents)
        if each.is_bound and each.location.source[each.location.column - 1 : each.location.end_column - 1] != "_"
        if asked.start <= span.end <= asked.end and each.axes.strip("(?, )")
    ]
