from pathlib import Path

import pytest
from rnnguard_models import TrainerError, TrainerWarning, load


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("second", [{}, {"overwrite": True}, {"resume": True}])
def test_a_second_run_in_one_folder_is_refused_from_start_to_end(train, tmp_path, second):
    refused = []

    def meanwhile(line):
        with pytest.raises(TrainerError, match="another run is training"):
            train(**second)
        refused.append(line)

    train(seed=1, log=meanwhile)
    assert "tokens to train on" in refused[0]
    assert load(tmp_path / "run").settings.seed == 1
    assert names(tmp_path / "run") == ["metrics.json", "model.safetensors"]


def test_what_a_killed_run_left_is_cleared_and_nothing_else(train, tmp_path):
    (out := tmp_path / "run").mkdir()
    for name in (".model.safetensors.41.partial", ".loss.png.7.partial", ".rnnguard.lock", ".notes.7.partial"):
        (out / name).touch()
    train()
    assert names(out) == [".notes.7.partial", "metrics.json", "model.safetensors"]


def test_a_refused_run_removes_only_the_folders_that_it_made(train, tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(TrainerError, match="--hidden"):
        train("mine/new/run", hidden=0)
    assert names(tmp_path / "mine") == []


@pytest.fixture
def held_open(monkeypatch):
    """Files in this set can be neither removed nor replaced, as on Windows."""
    held = set()

    def refusing(real):
        def call(*paths, **options):
            if paths[-1] in held:
                raise PermissionError(13, "The file is being used by another process")
            return real(*paths, **options)

        return call

    for name in ("unlink", "replace"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    return held


@pytest.mark.parametrize("name", ["loss.png", "metrics.json"])
def test_an_open_report_costs_one_notice(cli, flags, tmp_path, held_open, plot, name):
    (out := tmp_path / "run").mkdir()
    (out / name).write_text("old")
    held_open.add(out / name)
    result = cli("train", "--out", out, *flags, "--overwrite")
    assert result.exit_code == 0, result.output
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"notice: cannot replace {out / name}")
    assert len(load(out).history) == 2
    assert names(out) == ["loss.png", "metrics.json", "model.safetensors"]


def test_an_open_checkpoint_is_written_once_it_is_closed(train, tmp_path, held_open):
    held_open.add(tmp_path / "run/model.safetensors")
    with pytest.warns(TrainerWarning, match="cannot replace"):
        train(log=lambda line: "epoch 2/2" in line and held_open.clear())
    assert len(load(tmp_path / "run").history) == 2


def test_a_checkpoint_that_stays_open_loses_no_training(train, tmp_path, held_open):
    train()
    held_open.add(tmp_path / "run/model.safetensors")
    with pytest.warns(TrainerWarning), pytest.raises(TrainerError, match="out of date") as caught:
        train(resume=True, epochs=4)
    (rescued,) = (tmp_path / "run").glob("rescued-*")
    assert str(rescued) in str(caught.value)
    assert (len(load(tmp_path / "run").history), len(load(rescued).history)) == (2, 4)
