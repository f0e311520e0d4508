"""Measures the reference trainer on Linux: its perplexity beside a bigram's, its speed, and its memory.

    python benchmarks/trainer.py --timemachine timemachine.txt --lyrics lyrics.txt [--only speed]

Prints JSON. Each of `MEASURES` takes a preset and a corpus, and returns its part of that as a dict.
"""

import argparse
import itertools
import json
import math
import operator
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

LOOPS = ("guarded", "unguarded", "batch_of_one")
SMALL_UPDATES_PER_TURN = 4  # of `batch_of_one`, where a single one would mostly measure the refilling of caches
# Left alone, glibc may give back a step's large tensors and fault their pages in again, or not, by a process's luck.
QUIET = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31), "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


def quality(preset: str, corpus: str | Path, **settings: Any) -> dict[str, Any]:
    """One whole run, timed from reading the corpus to writing the plot.

    The figures are the last epoch's: the best one is chosen by the held-out part, which flatters it there.
    """
    import rnnguard_models

    with tempfile.TemporaryDirectory() as out:
        wall, cpu = time.perf_counter(), time.process_time()
        run = rnnguard_models.train(out, preset=preset, corpus=corpus, device="cpu", log=None, **settings)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    last = run.history[-1]
    return {
        "perplexity": last.perplexity,
        "known_perplexity": last.known_perplexity,
        "unknown_share": last.unknown_share,
        "best_epoch": run.best_epoch,
        "epochs": len(run.history),
        "seconds": wall,
        "cpu_seconds": cpu,
    }


def bigram(preset: str, corpus: str | Path) -> dict[str, Any]:
    """An interpolated Kneser-Ney bigram, with the training part, the vocabulary and the held-out part of `quality`.

    Its discounts are fitted on the last ninth of the training part. The usual 0.75 is far too little for choruses.
    """
    from rnnguard_models.preparing import CorpusFile, start_run

    run, data = start_run(CorpusFile(str(corpus)), {"preset": preset})
    start = run.vocabulary.encode([run.tokenizer.separator])
    training, held_out = data.training.tolist(), data.held_out.tolist()
    cut = len(training) * 8 // 9
    counts = Counter(training[:cut])  # the shorter text knows fewer words
    shorter = [token if counts[token] >= run.settings.min_count else 0 for token in training]
    trial = _kneser_ney(start + shorter[:cut], start + shorter[cut:])
    grid = itertools.product(*([count * tenths / 10 for tenths in range(5, 11)] for count in (1, 2, 3)))
    discounts = min(grid, key=lambda each: sum(trial(each)))
    losses = _kneser_ney(start + training, start + held_out)(discounts)
    return {
        "perplexity": math.exp(statistics.fmean(losses)),
        "known_perplexity": math.exp(statistics.fmean(itertools.compress(losses, held_out))),  # <unk> is 0
        "discounts": discounts,
    }


def _kneser_ney(training: list[int], text: list[int]) -> Callable[[tuple[float, ...]], list[float]]:
    """From the discounts of a pair seen once, twice and more often, to the loss on each token after `text`'s first."""
    pairs, contexts = Counter(itertools.pairwise(training)), Counter(training[:-1])
    predecessors = Counter(token for _, token in pairs)
    successors = Counter((context, min(count, 3)) for (context, _), count in pairs.items())

    def chance(context: int, token: int, discounts: tuple[float, ...]) -> float:
        continuation = predecessors.get(token, 1) / len(pairs)  # with a --min-count of 1, training has no <unk>
        if not contexts[context]:
            return continuation
        count = pairs[context, token]
        kept = count - discounts[min(count, 3) - 1] if count else 0
        freed = sum(discount * successors[context, seen] for seen, discount in enumerate(discounts, start=1))
        return (kept + freed * continuation) / contexts[context]

    return lambda discounts: [-math.log(chance(*pair, discounts)) for pair in itertools.pairwise(text)]


def speed(preset: str, corpus: str | Path, launches: int = 3, updates: int = 400) -> dict[str, Any]:
    """Tokens per second of CPU time of the guarded loop, over those of two others, in a run's first `updates`.

    `unguarded` is the same loop with no guard and no contracts. `batch_of_one` trains the same model, also unchecked,
    the way tutorials do: fp32, a shuffling DataLoader with one window in a batch, and plain Adam.
    A guard hooks into all of torch, so each loop has a process of its own. They take turns of one update on one core,
    so that noise hits all alike. `median` and `range` are over the launches, and count every update, the traced ones
    too. `typical_turn` is the median over all turns, most of which are not traced.
    """
    setups, launched = zip(*(_take_turns(preset, corpus, updates) for _ in range(launches)), strict=True)
    rates = {name: [statistics.harmonic_mean(turns[name]) for turns in launched] for name in LOOPS}
    result = setups[0] | {"tokens_per_second": {name: statistics.median(rates[name]) for name in LOOPS}}
    for name in LOOPS[1:]:
        ratios = list(map(operator.truediv, rates["guarded"], rates[name]))
        by_turn = [ratio for turns in launched for ratio in map(operator.truediv, turns["guarded"], turns[name])]
        result[f"guarded_over_{name}"] = {
            "median": statistics.median(ratios),
            "range": [min(ratios), max(ratios)],
            "typical_turn": statistics.median(by_turn),
        }
    return result


