"""The experiments on a step, which are made once its `backward()` has freed the activations."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from types import FrameType
from typing import Any

from torch import nn

from rnnguard.algebra.experiments import Outcome
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import derive
from rnnguard.rules.rg401_future_leak import RULE as FUTURE_LEAK
from rnnguard.runtime import judging
from rnnguard.runtime.experiments.feeds import Feed, feeds_of
from rnnguard.runtime.experiments.future import answer_seen, matches_of
from rnnguard.runtime.experiments.padding import padding_trials
from rnnguard.runtime.experiments.places import is_bidirectional, module_of
from rnnguard.runtime.experiments.replay import Step, quietly, reason_for
from rnnguard.runtime.experiments.samples import samples_met
from rnnguard.runtime.experiments.schedule import MOST_KINDS, MOST_LOOKS
from rnnguard.runtime.experiments.scores import Bench, scores_of
from rnnguard.runtime.experiments.tape import Call, Skip, Tape, tensors_of
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import module_key

MOST_SCORES = 2  # whose targets are looked for in the input


def end_step(frame: FrameType, losses: Any) -> None:
    schedule, vigil, site = session.schedule, session.vigil, session.sites.user_site(frame)
    tape, skip = schedule.tape, schedule.skip
    schedule.tape = None
    is_recorded = tape is not None and bool(tape.calls)
    try:
        if tape is not None and is_recorded:
            _withdraw_skip(site)
            _examine(tape, losses, site)
        elif skip and site not in schedule.ends:
            # What ran before the step may have filled the tape, so the next one gets a chance.
            schedule.ends[site], schedule.is_due = _note_skip(site, skip), True
    finally:
        is_due = schedule.is_due or (vigil.is_stirred and not (is_recorded and vigil.was_whole))
        vigil.is_stirred = False
        schedule.start(Tape(session.table) if is_due and session.is_active else None)


def _examine(tape: Tape, losses: Any, site: Site) -> None:
    schedule, tensors = session.schedule, list(tensors_of(losses))
    loss = derive((), [session.table.known(tensor) for tensor in tensors])
    step = Step(tape.calls, filter(None, map(tape.slot_of, tensors)))
    kind, owner = frozenset(map(_trait, step.calls)), _guarded(_owners(step))
    if owner is None and not session.watches:
        schedule.is_due = True  # the guarded model may yet run these same lines
        return
    # After a finding, whatever an experiment showed could be its consequence.
    if loss.has(Reported) or schedule.looks[kind] >= MOST_LOOKS or not (scores := scores_of(step)):
        return
    if kind not in schedule.looks and len(schedule.looks) >= MOST_KINDS:
        _note_skip(site, f"{MOST_KINDS} other kinds of step have had theirs")
        return
    schedule.looks[kind] += 1
    bench = Bench(step, scores)
    feeds = feeds_of(bench.step)
    try:
        outcomes = quietly(lambda: list(_outcomes(bench, feeds, kind)))
    except Exception as error:
        schedule.looks[kind] = MOST_LOOKS
        if not (reason := str(error) if isinstance(error, Skip) else reason_for(error)):
            raise
        _note_skip(site, reason)
        return
    if feeds and schedule.looks[kind] < MOST_LOOKS:
        schedule.is_due = True
        session.vigil.stay_for_a_step()
    for outcome in outcomes:
        if judging.judge(replace(outcome, loss=loss), about=owner):
            schedule.looks[kind] = MOST_LOOKS
            break


def _trait(call: Call) -> Hashable:
    """The same lines with weights of other sizes are another model."""
    return call.site, call.name, tuple(slot.shape for slot in call.inputs if slot.is_weight)


def _guarded(modules: list[nn.Module]) -> nn.Module | None:
    guards = session.listening_guards
    keys = {module_key(module): module for module in modules}
    covering = [guard for guard in guards if guard.covers(set(), set(keys))]
    return next((module for key, module in keys.items() if covering and covering[0].covers(set(), {key})), None)


def _outcomes(bench: Bench, feeds: list[Feed], kind: frozenset) -> Iterator[Outcome]:
    """Causes come before their symptoms: where samples mix, so does their padding."""
    schedule = session.schedule
    if schedule.looks[kind] == 1:
        if met := samples_met(bench, feeds):
            schedule.looks[kind] = MOST_LOOKS
            yield met
            return
        for score in bench.scores[:MOST_SCORES]:
            if seen := answer_seen(bench, matches := matches_of(feeds, score)):
                yield seen
            elif matches and len(bench.scores) == 1:
                _drop_suspected_leaks(bench.step)
    for trial in padding_trials(bench, feeds, schedule.fills):
        schedule.looks[kind] = MOST_LOOKS
        if reached := trial.outcome():
            yield reached


def _drop_suspected_leaks(step: Step) -> None:
    for call in filter(is_bidirectional, step.calls):
        for listener in session.listeners:
            listener.refute(FUTURE_LEAK.info.code, call.site.locate())


def _owners(step: Step) -> list[nn.Module]:
    """The modules that took part, by which a guard can tell that the step concerns it."""
    return list({id(module): module for module in map(module_of, step.calls) if module is not None}.values())


def _note_skip(site: Site, reason: str) -> str:
    what = f"padding, masks and causality in the step that ends at {site}, because {reason}"
    session.note_blind_spot(what)
    return what


def _withdraw_skip(site: Site) -> None:
    what, session.schedule.ends[site] = session.schedule.ends.get(site), None
    for listener in session.listeners if what else ():
        listener.tally.blind_spots.pop(str(what), None)
