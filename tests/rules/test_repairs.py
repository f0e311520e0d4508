"""The edits that findings offer, in both front ends."""

import re
from textwrap import dedent

import pytest
from front_ends import FRONT_ENDS, execute, linted

import rnnguard
from rnnguard.report.edited import edited_lines
from rnnguard.rules import catalogue

PRELUDE = """\
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset
import rnnguard; nn.GRU(1, 1)  # lint follows only files with a recurrent layer
"""
WITH_REPAIRS = [f"RG{number}" for number in (101, 102, 103, 104, 106, 201, 202, 203, 205, 206, 301, 302, 303)]

pytestmark = pytest.mark.filterwarnings("ignore:Using a target size")


@pytest.fixture(params=FRONT_ENDS)
def findings(request, tmp_path):
    def check(source):
        script = tmp_path / f"snippet{len(list(tmp_path.iterdir()))}.py"
        script.write_text(PRELUDE + source, encoding="utf-8")
        if request.param == "lint":
            return linted(script)
        try:
            with rnnguard.watch() as report:
                execute(script)
        except Exception:
            if not report.findings:
                raise
        return report.findings

    return check


def repaired(source, finding):
    lines = (PRELUDE + source).split("\n")
    for place, text in edited_lines(finding.fix).items():
        assert lines[place.line - 1] == place.source
        lines[place.line - 1] = text
    return "\n".join(lines).removeprefix(PRELUDE)


@pytest.mark.parametrize("code", WITH_REPAIRS)
def test_the_rules_own_example_is_repaired(findings, code):
    (rule,) = [each for each in catalogue() if each.code == code]
    source = re.search(r"## Wrong\n\n```python\n(.*?)```", rule.doc, re.DOTALL)[1]
    (finding,) = findings(source)
    assert finding.code == code
    assert findings(repaired(source, finding)) == []


BATCH = 'x = rnnguard.axes(torch.ones(4, 7, 3).tanh(), "batch time feature")\n'
OUT = BATCH + "out, h = nn.GRU(3, 5, batch_first=True)(x)\ny = torch.ones(4, 5)\n"
TIME_FIRST = BATCH + "out, _ = nn.GRU(3, 5)(x.transpose(0, 1))\n"

# Each program has its mistake written as «wrong→right»; with nothing after the arrow, no edit may be offered.
PROGRAMS = [
    BATCH + "nn.GRU(3, 5, 1, True, «False→True»)(x)",
    BATCH + "nn.RNN(3, 5, 1, 'relu', True, «False→True»)(x)",
    BATCH + "nn.GRU(\n    3,\n    5«→, batch_first=True»,  # (wide)\n)(x)",
    BATCH + "first = False\nnn.GRU(3, 5, batch_first=«first→»)(x)",
    BATCH + "options = {}\nnn.GRU(3, 5, «**options→»)(x)",
    BATCH + "nn.GRU(3, 5)(x, «torch.zeros(1, x.size(1), 5)→»)",
    "nn.GRU(3, 5)(torch.ones(4, 7, 3).tanh(), «torch.zeros(1, 4, 5)→»)",
    "out, _ = nn.GRU(3, 5)(torch.ones(4, 7, 3).tanh())\nnn.GRU(5, 2, batch_first=«True→»)(out)",
    BATCH + "gru = nn.GRU(3, 5)\nfor each in (x.transpose(0, 1), x):\n    «gru(each)→»",
    BATCH + "nn.GRU(3, 5)(x.«view(7, 4, 3)→transpose(0, 1).contiguous()»)",
    BATCH + "nn.GRU(3, 5)(x.«view→transpose(0, 1).contiguous().view»(\n    7, 4, 3))",
    BATCH + "nn.GRU(3, 5)(«torch.reshape(x, (7, 4, 3))→»)",
    OUT + "nn.GRU(5, 2)(out.flatten(0, 1).«view(7, 4, 5)→view(4, 7, 5).transpose(0, 1).contiguous()»)",
    OUT + "F.mse_loss(h[«:, -1, :→-1, :, :»], y)",
    OUT + "F.mse_loss(out.mean(dim=«0→1»), y)",
    OUT + "F.mse_loss(torch.max(out, «-3→1»)[0], y)",
    OUT + "F.mse_loss((out[:, :, :1].softmax(«0→1») * out).sum(1), y)",
    OUT + "F.mse_loss((out.softmax(«0→») * out).sum(1), y)",
    OUT + "axis = 0\nF.mse_loss(out.mean(«axis→»), y)",
    OUT + "F.mse_loss(«out[:, -1, :1] * 2→(out[:, -1, :1] * 2).squeeze(-1)», y[:, 0])",
    OUT + "(y[:, 0] - out[:, -1, :1]«→.squeeze(-1)»).abs().mean().backward()",
    OUT + "F.cross_entropy(out«→.movedim(-1, 1)», torch.randint(5, (4, 7)), reduction='none')",
    OUT + "F.cross_entropy(out«→.flatten(0, 1)», torch.randint(5, (28,)))",
    TIME_FIRST + "y = torch.randint(5, (4, 7)).«view→transpose(0, 1).reshape»(-1)\nF.cross_entropy(out.view(-1, 5), y)",
    BATCH + "gru = nn.GRU(3, 5, 2, batch_first=True)\nh = torch.zeros(«1→gru.num_layers», 4, 5).cpu()\ngru(x, h)",
    BATCH + "h = torch.zeros(«1→», 4, 5)\ngru = nn.GRU(3, 5, 2, batch_first=True)\ngru(x, h)",
    BATCH + "gru = nn.GRU(3, 5, batch_first=True)\ngru(x, torch.zeros(«2→», 4, 5))",
    BATCH + "h = torch.zeros(«4, 1→1, 4», 5)\nnn.LSTM(3, 5, batch_first=True)(x, (h, torch.zeros_like(h)))",
    OUT + "nn.GRU(3, 5, batch_first=True)(x, out[:, -1].unsqueeze(«1→0»))",
    "nn.GRU(16, 32)(«nn.Conv1d(4, 16, 3)(torch.ones(5, 4, 50))→»)",
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: re.search("«(.*)»", program)[1])
def test_the_edit_is_the_one_meant_or_is_not_offered(findings, program):
    wrong, right = (re.sub("«(.*)→(.*)»", side, dedent(program)) for side in (r"\1", r"\2"))
    (finding,) = findings(wrong)
    if "→»" in program:
        assert finding.fix is None
    else:
        assert repaired(wrong, finding) == right
        assert findings(right) == []
