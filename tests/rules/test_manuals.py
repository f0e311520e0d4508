"""Each rule's docstring is its manual, and its examples do what it says."""

import os
import re
from pathlib import Path

import pytest
from programs import findings_of

from rnnguard.report.text import render_text
from rnnguard.rules import catalogue

each_rule = pytest.mark.parametrize("rule", catalogue(), ids=lambda rule: rule.code)


def example(rule, heading):
    return re.search(rf"## {heading}\n\n```python\n(.*?)```", rule.doc, re.DOTALL)[1]


@each_rule
def test_sections(rule):
    assert re.findall(r"^## (.*)", rule.doc, re.MULTILINE) == ["Why it hurts", "Wrong", "Right", "Limits"]


@each_rule
def test_wrong_example_gets_this_finding_alone(rule):
    (finding,) = findings_of(example(rule, "Wrong"), select=["RG", rule.code])
    assert finding.code == rule.code
    assert finding.help
    assert finding.message[0].islower() or finding.message[0] == "`"


@each_rule
def test_right_example_is_clean(rule):
    assert findings_of(example(rule, "Right"), select=["RG", rule.code]) == []


@each_rule
def test_full_text(rule):
    finding = findings_of(example(rule, "Wrong"), select=["RG", rule.code])[0]
    text = re.sub(r"<snippet \d+>", "example.py", render_text(finding).rstrip()) + "\n"
    snapshot = Path(__file__).with_name("findings") / f"{rule.code}.txt"
    if os.environ.get("EXPECTTEST_ACCEPT"):
        snapshot.write_text(text, encoding="utf-8")
    recorded = snapshot.read_text(encoding="utf-8") if snapshot.exists() else ""
    assert text == recorded, f"set EXPECTTEST_ACCEPT=1 to write {snapshot.name}, and read the difference"
