"""Every sample program, run and linted: a correct one gets no finding, and a mistake gets its one finding."""

import tomllib
from pathlib import Path

import pytest
from front_ends import both, execute, lint_results, run_report

CASES = {
    f"{path.parts[-3]}/{path.parts[-2]}": path.parent for path in Path(__file__).parent.glob("cases/*/*/case.toml")
}
MEASURED = "held-out-masks"  # whether its mistakes are found is for benchmarks/detection.py to count
# A run must name these mistakes, if only as advice. Lint's misses are only counted.
RUN_ONLY = ("plain", "masks", "step-mismatch", "row-order", "target-shift", "unread-input")
FAULTY = sorted(name for name, case in CASES.items() if (case / "bug.py").exists() and case.parent.name != MEASURED)

RATINGS = ("advice", "warning", "error")
UNSHUFFLED = "the rows of an unshuffled loader could as well be steps"
SEGMENTED = ("packed-docs-additive-mask", "packed-docs-reset-early", "ppo-cell-state-not-reset")

# Every mistake that a front end misses, and why. A "known gap" has no good reason.
MISSED = {
    "batch-time-swap/pen-stroke-cell-loop": both(UNSHUFFLED),
    "held-out/surname-unsorted-lengths": both("no rule follows the order of the lengths"),
    "wrong-axis/firmware-log-pooling": both("batch and time have one size, and nothing shows which is which"),
    "batch-time-swap/corridor-reinforce-memory": {"lint": "only an earlier call, of one step, shows the batch"},
    "plain/corridor-q-learning": {"run": "nothing shows which axis of the replayed episodes is the batch"},
    "plain/related-series-reshape": {"run": "known gap: the reshape is NumPy's, which the tracer does not see"},
    "masks/product-title-matcher": {"run": "known gap: one input is unsorted with the other's order"},
    **{f"state-leak/{name}": both("only `verify(segments=...)` is told where a segment ends") for name in SEGMENTED},
    "row-order/beam-memory-tiled": {"run": "known gap: a reshape of the wrongly tiled rows is reported too"},
    "held-out/transliterate-step-axis": {"lint": "known gap: a loop's step is lost where it is joined with a context"},
}

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def labels_of(name):
    return tomllib.loads((CASES[name] / "case.toml").read_text(encoding="utf-8"))


def test_each_case_lies_under_what_it_tests():
    for name in (name for name, case in CASES.items() if case.parent.name != MEASURED):
        rules = labels_of(name)["rules"]
        assert name.partition("/")[0] in ("held-out", *RUN_ONLY, rules[0] if rules else "correct"), name
        assert bool(rules) == (name in FAULTY), name
    assert MISSED.keys() <= set(FAULTY)


def assert_lint_is_no_surer(ran, read):
    """Lint knows less than a run. Two remarks are about one mistake if they share their rule or their line."""
    for remark in (*read.findings, *read.advice):
        same = [each for each in (*ran.findings, *ran.advice) if each.rule == remark.rule or each.line == remark.line]
        ratings = [RATINGS.index(each.severity) for each in same]
        assert not same or RATINGS.index(remark.severity) <= max(ratings), (remark, same)


def is_diagnosed_once(findings, labels):
    if len(findings) != 1:
        return False
    (finding,) = findings
    assert "\\x00" not in repr(finding)
    lines = range(finding.line, finding.location.end_line + 1)
    return finding.rule in labels["rules"] and not set(labels["lines"]).isdisjoint(lines)


@pytest.mark.parametrize("name", sorted(CASES))
def test_correct_program_runs_undisturbed_and_passes_lint(name, capsys):
    script = CASES[name] / "ok.py"
    ran, read = run_report(script), lint_results(script)
    assert not ran.findings and not read.findings
    assert_lint_is_no_surer(ran, read)
    output = capsys.readouterr().out
    execute(script)
    assert output == capsys.readouterr().out


@pytest.mark.parametrize("name", sorted(name for name, case in CASES.items() if (case / "bug.py").exists()))
def test_mistake_is_diagnosed_once_and_rated_no_higher_by_lint(name):
    script, labels = CASES[name] / "bug.py", labels_of(name)
    reports = {"run": run_report(script, raises=labels["torch"] == "raises"), "lint": lint_results(script)}
    assert_lint_is_no_surer(reports["run"], reports["lint"])
    remarks = {front_end: report.findings for front_end, report in reports.items()}
    if name.startswith(RUN_ONLY):
        ran = reports["run"]
        remarks = {"run": ran.findings or [each for each in ran.advice if each.rule in labels["rules"]][:1]}
    for front_end, found in remarks.items() if name in FAULTY else ():
        is_missed = front_end in MISSED.get(name, ())
        assert is_diagnosed_once(found, labels) != is_missed, (front_end, found)
