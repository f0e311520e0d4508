"""What the replays of a step find, and above all what they leave alone. A remark is marked on its line."""

from textwrap import dedent

import pytest
from programs import NAMES, findings_of

import rnnguard

pytestmark = pytest.mark.filterwarnings("ignore")

PADDED = """
n = torch.tensor([11, 3, 7, 2, 5, 9])
rows = [torch.randint(1, 30, (each,)) for each in n]
x, y = pad_sequence(rows, batch_first=True), torch.tensor([0, 1, 1, 0, 1, 0])
left = pad_sequence([row.flip(0) for row in rows], batch_first=True).flip(1)
real = x != 0
embed, head, score = nn.Embedding(30, 8), nn.Linear(8, 2), nn.Linear(8, 1)
gru, cell = nn.GRU(8, 8, batch_first=True), nn.GRUCell(8, 8)
mha = nn.MultiheadAttention(8, 2, dropout=0.3, batch_first=True)
e = embed(x)
mean = lambda h: (h * real[..., None]).sum(1) / n[:, None]
fit = lambda h: F.cross_entropy(head(h), y).backward()
"""
ON_PADDING = {
    "last step": "fit(gru(e)[0][:, -1])  # RG601",
    "last step, long forgotten": "fit(gru(embed(F.pad(x, (0, 200))))[0][:, -1])  # RG601",
    "final state": "h = gru(e)[1]  # RG601\nfit(h[-1])",
    "final state, long forgotten": "h = gru(embed(F.pad(x, (0, 200))))[1]  # RG601\nfit(h[-1])",
    "floats": "out = gru(pad_sequence([torch.randn(each, 8) for each in n], True))[0]\nfit(out[:, -1])  # RG601",
    "one-hot": "out = nn.GRU(30, 8)(F.one_hot(x.T, 30).float())[0]\nfit(out[-1])  # RG601",
    "sorted rows": "out = gru(embed(x[n.argsort(descending=True)]))[0]\nfit(out[:, -1])  # RG601",
    "half precision": "with torch.autocast('cpu'):\n    fit(gru(nn.Linear(8, 8)(e).float())[0][:, -1])  # RG601",
    "after unpacking": """
        packed = pack_padded_sequence(pad_sequence([torch.randn(each, 8) for each in n], True), n, True, False)
        out = pad_packed_sequence(gru(packed)[0], batch_first=True)[0]
        fit(out[:, -1])  # RG601""",
    "left padding, packed": """
        packed = pack_padded_sequence(embed(left), n, True, False)  # RG601
        fit(gru(packed)[1][-1])""",
    "cell loop": "h = None\nfor step in e.unbind(1):\n    h = cell(step, h)  # RG601\nfit(h)",
    "max pooling": "fit(gru(e)[0].max(1).values)  # RG602",
    "attention with no mask": "out = mha(e, e, e)[0]  # RG602\nfit(mean(out))",
    "a state that starts a decoder": """
        h = gru(e)[1]  # RG602
        fit(nn.GRU(8, 8, batch_first=True)(torch.randn(6, 4, 8), h)[0][:, -1])""",
    "right mask, then a plain mean": """
        out = (e @ e.mT).masked_fill(~real[:, None], -1e9).softmax(-1) @ e
        fit(out.mean(1))  # RG602""",
    "right mask after a backward direction": """
        h = nn.GRU(8, 4, batch_first=True, bidirectional=True)(e)[0]  # RG602
        fit((score(h).masked_fill(~real[..., None], -1e9).softmax(1) * h).sum(1))""",
    "right mask after a leak in some features": """
        leaky = nn.GRU(8, 2, batch_first=True, bidirectional=True)(e)[0]  # RG602
        h = torch.cat([e[..., :4] * real[..., None], leaky], -1)
        fit(mean(mha(h, h, h, ~real)[0]))""",
    "inverted key mask": "out = mha(e, e, e, real, need_weights=False)[0]  # RG605\nfit(mean(e + out))",
    "key mask of numbers": "out = mha(e, e, e, key_padding_mask=(~real).float())[0]  # RG605\nfit(mean(out))",
    "mask on the queries": """
        scores = (e @ e.mT / 8).masked_fill(~real[..., None], -1e9)  # RG605
        fit(mean(scores.softmax(-1) @ e))""",
    "inverted mask with a causal one": """
        out = F.scaled_dot_product_attention(e, e, e, (~real[:, None]).expand(6, 11, 11).tril())  # RG605
        fit(mean(e + out))""",
    "a loss written by hand": """
        error = score(gru(e)[0])[..., 0] - torch.rand(6, 11) * real  # RG603
        error.square().mean().backward()""",
    "a loss for each step": """
        h, loss = None, 0
        for t in range(11):
            h = cell(e[:, t], h)
            loss = loss + F.cross_entropy(head(h), x[:, t] % 2)  # RG603
        loss.backward()""",
    "a loss of its own": """
        out = head(gru(e)[0][:, -1])  # RG601
        (out.logsumexp(1) - out[torch.arange(6), y]).mean().backward()""",
    "in-batch negatives": """
        out = head(gru(e)[0][:, -1])  # RG601
        (out[:3] @ out[3:].T).log_softmax(1).diagonal().mean().backward()""",
    "a ranking loss": "out = head(gru(e)[0][:, -1])  # RG601\nF.logsigmoid(out[:3, 0] - out[3:, 0]).mean().backward()",
    "an evaluation": "fit(mean(e))\nwith torch.no_grad():\n    head(gru(embed(x))[0][:, -1]).argmax(1)  # RG601",
    "an evaluation in inference mode": """
        with torch.inference_mode():
            h = gru(embed(x))[0]
            h += 1
            head(h[:, -1]).argmax(1)  # RG601""",
    "pooling outside a module, in an evaluation": """
        with torch.no_grad():
            head(gru(embed(x))[0].max(1)[0]).max(1)  # RG602""",
    "the second of two results": "F.mse_loss(mean(e), gru(e)[0][:, -1]).backward()  # RG601",
    "sorted rows, and a kernel that rounds otherwise under gradients": """
        x = pad_sequence([torch.randint(1, 30, (33 - each,)) for each in range(32)], batch_first=True)
        out = nn.LSTM(64, 64, batch_first=True)(nn.Embedding(30, 64)(x))[0][:, -1]  # RG601
        F.cross_entropy(out, x[:, 0]).backward()""",
    "an evaluation with gradients on": "head(gru(e)[0][:, -1]).argmax(1)  # RG601",
    "a frozen encoder": "with torch.no_grad():\n    h = gru(embed(x))[0][:, -1]  # RG601\nfit(h)",
    "a frozen copy that is soon gone": """
        import copy
        loss = F.cross_entropy(copy.deepcopy(head).requires_grad_(False)(gru(e)[0][:, -1]), y)  # RG601
        loss.backward()""",
    "ids that are looked up one step at a time": """
        h = None
        for t in range(11):
            h = gru(embed(x[:, t : t + 1]), h)[1]  # RG601
        fit(h[0])""",
    "a convolution that reaches one step": """
        h = nn.Conv1d(8, 2, 3, padding=1)(e.mT)  # RG602
        F.cross_entropy(h, (x % 2).masked_fill(~real, -100)).backward()""",
    "zeroed, attended, and then a plain mean": """
        e = e * real[..., None]
        fit(mha(e + 1, e, e, ~real)[0].mean(1))  # RG602""",
    "work between a mask and its softmax": """
        scores = (e @ e.mT).masked_fill(real[:, None], -1e4)  # RG605
        scores = scores.float() / 0.9
        fit(mean((scores - scores.amax(-1, keepdim=True)).clamp(min=-1e4).contiguous().softmax(-1) @ e))""",
    "left padding": "out = gru(embed(left))[0]  # RG602\nfit(out[:, -1])",
    "left padding, final state": "h = gru(embed(left))[1]  # RG602\nfit(h[-1])",
    "left padding, cell loop": "h = None\nfor step in embed(left).unbind(1):\n    h = cell(step, h)  # RG602\nfit(h)",
    "a softmax over the zeros of unpacking": """
        out = pad_packed_sequence(gru(pack_padded_sequence(e, n, True, False))[0], batch_first=True)[0]
        weights = score(out).softmax(1)  # RG602
        fit((weights * out).sum(1))""",
    "a mean over the zeros of unpacking": """
        out = pad_packed_sequence(gru(torch.nn.utils.rnn.pack_sequence([embed(row) for row in rows], False))[0])[0]
        fit(out.mean(0))  # RG602""",
    "after unpacking, in a batch that no row fills": """
        out = pad_packed_sequence(gru(pack_padded_sequence(embed(F.pad(x, (0, 3))), n, True, False))[0], True)[0]
        fit(out[:, -1])  # RG601""",
    "positions that count the padding": """
        h = embed(left) + nn.Embedding(40, 8)(torch.arange(11))  # RG602
        fit(mha(h, h, h, left == 0)[0][:, -1])""",
    "fixed positions that count the padding": """
        h = embed(left) * 3 + (torch.arange(40.0)[:, None] / torch.arange(1, 9)).sin()[:11]  # RG602
        fit(mha(h, h, h, left == 0)[0][:, -1])""",
    # Correct.
    "a sum over the zeros of unpacking": """
        out = pad_packed_sequence(gru(pack_padded_sequence(e, n, True, False))[0], batch_first=True)[0]
        fit(out.sum(1) / n[:, None])""",
    "a mask that is read off the zeros of unpacking": """
        out = pad_packed_sequence(gru(pack_padded_sequence(e, n, True, False))[0], batch_first=True)[0]
        fit(out.masked_fill(out == 0, -1e9).amax(1))""",
    "positions from the first real step": """
        h = embed(left) + nn.Embedding(40, 8)(((left != 0).cumsum(1) - 1).clamp(min=0))
        fit(mha(h, h, h, left == 0)[0][:, -1])""",
    "positions from the end, in a fixed width": """
        left = torch.where(left == 0, 29, left % 29)
        h = nn.Embedding(30, 8, padding_idx=29)(left) + nn.Embedding(12, 8)(torch.arange(1, 12))
        fit(mha(h, h, h, left == 29)[0][:, -1])""",
    "decoding row by row": """
        with torch.no_grad():
            out = pad_packed_sequence(gru(pack_padded_sequence(embed(x), n, True, False))[0], batch_first=True)[0]
            [head(out)[row, :length].argmax(-1) for row, length in enumerate(n)]""",
    "decoding step by step, and dropping the rows that have ended": """
        with torch.no_grad():
            out = head(gru(embed(x))[0])
            [out[:, t].argmax(-1)[n > t] for t in reversed(range(11))]""",
    "generation that pads the rows that have ended": """
        with torch.no_grad():
            for prefix in (x[:, :2], x):
                head(gru(embed(prefix))[0][:, -1]).argmax(-1).masked_fill(prefix[:, -1] == 0, 0)""",
    "losses that are masked in NumPy": """
        with torch.no_grad():
            F.cross_entropy(head(gru(embed(x))[0]).mT, x % 2, reduction="none").numpy() * real.numpy()""",
    "a statistic for a log": "with torch.no_grad():\n    gru(embed(x))[0].std((0, 1)).tolist()",
    "a causal mask over three steps": """
        e = embed(torch.tensor([[7, 7, 4], [7, 5, 9], [3, 2, 1]]))
        out = (e @ e.mT).masked_fill(torch.ones(3, 3).triu(1).bool(), -1e9).softmax(-1) @ e
        F.cross_entropy(head(out[:, -1]), y[:3]).backward()""",
    "an end token with the padding's id": "fit(gru(embed(F.pad(x, (0, 1))))[0][torch.arange(6), n])",
    "left padding whose last step attends to nothing": """
        e, seen = embed(left), (left != 0)[:, None].expand(6, 11, 11).tril()
        out = (e @ e.mT).masked_fill(~seen, -1e9).softmax(-1) @ e
        F.cross_entropy(head(out).mT, (left % 2).masked_fill(left == 0, -100).roll(-1, 1)).backward()""",
    "a sum of zero vectors": "fit(nn.Embedding(30, 8, padding_idx=0)(x).sum(1) / n[:, None])",
    "a mask written through data": """
        scores = score(e)[..., 0]
        scores.data.masked_fill_(~real, -float("inf"))
        fit((scores.softmax(1)[..., None] * e).sum(1))""",
    "a mask written row by row": """
        scores = score(e)[..., 0]
        for row, length in enumerate(n):
            scores[row][length:] = -1e9
        fit((scores.softmax(1)[..., None] * e).sum(1))""",
    "a mask that is reused": """
        hidden = ~real
        scores = score(e)[..., 0].masked_fill(hidden, -1e9)
        loss = F.cross_entropy(head((scores.detach().softmax(1)[..., None] * e).sum(1)), y)
        hidden.zero_()
        loss.backward()""",
    "a renormalised softmax in half precision": """
        with torch.autocast("cpu"):
            weights = score(e).softmax(1) * real[..., None]
            fit((weights / weights.sum(1, keepdim=True) * e).sum(1))""",
    "a state that is kept": """
        h = torch.zeros(6, 8)
        for t in range(11):
            h = torch.where(real[:, t, None], cell(e[:, t], h), h)
        fit(h)""",
    "batch norm over all steps": "fit(mean(F.dropout(nn.BatchNorm1d(8)(e.mT).mT)))",
    "a masked loss": "(F.cross_entropy(head(gru(e)[0]).mT, x % 2, reduction='none') * real).sum().backward()",
    "a weight of zero": "F.cross_entropy(head(gru(e)[0]).mT, real.long(), torch.tensor([0.0, 1.0])).backward()",
    "real targets at blank steps": "F.cross_entropy(head(gru(e)[0]).mT, torch.randint(2, (6, 11))).backward()",
    "zeros inside the rows too": "x[0, 4] = 0\nfit(gru(embed(x))[0][:, -1])",
    "a head that starts at zero": """
        nn.init.zeros_(head.weight)
        out = pad_packed_sequence(gru(pack_padded_sequence(e, n, True, False))[0], batch_first=True)[0]
        fit(out[torch.arange(6), n - 1])""",
    "an echo from a layer that is not torch's": "fit(mean(torch.from_numpy(e.detach().numpy()) + e))",
}

