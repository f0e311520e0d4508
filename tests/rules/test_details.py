"""What a finding carries besides its place: help, related places and edits."""

from textwrap import dedent

import pytest
from front_ends import FRONT_ENDS

from rnnguard import rules
from rnnguard.algebra.axes_log import AxesLog
from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.settings import load_settings
from rnnguard.runtime.session import session

PRELUDE = """\
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
"""

each_front_end = pytest.mark.parametrize("front_end", FRONT_ENDS)


@pytest.fixture
def findings(front_end, tmp_path):
    def check(source, raises=False, name="snippet.py"):
        (tmp_path / name).write_text(source, encoding="utf-8")
        return FRONT_ENDS[front_end](tmp_path / name, raises)

    return check


@each_front_end
@pytest.mark.parametrize("batch_first", [False, True])
def test_where_swap_and_state_are_both_possible_the_swap_comes_first(findings, batch_first):
    state = f"torch.zeros(1, {7 if batch_first else 4}, 5)"
    (finding,) = findings(f"{PRELUDE}nn.GRU(3, 5, batch_first={batch_first})(torch.ones(4, 7, 3), {state})", True)
    assert 0 < finding.help.index("batch_first") < finding.help.index("size the state")


@each_front_end
def test_a_swap_points_at_the_layer_and_at_the_evidence(findings):
    (finding,) = findings(f"{PRELUDE}gru, batch = nn.GRU(3, 5), 4\nx = torch.ones(batch, 7, 3)\ngru(x)")
    assert [(each.location.line, each.message) for each in finding.related] == [
        (4, "the layer is built here"),
        (5, "this shows the batch"),
    ]


def edited(source, edit):
    lines, span = source.split("\n"), edit.location
    before, after = lines[span.line - 1][: span.column - 1], lines[span.end_line - 1][span.end_column - 1 :]
    return "\n".join([*lines[: span.line - 1], before + edit.text + after, *lines[span.end_line :]])


@each_front_end
@pytest.mark.parametrize(
    ("arguments", "repaired"),
    [
        ("行, [3, 2]", "行, [3, 2], batch_first=True"),
        ("行, [3, 2], False", "行, [3, 2], True"),
        ("行, batch_first=False, lengths=[3, 2]", "行, batch_first=True, lengths=[3, 2]"),
        ("\n    行,\n    lengths=[3, 2],\n", "\n    行,\n    lengths=[3, 2], batch_first=True,\n"),
        ("行, ([3, 2])", None),
        ("行, [3, 2], batch_first=flag", None),
    ],
)
def test_an_edit_repairs_the_call_or_is_not_offered(findings, arguments, repaired):
    source = PRELUDE + dedent("""
        行, flag = pad_sequence([torch.ones(3, 4), torch.ones(2, 4)], batch_first=True), False
        pack_padded_sequence({})
    """)
    (finding,) = findings(source.format(arguments), raises=True)
    assert (finding.fix and edited(source.format(arguments), *finding.fix)) == (repaired and source.format(repaired))
    assert not repaired or findings(source.format(repaired), name="repaired.py") == []


def test_both_front_ends_record_the_axes_of_each_expression(tmp_path, monkeypatch):
    script = tmp_path / "snippet.py"
    script.write_text(f"{PRELUDE}batch, steps = 4, 7\nx = torch.ones(batch, steps, 3)\nnn.GRU(3, 5)(x.transpose(0, 1))")
    settings, at_run_time, in_lint = load_settings(rules.catalogue(), tmp_path), AxesLog(), AxesLog()
    monkeypatch.setattr(session, "axes_log", at_run_time)
    FRONT_ENDS["run"](script)
    lint([script], lambda _: settings, Gaps(), axes_log=in_lint)
    expected = {
        (5, 5): ["(batch=4, time=7, 3)"],
        (6, 14): ["(time=7, batch=4, 3)"],
        (6, 1): ["(time=7, batch=4, feature=5)", "(layers=1, batch=4, feature=5)"],
    }
    for log in (at_run_time, in_lint):
        recorded = {(place.line, place.column): axes for place, axes in log.entries().items()}
        assert {place: recorded[place] for place in expected} == expected
