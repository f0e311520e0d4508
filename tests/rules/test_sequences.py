"""Carried state, activations, row order, attention and padding: each mistake beside its near misses."""

from textwrap import dedent

import pytest
import torch
from front_ends import execute
from torch import nn

import rnnguard
from rnnguard import rules
from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.settings import load_settings

PRELUDE = """
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence as pack, pad_packed_sequence as unpack, pad_sequence
from torch.utils.data import DataLoader, TensorDataset

data = TensorDataset(torch.randn(12, 7, 8), torch.randperm(12) % 7 + 1, torch.randint(3, (12,)))
batches = DataLoader(data, batch_size=6, shuffle=True)
gru, head, embed = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 3), nn.Embedding(3, 8)
encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
"""
SORTING = """
    for x, n, y in batches:
        lengths, order = n.sort(descending=True)
        h = gru(pack(x[order], lengths, batch_first=True))[1][-1]
"""
PADDING = """
    lengths, y = torch.tensor([9, 3, 5, 2]), torch.tensor([0, 1, 1, 0])
    rows = [torch.randint(1, 3, (n,)) for n in (9, 3, 5, 2)]
    tokens = pad_sequence(rows, batch_first=True)
"""
TEXT = """
    tokens = torch.randint(3, (6, 10))
    x, y = embed(tokens[:, :-1]), tokens[:, 1:]
"""
SCENE = """
    across, along = nn.TransformerEncoderLayer(8, 2, 16), nn.TransformerEncoderLayer(8, 2, 16)
    x, y = torch.randn(5, 9, 8), torch.randn(5, 9, 8)
"""
SCORES = """
    x = embed(torch.randint(3, (5, 6)))
    keys, y = torch.randn(11, 8), torch.randint(3, (5,))
    square, wide = x @ x.transpose(1, 2), x @ keys.t()
"""
SOURCE = """
    source = torch.randint(3, (6, 7))
    target, mask = source.flip(1), nn.Transformer.generate_square_subsequent_mask(6)
    decoder = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)
"""

