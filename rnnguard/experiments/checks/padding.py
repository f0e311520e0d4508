"""Padding is inert: changing the padded steps must move no prediction that is scored."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action, PaddingFault, PaddingReached
from rnnguard.algebra.patterns.attention import WEIGHING, WrittenAttention
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.experiments import drawing
from rnnguard.experiments.blame import Division, Trail, divisions, survey, trail
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.checks.padded import PaddedSteps, evidence_for, is_beyond_chance, paddings_of, unpacked
from rnnguard.experiments.checks.positions import counting_the_padding
from rnnguard.experiments.feeds import LEAST_TURNS, Feed
from rnnguard.experiments.movement import noticeable
from rnnguard.experiments.places import culprit, is_bidirectional
from rnnguard.experiments.recording.slots import RecordedCall, Slot
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Change, Step

MOST_FEEDS = 4  # of one step

_RECURRING = (Action.RECURRENCE, Action.CELL)
_ATTENDING = (Action.ATTENTION, Action.SOFTMAX, Action.PRODUCT)

_ADVISED = (PaddingFault.TAKEN_IN, PaddingFault.SCORED)

Fault = tuple[PaddingFault, RecordedCall]


@dataclass(frozen=True)
class _Seen:
    """What the content and the padding of one row do to a value."""

    by_content: bool
    by_padding: bool
    is_mixed: bool
    is_zero: bool  # wherever the padding reaches
    division: Division | None = None

    @property
    def is_astray(self) -> bool:
        """After a long run of padding, a recurrence has forgotten the content."""
        return self.is_mixed or (self.by_padding and not self.by_content)


_UNMOVED = _Seen(by_content=False, by_padding=False, is_mixed=False, is_zero=True)


def check_padding(replayer: Replayer, feeds: list[Feed], fills: Collection[float], has_loss: bool) -> Conclusion | None:
    """Without a loss, no gradient says which predictions count."""
    trials = list(padding_trials(replayer, feeds, fills))
    outcomes = [(outcome, trial) for trial in trials if (outcome := trial.outcome())]
    if not outcomes:
        later = list(_unpacking_trials(replayer))
        outcomes = [(outcome, trial) for trial in later if (outcome := trial.leak())]
        outcomes += [(outcome, trial) for trial in trials if (outcome := trial.positions(fills))]
        trials = trials or later
    if sure := [outcome for outcome, trial in outcomes if has_loss or not trial.may_be_dropped]:
        return Conclusion.of("padding", max(sure, key=lambda each: each.fault not in _ADVISED))
    if outcomes:
        return Conclusion(
            "padding", "broken", f"it may be meant: the program may drop what it reaches at {outcomes[0][0].site}"
        )
    if has_loss and any(trial.is_scored for trial in trials):
        loss = replayer.scores[0].call.site
        return Conclusion("padding", "broken", f"it may be meant: the loss counts the padded steps at {loss}")
    if not (trials := [trial for trial in trials if trial.has_padded_rows]):
        return None
    return (
        Conclusion("padding", "held") if all(each.has_reacted for each in trials) else Conclusion.unreacting("padding")
    )


def padding_trials(replayer: Replayer, feeds: list[Feed], fills: Collection[float]) -> Iterator["PaddingTrial"]:
    found = ((feed, _find_padding(feed, replayer, fills)) for feed in feeds[:MOST_FEEDS])
    return (PaddingTrial(replayer, feed, *padding) for feed, padding in found if padding)


def _unpacking_trials(replayer: Replayer) -> Iterator["PaddingTrial"]:
    """For the last call on each line: what an earlier layer of a stack unpacks is packed again."""
    calls = {call.site: call for call in replayer.step.calls if call.action is Action.UNPACK}
    for feed, padding in filter(None, map(unpacked, [*calls.values()][-MOST_FEEDS // 2 :])):
        yield PaddingTrial(replayer, feed, padding, f"unpacking at {feed.call.site} fills them up", padding.mask)


def _find_padding(feed: Feed, replayer: Replayer, fills: Collection[float]) -> tuple[PaddedSteps, str | None] | None:
    """A feed's padding, and the evidence for it if there is more than the values."""
    found = [(each, evidence_for(each, feed, replayer, fills)) for each in paddings_of(feed)]
    found = [(each, evidence) for each, evidence in found if evidence or is_beyond_chance(each, feed)]
    if len({each.orientation for each, _ in found}) > 1:  # rows that are sorted by length look padded both ways
        found = [(each, evidence) for each, evidence in found if _rows_stay_apart(each, feed, replayer)]
        found = found if len(found) == 1 else []
    return found[0] if found else None


