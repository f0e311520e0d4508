"""Attention and recurrences that are written by hand, each mistake beside its correct twin."""

import pytest

ATTENTION = """
class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))

    def split(self, x):
        b, t, _ = x.shape
        return {split}

    def forward(self, x):
        b, t, width = x.shape
        q, k, v = self.split(self.q(x)), self.split(self.k(x)), self.split(self.v(x))
        scores = {scores}
        weights = {weights}
        mixed = {mixed}
        merged = {merged}
        return self.out(merged)
"""
RIGHT = {
    "split": "x.view(b, t, self.heads, self.size).transpose(1, 2)",
    "scores": "q @ k.transpose(-2, -1) / self.size ** 0.5",
    "weights": "scores.softmax(-1)",
    "mixed": "weights @ v",
    "merged": "mixed.transpose(1, 2).reshape(b, t, width)",
}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scores": "torch.einsum('bhqd,bhkd->bhqk', q, k)", "mixed": "torch.einsum('bhqk,bhkd->bhqd', weights, v)"},
        {"weights": "scores.softmax(-2)", "mixed": "weights.transpose(-2, -1) @ v"},
        {"weights": "F.dropout(F.softmax(scores, dim=3))"},
        {"split": "x.view(b, self.heads, t, self.size)  # RG102"},
        {"split": "x.view(b, self.heads, -1, self.size)  # RG102"},
        {"merged": "mixed.reshape(b, t, width)  # RG102"},
        {"weights": "scores.softmax(-2)  # RG103"},
        {"weights": "scores.softmax(0)  # RG103"},
        {"weights": "scores.softmax(2)  # RG103", "mixed": "torch.einsum('bhqk,bhkd->bhqd', weights, v)"},
    ],
    ids=str,
)
def test_attention_that_no_script_reaches(linter, changes):
    results = linter.check(ATTENTION.format_map(RIGHT | changes))
    assert [each.name for each in results.coverage.layers] == ["the attention that is written out"]


DECODER = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.q, self.k, self.head = nn.Embedding(20, 8), nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 20)

    def forward(self, ids):
        x = self.embed(ids)
        scores = self.q(x) @ self.k(x).transpose(1, 2)
        {masking}
        weights = scores.softmax(-1){mark}
        return self.head(weights @ x)

for (tokens,) in DataLoader(TensorDataset(torch.randint(20, (12, 7))), batch_size=4, shuffle=True):
    F.cross_entropy(Model()(tokens[:, :-1]).transpose(1, 2), tokens[:, 1:]).backward()
"""


@pytest.mark.parametrize(
    ("masking", "mark"),
    [
        ("scores = scores.masked_fill(torch.ones(6, 6).triu(1).bool(), -1e9)", ""),
        ("scores = scores + causal_mask(ids)", ""),
        ("pass", "  # RG401"),
        ("scores.masked_fill(torch.ones(6, 6).triu(1).bool(), -1e9)  # RG108", ""),
    ],
)
def test_the_mask_before_a_next_token_loss(linter, masking, mark):
    linter.check(DECODER.format(masking=masking, mark=mark))


def test_scrambled_heads_do_not_hide_a_missing_mask(linter):
    heads = "q = self.q(x).view(4, 2, 6, 4)  # RG102\n        scores = q @ q.transpose(2, 3)"
    source = DECODER.format(masking=heads, mark="  # RG401").replace("weights @ x", "(weights @ q).view(4, 6, 8)")
    linter.check(source)


CELL = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.w, self.u, self.both, self.head = nn.Linear(3, 8), nn.Linear(8, 8), nn.Linear(11, 8), nn.Linear(8, 1)

    def forward(self, x):
        h, outputs = torch.zeros(x.size({rows}), 8), []
        for t in range(x.size({steps})):
            step = {entry}
            h = {update}
            outputs.append(h)
        return self.head({summary})

for x, y in DataLoader(TensorDataset(torch.randn(15, 7, 3), torch.randn(15, 1)), batch_size=5, shuffle=True):
    {loss}
"""
STEPPING = {
    "rows": 0,
    "steps": 1,
    "entry": "x[:, t]",
    "update": "torch.tanh(self.w(step) + self.u(h))",
    "summary": "h",
    "loss": "F.mse_loss(Net()(x), y).backward()",
}
ALONG_BATCH = {"rows": 1, "steps": 0, "entry": "x[t]  # RG101", "loss": "Net()(x).sum().backward()"}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"update": "torch.tanh(self.both(torch.cat([step, h], 1)))"},
        {"summary": "torch.stack(outputs)[-1]"},
        ALONG_BATCH,
        ALONG_BATCH | {"update": "torch.tanh(self.both(torch.cat([step, h], 1)))"},
        ALONG_BATCH | {"update": "h * self.w(step).sigmoid() + self.w(step)"},
        {"summary": "torch.stack(outputs, 1)[-1]", "loss": "F.mse_loss(Net()(x), y).backward()", "mark": "RG103"},
        {"loss": "F.mse_loss(Net()(x), y.squeeze(1)).backward()  # RG303"},
    ],
    ids=str,
)
def test_a_loop_that_feeds_a_value_to_itself_is_a_layer(linter, changes):
    source = CELL.format_map(STEPPING | changes)
    if "mark" in changes:
        source = source.replace("[-1])\n", f"[-1])  # {changes['mark']}\n")
    results = linter.check(source)
    assert {each.name for each in results.coverage.layers} == {"the recurrence that is written out"}


def test_a_running_sum_over_the_samples_is_no_recurrence(linter):
    changes = ALONG_BATCH | {"entry": "x[t]", "update": "h + torch.tanh(self.w(step))"}
    assert not linter.check(CELL.format_map(STEPPING | changes)).coverage.layers


@pytest.mark.parametrize(
    "moving", ["x.transpose(1, 2)", "x.view(batch, time * width)", "x.view(batch, width, time)  # RG102"]
)
def test_a_module_with_no_layer_can_contradict_its_own_sizes(linter, moving):
    linter.check(f"""
    class Mixer(nn.Module):
        def forward(self, x):
            batch, time, width = x.shape
            moved = {moving}
            return moved.relu()
    """)
