"""What is predicted from what: shifted targets, unread input, given answers and dead weights."""

from textwrap import dedent

import pytest
from programs import findings_of, report_of

from rnnguard.experiments.runners import replay

pytestmark = pytest.mark.filterwarnings("ignore")

TEXT = """
text = torch.randint(1, 20, (6, 14))
x, y = text[:, :-1].clone(), text[:, 1:].clone()
embed, head, extra = nn.Embedding(20, 8), nn.Linear(8, 20), nn.Linear(8, 20)
gru, cell = nn.GRU(8, 8, batch_first=True), nn.GRUCell(8, 8)
run = lambda x: gru(embed(x))[0]
loss = lambda h, y, head=head: F.cross_entropy(head(h).flatten(0, 1), y.flatten())  # LOSS
"""
ON_TOKENS = {
    "the model shifts again": "loss(run(x)[:, :-1], y[:, 1:]).backward()  # LOSS RG403",
    "the loop shifts again": "loss(run(x[:, :-1]), y[:, 1:]).backward()  # LOSS RG403",
    "a library fills the labels up": """
        loss(run(x), F.pad(y[:, 1:].clone(), (0, 1), value=-100)).backward()  # LOSS RG403""",
    "rolled labels, shifted again": """
        labels = text.roll(-1, 1).index_fill(1, torch.tensor([13]), -100)
        loss(run(text)[:, :-1], labels[:, 1:]).backward()  # LOSS RG403""",
    "shifted twice with time first": """
        out = nn.GRU(8, 8)(embed(x.T))[0]
        loss(out[:-1], y.T[1:]).backward()  # LOSS RG403""",
    "shifted twice in padded rows": """
        text[1, 9:], text[3, 6:], text[4, 11:] = 0, 0, 0
        loss(run(text[:, :-1])[:, :-1], text.masked_fill(text == 0, -100)[:, 2:]).backward()  # LOSS RG403""",
    "shifted twice under a loss by hand": """
        picked = head(run(x))[:, :-1].log_softmax(-1).gather(2, y[:, 1:, None])  # RG403
        picked.mean().backward()""",
    "a convolution that shifts too": """
        h = nn.Conv1d(8, 8, 3)(F.pad(embed(x).mT, (3, 0)))[..., :-1]
        loss(h.mT, y).backward()  # LOSS RG403""",
    "a decoder with a loss for each step": """
        h, total = None, 0
        for t in range(14):
            h = cell(embed(text[:, t]), h)
            total += F.cross_entropy(head(h), text[:, t])  # RG401
        total.backward()""",
    "a decoder that is forced every other step": """
        h, token, outputs = None, torch.zeros(6).long(), []
        for t in range(14):
            h = cell(embed(text[:, t] if t % 2 else token), h)
            outputs.append(head(h))
            token = outputs[-1].argmax(1)
        F.cross_entropy(torch.stack(outputs, 2), text).backward()  # RG401""",
    "a decoder that writes into a buffer": """
        steps, h, outputs = text.T.contiguous(), None, torch.zeros(14, 6, 20)
        for t in range(1, 14):
            out, h = nn.GRU(8, 8)(embed(steps[t].unsqueeze(0)), h)
            outputs[t] = head(out[0])
        F.cross_entropy(outputs[1:].view(-1, 20), steps[1:].view(-1)).backward()  # RG401""",
    "a loss for each step of both directions": """
        out = nn.GRU(8, 4, batch_first=True, bidirectional=True)(embed(x))[0]  # RG401
        sum(F.cross_entropy(head(out[:, t]), y[:, t]) for t in range(13)).backward()""",
    # Correct.
    "one shift": "loss(run(text)[:, :-1], text[:, 1:]).backward()",
    "the first prediction is skipped": "loss(run(x)[:, 1:], y[:, 1:]).backward()",
    "a horizon of two tokens": "loss(run(text[:, :-2]), text[:, 2:]).backward()",
    "a horizon that is cut at the loss": "loss(run(text)[:, :-2], text[:, 2:]).backward()",
    "a further head": "h = run(x)\n(loss(h[:, :-1], y[:, 1:], extra) + loss(h, y)).backward()",
    "a further head with a backward of its own": """
        trunk = run(x)
        h = trunk.detach().requires_grad_()
        loss(h, y).backward()
        loss(h[:, :-1], y[:, 1:], extra).backward()
        trunk.backward(h.grad)""",
    "a further head, and the whole pass kept": """
        h = run(x)
        loss(h, y).backward(retain_graph=True)
        loss(h[:, :-1], y[:, 1:], extra).backward()""",
    "a convolution that makes the only shift": """
        loss(nn.Conv1d(8, 8, 3)(F.pad(embed(x).mT, (3, 0)))[..., :-1].mT, x).backward()""",
    "a model of pairs of tokens": """
        pairs = gru(embed(text).view(6, 7, 2, 8).sum(2))[0]
        loss(F.pad(pairs.repeat_interleave(2, 1), (0, 0, 1, 0))[:, :13], y).backward()""",
    "a decoder that is forced rightly": """
        h, token, total = None, torch.zeros(6).long(), 0
        for t in range(14):
            h = cell(embed(token), h)
            total += F.cross_entropy(head(h), text[:, t])
            token = text[:, t] if t % 3 else head(h).argmax(1)
        total.backward()""",
    "a draft head on a frozen model": """
        embed.requires_grad_(False), gru.requires_grad_(False)
        loss(run(x)[:, :-1], y[:, 1:]).backward()""",
    "an echo": """
        h, outputs = None, []
        for t in range(14):
            outputs.append(h := cell(embed(text[:, t]), h))
        loss(torch.stack(outputs, 1), F.pad(text, (3, -3))).backward()""",
    "an encoder that is a loop": """
        h = None
        for t in range(14):
            h = cell(embed(text[:, t]), h)
        loss(gru(torch.zeros(6, 14, 8), h[None])[0], text).backward()""",
}

