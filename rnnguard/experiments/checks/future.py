"""The future stays hidden: a prediction must not depend on the step of the input that is its own target."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from rnnguard.algebra.experiments import AnswerSeen
from rnnguard.experiments.blame import divisions, survey, trail
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.checks.excuses import excuses
from rnnguard.experiments.feeds import Feed, Orientation
from rnnguard.experiments.movement import noticeable
from rnnguard.experiments.places import culprit
from rnnguard.experiments.predictions import Score
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Change, Step

_LEAST_CHANGES = 12  # from one step to the next, among the targets that match: fewer could match by chance
_INTACT = 0.75  # of those, where some inputs were replaced
_MOST_COLUMNS = 64
_MOST_SCORES = 2  # whose targets are looked for in the input


@dataclass(frozen=True)
class Match:
    """The targets are the steps of a feed."""

    feed: Feed
    orientation: Orientation
    score: Score
    numbers: Tensor  # (batch, time): of the prediction whose target is this step, or -1
    shift: int

    def change(self, steps: slice, rows: slice = slice(None)) -> Change:
        where = torch.zeros_like(self.numbers, dtype=torch.bool)
        where[rows, steps] = True
        return self.feed.change(self.orientation, where)

    def by_step(self, of_predictions: Tensor, replayer: Replayer) -> Tensor:
        return of_predictions[replayer.span(self.score)][self.numbers.clamp(min=0)] * (self.numbers >= 0)


def _matches_of(feeds: list[Feed], score: Score) -> list[Match]:
    """Only for the last feed that holds the targets: an autoencoder's encoder rightly reads them first."""
    for feed in reversed(feeds):
        for shift in (1, 0):
            if found := [
                each for orientation in feed.orientations for each in _matches(feed, orientation, score, shift)
            ]:
                return found
    return []


def _matches(feed: Feed, orientation: Orientation, score: Score, shift: int) -> Iterator[Match]:
    target, rows = score.target, feed.rows(orientation)[..., :_MOST_COLUMNS]
    if target is None or feed.has_ids == target.is_floating_point() or (not shift and not feed.has_ids):
        return
    batch, steps = rows.shape[:2]
    for numbers in _grids(target, batch, steps):
        length = min(numbers.shape[1], steps - shift)
        numbers, given = numbers[:, :length], rows[:, shift : shift + length].cpu()
        wanted = target.flatten()[numbers]
        counts = torch.ones_like(wanted, dtype=torch.bool) if score.ignored is None else wanted != score.ignored
        changes = (wanted[:, 1:] != wanted[:, :-1]) & counts[:, 1:] & counts[:, :-1]
        agrees = given == wanted.unsqueeze(-1)
        # Word dropout replaces some inputs. Unshifted, that would be a task of correcting them.
        is_corrupted = shift and feed.has_ids and _mostly(agrees[:, 1:][changes], wanted[counts])
        if changes.sum() >= _LEAST_CHANGES and (agrees[counts].all(0).any() or is_corrupted):
            placed = torch.full((batch, steps), -1)
            placed[:, shift : shift + length] = numbers
            # A step in left padding may attend to nothing, and a softmax then gives it everything.
            is_leading = (rows == rows[:, :1]).all(-1).cpu().cummin(1).values
            placed[:, 1:][is_leading[:, :-1]] = -1
            yield Match(feed, orientation, score, placed, shift)
            return


def _mostly(agrees: Tensor, targets: Tensor) -> bool:
    """With only two or three symbols, that many could agree by chance."""
    return len(targets.unique()) > 3 and int(agrees.sum()) >= max(len(agrees) * _INTACT, _LEAST_CHANGES)


def _grids(target: Tensor, batch: int, steps: int) -> Iterator[Tensor]:
    """The ways to lay the numbers of the targets out as (batch, time). Of several columns, the first is taken."""
    numbers = torch.arange(target.numel()).view(target.shape)
    for each in (numbers, numbers[..., 0]) if target.dim() > 1 else (numbers,):
        if each.numel() in (batch * steps, batch * (steps - 1)) and each.numel() > batch:
            yield from (each.reshape(batch, -1), each.reshape(-1, batch).T)


def check_future(replayer: Replayer, feeds: list[Feed]) -> Conclusion | None:
    """Windows that slide by one step match along both axes. Then the model is right if either reading says so."""
    found = None
    for score in [each for each in replayer.scores if each.target is not None][:_MOST_SCORES]:
        step = Step(replayer.step.calls, [score.prediction])
        calls = set(step.calls) if not _restores_its_input(step, score) else set()
        ends = [_check(replayer, match) for match in _matches_of([each for each in feeds if each.call in calls], score)]
        best = next((each for each in ends if each is None or each.result != "broken"), ends[0] if ends else None)
        if best and best.result == "broken":
            return best
        found = found or best
    return found


