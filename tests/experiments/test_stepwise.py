"""Generation against the whole-sequence pass of training."""

from textwrap import dedent

import pytest
from programs import report_of

from rnnguard.experiments.stepwise.comparing import Comparison

pytestmark = pytest.mark.filterwarnings("ignore")

# `fault` names the mistake, and the line marked with that name is where it must be found.
DECODER = """
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x, cache, start):
        q, k, v = self.qkv(x).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        steps = torch.arange(x.size(1)) + (0 if fault == "offset" else start)
        angles = torch.polar(torch.ones(1), steps[:, None] * 0.5 ** torch.arange(4))
        q, k = (torch.view_as_complex(each.unflatten(3, (4, 2))) * angles for each in (q, k))  # offset
        q, k = torch.view_as_real(q).flatten(3), torch.view_as_real(k).flatten(3)
        if cache:
            k = torch.cat([cache["k"], k], 2)[:, :, -window:]
            v = torch.cat([v, cache["v"]] if fault == "order" else [cache["v"], v], 2)[:, :, -window:]
        if cache is not None:
            cache.update(k=k, v=v)
        mask = torch.ones(q.size(2), k.size(2)).tril(k.size(2) - q.size(2)).bool()
        if fault == "causal" or (fault == "prompt" and cache is not None):
            mask = None
        y = F.scaled_dot_product_attention(q, k, v, mask, is_causal=fault == "causal")  # causal prompt order
        return self.out(y.transpose(1, 2).flatten(2))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.place, self.head = nn.Embedding(20, 16), nn.Embedding(40, 16), nn.Linear(16, 20)
        self.layers, self.norm, self.drop = nn.ModuleList([Attention(), Attention()]), nn.LayerNorm(16), nn.Dropout(0.2)

    def forward(self, tokens, caches=(None, None), start=0):
        x = self.place(torch.arange(tokens.size(1)) + (0 if fault == "table" else start))
        x = self.drop(x + self.embed(tokens))  # table
        for layer, cache in zip(self.layers, caches):
            x = x + layer(x, cache, start)
        return self.head(self.norm(x))


def train(steps=3):
    model.train()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for text in torch.randint(20, (steps, 5, 13)):
        F.cross_entropy(model(text[:, :-1]).mT, text[:, 1:]).backward()
        optimizer.step()
        optimizer.zero_grad()
    model.eval()


def generate(rows=3, prompt=4, choose=lambda logits: logits.argmax(-1, keepdim=True)):
    tokens, caches, start = torch.randint(20, (rows, prompt)), ({}, {}), 0
    for _ in range(8):
        logits = model(tokens, caches, start)[:, -1]
        tokens, start = choose(logits), start + tokens.size(1)


model, window = Decoder(), 99
"""
GENERATING = {
    "under no_grad": "train()\nwith torch.no_grad(): generate()",
    "under inference_mode": "train()\nwith torch.inference_mode(): generate()",
    "with gradients": "train()\ngenerate()",
    "one row": "train()\nwith torch.no_grad(): generate(rows=1)",
    "sampling": "train()\nwith torch.no_grad(): generate(choose=lambda logits: logits.softmax(-1).multinomial(1))",
    "through Python numbers": """
        train()
        with torch.no_grad():
            generate(1, choose=lambda logits: torch.tensor([[int(logits.argmax())]]))""",
    "also before training": "model.eval()\nfor _ in range(2):\n    with torch.no_grad(): generate()\n    train()",
    "after long training": "train(60)\nwith torch.no_grad(): generate()",
    "in train mode": "train()\nmodel.train()\nwith torch.no_grad(): generate()",
    "after an evaluation": """
        train()
        with torch.no_grad():
            for text in torch.randint(20, (9, 4, 11)):
                F.cross_entropy(model(text[:, :-1]).mT, text[:, 1:]).item()
            generate()""",
    "with a loss but no training": """
        model.eval()
        with torch.no_grad():
            text = torch.randint(20, (4, 13))
            F.cross_entropy(model(text[:, :-1]).mT, text[:, 1:]).item()
            generate()""",
    "with weights that were loaded since": """
        train()
        model.load_state_dict(Decoder().state_dict())
        with torch.no_grad(): generate()""",
    "in double precision": "train()\nmodel.double()\nwith torch.no_grad(): generate()",
}
MEANT = {
    "a window of attention": ("train()\nwindow = 3\nwith torch.no_grad(): generate()", "a window of the latest steps"),
    "a prompt longer than the training rows": ("train()\nwith torch.no_grad(): generate(prompt=20)", "is longer"),
    "a layer that was replaced": (
        "train()\nmodel.layers[0].out = nn.Linear(16, 16)\nwith torch.no_grad(): generate()",
        "weights that are gone",
    ),
    "an adapter that was merged": (
        """
        layer, adapter = model.layers[0].out, nn.Linear(16, 16, bias=False)
        model.adapter, hook = adapter, layer.register_forward_hook(lambda _, given, out: out + adapter(given[0]))
        train()
        hook.remove()
        with torch.no_grad():
            layer.weight += adapter.weight
            generate()""",
        "as after merging them",
    ),
    "noise in training": (
        """
        model.embed.register_forward_hook(lambda _, given, out: out + torch.randn_like(out) * model.training)
        train()
        with torch.no_grad(): generate()""",
        "drawn at random",
    ),
    "a quantised cache": (
        """
        train()
        out_of_eight_bits = lambda x: (x / 3 * 127).to(torch.int8).float() * 3 / 127 + x * 0
        model.layers[0].qkv.register_forward_hook(lambda *given: out_of_eight_bits(given[2]))
        with torch.no_grad(): generate()""",
        "as a quantised cache does",
    ),
    "a unit that is held still": (
        """
        train()
        model.layers[0].register_forward_hook(lambda _, given, out: out.__setitem__((..., 3), 2.0))
        with torch.no_grad(): generate()""",
        "overwrites its values",
    ),
    "a vector that steers": (
        """
        train()
        steering = torch.linspace(-1, 1, 16)
        model.layers[0].register_forward_hook(lambda _, given, out: out + steering)
        with torch.no_grad(): generate()""",
        "is given numbers",
    ),
}


