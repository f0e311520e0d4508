"""The manual's code runs, its links lead somewhere, and its generated parts are current."""

import re
import runpy
import subprocess
import sys
from copy import copy
from pathlib import Path

import pytest

from rnnguard.algebra.ops import OPERATIONS
from rnnguard.rules import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text(path):
    return path.read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


# The examples of the rules are run in tests/rules.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.stem != "rules"], ids=lambda page: page.name
)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rnnguard.algebra.ops.registry.OPERATIONS", dict(OPERATIONS))
    for table in ("RULES", "CHECKS"):  # a sample rule must not outlive its page
        monkeypatch.setattr(registry, table, {key: copy(each) for key, each in getattr(registry, table).items()})
    if page.stem == "pytest":
        for number, block in enumerate(blocks(page)):
            (tmp_path / f"test_{number}.py").write_text(block, encoding="utf-8")
        done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
    else:
        (tmp_path / "page.py").write_text("\n".join(blocks(page)), encoding="utf-8")
        runpy.run_path("page.py", run_name="__main__")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_files_and_classes_that_contributors_are_shown_exist():
    page = text(ROOT / "docs" / "extending.md")
    paths = set(re.findall(r"`(\w+/[\w/]+(?:\.py)?)`", page))
    assert len(paths) > 30
    assert [each for each in paths if not ((ROOT / each).exists() or (ROOT / "rnnguard" / each).exists())] == []
    source = "".join(map(text, ROOT.glob("rnnguard/**/*.py")))
    words = re.findall(r"`([A-Z][a-z]\w+)`", page.partition("## Words")[2])
    assert [each for each in words if not re.search(rf"^(class {each}\b|{each}\b.* = )", source, re.MULTILINE)] == []


def test_generated_parts_are_current():
    build = runpy.run_path(str(ROOT / "scripts" / "build_docs.py"))

    def words(drawing):
        return "".join(re.findall(r"<text[^>]*>([^<]*)", drawing))

    assert build["rules_page"]() == text(ROOT / "docs" / "rules.md"), "run scripts/build_docs.py"
    assert words(build["picture"]()) == words(text(ROOT / "docs" / "finding.svg")), "run scripts/build_docs.py"


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in text(ROOT / "README.md").splitlines() if ".venv/bin/pytest" in line]
    assert command in text(ROOT / ".ci" / "run")


def test_the_quick_start_learns_once_it_is_fixed(tmp_path):
    script = ROOT / "examples" / "quickstart.py"
    (tmp_path / "fixed.py").write_text(text(script).replace("nn.LSTM(16, 32)", "nn.LSTM(16, 32, batch_first=True)"))
    assert runpy.run_path(str(script))["loss"] > 0.6
    assert runpy.run_path(str(tmp_path / "fixed.py"))["loss"] < 0.1


def test_the_comparison_on_the_figures_page_is_current():
    for mistake, row in runpy.run_path(str(ROOT / "benchmarks" / "comparison.py"))["measure"]().items():
        assert f"| {mistake} | {' | '.join(row)} |" in text(ROOT / "docs" / "figures.md")
