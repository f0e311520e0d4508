import json
import os
from types import SimpleNamespace

import pytest

from rnnguard.report.collector import Collector
from rnnguard.report.coverage import CheckedLayer, Coverage, Skipped
from rnnguard.report.errors import UsageError
from rnnguard.report.file import ReportFile
from rnnguard.report.formats import FORMATS, render, render_finding
from rnnguard.report.results import Results
from rnnguard.report.serialising import from_dict
from rnnguard.report.terminal import wants_colour
from rnnguard.report.text import render_text

CHECKED = Coverage((CheckedLayer("model.py", 1, "GRU", True),))


def report(remarks, format, catalogue, coverage=CHECKED, **options):
    return render(Collector(remarks).results(coverage), format, catalogue, **options)


def test_text_and_concise(make_finding, catalogue):
    findings = [make_finding(), make_finding(path="a.ipynb", cell=2, severity="warning")]
    summary = "rnnguard: 2 findings\n  sizes and layout checked: GRU at model.py:1\n"
    assert report(findings, "text", catalogue) == "".join(f"{render_text(each)}\n\n" for each in findings) + summary
    assert report(findings, "concise", catalogue) == (
        f"model.py:1:15: error[RG101] swapped\na.ipynb:cell 2:1:15: warning[RG101] swapped\n{summary}"
    )


def test_json_has_the_documented_keys_and_reads_back(make_finding, catalogue):
    finding = make_finding("名 = «x»", label="l", notes=("n",), help="h", torch_raises=True)
    document = json.loads(report([finding], "json", catalogue))
    assert document == {
        "version": 1,
        "headline": "1 finding",
        "advice": [],
        "coverage": {
            "layers": [{"name": "GRU", "path": "model.py", "line": 1, "layout_known": True, "cell": None}],
            "skipped": [],
            "checks": [],
            "steps": {"total": 0, "traced": 0},
        },
        "findings": [
            {
                "code": "RG101",
                "rule": "batch-time-swap",
                "severity": "error",
                "message": "swapped",
                "path": "model.py",
                "cell": None,
                "line": 1,
                "column": 5,
                "end_line": 1,
                "end_column": 6,
                "source": "名 = x",
                "label": "l",
                "notes": ["n"],
                "help": "h",
                "torch_raises": True,
                "related": [],
                "fix": None,
            }
        ],
    }
    assert from_dict(document["findings"][0]) == finding


def test_github_escapes_message_and_properties(make_finding, catalogue):
    finding = make_finding(path="a,b:c%.py", message="100%\r\n::error::x", help="h")
    assert render_finding(finding, "github") == (
        "::error file=a%2Cb%3Ac%25.py,line=1,endLine=1,col=15,endColumn=16,title=RG101 batch-time-swap"
        "::100%25%0D%0A::error::x%0Ahelp: h\n"
    )


def test_github_gives_no_columns_for_several_lines_or_a_cell(make_finding, catalogue):
    findings = [make_finding("«f(\n)»", severity="warning"), make_finding(path="a.ipynb", cell=2, line=7)]
    assert report(findings, "github", catalogue).splitlines()[:2] == [
        "::warning file=model.py,line=1,endLine=2,title=RG101 batch-time-swap::swapped",
        "::error file=a.ipynb,line=1,title=RG101 batch-time-swap::swapped%0Ain cell 2, line 7",
    ]


