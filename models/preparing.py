"""From a corpus and some settings to a run that is ready to train, new or resumed."""

import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor

import rnnguard

from .checkpoint import Run, load
from .corpus import open_text, preset_corpus
from .errors import TrainerError
from .folder import check_unused, claim
from .hardware import Worker
from .model import LanguageModel
from .numbering import NumberedTokens
from .reporting import progress_bar
from .settings import Settings, check_names, flag
from .text import Vocabulary


@dataclass(frozen=True)
class TrainingData:
    training: Int[Tensor, "training"]
    held_out: Int[Tensor, "held_out"]


@dataclass(frozen=True)
class CorpusFile:
    """The corpus as the user named it. None stands for the preset's own text, and for a detected encoding."""

    path: str | None = None
    encoding: str | None = None


@contextmanager
def open_run(
    out: Path,
    source: CorpusFile,
    chosen: dict[str, Any],
    worker: Worker,
    *,
    resume: bool,
    overwrite: bool,
    progress: bool,
) -> Iterator[tuple[Run, TrainingData]]:
    """A run that has its folder to itself until the block ends."""
    with ExitStack() as held:
        worker.do_once(lambda: held.enter_context(claim(out)))
        if not (resume or overwrite):
            check_unused(out)
        progress = progress and worker.rank == 0
        yield resume_run(out, source, chosen, progress) if resume else start_run(source, chosen, progress)


def start_run(source: CorpusFile, chosen: dict[str, Any], progress: bool = False) -> tuple[Run, TrainingData]:
    settings = Settings.from_preset(**chosen)
    tokens, cut = _read_tokens(source, settings, progress)
    # From the training part alone: the held-out part has to bring unseen words, as new text would.
    vocabulary = Vocabulary.build(tokens.count(cut), settings.min_count)
    if len(vocabulary.words) < 2:
        raise TrainerError(
            f"fewer than two different tokens occur {settings.min_count} or more times in the corpus; "
            "use more text, a lower --min-count or another --tokenizer"
        )
    torch.manual_seed(settings.seed)
    model = settings.build_model(len(vocabulary))
    run = Run(settings, vocabulary, model, source.path, tokens.digest, encoding=source.encoding)
    data = TrainingData(*tokens.renumber(vocabulary).tensor_split([cut]))
    _start_from_frequencies(run.model, data.training)
    return run, data


def resume_run(out: Path, source: CorpusFile, chosen: dict[str, Any], progress: bool) -> tuple[Run, TrainingData]:
    check_names(chosen)
    run = load(out)
    for name, value in chosen.items():
        if name not in ("epochs", "precision") and value != (saved := getattr(run.settings, name)):
            option = "the preset" if name == "preset" else flag(name)
            raise TrainerError(f"--resume cannot change {option} from {saved} to {value}")
    run.settings = replace(run.settings, **chosen)
    if run.settings.epochs < len(run.history):
        raise TrainerError(f"--epochs counts from the start, and this run has already done {len(run.history)}")
    if source.path is None and run.corpus is not None and not os.path.exists(run.corpus):
        raise TrainerError(f"this run's corpus is not at {run.corpus}; say where it is with --corpus")
    if source.path in (None, run.corpus):  # another file may have been saved in another encoding
        source = CorpusFile(run.corpus, source.encoding or run.encoding)
    run.corpus, run.encoding = source.path, source.encoding
    tokens, cut = _read_tokens(source, run.settings, progress)
    if tokens.digest != run.digest:
        raise TrainerError(
            "the corpus is not the text that this run began with; pass that one as --corpus, or name its --encoding"
        )
    return run, TrainingData(*tokens.renumber(run.vocabulary).tensor_split([cut]))


def _read_tokens(source: CorpusFile, settings: Settings, progress: bool) -> tuple[NumberedTokens, int]:
    """The tokens, and where their held-out end begins. Held-out lines picked at random would repeat choruses."""
    if source.path is None and source.encoding:
        raise TrainerError("--encoding describes the file of --corpus, and there is none")
    path = preset_corpus(settings.preset) if source.path is None else source.path
    text = open_text(path, source.encoding)
    with progress_bar(progress) as bar:
        stream = settings.build_tokenizer().stream(bar.track(text, description="reading"))
        tokens = NumberedTokens(itertools.islice(stream, min(settings.max_tokens, sys.maxsize) or None))
    if not tokens:
        raise TrainerError(f"{path} has none of the letters a to z, and --letters-only keeps nothing else")
    cut = int(len(tokens) * (1 - settings.holdout))
    if cut <= settings.steps:
        raise TrainerError(
            f"{path} is too short: it gives {cut} tokens to train on, and a window of --steps {settings.steps} "
            f"takes {settings.steps + 1}"
        )
    return tokens, cut


@rnnguard.contract
def _start_from_frequencies(model: LanguageModel, tokens: Int[Tensor, "length"]) -> None:
    """Sets the output bias to how common each token is, which the first epochs would otherwise go on learning."""
    log_counts = torch.bincount(tokens, minlength=model.vocab_size).float().log1p()
    model.head.bias.detach().copy_(log_counts - log_counts.mean())
