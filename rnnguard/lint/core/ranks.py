"""Ranks of tensors that come from out of sight, inferred from their use.

One run notes what rank each use needs. The next run makes the tensor with that rank, and can follow it from the start.
"""

from collections.abc import Hashable

from rnnguard.lint.core.objects import Unknown

MAX_RANK = 8


class InferredRanks:
    def __init__(self) -> None:
        self._needed: dict[Hashable, tuple[int | None, bool]] = {}
        self.settled: dict[Hashable, tuple[int | None, bool]] = {}  # the rank, and whether it is certain
        self.has_news = False

    def need(self, tensor: Unknown, rank: int, certain: bool) -> None:
        if tensor.lineage is None or not 0 < (rank := rank - tensor.lineage.extra) <= MAX_RANK:
            return
        held, held_is_certain = self._needed.get(tensor.lineage.key, (rank, False))
        if certain >= held_is_certain:
            agreed = held == rank or certain > held_is_certain
            self._needed[tensor.lineage.key] = (rank if agreed else None, certain)
            self.has_news |= self._needed[tensor.lineage.key] != self.settled.get(tensor.lineage.key)

    def settle(self) -> None:
        """Take up what the last run found."""
        self.settled, self.has_news = dict(self._needed), False
