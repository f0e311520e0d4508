"""Lint says what it did not check, and a rule that is off hides nothing."""

from pathlib import Path

import pytest

from rnnguard import rules
from rnnguard.lint.project import relevance

BATCH = "x = next(iter(DataLoader(torch.randn(12, 7, 3), batch_size=4, shuffle=True)))\n"
RIGHT = "nn.GRU(3, 8, batch_first=True)"


@pytest.mark.parametrize(
    ("program", "known"),
    [
        (f"{RIGHT}(x)", True),
        (f"{RIGHT}(torch.ones(4, 7, 3))", False),
        (f"{RIGHT}(load())", False),
        ("nn.GRU(3, 8, batch_first=config.first)(x)", False),
        (f"({RIGHT} if config.small else nn.LSTM(3, 8, batch_first=True))(x)", True),
        (f"gru = {RIGHT}\nfor each in (load(), x): gru(each)", True),
    ],
)
def test_a_layer_call_is_listed_with_whether_its_layout_was_known(linter, program, known):
    coverage = linter.results(linter.prelude + BATCH + program).coverage
    assert [layer.layout_known for layer in coverage.layers] == [known] and not coverage.skipped


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (f"hand_over({RIGHT})", "line 3: no call of this layer"),
        ("from torch.nn import GRU as G\nG(3, 8)", "line 4: no call of this layer"),
        (f"async def serve(): {RIGHT}(x)", "line 3: no call of this layer"),
        (f"gru = {RIGHT}; config.on and gru(x)", "line 3: this layer call depends on a condition"),
        (f"def a(): {RIGHT}(x)\ndef b(): a()\ndef c(): b()", "line 5: `c` leads to a layer"),
        (f"{RIGHT}(x)\n" + "1" + " + 1" * 900, "followed only in part"),
    ],
    ids=lambda each: each[:20],
)
def test_what_is_skipped_is_said(linter, program, reason):
    results = linter.results(linter.prelude + BATCH + program)
    (skipped,) = results.coverage.skipped
    assert skipped.reason.startswith(reason) and results.fails(strict=True) and not results.fails(strict=False)


def test_only_recurrent_code_makes_a_package_large_and_that_is_said(linter, monkeypatch):
    monkeypatch.setattr(relevance, "MAX_PACKAGE_CHARACTERS", 2000)
    files = {
        "pkg/__init__.py": "",
        "pkg/model.py": linter.prelude + "def run(x):\n    nn.GRU(3, 8)(x)\n",
        "pkg/train.py": f"{linter.prelude}from pkg.model import run\n{BATCH}run(x)",
        "pkg/vocab.py": f"WORDS = {list(range(1000))}",
    }
    assert [each.code for each in linter.findings(files)] == ["RG101"]
    results = linter.results(files | {"pkg/model.py": files["pkg/model.py"] + files["pkg/vocab.py"]})
    assert "pkg" in [Path(each.path).name for each in results.coverage.skipped]


@pytest.mark.parametrize("how", ["comment", "ignore", "select"])
def test_a_rule_that_is_off_does_not_stand_in_front_of_one_that_is_on(linter, how):
    program = linter.prelude + BATCH + "out, _ = nn.GRU(3, 8)(x){}\nF.mse_loss(out[-1], torch.ones(7))"
    assert [each.code for each in linter.findings(program.format(""))] == ["RG101"]
    flags = {"ignore": {"ignore": "RG101"}, "select": {"select": "RG3"}}.get(how, {})
    linter.settings = linter.settings.selecting(rules.catalogue(), **flags)
    findings = linter.findings(program.format("" if flags else "  # rnnguard: ignore[RG101]"))
    assert [each.code for each in findings] == ["RG303"]


def test_advice_is_kept_apart_and_hides_nothing(linter):
    program = linter.prelude + BATCH + "out, _ = nn.GRU(3, 8, batch_first=True, bidirectional=True)(x)\n"
    results = linter.results(program + "F.mse_loss(nn.Linear(16, 1)(out[:, -1]), torch.ones(4, 1))")
    assert [each.code for each in results.advice] == ["RG402"] and not results.fails(strict=True)
    results = linter.results(program + "F.mse_loss(nn.Linear(16, 1)(out[:, -1]), torch.ones(4))")
    assert [each.code for each in results.findings] == ["RG303"]
