"""Padding is inert: changing the padded steps must move no prediction that is scored."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action, PaddingFault, PaddingReached
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.runtime.experiments.blame import SCORES_TO_SOFTMAX, Trail, keeps_steps_apart, survey, trail
from rnnguard.runtime.experiments.feeds import Feed
from rnnguard.runtime.experiments.padded import Padding, evidence_for, is_beyond_chance, paddings_of
from rnnguard.runtime.experiments.places import culprit, is_bidirectional
from rnnguard.runtime.experiments.replay import Change, Step
from rnnguard.runtime.experiments.scores import Bench, noticeable
from rnnguard.runtime.experiments.tape import Call, Slot

MOST_FEEDS = 4  # of one step

_RECURRING = (Action.RECURRENCE, Action.CELL)
_MASK_TO_SOFTMAX = 3  # calls, such as a scaling or a reshape

Fault = tuple[PaddingFault, Call]


@dataclass(frozen=True)
class _Seen:
    """What the content and the padding of one row do to a value."""

    by_content: bool
    by_padding: bool
    is_mixed: bool
    is_zero: bool  # wherever the padding reaches

    @property
    def is_astray(self) -> bool:
        """After a long run of padding, a recurrence has forgotten the content."""
        return self.is_mixed or (self.by_padding and not self.by_content)


_UNMOVED = _Seen(by_content=False, by_padding=False, is_mixed=False, is_zero=True)


def padding_trials(bench: Bench, feeds: list[Feed], fills: Collection[float]) -> Iterator["PaddingTrial"]:
    found = ((feed, _find_padding(feed, bench, fills)) for feed in feeds[:MOST_FEEDS])
    return (PaddingTrial(bench, feed, *padding) for feed, padding in found if padding)


def _find_padding(feed: Feed, bench: Bench, fills: Collection[float]) -> tuple[Padding, str | None] | None:
    """A feed's padding, and the evidence for it if there is more than the values."""
    found = [(each, evidence_for(each, feed, bench, fills)) for each in paddings_of(feed)]
    found = [(each, evidence) for each, evidence in found if evidence or is_beyond_chance(each, feed)]
    if len({each.reading for each, _ in found}) > 1:  # rows that are sorted by length look padded both ways
        found = [(each, evidence) for each, evidence in found if _rows_stay_apart(each, feed, bench)]
        found = found if len(found) == 1 else []
    return found[0] if found else None


def _rows_stay_apart(padding: Padding, feed: Feed, bench: Bench) -> bool:
    is_odd = (torch.arange(len(padding.mask)) % 2 == 1).unsqueeze(1)
    odd, even = (bench.movement(feed.change(padding.reading, ~padding.mask & rows)) for rows in (is_odd, ~is_odd))
    return bool(odd.any() and even.any()) and not (noticeable(odd, even) & noticeable(even, odd)).any()


