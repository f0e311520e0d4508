"""Each kind of evidence shows a swap, and its near miss shows nothing, whether the program is run or linted."""

from textwrap import dedent

import pytest
from front_ends import FRONT_ENDS, expect_gap

PRELUDE = """
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset, default_collate
"""

# Findings are marked on their lines.
SNIPPETS = {
    "names from unpacking": """
        x = torch.ones(5, 5, 3)
        B, T, C = x.shape
        nn.GRU(3, 4)(x.transpose(0, 1))
        nn.GRU(3, 4)(x)  # RG101
    """,
    "a lone name on the rows": """
        x = torch.ones(5, 6, 3)
        length = len(x)
        nn.GRU(3, 4, batch_first=True)(x)
    """,
    "a lone name behind the rows": """
        x = torch.ones(5, 6, 3)
        seq_len = x.size(1)
        nn.GRU(3, 4)(x)  # RG101
    """,
    "einops names": """
        from einops import rearrange
        nn.GRU(3, 4)(rearrange(torch.ones(5, 5, 3), "b t d -> t b d"))
        nn.GRU(3, 4)(rearrange(torch.ones(5, 3, 5), "b d t -> b t d"))  # RG101
    """,
    "padding": """
        rows = [torch.ones(n, 3) for n in (2, 3, 1)]
        nn.GRU(3, 4)(pad_sequence(rows))
        nn.GRU(3, 4, batch_first=True)(pad_sequence(rows))  # RG101
    """,
    "padding that may be of the objects in each frame": """
        counts = (3, 5, 4, 5, 2, 3)
        x = pad_sequence([torch.ones(n, 3) for n in counts], batch_first=True)
        labels = pad_sequence([torch.zeros(n).long() for n in counts], batch_first=True)
        F.cross_entropy(nn.GRU(3, 4)(x)[0].flatten(0, 1), labels.flatten())
        F.mse_loss(nn.GRU(3, 4, batch_first=True)(x.transpose(0, 1))[0][:, -1], torch.ones(5, 4))
    """,
    "padded token ids": """
        ids = pad_sequence([torch.zeros(n).long() for n in (2, 4, 1)], batch_first=True)
        nn.GRU(3, 4)(nn.Embedding(5, 3)(ids))  # RG101
    """,
    "padding of what are called sequences": """
        sequences = [torch.ones(n, 3) for n in (2, 4, 1)]
        nn.GRU(3, 4)(pad_sequence([each * 2 for each in sequences], batch_first=True))  # RG101
    """,
    "padding whose last entry is read": """
        parts, lengths = [torch.ones(n, 3) for n in (2, 4, 1)], torch.tensor([2, 4, 1])
        out, _ = nn.GRU(3, 4)(pad_sequence(parts, batch_first=True))  # RG101
        F.mse_loss(out[:, -1], torch.ones(3, 4))
        out, _ = nn.GRU(3, 4)(pad_sequence(parts, batch_first=True))  # RG101
        F.mse_loss(out[torch.arange(3), lengths - 1], torch.ones(3, 4))
    """,
    "padding that the layer has run along before": """
        gru = nn.GRU(3, 4)
        gru(pad_sequence([torch.ones(n, 3) for n in (2, 4, 1)]))
        gru(pad_sequence([torch.ones(n, 3) for n in (2, 4, 1)], batch_first=True))  # RG101
    """,
    "targets shifted by their values": """
        text = torch.randint(20, (6, 7)).numpy()
        x, y = torch.from_numpy(text[:, :-1]), torch.from_numpy(text[:, 1:])
        out, _ = nn.GRU(4, 20)(nn.Embedding(20, 4)(x))  # RG101
        F.cross_entropy(out.flatten(0, 1), y.flatten())
    """,
    "a shift along the batch": """
        for text in DataLoader(torch.randint(20, (6, 7)), batch_size=6, shuffle=True):
            x = text[:-1]
            y = text[1:]  # RG103
            out, _ = nn.GRU(4, 20, batch_first=True)(nn.Embedding(20, 4)(x))
            F.cross_entropy(out.flatten(0, 1), y.flatten())
    """,
    "unshuffled sliding windows": """
        series = torch.randn(40, 1)
        for x in DataLoader(torch.stack([series[i : i + 6] for i in range(8)]), batch_size=8):
            nn.GRU(1, 4, batch_first=True)(x)
            nn.GRU(1, 4)(x)  # RG101
    """,
    "a minibatch picked at random": """
        x, y, rows = torch.ones(30, 6, 5), torch.ones(30, 6, 4), torch.randperm(30)[:8]
        out, _ = nn.GRU(5, 4)(x[rows])  # RG101
        F.mse_loss(out, y[rows])
    """,
    "a convolution's batch": """
        for x in DataLoader(torch.ones(10, 2, 7), batch_size=5):
            features = nn.Conv1d(2, 3, 2)(x)
            nn.GRU(3, 4)(features.permute(2, 0, 1))
            nn.GRU(3, 4)(features.permute(0, 2, 1))  # RG101
    """,
    "an unknown operation": """
        batch, seq_len = 4, 7
        nn.GRU(3, 4)(torch.special.i0(torch.ones(batch, seq_len, 3)))
    """,
    "a state viewed beside the real batch": """
        out, h = nn.GRU(3, 4, batch_first=True, bidirectional=True)(torch.ones(6, 5, 3))
        torch.bmm(out, h.transpose(0, 1).reshape(-1, 8, 1))
        torch.bmm(out, h.view(-1, 8, 1))  # RG102
    """,
    "a bidirectional output that is shifted afterwards": """
        text = torch.randint(20, (3, 7))
        out, _ = nn.GRU(4, 10, batch_first=True, bidirectional=True)(nn.Embedding(20, 4)(text))  # RG401
        F.cross_entropy(out[:, :-1].mT, text[:, 1:])
    """,
    "a suppressed finding has no consequences": """
        batch, seq_len = 4, 7
        out, _ = nn.GRU(3, 3)(torch.ones(batch, seq_len, 3))  # rnnguard: ignore[batch-time-swap]
        nn.GRU(3, 3)(out)
    """,
    "a suppressed finding hides no other": """
        batch, seq_len = 4, 7
        out, _ = nn.GRU(3, 1)(torch.ones(batch, seq_len, 3))  # rnnguard: ignore[RG101]
        F.mse_loss(out[-1], torch.ones(7))  # RG303
    """,
    "nor a second of its own rule": """
        for x, y in DataLoader(TensorDataset(torch.ones(5, 5, 3), torch.ones(5, 4)), 5, shuffle=True):
            out, _ = nn.GRU(3, 4, batch_first=True)(x)
            first = out[-1]  # rnnguard: ignore[RG103]
            second = out.mean(0)  # RG103
            F.mse_loss(first + second, y)
    """,
    "a batch of one whose state was resized to fit the swap": """
        batch_size, seq_len = 1, 8
        x = torch.ones(batch_size, seq_len, 3)
        nn.GRU(3, 4)(x, torch.zeros(1, x.size(1), 4))  # RG101
    """,
    "a state that fits the swapped input": """
        nn.GRU(3, 4)(torch.ones(1, 8, 3), torch.zeros(1, 1, 4))  # RG101
    """,
    "layers folded into the batch": """
        _, h = nn.GRU(3, 4, num_layers=2, batch_first=True)(torch.ones(6, 5, 3))
        last = h.view(-1, 4)  # RG102
        F.mse_loss(last, torch.ones(6, 4))
    """,
    "stacked layers that disagree": """
        out, _ = nn.GRU(3, 4, batch_first=True)(torch.ones(5, 6, 3))
        nn.GRU(4, 4)(out.transpose(0, 1))
        nn.GRU(4, 4, batch_first=True)(out.transpose(0, 1))
        nn.GRU(4, 4)(out)  # RG101
    """,
    "evaluation in another layout than training": """
        gru = nn.GRU(3, 4)
        for _ in range(3):
            gru(torch.ones(30, 8, 3))
        gru(torch.ones(30, 12, 3))
        gru(torch.ones(12, 30, 3))  # RG101
    """,
    "a convolution before a classifier": """
        features = nn.Conv1d(2, 3, 2)(torch.ones(5, 2, 7))
        out, _ = nn.GRU(3, 4)(features.permute(0, 2, 1))  # RG101
        F.cross_entropy(out.flatten(0, 1), torch.zeros(30).long())
    """,
    "padding in the values": """
        ids = torch.tensor([[3] * n + [0] * (9 - n) for n in (4, 9, 2, 6, 3)])
        nn.GRU(4, 4, batch_first=True)(nn.Embedding(5, 4)(ids))
        nn.GRU(4, 4)(nn.Embedding(5, 4)(ids))  # RG101
    """,
    "padded rows that are sorted, and so look ragged both ways": """
        ids = torch.tensor([[3] * n + [0] * (9 - n) for n in (9, 6, 4, 3, 2)])
        nn.GRU(4, 4)(nn.Embedding(5, 4)(ids))
    """,
    "one-hot inputs with shifted targets": """
        text = torch.randint(20, (6, 8)).numpy()
        x, y = torch.from_numpy(torch.eye(20).numpy()[text[:, :-1]]), torch.from_numpy(text[:, 1:])
        out, _ = nn.GRU(20, 20)(x)  # RG101
        F.cross_entropy(out.flatten(0, 1), y.flatten())
    """,
    "one column two steps ahead, in a loss written by hand": """
        table = torch.randn(6, 12, 3).numpy()
        x, y = torch.from_numpy(table[:, :-2]), torch.from_numpy(table[:, 2:, 1:2])
        out, _ = nn.GRU(4, 1)(nn.Linear(3, 4)(x))  # RG101
        ((out - y) ** 2).mean().backward()
    """,
    "targets that were not shifted": """
        text = torch.randint(20, (6, 8))
        out, _ = nn.GRU(4, 20, batch_first=True)(nn.Embedding(20, 4)(text))
        F.cross_entropy(out.mT, text)  # RG401
    """,
    "a metric in another order": """
        for x, y in DataLoader(TensorDataset(torch.ones(4, 7, 3), torch.ones(4, 7)), 4):
            best = nn.GRU(3, 5)(x.transpose(0, 1))[0].argmax(-1)
            best.t().flatten() == y.flatten()
            best.flatten() == y.flatten()  # RG302
    """,
    "an NLL written with two indices": """
        tags = torch.randint(5, (4, 7)).flatten()
        scores = nn.GRU(3, 5, batch_first=True)(torch.ones(4, 7, 3))[0].reshape(-1, 5)
        scores = scores.log_softmax(0)  # RG103
        scores[torch.arange(28), tags].sum().backward()
    """,
    "the first step as a summary": """
        out, _ = nn.GRU(3, 4, batch_first=True)(torch.ones(6, 5, 3))
        for t in range(5):
            F.mse_loss(out[:, t], torch.ones(6, 4))
        F.mse_loss(out[:, 0] + out[:, -1], torch.ones(6, 4))
        F.mse_loss(out[:, 0], torch.ones(6, 4))  # RG103
    """,
    "sizes exchanged by a reshape, and a reshape that is undone": """
        out, _ = nn.GRU(3, 4, batch_first=True)(torch.ones(6, 5, 3))
        F.mse_loss(out.reshape(6, 4, 5).relu().flatten(1), torch.ones(6, 20))
        F.mse_loss(out.reshape(6, 4, 5).sum(2), torch.ones(6, 4))  # RG102
    """,
    "a state dropped in generation": """
        gru, state = nn.GRU(3, 3), None
        for _ in range(12):
            _, state = gru(torch.ones(1, 1, 3), state)
        for _ in range(12):
            gru(torch.ones(1, 1, 3), torch.zeros(1, 1, 3))  # RG107
    """,
    "states kept in a buffer": """
        gru, states, h = nn.GRU(3, 3), torch.zeros(13, 1, 2, 3), torch.zeros(1, 2, 3)
        for t in range(12):
            states[t + 1].copy_(gru(torch.ones(1, 2, 3), states[t])[1].detach())
        for t in range(12):
            h.data.copy_(gru(torch.ones(1, 2, 3), h)[1])
    """,
    "the old Variable wrapper": """
        from torch.autograd import Variable
        for x in DataLoader(torch.ones(8, 7, 3), batch_size=4, shuffle=True):
            x = Variable(x)
            nn.GRU(3, 4)(x)  # RG101
    """,
    "a series that a shuffled loader has also read": """
        series = torch.ones(12, 2, 3)
        for x in DataLoader(series, batch_size=4, shuffle=True):
            nn.Linear(3, 1)(x)
        nn.GRU(3, 4)(series)
    """,
    "a batch cut from the features": """
        batch = 5
        rows = nn.Linear(3, 24)(torch.ones(batch, 3)).view(-1, 6, 4)
        nn.GRU(4, 2, batch_first=True)(rows)
        nn.GRU(4, 2)(rows)  # RG101
    """,
    "two operands reshaped alike, and reshaped back": """
        out, _ = nn.GRU(3, 4, batch_first=True)(torch.ones(6, 5, 3))
        both = out.relu().reshape(6, 4, 5) + out.tanh().reshape(6, 4, 5)
        F.mse_loss(both.reshape(6, 5, 4), torch.ones(6, 5, 4)).backward()
    """,
    "prediction and target reshaped alike": """
        import os
        batch, seq_len = 4, 7
        x = torch.ones(seq_len, batch, 3).relu()
        out = nn.GRU(3, 3)(x)[0]
        F.mse_loss(out.reshape(batch, seq_len, 3), x.reshape(batch, seq_len, 3)).backward()
        steps = torch.cat([nn.GRU(3, 3)(x[t : t + 1])[0] for t in range(len(os.sep * 7))])
        F.mse_loss(steps.view(batch, -1), x.view(batch, -1))
    """,
    "a rule that gives advice": """
        out, _ = nn.GRU(3, 4, batch_first=True, bidirectional=True)(torch.ones(6, 5, 3))
        F.mse_loss(out[:, -1], torch.ones(6, 8))
    """,
    "a state pair given to a linear layer": """
        _, state = nn.LSTM(3, 4)(torch.ones(5, 2, 3))
        nn.Linear(4, 1)(state)  # RG204
    """,
}