def _take_turns(preset: str, corpus: str | Path, updates: int) -> tuple[dict[str, Any], dict[str, list[float]]]:
    """How the guarded loop is set up, and each loop's tokens per second in each turn."""
    turns: dict[str, list[float]] = {name: [] for name in LOOPS}
    with ExitStack() as stack:
        workers, setups = {}, {}
        for name in LOOPS:
            workers[name] = stack.enter_context(_launch(name, preset, corpus, QUIET))
            setups[name] = _answer(workers[name])
        for order in itertools.islice(itertools.cycle(itertools.permutations(LOOPS)), updates):
            for name in order:
                print(file=workers[name].stdin, flush=True)
                turns[name].append(_answer(workers[name]))
    return setups["guarded"], turns


def preparation(preset: str, corpus: str | Path, megabytes: int = 99) -> dict[str, Any]:
    """A whole process that gets ready to train on a large corpus: the lines of `corpus`, shuffled again and again."""
    lines, shuffler = Path(corpus).read_bytes().splitlines(), random.Random(0)
    with tempfile.NamedTemporaryFile() as large:
        for _ in range(megabytes * 10**6 // sum(len(line) + 1 for line in lines)):
            shuffler.shuffle(lines)
            large.write(b"\n".join([*lines, b""]))
        large.flush()
        with _launch("preparation", preset, large.name, {}) as worker:
            return {"corpus_megabytes": large.tell() / 10**6} | _answer(worker)


MEASURES = {measure.__name__: measure for measure in (quality, bigram, speed, preparation)}


def figures(corpora: dict[str, str | Path], only: str | None = None) -> dict[str, dict[str, Any]]:
    """For each preset in `corpora`, all the `MEASURES`, or `only` one of them."""
    return {
        preset: {name: measure(preset, corpus) for name, measure in MEASURES.items() if only in (None, name)}
        for preset, corpus in corpora.items()
    }


def _launch(job: str, preset: str, corpus: str | Path, variables: dict[str, str]) -> subprocess.Popen:
    command = [sys.executable, __file__, f"--{preset}={corpus}", "--job", job]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | variables
    )


def _answer(worker: subprocess.Popen) -> Any:
    if line := worker.stdout.readline():
        return json.loads(line)
    raise subprocess.CalledProcessError(worker.wait(), worker.args)


def _prepare(preset: str, corpus: str) -> None:
    from rnnguard_models.preparing import CorpusFile, start_run

    _, data = start_run(CorpusFile(corpus), {"preset": preset})
    # getrusage would count the peak of the parent too.
    peak = int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024
    tokens = len(data.training) + len(data.held_out)
    print(json.dumps({"tokens": tokens, "peak_megabytes": peak / 10**6, "cpu_seconds": time.process_time()}))


def _serve(loop: str, preset: str, corpus: str) -> None:
    """Takes one turn for each line of input, and answers with its tokens per second of CPU time."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import torch

    import rnnguard

    if loop != "guarded":
        rnnguard.contract = lambda function: function  # before the trainer is imported
    from rnnguard_models.hardware import Worker
    from rnnguard_models.preparing import CorpusFile, start_run
    from rnnguard_models.training import Trainer

    run, data = start_run(CorpusFile(corpus), {"preset": preset})
    trainer = Trainer(run, Worker(torch.device("cpu")))
    if loop == "guarded":
        rnnguard.guard(run.model)
    updates = (_updates_of_one_window if loop == "batch_of_one" else _updates)(trainer, data.training)
    print(json.dumps({"precision": trainer.precision, "threads": torch.get_num_threads()}), flush=True)
    for _ in sys.stdin:
        started = time.process_time()
        tokens = sum(itertools.islice(updates, SMALL_UPDATES_PER_TURN if loop == "batch_of_one" else 1))
        print(tokens / (time.process_time() - started), flush=True)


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
        for window in DataLoader(tokens.long().unfold(0, steps + 1, steps), batch_size=1, shuffle=True):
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
    parser.add_argument("--only", choices=MEASURES)
    parser.add_argument("--job", choices=[*LOOPS, "preparation"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    corpora = {preset: path for preset in ("timemachine", "lyrics") if (path := getattr(arguments, preset))}
    if not corpora or not all(Path(path).is_file() for path in corpora.values()):
        parser.error("give --timemachine, --lyrics or both, each with an existing file")
    if arguments.job == "preparation":
        _prepare(*corpora.popitem())
    elif arguments.job:
        _serve(arguments.job, *corpora.popitem())
    else:
        print(json.dumps(figures(corpora, arguments.only), indent=2))


if __name__ == "__main__":
    main()
