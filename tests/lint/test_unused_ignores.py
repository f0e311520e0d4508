"""A comment is called unused only where lint has ruled out what it names."""

from pathlib import Path

import pytest

from rnnguard import rules

BATCH = "x = next(iter(DataLoader(torch.randn(12, 7, 3), batch_size=4, shuffle=True)))\n"
GRU = "gru, lstm = nn.GRU(3, 8, batch_first=True), nn.LSTM(3, 8, batch_first=True)\n"


def unused(linter, program):
    """The names that are underlined. `@` starts a comment."""
    source = linter.prelude + BATCH + GRU + program.replace("@", "  # rnnguard: ignore")
    places = (each.location for each in linter.results(source).advice if each.code == "RG502")
    return [place.source[place.column - 1 : place.end_column - 1] for place in places]


@pytest.mark.parametrize(
    ("program", "name"),
    [
        ("gru(x)@[RG101]", "RG101"),
        ("名字 = gru(x)@[RG109, batch-time-swap]", "batch-time-swap"),
        ("gru(\n    x,@[rg104]\n)", "rg104"),
        ("gru(x, torch.zeros(1, 4, 8))@[RG202]", "RG202"),
        ("F.cross_entropy(gru(x)[0][:, -1], torch.ones(4).long())@[RG301]", "RG301"),
    ],
)
def test_a_name_that_silences_nothing_is_underlined(linter, program, name):
    assert unused(linter, program) == [name]


@pytest.mark.parametrize(
    "program",
    [
        "nn.GRU(3, 8)(x)@[RG101]",
        "gru(x)@",
        "gru(x)@[RG109, RG602, RG206, unchecked]",
        "gru(x)@[RG101, RG502]",
        "gru(torch.ones(4, 7, 3))@[RG101]",
        "gru(load())@[RG104]",
        "lstm(x, (torch.zeros(1, 4, 8), load()))@[RG205]",
        "if config.on: gru(x)@[RG101]",
        "for each in (x, load()): gru(each)@[RG101]",
        "for each in (x, x.transpose(0, 1)): gru(each)@[RG101]",
        "gru(x), hand_over(nn.GRU(3, 8)(load()))@[RG101]",
        "gru(nn.GRU(3, 3)(x)[0])@[RG104]",
        "gru(x)@[RG101]\n1" + " + 1" * 900,
    ],
    ids=lambda each: each[:40],
)
def test_a_comment_that_may_be_needed_is_left_alone(linter, program):
    assert unused(linter, program) == []


@pytest.mark.parametrize("code", ["RG101", "RG502"])
def test_nothing_is_said_of_or_by_a_rule_that_is_off(linter, code):
    linter.settings = linter.settings.selecting(rules.catalogue(), ignore=code)
    assert unused(linter, "gru(x)@[RG101]") == []


def test_a_swap_that_only_a_run_finds_keeps_its_comment(linter):
    source = (Path(__file__).parents[1] / "cases/batch-time-swap/pen-stroke-cell-loop/bug.py").read_text()
    results = linter.results(source.replace("self.cell(point, h)", "self.cell(point, h)  # rnnguard: ignore[RG101]"))
    assert results.coverage.layers and not results.advice
