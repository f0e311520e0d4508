import json
import random
import subprocess
import sys
from dataclasses import fields

import pytest
import torch
from rnnguard_models import Settings, load

from rnnguard.cli import trainer


def assert_refused(result, message):
    assert result.exit_code == 2, result.output
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    assert message in line


def test_the_default_run_learns_the_shipped_lyrics(cli, tmp_path):
    result = cli("train", "--out", tmp_path, "--device=cpu")
    assert result.exit_code == 0, result.output
    for shown in (
        f"epoch {Settings.epochs}/{Settings.epochs}",
        "held-out perplexity",
        "% unknown; known words",
        "tokens/s",
    ):
        assert shown in result.stdout
    history = load(tmp_path).history
    assert history[-1].known_perplexity < 0.8 * history[0].known_perplexity

    result = cli("generate", tmp_path, "--prompt", "分手以后", "--length=300")
    assert result.stdout.startswith("分手以后")
    assert "<unk>" not in result.stdout
    assert result.stderr == ""


def test_evaluate_scores_all_of_the_file(cli, trained, corpus):
    score = json.loads(cli("evaluate", trained, corpus, "--output-format", "json").stdout)
    assert score["tokens"] == 210
    assert 1 < score["perplexity"] < 1.5
    assert cli("evaluate", trained, corpus).stdout == f"perplexity {score['perplexity']:.3f} on 210 tokens\n"


def test_generate(cli, trained):
    options = ["generate", trained, "--prompt", "the cat", "--length=2", "--samples=2", "--greedy"]
    assert cli(*options).stdout == "the cat sat on\n---\nthe cat sat on\n"
    assert json.loads(cli(*options, "--output-format=json").stdout) == {"samples": ["the cat sat on"] * 2}


def test_an_unknown_prompt_gets_a_notice_and_its_escapes_stay_text(cli, trained):
    result = cli("generate", trained, "--prompt", "\x1b[31m[bold]", "--length=0")
    assert (result.exit_code, result.stdout) == (0, "\\x1b[31m[bold]\n")
    assert result.stderr == "notice: not in the model's vocabulary: '\\x1b[31m[bold]'\n"


def test_every_setting_has_an_option():
    assert {field.name for field in fields(Settings)} <= {parameter.name for parameter in trainer.train.params}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n\r\n", "is empty"),
        (b"one two one two", "too short"),
        (random.Random(0).randbytes(4096), "not a text file"),
        (bytes(4096), "not a text file"),
        (b"one two\0three four\n" * 3, "NUL characters"),
        (" ".join(map(str, range(99))).encode(), "--min-count"),
    ],
    ids=["missing", "empty", "blank", "short", "random", "zeros", "nul", "no repeats"],
)
def test_a_bad_corpus(cli, flags, tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.txt").write_bytes(content)
    assert_refused(cli("train", "--out", tmp_path / "run", *flags, "--corpus", tmp_path / "bad.txt"), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hidden=0", "--hidden must be between 1 and 8192, not 0"),
        ("--epochs=0", "--epochs must be 1 or more"),
        ("--dropout=1", "--dropout must be"),
        ("--holdout=1", "--holdout must be"),
        ("--lr=nan", "--learning-rate must be"),
        ("--lr=0", "--learning-rate must be above 0"),
        ("--encoding=klingon", "--encoding must name a text encoding"),
        ("--encoding=base64", "--encoding must name a text encoding"),
        ("--lr=1e6", "diverged"),
        ("--tied --embedding=8", "--tied needs"),
        ("--tied --one-hot", "--one-hot has none"),
        ("--bidirectional", "reads the very token"),
        ("--resume", "there is no checkpoint"),
        ("--resume --overwrite", "only one"),
        ("--device=cuda", "CUDA is not available"),
    ],
)
def test_impossible_training(cli, flags, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_refused(cli("train", "--out", tmp_path / "run", *flags, *options.split()), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("option", ["--temperature=-1", "--top-p=1.5", "--top-k=-1", "--samples=0", "--seed=-1"])
def test_impossible_sampling(cli, trained, option):
    assert_refused(cli("generate", trained, option), option.partition("=")[0] + " must be")


def test_wrong_paths(cli, flags, trained, corpus, tmp_path):
    assert_refused(cli("train", "--out", corpus / "run", *flags), "not a writable folder")
    assert_refused(cli("generate", tmp_path), "there is no checkpoint")
    assert_refused(cli("evaluate", trained, tmp_path), "cannot read")


def test_someone_elses_metrics_are_not_overwritten(cli, flags, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    assert_refused(cli("train", "--out", tmp_path, *flags), "already holds metrics.json")
    assert (tmp_path / "metrics.json").read_text() == "mine"


def test_ctrl_c_points_to_resume(cli, flags, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("rnnguard_models.training.describe", interrupt)
        result = cli("train", "--out", tmp_path, *flags)
    assert result.exit_code == 130
    assert "--resume" in result.stderr
    resumed = cli("train", "--out", tmp_path, "--resume").stdout
    assert "epoch 2/2" in resumed
    assert "epoch 1/2" not in resumed


def test_help_does_not_import_torch():
    probe = (
        "import sys; from rnnguard.cli import main\n"
        "for name in 'train', 'evaluate', 'generate': main([name, '--help'], standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    assert result.stdout.count("Usage:") == 3