SERIES = """
series = torch.randn(300, 3).cumsum(0) / 5
windows = series.unfold(0, 16, 1).mT[torch.randperm(280)[:12]]
gru, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 1)
last = lambda x: gru(x)[0][:, -1]
"""
ON_FORECASTS = {
    "the last step is the target": "F.mse_loss(head(last(windows)), windows[:, -1, 2:]).backward()  # RG401",
    "under a loss by hand": "(head(last(windows))[:, 0] - windows[:, -1, 0]).abs().mean().backward()  # RG401",
    "a horizon that starts a step early": """
        F.l1_loss(nn.Linear(8, 5)(last(windows[:, :12])), windows[:, 11:, 0]).backward()  # RG401""",
    "the whole horizon is inside": "F.l1_loss(nn.Linear(8, 4)(last(windows)), windows[:, -4:, 0]).backward()  # RG401",
    "a forecast beside a backcast": """
        h = last(windows[:, :12])
        loss = F.mse_loss(nn.Linear(8, 4)(h), windows[:, 12:, 0]) + F.mse_loss(head(h), windows[:, 11, :1])
        loss.backward()""",
    "a horizon that overlaps its window": """
        F.l1_loss(nn.Linear(8, 8)(last(windows[:, :12])), windows[:, 8:, 0]).backward()""",
    "a postnet": """
        draft, post = nn.Linear(8, 3)(gru(windows[:, :-1])[0]), nn.Conv1d(3, 3, 5, padding=2)
        (F.l1_loss(draft + post(draft.mT).mT, windows[:, 1:]) + F.l1_loss(draft, windows[:, 1:])).backward()""",
    "a recurrent postnet": """
        draft = nn.Linear(8, 3)(gru(windows[:, :-1])[0])
        refined = nn.Linear(4, 3)(nn.GRU(3, 2, batch_first=True, bidirectional=True)(draft)[0])
        (F.l1_loss(draft, windows[:, 1:]) + F.l1_loss(refined, windows[:, 1:])).backward()""",
    "a postnet behind a leak": """
        draft = nn.Conv1d(3, 3, 3, padding=1)(windows[:, :-1].mT)  # RG401
        refined = nn.Conv1d(3, 3, 5, padding=2)(draft)
        (F.l1_loss(refined.mT, windows[:, 1:]) + F.l1_loss(draft.mT, windows[:, 1:])).backward()""",
    "windows of returns": """
        windows = torch.randn(40, 3).unfold(0, 16, 1).mT
        F.mse_loss(head(last(windows)), windows[:, -1, :1]).backward()  # RG401""",
    "a convolution over channels": """
        h = nn.Conv1d(3, 8, 3)(windows.mT).relu().mean(2)
        F.mse_loss(head(h), windows[:, -1, :1]).backward()  # RG401""",
    "a decoder of numbers": """
        past, future = windows[:, :10], windows[:, 10:, :1]
        out = nn.GRU(1, 8, batch_first=True)(future, gru(past)[1])[0]
        F.mse_loss(head(out), future).backward()  # RG401""",
    "a decoder of numbers in a loop": """
        h, cell, total = gru(windows[:, :10])[1][0], nn.GRUCell(1, 8), 0
        for t in range(10, 16):
            h = cell(windows[:, t, :1], h)
            total += F.mse_loss(head(h), windows[:, t, :1])  # RG401
        total.backward()""",
    # Correct.
    "the next step": "F.mse_loss(head(last(windows[:, :-1])), windows[:, -1, :1]).backward()",
    "a horizon for each step": "F.mse_loss(head(gru(windows[:, :-2])[0]), windows[:, 2:, :1]).backward()",
    "a horizon that is cut twice": "F.mse_loss(head(gru(windows[:, :-1])[0])[:, :-1], windows[:, 2:, :1]).backward()",
    "recalling noise": "x = torch.randn(12, 9, 3)\nF.mse_loss(head(last(x)), x[:, -1, :1]).backward()",
    "recalling the first step": "F.mse_loss(head(last(windows)), windows[:, 0, :1]).backward()",
    "a series that stands still": """
        x = windows.repeat_interleave(4, 1)
        F.mse_loss(head(last(x[:, :-1])), x[:, -1, :1]).backward()""",
    "a series that repeats": """
        x = windows[:, :6].repeat(1, 4, 1)
        F.mse_loss(nn.Linear(8, 6)(last(x[:, :18])), x[:, 18:, 0]).backward()""",
    "an autoencoder": "F.mse_loss(nn.Linear(8, 3)(gru(windows)[0]), windows).backward()",
    "an autoencoder with a washout": "F.mse_loss(head(gru(windows)[0])[:, 10:], windows[:, 10:, :1]).backward()",
    "an autoencoder that restores backwards": """
        h, cell, total = last(windows), nn.GRUCell(1, 8), 0
        for t in reversed(range(16)):
            total += F.mse_loss(head(h), windows[:, t, :1])
            h = cell(head(h), h)
        total.backward()""",
    "a detector of anomalies": "F.mse_loss(nn.Linear(8, 3)(last(windows)), windows[:, -1]).backward()",
    "a decoder that is shifted": """
        out = nn.GRU(1, 8, batch_first=True)(windows[:, 9:-1, :1], gru(windows[:, :10])[1])[0]
        F.mse_loss(head(out), windows[:, 10:, :1]).backward()""",
    "a posterior that reads the future": """
        past, future = last(windows[:, :10]), windows[:, 10:, :1]
        seen = nn.GRU(1, 8, batch_first=True)(future)[1][0]
        z = seen + torch.randn(12, 8) * seen.exp()
        F.mse_loss(nn.Linear(8, 6)(past + z), future[..., 0]).backward()""",
}

