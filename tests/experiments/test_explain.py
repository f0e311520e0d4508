import warnings

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

import rnnguard
from rnnguard import explain
from rnnguard.experiments.explain.layers import MOST_ROWS


class Tagger(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.table = nn.Embedding(100, 8)
        self.lstm = nn.LSTM(8, 16, num_layers=2, batch_first=batch_first)
        self.head = nn.Linear(16, 3)

    def forward(self, tokens, state=None):
        out, _ = self.lstm(self.table(tokens), hx=state)
        return self.head(out)


TOKENS = torch.arange(20).view(4, 5)
TABLE = """\
layer                tensor    axes                                  parameters
-------------------  --------  -------------------------------  ---------------
Tagger               input     (batch=4, time=5)                          4,691
                     state[0]  (layers=2, batch=4, feature=16)
                     state[1]  (layers=2, batch=4, feature=16)
                     output    (batch=4, time=5, feature=3)
  table (Embedding)  input     (batch=4, time=5)                            800
                     output    (batch=4, time=5, feature=8)
  lstm (LSTM)        input     (batch=4, time=5, feature=8)               3,840
                     h_0       (layers=2, batch=4, feature=16)   input gate 960
                     c_0       (layers=2, batch=4, feature=16)  forget gate 960
                     output    (batch=4, time=5, feature=16)      cell gate 960
                     h_n       (layers=2, batch=4, feature=16)  output gate 960
                     c_n       (layers=2, batch=4, feature=16)
  head (Linear)      input     (batch=4, time=5, feature=16)                 51
                     output    (batch=4, time=5, feature=3)"""


def tensors(explanation, name):
    return next(dict(row.tensors) for row in explanation.rows if row.name == name)


def test_the_table():
    table, summary = str(explain(Tagger(), TOKENS, state=(torch.zeros(2, 4, 16),) * 2)).split("\n\n")
    assert table == TABLE
    assert "nothing showed the layout: `self.lstm`" in summary
    assert "sizes and layout checked" in explain(Tagger(), TOKENS, inputs="batch time").summary


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_compiled_and_scripted_models():
    compiled = torch.compile(Tagger(batch_first=False), backend="eager")
    with warnings.catch_warnings(action="error"):
        filters = list(warnings.filters)
        assert [finding.code for finding in explain(compiled, TOKENS, inputs="batch time").findings] == ["RG101"]
        assert warnings.filters == filters
    assert "not checked: the inside of the TorchScript" in str(explain(torch.jit.script(nn.Tanh()), torch.zeros(3)))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_gates_add_up():
    for layer in (nn.LSTM(3, 5, 2, bidirectional=True, proj_size=2), nn.GRU(3, 5, bias=False), nn.LSTMCell(3, 5)):
        (row,) = explain(layer, torch.zeros(4, 3)).rows
        assert sum(size for _, size in row.gates) == row.parameters == sum(map(torch.numel, layer.parameters()))


def test_a_swap_is_listed_and_shows_in_the_axes():
    explanation = explain(Tagger(batch_first=False), TOKENS, inputs="batch time")
    assert [finding.code for finding in explanation.findings] == ["RG101"]
    assert tensors(explanation, "lstm")["input"] == "(batch=4, time=5, feature=8)"
    assert tensors(explanation, "lstm")["h_n"] == "(layers=2, batch=5, feature=16)"
    assert "error[RG101]" in str(explanation)


def test_the_headline_says_what_went_unchecked():
    unknown, known = explain(Tagger(), TOKENS), explain(Tagger(), TOKENS, inputs="batch time")
    assert "no findings, but the layout is unknown at 1 of 1 layer call" in str(unknown)
    assert [layer.layout_known for layer in (*unknown.coverage.layers, *known.coverage.layers)] == [False, True]
    assert known.summary.startswith("no findings\n")
    assert "no findings, but no layer was checked" in explain(nn.Tanh(), TOKENS)._repr_html_()


class LastStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 5, batch_first=True, bidirectional=True)

    def forward(self, x, target):
        return nn.functional.mse_loss(self.gru(x)[0][:, -1], target)