def _restores_its_input(step: Step, score: Score) -> bool:
    """A series' predictions have lost their first step too, so the targets are not shifted against them."""
    cuts = (call.args[1] for call in step.calls if call.name == "getitem" and call not in step.before_weights)
    parts = (part for cut in cuts for part in (cut if type(cut) is tuple else (cut,)))
    is_series = score.target is not None and score.target.is_floating_point()
    return is_series and any(type(part) is slice and (part.start, part.stop) == (1, None) for part in parts)


def _check(replayer: Replayer, match: Match) -> Conclusion | None:
    scored = match.by_step(replayer.scored, replayer).bool()
    candidates = [at for at in scored.any(0).nonzero().flatten().tolist() if at]
    if not candidates:  # the answers that count are not in the input
        return Conclusion("future", "held") if match.shift else None
    # Early, where most rows still have content, and where one step is a large share of those before it.
    start, loss = candidates[len(candidates) // 4], match.score.call
    moved = replayer.confirmed(lambda each: _moved_early(each, match, start, {}))
    if not replayer.has_reacted:
        return Conclusion.unreacting("future")
    if not match.shift:  # a model that sees later steps too may be an autoencoder, or fill in gaps
        if not moved[:, start].any() or moved[:, :start].any() or not scored[:, :start].any():
            return None
        counts = int(moved[:, start].sum()), int(scored[:, start].sum())
        return Conclusion.of("future", AnswerSeen(loss.site, culprit(loss), *counts, loss.site, start, False))
    if not moved[:, start].any():
        return Conclusion("future", "held")
    # A model may see all later steps but the answer itself, as one does that predicts from both sides.
    by_answer = (
        match.by_step(replayer.movement(match.change(slice(start, start + 1))), replayer)[:, start] * moved[:, start]
    )
    if not by_answer.any():
        return Conclusion("future", "held")
    call, excuse = _first_leak(replayer, match, start, int(by_answer.argmax())), _excuse(replayer, match, start)
    counts = int(moved.sum()), int(scored[:, : start + 1].sum())
    outcome = AnswerSeen(call.site, culprit(call), *counts, loss.site, start, True, excuse)
    return Conclusion("future", "broken", f"it may be meant: the way is {excuse}" if excuse else "", outcome)


def _moved_early(replayer: Replayer, match: Match, start: int, held_still: Change) -> Tensor:
    """As (batch, time): the predictions of the steps up to `start` that move with the steps from `start` on."""
    change = match.change(slice(start, None))
    meant = match.by_step(movement := replayer.movement(change), replayer)[:, start + match.shift :]
    if held_still:  # with a norm held still, what is meant to move can grow without bound
        movement = replayer.movement({**change, **held_still})
    return match.by_step(noticeable(movement, meant), replayer).bool()[:, : start + 1]


def _excuse(replayer: Replayer, match: Match, start: int) -> str | None:
    def leaks_without(slots: list[Slot], replayer: Replayer) -> Tensor:
        still = {slot: partial(_same, values) for slot, values in replayer.values_at(slots).items()}
        return _moved_early(replayer, match, start, still)[:, start]

    found = ((reason, replayer.confirmed(partial(leaks_without, slots))) for reason, slots in excuses(replayer.step))
    return next((reason for reason, moved in found if not moved.any()), None)


def _same(values: Tensor, _: Tensor) -> Tensor:
    return values.clone()


def _first_leak(replayer: Replayer, match: Match, start: int, row: int) -> RecordedCall:
    """Where a step first loses a place that no later step reaches. For the first step any leak does that."""
    # The first step is never matched, since it cannot be told from left padding.
    first = int((match.numbers[row] >= 0).nonzero()[0]) - match.shift
    for step in dict.fromkeys((first if first > 1 else 0, 0, start - match.shift)):
        changes = [match.change(part, slice(row, row + 1)) for part in (slice(step, step + 1), slice(step + 1, None))]
        is_mixed = survey(replayer.step, changes, lambda _, moved: _is_mixed(*moved))
        # The last calls only cut and fold the predictions, which are known to be reached.
        ends = [match.score.prediction]
        while (
            not is_mixed.get(ends[-1]) and len(makers := replayer.step.makers_of(replayer.step.makers[ends[-1]])) == 1
        ):
            ends += [
                each for each in replayer.step.makers[ends[-1]].inputs if replayer.step.makers.get(each) is makers[0]
            ]
        way = trail(replayer.step, ends, lambda slot, seen=is_mixed: seen.get(slot, False) is not False)  # type: ignore[misc]
        if way := way and way.only(lambda slot, seen=is_mixed: bool(seen[slot])):  # type: ignore[misc]
            return way.culprit
    return replayer.step.makers[match.score.prediction]


def _is_mixed(own: Tensor, later: Tensor) -> bool | None:
    """None if it holds only later steps, and may be on their way."""
    if not own.any():
        return None if later.any() else False
    return bool(later.any()) and not any(divisions(own, later))
