import pytest

from rnnguard.report.catalogue import RuleInfo
from rnnguard.report.finding import Finding, Location


@pytest.fixture
def catalogue():
    return (
        RuleInfo("RG101", "batch-time-swap", "recurs along the batch", "Uses `{x}`."),
        RuleInfo("RG102", "scrambled-reshape", "mixes samples", "Text."),
        RuleInfo("RG201", "state-batch-first", "state has the batch first", "Text."),
        RuleInfo("RG402", "bidirectional-last-step", "half a summary", "Text.", is_advice=True),
    )


@pytest.fixture
def make_finding():
    """A finding on the text between « and » in `marked`, which starts on line `line`."""

    def make(marked="out, _ = lstm(«x»)", *, path="model.py", line=1, cell=None, **fields):
        before, rest = marked.split("«")
        span, after = rest.split("»")
        through = before + span
        end_column = len(through.rpartition("\n")[2]) + 1
        location = Location(
            str(path), line, len(before) + 1, line + through.count("\n"), end_column, through + after, cell
        )
        defaults = {"code": "RG101", "rule": "batch-time-swap", "severity": "error", "message": "swapped"}
        return Finding(location=location, **defaults | fields)

    return make
