"""Only the first turns of a long loop are followed. What comes after it must be judged as if they all had been."""

import pytest
import torch
from programs import SWAP_LINE, Tagger, loader, places
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

import rnnguard
from rnnguard.algebra import ops
from rnnguard.runtime.state.loops import DATA_TURNS, MODEL_TURNS
from rnnguard.runtime.tracing import layers

LONG = 3 * DATA_TURNS


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(None) or function(*args))
    return calls


def stepping(layer, x):
    state, outputs = None, []
    for t in range(x.size(1)):
        if isinstance(layer, nn.LSTMCell):
            state = layer(x[:, t], state)
            outputs.append(state[0])
        else:
            output, state = layer(x[:, t].unsqueeze(1), state)
            outputs.append(output.squeeze(1))
    return torch.stack(outputs, 1)


@pytest.mark.parametrize("layer", [nn.LSTMCell(2, 5), nn.GRU(2, 5, batch_first=True)], ids=["a cell", "a layer"])
@pytest.mark.parametrize(("axis", "codes"), [(1, []), (0, ["RG103"])])
def test_what_follows_a_long_loop_is_judged(layer, axis, codes, monkeypatch):
    judged = counting(monkeypatch, layers, "recur")
    with rnnguard.watch() as report:
        for x in DataLoader(torch.rand(4, LONG, 2), 4, shuffle=True):
            stepping(layer, x).softmax(axis).sum().backward()
    assert [finding.code for finding in report.findings] == codes and not report.coverage.gaps()
    assert len(judged) == MODEL_TURNS


@pytest.mark.parametrize(("detaches", "code"), [(False, "RG207"), (True, "RG208")])
def test_a_state_is_followed_from_one_long_loop_into_the_next(detaches, code):
    cell, state = nn.GRUCell(2, 5), None
    with pytest.raises(RuntimeError) if not detaches else torch.enable_grad(), rnnguard.watch() as report:
        for x in DataLoader(torch.rand(8, LONG, 2), 4, shuffle=detaches):
            for t in range(LONG):
                state = cell(x[:, t], state)
            state.sum().backward()
            state = state.detach() if detaches else state
    assert [finding.code for finding in report.findings] == [code]


@pytest.mark.parametrize(("last", "codes"), [(-1, ["RG601"]), (None, [])])
def test_the_experiments_still_get_a_long_loop(last, codes):
    embed, cell, lengths = nn.Embedding(9, 2, padding_idx=0), nn.LSTMCell(2, 5), torch.tensor([0, 3, 6, 9]) + LONG
    with rnnguard.watch() as report:
        tokens = nn.utils.rnn.pad_sequence([torch.randint(1, 9, (n,)) for n in lengths.tolist()], batch_first=True)
        outputs = stepping(cell, embed(tokens))
        picked = outputs[:, last] if last else outputs[torch.arange(4), lengths - 1]
        F.cross_entropy(picked, torch.arange(4)).backward()
    assert [finding.code for finding in report.findings] == codes and not report.coverage.skipped


def windows(text, count):
    return torch.stack([text[start : start + 10] for start in torch.randint(len(text) - 10, (count,)).tolist()])


@pytest.mark.parametrize("count", [LONG, 20_000])
@pytest.mark.parametrize(("batch_first", "found"), [(True, []), (False, [("RG101", SWAP_LINE)])])
def test_the_first_windows_stand_for_all(count, batch_first, found, monkeypatch):
    text, model, followed = torch.arange(5000) % 20, Tagger(batch_first), counting(monkeypatch, ops, "apply")
    with rnnguard.watch() as report:
        model(windows(text, count)[:6]).sum().backward()
    assert places(report) == found and not report.coverage.gaps(with_experiments=not found)
    assert len(followed) < DATA_TURNS + 20


JOINS = {
    "stack": lambda steps: torch.stack(steps).flatten(),
    "cat": torch.cat,
    "by keyword": lambda steps: torch.cat(tensors=steps),
    "reversed": lambda steps: torch.cat(steps[::-1]),
}


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize(("axis", "codes"), [(0, []), (1, ["RG302"])])
def test_a_long_list_keeps_its_order(join, axis, codes):
    model = Tagger()
    with rnnguard.watch() as report:
        for tokens, tags in loader(size=LONG + 1, rows=LONG + 1, columns=LONG):
            targets = JOINS[join]([tags.select(axis, at) for at in range(tags.size(axis))])
            F.cross_entropy(model(tokens).flatten(0, 1), targets)
    assert [finding.code for finding in report.findings] == codes


def test_the_same_loop_is_followed_again_for_other_data():
    text, model = torch.arange(5000) % 20, Tagger(batch_first=False)
    with rnnguard.watch() as report:
        windows(text, LONG)
        model(windows(text, 6))
    assert places(report) == [("RG101", SWAP_LINE)]


def test_a_deep_frozen_model_is_no_loop_on_plain_data():
    frozen = nn.Sequential(*(nn.Linear(3, 3) for _ in range(LONG))).requires_grad_(False)
    with rnnguard.watch() as report:
        for x in DataLoader(torch.rand(4, 7, 3), 4, shuffle=True):
            nn.GRU(3, 4)(frozen(x))
    assert [finding.code for finding in report.findings] == ["RG101"]
