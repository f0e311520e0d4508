"""A run, and the one safetensors file that holds all of it. Loading reads numbers and JSON, and runs no code."""

import hashlib
import json
import os
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, get_type_hints

import safetensors
import safetensors.torch
import torch
from torch import Tensor

import rnnguard

from .errors import TrainerError
from .files import write_atomically
from .hardware import choose_device
from .model import LanguageModel
from .settings import Settings
from .text import Tokenizer, Vocabulary

CHECKPOINT = "model.safetensors"
FORMAT = "rnnguard-language-model"
VERSION = "2"
READABLE_VERSIONS = ("1", VERSION)


@dataclass(frozen=True)
class Epoch:
    """What one epoch measured. The held-out figures are None when nothing is held out."""

    epoch: int
    loss: float
    perplexity: float | None
    known_perplexity: float | None
    unknown_share: float | None
    tokens_per_second: float
    sample: str


@dataclass
class Run:
    """A model, with all that is needed to use it or to go on training it.

    `model` is that of the best epoch, and training goes on from the last one.
    """

    settings: Settings
    vocabulary: Vocabulary
    model: LanguageModel
    corpus: str | None  # the file as it was named; None for the preset's own text
    digest: str  # of its tokens, to notice a changed text on resuming
    history: list[Epoch] = field(default_factory=list)
    optimizer_state: dict[int, dict[str, Tensor]] = field(default_factory=dict)
    scaler_state: dict[str, float] = field(default_factory=dict)  # empty unless the loss is scaled
    best_epoch: int = 0  # the epoch that `model` comes from; 0 before the first
    last_weights: dict[str, Tensor] = field(default_factory=dict)  # empty while the last epoch is the best
    encoding: str | None = None  # of the corpus, if the user named it

    @property
    def best(self) -> Epoch | None:
        """What was measured of `model`."""
        return self.history[self.best_epoch - 1] if self.best_epoch else None

    @property
    def tokenizer(self) -> Tokenizer:
        return self.settings.build_tokenizer()


def save(run: Run, directory: str | Path) -> None:
    tensors: dict[str, Tensor] = {}
    for index, (name, weight) in enumerate(run.model.named_parameters()):  # a tied matrix is listed once
        tensors[f"model/{name}"] = weight
        tensors |= {f"optimizer/{name}/{key}": value for key, value in run.optimizer_state.get(index, {}).items()}
    tensors |= {f"last/{name}": weight for name, weight in run.last_weights.items()}
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        "settings": json.dumps(asdict(run.settings)),
        "vocabulary": json.dumps({"words": run.vocabulary.words, "reserved": run.vocabulary.reserved}),
        "corpus": json.dumps({"path": run.corpus, "digest": run.digest, "encoding": run.encoding}),
        "history": json.dumps([asdict(epoch) for epoch in run.history]),
        "best_epoch": json.dumps(run.best_epoch),
        "scaler": json.dumps(run.scaler_state),
    }
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata["checksum"] = _checksum(metadata, tensors)
    write_atomically(Path(directory) / CHECKPOINT, safetensors.torch.save(tensors, metadata))


def load(location: str | Path, device: str = "cpu") -> Run:
    """The run in a folder, or in a checkpoint file, ready to evaluate or generate with its best epoch."""
    target = choose_device(device)
    path = Path(location) / CHECKPOINT if os.path.isdir(location) else Path(location)
    if not os.path.isfile(path):
        raise TrainerError(f"there is no checkpoint at {path}; `rnnguard train --out DIR` makes one")
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            _check_format(metadata, path)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
    except OSError as error:
        raise TrainerError(f"cannot read {path}: {error}") from error
    except safetensors.SafetensorError as error:
        raise TrainerError(f"{path} is truncated or is not a safetensors file ({error})") from error
    try:
        if metadata["version"] == "1" and "checksum" not in metadata:
            metadata = _from_version_1(metadata)
        elif metadata["checksum"] != _checksum(metadata, tensors):
            raise ValueError("its content does not match its checksum")
        run = _rebuild(metadata, tensors)
    except KeyError as error:
        raise TrainerError(f"{path} is damaged: {error} is missing") from error
    except (TypeError, ValueError, RecursionError) as error:
        raise TrainerError(f"{path} is damaged: {error}") from error
    run.model.to(target).eval()
    return run


