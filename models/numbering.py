"""A large corpus as one tensor of numbers. As a list of strings, it would take many times the memory."""

import hashlib
import itertools
import json
from array import array
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

import rnnguard

from .text import Vocabulary, in_lists

CHUNK = 2**16  # tokens handled at once: it bounds the memory and changes no result


class NumberedTokens:
    """Tokens numbered as they first appear, since there is no vocabulary until all have been counted."""

    def __init__(self, tokens: Iterator[str]) -> None:
        self._number_of: dict[str, int] = defaultdict(itertools.count().__next__)
        self._numbers = array("i")
        digest = hashlib.sha256(b"[")  # checkpoints hold that of `json.dumps(list(tokens))`
        for chunk in in_lists(tokens, CHUNK):
            digest.update(b", " if self._numbers else b"")
            digest.update(json.dumps(chunk)[1:-1].encode())
            self._numbers.extend(map(self._number_of.__getitem__, chunk))
        digest.update(b"]")
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._numbers)

    def count(self, length: int) -> dict[str, int]:
        """How often each token occurs among the first `length`."""
        counts = torch.frombuffer(self._numbers, dtype=torch.int32)[:length].bincount()
        return dict(zip(self._number_of, counts.tolist(), strict=False))  # the rest first appear later

    @rnnguard.contract
    def renumber(self, vocabulary: Vocabulary) -> Int[Tensor, "length"]:
        """The tokens by their ids in `vocabulary`. These overwrite the first numbers, so call it once, and last."""
        ids = np.array(vocabulary.encode(self._number_of))
        numbers = np.frombuffer(self._numbers, dtype=np.int32)
        for start in range(0, len(numbers), CHUNK):
            numbers[start : start + CHUNK] = ids[numbers[start : start + CHUNK]]
        return torch.from_numpy(numbers)
