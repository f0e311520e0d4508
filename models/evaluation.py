"""Perplexity: between how many equally likely tokens the model is choosing, on average."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Int
from torch import Tensor

import rnnguard

from .checkpoint import Run
from .errors import TrainerError
from .text import UNKNOWN_ID, in_lists

CHUNK = 1024  # tokens scored at once: it bounds the memory and changes no result


@dataclass(frozen=True)
class Score:
    tokens: int
    loss: float  # mean cross-entropy, in nats
    perplexity: float
    unknown_share: float
    known_perplexity: float | None  # without the <unk> targets, which are easy to guess; None if all are <unk>


def evaluate(run: Run, text: str | Iterable[str]) -> Score:
    """Scores every token of `text`, each in the light of all that precede it. A long text may come in pieces."""
    tokens = run.tokenizer.stream([text] if isinstance(text, str) else text)
    return score(run, (torch.tensor(run.vocabulary.encode(chunk)) for chunk in in_lists(tokens, CHUNK)))


@torch.no_grad()
@rnnguard.contract
def score(run: Run, chunks: Iterable[Int[Tensor, "_"]]) -> Score:
    """The chunks make one long sequence, whose first token is predicted from the separator."""
    model, state = run.model.eval(), None
    previous = torch.tensor(run.vocabulary.encode([run.tokenizer.separator]), device=model.device)
    tokens, known_tokens, loss, known_loss = 0, 0, 0.0, 0.0
    for chunk in chunks:
        targets = chunk.to(model.device, torch.long)
        inputs, previous = torch.cat([previous, targets[:-1]]), targets[-1:]
        logits, state = model(inputs.unsqueeze(0), state)  # (1, time, vocab)
        losses = F.cross_entropy(logits[0], targets, reduction="none").double()
        known = losses[targets != UNKNOWN_ID]
        tokens, loss = tokens + len(losses), loss + losses.sum().item()
        known_tokens, known_loss = known_tokens + len(known), known_loss + known.sum().item()
    if not tokens:
        raise TrainerError("there is nothing to score: the model's tokenizer finds no tokens in the text")
    return Score(
        tokens=tokens,
        loss=loss / tokens,
        perplexity=_perplexity(loss / tokens),
        unknown_share=(tokens - known_tokens) / tokens,
        known_perplexity=_perplexity(known_loss / known_tokens) if known_tokens else None,
    )


def _perplexity(loss: float) -> float:
    return math.exp(min(loss, 700))  # any more overflows a float
