"""Special cases that no sample program needs. Without its special case, each of these programs gets another result."""

import re
from contextlib import suppress
from textwrap import dedent

import pytest
from front_ends import execute, lint_results

import rnnguard

PRELUDE = """
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence as pack, pad_packed_sequence as unpack, pad_sequence
from torch.utils.data import DataLoader, TensorDataset

batches = DataLoader(TensorDataset(torch.randn(12, 7, 8), torch.randint(3, (12,))), batch_size=6, shuffle=True)
gru, lstm, head = nn.GRU(8, 5, batch_first=True), nn.LSTM(8, 5, batch_first=True), nn.Linear(5, 3)
embed = nn.Embedding(20, 8)
"""

# For both front ends. Findings and advice are marked on their lines, with words from their severity, message or help.
BOTH = {
    "channels before time, regrouped into other features": """
        for x, y in batches:
            maps = nn.Conv2d(1, 4, 1)(x.mT.unsqueeze(1))
            nn.GRU(32, 5, batch_first=True)(maps.permute(0, 3, 1, 2).reshape(6, 7, 32))
            nn.GRU(32, 5, batch_first=True)(maps.reshape(6, 7, 32))  # RG102 mixes
    """,
    "steps taken for a linear layer's features": """
        out, _ = gru(torch.ones(6, 7, 8))
        head(out.mT.reshape(6, 7, 5))  # RG102 mixes
    """,
    "a scrambled input that is packed": """
        for x, y in batches:
            pack(x.reshape(7, 6, 8), [7, 6, 5, 4, 3, 2])  # RG102 error
    """,
    "a second reshape after the faulty one": """
        for x, y in batches:
            x = x.reshape(7, 6, 8)  # RG102 mixes
            gru(x.reshape(7, 6, 2, 4).permute(0, 2, 1, 3).reshape(6, 7, 8))
    """,
    "a softmax over one score": """
        for x, y in batches:
            out, _ = gru(x)
            weights = nn.Linear(5, 1)(out).softmax(-1)  # RG103 every weight is 1
            F.cross_entropy(head((weights * out).sum(1)), y)
    """,
    "a layer's pair given to the next layer": """
        nn.GRU(5, 5)(gru(torch.ones(6, 7, 8)))  # RG104 pass on only the output
    """,
    "token ids given to a layer": """
        gru(torch.zeros(6, 7).long())  # RG104 nn.Embedding
    """,
    "a series without a feature axis": """
        nn.GRU(1, 5)(torch.ones(6, 7))  # RG104 unsqueeze(-1)
    """,
    "an image's channel given to a layer": """
        gru(torch.ones(6, 1, 7, 8))  # RG104 squeeze(1)
    """,
    "a sequence given to a cell": """
        nn.GRUCell(8, 5)(torch.ones(6, 7, 8))  # RG104 one step at a time
    """,
    "one step without its axis, with a batched state": """
        gru(torch.ones(6, 8), torch.zeros(1, 6, 5))  # RG105 for one sequence
    """,
    "too few lengths": """
        pack(torch.ones(6, 7, 8), [7, 5, 3], batch_first=True)  # RG106 3 lengths for 6 sequences
    """,
    "unpacked the other way before a second layer": """
        for x, y in batches:
            out, _ = unpack(gru(pack(x, [7, 6, 5, 4, 3, 2], batch_first=True))[0])  # RG106 unpacks
            nn.GRU(5, 5, batch_first=True)(out)
    """,
    "a pair given to a GRU": """
        gru(torch.ones(6, 7, 8), (torch.zeros(1, 6, 5), torch.zeros(1, 6, 5)))  # RG204 not a tuple of 2
    """,
    "a state without its layers": """
        gru(torch.ones(6, 7, 8), torch.zeros(6, 5))  # RG204 add the layers axis
    """,
    "a batched state for one sequence": """
        gru(torch.ones(7, 8), torch.zeros(1, 1, 5))  # RG204 the input has no batch axis
    """,
    "a bare squeeze of a batch of one": """
        F.binary_cross_entropy_with_logits(torch.ones(1, 1).squeeze(), torch.ones(1))  # RG303 a bare `.squeeze()`
    """,
    "a softmax over the steps before a loss": """
        for x, y in batches:
            scores = head(gru(x)[0]).softmax(1)  # RG103 instead of the classes
            F.cross_entropy(scores.flatten(0, 1), y.repeat_interleave(7))
    """,
    "logits given to a loss for probabilities": """
        F.binary_cross_entropy(head(gru(torch.ones(6, 7, 8))[0]), torch.ones(6, 7, 3))  # RG304 BCEWithLogitsLoss
    """,
    "both sides reshaped alike, where one cannot be followed": """
        batch, seq_len = 6, 7
        x = torch.ones(seq_len, batch, 8).relu()
        out, spectrum = nn.GRU(8, 8)(x)[0], torch.fft.fft(x).real
        F.mse_loss(out.reshape(6, 7, 8), spectrum.reshape(6, 7, 8))
    """,
    "the padded objects of frames": """
        frames = [torch.zeros(n).long() for n in (3, 5, 4)]
        nn.GRU(8, 5)(embed(pad_sequence(frames, batch_first=True)))  # RG101 advice
    """,
    "steps grouped in pairs, as many as there were features": """
        nn.GRU(8, 5, batch_first=True)(nn.Linear(3, 4)(torch.ones(6, 8, 3)).reshape(6, 4, 8))
    """,
    "steps regrouped by arithmetic before a convolution": """
        out, _ = nn.GRU(3, 4, batch_first=True)(torch.ones(6, 8, 3))
        nn.Conv1d(4, 2, 3)(out.reshape(6, 8 // 2, 4 * 2))
    """,
    "random windows without a feature axis": """
        series = torch.randn(100)
        starts = torch.randint(90, (6,))
        out, _ = gru(torch.stack([series[i : i + 8] for i in starts]))  # RG105 for one sequence
        F.mse_loss(out, torch.stack([series[i + 8 : i + 13] for i in starts]))
    """,
    "samples that attend to each other": """
        for x, y in batches:
            steps = gru(x)[0].transpose(0, 1)
            F.scaled_dot_product_attention(steps, steps, steps)  # RG101 warning
    """,
    "a batch of named rows without a feature axis": """
        x = torch.ones(6, 8)
        batch, seq_len = x.shape
        gru(x)  # RG105 for one sequence
    """,
    "classes and steps flattened in different orders": """
        scores = head(gru(torch.ones(6, 7, 8))[0])
        F.mse_loss(scores.flatten(1), torch.ones(6, 3, 7).flatten(1))  # RG302 different orders
    """,
    "one sample, given step by step": """
        for x in DataLoader(torch.ones(2, 7, 8), batch_size=1, shuffle=True):
            layer, state = nn.GRU(8, 5), torch.zeros(1, 1, 5)
            for t in range(7):
                _, state = layer(x[:, t : t + 1], state)
    """,
    "a state kept for a shorter last batch": """
        state = None
        for size in (6, 4):
            _, state = gru(torch.ones(size, 7, 8), state)  # RG203 drop_last=True
    """,
    "one sequence on the wrong side, after training": """
        layer = nn.GRU(8, 5)
        for _ in range(3):
            layer(torch.ones(7, 6, 8))
        layer(torch.ones(1, 7, 8))  # RG101 the layout of the earlier calls
    """,
    "a swap beside a call that transposes its input": """
        layer = nn.GRU(8, 5)
        for x, y in batches:
            layer(x)  # RG101 leave `batch_first` as it is
        layer(torch.ones(4, 9, 8).transpose(0, 1))
    """,
    "a shift along the batch": """
        for text in DataLoader(torch.randint(3, (6, 7)), batch_size=6, shuffle=True):
            x = text[:-1]
            y = text[1:]  # RG103 cut inputs and targets along time
            F.cross_entropy(head(gru(embed(x))[0]).flatten(0, 1), y.flatten())
    """,
    "the last sample for the last step, with equal sizes": """
        out, _ = gru(torch.ones(6, 6, 8))
        F.cross_entropy(head(out[-1]), torch.zeros(6).long())  # RG103 instead of time
    """,
    "a sample for a layer, with equal sizes": """
        _, h = nn.GRU(8, 5, 2, batch_first=True)(torch.ones(2, 7, 8))
        F.cross_entropy(head(h[:, 0]), torch.zeros(2).long())  # RG103 instead of layers
    """,
    "targets that are reshaped to the prediction's layout": """
        for x, y in batches:
            out, _ = nn.GRU(8, 8)(x.transpose(0, 1))
            F.mse_loss(out, x.reshape(7, 6, 8))  # RG102 error
    """,
    "a stray axis in a loss that PyTorch does not warn about": """
        for x, y in batches:
            score = nn.Linear(5, 1)(gru(x)[0][:, -1])
            F.poisson_nll_loss(score, y.float())  # RG303 broadcasts
    """,
    "pairs of samples, made in the loss": """
        for x, y in batches:
            score = nn.Linear(5, 1)(gru(x)[0][:, -1]).squeeze(-1)
            F.poisson_nll_loss(score, y.float().unsqueeze(1))
    """,
    "channels first, with the length as the input size": """
        batch, seq_len = 6, 8
        nn.GRU(8, 5)(torch.ones(batch, 3, seq_len))  # RG101 .permute(2, 0, 1)
    """,
    "padded sentences that are declared as a document's steps": """
        import rnnguard
        ids = pad_sequence([torch.zeros(n).long() for n in (2, 4, 1)], batch_first=True)
        words = gru(embed(ids))[0]
        rnnguard.axes(words.mean(1).unsqueeze(0), "batch time feature")
    """,
}

