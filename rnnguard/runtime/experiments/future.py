"""The future stays hidden: a prediction must not depend on the step of the input that is its own target."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action, AnswerSeen
from rnnguard.runtime.experiments.blame import Trail, keeps_steps_apart, survey, trail
from rnnguard.runtime.experiments.feeds import Feed, Reading
from rnnguard.runtime.experiments.places import culprit
from rnnguard.runtime.experiments.replay import Change
from rnnguard.runtime.experiments.scores import Bench, Score, noticeable
from rnnguard.runtime.experiments.tape import Call, Slot

_LEAST_CHANGES = 12  # from one step to the next, among the targets that match: fewer could match by chance
_MOST_COLUMNS = 64
_SUMMING_UP = (Action.INDEX, Action.POOLING, Action.SUM, Action.PRODUCT)


@dataclass(frozen=True)
class Match:
    """The targets are the steps of a feed."""

    feed: Feed
    reading: Reading
    score: Score
    numbers: Tensor  # (batch, time): of the prediction whose target is this step, or -1
    shift: int

    def change(self, steps: slice, rows: slice = slice(None)) -> Change:
        where = torch.zeros_like(self.numbers, dtype=torch.bool)
        where[rows, steps] = True
        return self.feed.change(self.reading, where)

    def by_step(self, of_predictions: Tensor, bench: Bench) -> Tensor:
        return of_predictions[bench.span(self.score)][self.numbers.clamp(min=0)] * (self.numbers >= 0)


def matches_of(feeds: list[Feed], score: Score) -> list[Match]:
    """Only for the last feed that holds the targets: an autoencoder's encoder rightly reads them first."""
    for feed in reversed(feeds):
        for shift in (1, 0):
            if found := [each for reading in feed.readings for each in _matches(feed, reading, score, shift)]:
                return found
    return []


def _matches(feed: Feed, reading: Reading, score: Score, shift: int) -> Iterator[Match]:
    target, rows = score.target, feed.rows(reading)[..., :_MOST_COLUMNS]
    if target is None or feed.has_ids != (score.class_axis is not None) or (not shift and not feed.has_ids):
        return
    batch, steps = rows.shape[:2]
    for numbers in _grids(target, batch, steps):
        length = min(numbers.shape[1], steps - shift)
        numbers, given = numbers[:, :length], rows[:, shift : shift + length].cpu()
        wanted = target.flatten()[numbers]
        counts = torch.ones_like(wanted, dtype=torch.bool) if score.ignored is None else wanted != score.ignored
        changes = (wanted[:, 1:] != wanted[:, :-1]) & counts[:, 1:] & counts[:, :-1]
        if changes.sum() >= _LEAST_CHANGES and (given == wanted.unsqueeze(-1))[counts].all(0).any():
            placed = torch.full((batch, steps), -1)
            placed[:, shift : shift + length] = numbers
            # A step in left padding may attend to nothing, and a softmax then gives it everything.
            is_leading = (rows == rows[:, :1]).all(-1).cpu().cummin(1).values
            placed[:, 1:][is_leading[:, :-1]] = -1
            yield Match(feed, reading, score, placed, shift)
            return


def _grids(target: Tensor, batch: int, steps: int) -> Iterator[Tensor]:
    """The ways to lay the numbers of the targets out as (batch, time). Of several columns, the first is taken."""
    numbers = torch.arange(target.numel()).view(target.shape)
    for each in (numbers, numbers[..., 0]) if target.dim() > 1 else (numbers,):
        if each.numel() in (batch * steps, batch * (steps - 1)) and each.numel() > batch:
            yield from (each.reshape(batch, -1), each.reshape(-1, batch).T)


def answer_seen(bench: Bench, matches: list[Match]) -> AnswerSeen | None:
    """Windows that slide by one step match along both axes. Then the model is right if either reading says so."""
    found = None
    for match in matches:
        if (seen := _answer_seen(bench, match)) is None:
            return None
        found = found or seen
    return found


def _answer_seen(bench: Bench, match: Match) -> AnswerSeen | None:
    scored = match.by_step(bench.scored, bench).bool()
    candidates = [at for at in scored.any(0).nonzero().flatten().tolist() if at]
    if not candidates:
        return None
    # Early, where most rows still have content, and where one step is a large share of those before it.
    start = candidates[len(candidates) // 4]
    movement = bench.movement(match.change(slice(start, None)))
    moved = match.by_step(noticeable(movement, match.by_step(movement, bench)[:, start + match.shift :]), bench).bool()
    counts = int(moved[:, : start + 1].sum()), int(scored[:, : start + 1].sum())
    if not moved[:, start].any():
        return None
    if not match.shift:  # a model that sees later steps too may be an autoencoder, or fill in gaps
        is_causal = not moved[:, :start].any() and scored[:, :start].any()
        call = match.score.call
        counts = int(moved[:, start].sum()), int(scored[:, start].sum())
        return AnswerSeen(call.site, culprit(call), *counts, call.site, start, is_shifted=False) if is_causal else None
    # A model may see all later steps but the answer itself, as one does that predicts from both sides.
    by_answer = match.by_step(bench.movement(match.change(slice(start, start + 1))), bench)[:, start]
    if not (by_answer * moved[:, start]).any():
        return None
    way = _trail(bench, match, start, int((by_answer * moved[:, start]).argmax()))
    if way is None or any(_sums_up(call, slot, way) for call, slot in zip(way.calls, way.slots, strict=True)):
        return None
    return AnswerSeen(way.culprit.site, culprit(way.culprit), *counts, match.score.call.site, start, is_shifted=True)


def _trail(bench: Bench, match: Match, start: int, row: int) -> Trail | None:
    rows, steps = slice(row, row + 1), match.numbers.shape[1]
    changes = [match.change(slice(start), rows), match.change(slice(start, None), rows)]
    is_mixed = survey(bench.step, changes, lambda _, moved: not keeps_steps_apart(moved[0], moved[1], [start], steps))
    # The last calls only cut and fold the predictions, which are known to be reached.
    ends = [match.score.prediction]
    while not is_mixed.get(ends[-1]) and (call := bench.step.makers.get(ends[-1])) and len(call.inputs) == 1:
        ends.append(call.first)
    return trail(bench.step, ends, lambda slot: is_mixed.get(slot, False))


def _sums_up(call: Call, slot: Slot, way: Trail) -> bool:
    """Whether the answer goes through a summary of the sequence, or a second one's memory, as in an autoencoder."""
    if call.action is Action.RECURRENCE:
        return slot is not call.results.get(0)
    if call.name == "multi_head_attention_forward":
        return call.inputs[1] is not call.first and call.inputs[1] in way.slots and call.first not in way.slots
    if call.action not in _SUMMING_UP or not _rank(slot) < 3 <= max(map(_rank, call.inputs)):
        return False
    if not any(each.has_weights for each in way.calls[way.calls.index(call) :]):
        return False  # it only picks or folds the predictions
    return not _is_rows(call)


def _is_rows(call: Call) -> bool:
    """As `out[mask]` gives: a row for each step that counts."""
    return call.action is Action.INDEX and any(
        each.constant is not None and each.constant.dtype == torch.bool for each in call.inputs
    )


def _rank(slot: Slot) -> int:
    return sum(size > 1 for size in slot.shape)
