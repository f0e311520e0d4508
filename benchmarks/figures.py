"""Measures everything on the figures page, and writes it. It takes about half an hour on two idle cores.

python benchmarks/figures.py --timemachine timemachine.txt --lyrics jaychou_lyrics.txt
    --tree LIBRARIES --repositories FOLDER [--python OTHER]
"""

import argparse
import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import comparison
import detection
import lint
import overhead
import plugin
import server
import torch
import trainer

PAGE = Path(__file__).resolve().parents[1] / "docs" / "figures.md"
HELD_OUT = ("held-out", "held-out-masks")


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [header, " | ".join(["---"] * (header.count("|") + 1)), *(" | ".join(map(str, row)) for row in rows)]
    return "\n".join(f"| {line} |" for line in lines)


def detection_rows() -> Iterable[list[str]]:
    tuned = sorted({folder.name for folder in detection.CASES.iterdir()} - set(HELD_OUT))
    for command, check in (("`run`", detection.running), ("`lint`", detection.linting)):
        for name, sets in (*((f"`{each}`", [each]) for each in HELD_OUT), ("the others", tuned)):
            counts = detection.tally(check, sets)
            shares = [f"{counts[f'{kind} diagnosed']} of {counts[kind]}" for kind in ("silent", "loud")]
            yield [command, name, *shares, f"{counts['false alarms']} of {counts['correct']}"]


def trainer_rows(corpora: dict[str, Path]) -> Iterable[list[str]]:
    for preset, corpus in corpora.items():
        quality, speed = trainer.quality(preset, corpus), trainer.speed(preset, corpus)
        yield [
            f"`{preset}`",
            f"{quality['perplexity']:.4g}",
            f"{quality['unknown_share']:.1%}",
            f"{quality['known_perplexity']:.4g}",
            f"{trainer.bigram(preset, corpus)['known_perplexity']:.4g}",
            f"{quality['seconds']:.0f} s, {speed['precision']}",
            *(f"{speed[f'guarded_over_{name}']['median']:.2f}x" for name in trainer.LOOPS[1:]),
        ]


def loops_table(pythons: list[str]) -> str:
    command = [str(Path(__file__).with_name("workloads.py")), "--json"]
    runs = [json.loads(subprocess.check_output([python, *command])) for python in pythons]
    versions = (f"Python {run['python']}, torch {run['torch']}" for run in runs)
    rows = (
        [f"`{name}`", *("{steady:.2f}x, and {once:.2f} s once".format(**run["loops"][name]) for run in runs)]
        for name in runs[0]["loops"]
    )
    return table(" | ".join(["loop", *versions]), rows)