RUN = {
    "lengths from before a convolution": """
        pack(torch.ones(3, 5, 8), torch.tensor([7, 5, 3]), batch_first=True)  # RG106 beyond the 5 steps
    """,
    "an empty sequence": """
        pack(torch.ones(3, 7, 8), torch.tensor([7, 5, 0]), batch_first=True)  # RG106 an empty sequence
    """,
    "unsorted lengths": """
        pack(torch.ones(3, 7, 8), torch.tensor([5, 7, 3]), batch_first=True)  # RG106 enforce_sorted=False
    """,
    "a state on another device": """
        gru(torch.ones(6, 7, 8), torch.zeros(1, 6, 5, device="meta"))  # RG206 is on meta
    """,
    "sorted sentences of one word": """
        for _ in range(4):
            gru(embed(torch.randint(20, (6, 1))))
    """,
    "overlapping windows that are all given at once": """
        series = torch.randn(60).numpy()
        x = torch.tensor([series[i : i + 6].tolist() for i in range(40)]).unsqueeze(-1)
        nn.GRU(1, 5)(x)  # RG101 advice
    """,
    "noise from which the targets are computed": """
        batch, seq_len = 6, 7
        x = torch.randn(batch, seq_len, 8)
        out, _ = nn.GRU(8, 5)(x.view(seq_len, batch, 8))  # RG102 error
        F.mse_loss(out[-1], x.sum(1)[:, :5])
    """,
    "h0 and c0 stacked into one tensor": """
        lstm(torch.ones(7, 8), torch.zeros(2, 1, 5))
    """,
    "a loop over the rows, which only the shifted targets show to be samples": """
        text, cell, state, outs = torch.randint(20, (6, 8)), nn.GRUCell(8, 20), None, []
        x = embed(text[:, :-1])
        for t in range(6):
            state = cell(x[t], state)  # RG101 the loop around
            outs.append(state)
        F.cross_entropy(torch.stack(outs).flatten(0, 1), text[:, 1:].flatten())
    """,
    "a CTC loss whose lengths alone show the batch": """
        scores = head(gru(torch.ones(6, 7, 8))[0]).log_softmax(-1)
        F.ctc_loss(scores, torch.ones(6, 2).long(), torch.full((6,), 7), torch.full((6,), 2))  # RG302 batch first
    """,
    "attention that is trained to copy its input": """
        text, encoder = torch.randint(20, (6, 12)), nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
        scores = nn.Linear(8, 20)(encoder(embed(text), nn.Transformer.generate_square_subsequent_mask(12)))
        F.cross_entropy(scores.flatten(0, 1), text.flatten()).backward()  # RG401 learns to copy
    """,
    "both directions over windows that overlap": """
        series = torch.randn(60).numpy()
        x, y = (torch.tensor([series[i + by : i + by + 6].tolist() for i in range(40)]) for by in (0, 1))
        out, _ = nn.GRU(1, 5, batch_first=True, bidirectional=True)(x.unsqueeze(-1))  # RG401 can see the step
        F.mse_loss(nn.Linear(10, 1)(out).squeeze(-1), y)
    """,
    "targets five steps ahead": """
        series = torch.randn(6, 17).numpy()
        x, y = torch.from_numpy(series[:, :-5]), torch.from_numpy(series[:, 5:])
        out, _ = nn.GRU(1, 1)(x.unsqueeze(-1))  # RG101 error
        F.mse_loss(out.squeeze(-1), y)
    """,
    "three steps that are put in order by hand": """
        x, y, order = torch.ones(3, 6, 8), torch.ones(3, 6, 5), [2, 0, 1]
        F.mse_loss(nn.GRU(8, 5)(x[order])[0], y[order])
    """,
}

