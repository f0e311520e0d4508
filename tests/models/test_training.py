import contextlib
import functools
import json

import pytest
import torch
from rnnguard_models import LanguageModel, Settings, TrainerError, evaluate, load, training
from rnnguard_models.hardware import Worker, choose_precision
from rnnguard_models.preparing import CorpusFile, start_run


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.model.parameters(), other.model.parameters(), strict=True))


def interrupt_during(monkeypatch, update):
    """Presses Ctrl-C part of the way through an update."""
    calls = iter(range(1, 10_000))
    learning_rate = training.learning_rate

    def interrupting(*arguments):
        if next(calls) == update:
            raise KeyboardInterrupt
        return learning_rate(*arguments)

    monkeypatch.setattr(training, "learning_rate", interrupting)


@pytest.mark.parametrize(
    "changes",
    [
        {"cell": "rnn", "one_hot": True, "batching": "sequential", "optimizer": "sgd", "learning_rate": 1},
        {"cell": "gru", "layers": 2, "embedding": 8, "schedule": "constant", "clip": 0},
        {"cell": "lstm", "batching": "sequential", "layers": 2},
        {"cell": "gru", "batching": "sequential", "precision": "bf16"},
        {"cell": "rnn", "precision": "fp16"},
        {"precision": "auto"},
    ],
)
@pytest.mark.filterwarnings("error")
def test_it_learns_and_the_guard_stays_silent(train, changes):
    history = train(**{"epochs": 8, "learning_rate": 0.05} | changes).history
    assert history[-1].loss < history[0].loss / 2
    assert history[-1].perplexity < 3  # word frequencies alone give 12


@pytest.mark.parametrize(
    "changes", [{"hide_rare": 1}, {"batching": "sequential", "precision": "auto"}, {"optimizer": "sgd"}]
)
def test_an_interrupted_and_resumed_run_ends_with_the_same_weights(train, tmp_path, monkeypatch, changes):
    unbroken = train("unbroken", epochs=4, **changes)
    interrupt_during(monkeypatch, update=20)
    with pytest.raises(KeyboardInterrupt):
        train(epochs=4, **changes)
    assert len(load(tmp_path / "run").history) == 2

    torch.manual_seed(123)
    resumed = training.train(tmp_path / "run", resume=True, device="cpu", log=None)
    assert same_weights(resumed, unbroken)
    assert same_weights(load(tmp_path / "run"), unbroken)
    assert [epoch.loss for epoch in resumed.history] == [epoch.loss for epoch in unbroken.history]


@pytest.fixture
def overfitting(corpus, tmp_path):
    """Settings under which the held-out end gets worse as the rhyme is learnt, and that end."""
    ending = "the mat sat on the hen\nthe log ate in a cat\nthe pen ran to the dog\n"
    (path := tmp_path / "overfit.txt").write_text("".join(corpus.read_text().splitlines(True)[:27]) + ending)
    return {"corpus": path, "epochs": 7, "learning_rate": 0.03}, ending


def test_the_best_epoch_is_the_one_that_is_used(train, overfitting, tmp_path):
    (changes, ending), lines = overfitting, []
    run = train(log=lines.append, **changes)
    best = min(run.history, key=lambda epoch: epoch.perplexity)
    assert run.history[-1].perplexity > 1.5 * best.perplexity
    for each in (run, load(tmp_path / "run")):
        assert each.best == best
        assert evaluate(each, ending).perplexity == best.perplexity
    assert f"the model of epoch {best.epoch} " in lines[-1]
    assert json.loads((tmp_path / "run/metrics.json").read_text())["best_epoch"] == best.epoch


def test_resuming_goes_on_from_the_last_epoch_and_not_the_best(train, overfitting, tmp_path, monkeypatch):
    changes, _ = overfitting
    unbroken = train("unbroken", **changes)
    interrupt_during(monkeypatch, update=44)
    with pytest.raises(KeyboardInterrupt):
        train(**changes)
    stopped = load(tmp_path / "run")
    assert stopped.best_epoch < len(stopped.history) == 5
    resumed = train(resume=True, **changes)
    assert same_weights(resumed, unbroken)
    torch.testing.assert_close(resumed.last_weights, unbroken.last_weights, rtol=0, atol=0)


