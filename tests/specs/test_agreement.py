"""What the specs describe is read alike by `run` and `lint`, and is what torch does."""

import inspect
from textwrap import dedent

import pytest
from front_ends import FRONT_ENDS
from torch import nn
from torch.nn import functional
from torch.utils import data

from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.algebra.specs.layers import LAYERS
from rnnguard.algebra.specs.loaders import SAMPLERS
from rnnguard.algebra.specs.losses import LOSSES

PRELUDE = """
import numpy as np, torch, rnnguard
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler, SequentialSampler
from torch.utils.data import SubsetRandomSampler, TensorDataset, WeightedRandomSampler, default_collate
"""

# Findings are marked on their lines.
PROGRAMS = {
    "samplers that shuffle": """
        d = TensorDataset(torch.randn(32, 7, 3))
        for (x,) in DataLoader(d, 16, True):
            nn.GRU(3, 8)(x)  # RG101
        for (x,) in DataLoader(d, 16, sampler=WeightedRandomSampler([1] * 32, 32)):
            nn.GRU(3, 8)(x)  # RG101
        for (x,) in DataLoader(d, 16, sampler=SubsetRandomSampler(range(32))):
            nn.GRU(3, 8)(x)  # RG101
        for (x,) in DataLoader(d, 16, sampler=DistributedSampler(d, 1, 0)):
            nn.GRU(3, 8)(x)  # RG101
        for (x,) in DataLoader(d, batch_sampler=BatchSampler(RandomSampler(d), 16, True)):
            nn.GRU(3, 8)(x)  # RG101
        for (x,) in DataLoader(d, 16, True, collate_fn=lambda samples: default_collate(samples)):
            nn.GRU(3, 8)(x)  # RG101
    """,
    "samplers that keep the order": """
        d = TensorDataset(torch.randn(32, 7, 3))
        for (x,) in DataLoader(d, 16, sampler=DistributedSampler(d, 1, 0, False)):
            nn.GRU(3, 8)(x)
        for (x,) in DataLoader(d, batch_sampler=BatchSampler(SequentialSampler(d), 16, True)):
            nn.GRU(3, 8)(x)
    """,
    "a batch sampler as the sampler": """
        d = TensorDataset(torch.randn(32, 7, 3), torch.randn(32, 7, 8))
        for x, y in DataLoader(d, sampler=BatchSampler(RandomSampler(d), 16, True)):
            nn.GRU(3, 8, batch_first=True)(x.squeeze(0), torch.zeros(1, 16, 8))
        d = TensorDataset(torch.randn(32, 7, 3), torch.randn(32, 7, 8))
        for x, y in DataLoader(d, None, sampler=BatchSampler(RandomSampler(d), 16, True)):
            nn.GRU(3, 8)(x)  # RG101
    """,
    "a guard's inputs, by position": """
        layer = rnnguard.guard(nn.LSTM(3, 8), "batch time feature", on_finding="warn")
        layer(torch.randn(4, 7, 3))  # RG101
        rnnguard.unguard(layer)
    """,
    "an annotation inside another": """
        Step = Float[Tensor, "time feature"]
        @rnnguard.contract
        def encode(x: Float[Step, "batch"], y: Float[Float[Tensor, "time feature"], "batch"]):
            nn.GRU(3, 8, batch_first=True)(x)
            nn.GRU(3, 8)(y)  # RG101
        encode(torch.randn(4, 7, 3), torch.randn(4, 7, 3))
    """,
    "a loss with the target first": """
        batch_size = seq_len = 8
        x, y = torch.randn(batch_size, seq_len, 2), torch.randn(batch_size, 16)
        out, _ = nn.GRU(2, 16, batch_first=True)(x)
        F.mse_loss(y, out[:, -1])
        F.mse_loss(y, out[-1])  # RG103
    """,
    "a loss that is not reduced": """
        out, _ = nn.GRU(3, 5)(torch.randn(7, 4, 3))
        each = nn.MSELoss(None, None, "none")(out, torch.randn(7, 4, 5))
        nn.GRU(4, 2)(each)  # RG104
    """,
    "a fused loss": """
        embed, gru, weight = nn.Embedding(9, 4), nn.GRU(4, 8, batch_first=True), torch.randn(9, 8)
        for x, y in DataLoader(TensorDataset(torch.randint(9, (4, 7)), torch.randint(9, (4, 7))), 4, True):
            rows = gru(embed(x))[0].flatten(0, 1)
            F.linear_cross_entropy(rows, weight, y.flatten())
            F.linear_cross_entropy(rows, weight, F.one_hot(y.flatten(), 9).float())
            F.linear_cross_entropy(rows, weight, y.T.flatten())  # RG302
            nn.LinearCrossEntropyLoss(8, 9)(rows, y.T.flatten())  # RG302
    """,
    "attention keeps the axes of its query": """
        batch, seq_len = 4, 7
        x, memory = torch.randn(batch, seq_len, 8), torch.randn(4, 5, 8)
        attention = nn.MultiheadAttention(8, 2, batch_first=True).eval()
        nn.GRU(8, 3)(attention(key=memory, value=memory, query=x)[0])  # RG101
        nn.GRU(8, 3)(nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)(x, memory))  # RG101
    """,
    "a pooling window as long as the axis": """
        for x, y in DataLoader(TensorDataset(torch.randn(6, 6, 3), torch.randn(6, 4)), 6, True):
            out, _ = nn.GRU(3, 4, batch_first=True)(x)
            right, wrong = out.permute(0, 2, 1), out.permute(1, 2, 0)
            F.mse_loss(F.max_pool1d(right, right.size(2)).squeeze(2), y)
            F.mse_loss(F.max_pool1d(wrong, wrong.size(2)).squeeze(2), y)  # RG103
            F.mse_loss(nn.AdaptiveAvgPool1d(1)(wrong).squeeze(2), y)  # RG103
    """,
    "truth values that are counted": """
        out, _ = nn.GRU(3, 8, batch_first=True)(x := torch.randn(4, 7, 3))
        F.cross_entropy(out[:, -1], (x.sum((1, 2)) > 0) * 1)
        F.cross_entropy(out[:, -1], torch.from_numpy((np.random.rand(4) > 0.5) * 1))
    """,
    "NumPy's own ways": """
        table = np.zeros((10, 20, 6), dtype=np.float32)
        nn.GRU(3, 8)(torch.from_numpy(table[0, :, [0, 1, 2]].T).unsqueeze(1))
        nn.GRU(3, 8)(torch.from_numpy(np.stack([np.random.rand(4, 3) for _ in range(7)], dtype=np.float32)))
        x = torch.from_numpy(np.array(np.random.rand(7, 3), ndmin=3, dtype=np.float32))
        nn.GRU(3, 8, batch_first=True)(x, torch.zeros(1, 1, 8))
    """,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_both_front_ends_find_what_is_marked(name, front_end, tmp_path):
    source = PRELUDE + dedent(PROGRAMS[name])
    if "linear_cross_entropy" in source and not hasattr(functional, "linear_cross_entropy"):
        pytest.skip("this torch has no fused loss")
    (script := tmp_path / "program.py").write_text(source, encoding="utf-8")
    marked = [(line[-5:], number) for number, line in enumerate(source.split("\n"), 1) if "# RG" in line]
    findings = FRONT_ENDS[front_end](script, raises="RG104" in source)
    assert [(finding.code, finding.line) for finding in findings] == marked, findings


def starts_with(function, names):
    return [name for name in inspect.signature(function).parameters if name != "self"][: len(names)] == list(names)


@pytest.mark.parametrize("loss", [each for each in LOSSES.values() if hasattr(functional, each.name)], ids=str)
def test_a_loss_takes_the_listed_arguments(loss):
    assert starts_with(getattr(functional, loss.name), loss.parameters)
    assert starts_with(getattr(nn, loss.module), loss.options.split())


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_takes_the_listed_arguments(name):
    assert starts_with(getattr(nn, name).forward, ATTENTION[name].parameters.split())
    assert starts_with(getattr(nn, name), list(ATTENTION[name].settings))


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_takes_the_listed_arguments(name):
    assert starts_with(getattr(data, name).__init__, SAMPLERS[name])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_takes_the_listed_arguments(name):
    settings = {"input_size": 3, "hidden_size": 5, "num_layers": 2, "nonlinearity": "relu", "bias": False}
    settings |= {"batch_first": True, "dropout": 0.5, "bidirectional": False, "proj_size": 4 * (name == "LSTM")}
    built, plain = getattr(nn, name)(*map(settings.get, LAYERS[name])), getattr(nn, name)(3, 5)
    for parameter, default in LAYERS[name].items():
        assert getattr(built, parameter) == settings[parameter]
        assert default is ... or getattr(plain, parameter) == default