LINT = {
    "the final states of two directions, with any number of layers": """
        class Encoder(nn.Module):
            def __init__(self, layers):
                super().__init__()
                self.gru = nn.GRU(8, 5, layers, batch_first=True, bidirectional=True)
                self.head = nn.Linear(10 * layers, 3)

            def forward(self, x):
                _, h = self.gru(x)
                return self.head(h.view(x.size(0), -1))  # RG102 mixes samples
    """,
    "classes last, with sizes that are not known": """
        def train(batch, steps, classes):
            out, _ = gru(torch.ones(batch, steps, 8))
            F.cross_entropy(nn.Linear(5, classes)(out), torch.zeros(batch, steps).long())  # RG301 last axis
    """,
}

# Nothing names an axis in these, but the program bears out the layout of its last call.
BORNE_OUT = {
    "each sample has a target": """
        out, _ = gru(torch.ones(6, 7, 8))
        F.cross_entropy(head(out[:, -1]), torch.zeros(6).long())
    """,
    "the state is for that batch": """
        batch_size = 6
        gru(torch.ones(6, 7, 8), torch.zeros(1, batch_size, 5))
    """,
    "the layer also runs step by step": """
        state = None
        for _ in range(3):
            _, state = gru(torch.ones(6, 1, 8), state)
        gru(torch.ones(6, 7, 8))
    """,
}


