"""The training loop.

rnnguard train --out runs/lyrics
rnnguard train timemachine --corpus book.txt --out runs/book
torchrun --standalone --nproc-per-node 2 -m rnnguard train --out runs/shared
"""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import rnnguard

from .batches import Batches, random_starts, sequential_starts, words_to_hide
from .checkpoint import Epoch, Run
from .errors import TrainerError
from .evaluation import CHUNK, score
from .folder import FolderWriter
from .hardware import DTYPES, Worker, choose_precision, hardware_limits, join_workers, needs_loss_scaling
from .model import detach
from .preparing import CorpusFile, TrainingData, open_run
from .reporting import describe, progress_bar
from .sampling import generate
from .settings import Settings

WARM_UP = 0.2  # the share of a one-cycle run in which the learning rate rises


def train(
    out: str | Path,
    *,
    corpus: str | Path | None = None,
    encoding: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    log: Callable[[str], object] | None = print,
    **settings: Any,
) -> Run:
    """Trains a language model and keeps it in the folder `out`. Further keywords are fields of `Settings`.

    The result holds the model of the best epoch, just as `load(out)` does.
    """
    if resume and overwrite:
        raise TrainerError("--resume continues a run and --overwrite discards it; pass only one")
    out, source = Path(out), CorpusFile(None if corpus is None else str(corpus), encoding)
    with (
        join_workers(device) as worker,
        hardware_limits(),
        open_run(out, source, settings, worker, resume=resume, overwrite=overwrite, progress=bool(log)) as (run, data),
    ):
        live = _at_last_epoch(run)
        rnnguard.guard(live.model)
        try:
            run = _fit(run, Trainer(live, worker), data, out, log if worker.rank == 0 else None)
        finally:
            rnnguard.unguard(live.model)
        run.model.to(worker.device).eval()
    return run


def _at_last_epoch(run: Run) -> Run:
    """A copy to train, so that `run` keeps its best model."""
    model = copy.deepcopy(run.model)
    for name, weight in run.last_weights.items():
        model.get_parameter(name).detach().copy_(weight)
    return replace(run, model=model)


def _fit(run: Run, trainer: "Trainer", data: TrainingData, out: Path, log: Callable[[str], object] | None) -> Run:
    worker, epochs = trainer.worker, run.settings.epochs
    writer = FolderWriter(out) if worker.rank == 0 else None
    if log:
        log(
            f"{len(data.training):,} tokens to train on, {len(data.held_out):,} held out, "
            f"vocabulary of {len(run.vocabulary):,}; {trainer.precision} on {worker.count} x {worker.device.type}"
        )
    try:
        for epoch in range(len(run.history), epochs):
            started = time.perf_counter()
            batches = trainer.batches(data.training, epoch)
            with progress_bar(shown=log is not None) as bar:
                updates = trainer.train_epoch(batches, epoch)
                losses = list(bar.track(updates, len(batches), description=f"epoch {epoch + 1}/{epochs}"))
            speed = batches.starts.numel() * batches.steps * worker.count / (time.perf_counter() - started)
            measured = _measure(trainer.run, data, epoch, sum(losses) / len(losses), speed)
            advanced = _advance(run, trainer, measured)
            if writer:
                writer.after_epoch(advanced)
            run = advanced  # only now, so that a save that fails is not reported as an epoch
            if log:
                log(describe(measured, epochs))
    finally:
        if writer and run.history:
            writer.at_end(run)
    if log:
        held_out = f" (held-out perplexity {run.best.perplexity:.3f})" if run.best and run.best.perplexity else ""
        log(f"finished: {out} holds the model of epoch {run.best_epoch}{held_out}")
    return run


def _measure(live: Run, data: TrainingData, epoch: int, loss: float, speed: float) -> Epoch:
    held_out = score(live, data.held_out.split(CHUNK)) if len(data.held_out) else None
    return Epoch(
        epoch=epoch + 1,
        loss=loss,
        perplexity=held_out.perplexity if held_out else None,
        known_perplexity=held_out.known_perplexity if held_out else None,
        unknown_share=held_out.unknown_share if held_out else None,
        tokens_per_second=speed,
        sample=generate(live, length=60 if live.settings.tokenizer == "char" else 24, seed=epoch)[0],
    )


def _advance(run: Run, trainer: "Trainer", epoch: Epoch) -> Run:
    """The run one epoch on. It shares nothing with the trainer, so the next epoch's updates do not reach it."""
    model = copy.deepcopy(run.model)
    model.load_state_dict(trainer.run.model.state_dict())
    run = replace(
        run,
        history=[*run.history, epoch],
        optimizer_state=copy.deepcopy(trainer.optimizer.state_dict()["state"]),
        scaler_state=trainer.scaler.state_dict(),
    )
    record = run.best.perplexity if run.best else None
    if record is None or epoch.perplexity is None or epoch.perplexity <= record:
        return replace(run, model=model, best_epoch=epoch.epoch, last_weights={})
    return replace(run, last_weights={name: weight.detach() for name, weight in model.named_parameters()})


