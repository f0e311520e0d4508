"""Cutting one long run of tokens into an epoch of training batches.

A window is `steps + 1` tokens: all but the last are the input, and all but the first are the target.
The text is read as a ring from a random start. So the cuts move from epoch to epoch, every batch is
full, and no token is left out.
"""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Int
from torch import Tensor

import rnnguard

from .text import UNKNOWN_ID


@dataclass(frozen=True)
class Batches:
    """An epoch. Each batch is copied out of the text only when its turn comes, so a long text is held just once."""

    tokens: Int[Tensor, "length"]
    starts: Int[Tensor, "updates batch"]  # where each window begins
    steps: int
    hidden: Bool[Tensor, "vocab"]  # the words that are shown as <unk>

    def __len__(self) -> int:
        return len(self.starts)

    @rnnguard.contract
    def __getitem__(self, update: int) -> Int[Tensor, "batch window"]:
        positions = self.starts[update].unsqueeze(1) + torch.arange(self.steps + 1)
        windows = self.tokens[positions % len(self.tokens)].long()
        return windows.masked_fill(self.hidden[windows], UNKNOWN_ID)


@rnnguard.contract
def words_to_hide(tokens: Int[Tensor, "length"], strength: float | int) -> Bool[Tensor, "vocab"]:
    """Picks words to turn into <unk> throughout: one seen n times, with chance `strength / (strength + n)`.

    New text has far more unknown words than the text that the vocabulary came from. This prepares the model for them.
    """
    counts = torch.bincount(tokens)
    if not strength:
        return torch.zeros_like(counts, dtype=torch.bool)
    return torch.rand(len(counts)) * (strength + counts) < strength


@rnnguard.contract
def window_starts(length: int, batch_size: int, steps: int) -> Int[Tensor, "windows"]:
    """Consecutive windows that cover the text and fill a whole number of batches."""
    count = math.ceil(length / (batch_size * steps)) * batch_size
    first = int(torch.randint(length, ()))
    return first + steps * torch.arange(count)  # the last token of a window is the first of the next


@rnnguard.contract
def random_starts(length: int, batch_size: int, steps: int) -> Int[Tensor, "updates batch"]:
    """Random sampling: windows come in any order, so each batch starts from a fresh state."""
    starts = window_starts(length, batch_size, steps)
    return starts[torch.randperm(len(starts))].unflatten(0, (-1, batch_size))


@rnnguard.contract
def sequential_starts(length: int, batch_size: int, steps: int) -> Int[Tensor, "updates batch"]:
    """Sequential partitioning: each row goes on where it stopped in the last batch, so its state carries over."""
    return window_starts(length, batch_size, steps).unflatten(0, (batch_size, -1)).transpose(0, 1)
