"""Dropped results, wrong widths, stuck states, positions and heads: each mistake beside its near misses."""

import json
from textwrap import dedent

import pytest
import torch
from front_ends import execute, lint_results
from torch import nn

import rnnguard

PRELUDE = """
import contextlib, time
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

batches = DataLoader(TensorDataset(torch.randn(15, 7, 8), torch.randn(15, 1)), batch_size=5, shuffle=True)
texts = DataLoader(TensorDataset(torch.randint(20, (15, 9))), batch_size=5, shuffle=True)
gru, cell, both = nn.GRU(8, 8, batch_first=True), nn.GRUCell(8, 8), nn.LSTM(8, 6, batch_first=True, bidirectional=True)
embed, head, score = nn.Embedding(20, 8), nn.Linear(8, 20), nn.Linear(8, 1)
encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
"""
START = """
    h = nn.GRU(8, 8, batch_first=True)(torch.randn(3, 7, 8))[1]
    token = torch.ones(3, 1, dtype=torch.long)
"""
ONE = """
    h = nn.GRU(8, 8, batch_first=True)(torch.randn(1, 7, 8))[1]
    def step(token, state):
        out, state = gru(embed(token), state){}
        return head(out[:, -1]), state
"""

# A line is marked with what both front ends say of it, or with `run:` if only a run does.
SNIPPETS = {
    "a mask under a condition is dropped": """
    def attend(q, mask=None):
        scores = q @ q.mT
        if mask is not None:
            scores.masked_fill(mask == 0, -1e9)  # RG108
        return scores.softmax(-1) @ q
    attend(torch.randn(3, 7, 8), torch.ones(7, 7).tril())
    """,
    "a dropped transpose hides the swap that follows": """
    layer = nn.GRU(8, 8)
    for x, y in batches:
        x.permute(1, 0, 2).contiguous()  # RG108
        layer(x)
    """,
    "functions are dropped": """
    def join(a, b):
        torch.cat((a, b), dim=1)  # RG108
        F.dropout(a, 0.5)  # RG108
        return a
    join(torch.randn(3, 2), torch.randn(3, 2))
    """,
    "gradients are not clipped": """
    score(torch.randn(3, 8)).sum().backward()
    for p in score.parameters():
        p.grad.data.clamp(-1, 1)  # RG108
    """,
    "calls in place": """
    def change(x, y):
        x.add_(1)
        x.view(-1).zero_()
        F.relu(x, inplace=True)
        F.relu(x, True)
        F.dropout(x, 0.5, True, True)
        torch.add(x, y, out=x)
        x.to("cpu")
        _ = x.t()
        return x
    change(torch.randn(3, 2), torch.randn(3, 2))
    """,
    "calls that are tried, timed or shown": """
    x = torch.randn(3, 4)
    x.softmax(-1)

    def run(x):
        try:
            x.view(2, 6)
        except RuntimeError:
            pass
        with contextlib.suppress(RuntimeError):
            x.unsqueeze(1)
        for _ in range(3):
            F.softmax(x, -1)
        start = time.perf_counter()
        torch.tanh(x)
        took = time.perf_counter() - start
        total = 0
        torch.sigmoid(x)
        return torch.sigmoid(x), took, total
    def unused(x):
        x.unsqueeze(0)
    run(x), unused(x)
    """,
    "a module's own softmax": """
    class Scorer(nn.Module):
        def softmax(self, x):
            self.kept = x.softmax(-1)
        def log_softmax(self):
            self.kept = self.kept.log()
        def forward(self, x):
            self.softmax(x)
            self.log_softmax()
            return self.kept
    scorer = Scorer()
    for x, y in batches:
        scorer.softmax(x)
        scorer(x)
    """,
    "a trainer that logs": """
    class Trainer:
        log = backward = lambda *_: None
    trainer = Trainer()
    for x, y in batches:
        trainer.log({"loss": x.mean()})
        trainer.backward(x)
    """,
    "methods of other classes": """
    class Graph:
        def view(self): ...
        def detach(self): ...
    def forward(x):
        seen, graph = set(), Graph()
        seen.add(x)
        graph.view()
        graph.detach()
        return seen, graph, x.softmax(-1)
    forward(torch.randn(3))
    """,
    "a view that only checks the sizes": """
    out = gru(torch.randn(3, 7, 8))[0]
    out.view(3, 7, 8)
    head(out)
    """,
    "a linear layer for one direction": """
    _, (h, _) = both(torch.randn(4, 7, 8))
    nn.Linear(6, 2)(torch.cat([h[-2], h[-1]], dim=1))  # RG104
    """,
    "a linear layer for both directions gets one": """
    tail = nn.Sequential(nn.Dropout(), nn.Linear(12, 2))
    tail(both(torch.randn(4, 7, 8))[1][0][-1])  # RG104
    """,
    "a layer norm": "nn.LayerNorm(6)(both(torch.randn(4, 7, 8))[0])  # RG104",
    "a batch norm along time": "nn.BatchNorm1d(8)(gru(torch.randn(4, 7, 8))[0])  # RG104",
    "a group norm along time": "nn.GroupNorm(2, 8)(gru(torch.randn(4, 7, 8))[0])  # RG104",
    "a convolution along features": "nn.Conv1d(8, 4, 3)(encoder(torch.randn(4, 7, 8)))  # RG104",
    "a weight of one's own": "both(torch.randn(4, 7, 8))[0] @ nn.Parameter(torch.randn(6, 1))  # run: RG104",
    "a functional form": "F.linear(both(torch.randn(4, 7, 8))[0], torch.randn(2, 6))  # run: RG104",
    "keys of another width": """
    memory = both(torch.randn(4, 7, 8))[0]
    nn.MultiheadAttention(8, 2, batch_first=True)(torch.randn(4, 3, 8), memory, memory)  # RG104
    """,
    "a width that changes in a late step": """
    flat = nn.Linear(56, 1)
    for step in range(60):
        out = gru(torch.randn(4, 7 - (step == 50), 8))[0]
        flat(out.flatten(1)).sum().backward()  # run: RG104
    """,
    "a stack that was filled by name": """
    stack = nn.ModuleDict()
    stack.add_module("narrow", nn.Linear(12, 4))
    out = both(torch.randn(4, 7, 8))[0]
    for layer in stack.values():
        out = layer(out)
    nn.Linear(4, 1)(out)
    """,
    "the last step of the last sample": """
    for x, y in batches:
        F.mse_loss(score(gru(x)[0][-1, -1, :]), y)  # RG103
    """,
    "the last sample, with its own target": """
    for x, y in batches:
        F.mse_loss(score(gru(x)[0][-1, -1, :]), y[-1])
    """,
    "widths that fit": """
    out = both(torch.randn(4, 7, 8))[0]
    tied = nn.Linear(6, 2)
    tied.weight = nn.Parameter(torch.randn(2, 12))
    tied(out), nn.LayerNorm([7, 12])(out), nn.BatchNorm1d(7)(out), nn.LazyLinear(3)(out)
    nn.BatchNorm1d(3, affine=False, track_running_stats=False)(out)
    nn.Conv1d(12, 4, 3, groups=2)(out.transpose(1, 2)), nn.Conv1d(7, 4, 3)(out[0])
    nn.MultiheadAttention(8, 2, kdim=12, vdim=12, batch_first=True)(torch.randn(4, 3, 8), out, out)
    """,
    "a decoder drops its state": START
    + """
    with torch.no_grad():
        for t in range(12):
            out, _ = gru(embed(token), h)  # RG107
            token = head(out).argmax(-1)
    """,
    "the state is made anew from the same numbers": START
    + """
    for _ in range(6):
        out, new = gru(embed(token), torch.tanh(h).contiguous())  # run: RG107
        token = head(out).topk(1)[1].squeeze(-1).detach()
    """,
    "the state of a prompt is never renewed": ONE.format("  # RG107")
    + """
    with torch.no_grad():
        for letter in torch.randint(20, (12,)):
            scores, h = step(letter.view(1, 1), h)
        for _ in range(12):
            scores, _ = step(torch.multinomial(scores.softmax(-1), 1), h)
    """,
    "the token goes through Python": ONE.format("  # run: RG107")
    + """
    words = [1]
    with torch.no_grad():
        while len(words) < 12:
            scores, _ = step(torch.LongTensor([[words[-1]]]), h)
            words.append(scores.argmax().item())
    """,
    "teacher forcing along t": """
    for (rows,) in texts:
        h = gru(embed(rows))[1][0]
        outs = [cell(embed(rows[:, t]), h) for t in range(8)]  # RG107
    """,
    "teacher forcing along the targets": """
    for (rows,) in texts:
        h, loss = gru(torch.randn(5, 7, 8))[1][0], 0
        for i in range(8):
            new = cell(embed(rows[:, i]), h)  # RG107
            loss = loss + F.cross_entropy(head(new), rows[:, i + 1])
        loss.backward()
    """,
    "the state is carried in every way": START
    + """
    for t in range(12):
        out, h = gru(embed(token), h)
        token = head(out).argmax(-1)
    with torch.no_grad():
        a = torch.tanh(torch.randn(1, 3, 8))
        b, c, d, e = a.clone(), a.clone(), a.clone(), a.clone()
        for t in range(12):
            out, new = gru(embed(token), a)
            a.data.copy_(new)
            token = head(out).argmax(-1)
        for t in range(12):
            out, new = gru(embed(token), b)
            b[0] = new[0]
            token = head(out).argmax(-1)
        for t in range(12):
            out, new = gru(embed(token), c)
            c = torch.from_numpy(new.numpy().copy())
            token = head(out).argmax(-1)
        for t in range(12):
            out, new = gru(embed(token), d)
            d.data = new.data
            token = head(out).argmax(-1)
        for t in range(12):
            out, new = gru(embed(token), e)
            e.numpy()[:] = new.numpy()
            token = head(out).argmax(-1)
    """,
    "finished rows keep their state": START
    + """
    for t in range(12):
        out, new = gru(embed(token), h)
        h = torch.where(torch.full((1, 3, 1), t > 1), h, new)
        token = head(out).argmax(-1)
    """,
    "candidates are scored from one state": """
    for x, y in batches:
        h, options = gru(x)[1][0], torch.randint(20, (5, 6))
        scores = torch.cat([score(cell(embed(options[:, k]), h)) for k in range(6)], 1)
        F.cross_entropy(scores, torch.randint(6, (5,))).backward()
    """,
    "each token is tried from one state": ONE.format("")
    + """
    table = [step(torch.tensor([[t]]), h)[0].argmax().item() for t in range(20)]
    """,
    "beams with a list of states": ONE.format("")
    + """
    beams = [(0.0, torch.tensor([[1]]), h)]
    with torch.no_grad():
        for t in range(8):
            grown = []
            for total, token, state in beams:
                scores, state = step(token, state)
                best, tokens = scores.log_softmax(-1).topk(4)
                grown += [(total + best[0, k].item(), tokens[:, k : k + 1], state) for k in range(4)]
            beams = sorted(grown, key=lambda beam: -beam[0])[:4]
    """,
    "a growing prefix": START
    + """
    for t in range(12):
        out, _ = gru(embed(token), h)
        token = torch.cat([token, head(out[:, -1:]).argmax(-1)], 1)
    """,
    "a transducer keeps its state at a blank": ONE.format("")
    + """
    token = torch.tensor([[1]])
    for t in range(20):
        scores, new = step(token, h)
        if t % 7 == 0:
            token, h = scores.argmax(-1, keepdim=True), new
    """,
    "one row of a time-first table": """
    pe = torch.randn(50, 1, 8)
    for x, y in batches:
        x = x.transpose(0, 1)
        seq_len = x.size(0)
        x = x + pe[seq_len]  # RG103
    """,
    "a time-first table that does not fit": """
    for x, y in batches:
        x + torch.randn(20, 1, 8)[: x.size(1)]  # run: RG103
    """,
    "one row of a learnt table": """
    pe = nn.Parameter(torch.randn(1, 50, 8))
    for x, y in batches:
        encoder(x + pe[:, x.size(1)].detach())  # RG103
    """,
    "one row for each layer, or for the next step": """
    pe = torch.randn(1, 50, 8)
    for x, y in batches:
        for step in range(9):
            x = x + pe[:, step]
        new = x[:, -1:] + pe[:, x.size(1)]
        encoder(x + pe[:, : x.size(1)])
    """,
    "positions are looked up by sample": """
    for x, y in batches:
        positions = torch.arange(x.size(0)).unsqueeze(1).expand(x.size(0), x.size(1))
        encoder(x + embed(positions))  # RG103
    """,
    "positions are looked up by step, and variables by row": """
    for x, y in batches:
        encoder(x + embed(torch.arange(7).unsqueeze(0).expand(5, 7)))
    encoder(torch.randn(4, 7, 8) + embed(torch.arange(4))[:, None])
    """,
    "positions by sample, with no layer of torch's": """
    pos_table = torch.randn(50, 1, 8)
    for x, y in batches:
        x = x + pos_table[: x.size(0)]  # RG103
        F.mse_loss(score(((x @ x.mT).softmax(-1) @ x).mean(1)), y).backward()
    """,
    "positions by sample, in a batch of one": """
    pe = torch.randn(50, 1, 8)
    for (x,) in DataLoader(TensorDataset(torch.randn(4, 7, 8)), shuffle=True):
        encoder(x + pe[: x.size(0)])  # run: RG103
    """,
    "weights of one, and a target for each step": """
    for x, y in batches:
        out = gru(x)[0]
        weights = score(out).softmax(-1)  # RG103
        context = (F.dropout(weights, 0.1) * out).sum(1, keepdim=True)
        F.mse_loss(out + context, torch.randn(5, 7, 8)).backward()
    """,
    "one expert, and one key": """
    for x, y in batches:
        out = gru(x)[0]
        mixed = (score(out).softmax(-1).unsqueeze(-1) * out.unsqueeze(2)).sum(2)
        key = out[:, -1].unsqueeze(1)
        seen = mixed + (mixed @ key.mT).softmax(-1) @ key
        F.mse_loss((seen @ seen.mT).softmax(-1) @ seen, torch.randn(5, 7, 8)).backward()
    """,
    "patches by a reshape": """
    maps = nn.Conv2d(3, 8, 4, stride=4)(torch.randn(5, 3, 12, 12))
    encoder(maps.reshape(5, maps.shape[2] * maps.shape[3], 8))  # RG102
    """,
    "patches by a transpose": """
    maps = nn.Conv2d(3, 8, 4, stride=4)(torch.randn(5, 3, 12, 12))
    encoder(maps.flatten(2).transpose(1, 2))
    """,
}
for _order, _back in (("0, 2, 1, 3", "0, 2, 1, 3"), ("0, 2, 3, 1", "0, 3, 1, 2")):
    for _mixing in ("torch.fft.irfft(torch.fft.rfft(heads))", "(heads @ heads.mT).softmax(-1) @ heads"):
        for _merging in (".reshape(5, 6, -1)  # RG102", f".permute({_back}).reshape(5, 6, -1)"):
            SNIPPETS[f"heads as ({_order}) through {_mixing}{_merging}"] = f"""
            for x, y in batches:
                heads = nn.Linear(8, 8)(x[:, :6]).view(5, 6, 2, -1).permute({_order})
                heads = {_mixing}
                merged = heads{_merging}
                F.mse_loss(score(merged), torch.randn(5, 6, 1)).backward()
            """
