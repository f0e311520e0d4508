"""Loops that step a layer along a sequence. Their later turns tell nothing new, and so get the last turn's labels."""

from collections.abc import Hashable
from dataclasses import dataclass

from torch import Tensor

from rnnguard.algebra.values import Value
from rnnguard.runtime.state.table import Table

JUDGED_TURNS = 4  # that carry the state on


@dataclass
class _Turn:
    number: int
    input_shape: tuple[int, ...]
    input_marks: frozenset[Hashable]
    results: list[Value]  # the states come last


class Loops:
    """For the training step under way."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._last: dict[Hashable, _Turn] = {}

    def note_turn(self, place: Hashable, input: Tensor, states: list[Tensor], results: list[Value]) -> None:
        last = self._continued(place, states)
        marks = frozenset(self._table.value_of(input).marks)
        self._last[place] = _Turn(last.number + 1 if last else 1, input.shape, marks, results)

    def repeat_turn(self, place: Hashable, input: Tensor, states: list[Tensor], results: list[Tensor]) -> bool:
        """Label the results as last time, if enough turns were judged and this input brings nothing new."""
        last = self._continued(place, states)
        if not last or last.number < JUDGED_TURNS or input.shape != last.input_shape:
            return False
        if (value := self._table.known(input)) and not last.input_marks.issuperset(value.marks):
            return False
        for tensor, value in zip(results, last.results, strict=True):
            self._table.share(tensor, value)
        return True

    def _continued(self, place: Hashable, states: list[Tensor]) -> _Turn | None:
        """The last turn there, if these are the very states that it gave."""
        last = self._last.get(place)
        given = list(map(self._table.known, states))
        return last if last and given and given == last.results[-len(given) :] else None
