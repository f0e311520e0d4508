"""The rules' own examples, and our own source."""

import re
from pathlib import Path

import pytest

from rnnguard import rules


@pytest.mark.parametrize("rule", rules.catalogue(), ids=lambda rule: rule.code)
def test_the_examples_in_a_rules_manual(linter, rule):
    linter.settings = linter.settings.selecting(rules.catalogue(), extend_select=rule.code)
    wrong, right = (re.search(rf"## {title}\n+```python\n(.*?)```", rule.doc, re.S)[1] for title in ("Wrong", "Right"))
    assert [finding.code for finding in linter.findings(linter.prelude + wrong)] == [rule.code]
    assert linter.findings(linter.prelude + right) == []


def test_our_own_source_is_clean(linter):
    root = Path(__file__).parents[2]
    sources = [file for folder in ("rnnguard", "models") for file in (root / folder).rglob("*.py")]
    assert linter.findings({str(file.relative_to(root)): file.read_bytes() for file in sources}) == []
    assert not linter.errors
