"""`rnnguard train`, `evaluate` and `generate`. Torch is imported only once a command runs."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True, help="Where to compute."
)
format_option = click.option(
    "--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True, help="How to print."
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="Encoding of the text file, such as gb18030. Detected if not given."
)


class BadInput(click.ClickException):
    exit_code = 2


@contextmanager
def _clear_messages() -> Iterator[None]:
    """Shows the trainer's errors and warnings as one line each."""
    from rnnguard_models import TrainerError, TrainerWarning
    from rnnguard_models.reporting import printable

    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, TrainerWarning):
            _echo(f"notice: {message}", err=True)
        else:
            show_others(message, category, *place, **more)

    try:
        with warnings.catch_warnings(action="always", category=TrainerWarning):
            warnings.showwarning = show
            yield
    except TrainerError as error:
        raise BadInput(printable(str(error))) from error


def _echo(text: str, err: bool = False) -> None:
    from rnnguard_models.reporting import printable

    # A Windows pipe, for one, has no code for Chinese.
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(printable(text).encode(encoding, "backslashreplace").decode(encoding), err=err)


@click.command()
@click.argument("preset", type=click.Choice(["lyrics", "timemachine"]), required=False)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", required=True, help="Folder to keep the run in.")
@click.option("--corpus", metavar="FILE", help="Text to learn from, in place of the preset's own.")
@encoding_option
@click.option("--resume", is_flag=True, help="Continue the run in DIR, with its settings.")
@click.option("--overwrite", is_flag=True, help="Replace the run in DIR.")
@device_option
@click.option("--tokenizer", type=click.Choice(["jieba", "word", "char"]), help="How text is cut into tokens.")
@click.option("--letters-only/--no-letters-only", default=None, help="Keep only a-z and spaces, and join the lines.")
@click.option("--min-count", type=int, help="Rarer tokens become <unk>.")
@click.option("--max-tokens", type=int, help="Use only this many tokens of the corpus; 0 is all.")
@click.option("--holdout", type=float, help="Share of the corpus, at its end, kept for measuring; 0 trains on all.")
@click.option("--cell", type=click.Choice(["rnn", "gru", "lstm"]), help="Kind of recurrent layer.")
@click.option("--embedding", type=int, help="Width of a token's vector.")
@click.option("--hidden", type=int, help="Width of the state.")
@click.option("--layers", type=int, help="Number of stacked recurrent layers.")
@click.option("--one-hot", is_flag=True, default=None, help="Feed one-hot vectors in place of an embedding.")
@click.option("--tied/--no-tied", default=None, help="Share one matrix between the embedding and the output.")
@click.option("--dropout", type=float, help="Dropout after each recurrent layer.")
@click.option("--input-dropout", type=float, help="Dropout on the input vectors.")
@click.option("--weight-dropout", type=float, help="Dropout on the hidden-to-hidden weights.")
@click.option("--bidirectional", is_flag=True, default=None, hidden=True)  # accepted in order to say why not
@click.option("--batching", type=click.Choice(["random", "sequential"]), help="Sequential carries the state over.")
@click.option("--hide-rare", type=float, help="How often rare words are trained on as <unk>; 0 is never.")
@click.option("--batch-size", type=int, help="Windows in a batch, over all workers.")
@click.option("--steps", type=int, help="Tokens in a window.")
@click.option("--epochs", type=int, help="Passes over the corpus, counted from the start of the run.")
@click.option("--optimizer", type=click.Choice(["adamw", "sgd"]), help="How the weights are updated.")
@click.option("--learning-rate", "--lr", type=float, help="The peak learning rate.")
@click.option("--schedule", type=click.Choice(["one-cycle", "constant"]), help="How the learning rate moves.")
@click.option("--weight-decay", type=float, help="Pull of the weights towards zero.")
@click.option("--clip", type=float, help="Largest gradient norm; 0 is no clipping.")
@click.option("--precision", type=click.Choice(["auto", "fp32", "bf16", "fp16"]), help="Arithmetic used in training.")
@click.option("--seed", type=int, help="Seed of the weights, the batches and dropout.")
def train(out: Path, **options: Any) -> None:
    """Train a language model under rnnguard's checks.

    The preset supplies every setting that is not given. `lyrics`, the default, learns Chinese words from
    a small built-in corpus. `timemachine` learns English characters from The Time Machine, which it
    downloads unless there is a --corpus.
    """
    import rnnguard_models

    given = {name: value for name, value in options.items() if value is not None}
    try:
        with _clear_messages():
            rnnguard_models.train(out, log=_echo, **given)
    except KeyboardInterrupt:
        _echo(f"\ninterrupted; any finished epoch is saved in {out}, and --resume goes on from the last", err=True)
        raise SystemExit(130) from None


@click.command()
@click.argument("directory", metavar="DIR")
@click.argument("file")
@encoding_option
@device_option
@format_option
def evaluate(directory: str, file: str, encoding: str | None, device: str, output_format: str) -> None:
    """Measure the perplexity of the model in DIR on all of FILE."""
    import rnnguard_models
    from rnnguard_models.corpus import open_text
    from rnnguard_models.reporting import progress_bar

    with _clear_messages():
        run = rnnguard_models.load(directory, device)
        text = open_text(file, encoding)
        with progress_bar(shown=True) as bar:
            score = rnnguard_models.evaluate(run, bar.track(text, description="scoring"))
    if output_format == "json":
        _echo(json.dumps(asdict(score)))
        return
    _echo(f"perplexity {score.perplexity:.3f} on {score.tokens:,} tokens")
    if score.unknown_share:
        known = f"; perplexity {score.known_perplexity:.3f} on the rest" if score.known_perplexity else ""
        _echo(f"{score.unknown_share:.1%} of them are not in the vocabulary{known}")


@click.command(context_settings={"show_default": True})
@click.argument("directory", metavar="DIR")
@click.option("--prompt", default="", help="Text to continue.")
@click.option("--length", default=100, help="Tokens to add.")
@click.option("--samples", default=1, help="Texts to write.")
@click.option("--temperature", default=0.8, help="Lower is safer, higher is wilder, and 0 is greedy.")
@click.option("--greedy", is_flag=True, help="Always take the likeliest token: the same as --temperature 0.")
@click.option("--top-k", default=0, help="Draw among this many of the likeliest tokens; 0 is all.")
@click.option("--top-p", default=1.0, help="Draw among the likeliest tokens that add up to this probability.")
@click.option("--seed", type=int, help="Makes the texts repeatable.")
@device_option
@format_option
def generate(directory: str, greedy: bool, device: str, output_format: str, **options: Any) -> None:
    """Write text with the model in DIR."""
    import rnnguard_models

    if greedy:
        options["temperature"] = 0.0
    with _clear_messages():
        texts = rnnguard_models.generate(rnnguard_models.load(directory, device), **options)
    _echo(json.dumps({"samples": texts}) if output_format == "json" else "\n---\n".join(texts))