TEXT = """
text = torch.randint(20, (5, 13))
x, y = text[:, :-1], text[:, 1:]
embed, head, gru = nn.Embedding(20, 8), nn.Linear(8, 20), nn.GRU(8, 8, batch_first=True)
both = nn.GRU(8, 4, batch_first=True, bidirectional=True)
layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
causal = nn.Transformer.generate_square_subsequent_mask(12)
e = embed(x)
fit = lambda h, y=y: F.cross_entropy(head(h).flatten(0, 1), y.flatten()).backward()
"""
ON_THE_FUTURE = {
    "no causal mask": "h = layer(e)  # RG401\nfit(h)",
    "a mask that is off by one": "h = layer(e, torch.ones(12, 12).triu(2).bool())  # RG401\nfit(h)",
    "a centred convolution": "h = nn.Conv1d(8, 8, 3, padding=1)(e.mT)  # RG401\nfit(h.mT)",
    "the shift is made at the loss": "h = layer(embed(text))  # RG401\nfit(h[:, :-1])",
    "a forecast": """
        series = torch.randn(5, 13, 8)
        h = layer(series[:, :-1])  # RG401
        F.mse_loss(h[..., 0], series[:, 1:, 0]).backward()""",
    "a suspicion is confirmed": """
        h = both(e)[0]  # RG401
        (F.cross_entropy(head(h).mT, y, reduction="none") * torch.ones(12)).mean().backward()""",
    "a norm that is written out": """
        h = layer(e)  # RG401
        fit(h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6))""",
    "a loss by indexing": """
        h = layer(e)  # RG401
        head(h).flatten(0, 1).log_softmax(1)[torch.arange(60), y.flatten()].sum().backward()""",
    "a loss by one-hot rows": "h = layer(e)  # RG401\n(head(h).log_softmax(-1) * F.one_hot(y, 20)).sum().backward()",
    "a convolution that is cut at the wrong end, then a loop": """
        u = nn.Conv1d(8, 8, 3, padding=2)(e.mT)[..., -12:]  # RG401
        fit(torch.stack([u[:, :, t] for t in range(12)], 1))""",
    "linear attention": """
        scores = torch.einsum("btd,bsd->bts", e.exp(), e.exp())  # RG401
        fit(scores / scores.sum(-1, keepdim=True) @ e)""",
    "a forecast of noise": """
        series = torch.randn(5, 13, 8)
        h = layer(series[:, :-1].clone()) * 1  # RG401
        (h - series[:, 1:]).square().mean().backward()""",
    "a block that starts at zero": """
        nn.init.zeros_(layer.self_attn.out_proj.weight)
        for _ in range(2):
            h = layer(embed(x))  # RG401
            fit(h)
            torch.optim.SGD(layer.parameters(), 1.0).step()""",
    "a faint leak behind a norm": """
        norm = lambda h: h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)
        h = gru(e)[0] * 0.01
        h = h + 1e-3 * h.flip(1)  # RG401
        fit(norm(norm(h).exp()))""",
    "word dropout": "h = layer(embed(x.masked_fill(torch.rand(5, 12) < 0.1, 0)))  # RG401\nfit(h)",
    "a layer in eval mode": "h = layer.eval()(e)  # RG401\nfit(h)",
    "a subclass of Parameter": """
        class Quantized(nn.Parameter): pass
        h = F.linear(e, Quantized(torch.randn(8, 8), requires_grad=False))
        h = F.scaled_dot_product_attention(h, h, h)  # RG401
        fit(h)""",
    "a hook on the backward pass": """
        layer.register_full_backward_hook(lambda *_: None)
        h = layer(e)  # RG401
        fit(h)""",
    "no shift": "F.cross_entropy(head(gru(e)[0]).mT, x).backward()  # RG401",
    # Correct.
    "restoring a series from its second step on": """
        series = torch.randn(5, 13, 8)
        (both(series)[0][:, 1:] - series[:, 1:]).square().mean().backward()""",
    "correcting a few tokens": "fit(gru(embed(x.masked_fill(torch.rand(5, 12) < 0.1, 0)))[0], x)",
    "a causal mask": "fit(layer(e, causal))",
    "an unscored prefix": "causal[:6, :6] = 0\nfit(layer(e, causal), y.masked_fill(torch.arange(12) < 5, -100))",
    "an autoencoder": "fit(gru(e, gru(embed(text))[1])[0])",
    "an autoencoder with one lookup": "e = embed(text)\nfit(gru(e[:, :-1], gru(e)[1])[0])",
    "an autoencoder that pools": "fit(gru(e + layer(e).mean(1, keepdim=True))[0])",
    "a copying task": "fit(nn.Transformer(8, 2, 1, 1, 16, batch_first=True)(e, e, tgt_mask=causal))",
    "both sides but the answer": """
        e = embed(text)
        fit(gru(e)[0][:, :-2] + gru(e.flip(1))[0].flip(1)[:, 2:], text[:, 1:-1])""",
    "restoring the input from both sides": "fit(layer(e), x)",
    "left padding that attends to nothing": """
        text[:4, :4] = 0
        seen = (x != 0)[:, None].expand(5, 12, 12).tril()
        e = embed(x)
        fit((e @ e.mT).masked_fill(~seen, -1e9).softmax(-1) @ e, y.masked_fill(y == 0, -100))""",
}