def page(corpora: dict[str, Path], tree: Path, repositories: Path, pythons: list[str]) -> str:
    loops, prepared = loops_table(pythons), trainer.preparation("timemachine", corpora["timemachine"])
    costs = table("loop | time", ((name, f"{ratio:.3f}x") for name, ratio in overhead.measure().items()))
    trained = table(
        "preset | held-out perplexity | `<unk>` share | known words only | a bigram's, on known words | time | "
        "speed against unguarded | against a batch of one",
        trainer_rows(corpora),
    )
    speed, (idle, _) = lint.figures(tree, repositories=repositories), plugin.idle_cost()
    edits = server.figures(repositories)
    short = table("model and steps | time", ((name, f"{ratio:.1f}x") for name, ratio in plugin.short_tests().items()))
    compared = table(
        "mistake | PyTorch | jaxtyping | rnnguard", ((name, *row) for name, row in comparison.measure().items())
    )
    found = table("command | programs | silent mistakes | loud mistakes | false alarms", detection_rows())
    return f"""\
# Figures

This command measures everything here, and writes this page:

```sh
python benchmarks/figures.py --timemachine timemachine.txt --lyrics jaychou_lyrics.txt \\
    --python OTHER --tree LIBRARIES --repositories FOLDER
```

Measured on {os.cpu_count()} {platform.machine()} CPU cores, with Python {platform.python_version()} and torch \
{torch.__version__}.
The two corpora are those distributed with d2l-ai/d2l-zh, and are not part of this repository.

## Detection

{found}

The programs are in `tests/cases`. They are small, model-written and model-labelled. The held-out sets were written
without sight of the rules, and no rule was changed on their account; the linter was tuned on `held-out`. A mistake
counts when a finding or advice has one of its labelled rules on one of its labelled lines. It is silent if plain
PyTorch neither raises nor warns. A false alarm is any finding on a correct program. Tidy programs flatter the tool:
see [public code](public-code.md).

## Beside PyTorch and jaxtyping

{compared}

One training step of a language model, with each mistake in turn (`benchmarks/comparison.py`). For jaxtyping, every
tensor that enters the layer or the loss is annotated with its intended shape. For rnnguard, none is.

## Overhead

{costs}

Time with `guard` over time without, for embedding, layer, linear head, loss and Adam, in alternating blocks
(`benchmarks/overhead.py`). A figure over 1,000 steps includes the steps that are traced, and is the median of
five runs; it varies by about 0.02 for the large model, and more for the small ones.
The idle pytest plugin changes pytest's start by {idle:+.0f} ms, where the noise is about 30 ms \
(`benchmarks/plugin.py`).

### Other kinds of loop

{loops}

CPU time with `watch` over time without, on one thread (`benchmarks/workloads.py`). Each loop lasts a second or two, and
runs twice under one watch. The second run gives the ratio. What the first takes beyond that is paid once, for the first
[traced steps](tracing.md#cost) and the experiments; `long_cell_loop` records and replays a step of 2,000 turns.
The models are tiny, so larger ones cost less. The ratios vary by about 0.02.

### Short tests under the plugin

{short}

CPU time of a test with `--rnnguard` over its time without (`benchmarks/plugin.py`). Each builds a tiny model, trains it
for a few steps and calls it once more. The first steps of every test are traced and get their experiments, so the
shorter the test, the higher the ratio.

## Lint speed

| input | time |
|---|---|
| {speed["tree_files"]:,} files | {speed["tree_seconds"]:.1f} s, {speed["tree_over_ast_parse"]:.2f}x that of \
`ast.parse` alone |
| each of {speed["repositories"]} [public repositories](public-code.md) | median \
{speed["repository_median_seconds"]:.2f} s, slowest {speed["repository_worst_seconds"]:.1f} s |
| one file of this repository, with start-up and the search for its linked files | {speed["one_file_seconds"]:.2f} s |
| ten times as many models | {speed["ten_times_the_input"]:.1f}x |

Paired runs (`benchmarks/lint.py`). Every time includes start-up. The tree holds the source of espnet, stanza, flair,
torchaudio, pytorch-forecasting, torch-geometric, sb3-contrib, d2l and torch. The repositories are those of
`benchmarks/repositories.tsv` and `benchmarks/repositories-attention.tsv`.

## The language server

| what | figure |
|---|---|
| from an edit to its findings, in {edits["repositories"]} repositories | median {edits["median_seconds"]:.2f} s, \
nine in ten within {edits["ninth_decile_seconds"]:.2f} s, slowest {edits["worst_seconds"]:.2f} s |
| memory after 100 edits, and after 1,000 | {edits["early_megabytes"]:.0f} MB, and {edits["late_megabytes"]:.0f} MB |

Over the real protocol (`benchmarks/server.py`). In each repository, the longest `.py` file that builds a layer is
edited three times. In a large one, the time is that of the [first answer](editor.md#what-it-checks-and-when).

## The trainer

{trained}

Each preset's defaults, with seed 0, after the last epoch (`benchmarks/trainer.py`). The last tenth of the corpus is
held out. `timemachine` was tuned on that tenth, and `lyrics` on parts of the other nine. The bigram is an interpolated
Kneser-Ney model of the same tokens. Speeds are ratios of tokens per second of CPU time, over the first 400 updates.
The unguarded loop has no contracts either.

Preparing a corpus of {prepared["corpus_megabytes"]:.0f} MB, with one token for each character, takes \
{prepared["cpu_seconds"]:.0f} s, and the whole process peaks at {prepared["peak_megabytes"]:.0f} MB.
"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--timemachine", type=Path, required=True)
    parser.add_argument("--lyrics", type=Path, required=True)
    parser.add_argument("--python", action="append", default=[], help="another Python that has rnnguard and torch")
    parser.add_argument("--tree", type=Path, required=True, help="the source of the libraries that the page names")
    parser.add_argument("--repositories", type=Path, required=True, help="a folder for each public repository")
    options = parser.parse_args()
    corpora = {"timemachine": options.timemachine, "lyrics": options.lyrics}
    if missing := [path for path in (*corpora.values(), options.tree, options.repositories) if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    pythons = [sys.executable, *options.python]
    PAGE.write_text(page(corpora, options.tree, options.repositories, pythons), encoding="utf-8")