# Findings and advice are marked on their lines.
SNIPPETS = {
    "attention across agents, after attention along time": SCENE
    + """
    N, T, D = x.shape
    F.mse_loss(across(along(x.transpose(0, 1)).transpose(0, 1)), y)
    """,
    "attention across agents, before attention along time and a last step": SCENE
    + "    F.mse_loss(along(across(x).transpose(0, 1))[-1], y[:, 0])",
    "attention that never runs along time": SCENE
    + """
    N, T, D = x.shape
    F.mse_loss(across(along(x)), y)  # RG101
    """,
    "attention across what is called the batch, after attention along time": SCENE
    + """
    B, T, D = x.shape
    F.mse_loss(across(along(x.transpose(0, 1)).transpose(0, 1)), y)  # RG101
    """,
    "samples of one step, in training and then in evaluation": """
    for x, n, y in batches:
        F.cross_entropy(head(gru(x[:, 0].unsqueeze(1))[0][:, 0]), y).backward()  # RG107
    for _ in range(3):
        gru(torch.randn(5, 1, 8))
    """,
    "the same with a Cell": """
    cell = nn.GRUCell(8, 8)
    for x, n, y in batches:
        F.cross_entropy(head(cell(x[:, 0])), y).backward()  # RG107
    for _ in range(3):
        cell(torch.randn(6, 8))
    """,
    "skewed and shifted scores": SCORES
    + """
    F.cross_entropy(F.pad(square, (1, 0)).reshape(5, 7, 6)[:, 1:].mean(1), y)
    F.cross_entropy(torch.cat([torch.zeros(5, 6, 1), square], 2).view(5, 7, 6).mean(1), y)
    F.cross_entropy(wide.reshape(5, 11, 6)[:, 1:].reshape(5, 6, 10).mean(1), y)
    """,
    "padded scores that are no square": SCORES
    + "    F.cross_entropy(F.pad(wide, (0, 0, 0, 1)).view(5, 11, 7).mean(1), y)  # RG102",
    "scores that are cut, and not reshaped back": SCORES
    + "    F.cross_entropy(wide.reshape(5, 11, 6)[:, 1:].mean(1), y)  # RG102",
    "an encoder whose decoder's targets come from the source": SOURCE
    + """
    for memory in encoder(embed(source)), nn.GRU(8, 4, batch_first=True, bidirectional=True)(embed(source))[0]:
        out = decoder(embed(target[:, :-1]), memory, tgt_mask=mask)
        F.cross_entropy(head(out + memory[:, :-1]).transpose(1, 2), target[:, 1:]).backward()
    """,
    "that decoder with no mask, and its output cut": SOURCE
    + """
    memory = encoder(embed(source))
    out = decoder(embed(target), memory)  # RG401
    F.cross_entropy(head(out[:, :-1]).transpose(1, 2), target[:, 1:]).backward()
    """,
    "that decoder with no mask": SOURCE
    + """
    memory = encoder(embed(source))
    out = decoder(embed(target[:, :-1]), memory)  # RG401
    F.cross_entropy(head(out).transpose(1, 2), target[:, 1:]).backward()
    """,
    "state over shuffled batches": """
    h = None
    for x, n, y in batches:
        out, h = gru(x, h)  # RG208
        h = h.data
    """,
    "state over the chunks of one batch": """
    for x, n, y in batches:
        h = None
        for start in (0, 4):
            out, h = gru(x[:, start : start + 4], h)
            h = h.detach()
    """,
    "state that is zeroed through an alias": """
    h = None
    for x, n, y in batches:
        out, h = gru(x, h)
        h = h.detach()
        h.data.zero_()
    """,
    "state over batches in order": """
    h = None
    for x, n, y in DataLoader(data, batch_size=6):
        out, h = gru(x, h)
        h = h.detach()
    """,
    "state over the chunks of random rows": """
    series, h = torch.randn(20, 8, 8), None
    chosen = torch.randperm(20)[:5]
    for start in (0, 4):
        out, h = gru(series[chosen][:, start : start + 4], h)
    out, h = gru(series[torch.randperm(20)[:5]], h)  # RG208
    """,
    "activations": """
    z, y = head(gru(torch.randn(4, 7, 8))[0][:, -1]), torch.randint(3, (4,))
    wanted = torch.rand(4, 3)
    F.cross_entropy(z.log_softmax(1), y)
    F.nll_loss(z.softmax(1).log(), y)
    F.nll_loss(z.softmax(1), y, reduction="none")
    F.binary_cross_entropy(z.sigmoid(), wanted)
    F.kl_div(wanted.log_softmax(1), z.softmax(1), reduction="batchmean")
    F.cross_entropy(z.softmax(1), y)  # RG304
    F.nll_loss(z, y)  # RG304
    F.binary_cross_entropy_with_logits(nn.Sigmoid()(z), wanted)  # RG304
    p = z.softmax(1).clone()
    F.nll_loss(p.log_(), y)
    F.nll_loss(p, y)
    """,
    "rows left sorted": SORTING.replace("True)\n", "True)  # RG604\n", 1) + "        F.cross_entropy(head(h), y)",
    "rows sorted twice": SORTING.replace("True)\n", "True)  # RG604\n", 1)
    + "        F.cross_entropy(head(h[order]), y)",
    "rows put back, or labels sorted": SORTING
    + """
        F.cross_entropy(head(h), y[order])
        F.cross_entropy(head(h), y[order.tolist()])
        F.cross_entropy(head(h), torch.stack([y[i] for i in order]))
        F.cross_entropy(head(h[order.sort(0)[1]]), y)
        F.cross_entropy(head(h.clone().index_copy(0, order, h)), y)
        F.cross_entropy(head(h.gather(0, order.argsort()[:, None].expand_as(h))), y)
        back = h.clone()
        back[order] = h
        F.cross_entropy(head(back), y)
    """,
    "rows that the loader has sorted": """
    def collate(samples):
        samples.sort(key=lambda sample: -sample[1])
        return [torch.stack([sample[at] for sample in samples]) for at in (0, 1, 2)]
    """
    + SORTING.replace("batches", "DataLoader(data, batch_size=6, shuffle=True, collate_fn=collate)")
    + "        F.cross_entropy(head(h), y)",
    "only the lengths are sorted": """
    for x, n, y in batches:
        pack(x, n.sort(descending=True)[0], batch_first=True)  # RG604
    """,
    "attention across samples": """
    layer = nn.TransformerEncoderLayer(8, 2, 16)
    stack = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    for x, n, y in batches:
        stack(x.transpose(0, 1))
        F.cross_entropy(head(stack(gru(x)[0])[:, -1]), y)  # RG101
    """,
    "an index after attention": """
    for x, n, y in DataLoader(TensorDataset(data.tensors[0][:, :6], *data.tensors[1:]), batch_size=6, shuffle=True):
        F.cross_entropy(head(encoder(x)[:, -1]), y)
        F.cross_entropy(head(encoder(x)[-1]), y)  # RG103
    """,
    "heads": """
    for x, n, y in batches:
        q = nn.Linear(8, 8)(gru(x)[0])
        split = q.view(6, 7, 2, 4).transpose(1, 2)
        out = F.scaled_dot_product_attention(split, split, split).contiguous()
        head(out.transpose(1, 2).reshape(6, 7, 8))
        head(out.view(6, 7, 8))  # RG102
        wrong = q.view(6, 2, 7, 4)  # RG102
        wrong @ wrong.transpose(2, 3)
        split = q.view(6, 7, 2, 4)
        F.scaled_dot_product_attention(split, split, split)  # RG103
    """,
    "positions": """
    table = torch.randn(50, 8)
    for x, n, y in batches:
        encoder(x + table[: x.size(1)])
        nn.TransformerEncoderLayer(8, 2, 16)(x.transpose(0, 1) + table[: x.size(1)].unsqueeze(1))
        encoder(x + table[: x.size(0)].unsqueeze(1))  # RG103
    """,
    "a padding mask with time first": """
    layer = nn.TransformerEncoderLayer(8, 2, 16)
    tokens = torch.randint(1, 3, (5, 5))
    layer(embed(tokens), src_key_padding_mask=(tokens == 0).T)
    layer(embed(tokens), src_key_padding_mask=tokens == 0)  # RG605
    """,
    "a mask for each head": """
    for x, n, y in batches:
        mask = x @ x.transpose(1, 2)
        encoder(x, mask.repeat_interleave(2, dim=0))
        encoder(x, torch.ones(x.size(0), 7, 7).triu(1).bool().repeat(2, 1, 1))
        encoder(x, mask.repeat(2, 1, 1))  # RG605
    """,
    "samples that each query one memory": """
    attention, memory = nn.MultiheadAttention(8, 2, batch_first=True), torch.randn(1, 5, 8)
    for x, n, y in batches:
        F.cross_entropy(head(attention(x.mean(1)[None], memory, memory)[0][0]), y)
    """,
    "no causal mask": TEXT + "    F.cross_entropy(head(encoder(x)).transpose(1, 2), y).backward()  # RG401",
    "a causal mask": TEXT
    + "    F.cross_entropy(head(encoder(x, torch.ones(9, 9).triu(1).bool())).transpose(1, 2), y).backward()",
    "a convolution that looks ahead": TEXT
    + """
    convolution = nn.Conv1d(8, 8, 3, padding=1)
    x = convolution(x.transpose(1, 2)).transpose(1, 2)  # RG401
    F.cross_entropy(head(gru(x)[0]).transpose(1, 2), y).backward()
    """,
    "a convolution that is cut to be causal": TEXT
    + """
    convolution = nn.Conv1d(8, 8, 3, padding=2)
    x = convolution(x.transpose(1, 2))[:, :, :-2].transpose(1, 2)
    F.cross_entropy(head(gru(x)[0]).transpose(1, 2), y).backward()
    """,
    "targets that are the same slice": TEXT.replace("1:", ":-1")
    + "    F.cross_entropy(head(gru(x)[0]).flatten(0, 1), y.flatten()).backward()  # RG401",
    "targets that are computed from the same slice": TEXT.replace("1:]", ":-1] % 2")
    + "    F.cross_entropy(head(gru(x)[0]).flatten(0, 1), y.flatten()).backward()",
    "an inverted mask": PADDING
    + "    F.cross_entropy(head(encoder(embed(tokens), None, tokens != 0)[:, 0].nan_to_num()), y).backward()  # RG605",
    "a mask that is inverted twice": PADDING
    + "    F.cross_entropy(head(encoder(embed(tokens), None, ~(tokens != 0))[:, 0]), y).backward()",
    "a mask of ones and zeros": PADDING
    + "    F.cross_entropy(head(encoder(embed(tokens), None, (tokens == 0).float())[:, 0]), y).backward()  # RG605",
    "scores that are filled where there is content": PADDING
    + """
    out, _ = gru(embed(tokens))
    weights = out.sum(2).masked_fill(tokens != 0, -1e9).softmax(1)  # RG605
    F.cross_entropy(head((weights.unsqueeze(2) * out).sum(1)), y).backward()
    """,
    "the last step": PADDING + "    F.cross_entropy(head(gru(embed(tokens))[0][:, -1]), y).backward()  # RG601",
    "the final state": PADDING + "    F.cross_entropy(head(gru(embed(tokens))[1][-1]), y).backward()  # RG601",
    "the last step, padded on the left": PADDING.replace("True", 'True, padding_side="left"')
    + "    F.cross_entropy(head(gru(embed(tokens))[0][:, -1]), y).backward()  # run: RG602",
    "the last step, moved to the left": PADDING
    + "    F.cross_entropy(head(gru(embed(tokens.flip(1)))[0][:, -1]), y).backward()  # run: RG602",
    "a mean": PADDING + "    F.cross_entropy(head(gru(embed(tokens))[0].mean(1)), y).backward()  # RG602",
    "scores that are masked through an alias": PADDING
    + """
    out, _ = gru(embed(tokens))
    scores = out.sum(2)
    scores.data.masked_fill_(tokens == 0, -1e9)
    F.cross_entropy(head(torch.bmm(scores.softmax(1).unsqueeze(1), out)[:, 0]), y).backward()
    """,
    "scored padding": PADDING
    + "    F.cross_entropy(head(gru(embed(tokens[:, :-1]))[0]).transpose(1, 2), tokens[:, 1:]).backward()  # RG603",
    "ignored padding": PADDING
    + "    F.cross_entropy(head(gru(embed(tokens[:, :-1]))[0]).mT, tokens[:, 1:], ignore_index=0).backward()",
}