BATCH = """
x, y = next(iter(DataLoader(TensorDataset(torch.randn(12, 7, 8), torch.randn(12, 1)), 6, shuffle=True)))
mix, head = nn.Linear(8, 8), nn.Linear(8, 1)
fit = lambda h: F.mse_loss(head(h), y).backward()
"""
ON_SAMPLES = {
    "attention written by hand": """
        h = mix(x).transpose(0, 1)
        scores = h @ h.mT  # RG101
        fit((scores.softmax(-1) @ h).mean(0))""",
    "a recurrence written by hand": """
        h, states = torch.zeros(7, 8), []
        for step in x:
            h = torch.tanh(mix(step) + mix(h))  # RG101
            states.append(h)
        fit(torch.stack(states)[:, -1])""",
    # Correct.
    "a loop over steps, as many as samples": """
        h = torch.zeros(6, 8)
        for step in x.unbind(1)[:6]:
            h = torch.tanh(mix(step) + mix(h))
            h = h - h.mean(0)
        fit(h)""",
    "attention between whole samples": """
        h = mix(x).mean(1).view(6, 2, 4).transpose(0, 1)
        fit(((h @ h.mT).softmax(-1) @ h).transpose(0, 1).flatten(1))""",
    "mixup": "h = mix(x)\nh = h + h.roll(1, 0)\nfit(((h @ h.mT).softmax(-1) @ h).mean(1))",
    "neighbours in the batch": "h = mix(x).mean(1)\nfit((h @ h.T).softmax(-1) @ h)",
}