class Trainer:
    """Updates a run's model, one batch at a time."""

    def __init__(self, run: Run, worker: Worker) -> None:
        self.run, self.worker, self.settings = run, worker, run.settings
        if self.settings.batch_size % worker.count:
            raise TrainerError(f"--batch-size {self.settings.batch_size} does not divide among {worker.count} workers")
        self.model: nn.Module = run.model.to(worker.device)
        if worker.count > 1:
            self.model = DistributedDataParallel(self.model)
        self.precision = choose_precision(self.settings, worker.device)
        # Small gradients underflow in fp16 unless the loss is scaled up first. Otherwise this does nothing.
        scaled = needs_loss_scaling(self.precision, worker.device)
        self.scaler = torch.amp.GradScaler(worker.device.type, init_scale=1024, enabled=scaled)
        self.scaler.load_state_dict(self.scaler.state_dict() | run.scaler_state)
        kind = torch.optim.AdamW if self.settings.optimizer == "adamw" else torch.optim.SGD
        self.optimizer = kind(self.model.parameters(), weight_decay=self.settings.weight_decay, fused=True)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": copy.deepcopy(run.optimizer_state)})

    @rnnguard.contract
    def batches(self, tokens: Int[Tensor, "length"], epoch: int) -> Batches:
        """This worker's rows of an epoch's batches.

        Each epoch's randomness follows from the seed and its number, so a resumed run draws what an
        unbroken one would.
        """
        settings, worker = self.settings, self.worker
        cut = sequential_starts if settings.batching == "sequential" else random_starts
        torch.manual_seed(hash((settings.seed, epoch)))  # all workers cut the text alike...
        hidden = words_to_hide(tokens, settings.hide_rare)
        starts = cut(len(tokens), settings.batch_size, settings.steps)
        torch.manual_seed(hash((settings.seed, epoch, worker.rank)))  # ...and each has its own dropout
        return Batches(tokens, starts[:, worker.rank :: worker.count], settings.steps, hidden)

    def train_epoch(self, batches: Batches, epoch: int) -> Iterator[float]:
        """Makes one update from each batch, and yields its loss."""
        settings, model, optimizer, scaler = self.settings, self.model, self.optimizer, self.scaler
        model.train()
        state = None
        for index in range(len(batches)):
            windows = batches[index].to(self.worker.device)
            inputs, targets = windows[:, :-1], windows[:, 1:]  # (batch, time), one token apart
            with torch.autocast(self.worker.device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
                logits, state = model(inputs, state)
                loss = next_token_loss(logits, targets)
            state = detach(state) if settings.batching == "sequential" else None

            optimizer.zero_grad()
            scaler.scale(loss).backward()
            if settings.clip:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            progress = (epoch + (index + 0.5) / len(batches)) / settings.epochs
            optimizer.param_groups[0]["lr"] = learning_rate(settings, progress)
            scaler.step(optimizer)
            scaler.update()
            yield self._checked(loss.item(), epoch)

        with torch.no_grad():  # no loss has tested the last update yet, and it is about to be saved
            self._checked(next_token_loss(self.run.model.eval()(inputs)[0], targets).item(), epoch)

    def _checked(self, loss: float, epoch: int) -> float:
        value = self.worker.average(loss)
        blind_guess = math.log(len(self.run.vocabulary))
        if not value < 10 * blind_guess:  # also true of NaN
            kept = f"; the checkpoint of epoch {epoch} is kept" if epoch else ""
            raise TrainerError(
                f"training diverged in epoch {epoch + 1}: the loss is {value:.3g}, where blind guessing gets "
                f"{blind_guess:.3g}; train again with a lower --learning-rate or a tighter --clip{kept}"
            )
        return value


@rnnguard.contract
def next_token_loss(logits: Float[Tensor, "batch time vocab"], targets: Int[Tensor, "batch time"]) -> Float[Tensor, ""]:
    # cross_entropy takes axis 1 for the classes, so batch and time are folded into one, alike on both sides.
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def learning_rate(settings: Settings, progress: float) -> float:
    """The rate when the run is `progress` (0 to 1) done. One cycle is a straight rise and a cosine fall."""
    if settings.schedule == "constant":
        return settings.learning_rate
    if progress < WARM_UP:
        return settings.learning_rate * progress / WARM_UP
    return settings.learning_rate * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2
