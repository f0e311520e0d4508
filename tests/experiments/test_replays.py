"""A replay leaves no trace in the program, is bounded, and says what it skipped."""

import gc
import warnings
import weakref
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import get_overridable_functions, handle_torch_function, has_torch_function

import rnnguard
from rnnguard.experiments import predictions
from rnnguard.experiments.recording import tape
from rnnguard.experiments.recording.calls import Treatment, treatment_of
from rnnguard.experiments.runners import replay


class Padded(nn.Module):
    """Reads the last step, after doing `between` to its input."""

    def __init__(self, between=lambda model, x: x):
        super().__init__()
        self.between = between
        self.embed, self.norm = nn.Embedding(30, 8, padding_idx=0, max_norm=2), nn.BatchNorm1d(8)
        self.gru, self.head = nn.GRU(8, 8, 2, batch_first=True, dropout=0.2), nn.Linear(8, 2)
        self.attend = nn.MultiheadAttention(8, 2, dropout=0.2, batch_first=True)

    def forward(self, tokens):
        return self.head(self.gru(self.between(self, self.embed(tokens)))[0][:, -1])


def train(model, steps=2, lengths=(9, 3, 5, 2)):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        tokens = torch.randint(1, 30, (4, 9)) * (torch.arange(9) < torch.tensor(lengths)[:, None])
        optimizer.zero_grad()
        F.cross_entropy(model(tokens), torch.tensor([0, 1, 1, 0])).backward()
        optimizer.step()


def codes(report):
    return [each.code for each in (*report.findings, *report.advice)]


@pytest.fixture
def replays(monkeypatch):
    made, start = [], replay.Replay.__init__
    monkeypatch.setattr(replay.Replay, "__init__", lambda *args: made.append(None) or start(*args))
    return made


CALLS = []


def handing_itself_to_modes(x):
    if has_torch_function((x,)):
        return handle_torch_function(handing_itself_to_modes, (x,), x)
    CALLS.append("function")
    return x * 2


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: CALLS.append("forward") or x * 1)
    backward = staticmethod(lambda context, gradient: -gradient)


def hooked(model, x):
    x.register_hook(lambda gradient: CALLS.append("hook"))
    return x + x.detach().clone().apply_(lambda number: CALLS.append("apply") or number)


BETWEEN = {
    "dropout": lambda model, x: F.dropout1d(torch.dropout(F.dropout(x * 1, inplace=True), 0.1, True)),
    "attention": lambda model, x: F.scaled_dot_product_attention(x, x, model.attend(x, x, x)[0], None, 0.2),
    "noise": lambda model, x: x + torch.normal(x) + F.gumbel_softmax(x) + F.rrelu(x, 0, 1, True) * (x * 1).normal_(),
    "noise like it": lambda model, x: x + torch.randn_like(x) * x + torch.randn(x.shape) + torch.rand_like(x),
    "batch norm": lambda model, x: model.norm(x.mT).mT,
    "a write to a weight": lambda model, x: x * model.head.weight.data.mul_(0.9)[0].clone(),
    "the program's own code": lambda model, x: x + handing_itself_to_modes(Reversed.apply(x)) + hooked(model, x),
    "a warning": lambda model, x: x + F.softmax(x[..., None]).squeeze(-1),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_the_program_cannot_tell(name, replays):
    outcomes = []
    for context in (nullcontext, rnnguard.watch):
        torch.manual_seed(0)
        CALLS.clear()
        model = Padded(BETWEEN[name])
        model.gru.register_forward_hook(lambda *_: CALLS.append("module"))
        with warnings.catch_warnings(record=True, action="always") as caught, context() as report:
            train(model)
        gradients = [each.grad for each in model.parameters() if each.grad is not None]
        tensors = [*model.state_dict().values(), *gradients, torch.get_rng_state()]
        outcomes.append(([each.tolist() for each in tensors], list(CALLS), [str(each.message) for each in caught]))
    assert outcomes[0] == outcomes[1]
    assert replays and codes(report)


def test_no_collective_is_replayed():
    collectives = (torch.distributed.all_reduce, torch.distributed.broadcast, torch.ops._c10d_functional.all_reduce)
    assert {treatment_of(each) for each in collectives} == {Treatment.FIXED}


@pytest.mark.filterwarnings("ignore")
def test_nothing_that_is_replayed_draws_a_random_number():
    functions = get_overridable_functions()
    before, made = torch.get_rng_state(), 0
    for function in (*functions[F], *functions[torch.Tensor]):
        if treatment_of(function) is Treatment.REPLAYED:
            try:
                replay.call_calmly(function, (torch.full((2, 3, 4), 0.5),), {})
            except Exception:
                continue
            made += 1
            assert torch.equal(torch.get_rng_state(), before), function
    assert made > 200


def test_a_kind_of_step_is_replayed_once(replays):
    with rnnguard.watch():
        train(model := Padded(), steps=1)
        first = len(replays)
        train(model, steps=12)
        assert len(replays) == first > 0
        model.between = lambda model, x: x.tanh()
        train(model, steps=20)
    assert len(replays) == 2 * first


def test_a_first_batch_without_padding_is_not_the_last_look():
    with rnnguard.watch() as report:
        train(model := Padded(), steps=2, lengths=[9] * 4)
        assert not codes(report)
        train(model, steps=1)
    assert codes(report) == ["RG601"]


def test_a_guard_warns_for_its_own_model_only():
    guarded = rnnguard.guard(Padded())
    with warnings.catch_warnings(action="error"):
        train(Padded())
    with pytest.warns(rnnguard.ShapeWarning, match="changing the padding moved 3 of 4 predictions"):
        train(guarded)


@pytest.mark.parametrize(
    ("module", "limit", "reason"),
    [
        (replay, "MOST_NUMBERS", "at once"),
        (tape, "MOST_CALLS", "torch calls"),
        (tape, "MOST_COPIED", "buffers"),
    ],
)
def test_a_step_that_is_too_large_even_when_cut_is_said_not_to_be_tried(monkeypatch, replays, module, limit, reason):
    monkeypatch.setattr(module, limit, 2)
    with rnnguard.watch() as report:
        train(Padded(), steps=4)
    (check,) = report.coverage.checks
    assert check.result == "not tried" and reason in check.reason and not codes(report) and not replays


def test_a_tape_that_an_evaluation_filled_is_no_gap(monkeypatch):
    monkeypatch.setattr(tape, "MOST_CALLS", 20)
    with rnnguard.watch() as report:
        model = Padded()
        for _ in range(10):
            model(torch.ones(4, 9).long())
        train(model)
    assert codes(report) == ["RG601"] and not (report.coverage.skipped or report.coverage.untried)


@pytest.mark.parametrize("where", [(replay, "call_calmly"), (predictions.Score, "sketch"), (tape.Tape, "_constant")])
def test_running_out_of_memory_does_not_end_the_run(monkeypatch, where):
    monkeypatch.setattr(*where, lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    with rnnguard.watch() as report:
        train(Padded())
    assert report.steps == 2
    assert {(each.result, each.reason) for each in report.coverage.checks} == {("not tried", "memory ran out")}


def test_a_tape_keeps_no_activation_alive_and_only_small_weights(monkeypatch):
    monkeypatch.setattr("rnnguard.experiments.recording.tape.MOST_HELD", 100)
    with rnnguard.watch():
        model = Padded()
        tensors = [model(torch.ones(4, 9).long()), model.head.weight]
        references = [weakref.ref(each.untyped_storage()) for each in tensors]
        del model, tensors
        gc.collect()
        assert [each() for each in references] == [None, None]