def run_results(script):
    """An exception counts only if nothing explains it."""
    with suppress(Exception), rnnguard.watch() as report:
        execute(script)
        return report
    assert report.findings
    return report


FRONT_ENDS = {"run": run_results, "lint": lint_results}
CASES = [(name, "run") for name in BOTH | RUN] + [(name, "lint") for name in BOTH | LINT]


def written(source, folder):
    script = folder / "snippet.py"
    script.write_text(PRELUDE + dedent(source), encoding="utf-8")
    return script


@pytest.mark.parametrize(("name", "front_end"), CASES)
def test_special_case(name, front_end, tmp_path):
    script = written((BOTH | RUN | LINT)[name], tmp_path)
    lines = enumerate(script.read_text(encoding="utf-8").splitlines(), 1)
    marked = {(at, mark[1]): mark[2] for at, line in lines if (mark := re.search(r"# (RG\d+) (.+)", line))}
    results = FRONT_ENDS[front_end](script)
    remarks = (*results.findings, *results.advice)
    found = {(each.line, each.code): f"{each.severity} {each.message} {each.help}" for each in remarks}
    assert found.keys() == marked.keys(), found
    assert all(words in found[place] for place, words in marked.items()), found


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("name", BORNE_OUT)
def test_a_layout_that_is_borne_out_counts_as_known(name, front_end, tmp_path):
    assert FRONT_ENDS[front_end](written(BORNE_OUT[name], tmp_path)).coverage.layers[-1].layout_known