class PaddingTrial:
    def __init__(self, bench: Bench, feed: Feed, padding: Padding, evidence: str | None) -> None:
        self._bench, self._feed, self._padding, self._evidence = bench, feed, padding, evidence
        self._step, self._hidden = bench.step, padding.beyond_first
        self._is_short = self._hidden.any(1, keepdim=True)
        self.is_inert = True  # but for the predictions at the padded steps themselves

    def outcome(self) -> PaddingReached | None:
        by_content = self._bench.movement(self._change(~self._hidden & self._is_short))
        moved = noticeable(self._bench.movement(self._change(self._hidden)), by_content)
        fault = self._blind_attention() if by_content.any() else self._lost_content()
        if fault is None and moved.any():
            fault = self._leak(moved)
        if fault is None:
            return None
        (kind, call), self.is_inert = fault, False
        return PaddingReached(
            call.site,
            culprit(call),
            int(moved.sum()),
            int(self._bench.scored.sum()),
            kind,
            int(self._is_short.sum()),
            len(self._hidden),
            self._padding.is_left,
            self._evidence,
        )

    def _change(self, where: Tensor) -> Change:
        return self._feed.change(self._padding.reading, where)

    @cached_property
    def _seen(self) -> dict[Slot, _Seen]:
        """For the shortest row alone, since then its place in a tensor need not be known."""
        row = self._hidden.sum(1).argmax()
        is_row = (torch.arange(len(self._hidden)) == row).unsqueeze(1)
        count, steps = int((~self._hidden[row]).sum()), self._hidden.shape[1]

        def look(values: Tensor, moved: list[Tensor]) -> _Seen:
            content, padding = moved
            # The first padded step may count as either.
            is_mixed = not keeps_steps_apart(content, padding, (count - 1, count), steps)
            return _Seen(bool(content.any()), bool(padding.any()), is_mixed, not (padding & (values != 0)).any())

        return survey(self._step, [self._change(~self._hidden & is_row), self._change(self._hidden & is_row)], look)

    def _of(self, slot: Slot) -> _Seen:
        return self._seen.get(slot, _UNMOVED)

    def _blind_attention(self) -> Fault | None:
        """With all its keys hidden, this kernel gives zeros. Nothing leaks then, and a residual hides the loss."""
        calls = (call for call in self._step.calls if call.name == FUNCTION)
        if (call := next(filter(self._is_masked, calls), None)) is None:
            return None
        content = self._change(~self._padding.mask & self._is_short)
        reacts = survey(Step(self._step.calls, call.outputs), [content], lambda _, moved: bool(moved[0].any()))
        is_blind = all(map(reacts.get, call.inputs[:3])) and not any(map(reacts.get, call.outputs))
        return (PaddingFault.MASK_HIDES_CONTENT, call) if is_blind else None

    def _lost_content(self) -> Fault | None:
        """No padded row's prediction depends on what the row holds."""
        is_unpacked = False
        for call in self._step.calls:
            is_unpacked |= call.action is Action.UNPACK
            if call.action is Action.SOFTMAX and (masking := self._masking(call)) and self._loses_content(masking):
                return PaddingFault.MASK_HIDES_CONTENT, masking
            if call.action is Action.INDEX and is_unpacked and self._loses_content(call):
                is_full = ~self._padding.mask.any(1, keepdim=True)
                reacts = self._bench.movement(self._change(is_full.expand_as(self._hidden))).any()
                return (PaddingFault.READ_AFTER_UNPACKING, call) if reacts else None
        return None

    def _loses_content(self, call: Call) -> bool:
        had, has = (any(self._of(slot).by_content for slot in slots) for slots in (call.inputs, call.outputs))
        return had and not has

    def _leak(self, moved: Tensor) -> Fault | None:
        for call in self._step.calls:
            if call.action is Action.PACK and any(self._of(slot).by_padding for slot in call.outputs):
                if self._of(call.first).is_mixed:
                    break
                return PaddingFault.PACKED, call
        scores = self._bench.scores
        way = trail(self._step, (score.prediction for score in scores), lambda slot: self._of(slot).is_astray)
        way = way and (way.only(lambda slot: self._of(slot).is_mixed) or way)
        # A loop that scores each step by itself has no time axis to keep the padding apart along.
        is_stepwise = len({score.call.site for score in scores}) < len(scores)
        if (way is None or is_stepwise) and (scoring := self._scoring_padding(moved)):
            return PaddingFault.SCORED, scoring
        self.is_inert = way is None
        return self._fault_on(way, is_stepwise) if way else None

    def _scoring_padding(self, moved: Tensor) -> Call | None:
        """The loss, if the predictions that moved all have one target, which is then padding too."""
        hit = [(score, moved[self._bench.span(score)]) for score in self._bench.scores]
        hit = [(score, rows) for score, rows in hit if rows.any()]
        targets = [score.target.flatten()[rows] for score, rows in hit if score.target is not None]
        firsts = self._is_short.sum() if self._padding.is_left else 1  # each row's start token is predicted from there
        is_padding = len(targets) == len(hit) and moved.sum() > firsts and len(torch.cat(targets).unique()) == 1
        return hit[0][0].call if is_padding else None

    def _fault_on(self, way: Trail, is_stepwise: bool) -> Fault | None:
        call, action = way.culprit, way.culprit.action
        if masking := self._failed_mask(way):
            return PaddingFault.MASK_FAILS, masking
        is_harmless = action in (Action.SUM, Action.PRODUCT, Action.CONVOLUTION, Action.LINEAR, Action.OTHER)
        if is_harmless and all(self._of(slot).is_zero for slot in call.inputs):
            return None  # the real padding is zero here, and adds nothing
        if self._padding.is_left:  # a recurrence runs through it before the content, and is meant to
            is_taken_in = action in (Action.ATTENTION, Action.SOFTMAX, Action.POOLING, Action.PRODUCT, Action.SUM)
            return (PaddingFault.TAKEN_IN, call) if is_taken_in else None
        is_state = action is Action.CELL or (action is Action.RECURRENCE and way.position > 0)
        is_read = is_state or (action is Action.INDEX and self._picks_a_step(call))
        goes_on = is_stepwise or any(each.action in _RECURRING and each.site is not call.site for each in way.calls)
        if is_read and not goes_on and not is_bidirectional(call):
            return PaddingFault.READ, call
        return PaddingFault.TAKEN_IN, call

    def _picks_a_step(self, call: Call) -> bool:
        return call.outputs[0].shape.numel() * self._hidden.shape[1] <= call.first.shape.numel() * 2

    def _failed_mask(self, way: Trail) -> Call | None:
        """The call that is given a mask of this padding, for the very attention that lets the padding in."""
        call = way.culprit
        if call.action is Action.ATTENTION:
            is_padded_query = self._of(call.first).by_padding and not self._of(call.first).by_content
            return call if self._is_masked(call) and not is_padded_query else None
        if call.action is Action.SOFTMAX:
            return self._masking(call)
        after = next((each for each in way.calls if each.action is Action.SOFTMAX), None)
        masking = after and self._masking(after)
        is_weighing = call.action in (Action.PRODUCT, Action.SUM)
        if after and masking in way.calls:
            is_scoring = is_weighing and call in self._step.sources(after, SCORES_TO_SOFTMAX)
            return masking if is_scoring or call is masking else None
        if not is_weighing:
            return None
        # Scores that were set to a number, and not to minus infinity, do not move, and still give the padding weight.
        for before in self._step.sources(call, _MASK_TO_SOFTMAX):
            if before.action is Action.SOFTMAX and not self._of(before.outputs[0]).by_padding:
                return self._masking(before)
        return None

    def _masking(self, softmax: Call) -> Call | None:
        before = self._step.sources(softmax, _MASK_TO_SOFTMAX)
        scores = (call for call in before if call.outputs[0].shape.numel() == softmax.first.shape.numel())
        return next(filter(self._is_masked, scores), None)

    def _is_masked(self, call: Call) -> bool:
        given = (slot.constant for slot in call.inputs if slot is not self._feed.slot)
        is_lookup = call.action is Action.LOOKUP
        return not is_lookup and any(each is not None and self._padding.is_marked_by(each) for each in given)