def _rows_stay_apart(padding: PaddedSteps, feed: Feed, replayer: Replayer) -> bool:
    is_odd = (torch.arange(len(padding.mask)) % 2 == 1).unsqueeze(1)
    odd, even = (
        replayer.movement(feed.change(padding.orientation, ~padding.mask & rows)) for rows in (is_odd, ~is_odd)
    )
    return bool(odd.any() and even.any()) and not (noticeable(odd, even) & noticeable(even, odd)).any()


def _takes_the_last(index: object) -> bool:
    if type(index) in (tuple, list):
        return any(map(_takes_the_last, index))  # type: ignore[call-overload]
    return (index.start if type(index) is slice else index) == -1 if type(index) in (int, slice) else False


class PaddingTrial:
    """`hidden` are the steps that are changed."""

    def __init__(
        self, replayer: Replayer, feed: Feed, padding: PaddedSteps, evidence: str | None, hidden: Tensor | None = None
    ) -> None:
        self._bench, self.feed, self.padding, self._evidence = replayer, feed, padding, evidence
        self._step, self._hidden = replayer.step, padding.beyond_first if hidden is None else hidden
        self._is_short = self._hidden.any(1, keepdim=True)
        self._attention = WrittenAttention(self._step.makers_of)
        self._by_content: dict[Replayer, Tensor] = {}
        self.has_reacted = False
        self.has_padded_rows = True  # among the predictions
        self.may_be_dropped = False  # what the fault spoils, by the program, out of our sight
        self.is_inert = True  # but for the predictions at the padded steps themselves
        self._has_moved = False

    @property
    def is_scored(self) -> bool:
        """The padding reaches only its own predictions, and they count."""
        return self.is_inert and self._has_moved

    def outcome(self) -> PaddingReached | None:
        moved = self._moved()
        self.has_reacted = bool(self._by_content[self._bench].any())
        fault = self._blind_attention() if self.has_reacted else self._lost_content()
        if fault is None and moved.any():
            fault = self._leak(moved)
        if fault is None and self.has_reacted:
            return self._next_to_the_content() or self._once_zeroed()
        return fault and self.reached(fault, moved)

    def leak(self) -> PaddingReached | None:
        """Only what gets from the padding to a prediction. A correct model needs one replay."""
        self.has_reacted = True
        if not self._movement(self._bench).any() or not (moved := self._moved()).any():
            return None
        fault = self._leak(moved)
        return fault and self.reached(fault, moved)

    def positions(self, fills: Collection[float]) -> PaddingReached | None:
        found = self._evidence and counting_the_padding(self._bench, self.feed, self.padding, fills)
        return self.reached((PaddingFault.POSITIONS, found[0]), found[1]) if found else None

    def _movement(self, replayer: Replayer) -> Tensor:
        return replayer.remembered(self, lambda: self._change(self._hidden))

    def _moved(self) -> Tensor:
        def measure(replayer: Replayer) -> Tensor:
            if replayer not in self._by_content:
                self._by_content[replayer] = replayer.movement(self._change(~self._hidden & self._is_short))
            moved = noticeable(self._movement(replayer), self._by_content[replayer])
            is_for_each_step = len(moved) == self._hidden.numel() and all(
                each.target is None for each in replayer.scores
            )
            self._has_moved = bool(moved.any())
            return moved & ~(is_for_each_step & (moved.sum() == self._hidden.sum()))  # only their own predictions

        return self._bench.confirmed(measure)

    def reached(self, fault: Fault, moved: Tensor) -> PaddingReached:
        (kind, call), lacking, self.is_inert = fault, self.feed.call.lacks_mask, False
        is_inside = lacking is not None and call.site is self.feed.call.site and kind is PaddingFault.TAKEN_IN
        if is_inside and call.action in _ATTENDING and self._evidence:
            kind = PaddingFault.MASK_MISSING
        is_late = call not in self._step.before_weights and call.action not in (*_RECURRING, Action.ATTENTION)
        is_numbered = call.action is Action.INDEX and not _takes_the_last(call.args[1:])  # as by a loop over the steps
        self.may_be_dropped = is_late and (kind in _ADVISED or is_numbered)
        counts = int(moved.sum()), int(self._bench.scored.sum())
        rows = int(self._is_short.sum()), len(self._hidden)
        model = lacking.model if lacking and is_inside else None
        draw = drawing.of_padding(self._bench, self._change, self._hidden)
        return PaddingReached(
            call.site, culprit(call), *counts, kind, *rows, self.padding.is_left, self._evidence, model, draw=draw
        )

    def _next_to_the_content(self) -> PaddingReached | None:
        """The first padded step may be an end token, and rightly read. A convolution that reaches it is not told."""
        if any(call.action is Action.CONVOLUTION for call in self._step.calls):
            return self._taken_in(self.feed, self.padding.mask, lambda call, _: call.action is Action.CONVOLUTION)
        return None

    def _once_zeroed(self) -> PaddingReached | None:
        """A mask that zeroes the padding hides our change. But biases and attention fill those steps again."""
        zeroing = next(filter(self._zeroes_padding, self._step.calls), None)
        takers = (call for call in self._step.calls if zeroing and zeroing.outputs[0] in call.inputs)
        if zeroing is None or all(call.action in (*WEIGHING, Action.POOLING) for call in takers):
            return None
        return self._taken_in(
            replace(self.feed, slots=zeroing.outputs[:1]), self._hidden, lambda _, is_zero: not is_zero
        )

    def _zeroes_padding(self, call: RecordedCall) -> bool:
        is_zeroing = call.name == "mul" or (call.name == "masked_fill" and call.args[2:] == (0,))
        return (
            is_zeroing and [call.outputs[0].shape] == [each.shape for each in self.feed.slots] and self._is_masked(call)
        )

    def _taken_in(
        self, feed: Feed, hidden: Tensor, counts: Callable[[RecordedCall, bool], bool]
    ) -> PaddingReached | None:
        """By a bolder change. `counts` is given the call at fault, and whether the real padding is zero there."""
        trial = PaddingTrial(self._bench, feed, self.padding, self._evidence, hidden)
        trial._by_content = self._by_content
        fault = trial._leak(moved) if (moved := trial._moved()).any() else None
        if fault is None or fault[0] is not PaddingFault.TAKEN_IN or not counts(fault[1], trial._is_zero_at(fault[1])):
            return None
        self.is_inert = False
        return trial.reached(fault, moved)

    def _is_zero_at(self, call: RecordedCall) -> bool:
        return all(self._of(slot).is_zero for slot in call.inputs)

    def _change(self, where: Tensor) -> Change:
        return self.feed.change(self.padding.orientation, where)

    @cached_property
    def _seen(self) -> dict[Slot, _Seen]:
        """For the shortest row alone, since then its place in a tensor need not be known."""
        row = self._hidden.sum(1).argmax()
        is_row = (torch.arange(len(self._hidden)) == row).unsqueeze(1)
        hidden, distance = self._hidden & is_row, self._hidden.cumsum(1)
        farthest = hidden & (distance == (1 if self.padding.is_left else int(hidden.sum())))
        real, changed = int((~self.padding.mask[row]).sum()), int(hidden.sum())

        def is_of_steps(each: Division) -> bool:
            """Steps may be cut, added or merged. But padding that has taken places of the content has spread."""
            is_whole = each.own + each.reached == hidden.shape[1]
            return (each.can_move or is_whole) and (each.own >= real or each.reached <= changed)

        def look(values: Tensor, moved: list[Tensor]) -> _Seen:
            content, padding = moved[:2]
            by_content, by_padding = bool(content.any()), bool(padding.any())
            division = next(filter(is_of_steps, divisions(*moved)), None) if by_content and by_padding else None
            is_mixed = by_content and by_padding and division is None
            return _Seen(by_content, by_padding, is_mixed, not (padding & (values != 0)).any(), division)

        parts = [~self._hidden & is_row, hidden, *[farthest] * (changed > 1)]
        return survey(self._step, list(map(self._change, parts)), look)

    def _of(self, slot: Slot) -> _Seen:
        return self._seen.get(slot, _UNMOVED)

    def _blind_attention(self) -> Fault | None:
        """With all its keys hidden, this kernel gives zeros. Nothing leaks then, and a residual hides the loss."""
        calls = (call for call in self._step.calls if call.name == FUNCTION)
        if (call := next(filter(self._is_masked, calls), None)) is None:
            return None
        content = self._change(~self.padding.mask & self._is_short)
        reacts = survey(Step(self._step.calls, call.outputs), [content], lambda _, moved: bool(moved[0].any()))
        is_blind = all(map(reacts.get, call.inputs[:3])) and not any(map(reacts.get, call.outputs))
        return (PaddingFault.MASK_HIDES_CONTENT, call) if is_blind else None

    def _lost_content(self) -> Fault | None:
        """No padded row's prediction depends on what the row holds."""
        is_full = ~self.padding.mask.any(1, keepdim=True)
        by_full_rows = self._bench.movement(self._change(is_full.expand_as(self._hidden))) > 0
        if torch.equal(by_full_rows, self._bench.scored):
            self.has_padded_rows = False
            return None
        is_unpacked = False
        for call in self._step.calls:
            is_unpacked |= call.action is Action.UNPACK
            if call.action is Action.SOFTMAX and (masking := self._masking(call)) and self._loses_content(masking):
                return PaddingFault.MASK_HIDES_CONTENT, masking
            if call.action is Action.INDEX and is_unpacked and self._loses_content(call):
                return (PaddingFault.READ_AFTER_UNPACKING, call) if by_full_rows.any() else None
        return None

    def _loses_content(self, call: RecordedCall) -> bool:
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
        is_stepwise = max(Counter((score.call.site, score.call.name) for score in scores).values()) >= LEAST_TURNS
        if (way is None or is_stepwise) and (scoring := self._scoring_padding(moved)):
            return PaddingFault.SCORED, scoring
        self.is_inert = way is None
        return self._fault_on(way, is_stepwise) if way else None

    def _scoring_padding(self, moved: Tensor) -> RecordedCall | None:
        """The loss, if the predictions that moved all have one target, which is then padding too."""
        hit = [(score, moved[self._bench.span(score)]) for score in self._bench.scores]
        hit = [(score, rows) for score, rows in hit if rows.any()]
        targets = [score.target.flatten()[rows] for score, rows in hit if score.target is not None]
        firsts = self._is_short.sum() if self.padding.is_left else 1  # each row's start token is predicted from there
        is_padding = len(targets) == len(hit) and moved.sum() > firsts and len(torch.cat(targets).unique()) == 1
        return hit[0][0].call if is_padding else None

    def _fault_on(self, way: Trail, is_stepwise: bool) -> Fault | None:
        call, action = way.culprit, way.culprit.action
        if masking := self._failed_mask(way):
            return PaddingFault.MASK_FAILS, masking
        is_harmless = action in (Action.SUM, Action.PRODUCT, Action.CONVOLUTION, Action.LINEAR, Action.OTHER)
        if is_harmless and self._is_zero_at(call):
            return None  # the real padding is zero here, and adds nothing
        if self.padding.is_left:
            return PaddingFault.TAKEN_IN, call
        is_state = action is Action.CELL or (action is Action.RECURRENCE and way.position > 0)
        is_read = is_state or (action is Action.INDEX and self._picks_a_step(call))
        goes_on = is_stepwise or any(each.action in _RECURRING and each.site is not call.site for each in way.calls)
        if is_read and not goes_on and not is_bidirectional(call):
            return PaddingFault.READ, call
        return PaddingFault.TAKEN_IN, call

    def _picks_a_step(self, call: RecordedCall) -> bool:
        division = self._of(call.first).division
        steps = division.own + division.reached if division else self._hidden.shape[1]
        return call.outputs[0].shape.numel() * steps <= call.first.shape.numel()

    def _failed_mask(self, way: Trail) -> RecordedCall | None:
        """The call that is given a mask of this padding, for the very attention that lets the padding in."""
        call = way.culprit
        if call.action is Action.ATTENTION:
            is_padded_query = self._of(call.first).by_padding and not self._of(call.first).by_content
            return call if self._is_masked(call) and not is_padded_query else None
        if call.action is Action.SOFTMAX:
            return self._masking(call)
        after = next((each for each in way.calls if each.action is Action.SOFTMAX), None)
        masking = after and self._masking(after)
        if after and masking in way.calls:
            return masking if call is masking or self._attention.scores_for(call, after) else None
        # Scores that were set to a number, and not to minus infinity, do not move, and still give the padding weight.
        for softmax in self._attention.softmaxes_weighed_by(call):
            if (weights := self._of(softmax.outputs[0])).is_mixed or not weights.by_padding:
                return self._masking(softmax)
        return None

    def _masking(self, softmax: RecordedCall) -> RecordedCall | None:
        before = self._attention.before(softmax)
        scores = (call for call in before if call.outputs[0].shape.numel() == softmax.first.shape.numel())
        return next(filter(self._is_masked, scores), None)

    def _is_masked(self, call: RecordedCall) -> bool:
        given = (slot.constant for slot in call.inputs if slot not in self.feed.slots)
        is_lookup = call.action is Action.LOOKUP
        return not is_lookup and any(each is not None and self.padding.is_marked_by(each) for each in given)