def linted(script):
    settings = load_settings(rules.catalogue(), script.parent)
    return lint([script], lambda folder: settings, Gaps())


def watched(script):
    with rnnguard.watch() as report:
        execute(script)
    return report


@pytest.mark.parametrize("front_end", [watched, linted])
@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(name, front_end, tmp_path):
    script, source = tmp_path / "snippet.py", PRELUDE + dedent(SNIPPETS[name])
    script.write_text(source, encoding="utf-8")
    lines = enumerate(source.split("\n"), 1)
    marked = [(at, line[-5:]) for at, line in lines if "# RG" in line or ("# run: RG" in line and front_end is watched)]
    results = front_end(script)
    remarks = [*results.findings, *results.advice]
    assert sorted((each.line, each.code) for each in remarks) == marked, remarks


@pytest.mark.parametrize("front_end", [watched, linted])
def test_attention_counts_as_checked_once_for_each_line(front_end, tmp_path):
    script = tmp_path / "snippet.py"
    loop = "for x, n, y in batches:\n    encoder(x)\n    F.scaled_dot_product_attention(x, x, x)\n"
    script.write_text(PRELUDE + loop, encoding="utf-8")
    layers = [(each.name, each.layout_known) for each in front_end(script).coverage.layers]
    assert layers == [("`encoder` (TransformerEncoderLayer)", True), ("scaled_dot_product_attention", True)]


