"""Few steps are traced once they repeat. What is new must be traced, and contracts must not need that."""

import copy
import gc
import sys
import tracemalloc
import weakref
from itertools import pairwise

import pytest
import torch
from programs import SWAP_LINE, Tagger, loader, places, train
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader

import rnnguard
from rnnguard.report.coverage import StepCount
from rnnguard.runtime.session import session
from rnnguard.runtime.state.policy import FIRST_CALLS, FIRST_STEPS
from rnnguard.runtime.tracing import layers, samples


def train_until_untraced(model, rows=400):
    train(model, loader(rows=rows))
    assert not session.policy.is_tracing


def traced_steps(steps):
    weight, traced = torch.ones(2, requires_grad=True), []
    for step in range(steps):
        traced += [step] * session.policy.is_tracing
        weight.sum().backward()
    return traced


def test_steps_are_traced_ever_more_rarely_but_at_least_one_in_1000():
    with rnnguard.watch() as report:
        traced = traced_steps(8000)
    gaps = [later - earlier for earlier, later in pairwise(traced)]
    assert traced[:FIRST_STEPS] == list(range(FIRST_STEPS)) and gaps == sorted(gaps) and gaps[-1] == 1000
    assert report.coverage.steps == StepCount(8000, len(traced))
    assert f"traced {len(traced)} of 8000 steps" in report.summary()


def test_without_training_a_call_of_the_model_is_a_step():
    with rnnguard.watch() as report, torch.no_grad():
        generating()
    steps = report.coverage.steps
    assert steps.total == 399 and FIRST_CALLS <= steps.traced < 2 * FIRST_CALLS  # the next call would end the last


def test_a_watch_counts_only_its_own_steps():
    with rnnguard.watch() as outer:
        traced_steps(50)
        with rnnguard.watch() as inner:
            traced_steps(2)
        traced_steps(30)
    with rnnguard.watch():
        traced_steps(5)
    assert (outer.coverage.steps.total, inner.coverage.steps) == (82, StepCount(2, 2))
    assert "traced" not in inner.summary()


def test_a_bug_in_evaluation_after_1000_clean_steps_is_found():
    model = Tagger()
    with rnnguard.watch() as report:
        train_until_untraced(model, rows=4000)
        assert (report.steps, report.findings) == (1000, [])
        for tokens, _ in loader():
            model(tokens.t())
    assert places(report) == [("RG101", SWAP_LINE)]


@pytest.mark.parametrize("evaluation", ["eval", "no_grad"])
def test_another_mode_is_traced_from_its_first_operation(evaluation):
    model, seq_len, batch = Tagger(), 7, 4
    with rnnguard.watch() as report:
        held_out = torch.randint(20, (seq_len, batch))
        train_until_untraced(model)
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
    "another of torch's layers": (another_of_torchs_layers, "RG304"),
    "training after generation": (after_generation, "RG101"),
    "too few lengths": (too_few_lengths, "RG106"),
}


@pytest.mark.parametrize("name", LATE_BUGS)
def test_a_bug_that_starts_late_is_found(name):
    program, code = LATE_BUGS[name]
    with rnnguard.watch() as report:
        program()
    assert [finding.code for finding in report.findings] == [code]


def test_a_branch_that_was_never_traced_leaves_a_count_of_steps_in_the_summary():
    with rnnguard.watch() as report:
        rare_branch(490)
    assert report.findings == [] and "of 500 steps; in the others, only the sizes" in report.summary()


@pytest.mark.parametrize("change", ["another class", "other settings", "another dtype", "another rank"])
def test_what_is_new_at_an_old_line_is_traced(change):
    layer, x = nn.Linear(3, 3), torch.ones(2, 3)
    others = {"another class": nn.Tanh(), "other settings": nn.Linear(3, 4)}
    inputs = {"another dtype": x.double(), "another rank": x[None]}
    first, traced = [nn.Identity(), others.get(change, nn.Identity())], []
    second = inputs.get(change, x)
    with rnnguard.watch():
        for step in range(62):
            traced.append(session.policy.is_tracing)
            is_late = step >= 60
            (first[is_late](second if is_late else x).sum() + layer(x).sum()).backward()
    assert traced[-3:] == [False, False, True]


def test_rare_logging_neither_keeps_it_tracing_nor_counts_as_unchecked():
    model = Tagger()
    with rnnguard.watch() as report:
        for step, (tokens, tags) in enumerate(loader(rows=800)):
            logits = model(tokens)
            if step % 100 == 99:
                (logits.argmax(-1) == tags).float().mean().item()
            F.cross_entropy(logits.mT, tags).backward()
    assert report.coverage.steps.traced < 25 and not report.coverage.gaps()


def test_a_short_last_batch_is_diagnosed_in_an_untraced_step():
    model = rnnguard.guard(Tagger())
    with pytest.raises(rnnguard.ShapeError, match="RG203"):
        for tokens, _ in loader(rows=402):
            was_traced = session.policy.is_tracing
            model(tokens, torch.zeros(1, 4, 12)).sum().backward()
    assert not was_traced


def test_a_loss_is_checked_in_an_untraced_step():
    model = rnnguard.guard(Tagger())
    with pytest.raises(rnnguard.ShapeError, match=r"bare `\.squeeze"):
        for tokens, tags in loader(rows=401):
            was_traced = session.policy.is_tracing
            F.binary_cross_entropy_with_logits(model(tokens)[:, -1, :1].squeeze(), tags[:, 0].float()).backward()
    assert not was_traced


def test_new_lengths_and_batch_sizes_need_no_new_contract(monkeypatch):
    checks, accepts, layer = [], layers.layer_accepts, nn.GRU(3, 4)
    monkeypatch.setattr(layers, "layer_accepts", lambda *args: checks.append(None) or accepts(*args))
    with rnnguard.watch():
        for size in range(2, 40):
            layer(torch.ones(size + 50, size, 3))
            layer(pack_padded_sequence(torch.ones(size + 50, size, 3), [size] * size))
    assert len(checks) == 2


def test_a_step_with_a_loop_that_shows_nothing_new_is_not_traced_a_third_time():
    cell, traced = nn.GRUCell(2, 2), []
    with rnnguard.watch():
        for _ in range(3):
            traced.append(session.policy.is_tracing)
            state = None
            for x in torch.ones(20, 3, 2):
                state = cell(x, state)
            state.sum().backward()
    assert traced == [True, True, False]


def test_a_line_is_not_new_once_python_has_specialised_it():
    def step(x):
        return F.softmax(x[0], 0).unsqueeze(0).add(len(x))

    with rnnguard.watch():
        for turn in range(100):
            session.policy.has_news = False
            step(torch.ones(2, 2))
            assert session.policy.has_news == (turn == 0)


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


@pytest.mark.parametrize(("steps", "is_traced"), [(20_000, False), (600, True)])
def test_memory_is_flat(steps, is_traced):
    cell, state = rnnguard.guard(nn.GRUCell(1, 1)), None
    rows = iter(DataLoader(torch.ones(2 * steps, 3, 1), batch_size=2))

    def run(count):
        nonlocal state
        for _ in range(count):
            if is_traced:
                session.policy.start()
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
    for _ in range(60):
        kept.append(loader(rows=4))
        train(model, kept[-1])


@pytest.mark.parametrize("program", [generating, copying_an_actor, copying_a_stateless_actor, making_new_datasets])
def test_new_objects_of_a_known_kind_are_not_traced(program):
    with rnnguard.watch() as report, torch.set_grad_enabled(program is making_new_datasets):
        program()
    assert report.coverage.steps.traced < report.coverage.steps.total / 4