def test_sarif(make_finding, catalogue, tmp_path):
    findings = [
        make_finding(path=tmp_path / "my 模型.py", code="RG201", message="`{a}` and `f[0](x)`"),
        make_finding(path=tmp_path.parent / "a.ipynb", cell=2, line=7),
    ]
    log = json.loads(report(findings, "sarif", catalogue, root=tmp_path))
    assert log["version"] == "2.1.0"
    assert log["$schema"].endswith("sarif-schema-2.1.0.json")
    (run,) = log["runs"]
    assert run["columnKind"] == "unicodeCodePoints"
    assert run["tool"]["driver"]["name"] == "rnnguard"
    described = run["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in described] == [rule.code for rule in catalogue]
    assert all(rule[key]["text"] for rule in described for key in ("shortDescription", "fullDescription", "help"))
    assert described[0]["help"]["text"] == "Uses `{{x}}`."
    in_file, in_notebook = run["results"]
    assert in_file == {
        "ruleId": "RG201",
        "ruleIndex": 2,
        "level": "error",
        "message": {"text": "`{{a}}` and `f[0] (x)`"},
        "locations": [
            {
                "physicalLocation": {
                    "artifactLocation": {"uri": "my%20%E6%A8%A1%E5%9E%8B.py"},
                    "region": {"startLine": 1, "startColumn": 15, "endLine": 1, "endColumn": 16},
                }
            }
        ],
    }
    place = in_notebook["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"].startswith("file:///")
    assert place["region"]["startLine"] == 1
    assert "cell 2, line 7" in in_notebook["message"]["text"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("coverage", "gap"),
    [
        (Coverage(), "no layer was checked"),
        (CHECKED | Coverage((CheckedLayer("a.py", 2, "GRU", False),)), "the layout is unknown at 1 of 2 layer calls"),
        (CHECKED | Coverage((), (Skipped("a\n::error::b.py", "too large"),)), "1 part went unchecked"),
    ],
)
def test_every_format_says_what_went_unchecked(catalogue, format, coverage, gap):
    text = report([], format, catalogue, coverage)
    assert f"no findings, but {gap}" in text and "\n::error" not in text
    assert Results(coverage=coverage).fails(strict=True) and not Results(coverage=coverage).fails(strict=False)
    assert ", but" not in report([], format, catalogue)


def test_advice_is_kept_apart_and_fails_nothing(make_finding, catalogue):
    advice = [make_finding(severity="advice")]
    assert not Collector(advice).results(CHECKED).fails(strict=True)
    assert report(advice, "text", catalogue).startswith(
        "rnnguard: no findings and 1 piece of advice\n  model.py:1:15: advice[RG101] swapped\n"
    )
    assert report(advice, "github", catalogue).startswith("::notice file=model.py,")
    assert json.loads(report(advice, "sarif", catalogue))["runs"][0]["results"][0]["level"] == "note"
    document = json.loads(report(advice, "json", catalogue))
    assert (document["findings"], [from_dict(each) for each in document["advice"]]) == ([], advice)


def test_unknown_format(make_finding, catalogue):
    with pytest.raises(UsageError, match="unknown output format 'xml'"):
        report([make_finding()], "xml", catalogue)


def test_report_file_makes_its_folder_and_writes_through_a_link(tmp_path):
    link = tmp_path / "link.json"
    link.symlink_to(tmp_path / "new" / "report.json")
    ReportFile(link).write("rnnguard: no findings\n")
    ReportFile(link).write("新")
    assert link.is_symlink()
    assert [file.read_text("utf-8") for file in (tmp_path / "new").iterdir()] == ["新"]


def test_report_file_does_not_replace_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        ReportFile(pipe).write("report")
        assert reader.read() == "report"
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("name", "problem"), [("train.py", "source code"), (".", "directory"), ("train.py/report.json", "cannot write")]
)
def test_report_file_refuses(tmp_path, name, problem):
    (tmp_path / "train.py").write_text("kept")
    with pytest.raises(UsageError, match=problem):
        ReportFile(tmp_path / name).write("report")
    assert (tmp_path / "train.py").read_text() == "kept"


@pytest.mark.parametrize("format", FORMATS)
def test_report_file_replaces_a_report_in_any_format(tmp_path, make_finding, catalogue, format):
    long = make_finding("«f(" + "\n1," * 9 + ")»", line=995, notes=("two\nlines",), help="h")
    path = tmp_path / "report"
    for remarks in ([], [long, make_finding(path="a.ipynb", cell=2)], [make_finding(severity="advice")], []):
        text = report(remarks, format, catalogue)
        ReportFile(path).write(text)
        assert path.read_text("utf-8") == text


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"version": 1, "findings": []}',
        '{"version": 1, "findings": [{"code": "RG101", "rule": "batch-time-swap"}]}',
        "model.py:1:15: error[RG101] swapped\r\n",
        "error[RG101]: swapped\n --> model.py:1:15\n  |\n1 | lstm(x)\n\n",
        "    2  RG101  batch-time-swap\n",
        '[{"code": "RG101", "rule": "batch-time-swap", "count": 2}]',
        "[]",
    ],
)
def test_report_file_replaces_statistics_and_reports_without_a_summary(tmp_path, content):
    (tmp_path / "report").write_text(content)
    ReportFile(tmp_path / "report").write("new")
    assert (tmp_path / "report").read_text() == "new"


@pytest.mark.parametrize(
    "content",
    [
        b"epoch,loss\n",
        b"\n",
        b"PK\x03\x04\xff\x00",
        b"[1, 2]",
        b'[{"code": "print(1)", "rule": "x"}]',
        b'{"version": 1, "findings": ["a fracture"]}',
        b'{"version": 1, "findings": [], "patient": 7}',
        b'{"version": 1}\n{"version": 2}',
        b'{"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "ruff"}}}]}',
        b"model.py:1:15: error[RG101] swapped\nepoch 1: loss 0.3\n",
        b"rnnguard: ask the tutor about it\n",
    ],
)
def test_report_file_replaces_nothing_else(tmp_path, content):
    path = tmp_path / "data"
    chosen_earlier = ReportFile(path)
    path.write_bytes(content)
    for attempt in (lambda: ReportFile(path), lambda: chosen_earlier.write("report")):
        with pytest.raises(UsageError, match="not a report of rnnguard's"):
            attempt()
    assert path.read_bytes() == content


@pytest.mark.parametrize("reads_escape_codes", [True, False])
def test_colour_on_a_windows_console(monkeypatch, reads_escape_codes):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("TERM", raising=False)
    monkeypatch.setattr("rich.console.detect_legacy_windows", lambda: not reads_escape_codes)
    monkeypatch.setattr("rnnguard.report.terminal.sys", SimpleNamespace(platform="win32"))
    assert wants_colour(SimpleNamespace(isatty=lambda: True)) is reads_escape_codes
