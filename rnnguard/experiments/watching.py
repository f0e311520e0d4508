"""The experiments on a watched step, once its `backward()` has freed the activations or its result has been used."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from types import FrameType
from typing import Any

from torch import Tensor

from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.losses import LOSSES
from rnnguard.algebra.values import Value, derive
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.checks.dead import DeadWeights
from rnnguard.experiments.checks.future import check_future
from rnnguard.experiments.checks.padding import check_padding
from rnnguard.experiments.checks.reach import check_reach, has_weight_at_zero
from rnnguard.experiments.checks.samples import check_samples
from rnnguard.experiments.checks.single import feeds_and_candidates
from rnnguard.experiments.checks.targets import matches_of, targets_of
from rnnguard.experiments.checks.unread import heads_after_picks, last_step_alone
from rnnguard.experiments.feeds import Feed, feeds_of
from rnnguard.experiments.fitting import fitted
from rnnguard.experiments.owners import conclude, guarded_owner, model_of
from rnnguard.experiments.places import is_bidirectional
from rnnguard.experiments.predictions import scores_of
from rnnguard.experiments.recording import uses
from rnnguard.experiments.recording.schedule import Progress
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.recording.tape import Tape
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import MOST_NUMBERS, Step, quietly, reason_for
from rnnguard.experiments.stepwise.watching import RECORDED_TURNS, end_generation, keep_whole_pass
from rnnguard.report.coverage import CheckName
from rnnguard.rules.rg401_future_leak import RULE as FUTURE_LEAK
from rnnguard.runtime import judging
from rnnguard.runtime.nested import tensors_in
from rnnguard.runtime.session import session
from rnnguard.runtime.state.loops import MODEL_TURNS

_AFTER_A_FINDING = "the step has a finding, which comes first"


@dataclass(frozen=True)
class _Occasion:
    progress: Progress
    gap: str | None
    has_loss: bool
    is_generating: bool
    is_training: bool


def end_step(frame: FrameType, losses: Any) -> None:
    schedule, policy, site = session.schedule, session.policy, session.sites.user_site(frame)
    if schedule.tape and schedule.tape.is_for_generation:
        schedule.tape = None
    tape, skip = schedule.tape, schedule.skip
    schedule.tape, schedule.has_trained, schedule.has_evaluated_batch = None, True, False
    is_recorded = tape is not None and bool(tape.calls) and not tape.is_late
    try:
        for listener in session.listeners if is_recorded or skip else ():
            listener.coverage_log.note_next_step(site, is_recorded)
        if tape is not None and is_recorded:
            schedule.note_end(site)
            _examine_training(tape, list(tensors_in(losses)), site)
        elif skip and (site not in schedule.ends or schedule.has_new_weights):
            # What ran before the step may have filled the tape, so the next one gets a chance.
            schedule.note_end(site)
            schedule.is_due = True
            conclude(site, Conclusion("reach", "not tried", skip, is_due=True))
    finally:
        is_due = schedule.is_due or (policy.has_news and not (is_recorded and policy.was_whole))
        policy.has_news = False
        schedule.start(Tape(session.table) if is_due and session.is_active else None)
        if is_due:
            policy.trace_next_step()


def note_use(tape: Tape, frame: FrameType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """For a call that may take a result out of the model's hands."""
    if uses.note_use(tape, frame, name, args, kwargs) and not tape.has_gradients:
        end_evaluation(may_go_on=bool(session.schedule.whole_passes) or name == "topk")
    elif tape.is_for_generation and tape.turns >= RECORDED_TURNS:
        end_generation()


def end_tape() -> None:
    """Nothing more will be recorded on it, as when tracing stops."""
    end_generation()


def end_evaluation(may_go_on: bool = False) -> None:
    """What the program has used of the recorded calls, with no `backward()` to come."""
    schedule, tape = session.schedule, session.schedule.tape
    if tape is None or (tape.use is None and not tape.is_for_generation and not tape.calls):
        return
    if tape.has_pick and not (schedule.has_trained or tape.is_for_generation or tape.gap):
        _examine_picks(tape)
    if use := tape.use:
        tape.has_chosen |= schedule.has_evaluated_batch
        schedule.has_evaluated_batch = True
        real = {} if use.real is None else {use.slot: use.real}
        try:
            _examine(tape, Step(tape.calls, [use.slot]), real, use.value, use.site, is_training=False)
        finally:
            tape.keep_for_generation()
    if not may_go_on:
        end_generation()


