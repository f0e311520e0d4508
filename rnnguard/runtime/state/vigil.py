"""When the tracer is awake. Following axes is slow, so it sleeps while the program repeats itself."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.values import Value
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.sites import MAX_REMEMBERED

# The tracer sleeps when it has spent this much without meeting anything new: about six training steps.
PATIENCE = 50_000
OPERATION, PASSED_OVER, STEP_CALL, SEQUENCE_CALL, BATCH, BACKWARD = 1, 8, 10, 500, 500, 7000
REPEATED = 40  # for each operation of a step that showed nothing new: a long step is traced only twice
FAMILIAR = 128  # turns of a loop
TIRING_STEP = 5000  # each later turn of a layer without gradients, as in generation
LISTENING = 64  # torch calls in which nothing is new, before the mode may leave the stack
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
        self.listening = LISTENING  # stays above zero while the tracer is awake
        self.has_slept = False
        self.is_stirred = False  # something new has happened in the training step under way
        self.missed_start = False  # of the training step under way
        self.was_whole = True  # the last one that was traced to its end
        self.glimpsed: Counter[Caller] = Counter()  # lines that still wait for a whole step, and how often
        self._is_on = is_on
        self._has_model_run = False
        self._stretch = 0  # numbers the runs of operations on plain data
        self._operations = 0  # that were followed in the training step under way
        self._steps_without_gradients: Counter[Hashable] = Counter()
        self._met: set[Hashable] = set()
        self._wait = self._steps_to_wait = FIRST_WAIT

    def wake(self) -> None:
        if self._is_on:
            self.is_stirred = True
            self.missed_start |= self.patience <= 0 and self._has_model_run
            misses = max(self.glimpsed.values(), default=-1)
            self.patience = PATIENCE << misses + 1
            self.listen()

    def listen(self) -> None:
        self.listening = LISTENING

    def meet(self, key: Hashable) -> None:
        """Wake for what has not been met before."""
        if key not in self._met:
            if len(self._met) > MAX_REMEMBERED:
                self._met.clear()
            self._met.add(key)
            self.wake()

    def admits(self, caller: Caller, is_in_model: bool, has_gradients: bool) -> bool:
        """Whether to follow an operation. Of a loop on plain data, the first turns tell all that it has to tell."""
        self._stretch += is_in_model
        caller.turns = caller.turns + 1 if caller.stretch == self._stretch else 1
        caller.stretch = self._stretch
        if caller.turns > FAMILIAR:
            self.patience -= PASSED_OVER
            return False
        self._has_model_run |= is_in_model
        self._operations += 1
        # A long loop is followed to its loss. Without gradients none is coming, so it soon becomes tiring.
        caller.times_traced += 1
        self.patience -= OPERATION if has_gradients or caller.times_traced < FAMILIAR else FAMILIAR
        return True

    def end_loops(self) -> None:
        """The next loop on plain data is followed from its start, even if it is the same code."""
        self._stretch += 1

    def count_layer_call(self, place: Hashable, is_step: bool, has_gradients: bool) -> None:
        self._has_model_run = True
        self._operations += 1
        self.patience -= STEP_CALL if is_step else SEQUENCE_CALL
        if is_step and not has_gradients:
            self._steps_without_gradients[place] += 1
            self.patience -= TIRING_STEP if self._steps_without_gradients[place] > FAMILIAR else 0

    def stay_for_a_step(self) -> None:
        self.patience = max(self.patience, PATIENCE if self._is_on else 0)
        self.listen()

    def end_traced_step(self, loss: Value) -> None:
        """A rare branch wakes the tracer too late to see what goes into it. So wait for it, longer each time."""
        self.patience -= BACKWARD if self.is_stirred or self.glimpsed else BACKWARD + REPEATED * self._operations
        self.was_whole, self.missed_start, self._operations = not self.missed_start, False, 0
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
            self.listen()
