"""The rules' own examples, and our own source."""

import re
from pathlib import Path

import pytest

from rnnguard import rules
from rnnguard.rules.registry import RULES


@pytest.mark.parametrize("rule", rules.catalogue(), ids=lambda rule: rule.code)
def test_the_examples_in_a_rules_manual(linter, rule):
    linter.settings = linter.settings.selecting(rules.catalogue(), extend_select=rule.code)
    wrong, right = (re.search(rf"## {title}\n+```python\n(.*?)```", rule.doc, re.S)[1] for title in ("Wrong", "Right"))
    found = [finding.code for finding in linter.findings(linter.prelude + wrong)]
    assert found == [rule.code] * (not RULES[rule.code].needs_a_run)
    assert linter.findings(linter.prelude + right) == []


def test_our_own_source_is_clean(linter):
    root = Path(__file__).parents[2]
    sources = [file for folder in ("rnnguard", "models") for file in (root / folder).rglob("*.py")]
    assert linter.findings({str(file.relative_to(root)): file.read_bytes() for file in sources}) == []
    assert not linter.errors


def test_the_linters_folders_import_one_way():
    folders = ["project", "core", "tensors", "libraries", "interpreter"]
    for at, folder in enumerate(folders):
        files = (Path(__file__).parents[2] / "rnnguard" / "lint" / folder).glob("*.py")
        used = {name for file in files for name in re.findall(r"rnnguard\.lint(?:\.| import )(\w+)", file.read_text())}
        assert used and used <= set(folders[: at + 1]), folder