def stepwise(report):
    return [(check.result, check.reason) for check in report.coverage.checks if check.name == "stepwise"]


def assert_ends_as(source, fault, code="RG701"):
    source = f"fault = {fault!r}\n{source}"
    report = report_of(source)
    marked = [at for at, line in enumerate(source.splitlines(), 1) if fault in line.partition("  # ")[2].split()]
    assert [(each.code, each.line) for each in report.findings] == [(code, at) for at in marked]
    assert stepwise(report) == [("broken" if fault else "held", "")]


@pytest.mark.parametrize("fault", [None, "offset"])
@pytest.mark.parametrize("way", GENERATING)
def test_a_cache_is_checked_however_generation_is_run(way, fault):
    assert_ends_as(DECODER + dedent(GENERATING[way]), fault)


@pytest.mark.parametrize("fault", ["table", "causal", "prompt", "order"])
def test_a_mistake_in_a_cache_is_found_on_its_line(fault):
    assert_ends_as(DECODER + GENERATING["under no_grad"], fault)


@pytest.mark.parametrize("way", MEANT)
def test_what_the_whole_pass_cannot_judge_is_not_tried(way):
    source, reason = MEANT[way]
    report = report_of("fault = None\n" + DECODER + dedent(source))
    assert not report.findings
    ((result, said),) = stepwise(report)
    assert result == "not tried" and reason in said


SETTINGS = """
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 8, batch_first=True), nn.Linear(8, 20)


def run(tokens, state=None, start=0, strength=1.0, speed=1.0):
    table = (torch.arange(start, start + tokens.size(1))[:, None] * speed * torch.linspace(0.1, 1, 8)).sin()
    out, state = gru(embed(tokens) * strength + table, state)
    return head(out), state


text = torch.randint(20, (5, 13))
F.cross_entropy(run(text[:, :-1])[0].mT, text[:, 1:]).backward()
with torch.no_grad():
    token, state = torch.ones(2, 1).long(), None
    for start in range(7):
        logits, state = run(token, state, start, {setting}=0.37)
        token = logits.argmax(-1)
"""


@pytest.mark.parametrize(("setting", "reason"), [("strength", "even the first turn"), ("speed", "another table")])
def test_a_setting_that_has_changed_is_only_said(setting, reason):
    report = report_of(SETTINGS.format(setting=setting))
    ((result, said),) = stepwise(report)
    assert (report.findings, report.advice, result) == ([], [], "broken") and reason in said


def test_the_same_code_is_checked_once(monkeypatch):
    checks, conclude = [], Comparison.conclude
    monkeypatch.setattr(Comparison, "conclude", lambda self: checks.append(self) or conclude(self))
    report_of("fault = None\n" + DECODER + "for _ in range(30):\n    train()\n    with torch.no_grad(): generate()")
    assert len(checks) == 1


def test_beams_that_never_move_show_nothing():
    keeping_rows = "choose = lambda x: (x - 1e3 * (torch.arange(80) % 20 != 3)).topk(4)"
    source = BEAMS.replace("torch.zeros(4), None", "torch.arange(4) * -50.0, None")
    ((result, reason),) = stepwise(report_of(f"fault = 'behind'\n{keeping_rows}{source}"))
    assert result == "not tried" and "no beam changed its row" in reason