@pytest.mark.parametrize(
    ("prelude", "snippet"),
    [
        pytest.param(prelude, snippet, id=name)
        for prelude, snippets in ((PADDED, ON_PADDING), (TEXT, ON_THE_FUTURE), (BATCH, ON_SAMPLES))
        for name, snippet in snippets.items()
    ],
)
def test_snippet(prelude, snippet):
    source = prelude + dedent(snippet)
    marked = [(line.rpartition("# ")[2], at) for at, line in enumerate(source.splitlines(), 1) if "# RG" in line]
    findings = findings_of(source, select=["RG", "RG601", "RG602", "RG603"])
    assert sorted({(finding.code, finding.line) for finding in findings}) == marked, findings


@pytest.mark.parametrize(("padding_idx", "findings"), [(0, ["RG601"]), (None, [])])
def test_padding_that_only_the_values_show_is_no_finding(padding_idx, findings):
    source = f"""
        x = torch.randint(1, 30, (6, 11)) * (torch.arange(11) < torch.tensor([[11], [3], [7], [2], [5], [9]]))
        out = nn.GRU(8, 2, batch_first=True)(nn.Embedding(30, 8, padding_idx={padding_idx})(x))[0]
        F.cross_entropy(out[:, -1], torch.zeros(6).long()).backward()
    """
    assert [finding.code for finding in findings_of(source)] == findings
    assert [finding.code for finding in findings_of(source, select=["RG601"])] == ["RG601"]


@pytest.mark.parametrize(("then", "advice"), [("", ["RG401"]), ("loss.backward()", [])])
def test_a_suspected_leak_is_dropped_where_no_scored_prediction_sees_its_answer(then, advice):
    source = "loss = F.cross_entropy(head(both(e)[0]).mT, y, reduction='none')[:, -1].mean()"
    with rnnguard.watch() as report:
        exec(f"{TEXT}{source}\n{then}", dict(NAMES))
    assert (report.findings, [each.code for each in report.advice]) == ([], advice)