STEPS = """
x, y = torch.randn(6, 12, 8), torch.tensor([0, 1, 1, 0, 1, 0])
gru, head, mix = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 2), nn.Linear(16, 8)
both = nn.GRU(8, 8, batch_first=True, bidirectional=True)
layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
causal = nn.Transformer.generate_square_subsequent_mask
with_token = lambda x: torch.cat([nn.Parameter(torch.randn(1, 1, 8)).expand(6, 1, 8), nn.Linear(8, 8)(x)], 1)
fit = lambda h: F.cross_entropy(head(h), y).backward()
"""
ON_READING = {
    "a decoder's first step, which reads a source": """
        decoder = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)
        fit(decoder(nn.Linear(8, 8)(torch.randn(6, 7, 8)), nn.Linear(8, 8)(x), causal(7))[:, 0])""",
    "the first step of a loop over a cell": """
        h, cell, states = None, nn.GRUCell(8, 8), []
        for step in nn.Linear(8, 8)(x).unbind(1):
            states.append(h := cell(step, h))
        F.cross_entropy(head(torch.stack(states))[0], y).backward()  # RG404""",
    "the first step of a running sum": "fit(nn.Linear(8, 8)(x).cumsum(1)[:, 0])  # RG404",
    "the first token under a causal mask": "fit(layer(x, causal(12))[:, 0])  # RG404",
    "a class token under a causal mask": "fit(layer(with_token(x), causal(13))[:, 0])  # RG404",
    "a class token, and attention between the samples": """
        fit(nn.TransformerEncoderLayer(8, 2, 16)(with_token(x))[:, 0])  # RG404""",
    "the backward direction at the last step": "fit(both(x)[0][:, -1, 8:])  # RG404",
    "a causal convolution at the first step": "fit(nn.Conv1d(8, 8, 3, padding=2)(x.mT)[..., 0])  # RG404",
    "states that are joined newest first": """
        h, states = torch.zeros(6, 8), []
        for t in range(12):
            h = mix(torch.cat([x[:, t], h], 1)).tanh()
            states.insert(0, h)
        fit(torch.stack(states, 1)[:, -1])  # RG404""",
    # Correct.
    "the last step": "fit(gru(x)[0][:, -1])",
    "the first step of both directions": "fit(both(x)[0][:, 0, 8:])",
    "a class token": "fit(layer(with_token(x))[:, 0])",
    "a memory that fades": "fit(gru(torch.randn(6, 1500, 8))[0][:, -1])",
    "a memory that fades backwards": "fit(both(torch.randn(6, 1500, 8))[0][:, 0, 8:])",
    "a memory that is saturated": "fit(nn.LSTM(8, 8, batch_first=True)(x + 1e6)[0][:, -1])",
    "attention that is saturated": "h = nn.Linear(8, 512)(x) * 9\nfit(((h @ h.mT).softmax(-1) @ h)[:, 0, :8])",
    "a bounded window": "fit(nn.Conv1d(8, 8, 2)(x.mT)[..., -1])",
    "a window of one step": "fit(nn.Linear(8, 8)(x)[:, -1])",
    "a window in the middle": "fit(nn.Conv1d(8, 8, 3)(x.mT)[..., 5])",
    "a window of attention": "fit(layer(x, causal(12) + causal(12).T.tril(-3))[:, -1])",
    "lengths that are all short": "fit(gru(x)[0][torch.arange(6), torch.ones(6).long()])",
    "a backward for each step": """
        out = gru(x)[0]
        for t in range(12):
            F.cross_entropy(head(out[:, t]), y).backward(retain_graph=True)""",
    "a test of causality": "gru(x)[0][:, 0].sum().backward()",
    "a gate that starts at zero": """
        h = with_token(x)
        fit((h + nn.Parameter(torch.zeros(1)).tanh() * layer(h))[:, 0])""",
    "the first step of an evaluation": "with torch.no_grad():\n    head(gru(x)[0])[:, 0].argmax(-1)",
}

