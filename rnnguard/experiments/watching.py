"""The experiments on a watched step, once its `backward()` has freed the activations or its result has been used."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from torch import Tensor, nn

from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value, derive
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.checks.future import check_future
from rnnguard.experiments.checks.padding import check_padding
from rnnguard.experiments.checks.reach import check_reach, has_weight_at_zero
from rnnguard.experiments.checks.samples import check_samples
from rnnguard.experiments.feeds import Feed, feeds_of
from rnnguard.experiments.fitting import fitted
from rnnguard.experiments.places import is_bidirectional, module_of
from rnnguard.experiments.predictions import scores_of
from rnnguard.experiments.recording.schedule import Progress
from rnnguard.experiments.recording.slots import RecordedCall, Skip, Slot
from rnnguard.experiments.recording.tape import Tape
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Step, quietly, reason_for
from rnnguard.report.coverage import CheckName
from rnnguard.rules.rg401_future_leak import RULE as FUTURE_LEAK
from rnnguard.runtime import judging
from rnnguard.runtime.nested import tensors_in
from rnnguard.runtime.session import session
from rnnguard.runtime.state.loops import MODEL_TURNS
from rnnguard.runtime.torch_private import module_key

_AFTER_A_FINDING = "the step has a finding, which comes first"


@dataclass(frozen=True)
class _Occasion:
    progress: Progress
    gap: str | None
    has_loss: bool
    is_generating: bool


def end_step(frame: FrameType, losses: Any) -> None:
    schedule, policy, site = session.schedule, session.policy, session.sites.user_site(frame)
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
            _conclude(site, Conclusion("reach", "not tried", skip, is_due=True))
    finally:
        is_due = schedule.is_due or (policy.has_news and not (is_recorded and policy.was_whole))
        policy.has_news = False
        schedule.start(Tape(session.table) if is_due and session.is_active else None)
        if is_due:
            policy.trace_next_step()


def end_evaluation() -> None:
    """What the program has used of the recorded calls, with no `backward()` to come."""
    schedule, tape = session.schedule, session.schedule.tape
    if tape is None or tape.use is None:
        return
    schedule.start(Tape(session.table), takes_evaluation=False, is_due=schedule.is_due)
    use = tape.use
    tape.has_chosen |= schedule.has_evaluated_batch
    schedule.has_evaluated_batch = True
    real = {} if use.real is None else {use.slot: use.real}
    _examine(tape, Step(tape.calls, [use.slot]), real, use.value, use.site, is_training=False)


def _examine_training(tape: Tape, losses: list[Tensor], site: Site) -> None:
    slots = {slot: tensor for tensor in losses if (slot := tape.slot_of(tensor))}
    if not slots and feeds_of(Step(tape.calls, tape.calls[-1].outputs)):
        _conclude(site, Conclusion("reach", "not tried", "its loss comes from code that cannot be replayed"))
    real = {slot: tensor.item() for slot, tensor in slots.items() if tensor.numel() == 1 and not tensor.is_complex()}
    loss = derive((), [session.table.known(tensor) for tensor in losses])
    _examine(tape, Step(tape.calls, slots), real, loss, site, is_training=True)


def _examine(tape: Tape, step: Step, real: dict[Slot, float], end: Value | None, site: Site, is_training: bool) -> None:
    schedule, owner = session.schedule, _guarded(_owners(step))
    if owner is None and not session.watches:
        schedule.is_due = is_training  # the guarded model may yet run these same lines
        return
    progress = schedule.progress_of(frozenset(map(_trait, step.calls)), _model_of(step), is_training)
    if progress is None or progress.is_finished or not (scores := scores_of(step)):
        return
    if not is_training and real and all(score.target is None for score in scores):
        return  # one number that no comparison gave is a statistic for a log
    replayer = Replayer(step, scores, real)
    gap, feeds = tape.gap or step.gap, quietly(lambda: feeds_of(replayer.step))
    if end and end.has(Reported):  # whatever an experiment showed could be its consequence
        conclusions = [Conclusion("reach", "not tried", _AFTER_A_FINDING)] * bool(feeds)
    else:
        has_loss = is_training or all(slot.shape.numel() == 1 for slot in step.ends)
        # What generation feeds itself is padded where a row has ended, and that row's result is dropped.
        occasion = _Occasion(progress, gap, has_loss, is_generating=tape.has_chosen and not has_loss)
        conclusions = quietly(lambda: _conclusions(step, replayer, feeds, occasion))
    progress.note(conclusions, awaits_padding=bool(feeds) and not gap)
    is_padding_likely = bool(schedule.fills) or any(feed.padding_id is not None for feed in feeds)
    if progress.wants_next_step(is_padding_likely, is_loop=not feeds or _is_loop(step)):
        schedule.ask_again(is_training)
        session.policy.trace_next_step()
    # Not by all of its lines: the first step may also make a state, and the next is still its retry.
    weighted = frozenset(_trait(call) for call in step.calls if call.has_weights)
    for conclusion in conclusions:
        # Training has told more of the model than an evaluation that cannot be replayed.
        if is_training or not schedule.has_trained or conclusion.result != "not tried":
            _conclude(site, conclusion, (_model_of(step), weighted, is_training))
    for outcome in filter(None, (conclusion.outcome for conclusion in conclusions)):
        if judging.judge(replace(outcome, loss=end), about=owner):
            progress.is_finished = True
            break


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
    checks: dict[CheckName, Callable[[], Conclusion | None]] = {
        "samples": lambda: check_samples(replayer, feeds),
        "future": lambda: check_future(replayer, feeds),
        "padding": lambda: check_padding(replayer, padded, session.schedule.fills, occasion.has_loss),
        "reach": lambda: check_reach(replayer, feeds) if feeds or gap else None,
    }
    is_blocked = occasion.progress.is_early and has_weight_at_zero(replayer.step)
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


def _conclude(site: Site, conclusion: Conclusion, subject: Hashable = None) -> None:
    for listener in session.listeners:
        listener.coverage_log.add_check(
            conclusion.name, conclusion.result, conclusion.reason, site, subject, conclusion.is_due
        )


def _trait(call: RecordedCall) -> Hashable:
    weights = tuple(slot.shape for slot in call.inputs if slot.is_weight) if call.has_weights else ()
    return call.site, call.name, len(call.inputs), weights


def _model_of(step: Step) -> Hashable:
    """The same lines with other weights are another model."""
    weights = (slot.weight() for slot in step.weights if slot.weight)
    return session.schedule.number_of(next((weight for weight in weights if weight is not None), None))


def _guarded(modules: list[nn.Module]) -> nn.Module | None:
    guards = session.active_guards
    keys = {module_key(module): module for module in modules}
    covering = [guard for guard in guards if guard.covers(set(), set(keys))]
    return next((module for key, module in keys.items() if covering and covering[0].covers(set(), {key})), None)


def _drop_suspected_leaks(step: Step) -> None:
    for call in filter(is_bidirectional, step.calls):
        for listener in session.listeners:
            listener.refute(FUTURE_LEAK.info.code, call.site.locate())


def _owners(step: Step) -> list[nn.Module]:
    """The modules that took part, by which a guard can tell that the step concerns it."""
    calls = {id(call.module): call for call in step.calls}.values()
    return list({id(module): module for module in map(module_of, calls) if module is not None}.values())
