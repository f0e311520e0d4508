"""The tracer sleeps once steps repeat. What is new must wake it, and contracts must not need it."""

import copy
import gc
import sys
import tracemalloc
import weakref

import pytest
import torch
from programs import SWAP_LINE, Tagger, loader, places, train
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader

import rnnguard
from rnnguard.runtime.session import session
from rnnguard.runtime.tracing import layers, samples


def train_until_asleep(model, rows=400):
    train(model, loader(rows=rows))
    assert session.vigil.patience <= 0


def test_a_bug_in_evaluation_after_1000_clean_steps_is_found():
    model = Tagger()
    with rnnguard.watch() as report:
        train_until_asleep(model, rows=4000)
        assert (report.steps, report.findings) == (1000, [])
        for tokens, _ in loader():
            model(tokens.t())
    assert places(report) == [("RG101", SWAP_LINE)]


@pytest.mark.parametrize("evaluation", ["eval", "no_grad"])
def test_another_mode_wakes_it_before_the_first_operation(evaluation):
    model, seq_len, batch = Tagger(), 7, 4
    with rnnguard.watch() as report:
        held_out = torch.randint(20, (seq_len, batch))
        train_until_asleep(model)
        if evaluation == "eval":
            model.eval()
        with torch.set_grad_enabled(evaluation == "eval"):
            model(held_out)
    assert places(report) == [("RG101", SWAP_LINE)]


def update(layer, loss):
    loss.backward()
    torch.optim.SGD(layer.parameters(), lr=0).step()


def rare_branch(period):
    layer = nn.GRU(3, 4, batch_first=True)
    for step, x in enumerate(DataLoader(torch.ones(4 * 500, 4, 3), 4, shuffle=True)):
        out = layer(x)[0]
        loss = F.mse_loss(out[:, -1], x[:, 0, :1].expand(4, 4))
        if step >= 50 and step % period == 0:
            loss = loss + F.mse_loss(out[-1], x[:, 0, :1].expand(4, 4))
        update(layer, loss)


def second_collate_function():
    layer, rows = nn.GRU(3, 4, batch_first=True), [torch.ones(4, 3)] * 48
    for collate in (lambda rows: pad_sequence(rows, batch_first=True), lambda rows: pad_sequence(rows)):
        for x in DataLoader(rows, 4, shuffle=True, collate_fn=collate):
            update(layer, layer(x)[0].sum())


def same_line(length, late_steps):
    layer = nn.GRU(3, 4, batch_first=True)
    for step in range(100 + late_steps):
        update(layer, layer(pad_sequence([torch.ones(length, 3)] * 4, batch_first=step < 100))[0].sum())


def half_a_line(period):
    """The rare branch calls no function, and shares its line with the usual one."""
    layer = nn.GRU(3, 4, batch_first=True)
    for step, x in enumerate(DataLoader(torch.ones(4 * 200, 4, 3), 4, shuffle=True)):
        out = layer(x)[0]
        update(layer, F.mse_loss(out[-1] if step >= 50 and step % period == 0 else out[:, -1], torch.ones(4, 4)))


def another_of_torchs_layers():
    layer, heads = nn.GRU(3, 4, batch_first=True), [nn.Identity(), nn.Softmax(-1)]
    for step in range(65):
        scores = heads[step >= 60](layer(torch.ones(2, 5, 3))[0][:, -1])
        update(layer, F.cross_entropy(scores, torch.arange(2)))


def after_generation():
    with torch.no_grad():
        generating()
    train(Tagger(batch_first=False), loader())


def too_few_lengths():
    layer = nn.GRU(3, 4)
    for step in range(60):
        lengths = [5, 2] if step >= 50 else [5, 2, 4]
        update(layer, layer(pack_padded_sequence(torch.ones(5, 3, 3), lengths, enforce_sorted=False))[1].sum())


LATE_BUGS = {
    "every 20th step": (lambda: rare_branch(20), "RG103"),
    "every 60th step": (lambda: rare_branch(60), "RG103"),
    "a second collate function": (second_collate_function, "RG101"),
    "the same line, with other sizes": (lambda: same_line(7, 2), "RG101"),
    "the same line, with the same sizes": (lambda: same_line(4, 80), "RG101"),
    "half a line": (lambda: half_a_line(20), "RG103"),
    "another of torch's layers": (another_of_torchs_layers, "RG304"),
    "training after generation": (after_generation, "RG101"),
    "too few lengths": (too_few_lengths, "RG106"),
}


@pytest.mark.parametrize("name", LATE_BUGS)
def test_a_bug_that_starts_while_it_sleeps_is_found(name):
    program, code = LATE_BUGS[name]
    with rnnguard.watch() as report:
        program()
    assert [finding.code for finding in report.findings] == [code]


def test_a_line_that_it_never_saw_in_a_whole_step_is_not_called_checked():
    with rnnguard.watch() as report:
        rare_branch(490)
    assert report.findings == []
    assert "ran only in steps whose start was not traced" in report.coverage.skipped[0].reason


def test_rare_logging_neither_keeps_it_awake_nor_counts_as_unchecked():
    model, awake = Tagger(), 0
    with rnnguard.watch() as report:
        for step, (tokens, tags) in enumerate(loader(rows=800)):
            logits = model(tokens)
            if step % 100 == 99:
                (logits.argmax(-1) == tags).float().mean().item()
            F.cross_entropy(logits.mT, tags).backward()
            awake += session.vigil.patience > 0
    assert awake < 25 and not report.coverage.gaps()


