"""`verify(model, x, same_as=other)`."""

from functools import partial

import pytest
import torch
from programs import line_of
from torch import nn
from torch.nn import functional as F

from rnnguard import ShapeError, UsageError, verify

WIDTH, HEADS = 16, 2


def rotated(x, first):
    angles = torch.arange(first, first + x.shape[2])[:, None] * 0.3 ** torch.arange(x.shape[3] // 2)
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1)


class Block(nn.Module):
    def __init__(self, mistake):
        super().__init__()
        self.mistake, self.qkv, self.out = mistake, nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norm, self.drop = nn.LayerNorm(WIDTH), nn.Dropout(0.3)

    def forward(self, x, cache):
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        past = cache[self][0].shape[2] if self in cache else 0
        q, k = (rotated(each, 0 if self.mistake == "rotary" else past) for each in (q, k))
        if past:
            k, v = (torch.cat(pair, 2) for pair in zip(cache[self], (k, v), strict=True))
        cache[self] = k, v
        seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(0 if self.mistake == "mask" else past)
        y = F.scaled_dot_product_attention(q, k, v, seen)
        return x + self.drop(self.out(y.transpose(1, 2).flatten(2)))


class Decoder(nn.Module):
    def __init__(self, mistake=None):
        super().__init__()
        self.mistake, self.embed, self.places = mistake, nn.Embedding(20, WIDTH), nn.Embedding(32, WIDTH)
        self.blocks, self.head = nn.ModuleList([Block(None), Block(mistake)]), nn.Linear(WIDTH, 20)

    def forward(self, tokens, cache=None, first=0):
        cache = {} if cache is None else cache
        places = self.places(torch.arange(tokens.shape[1]) + (0 if self.mistake == "places" else first))
        x = self.embed(tokens) + places
        for block in self.blocks:
            x = block(x, cache)
        return self.head(x)

    def cached(self, tokens, size=1):
        cache = {}
        return torch.cat([self(tokens[:, at : at + size], cache, at) for at in range(0, tokens.shape[1], size)], 1)


class Scan(nn.Module):
    """Its two paths share no line."""

    def __init__(self, mistake=None):
        super().__init__()
        self.mistake, self.conv = mistake, nn.Conv1d(5, 5, 3, groups=5)
        self.gates, self.head = nn.Linear(5, 12), nn.Linear(6, 2)

    def forward(self, x):
        gate, new = self.gates(self.conv(F.pad(x.mT, (2, 0))).mT).chunk(2, -1)
        kept = F.logsigmoid(-gate).cumsum(1)
        return self.head(kept.exp() * (gate.sigmoid() * new / kept.exp()).cumsum(1))

    def stepped(self, x):
        window, state, results = x.new_zeros(len(x), 5, 3), 0, []
        for step in x.unbind(1):
            window = window.roll(-1, -1)
            window[..., -1] = step
            taps = self.conv.weight[:, 0].flip(-1) if self.mistake == "window" else self.conv.weight[:, 0]
            mixed = (window * taps).sum(-1) + self.conv.bias
            gate, new = self.gates(mixed).chunk(2, -1)
            share = (-gate if self.mistake == "gate" else gate).sigmoid()
            state = (1 - share) * state + share * new
            results.append(self.head(state))
        return torch.stack(results, 1)


def finding_of(*args, **kwargs):
    with pytest.raises(ShapeError) as raised:
        verify(*args, **kwargs)
    assert raised.value.finding.code == "RG701"
    return raised.value.finding


def tokens(batch=3, time=7):
    return torch.randint(1, 20, (batch, time))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("sizes", [(3, 7), (1, 6), (4, 4)], ids=str)
def test_a_cache_agrees_or_is_named(sizes, dtype, monkeypatch):
    monkeypatch.setitem(globals(), "rotated", lambda x, first, rotate=rotated: rotate(x, first).to(x.dtype))
    model, faulty = Decoder().to(dtype), Decoder("rotary").to(dtype)
    assert verify(model, tokens(*sizes), same_as=model.cached, causal=True).is_same
    assert model.training
    assert finding_of(faulty, tokens(*sizes), same_as=faulty.cached).message.endswith("first at step 1")


@pytest.mark.parametrize(
    ("mistake", "line", "module"),
    [
        ("rotary", line_of(rotated, "angles.cos()"), "`blocks.1` (Block)"),
        ("mask", line_of(Block, "scaled_dot"), "`blocks.1` (Block)"),
        ("places", line_of(Decoder, "places = self.places("), "`places` (Embedding)"),
    ],
)
@pytest.mark.parametrize("size", [1, 3])
def test_the_line_and_the_step_are_named(mistake, line, module, size):
    model = Decoder(mistake)
    finding = finding_of(model, tokens(), same_as=partial(model.cached, size=size))
    assert finding.line == line
    assert finding.message.endswith(f"first at step {size}")
    assert f"it starts in {module}" in finding.notes


