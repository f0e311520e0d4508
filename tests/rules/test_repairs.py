"""The edits that findings offer, in both front ends."""

import re
from pathlib import Path
from textwrap import dedent, indent

import pytest
import torch
from front_ends import FRONT_ENDS, execute, linted
from torch import nn

import rnnguard
from rnnguard import rules
from rnnguard.report.edited import edited_lines

PRELUDE = """\
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset
import rnnguard; nn.GRU(1, 1)  # lint follows only files with a recurrent layer
"""
WITH_REPAIRS = [
    path.name[:5].upper()
    for path in sorted(Path(rules.__file__).parent.glob("rg*.py"))
    if re.search(r"\bfix=", path.read_text(encoding="utf-8"))
]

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
    (rule,) = [each for each in rules.catalogue() if each.code == code]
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


def model(body, layer="self.gru = nn.GRU(3, 5«→, batch_first=True»)", use="Net()(x)"):
    """A class with `layer` in its `__init__`, and `body` as the rest of it."""
    head = f"class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n        {layer}\n"
    return BATCH + head + indent(dedent(body), "    ") + "\n" + use


KEPT = "self.gru = nn.GRU(3, 5)"
LAST_STEP = "def forward(self, x):\n    return self.gru(x)[0][:, -1]\n"
TRANSPOSING = "def encode(self, x):\n    return self.gru(x.transpose(0, 1))[1]\n"
T = "«→.transpose(0, 1)»"

# The layer has other calls, most of which do not run.
PROGRAMS += [
    model(LAST_STEP + "def encode(self, y):\n    _, h = self.gru(y.tanh())\n    return h[-1]"),
    model(LAST_STEP + "def encode(self, x, n):\n    x = pack_padded_sequence(x.transpose(0, 1), n)\n    self.gru(x)"),
    model(
        LAST_STEP,
        use="class Other(nn.Module):\n    def f(self):\n        self.gru = g()\n        self.gru(x.T)\nNet()(x)",
    ),
    model(LAST_STEP + "def step(self, x):\n    return «self.gru(x.unsqueeze(0))→»", KEPT),
    model(LAST_STEP + "def step(self, x):\n    return «self.gru.forward(x[None])→»", KEPT),
    model(LAST_STEP + "def last(self, x):\n    out, _ = self.gru(x)\n    return «out[-1]→»", KEPT),
    model(TRANSPOSING + f"def forward(self, x):\n    return self.gru(x{T})[0]{T}[:, -1]", KEPT),
    model(TRANSPOSING + f"def forward(self, x):\n    out, h = self.gru(x{T})\n    return out{T}.mean(1), h", KEPT),
    model(TRANSPOSING + f"def forward(self, x):\n    out, _ = self.gru(x{T})\n    return out[-1]", KEPT),
    model(TRANSPOSING + "def forward(self, x):\n    return «self.gru(x)[0].tanh()→»", KEPT),
    model(TRANSPOSING + "def forward(self, x):\n    return «self.gru(x)→»", KEPT),
    model(
        f"""
        def forward(self, x, way="last"):
            if way == "state":
                x = x.permute(1, 0, 2)
                return self.gru(x)[1][0][-1]
            _, (h, c) = self.gru(x{T})
            return h[-1]
        """,
        "self.gru = nn.LSTM(3, 5)",
    ),
    model("def forward(self, x, turn=False):\n    if turn:\n        x = x.transpose(0, 1)\n    «self.gru(x)→»", KEPT),
    BATCH + f"def make():\n    return nn.RNN(3, 5)\na, b = make(), make()\nf = lambda: b(x.transpose(0, 1))\na(x{T})",
    BATCH + "def make():\n    return nn.RNN(3, 5«→, batch_first=True»)\na, b = make(), make()\nf = lambda: b(x)\na(x)",
    BATCH + f"gru = nn.GRU(3, 5)\nturned = x.transpose(0, 1)\nalias = gru\nalias(turned)\ngru(x{T})",
    BATCH + "gru = nn.GRU(3, 5)\ngru(torch.ones(9, 2, 3))\n«gru(x)→»",
    BATCH + "gru = nn.GRU(3, 5«→, batch_first=True»)\ngru(torch.ones(2, 7, 3))\ngru(x)",
    "def pack(x):\n    pack_padded_sequence(x, [4], batch_first=True)\npack(torch.ones(4, 3).unsqueeze(«1→0»))",
    BATCH + "turn = False\ny = x.transpose(0, 1) if turn else x\n«pack_padded_sequence(y, [7, 7, 6, 5])→»",
]
# With the other layout, the layer would step through the features.
PROGRAMS += [
    BATCH + "«nn.LSTM(5, 8)(nn.Conv1d(3, 6, 3)(x.transpose(1, 2)))[0].flatten(1)→»",
    'x = rnnguard.axes(torch.ones(4, 3, 7).tanh(), "batch feature time")\n«nn.GRU(7, 5)(x)→»',
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: re.search("«(.*?)»", program)[1])
def test_the_edit_is_the_one_meant_or_is_not_offered(findings, program):
    wrong, right = (re.sub("«(.*?)→(.*?)»", side, dedent(program)) for side in (r"\1", r"\2"))
    (finding,) = findings(wrong)
    if "→»" in program:
        assert finding.fix is None
    else:
        assert repaired(wrong, finding) == right
        assert findings(right) == []


