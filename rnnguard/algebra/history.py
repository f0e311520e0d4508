"""How a layer, or one line that packs sequences, has been called so far."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rnnguard.algebra.axes import Axis, Dim, factors, size_of
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size, equal, is_many

MAX_SIZES = 64
LONGEST_CHANCE_RUN = 8  # of single sequences that happen to be one step long


class Use(NamedTuple):
    """What one call took for time and for the batch. Evidence for those axes may come later."""

    site: Site
    time: Dim
    batch: Dim
    is_counted: bool = False  # it had one length for each sequence, and the other axis has another size

    @property
    def looks_swapped(self) -> bool:
        taken = ((self.time, Role.BATCH), (self.batch, Role.TIME))
        return any(axis.evidence(role) for dim, role in taken for axis in dim)

    @property
    def is_borne_out(self) -> bool:
        taken = ((self.time, Role.TIME), (self.batch, Role.BATCH))
        is_shown = self.is_counted or any(axis.is_shown_as(role) for dim, role in taken for axis in dim)
        return is_shown and not self.looks_swapped and bool(factors([self.time, self.batch]))

    def agrees_with(self, swapped: "Use") -> bool:
        """Whether the other layout, which would cure `swapped`, suits this call too."""
        if self.looks_swapped or not factors([self.time, self.batch]):
            return True
        pairs = ((self.time, swapped.time), (self.batch, swapped.batch))
        return not self.is_borne_out and any(equal(size_of(ours), size_of(theirs)) for ours, theirs in pairs)


class Step(NamedTuple):
    """A call of one step, from a state that was given."""

    serial: int  # of its `Pass`
    picks: tuple[tuple[Axis, Size], ...]  # which entry its input is, of which axes


class Link(Enum):
    """How a call's input follows on from the call before."""

    FED_BACK = auto()  # it is computed from that one's result
    DRAWN = auto()  # it is the very token that was read off that result
    NEXT_STEP = auto()
    NEXT_ENTRY = auto()  # of an axis that is not known to be time


class Restart(NamedTuple):
    """The latest calls in a row that followed on from the one before, but not from its state."""

    site: Site
    state_numbers: Hashable
    turns: int
    link: Link
    axis: Axis | None


@dataclass
class History:
    lengths: set[Size] = field(default_factory=set)
    batch_sizes: set[Size] = field(default_factory=set)
    sequences: int = 0  # calls of more than one step
    idle_calls: int = 0  # the latest in a row that were one step from a blank state
    stepped_batches: set[Size] = field(default_factory=set)  # the batch sizes of single steps that carried on
    single_steps: Use | None = None  # the first call that was given known samples, one step long
    has_carried: bool = False  # it has been handed its own state
    was_trained: bool = False
    last_step: Step | None = None
    restart: Restart | None = None
    is_state_edited: bool = False  # perhaps in place, through an alias
    calls_at: Counter[Site] = field(default_factory=Counter)  # that torch accepted
    uses: dict[tuple[Site, Size, Size], Use] = field(default_factory=dict)  # with no fault; the first of each shape

    @property
    def shown_by(self) -> Use | None:
        """A call that shows the layout to be right."""
        return next((each for each in self.uses.values() if each.is_borne_out), None)

    def note_use(self, use: Use) -> None:
        if len(self.uses) < MAX_SIZES:
            self.uses.setdefault((use.site, size_of(use.time), size_of(use.batch)), use)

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