def test_a_short_last_batch_is_diagnosed_while_asleep():
    model = rnnguard.guard(Tagger())
    with pytest.raises(rnnguard.ShapeError, match="RG203"):
        for tokens, _ in loader(rows=402):
            was_asleep = session.vigil.patience <= 0
            model(tokens, torch.zeros(1, 4, 12))
    assert was_asleep


def test_a_loss_is_checked_while_asleep():
    model = rnnguard.guard(Tagger())
    with pytest.raises(rnnguard.ShapeError, match=r"bare `\.squeeze"):
        for tokens, tags in loader(rows=401):
            was_asleep = session.vigil.patience <= 0
            F.binary_cross_entropy_with_logits(model(tokens)[:, -1, :1].squeeze(), tags[:, 0].float())
    assert was_asleep


def test_new_lengths_and_batch_sizes_need_no_new_contract(monkeypatch):
    checks, accepts, layer = [], layers.layer_accepts, nn.GRU(3, 4)
    monkeypatch.setattr(layers, "layer_accepts", lambda *args: checks.append(None) or accepts(*args))
    with rnnguard.watch():
        for size in range(2, 40):
            layer(torch.ones(size + 50, size, 3))
            layer(pack_padded_sequence(torch.ones(size + 50, size, 3), [size] * size))
    assert len(checks) == 2


def test_a_long_step_that_shows_nothing_new_is_not_traced_a_third_time():
    weight, awake = torch.ones(2, requires_grad=True), []
    with rnnguard.watch():
        for _ in range(3):
            awake.append(session.vigil.patience > 0)
            sum(weight * n for n in range(600)).sum().backward()
    assert awake == [True, True, False]


def test_a_line_is_not_new_once_python_has_specialised_it():
    def step(x):
        return F.softmax(x[0], 0).unsqueeze(0).add(len(x))

    with rnnguard.watch():
        for turn in range(100):
            session.vigil.is_stirred = False
            step(torch.ones(2, 2))
            assert session.vigil.is_stirred == (turn == 0)


def test_a_swap_is_not_blamed_on_the_state_later():
    model = Tagger(batch_first=False)
    with rnnguard.watch() as report, pytest.raises(RuntimeError):
        for tokens, _ in loader(size=7, rows=702):
            model(tokens, torch.zeros(1, len(tokens), 12))
    assert places(report) == [("RG101", SWAP_LINE)]


def test_no_tensor_is_kept_alive():
    model = Tagger()
    with rnnguard.watch():
        gc.disable()
        try:
            tokens, tags = next(iter(loader()))
            logits = model(tokens)
            loss = F.cross_entropy(logits.mT, tags)
            loss.backward()
            references = [weakref.ref(each) for each in (tokens, tags, logits, loss)]
            del tokens, tags, logits, loss
            assert [each() for each in references] == [None] * 4
        finally:
            gc.enable()


def test_values_are_read_a_bounded_number_of_times(monkeypatch):
    reads, tolist = [], torch.Tensor.tolist
    model, batches = Tagger(), list(loader(rows=200))
    monkeypatch.setattr(torch.Tensor, "tolist", lambda self: reads.append(self.numel()) or tolist(self))
    with rnnguard.watch():
        train(model, batches)
    assert 0 < len(reads) <= 2 * samples.MAX_READS  # the tokens, and the targets
    assert max(reads) <= samples.CORNER**2


@pytest.mark.parametrize(("steps", "awake"), [(20_000, False), (600, True)])
def test_memory_is_flat(steps, awake):
    cell, state = rnnguard.guard(nn.GRUCell(1, 1)), None
    rows = iter(DataLoader(torch.ones(2 * steps, 3, 1), batch_size=2))

    def run(count):
        nonlocal state
        for _ in range(count):
            if awake:
                session.vigil.wake()
            x = next(rows)
            state = cell(x[:, 0], state).detach()
            F.mse_loss(state, x[:, 1])
        gc.collect()
        sys._clear_type_cache()  # Python keeps up to 4,096 of the names that torch looks up from C
        return tracemalloc.get_traced_memory()[0]

    run(steps // 2)
    tracemalloc.start()
    try:
        middle, end = run(steps // 4), run(steps // 4)
    finally:
        tracemalloc.stop()
    assert end - middle < 20_000


def generating():
    gru, state = nn.GRU(3, 3), None
    for _ in range(400):
        state = gru(torch.ones(1, 1, 3).relu(), state)[1].tanh()


def copying_an_actor():
    learner, state = nn.GRUCell(3, 3), None
    for _ in range(100):
        actor = copy.deepcopy(learner)
        for _ in range(4):
            state = actor(torch.ones(1, 3), state).tanh()


def copying_a_stateless_actor():
    learner = nn.GRUCell(3, 3)
    for _ in range(100):
        actor = copy.deepcopy(learner)
        for _ in range(4):
            actor(torch.ones(1, 3))


def making_new_datasets():
    model, kept = Tagger(), []
    for _ in range(12):
        kept.append(loader(rows=4))
        train(model, kept[-1])


@pytest.mark.parametrize("program", [generating, copying_an_actor, copying_a_stateless_actor, making_new_datasets])
def test_it_tires_of_code_whatever_the_objects(program):
    with rnnguard.watch(), torch.set_grad_enabled(program is making_new_datasets):
        program()
        assert session.vigil.patience <= 0
