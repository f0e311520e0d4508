"""Whose a recorded step is, and telling those who listen how its checks ended."""

from collections.abc import Hashable

from torch import nn

from rnnguard.algebra.site import Site
from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.places import module_of
from rnnguard.experiments.recording.slots import RecordedCall
from rnnguard.experiments.runners.replay import Step
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import module_key


def conclude(site: Site, conclusion: Conclusion, subject: Hashable = None) -> None:
    for listener in session.listeners:
        listener.coverage_log.add_check(
            conclusion.name, conclusion.result, conclusion.reason, site, subject, conclusion.is_due
        )


def model_of(step: Step) -> Hashable:
    """The same lines with other weights are another model."""
    weights = (slot.weight() for slot in step.weights if slot.weight)
    return session.schedule.number_of(next((weight for weight in weights if weight is not None), None))


def guarded_owner(calls: list[RecordedCall]) -> nn.Module | None:
    """A module that took part, by which a guard can tell that the step concerns it."""
    modules = map(module_of, {id(call.module): call for call in calls}.values())
    keys = {module_key(module): module for module in modules if module is not None}
    covering = [guard for guard in session.active_guards if guard.covers(set(), set(keys))]
    return next((module for key, module in keys.items() if covering and covering[0].covers(set(), {key})), None)
