"""`verify(model, x, segments=ids)`."""

import runpy
import tomllib
from pathlib import Path

import pytest
import torch
from programs import line_of
from torch import nn
from torch.nn import functional as F

from rnnguard import ShapeError, UsageError, verify

CASES = Path(__file__).parents[1] / "cases" / "state-leak"
END = 1


def packed_documents(program):
    tokens, ids = program["tokens"], program["doc"]
    return verify(program["model"], tokens, ids, segments=ids)


def episodes(program):
    given = program["obs"], program["dones"], program["first_state"]
    return verify(program["agent"], *given, inputs="time batch", segments=program["dones"].cumsum(0))


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("packed-docs-additive-mask", packed_documents),
        ("packed-docs-reset-early", packed_documents),
        ("ppo-cell-state-not-reset", episodes),
    ],
)
def test_sample_programs(name, check):
    assert check(runpy.run_path(str(CASES / name / "ok.py"))).segments_stay_apart
    with pytest.raises(ShapeError) as raised:
        check(runpy.run_path(str(CASES / name / "bug.py")))
    finding = raised.value.finding
    assert finding.code == "RG208"
    assert finding.line in tomllib.loads((CASES / name / "case.toml").read_text("utf-8"))["lines"]
    assert "X" in "".join(finding.picture.found)


def documents(*rows):
    tokens = torch.stack(
        [torch.cat([F.pad(torch.randint(2, 20, (n - 1,)), (0, 1), value=END) for n in row]) for row in rows]
    )
    return tokens, ids_of(tokens)


def ids_of(tokens, is_early=False):
    ends = (tokens == END).long()
    return ends.cumsum(1) - (0 if is_early else ends)


class FindsItsSegments(nn.Module):
    """By their end tokens, from which it also numbers the positions."""

    def __init__(self, mistake=None):
        super().__init__()
        self.embed, self.places, self.qkv = nn.Embedding(20, 8, 0), nn.Embedding(64, 8), nn.Linear(8, 24)
        self.mistake, self.conv = mistake, nn.Conv1d(8, 8, 2 if mistake == "convolution" else 1)

    def forward(self, tokens):
        ids = ids_of(tokens, is_early=self.mistake == "border")
        seen = (ids[:, :, None] == ids[:, None]).tril()
        x = self.embed(tokens.T.contiguous()).transpose(0, 1) + self.places(seen.sum(2))
        q, k, v = self.qkv(x).chunk(3, -1)
        scores = (q @ k.mT).masked_fill(~seen | (tokens == 0)[:, :, None], -1e9)
        x = x + scores.softmax(-1) @ v
        return self.conv(F.pad(x.mT, (self.conv.kernel_size[0] - 1, 0))).mT.flatten(0, 1)


def finding_of(*args, **kwargs):
    with pytest.raises(ShapeError) as raised:
        verify(*args, **kwargs)
    assert raised.value.finding.code == "RG208"
    return raised.value.finding


@pytest.mark.parametrize("rows", [[(4, 6, 3), (7, 2, 4)], [(5, 4)], [(2, 2)] * 4, [(20, 9, 11)]], ids=str)
def test_a_model_may_find_the_segments_itself(rows):
    tokens, ids = documents(*rows)
    result = verify(FindsItsSegments(), tokens, segments=ids, inputs="batch time")
    assert str(result).startswith("segments stay apart")
    assert not any("segments" in each for each in result.unchecked)
    for mistake, text in (("border", "q @ k"), ("convolution", "self.conv(F.pad")):
        finding = finding_of(FindsItsSegments(mistake), tokens, segments=ids, inputs="batch time")
        assert finding.line == line_of(FindsItsSegments, text)


def test_padding_is_no_segment():
    tokens, ids = documents((4, 6, 3), (7, 2, 4))
    tokens[1, 9:] = 0
    assert verify(FindsItsSegments(), tokens, segments=ids).segments_stay_apart
    ids[0, 4:10] = -1
    assert verify(FindsItsSegments(), tokens, segments=ids).segments_stay_apart


class Flagged(nn.Module):
    """The last column of an observation says that an episode starts."""

    def __init__(self, is_late=False):
        super().__init__()
        self.cell, self.is_late = nn.GRUCell(4, 8), is_late

    def forward(self, x):
        state, states = x.new_zeros(x.shape[1], 8), []
        for step in x:
            goes_on = 1 - step[:, -1:]
            state = self.cell(step, state) * goes_on if self.is_late else self.cell(step, state * goes_on)
            states.append(state)
        return torch.stack(states) + x[..., :1]


def test_a_flag_among_the_features_stays_as_it_is():
    starts = torch.zeros(10, 3)
    starts[[3, 7, 5], [0, 0, 2]] = 1
    x = torch.cat([torch.randn(10, 3, 3), starts[..., None]], -1)
    assert verify(Flagged(), x, inputs="time batch", segments=starts.cumsum(0)).segments_stay_apart
    with pytest.warns(UserWarning, match="time first"):
        assert verify(Flagged(), x, segments=starts.cumsum(0)).segments_stay_apart
    finding = finding_of(Flagged(), x, inputs="time batch", segments=starts.roll(1, 0).cumsum(0))
    assert finding.line == line_of(Flagged, "self.cell(step")


class Pooled(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, ids):
        return F.one_hot(ids).mT.to(x) @ self.layer(x)


def test_an_output_for_each_segment():
    x, ids = torch.randn(2, 7, 4), torch.tensor([[0, 0, 1, 1, 1, 2, 2], [0, 1, 1, 2, 2, 2, 2]])
    assert verify(Pooled(nn.Linear(4, 5)), x, ids, segments=ids).segments_stay_apart
    assert "the same entries" in finding_of(Pooled(nn.AvgPool2d((3, 1), 1, (1, 0))), x, ids, segments=ids).notes[0]


def test_one_row_of_ids_serves_every_sample():
    ids = torch.tensor([0, 0, 0, 1, 1])
    assert verify(nn.Linear(3, 5), torch.zeros(2, 5, 3), segments=ids).segments_stay_apart
    finding_of(nn.GRU(3, 5, batch_first=True), torch.zeros(2, 5, 3), segments=ids)


@pytest.mark.parametrize(
    ("segments", "words"),
    [("ids", "takes a tensor"), (torch.zeros(5, 2), r"of shape \(2, 5\)"), (torch.ones(2, 5), "two different ids")],
)
def test_what_proves_nothing(segments, words):
    with pytest.raises(UsageError, match=words):
        verify(nn.Linear(3, 4), torch.randn(2, 5, 3), segments=segments)


def test_a_mean_for_each_document_that_is_as_wide_as_the_row_is_long():
    class Pooling(nn.Linear):
        def forward(self, x):
            return super().forward(x).unflatten(1, (2, 4)).mean(2)

    assert verify(Pooling(3, 8), torch.randn(3, 8, 3), segments=torch.arange(8) // 4).segments_stay_apart
