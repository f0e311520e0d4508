"""Telling generation from other calls without gradients, and finding the whole pass to check it against."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import pairwise
from typing import TypeVar

import torch

from rnnguard.algebra.site import Site
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.recording.slots import RecordedCall
from rnnguard.experiments.runners.replay import Step, reason_for
from rnnguard.experiments.stepwise.beams import beam_choice, crossed_beams
from rnnguard.experiments.stepwise.comparing import Comparison
from rnnguard.experiments.stepwise.flow import Application, Flow, Input

Ending = TypeVar("Ending")

MOST_TURNS = 8  # that are compared, of those on the tape


def check_generation(calls: list[RecordedCall], whole_passes: Collection[Step]) -> tuple[Conclusion, Site] | None:
    """Also gives the line that makes its predictions. Beams need no whole pass, but can only break the check."""
    compared = partial(_against_whole_pass, calls, whole_passes)
    if (choice := beam_choice(calls)) is None:
        return compared()
    beams = _attempt(lambda: Conclusion.of("stepwise", crossed_beams(calls, choice)))
    found = None if beams.outcome else compared()
    return found if beams.result == "held" or (found and found[0].outcome) else (beams, choice.site)


def _against_whole_pass(calls: list[RecordedCall], whole_passes: Collection[Step]) -> tuple[Conclusion, Site] | None:
    for whole in whole_passes:
        theirs = Flow(whole)
        everything = Flow(Step(calls, (slot for call in calls for slot in call.outputs)), theirs.taking_data)
        applied = set(everything.applications.values())
        shared = [each for each in theirs.applications.values() if each in applied and each[0] != "embedding"]
        if shared and (flow := _turns(everything, shared[-1], theirs)):
            conclusion = _attempt(lambda: Comparison(whole, flow, shared[-1]).conclude())  # noqa: B023
            # Where training steps through its sequences too, no second way has gone unchecked.
            if conclusion and (conclusion.result != "not tried" or len(theirs.calls_of(shared[-1])) == 1):
                return conclusion, flow.calls_of(shared[-1])[-1].site
    return None


def _attempt(check: Callable[[], Ending]) -> Ending | Conclusion:
    try:
        return check()
    except Exception as error:
        if not (reason := reason_for(error)):
            raise
        return Conclusion("stepwise", "not tried", reason)


def _turns(everything: Flow, head: Application, whole: Flow) -> Flow | None:
    """The first turns in a row of which each goes on from the one before, by its state or by its tokens."""
    heads, calls = everything.calls_of(head), everything.step.calls
    longest = max((each.shape[0] * each.shape[1] for each in whole.inputs), default=0)
    run: list[RecordedCall] = []
    for before, after in pairwise(heads):
        if goes_on(everything, before, after) and len(run) < MOST_TURNS:
            run += [after] if run else [before, after]
        elif run:
            break
    flow = Flow(Step(calls, (call.outputs[0] for call in run)), everything.entrances)
    # An evaluation that carries its state from one whole batch to the next has no other way of computing.
    sizes = {each.shape[:2] for each in whole.inputs}
    is_stepping = any(each.shape[:2] not in sizes or 1 in each.shape[:2] for each in flow.inputs[1:])
    return flow if run and longest and is_stepping else None


def goes_on(flow: Flow, before: RecordedCall, after: RecordedCall) -> bool:
    earlier, later = (set(Step(flow.step.calls, call.outputs).calls) for call in (before, after))
    own = [each for each in flow.inputs if each.call in later and each.call not in earlier]
    theirs = [each for each in flow.inputs if each.call in earlier]
    return bool(own) and any(
        each.call in later or any(_extends(new, each) for new in own if new in flow.data) for each in theirs
    )


def _extends(new: Input, old: Input) -> bool:
    """The same tokens again, with one more."""
    if new.weights != old.weights or new.ids is None or old.ids is None:
        return False
    grown = [
        axis for axis in (0, 1) if new.shape[axis] == old.shape[axis] + 1 and new.shape[1 - axis] == old.shape[1 - axis]
    ]
    return any(torch.equal(new.symbols.narrow(axis, 0, old.shape[axis]), old.symbols) for axis in grown)