def _examine_picks(tape: Tape) -> None:
    """A test may look at nothing but the shape of a result, so there is no loss to tell what the samples are."""
    heads, owner = heads_after_picks(tape.calls), guarded_owner(tape.calls)
    if not heads or heads[0].site in session.schedule.heads or (owner is None and not session.watches):
        return
    if any(listener.symptom_filter.has_findings for listener in session.listeners):
        return  # nothing links this result to them, and it may be their consequence
    session.schedule.heads.add(heads[0].site)
    step = Step(tape.calls, heads[0].outputs[:1])

    def check() -> Conclusion | None:
        if step.gap or has_weight_at_zero(step) or not step.holds_at_most(MOST_NUMBERS):
            return None
        return Conclusion.of("reach", last_step_alone(Replayer(step, scores_of(step)), feeds_of(step)))

    if (conclusion := quietly(lambda: _attempt("reach", check))) and conclusion.outcome:
        conclude(heads[0].site, conclusion)
        judging.judge(conclusion.outcome, about=owner)


def _examine_training(tape: Tape, losses: list[Tensor], site: Site) -> None:
    slots = {slot: tensor for tensor in losses if (slot := tape.slot_of(tensor))}
    if not slots and feeds_of(Step(tape.calls, tape.calls[-1].outputs)):
        conclude(site, Conclusion("reach", "not tried", "its loss comes from code that cannot be replayed"))
    real = {slot: tensor.item() for slot, tensor in slots.items() if tensor.numel() == 1 and not tensor.is_complex()}
    loss = derive((), [session.table.known(tensor) for tensor in losses])
    step = Step(tape.calls, slots)
    _examine(tape, step, real, loss, site, is_training=True)
    if not tape.gap and not loss.has(Reported):
        _examine_gradients(step, loss)


def _examine_gradients(step: Step, loss: Value) -> None:
    schedule = session.schedule
    dead = quietly(lambda: DeadWeights(step, schedule.dead_steps, schedule.number_of))
    if dead.wants_next_step:
        schedule.ask_again(is_training=True)
        session.policy.trace_next_step()
    if dead.sure and not step.gap and (outcome := quietly(dead.outcome)):
        judging.judge(replace(outcome, loss=loss), about=guarded_owner(step.calls))


def _examine(tape: Tape, step: Step, real: dict[Slot, float], end: Value | None, site: Site, is_training: bool) -> None:
    schedule, owner = session.schedule, guarded_owner(step.calls)
    if owner is None and not session.watches:
        schedule.is_due = is_training  # the guarded model may yet run these same lines
        return
    progress = schedule.progress_of(frozenset(map(_trait, step.calls)), model_of(step), is_training)
    if progress is None or progress.is_finished or not (scores := scores_of(step)):
        return
    if not is_training and real and all(score.target is None for score in scores):
        return  # one number that no comparison gave is a statistic for a log
    replayer = Replayer(step, scores, real)
    gap = tape.gap or step.gap
    feeds, candidates = quietly(lambda: feeds_and_candidates(replayer))
    if is_reported := end and end.has(Reported):  # whatever an experiment showed could be its consequence
        conclusions = [Conclusion("reach", "not tried", _AFTER_A_FINDING)] * bool(feeds)
    else:
        has_loss = is_training or all(slot.shape.numel() == 1 for slot in step.ends)
        # What generation feeds itself is padded where a row has ended, and that row's result is dropped.
        occasion = _Occasion(progress, gap, has_loss, tape.has_chosen and not has_loss, is_training)
        conclusions = quietly(lambda: _conclusions(step, replayer, feeds, occasion))
    progress.note(conclusions, awaits_padding=bool(candidates) and not gap)
    is_padding_likely = bool(schedule.fills) or any(feed.padding_id is not None for feed in feeds)
    if progress.wants_next_step(is_padding_likely, is_loop=not candidates or _is_loop(step)):
        schedule.ask_again(is_training)
        session.policy.trace_next_step()
    # Not by all of its lines: the first step may also make a state, and the next is still its retry.
    weighted = frozenset(_trait(call) for call in step.calls if call.has_weights)
    for conclusion in conclusions:
        # Training has told more of the model than an evaluation that cannot be replayed.
        if is_training or not schedule.has_trained or conclusion.result != "not tried":
            conclude(site, conclusion, (model_of(step), weighted, is_training))
    is_rollout = not feeds and _is_loop(step)  # it is generation itself, and has no sequence to put another in
    outcomes = filter(None, (conclusion.outcome for conclusion in conclusions))
    if any(judging.judge(replace(outcome, loss=end), about=owner) for outcome in outcomes):
        progress.is_finished = True
        schedule.whole_passes.pop(model_of(replayer.step), None)  # generation would show its symptoms
    elif not (gap or is_reported or is_rollout) and (is_training or any(each.call.name in LOSSES for each in scores)):
        keep_whole_pass(replayer.step)


