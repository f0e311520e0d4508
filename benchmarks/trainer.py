"""Measures the reference trainer: held-out perplexity with each preset's defaults, and two paired speed ratios.

    python benchmarks/trainer.py --timemachine timemachine.txt --lyrics lyrics.txt [--only speed]

Prints JSON. `figures`, `quality` and `speed` return the same numbers as dicts.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

LOOPS = ("guarded", "unguarded", "batch_of_one")
UPDATES_PER_TURN = 8


def quality(preset: str, corpus: str | Path) -> dict[str, Any]:
    """One whole run, timed from reading the corpus to writing the plot."""
    import rnnguard_models

    with tempfile.TemporaryDirectory() as out:
        wall, cpu = time.perf_counter(), time.process_time()
        run = rnnguard_models.train(out, preset=preset, corpus=corpus, device="cpu", log=None)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {
        "perplexity": run.best.perplexity,
        "known_perplexity": run.best.known_perplexity,
        "unknown_share": run.best.unknown_share,
        "best_epoch": run.best_epoch,
        "epochs": len(run.history),
        "seconds": wall,
        "cpu_seconds": cpu,
    }


def speed(preset: str, corpus: str | Path, launches: int = 5, rounds: int = 12) -> dict[str, Any]:
    """Tokens per second of the guarded loop over those of two others, taking short turns so that noise hits all alike.

    `unguarded` is the same loop with no guard and no contracts. `batch_of_one` trains the same model, also unchecked,
    the way tutorials do: fp32, a shuffling DataLoader with one window in a batch, and plain Adam.
    A guard listens to all of torch, so each loop has a process of its own. One process can stay several percent
    faster than an identical one, so the turns are pooled over several launches.
    """
    turns: dict[str, list[dict[str, float]]] = {name: [] for name in LOOPS}
    for _ in range(launches):
        with ExitStack() as stack:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, __file__, f"--{preset}={corpus}", "--loop"]
            workers = {name: stack.enter_context(subprocess.Popen([*command, name], **pipes)) for name in LOOPS}
            setups = {name: _answer(worker) for name, worker in workers.items()}
            for order in itertools.islice(itertools.cycle(itertools.permutations(LOOPS)), rounds):
                for name in order:
                    print(file=workers[name].stdin, flush=True)
                    turns[name].append(_answer(workers[name]))

    result = setups["guarded"]
    result["tokens_per_second"] = {name: statistics.median(turn["wall"] for turn in turns[name]) for name in LOOPS}
    for name in LOOPS[1:]:
        pairs = list(zip(turns["guarded"], turns[name], strict=True))
        low, median, high = statistics.quantiles([ours["wall"] / theirs["wall"] for ours, theirs in pairs], n=4)
        by_cpu = statistics.median(ours["cpu"] / theirs["cpu"] for ours, theirs in pairs)
        result[f"guarded_over_{name}"] = {"median": median, "quartiles": [low, high], "median_by_cpu_time": by_cpu}
    return result


def figures(corpora: dict[str, str | Path], only: str | None = None) -> dict[str, dict[str, Any]]:
    """For each preset in `corpora`, its `quality` and its `speed`, or `only` one of them."""
    measures = [measure for measure in (quality, speed) if only in (None, measure.__name__)]
    return {
        preset: {measure.__name__: measure(preset, corpus) for measure in measures}
        for preset, corpus in corpora.items()
    }


def _answer(worker: subprocess.Popen) -> dict[str, Any]:
    if line := worker.stdout.readline():
        return json.loads(line)
    raise subprocess.CalledProcessError(worker.wait(), worker.args)


def _serve(loop: str, preset: str, corpus: str) -> None:
    """Takes one turn for each line of input, and answers with its tokens per second of wall and of CPU time."""
    import torch

    import rnnguard

    if loop != "guarded":
        rnnguard.contract = lambda function: function  # before the trainer is imported
    from rnnguard_models.hardware import Worker
    from rnnguard_models.preparing import Source, start_run
    from rnnguard_models.training import Trainer

    run, data = start_run(Source(corpus), {"preset": preset})
    trainer = Trainer(run, Worker(torch.device("cpu")))
    if loop == "guarded":
        rnnguard.guard(run.model)
    updates = (_updates_of_one_window if loop == "batch_of_one" else _updates)(trainer, data.training)
    print(json.dumps({"precision": trainer.precision, "threads": torch.get_num_threads()}), flush=True)
    for _ in sys.stdin:
        next(updates)  # refills the processor's caches after another loop's turn
        wall, cpu = time.perf_counter(), time.process_time()
        tokens = sum(itertools.islice(updates, UPDATES_PER_TURN))
        rates = {"wall": tokens / (time.perf_counter() - wall), "cpu": tokens / (time.process_time() - cpu)}
        print(json.dumps(rates), flush=True)


def _updates(trainer: Any, tokens: Any) -> Iterator[int]:
    """Makes one update at a time, and yields the number of tokens in it."""
    for epoch in itertools.count():
        for _ in trainer.train_epoch(trainer.batches(tokens, epoch), epoch):
            yield trainer.settings.batch_size * trainer.settings.steps


def _updates_of_one_window(trainer: Any, tokens: Any) -> Iterator[int]:
    import torch
    from torch.utils.data import DataLoader

    model, steps = trainer.model.train(), trainer.settings.steps
    optimizer, criterion = torch.optim.Adam(model.parameters()), torch.nn.CrossEntropyLoss()
    while True:
        for window in DataLoader(tokens.unfold(0, steps + 1, steps), batch_size=1, shuffle=True):
            logits, _ = model(window[:, :-1])
            loss = criterion(logits.flatten(0, 1), window[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()
            yield steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--timemachine", metavar="FILE", help="corpus for the timemachine preset")
    parser.add_argument("--lyrics", metavar="FILE", help="corpus for the lyrics preset")
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--loop", choices=LOOPS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    corpora = {preset: path for preset in ("timemachine", "lyrics") if (path := getattr(arguments, preset))}
    if not corpora or not all(Path(path).is_file() for path in corpora.values()):
        parser.error("give --timemachine, --lyrics or both, each with an existing file")
    if arguments.loop:
        _serve(arguments.loop, *corpora.popitem())
    else:
        print(json.dumps(figures(corpora, arguments.only), indent=2))


if __name__ == "__main__":
    main()
