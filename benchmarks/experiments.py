"""The time and peak memory that the experiments add, each measured in a process of its own.

python benchmarks/experiments.py
"""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

import rnnguard
from rnnguard.experiments import watching
from rnnguard.experiments.recording import recorder


class Recurrent(nn.Module):
    words, batch, steps = 28, 32, 35

    def __init__(self, is_right: bool) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(self.words, 64, padding_idx=0), nn.Linear(256, self.words)
        self.lstm = nn.LSTM(64, 256 if is_right else 128, batch_first=True, bidirectional=not is_right)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(tokens))[0])


class Attentive(nn.Module):
    words, batch, steps = 10_000, 4, 128

    def __init__(self, is_right: bool) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(self.words, 768, padding_idx=0), nn.Linear(768, self.words)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True), 12)
        self.mask = torch.ones(self.steps, self.steps).triu(1).bool() if is_right else None

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.encoder(self.embed(tokens), self.mask, tokens == 0))


def measure(kind: type[Recurrent | Attentive], is_right: bool, is_watched: bool, steps: int) -> str:
    """A language model on padded text, so that the future and the padding are both tried."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, spent = kind(is_right), [0.0]
    optimizer = torch.optim.Adam(model.parameters())
    lengths = torch.linspace(kind.steps // 2, kind.steps + 1, kind.batch)[:, None]
    text = torch.randint(1, kind.words, (kind.batch, kind.steps + 1)) * (torch.arange(kind.steps + 1) < lengths)

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            start = time.process_time()
            result = function(*args)
            spent[0] += time.process_time() - start
            return result

        return call

    recorder.begin, recorder.finish, watching.end_step = map(
        timed, (recorder.begin, recorder.finish, watching.end_step)
    )
    with rnnguard.watch() if is_watched else nullcontext() as report:
        start = time.process_time()
        for _ in range(steps):
            scores = model(text[:, :-1]).flatten(0, 1)
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, text[:, 1:].flatten(), ignore_index=0).backward()
            optimizer.step()
    step = (time.process_time() - start - spent[0]) / steps
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    size = sum(each.numel() for each in model.parameters())
    found = [each.code for each in report.findings] + report.coverage.gaps() if report else "unwatched"
    return f"{size:,} parameters, {found}: {step:.3f} s a step; experiments {spent[0]:.3f} s; peak {peak} MB"


if __name__ == "__main__":
    runs = [(Recurrent, True, True, 100), (Attentive, True, False, 3)]
    for run in (*runs, (Attentive, True, True, 3), (Attentive, False, True, 3)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure, *run).result(), flush=True)
