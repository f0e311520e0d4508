"""Following axes through data, and operations, whose sizes the source does not spell out."""

import pytest

from rnnguard.lint.libraries import recurrent
from tests.lint.test_following import BATCH

ROWS = "for x, y in DataLoader(load(), batch_size=4, shuffle=True):\n    "
TIME_FIRST, BATCH_FIRST = "nn.GRU(3, 8)", "nn.GRU(3, 8, batch_first=True)"
SERIES = """
series = read()
windows = [series[i : i + 30] for i in range(len(series) - 30)]
"""
CUT = """
class Cut(Dataset):
    def __getitem__(self, i):
        return series[i : i + 30]
"""


@pytest.mark.parametrize(
    "making",
    [
        ROWS + "if x.dim() == 2: x = x.unsqueeze(-1)",
        ROWS + "x = x.unsqueeze(1) if flat() else x.to(device)",
        ROWS + "x = x.squeeze(1)",
        ROWS + "x = (x.squeeze() / 255).permute(0, 2, 1)",
        ROWS + "x = x.mean(dim=1)",
        ROWS + "x = x.view(x.size(0), -1, 3)",
        ROWS + "x = x.reshape((-1, 7, 3))",
        ROWS + "x = scale(x.reshape(-1, 3)).reshape(x.shape)",
        ROWS + "x = x.permute(0, 2, 1)\n    x = backbone(x.flatten(0, 1)).view(x.size(0), x.size(1), -1)",
        ROWS + "x = torch.cat([x[:, 1:], extra()], 2)",
        ROWS + "x = torch.cat([start(), nn.Embedding(9, 3)(x)], dim=1)",
        "data = torch.tensor(load())\nfor i in range(0, len(data), batch_size):\n    x = data[i : i + batch_size]",
        SERIES + "if 1:\n    x = torch.tensor(np.array(windows)).float()",
        SERIES + "if 1:\n    x = torch.stack(windows)",
        SERIES + CUT + "for x in DataLoader(Cut(), batch_size=4):\n    pass",
    ],
)
def test_the_batch_is_followed_to_the_layer(linter, making):
    linter.check(f"{making}\n    {TIME_FIRST}(x)  # RG101")
    linter.check(f"{making}\n    {BATCH_FIRST}(x)")


@pytest.mark.parametrize(
    "making",
    [
        ROWS + "x = x.unsqueeze(0) if flat() else x",
        ROWS + "x = x.squeeze(0)",
        ROWS + "x = x.mean(0)",
        ROWS.replace("4", "config.rows") + "x = x.squeeze()",
        "series = torch.randn(500, 3)\nif 1:\n    x = torch.stack([series[k : k + 400] for k in range(20)])",
        "series = read()\nif 1:\n    x = torch.stack([series[k : k + len(series) - lags] for k in range(lags)])",
        ROWS + "x = x.squeeze(1).transpose(0, 1)",
        ROWS + "x = x.view(-1, 1, 3)",
        ROWS + "x = torch.cat([earlier(), x])",
        SERIES + "if 1:\n    x = torch.stack(windows).transpose(0, 1)",
        "audio = torch.randn(999)\nif 1:\n    x = torch.stack([audio[i : i + 3] for i in range(99)]).unsqueeze(1)",
        SERIES + "if 1:\n    x = nn.Embedding(9, 3)(torch.stack(windows))",
        "frames = torch.randn(9, 20, 3)\nif 1:\n    x = torch.stack([each[first : first + 4] for each in frames])",
    ],
)
def test_rows_that_may_be_steps_give_no_finding(linter, making):
    linter.check(f"{making}\n    {TIME_FIRST}(x)")


@pytest.mark.parametrize(
    "prediction",
    [
        "nn.Linear(8, 1)(out[-1]).squeeze()",
        "nn.Linear(8, outputs)(out[-1]).squeeze(-1)",
        "nn.Linear(8, 1)(out[-1].squeeze())",
    ],
)
def test_a_squeeze_hides_no_mistake(linter, prediction):
    program = f"{ROWS}out, _ = {BATCH_FIRST}(x)\n    F.mse_loss({prediction}, y)"
    linter.check(program + "  # RG103")
    linter.check(program.replace("[-1]", "[:, -1]"))


def test_a_squeeze_may_remove_a_batch_of_unknown_size(linter):
    linter.check(f"out, _ = {BATCH_FIRST}(load())\nF.mse_loss(out.squeeze()[-1], target())")


def test_the_last_of_one_step_may_be_that_of_one_sample(linter):
    linter.check(f"out, _ = {BATCH_FIRST}(load().view(-1, 1, 3))\nF.mse_loss(out[-1], target())")


def test_the_last_sample_is_not_the_last_of_one_step(linter):
    program = f"{ROWS}out, _ = {BATCH_FIRST}(x.unsqueeze(1))\n    F.mse_loss(out[-1], y)"
    linter.check(program + "  # RG103")
    linter.check(program.replace("[-1]", "[:, -1]"))


@pytest.mark.parametrize("depth", ["5", "config.depth"])
def test_a_long_sequential_is_followed(linter, depth):
    linter.check(f"""{BATCH}
class Block(nn.Module):
    def __init__(self, is_first):
        super().__init__()
        self.rnn = nn.GRU(3, 3, batch_first=is_first)

    def forward(self, x):
        return self.rnn(x)[0]  # RG101

nn.Sequential(*[Block(i == 0) for i in range({depth})])(x)
""")


def test_sizes_that_a_long_sequential_changes_are_unknown(linter):
    halving = "nn.Sequential(*[nn.MaxPool1d(2) for _ in range(6)])"
    linter.check(f"nn.GRU(2, 8, batch_first=True)({halving}(torch.zeros(4, 7, 128)))")


def test_results_are_found_inside_dicts_and_tuples(linter):
    linter.check("""
class Encoder(nn.Module):
    def __init__(self, bidirectional=False):
        super().__init__()
        self.rnn, self.bidirectional = nn.GRU(5, 12, bidirectional=bidirectional), bidirectional

    def forward(self, x):
        out, h = self.rnn(x)
        if self.bidirectional:
            h = torch.cat([h[0], h[1]]).view(1, x.size(1), 24)  # RG102
        return {"summary": out.mean(0), "rest": (out, h)}

Encoder(**load())
""")


def test_a_large_model_is_not_followed_again_and_again(linter, monkeypatch):
    calls, run = [], recurrent.run
    monkeypatch.setattr(recurrent, "run", lambda *arguments: calls.append(1) or run(*arguments))
    body = "    x = x.relu()\n" * 200
    linter.check(f"{BATCH}def use(x):\n{body}    {TIME_FIRST}(x)  # RG101\n" + "use(x)\n" * 20)
    assert len(calls) == 2
