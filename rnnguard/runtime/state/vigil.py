"""When the tracer is awake. Following axes is slow, so it sleeps while the program repeats itself."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from rnnguard.algebra.marking import Change, Mark
from rnnguard.algebra.values import Value
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.sites import MAX_REMEMBERED

# The tracer sleeps when it has spent this much without meeting anything new: about six training steps.
PATIENCE = 50_000
OPERATION, STEP_CALL, SEQUENCE_CALL, BATCH, BACKWARD = 1, 10, 500, 500, 7000
FAMILIAR = 128
# Asleep, it still traces one step now and then. Each wait is half as long again as the last.
FIRST_WAIT, LONGEST_WAIT = 32, 1000


@dataclass(eq=False)
class Glimpsed(Mark):
    """Made by a new line, in a step whose start the tracer slept through."""

    caller: Caller
    lost_by = Change.DETACH


class Vigil:
    def __init__(self, is_on: bool) -> None:
        self.patience = PATIENCE if is_on else 0
        self.has_slept = False
        self.is_stirred = False  # something new has happened in the training step under way
        self.missed_start = False  # of the training step under way
        self.glimpsed: Counter[Caller] = Counter()  # lines that still wait for a whole step, and how often
        self._is_on = is_on
        self._met: set[Hashable] = set()
        self._wait = self._steps_to_wait = FIRST_WAIT

    def wake(self) -> None:
        if self._is_on:
            self.is_stirred = True
            self.missed_start |= self.patience <= 0
            misses = max(self.glimpsed.values(), default=-1)
            self.patience = PATIENCE << misses + 1

    def meet(self, key: Hashable) -> None:
        """Wake for what has not been met before."""
        if key not in self._met:
            if len(self._met) > MAX_REMEMBERED:
                self._met.clear()
            self._met.add(key)
            self.wake()

    def count_operation(self, caller: Caller, has_gradients: bool) -> None:
        """A long loop is followed to its loss. Without gradients none is coming, so it soon becomes tiring."""
        caller.times_traced += 1
        self.patience -= OPERATION if has_gradients or caller.times_traced < FAMILIAR else FAMILIAR

    def end_traced_step(self, loss: Value) -> None:
        """A rare branch wakes the tracer too late to see what goes into it. So wait for it, longer each time."""
        self.patience -= BACKWARD
        self.missed_start = False
        if marks := loss.all(Glimpsed):
            for mark in marks:
                mark.caller.is_new = True
                self.glimpsed[mark.caller] += 1
            self.patience = 1
            self.wake()

    def end_untraced_step(self) -> None:
        self._steps_to_wait -= 1
        if self._steps_to_wait <= 0:
            self._wait = self._steps_to_wait = min(self._wait * 3 // 2, LONGEST_WAIT)
            self.patience, self.missed_start = BACKWARD, False
