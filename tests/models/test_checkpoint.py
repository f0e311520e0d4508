import json
import os
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
import rnnguard_models
import torch
from rnnguard_models import Epoch, TrainerError, evaluate, generate, load, save
from safetensors import safe_open
from safetensors.torch import load_file, save_file

# Three epochs on the shipped lyrics. It stands for users' old files, so it must never be regenerated.
VERSION_1 = Path(__file__).with_name("version1.safetensors")
# The same goes for this one. It was trained on them too, stopped early, and its last epoch is not its best.
VERSION_2 = Path(__file__).with_name("version2.safetensors")


def test_a_checkpoint_needs_no_corpus(train, corpus, tmp_path):
    (copy := tmp_path / "copy.txt").write_text(corpus.read_text())
    run = train(corpus=copy)
    copy.unlink()
    loaded = load(tmp_path / "run")
    assert generate(loaded, "the", seed=0) == generate(run, "the", seed=0)
    assert (loaded.settings, loaded.history) == (run.settings, run.history)
    assert loaded.model.embedding.weight is loaded.model.head.weight


def test_version_1_still_loads_and_resumes(tmp_path):
    run = load(VERSION_1)
    assert generate(run, "渡口的", length=6, temperature=0) == ["渡口的你\n我你 的"]
    assert evaluate(run, "渡口的风 轻轻地吹").perplexity == pytest.approx(48.53648, rel=1e-4)
    assert run.best == run.history[2]
    shutil.copy(VERSION_1, tmp_path / "model.safetensors")
    resumed = rnnguard_models.train(tmp_path, resume=True, epochs=4, device="cpu", precision="fp32", log=None)
    assert resumed.history[:3] == run.history
    assert resumed.history[3].loss < run.history[2].loss
    assert load(tmp_path).history == resumed.history


def test_version_1_does_not_claim_a_better_epoch_whose_weights_are_gone(tmp_path):
    with safe_open(VERSION_1, "pt") as file:
        metadata = file.metadata()
    history = json.loads(metadata["history"])
    history[0]["perplexity"] = 1.0
    save_file(load_file(VERSION_1), tmp_path / "model.safetensors", metadata | {"history": json.dumps(history)})
    assert load(tmp_path).best_epoch == 3
    resumed = rnnguard_models.train(tmp_path, resume=True, epochs=4, device="cpu", precision="fp32", log=None)
    assert resumed.best == min(resumed.history[2:], key=lambda epoch: epoch.perplexity)


def test_version_2_still_loads_and_resumes(tmp_path):
    run = load(VERSION_2)
    assert (run.best_epoch, len(run.history)) == (1, 7)
    assert evaluate(run, "渡口的风 轻轻地吹").perplexity == pytest.approx(71.09888, rel=1e-4)
    shutil.copy(VERSION_2, tmp_path / "model.safetensors")
    resumed = rnnguard_models.train(tmp_path, resume=True, device="cpu", log=None)
    assert resumed.history[:-1] == run.history
    assert resumed.history[-1].loss == pytest.approx(2.15380, rel=1e-3)  # that of the unbroken run


def test_a_changed_bit_anywhere_is_noticed(tmp_path):
    whole = VERSION_2.read_bytes()
    header_end = len(whole[: 8 + int.from_bytes(whole[:8], "little")].rstrip())
    for place in [*range(0, header_end, 97), *range(header_end, len(whole), 499), len(whole) - 1]:
        damaged = bytearray(whole)
        damaged[place] ^= 1
        (tmp_path / "model.safetensors").write_bytes(damaged)
        with pytest.raises(TrainerError):
            load(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole, start: whole[:start] + bytes(len(whole) - start),
        lambda whole, start: whole.replace(b'"version":"2"', b'"version":"1"'),
        lambda whole, start: whole.replace(b'"checksum"', b'"checksun"'),
    ],
    ids=["weights zeroed", "taken for version 1", "checksum lost"],
)
def test_damage_that_leaves_a_well_formed_file(tmp_path, damage):
    whole = VERSION_2.read_bytes()
    (tmp_path / "model.safetensors").write_bytes(damage(whole, 8 + int.from_bytes(whole[:8], "little")))
    with pytest.raises(TrainerError, match=r"is damaged: .*checksum"):
        load(tmp_path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_checkpoint_and_no_litter(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    run = load(VERSION_1)
    save(run, tmp_path)
    before = (tmp_path / "model.safetensors").read_bytes()
    run.history.clear()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((KeyboardInterrupt, TrainerError)):
        save(run, tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_checkpoint(tmp_path, kept):
    (tmp_path / "model.safetensors").write_bytes(VERSION_1.read_bytes()[:kept])
    with pytest.raises(TrainerError, match="truncated"):
        load(tmp_path)


def test_foreign_checkpoints(tmp_path):
    torch.save({"weight": torch.zeros(2)}, tmp_path / "pickled.pth")
    with pytest.raises(TrainerError, match="not a safetensors file"):
        load(tmp_path / "pickled.pth")
    save_file({"weight": torch.zeros(2)}, tmp_path / "model.safetensors")
    with pytest.raises(TrainerError, match="not written by `rnnguard train`"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("metadata", "tensors", "message"),
    [
        ({"version": "3"}, {}, "format version '3'"),
        ({"settings": "{"}, {}, "damaged"),
        ({"settings": "[" * 100_000}, {}, "damaged"),
        ({"settings": json.dumps({"layers": 0})}, {}, "damaged: --layers"),
        ({"settings": json.dumps({"hidden": 8192, "embedding": 8192, "layers": 16})}, {}, "does not fit"),
        ({"vocabulary": json.dumps({"words": ["a", "b"]})}, {}, "does not fit"),
        ({"vocabulary": json.dumps({"words": [1, 2]})}, {}, "not a list of words"),
        ({"corpus": "{}"}, {}, "'path' is missing"),
        ({"corpus": json.dumps({"path": 1, "digest": ""})}, {}, "damaged"),
        ({"history": "[1]"}, {}, "damaged"),
        ({"history": json.dumps([{field.name: "x" for field in fields(Epoch)}])}, {}, "not a list of measurements"),
        ({}, {"model/head.bias": lambda old: old * torch.nan}, "not finite"),
        ({}, {"optimizer/head.bias/exp_avg": lambda old: old[:2].clone()}, "optimizer's state"),
    ],
)
def test_a_damaged_checkpoint(tmp_path, metadata, tensors, message):
    with safe_open(VERSION_1, "pt") as file:
        metadata = file.metadata() | metadata
    weights = load_file(VERSION_1)
    weights |= {name: damage(weights[name]) for name, damage in tensors.items()}
    save_file(weights, tmp_path / "model.safetensors", metadata)
    with pytest.raises(TrainerError, match=message):
        load(tmp_path)
