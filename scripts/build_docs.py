"""Writes the generated parts of the manual: the rules page, and the README's picture of a finding.

python scripts/build_docs.py
"""

import contextlib
import io
import re
import runpy
from pathlib import Path

from rich.console import Console
from rich.text import Text

import rnnguard
from rnnguard.report.formats import render_finding
from rnnguard.rules import catalogue

ROOT = Path(__file__).resolve().parents[1]

INTRODUCTION = """\
# Rules

<!-- Generated from the rules' docstrings by scripts/build_docs.py. -->

`rnnguard rule CODE` prints the same text. A finding is an **error** when the mistake is proved, and a **warning** when
it is inferred from names, values or usage. **Advice** is a remark about something that working programs often tolerate.
The examples assume the usual imports.
"""


def rules_page() -> str:
    table = ["| code | name | mistake |", "|---|---|---|"]
    sections = []
    for rule in catalogue():
        table.append(f"| [{rule.code}](#{rule.code.lower()}-{rule.name}) | `{rule.name}` | {rule.summary} |")
        sections.append(f"## {rule.code} {rule.name}\n\n" + re.sub("^## ", "### ", rule.doc, flags=re.MULTILINE))
    return "\n\n".join([INTRODUCTION.rstrip(), "\n".join(table), *sections]) + "\n"


def picture() -> str:
    with rnnguard.watch() as report, contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    console = Console(record=True, width=132, file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi(render_finding(report.findings[0], "text", colour=True, root=ROOT).rstrip()))
    drawing = console.export_svg(title="rnnguard run examples/quickstart.py", unique_id="finding")
    return re.sub(r"\s*@font-face \{.*?\}", "", drawing, flags=re.DOTALL)  # a viewer's own monospace font will do


if __name__ == "__main__":
    (ROOT / "docs" / "rules.md").write_text(rules_page(), encoding="utf-8")
    (ROOT / "docs" / "finding.svg").write_text(picture(), encoding="utf-8")
