"""Which steps are traced. Tracing is slow, so it stops once the program only repeats itself. No torch.

A training step ends at `backward()`. Without training, a call of the model is a step.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from rnnguard.report.coverage import StepCount
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.sites import MAX_REMEMBERED

FIRST_STEPS, FIRST_CALLS = 3, 32  # training steps, or else calls of the model, that are traced after something new
FIRST_GAP, LONGEST_GAP = 8, 999  # steps until the next one is traced. Each gap is half as long again as the last
MOST_TRIES = 6  # to trace the whole of a step in which something rare happens, each for twice as long
MOST_CALLS = 40_000  # torch calls that are traced in one step
MOST_TURNS = 128  # of a model whose results are read, with gradients on, before we stop waiting for `backward()`


@dataclass
class StepCounter:
    total: int = 0
    traced: int = 0

    def read(self) -> StepCount:
        return StepCount(self.total, self.traced)


class Countdown:
    """For one kind of step."""

    def __init__(self, first: int, periodic: int) -> None:
        self.to_trace = self.first = first
        self._periodic = periodic
        self._gap = self.to_skip = FIRST_GAP

    def end_step(self) -> bool:
        """True if the next one is to be traced."""
        if self.to_trace:
            self.to_trace -= 1
        elif self.to_skip > 1:
            self.to_skip -= 1
        else:
            self._gap = self.to_skip = min(self._gap * 3 // 2, LONGEST_GAP * self._periodic)
            self.to_trace = self._periodic
        return self.to_trace > 0


class Policy:
    """`on_cut` is called when tracing stops with no `backward()` to end the step."""

    def __init__(self, is_on: bool, counts: StepCounter, on_cut: Callable[[], None]) -> None:
        self.is_tracing = self._is_on = is_on
        self.has_paused = False  # ever
        self.met: set[Hashable] = set()
        # The calls of modules that need no look, which is none while it traces. For each place, the shapes of the first
        # argument (None where they do not matter), and how many steps the call ends.
        self.usual_calls: dict[Hashable, tuple[set[Hashable] | None, int]] = {}
        self.has_new_sizes = False  # at the recurrent layer that is about to run
        # These are about the training step under way.
        self.has_news = False
        self.missed_start = False  # a model has run in it untraced
        self._reads = 0  # of a tensor's numbers, since a model first ran
        self._awaits_backward = False
        self.was_whole = True  # the last training step was traced from its start
        self.counts, self._on_cut = counts, on_cut
        self._training = Countdown(FIRST_STEPS, periodic=1)
        self.calls = Countdown(FIRST_CALLS, periodic=2)  # the second shows how its input is made
        self._torch_calls, self._most_turns = 0, MOST_TURNS
        self._turns: Counter[Caller] = Counter()
        self._tries: Counter[Hashable] = Counter()

    def start(self, times: int = 1) -> None:
        """Something is new, so trace the first few steps again."""
        self._resume()
        self.has_news, self._torch_calls, self._most_turns = True, 0, max(self._most_turns, MOST_TURNS * times)
        for steps in (self._training, self.calls):
            steps.to_trace = max(steps.to_trace, steps.first * times)

    def _resume(self) -> None:
        self.is_tracing = self._is_on
        self.usual_calls.clear()

    def meet(self, key: Hashable, is_training: bool = False) -> None:
        """Start for what has not been met. In training it stays new until a step with it is traced from its start."""
        if key in self.met:
            return
        if len(self.met) + len(self._tries) > MAX_REMEMBERED:
            self.met.clear()
            self._tries.clear()
        tries = self._tries[key]
        if not (is_training and self.missed_start) or tries == MOST_TRIES:
            self.met.add(key)
            if tries:  # the wait for it is over
                self._training.to_trace = 0
            self.start()
        elif not (tries and self.is_tracing):
            self._tries[key] += 1
            self.start(times=2**tries)

    def trace_next_step(self) -> None:
        """For a check that is still due."""
        self._resume()
        self._training.to_trace = self._training.to_trace or 1
        self.calls.to_trace = max(self.calls.to_trace, FIRST_CALLS)

    def note_traced_call(self) -> None:
        self._torch_calls += 1
        if self._torch_calls > MOST_CALLS:
            self._give_up_step()

    def note_read(self) -> None:
        self._reads += self._awaits_backward

    def note_model_call(self, caller: Caller, has_gradients: bool, steps: int | None = None) -> int | None:
        """Before a module runs that no other has called. Takes and gives how many steps that ends, if it is known."""
        if has_gradients or self._awaits_backward:
            steps = 0
            if has_gradients and self._training.to_trace:
                self._note_training_call(caller)
        else:
            if steps is None:  # a step ends when its first line runs again
                steps = {0: 1, 1: 0}.get(self.counts.total - caller.last_step)
            if steps:
                self._end_call()
            caller.last_step = self.counts.total
        self.missed_start |= not self.is_tracing
        return steps

    def _note_training_call(self, caller: Caller) -> None:
        self._resume()  # calls without gradients may have stopped it
        self._awaits_backward = True
        self._turns[caller] += 1
        if self._turns[caller] > self._most_turns and self._reads > self._most_turns:
            self._give_up_step()

    def _end_call(self) -> None:
        self.counts.total += 1
        self.counts.traced += self.is_tracing
        if self.calls.end_step():
            self._resume()
            self._torch_calls = 0
        elif self.is_tracing:
            self._cut()

    def _give_up_step(self) -> None:
        self._training.to_trace = self.calls.to_trace = 0
        self._cut()

    def _cut(self) -> None:
        self.is_tracing = self._awaits_backward = False
        self._torch_calls = self._reads = 0
        self._turns.clear()
        self._on_cut()

    def end_training_step(self, had_loop: bool) -> None:
        """A loop is slow to trace, and has shown its lines many times: one such step with nothing new is enough."""
        if had_loop and not self.has_news and self._training.to_trace < FIRST_STEPS:
            self._training.to_trace = min(self._training.to_trace, 1)
        self.was_whole = self.is_tracing and not self.missed_start
        self.counts.total += 1
        self.counts.traced += self.was_whole
        self.is_tracing = False
        if self._training.end_step():
            self.trace_next_step()
        else:
            self.calls.to_trace = 0
        self.missed_start = self._awaits_backward = False
        self._torch_calls = self._reads = 0
        self._turns.clear()