def _check_format(metadata: dict[str, str], path: Path) -> None:
    if metadata.get("format") != FORMAT:
        raise TrainerError(f"{path} was not written by `rnnguard train`")
    if (version := metadata.get("version")) not in READABLE_VERSIONS:
        raise TrainerError(f"{path} has format version {version!r} and this rnnguard reads up to {VERSION}; upgrade it")


def _from_version_1(metadata: dict[str, str]) -> dict[str, str]:
    """Version 1 holds the weights of the last epoch only, so those are the best that there are."""
    return metadata | {
        "corpus": json.dumps({"encoding": None} | json.loads(metadata["corpus"])),
        "best_epoch": json.dumps(len(json.loads(metadata["history"]))),
        "scaler": "{}",
    }


@rnnguard.contract
def _checksum(metadata: dict[str, str], tensors: dict[str, Tensor]) -> str:
    """Covers all that the file says, and not how safetensors happens to lay it out."""
    texts = {key: value for key, value in metadata.items() if key != "checksum"}
    layout = {name: [str(tensor.dtype), *tensor.shape] for name, tensor in tensors.items()}
    digest = hashlib.sha256(json.dumps([texts, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()


@rnnguard.contract
def _rebuild(metadata: dict[str, Any], tensors: dict[str, Tensor]) -> Run:
    settings = Settings(**json.loads(metadata["settings"]))
    vocabulary = Vocabulary(**json.loads(metadata["vocabulary"]))
    if not vocabulary.words or not all(isinstance(token, str) for token in vocabulary.tokens):
        raise ValueError("its vocabulary is not a list of words")
    corpus = json.loads(metadata["corpus"])
    if not isinstance(corpus["path"], str | None) or not isinstance(corpus["encoding"], str | None):
        raise ValueError("its corpus is not a file name with an encoding")
    history = [Epoch(**epoch) for epoch in json.loads(metadata["history"])]
    hints = get_type_hints(Epoch).values()
    if not all(isinstance(value, hint) for epoch in history for value, hint in zip(astuple(epoch), hints, strict=True)):
        raise ValueError("its history is not a list of measurements")
    best_epoch = json.loads(metadata["best_epoch"])
    if not isinstance(best_epoch, int) or not 0 <= best_epoch <= len(history):
        raise ValueError("its best epoch is not in its history")
    scaler_state = dict(json.loads(metadata["scaler"]))

    with torch.device("meta"):  # shapes without memory: the file has yet to show that it holds a model this size
        shapes = {name: weight.shape for name, weight in settings.build_model(len(vocabulary)).named_parameters()}
    last_weights = {name: tensors[f"last/{name}"] for name in shapes} if 0 < best_epoch < len(history) else {}
    for name, shape in shapes.items():
        if tensors[f"model/{name}"].shape != shape or (last_weights and last_weights[name].shape != shape):
            raise ValueError(f"the shape of {name} does not fit its settings and vocabulary")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("some of its numbers are not finite")

    with torch.random.fork_rng(devices=[]):  # the random starting weights must not use up the caller's numbers
        model = settings.build_model(len(vocabulary))
    run = Run(settings, vocabulary, model, corpus["path"], corpus["digest"], history, encoding=corpus["encoding"])
    run.best_epoch, run.last_weights, run.scaler_state = best_epoch, last_weights, scaler_state
    _load_tensors(run, tensors)
    return run


@rnnguard.contract
def _load_tensors(run: Run, tensors: dict[str, Tensor]) -> None:
    for index, (name, weight) in enumerate(run.model.named_parameters()):
        weight.detach().copy_(tensors[f"model/{name}"])
        if f"optimizer/{name}/step" in tensors:  # plain SGD remembers nothing
            state = {key: tensors[f"optimizer/{name}/{key}"] for key in ("step", "exp_avg", "exp_avg_sq")}
            if [value.shape for value in state.values()] != [(), weight.shape, weight.shape]:
                raise ValueError(f"the optimizer's state does not fit {name}")
            run.optimizer_state[index] = state
