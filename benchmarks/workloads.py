"""What `rnnguard.watch()` costs on loops of many kinds, as ratios of CPU times. The models are tiny, so that it shows.

python benchmarks/workloads.py [NAME ...] [--scale 10] [--json]
"""

import argparse
import copy
import gc
import json
import platform
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset
from turns import in_turns

import rnnguard

Workload = Callable[[int], Tensor]  # takes how many times as long it is to be
Kind = Callable[[], AbstractContextManager[Any]]
WORKLOADS: dict[str, Workload] = {}
SECONDS = 10  # for each kind of run


def workload(function: Workload) -> Workload:
    WORKLOADS[function.__name__] = function
    return function


def adam(*modules: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(nn.ModuleList(modules).parameters())


def update(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


@workload
def classifier(scale: int) -> Tensor:
    lstm, head = nn.LSTM(16, 32, batch_first=True), nn.Linear(32, 4)
    optimizer = adam(lstm, head)
    for _ in range(1000 * scale):
        logits = head(lstm(torch.randn(8, 20, 16))[0][:, -1])
        loss = update(optimizer, F.cross_entropy(logits, torch.randint(4, (8,))))
    return loss


@workload
def packed(scale: int) -> Tensor:
    embed, gru, head = nn.Embedding(50, 16), nn.GRU(16, 32, batch_first=True), nn.Linear(32, 5)
    optimizer = adam(embed, gru, head)
    for _ in range(300 * scale):
        rows = [torch.randint(1, 50, (random.randint(3, 40),)) for _ in range(random.randint(2, 16))]
        x = embed(pad_sequence(rows, batch_first=True))
        _, state = gru(pack_padded_sequence(x, [len(row) for row in rows], batch_first=True, enforce_sorted=False))
        loss = update(optimizer, F.cross_entropy(head(state[-1]), torch.randint(5, (len(rows),))))
    return loss


@workload
def long_cell_loop(scale: int) -> Tensor:
    cell = nn.LSTMCell(8, 32)
    optimizer = adam(cell)
    for _ in range(5 * scale):
        x, state, outputs = torch.randn(8, 2000, 8), None, []
        for step in range(2000):
            state = cell(x[:, step], state)
            outputs.append(state[0])
        loss = update(optimizer, torch.stack(outputs, 1).pow(2).mean())
    return loss


@workload
@torch.no_grad()
def generation(scale: int) -> Tensor:
    embed, gru, head = nn.Embedding(100, 64), nn.GRU(64, 128, batch_first=True), nn.Linear(128, 100)
    token, state = torch.zeros(1, 1, dtype=torch.long), None
    for _ in range(6000 * scale):
        out, state = gru(embed(token), state)
        token = torch.multinomial(head(out[:, -1]).softmax(-1), 1)
    return state


@workload
@torch.no_grad()
def beam_search(scale: int) -> Tensor:
    embed, gru, head = nn.Embedding(100, 64), nn.GRU(64, 128, batch_first=True), nn.Linear(128, 100)
    for first in range(50 * scale):
        beams = [(0.0, first % 100, None)]
        for _ in range(20):
            grown = []
            for score, token, state in beams:
                out, state = gru(embed(torch.tensor([[token]])), state)
                scores, tokens = head(out[0, -1]).log_softmax(-1).topk(5)
                grown += [(score + scores[k].item(), tokens[k].item(), state) for k in range(5)]
            beams = sorted(grown, key=lambda beam: -beam[0])[:5]
    return torch.tensor(beams[0][0])


@workload
def reinforce(scale: int) -> Tensor:
    cell, head = nn.GRUCell(4, 32), nn.Linear(32, 2)
    optimizer = adam(cell, head)
    for _ in range(100 * scale):
        state, log_probs = None, []
        for _ in range(random.randint(10, 60)):
            state = cell(torch.randn(1, 4), state)
            policy = torch.distributions.Categorical(logits=head(state))
            log_probs.append(policy.log_prob(policy.sample()))
        loss = update(optimizer, -torch.cat(log_probs).sum())
    return loss


@workload
def new_dataset_each_update(scale: int) -> Tensor:
    lstm, head = nn.LSTM(16, 32, batch_first=True), nn.Linear(32, 4)
    optimizer = adam(lstm, head)
    for _ in range(200 * scale):
        for x, y in DataLoader(TensorDataset(torch.randn(32, 20, 16), torch.randint(4, (32,))), 8, shuffle=True):
            loss = update(optimizer, F.cross_entropy(head(lstm(x)[0][:, -1]), y))
    return loss


@workload
@torch.no_grad()
def copied_actor(scale: int) -> Tensor:
    learner, state = nn.GRUCell(4, 16), torch.zeros(1, 16)
    for _ in range(800 * scale):
        actor = copy.deepcopy(learner)
        for _ in range(10):
            state = actor(torch.randn(1, 4), state)
    return state


@workload
def data_preparation(scale: int) -> Tensor:
    series = torch.randn(60_000 * scale)
    return torch.stack([(series[i : i + 20] - series[i]).unsqueeze(-1) for i in range(59_000 * scale)]).sum()


def run_twice(function: Workload, kind: Kind, scale: int) -> tuple[float, float, Any]:
    """The seconds of a first and a second run in one watch, and the outcome."""
    torch.manual_seed(0)
    random.seed(0)
    seconds = []
    with kind() as report:
        for _ in range(2):
            start = time.process_time()
            result = function(scale)
            seconds.append(time.process_time() - start)
    return seconds[0], seconds[1], (result.tolist(), torch.rand(1).item(), getattr(report, "findings", []))


def blocks_held(function: Workload, scale: int) -> int:
    """Python's blocks of memory that are still taken at the end of a watched loop."""
    gc.collect()
    before = sys.getallocatedblocks()
    with rnnguard.watch():
        function(scale)
        gc.collect()
        return sys.getallocatedblocks() - before


def compare(function: Workload, scale: int) -> dict[str, float]:
    """Plain and watched, each over and over in a process of its own. The second run gives the steady ratio."""

    def repeat(kind: Kind) -> Iterator[tuple[float, float, Any]]:
        while True:
            yield run_twice(function, kind, scale)

    with rnnguard.watch():
        function(1)  # imports, and torch's own caches
    blocks = blocks_held(function, scale)
    plain, watched = in_turns(map(repeat, (nullcontext, rnnguard.watch)), SECONDS)
    if any(outcome != plain[0][2] for *_, outcome in watched):
        raise SystemExit(f"{function.__name__} gave a finding, or another result, when it was watched")
    (plain_first, plain_second), (first, second) = (
        [statistics.mean(run[at] for run in runs) for at in (0, 1)] for runs in (plain, watched)
    )
    steady = second / plain_second
    return {"seconds": plain_second, "steady": steady, "once": first - steady * plain_first, "blocks": blocks}


def measure(names: Iterable[str] = WORKLOADS, scale: int = 1) -> dict[str, Any]:
    torch.set_num_threads(1)
    adam(nn.Linear(1, 1))  # the first optimizer imports much of torch
    loops = {name: compare(WORKLOADS[name], scale) for name in names}
    return {"python": platform.python_version(), "torch": torch.__version__, "loops": loops}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--scale", type=int, default=1, help="make each loop this many times as long")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - WORKLOADS.keys():
        parser.error(f"there is no loop called {unknown.pop()}")
    figures = measure(options.names or WORKLOADS, options.scale)
    line = "{:24} {steady:.2f}x of {seconds:.2f} s, {once:.2f} s once, {blocks:,} blocks"
    lines = (line.format(name, **row) for name, row in figures["loops"].items())
    print(json.dumps(figures) if options.json else "\n".join(lines))
