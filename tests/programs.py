"""Small programs that several test modules share."""

import inspect
import linecache
from itertools import count
from textwrap import dedent

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import rnnguard

NAMES = {each.__name__: each for each in (Float, Int, Tensor, DataLoader, TensorDataset, torch, rnnguard)}
NAMES |= {each.__name__: each for each in (pack_padded_sequence, pad_packed_sequence, pad_sequence)} | {
    "nn": nn,
    "F": F,
}
_files = count()


def report_of(source, **selection):
    """Run a snippet under a watch. An exception counts only if nothing explains it."""
    source, path = dedent(source), f"<snippet {next(_files)}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    torch.manual_seed(0)
    try:
        with rnnguard.watch(**selection) as report:
            exec(compile(source, path, "exec"), dict(NAMES, __name__="snippet"))
    except Exception:
        if not report.findings:
            raise
    return report


def findings_of(source, **selection):
    return report_of(source, **selection).findings


def check(source, **selection):
    """The findings must be exactly those marked in the snippet, as in `lstm(x)  # RG101`."""
    lines = enumerate(dedent(source).splitlines(), 1)
    marked = [(line.rpartition("# ")[2], number) for number, line in lines if "# RG" in line]
    findings = findings_of(source, **selection)
    assert [(finding.code, finding.line) for finding in findings] == marked, findings


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


class Tagger(nn.Module):
    """Takes (batch, time) tokens. With `batch_first=False` it has the silent swap."""

    def __init__(self, batch_first=True, layers=1):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.gru = nn.GRU(8, 12, layers, batch_first=batch_first)
        self.head = nn.Linear(12, 20)

    def forward(self, tokens: Tensor, state: Tensor | None = None):
        out, _ = self.gru(self.embed(tokens), state)
        return self.head(out)


SWAP_LINE = line_of(Tagger, "self.gru(")


def tokens_and_tags(rows=12, columns=7):
    generator = torch.Generator().manual_seed(0)
    return TensorDataset(*torch.randint(20, (2, rows, columns), generator=generator))


def loader(size=4, rows=12, columns=7, **options):
    return DataLoader(tokens_and_tags(rows, columns), batch_size=size, shuffle=True, **options)


def train(model, batches, device="cpu"):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
    for tokens, tags in batches:
        loss = F.cross_entropy(model(tokens.to(device)).flatten(0, 1), tags.to(device).flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def places(report):
    return [(finding.code, finding.line) for finding in report.findings]
