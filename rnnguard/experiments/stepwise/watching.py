"""Keeping a watched program's whole passes, and checking its generation when the tape ends."""

from collections.abc import Hashable

from rnnguard.experiments.owners import conclude, guarded_owner, model_of
from rnnguard.experiments.recording.schedule import MOST_KINDS
from rnnguard.experiments.recording.tape import Tape
from rnnguard.experiments.runners.replay import Step, quietly
from rnnguard.experiments.stepwise.generation import check_generation
from rnnguard.runtime import judging
from rnnguard.runtime.session import session

RECORDED_TURNS = 6
_MOST_TRIES = 3  # of the same code, where a shorter prompt may come
_MOST_MODELS, _MOST_KEPT = 4, 32 << 20  # whose whole passes are kept, and the bytes of data in each


def end_generation() -> None:
    """The tape is at its end, and may hold some turns of generation."""
    schedule, tape = session.schedule, session.schedule.tape
    if tape is None:
        return
    if tape.is_for_generation:  # with gradients, it may have been the start of a training step
        following = None if tape.has_gradients else Tape(session.table)
        schedule.start(following, takes_evaluation=False, is_due=schedule.is_due)
    owner = guarded_owner(tape.calls)
    if not tape.calls or (owner is None and not session.watches) or schedule.generations.total() >= MOST_KINDS:
        return
    kinds: set[Hashable] = {(call.site, call.function) for call in tape.calls}
    model = schedule.number_of(
        next((each.original for call in tape.calls for each in call.inputs if each.is_weight), None)
    )
    if any(kinds <= each for each in schedule.checked_code.get(model, ())):
        return
    if found := quietly(lambda: check_generation(tape.calls, schedule.whole_passes.values())):
        conclusion, site = found
        if site in schedule.broken_generations:
            return
        schedule.generations[site] += 1
        if conclusion.result != "not tried" or schedule.generations[site] >= _MOST_TRIES:
            schedule.checked_code.setdefault(model, []).append(kinds)
        # A tape that began in the middle of a generation cannot tell more than the one that had its start.
        if conclusion.result != "not tried" or schedule.generations[site] == 1:
            conclude(site, conclusion)
        if conclusion.outcome:
            schedule.broken_generations.add(site)
            judging.judge(conclusion.outcome, about=owner)


def keep_whole_pass(step: Step) -> None:
    """The first of each model, whose state is still blank; or a later one that is longer."""
    schedule, model = session.schedule, model_of(step)
    if schedule.has_used_result and not schedule.whole_passes:
        session.policy.met.clear()  # generation that ran before is to be recorded again
    kept = schedule.whole_passes.get(model)
    if (kept is None or _data_size(step) > _data_size(kept)) and _data_size(step) <= _MOST_KEPT:
        for slot in step.weights:
            slot.weight, slot.constant = slot.weight or slot.source, None
        others = [*schedule.whole_passes.items()][1 - _MOST_MODELS :]
        schedule.whole_passes = dict(others) | {model: step}


def _data_size(step: Step) -> int:
    return sum(slot.constant.nbytes for slot in step.last_use if slot.constant is not None and not slot.is_weight)