def test_guard_takes_a_model_that_has_only_attention():
    model = rnnguard.guard(nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16)), inputs="batch time feature")
    with pytest.raises(rnnguard.ShapeError, match="RG101"):
        model(torch.randn(4, 7, 8))


@pytest.mark.parametrize(
    ("width", "masks", "text"),
    [
        (6, {}, "RG104"),
        (8, {"src_key_padding_mask": (7, 4)}, "transpose the mask"),
        (8, {"src_mask": (4, 7)}, "as `src_key_padding_mask`"),
        (8, {"src_mask": (4, 4)}, r"x.size\(1\)"),
    ],
)
def test_guard_explains_a_call_that_attention_rejects(width, masks, text):
    layer = rnnguard.guard(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True))
    with pytest.raises(rnnguard.ShapeError, match=text):
        layer(torch.randn(4, 7, width), **{name: torch.zeros(shape) for name, shape in masks.items()})


def test_a_failure_that_is_not_about_shapes_is_left_as_it_is():
    layer = rnnguard.guard(nn.TransformerEncoderLayer(8, 2, 16))
    with pytest.raises(RuntimeError) as caught:
        layer(torch.randn(7, 4, 8).double(), torch.zeros(8, 7, 7).double(), torch.zeros(4, 7).double())
    assert not isinstance(caught.value, rnnguard.ShapeError)