def test_with_nothing_held_out_the_last_epoch_is_used(train, overfitting):
    assert train(holdout=0, **overfitting[0]).best_epoch == 7


def test_resuming_keeps_the_loss_scale(train, monkeypatch):
    monkeypatch.setattr(torch.amp, "GradScaler", functools.partial(torch.amp.GradScaler, growth_interval=5))
    same = {"cell": "rnn", "precision": "fp16", "schedule": "constant"}
    assert train(**same).scaler_state["scale"] > 1024
    resumed, unbroken = train(resume=True, epochs=3, **same), train("long", epochs=3, **same)
    assert resumed.scaler_state == unbroken.scaler_state
    assert same_weights(resumed, unbroken)


def test_more_epochs_extend_a_finished_run(train):
    train(schedule="constant")
    assert same_weights(train(resume=True, epochs=3), train("long", epochs=3, schedule="constant"))


def test_the_seed_decides_the_run(train):
    assert same_weights(train("a", seed=1), train("b", seed=1))
    assert not same_weights(train("c", seed=1), train("d", seed=2))


@pytest.mark.parametrize(
    ("changes", "message"), [({"hidden": 8}, "cannot change --hidden from 16 to 8"), ({"epochs": 1}, "already done 2")]
)
def test_resume_refuses_other_settings(train, changes, message):
    train()
    with pytest.raises(TrainerError, match=message):
        train(resume=True, **changes)


def test_resume_takes_a_resaved_corpus_and_refuses_a_reordered_one(train, corpus, tmp_path):
    train()
    (moved := tmp_path / "moved.txt").write_text("\n".join(sorted(corpus.read_text().splitlines())))
    with pytest.raises(TrainerError, match="not the text that this run began with"):
        train(resume=True, corpus=moved, epochs=3)
    moved.write_text(corpus.read_text(), encoding="utf-16", newline="\r\n")
    assert len(train(resume=True, corpus=moved, epochs=3).history) == 3
    moved.unlink()
    with pytest.raises(TrainerError, match="say where it is with --corpus"):
        train(resume=True, corpus=None, epochs=4)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_half_precision_lstm_trains_or_is_refused_clearly(train, precision):
    try:
        history = train(precision=precision).history
    except TrainerError as error:  # on a processor without the instructions
        assert "--precision fp32" in str(error)
    else:
        assert history[1].loss < history[0].loss


def test_a_run_is_overwritten_only_on_request(train, tmp_path):
    first = train()
    with pytest.raises(TrainerError, match="already holds"):
        train(seed=1)
    assert same_weights(load(tmp_path / "run"), first)
    train(seed=1, overwrite=True)
    assert load(tmp_path / "run").settings.seed == 1


def test_the_vocabulary_comes_from_the_training_part_after_the_cut(train, corpus, tmp_path):
    ending = "a late word\n" * 5
    (path := tmp_path / "longer.txt").write_text(corpus.read_text() + ending)
    assert "late" not in train("held", corpus=path).vocabulary
    assert "late" not in train("cut", corpus=path, holdout=0, max_tokens=210).vocabulary
    whole = train("whole", corpus=path, holdout=0)
    assert "late" in whole.vocabulary
    assert whole.history[-1].perplexity is None


def test_held_out_perplexity_is_that_of_the_end_of_the_corpus(train, corpus):
    run = train()
    assert run.best.perplexity == evaluate(run, "\n".join(corpus.read_text().splitlines()[-3:])).perplexity


def test_metrics_hold_each_epochs_mean_loss(train, tmp_path, monkeypatch, plot):
    losses = []
    train_epoch = training.Trainer.train_epoch

    def recording(*arguments):
        losses.append(list(train_epoch(*arguments)))
        return iter(losses[-1])

    monkeypatch.setattr(training.Trainer, "train_epoch", recording)
    train()
    epochs = json.loads((tmp_path / "run/metrics.json").read_text())["epochs"]
    assert [epoch["loss"] for epoch in epochs] == pytest.approx([sum(each) / len(each) for each in losses])
    assert (tmp_path / "run" / plot).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("batching", ["random", "sequential"])
