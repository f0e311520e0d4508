"""What a run shows and leaves behind for people: progress, a line for each epoch, metrics and a plot."""

import io
import json
import math
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from .checkpoint import Epoch, Run
from .files import write_atomically

METRICS = "metrics.json"
PLOT = "loss.png"


def printable(text: str) -> str:
    """Spells out control characters, which a corpus can hold and a terminal would obey."""
    return "".join(
        repr(char)[1:-1] if char != "\n" and unicodedata.category(char) in ("Cc", "Cs") else char for char in text
    )


def describe(epoch: Epoch, epochs: int) -> str:
    parts = [f"epoch {epoch.epoch:>{len(str(epochs))}}/{epochs}", f"loss {epoch.loss:.3f}"]
    if epoch.perplexity is not None:
        parts.append(f"held-out perplexity {epoch.perplexity:.3f}")
    if epoch.unknown_share and epoch.known_perplexity is not None:
        parts.append(f"({epoch.unknown_share:.1%} unknown; known words {epoch.known_perplexity:.1f})")
    parts.append(f"{epoch.tokens_per_second:,.0f} tokens/s")
    return "  ".join(parts) + "\n    " + printable(epoch.sample.strip().replace("\n", " / "))


@contextmanager
def progress_bar(shown: bool) -> Iterator[Progress]:
    """A bar on a terminal that is gone when the block ends, and nothing in a log file."""
    console = Console(stderr=True)
    hidden = not (shown and console.is_terminal)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=hidden) as progress:
        yield progress


def write_metrics(run: Run, out: Path) -> None:
    metrics = {
        "version": 1,
        "settings": asdict(run.settings),
        "vocabulary_size": len(run.vocabulary),
        "parameters": sum(weight.numel() for weight in run.model.parameters()),
        "best_epoch": run.best_epoch,
        "epochs": [asdict(epoch) for epoch in run.history],
    }
    write_atomically(out / METRICS, (json.dumps(metrics, indent=2, ensure_ascii=False) + "\n").encode())


def write_plot(history: list[Epoch], out: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, and generating never needs it
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([epoch.epoch for epoch in history], [epoch.loss for epoch in history], ".-", label="training")
    if held_out := {epoch.epoch: math.log(epoch.perplexity) for epoch in history if epoch.perplexity}:
        axes.plot(list(held_out), list(held_out.values()), ".-", label="held out")
    axes.set(xlabel="epoch", ylabel="loss (nats per token)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png")
    write_atomically(out / PLOT, image.getvalue())