# Every snippet or collate function that a front end gets wrong, and why. A "known gap" has no good reason.
MISSED = {
    "one column two steps ahead, in a loss written by hand": {"lint": "only values show a shift of several steps"},
    "targets that were not shifted": {"lint": "the targets are compared with the inputs by their values"},
    "a state dropped in generation": {"lint": "it follows two turns of a loop, and the rule waits for more"},
    "padding in the values": {"lint": "only the values show the padding"},
}
REJECTED_BY_TORCH = {
    "a state pair given to a linear layer",
    "a state that fits the swapped input",
    "layers folded into the batch",
}


def assert_findings_as_marked(front_end, source, folder, raises=False):
    script, source = folder / "snippet.py", PRELUDE + dedent(source)
    script.write_text(source, encoding="utf-8")
    marked = [(line[-5:], number) for number, line in enumerate(source.split("\n"), 1) if "# RG" in line]
    findings = FRONT_ENDS[front_end](script, raises)
    assert [(finding.code, finding.line) for finding in findings] == marked, findings


def test_the_lists_name_snippets():
    assert MISSED.keys() | REJECTED_BY_TORCH <= {*SNIPPETS, *COLLATE_FUNCTIONS}


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(name, front_end, request, tmp_path):
    expect_gap(request, MISSED, name, front_end)
    assert_findings_as_marked(front_end, SNIPPETS[name], tmp_path, raises=name in REJECTED_BY_TORCH)


