"""PyTorch is the oracle for sizes: what it accepts gets no finding, and what it rejects gets one."""

import warnings

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_sequence

import rnnguard

with torch.random.fork_rng(devices=[]), torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_modules import module_db

LAYERS = (nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell)
LOSSES = (nn.CrossEntropyLoss, nn.NLLLoss, nn.MSELoss, nn.L1Loss, nn.BCELoss, nn.BCEWithLogitsLoss, nn.CTCLoss)
LOSSES += (nn.SmoothL1Loss, nn.HuberLoss, nn.KLDivLoss, nn.PoissonNLLLoss)
INFOS = [info for info in module_db if info.module_cls in LAYERS + LOSSES]
OPTIONS = {"device": "cpu", "dtype": torch.float32, "requires_grad": False, "training": False}

examples = settings(max_examples=400, derandomize=True, deadline=None, database=None)


def outcome(function, *args, **kwargs):
    """Whether PyTorch accepts the call, and what we find."""
    with rnnguard.watch() as report, warnings.catch_warnings(action="ignore"):
        try:
            function(*args, **kwargs)
        except Exception:
            return False, report.findings
    return True, report.findings


def built(info, sample):
    with warnings.catch_warnings(action="ignore"):
        return info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.name)
def test_valid_calls_get_no_finding(info):
    samples = info.module_inputs_func(info, **OPTIONS)
    assert samples
    for sample in samples:
        assert outcome(built(info, sample), *sample.forward_input.args, **sample.forward_input.kwargs) == (True, [])


def test_invalid_calls_get_one_finding():
    checked = 0
    for info in (info for info in INFOS if info.module_error_inputs_func and info.module_cls in LAYERS):
        for error in info.module_error_inputs_func(info, **OPTIONS):
            sample = error.module_error_input
            if error.error_on.name == "FORWARD_ERROR":
                module = built(info, sample)
                if getattr(module, "nonlinearity", "tanh") not in ("tanh", "relu"):
                    continue  # not a mistake of shape
                accepted, findings = outcome(module, *sample.forward_input.args, **sample.forward_input.kwargs)
                assert (accepted, len(findings)) == (False, 1), error.error_regex
                checked += 1
    assert checked >= 10


def nearly(draw, shape):
    """Mostly this shape; sometimes with one size changed, two axes exchanged, or an axis more or less."""
    shape, change = list(shape), draw(st.sampled_from(["none"] * 5 + ["size", "exchange", "more", "less"]))
    at = draw(st.integers(0, len(shape) - 1)) if shape else 0
    if change == "more" or (change != "none" and not shape):
        shape.insert(at, draw(st.integers(1, 3)))
    elif change == "size":
        shape[at] = draw(st.integers(1, 5))
    elif change == "exchange":
        shape[0], shape[at] = shape[at], shape[0]
    elif change == "less":
        del shape[at]
    return shape


def subclass(kind):
    def forward(self, *args, **kwargs):
        return kind.forward(self, *args, **kwargs)

    return type("Subclass", (kind,), {"forward": forward})


@examples
@given(st.data())
def test_layers_agree_with_torch(data):
    draw, small = data.draw, st.integers(1, 4)
    kind, width, hidden, rows, length = (
        draw(st.sampled_from(LAYERS)),
        draw(small),
        1 + draw(small),
        draw(small),
        draw(small),
    )
    lead, widths, options = [rows][: draw(st.integers(0, 1))], [hidden] * (1 + ("LSTM" in kind.__name__)), {}
    steps = lead
    if issubclass(kind, nn.RNNBase):
        options = {"num_layers": draw(small), "bidirectional": draw(st.booleans()), "batch_first": draw(st.booleans())}
        if kind is nn.LSTM and draw(st.booleans()):
            options["proj_size"] = widths[0] = hidden - 1
        steps = [*lead, length] if options["batch_first"] else [length, *lead]
        lead = [options["num_layers"] * (1 + options["bidirectional"]), *lead]
    layer = draw(st.sampled_from([kind, subclass(kind)]))(width, hidden, **options)
    x = torch.ones(nearly(draw, [*steps, width]), dtype=draw(st.sampled_from([torch.float32] * 9 + [torch.float64])))
    state = [torch.ones(nearly(draw, [*lead, each])) for each in widths]
    state = draw(st.sampled_from([None, *[tuple(state) if len(state) == 2 else state[0]] * 4, state]))
    # An unbatched RNNCell broadcasts a 2-D state into nonsense, which deserves its finding.
    assume(not (kind is nn.RNNCell and x.dim() == 1 and getattr(state, "ndim", 1) == 2))
    accepted, findings = outcome(layer, input=x, hx=state) if draw(st.booleans()) else outcome(layer, x, state)
    on_sizes = [each for each in findings if each.code != "RG206"]  # a wrong dtype is a mistake of its own
    assert bool(findings) is not accepted
    assert len(on_sizes) <= 1 and len(findings) - len(on_sizes) <= (x.dtype is torch.float64)
    assert all(finding.torch_raises and finding.severity == "error" for finding in findings)


@examples
@given(st.data())
def test_losses_agree_with_torch(data):
    shape = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    kind = data.draw(st.sampled_from([nn.CrossEntropyLoss, nn.NLLLoss, nn.BCELoss, nn.BCEWithLogitsLoss]))
    if "BCE" in kind.__name__ or (kind is nn.CrossEntropyLoss and data.draw(st.booleans())):
        target = torch.zeros(nearly(data.draw, shape))
    else:
        target = torch.zeros(nearly(data.draw, shape[:1] + shape[2:] if shape[1:] else []), dtype=torch.long)
    accepted, findings = outcome(kind(), torch.rand(shape), target)
    assert len(findings) == (not accepted)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM, subclass(nn.LSTM)])
def test_packed_input(kind):
    layer, packed = kind(3, 5, 2), pack_sequence([torch.ones(n, 3) for n in (2, 4, 3)], enforce_sorted=False)
    as_state = (lambda h: h) if kind is nn.GRU else (lambda h: [h, h])
    assert outcome(layer, packed, as_state(torch.ones(2, 3, 5))) == (True, [])
    assert [finding.code for finding in outcome(layer, packed, as_state(torch.ones(2, 2, 5)))[1]] == ["RG203"]


@pytest.mark.parametrize("kind", [nn.LSTM, subclass(nn.LSTM)])
def test_autocast_allows_other_float_types(kind):
    layer, x = kind(3, 5), torch.ones(4, 2, 3, dtype=torch.bfloat16)
    assert [finding.code for finding in outcome(layer, x)[1]] == ["RG206"]
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert outcome(layer, x)[1] == []