def test_state_is_carried_only_between_sequential_batches(train, monkeypatch, batching):
    fresh = []
    initial_state = LanguageModel.initial_state
    monkeypatch.setattr(
        LanguageModel, "initial_state", lambda model, size: fresh.append(model.training) or initial_state(model, size)
    )
    train(batching=batching, epochs=1)
    assert fresh.count(True) == {"random": 8, "sequential": 1}[batching]


def test_clipping_bounds_an_update(tiny):
    chosen = {"tokenizer": "word", "optimizer": "sgd", "schedule": "constant", "clip": 0.001, "precision": "fp32"}
    run, data = start_run(CorpusFile(tiny["corpus"]), chosen)
    before = torch.nn.utils.parameters_to_vector(run.model.parameters())
    trainer = training.Trainer(run, Worker(torch.device("cpu")))
    next(trainer.train_epoch(trainer.batches(data.training, 0), 0))
    moved = torch.nn.utils.parameters_to_vector(run.model.parameters()) - before
    assert moved.norm().item() == pytest.approx(0.001, rel=0.01)


@pytest.mark.parametrize("update", [10, 16])  # in the middle of the second epoch, and its very last
def test_divergence_stops_training_and_keeps_the_last_good_checkpoint(train, tmp_path, monkeypatch, update):
    rates = iter([0.01] * (update - 1) + [1e30] * 99)
    monkeypatch.setattr(training, "learning_rate", lambda *_: next(rates))
    with pytest.raises(TrainerError, match=r"diverged in epoch 2.*--learning-rate"):
        train()
    assert len(load(tmp_path / "run").history) == 1


def test_one_cycle_rises_to_the_peak_and_falls_to_zero():
    rates = [training.learning_rate(Settings(learning_rate=2), progress) for progress in (0, 0.1, 0.2, 0.6, 1)]
    assert rates == pytest.approx([0, 1, 2, 1, 0])


@pytest.mark.parametrize(("features", "precision"), [({"avx2": True}, "fp32"), ({"avx512_bf16": True}, "bf16")])
def test_half_precision_is_chosen_only_where_the_processor_has_it(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features, raising=False)
    assert choose_precision(Settings(), torch.device("cpu")) == precision


def test_the_trainer_puts_model_and_batches_on_its_device(tiny, monkeypatch):
    run, data = start_run(CorpusFile(tiny["corpus"]), {"tokenizer": "word", "cell": "gru", "precision": "fp32"})
    trainer, seen = training.Trainer(run, Worker(torch.device("meta"))), []
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())  # it has none for this device
    run.model.register_forward_pre_hook(lambda model, inputs: seen.extend([model.device, inputs[0].device]))
    with pytest.raises(RuntimeError, match="meta"):  # the update cannot be finished without real numbers
        next(trainer.train_epoch(trainer.batches(data.training, 0), 0))
    assert seen == [torch.device("meta")] * 2


def test_a_preset_gives_way_to_what_was_asked_for():
    assert Settings.from_preset(hidden=64).embedding == 64
    assert not Settings.from_preset(embedding=64).tied
    assert not Settings.from_preset(one_hot=True).tied
    assert Settings.from_preset("timemachine", tied=True).embedding == 256
    assert Settings.from_preset(optimizer="sgd").learning_rate == 1
    assert Settings.from_preset(optimizer="sgd", learning_rate=0.3).learning_rate == 0.3


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"hiden": 8}, "no setting called 'hiden'"), ({"cell": "cnn"}, "one of rnn, gru"), ({"steps": "8"}, "type int")],
)
def test_python_callers_get_clear_errors_too(train, changes, message):
    with pytest.raises(TrainerError, match=message):
        train(**changes)
