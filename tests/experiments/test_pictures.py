"""The picture of a broken check."""

import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from programs import findings_of

from rnnguard import ipython_extension
from rnnguard.report.text import render_text

UNMASKED = """
embed, layer, head = nn.Embedding(20, 8), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(8, 20)
text = torch.randint(20, (5, {steps} + 1))
F.cross_entropy(head(layer(embed(text[:, :-1]))).mT, text[:, 1:]).backward()
"""


def test_a_missing_causal_mask_fills_the_upper_triangle():
    (finding,) = findings_of(UNMASKED.format(steps=6))
    picture = finding.picture
    assert list(picture.found) == ["#" * (row + 1) + "X" * (5 - row) for row in picture.rows]
    assert list(picture.expected) == [row.replace("X", ".") for row in picture.found]
    assert "2 # # # X X X     # # # . . ." in render_text(finding)


def test_a_convolution_that_looks_one_step_ahead():
    (finding,) = findings_of(
        UNMASKED.format(steps=6).replace(
            "layer(embed(text[:, :-1]))", "nn.Conv1d(8, 8, 3, padding=1)(embed(text[:, :-1]).mT).mT"
        )
    )
    assert finding.picture.found[finding.picture.rows.index(2)] == ".##X.."


def test_a_long_sequence_is_drawn_in_part():
    (finding,) = findings_of(UNMASKED.format(steps=90))
    assert len(finding.picture.columns) == 12


@pytest.mark.parametrize("has_kernel", [False, True])
def test_a_notebook_gets_an_image_and_a_terminal_text(monkeypatch, capsys, has_kernel):
    (finding,), shown = findings_of(UNMASKED.format(steps=6)), []
    shell = SimpleNamespace(kernel=has_kernel or None, display_pub=SimpleNamespace(publish=shown.append))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    ipython_extension._show(finding)
    assert (len(shown), "# # X" in capsys.readouterr().err) == (has_kernel, not has_kernel)
    assert all(ElementTree.fromstring(each["image/svg+xml"]).tag.endswith("svg") for each in shown)
