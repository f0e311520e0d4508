"""The future stays hidden: a prediction must not depend on the step of the input that is its own target."""

from collections.abc import Iterable, Iterator
from functools import partial

from torch import Tensor

from rnnguard.algebra.experiments import AnswerGiven, AnswerSeen
from rnnguard.experiments import drawing
from rnnguard.experiments.blame import divisions, survey, trail
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.checks.excuses import SUMMARY, excuses
from rnnguard.experiments.checks.targets import Match, Targets
from rnnguard.experiments.checks.windows import has_every_feature, overlap_of
from rnnguard.experiments.movement import noticeable
from rnnguard.experiments.places import culprit
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Change

_RESTORED = "an input whose end it may be meant to restore, as in a detector of anomalies"
_OVERLAPPING = "a horizon that starts several steps before the end of its window"
_REFINED = "predictions that have a loss of their own, as before the postnet of a speech model"


def check_future(replayer: Replayer, matches: dict[Targets, list[Match]]) -> Conclusion | None:
    """Windows that slide by one step match along both axes. Then the model is right if either reading says so."""
    found: list[Conclusion] = []
    overlaps = {targets: None if readings else overlap_of(targets) for targets, readings in matches.items()}
    for targets, readings in matches.items():
        ends = [_check(replayer, match) for match in readings]
        # Beside a real forecast, another loss may well ask for the end of the window.
        if (overlap := overlaps[targets]) and all(each.is_part or overlaps[each] for each in overlaps):
            ends = [_check_window(replayer, overlap)]
        best = next((each for each in ends if each is None or each.result != "broken"), ends[0] if ends else None)
        if best and best.result == "broken" and not best.reason:
            return best
        found += [best] if best else []
    return max(found, key=lambda each: each.result == "broken", default=None)


def _check_window(replayer: Replayer, match: Match) -> Conclusion | None:
    """A causal model with a prediction for each step may have its first targets in the input, and not see them."""
    start, loss = match.shift, match.score.call
    if not (scored := match.by_step(replayer.scored, replayer)[:, start]).any():
        return None
    change = match.change(slice(start, start + 1))
    if not (moved := replayer.confirmed(lambda each: match.by_step(each.movement(change), each)[:, start])).any():
        return Conclusion("future", "held") if replayer.has_reacted else Conclusion.unreacting("future")
    # Any forecast is made from a summary of its window.
    excuse = _excuse(
        replayer, match, start, [each for each in excuses(replayer.step) if not start or each[0] != SUMMARY]
    )
    excuse = excuse or (_RESTORED if start and has_every_feature(match) else None)
    shared = int((match.numbers[0] >= 0).sum())
    excuse = excuse or (_OVERLAPPING if start and 1 < shared < match.targets.values.shape[1:2].numel() else None)
    counts, steps = (int(moved.count_nonzero()), int(scored.sum())), match.numbers.shape[1]
    outcome = AnswerGiven(loss.site, culprit(loss), *counts, match.feed.call.site, start, steps, excuse)
    return Conclusion("future", "broken", f"it may be meant: the way is {excuse}" if excuse else "", outcome)


def _check(replayer: Replayer, match: Match) -> Conclusion | None:
    scored, start, loss = match.by_step(replayer.scored, replayer).bool(), match.start(replayer), match.score.call
    if start is None:  # the answers that count are not in the input
        return Conclusion("future", "held") if match.shift else None
    moved = replayer.confirmed(lambda each: _moved_early(each, match, start, {}))
    if not replayer.has_reacted:
        return Conclusion.unreacting("future")
    if not match.shift and moved.any():  # a model that sees later steps too may be an autoencoder, or fill in gaps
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
    call = _first_leak(replayer, match, start, int(by_answer.argmax()))
    excuse = _excuse(replayer, match, start, [*excuses(replayer.step), *_drafts(replayer, match)])
    counts = int(moved.sum()), int(scored[:, : start + 1].sum())
    outcome = AnswerSeen(call.site, culprit(call), *counts, loss.site, start, True, excuse)
    outcome.draw = drawing.of_future(replayer, match, start)
    return Conclusion("future", "broken", f"it may be meant: the way is {excuse}" if excuse else "", outcome)


def _drafts(replayer: Replayer, match: Match) -> Iterator[tuple[str, list[Slot]]]:
    others = (each.prediction for each in replayer.scores if each not in match.targets.scores)
    if drafts := [slot for slot in others if slot in match.targets.step.makers and slot is not match.score.prediction]:
        yield _REFINED, drafts


def _moved_early(replayer: Replayer, match: Match, start: int, held_still: Change) -> Tensor:
    """As (batch, time): the predictions of the steps up to `start` that move with the steps from `start` on."""
    meant = match.by_step(movement := match.movement(replayer, start), replayer)[:, start + match.shift :]
    if held_still:  # with a norm held still, what is meant to move can grow without bound
        movement = replayer.movement({**match.change(slice(start, None)), **held_still})
    return match.by_step(noticeable(movement, meant), replayer).bool()[:, : start + 1]


def _excuse(replayer: Replayer, match: Match, start: int, ways: Iterable[tuple[str, list[Slot]]]) -> str | None:
    def leaks_without(slots: list[Slot], replayer: Replayer) -> Tensor:
        still = {slot: partial(_same, values) for slot, values in replayer.values_at(slots).items()}
        return _moved_early(replayer, match, start, still)[:, start]

    found = ((reason, replayer.confirmed(partial(leaks_without, slots))) for reason, slots in ways)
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
