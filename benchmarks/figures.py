"""Measures everything on the figures page, and writes it. It takes about a quarter of an hour on two idle cores.

python benchmarks/figures.py --timemachine timemachine.txt --lyrics jaychou_lyrics.txt [--tree FOLDER]
"""

import argparse
import os
import platform
from collections.abc import Iterable
from pathlib import Path

import comparison
import detection
import lint
import overhead
import plugin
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
            f"{quality['seconds']:.0f} s, {speed['precision']}",
            *(f"{speed[f'guarded_over_{name}']['median']:.2f}x" for name in trainer.LOOPS[1:]),
        ]


def page(corpora: dict[str, Path], tree: Path | None) -> str:
    costs = table("loop | time", ((name, f"{ratio:.3f}x") for name, ratio in overhead.measure().items()))
    trained = table(
        "preset | held-out perplexity | `<unk>` share | known words only | time | speed against unguarded | "
        "against a batch of one",
        trainer_rows(corpora),
    )
    speed, (idle, _) = lint.figures(tree), plugin.idle_cost()
    compared = table(
        "mistake | PyTorch | jaxtyping | rnnguard", ((name, *row) for name, row in comparison.measure().items())
    )
    found = table("command | programs | silent mistakes | loud mistakes | false alarms", detection_rows())
    return f"""\
# Figures

This command measures everything here, and writes this page:

```sh
python benchmarks/figures.py --timemachine timemachine.txt --lyrics jaychou_lyrics.txt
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
(`benchmarks/overhead.py`). A figure over 1,000 steps includes the steps before the tracer sleeps, and is the median of
five runs; it varies by about 0.02 for the large model, and more for the small ones.
The idle pytest plugin adds {idle:.0f} ms to pytest's start (`benchmarks/plugin.py`).

## Lint speed

| input | time |
|---|---|
| {speed["tree_files"]:,} files | {speed["tree_seconds"]:.1f} s, {speed["tree_over_ast_parse"]:.2f}x that of \
`ast.parse` alone |
| one file, with start-up | {speed["one_file_seconds"]:.2f} s |
| ten times as many models | {speed["ten_times_the_input"]:.1f}x |

Paired runs (`benchmarks/lint.py`). The tree is the installed torch; `--tree FOLDER` takes another.

## The trainer

{trained}

Each preset's defaults, with seed 0; the last tenth of the corpus is held out, and the defaults were tuned on it
(`benchmarks/trainer.py`). Speeds are ratios of tokens per second. The unguarded loop has no contracts either.
Each loop has a process of its own, so that ratio varies by about 0.02 from one measurement to the next.
"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--timemachine", type=Path, required=True)
    parser.add_argument("--lyrics", type=Path, required=True)
    parser.add_argument("--tree", type=Path, help="a large tree of source to lint")
    options = parser.parse_args()
    corpora = {"timemachine": options.timemachine, "lyrics": options.lyrics}
    if missing := [path for path in (*corpora.values(), options.tree) if path and not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    PAGE.write_text(page(corpora, options.tree), encoding="utf-8")