for _masking in ("pass", "s = s.masked_fill(later, -1e9)", "s[..., later] = -1e9", "s += later * -1e9"):
    SNIPPETS[f"scrambled heads, and then {_masking}"] = f"""
    qkv, later = nn.Linear(8, 24), torch.ones(6, 6).triu(1).bool()
    for (rows,) in DataLoader(TensorDataset(torch.randint(20, (15, 7))), batch_size=5, shuffle=True):
        q, k, v = (z.reshape(5, 2, 6, 4) for z in qkv(embed(rows[:, :-1])).chunk(3, dim=-1))  # RG102
        s = q @ k.mT / 2
        {_masking}
        weights = s.softmax(-1){"  # RG401" * (_masking == "pass")}
        out = head((weights @ v).transpose(1, 2).reshape(5, 6, 8))
        F.cross_entropy(out.flatten(0, 1), rows[:, 1:].flatten()).backward()
    """


def watched(script):
    try:
        with rnnguard.watch() as report:
            execute(script)
    except (RuntimeError, AssertionError):
        if not any(each.torch_raises for each in report.findings):
            raise
    return report


def written(tmp_path, snippet):
    script = tmp_path / "snippet.py"
    script.write_text(PRELUDE + dedent(snippet), encoding="utf-8")
    return script


