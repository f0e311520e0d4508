"""Between traced steps, the mode is off the stack. Nothing may be lost or broken by that."""

import sys
import threading

import pytest
import torch
from programs import SWAP_LINE, Tagger, loader, places, train
from torch import nn
from torch.nn import functional as F
from torch.overrides import has_torch_function

import rnnguard

ONE = (torch.ones(1),)


@pytest.fixture(autouse=True)
def nothing_has_been_compiled():
    from torch._dynamo.utils import counters

    counters.clear()


def share_with_the_mode(step, turns):
    """Of the later half of the turns, how many begin with a mode on the stack."""
    present = [(has_torch_function(ONE), step())[0] for _ in range(turns)]
    return sum(present[turns // 2 :]) / (turns - turns // 2)


def training(model):
    optimizer, (tokens, tags) = torch.optim.SGD(model.parameters(), lr=0.1), next(iter(loader()))

    def step():
        optimizer.zero_grad()
        F.cross_entropy(model(tokens).mT, tags).backward()
        optimizer.step()

    return step


def generating(model):
    token = torch.zeros(1, 1).long()
    return torch.no_grad()(lambda: model(token, torch.ones(1, 1, 12).cumsum(0)).softmax(-1))


def cutting_windows(model):
    series = torch.arange(40.0)
    return lambda: [series[i : i + 5] - series[i] for i in list(range(20)) * 8]


@pytest.mark.parametrize("loop", [training, generating, cutting_windows])
def test_the_mode_leaves_the_stack(loop):
    with rnnguard.watch() as report:
        assert share_with_the_mode(loop(Tagger()), 400) < 0.2
    assert not report.findings and not has_torch_function(ONE)


def test_code_that_an_earlier_watch_saw_is_new_to_the_next():
    def program(model, flips):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step, (tokens, _) in enumerate(loader(size=7, rows=7 * 120)):
            model(tokens.t() if step >= 50 and flips else tokens).sum().backward()
            optimizer.step()

    for _ in range(2):
        with rnnguard.watch() as report:
            program(Tagger(), flips=True)
        assert places(report) == [("RG101", SWAP_LINE)]


def test_it_stays_while_torch_is_about_to_hand_it_a_call(monkeypatch):
    """As when a signal handler runs at just that moment, and for long enough that tracing stops."""
    step, overloaded = generating(Tagger()), torch.overrides._get_overloaded_args

    def interrupted(*args):
        monkeypatch.undo()
        for _ in range(400):
            step()
        return overloaded(*args)

    with rnnguard.watch():
        monkeypatch.setattr(torch.overrides, "_get_overloaded_args", interrupted)
        assert F.softmax(torch.ones(2), 0).tolist() == [0.5, 0.5]


def test_other_modes_come_and_go_as_they_would():
    step = training(Tagger())
    with rnnguard.watch():
        share_with_the_mode(step, 60)
        with torch.device("meta"):
            for _ in range(4000):
                assert torch.ones(1).add(1).is_meta
        assert not torch.ones(1).is_meta
        assert share_with_the_mode(step, 100) < 0.3
    assert not has_torch_function(ONE)


def test_the_default_device_stays_lowest():
    step = training(Tagger())
    with rnnguard.watch():
        torch.set_default_device("cpu")
        try:
            numbers = torch.ones(2)
            for turn in range(76):
                step()
                # The function runs while the default device is off the stack, and has new code late.
                numbers.apply_(lambda number, turn=turn: number if turn < 75 else -number)
        finally:
            torch.set_default_device(None)
    assert not has_torch_function(ONE)


def test_attention_keeps_its_fused_path_when_new_code_runs_inside_it():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    x, cell = torch.randn(2, 5, 8), nn.GRUCell(1, 1)
    masks = [None] * 300 + [torch.arange(5) >= torch.tensor([[5], [3]])]
    with rnnguard.watch(), torch.no_grad():
        outputs = [(cell(x[0, :, :1]), encoder(x, src_key_padding_mask=mask))[1] for mask in masks]
    assert outputs[-1][1, -1].tolist() == [0] * 8  # only the fused path zeroes the padding


def test_a_thread_is_traced_again_for_its_own_new_code():
    model = Tagger()

    def work():
        share_with_the_mode(training(model), 60)
        for tokens, _ in loader():
            model(tokens.t())

    with rnnguard.watch() as report:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert places(report) == [("RG101", SWAP_LINE)]


def test_nothing_is_compiled_twice():
    graphs, cell = [], nn.GRUCell(2, 2)
    squash = torch.compile(lambda x: x.tanh() * 2, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    with rnnguard.watch(), torch.no_grad():
        state = torch.ones(1, 2)
        for _ in range(400):
            state = squash(cell(state, state))
    assert len(graphs) == 1


def test_another_trace_function_is_left_alone():
    """A debugger or a coverage tool holds it."""

    def theirs(frame, event, argument):
        return None

    before = sys.gettrace()
    sys.settrace(theirs)
    try:
        with rnnguard.watch() as report:
            share_with_the_mode(cutting_windows(None), 400)
            assert sys.gettrace() is theirs
            assert share_with_the_mode(training(Tagger()), 200) < 0.2
            train(Tagger(batch_first=False), loader())
    finally:
        sys.settrace(before)
    assert places(report) == [("RG101", SWAP_LINE)]


def test_our_trace_function_is_gone_after_its_one_line():
    before = sys.gettrace()
    with rnnguard.watch():
        share_with_the_mode(cutting_windows(None), 400)
        assert sys.gettrace() is before and not has_torch_function(ONE)