WEIGHTS = """
x, y = torch.randn(6, 7, 8), torch.tensor([0, 1, 1, 0, 1, 0])
gru, head, score, mix = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 2), nn.Linear(8, 1), nn.Linear(8, 8, bias=False)
deep, both = nn.LSTM(8, 8, 2, batch_first=True), nn.GRU(8, 8, batch_first=True, bidirectional=True)
fit = lambda h: F.cross_entropy(head(h), y).backward()
for step in range(4):
    out = gru(x)[0]
    """
ON_WEIGHTS = {
    "a softmax of one": """
        weights = score(out).softmax(2)  # RG109
        F.mse_loss(weights * out, x).backward()""",
    "the lower layer's state": "fit(out[:, -1] + deep(x)[1][0][0])  # RG109",
    "one direction's state": "fit(both(x)[1][-1])  # RG109",
    "rounding": "fit(out[:, -1] + mix(x[:, 0]).round())  # RG109",
    "a part that is cut off": "fit(torch.cat([out[:, -1], mix(x[:, 0])], 1)[:, :8])  # RG109",
    # Correct.
    "one step in the backward direction": "fit(both(x)[0][:, -1].view(6, 2, 8).sum(1))",
    "one step": "fit(deep(x[:, :1], (x[:, :2].transpose(0, 1).contiguous() * 0,) * 2)[0][:, 0])",
    "a state of zeros": "fit(out[:, -1] + mix(torch.zeros(6, 8)))",
    "an input of zeros": "fit(deep(torch.zeros(6, 7, 8), (out[:, -2:].transpose(0, 1).contiguous(),) * 2)[0][:, -1])",
    "an empty batch": "head(out[:0]).sum().backward()",
    "a term with no weight yet": "(F.cross_entropy(head(out[:, -1]), y) + 0 * F.mse_loss(mix(out), x)).backward()",
    "a factor that starts at zero": "nn.init.zeros_(mix.weight)\nfit(out[:, -1] + mix(deep(x)[0][:, -1]))",
    "a hinge that is met": "(F.cross_entropy(head(out[:, -1]), y) + (score(out) - 9).relu().mean()).backward()",
    "one key in the first batch": "h = out[:, : step + 1]\nfit((score(h).softmax(1) * h).sum(1))",
    "a head for each task": "task = 0\nfit(torch.stack([out[:, -1], mix(out[:, -1])], 1)[:, task])",
    "a result that is not used": "mix(out)\nfit(out[:, -1])",
}