def test_a_layer_along_a_convolutions_channels_gets_advice():
    conv = nn.Conv1d(3, 7, 5)
    with rnnguard.watch() as report:
        x = conv(torch.ones(4, 3, 16))
        nn.LSTM(7, 8, batch_first=True)(x.transpose(1, 2))
        assert not report.advice
        nn.LSTM(12, 8, batch_first=True)(x)
    assert [each.code for each in report.advice] == ["RG104"]


TRAINED = """
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 6, batch_first={first}), nn.Linear(6, 2)
def predict(ids, n):
    x = embed(ids)
    return head({state})
data = TensorDataset(torch.randint(20, (12, 9)), torch.randint(1, 10, (12,)), torch.randint(2, (12,)))
for ids, n, y in DataLoader(data, batch_size=6, shuffle=True):
    F.cross_entropy(predict(ids if {first} else ids.T, n), y).backward()
seq_len = 4
"""
PACKED = "gru(pack_padded_sequence(x, n, batch_first={first}, enforce_sorted=False))[1][-1]"
STATES = {"packed": PACKED, "padded": "gru(x)[1][-1]"}


def trained(state, first):
    return TRAINED.format(first=first, state=STATES[state].format(first=first))


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("state", STATES)
def test_after_training_an_axis_on_the_wrong_side_is_blamed(findings, state, first):
    line = "predict(torch.randint(20, (seq_len,)).unsqueeze({}), torch.LongTensor([4]))"
    if state == "padded":
        line = line.replace("torch.randint(20, (seq_len,))", 'rnnguard.axes(torch.randint(20, (4,)), "time")')
    wrong, right = (trained(state, first) + line.format(int(side)) for side in (first, not first))
    (finding,) = findings(wrong)
    assert finding.location.source == line.format(int(first))
    assert repaired(wrong, finding) == right and not finding.fix_needs_training
    assert findings(right) == []


@pytest.mark.parametrize("state", STATES)
def test_after_training_transposed_data_does_not_change_the_model(findings, state):
    (finding,) = findings(trained(state, True) + "predict(ids.T, n)")
    assert finding.fix is None and "leave `batch_first` as it is" in finding.help


def test_after_training_a_wrong_width_does_not_change_the_model(findings):
    (finding,) = findings(trained("padded", True) + "gru(torch.ones(1, 4, 5))")
    assert finding.code == "RG104" and "input_size" not in finding.help


def test_attention_keeps_a_layout_that_was_shown(findings):
    layer = "layer = nn.TransformerEncoderLayer(3, 1, 4, batch_first=True)\n"
    (finding,) = findings(BATCH + layer + "layer(x)\nlayer(x.transpose(0, 1))")
    assert "leave `batch_first` as it is" in finding.help


SHUFFLED = """
gru, head, h = nn.GRU(3, 5, batch_first={first}), nn.Linear(5, 4), None
for x, y in DataLoader(TensorDataset(torch.randn(12, 7, 3), torch.randint(4, (12,))), batch_size=6, shuffle=True):
    {body}
"""


@pytest.mark.parametrize(
    ("first", "body", "codes"),
    [
        (False, "F.cross_entropy(head(gru(x)[0][:, -1]).softmax(1), y).backward()", "RG101 RG304"),
        (True, "F.nll_loss(head(gru(x)[0][:, -1]), y[:, None]).backward()", "RG303 RG304"),
        (True, "F.cross_entropy(head(gru(x)[1][:, -1]).softmax(1), y).backward()", "RG103 RG304"),
        (False, "gru(x, torch.zeros(1, 7, 9))", "RG101 RG205"),
        (False, "gru(x, torch.zeros(2, 7, 5))", "RG101 RG202"),
        (False, "gru(x.long())", "RG101 RG206"),
        (True, "gru(x.long(), torch.zeros(1, 6, 9))", "RG205 RG206"),
        (True, "o, h = gru(x, h); h = h.detach()\nF.mse_loss(o[:, -1], y[:, None].float())", "RG208 RG303"),
        (True, "gru(x, torch.zeros(6, 1, 5))", "RG201"),
        (True, "gru(x[:, :, 0].long())", "RG104"),
    ],
)
def test_only_a_cause_hides_a_finding(findings, first, body, codes):
    found = findings(SHUFFLED.format(first=first, body=body))
    assert sorted(each.code for each in found) == codes.split()