@pytest.mark.parametrize(("mistake", "text"), [("window", "window * taps"), ("gate", "state = (1 - share)")])
def test_two_algorithms_part_at_the_mistake_or_just_after_it(mistake, text):
    x, model, faulty = torch.randn(2, 9, 5), Scan(), Scan(mistake)
    assert verify(model, x, same_as=model.stepped).is_same
    assert finding_of(faulty, x, same_as=faulty.stepped).line == line_of(Scan, text)


def test_chunks_of_a_time_first_layer():
    lstm, x = nn.LSTM(3, 8, 2, dropout=0.5), torch.randn(8, 2, 3)

    def chunked(x, forgets=False):
        state, parts = None, []
        for chunk in x.split(3):
            part, state = lstm(chunk, state)
            state = (state[0], state[1] * (not forgets))
            parts.append(part)
        return torch.cat(parts), state

    assert str(verify(lstm, x, inputs="time batch", same_as=chunked)).startswith("`same_as` gives the same; samples")
    finding = finding_of(lstm, x, inputs="time batch", same_as=partial(chunked, forgets=True))
    assert finding.message.endswith("step 3")
    assert finding.line == line_of(chunked, "lstm(chunk")


def test_a_copy_with_merged_weights_agrees_and_is_put_back():
    model = nn.Sequential(nn.Linear(6, 64), nn.Linear(64, 4), nn.Dropout())
    merged = nn.Sequential(nn.Linear(6, 4), nn.Dropout())
    with torch.no_grad():
        model[1].bias += 30_000
        merged[0].weight.copy_(model[1].weight @ model[0].weight)
        merged[0].bias.copy_(model[1](model[0].bias))
    for other in (merged, lambda x: merged(x)):
        assert verify(model, torch.randn(3, 5, 6), same_as=other).is_same
    assert merged.training
    finding_of(model, torch.randn(3, 5, 6), same_as=lambda x: merged(x * 2))


def test_what_padded_steps_give_is_not_compared():
    class Masked(nn.Linear):
        def forward(self, x, mask):
            return super().forward(x)

    model, x, mask = Masked(4, 2), torch.randn(3, 6, 4), torch.arange(6) >= torch.tensor([[0], [2], [3]])
    assert verify(model, x, mask, same_as=lambda x, mask: model(x, mask) * mask[..., None]).is_same
    assert verify(model, x, ~mask, same_as=lambda x, mask: model(x, mask) * ~mask[..., None]).is_same
    finding_of(model, x, mask, same_as=lambda x, mask: model(x, mask) * mask.roll(1, 1)[..., None])


def test_an_output_without_steps_and_a_result_that_is_not_a_number():
    class Last(nn.GRU):
        def forward(self, x):
            return super().forward(x)[0][:, -1]

    model, x = Last(3, 8, batch_first=True), torch.randn(2, 5, 3)
    assert "step" not in finding_of(model, x, same_as=lambda x: model(x[:, -2:])).message
    finding_of(model, x, same_as=lambda x: model(x) * torch.nan)


def test_a_second_head_is_compared():
    class Two(nn.Linear):
        def forward(self, x):
            return {"mean": super().forward(x), "spread": x.cumsum(1)}

    model = Two(3, 3)
    assert "spread" in finding_of(model, torch.randn(2, 5, 3), same_as=lambda x: model(x) | {"spread": x}).notes[0]


def test_what_proves_nothing():
    class Noisy(nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.randn_like(x)

    model, noisy, x, calls = nn.Linear(3, 3), Noisy(3, 3), torch.randn(2, 5, 3), []
    for module, other, words in [
        (model, model(x), "takes a function"),
        (model, lambda x: None, "no tensor"),
        (model, lambda x: model(x)[:, -1], r"gives \(2, 3\)"),
        (model, lambda x: calls.append(x) or model(x) + len(calls), "another result each time"),
        (noisy, lambda x: torch.stack([noisy(each) for each in x.unbind(1)], 1), "at random"),
    ]:
        with pytest.raises(UsageError, match=words):
            verify(module, x, same_as=other)
    with pytest.raises(ZeroDivisionError):
        verify(model, x, same_as=lambda x: 1 / 0)