FED_BACK = """
lstm, head = nn.LSTM(1, 12, batch_first=True), nn.Linear(12, 1)
series = torch.randn(6, 15, 1).cumsum(1)
F.mse_loss(head(lstm(series[:, :-1])[0]), series[:, 1:]).backward()
with torch.no_grad():
    forecast, state = series[:2, :4], None
    for _ in range(6):
        out, (h, c) = lstm(forecast, state)  # forgetful
        forecast, state = head(out[:, -1:]), (h, c * (fault != "forgetful"))
"""
RECURRENT = """
embed, lstm, head = nn.Embedding(20, 8), nn.LSTM(8, 12, 2, dropout=0.3), nn.Linear(12, 20)
state = None
for text in torch.randint(20, (4, 13, 5)):
    out, state = lstm(embed(text[:-1]) * 2, state and tuple(each.detach() for each in state))
    F.cross_entropy(head(out).flatten(0, 1), text[1:].flatten()).backward()
with torch.no_grad():
    token, state = torch.ones(1, 1).long(), None
    for _ in range(9):
        out, state = lstm(embed(token) * (1 if fault == "scale" else 2), state)  # scale state
        state = state[::-1] if fault == "state" else state
        token = head(out).argmax(-1)
"""


def test_an_evaluation_in_long_chunks_is_no_generation():
    source = (
        RECURRENT.partition("with torch")[0]
        + """
with torch.no_grad():
    state = None
    for chunk in torch.randint(20, (90, 1)).split(20):
        out, state = lstm(embed(chunk) * 2, state)
        head(out).argmax(-1)
"""
    )
    assert stepwise(report_of(source)) == []


