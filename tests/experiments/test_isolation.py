"""`verify` and `explain` leave the model, the random streams, guards and watches as they were."""

import copy
import random
import threading
import warnings
from contextlib import nullcontext, suppress

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import rnnguard

pytestmark = pytest.mark.parametrize("probe", [rnnguard.verify, rnnguard.explain], ids=["verify", "explain"])


class Stateful(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.table = nn.Embedding(9, 6, max_norm=0.5)  # writes to its weight
        self.rnn = nn.GRU(6, 7, batch_first=batch_first)
        self.norm = nn.BatchNorm1d(7)
        self.register_buffer("calls", torch.zeros(()))
        self.state, self.history = None, []

    def forward(self, tokens):
        self.calls += 1
        self.history.append(random.random() + np.random.rand() + torch.rand(()))
        out, self.state = self.rnn(self.table(tokens), self.state)
        tokens.zero_()
        return self.norm(out.mT).mT


def streams():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        torch.get_rng_state().tolist(),
    )


@pytest.mark.parametrize("batch_first", [True, False], ids=["correct", "swapped"])
@pytest.mark.parametrize("context", [nullcontext, torch.inference_mode])
def test_model_input_and_streams_are_left_as_found(probe, batch_first, context):
    model, tokens = Stateful(batch_first), torch.randint(1, 9, (4, 4))
    pending = model(torch.zeros(4, 4, dtype=torch.long)).square().sum()
    model.norm.eval()
    model.rnn.bias_hh_l0.grad = torch.ones(21)
    weights, state, given, before = copy.deepcopy(model.state_dict()), model.state, tokens.clone(), streams()
    attributes = [dict(vars(module)) for module in model.modules()]

    with context(), nullcontext() if batch_first else suppress(rnnguard.ShapeError):
        probe(model, tokens, inputs="batch time")

    assert streams() == before
    assert torch.equal(tokens, given)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert model.state is state
    assert len(model.history) == 1
    for module, found in zip(model.modules(), attributes, strict=True):
        assert all(vars(module)[name] is value for name, value in found.items())
        assert vars(module).keys() == found.keys()
        assert not module._forward_hooks
    assert torch.equal(model.rnn.bias_hh_l0.grad, torch.ones(21))
    pending.backward(inputs=[model.rnn.weight_hh_l0])
    assert model.rnn.weight_hh_l0.grad.any()


def finding_of(probe, model, x):
    try:
        return probe(model, x).findings[0]
    except rnnguard.ShapeError as error:
        return error.finding


@pytest.mark.parametrize("on_finding", ["raise", "warn"])
def test_a_guard_is_silent_during_a_probe_and_alert_after_it(probe, on_finding):
    model = rnnguard.guard(nn.GRU(6, 7), inputs="batch time feature", on_finding=on_finding)
    x = torch.randn(3, 5, 6)
    try:
        with warnings.catch_warnings(action="error"):
            assert finding_of(probe, model, x).code == "RG101"
        with pytest.raises(rnnguard.ShapeError) if on_finding == "raise" else pytest.warns(rnnguard.ShapeWarning):
            model(x)
    finally:
        rnnguard.unguard(model)


def test_an_enclosing_watch_hears_only_the_programs_own_calls(probe):
    with rnnguard.watch() as report:
        model = nn.GRU(6, 7)
        x = next(iter(DataLoader(torch.randn(9, 5, 6), batch_size=3, shuffle=True)))
        assert finding_of(probe, model, x).code == "RG101"
        assert not report.findings
        assert "no layer was checked" in report.summary()
        model(x)
    assert [finding.code for finding in report.findings] == ["RG101"]


def test_other_threads_stay_guarded(probe):
    guarded = rnnguard.guard(nn.GRU(6, 7), inputs="batch time feature")
    outcomes = []

    def train():
        with pytest.raises(rnnguard.ShapeError):
            guarded(torch.randn(3, 5, 6))
        outcomes.append("raised")

    def meanwhile(module, args):
        if not outcomes:
            thread = threading.Thread(target=train)
            thread.start()
            thread.join()

    probed = nn.GRU(6, 7, batch_first=True)
    probed.register_forward_pre_hook(meanwhile)
    try:
        result = probe(probed, torch.randn(3, 5, 6))
    finally:
        rnnguard.unguard(guarded)
    assert outcomes == ["raised"]
    assert not getattr(result, "findings", ())


def test_torch_is_restored(probe):
    before = dict(vars(nn.RNNBase))
    probe(nn.GRU(6, 7, batch_first=True), torch.randn(3, 5, 6))
    assert dict(vars(nn.RNNBase)) == before
    assert not nn.modules.module._global_forward_hooks
