"""Every sample program, run and linted: a correct one gets no finding, and a mistake gets its one finding."""

import tomllib
from pathlib import Path

import pytest
from front_ends import FRONT_ENDS, both, execute, expect_gap, linted, watched

CASES = {
    f"{path.parts[-3]}/{path.parts[-2]}": path.parent for path in Path(__file__).parent.glob("cases/*/*/case.toml")
}
MEASURED = "held-out-masks"  # its mistakes are for benchmarks/detection.py; here only its correct programs run
FAULTY = sorted(name for name, case in CASES.items() if (case / "bug.py").exists() and case.parent.name != MEASURED)

UNSHUFFLED = "the rows of an unshuffled loader could as well be steps"

# Every mistake that a front end misses, and why. A "known gap" has no good reason.
MISSED = {
    "batch-time-swap/pen-stroke-cell-loop": both(UNSHUFFLED),
    "held-out/surname-unsorted-lengths": both("no rule follows the order of the lengths"),
    "wrong-axis/firmware-log-pooling": both("batch and time have one size, and nothing shows which is which"),
    "batch-time-swap/corridor-reinforce-memory": {"lint": "only an earlier call, of one step, shows the batch"},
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
        assert name.partition("/")[0] in ("held-out", rules[0] if rules else "correct"), name
        assert bool(rules) == (name in FAULTY), name
    assert MISSED.keys() <= set(FAULTY)


@pytest.mark.parametrize("name", sorted(CASES))
def test_correct_program_runs_undisturbed(name, capsys):
    assert watched(CASES[name] / "ok.py") == []
    output = capsys.readouterr().out
    execute(CASES[name] / "ok.py")
    assert output == capsys.readouterr().out


@pytest.mark.parametrize("name", sorted(CASES))
def test_correct_program_passes_lint(name):
    assert linted(CASES[name] / "ok.py") == []


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("name", FAULTY)
def test_mistake_is_diagnosed_once(name, front_end, request):
    expect_gap(request, MISSED, name, front_end)
    labels = labels_of(name)
    findings = FRONT_ENDS[front_end](CASES[name] / "bug.py", raises=labels["torch"] == "raises")
    assert len(findings) == 1, findings
    (finding,) = findings
    assert finding.rule in labels["rules"], finding
    assert set(labels["lines"]) & set(range(finding.line, finding.location.end_line + 1)), finding
    assert "\\x00" not in repr(finding)