FORECAST = """
conv, norm, gru, head = nn.Conv1d(3, 8, 3), nn.BatchNorm1d(8), nn.GRU(8, 8, batch_first=True), nn.Linear(8, 3)
for series in torch.randn(3, 5, 15, 3).cumsum(2):
    F.mse_loss(head(gru(norm(conv(F.pad(series[:, :-1].mT, (2, 0)))).mT)[0]), series[:, 1:]).backward()
norm.eval()
with torch.no_grad():
    context, state = torch.zeros(2, 3, 2), None
    for chunk in torch.randn(5, 2, 3, 2):
        given = torch.cat([context, chunk], 2)
        context = given[..., -2:]
        out = norm(conv(given)).mT
        out = out.relu() if fault == "extra" else out
        out, state = gru(out, state)  # extra
        head(out).tolist()
"""
TORCHS_LAYERS = """
embed, head = nn.Embedding(20, 16), nn.Linear(16, 20)
layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 24, batch_first=first), 2)


def run(tokens, is_masked=True):
    mask = nn.Transformer.generate_square_subsequent_mask(tokens.size(1)) if is_masked else None
    x = embed(tokens if first else tokens.T)
    x = layers(x, mask)  # unmasked
    return head(x if first else x.transpose(0, 1))


for text in torch.randint(20, (3, 5, 13)):
    F.cross_entropy(run(text[:, :-1]).mT, text[:, 1:]).backward()
layers.eval()
with torch.no_grad():
    tokens = torch.randint(20, (2, 3))
    for _ in range(7):
        tokens = torch.cat([tokens, run(tokens, fault != "unmasked")[:, -1].argmax(-1, keepdim=True)], 1)
"""
TRANSLATOR = """
source_embed, embed, head = nn.Embedding(20, 16), nn.Embedding(20, 16), nn.Linear(16, 20)
encoder, decoder = nn.GRU(16, 8, batch_first=True, bidirectional=True), nn.GRU(16, 16, batch_first=True)


def decode(tokens, memory, state=None):
    out, state = decoder(embed(tokens), state)  # flipped
    weights = (out @ memory.mT / 4).softmax(-1)
    return head(out + weights @ memory), state


for source, text in zip(torch.randint(20, (3, 5, 9)), torch.randint(20, (3, 5, 13))):
    F.cross_entropy(decode(text[:, :-1], encoder(source_embed(source))[0])[0].mT, text[:, 1:]).backward()
with torch.no_grad():
    memory, token, state = encoder(source_embed(torch.randint(20, (2, length))))[0], torch.ones(2, 1).long(), None
    for _ in range(7):
        logits, state = decode(token, memory, state)
        token, state = logits.argmax(-1), state.flip(2) if fault == "flipped" else state
"""
BEAMS = """
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 12, batch_first=True), nn.Linear(12, 20)
for text in torch.randint(20, (3, 5, 13)):
    F.cross_entropy(head(gru(embed(text[:, :-1]))[0]).mT, text[:, 1:]).backward()
with torch.no_grad():
    tokens, scores, state = torch.arange(4)[:, None] * 3, torch.zeros(4), None
    for _ in range(8):
        out, state = gru(embed(tokens), state)  # behind
        scores, best = choose((scores[:, None] + head(out[:, 0]).log_softmax(-1)).flatten())
        tokens, state = best[:, None] % 20, state if fault == "behind" else state[:, best // 20]
"""
SCAN = """
embed, mix, head = nn.Embedding(20, 8), nn.Linear(8, 16), nn.Linear(8, 20)
bend = lambda x: torch.where(x >= 0, x + 0.5, x.sigmoid())
for text in torch.randint(20, (3, 5, 9)):
    new, gate = mix(embed(text[:, :-1])).chunk(2, 2)
    kept = (-F.softplus(gate)).cumsum(1)
    states = (kept + (F.logsigmoid(gate) + bend(new).log() - kept).logcumsumexp(1)).exp()
    F.cross_entropy(head(states).mT, text[:, 1:]).backward()
with torch.no_grad():
    token, both = torch.ones(2, 1).long(), torch.zeros(2, 2, 1, 8)
    for _ in range(7):
        new, gate = mix(embed(token)).chunk(2, 2)
        both[1] = new if fault == "unbent" else bend(new)
        both[1].sub_(both[0]).mul_(gate.sigmoid())
        both[0].add_(both[1])  # unbent
        token = head(both[0]).argmax(-1)
"""
KEPT_TABLES = """
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 8, batch_first=True), nn.Linear(8, 20)
speeds, tables = nn.Parameter(torch.rand(8), requires_grad=False), {}


def run(tokens, state=None, start=0):
    key = tokens.size(1), 0 if fault == "key" else start
    if key not in tables:
        tables[key] = torch.einsum("t,f->tf", torch.arange(tokens.size(1)) + float(start), speeds).sin()
    out, state = gru(embed(tokens) + tables[key], state)  # key
    return head(out), state


for text in torch.randint(20, (3, 5, 13)):
    F.cross_entropy(run(text[:, :-1])[0].mT, text[:, 1:]).backward()
with torch.no_grad():
    token, state = torch.ones(2, 1).long(), None
    for start in range(7):
        logits, state = run(token, state, start)
        token = logits.argmax(-1)
"""
BY_HAND = """
embed, inner, outer, head = nn.Embedding(20, 8), nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 20)
step = lambda token, h: (outer(embed(token)) + inner(h)).tanh()
for text in torch.randint(20, (3, 13, 5)):
    h, loss = torch.zeros(5, 8), 0
    for token, target in zip(text, text[1:]):
        loss += F.cross_entropy(head(h := step(token, h)), target)
    loss.backward()
with torch.no_grad():
    token, h = torch.ones(2).long(), torch.zeros(2, 8)
    for _ in range(7):
        h = step(token, h / 2 if fault == "halved" else h)  # halved
        token = head(h).argmax(-1)
"""
OTHERS = {
    "a cell that is written by hand": (BY_HAND, ["halved"]),
    "beams that are chosen into buffers": (
        "choose = lambda x: torch.topk(x, 4, out=(torch.empty(0), torch.empty(0).long()))" + BEAMS,
        ["behind"],
    ),
    "a forecast that is fed back, and never read": (FED_BACK, ["forgetful"]),
    "a scan with a mask from its values, and a state in place": (SCAN, ["unbent"]),
    "tables that are made once": (KEPT_TABLES, ["key"]),
    "a state carried through training": (RECURRENT, ["scale", "state"]),
    "chunks of a stream": (FORECAST, ["extra"]),
    "torch's layers, time first": ("first = False" + TORCHS_LAYERS, ["unmasked"]),
    "torch's layers, batch first": ("first = True" + TORCHS_LAYERS, ["unmasked"]),
    "a source as long as in training": ("length = 9" + TRANSLATOR, ["flipped"]),
    "a shorter source": ("length = 6" + TRANSLATOR, ["flipped"]),
    "beams": ("choose = lambda x: x.topk(4)" + BEAMS, ["behind"]),
}


@pytest.mark.parametrize(("name", "fault"), [(name, each) for name in OTHERS for each in (None, *OTHERS[name][1])])
def test_other_kinds_of_model(name, fault):
    assert_ends_as(OTHERS[name][0], fault, "RG604" if name.startswith("beams") else "RG701")