def test_advice_is_shown_and_is_no_finding():
    explanation = explain(LastStep(), torch.randn(4, 6, 3), torch.randn(4, 10), inputs="batch time")
    assert [each.code for each in explanation.advice] == ["RG402"]
    assert not explanation.findings
    assert explanation.advice[0].message in str(explanation)


def test_the_table_ends_where_torch_raises():
    explanation = explain(Tagger(), TOKENS, (torch.zeros(4, 2, 16),) * 2)
    assert [row.name for row in explanation.rows] == ["", "table", "lstm"]
    assert [finding.code for finding in explanation.findings] == ["RG201"]
    assert "the call ended early, with RuntimeError: Expected hidden[0] size" in str(explanation)


def test_an_error_that_nothing_explains_is_raised():
    with pytest.raises(IndexError):
        explain(Tagger(), TOKENS + 100)


def test_a_tuple_passed_on_as_a_tensor_is_listed():
    explanation = explain(nn.Sequential(nn.GRU(3, 5), nn.Linear(5, 1)), torch.zeros(4, 2, 3))
    assert [finding.code for finding in explanation.findings] == ["RG204"]


def test_packed_input():
    (row,) = explain(nn.GRU(3, 5), pack_sequence([torch.zeros(4, 3), torch.zeros(2, 3)])).rows
    assert dict(row.tensors)["output"] == "packed (batch=2, time<=4, feature=5)"


class Loop(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(3, 5)

    def forward(self, x):
        state = None
        for step in x.unbind(1):
            state = self.cell(nn.Identity()(step), state)
        return state[0]


def test_a_cell_is_listed_once_and_throwaway_modules_are_cut_short():
    explanation = explain(Loop(), torch.zeros(2, MOST_ROWS + 5, 3), inputs="batch time")
    assert tensors(explanation, "cell")["c_n"] == "(batch=2, feature=5)"
    assert f"cell (LSTMCell), {MOST_ROWS + 5} calls" in str(explanation)
    assert f"only the first {MOST_ROWS} modules are listed" in str(explanation)


def test_names_stay_text_in_a_terminal_and_a_notebook():
    model = nn.Sequential()
    model.add_module("<b>\x1b[31m", nn.Linear(3, 2))
    explanation = explain(model, torch.zeros(4, 3))
    assert "\x1b" not in str(explanation)
    assert "&lt;b&gt;" in explanation._repr_html_()
    assert "<b>" not in explanation._repr_html_()


@pytest.mark.parametrize(
    ("args", "inputs"),
    [([len, TOKENS], None), ([Tagger(), TOKENS], "a b c"), ([Tagger(), TOKENS], ""), ([Tagger()], "a")],
)
def test_bad_arguments(args, inputs):
    with pytest.raises(rnnguard.UsageError):
        explain(*args, inputs=inputs)


@pytest.mark.parametrize(
    ("names", "shown"), [("batch _ _", "(batch=4, 7, feature=1)"), ("_ time _", "(4, time=7, feature=1)")]
)
def test_a_swapped_input_has_no_role_twice(names, shown):
    explanation = explain(nn.LSTM(1, 8), torch.ones(4, 7, 1), inputs=names)
    assert explanation.rows[0].tensors[0] == ("input", shown)
    assert "`explain`" not in explanation.findings[0].message


def test_nor_has_a_sum_of_a_swapped_layers_input_and_output():
    class Residual(nn.Module):
        def forward(self, x):
            return torch.stack([x[:, 0].unsqueeze(1) + layer(x)[0][0], x + layer(x)[0]]).sum(0)

    layer = nn.GRU(2, 2)
    explanation = explain(Residual(), torch.ones(4, 7, 2), inputs="batch time feature")
    shapes = [shape for row in explanation.rows for _, shape in row.tensors]
    assert shapes and all(shape.count("batch") <= 1 and shape.count("time") <= 1 for shape in shapes)
