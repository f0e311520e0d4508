"""Each rule's docstring is its manual, and its examples do what it says."""

import os
import re
from pathlib import Path

import pytest
from programs import findings_of

from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.settings import load_settings
from rnnguard.report.text import render_text
from rnnguard.rules import catalogue
from rnnguard.rules.registry import RULES

each_rule = pytest.mark.parametrize("rule", catalogue(), ids=lambda rule: rule.code)


def example(rule, heading):
    return re.search(rf"## {heading}\n\n```python\n(.*?)```", rule.doc, re.DOTALL)[1]


def findings_in(rule, heading):
    source, selected = example(rule, heading), ["RG", rule.code]
    if not RULES[rule.code].needs_lint:
        return findings_of(source, select=selected)
    path, settings = Path("example.py").absolute(), load_settings(catalogue(), Path(), select=selected)
    content = f"import torch; from torch import nn\n{source}".encode()
    return list(lint([path], lambda _: settings, Gaps(), read=lambda _: content).findings)


@each_rule
def test_sections(rule):
    assert re.findall(r"^## (.*)", rule.doc, re.MULTILINE) == ["Why it hurts", "Wrong", "Right", "Limits"]


@each_rule
def test_wrong_example_gets_this_finding_alone(rule):
    (finding,) = findings_in(rule, "Wrong")
    assert finding.code == rule.code
    assert finding.help
    assert finding.message[0].islower() or finding.message[0] == "`"


@each_rule
def test_right_example_is_clean(rule):
    assert findings_in(rule, "Right") == []


@each_rule
def test_full_text(rule):
    finding = findings_in(rule, "Wrong")[0]
    text = re.sub(r"<snippet \d+>", "example.py", render_text(finding).rstrip()) + "\n"
    snapshot = Path(__file__).with_name("findings") / f"{rule.code}.txt"
    if os.environ.get("EXPECTTEST_ACCEPT"):
        snapshot.write_text(text, encoding="utf-8")
    recorded = snapshot.read_text(encoding="utf-8") if snapshot.exists() else ""
    assert text == recorded, f"set EXPECTTEST_ACCEPT=1 to write {snapshot.name}, and read the difference"
