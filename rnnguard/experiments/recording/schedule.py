"""Which steps are recorded, and how far each kind of step has got with its checks."""

import weakref
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from torch import Tensor

from rnnguard.algebra.site import Site
from rnnguard.experiments.recording.tape import Tape
from rnnguard.experiments.runners.replay import Step

MOST_KINDS = 16  # of which each is tried. Of further ones, ever fewer are
_STEPS_IN_A_ROW, _IF_LIKELY = 3, 8  # that are recorded for a check that is due. Later it waits for a traced step
_MOST_BATCHES = 8  # in one step; more, with no `backward()`, are an evaluation
_SERIALS = count(1)  # a watch may outlive several schedules


class Ended(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def is_due(self) -> bool: ...


@dataclass
class Progress:
    """Of one model on one set of lines."""

    looks: int = 0
    done: set[str] = field(default_factory=set)
    is_finished: bool = False
    _has_failed: bool = False

    def note(self, conclusions: Iterable[Ended], awaits_padding: bool) -> None:
        ended = list(conclusions)
        self.looks += 1
        self.done.update(each.name for each in ended if not each.is_due)
        self._has_failed = any(each.is_due for each in ended)
        self.is_finished = not self._has_failed and not (awaits_padding and "padding" not in self.done)

    @property
    def is_early(self) -> bool:
        return self.looks < _STEPS_IN_A_ROW

    def wants_next_step(self, is_padding_likely: bool, is_loop: bool) -> bool:
        """A loop over steps is slow to record, and not worth it on the off chance of padding."""
        most = _IF_LIKELY if is_padding_likely or self._has_failed else 0 if is_loop else _STEPS_IN_A_ROW
        return not self.is_finished and self.looks < most


class Schedule:
    def __init__(self, tape: Tape | None) -> None:
        self.fills: set[float] = set()  # that `pad_sequence` has used
        self.ends: set[Site] = set()  # each `backward()` that a tape has reached, or was given up before
        self.heads: set[Site] = set()  # that were examined before any training
        self.has_trained = False
        self.has_new_weights = False  # since the last step that was recorded, or given up
        self.has_evaluated_batch = False  # so that a further pass may be given what the last one chose
        self.has_used_result = False  # as generation does
        self.whole_passes: dict[Hashable, Step] = {}  # by model, to check its generation against
        self.generations: Counter[Hashable] = Counter()  # how often each one's was checked
        self.checked_code: dict[int, list[set[Hashable]]] = {}  # by model, the lines and functions of each
        self.broken_generations: set[Site] = set()
        self.dead_steps: dict[int, int] = {}  # for `DeadWeights`, by the number of each matrix
        self._progress: dict[Hashable, Progress] = {}
        self._kinds: Counter[bool] = Counter()
        self._numbers: dict[int, tuple[weakref.ref[Tensor], int]] = {}
        self._awaits_batch = False
        self.start(tape)

    def start(self, tape: Tape | None, takes_evaluation: bool = True, is_due: bool = False) -> None:
        self.tape = tape  # of the step under way
        self.skip: str | None = None  # why that tape was given up
        self.is_due = is_due  # the next training step is to be recorded
        self._batches = 0
        if tape is not None:
            tape.takes_evaluation = takes_evaluation

    @property
    def is_busy(self) -> bool:
        """Whether the end of this step has anything to do."""
        return self.is_due or self.tape is not None or self.skip is not None

    @property
    def has_more_to_try(self) -> bool:
        """Whether a step on the usual lines is worth recording."""
        return self.has_new_weights or any(not each.is_finished for each in self._progress.values())

    def note_end(self, site: Site) -> None:
        self.ends.add(site)
        self.has_new_weights = False

    def ask_again(self, is_training: bool) -> None:
        """An evaluation waits for a new batch: what generation feeds itself is padded where a row has ended."""
        self.is_due |= is_training
        self._awaits_batch = not is_training

    def progress_of(self, lines: Hashable, model: Hashable, is_training: bool) -> Progress | None:
        if (lines, model) not in self._progress:
            self._kinds[is_training] += 1
            if self._kinds[is_training] > MOST_KINDS and self._kinds[is_training].bit_count() > 1:
                return None
            self._progress[lines, model] = Progress()
        return self._progress[lines, model]

    def number_of(self, weight: Tensor | None) -> int:
        """Unlike its id, it is not given to another after the weight has gone."""
        if weight is None:
            return 0
        known = self._numbers.get(id(weight))
        if known is None or known[0]() is not weight:
            self._numbers = {key: each for key, each in self._numbers.items() if each[0]() is not None}
            known = self._numbers[id(weight)] = weakref.ref(weight), next(_SERIALS)
        return known[1]

    def forget_weights(self) -> None:
        self._numbers.clear()

    def give_up(self, reason: str) -> None:
        if self.tape is not None:
            self.tape, self.skip = None, reason

    def note_batch(self) -> bool:
        """True if the tape holds an evaluation that has ended."""
        tape, self.has_evaluated_batch = self.tape, False
        if tape is None:
            return False
        tape.takes_evaluation |= self._awaits_batch
        self._awaits_batch = False
        self._batches += bool(tape.calls)
        if tape.is_for_generation or (tape.use and (self._batches > _MOST_BATCHES or not tape.has_gradients)):
            return True
        if self._batches > _MOST_BATCHES:
            self.give_up(f"it takes more than {_MOST_BATCHES} batches")
        return False
