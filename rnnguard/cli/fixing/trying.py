"""Which changes to keep: those after which the finding is gone, and nothing else has become worse."""

from collections.abc import Callable, Container, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rnnguard.cli.fixing.draft import Draft, Refused
from rnnguard.cli.fixing.elsewhere import Elsewhere
from rnnguard.report.coverage import Coverage
from rnnguard.report.finding import Edit, Finding, Location, identity
from rnnguard.report.results import Results
from rnnguard.report.strictness import UNCHECKED, unaccepted
from rnnguard.report.suppression import ignoring_comment, names_ignored
from rnnguard.report.text import line_place
from rnnguard.rules import rule_of
from rnnguard.rules.causes import may_cause, repair_may_cause

_MOST_ROUNDS = 5  # one mistake can hide the next


@dataclass(frozen=True)
class Checked:
    """What the program looks like with a draft in place of its files."""

    results: Results
    objection: str = ""  # besides any finding


DraftCheck = Callable[[Draft], Checked]


@dataclass
class Changes:
    results: Results  # of the program with the draft
    draft: Draft = field(default_factory=Draft)
    made: list[Finding] = field(default_factory=list)
    refused: list[tuple[Finding, str]] = field(default_factory=list)
    advice: list[Finding] = field(default_factory=list)  # that came with a repair
    accepted: list[Location] = field(default_factory=list)  # lines that went unchecked


def repairs(results: Results, check: DraftCheck, elsewhere: Elsewhere) -> Changes:
    """Causes first, since repairing one may cure other findings, whose own edits would then do harm."""
    changes, tried = Changes(results), set[Hashable]()
    while left := [each for each in changes.results.findings if each.fix and identity(each) not in tried]:
        code = min(left, key=lambda each: (rule_of(each).repair_order, each.code)).code
        offered = []
        for finding in (each for each in left if each.code == code):
            tried.add(identity(finding))
            if cause := _possible_cause(finding, changes.results):
                place = line_place(cause.location)
                changes.refused.append((finding, f"it may only follow from {cause.code} at {place}; repair that first"))
            else:
                offered.append(finding)
        changes = _together_or_singly(changes, offered, check, elsewhere)
    return changes


def _possible_cause(finding: Finding, results: Results) -> Finding | None:
    def is_connected(other: Finding) -> bool:
        return bool(other.layers & finding.layers) if other.layers and finding.layers else other.path == finding.path

    earlier = (each for each in results.findings if rule_of(each).repair_order < rule_of(finding).repair_order)
    return next((each for each in earlier if may_cause(each.code, finding.code) and is_connected(each)), None)


def _together_or_singly(changes: Changes, offered: list[Finding], check: DraftCheck, elsewhere: Elsewhere) -> Changes:
    if len(offered) > 1:
        with suppress(Refused):
            return _repaired(changes, offered, check, elsewhere)
    for key in map(identity, offered):
        # An earlier repair may have cured this finding too, or have changed its line.
        for finding in [each for each in changes.results.findings if identity(each) == key and each.fix]:
            try:
                changes = _repaired(changes, [finding], check, elsewhere)
            except Refused as reason:
                changes.refused.append((finding, str(reason)))
    return changes


def _repaired(before: Changes, findings: Sequence[Finding], check: DraftCheck, elsewhere: Elsewhere) -> Changes:
    """What a repair brings to light must be repaired too, if the repair may as well have caused it."""
    known = _identities(before.results)
    draft, made = before.draft, list[Finding]()
    for _ in range(_MOST_ROUNDS):
        if objection := next(filter(None, (elsewhere.objection(each, draft) for each in findings)), ""):
            raise Refused(objection)
        draft = draft.edited(edit for each in findings for edit in each.fix or ())
        made += findings
        after = check(draft)
        if {identity(each) for each in after.results.findings} & {identity(each) for each in made}:
            raise Refused("with the edit, the finding stayed")
        # A run that ended at the first mistake did not come to those behind it, but lint may have.
        findings = _put_down_to(made, after.results, known | _identities(elsewhere.before(draft)))
        if not findings:
            _require_no_harm(made, draft, after, elsewhere)
            advice = [each for each in after.results.advice if identity(each) not in known]
            return Changes(after.results, draft, [*before.made, *made], before.refused, [*before.advice, *advice])
        first = min(rule_of(each).repair_order for each in findings)
        findings = [each for each in findings if rule_of(each).repair_order == first]
        if not all(each.fix for each in findings):
            break
    raise Refused(_led_to(next((each for each in findings if not each.fix), findings[0])))


def _require_no_harm(made: Sequence[Finding], draft: Draft, after: Checked, elsewhere: Elsewhere) -> None:
    if after.objection:
        raise Refused(after.objection)
    known = (_identities(elsewhere.before(draft)) - set(map(identity, made))) | _identities(after.results)
    if new := _put_down_to(made, elsewhere.after(draft), known):
        raise Refused(_led_to(new[0]))


def _identities(results: Results) -> set[Hashable]:
    return {identity(each) for each in (*results.findings, *results.advice)}


def _put_down_to(made: Sequence[Finding], results: Results, known: Container[Hashable]) -> list[Finding]:
    """What is new, and may be the doing of these repairs. Advice counts if it is of a rule that was repaired."""
    codes = {each.code for each in made}
    findings = [each for each in results.findings if any(repair_may_cause(code, each.code) for code in codes)]
    doubts = [each for each in results.advice if each.code in codes]
    return [each for each in (*findings, *doubts) if identity(each) not in known]


def _led_to(finding: Finding) -> str:
    return f"with the edit, {line_place(finding.location)} got {finding.code}, new or hidden before: {finding.message}"


def ignores(results: Results, check: DraftCheck) -> Changes:
    """A finding that is ignored no longer hides others, so they get their comments in a further round."""
    changes = Changes(results)
    for _ in range(_MOST_ROUNDS):
        seen = {identity(each) for each in (*changes.made, *(finding for finding, _ in changes.refused))}
        fresh = [each for each in changes.results.findings if identity(each) not in seen]
        if not fresh:
            break
        checked = changes.draft
        for finding in fresh:
            try:
                checked.unit(finding.location)
                changes.draft = changes.draft.edited([_comment_for(finding.code, finding.location, changes.draft)])
                changes.made.append(finding)
            except Refused as reason:
                changes.refused.append((finding, str(reason)))
        changes.results = check(changes.draft).results
    return changes


def accept_unchecked(changes: Changes, coverage: Coverage) -> None:
    """A line that cannot take a comment is left, and `--strict` goes on failing for it."""
    for place in unaccepted(coverage, changes.draft.source_of):
        if UNCHECKED not in names_ignored(changes.draft.source_of(place), place.line):  # a statement may hold several
            with suppress(Refused):
                changes.draft = changes.draft.edited([_comment_for(UNCHECKED, place, changes.draft)])
                changes.accepted.append(place)


def _comment_for(name: str, place: Location, draft: Draft) -> Edit:
    """Another finding's comment may have been added to the line since it was read."""
    edit = ignoring_comment(name, place, draft.unit(place, is_unchanged=False).text)
    if edit is None:
        raise Refused("its line is not plain Python, so a comment would have no effect")
    return edit
