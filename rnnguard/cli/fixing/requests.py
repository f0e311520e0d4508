"""Carrying out a request to change files, and saying what came of it."""

from rnnguard.cli.fixing import trying
from rnnguard.cli.fixing.elsewhere import Elsewhere
from rnnguard.cli.options import Request
from rnnguard.report.edited import TRAIN_AGAIN, edited_lines
from rnnguard.report.results import Results
from rnnguard.report.terminal import count, printable
from rnnguard.report.text import line_place, short_path


def settle(
    request: Request, results: Results, check: trying.DraftCheck, elsewhere: Elsewhere, strict: bool
) -> trying.Changes:
    """Find the changes, and unless they are only to be shown, write them."""
    is_ignoring = request is Request.ADD_IGNORE
    changes = trying.ignores(results, check) if is_ignoring else trying.repairs(results, check, elsewhere)
    if is_ignoring and strict:
        trying.accept_unchecked(changes, changes.results.coverage)
        trying.accept_unchecked(changes, results.coverage)  # the first run may have gone further than the check
    if request is not Request.DIFF:
        changes.draft.write()
    return changes


def diff(changes: trying.Changes) -> str:
    return "".join("\t".join(map(printable, line.split("\t"))) + "\n" for line in changes.draft.diff())


def summary(request: Request, changes: trying.Changes) -> list[str]:
    """A headline, and the lines under it."""
    done, undone = {
        Request.FIX: ("fixed", "not fixed"),
        Request.DIFF: ("would fix", "would not fix"),
        Request.ADD_IGNORE: ("added comments that ignore", "not ignored"),
    }[request]
    files = ", ".join(short_path(str(path)) for path in sorted(changes.draft.contents))
    accepted = f" and {count(len(changes.accepted), 'unchecked line')}" if changes.accepted else ""
    lines = [f"{done} {count(len(changes.made), 'finding')}{accepted} in {files}" if files else "no file was changed"]
    if request is not Request.ADD_IGNORE:
        lines += _on_repairs(changes)
    for finding, reason in changes.refused:
        lines.append(f"{undone}, and left as it was: {finding.code} at {line_place(finding.location)}; {reason}")
    return lines


def _on_repairs(changes: trying.Changes) -> list[str]:
    lines = [
        f"{finding.code} at {line_place(place)}: {text.strip()}"
        for finding in changes.made
        for place, text in edited_lines(finding.fix or ()).items()
    ]
    if any(each.fix_needs_training for each in changes.made):
        lines.append(TRAIN_AGAIN)
    by_hand = [each for each in changes.results.findings if not each.fix]
    lines += [f"{each.code} at {line_place(each.location)} has no safe edit: {each.message}" for each in by_hand]
    doubts = [each for each in changes.advice if each in changes.results.advice]
    lines += [f"{each.code} at {line_place(each.location)} is new advice: {each.message}" for each in doubts]
    return list(dict.fromkeys(lines))


def as_text(lines: list[str]) -> str:
    return "rnnguard: " + "\n  ".join(map(printable, lines)) + "\n"