def _is_loop(step: Step) -> bool:
    uses = Counter(slot for call in step.calls if call.has_weights for slot in call.inputs if slot.is_weight)
    return max(uses.values(), default=0) > MODEL_TURNS


def _conclusions(whole: Step, replayer: Replayer, feeds: list[Feed], occasion: _Occasion) -> list[Conclusion]:
    try:
        step = fitted(whole)
    except Skip as reason:
        occasion.progress.done.add("padding")  # the next step will be as large
        return [Conclusion("reach", "not tried", str(reason))] * bool(feeds)
    if step is not whole:
        replayer = Replayer(step, scores_of(step))
        feeds = feeds_of(replayer.step)
    return list(_checks(replayer, feeds, occasion))


def _checks(replayer: Replayer, feeds: list[Feed], occasion: _Occasion) -> Iterator[Conclusion]:
    """Causes come before their symptoms: where samples mix, so does their padding."""
    gap, padded = occasion.gap, [] if occasion.is_generating else feeds
    has_zeros = cache(lambda: has_weight_at_zero(replayer.step))
    matches = cache(lambda: {each: matches_of(each) for each in targets_of(replayer, feeds)})

    def reach() -> Conclusion:
        is_plain = occasion.is_training and not gap and not has_zeros()
        return check_reach(replayer, feeds, list(matches().values()) if is_plain else [], is_plain)

    checks: dict[CheckName, Callable[[], Conclusion | None]] = {
        "samples": lambda: check_samples(replayer, feeds),
        "future": lambda: check_future(replayer, matches()),
        "padding": lambda: check_padding(replayer, padded, session.schedule.fills, occasion.has_loss),
        "reach": lambda: reach() if feeds or gap else None,
    }
    is_blocked = occasion.progress.is_early and has_zeros()
    for name, check in checks.items():
        conclusion = None if name in occasion.progress.done else _attempt(name, check)
        if conclusion is None:
            continue
        if gap and conclusion.result != "broken":
            conclusion = Conclusion(name, "not tried", gap)
        elif is_blocked and conclusion.result == "held":
            conclusion = Conclusion(name, "not tried", "a weight that is still zero could hide a leak", is_due=True)
        if name == "future" and conclusion.result == "held" and len(replayer.scores) == 1:
            _drop_suspected_leaks(replayer.step)
        yield conclusion
        if name == "samples" and conclusion.outcome:
            return


def _attempt(name: CheckName, check: Callable[[], Conclusion | None]) -> Conclusion | None:
    try:
        return check()
    except Exception as error:
        if not (reason := reason_for(error)):
            raise
        return Conclusion(name, "not tried", reason)


def _trait(call: RecordedCall) -> Hashable:
    weights = tuple(slot.shape for slot in call.inputs if slot.is_weight) if call.has_weights else ()
    return call.site, call.name, len(call.inputs), weights


def _drop_suspected_leaks(step: Step) -> None:
    for call in filter(is_bidirectional, step.calls):
        for listener in session.listeners:
            listener.refute(FUTURE_LEAK.info.code, call.site.locate())
