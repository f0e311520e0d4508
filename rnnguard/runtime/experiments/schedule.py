"""Which steps are recorded: those around a new line, until each kind of step has had its experiments."""

from collections import Counter
from collections.abc import Hashable

from rnnguard.algebra.site import Site
from rnnguard.runtime.experiments.tape import Tape

MOST_KINDS = 16
MOST_LOOKS = 3  # at one kind of step, for a batch that has padding
_MOST_BATCHES = 8  # in one step; more, with no `backward()`, are an evaluation


class Schedule:
    def __init__(self, tape: Tape | None) -> None:
        self.looks: Counter[Hashable] = Counter()
        self.fills: set[float] = set()  # that `pad_sequence` has used
        # For each `backward()`: None once a whole tape has reached it, and until then what coverage says of it.
        self.ends: dict[Site, str | None] = {}
        self.start(tape)

    def start(self, tape: Tape | None) -> None:
        self.tape = tape  # of the step under way
        self.skip: str | None = None  # why that tape was given up
        self.is_due = False  # the next step is to be recorded
        self._batches = 0

    @property
    def is_busy(self) -> bool:
        """Whether the end of this step has anything to do."""
        return self.is_due or self.tape is not None or self.skip is not None

    def give_up(self, reason: str) -> None:
        if self.tape is not None:
            self.tape, self.skip = None, reason

    def note_batch(self) -> None:
        if self.tape is not None and self.tape.calls:
            self._batches += 1
            if self._batches > _MOST_BATCHES:
                self.give_up(f"it takes more than {_MOST_BATCHES} batches")
