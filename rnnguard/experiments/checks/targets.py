"""Where a step's targets stand in its input. Only their values are compared, so any code may have made them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnguard.experiments.feeds import LEAST_TURNS, Feed, Orientation
from rnnguard.experiments.predictions import Score
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Change, Step

_LEAST_CHANGES = 12  # from one step to the next, among the targets that match: fewer could match by chance
_INTACT = 0.75  # of those, where some inputs were replaced
_MOST_SCORES = 2  # whose targets are looked for in the input
MOST_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Targets:
    """Of one score, or stacked from the scores that one line makes in a loop."""

    scores: list[Score]
    values: Tensor
    feeds: list[Feed]  # that lead to the predictions
    step: Step  # likewise
    is_part: bool  # of another's stack


@dataclass(frozen=True, eq=False)
class Match:
    """The targets are the steps of a feed."""

    feed: Feed
    orientation: Orientation
    targets: Targets
    numbers: Tensor  # (batch, time): of the prediction whose target is this step, or -1
    shift: int

    @property
    def score(self) -> Score:
        return self.targets.scores[-1]

    def change(self, steps: slice, rows: slice = slice(None)) -> Change:
        where = torch.zeros_like(self.numbers, dtype=torch.bool)
        where[rows, steps] = True
        return self.feed.change(self.orientation, where)

    def movement(self, replayer: Replayer, start: int) -> Tensor:
        """Of all the predictions, when the steps from `start` on are changed."""
        return replayer.remembered((self, start), lambda: self.change(slice(start, None)))

    def by_step(self, of_predictions: Tensor, replayer: Replayer) -> Tensor:
        own = torch.cat([of_predictions[replayer.span(score)] for score in self.targets.scores])
        return own[self.numbers.clamp(min=0)] * (self.numbers >= 0)

    def start(self, replayer: Replayer) -> int | None:
        """Early, where most rows still have content, and where one step is a large share of those before it."""
        candidates = [at for at in self.by_step(replayer.scored, replayer).any(0).nonzero().flatten().tolist() if at]
        return candidates[len(candidates) // 4] if candidates else None


def targets_of(replayer: Replayer, feeds: list[Feed]) -> list[Targets]:
    known = {score: score.target for score in replayer.scores if score.target is not None}
    lines: defaultdict[Hashable, list[Score]] = defaultdict(list)
    for score, target in known.items():
        lines[score.call.site, score.call.name, target.shape].append(score)
    loops = [scores for scores in lines.values() if len(scores) >= LEAST_TURNS]

    def of(scores: list[Score], values: Tensor, is_part: bool) -> Targets:
        step = Step(replayer.step.calls, [score.prediction for score in scores])
        calls = set(step.calls)
        return Targets(scores, values, [feed for feed in feeds if feed.call in calls], step, is_part)

    stacked = [of(scores, torch.stack([known[each] for each in scores]), False) for scores in loops[:_MOST_SCORES]]
    return stacked + [of([each], known[each], any(each in loop for loop in loops)) for each in [*known][:_MOST_SCORES]]


def matches_of(targets: Targets) -> list[Match]:
    """Only for the last feed that holds the targets: an autoencoder's encoder rightly reads them first."""
    for feed in reversed(targets.feeds) if not is_cropped(targets, at=1) else ():
        for shift in (1, 0, 2) if feed.has_ids else (1,):
            if found := [each for way in feed.orientations for each in _matches(feed, way, targets, shift)]:
                return found
        if match := _match_by_turns(feed, targets):
            return [match]
    return []


def is_cropped(targets: Targets, at: int) -> bool:
    """A series' predictions have lost their first steps too, so the targets are not shifted against them."""
    step = targets.step
    cuts = (call.args[1] for call in step.calls if call.name == "getitem" and call not in step.before_weights)
    parts = (part for cut in cuts for part in (cut if type(cut) is tuple else (cut,)))
    is_series = targets.values.is_floating_point()
    return is_series and any(type(part) is slice and (part.start, part.stop) == (at, None) for part in parts)


def _matches(feed: Feed, orientation: Orientation, targets: Targets, shift: int) -> Iterator[Match]:
    target, rows = targets.values, feed.rows(orientation)[..., :MOST_COLUMNS]
    if feed.has_ids == target.is_floating_point():
        return
    (batch, steps), ignored = rows.shape[:2], targets.scores[0].ignored
    for numbers in _grids(target, batch, range(steps - max(shift, 1), steps + 1)) if steps > shift else ():
        length = min(numbers.shape[1], steps - shift)
        numbers, given = numbers[:, :length], rows[:, shift : shift + length].cpu()
        wanted = target.flatten()[numbers]
        counts = torch.ones_like(wanted, dtype=torch.bool) if ignored is None else wanted != ignored
        changes = (wanted[:, 1:] != wanted[:, :-1]) & counts[:, 1:] & counts[:, :-1]
        agrees = given == wanted.unsqueeze(-1)
        # Word dropout replaces some inputs. Unshifted, that would be a task of correcting them.
        is_corrupted = shift == 1 and feed.has_ids and _mostly(agrees[:, 1:][changes], wanted[counts])
        if changes.sum() >= _LEAST_CHANGES and (agrees[counts].all(0).any() or is_corrupted):
            placed = torch.full((batch, steps), -1, dtype=torch.long)
            placed[:, shift : shift + length] = numbers
            # A step in left padding may attend to nothing, and a softmax then gives it everything.
            is_leading = (rows == rows[:, :1]).all(-1).cpu().cummin(1).values
            placed[:, 1:][is_leading[:, :-1]] = -1
            yield Match(feed, orientation, targets, placed, shift)
            return


def _match_by_turns(feed: Feed, targets: Targets) -> Match | None:
    """A decoder's feed lacks the turns that got a start token or its own guess. Each of the others is looked up."""
    if len(feed.slots) == 1 or not feed.has_ids or targets.values.is_floating_point():
        return None
    orientation = Orientation(1, 0)
    given = feed.rows(orientation)[..., 0].cpu()
    batch, turns = given.shape
    steps = targets.values.numel() // batch
    for numbers in _grids(targets.values, batch, range(steps, steps + 1)) if steps <= turns * MOST_COLUMNS else ():
        wanted = targets.values.flatten()[numbers]
        agrees = torch.stack([(wanted == turn.unsqueeze(1)).all(0) for turn in given.T])
        is_found, columns = agrees.sum(1) == 1, agrees.int().argmax(1)
        found = given[:, is_found]
        if (found[:, 1:] != found[:, :-1]).sum() >= _LEAST_CHANGES and (columns[is_found].diff() > 0).all():
            return Match(feed, orientation, targets, numbers[:, columns].where(is_found, -1), 0)
    return None


def _mostly(agrees: Tensor, targets: Tensor) -> bool:
    """With only two or three symbols, that many could agree by chance."""
    return len(targets.unique()) > 3 and int(agrees.sum()) >= max(len(agrees) * _INTACT, _LEAST_CHANGES)


def _grids(target: Tensor, batch: int, steps: range) -> Iterator[Tensor]:
    """The ways to lay the numbers of the targets out as (batch, time). Of several columns, the first is taken."""
    numbers = torch.arange(target.numel()).view(target.shape)
    for each in (numbers, numbers[..., 0]) if target.dim() > 1 else (numbers,):
        if each.numel() % batch == 0 and each.numel() // batch in steps and each.numel() > batch:
            yield from (each.reshape(batch, -1), each.reshape(-1, batch).T)
