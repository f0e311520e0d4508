"""How a layer has been called so far."""

from collections import Counter
from dataclasses import dataclass, field

from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size, equal, is_many

MAX_SIZES = 64
LONGEST_CHANCE_RUN = 8  # of single sequences that happen to be one step long


@dataclass
class History:
    lengths: set[Size] = field(default_factory=set)
    batch_sizes: set[Size] = field(default_factory=set)
    sequences: int = 0  # calls of more than one step
    idle_calls: int = 0  # the latest in a row that were one step from a blank state
    stepped_batches: set[Size] = field(default_factory=set)  # the batch sizes of single steps that carried on
    has_carried: bool = False  # it has been handed its own state
    is_state_edited: bool = False  # perhaps in place, through an alias
    calls_at: Counter[Site] = field(default_factory=Counter)  # that torch accepted

    def note_sizes(self, steps: Size, batch: Size) -> None:
        self.sequences += is_many(steps)
        for seen, size in ((self.lengths, steps), (self.batch_sizes, batch)):
            if len(seen) < MAX_SIZES:
                seen.add(size)

    def is_exchanged(self, steps: Size, batch: Size) -> bool:
        """Every earlier sequence had one length, and now that is the size of the batch instead."""
        lengths = [each for each in self.lengths if is_many(each)]
        is_fixed = self.sequences > 1 and len(lengths) == 1
        return is_fixed and equal(batch, lengths[0]) and steps != batch and batch not in self.batch_sizes