COLLATE_FUNCTIONS = ["default_collate", "padded", "from_lists"]
LOADING = """
    from dataclasses import dataclass

    @dataclass
    class Batch:
        tokens: torch.Tensor
        tags: torch.Tensor

        def values(self):
            return self.tokens, self.tags

    def padded(samples):
        return Batch(*(pad_sequence([each[key] for each in samples], batch_first=True) for key in ("tokens", "tags")))

    def from_lists(samples):
        return {key: torch.tensor([each[key].tolist() for each in samples]) for key in ("tokens", "tags")}

    samples = [{"tokens": torch.randint(20, (7,)), "tags": torch.randint(20, (7,))} for _ in range(8)]
    for batch in DataLoader(samples, batch_size=4, shuffle=True, collate_fn=COLLATE, num_workers=WORKERS):
        tokens, tags = batch.values()
        embedded = nn.Embedding(20, 8)(tokens)
        nn.GRU(8, 12, batch_first=True)(embedded)
        nn.GRU(8, 12)(embedded)  # RG101
"""


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.parametrize("collate", COLLATE_FUNCTIONS)
def test_batches_of_any_kind(collate, workers, front_end, request, tmp_path):
    expect_gap(request, MISSED, collate, front_end)
    assert_findings_as_marked(front_end, LOADING.replace("COLLATE", collate).replace("WORKERS", workers), tmp_path)