@pytest.mark.parametrize("front_end", [watched, lint_results], ids=["run", "lint"])
@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(name, front_end, tmp_path):
    script = written(tmp_path, SNIPPETS[name])
    lines = enumerate(script.read_text(encoding="utf-8").split("\n"), 1)
    marked = [(at, line[-5:]) for at, line in lines if "# RG" in line or ("# run: RG" in line and front_end is watched)]
    findings = front_end(script).findings
    assert sorted((each.line, each.code) for each in findings) == marked, findings


@pytest.mark.parametrize("front_end", [watched, lint_results], ids=["run", "lint"])
@pytest.mark.parametrize("rows", [1, 4])
def test_single_steps_are_only_advice_when_evaluation_comes_first(front_end, rows, tmp_path):
    snippet = f"""
    def model(x):
        return score(gru(x.unsqueeze(1))[0][:, -1])
    with torch.no_grad():
        for x in torch.randn(48, 8).split({rows}):
            F.mse_loss(model(x), torch.randn({rows}, 1))
    for x, y in batches:
        F.mse_loss(model(x[:, 0]), y).backward()
    """
    results = front_end(written(tmp_path, snippet))
    assert not results.findings
    assert [each.code for each in results.advice if each.code != "RG109"] == ["RG107"]


def test_lint_finds_a_dropped_result_with_no_layer_and_spares_the_end_of_a_cell(tmp_path):
    cells = ["import torch\nx = torch.ones(3)", "x.unsqueeze(0)", "x.unsqueeze(1)\nprint(x)", "x"]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": each} for each in cells]
    notebook = tmp_path / "notes.ipynb"
    notebook.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}), encoding="utf-8")
    assert [(each.code, each.location.cell) for each in lint_results(notebook).findings] == [("RG108", 3)]


class Classifier(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gru, self.fc = nn.GRU(8, 6, batch_first=True, bidirectional=True), nn.Linear(width, 2)

    def forward(self, x):
        return self.fc(self.gru(x)[0].mean(1))


def test_guard_names_the_layer_and_the_cause_of_a_wrong_width():
    with pytest.raises(rnnguard.ShapeError, match=r"(?s)`self.fc` is given 12 features.*bidirectional.*in_features=12"):
        rnnguard.guard(Classifier(6))(torch.randn(4, 7, 8))


def test_another_failure_of_a_linear_layer_is_left_as_it_is():
    model = Classifier(12)
    model.fc.double()
    with pytest.raises(RuntimeError, match="dtype"), rnnguard.watch() as report:
        model(torch.randn(4, 7, 8))
    assert not report.findings