@pytest.mark.parametrize(
    ("prelude", "snippet"),
    [
        pytest.param(prelude, dedent(snippet).replace("\n", "\n    " if prelude is WEIGHTS else "\n"), id=name)
        for prelude, snippets in ((TEXT, ON_TOKENS), (SERIES, ON_FORECASTS), (STEPS, ON_READING), (WEIGHTS, ON_WEIGHTS))
        for name, snippet in snippets.items()
    ],
)
def test_snippet(prelude, snippet):
    """A finding is marked on its line; with `LOSS`, it is expected on the prelude's line that is marked so."""
    lines = list(enumerate((prelude + snippet).splitlines(), 1))
    at_loss = [at for at, line in lines if line.endswith("# LOSS")]
    marked = [(line[-5:], at_loss[0] if "# LOSS" in line else at) for at, line in lines if line[-5:-3] == "RG"]
    findings = findings_of(prelude + snippet, select=["RG", "RG109"])
    assert [(finding.code, finding.line) for finding in findings] == marked, findings


def test_a_horizon_of_two_tokens_is_said_in_the_summary():
    report = report_of(TEXT + ON_TOKENS["a horizon of two tokens"])
    assert not report.advice
    assert "each target is two steps ahead, as in a forecast" in report.summary()


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (SERIES + ON_FORECASTS["a detector of anomalies"], "RG401"),
        (STEPS + "F.mse_loss(gru(x)[0][:, :3], torch.randn(6, 3, 8)).backward()", "RG404"),
    ],
)
def test_what_may_be_meant_is_advice(source, code):
    report = report_of(source)
    assert (report.findings, [each.code for each in report.advice]) == ([], [code])


@pytest.mark.parametrize("source", [TEXT + ON_TOKENS["one shift"], STEPS + ON_READING["the last step"]])
def test_a_correct_step_takes_one_changed_replay(monkeypatch, source):
    changes, start = [], replay.Replay.__init__
    monkeypatch.setattr(replay.Replay, "__init__", lambda *args: changes.append(bool(args[2])) or start(*args))
    assert {check.result for check in report_of(source).coverage.checks} == {"held"}
    assert changes == [False, True]
